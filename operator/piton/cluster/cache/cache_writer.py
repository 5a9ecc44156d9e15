"""Puts raw objects into the view."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from piton.api import names, resources
from piton.api.base import Json, Key, key_of, parse_time
from piton.api.core import NodeLease
from piton.api.resources import Resource
from piton.cluster.actions import Bind, WriteTable
from piton.cluster.cache.changes import RECORDS, Changes, ChangeTracker, reported_node
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.health import clusterd
from piton.cluster.health.clusterd import Shard
from piton.cluster.health.isolation import Isolation
from piton.cluster.health.reports import Report, read_device_report, read_node_report
from piton.cluster.objects import records
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.pod_sets import PodSet
from piton.cluster.objects.queue import Queue
from piton.cluster.objects.quotas import Quota
from piton.cluster.objects.silent_stops import told_by
from piton.cluster.objects.store import Store
from piton.cluster.objects.switch_topology import SwitchTopology

# Before this release, the time in managedFields stays the same when a writer changes only values.
_FIRST_WITH_WRITE_TIMES = (1, 25)


class _Shelf(NamedTuple):
    store: Store[Any]
    parse: Callable[[Json, float], Any]
    concern: Callable[[Any, Any, float], None]


class CacheWriter:
    def __init__(
        self, cache: ClusterCache, release: tuple[int, ...] = _FIRST_WITH_WRITE_TIMES
    ) -> None:
        """`release` is that of Kubernetes."""
        self._cache = cache
        self.has_write_times = release >= _FIRST_WITH_WRITE_TIMES
        self._tracker = tracker = ChangeTracker(cache)
        self._tables = _Shelf(cache.tables, _timeless(records.Table.parse), tracker.table_changed)
        self._reports = _Shelf(cache.reports, _parse_report, tracker.report_changed)
        self._shards = _Shelf(cache.clusterd, _parse_shard, tracker.shard_changed)
        self._isolations = _Shelf(
            cache.isolations, _timeless(Isolation.parse), tracker.isolation_changed
        )
        self._documents = _Shelf(
            cache.documents, _timeless(records.SharedConfigMap.parse), tracker.document_changed
        )
        self._switch_topologies = _Shelf(
            cache.switch_topologies, _timeless(SwitchTopology.parse), tracker.rules_changed
        )
        self._others = _Shelf(cache.scaling_rules, _parse_scaling_rule, tracker.other_changed)
        self._config_maps = (
            self._tables,
            self._reports,
            self._shards,
            self._isolations,
            self._documents,
            self._switch_topologies,
            self._others,
        )
        self._shelves = {
            resources.POD: _Shelf(cache.pods, self._parse_pod, tracker.pod_changed),
            resources.NODE: _Shelf(cache.nodes, _timeless(Node.parse), tracker.node_changed),
        }
        for resource, store, parse, concern in (
            (resources.ASCEND_JOB, cache.jobs, records.Job.parse, tracker.job_changed),
            (resources.POD_GROUP, cache.groups, records.Group.parse, tracker.pod_group_changed),
            (resources.GANG, cache.gangs, records.Gang.parse, tracker.gang_changed),
            (resources.SERVICE, cache.services, records.Service.parse, tracker.service_changed),
            (resources.RESOURCE_QUOTA, cache.quotas, Quota.parse, tracker.quota_changed),
            (resources.QUEUE, cache.queues, Queue.parse, tracker.queue_changed),
            (resources.REPLICA_SET, cache.replica_sets, PodSet.parse, tracker.set_changed),
            (resources.STATEFUL_SET, cache.stateful_sets, PodSet.parse, tracker.set_changed),
            (
                resources.DISRUPTION_BUDGET,
                cache.disruption_budgets,
                records.DisruptionBudget.parse,
                tracker.budget_changed,
            ),
            (resources.NAMESPACE, cache.namespaces, records.Namespace.parse, tracker.rules_changed),
            (
                resources.PRIORITY_CLASS,
                cache.priority_classes,
                records.PriorityClass.parse,
                tracker.rules_changed,
            ),
        ):
            self._shelves[resource] = _Shelf(store, _timeless(parse), concern)
        for resource, (kept, read) in cache.storage.shelves.items():
            self._shelves[resource] = _Shelf(kept, _timeless(read), tracker.rules_changed)

    def take_changes(self) -> Changes:
        return self._tracker.take_changes()

    def tick(self, now: float) -> None:
        self._tracker.tick(now)

    def observe(self, resource: Resource, raw: Json, now: float) -> None:
        meta, key = raw["metadata"], key_of(raw)
        shelf = self._shelf(resource, key)
        if shelf and shelf.store.is_news(key, meta["uid"], int(meta["resourceVersion"])):
            self._put(shelf, self._parse(shelf, raw, now), now)

    def renew_report(self, raw: Json, now: float) -> bool:
        """Take in a ConfigMap only if it repeats a node's last report, and say whether it does."""
        meta, key = raw["metadata"], key_of(raw)
        old = self._cache.reports.get(key)
        if not old or not self._cache.reports.is_news(
            key, meta["uid"], int(meta["resourceVersion"])
        ):
            return False
        if repeats := (new := self._parse(self._reports, raw, now)) == old:
            self._put(self._reports, new, now)
        return bool(repeats)

    def _parse(self, shelf: _Shelf, raw: Json, now: float) -> Any:
        if not self.has_write_times:
            # Its age then counts from when we first saw this version.
            raw["metadata"].pop("managedFields", None)
        return shelf.parse(raw, now)

    def _put(self, shelf: _Shelf, record: Any, now: float) -> None:
        old, new = shelf.store.put(record), shelf.store.get(record.meta.key)
        if old and old.meta.uid != record.meta.uid:
            shelf.concern(old, None, now)
            old = None
        shelf.concern(old, new, now)

    def forget(self, resource: Resource, key: Key, uid: str, now: float) -> None:
        shelf = self._shelf(resource, key)
        if shelf and (old := shelf.store.remove(key, uid)):
            shelf.concern(old, None, now)

    @contextmanager
    def without(self, resource: Resource, key: Key, now: float) -> Iterator[None]:
        """As if it had been deleted, for a decision that nothing acts on."""
        shelf = self._shelves[resource]
        if record := shelf.store.get(key):
            self.forget(resource, key, record.meta.uid, now)
        try:
            yield
        finally:
            if record:
                self._put(shelf, record, now)

    def known_uid(self, resource: Resource, key: Key) -> str | None:
        shelf = self._shelf(resource, key)
        record = shelf.store.get(key) if shelf else None
        return record.meta.uid if record else None

    def sweep(self, resource: Resource, uids: Collection[str], version: int, now: float) -> None:
        """Forget what a complete list taken at `version` lacks: a watch can miss a delete."""
        for shelf in (
            self._config_maps if resource == resources.CONFIG_MAP else [self._shelves[resource]]
        ):
            for meta in [record.meta for record in shelf.store]:
                if meta.uid not in uids and meta.resource_version <= version:
                    self.forget(resource, meta.key, meta.uid, now)

    def age_burials(self) -> None:
        for shelf in (*self._config_maps, *self._shelves.values()):
            shelf.store.age_burials()

    def observe_lease(self, name: str, raw: Json, now: float) -> bool:
        """Return whether it earned the node a reprieve."""
        node, lease = self._cache.nodes.named(name), NodeLease.model_validate(raw.get("spec", {}))
        if not node or not self._cache.liveness.saw_lease(node, lease, now):
            return False
        self._tracker.wake_gangs_on(name)
        return True

    def observe_event(self, event: Json, now: float) -> None:
        """It may say that a pod which seemed to have succeeded was stopped."""
        pods, subject = self._cache.pods, event["involvedObject"]
        if not (ending := told_by(event, pods.successes.get(subject.get("uid"), ()))):
            return
        del pods.successes[subject["uid"]]
        pod = pods.get(Key(event["metadata"]["namespace"], subject.get("name", "")))
        if pod and pod.uid == subject["uid"]:
            new = replace(pod, ending=ending, failed_at=now)
            self._tracker.pod_changed(pods.put(new), new, now)

    def bound(self, bind: Bind, now: float) -> None:
        """A Binding's reply has no pod in it, so its effect is assumed until the watch shows it."""
        pod = self._cache.pods.get(bind.key)
        if pod and pod.uid == bind.uid and not pod.node:
            new = pod.bound_to(bind.node, bind.annotations)
            self._tracker.pod_changed(self._cache.pods.put(new), new, now)

    def wrote(self, action: WriteTable) -> None:
        if action.text is None:
            self._cache.table_files.pop(action.key, None)
        else:
            self._cache.table_files[action.key] = action.stamp
        self._tracker.file_written(action.key)

    def _shelf(self, resource: Resource, key: Key) -> _Shelf | None:
        if resource != resources.CONFIG_MAP:
            return self._shelves.get(resource)
        if key.name.startswith(names.RANK_TABLE_PREFIX):
            return self._tables
        if key.name.startswith(names.RESET_CONFIG_PREFIX) or key in RECORDS:
            return self._documents
        if key.namespace == names.MINDX_NAMESPACE and clusterd.subject_of(key.name):
            return self._shards
        if key == names.ISOLATED_CHIPS:
            return self._isolations
        if key == names.SWITCH_MAP:
            return self._switch_topologies
        return self._reports if reported_node(key) else self._others

    def _parse_pod(self, raw: Json, now: float) -> Pod:
        pod = Pod.parse(raw, now)
        if pod.group or pod.scheduler != self._cache.settings.scheduler_name:
            return pod
        return pod.annotated({names.GROUP_NAME: pod.automatic_group})


