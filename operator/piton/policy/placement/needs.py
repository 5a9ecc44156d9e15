"""What a gang needs of chips, and the two answers that a node can give."""

from typing import NamedTuple

from piton.api.settings import SubHealthStrategy
from piton.model.kinds import Kind
from piton.model.roster import Roster


class Needs(NamedTuple):
    kind: Kind | None = None
    distributed: bool = False
    spans_nodes: bool = False
    """Its chips will call each other by address."""
    may_share_one_node: bool = False
    """All of its pods are being placed now, so one node could turn out to hold them all."""
    accepts_sub_health: bool = False


def needs_of(roster: Roster) -> Needs:
    seats = [seat for seat, _ in roster.seated]
    on_one_node = len(seats) == roster.terms.replicas and len({seat.node for seat in seats}) == 1
    return Needs(
        kind=roster.options.kind,
        distributed=roster.terms.distributed,
        spans_nodes=roster.terms.distributed and not on_one_node,
        accepts_sub_health=roster.options.sub_health is SubHealthStrategy.IGNORE,
    )


class Offer(NamedTuple):
    order: tuple[int, ...]
    """Lower is better."""
    chips: tuple[int, ...]


class Objection(NamedTuple):
    cause: str
    """Completes "3 nodes ...", so equal causes are counted together."""
    example: str
    remedy: str
    lacks_chips: bool = False
    """The node would do if it had good chips to give."""
