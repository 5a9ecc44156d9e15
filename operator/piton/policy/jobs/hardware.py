"""Whether any hardware could give a job the devices that it asks for."""

from piton.api import names
from piton.api.network import Policy
from piton.model import kinds, slices
from piton.model.chips import BY_RESOURCE, Family
from piton.model.wording import choose_from, count, either, quoted
from piton.policy.jobs.blueprint import Blueprint, Role
from piton.policy.jobs.invalid import InvalidJobError

RESOURCES = (*BY_RESOURCE, names.NPU_CORE, *slices.STATIC_RESOURCES)
_ASCEND_950_POLICIES = ("chip8-node8-sp", "chip8-node8-ra64-sp")
_SOFT_SHARE_POLICY = "chip1-softShareDev"


def unknown_resource(name: str) -> str:
    if name == f"{names.VENDOR_PREFIX}npu":
        return "That is Ascend 950, which Piton does not support."
    if name == f"{Family.ASCEND_910.resource}b":
        return (
            f"No device plugin offers that name; 910B chips are {Family.ASCEND_910.resource} too."
        )
    return choose_from(name, (*BY_RESOURCE, names.NPU_CORE)) + " Or name a static vNPU."


def check_hardware(blueprint: Blueprint) -> None:
    _check_supported(blueprint)
    roles = [role for role in blueprint.roles if role.replicas and role.demand.resource]
    if len(resources := sorted({role.demand.resource for role in roles})) > 1:
        raise _bad_request(f"the roles ask for {' and '.join(resources)}. Use one resource.")
    try:
        layout = blueprint.layout
    except ValueError as error:
        raise InvalidJobError("InvalidArgument", str(error)) from None
    for role in roles:
        if role.demand.chips:
            _check_whole_chips(blueprint, role)
        elif role.demand.wish:
            _check_cores(blueprint, role, role.demand.wish)
        elif role.demand.units != 1:
            raise _bad_request(f"{role.field} asks for {role.demand.units} static vNPUs. Use 1.")
    for role in (
        blueprint.roles if layout and layout.policy in (Policy.SUPER_POD, Policy.LEVELS) else ()
    ):
        exempt = role.template.metadata.annotations.get(names.SKIP_PLUGIN) == "enabled"
        if role.replicas and not role.chips and role.name != "Scheduler" and not exempt:
            raise _bad_request(
                f"{role.field} has no chips, so it lies outside the job's blocks. If that is meant,"
                f" annotate its template {names.SKIP_PLUGIN}: enabled."
            )


def _bad_request(problem: str) -> InvalidJobError:
    return InvalidJobError("InvalidResourceRequest", problem)


def _check_supported(blueprint: Blueprint) -> None:
    labels, annotations = blueprint.labels, blueprint.annotations
    policy = annotations.get(names.SCHEDULE_POLICY)
    asked = f"annotation {names.SCHEDULE_POLICY}: {policy}"
    shares = [f"label {key}" for key in labels if key.startswith(names.SOFT_SHARE_PREFIX)]
    if shares or policy == _SOFT_SHARE_POLICY:
        problem = (
            f"{next(iter(shares), asked)} asks for soft sharing, which Piton does not support."
        )
        raise InvalidJobError("NotSupported", problem)
    if policy in _ASCEND_950_POLICIES or names.RA_BLOCK in annotations:
        asked = asked if policy in _ASCEND_950_POLICIES else f"annotation {names.RA_BLOCK}"
        raise InvalidJobError(
            "NotSupported", f"{asked} is for Ascend 950, which Piton does not support."
        )


def _check_whole_chips(blueprint: Blueprint, role: Role) -> None:
    strategy = blueprint.labels.get(names.STRATEGY_310, "chip")
    if role.demand.family is Family.ASCEND_310 and strategy not in kinds.STRATEGIES_310:
        fix = choose_from(strategy, kinds.STRATEGIES_310)
        raise InvalidJobError(
            "InvalidArgument", f"label {names.STRATEGY_310} is {quoted(strategy)}. {fix}"
        )
    named = blueprint.kind or kinds.of_accelerator_type(role.accelerator_type)
    possible = [named] if named else [k for k in kinds.KINDS if k.accelerator_types]
    distributed = blueprint.device_pods > 1
    legal = sorted({size for kind in possible for size in kind.sizes(distributed=distributed)})
    if role.chips not in legal:
        who = f"{named.name} does not allow" if named else "no hardware allows"
        where = " in a job of several pods" if named and role.chips in named.lone_sizes else ""
        sizes = f"1 to {legal[-1]}" if len(legal) == legal[-1] > 2 else either(legal)
        asked = f"{role.field} asks for {count(role.chips, 'chip')} a pod"
        raise _bad_request(f"{asked}, which {who}{where}. Use {sizes}.")
    if named and named.most_pods and blueprint.device_pods > named.most_pods:
        most = count(named.most_pods, "pod")
        raise _bad_request(
            f"{named.name} allows {most} with chips. Lower replicas, or drop label distributed."
        )


def _check_cores(blueprint: Blueprint, role: Role, wish: slices.Wish) -> None:
    if blueprint.settings.preset_virtual_device:
        raise InvalidJobError(
            "NotSupportPolicy",
            f"{role.field} asks for {names.NPU_CORE}, but setting presetVirtualDevice is true. Ask"
            " for a static vNPU, or set it to false here and in the device plugin.",
        )
    if not (family := blueprint.options.slice_family):
        fix = choose_from(
            blueprint.labels.get(names.RING_CONTROLLER, ""), slices.FAMILY_BY_RING_CONTROLLER
        )
        problem = f"{names.NPU_CORE} needs label {names.RING_CONTROLLER} to name the chips. {fix}"
        raise InvalidJobError("NotSupportPolicy", problem)
    models = [model for model in slices.MODELS if model.family is family]
    whole = sorted({cores for model in models for cores in model.cores})
    if any(wish.cores % cores == 0 for cores in whole) or any(
        m.templates_for(wish) for m in models
    ):
        return
    sizes = sorted({template.cores for model in models for template in model.templates})
    if wish.cores in sizes:
        labels = (
            f"{names.VNPU_LEVEL} {quoted(wish.level)} and {names.VNPU_DVPP} {quoted(wish.dvpp)}"
        )
        raise _bad_request(f"no slice of {wish.cores} cores has {labels}. Use low and null.")
    raise _bad_request(
        f"{role.field} asks for {count(wish.cores, 'core')}. Use {either(sizes)}, or whole chips"
        f" of {either(whole)}."
    )
