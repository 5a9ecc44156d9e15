"""Puts raw objects into the view, and works out whom each change concerns."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from piton.api import names, resources
from piton.api.base import Json, Key, ObjectMeta, parse_time
from piton.api.resources import Resource
from piton.model import clusterd, records
from piton.model.actions import Bind, Stamp, WriteTable
from piton.model.clusterd import Shard
from piton.model.fabric import Fabric
from piton.model.node import Node
from piton.model.pod import Pod
from piton.model.queues import Queue
from piton.model.records import owning_job
from piton.model.reports import Report, read_device_report, read_node_report
from piton.model.store import Store
from piton.model.view import View
from piton.model.workloads import PodSet

_RECORDS = (names.RESCHEDULE_REASONS, names.FAULT_SUMMARY, names.SWITCH_SHARING)


@dataclass
class Changes:
    jobs: set[Key] = field(default_factory=set)
    gangs: set[Key] = field(default_factory=set)
    nodes: set[str] = field(default_factory=set)
    """Nodes whose own record or reports changed."""
    room: bool = False
    """A waiting gang might now fit, or wait for another reason."""
    epoch: bool = False
    queues: bool = False
    """A Queue, or what its status counts, has changed."""
    records: bool = False
    """The ConfigMaps that we keep for MindCluster's tools may be out of date."""


class _Shelf(NamedTuple):
    store: Store[Any]
    parse: Callable[[Json, float], Any]
    concern: Callable[[Any, Any, float], None]
    """Called with the old record and the new one. One of them may be None."""


