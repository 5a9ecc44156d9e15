"""What Piton would do if it took over the cluster at this moment."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from piton.api.base import Key, merged
from piton.api.gang import Phase
from piton.api.resources import ASCEND_JOB, EVENT, POD, POD_GROUP
from piton.cluster.actions import Action, Create, Delete, KeepEvidence, Patch, Plan, Replace
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.queue import Queue
from piton.cluster.objects.records import Group
from piton.cluster.snapshot.reservations import job_name
from piton.cluster.wording import count
from piton.reconcile.cycle import plan_once
from piton.reconcile.job import reconcile_job
from piton.reconcile.queue import reconcile_queues
from piton.reconcile.wakeups import every_gang
from piton.status.conditions import FAILED, SPEC_ACCEPTED
from piton.workloads.lookup import gang_of


class Forecast(NamedTuple):
    text: str
    disturbs: bool
    """The job would fail, go unwatched or be deleted, or lose a pod that has its node."""


def forecasts(cache: ClusterCache, now: float) -> dict[str, Forecast]:
    """A forecast for each job that Piton would write anything for, by the job's name."""
    with _taken_over(cache, now) as plans:
        names = {job.group: str(job.meta.key) for job in cache.jobs}
        for key, plan in plan_once(cache, every_gang(cache), now).items():
            plans[key] = replace(plan, stages=plans.get(key, Plan()).stages + plan.stages)
            if gang := gang_of(cache, key, now):
                names[key] = str(gang.job)
        return {
            names.get(key) or job_name(cache, key): _forecast(cache, key, plan)
            for key, plan in plans.items()
            if plan.stages
        }


@contextmanager
def _taken_over(cache: ClusterCache, now: float) -> Iterator[dict[Key, Plan]]:
    """Yield the jobs' plans, while the cache has the Queue and PodGroups that Piton would make."""
    with ExitStack() as undo:
        for action in reconcile_queues(cache, now).actions:
            if isinstance(action, Create):
                undo.enter_context(cache.queues.supposing(Queue.parse(action.body)))
        plans = {}
        for job in cache.jobs:
            plan = plans[job.group] = reconcile_job(cache, job.meta.key, now)
            for action in plan.actions:
                if action.resource == POD_GROUP and isinstance(action, Create | Patch):
                    stored = cache.groups.get(action.key)
                    group = Group.parse(merged(stored and stored.to_wire(), action.body))
                    undo.enter_context(cache.groups.supposing(group))
                    undo.callback(cache.by_group.forget, action.key)
                    cache.by_group.forget(action.key)
        yield plans


def _forecast(cache: ClusterCache, key: Key, plan: Plan) -> Forecast:
    said = list(_spec_problems(plan))
    if status := plan.gang:
        incident = status.last_incident
        said.append(f"{incident.action}. {incident.message}" if incident else status.message)
        said += [status.unhandled_fault.message] if status.unhandled_fault else []
    pods = [pod for pod in cache.pods.of_group(key).values() if pod.occupies_node]
    deleted = {each.key: each.resource for each in plan.actions if isinstance(each, Delete)}
    if expires := ASCEND_JOB in deleted.values():
        said.append("It has ended, and is past its ttlSecondsAfterFinished.")
    if unwatched := bool(pods and not status and cache.should_run(key)):
        said.append("Its pods would run on, but no fault under them would be handled.")
    objects = {(_verb(a), a.resource.kind, a.key) for a in plan.actions if a.resource != EVENT}
    writes = sorted(Counter((verb, kind) for verb, kind, _ in objects).items())
    listed = ", ".join(f"{verb} {count(number, kind)}" for (verb, kind), number in writes)
    fails = status is not None and status.phase is Phase.FAILED
    stops = any(deleted.get(pod.meta.key) == POD for pod in pods)
    text = " ".join([*said, f"Piton would {listed}."])
    return Forecast(text, disturbs=expires or unwatched or fails or stops)


def _spec_problems(plan: Plan) -> Iterator[str]:
    for action in plan.actions:
        if isinstance(action, Replace) and action.resource == ASCEND_JOB:
            conditions = action.body["status"]["conditions"]
            yield from (c["message"] for c in conditions if c["type"] in (SPEC_ACCEPTED, FAILED))


def _verb(action: Action) -> str:
    updates = Patch | Replace | KeepEvidence
    verb = "update" if isinstance(action, updates) else type(action).__name__.lower()
    return verb.removesuffix("table")
