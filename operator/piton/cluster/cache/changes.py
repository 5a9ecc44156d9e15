"""Works out which jobs, gangs and nodes must be decided again after each change to the cache."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from piton.api import names
from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.cluster.actions import TableStamp
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.gang_index import suspected_nodes
from piton.cluster.cache.queue_choice import is_plain, queue_for
from piton.cluster.health.clusterd import Shard
from piton.cluster.health.isolation import Isolation
from piton.cluster.health.reports import Report
from piton.cluster.objects import records
from piton.cluster.objects.hyper_nodes import HyperNode
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.pod_sets import BatchJob, PodSet
from piton.cluster.objects.queue import Queue
from piton.cluster.objects.quotas import Quota
from piton.cluster.objects.records import Gang, Group, Job, Service, SharedConfigMap, owning_job
from piton.cluster.objects.store import R, Record
from piton.cluster.objects.switch_topology import SwitchTopology

MINDCLUSTER_RECORDS = (names.RESCHEDULE_REASONS, names.FAULT_SUMMARY, names.SWITCH_SHARING)


@dataclass
class Changes:
    jobs: set[Key] = field(default_factory=set)
    gangs: set[Key] = field(default_factory=set)
    nodes: set[str] = field(default_factory=set)
    """Nodes whose own record or reports changed."""
    at_risk: set[Key] = field(default_factory=set)
    """The gangs among `gangs` that may have to recover: a node or a bound pod has changed."""
    capacity: bool = False
    """A waiting gang might now fit, or wait for another reason."""
    occupied: set[str] = field(default_factory=set)
    """Nodes whose pods changed."""
    line: bool = False
    """Another waiting gang may now be the first in some line."""
    rules: bool = False
    """A Queue or a PriorityClass changed, which can alter any waiting gang's lot."""
    epoch: bool = False
    queues: bool = False
    """A Queue, or what its status counts, has changed."""
    records: bool = False
    """The ConfigMaps that we keep for MindCluster's tools may be out of date."""
    checks: bool = False
    """A pair check may be due, or may have come further."""
    check_results: bool = False
    """A node's stored check has changed. One that is under way ends even if checks are off."""


