"""What a gang needs of chips, and the two answers that a node can give."""

from typing import NamedTuple

from piton.api.settings import SubHealthStrategy
from piton.cluster.hardware.chips import Family
from piton.cluster.hardware.kinds import BY_NAME, Kind
from piton.workloads.gang_info import Roster


class Needs(NamedTuple):
    kind: Kind | None = None
    distributed: bool = False
    spans_nodes: bool = False
    """Its chips will call each other by address."""
    one_super_pod: bool = False
    """Its traffic stays off the network, however many nodes it spans."""
    slice_family: Family | None = None
    may_share_one_node: bool = False
    """All of its pods are being placed now, so one node could turn out to hold them all."""
    accepts_sub_health: bool = False


def needs_of(roster: Roster) -> Needs:
    seats = [seat for seat, _ in roster.seated]
    on_one_node = len(seats) == roster.terms.replicas and len({seat.node for seat in seats}) == 1
    return Needs(
        kind=BY_NAME.get(roster.terms.kind or ""),
        one_super_pod=bool(roster.terms.layout and roster.terms.layout.is_one_block),
        slice_family=roster.options.slice_family,
        distributed=roster.terms.distributed,
        spans_nodes=roster.terms.distributed and not on_one_node,
        accepts_sub_health=roster.options.sub_health is SubHealthStrategy.IGNORE,
    )


class Offer(NamedTuple):
    order: tuple[int, ...]
    """Lower is better."""
    chips: tuple[int, ...]
    template: str | None = None


class Objection(NamedTuple):
    cause: str
    """Completes "3 nodes ...", so equal causes are counted together."""
    example: str
    remedy: str
    lacks_chips: bool = False
    """The node would do if it had good chips to give."""
