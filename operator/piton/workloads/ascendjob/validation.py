"""Turns an AscendJob into a `ResolvedJob`, or says which fields are wrong and how to fix them.

A rule is not judged if it rests on a field that is wrong, so that one mistake gives one error.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from piton.api import names, paths
from piton.api.ascendjob import MOST_REPLICAS, AscendJobSpec, ReplicaSpec
from piton.api.core import Container, PodTemplate
from piton.api.paths import Path, Remark
from piton.api.quantity import UNIT
from piton.api.reasons import Reason
from piton.api.settings import Settings
from piton.api.share import Share
from piton.api.terms import Keys
from piton.cluster.objects.records import Job
from piton.cluster.wording import MOST_HINTS, choose_from, count, quoted
from piton.workloads.ascendjob.limits import check_limits
from piton.workloads.ascendjob.resolved_job import LEADERS, ResolvedJob
from piton.workloads.ascendjob.role import WORKER, Role
from piton.workloads.ascendjob.role_keys import for_role, is_elastic
from piton.workloads.chip_request import ChipRequest
from piton.workloads.errors import InvalidJobError, refuse
from piton.workloads.hardware_checks import RESOURCES, hardware_errors, unknown_resource
from piton.workloads.parsing import parse_around_errors

ELASTIC_WORKERS = 10
# Huawei has other resources, such as network cards, which are only counted.
DEVICE_NAMES = (f"{names.VENDOR_PREFIX}ascend", f"{names.VENDOR_PREFIX}npu")
RESTART_POLICIES = ("Never", "OnFailure", "Always", "ExitCode")
_LONGEST_NAME = 63


class Draft(NamedTuple):
    errors: list[Remark]
    resolved: ResolvedJob | None = None
    """With the roles that could be read."""
    has_terms: bool = False
    """No error is in the job's roles, size or chips, so its terms can be worked out."""


class _RoleDraft(NamedTuple):
    errors: list[Remark]
    role: Role | None = None
    has_size: bool = False
    has_chips: bool = False
    """What it asks of the hardware is known, even if that is nothing."""


def validate(job: Job, settings: Settings, keys: Keys) -> ResolvedJob:
    """`keys` are the job's role keys, which must be well formed."""
    errors, resolved, _ = draft(job, settings, keys)
    refuse(errors)
    assert resolved
    return resolved


def draft(job: Job, settings: Settings, keys: Keys) -> Draft:
    """Finds every error, and as much of the job as can be read in spite of them."""
    try:
        check_limits(job)
    except InvalidJobError as error:
        return Draft(list(error.errors))
    spec, spec_errors = _spec(job)
    errors = [*_label_errors(job.meta.labels), *spec_errors, *_framework_errors(job)]
    if not spec:
        return Draft(errors)
    drafts = [_role(name, each, job.meta.labels, keys) for name, each in spec.replica_specs.items()]
    errors += (error for each in drafts for error in each.errors)
    roles = sorted((each.role for each in drafts if each.role), key=lambda role: not role.leads)
    if not roles:
        return Draft([*errors, *_run_policy_errors(spec)])
    resolved = ResolvedJob(job, spec, tuple(roles), settings, keys, sum(r.replicas for r in roles))
    return _as_a_whole(resolved, drafts, errors)


