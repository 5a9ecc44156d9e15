"""Puts a job through the operator's own loops, in the view alone."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count

from piton.api.base import Json, Key, ObjectMeta, format_time, key_of, merged
from piton.api.gang import GangStatus
from piton.api.resources import ASCEND_JOB, GANG, POD, POD_GROUP, QUEUE, SERVICE, Resource
from piton.cluster.actions import Create, Patch, Plan, Replace
from piton.diagnostics.visible_cluster import Subject, VisibleCluster
from piton.reconcile.cycle import plan_once
from piton.reconcile.job import reconcile_job
from piton.reconcile.queue import reconcile_queues
from piton.workloads.lookup import gang_of

_KEPT = (QUEUE, ASCEND_JOB, POD_GROUP, GANG, SERVICE, POD)
# Above any that an API server gives out.
_FIRST_VERSION = 2**63
_MOST_ROUNDS = 10
# Shares wait a little for pods that are new.
_POD_AGE_SECONDS = 60
_SERVICE_ADDRESS = "192.0.2.1"


def is_seated(status: GangStatus | None) -> bool:
    return bool(status and any(seat.pod_uid for seat in status.seats))


class JobSimulator:
    def __init__(self, visible: VisibleCluster) -> None:
        self._visible, self._versions = visible, count(_FIRST_VERSION)
        self._written: dict[tuple[Resource, Key], Json] = {}

    def apply(self, resource: Resource, raw: Json) -> None:
        """A Queue or a PriorityClass, which stays."""
        self._put(resource, key_of(raw), raw)

    @contextmanager
    def trying(self, job: Json) -> Iterator[Subject]:
        """It is taken as far as its seats, and meanwhile replaces a job of the same name."""
        key, visible = key_of(job), self._visible
        with ExitStack() as undo:
            for resource, meta in self._belongings(key):
                undo.enter_context(visible.cache_writer.without(resource, meta.key, visible.now))
            undo.callback(self._withdraw, key)
            self._put(ASCEND_JOB, key, job)
            self._carry_out(reconcile_queues(visible.cache, visible.now))
            for _ in range(_MOST_ROUNDS):
                if not self._round(key):
                    break
            yield visible.find(key)

    def _round(self, key: Key) -> bool:
        """Whether another would change anything."""
        cache, now = self._visible.cache, self._visible.now
        wrote = self._carry_out(reconcile_job(cache, key, now))
        if (job := cache.jobs.get(key)) and gang_of(cache, job.group, now):
            plan = plan_once(cache, {job.group}, now)[job.group]
            wrote |= self._carry_out(plan)
            return wrote and not is_seated(plan.gang)
        return wrote

    def _carry_out(self, plan: Plan) -> bool:
        wrote = False
        for action in (each for each in plan.actions if each.resource in _KEPT):
            old = self._written.get((action.resource, action.key))
            if isinstance(action, Create):
                self._put(action.resource, action.key, action.body)
            elif old and isinstance(action, Replace):
                self._put(action.resource, action.key, old | {"status": action.body["status"]})
            elif old and isinstance(action, Patch) and action.resource == POD_GROUP:
                self._put(action.resource, action.key, merged(old, action.body))
            else:
                continue
            wrote = True
        return wrote

    def _put(self, resource: Resource, key: Key, raw: Json) -> None:
        version, now = next(self._versions), self._visible.now
        made_at = now - _POD_AGE_SECONDS if resource == POD else now
        stamps = {"uid": f"paper-{version:x}", "creationTimestamp": format_time(made_at)}
        raw = raw | {"metadata": stamps | raw["metadata"] | {"resourceVersion": str(version)}}
        if resource == SERVICE:
            raw = merged(raw, {"spec": {"clusterIP": _SERVICE_ADDRESS}})
        self._written[resource, key] = raw
        self._visible.take(resource, [raw])

    def _withdraw(self, key: Key) -> None:
        for resource, meta in self._belongings(key):
            self._visible.cache_writer.forget(resource, meta.key, meta.uid, self._visible.now)

    def _belongings(self, key: Key) -> list[tuple[Resource, ObjectMeta]]:
        """A job, and what would be deleted with it."""
        cache = self._visible.cache
        if not (job := cache.jobs.get(key)):
            return []
        records = ((POD_GROUP, cache.groups.get(job.group)), (GANG, cache.gangs.get(job.group)))
        owned = [(kind, each.meta) for kind, each in records if each]
        owned += [(POD, pod.meta) for pod in cache.pods_of(job)]
        owned += [(SERVICE, s.meta) for s in cache.services if s.meta.controlled_by(job.meta.uid)]
        return [*owned, (ASCEND_JOB, job.meta)]
