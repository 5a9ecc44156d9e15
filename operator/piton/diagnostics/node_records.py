"""Which nodes keep failing: a node's record and its last check, as `piton nodes` shows them."""

from piton.api.base import MicroTime, Wire
from piton.api.node_check import Verdict
from piton.api.node_record import Entry
from piton.api.settings import Settings
from piton.cluster.health import standing
from piton.cluster.objects.node import Node


class RecordEntry(Entry):
    """A job's failure on the node or, if it names no job, a fault that the node reported."""

    counts: bool
    """Its share is among the node's points: it is in the window, and was not cleared."""


class LastCheck(Wire):
    verdict: Verdict
    """A node that has failed is out until `piton release`."""
    time: MicroTime
    message: str


class NodeRecord(Wire):
    points: float = 0
    is_suspect: bool = False
    entries: tuple[RecordEntry, ...] = ()
    """The latest, oldest first."""
    last_check: LastCheck | None = None
    check_due_after: str | None = None
    """Why the node is closed until it has been checked, such as "a reboot"."""

    @property
    def is_out(self) -> bool:
        return bool(self.last_check and self.last_check.verdict is Verdict.FAILED)

    @property
    def badness(self) -> tuple[bool, float, int]:
        return self.is_out, self.points, len(self.entries)


def record_of(node: Node, settings: Settings, now: float) -> NodeRecord | None:
    result, is_due = node.check, standing.awaits_check(node, settings)
    if not (node.record or result.verdict or is_due):
        return None
    counted = standing.counted(node.record, node, settings, now)
    return NodeRecord(
        points=standing.points(node.record, node, settings, now),
        is_suspect=standing.is_suspect(node.record, node, settings, now),
        entries=tuple(RecordEntry(**dict(each), counts=each in counted) for each in node.record),
        last_check=LastCheck(verdict=result.verdict, time=result.time, message=result.message)
        if result.verdict
        else None,
        check_due_after=(result.due or "a reboot") if is_due else None,
    )


def describe_points(points: float) -> str:
    return f"{round(points, 2):g} point{'s' * (points != 1)}"
