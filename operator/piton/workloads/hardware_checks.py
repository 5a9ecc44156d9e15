"""Whether any hardware could give a job the devices that it asks for."""

from collections.abc import Iterator
from dataclasses import replace

from piton.api import names, paths
from piton.api.paths import Remark
from piton.api.reasons import Reason
from piton.cluster.hardware import kinds, vnpu
from piton.cluster.hardware.families import BY_RESOURCE, BY_RING_CONTROLLER, FAMILIES, Family
from piton.cluster.wording import choose_from, count, either, quoted
from piton.workloads.chip_request import ChipRequest, Part
from piton.workloads.errors import InvalidJobError
from piton.workloads.layouts import MULTILEVEL, switch_policy_errors
from piton.workloads.share_checks import asks_for_shares, share_errors

RESOURCES = (*BY_RESOURCE, names.NPU_CORE, *vnpu.STATIC_RESOURCES)


def unknown_resource(name: str) -> str:
    if name.lower() == f"{names.VENDOR_PREFIX}ascend950":
        return f"No device plugin offers that name; Ascend 950 is {Family.ASCEND_950.resource}."
    resource_910 = Family.ASCEND_910.resource
    if name == f"{resource_910}b":
        return f"No device plugin offers that name; 910B chips are {resource_910} too."
    return choose_from(name, (*BY_RESOURCE, names.NPU_CORE)) + " Or name a static vNPU."


def hardware_errors(request: ChipRequest, *, is_whole: bool = True) -> list[Remark]:
    """Unless the request has all the job's pods, their network policy cannot be judged."""
    by_switch = list(switch_policy_errors(request.labels))
    errors = list(share_errors(request) if asks_for_shares(request) else _policy_errors(request))
    errors = errors or list(_device_errors(request))
    if is_whole and not errors:
        labels = {**request.labels, names.TOR_AFFINITY: ""}
        errors += _network_errors(replace(request, labels=labels) if by_switch else request)
    return list(dict.fromkeys(by_switch + errors))


def _device_errors(request: ChipRequest) -> Iterator[Remark]:
    parts = [part for part in request.parts if part.requirements.resource]
    if len(resources := sorted({part.requirements.resource for part in parts})) > 1:
        problem = f"the roles ask for {' and '.join(resources)}. Use one resource."
        yield _bad_request(parts[-1], problem)
        return
    for part in (each for each in parts if not each.requirements.share):
        resource, units = part.requirements.resource, part.requirements.units
        if part.requirements.chips and (family := part.requirements.family):
            yield from _whole_chip_errors(request, part, family)
        elif part.requirements.vnpu:
            yield from _core_errors(request, part, part.requirements.vnpu)
        elif units != 1 and resource not in RESOURCES:
            yield unknown_request(part, resource)
        elif units != 1:
            yield _bad_request(part, f"{part.field} asks for {units} static vNPUs. Use 1.")


def _network_errors(request: ChipRequest) -> Iterator[Remark]:
    try:
        layout = request.layout
    except InvalidJobError as error:
        yield from error.errors
        return
    in_blocks = layout and layout.runs
    for part in request.parts if in_blocks else ():
        if not part.chips and not part.may_lack_chips:
            yield _bad_request(
                part,
                f"{part.field} has no chips, so it lies outside the job's blocks. If that is meant,"
                f" annotate its template {names.SKIP_PLUGIN}: enabled.",
            )


def _bad_request(part: Part, problem: str) -> Remark:
    return Remark(part.asked_at, problem, Reason.INVALID_RESOURCE_REQUEST)


def unknown_request(part: Part, resource: str) -> Remark:
    return _bad_request(part, f"{part.field} asks for {resource}. {unknown_resource(resource)}")