class ChangeTracker:
    """Each `on_...` gets the old record (None on creation) and the new one (None on deletion)."""

    def __init__(self, cache: ClusterCache) -> None:
        self._cache = cache
        self._changes = Changes()
        self._clusterd_was_alive = False
        self._changed_in_epoch = False
        self._ages_checked_at = 0.0
        self._unsettled: set[Key] = set()
        """Gangs whose crash may be explained by a node that they have left."""
        self._not_plain: set[Key] = set()
        """The jobs and PodGroups whose Queue depends on more than their own spec."""

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        changes.checks &= bool(self._cache.settings.node_check_template or changes.check_results)
        self._changed_in_epoch |= bool(changes.gangs or changes.jobs or changes.capacity)
        return changes

    def tick(self, now: float) -> None:
        """Notice the changes that only the passing of time brings."""
        cache, settings = self._cache, self._cache.settings
        if cache.epochs.tick(now):
            # If nothing has changed, only preemption's timers can make an epoch worth running.
            self._changes.epoch |= self._changed_in_epoch or settings.preemption
            self._changed_in_epoch = False
            self._wake_aged_nodes(now)
        if now >= cache.epochs.stable_at:
            silent_before = now - settings.node_stability_seconds
            self._changes.capacity |= cache.liveness.write_off(silent_before)
        if cache.vacancies.expire(now):
            cache.of_occupancy.clear()
            self._changes.capacity = True
        self._reassess(cache.conditions.tick(now))
        self._reassess(cache.clusterd.drop_unlisted(now))
        self._review_clusterd(now)

    def _wake_aged_nodes(self, now: float) -> None:
        since, self._ages_checked_at = self._ages_checked_at, now
        for node in self._cache.nodes:
            if any(since <= at < now for at in self._cache.report_expiry_times(node.name, now)):
                self._wake_node(node.name)

    def _review_clusterd(self, now: float) -> None:
        """No event announces that ClusterD has died: it just stops writing."""
        if (alive := self._cache.clusterd.alive(now)) != self._clusterd_was_alive:
            self._clusterd_was_alive = alive
            for node in self._cache.nodes:
                self._wake_node(node.name)

    def on_pod(self, old: Pod | None, new: Pod | None, now: float) -> None:
        self._wake_owners(old, new)
        for pod in (old, new):
            if pod and pod.group:
                self._changes.gangs.add(pod.group)
        if (old and old.node and old.is_live) != (new and new.node and new.is_live):
            self._wake_revisions(_latest(old, new))
        if new and not old and new.node and new.group in self._not_plain:
            # Pods that are listed after their job show that it has started.
            self._choose_queues((new.group, owning_job(new.meta)))
        if old and old.occupies_node and not (new and new.occupies_node):
            self._cache.pods.note_release(old, now)
            self._cache.departures.note(new or old, now)
        if _pod_footprint(old) != _pod_footprint(new):
            self._cache.of_occupancy.clear()
            self._changes.occupied.add(_latest(old, new).node)
            self._changes.capacity = self._changes.queues = self._changes.checks = True
        if old and old.group and old.node and (not new or new.outcome or not new.is_live):
            self._changes.at_risk.add(old.group)

    def on_node(self, old: Node | None, new: Node | None, now: float) -> None:
        if old == new:
            return
        liveness = self._cache.liveness
        if (old and old.labels) != (new and new.labels):
            self._cache.forget_hyper_tree()
        was_braking = liveness.braking
        self._reassess(self._cache.conditions.saw(_latest(old, new).name, new, now))
        if (old and old.check) != (new and new.check):
            self._changes.gangs |= self._cache.gangs.checking
            self._changes.check_results = True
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

    def on_report(self, old: Report | None, new: Report | None, now: float) -> None:
        meta = _latest(old, new).meta
        node = reported_node(meta.key)
        self._cache.forget_health(node)
        was_stale = old and now - old.written_at > self._cache.settings.health_stale_seconds
        if old != new or was_stale:
            self._wake_node(node)
        if old != new:
            healed = not new and meta.namespace == names.MINDX_NAMESPACE
            self._cache.clusterd.compare(node, noded_deleted_at=now if healed else None)

    def on_shard(self, old: Shard | None, new: Shard | None, now: float) -> None:
        clusterd = self._cache.clusterd
        self._reassess(clusterd.shard_changed(old, new, now))
        if not old and len(clusterd) == 1:
            # This is the first shard, so no report has been compared yet.
            for node in self._cache.nodes:
                clusterd.compare(node.name)
        self._review_clusterd(now)

    def on_isolation(self, old: Isolation | None, new: Isolation | None, _: float) -> None:
        before, after = (each.chips if each else {} for each in (old, new))
        self._reassess(node for node in {*before, *after} if before.get(node) != after.get(node))

    def _reassess(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            self._cache.forget_health(node)
            self._wake_node(node)

    def on_job(self, old: Job | None, new: Job | None, _: float) -> None:
        if not (old and new) or new.named_queue != old.named_queue or old.other_queue:
            self._choose_queues([_latest(old, new).meta.key])
        for job in filter(None, (old, new)):
            self._changes.jobs.add(job.meta.key)
            if not (old and new) or (old.finished and not new.finished):
                self._changes.gangs.add(job.group)
            self._changes.checks |= names.NODE_CHECK in job.meta.labels
        # An ended job's runPolicy says where its leftovers count, and whether they give way.
        was_edited = old and new and old.finished and old.spec != new.spec
        if was_edited or (_is_active(old) and not _is_active(new)):
            self._changes.capacity = self._changes.line = True
        if old and new and old.status.start_time != new.status.start_time:
            # The gang's failure windows count from the job's start time.
            self._changes.gangs.add(new.group)
        if old and not _is_active(new):
            self._cache.by_job.forget(old.meta.key)
        if old and not new:
            self._workload_left(old.meta.key)

    def _workload_left(self, workload: Key) -> None:
        self._changes.jobs.add(workload)
        self._changes.gangs.update(self._cache.groups_of_workload(workload))
        if self._cache.settings.rank_table_directory:
            # A rank table file may date from before we started. Have the job controller remove it.
            self._cache.table_files.setdefault(workload, TableStamp("", -1))

    def on_pod_group(self, old: Group | None, new: Group | None, now: float) -> None:
        if old and not old.meta.terminating and (not new or new.meta.terminating):
            self._open_vacancy(old.meta.key, self._cache.gang_status(old.meta.key), now)
        self._wake_group(old, new)
        self._wake_owners(self._cache.gangs.get(_latest(old, new).meta.key))
        if not (old and new) or new.named_queue != old.named_queue or old.other_queue:
            self._choose_queues(_with_its_job(_latest(old, new)))
        self._changes.queues = True
        if _requested(old) != _requested(new):
            self._changes.capacity = True
            self._changes.line |= old is not None

    def on_gang(self, old: Gang | None, new: Gang | None, now: float) -> None:
        if old and not new and self._cache.should_run(old.meta.key):
            # Kubernetes collects the two in either order.
            self._open_vacancy(old.meta.key, old.status, now)
        elif new and self._cache.should_run(new.meta.key):
            self._cache.vacancies.close_for(new.meta.key, new.status)
        self._wake_group(old, new)
        if _membership(old) != _membership(new):
            self._choose_queues(_with_its_job(_latest(old, new)))
        self._unsettled.discard(_latest(old, new).meta.key)
        if new and new.status.unsettled:
            self._unsettled.add(new.meta.key)
        if _points(old) != _points(new):
            self._changes.nodes |= suspected_nodes(old) | suspected_nodes(new)
        self._changes.checks |= (old and old.status.check) != (new and new.status.check)
        if _gang_footprint(old) != _gang_footprint(new):
            self._changes.capacity = self._changes.queues = self._changes.checks = True
            self._changes.line |= bool(old and old.status.waiting_since)
        if new and new.status.reclaim:
            self._changes.gangs.update(victim.gang for victim in new.status.reclaim.victims)
        self._changes.jobs.update(each.owner for each in (new.status.leftovers if new else ()))
        if old and not new and old.status.workload:
            self._workload_left(Key(old.meta.namespace, old.status.workload))

    def _open_vacancy(self, gang: Key, status: GangStatus | None, now: float) -> None:
        if status and status.service:
            cache = self._cache
            cache.vacancies.open(gang, status, now, cache.settings.restart_hold_seconds)
            siblings = (g.meta.key for g in cache.gangs if g.status.service == status.service)
            self._wake_external_gangs([key for key in siblings if key.namespace == gang.namespace])

    def _wake_group(self, old: Record | None, new: Record | None) -> None:
        key = _latest(old, new).meta.key
        self._wake_owners(old, new)
        self._changes.gangs.add(key)
        self._cache.by_group.forget(key)
        self._changes.records = True

    def on_pod_set(self, old: PodSet | None, new: PodSet | None, _: float) -> None:
        pod_set = _latest(old, new)
        revisions = self._cache.replica_sets.revisions_of(pod_set)
        self._wake_external_gangs(each.group for each in (pod_set, *revisions))
        if pod_set.one_at_a_time and (old and old.replicas) != (new and new.replicas):
            # The StatefulSet's pods may name a PodGroup other than the automatic one.
            owned = (pod for pod in self._cache.pods if pod.meta.controlled_by(pod_set.meta.uid))
            self._wake_external_gangs(pod.group for pod in owned if pod.group)

    def on_batch_job(self, old: BatchJob | None, new: BatchJob | None, _: float) -> None:
        before, after = (each and (each.meta.annotations, each.parallelism) for each in (old, new))
        if before != after:
            meta = _latest(old, new).meta
            self._wake_external_gangs(
                [Key(meta.namespace, names.AUTOMATIC_GROUP_PREFIX + meta.uid)]
            )

    def on_hyper_node(self, old: HyperNode | None, new: HyperNode | None, _: float) -> None:
        before, after = (
            each and (each.spec, each.problem, each.meta.labels) for each in (old, new)
        )
        if before != after:
            self._cache.forget_hyper_tree()
            self._changes.capacity = self._changes.rules = self._changes.queues = True

    def _wake_external_gangs(self, groups: Iterable[Key]) -> None:
        for key in groups:
            self._cache.by_group.forget(key)
            if self._cache.groups.get(key) or self._cache.pods.of_group(key):
                self._changes.gangs.add(key)

    def on_budget(self, old: Record | None, new: Record | None, _: float) -> None:
        self._changes.capacity |= self._cache.settings.preemption

    def on_queue(self, old: Queue | None, new: Queue | None, _: float) -> None:
        self._changes.queues = True
        if _admission(old) != _admission(new):
            self._choose_queues(list(self._not_plain))
        before, after = (each and (each.spec, each.rules, each.state) for each in (old, new))
        if before != after:
            self._cache.of_occupancy.clear()
            self._changes.capacity = self._changes.rules = True

    def _on_namespace(self, old: Record | None, new: records.Namespace) -> None:
        name = new.meta.name
        before = old.queue if isinstance(old, records.Namespace) else names.DEFAULT_QUEUE
        if before != new.queue:
            local = {each.meta.key for each in self._cache.groups if each.meta.namespace == name}
            # An automatic PodGroup's spec follows its namespace.
            self._changes.gangs |= local
            jobs = {job.meta.key for job in self._cache.jobs if job.meta.namespace == name}
            self._choose_queues(local | jobs)
        elif not old:
            self._choose_queues([key for key in self._not_plain if key.namespace == name])

    def _choose_queues(self, keys: Iterable[Key | None]) -> None:
        """Each key may be that of a job, of a PodGroup, or of both."""
        cache = self._cache
        for key in filter(None, keys):
            self._not_plain.discard(key)
            if job := cache.jobs.get(key):
                if not is_plain(cache, job.group, job.named_queue):
                    self._not_plain.add(key)
                self._choose_queue_of_job(job)
            if (group := cache.groups.get(key)) and not group.is_check:
                if not is_plain(cache, key, group.named_queue):
                    self._not_plain.add(key)
                self._choose_queue_of_group(group)

    def _choose_queue_of_job(self, job: Job) -> None:
        chosen = queue_for(self._cache, job.group, job.named_queue)
        if job.other_queue or chosen != job.queue:
            # The reason for which it is kept from the Queue that it names may have changed too.
            self._changes.jobs.add(job.meta.key)
        if chosen != job.queue:
            self._cache.jobs.put(replace(job, other_queue=_unless_named(chosen, job)))
            self._changes.capacity = self._changes.queues = True

    def _choose_queue_of_group(self, group: Group) -> None:
        chosen = queue_for(self._cache, group.meta.key, group.named_queue)
        if group.other_queue or chosen != group.queue:
            self._wake_group(group, group)
        if chosen != group.queue:
            self._cache.groups.put(replace(group, other_queue=_unless_named(chosen, group)))
            self._changes.capacity = self._changes.queues = self._changes.line = True

    def on_service(self, old: Service | None, new: Service | None, _: float) -> None:
        self._wake_owners(old, new)
        # A recreated Service may have another address than the job's pods were given.
        if new and (owner := owning_job(new.meta)) and (job := self._cache.jobs.get(owner)):
            self._changes.gangs.add(job.group)

    def on_quota(self, old: Quota | None, new: Quota | None, _: float) -> None:
        if not (old and new) or new.is_roomier_than(old):
            namespace = _latest(old, new).meta.namespace
            local = (gang for gang in self._cache.gangs if gang.meta.namespace == namespace)
            self._changes.gangs.update(gang.meta.key for gang in local if gang.status.is_unplaced)

    def on_table(self, old: Record | None, new: Record | None, _: float) -> None:
        self._wake_named_job(_latest(old, new).meta.key, names.RANK_TABLE_PREFIX)

    def on_shared_config_map(self, old: Record | None, new: Record | None, _: float) -> None:
        key = _latest(old, new).meta.key
        self._changes.records |= key in MINDCLUSTER_RECORDS
        self._wake_named_job(key, names.RESET_CONFIG_PREFIX)

    def on_scaling_rule(
        self, old: SharedConfigMap | None, new: SharedConfigMap | None, _: float
    ) -> None:
        self._changes.capacity |= (old.data if old else {}) != (new.data if new else {})

    def on_check_template(self, old: Record | None, new: Record | None, _: float) -> None:
        self._changes.checks = True

    def _wake_named_job(self, key: Key, prefix: str) -> None:
        workload = Key(key.namespace, key.name.removeprefix(prefix))
        if job := self._cache.jobs.get(workload):
            self._changes.jobs.add(job.meta.key)
            self._changes.gangs.add(job.group)
        else:
            self._changes.gangs.update(self._cache.groups_of_workload(workload))

    def on_rules(self, old: Record | None, new: Record | None, _: float) -> None:
        """For objects that any placement may depend on, such as volumes and PriorityClasses."""
        self._changes.capacity = True
        if isinstance(new, records.Namespace):
            self._on_namespace(old, new)
        self._changes.rules |= isinstance(new or old, records.PriorityClass)
        self._changes.records |= isinstance(new or old, records.Namespace | SwitchTopology)

    def _wake_owners(self, *owned: Record | None) -> None:
        for record in filter(None, owned):
            meta = record.meta
            if job := owning_job(meta):
                self._changes.jobs.add(job)
                continue
            # An object that no job owns may still occupy a job's name `<job>-<role>-<index>`.
            namesake = Key(meta.namespace, meta.name.rsplit("-", 2)[0])
            if self._cache.jobs.get(namesake):
                self._changes.jobs.add(namesake)

    def _wake_revisions(self, pod: Pod) -> None:
        """A Deployment's revisions start one pod at a time only while another has pods."""
        if owner := self._cache.pod_set_of(pod.meta.namespace, pod.meta.controller):
            revisions = self._cache.replica_sets.revisions_of(owner)
            self._wake_external_gangs(each.group for each in revisions)

    def _wake_node(self, node: str) -> None:
        self._cache.of_occupancy.clear()
        self._changes.nodes.add(node)
        self.wake_gangs_on(node)
        self._changes.capacity = self._changes.queues = self._changes.checks = True

    def wake_gangs_on(self, node: str) -> None:
        gangs = {pod.group for pod in self._cache.pods.on_node(node) if pod.group}
        self._changes.gangs |= gangs | self._unsettled
        self._changes.at_risk |= gangs

    def wake_gang(self, gang: Key, *, is_at_risk: bool) -> None:
        self._changes.gangs.add(gang)
        if is_at_risk:
            self._changes.at_risk.add(gang)

    def wake_job(self, job: Key) -> None:
        self._changes.jobs.add(job)


def _latest(old: R | None, new: R | None) -> R:
    record = new or old
    assert record, "a change has an old record, a new one, or both"
    return record


def _pod_footprint(pod: Pod | None) -> object:
    """Everything about a pod that other pods' placement can depend on."""
    if pod and pod.occupies_node:
        transient = pod.awaits_device_plugin, pod.meta.terminating
        return pod.requirements, pod.chips, pod.slice, pod.meta.labels, transient
    return None


def _is_active(job: Job | None) -> bool:
    return job is not None and not (job.finished or job.meta.terminating)


def _requested(group: Group | None) -> object:
    return group and (group.spec, group.meta.labels, group.meta.annotations, group.meta.terminating)


def _with_its_job(record: Group | Gang) -> tuple[Key, Key | None]:
    return record.meta.key, owning_job(record.meta)


def _unless_named(queue: str, owner: Job | Group) -> str:
    return "" if queue == owner.named_queue else queue


def _admission(queue: Queue | None) -> object:
    """Everything about a Queue that a job's choice of it depends on."""
    return queue and (queue.spec.parent, queue.rules.namespaces)


def _membership(gang: Gang | None) -> object:
    return gang and (gang.status.queue, gang.status.by_default, gang.status.has_run)


def _points(gang: Gang | None) -> object:
    """Everything about a gang that a node's record depends on."""
    if not (gang and (status := gang.status).suspicions):
        return None
    return status.suspicions, status.follows_rank, [each.incident for each in status.unsettled]


def _gang_footprint(gang: Gang | None) -> object:
    """Everything about a gang that other gangs' placement and shares can depend on."""
    if not gang:
        return None
    status = gang.status
    waiting = status.wait_reason, status.unplaceable, status.earmarks, status.outlasted
    limits = status.clear_at, status.held and status.held.limit
    return status.claims, status.leftovers, status.phase, waiting, limits, status.running_at


def reported_node(key: Key) -> str:
    """A report counts only under its exact namespace and name, so tenants cannot forge one."""
    prefix = {
        names.DEVICE_INFO_NAMESPACE: names.DEVICE_INFO_PREFIX,
        names.MINDX_NAMESPACE: names.NODE_INFO_PREFIX,
    }.get(key.namespace)
    return key.name.removeprefix(prefix) if prefix and key.name.startswith(prefix) else ""
