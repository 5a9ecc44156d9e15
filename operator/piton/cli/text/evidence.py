"""Prints the evidence of a crash or a hang. The HTML page uses the same words."""

import re
from collections.abc import Iterator, Sequence

from piton.api import names
from piton.cli.terminal import Screen
from piton.diagnostics.evidence import PodTrace, Traces

_LINES_SHOWN = 5
_STAMP = re.compile(r"^\d{4}-\d\d-\d\dT\S+ ?")


def describe_pod(traces: Traces, pod: PodTrace) -> str:
    facts = ["failed first"] if pod.rank == traces.failed_first else []
    if pod.exit_code is not None:
        where = "" if pod.container == names.MAIN_CONTAINER else f" in container {pod.container}"
        facts.append(f"exit code {pod.exit_code}{where}")
    if pod.exit_reason not in (None, "Error", "Completed"):
        facts.append("out of memory" if pod.exit_reason == "OOMKilled" else str(pod.exit_reason))
    return f"Rank {pod.rank}, {pod.pod} on {pod.node}" + (f": {', '.join(facts)}" if facts else "")


def texts_of(pod: PodTrace) -> Iterator[tuple[str, Sequence[str]]]:
    texts = (("Termination message", pod.termination_message), ("Log", pod.log))
    return ((name, lines) for name, lines in texts if lines)


def most_suspect(traces: Traces) -> PodTrace | None:
    """Of the pods with a log, as many frameworks print on one rank only."""
    return next((pod for pod in traces.pods if pod.log), next(iter(traces.pods), None))


def show_traces(screen: Screen, traces: Traces, indent: int) -> None:
    for pod in traces.pods if screen.wide else _abridged(traces):
        screen.say(describe_pod(traces, pod), indent=indent, hang=indent + 4)
        for name, lines in texts_of(pod):
            screen.say(f"{name}:", indent=indent + 2)
            for line in lines:
                # The bar keeps a job's words from passing for Piton's.
                screen.say("| ", line, indent=indent + 2)
    if screen.wide:
        screen.table(traces.ranks, indent=indent)


def _abridged(traces: Traces) -> Iterator[PodTrace]:
    suspect = most_suspect(traces)
    for pod in traces.pods:
        said = pod.termination_message
        if pod is suspect:
            log = tuple(_STAMP.sub("", line) for line in pod.log[-_LINES_SHOWN:])
            yield pod.changed(termination_message=said[-_LINES_SHOWN:], log=log)
        elif pod.exit_code or pod.exit_reason not in (None, "Completed"):
            yield pod.changed(termination_message=said[-1:], log=())