def _policy_errors(request: ChipRequest) -> Iterator[Remark]:
    """On older chips an unknown policy is only a warning, as MindCluster ignores it there."""
    if not (family := request.family):
        return
    own, policy = (*kinds.BY_POLICY[family], MULTILEVEL), request.policy
    is_950 = FAMILIES[family].has_fabric_levels
    needs_950 = policy in kinds.POLICIES and policy not in kinds.BY_POLICY[Family.ASCEND_910]
    if policy and policy not in own and (is_950 or needs_950):
        found = f"annotation {names.SCHEDULE_POLICY} is {quoted(policy)}"
        fix = choose_from(policy, own) if kinds.BY_POLICY[family] else "Remove it."
        problem = f"{found}, which is no policy for {family.resource}. {fix}"
        yield Remark(paths.annotation(names.SCHEDULE_POLICY), problem, Reason.NOT_SUPPORT_POLICY)
    elif names.RA_BLOCK in request.annotations and not is_950:
        problem = f"annotation {names.RA_BLOCK} needs {Family.ASCEND_950.resource}. Remove it."
        yield Remark(paths.annotation(names.RA_BLOCK), problem, Reason.NOT_SUPPORTED)


def possible_sizes(family: Family, *, distributed: bool) -> list[int]:
    """The chips a pod that some kind allows, for a job that names no kind."""
    of_family = (kind for kind in kinds.KINDS if kind.family is family and kind.is_of_nodes)
    return sorted({size for kind in of_family for size in kind.sizes(distributed=distributed)})


def _whole_chip_errors(request: ChipRequest, part: Part, family: Family) -> Iterator[Remark]:
    strategy = request.labels.get(names.STRATEGY_310, "chip")
    if FAMILIES[family].checks_card_strategy and strategy not in kinds.STRATEGIES_310:
        fix = choose_from(strategy, kinds.STRATEGIES_310)
        problem = f"label {names.STRATEGY_310} is {quoted(strategy)}. {fix}"
        yield Remark(paths.label(names.STRATEGY_310), problem, Reason.INVALID_ARGUMENT)
    named = request.kind or kinds.of_accelerator_type(part.accelerator_type)
    distributed = request.device_pods > 1
    if named:
        legal = named.sizes(distributed=distributed)
    else:
        legal = possible_sizes(family, distributed=distributed)
    if part.chips not in legal:
        who = f"{named.name} does not allow" if named else "no hardware allows"
        where = " in a job of several pods" if named and part.chips in named.lone_sizes else ""
        sizes = f"1 to {legal[-1]}" if len(legal) == legal[-1] > 2 else either(legal)
        asked = f"{part.field} asks for {count(part.chips, 'chip')} a pod"
        yield _bad_request(part, f"{asked}, which {who}{where}. Use {sizes}.")
    if named and named.most_pods and request.device_pods > named.most_pods:
        most = f"{named.name} allows {count(named.most_pods, 'pod')} with chips"
        problem = f"{most}. Lower replicas, or drop label {names.DISTRIBUTED}."
        yield Remark(paths.label(names.DISTRIBUTED), problem, Reason.INVALID_RESOURCE_REQUEST)


def _core_errors(request: ChipRequest, part: Part, cut: vnpu.VnpuRequest) -> Iterator[Remark]:
    if request.settings.preset_virtual_device:
        problem = (
            f"{part.field} asks for {names.NPU_CORE}, but setting presetVirtualDevice is true. Ask"
            " for a static vNPU, or set it to false here and in the device plugin."
        )
        yield Remark(part.asked_at, problem, Reason.NOT_SUPPORT_POLICY)
        return
    if not (family := request.options.slice_family):
        fix = choose_from(request.labels.get(names.RING_CONTROLLER, ""), BY_RING_CONTROLLER)
        problem = f"{names.NPU_CORE} needs label {names.RING_CONTROLLER} to name the chips. {fix}"
        yield Remark(paths.label(names.RING_CONTROLLER), problem, Reason.NOT_SUPPORT_POLICY)
        return
    models = [model for model in vnpu.MODELS if model.family is family]
    whole = sorted({cores for model in models for cores in model.cores})
    is_whole_chips = any(cut.cores % cores == 0 for cores in whole)
    if is_whole_chips or any(model.templates_for(cut) for model in models):
        return
    sizes = sorted({template.cores for model in models for template in model.templates})
    if cut.cores in sizes:
        labels = f"{names.VNPU_LEVEL} {quoted(cut.level)} and {names.VNPU_DVPP} {quoted(cut.dvpp)}"
        yield _bad_request(part, f"no slice of {cut.cores} cores has {labels}. Use low and null.")
    else:
        fix = f"Use {either(sizes)}, or whole chips of {either(whole)}."
        yield _bad_request(part, f"{part.field} asks for {count(cut.cores, 'core')}. {fix}")
