"""Decides when a silent node, one that is not Ready, counts as lost."""

import math
from typing import NamedTuple

from piton.api.core import NodeLease
from piton.cluster.objects.node import Node

# When this many nodes fall silent together, the control plane is the likelier cause.
_BRAKE_SHARE = 0.55
_BRAKE_NODES = 3


def is_too_many(affected: int, npu_nodes: int) -> bool:
    return affected >= _BRAKE_NODES and affected > _BRAKE_SHARE * npu_nodes


class _Reprieve(NamedTuple):
    renewal: float
    """By the node's own clock."""
    until: float


class Heartbeat(NamedTuple):
    """What reads of a node's Lease have shown. Its clock is not ours, so only a change counts."""

    renewal: float | None = None
    read_at: float = -math.inf
    alive_after: float = -math.inf


class Liveness:
    """Times silence by our own clock, so a restart of the operator only lengthens the wait."""

    def __init__(self, patience_seconds: float) -> None:
        self._patience_seconds = patience_seconds
        self._present: set[str] = set()
        self._npu_nodes: set[str] = set()
        self._silent_since: dict[str, float] = {}
        self._returned_at: dict[str, float] = {}
        self._deleted_at: dict[str, float] = {}
        self._reprieves: dict[str, _Reprieve] = {}
        self._heartbeats: dict[str, Heartbeat] = {}
        self._patient_since = -math.inf
        self.braking = False
        """So many nodes are silent that none of them counts as lost."""
        self.written_off: frozenset[str] = frozenset()
        """Nodes silent for so long that neither their chips nor their pods count towards shares."""

    def saw(self, node: Node, now: float) -> None:
        if node.name not in self._present and node.ready_since:
            # The node may have had an outage before we started to watch it.
            self._returned_at[node.name] = min(node.ready_since, now)
        self._present.add(node.name)
        self._deleted_at.pop(node.name, None)
        if node.has_npus:
            self._npu_nodes.add(node.name)
        else:
            self._npu_nodes.discard(node.name)
        if not node.ready:
            self._silent_since.setdefault(node.name, now)
        elif self._silent_since.pop(node.name, None) is not None:
            self._returned_at[node.name] = now
        if node.marked_silent_at is None:
            self._reprieves.pop(node.name, None)
        self._review_brake(now)

    def saw_lease(self, node: Node, lease: NodeLease, now: float) -> bool:
        """Return whether to wait longer: an API server restart can mark a live node silent."""
        renewal, period = lease.renew_time, lease.lease_duration_seconds / 4
        if renewal is None or node.marked_silent_at is None:
            return False
        last = self._reprieves.get(node.name)
        # Each renewal counts once, so a dead node whose clock ran ahead gains one reprieve only.
        if renewal <= node.marked_silent_at - period or (last and last.renewal == renewal):
            return False
        self._reprieves[node.name] = _Reprieve(renewal, until=now + 2 * period)
        return True

    def read_lease(self, name: str, renewal: float | None, now: float) -> None:
        last = self.heartbeat(name)
        is_renewed = renewal and last.renewal and renewal != last.renewal
        alive_after = last.read_at if is_renewed else last.alive_after
        self._heartbeats[name] = Heartbeat(renewal, now, alive_after)

    def heartbeat(self, name: str) -> Heartbeat:
        return self._heartbeats.get(name, Heartbeat())

    def renewed_after(self, name: str, moment: float) -> bool:
        return name in self._reprieves and self._reprieves[name].renewal > moment

    def is_reprieved(self, name: str) -> bool:
        return name in self._reprieves

    def deleted(self, name: str, now: float) -> None:
        self._present.discard(name)
        self._npu_nodes.discard(name)
        self._returned_at.pop(name, None)
        self._heartbeats.pop(name, None)
        self._reprieves.pop(name, None)
        self._deleted_at = {n: at for n, at in self._deleted_at.items() if not self.lost(n, now)}
        self._deleted_at[name] = self._silent_since.pop(name, now)
        self._review_brake(now)

    def start_over(self, now: float) -> None:
        """Give every node its full time again, after what may have been a control plane outage."""
        self._patient_since = now

    def lost_at(self, name: str) -> float | None:
        """When the node counts as lost: None if it is Ready, and infinity while braking."""
        if name not in self._present:
            return self._deleted_at.get(name, -math.inf) + self._patience_seconds
        if name not in self._silent_since:
            return None
        if self.braking:
            return math.inf
        # After an outage nodes return one by one, so the stragglers get their full time again.
        due = max(self._silent_since[name], self._patient_since) + self._patience_seconds
        return max(due, self._reprieves[name].until) if name in self._reprieves else due

    def lost(self, name: str, now: float) -> bool:
        lost_at = self.lost_at(name)
        return lost_at is not None and lost_at <= now

    def write_off(self, silent_before: float) -> bool:
        """Update `written_off`, and return whether it changed."""
        silent = () if self.braking else self._silent_since.items()
        before = self.written_off
        self.written_off = frozenset(name for name, since in silent if since <= silent_before)
        return self.written_off != before

    def silent_since(self, name: str) -> float | None:
        return self._silent_since.get(name, self._deleted_at.get(name))

    def returned_at(self, name: str) -> float:
        """When the node last came back from silence."""
        return self._returned_at.get(name, -math.inf)

    def _review_brake(self, now: float) -> None:
        silent = len(self._silent_since.keys() & self._npu_nodes) if self._silent_since else 0
        braking = is_too_many(silent, len(self._npu_nodes))
        if self.braking and not braking:
            self.start_over(now)
        self.braking = braking
