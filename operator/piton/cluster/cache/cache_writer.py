"""Parses raw objects into the cache, and tells the `ChangeTracker` of each change."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Generic, Literal, NamedTuple, cast

from piton.api import names, resources
from piton.api.base import Json, Key, ObjectMeta, key_of
from piton.api.core import NodeLease
from piton.api.resources import Resource
from piton.cluster.actions import Bind, WriteTable
from piton.cluster.cache.changes import MINDCLUSTER_RECORDS, Changes, ChangeTracker, reported_node
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.unread import scaling_rule_of
from piton.cluster.health import clusterd
from piton.cluster.health.isolation import Isolation
from piton.cluster.health.reports import Report, read_device_report, read_node_report
from piton.cluster.objects import records
from piton.cluster.objects.hyper_nodes import HyperNode
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.pod_sets import BatchJob, PodSet
from piton.cluster.objects.progress_report import ProgressReport
from piton.cluster.objects.queue import Queue
from piton.cluster.objects.quotas import Quota
from piton.cluster.objects.silent_stops import ending_from_event
from piton.cluster.objects.storage import CsiNode, StorageClass, Volume, VolumeClaim
from piton.cluster.objects.store import R, Record, Store
from piton.cluster.objects.switch_topology import SwitchTopology
from piton.cluster.objects.write_times import last_write

# Before this release, the time in managedFields stays the same when a writer changes only values.
_FIRST_WITH_WRITE_TIMES = (1, 25)

_OnChange = Callable[[R | None, R | None, float], None]
_ConfigMapKind = Literal[
    "table", "report", "shard", "isolation", "shared", "switches", "check", "other"
]


class _Route(NamedTuple, Generic[R]):
    """For one kind of object: where it is stored, how it is parsed, and who hears of a change."""

    store: Store[R]
    parse: Callable[[Json, float], R]
    on_change: _OnChange[R]


def _timed_route(
    store: Store[R], parse: Callable[[Json, float], R], on_change: _OnChange[R]
) -> _Route[Record]:
    # mypy has checked that the three agree, and a route is only given its own records.
    return cast("_Route[Record]", _Route(store, parse, on_change))


def _route(store: Store[R], parse: Callable[[Json], R], on_change: _OnChange[R]) -> _Route[Record]:
    return _timed_route(store, lambda raw, _: parse(raw), on_change)


class CacheWriter:
    def __init__(
        self, cache: ClusterCache, release: tuple[int, ...] = _FIRST_WITH_WRITE_TIMES
    ) -> None:
        """`release` is the version of Kubernetes."""
        self._cache = cache
        self.has_write_times = release >= _FIRST_WITH_WRITE_TIMES
        self._tracker = tracker = ChangeTracker(cache)
        self._check_template = cache.settings.check_template
        self._with_unread_rule: set[Key] = set()
        self._config_maps: dict[_ConfigMapKind, _Route[Record]] = {
            "table": _route(cache.tables, records.Table.parse, tracker.on_table),
            "report": _timed_route(cache.reports, _parse_report, tracker.on_report),
            "shard": _timed_route(cache.clusterd, _parse_shard, tracker.on_shard),
            "isolation": _route(cache.isolations, Isolation.parse, tracker.on_isolation),
            "shared": _route(
                cache.shared_config_maps,
                records.SharedConfigMap.parse,
                tracker.on_shared_config_map,
            ),
            "switches": _route(cache.switch_topologies, SwitchTopology.parse, tracker.on_rules),
            "check": _route(
                cache.check_templates, records.SharedConfigMap.parse, tracker.on_check_template
            ),
            "other": _route(cache.scaling_rules, _parse_scaling_rule, tracker.on_scaling_rule),
        }
        storage = cache.storage
        self._routes = {
            resources.POD: _timed_route(cache.pods, self._parse_pod, tracker.on_pod),
            resources.NODE: _route(cache.nodes, Node.parse, self._on_node),
            resources.ASCEND_JOB: _route(cache.jobs, self._parse_job, tracker.on_job),
            resources.POD_GROUP: _route(cache.groups, self._parse_group, tracker.on_pod_group),
            resources.GANG: _route(cache.gangs, records.Gang.parse, tracker.on_gang),
            resources.SERVICE: _route(cache.services, records.Service.parse, tracker.on_service),
            resources.RESOURCE_QUOTA: _route(cache.quotas, Quota.parse, tracker.on_quota),
            resources.QUEUE: _route(cache.queues, Queue.parse, tracker.on_queue),
            resources.REPLICA_SET: _route(cache.replica_sets, PodSet.parse, tracker.on_pod_set),
            resources.STATEFUL_SET: _route(cache.stateful_sets, PodSet.parse, tracker.on_pod_set),
            resources.BATCH_JOB: _route(cache.batch_jobs, BatchJob.parse, tracker.on_batch_job),
            resources.HYPER_NODE: _route(cache.hyper_nodes, HyperNode.parse, tracker.on_hyper_node),
            resources.DISRUPTION_BUDGET: _route(
                cache.disruption_budgets, records.DisruptionBudget.parse, tracker.on_budget
            ),
            resources.NAMESPACE: _route(
                cache.namespaces, records.Namespace.parse, tracker.on_rules
            ),
            resources.PRIORITY_CLASS: _route(
                cache.priority_classes, records.PriorityClass.parse, tracker.on_rules
            ),
            resources.VOLUME_CLAIM: _route(storage.claims, VolumeClaim.parse, tracker.on_rules),
            resources.VOLUME: _route(storage.volumes, Volume.parse, tracker.on_rules),
            resources.STORAGE_CLASS: _route(storage.classes, StorageClass.parse, tracker.on_rules),
            resources.CSI_NODE: _route(storage.csi_nodes, CsiNode.parse, tracker.on_rules),
        }

    def take_changes(self) -> Changes:
        changes = self._tracker.take_changes()
        changes.gangs |= self._with_unread_rule
        self._with_unread_rule.clear()
        return changes

    def tick(self, now: float) -> None:
        self._tracker.tick(now)
        if self._cache.recent_use.is_due(now):
            self._cache.recent_use.sample(self._cache.chips_held(), now)

    def observe(self, resource: Resource, raw: Json, now: float) -> None:
        key = key_of(raw)
        route = self._route_of(resource, key)
        if resource == resources.CONFIG_MAP and not self._has_heard_of_later(key, _version(raw)):
            self._cache.unread.pop(key, None)
        if route and _is_news(route, key, raw):
            self._put(route, self._parse(route, raw, now), now)

    def hear_of(self, raw: Json, now: float) -> None:
        """Note a ConfigMap's version without its content, and wake the gangs that may read it."""
        if not self.is_news(resources.CONFIG_MAP, raw):
            return
        key, uid = key_of(raw), raw["metadata"]["uid"]
        route = self._config_maps[kind := self._kind_of(key)]
        if (old := route.store.get(key)) and old.meta.uid != uid:
            self.forget(resources.CONFIG_MAP, key, old.meta.uid, now)
        meta = self._cache.unread[key] = ObjectMeta(
            name=key.name, namespace=key.namespace, uid=uid, resource_version=_version(raw)
        )
        if kind == "other":
            readers = (group for group in self._cache.groups if scaling_rule_of(group) == key)
            self._with_unread_rule.update(group.meta.key for group in readers)
        else:
            route.on_change(None, records.SharedConfigMap(meta, {}), now)

    def is_news(self, resource: Resource, raw: Json) -> bool:
        """Whether the cache has neither stored this version nor heard of it."""
        key = key_of(raw)
        if resource == resources.CONFIG_MAP and self._has_heard_of_later(key, _version(raw) - 1):
            return False
        return bool((route := self._route_of(resource, key)) and _is_news(route, key, raw))

    def _has_heard_of_later(self, key: Key, version: int) -> bool:
        return bool((meta := self._cache.unread.get(key)) and meta.resource_version > version)

    def renew(self, resource: Resource, raw: Json, now: float) -> bool:
        """Store a Node or its report only if it repeats the last one. Return whether it did."""
        is_report = resource == resources.CONFIG_MAP
        route, key = (
            self._config_maps["report"] if is_report else self._routes[resource],
            key_of(raw),
        )
        old = route.store.get(key)
        if not old or not _is_news(route, key, raw):
            return False
        new = self._parse(route, raw, now)
        if repeats := new == old:
            self._put(route, new, now)
        return repeats

    def _parse(self, route: _Route[R], raw: Json, now: float) -> R:
        if not self.has_write_times:
            # A report's age then counts from when we first saw this version.
            raw["metadata"].pop("managedFields", None)
        return route.parse(raw, now)

    def _put(self, route: _Route[R], record: R, now: float) -> None:
        old, new = route.store.put(record), route.store.get(record.meta.key)
        if old and old.meta.uid != record.meta.uid:
            route.on_change(old, None, now)
            old = None
        route.on_change(old, new, now)

    def _on_node(self, old: Node | None, new: Node | None, now: float) -> None:
        self._tracker.on_node(old, new, now)
        if new and (not old or old.inventory != new.inventory):
            for pod in [each for each in self._cache.pods.on_node(new.name) if each.occupies_node]:
                if (located := self._located(pod)) != pod:
                    self._tracker.on_pod(self._cache.pods.put(located), located, now)

    def _located(self, pod: Pod) -> Pod:
        """The pod with its node's ids, if it needs them. Either may be heard of first."""
        node = self._cache.nodes.named(pod.node) if pod.has_only_logic_ids else None
        return replace(pod, physical_ids=node.physical_ids) if node else pod

    def forget(self, resource: Resource, key: Key, uid: str, now: float) -> None:
        route = self._route_of(resource, key)
        unread = self._cache.unread.get(key)
        if resource == resources.CONFIG_MAP and unread and unread.uid == uid:
            del self._cache.unread[key]
        if route and (old := route.store.remove(key, uid)):
            route.on_change(old, None, now)

    @contextmanager
    def without(self, resource: Resource, key: Key, now: float) -> Iterator[None]:
        """Hide an object as if it had been deleted, for a simulated decision."""
        route = self._routes[resource]
        if record := route.store.get(key):
            self.forget(resource, key, record.meta.uid, now)
        try:
            yield
        finally:
            if record:
                self._put(route, record, now)

    def known_uid(self, resource: Resource, key: Key) -> str | None:
        route = self._route_of(resource, key)
        record = route.store.get(key) if route else None
        return record.meta.uid if record else None

    def sweep(
        self,
        resource: Resource,
        uids: Collection[str],
        version: int,
        now: float,
        covers: Callable[[Key], bool] = lambda _: True,
    ) -> None:
        """Forget what a complete list taken at `version` lacks: a watch can miss a delete."""
        is_config_map = resource == resources.CONFIG_MAP
        routes = self._config_maps.values() if is_config_map else [self._routes[resource]]
        known = [record.meta for route in routes for record in route.store]
        for meta in (*known, *(self._cache.unread.values() if is_config_map else ())):
            if meta.uid not in uids and meta.resource_version <= version and covers(meta.key):
                self.forget(resource, meta.key, meta.uid, now)

    def expire_tombstones(self) -> None:
        for route in (*self._config_maps.values(), *self._routes.values()):
            route.store.expire_tombstones()

    def observe_lease(self, name: str, raw: Json, now: float) -> bool:
        """Return whether the Lease shows that a node which is marked silent is alive."""
        node, lease = self._cache.nodes.named(name), NodeLease.model_validate(raw.get("spec", {}))
        if not node or not self._cache.liveness.saw_lease(node, lease, now):
            return False
        self._tracker.wake_gangs_on(name)
        return True

    def observe_heartbeat(self, name: str, raw: Json, now: float) -> None:
        """`raw` is the node's Lease, or empty if that could not be read."""
        lease = NodeLease.model_validate(raw.get("spec", {}))
        self._cache.liveness.read_lease(name, lease.renew_time, now)
        self._tracker.wake_gangs_on(name)

    def observe_event(self, event: Json, now: float) -> None:
        """A kubelet's Event may show that a pod which seemed to have succeeded was stopped."""
        pods, subject = self._cache.pods, event["involvedObject"]
        if not (ending := ending_from_event(event, pods.successes.get(subject.get("uid"), ()))):
            return
        del pods.successes[subject["uid"]]
        pod = pods.get(Key(event["metadata"]["namespace"], subject.get("name", "")))
        if pod and pod.uid == subject["uid"]:
            new = replace(pod, ending=ending, failed_at=now)
            self._tracker.on_pod(pods.put(new), new, now)

    def bound(self, bind: Bind, now: float) -> None:
        """A Binding's reply has no pod in it, so its effect is assumed until the watch shows it."""
        pod = self._cache.pods.get(bind.key)
        if pod and pod.uid == bind.uid and not pod.node:
            new = self._located(pod.bound_to(bind.node, bind.annotations))
            self._tracker.on_pod(self._cache.pods.put(new), new, now)

    def wrote(self, action: WriteTable) -> None:
        if action.text is None:
            self._cache.table_files.pop(action.key, None)
        else:
            self._cache.table_files[action.key] = action.stamp
        self._tracker.wake_job(action.key)

    def observe_progress(self, gang: Key, report: ProgressReport | None) -> None:
        old = self._cache.progress.pop(gang, None)
        if report:
            self._cache.progress[gang] = report
            if report != old:
                self._tracker.wake_gang(gang, is_at_risk=report.progress.hang is not None)

    def _kind_of(self, key: Key) -> _ConfigMapKind:
        return "check" if key == self._check_template else _config_map_kind(key)

    def _route_of(self, resource: Resource, key: Key) -> _Route[Record] | None:
        if resource == resources.CONFIG_MAP:
            return self._config_maps[self._kind_of(key)]
        return self._routes.get(resource)

    def _parse_job(self, raw: Json) -> records.Job:
        """An unchanged spec is not kept twice: what was derived from the old one refers to it."""
        job = records.Job.parse(raw)
        old = self._cache.jobs.get(job.meta.key)
        return replace(job, spec=old.spec) if old and old.spec == job.spec else job

    def _parse_group(self, raw: Json) -> records.Group:
        group = records.Group.parse(raw)
        is_check = self._cache.settings.is_check(group.meta.namespace, group.meta.labels)
        return replace(group, is_check=True) if is_check else group

    def _parse_pod(self, raw: Json, now: float) -> Pod:
        pod = self._located(Pod.parse(raw, now))
        # Volcano's controller groups pods by their owner, which may split an instance.
        names_its_own = pod.group and pod.group.name != pod.group_of_owner
        if names_its_own or pod.scheduler != self._cache.settings.scheduler_name:
            return pod
        return pod.annotated({names.GROUP_NAME: pod.automatic_group})