def _timeless(parse: Callable[[Json], Any]) -> Callable[[Json, float], Any]:
    return lambda raw, _: parse(raw)


def _parse_report(raw: Json, now: float) -> Report:
    meta = records.meta_of(raw)
    from_plugin = meta.namespace == names.DEVICE_INFO_NAMESPACE
    read = read_device_report if from_plugin else read_node_report
    return read(meta, raw.get("data") or {}, _written_at(raw, now))


def _parse_scaling_rule(raw: Json, _: float) -> records.SharedConfigMap:
    """A rule's ConfigMap can have any name, so every other one is kept, without its data."""
    text = (raw.get("data") or {}).get(names.SCALING_RULE_KEY)
    meta = records.meta_of(raw).changed(labels={}, annotations={})
    return records.SharedConfigMap(meta, {} if text is None else {names.SCALING_RULE_KEY: text})


def _parse_shard(raw: Json, now: float) -> Shard:
    return clusterd.read_shard(records.meta_of(raw), raw.get("data") or {}, _written_at(raw, now))


def _written_at(raw: Json, now: float) -> float:
    """When the data last changed, by the API server's clock. The node's own is not trusted."""
    writers = raw["metadata"].get("managedFields", ())
    times = (
        parse_time(each.get("time")) for each in writers if "f:data" in each.get("fieldsV1", ())
    )
    return max((time for time in times if isinstance(time, float)), default=now)
