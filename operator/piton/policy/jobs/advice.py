"""What in a valid job will not do what its author probably expects."""

from collections.abc import Iterator

from piton.api import names
from piton.api.settings import SubHealthStrategy
from piton.model import options
from piton.model.options import FaultScheduling
from piton.model.pod import whole_number
from piton.model.wording import choose_from, quoted
from piton.policy.jobs.blueprint import Blueprint
from piton.policy.jobs.environment import RECOVER_STRATEGIES

CLEAN_POD_POLICIES = ("None", "Running", "All")
_LABEL_VALUES = {
    names.FAULT_SCHEDULING: tuple(FaultScheduling),
    names.SUB_HEALTHY_STRATEGY: tuple(SubHealthStrategy),
}


def warnings(blueprint: Blueprint) -> list[str]:
    return [*_misspelt(blueprint), *_overridden(blueprint), *_unserved(blueprint)]


def _misspelt(blueprint: Blueprint) -> Iterator[str]:
    labels = blueprint.labels
    for key, legal in _LABEL_VALUES.items():
        if key in labels and labels[key] not in legal:
            fix = choose_from(labels[key], legal)
            yield f"Label {key} is {quoted(labels[key])}, which counts as unset. {fix}"
    if whole_number(retries := labels.get(names.FAULT_RETRY_TIMES, "0")) is None:
        found = f"Label {names.FAULT_RETRY_TIMES} is {quoted(retries)}"
        yield f"{found}, which counts as 0. Use a whole number."
    for item in filter(None, blueprint.annotations.get(names.RECOVER_STRATEGY, "").split(",")):
        if item not in RECOVER_STRATEGIES:
            fix = choose_from(item, RECOVER_STRATEGIES)
            yield f"Annotation {names.RECOVER_STRATEGY} has {quoted(item)}, which is skipped. {fix}"
    policy = blueprint.spec.run_policy.clean_pod_policy
    if policy not in CLEAN_POD_POLICIES:
        fix = choose_from(policy, CLEAN_POD_POLICIES)
        yield f"spec.runPolicy.cleanPodPolicy is {quoted(policy)}, which counts as All. {fix}"


def _overridden(blueprint: Blueprint) -> Iterator[str]:
    for role in blueprint.roles:
        if role.template.spec.restart_policy not in ("", role.restart_policy):
            yield f"{role.field}.restartPolicy ({role.restart_policy}) replaces the template's."
        for key in options.LABELS:
            if role.template.metadata.labels.get(key) not in (None, blueprint.labels.get(key)):
                yield f"Label {key} on {role.field}.template loses to {blueprint.labels[key]}."


def _unserved(blueprint: Blueprint) -> Iterator[str]:
    if blueprint.options.retry_times and not blueprint.options.reschedules:
        yield f"Label {names.FAULT_RETRY_TIMES} does nothing without {names.FAULT_SCHEDULING}."
    partial = [
        key
        for key in (names.POD_RESCHEDULING, names.PROCESS_RECOVER_ENABLE)
        if blueprint.labels.get(key) == "on"
    ]
    partial += [
        key
        for key in (names.RECOVER_STRATEGY, names.RECOVER_POLICY_PATH)
        if key in blueprint.annotations
    ]
    if partial:
        yield f"Restarting single pods ({', '.join(partial)}) is not supported: all pods restart."
    asked = blueprint.labels.get(names.SUB_HEALTHY_STRATEGY)
    if asked in tuple(SubHealthStrategy) and asked != SubHealthStrategy.IGNORE:
        yield f"Label {names.SUB_HEALTHY_STRATEGY} governs placement only: it stops no pod."
    volumes = (volume for role in blueprint.roles for volume in role.template.spec.volumes)
    if any(volume.get("name") == "ranktable" and "configMap" not in volume for volume in volumes):
        yield (
            "Piton writes no file to volume ranktable. Mount ConfigMap"
            f" {names.RANK_TABLE_PREFIX}{blueprint.job.meta.name} there instead."
        )
