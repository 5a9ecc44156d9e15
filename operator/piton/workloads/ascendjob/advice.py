"""Warnings about whatever in a valid job will not do what its author probably expects."""

from collections.abc import Iterator

from piton.api import names, paths
from piton.api.codes import Code
from piton.api.core import REQUIRED
from piton.api.network import Policy
from piton.api.paths import Path, Remark
from piton.api.progress import OnHang
from piton.api.share import SHARING_POLICY
from piton.api.strategies import SubHealthStrategy
from piton.api.text import whole_number
from piton.api.times import parse_duration, parse_instant
from piton.cluster.hardware import kinds
from piton.cluster.wording import MOST_HINTS, choose_from, first_few, quoted
from piton.workloads import options
from piton.workloads.ascendjob.environment import RECOVER_STRATEGIES
from piton.workloads.ascendjob.misplaced_keys import Metadata, misplaced_keys
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.ascendjob.role import Role
from piton.workloads.ascendjob.role_keys import ignored_keys
from piton.workloads.chip_request import ChipRequest
from piton.workloads.hang_options import LEAST_HANG_SECONDS, LONGEST_TEXT
from piton.workloads.layouts import MULTILEVEL
from piton.workloads.options import FaultScheduling
from piton.workloads.pod_advice import pod_warnings
from piton.workloads.share_checks import share_warnings
from piton.workloads.table_size import overflow_warnings

_CLEAN_POD_POLICIES = ("None", "Running", "All")
LABEL_VALUES: dict[str, tuple[str, ...]] = {
    names.FAULT_SCHEDULING: tuple(FaultScheduling),
    names.SUB_HEALTHY_STRATEGY: tuple(SubHealthStrategy),
    names.POD_RESCHEDULING: ("on", "off"),
    names.SUPER_POD_AFFINITY: ("hard", "soft"),
    names.STRATEGY_310: kinds.STRATEGIES_310,
    names.PROCESS_RECOVER_ENABLE: ("on", "pause", "off"),
}
ANNOTATION_VALUES: dict[str, tuple[str, ...]] = {
    names.RECOVER_POLICY_PATH: ("pod", "job", "pod,job"),
    names.SCHEDULE_POLICY: (*kinds.POLICIES, MULTILEVEL, SHARING_POLICY),
    names.UB_MEMORY: ("true", "false"),
    names.SP_FIT: ("idlest", "podAffinity"),
}


def warnings(resolved: ResolvedJob, *, has_terms: bool = True) -> list[Remark]:
    """Without `has_terms`, those that can be given about any invalid job."""
    owners: dict[Path, Metadata] = {(): resolved.job.meta}
    owners |= {paths.template(role.name): role.template.metadata for role in resolved.roles}
    found = (
        *misplaced_keys(owners, resolved.chip_request),
        *ignored_keys(resolved.job),
        *_topology_keys(owners),
        *value_warnings(resolved.chip_request),
        *_clean_pod_policy(resolved),
        *_overridden(resolved),
        *without_fault_scheduling(resolved.chip_request),
        *(_without_effect(resolved) if has_terms else ()),
        *(overflow_warnings(resolved.terms, resolved.settings) if has_terms else ()),
        *_anti_affinity_to_other_jobs(resolved),
        *_template_mistakes(resolved),
    )
    # Roles mostly share their mistakes.
    first: dict[str, Remark] = {}
    for each in found:
        first.setdefault(each.text, each)
    return list(first.values())


def _topology_keys(owners: dict[Path, Metadata]) -> Iterator[Remark]:
    for owner, meta in owners.items():
        for key in sorted(meta.annotations.keys() & {names.TOPOLOGY_MODE, names.TOPOLOGY_TIER}):
            text = f"Annotation {key} does nothing on an AscendJob. Use {names.SCHEDULE_POLICY}."
            yield Remark((*owner, *paths.annotation(key)), text, Code.NO_EFFECT)