def _as_a_whole(resolved: ResolvedJob, drafts: list[_RoleDraft], errors: list[Remark]) -> Draft:
    codes = {each.code for each in errors}
    has_roles = Reason.INVALID_REPLICA_TYPE not in codes
    has_size = all(each.has_size for each in drafts)
    is_whole = has_size and all(each.has_chips for each in drafts)
    shape: list[Remark] = []
    if has_roles and Reason.INVALID_FRAMEWORK not in codes:
        shape += _leader_errors(resolved)
    has_size = has_size and not shape
    if has_size:
        shape += _size_errors(resolved)
    known = {each.role.name for each in drafts if each.role and each.has_chips}
    # A role of an unknown size has one pod at least, whose chips can be judged.
    sizes = {each.role.name: 1 for each in drafts if each.role and not each.has_size}
    parts = tuple(
        role.part._replace(replicas=sizes.get(role.name, role.replicas))
        for role in resolved.by_priority
        if role.name in known and role.replicas
    )
    request = ChipRequest(resolved.labels, resolved.annotations, parts, resolved.settings)
    hardware = hardware_errors(request, is_whole=is_whole and has_size)
    if resolved.is_elastic and request.share:
        problem = f"{names.ELASTIC} counts whole chips, not shares. Remove it."
        hardware.append(Remark(paths.label(names.ELASTIC), problem, Reason.NOT_SUPPORTED))
    # An elastic job's minimum is rounded up to its blocks.
    has_minimum = (
        has_size and not shape and (not resolved.is_elastic or (is_whole and not hardware))
    )
    minimum = list(_minimum_errors(resolved)) if has_minimum else []
    errors = [*errors, *shape, *_name_errors(resolved), *hardware, *minimum]
    has_terms = has_roles and is_whole and not (shape or hardware or minimum)
    return Draft([*errors, *_run_policy_errors(resolved.spec)], resolved, has_terms)


def known_roles(job: Job) -> list[str]:
    """The job's roles that some framework has. Any other name could be any text."""
    written = job.spec.get("replicaSpecs") or ()
    return [name for name in (*LEADERS.values(), WORKER) if name in written]


def _label_errors(labels: dict[str, str]) -> Iterator[Remark]:
    needed = (names.SCALING_GROUP, names.JOB_ID)
    if names.SCALING_RULE in labels and not labels.keys() >= set(needed):
        problem = f"label {names.SCALING_RULE} needs labels {' and '.join(needed)} too."
        yield Remark(paths.label(names.SCALING_RULE), problem, Reason.INVALID_SCALING_CONFIG)
    scaleout = labels.get(names.SCALEOUT_TYPE, "")
    if scaleout.lower() not in ("", "roce", "uboe"):
        problem = f"label {names.SCALEOUT_TYPE} is {quoted(scaleout)}. Use roce or uboe."
        yield Remark(paths.label(names.SCALEOUT_TYPE), problem, Reason.INVALID_SCALE_OUT_CONFIG)


def _framework_errors(job: Job) -> Iterator[Remark]:
    if (framework := job.meta.labels.get(names.FRAMEWORK)) not in LEADERS:
        found = "is missing" if framework is None else f"is {quoted(framework)}"
        problem = f"metadata.labels.framework {found}. {choose_from(framework or '', LEADERS)}"
        yield Remark(paths.label(names.FRAMEWORK), problem, Reason.INVALID_FRAMEWORK)


def _spec(job: Job) -> tuple[AscendJobSpec | None, list[Remark]]:
    if not job.spec.get("replicaSpecs"):
        problem = "spec.replicaSpecs is empty. Add at least one role."
        return None, [Remark(paths.ROLES, problem, Reason.INVALID_SPECS)]
    spec, _, errors = parse_around_errors(AscendJobSpec, job.spec, ("spec",), Reason.INVALID_SPECS)
    if any(each.path[:2] == paths.ROLES for each in errors):
        return None, errors
    if spec and spec.success_policy not in ("", "AllWorkers"):
        found = quoted(spec.success_policy)
        problem = f"spec.successPolicy is {found}. Use AllWorkers, or leave it out."
        errors.append(Remark(("spec", "successPolicy"), problem, Reason.INVALID_SUCCESS_POLICY))
    return spec, errors


def _field_error(code: Reason, path: Path, problem: str) -> Remark:
    return Remark(path, f"{paths.dotted(path)} {problem}", code)


