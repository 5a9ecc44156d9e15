"""What in a valid job will not do what its author probably expects."""

from collections.abc import Iterator
from difflib import get_close_matches

from piton.api import names
from piton.api.network import Policy
from piton.api.settings import SubHealthStrategy
from piton.api.times import parse_duration, parse_instant
from piton.model import kinds, options
from piton.model.options import FaultScheduling
from piton.model.pod import whole_number
from piton.model.wording import choose_from, quoted
from piton.policy.jobs.blueprint import Blueprint
from piton.policy.jobs.environment import RECOVER_STRATEGIES
from piton.policy.jobs.keys import unread
from piton.policy.jobs.layouts import MULTILEVEL
from piton.policy.jobs.workload import Workload

CLEAN_POD_POLICIES = ("None", "Running", "All")
_LABEL_VALUES = {
    names.FAULT_SCHEDULING: tuple(FaultScheduling),
    names.SUB_HEALTHY_STRATEGY: tuple(SubHealthStrategy),
    names.POD_RESCHEDULING: ("on", "off"),
    names.SUPER_POD_AFFINITY: ("hard", "soft"),
    names.STRATEGY_310: kinds.STRATEGIES_310,
    names.PROCESS_RECOVER_ENABLE: ("on", "pause", "off"),
}
_LABELS = (*options.LABELS, names.PROCESS_RECOVER_ENABLE)
_ANNOTATIONS = (*options.ANNOTATIONS, names.RECOVER_STRATEGY)
# High, as a job carries other tools' keys too.
_NEAR = 0.88
_ANNOTATION_VALUES = {
    names.RECOVER_POLICY_PATH: ("pod", "job", "pod,job"),
    names.SCHEDULE_POLICY: (*kinds.BY_POLICY, MULTILEVEL),
    names.SP_FIT: ("idlest", "podAffinity"),
}


def warnings(blueprint: Blueprint) -> list[str]:
    return [
        *_misspelt_keys(blueprint),
        *unread(blueprint.job),
        *about_values(blueprint.workload),
        *_clean_pod_policy(blueprint),
        *_overridden(blueprint),
        *_unserved(blueprint),
    ]


def about_values(workload: Workload) -> list[str]:
    return [*_misspelt(workload), *_out_of_range(workload), *_unreadable_times(workload)]


def _misspelt_keys(blueprint: Blueprint) -> Iterator[str]:
    meta = blueprint.job.meta
    places = {"Label": (meta.labels, _LABELS), "Annotation": (meta.annotations, _ANNOTATIONS)}
    for place, (written, known) in places.items():
        for key in sorted(written.keys() - set(known)):
            if key in (*_LABELS, *_ANNOTATIONS):
                other = "an annotation" if place == "Label" else "a label"
                yield f"{place} {key} does nothing. Make it {other}."
            elif nearest := get_close_matches(key, known, n=1, cutoff=_NEAR):
                yield f"{place} {key} does nothing. Did you mean {nearest[0]}?"


def _misspelt(workload: Workload) -> Iterator[str]:
    labels = workload.labels
    for key, legal in _LABEL_VALUES.items():
        if key in labels and labels[key] not in legal:
            fix = choose_from(labels[key], legal)
            yield f"Label {key} is {quoted(labels[key])}, which counts as unset. {fix}"
    for key, legal in _ANNOTATION_VALUES.items():
        if (value := workload.annotations.get(key, legal[0])) not in legal:
            fix = choose_from(value, legal)
            yield f"Annotation {key} is {quoted(value)}, which counts as unset. {fix}"
    for item in filter(None, workload.annotations.get(names.RECOVER_STRATEGY, "").split(",")):
        if item not in RECOVER_STRATEGIES:
            fix = choose_from(item, RECOVER_STRATEGIES)
            yield f"Annotation {names.RECOVER_STRATEGY} has {quoted(item)}, which is skipped. {fix}"


