"""What each chip of a node is doing."""

from enum import StrEnum

from piton.api.base import Key
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Ledger


class ChipState(StrEnum):
    """A chip is in the first of these that is true of it."""

    QUARANTINED = "quarantined"
    FAULTY = "faulty"
    SUB_HEALTHY = "sub_healthy"
    USED = "used"
    UNAVAILABLE = "unavailable"
    HELD = "held"
    FREE = "free"


def chip_states(ledger: Ledger, node: Node) -> dict[int, ChipState]:
    room, every = ledger.room(node, Key("", "")), node.inventory.keys()
    health, quarantines = room.health, ledger.view.quarantines(ledger.now)
    chips = {
        ChipState.QUARANTINED: node.quarantined if quarantines else (),
        ChipState.FAULTY: every if health.broken else health.unfit_chips,
        ChipState.SUB_HEALTHY: every if health.slow else health.slow_chips,
        ChipState.USED: room.used | room.slices.keys(),
        ChipState.UNAVAILABLE: every if health.closed or node.cordoned else room.withheld,
        ChipState.HELD: every if room.fence else room.held,
        ChipState.FREE: every,
    }
    return {chip: next(state for state in ChipState if chip in chips[state]) for chip in every}
