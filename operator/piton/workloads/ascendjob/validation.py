"""Turns an AscendJob into a `ResolvedJob`, or says which field is wrong and how to fix it."""

import re

from pydantic import ValidationError

from piton.api import names, paths
from piton.api.ascendjob import AscendJobSpec, ReplicaSpec
from piton.api.base import first_problem
from piton.api.core import Container, PodTemplate
from piton.api.paths import Path, Remark
from piton.api.quantity import UNIT
from piton.api.reasons import Reason
from piton.api.settings import Settings
from piton.api.terms import Keys
from piton.cluster.objects.records import Job
from piton.cluster.wording import choose_from, count, quoted
from piton.workloads.ascendjob.limits import MOST_REPLICAS, check_limits
from piton.workloads.ascendjob.resolved_job import LEADERS, ResolvedJob
from piton.workloads.ascendjob.role import WORKER, Role
from piton.workloads.ascendjob.role_keys import for_role, is_elastic
from piton.workloads.errors import InvalidJobError
from piton.workloads.hardware_checks import RESOURCES, check_hardware, unknown_resource

ELASTIC_WORKERS = 10
# Huawei has other resources, such as network cards, which are only counted.
_DEVICE_NAMES = (f"{names.VENDOR_PREFIX}ascend", f"{names.VENDOR_PREFIX}npu")
_LONGEST_NAME = 63
_RESTART_POLICIES = ("Never", "OnFailure", "Always", "ExitCode")


def validate(job: Job, settings: Settings, keys: Keys) -> ResolvedJob:
    """`keys` are the job's role keys, which must be well formed."""
    check_limits(job)
    _check_labels(job.meta.labels)
    spec = _spec(job)
    framework = job.meta.labels.get(names.FRAMEWORK)
    if framework not in LEADERS:
        found = "is missing" if framework is None else f"is {quoted(framework)}"
        fix = choose_from(framework or "", LEADERS)
        problem = f"metadata.labels.framework {found}. {fix}"
        raise InvalidJobError(Reason.INVALID_FRAMEWORK, problem, paths.label(names.FRAMEWORK))
    roles = [_role(name, replica, framework, keys) for name, replica in spec.replica_specs.items()]
    roles.sort(key=lambda role: not role.leads)
    resolved = ResolvedJob(job, spec, tuple(roles), settings, keys, sum(r.replicas for r in roles))
    _check_leader(resolved)
    _check_name(resolved)
    check_hardware(resolved.chip_request)
    _check_run_policy(resolved)
    return resolved


def known_roles(job: Job) -> list[str]:
    """The job's roles that some framework has. Any other name could be any text."""
    written = job.spec.get("replicaSpecs") or ()
    return [name for name in (*LEADERS.values(), WORKER) if name in written]


def _check_labels(labels: dict[str, str]) -> None:
    needed = (names.SCALING_GROUP, names.JOB_ID)
    if names.SCALING_RULE in labels and not labels.keys() >= set(needed):
        problem = f"label {names.SCALING_RULE} needs labels {' and '.join(needed)} too."
        where = paths.label(names.SCALING_RULE)
        raise InvalidJobError(Reason.INVALID_SCALING_CONFIG, problem, where)
    scaleout = labels.get(names.SCALEOUT_TYPE, "")
    if scaleout.lower() not in ("", "roce", "uboe"):
        problem = f"label {names.SCALEOUT_TYPE} is {quoted(scaleout)}. Use roce or uboe."
        where = paths.label(names.SCALEOUT_TYPE)
        raise InvalidJobError(Reason.INVALID_SCALE_OUT_CONFIG, problem, where)


