"""What a gang needs of its chips, and a node's two answers: a fit or a filter failure."""

from enum import Enum, auto
from typing import NamedTuple

from piton.cluster.hardware.families import Family
from piton.cluster.hardware.kinds import BY_NAME, Kind
from piton.workloads.gang_info import GangInfo

FREE_NODES = "free some nodes"
Chips = tuple[int, ...]


class Needs(NamedTuple):
    kind: Kind | None = None
    distributed: bool = False
    spans_nodes: bool = False
    """The gang's chips will call each other by address."""
    one_super_pod: bool = False
    """The gang's traffic stays off the network, however many nodes it spans."""
    slice_family: Family | None = None
    may_share_one_node: bool = False
    """All of the gang's pods are being placed now, so one node could turn out to hold them all."""
    accepts_sub_health: bool = False
    accepts_any_form: bool = False


def needs_of(gang: GangInfo) -> Needs:
    seats = [seat for seat, _ in gang.seated]
    on_one_node = len(seats) == gang.terms.replicas and len({seat.node for seat in seats}) == 1
    return Needs(
        kind=BY_NAME.get(gang.terms.kind or ""),
        one_super_pod=bool(gang.terms.layout and gang.terms.layout.is_one_block),
        slice_family=gang.options.slice_family,
        distributed=gang.terms.distributed,
        spans_nodes=gang.terms.distributed and not on_one_node,
        accepts_sub_health=gang.options.strategy.tolerates_sub_health,
        accepts_any_form=gang.defies_policy,
    )


class NodeFit(NamedTuple):
    order: tuple[int, ...]
    """Lower is better."""
    chips: Chips
    template: str | None = None


class Lack(Enum):
    IDLE_CHIPS = auto()
    """The node is busy."""
    USABLE_CHIPS = auto()
    """The node's idle chips are faulty, reserved or badly placed."""
    OTHER = auto()


class FilterFailure(NamedTuple):
    cause: str
    """Completes "3 nodes ...", so equal causes are counted together."""
    example: str
    remedy: str
    lack: Lack = Lack.OTHER