def value_warnings(request: ChipRequest) -> list[Remark]:
    return [
        *_misspelt(request),
        *_unreadable_values(request),
        *_hang_keys(request),
        *share_warnings(request),
    ]


def _of_label(key: str, text: str, code: Code = Code.NO_EFFECT) -> Remark:
    return Remark(paths.label(key), f"Label {key} {text}", code)


def _of_annotation(key: str, text: str, code: Code = Code.NO_EFFECT) -> Remark:
    return Remark(paths.annotation(key), f"Annotation {key} {text}", code)


def _counts_as(request: ChipRequest, key: str, instead: str) -> Remark:
    """For a key that may be a label or an annotation."""
    if key in request.annotations:
        path, value = paths.annotation(key), request.annotations[key]
    else:
        path, value = paths.label(key), request.labels[key]
    return Remark(path, f"{key} is {quoted(value)}, which counts as {instead}", Code.INVALID_VALUE)


def _misspelt(request: ChipRequest) -> Iterator[Remark]:
    for written, values, remark in (
        (request.labels, LABEL_VALUES, _of_label),
        (request.annotations, ANNOTATION_VALUES, _of_annotation),
    ):
        for key, legal in values.items():
            if (value := written.get(key, legal[0])) not in legal:
                # Unset, this one would follow the setting defaultFaultScheduling.
                instead = FaultScheduling.OFF if key == names.FAULT_SCHEDULING else "unset"
                text = f"is {quoted(value)}, which counts as {instead}. {choose_from(value, legal)}"
                yield remark(key, text, Code.INVALID_VALUE)
    items = request.annotations.get(names.RECOVER_STRATEGY, "").split(",", MOST_HINTS)
    for item in items[:MOST_HINTS]:
        if item and item not in RECOVER_STRATEGIES:
            text = f"has {quoted(item)}, which is skipped. {choose_from(item, RECOVER_STRATEGIES)}"
            yield _of_annotation(names.RECOVER_STRATEGY, text, Code.INVALID_VALUE)


def _clean_pod_policy(resolved: ResolvedJob) -> Iterator[Remark]:
    policy, path = resolved.spec.run_policy.clean_pod_policy, (*paths.RUN_POLICY, "cleanPodPolicy")
    if policy not in _CLEAN_POD_POLICIES:
        fix = choose_from(policy, _CLEAN_POD_POLICIES)
        text = f"{paths.dotted(path)} is {quoted(policy)}, which counts as All. {fix}"
        yield Remark(path, text, Code.INVALID_VALUE)


def _unreadable_values(request: ChipRequest) -> Iterator[Remark]:
    given = {**request.labels, **request.annotations}
    for key in (names.FAULT_RETRY_TIMES, names.SPARE_NODES):
        if whole_number(given.get(key, "0")) is None:
            yield _counts_as(request, key, "0. Use a whole number.")
    key, legal = names.WAIT_RESCHEDULE_TIMEOUT, options.RESCHEDULE_TIMEOUTS
    if key in request.annotations and whole_number(request.annotations[key]) not in legal:
        yield _counts_as(request, key, f"{legal[-1]}. Use {legal[0]} to {legal[-1]}.")
    for key in (names.COOLDOWN_TIME, names.SLA_WAITING_TIME):
        if key in given and parse_duration(given[key]) is None:
            yield _counts_as(request, key, "unset. Write it like 90s or 1h.")
    if names.TIME_LIMIT in request.annotations and not request.options.time_limit:
        yield _counts_as(request, names.TIME_LIMIT, "unset. Write it like 90m or 48h.")
    if given.get(names.PREEMPTABLE, "true") not in ("true", "false"):
        yield _counts_as(request, names.PREEMPTABLE, "true. Use true or false.")
    if (checkpoint := given.get(names.LAST_CHECKPOINT, "")) and parse_instant(checkpoint) is None:
        instead = "unset. Write it like 2026-01-31T12:00:00Z."
        yield _counts_as(request, names.LAST_CHECKPOINT, instead)