def _spec(job: Job) -> AscendJobSpec:
    if not job.spec.get("replicaSpecs"):
        problem = "spec.replicaSpecs is empty. Add at least one role."
        raise InvalidJobError(Reason.INVALID_SPECS, problem, paths.ROLES)
    try:
        spec = AscendJobSpec.model_validate(job.spec)
    except ValidationError as error:
        raise _unreadable(Reason.INVALID_SPECS, error, ("spec",)) from None
    if spec.success_policy not in ("", "AllWorkers"):
        found = quoted(spec.success_policy)
        problem = f"spec.successPolicy is {found}. Use AllWorkers, or leave it out."
        raise InvalidJobError(Reason.INVALID_SUCCESS_POLICY, problem, ("spec", "successPolicy"))
    return spec


def _unreadable(code: Reason, error: ValidationError, root: Path) -> InvalidJobError:
    problem = first_problem(error, paths.dotted(root)) + "."
    return InvalidJobError(code, problem, (*root, *error.errors()[0]["loc"]))


def _field_error(code: Reason, root: Path, remark: Remark) -> InvalidJobError:
    """The remark begins with the name of a field under `root`."""
    return InvalidJobError(code, f"{paths.dotted(root)}.{remark.text}", root + remark.path)


def _role(name: str, replica: ReplicaSpec, framework: str, keys: Keys) -> Role:
    where, legal = (*paths.ROLES, name), (LEADERS[framework], WORKER)
    if name not in legal:
        problem = f"{paths.dotted(where)} is not a role of {framework}. {choose_from(name, legal)}"
        raise InvalidJobError(Reason.INVALID_REPLICA_TYPE, problem, where)
    try:
        template = PodTemplate.model_validate(replica.template)
    except ValidationError as error:
        raise _unreadable(Reason.INVALID_REPLICA_SPEC, error, paths.template(name)) from None
    unbounded = name == WORKER and is_elastic(keys) and "replicas" not in replica.model_fields_set
    replicas = ELASTIC_WORKERS if unbounded else replica.replicas
    restart_policy = replica.restart_policy or "Never"
    role = Role(name, replicas, restart_policy, template, replica.template, for_role(keys, name))
    if remark := _replica_problem(role):
        raise _field_error(Reason.INVALID_REPLICA_SPEC, where, remark)
    if remark := _main_problem(role) or _devices_problem(role):
        raise _field_error(Reason.INVALID_CONTAINER, (*paths.template(name), "spec"), remark)
    return role


def _replica_problem(role: Role) -> Remark | None:
    found = f"replicas is {role.replicas}."
    if not 0 <= role.replicas <= MOST_REPLICAS:
        return Remark(("replicas",), f"{found} Use 0 to {MOST_REPLICAS}.")
    if role.leads and role.replicas != 1:
        return Remark(("replicas",), f"{found} Use 1, and give the other pods to {WORKER}.")
    if role.restart_policy not in _RESTART_POLICIES:
        fix = choose_from(role.restart_policy, _RESTART_POLICIES)
        return Remark(("restartPolicy",), f"restartPolicy is {quoted(role.restart_policy)}. {fix}")
    if not role.template.spec.containers:
        text = f"template.spec.containers is empty. Add one named {names.MAIN_CONTAINER}."
        return Remark(("template", "spec", "containers"), text)
    if role.template.spec.node_name:
        text = "template.spec.nodeName would skip the choice of chips. Use a nodeSelector."
        return Remark(("template", "spec", "nodeName"), text)
    return None


def _main_problem(role: Role) -> Remark | None:
    main = names.MAIN_CONTAINER
    if all(container.name != main for container in role.template.spec.containers):
        text = f"containers has none named {main}. Rename the one that runs the job."
        return Remark(("containers", 0, "name"), text)
    where = ("containers", role.main_index)
    if not role.main.image:
        return Remark((*where, "image"), f"containers[{main}].image is empty. Name an image.")
    env = role.raw_main.get("env") or []
    if not isinstance(env, list) or not all(isinstance(each, dict) for each in env):
        return Remark((*where, "env"), f"containers[{main}].env must be a list of name and value.")
    return None


