"""Resolves an AscendJob and applies its role keys. A bad value gives way to the last good one."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from piton.api import names
from piton.api.base import Key
from piton.api.paths import Remark
from piton.api.reasons import Reason
from piton.api.terms import Keys, Placement
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.memo import Memo
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.records import Job
from piton.workloads import adoption
from piton.workloads.ascendjob.advice import warnings
from piton.workloads.ascendjob.limits import check_counts
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.ascendjob.role import WORKER, Role
from piton.workloads.ascendjob.role_keys import JOB, MAX, BadKey, malformed, written_keys
from piton.workloads.ascendjob.role_size import with_requests
from piton.workloads.ascendjob.validation import validate
from piton.workloads.errors import InvalidJobError
from piton.workloads.gang_info import GangInfo

_VALIDATED = Memo[Key, tuple[object, ResolvedJob, list[Remark]]]()


class Accepted(NamedTuple):
    resolved: ResolvedJob
    bad_keys: list[BadKey]
    unmeasured: str
    """Why `max` cannot be worked out yet."""
    advice: list[Remark]


def accept(cache: ClusterCache, job: Job) -> Accepted:
    """Raises InvalidJobError for what is wrong besides its role keys."""
    group = cache.groups.get(job.group)
    last_good = group.terms.keys if group and group.terms else {}
    has_run = adoption.has_run(cache, job)
    keys, reported = written_keys(job), dict[tuple[str, str], BadKey]()
    while True:
        if not (bad := list(malformed(keys))):
            resolved, advice = _validated(cache, job, keys)
            if not (bad := list(conflicts(resolved))):
                break
        for each in bad:
            where, earlier = (each.scope, each.key), last_good.get(each.scope, {}).get(each.key)
            if has_run and earlier == each.value:
                # Another edit now clashes with this key. Dropping the key could resize the job.
                raise InvalidJobError(Reason.INVALID_ROLE_KEY, str(each))
            # A last good value may itself no longer suit the job. Then the key counts as unset.
            keys = _with_value(keys, each, None if where in reported else earlier)
            reported.setdefault(where, each)
    resolved, unmeasured = with_requests(cache, resolved.at_instances())
    # A job that already runs as it is written must be able to recover, whatever its counts.
    if not has_run or (group and group.terms and group.terms.revision != resolved.terms.revision):
        check_counts(resolved)
    return Accepted(resolved, list(reported.values()), unmeasured, advice)


def _validated(cache: ClusterCache, job: Job, keys: Keys) -> tuple[ResolvedJob, list[Remark]]:
    """Validates again only after an edit, not after each change of the job's status or pods."""
    meta, adopted = job.meta, adoption.is_adopted(cache, job)
    written = meta.uid, meta.labels, meta.annotations, job.spec, keys, adopted
    known = cache.by_job[_VALIDATED].get(meta.key)
    if not known or known[0] != written:
        resolved = validate(job, adoption.settings_for(cache.settings, adopted=adopted), keys)
        known = cache.by_job[_VALIDATED][meta.key] = written, resolved, warnings(resolved)
    return known[1:]


def usable_job(cache: ClusterCache, gang: GangInfo) -> ResolvedJob | None:
    """The resolved job, or None if pods that were stopped now could not be made again."""
    job = cache.jobs.get(gang.job)
    try:
        accepted = accept(cache, job) if job else None
    except InvalidJobError:
        return None
    return accepted.resolved if accepted and not accepted.unmeasured else None


def is_of_revision(pod: Pod, gang: GangInfo) -> bool:
    """Whether a replacement would be made like this pod, whatever the job's size."""
    return pod.meta.annotations.get(names.REVISION, "").startswith(gang.asked.revision)


def _with_value(keys: Keys, bad: BadKey, value: str | None) -> Keys:
    others = {key: kept for key, kept in keys.get(bad.scope, {}).items() if key != bad.key}
    return keys | {bad.scope: others | ({} if value is None else {bad.key: value})}


def conflicts(resolved: ResolvedJob) -> Iterator[BadKey]:
    def bad(role: Role | None, key: str, fix: str) -> BadKey:
        scope = role.name if role and key in resolved.keys.get(role.name, {}) else JOB
        return BadKey(scope, key, resolved.keys[scope][key], fix)

    if resolved.is_elastic and (why := _why_not_elastic(resolved)):
        yield bad(None, names.ELASTIC, why)
        return
    priorities = Counter(role.given_priority for role in resolved.roles)
    for role in resolved.roles:
        if role.given_priority and priorities[role.given_priority] > 1:
            yield bad(role, names.ROLE_PRIORITY, "Give each role a priority of its own.")
        if fix := _instances_fix(resolved, role):
            yield bad(role, names.COMPONENT_INSTANCES, fix)
        for key in (names.YARN_MEMORY, names.YARN_CORES):
            if role.keys.get(key) == MAX and role.replicas and not role.requirements.chips:
                fix = f"{role.name} has no whole chips to measure by. Give it a number."
                yield bad(role, key, fix)
        if role.placement & Placement.STRICT and resolved.layout:
            fix = "A network policy chooses the nodes. Use 0 or 4."
            yield bad(role, names.PLACEMENT_POLICY, fix)


def _why_not_elastic(resolved: ResolvedJob) -> str:
    if resolved.annotations.get(names.RECOVER_STRATEGY):
        return f"ClusterD cannot resize a job. Remove this or annotation {names.RECOVER_STRATEGY}."
    if resolved.options.mindie:
        return "A MindIE instance has a fixed size. Use its scaling rule."
    return "" if resolved.workers else f"It needs a {WORKER} role with pods."


def _instances_fix(resolved: ResolvedJob, role: Role) -> str:
    if names.COMPONENT_INSTANCES not in role.keys:
        return ""
    asked = int(role.keys[names.COMPONENT_INSTANCES])
    if role.leads or not resolved.is_elastic:
        why = f"Only the {WORKER} role of a job with {names.ELASTIC} resizes."
        return "" if asked == role.replicas else f"{why} Use {role.replicas}, its replicas."
    others, sizes = resolved.replicas - role.replicas, resolved.terms.sizes
    steps = f", in steps of {sizes.step}" if sizes.step > 1 else ""
    legal = f"Use {sizes.start - others} to {role.replicas}{steps}."
    return "" if asked + others in sizes else legal
