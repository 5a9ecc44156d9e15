"""Dynamic vNPU: which chip a pod's AI cores are cut from, and by which template."""

from collections.abc import Sequence, Set

from piton.api import names
from piton.cluster.hardware import vnpu
from piton.cluster.hardware.families import Family
from piton.cluster.hardware.kinds import DUO_CARD
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.placement.needs import FREE_NODES, FilterFailure, Lack, NodeFit


def fit_vnpu(
    request: vnpu.VnpuRequest, family: Family | None, capacity: NodeCapacity, chips: Set[int]
) -> NodeFit | FilterFailure:
    """Choose among `chips`, which are healthy and not given out whole."""
    node, slices = capacity.node, capacity.slices
    found = vnpu.model_of(node.family, node.labels) if node.family is family else None
    if not found:
        return FilterFailure("whose chips cannot be cut for this job", node.name, "add nodes")
    if node.labels.get(names.CARD_TYPE) == DUO_CARD:
        cause = "with 300I Duo cards, which the device plugin does not cut on demand"
        return FilterFailure(cause, node.name, "ask for a static vNPU")
    model, cores = found
    idle_cores = sum(cores - _cores(slices.get(chip, ())) for chip in chips)
    if request.cores % cores == 0:
        uncut = sorted(chip for chip in chips if chip not in slices)
        if len(uncut) >= (wanted := request.cores // cores):
            return NodeFit((False, idle_cores), tuple(uncut[:wanted]))
        return FilterFailure("busy", node.name, FREE_NODES, Lack.IDLE_CHIPS)
    templates = model.templates_for(request)
    if not templates:
        cause = f"whose chips have no slice of {request.cores} cores"
        return FilterFailure(cause, node.name, "ask for another size")
    for downgraded, template in enumerate(templates):
        fitting = [c for c in chips if _fits(template, slices.get(c, ()), model, cores)]
        if fitting:
            fullest = min(fitting, key=lambda chip: (-_cores(slices.get(chip, ())), chip))
            return NodeFit((downgraded, idle_cores), (fullest,), template.name)
    return FilterFailure("with no room for the slice", node.name, FREE_NODES, Lack.USABLE_CHIPS)


def _cores(slices: Sequence[vnpu.Slice]) -> int:
    return sum(each.template.cores for each in slices)


def _fits(
    template: vnpu.Template, cut: Sequence[vnpu.Slice], model: vnpu.Model, cores: int
) -> bool:
    if _cores(cut) + template.cores > cores:
        return False
    if sum(each.template.cpus for each in cut) + template.cpus > model.cpus:
        return False
    video = [each.template.dvpp for each in cut if each.template.dvpp != vnpu.NO_DVPP]
    if template.dvpp != vnpu.NO_DVPP and video and vnpu.ALL_DVPP in (template.dvpp, *video):
        return False
    groups = {each.group for each in cut if each.group}
    return template.cores <= model.largest_by_groups.get(min(len(groups), 4), cores)
