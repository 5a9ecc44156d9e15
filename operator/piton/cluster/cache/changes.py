"""Works out whom each change to the view concerns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from piton.api import names
from piton.api.base import Key, ObjectMeta
from piton.cluster.actions import TableStamp
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.health.clusterd import Shard
from piton.cluster.health.isolation import Isolation
from piton.cluster.health.reports import Report
from piton.cluster.objects import records
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.records import owning_job
from piton.cluster.objects.switch_topology import SwitchTopology

RECORDS = (names.RESCHEDULE_REASONS, names.FAULT_SUMMARY, names.SWITCH_SHARING)


@dataclass
class Changes:
    jobs: set[Key] = field(default_factory=set)
    gangs: set[Key] = field(default_factory=set)
    nodes: set[str] = field(default_factory=set)
    """Nodes whose own record or reports changed."""
    capacity: bool = False
    """A waiting gang might now fit, or wait for another reason."""
    epoch: bool = False
    queues: bool = False
    """A Queue, or what its status counts, has changed."""
    records: bool = False
    """The ConfigMaps that we keep for MindCluster's tools may be out of date."""


class ChangeTracker:
    """Each `..._changed` gets the old record and the new one. One of them may be None."""

    def __init__(self, cache: ClusterCache) -> None:
        self._cache = cache
        self._changes = Changes()
        self._clusterd_was_alive = False
        self._stirred = False
        """Something has changed in this epoch."""
        self._aged_until = 0.0

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        self._stirred |= bool(changes.gangs or changes.jobs or changes.capacity)
        return changes

    def tick(self, now: float) -> None:
        """Notice what no event announces."""
        cache, settings = self._cache, self._cache.settings
        if cache.epochs.tick(now):
            # With nothing new since the last look, only preemption's own clock can matter.
            self._changes.epoch |= self._stirred or settings.preemption
            self._stirred = False
            self._wake_aged_nodes(now)
        if now >= cache.epochs.stable_at:
            self._changes.capacity |= cache.liveness.write_off(
                now - settings.node_stability_seconds
            )
        self._reassess(cache.clusterd.drop_unlisted(now))
        self._review_clusterd(now)

    def _wake_aged_nodes(self, now: float) -> None:
        since, self._aged_until = self._aged_until, now
        for node in self._cache.nodes:
            if any(since <= at < now for at in self._cache.ages_of_reports(node.name, now)):
                self._wake_node(node.name)

    def _review_clusterd(self, now: float) -> None:
        """It dies by saying nothing."""
        if (alive := self._cache.clusterd.alive(now)) != self._clusterd_was_alive:
            self._clusterd_was_alive = alive
            for node in self._cache.nodes:
                self._wake_node(node.name)

    def pod_changed(self, old: Pod | None, new: Pod | None, now: float) -> None:
        for pod in filter(None, (old, new)):
            self._wake_owner(pod.meta)
            if pod.group:
                self._changes.gangs.add(pod.group)
        if (old and old.node and old.is_live) != (new and new.node and new.is_live):
            self._wake_revisions(new or old)
        if old and old.occupies_node and not (new and new.occupies_node):
            self._cache.pods.note_release(old, now)
        if _footprint(old) != _footprint(new):
            self._cache.of_occupancy.clear()
            self._changes.capacity = self._changes.queues = True

    def node_changed(self, old: Node | None, new: Node | None, now: float) -> None:
        if old == new:
            return
        liveness = self._cache.liveness
        was_braking = liveness.braking
        if new:
            liveness.saw(new, now)
            self._changes.jobs.update(j.meta.key for j in self._cache.jobs if j.waits_for_a_node)
            self._wake_node(new.name)
        elif old:
            liveness.deleted(old.name, now)
            self._cache.pods.forget_node(old.name)
            self._cache.forget_health(old.name)
            self._wake_node(old.name)
        if liveness.braking != was_braking:
            self._changes.gangs.update(group.meta.key for group in self._cache.groups)

    def report_changed(self, old: Report | None, new: Report | None, now: float) -> None:
        for each in filter(None, (old, new)):
            self._cache.forget_health(reported_node(each.meta.key))
        was_stale = old and now - old.written_at > self._cache.settings.health_stale_seconds
        if (old != new or was_stale) and (report := new or old):
            self._wake_node(reported_node(report.meta.key))
        if old != new and (report := new or old):
            healed = not new and report.meta.namespace == names.MINDX_NAMESPACE
            node = reported_node(report.meta.key)
            self._cache.clusterd.compare(node, noded_deleted_at=now if healed else None)

    def shard_changed(self, old: Shard | None, new: Shard | None, now: float) -> None:
        clusterd = self._cache.clusterd
        self._reassess(clusterd.shard_changed(old, new, now))
        if not old and len(clusterd) == 1:
            # Until now there was nothing to compare the reports with.
            for node in self._cache.nodes:
                clusterd.compare(node.name)
        self._review_clusterd(now)

    def isolation_changed(self, old: Isolation | None, new: Isolation | None, _: float) -> None:
        before, after = (each.chips if each else {} for each in (old, new))
        self._reassess(node for node in {*before, *after} if before.get(node) != after.get(node))

    def _reassess(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            self._cache.forget_health(node)
            self._wake_node(node)

    def job_changed(self, old: records.Job | None, new: records.Job | None, _: float) -> None:
        for job in filter(None, (old, new)):
            self._changes.jobs.add(job.meta.key)
            if not (old and new):
                self._changes.gangs.add(job.group)
        self._changes.capacity |= _is_active(old) and not _is_active(new)
        if old and new and old.status.start_time != new.status.start_time:
            # Failure windows count from it.
            self._changes.gangs.add(new.group)
        if old and not _is_active(new):
            self._cache.by_job.forget(old.meta.key)
        if old and not new:
            self._workload_left(old.meta.key)

    def _workload_left(self, workload: Key) -> None:
        self._changes.jobs.add(workload)
        self._changes.gangs.update(self._cache.groups_of_workload(workload))
        if self._cache.settings.rank_table_directory:
            # It may have a file from before we started, which the job loop should remove.
            self._cache.table_files.setdefault(workload, TableStamp("", -1))

    def pod_group_changed(self, old: Any, new: Any, now: float) -> None:
        self._group_changed(old, new, now)
        if gang := self._cache.gangs.get((new or old).meta.key):
            self._wake_owner(gang.meta)
        self._changes.queues = True
        self._changes.capacity |= _wishes(old) != _wishes(new)

    def gang_changed(self, old: Any, new: Any, now: float) -> None:
        self._group_changed(old, new, now)
        if _stake(old) != _stake(new):
            self._changes.capacity = self._changes.queues = True
        if new and new.status.reclaim:
            self._changes.gangs.update(victim.gang for victim in new.status.reclaim.victims)
        if not new and old.status.workload:
            self._workload_left(Key(old.meta.namespace, old.status.workload))

    def _group_changed(self, old: Any, new: Any, now: float) -> None:
        self.owned_changed(old, new, now)
        self._changes.gangs.add((new or old).meta.key)
        self._cache.by_group.forget((new or old).meta.key)
        self._changes.records = True

    def set_changed(self, old: Any, new: Any, _: float) -> None:
        cache, one = self._cache, new or old
        self._wake_external_gangs(
            each.group for each in (one, *cache.replica_sets.revisions_of(one))
        )
        if one.one_at_a_time and (old and old.replicas) != (new and new.replicas):
            # Its pods may name a group of their own.
            owned = (pod for pod in cache.pods if pod.meta.controlled_by(one.meta.uid))
            self._wake_external_gangs(pod.group for pod in owned if pod.group)

    def _wake_external_gangs(self, groups: Iterable[Key]) -> None:
        for key in groups:
            self._cache.by_group.forget(key)
            if self._cache.groups.get(key) or self._cache.pods.of_group(key):
                self._changes.gangs.add(key)

    def budget_changed(self, old: Any, new: Any, _: float) -> None:
        self._changes.capacity |= self._cache.settings.preemption

    def queue_changed(self, old: Any, new: Any, _: float) -> None:
        self._changes.queues = True
        before, after = (each and (each.spec, each.rules, each.state) for each in (old, new))
        if before != after:
            self._cache.of_occupancy.clear()
            self._changes.capacity = True

    def owned_changed(self, old: Any, new: Any, _: float) -> None:
        for each in filter(None, (old, new)):
            self._wake_owner(each.meta)

    def service_changed(self, old: Any, new: Any, now: float) -> None:
        self.owned_changed(old, new, now)
        # Made again, it may have another address than the job's pods were given.
        if new and (owner := owning_job(new.meta)) and (job := self._cache.jobs.get(owner)):
            self._changes.gangs.add(job.group)

    def quota_changed(self, old: Any, new: Any, _: float) -> None:
        if not (old and new) or new.is_roomier_than(old):
            namespace = (new or old).meta.namespace
            near = (gang for gang in self._cache.gangs if gang.meta.namespace == namespace)
            self._changes.gangs.update(gang.meta.key for gang in near if gang.status.is_unplaced)

    def table_changed(self, old: Any, new: Any, _: float) -> None:
        self._wake_named_job((new or old).meta.key, names.RANK_TABLE_PREFIX)

    def document_changed(self, old: Any, new: Any, _: float) -> None:
        key = (new or old).meta.key
        self._changes.records |= key in RECORDS
        self._wake_named_job(key, names.RESET_CONFIG_PREFIX)

    def other_changed(self, old: Any, new: Any, _: float) -> None:
        self._changes.capacity |= (old.data if old else {}) != (new.data if new else {})

    def _wake_named_job(self, key: Key, prefix: str) -> None:
        workload = Key(key.namespace, key.name.removeprefix(prefix))
        if job := self._cache.jobs.get(workload):
            self._changes.jobs.add(job.meta.key)
            self._changes.gangs.add(job.group)
        else:
            self._changes.gangs.update(self._cache.groups_of_workload(workload))

    def rules_changed(self, old: Any, new: Any, _: float) -> None:
        self._changes.capacity = True
        self._changes.records |= isinstance(new or old, records.Namespace | SwitchTopology)

    def _wake_owner(self, meta: ObjectMeta) -> None:
        if job := owning_job(meta):
            self._changes.jobs.add(job)
        # Or it has the name `<job>-<role>-<index>`, and is in that job's way.
        elif self._cache.jobs.get(namesake := Key(meta.namespace, meta.name.rsplit("-", 2)[0])):
            self._changes.jobs.add(namesake)

    def _wake_revisions(self, pod: Pod | None) -> None:
        """A Deployment's revisions start one pod at a time only while another has pods."""
        if pod and (own := self._cache.set_behind(pod.meta.namespace, pod.meta.controller)):
            self._wake_external_gangs(
                each.group for each in self._cache.replica_sets.revisions_of(own)
            )

    def _wake_node(self, node: str) -> None:
        self._cache.of_occupancy.clear()
        self._changes.nodes.add(node)
        self.wake_gangs_on(node)
        self._changes.capacity = self._changes.queues = True

    def wake_gangs_on(self, node: str) -> None:
        self._changes.gangs.update(pod.group for pod in self._cache.pods.on_node(node) if pod.group)

    def file_written(self, job: Key) -> None:
        self._changes.jobs.add(job)


def _footprint(pod: Pod | None) -> object:
    """All that other pods' placement can depend on."""
    if pod and pod.occupies_node:
        passing = pod.awaits_device_plugin, pod.meta.terminating
        return pod.requirements, pod.chips, pod.slice, pod.meta.labels, passing
    return None


def _is_active(job: records.Job | None) -> bool:
    return job is not None and not (job.finished or job.meta.terminating)


def _wishes(group: records.Group | None) -> object:
    return group and (group.spec, group.meta.labels, group.meta.annotations, group.meta.terminating)


def _stake(gang: records.Gang | None) -> object:
    """All that other gangs' placement and shares can depend on."""
    if not gang:
        return None
    status = gang.status
    contends = status.wait_reason, status.unplaceable, status.earmarks, status.outlasted
    return status.claims, status.phase, contends, status.running_at


def reported_node(key: Key) -> str:
    """A report counts only under its exact namespace and name, so tenants cannot forge one."""
    prefix = {
        names.DEVICE_INFO_NAMESPACE: names.DEVICE_INFO_PREFIX,
        names.MINDX_NAMESPACE: names.NODE_INFO_PREFIX,
    }.get(key.namespace)
    return key.name.removeprefix(prefix) if prefix and key.name.startswith(prefix) else ""
