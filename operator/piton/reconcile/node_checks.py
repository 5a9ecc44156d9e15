"""Runs every pair check: begins those that are due, takes each through its rounds, and ends it.

Each step is stored on the check's first node before anything follows from it, and the jobs are made
and deleted to match what is stored. So the operator can be killed at any point.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice

from piton.api import names
from piton.api.base import Json, Key
from piton.api.gang import Notice
from piton.api.node_check import Check, CheckResult, Verdict
from piton.api.reasons import Reason
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, NODE
from piton.cluster.actions import (
    Action,
    Create,
    Delete,
    Patch,
    Plan,
    Read,
    earliest,
    staged,
)
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.node_records import is_becoming_suspect
from piton.cluster.health import standing
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Snapshot
from piton.node_check import rounds
from piton.node_check.planner import CheckPlanner
from piton.node_check.template import job_key, pair_job, template_of
from piton.reconcile.node_record import annotate
from piton.status.events import event

# Nothing else runs while they are built. Each wakes this again for the rest.
_MOST_JOBS_IN_A_PLAN = 64
_EVENTS = {
    Verdict.PASSED: ("Normal", Reason.NODE_CHECK_PASSED),
    Verdict.FAILED: ("Warning", Reason.NODE_CHECK_FAILED),
    Verdict.INCONCLUSIVE: ("Warning", Reason.NODE_CHECK_INCONCLUSIVE),
}


def reconcile_checks(cache: ClusterCache, now: float) -> Plan:
    stored = [(node, check) for node in cache.nodes if (check := node.check.check)]
    if not ((key := cache.settings.check_template) or stored):
        return Plan()
    if key and key in cache.unread:
        return Plan(staged([Read(CONFIG_MAP, key)]))
    template, actions = template_of(cache), list[Action]()
    with closing(Snapshot(cache, now)) as snapshot:
        problem = template if isinstance(template, str) else ""
        planner = CheckPlanner(snapshot, [check for _, check in stored], problem)
        for host, check in stored:
            if check.ended_at:
                actions += _verdicts(snapshot, host, check)
            elif (later := planner.advanced(check)) != check:
                actions.append(_write(host, host.check.changed(check=later)))
        actions += (_write(host, host.check.changed(check=new)) for host, new in planner.begun())
    if key and not isinstance(template, str):
        jobs = _jobs(cache, key.namespace, template, (check for _, check in stored))
        actions += islice(jobs, _MOST_JOBS_IN_A_PLAN)
    return Plan(staged(actions), earliest(*(at for at in planner.deadlines if at > now)))


def _verdicts(snapshot: Snapshot, host: Node, check: Check) -> Iterator[Action]:
    """The first node's comes last, as it takes the check away."""
    nodes = filter(None, map(snapshot.cache.nodes.named, check.verdicts))
    others = [n for n in nodes if n is not host and n.check.time < (check.ended_at or 0)]
    for node in others or [host]:
        result = _result(snapshot, node, check)
        yield _write(node, result.changed(check=None) if node is host else result)
        kind, reason = _EVENTS[check.verdicts[node.name]]
        if kind == "Warning" or node.check.due or result.acquitted_at != node.check.acquitted_at:
            notice = Notice(reason=reason, message=result.message)
            yield event(NODE, node.meta, kind, notice, occasion=check.ended_at, now=snapshot.now)


def _result(snapshot: Snapshot, node: Node, check: Check) -> CheckResult:
    verdict, ended_at, old = check.verdicts[node.name], check.ended_at or 0, node.check
    result = old.changed(
        verdict=verdict,
        time=ended_at,
        partners=tuple(rounds.partners_of(check, node.name)),
        message=rounds.describe(check, node.name),
    )
    # A node that has failed or returned again since the check began is due for another.
    if verdict is Verdict.FAILED or (old.due_since or ended_at) <= check.began_at:
        result = result.changed(due="", due_since=None)
    if verdict is not Verdict.PASSED:
        return result
    if not is_becoming_suspect(snapshot.cache, node, snapshot.now):
        return result.changed(cleared_at=ended_at)
    if standing.was_acquitted(node, snapshot.settings, snapshot.now):
        return result
    return result.changed(cleared_at=ended_at, acquitted_at=ended_at)


def _write(node: Node, result: CheckResult) -> Patch:
    return annotate(node, {names.CHECK_RESULT: result.text})


def _jobs(
    cache: ClusterCache, namespace: str, template: Json, checks: Iterable[Check]
) -> Iterator[Action]:
    settings, wanted = cache.settings, set[Key]()
    for check in checks:
        for pair in (each for each in check.pairs if not each.verdict and not check.ended_at):
            wanted.add(key := job_key(namespace, check, pair))
            nodes = list(filter(None, map(cache.nodes.named, pair.nodes)))
            if not cache.jobs.get(key) and len(nodes) == len(pair.nodes):
                body = pair_job(
                    key, template, nodes, settings.scheduler_name, settings.node_check_seconds
                )
                yield Create(ASCEND_JOB, key, body)
    for job in cache.jobs:
        meta = job.meta
        if settings.is_check(meta.namespace, meta.labels) and meta.key not in wanted:
            has_failed = job.finished and job.status.conditions[-1].type == "Failed"
            if not (has_failed or meta.terminating):
                yield Delete(ASCEND_JOB, meta.key, meta.uid)
