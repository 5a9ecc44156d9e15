"""Whether one pod fits one node, on which chips, and how good a place that is."""

from collections.abc import Callable
from functools import partial

from piton.api import names
from piton.api.share import Share
from piton.cluster.hardware.kinds import Criterion, Kind
from piton.cluster.health.assessment import Fault, Health
from piton.cluster.objects.node import Node, selects
from piton.cluster.objects.requirements import PodRequirements
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.cluster.wording import first_few
from piton.placement.chips import Choice, choose_chips, groups_to_spare
from piton.placement.constraints.node_rules import filter_resources, filter_taints
from piton.placement.needs import FREE_NODES, Chips, FilterFailure, Lack, Needs, NodeFit
from piton.placement.shares import filter_sharing, fit_share
from piton.placement.vnpu import fit_vnpu

NOT_SELECTED = FilterFailure("outside the node selector or affinity", "", "")
_REPAIR = "repair the hardware named"
_LAST = 2**31


def fit(
    requirements: PodRequirements, needs: Needs, capacity: NodeCapacity, only: Chips | None = None
) -> NodeFit | FilterFailure:
    """With `only`, the pod must get exactly those chips."""
    if not selects(requirements, capacity.node):
        return NOT_SELECTED
    if failure := _filter_health(needs, capacity) or filter_taints(requirements, capacity.node):
        return failure
    answer = _fit_devices(requirements, needs, capacity, only)
    if isinstance(answer, FilterFailure):
        return answer
    if failure := filter_resources(requirements, capacity):
        return failure
    # A suspect comes after every other node, whose orders begin with a small number.
    return answer._replace(order=(_LAST, *answer.order)) if capacity.health.is_suspect else answer


def uses_ports(needs: Needs, node: Node) -> bool:
    """Whether the gang's traffic would go through the chips' network ports."""
    kind = needs.kind or node.kind
    is_networked = kind is not None and kind.networked and not node.is_shared
    return is_networked and not needs.one_super_pod


def barred_chips(needs: Needs, node: Node, health: Health) -> dict[int, Fault]:
    """The chips that this gang must not get because of their health, each with its fault."""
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


def usable_chips(needs: Needs, capacity: NodeCapacity) -> set[int]:
    taken = capacity.used | capacity.held | capacity.withheld | capacity.divided
    barred = barred_chips(needs, capacity.node, capacity.health)
    return capacity.node.inventory.keys() - taken - barred.keys()


def _filter_health(needs: Needs, capacity: NodeCapacity) -> FilterFailure | None:
    health = capacity.health
    fault = health.closed or (None if needs.accepts_sub_health else health.slow)
    remedy = "restore the health data" if health.blind else _REPAIR
    return FilterFailure(fault.state, fault.place, remedy, Lack.USABLE_CHIPS) if fault else None


def _fit_devices(
    requirements: PodRequirements, needs: Needs, capacity: NodeCapacity, only: Chips | None
) -> NodeFit | FilterFailure:
    node = capacity.node
    if capacity.reservation and requirements.units:
        return FilterFailure(capacity.reservation, node.name, "wait", Lack.USABLE_CHIPS)
    if failure := filter_sharing(requirements, node):
        return failure
    if not (requirements.chips or requirements.vnpu or requirements.share):
        # The kubelet picks a healthy static vNPU itself, but its count of them lags a fault.
        if cut_from := node.static_slices.get(requirements.resource):
            barred = capacity.health.unfit_chips
            if not needs.accepts_sub_health:
                barred = {**capacity.health.slow_chips, **barred}
            if cut_from <= barred.keys():
                return FilterFailure("with unfit chips", barred[min(cut_from)].place, _REPAIR)
        return NodeFit((node.has_npus, capacity.health.slow is not None), ())
    if capacity.pod_with_unknown_chips:
        example = f"{node.name}: pod {capacity.pod_with_unknown_chips}"
        return FilterFailure("with a pod whose chips are unknown", example, "wait for that pod")
    if stuck := capacity.stuck_pods.get(requirements.units):
        cause = "whose device plugin has not taken up a pod"
        remedy = "check that the device plugin runs with -volcanoType=true"
        return FilterFailure(cause, f"{node.name}: pod {stuck}", remedy)
    if requirements.share:
        return _fit_shared_chip(requirements.share, needs, capacity, only)
    if requirements.vnpu:
        chips = divisible_chips(needs, capacity, only)
        return fit_vnpu(requirements.vnpu, needs.slice_family, capacity, chips)
    return _fit_whole_chips(requirements, needs, capacity, only)


def divisible_chips(needs: Needs, capacity: NodeCapacity, only: Chips | None = None) -> set[int]:
    """The plugin's free list is about whole chips, so `capacity.withheld` does not apply here."""
    barred = barred_chips(needs, capacity.node, capacity.health)
    chips = capacity.node.inventory.keys() - capacity.used - capacity.held - barred.keys()
    return chips if only is None else chips.intersection(only)


