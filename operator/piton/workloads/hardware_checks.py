"""Whether any hardware could give a job the devices that it asks for."""

from piton.api import names, paths
from piton.api.network import Policy
from piton.api.reasons import Reason
from piton.cluster.hardware import kinds, vnpu
from piton.cluster.hardware.families import BY_RESOURCE, BY_RING_CONTROLLER, FAMILIES, Family
from piton.cluster.wording import choose_from, count, either, quoted
from piton.workloads.chip_request import ChipRequest, Part
from piton.workloads.errors import InvalidJobError

RESOURCES = (*BY_RESOURCE, names.NPU_CORE, *vnpu.STATIC_RESOURCES)
_ASCEND_950_POLICIES = ("chip8-node8-sp", "chip8-node8-ra64-sp")
_SOFT_SHARE_POLICY = "chip1-softShareDev"


def unknown_resource(name: str) -> str:
    if name == f"{names.VENDOR_PREFIX}npu":
        return "That is Ascend 950, which Piton does not support."
    resource_910 = Family.ASCEND_910.resource
    if name == f"{resource_910}b":
        return f"No device plugin offers that name; 910B chips are {resource_910} too."
    return choose_from(name, (*BY_RESOURCE, names.NPU_CORE)) + " Or name a static vNPU."


def check_hardware(request: ChipRequest) -> None:
    _check_supported(request)
    parts = [part for part in request.parts if part.requirements.resource]
    if len(resources := sorted({part.requirements.resource for part in parts})) > 1:
        problem = f"the roles ask for {' and '.join(resources)}. Use one resource."
        raise _bad_request(parts[-1], problem)
    layout = request.layout
    for part in parts:
        if part.requirements.chips and (family := part.requirements.family):
            _check_whole_chips(request, part, family)
        elif part.requirements.vnpu:
            _check_cores(request, part, part.requirements.vnpu)
        elif (units := part.requirements.units) != 1:
            raise _bad_request(part, f"{part.field} asks for {units} static vNPUs. Use 1.")
    in_blocks = layout and layout.policy in (Policy.SUPER_POD, Policy.LEVELS)
    for part in request.parts if in_blocks else ():
        if not part.chips and not part.may_lack_chips:
            raise _bad_request(
                part,
                f"{part.field} has no chips, so it lies outside the job's blocks. If that is meant,"
                f" annotate its template {names.SKIP_PLUGIN}: enabled.",
            )


def _bad_request(part: Part, problem: str) -> InvalidJobError:
    return InvalidJobError(Reason.INVALID_RESOURCE_REQUEST, problem, part.asked_at)


def _check_supported(request: ChipRequest) -> None:
    policy = request.annotations.get(names.SCHEDULE_POLICY)
    by_policy = f"annotation {names.SCHEDULE_POLICY}: {policy}"
    where = paths.annotation(names.SCHEDULE_POLICY)
    if key := next((k for k in request.labels if k.startswith(names.SOFT_SHARE_PREFIX)), None):
        asked, where = f"label {key} asks for soft sharing", paths.label(key)
    elif policy == _SOFT_SHARE_POLICY:
        asked = f"{by_policy} asks for soft sharing"
    elif policy in _ASCEND_950_POLICIES:
        asked = f"{by_policy} is for Ascend 950"
    elif names.RA_BLOCK in request.annotations:
        asked = f"annotation {names.RA_BLOCK} is for Ascend 950"
        where = paths.annotation(names.RA_BLOCK)
    else:
        return
    problem = f"{asked}, which Piton does not support. Remove it."
    raise InvalidJobError(Reason.NOT_SUPPORTED, problem, where)


def _check_whole_chips(request: ChipRequest, part: Part, family: Family) -> None:
    strategy = request.labels.get(names.STRATEGY_310, "chip")
    if FAMILIES[family].checks_card_strategy and strategy not in kinds.STRATEGIES_310:
        fix = choose_from(strategy, kinds.STRATEGIES_310)
        problem = f"label {names.STRATEGY_310} is {quoted(strategy)}. {fix}"
        raise InvalidJobError(Reason.INVALID_ARGUMENT, problem, paths.label(names.STRATEGY_310))
    named = request.kind or kinds.of_accelerator_type(part.accelerator_type)
    of_family = [kind for kind in kinds.KINDS if kind.family is family and kind.accelerator_types]
    possible = [named] if named else of_family
    distributed = request.device_pods > 1
    legal = sorted({size for kind in possible for size in kind.sizes(distributed=distributed)})
    if part.chips not in legal:
        who = f"{named.name} does not allow" if named else "no hardware allows"
        where = " in a job of several pods" if named and part.chips in named.lone_sizes else ""
        sizes = f"1 to {legal[-1]}" if len(legal) == legal[-1] > 2 else either(legal)
        asked = f"{part.field} asks for {count(part.chips, 'chip')} a pod"
        raise _bad_request(part, f"{asked}, which {who}{where}. Use {sizes}.")
    if named and named.most_pods and request.device_pods > named.most_pods:
        most = f"{named.name} allows {count(named.most_pods, 'pod')} with chips"
        problem = f"{most}. Lower replicas, or drop label {names.DISTRIBUTED}."
        path = paths.label(names.DISTRIBUTED)
        raise InvalidJobError(Reason.INVALID_RESOURCE_REQUEST, problem, path)


def _check_cores(request: ChipRequest, part: Part, cut: vnpu.VnpuRequest) -> None:
    if request.settings.preset_virtual_device:
        raise InvalidJobError(
            Reason.NOT_SUPPORT_POLICY,
            f"{part.field} asks for {names.NPU_CORE}, but setting presetVirtualDevice is true. Ask"
            " for a static vNPU, or set it to false here and in the device plugin.",
            part.asked_at,
        )
    if not (family := request.options.slice_family):
        fix = choose_from(request.labels.get(names.RING_CONTROLLER, ""), BY_RING_CONTROLLER)
        problem = f"{names.NPU_CORE} needs label {names.RING_CONTROLLER} to name the chips. {fix}"
        path = paths.label(names.RING_CONTROLLER)
        raise InvalidJobError(Reason.NOT_SUPPORT_POLICY, problem, path)
    models = [model for model in vnpu.MODELS if model.family is family]
    whole = sorted({cores for model in models for cores in model.cores})
    is_whole_chips = any(cut.cores % cores == 0 for cores in whole)
    if is_whole_chips or any(model.templates_for(cut) for model in models):
        return
    sizes = sorted({template.cores for model in models for template in model.templates})
    if cut.cores in sizes:
        labels = f"{names.VNPU_LEVEL} {quoted(cut.level)} and {names.VNPU_DVPP} {quoted(cut.dvpp)}"
        raise _bad_request(part, f"no slice of {cut.cores} cores has {labels}. Use low and null.")
    asked = f"{part.field} asks for {count(cut.cores, 'core')}"
    raise _bad_request(part, f"{asked}. Use {either(sizes)}, or whole chips of {either(whole)}.")