def _role(name: str, replica: ReplicaSpec, labels: dict[str, str], keys: Keys) -> _RoleDraft:
    framework = labels.get(names.FRAMEWORK, "")
    where, errors = (*paths.ROLES, name), []
    leaders = [LEADERS[framework]] if framework in LEADERS else list(LEADERS.values())
    if name not in (legal := (*leaders, WORKER)):
        whose = framework if framework in LEADERS else "any framework"
        problem = f"is not a role of {whose}. {choose_from(name, legal)}"
        errors.append(_field_error(Reason.INVALID_REPLICA_TYPE, where, problem))
    template, raw, unreadable = parse_around_errors(
        PodTemplate, replica.template, paths.template(name), Reason.INVALID_REPLICA_SPEC
    )
    unbounded = name == WORKER and is_elastic(keys) and "replicas" not in replica.model_fields_set
    replicas = ELASTIC_WORKERS if unbounded else replica.replicas
    policy = replica.restart_policy or "Never"
    size_errors = list(_replicas_errors(where, replicas, leads=name in leaders))
    errors += [*unreadable, *size_errors, *_restart_policy_errors(where, policy)]
    if not template:
        return _RoleDraft(errors)
    spec = (*paths.template(name), "spec")
    if not template.spec.containers:
        if not any(each.path == (*spec, "containers")[: len(each.path)] for each in unreadable):
            problem = f"is empty. Add one named {names.MAIN_CONTAINER}."
            errors.append(_field_error(Reason.INVALID_REPLICA_SPEC, (*spec, "containers"), problem))
        return _RoleDraft(errors)
    if template.spec.node_name:
        problem = "would skip the choice of chips. Use a nodeSelector."
        errors.append(_field_error(Reason.INVALID_REPLICA_SPEC, (*spec, "nodeName"), problem))
    share = Share.read(template.metadata.labels | labels)
    role = Role(name, replicas, policy, template, raw, for_role(keys, name), share=share)
    devices = list(islice(_devices_errors(role, spec), MOST_HINTS))
    unread = {each.path for each in unreadable}
    errors += [each for each in _main_errors(role, spec) if each.path not in unread]
    lost_chips = any(str(each[-1]).lower().startswith(DEVICE_NAMES) for each in unread)
    if lost_chips:
        return _RoleDraft(errors, role, not size_errors)
    return _RoleDraft(errors + devices, role, not size_errors, not devices)


def _replicas_errors(role: Path, replicas: int, *, leads: bool) -> Iterator[Remark]:
    if leads and replicas != 1:
        fix = f"Use 1, and give the other pods to {WORKER}."
    elif not 0 <= replicas <= MOST_REPLICAS:
        fix = f"Use 0 to {MOST_REPLICAS}."
    else:
        return
    yield _field_error(Reason.INVALID_REPLICA_SPEC, (*role, "replicas"), f"is {replicas}. {fix}")


def _restart_policy_errors(role: Path, policy: str) -> Iterator[Remark]:
    if policy not in RESTART_POLICIES:
        problem = f"is {quoted(policy)}. {choose_from(policy, RESTART_POLICIES)}"
        yield _field_error(Reason.INVALID_REPLICA_SPEC, (*role, "restartPolicy"), problem)


def _container_error(spec: Path, path: Path, problem: str) -> Remark:
    return Remark((*spec, *path), f"{paths.dotted(spec)}.{problem}", Reason.INVALID_CONTAINER)


def _main_errors(role: Role, spec: Path) -> Iterator[Remark]:
    where, main = ("containers", role.main_index), f"containers[{role.main.name}]"
    if role.main.name != names.MAIN_CONTAINER:
        problem = f"has none named {names.MAIN_CONTAINER}. Rename the one that runs the job."
        yield _container_error(spec, (*where, "name"), f"containers {problem}")
    if not role.main.image:
        yield _container_error(spec, (*where, "image"), f"{main}.image is empty. Name an image.")
    env = role.raw_main.get("env") or []
    if not isinstance(env, list) or not all(isinstance(each, dict) for each in env):
        problem = f"{main}.env must be a list of name and value."
        yield _container_error(spec, (*where, "env"), problem)


def _devices_errors(role: Role, spec: Path) -> Iterator[Remark]:
    pod = role.template.spec
    lists = {"containers": pod.containers, "initContainers": pod.init_containers}
    for field, containers in lists.items():
        for index, container in enumerate(containers):
            for name, amount in container.resources.effective.items():
                if problem := _device_problem(role, container, name, amount):
                    where = (field, index, "resources", "limits", name)
                    problem = f"containers[{container.name}].resources {problem}"
                    yield _container_error(spec, where, problem)