def _hang_keys(request: ChipRequest) -> Iterator[Remark]:
    given, chosen = {**request.labels, **request.annotations}, request.options
    if (value := given.get(names.ON_HANG, OnHang.WARN)) not in tuple(OnHang):
        yield _counts_as(request, names.ON_HANG, f"warn. {choose_from(value, tuple(OnHang))}")
    if given.get(names.CHECK_NODES, "true") not in ("true", "false"):
        yield _counts_as(request, names.CHECK_NODES, "unset. Use true or false.")
    for key in (each for each in (names.HANG_SECONDS, names.PAUSE_SECONDS) if each in given):
        if not (seconds := whole_number(given[key])):
            yield _counts_as(request, key, "unset. Use a whole number of seconds, like 900.")
        elif key == names.HANG_SECONDS and seconds < LEAST_HANG_SECONDS:
            yield _counts_as(request, key, f"{LEAST_HANG_SECONDS}, the least.")
    for key in (each for each in (names.PROGRESS_TEXT, names.PAUSE_TEXT) if each in given):
        if len(text := given[key].strip("\n")) > LONGEST_TEXT or "\n" in text:
            yield _counts_as(
                request, key, f"unset. Use one line of up to {LONGEST_TEXT} characters."
            )
        elif not request.settings.read_pod_logs:
            yield _of_annotation(key, "does nothing, as setting readPodLogs is false.")
    if chosen.checks_nodes and not request.settings.node_check_template:
        text = "checks nothing without setting nodeCheckTemplate."
        yield _remark_on(request, names.CHECK_NODES, text)
    if value == OnHang.RESTART and not (chosen.evicts and chosen.retry_times):
        needed = f"labels {names.FAULT_SCHEDULING} (grace or force) and {names.FAULT_RETRY_TIMES}"
        yield _remark_on(request, names.ON_HANG, f"only warns without {needed}.")


def _remark_on(request: ChipRequest, key: str, text: str) -> Remark:
    return (_of_annotation if key in request.annotations else _of_label)(key, text)


def _overridden(resolved: ResolvedJob) -> Iterator[Remark]:
    for role in resolved.roles:
        template = paths.template(role.name)
        if role.template.spec.restart_policy not in ("", role.restart_policy):
            text = f"{role.path}.restartPolicy ({role.restart_policy}) replaces the template's."
            yield Remark((*template, "spec", "restartPolicy"), text, Code.CONFLICTING_SETTINGS)
        for key in (each for each in options.LABELS if each != names.RING_CONTROLLER):
            if role.template.metadata.labels.get(key) not in (None, resolved.labels.get(key)):
                text = f"Label {key} on {role.path}.template loses to {resolved.labels[key]}."
                yield Remark(paths.label(key, template), text, Code.CONFLICTING_SETTINGS)


def without_fault_scheduling(request: ChipRequest) -> Iterator[Remark]:
    chosen = request.options
    if chosen.reschedules:
        return
    without = f"without {names.FAULT_SCHEDULING}. Set that label to grace or force."
    if chosen.retry_times:
        yield _of_label(names.FAULT_RETRY_TIMES, f"restarts nothing {without}")
    is_own = request.labels.get(names.SUB_HEALTHY_STRATEGY) == chosen.sub_health
    if is_own and not chosen.strategy.tolerates_sub_health:
        yield _of_label(names.SUB_HEALTHY_STRATEGY, f"restarts nothing {without}")
    if chosen.pod_rescheduling:
        yield _of_label(names.POD_RESCHEDULING, f"replaces no faulty pod {without}")
    if request.annotations.get(names.RECOVER_STRATEGY):
        yield _of_annotation(names.RECOVER_STRATEGY, f"replaces no faulty pod {without}")