def _fit_shared_chip(
    share: Share, needs: Needs, capacity: NodeCapacity, only: Chips | None
) -> NodeFit | FilterFailure:
    chips, degraded = divisible_chips(needs, capacity, only), capacity.health.slow_chips.keys()
    if degraded and isinstance(answer := fit_share(share, capacity, chips - degraded), NodeFit):
        return answer
    if isinstance(answer := fit_share(share, capacity, chips), NodeFit):
        return answer
    barred = barred_chips(needs, capacity.node, capacity.health)
    unfit = barred.keys() & (only or capacity.node.inventory)
    if isinstance(lost := fit_share(share, capacity, unfit), NodeFit):
        example = barred[lost.chips[0]].place
        return FilterFailure("with unfit chips", example, _REPAIR, Lack.USABLE_CHIPS)
    return answer


def _fit_whole_chips(
    requirements: PodRequirements, needs: Needs, capacity: NodeCapacity, only: Chips | None
) -> NodeFit | FilterFailure:
    kind = _usable_kind(requirements, needs, capacity.node)
    if isinstance(kind, FilterFailure):
        return kind
    usable = usable_chips(needs, capacity)
    if only is not None:
        usable.intersection_update(only)
    choose = partial(choose_chips, kind, requirements.chips, distributed=needs.distributed)
    degraded = capacity.health.slow_chips.keys()
    choice = (choose(usable - degraded) if degraded else None) or choose(usable)
    if not choice:
        why = _why_no_chips(requirements.chips, choose, needs, capacity)
        return why if why.lack is Lack.IDLE_CHIPS else why._replace(lack=Lack.USABLE_CHIPS)
    damage = len(capacity.health.faulty_chips)
    measures = {
        Criterion.DAMAGE: damage,
        Criterion.COST: choice.cost,
        Criterion.DAMAGE_PLUS_COST: damage + choice.cost,
        Criterion.FREE: len(usable),
    }
    if Criterion.GROUPS_THEN_FREE in kind.order:
        spare = groups_to_spare(kind, requirements.chips, usable)
        measures[Criterion.GROUPS_THEN_FREE] = kind.node_size * spare + len(usable)
    # Padded to one length, so that nodes of different kinds can be compared.
    order = [0] * (len(Criterion) - len(kind.order)) + [measures[each] for each in kind.order]
    slow = capacity.health.slow is not None or not degraded.isdisjoint(choice.chips)
    return NodeFit((*order, slow), choice.chips)


def _usable_kind(requirements: PodRequirements, needs: Needs, node: Node) -> Kind | FilterFailure:
    kind = needs.kind or node.kind
    if not node.inventory or node.family is not requirements.family:
        return FilterFailure(f"without {requirements.model} chips", "", "add nodes")
    if kind is None or len(node.inventory) > kind.node_size:
        named = node.labels.get(names.ACCELERATOR_TYPE) or f"{len(node.inventory)} chips"
        cause = f"larger than kind {kind.name}" if kind else "of an unknown kind"
        return FilterFailure(cause, f"{node.name} [{named}]", "add nodes")
    if node.kind and not (needs.accepts_any_form or node.suits(kind)):
        policy = node.kind.policies[:1]
        own = f" ({policy[0]})" if policy else ""
        remedy = f"use policy {policy[0]}" if policy else f"remove {names.SCHEDULE_POLICY}"
        cause = f"of kind {node.kind.name}{own}, which the job's policy does not suit"
        return FilterFailure(cause, node.name, remedy)
    for key, value in kind.node_labels.items():
        if node.labels.get(key) != value:
            return FilterFailure(f"without label {key}={value}", node.name, "add nodes")
    size = requirements.chips
    if size not in kind.rules or (needs.distributed and size in kind.lone_sizes):
        cause = f"of kind {kind.name}, where {size} chips a pod is illegal"
        return FilterFailure(cause, node.name, "ask for a legal number of chips")
    return kind


def _why_no_chips(
    size: int, choose: Callable[[set[int]], Choice | None], needs: Needs, capacity: NodeCapacity
) -> FilterFailure:
    """Apply the restrictions one at a time, and name the first that leaves no choice of chips."""
    name = capacity.node.name
    idle = capacity.node.inventory.keys() - capacity.used - capacity.divided
    if (total := len(capacity.node.inventory)) < size:
        return FilterFailure(f"with only {total} chips", name, "ask for fewer chips a pod")
    if len(idle) < size:
        return FilterFailure("busy", name, FREE_NODES, Lack.IDLE_CHIPS)
    if not choose(idle):
        return FilterFailure("with free chips in different rings or cards", name, FREE_NODES)
    barred = barred_chips(needs, capacity.node, capacity.health)
    if not choose(idle - barred.keys()):
        faults = (barred[chip] for chip in sorted(idle & barred.keys()))
        example = first_few((fault.place for fault in faults), limit=2)
        return FilterFailure("with unfit chips", example, _REPAIR)
    if not choose(idle - barred.keys() - capacity.held):
        return FilterFailure(capacity.why_held, name, "wait")
    return FilterFailure("with chips that the device plugin does not list as free", name, "wait")