class Intake:
    def __init__(self, view: View) -> None:
        self._view = view
        self._changes = Changes()
        self._clusterd_was_alive = False
        self._tables = _Shelf(view.tables, _timeless(records.Table.parse), self._table_changed)
        self._reports = _Shelf(view.reports, _parse_report, self._report_changed)
        self._shards = _Shelf(view.clusterd, _parse_shard, self._shard_changed)
        self._documents = _Shelf(
            view.documents, _timeless(records.Document.parse), self._document_changed
        )
        self._fabrics = _Shelf(view.fabrics, _timeless(Fabric.parse), self._rules_changed)
        self._others = _Shelf(view.scaling_rules, _parse_scaling_rule, self._other_changed)
        self._shelves = {
            resources.POD: _Shelf(view.pods, self._parse_pod, self._pod_changed),
            resources.NODE: _Shelf(view.nodes, _timeless(Node.parse), self._node_changed),
        }
        for resource, store, parse, concern in (
            (resources.ASCEND_JOB, view.jobs, records.Job.parse, self._job_changed),
            (resources.POD_GROUP, view.groups, records.Group.parse, self._pod_group_changed),
            (resources.GANG, view.gangs, records.Gang.parse, self._gang_changed),
            (resources.SERVICE, view.services, records.Service.parse, self._owned_changed),
            (resources.QUEUE, view.queues, Queue.parse, self._queue_changed),
            (resources.REPLICA_SET, view.replica_sets, PodSet.parse, self._set_changed),
            (resources.STATEFUL_SET, view.stateful_sets, PodSet.parse, self._set_changed),
            (
                resources.DISRUPTION_BUDGET,
                view.disruption_budgets,
                records.DisruptionBudget.parse,
                self._budget_changed,
            ),
            (resources.NAMESPACE, view.namespaces, records.Namespace.parse, self._rules_changed),
            (
                resources.PRIORITY_CLASS,
                view.priority_classes,
                records.PriorityClass.parse,
                self._rules_changed,
            ),
        ):
            self._shelves[resource] = _Shelf(store, _timeless(parse), concern)
        for resource, (kept, read) in view.storage.shelves.items():
            self._shelves[resource] = _Shelf(kept, _timeless(read), self._rules_changed)

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        return changes

    def tick(self, now: float) -> None:
        """Notice what no event announces."""
        view, settings = self._view, self._view.settings
        self._changes.epoch |= view.epochs.tick(now)
        if now >= view.epochs.stable_at:
            patience = settings.node_stability * settings.tick_seconds
            self._changes.room |= view.liveness.write_off(now - patience)
        self._review_clusterd(now)

    def _review_clusterd(self, now: float) -> None:
        """It dies by saying nothing."""
        if (alive := self._view.clusterd.alive(now)) != self._clusterd_was_alive:
            self._clusterd_was_alive = alive
            for node in self._view.nodes:
                self._wake_node(node.name)

    def observe(self, resource: Resource, raw: Json, now: float) -> None:
        meta = raw["metadata"]
        key = Key(meta.get("namespace", ""), meta["name"])
        shelf = self._shelf(resource, key)
        if shelf and shelf.store.is_news(key, meta["uid"], int(meta["resourceVersion"])):
            old = shelf.store.put(shelf.parse(raw, now))
            new = shelf.store.get(key)
            if old and old.meta.uid != meta["uid"]:
                shelf.concern(old, None, now)
                old = None
            shelf.concern(old, new, now)

    def forget(self, resource: Resource, key: Key, uid: str, now: float) -> None:
        shelf = self._shelf(resource, key)
        if shelf and (old := shelf.store.remove(key, uid)):
            shelf.concern(old, None, now)

    def known_uid(self, resource: Resource, key: Key) -> str | None:
        shelf = self._shelf(resource, key)
        record = shelf.store.get(key) if shelf else None
        return record.meta.uid if record else None

    def sweep(self, resource: Resource, uids: Collection[str], version: int, now: float) -> None:
        """Forget what a complete list taken at `version` lacks: a watch can miss a delete."""
        config_maps = (
            self._tables,
            self._reports,
            self._shards,
            self._documents,
            self._fabrics,
            self._others,
        )
        for shelf in config_maps if resource == resources.CONFIG_MAP else [self._shelves[resource]]:
            shelf.store.age_burials()
            for meta in [record.meta for record in shelf.store]:
                if meta.uid not in uids and meta.resource_version <= version:
                    self.forget(resource, meta.key, meta.uid, now)

    def bound(self, bind: Bind, now: float) -> None:
        """A Binding's reply has no pod in it, so its effect is assumed until the watch shows it."""
        pod = self._view.pods.get(bind.key)
        if pod and pod.uid == bind.uid and not pod.node:
            new = pod.bound_to(bind.node, bind.annotations)
            self._pod_changed(self._view.pods.put(new), new, now)

    def wrote(self, action: WriteTable) -> None:
        if action.text is None:
            self._view.table_files.pop(action.key, None)
        else:
            self._view.table_files[action.key] = action.stamp
        self._changes.jobs.add(action.key)

    def _shelf(self, resource: Resource, key: Key) -> _Shelf | None:
        if resource != resources.CONFIG_MAP:
            return self._shelves.get(resource)
        if key.name.startswith(names.RANK_TABLE_PREFIX):
            return self._tables
        if key.name.startswith(names.RESET_CONFIG_PREFIX) or key in _RECORDS:
            return self._documents
        if key.namespace == names.MINDX_NAMESPACE and clusterd.subject_of(key.name):
            return self._shards
        if key == names.SWITCH_MAP:
            return self._fabrics
        return self._reports if _reported_node(key) else self._others

    def _parse_pod(self, raw: Json, now: float) -> Pod:
        pod = Pod.parse(raw, now)
        if pod.group or pod.scheduler != self._view.settings.scheduler_name:
            return pod
        return pod.annotated({names.GROUP_NAME: pod.automatic_group})

    def _pod_changed(self, old: Pod | None, new: Pod | None, now: float) -> None:
        for pod in filter(None, (old, new)):
            self._wake_owner(pod.meta)
            if pod.group:
                self._changes.gangs.add(pod.group)
        if (old and old.node and old.is_live) != (new and new.node and new.is_live):
            self._wake_revisions(new or old)
        if old and old.occupies_node and not (new and new.occupies_node):
            self._view.pods.note_release(old, now)
        if _footprint(old) != _footprint(new):
            self._changes.room = self._changes.queues = True

    def _node_changed(self, old: Node | None, new: Node | None, now: float) -> None:
        if old == new:
            return
        liveness = self._view.liveness
        was_braking = liveness.braking
        if new:
            liveness.saw(new, now)
            self._changes.jobs.update(j.meta.key for j in self._view.jobs if j.waits_for_a_node)
            self._wake_node(new.name)
        elif old:
            liveness.deleted(old.name, now)
            self._view.pods.forget_node(old.name)
            self._view.forget_health(old.name)
            self._wake_node(old.name)
        if liveness.braking != was_braking:
            self._changes.gangs.update(group.meta.key for group in self._view.groups)

    def _report_changed(self, old: Report | None, new: Report | None, now: float) -> None:
        for each in filter(None, (old, new)):
            self._view.forget_health(_reported_node(each.meta.key))
        was_stale = old and now - old.written_at > self._view.settings.health_stale_seconds
        if (old != new or was_stale) and (report := new or old):
            self._wake_node(_reported_node(report.meta.key))
        # Each device report has a new time in it, which ClusterD passes on.
        if new and (old != new or new.meta.namespace == names.DEVICE_INFO_NAMESPACE):
            self._view.clusterd.report_changed(_reported_node(new.meta.key), new)

    def _shard_changed(self, old: Shard | None, new: Shard | None, now: float) -> None:
        self._view.forget_health()
        before, after = (shard.entries if shard else {} for shard in (old, new))
        nodes = {node for node in {*before, *after} if before.get(node) != after.get(node)}
        nodes |= self._view.clusterd.wrote(new) if new else set()
        self._review_clusterd(now)
        for node in nodes:
            self._wake_node(node)

    def _job_changed(self, old: records.Job | None, new: records.Job | None, _: float) -> None:
        for job in filter(None, (old, new)):
            self._changes.jobs.add(job.meta.key)
            if not (old and new):
                self._changes.gangs.add(job.group)
        self._changes.room |= _is_active(old) and not _is_active(new)
        if old and new and old.status.start_time != new.status.start_time:
            # Failure windows count from it.
            self._changes.gangs.add(new.group)
        if old and not new:
            self._workload_left(old.meta.key)

    def _workload_left(self, workload: Key) -> None:
        self._changes.jobs.add(workload)
        self._changes.gangs.update(self._view.groups_of_workload(workload))
        if self._view.settings.rank_table_directory:
            # It may have a file from before we started, which the job loop should remove.
            self._view.table_files.setdefault(workload, Stamp("", -1))

    def _pod_group_changed(self, old: Any, new: Any, now: float) -> None:
        self._group_changed(old, new, now)
        self._changes.queues = True
        self._changes.room |= _wishes(old) != _wishes(new)

    def _gang_changed(self, old: Any, new: Any, now: float) -> None:
        self._group_changed(old, new, now)
        if _stake(old) != _stake(new):
            self._changes.room = self._changes.queues = True
        if new and new.status.reclaim:
            self._changes.gangs.update(victim.gang for victim in new.status.reclaim.victims)
        if not new and old.status.workload:
            self._workload_left(Key(old.meta.namespace, old.status.workload))

    def _group_changed(self, old: Any, new: Any, now: float) -> None:
        self._owned_changed(old, new, now)
        self._changes.gangs.add((new or old).meta.key)
        self._view.rosters.pop((new or old).meta.key, None)
        self._changes.records = True

    def _set_changed(self, old: Any, new: Any, _: float) -> None:
        view, one = self._view, new or old
        self._wake_guests(each.group for each in (one, *view.replica_sets.revisions_of(one)))
        if one.one_at_a_time and (old and old.replicas) != (new and new.replicas):
            # Its pods may name a group of their own.
            owned = (pod for pod in view.pods if pod.meta.controlled_by(one.meta.uid))
            self._wake_guests(pod.group for pod in owned if pod.group)

    def _wake_guests(self, groups: Iterable[Key]) -> None:
        for key in groups:
            self._view.rosters.pop(key, None)
            if self._view.groups.get(key) or self._view.pods.of_group(key):
                self._changes.gangs.add(key)

    def _budget_changed(self, old: Any, new: Any, _: float) -> None:
        self._changes.room |= self._view.settings.preemption

    def _queue_changed(self, old: Any, new: Any, _: float) -> None:
        self._changes.queues = True
        before, after = (each and (each.spec, each.rules, each.state) for each in (old, new))
        self._changes.room |= before != after

    def _owned_changed(self, old: Any, new: Any, _: float) -> None:
        self._wake_owner((new or old).meta)

    def _table_changed(self, old: Any, new: Any, _: float) -> None:
        self._wake_named_job((new or old).meta.key, names.RANK_TABLE_PREFIX)

    def _document_changed(self, old: Any, new: Any, _: float) -> None:
        key = (new or old).meta.key
        self._changes.records |= key in _RECORDS
        self._wake_named_job(key, names.RESET_CONFIG_PREFIX)

    def _other_changed(self, old: Any, new: Any, _: float) -> None:
        self._changes.room |= (old.data if old else {}) != (new.data if new else {})

    def _wake_named_job(self, key: Key, prefix: str) -> None:
        workload = Key(key.namespace, key.name.removeprefix(prefix))
        if job := self._view.jobs.get(workload):
            self._changes.jobs.add(job.meta.key)
            self._changes.gangs.add(job.group)
        else:
            self._changes.gangs.update(self._view.groups_of_workload(workload))

    def _rules_changed(self, old: Any, new: Any, _: float) -> None:
        self._changes.room = True
        self._changes.records |= isinstance(new or old, records.Namespace | Fabric)

    def _wake_owner(self, meta: ObjectMeta) -> None:
        if job := owning_job(meta):
            self._changes.jobs.add(job)
        # Or it has the name `<job>-<role>-<index>`, and is in that job's way.
        elif self._view.jobs.get(namesake := Key(meta.namespace, meta.name.rsplit("-", 2)[0])):
            self._changes.jobs.add(namesake)

    def _wake_revisions(self, pod: Pod | None) -> None:
        """A Deployment's revisions start one pod at a time only while another has pods."""
        if pod and (own := self._view.set_behind(pod.meta.namespace, pod.meta.controller)):
            self._wake_guests(each.group for each in self._view.replica_sets.revisions_of(own))

    def _wake_node(self, node: str) -> None:
        self._changes.nodes.add(node)
        self._changes.gangs.update(pod.group for pod in self._view.pods.on_node(node) if pod.group)
        self._changes.room = self._changes.queues = True


