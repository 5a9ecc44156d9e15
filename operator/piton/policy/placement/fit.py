"""Whether one pod fits one node, on which chips, and how good a place that is."""

from collections.abc import Collection

from piton.api import names
from piton.model.demand import Demand
from piton.model.health import Fault, Health
from piton.model.kinds import Kind
from piton.model.ledger import Room
from piton.model.node import Node
from piton.model.wording import first_few
from piton.policy.placement import node_rules
from piton.policy.placement.chips import choose_chips
from piton.policy.placement.needs import Needs, Objection, Offer
from piton.policy.placement.node_rules import FREE_NODES

NOT_SELECTED = Objection("outside the node selector or affinity", "", "")
_REPAIR = "repair the hardware named"


def fit(
    demand: Demand, needs: Needs, room: Room, only: Collection[int] | None = None
) -> Offer | Objection:
    """With `only`, the pod must get exactly those chips."""
    if not node_rules.selects(demand, room.node):
        return NOT_SELECTED
    if objection := _health_objection(needs, room) or node_rules.taint_objection(demand, room.node):
        return objection
    offer = _chips(demand.chips, needs, room, only) if demand.chips else _no_chips(room)
    if isinstance(offer, Objection):
        return offer
    return node_rules.resource_objection(demand, room) or offer


def barred_chips(needs: Needs, node: Node, health: Health) -> dict[int, Fault]:
    """The chips that this gang must not get for the sake of their health."""
    barred: dict[int, Fault] = {}
    if needs.spans_nodes:
        detail = f"no address in {names.BASE_DEVICE_INFOS}"
        barred |= {c: Fault(node.name, "unaddressed", c, detail=detail) for c in node.unaddressed}
    if needs.distributed:
        barred |= health.unlinked_chips
    if not needs.accepts_sub_health:
        barred |= health.slow_chips
    return barred | dict(health.unfit_chips)


def usable_chips(needs: Needs, room: Room) -> set[int]:
    taken = room.used | room.held | room.withheld
    return room.node.inventory.keys() - taken - barred_chips(needs, room.node, room.health).keys()


def _health_objection(needs: Needs, room: Room) -> Objection | None:
    health = room.health
    fault = health.closed or (None if needs.accepts_sub_health else health.slow)
    remedy = "restore the health data" if health.blind else _REPAIR
    return Objection(fault.state, fault.place, remedy, lacks_chips=True) if fault else None


def _no_chips(room: Room) -> Offer:
    return Offer((room.node.has_npus, room.health.slow is not None), ())


def _chips(size: int, needs: Needs, room: Room, only: Collection[int] | None) -> Offer | Objection:
    kind = _kind(size, needs, room)
    if isinstance(kind, Objection):
        return kind
    if room.opaque_pod:
        example = f"{room.node.name}: pod {room.opaque_pod}"
        return Objection("with a pod whose chips are unknown", example, "wait for that pod")
    if stuck := room.stuck_pods.get(size):
        example = f"{room.node.name}: pod {stuck}"
        remedy = "check that the device plugin runs with -volcanoType=true"
        return Objection("whose device plugin has not taken up a pod", example, remedy)
    usable = usable_chips(needs, room)
    if only is not None:
        usable.intersection_update(only)
    degraded = room.health.slow_chips.keys()
    choice = choose_chips(kind, size, usable - degraded) if degraded else None
    choice = choice or choose_chips(kind, size, usable)
    if not choice:
        return _why_no_chips(size, kind, needs, room)._replace(lacks_chips=True)
    slow = room.health.slow is not None or not degraded.isdisjoint(choice.chips)
    return Offer((len(room.health.faulty_chips), choice.cost, len(usable), slow), choice.chips)


def _kind(size: int, needs: Needs, room: Room) -> Kind | Objection:
    node = room.node
    kind = needs.kind or node.kind
    if not node.inventory:
        return Objection("without Ascend 910 chips", node.name, "add nodes")
    if kind is None or len(node.inventory) > kind.node_size:
        named = node.labels.get(names.ACCELERATOR_TYPE) or f"{len(node.inventory)} chips"
        return Objection("of an unsupported kind", f"{node.name} [{named}]", "add nodes")
    if size not in kind.rules:
        cause = f"of kind {kind.name}, where {size} chips a pod is illegal"
        return Objection(cause, node.name, "ask for a legal number of chips")
    return kind


def _why_no_chips(size: int, kind: Kind, needs: Needs, room: Room) -> Objection:
    """Blame what, once lifted, would make the pod fit."""
    name = room.node.name
    idle = room.node.inventory.keys() - room.used
    if len(idle) < size:
        return Objection("busy", name, FREE_NODES)
    if not choose_chips(kind, size, idle):
        return Objection("with free chips in different rings", name, FREE_NODES)
    barred = barred_chips(needs, room.node, room.health)
    if not choose_chips(kind, size, idle - barred.keys()):
        faults = (barred[chip] for chip in sorted(idle & barred.keys()))
        example = first_few((fault.place for fault in faults), limit=2)
        return Objection("with unfit chips", example, _REPAIR)
    if not choose_chips(kind, size, idle - barred.keys() - room.held):
        cause = "kept as a warm spare" if room.is_spare else "held for a restarting job"
        return Objection(cause, name, "wait")
    return Objection("with chips that the device plugin does not list as free", name, "wait")