def _device_problem(role: Role, container: Container, name: str, amount: int) -> str:
    if not name.lower().startswith(DEVICE_NAMES) or not amount:
        return ""
    if name not in RESOURCES:
        return f"asks for {name}. {unknown_resource(name)}"
    if container is not role.main:
        return f"asks for chips. Only the container named {names.MAIN_CONTAINER} may."
    asked = container.resources.effective
    if name != (first := next(each for each in asked if asked[each] and each in RESOURCES)):
        return f"asks for both {name} and {first}. Use one."
    if amount % UNIT or container.resources.limits.get(name) != amount:
        return f"must give {name} the same whole number in requests and limits."
    return ""


def _leader_errors(resolved: ResolvedJob) -> Iterator[Remark]:
    framework = resolved.framework
    if LEADERS[framework] in resolved.spec.replica_specs:
        return
    missing = f"has no {LEADERS[framework]}. Add one: {framework} needs it"
    if framework != "mindspore":
        yield _field_error(Reason.INVALID_REPLICA_TYPE, paths.ROLES, f"{missing}.")
    elif resolved.chips > 1:
        problem = f"{missing} for more than one chip."
        yield _field_error(Reason.INVALID_REPLICA_SPEC, paths.ROLES, problem)


def _size_errors(resolved: ResolvedJob) -> Iterator[Remark]:
    if not resolved.replicas:
        where = (*paths.ROLES, resolved.roles[-1].name, "replicas")
        problem = "is 0, so the job has no pod. Use 1."
        yield _field_error(Reason.INVALID_REPLICA_SPEC, where, problem)
    sizes = {role.chips for role in resolved.roles_with_pods if role.chips}
    if len(sizes) > 1 and resolved.annotations.get(names.RECOVER_STRATEGY):
        yield Remark(
            paths.annotation(names.RECOVER_STRATEGY),
            f"annotation {names.RECOVER_STRATEGY} needs the same number of chips in every role,"
            " as ClusterD computes ranks from it. Make them equal.",
            Reason.INVALID_REPLICA_SPEC,
        )


def _name_errors(resolved: ResolvedJob) -> Iterator[Remark]:
    name, where = resolved.job.meta.name, ("metadata", "name")
    leader = next((each for each in LEADERS.values() if each in resolved.spec.replica_specs), "")
    # The name goes into a label and into the name of the leader's Service.
    longest = _LONGEST_NAME - (len(f"-{leader}-0") if leader else 0)
    if len(name) > longest:
        problem = f"has {len(name)} characters. Use at most {longest}."
        yield _field_error(Reason.INVALID_NAME, where, problem)
    if leader and not re.fullmatch(r"[a-z][-a-z0-9]*", name):
        problem = "also names a Service. Start it with a letter, and use no dot."
        yield _field_error(Reason.INVALID_NAME, where, problem)


def _minimum_errors(resolved: ResolvedJob) -> Iterator[Remark]:
    if not 1 <= resolved.minimum <= resolved.replicas:
        found = f"is {resolved.minimum}, and the job has {count(resolved.replicas, 'pod')}."
        problem = f"{found} Use at most that, or leave it out."
        yield _field_error(Reason.INVALID_RUN_POLICY, paths.MIN_AVAILABLE, problem)


def _run_policy_errors(spec: AscendJobSpec) -> Iterator[Remark]:
    def error(field: str, problem: str) -> Remark:
        return _field_error(Reason.INVALID_RUN_POLICY, (*paths.RUN_POLICY, field), problem)

    policy = spec.run_policy
    if policy.active_deadline_seconds is not None and policy.active_deadline_seconds <= 0:
        yield error("activeDeadlineSeconds", "must be above 0. Leave it out for no deadline.")
    if (policy.ttl_seconds_after_finished or 0) < 0:
        yield error("ttlSecondsAfterFinished", "must be 0 or more. Leave it out to keep the job.")