def _is_news(route: _Route[R], key: Key, raw: Json) -> bool:
    return route.store.is_news(key, raw["metadata"]["uid"], _version(raw))


def _version(raw: Json) -> int:
    return int(raw["metadata"]["resourceVersion"])


def _config_map_kind(key: Key) -> _ConfigMapKind:
    if key.name.startswith(names.RANK_TABLE_PREFIX):
        return "table"
    if key.name.startswith(names.RESET_CONFIG_PREFIX) or key in MINDCLUSTER_RECORDS:
        return "shared"
    if key.namespace == names.MINDX_NAMESPACE and clusterd.subject_of(key.name):
        return "shard"
    if key == names.ISOLATED_CHIPS:
        return "isolation"
    if key == names.SWITCH_MAP:
        return "switches"
    return "report" if reported_node(key) else "other"


def _parse_report(raw: Json, now: float) -> Report:
    meta = records.meta_of(raw)
    from_plugin = meta.namespace == names.DEVICE_INFO_NAMESPACE
    read = read_device_report if from_plugin else read_node_report
    return read(meta, raw.get("data") or {}, _written_at(raw, now))


def _parse_scaling_rule(raw: Json) -> records.SharedConfigMap:
    """A scaling rule can have any name, so any other ConfigMap that was read keeps that key."""
    text = (raw.get("data") or {}).get(names.SCALING_RULE_KEY)
    meta = records.meta_of(raw).changed(labels={}, annotations={})
    return records.SharedConfigMap(meta, {} if text is None else {names.SCALING_RULE_KEY: text})


def _parse_shard(raw: Json, now: float) -> clusterd.Shard:
    return clusterd.read_shard(records.meta_of(raw), raw.get("data") or {}, _written_at(raw, now))


def _written_at(raw: Json, now: float) -> float:
    """When the data last changed, by the API server's clock. The node's own is not trusted."""
    at = last_write(raw, lambda each: "f:data" in each.get("fieldsV1", ()))
    return now if at is None else at
