"""A record of every simulated plan, to prove that a refactoring changed no decision.

With PITON_TRACE=<directory>, each test and each seed writes one file there. Two runs with the same
PYTHONHASHSEED write the same bytes. A line holds wire data only, so renaming code changes none.
"""

import gzip
import json
import os
import re
from contextlib import contextmanager
from pathlib import Path

_open_traces = []


@contextmanager
def tracing(name):
    if not (directory := os.environ.get("PITON_TRACE")):
        yield
        return
    Path(directory).mkdir(parents=True, exist_ok=True)
    path = Path(directory, re.sub(r"[^\w.-]", "_", name)[:200] + ".jsonl.gz")
    with path.open("wb") as file, gzip.GzipFile("", "wb", 1, file, mtime=0) as trace:
        _open_traces.append(trace)
        try:
            yield
        finally:
            _open_traces.pop()


def record(now, plan):
    if _open_traces:
        stages = [[_wire_form(action) for action in stage] for stage in plan.stages]
        line = json.dumps([now, plan.wake_at, stages], sort_keys=True, default=dict)
        _open_traces[-1].write(f"{line}\n".encode())


def _wire_form(action):
    details = [value for name, value in vars(action).items() if name != "resource"]
    return [type(action).__name__, action.resource.kind, *details]
