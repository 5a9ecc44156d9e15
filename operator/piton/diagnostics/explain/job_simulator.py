"""Runs a job through the operator's own decisions, applying their writes only to the cache."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count

from piton.api.base import Json, Key, ObjectMeta, format_time, key_of, merged
from piton.api.gang import GangStatus
from piton.api.reasons import Reason
from piton.api.resources import ASCEND_JOB, GANG, POD, POD_GROUP, QUEUE, SERVICE, Resource
from piton.cluster.actions import Create, Patch, Plan, Replace
from piton.diagnostics.visible_cluster import Subject, VisibleCluster
from piton.reconcile.cycle import plan_once
from piton.reconcile.job import reconcile_job
from piton.reconcile.queue import reconcile_queues
from piton.workloads.lookup import gang_of

_SIMULATED_KINDS = (QUEUE, ASCEND_JOB, POD_GROUP, GANG, SERVICE, POD)
# Above any resourceVersion that an API server gives out.
_FIRST_VERSION = 2**63
_MAX_CYCLES = 10
# Fair sharing waits a little when pods are new, so simulated pods are backdated.
_POD_AGE_SECONDS = 60
_SERVICE_ADDRESS = "192.0.2.1"


def is_seated(status: GangStatus | None) -> bool:
    """A gang that waits only for a node check has found its room."""
    is_checking = status and status.reason == Reason.CHECKING_NODES
    return bool(status and any(seat.pod_uid or is_checking for seat in status.seats))


class JobSimulator:
    def __init__(self, visible: VisibleCluster) -> None:
        self.visible = visible
        self._versions = count(_FIRST_VERSION)
        self._written: dict[tuple[Resource, Key], Json] = {}

    @contextmanager
    def trying(self, job: Json) -> Iterator[Subject]:
        """Run the job until it has seats or waits. Meanwhile it replaces any job of its name."""
        key, visible = key_of(job), self.visible
        with ExitStack() as undo:
            for resource, meta in self._objects_of(key):
                undo.enter_context(visible.cache_writer.without(resource, meta.key, visible.now))
            undo.callback(self._remove, key)
            self.put(ASCEND_JOB, job)
            self._carry_out(reconcile_queues(visible.cache, visible.now))
            for _ in range(_MAX_CYCLES):
                if not self._cycle(key):
                    break
            yield visible.find(key)

    def _cycle(self, key: Key) -> bool:
        """Return whether another cycle is needed."""
        cache, now = self.visible.cache, self.visible.now
        wrote = self._carry_out(plan := reconcile_job(cache, key, now))
        # A large job's pods take several plans.
        while any(isinstance(each, Create) and each.resource == POD for each in plan.actions):
            self._carry_out(plan := reconcile_job(cache, key, now))
        if (job := cache.jobs.get(key)) and gang_of(cache, job.group, now):
            plan = plan_once(cache, {job.group}, now)[job.group]
            wrote |= self._carry_out(plan)
            return wrote and not is_seated(plan.gang)
        return wrote

    def _carry_out(self, plan: Plan) -> bool:
        wrote = False
        for action in (each for each in plan.actions if each.resource in _SIMULATED_KINDS):
            old = self._written.get((action.resource, action.key))
            if isinstance(action, Create):
                self.put(action.resource, action.body)
            elif old and isinstance(action, Replace):
                self.put(action.resource, old | {"status": action.body["status"]})
            elif old and isinstance(action, Patch) and action.resource == POD_GROUP:
                self.put(action.resource, merged(old, action.body))
            else:
                continue
            wrote = True
        return wrote

    def put(self, resource: Resource, raw: Json) -> None:
        """Store an object in the cache, with the fields that an API server would add."""
        version, now = next(self._versions), self.visible.now
        made_at = now - _POD_AGE_SECONDS if resource == POD else now
        stamps = {"uid": f"paper-{version:x}", "creationTimestamp": format_time(made_at)}
        raw = raw | {"metadata": stamps | raw["metadata"] | {"resourceVersion": str(version)}}
        if resource == SERVICE:
            raw = merged(raw, {"spec": {"clusterIP": _SERVICE_ADDRESS}})
        self._written[resource, key_of(raw)] = raw
        self.visible.add(resource, [raw])

    def _remove(self, key: Key) -> None:
        for resource, meta in self._objects_of(key):
            self.visible.cache_writer.forget(resource, meta.key, meta.uid, self.visible.now)

    def _objects_of(self, key: Key) -> list[tuple[Resource, ObjectMeta]]:
        """The job, and the objects that would be deleted with it."""
        cache = self.visible.cache
        if not (job := cache.jobs.get(key)):
            return []
        records = ((POD_GROUP, cache.groups.get(job.group)), (GANG, cache.gangs.get(job.group)))
        owned = [(kind, each.meta) for kind, each in records if each]
        owned += [(POD, pod.meta) for pod in cache.pods_of(job)]
        owned += [(SERVICE, s.meta) for s in cache.services if s.meta.controlled_by(job.meta.uid)]
        return [*owned, (ASCEND_JOB, job.meta)]
