"""What each chip of a node is doing."""

from enum import StrEnum

from piton.api.base import Key
from piton.api.share import ALL_CORES
from piton.cluster.hardware.shares import cores_of
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Snapshot


class ChipState(StrEnum):
    """A chip is in the first of these that is true of it."""

    QUARANTINED = "quarantined"
    FAULTY = "faulty"
    SUB_HEALTHY = "sub_healthy"
    USED = "used"
    UNAVAILABLE = "unavailable"
    HELD = "held"
    FREE = "free"


def chip_states(snapshot: Snapshot, node: Node) -> dict[int, ChipState]:
    capacity, every = snapshot.capacity(node, Key("", "")), node.inventory.keys()
    health, quarantines = capacity.health, snapshot.cache.quarantines(snapshot.now)
    chips = {
        ChipState.QUARANTINED: node.quarantined if quarantines else node.quarantine_reasons,
        ChipState.FAULTY: every if health.broken else health.unfit_chips,
        ChipState.SUB_HEALTHY: every if health.slow else health.slow_chips,
        ChipState.USED: capacity.used | capacity.divided,
        ChipState.UNAVAILABLE: every if health.closed or node.cordoned else capacity.withheld,
        ChipState.HELD: every if capacity.reservation else capacity.held,
        ChipState.FREE: every,
    }
    return {chip: next(state for state in ChipState if chip in chips[state]) for chip in every}


def chips_by_state(snapshot: Snapshot, node: Node) -> dict[ChipState, float]:
    """Of a shared chip in use, the part that is not booked counts as an idle chip there would."""
    amounts: dict[ChipState, float] = dict.fromkeys(ChipState, 0)
    booked = snapshot.capacity(node, Key("", "")).shares if node.is_shared else {}
    is_closed = node.cordoned or snapshot.health(node).closed
    for chip, state in chip_states(snapshot, node).items():
        is_part = state is ChipState.USED and chip in booked
        part = min(cores_of(booked[chip]) / ALL_CORES, 1) if is_part else 1
        amounts[state] += part
        amounts[ChipState.UNAVAILABLE if is_closed else ChipState.FREE] += 1 - part
    return amounts