def _devices_problem(role: Role) -> Remark | None:
    spec = role.template.spec
    lists = {"containers": spec.containers, "initContainers": spec.init_containers}
    for field, containers in lists.items():
        for index, container in enumerate(containers):
            for name, amount in container.resources.effective.items():
                if problem := _device_problem(role, container, name, amount):
                    where = (field, index, "resources", "limits", name)
                    return Remark(where, f"containers[{container.name}].resources {problem}")
    return None


def _device_problem(role: Role, container: Container, name: str, amount: int) -> str:
    if not name.lower().startswith(_DEVICE_NAMES) or not amount:
        return ""
    if name not in RESOURCES:
        return f"asks for {name}. {unknown_resource(name)}"
    if container is not role.main:
        return f"asks for chips. Only the container named {names.MAIN_CONTAINER} may."
    if name != role.requirements.resource:
        return f"asks for both {name} and {role.requirements.resource}. Use one."
    if amount % UNIT or container.resources.limits.get(name) != amount:
        return f"must give {name} the same whole number in requests and limits."
    return ""


def _check_leader(resolved: ResolvedJob) -> None:
    framework = resolved.framework
    missing = f"spec.replicaSpecs has no {LEADERS[framework]}."
    if not resolved.leader and framework != "mindspore":
        problem = f"{missing} Add one: {framework} needs it."
        raise InvalidJobError(Reason.INVALID_REPLICA_TYPE, problem, paths.ROLES)
    if not resolved.leader and resolved.chips > 1:
        problem = f"{missing} Add one: mindspore needs it for more than one chip."
        raise InvalidJobError(Reason.INVALID_REPLICA_SPEC, problem, paths.ROLES)
    if not resolved.replicas:
        remark = Remark(("replicas",), "replicas is 0, so the job has no pod. Use 1.")
        raise _field_error(Reason.INVALID_REPLICA_SPEC, (*paths.ROLES, WORKER), remark)
    sizes = {role.chips for role in resolved.roles_with_pods if role.chips}
    if len(sizes) > 1 and resolved.annotations.get(names.RECOVER_STRATEGY):
        raise InvalidJobError(
            Reason.INVALID_REPLICA_SPEC,
            f"annotation {names.RECOVER_STRATEGY} needs the same number of chips in every role,"
            " as ClusterD computes ranks from it. Make them equal.",
            paths.annotation(names.RECOVER_STRATEGY),
        )


def _check_name(resolved: ResolvedJob) -> None:
    name, leader = resolved.job.meta.name, resolved.leader
    # The name goes into a label and into the name of the leader's Service.
    longest = _LONGEST_NAME - (len(f"-{leader.label}-0") if leader else 0)
    if len(name) > longest:
        problem = f"name has {len(name)} characters. Use at most {longest}."
    elif leader and not re.fullmatch(r"[a-z][-a-z0-9]*", name):
        problem = "name also names a Service. Start it with a letter, and use no dot."
    else:
        return
    raise _field_error(Reason.INVALID_NAME, ("metadata",), Remark(("name",), problem))


def _check_run_policy(resolved: ResolvedJob) -> None:
    policy, replicas = resolved.spec.run_policy, resolved.replicas
    if not 1 <= resolved.minimum <= replicas:
        field = "schedulingPolicy.minAvailable"
        found = f"is {resolved.minimum}, and the job has {count(replicas, 'pod')}."
        problem = f"{found} Use at most that, or leave it out."
    elif policy.active_deadline_seconds is not None and policy.active_deadline_seconds <= 0:
        field, problem = "activeDeadlineSeconds", "must be above 0. Leave it out for no deadline."
    elif (policy.ttl_seconds_after_finished or 0) < 0:
        field = "ttlSecondsAfterFinished"
        problem = "must be 0 or more. Leave it out to keep the job."
    else:
        return
    remark = Remark(tuple(field.split(".")), f"{field} {problem}")
    raise _field_error(Reason.INVALID_RUN_POLICY, paths.RUN_POLICY, remark)