def _without_effect(resolved: ResolvedJob) -> Iterator[Remark]:
    if resolved.labels.get(names.ELASTIC_SCHEDULING) == "on":
        text = "is for MindCluster's Resilience Controller, not for Piton."
        yield _of_label(names.ELASTIC_SCHEDULING, text)
    if resolved.terms.table_volume and not resolved.settings.rank_table_directory:
        text = f"Volume {names.RANK_TABLE_VOLUME} gets no file without setting rankTableDirectory."
        yield Remark(next(_table_volumes(resolved)), text, Code.NO_EFFECT)
    multilevel = resolved.annotations.get(names.SCHEDULE_POLICY) == MULTILEVEL
    if names.AFFINITY_CONFIG in resolved.annotations and not multilevel:
        yield _of_annotation(names.AFFINITY_CONFIG, f"needs {names.SCHEDULE_POLICY}: {MULTILEVEL}.")
    in_blocks = resolved.layout and resolved.layout.has_blocks
    if names.SP_BLOCK in resolved.annotations and resolved.chips and not in_blocks:
        text = f"loses to {names.SCHEDULE_POLICY}."
        yield _of_annotation(names.SP_BLOCK, text, Code.CONFLICTING_SETTINGS)
    in_racks = resolved.layout and resolved.layout.policy is Policy.RACKS
    for key in (names.RA_BLOCK, names.UB_MEMORY) if resolved.chips and not in_racks else ():
        if key in resolved.annotations:
            yield _of_annotation(key, f"needs {names.SCHEDULE_POLICY}: chip8-node8-ra64-sp.")
    if resolved.layout and resolved.minimum < resolved.replicas and not resolved.is_elastic:
        text = "minAvailable does nothing under a network policy: all pods start together."
        yield Remark(paths.MIN_AVAILABLE, text, Code.NO_EFFECT)


def _table_volumes(resolved: ResolvedJob) -> Iterator[Path]:
    for role in resolved.roles:
        for index, volume in enumerate(role.raw_volumes):
            if volume.get("name") == names.RANK_TABLE_VOLUME:
                yield *paths.template(role.name), "spec", "volumes", index


def _anti_affinity_to_other_jobs(resolved: ResolvedJob) -> Iterator[Remark]:
    """Another job's name is left behind when a manifest is copied and the job renamed."""
    name = resolved.job.meta.name
    for role in resolved.roles_with_pods:
        preferred = (term for weight, term in role.requirements.preferred_pods if weight < 0)
        named = {
            value
            for term in (*role.requirements.anti_affinity, *preferred)
            for each in term.selector or ()
            if each.key in (names.JOB_NAME, names.SHORT_JOB_NAME) and each.operator == "In"
            for value in each.values
        }
        if named and name not in named:
            yield Remark(
                (*paths.template(role.name), "spec", "affinity", "podAntiAffinity", REQUIRED),
                f"The podAntiAffinity names job {first_few(sorted(named))}, so it does not keep"
                f" this job's own pods apart. Did you mean {name}?",
                Code.OTHER_JOBS_NAME,
            )


def _template_mistakes(resolved: ResolvedJob) -> Iterator[Remark]:
    for role in resolved.roles_with_pods:
        spec = (*paths.template(role.name), "spec")
        yield from _other_jobs_config_maps(role, spec, resolved.job.meta.name)
        yield from pod_warnings(role.part, spec, resolved.options)


def _other_jobs_config_maps(role: Role, spec: Path, job: str) -> Iterator[Remark]:
    """These too are left behind when a manifest is copied and the job renamed."""
    sources = enumerate(volume.get("configMap") for volume in role.raw_volumes)
    mounted = {index: str(each.get("name")) for index, each in sources if isinstance(each, dict)}
    for prefix in (names.RANK_TABLE_PREFIX, names.RESET_CONFIG_PREFIX):
        alike = [(index, name) for index, name in mounted.items() if name.startswith(prefix)]
        for index, name in () if prefix + job in mounted.values() else alike[:MOST_HINTS]:
            text = f"ConfigMap {name} is another job's. Did you mean {prefix}{job}?"
            yield Remark((*spec, "volumes", index, "configMap", "name"), text, Code.OTHER_JOBS_NAME)
