"""Whether a namespace's ResourceQuotas have room for all of the pods that a gang needs.

The sums are from templates, so they can be too low, and the API server has the last word.
They must never be too high: the job would wait for room that it does not need.
"""

from collections import Counter
from collections.abc import Iterator

from piton.api.gang import GangStatus, Notice, Phase
from piton.api.quantity import UNIT, format_quantity, parse_quantity
from piton.api.reasons import Reason
from piton.cluster.objects.requirements import requests_of
from piton.cluster.snapshot.snapshot import Snapshot
from piton.workloads.ascendjob.acceptance import usable_job
from piton.workloads.ascendjob.role import Role
from piton.workloads.gang_info import GangInfo

_WITH_PODS = (Phase.WAITING, Phase.STOPPING, Phase.BINDING, Phase.RUNNING)
_NATIVE = ("cpu", "memory", "ephemeral-storage")


def may_have_pods(status: GangStatus) -> bool:
    return status.phase in _WITH_PODS and status.reason != Reason.POD_CREATE_FAILED


def fewest_pods(gang: GangInfo) -> int:
    return gang.asked.sizes[0] if gang.asked.elastic else gang.minimum


def shortfall(snapshot: Snapshot, gang: GangInfo) -> Notice | None:
    """The message has no figure of what is free, which would change with every pod."""
    quotas = [q for q in snapshot.cache.quotas.of_namespace(gang.job.namespace) if not q.scoped]
    if gang.external or not quotas:
        return None
    needed, missing = _cost(snapshot, gang)
    limits = [
        (quota, key)
        for quota in sorted(quotas, key=lambda each: each.meta.name)
        for key in sorted(quota.hard.keys() & needed.keys())
    ]
    short = [(q, key) for q, key in limits if q.used.get(key, 0) + missing[key] > q.hard[key]]
    if limits and not short:
        made, promised = _use_by_others(snapshot, gang)
        short = [
            (quota, key)
            for quota, key in limits
            # A quota's status may not show yet the pods that were made a moment ago.
            if max(quota.used.get(key, 0) + missing[key], made[key] + needed[key]) + promised[key]
            > quota.hard[key]
        ]
    if not short:
        return None
    quota, key = min(short, key=lambda each: needed[each[1]] <= each[0].hard[each[1]])
    hard = format_quantity(quota.hard[key])
    why = (
        f"it allows {hard}. Raise it, or lower replicas"
        if needed[key] > quota.hard[key]
        else f"less of its {hard} is free. Wait for other pods to end, or raise it"
    )
    return Notice(
        reason=Reason.POD_CREATE_FAILED,
        message=f"Its pods would have exceeded quota {quota.meta.name}: they need"
        f" {format_quantity(needed[key])} {key}, and {why}. It has no pods meanwhile.",
    )


def _use_by_others(snapshot: Snapshot, gang: GangInfo) -> tuple[Counter[str], Counter[str]]:
    """The devices of the namespace's other jobs, and all that their pods to come will take."""
    made, promised = Counter[str](), Counter[str]()
    for other, units in snapshot.once(_jobs_in, gang.job.namespace):
        status = snapshot.status_of(other.key)
        if other.key != gang.key and status and may_have_pods(status):
            made[f"requests.{other.asked.resource}"] += units * UNIT
            # A job that fits nowhere, or whose pods a policy refuses, may never make them.
            refusal = snapshot.cache.refusals.get(other.job)
            is_coming = not status.unplaceable and (not refusal or refusal.is_over_quota)
            if is_coming and len(other.filled_ranks) < fewest_pods(other):
                promised += _cost(snapshot, other)[1]
    return made, promised


def _jobs_in(snapshot: Snapshot, namespace: str) -> list[tuple[GangInfo, int]]:
    jobs = (job for job in snapshot.cache.jobs if job.meta.namespace == namespace)
    gangs = filter(None, (GangInfo.of(snapshot.cache, job.group) for job in jobs))
    return [
        (each, sum(p.requirements.as_written for p in each.current if p.is_live)) for each in gangs
    ]


def _cost(snapshot: Snapshot, gang: GangInfo) -> tuple[Counter[str], Counter[str]]:
    """What quotas charge for the gang's minimum, and for the part of it that has no pods yet."""
    needed, missing = Counter[str](), Counter[str]()
    if not (resolved := usable_job(snapshot.cache, gang)):
        return needed, missing
    have = Counter(pod.role for pod in gang.current)
    for role, pods in resolved.first_pods(fewest_pods(gang)):
        for key, amount in _charges(role):
            needed[key] += amount * pods
            missing[key] += amount * max(pods - have[role.label], 0)
    return +needed, missing


def _charges(role: Role) -> Iterator[tuple[str, int]]:
    """What one pod costs, under each name by which a quota can count it."""
    yield from (("pods", UNIT), ("count/pods", UNIT))
    added = {name: parse_quantity(amount) for name, amount in role.requests.items()}
    for name, amount in (Counter(requests_of(role.template.spec)) | Counter(added)).items():
        yield f"requests.{name}", amount
        if name in _NATIVE or name.startswith("hugepages-"):
            yield name, amount
    for container in role.template.spec.containers:
        limits = container.resources.limits
        yield from ((f"limits.{name}", limits[name]) for name in _NATIVE if name in limits)