def _clean_pod_policy(blueprint: Blueprint) -> Iterator[str]:
    policy = blueprint.spec.run_policy.clean_pod_policy
    if policy not in CLEAN_POD_POLICIES:
        fix = choose_from(policy, CLEAN_POD_POLICIES)
        yield f"spec.runPolicy.cleanPodPolicy is {quoted(policy)}, which counts as All. {fix}"


def _out_of_range(workload: Workload) -> Iterator[str]:
    given = {**workload.labels, **workload.annotations}
    for key in (names.FAULT_RETRY_TIMES, names.SPARE_NODES):
        if whole_number(given.get(key, "0")) is None:
            yield f"{key} is {quoted(given[key])}, which counts as 0. Use a whole number."
    timeouts = options.RESCHEDULE_TIMEOUTS
    timeout = workload.annotations.get(names.WAIT_RESCHEDULE_TIMEOUT, str(timeouts[-1]))
    if whole_number(timeout) not in timeouts:
        found = f"Annotation {names.WAIT_RESCHEDULE_TIMEOUT} is {quoted(timeout)}"
        yield f"{found}, which counts as {timeouts[-1]}. Use {timeouts[0]} to {timeouts[-1]}."


def _unreadable_times(workload: Workload) -> Iterator[str]:
    given = {**workload.labels, **workload.annotations}
    for key in (names.COOLDOWN_TIME, names.SLA_WAITING_TIME):
        if key in given and parse_duration(given[key]) is None:
            yield f"{key} is {quoted(given[key])}, which counts as unset. Write it like 90s or 1h."
    if (said := given.get(names.PREEMPTABLE, "true")) not in ("true", "false"):
        yield f"{names.PREEMPTABLE} is {quoted(said)}, which counts as true. Use true or false."
    if (said := given.get(names.LAST_CHECKPOINT, "")) and parse_instant(said) is None:
        found = f"{names.LAST_CHECKPOINT} is {quoted(said)}, which counts as unset."
        yield f"{found} Write it like 2026-01-31T12:00:00Z."


def _overridden(blueprint: Blueprint) -> Iterator[str]:
    for role in blueprint.roles:
        if role.template.spec.restart_policy not in ("", role.restart_policy):
            yield f"{role.path}.restartPolicy ({role.restart_policy}) replaces the template's."
        for key in (each for each in options.LABELS if each != names.RING_CONTROLLER):
            if role.template.metadata.labels.get(key) not in (None, blueprint.labels.get(key)):
                yield f"Label {key} on {role.path}.template loses to {blueprint.labels[key]}."


def _unserved(blueprint: Blueprint) -> Iterator[str]:
    chosen = blueprint.options
    asks_to_move = chosen.sub_health is not SubHealthStrategy.IGNORE
    dependent = {
        names.FAULT_RETRY_TIMES: chosen.retry_times,
        names.SUB_HEALTHY_STRATEGY: asks_to_move and not blueprint.terms.default_strategy,
    }
    for key, is_set in dependent.items():
        if is_set and not chosen.reschedules:
            yield f"Label {key} restarts nothing without {names.FAULT_SCHEDULING}."
    if blueprint.labels.get("elastic-scheduling") == "on":
        yield "Label elastic-scheduling is for MindCluster's Resilience Controller, not for Piton."
    if blueprint.terms.table_volume and not blueprint.settings.rank_table_directory:
        yield f"Volume {names.RANK_TABLE_VOLUME} gets no file without setting rankTableDirectory."
    multilevel = blueprint.annotations.get(names.SCHEDULE_POLICY) == MULTILEVEL
    if names.AFFINITY_CONFIG in blueprint.annotations and not multilevel:
        yield f"Annotation {names.AFFINITY_CONFIG} needs {names.SCHEDULE_POLICY}: {MULTILEVEL}."
    in_blocks = blueprint.layout and blueprint.layout.policy is Policy.SUPER_POD
    if names.SP_BLOCK in blueprint.annotations and blueprint.chips and not in_blocks:
        yield f"Annotation {names.SP_BLOCK} loses to {names.SCHEDULE_POLICY}."
    if blueprint.layout and blueprint.minimum < blueprint.replicas and not blueprint.is_elastic:
        yield "minAvailable does nothing under a network policy: all pods start together."
