"""Which jobs send traffic up through which switches."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum

from piton.api import names
from piton.api.base import Key
from piton.api.gang import GangStatus, Seat
from piton.api.network import Policy
from piton.cluster.objects.node import Node
from piton.cluster.objects.switch_topology import Position, SwitchTopology
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import first_few
from piton.workloads.gang_info import GangInfo


class State(Enum):
    """Under NSLB 2.0. The values are the annotations isSharedTor and isHealthy, where 1 is bad."""

    FREE = ("0", "0")
    EXCLUSIVE = ("2", "0")
    SHARED = ("1", "0")
    OVERLOADED = ("1", "1")

    @classmethod
    def of(cls, seat: Seat) -> "State":
        marks = seat.annotations or {}
        said = (marks.get(names.IS_SHARED_TOR), marks.get(names.IS_HEALTHY))
        # A job that crosses without saying so has not asked to be alone.
        return next(
            (state for state in cls if state.value == said and state is not cls.FREE), cls.SHARED
        )

    def annotations(self, switch: str) -> dict[str, str]:
        shared, health = self.value
        marks = {names.IS_SHARED_TOR: shared, names.IS_HEALTHY: health}
        return marks | ({names.SHARED_TOR_IP: switch} if shared == "1" else {})


@dataclass
class Uplink:
    """The jobs that cross through one switch."""

    policies: list[Policy | None] = field(default_factory=list)
    states: set[State] = field(default_factory=set)

    @property
    def state(self) -> State:
        worst_first = (State.OVERLOADED, State.EXCLUSIVE, State.SHARED)
        return next((state for state in worst_first if state in self.states), State.FREE)

    @property
    def all_normal(self) -> bool:
        return all(policy is Policy.NORMAL for policy in self.policies)


def topology_of(snapshot: Snapshot) -> SwitchTopology | None:
    return snapshot.cache.switch_topologies.get(names.SWITCH_MAP)


def position_of(snapshot: Snapshot, node_name: str) -> Position | None:
    topology, node = topology_of(snapshot), snapshot.cache.nodes.named(node_name)
    return topology.positions.get(node.address) if topology and node else None


def switches_of(snapshot: Snapshot, status: GangStatus) -> dict[str, Seat]:
    """One seat under each of a gang's switches. A rank that is being replaced keeps its switch."""
    lost = (seat for seat in status.previous if seat.rank in status.replacing)
    seats = (seat for seat in (*lost, *status.claims) if seat.chips and seat.rank != Seat.NO_RANK)
    return {at.switch: seat for seat in seats if (at := position_of(snapshot, seat.node))}


def uplinks(snapshot: Snapshot, besides: Key | None) -> dict[str, Uplink]:
    """A job crosses if it has seats under more than one switch, held ones included."""
    found: dict[str, Uplink] = {}
    for group in snapshot.cache.groups:
        status = snapshot.status_of(group.meta.key) if group.meta.key != besides else None
        if not status or status.is_over:
            continue
        under = switches_of(snapshot, status)
        layout = group.terms.layout if group.terms else status.layout
        for switch, seat in under.items() if len(under) > 1 else ():
            uplink = found.setdefault(switch, Uplink())
            uplink.policies.append(layout.policy if layout else None)
            uplink.states.add(State.of(seat))
    return found


def reserved_switches(snapshot: Snapshot, besides: Key) -> set[str]:
    """Those that a job has to itself, which even a job with no policy must not cross through."""
    topology = topology_of(snapshot)
    if not topology or topology.problem or topology.single_layer:
        return set()
    first_version = snapshot.settings.nslb_version == "1.0"
    return {
        switch
        for switch, uplink in uplinks(snapshot, besides).items()
        if (
            Policy.LARGE_MODEL in uplink.policies
            if first_version
            else uplink.state is State.EXCLUSIVE
        )
    }


def trespass(snapshot: Snapshot, gang: GangInfo, new: Collection[Seat]) -> str:
    """A sentence on the reserved switches that these seats would make the job cross through."""
    if not gang.terms.distributed or not (reserved := reserved_switches(snapshot, gang.key)):
        return ""
    moving = {seat.rank for seat in new}
    staying = [seat for seat, _ in gang.seated if seat.rank not in moving]
    entered = (_crossed(snapshot, (*staying, *new)) - _crossed(snapshot, staying)) & reserved
    if not entered:
        return ""
    switches = first_few(sorted(entered))
    return f"It would cross through switch {switches}, which another job has to itself."


def lawful_scopes(snapshot: Snapshot, gang: GangInfo) -> Iterator[list[Node]]:
    """Everywhere else, or else wholly under one of those switches."""
    reserved = reserved_switches(snapshot, gang.key)
    if not reserved:
        return
    scopes: dict[str, list[Node]] = {"": []}
    for node in snapshot.cache.our_nodes():
        at = position_of(snapshot, node.name)
        scopes.setdefault(at.switch if at and at.switch in reserved else "", []).append(node)
    yield from (nodes for _, nodes in sorted(scopes.items()))


def _crossed(snapshot: Snapshot, seats: Iterable[Seat]) -> set[str]:
    switches = {
        at.switch for seat in seats if seat.chips and (at := position_of(snapshot, seat.node))
    }
    return switches if len(switches) > 1 else set()
