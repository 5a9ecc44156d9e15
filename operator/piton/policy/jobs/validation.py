"""Turns an AscendJob into a blueprint, or says which field is wrong and how to fix it."""

import re

from pydantic import ValidationError

from piton.api import names
from piton.api.ascendjob import AscendJobSpec, ReplicaSpec
from piton.api.base import first_problem
from piton.api.core import PodTemplate
from piton.api.quantity import UNIT
from piton.api.settings import Settings
from piton.api.terms import Keys
from piton.model.records import Job
from piton.model.wording import choose_from, count, quoted
from piton.policy.jobs.blueprint import LEADERS, Blueprint
from piton.policy.jobs.hardware import RESOURCES, check_hardware, unknown_resource
from piton.policy.jobs.invalid import InvalidJobError
from piton.policy.jobs.keys import for_role, is_elastic
from piton.policy.jobs.limits import MOST_REPLICAS, check_limits
from piton.policy.jobs.role import WORKER, Role

ELASTIC_WORKERS = 10
# Huawei has other resources, such as network cards, which are only counted.
_DEVICE_NAMES = (f"{names.VENDOR_PREFIX}ascend", f"{names.VENDOR_PREFIX}npu")
_LONGEST_NAME = 63
_RESTART_POLICIES = ("Never", "OnFailure", "Always", "ExitCode")


def validate(job: Job, settings: Settings, keys: Keys | None = None) -> Blueprint:
    """`keys` are its role keys, which must be well formed."""
    keys = keys or {}
    check_limits(job)
    _check_labels(job.meta.labels)
    spec = _spec(job)
    framework = job.meta.labels.get(names.FRAMEWORK)
    if framework not in LEADERS:
        found = "is missing" if framework is None else f"is {quoted(framework)}"
        fix = choose_from(framework or "", LEADERS)
        raise InvalidJobError("InvalidFramework", f"metadata.labels.framework {found}. {fix}")
    roles = [_role(name, replica, framework, keys) for name, replica in spec.replica_specs.items()]
    roles.sort(key=lambda role: not role.leads)
    blueprint = Blueprint(job, spec, tuple(roles), settings, keys, sum(r.replicas for r in roles))
    _check_leader(blueprint)
    _check_name(blueprint)
    check_hardware(blueprint.workload)
    _check_run_policy(blueprint)
    return blueprint


def _check_labels(labels: dict[str, str]) -> None:
    if names.SCALING_RULE in labels and not {"mind-cluster/group-name", "jobID"} <= labels.keys():
        problem = f"label {names.SCALING_RULE} needs labels mind-cluster/group-name and jobID too."
        raise InvalidJobError("InvalidScalingConfig", problem)
    scaleout = labels.get(names.SCALEOUT_TYPE, "")
    if scaleout.lower() not in ("", "roce", "uboe"):
        problem = f"label {names.SCALEOUT_TYPE} is {quoted(scaleout)}. Use roce or uboe."
        raise InvalidJobError("InvalidScaleOutConfig", problem)


def _spec(job: Job) -> AscendJobSpec:
    if not job.spec.get("replicaSpecs"):
        raise InvalidJobError("InvalidSpecs", "spec.replicaSpecs is empty. Add at least one role.")
    try:
        spec = AscendJobSpec.model_validate(job.spec)
    except ValidationError as error:
        raise InvalidJobError("InvalidSpecs", first_problem(error, "spec") + ".") from None
    if spec.success_policy not in ("", "AllWorkers"):
        found = quoted(spec.success_policy)
        problem = f"spec.successPolicy is {found}. Use AllWorkers, or leave it out."
        raise InvalidJobError("InvalidSuccessPolicy", problem)
    return spec


def _role(name: str, replica: ReplicaSpec, framework: str, keys: Keys) -> Role:
    field, legal = f"spec.replicaSpecs.{name[:64]}", (LEADERS[framework], WORKER)
    if name not in legal:
        problem = f"{field} is not a role of {framework}. {choose_from(name, legal)}"
        raise InvalidJobError("InvalidReplicaType", problem)
    try:
        template = PodTemplate.model_validate(replica.template)
    except ValidationError as error:
        problem = first_problem(error, f"{field}.template") + "."
        raise InvalidJobError("InvalidReplicaSpec", problem) from None
    unbounded = name == WORKER and is_elastic(keys) and "replicas" not in replica.model_fields_set
    role = Role(
        name,
        ELASTIC_WORKERS if unbounded else replica.replicas,
        replica.restart_policy or "Never",
        template,
        replica.template,
        for_role(keys, name),
    )
    if problem := _replica_problem(role):
        raise InvalidJobError("InvalidReplicaSpec", f"{field}.{problem}")
    if problem := _container_problem(role):
        raise InvalidJobError("InvalidContainer", f"{field}.template.spec.{problem}")
    return role