def _timeless(parse: Callable[[Json], Any]) -> Callable[[Json, float], Any]:
    return lambda raw, _: parse(raw)


def _footprint(pod: Pod | None) -> object:
    """All that other pods' placement can depend on."""
    if pod and pod.occupies_node:
        passing = pod.awaits_device_plugin, pod.meta.terminating
        return pod.demand, pod.chips, pod.slice, pod.meta.labels, passing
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


def _reported_node(key: Key) -> str:
    """A report counts only under its exact namespace and name, so tenants cannot forge one."""
    prefix = {
        names.DEVICE_INFO_NAMESPACE: names.DEVICE_INFO_PREFIX,
        names.MINDX_NAMESPACE: names.NODE_INFO_PREFIX,
    }.get(key.namespace)
    return key.name.removeprefix(prefix) if prefix and key.name.startswith(prefix) else ""


def _parse_report(raw: Json, now: float) -> Report:
    meta = records.meta_of(raw)
    from_plugin = meta.namespace == names.DEVICE_INFO_NAMESPACE
    read = read_device_report if from_plugin else read_node_report
    return read(meta, raw.get("data") or {}, _written_at(raw, now))


def _parse_scaling_rule(raw: Json, _: float) -> records.Document:
    """A rule's ConfigMap can have any name, so every other one is kept, without its data."""
    text = (raw.get("data") or {}).get(names.SCALING_RULE_KEY)
    meta = records.meta_of(raw).model_copy(update={"labels": {}, "annotations": {}})
    return records.Document(meta, {} if text is None else {names.SCALING_RULE_KEY: text})


def _parse_shard(raw: Json, now: float) -> Shard:
    return clusterd.read_shard(records.meta_of(raw), raw.get("data") or {}, _written_at(raw, now))


def _written_at(raw: Json, now: float) -> float:
    """When the data last changed, by the API server's clock. The node's own is not trusted."""
    writers = raw["metadata"].get("managedFields", ())
    times = (
        parse_time(each.get("time")) for each in writers if "f:data" in each.get("fieldsV1", ())
    )
    return max((time for time in times if isinstance(time, float)), default=now)
