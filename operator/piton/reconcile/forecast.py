"""What Piton would do if it took over the cluster at this moment."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from piton.api.base import Key, merged
from piton.api.gang import Phase
from piton.api.resources import ASCEND_JOB, EVENT, POD, POD_GROUP
from piton.cluster.actions import Action, Create, Delete, Patch, Plan, Replace
from piton.cluster.cache.cluster_cache import View
from piton.cluster.objects.queue import Queue
from piton.cluster.objects.records import Group
from piton.cluster.snapshot.reservations import job_name
from piton.cluster.snapshot.snapshot import Ledger
from piton.cluster.wording import count
from piton.reconcile.gang import every_gang, in_turn, plan_gang
from piton.reconcile.job import plan_job
from piton.reconcile.pod_group import plan_missing_group
from piton.reconcile.queue import plan_queues
from piton.status.conditions import FAILED, SPEC_ACCEPTED


class Forecast(NamedTuple):
    text: str
    disturbs: bool
    """The job would fail, go unwatched or be deleted, or lose a pod that has its node."""


def forecasts(view: View, now: float) -> dict[str, Forecast]:
    """By job."""
    with taken_over(view, now) as plans:
        names = {job.group: str(job.meta.key) for job in view.jobs}
        ledger, keys = Ledger(view, now), every_gang(view)
        for roster in in_turn(ledger, keys):
            own, names[roster.key] = plans.get(roster.key, Plan()), str(roster.job)
            plan = plan_gang(ledger, roster)
            plans[roster.key] = replace(plan, stages=own.stages + plan.stages)
        plans |= {key: plan_missing_group(view, key, now) for key in keys - plans.keys()}
        return {
            names.get(key) or job_name(view, key): _told(view, key, plan)
            for key, plan in plans.items()
            if plan.stages
        }


@contextmanager
def taken_over(view: View, now: float) -> Iterator[dict[Key, Plan]]:
    """The view with the Queue and PodGroups that gangs are decided from, and the jobs' plans."""
    with ExitStack() as undo:
        for action in plan_queues(view, now).actions:
            if isinstance(action, Create):
                undo.enter_context(view.queues.supposing(Queue.parse(action.body)))
        plans = {}
        for job in view.jobs:
            plan = plans[job.group] = plan_job(view, job.meta.key, now)
            for action in plan.actions:
                if action.resource == POD_GROUP and isinstance(action, Create | Patch):
                    stored = view.groups.get(action.key)
                    group = Group.parse(merged(stored and stored.to_wire(), action.body))
                    undo.enter_context(view.groups.supposing(group))
                    undo.callback(view.rosters.pop, action.key, None)
                    view.rosters.pop(action.key, None)
        yield plans


def _told(view: View, key: Key, plan: Plan) -> Forecast:
    said = list(_verdicts(plan))
    if status := plan.gang:
        incident = status.last_incident
        said.append(f"{incident.action}. {incident.message}" if incident else status.message)
        said += [status.unhandled_fault.message] if status.unhandled_fault else []
    pods = [pod for pod in view.pods.of_group(key).values() if pod.occupies_node]
    deleted = {each.key: each.resource for each in plan.actions if isinstance(each, Delete)}
    if expires := ASCEND_JOB in deleted.values():
        said.append("It has ended, and is past its ttlSecondsAfterFinished.")
    if unwatched := bool(pods and not status and view.is_to_run(key)):
        said.append("Its pods would run on, but no fault under them would be handled.")
    objects = {(*_named(each), each.key) for each in plan.actions if each.resource != EVENT}
    writes = sorted(Counter((verb, kind) for verb, kind, _ in objects).items())
    listed = ", ".join(f"{verb} {count(number, kind)}" for (verb, kind), number in writes)
    fails = status is not None and status.phase is Phase.FAILED
    stops = any(deleted.get(pod.meta.key) == POD for pod in pods)
    return Forecast(
        " ".join([*said, f"Piton would {listed}."]), expires or unwatched or fails or stops
    )


def _verdicts(plan: Plan) -> Iterator[str]:
    for action in plan.actions:
        if isinstance(action, Replace) and action.resource == ASCEND_JOB:
            conditions = action.body["status"]["conditions"]
            yield from (c["message"] for c in conditions if c["type"] in (SPEC_ACCEPTED, FAILED))


def _named(action: Action) -> tuple[str, str]:
    verb = "update" if isinstance(action, Patch | Replace) else type(action).__name__.lower()
    return verb.removesuffix("table"), action.resource.kind