def _replica_problem(role: Role) -> str:
    if not 0 <= role.replicas <= MOST_REPLICAS:
        return f"replicas is {role.replicas}. Use 0 to {MOST_REPLICAS}."
    if role.leads and role.replicas != 1:
        return f"replicas is {role.replicas}. Use 1, and give the other pods to {WORKER}."
    if role.restart_policy not in _RESTART_POLICIES:
        fix = choose_from(role.restart_policy, _RESTART_POLICIES)
        return f"restartPolicy is {quoted(role.restart_policy)}. {fix}"
    if not role.template.spec.containers:
        return f"template.spec.containers is empty. Add one named {names.MAIN_CONTAINER}."
    if role.template.spec.node_name:
        return "template.spec.nodeName would skip the choice of chips. Use a nodeSelector."
    return ""


def _container_problem(role: Role) -> str:
    spec, main = role.template.spec, names.MAIN_CONTAINER
    if all(container.name != main for container in spec.containers):
        return f"containers has none named {main}. Rename the one that runs the job."
    if not role.main.image:
        return f"containers[{main}].image is empty. Name an image."
    env = role.raw_main.get("env") or []
    if not isinstance(env, list) or not all(isinstance(each, dict) for each in env):
        return f"containers[{main}].env must be a list of name and value."
    for container in (*spec.containers, *spec.init_containers):
        resources = container.resources
        for name, amount in resources.effective.items():
            where = f"containers[{container.name}].resources"
            if not name.lower().startswith(_DEVICE_NAMES) or not amount:
                continue
            if name not in RESOURCES:
                return f"{where} asks for {name}. {unknown_resource(name)}"
            if container is not role.main:
                return f"{where} asks for chips. Only the container named {main} may."
            if name != role.demand.resource:
                return f"{where} asks for both {name} and {role.demand.resource}. Use one."
            if amount % UNIT or resources.limits.get(name) != amount:
                return f"{where} must give {name} the same whole number in requests and limits."
    return ""


def _check_leader(blueprint: Blueprint) -> None:
    framework = blueprint.framework
    missing = f"spec.replicaSpecs has no {LEADERS[framework]}."
    if not blueprint.leader and framework != "mindspore":
        raise InvalidJobError("InvalidReplicaType", f"{missing} Add one: {framework} needs it.")
    if not blueprint.leader and blueprint.chips > 1:
        problem = f"{missing} Add one: mindspore needs it for more than one chip."
        raise InvalidJobError("InvalidReplicaSpec", problem)
    if not blueprint.replicas:
        problem = f"spec.replicaSpecs.{WORKER}.replicas is 0, so the job has no pod. Use 1."
        raise InvalidJobError("InvalidReplicaSpec", problem)
    sizes = {role.chips for role in blueprint.roles if role.replicas and role.chips}
    if len(sizes) > 1 and blueprint.annotations.get(names.RECOVER_STRATEGY):
        raise InvalidJobError(
            "InvalidReplicaSpec",
            f"annotation {names.RECOVER_STRATEGY} needs the same number of chips in every role,"
            " as ClusterD computes ranks from it. Make them equal.",
        )


def _check_name(blueprint: Blueprint) -> None:
    name, leader = blueprint.job.meta.name, blueprint.leader
    # The name goes into a label and into the name of the leader's Service.
    longest = _LONGEST_NAME - (len(f"-{leader.label}-0") if leader else 0)
    if len(name) > longest:
        problem = f"metadata.name has {len(name)} characters. Use at most {longest}."
        raise InvalidJobError("InvalidName", problem)
    if leader and not re.fullmatch(r"[a-z][-a-z0-9]*", name):
        problem = "metadata.name also names a Service. Start it with a letter, and use no dot."
        raise InvalidJobError("InvalidName", problem)


def _check_run_policy(blueprint: Blueprint) -> None:
    policy, replicas = blueprint.spec.run_policy, blueprint.replicas
    problem = ""
    if not 1 <= blueprint.minimum <= replicas:
        problem = (
            f"schedulingPolicy.minAvailable is {blueprint.minimum}, and the job has"
            f" {count(replicas, 'pod')}. Use at most that, or leave it out."
        )
    elif policy.active_deadline_seconds is not None and policy.active_deadline_seconds <= 0:
        problem = "activeDeadlineSeconds must be above 0. Leave it out for no deadline."
    elif (policy.ttl_seconds_after_finished or 0) < 0:
        problem = "ttlSecondsAfterFinished must be 0 or more. Leave it out to keep the job."
    if problem:
        raise InvalidJobError("InvalidRunPolicy", f"spec.runPolicy.{problem}")
