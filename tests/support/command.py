"""The installed `piton` command, run as a process of its own."""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def environment(**variables):
    """Nothing in it leads to the user's own cluster."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("KUBE", "PITON_", "COLUMNS"))}
    return kept | {"PATH": f"{BIN}:{kept['PATH']}", "KUBECONFIG": "/nonexistent"} | variables


async def run(*command, stdin=b"", cwd=None, **variables):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    env = environment(**{name: str(value) for name, value in variables.items()})
    process = await asyncio.create_subprocess_exec(*map(str, command), env=env, cwd=cwd, **pipes)
    out, err = await process.communicate(stdin)
    assert b"Traceback" not in err, err.decode()
    return Result(process.returncode, out.decode(), err.decode())
