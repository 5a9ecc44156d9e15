"""The evidence of a job's crashes and hangs, as `piton timeline` shows it."""

from collections.abc import Mapping

from piton.api.base import Wire
from piton.api.evidence import PODS_KEPT, Evidence
from piton.api.text import plain


class PodTrace(Wire):
    rank: int
    pod: str
    node: str
    container: str
    exit_code: int | None = None
    exit_reason: str | None = None
    """Such as OOMKilled."""
    termination_message: tuple[str, ...] = ()
    log: tuple[str, ...] = ()
    """Its last lines, each after its time. Empty also if the log could not be read."""


class Traces(Wire):
    """What was kept of one crash or hang. The namespace's users can edit it."""

    failed_first: int | None = None
    """The rank, if one clearly did."""
    pods: tuple[PodTrace, ...] = ()
    """A few of the pods, the most suspect first."""
    ranks: tuple[tuple[str, ...], ...] = ()
    """A table of all ranks. The first row is its header."""


def traces_of(evidence: Evidence, data: Mapping[str, str]) -> Traces:
    """`data` is that of the ConfigMap."""
    pods = (
        PodTrace(
            **pod.model_dump(exclude={"finished_at", "termination_message"}),
            termination_message=_lines(pod.termination_message or ""),
            log=_lines(data.get(evidence.log_key(pod.rank), "")),
        )
        for pod in evidence.pods[:PODS_KEPT]
    )
    rows = [row.split("\t") for row in data.get(f"{evidence.name}.ranks", "").splitlines()]
    ranks = tuple(tuple(map(plain, row)) for row in rows if len(row) == len(rows[0]))
    return Traces(failed_first=evidence.failed_first, pods=tuple(pods), ranks=ranks)


def _lines(text: str) -> tuple[str, ...]:
    return tuple(map(plain, text.splitlines()))
