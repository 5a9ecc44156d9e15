"""Whether one pod fits one node, on which chips, and how good a place that is."""

from collections.abc import Callable, Collection
from functools import partial

from piton.api import names
from piton.cluster.hardware.kinds import Criterion, Kind
from piton.cluster.health.assessment import Fault, Health
from piton.cluster.objects.node import Node, selects
from piton.cluster.objects.requirements import Demand
from piton.cluster.snapshot.capacity import Room
from piton.cluster.wording import first_few
from piton.placement.chips import Choice, choose_chips
from piton.placement.constraints import node_rules
from piton.placement.constraints.node_rules import FREE_NODES
from piton.placement.needs import Needs, Objection, Offer
from piton.placement.vnpu import cut

NOT_SELECTED = Objection("outside the node selector or affinity", "", "")
_REPAIR = "repair the hardware named"


def fit(
    demand: Demand, needs: Needs, room: Room, only: Collection[int] | None = None
) -> Offer | Objection:
    """With `only`, the pod must get exactly those chips."""
    if not selects(demand, room.node):
        return NOT_SELECTED
    if objection := _health_objection(needs, room) or node_rules.taint_objection(demand, room.node):
        return objection
    offer = _devices(demand, needs, room, only)
    if isinstance(offer, Objection):
        return offer
    return node_rules.resource_objection(demand, room) or offer


def uses_ports(needs: Needs, node: Node) -> bool:
    """Whether the gang's traffic would go through the chips' network ports."""
    kind = needs.kind or node.kind
    return kind is not None and kind.networked and not needs.one_super_pod


def barred_chips(needs: Needs, node: Node, health: Health) -> dict[int, Fault]:
    """The chips that this gang must not get for the sake of their health."""
    barred: dict[int, Fault] = {}
    networked = uses_ports(needs, node)
    if networked and needs.spans_nodes:
        detail = f"no address in {names.BASE_DEVICE_INFOS}"
        barred |= {c: Fault(node.name, "unaddressed", c, detail=detail) for c in node.unaddressed}
    if networked and needs.distributed:
        barred |= health.unlinked_chips
    if not needs.accepts_sub_health:
        barred |= health.slow_chips
    return barred | dict(health.unfit_chips)


def usable_chips(needs: Needs, room: Room) -> set[int]:
    taken = room.used | room.held | room.withheld | room.slices.keys()
    return room.node.inventory.keys() - taken - barred_chips(needs, room.node, room.health).keys()


def _health_objection(needs: Needs, room: Room) -> Objection | None:
    health = room.health
    fault = health.closed or (None if needs.accepts_sub_health else health.slow)
    remedy = "restore the health data" if health.blind else _REPAIR
    return Objection(fault.state, fault.place, remedy, lacks_chips=True) if fault else None


def _devices(
    demand: Demand, needs: Needs, room: Room, only: Collection[int] | None
) -> Offer | Objection:
    node = room.node
    if room.fence and demand.units:
        return Objection(room.fence, node.name, "wait", lacks_chips=True)
    if not demand.chips and not demand.wish:
        # A static vNPU is only counted, and the kubelet picks a healthy one. But the count lags.
        if cut_from := node.static_slices.get(demand.resource):
            barred = room.health.unfit_chips
            if not needs.accepts_sub_health:
                barred = {**room.health.slow_chips, **barred}
            if cut_from <= barred.keys():
                return Objection("with unfit chips", barred[min(cut_from)].place, _REPAIR)
        return Offer((node.has_npus, room.health.slow is not None), ())
    if room.opaque_pod:
        example = f"{node.name}: pod {room.opaque_pod}"
        return Objection("with a pod whose chips are unknown", example, "wait for that pod")
    if stuck := room.stuck_pods.get(demand.units):
        remedy = "check that the device plugin runs with -volcanoType=true"
        return Objection(
            "whose device plugin has not taken up a pod", f"{node.name}: pod {stuck}", remedy
        )
    if not demand.wish:
        return _whole_chips(demand, needs, room, only)
    # The plugin's free list is about whole chips, so it says nothing here.
    chips = (
        node.inventory.keys()
        - room.used
        - room.held
        - barred_chips(needs, node, room.health).keys()
    )
    return cut(demand.wish, needs.slice_family, room, chips if only is None else chips & set(only))


def _whole_chips(
    demand: Demand, needs: Needs, room: Room, only: Collection[int] | None
) -> Offer | Objection:
    kind = _kind(demand, needs, room.node)
    if isinstance(kind, Objection):
        return kind
    usable = usable_chips(needs, room)
    if only is not None:
        usable.intersection_update(only)
    choose = partial(choose_chips, kind, demand.chips, distributed=needs.distributed)
    degraded = room.health.slow_chips.keys()
    choice = (choose(usable - degraded) if degraded else None) or choose(usable)
    if not choice:
        return _why_no_chips(demand.chips, choose, needs, room)._replace(lacks_chips=True)
    damage = len(room.health.faulty_chips)
    measures = {
        Criterion.DAMAGE: damage,
        Criterion.COST: choice.cost,
        Criterion.DAMAGE_PLUS_COST: damage + choice.cost,
        Criterion.FREE: len(usable),
    }
    # Of one length, so that nodes of different kinds compare.
    order = [0] * (len(Criterion) - len(kind.order)) + [measures[each] for each in kind.order]
    slow = room.health.slow is not None or not degraded.isdisjoint(choice.chips)
    return Offer((*order, slow), choice.chips)


def _kind(demand: Demand, needs: Needs, node: Node) -> Kind | Objection:
    kind = needs.kind or node.kind
    if not node.inventory or node.family is not demand.family:
        return Objection(f"without {demand.family} chips", "", "add nodes")
    if kind is None or len(node.inventory) > kind.node_size:
        named = node.labels.get(names.ACCELERATOR_TYPE) or f"{len(node.inventory)} chips"
        cause = f"larger than kind {kind.name}" if kind else "of an unknown kind"
        return Objection(cause, f"{node.name} [{named}]", "add nodes")
    for key, value in kind.node_labels.items():
        if node.labels.get(key) != value:
            return Objection(f"without label {key}={value}", node.name, "add nodes")
    if demand.chips not in kind.rules or (needs.distributed and demand.chips in kind.lone_sizes):
        cause = f"of kind {kind.name}, where {demand.chips} chips a pod is illegal"
        return Objection(cause, node.name, "ask for a legal number of chips")
    return kind


def _why_no_chips(
    size: int, choose: Callable[[set[int]], Choice | None], needs: Needs, room: Room
) -> Objection:
    """Blame what, once lifted, would make the pod fit."""
    name = room.node.name
    idle = room.node.inventory.keys() - room.used - room.slices.keys()
    if (total := len(room.node.inventory)) < size:
        return Objection(f"with only {total} chips", name, "ask for fewer chips a pod")
    if len(idle) < size:
        return Objection("busy", name, FREE_NODES)
    if not choose(idle):
        return Objection("with free chips in different rings or cards", name, FREE_NODES)
    barred = barred_chips(needs, room.node, room.health)
    if not choose(idle - barred.keys()):
        faults = (barred[chip] for chip in sorted(idle & barred.keys()))
        example = first_few((fault.place for fault in faults), limit=2)
        return Objection("with unfit chips", example, _REPAIR)
    if not choose(idle - barred.keys() - room.held):
        cause = "kept as a warm spare" if room.is_spare else "held for a restarting job"
        return Objection(cause, name, "wait")
    return Objection("with chips that the device plugin does not list as free", name, "wait")
