"""Everything that Piton knows about the cluster. Decisions read it; `CacheWriter` writes it."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from piton.api import names
from piton.api.base import Key, ObjectMeta, OwnerReference
from piton.api.gang import GangStatus
from piton.api.quantity import Tally
from piton.api.resources import BATCH_JOB, REPLICA_SET, STATEFUL_SET
from piton.api.settings import Settings
from piton.cluster.actions import Plan, Refusal, TableStamp
from piton.cluster.cache.departures import Departures
from piton.cluster.cache.epochs import Epochs
from piton.cluster.cache.gang_index import GangIndex
from piton.cluster.cache.memo import Memos
from piton.cluster.cache.pod_index import PodIndex
from piton.cluster.cache.recent_use import RecentUse
from piton.cluster.cache.vacancies import Vacancies
from piton.cluster.health.assessment import Health, assess, combined, expiries, with_quarantine
from piton.cluster.health.clusterd import ClusterD, Relayed
from piton.cluster.health.clusterd_lag import hiding_seconds
from piton.cluster.health.conditions import NodeConditions
from piton.cluster.health.isolation import Isolation
from piton.cluster.health.liveness import Liveness
from piton.cluster.health.reports import Report
from piton.cluster.health.standing import with_standing
from piton.cluster.objects import records
from piton.cluster.objects.hyper_nodes import HyperNode, HyperTree
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.pod_sets import BatchJob, PodSet, PodSets
from piton.cluster.objects.progress_report import ProgressReport
from piton.cluster.objects.queue import Rules
from piton.cluster.objects.queue_tree import QueueTree
from piton.cluster.objects.quotas import Quotas
from piton.cluster.objects.records import Group, Job, SharedConfigMap, Table
from piton.cluster.objects.storage import Storage
from piton.cluster.objects.store import Store
from piton.cluster.objects.switch_topology import SwitchTopology


class _CachedHealth(NamedTuple):
    node: Node
    clusterd_alive: bool
    since: float
    until: float
    health: Health


class ClusterCache:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.nodes: Store[Node] = Store()
        self.reports: Store[Report] = Store()
        self.clusterd = ClusterD(self.reports_of, self._hiding_seconds_on)
        self.isolations: Store[Isolation] = Store()
        self.liveness = Liveness(settings.node_lost_seconds)
        self.conditions = NodeConditions(settings)
        self.pods = PodIndex()
        self.jobs: Store[Job] = Store()
        self.groups: Store[Group] = Store()
        self.gangs = GangIndex()
        self.queues = QueueTree()
        self.services: Store[records.Service] = Store()
        self.tables: Store[Table] = Store()
        self.shared_config_maps: Store[SharedConfigMap] = Store()
        self.scaling_rules: Store[SharedConfigMap] = Store()
        self.check_templates: Store[SharedConfigMap] = Store()
        self.switch_topologies: Store[SwitchTopology] = Store()
        self.unread: dict[Key, ObjectMeta] = {}
        """The ConfigMaps whose newest version we have heard of and not read. See `unread.py`."""
        self.table_files: dict[Key, TableStamp] = {}
        """By job: the rank table file that we last wrote."""
        self.priority_classes: Store[records.PriorityClass] = Store()
        self.namespaces: Store[records.Namespace] = Store()
        self.quotas = Quotas()
        self.replica_sets, self.stateful_sets = PodSets(), PodSets()
        self.batch_jobs: Store[BatchJob] = Store()
        self.hyper_nodes: Store[HyperNode] = Store()
        self.vacancies = Vacancies(self.pods)
        self.disruption_budgets: Store[records.DisruptionBudget] = Store()
        self.epochs = Epochs(settings)
        self.recent_use = RecentUse(settings)
        self.departures = Departures()
        self.storage = Storage()
        self._health: dict[str, _CachedHealth] = {}
        self.by_group = Memos()
        """A group's entries are dropped when its PodGroup, Gang or owner changes."""
        self.by_job = Memos()
        """A job's entries are dropped when it ends."""
        self.of_occupancy = Memos()
        """All entries are dropped when a node, a Queue or a pod on a node changes."""
        self.in_flight: dict[Key, Plan] = {}
        """Gang plans that are being carried out."""
        self.refusals: dict[Key, Refusal] = {}
        """Why the last plan of a job, or of a gang, stopped."""
        self.progress: dict[Key, ProgressReport] = {}
        """By gang."""

    def our_nodes(self) -> list[Node]:
        """The nodes that Piton may place pods on. Another scheduler may have the rest."""
        return list(filter(self.is_ours, self.nodes) if self.settings.node_selector else self.nodes)

    def is_ours(self, node: Node) -> bool:
        return self.settings.node_selector.items() <= node.labels.items()

    def should_run(self, key: Key) -> bool:
        group = self.groups.get(key)
        if not group or not group.job:
            return bool(group and not group.meta.terminating)
        job = self.jobs.get(group.job)
        return bool(job and not job.finished and not job.meta.terminating)

    def pods_of(self, job: Job) -> list[Pod]:
        named, uid = self.pods.of_group(job.group).values(), job.meta.uid
        return [pod for pod in named if pod.controller_uid == uid]

    def rules_of(self, group: Group) -> Rules:
        """The rules of the group's Queue, or the defaults if that has been deleted."""
        queue = self.queues.named(group.queue)
        return queue.rules if queue else Rules()

    def pod_set_of(self, namespace: str, owner: OwnerReference | None) -> PodSet | None:
        stores = {REPLICA_SET.kind: self.replica_sets, STATEFUL_SET.kind: self.stateful_sets}
        if not owner or owner.kind not in stores:
            return None
        found = stores[owner.kind].get(Key(namespace, owner.name))
        return found if found and found.meta.uid == owner.uid else None

    def batch_job_of(self, namespace: str, owner: OwnerReference | None) -> BatchJob | None:
        is_job = owner and owner.kind == BATCH_JOB.kind
        found = self.batch_jobs.get(Key(namespace, owner.name)) if owner and is_job else None
        return found if found and owner and found.meta.uid == owner.uid else None

    @cached_property
    def hyper_tree(self) -> HyperTree:
        return HyperTree(list(self.hyper_nodes), {node.name: node.labels for node in self.nodes})

    def forget_hyper_tree(self) -> None:
        vars(self).pop("hyper_tree", None)

    def groups_of_workload(self, workload: Key) -> list[Key]:
        """The PodGroups of an external workload. A Deployment has one for each revision."""
        named = (gang.meta.key for gang in self.gangs if gang.status.workload == workload.name)
        return [key for key in named if key.namespace == workload.namespace]

    def health(self, node: Node, now: float) -> Health:
        """Cached until the node or its reports change, or a report expires."""
        known = self._health.get(node.name)
        alive = self.clusterd.alive(now)
        is_fresh = known and known.node is node and known.since <= now < known.until
        if known and is_fresh and known.clusterd_alive == alive:
            return known.health
        times = self.report_expiry_times(node.name, now)
        until = min((at for at in times if at >= now), default=math.inf)
        health = self._assess(node, now)
        self._health[node.name] = _CachedHealth(node, alive, now, until, health)
        return health

    def report_expiry_times(self, node: str, now: float) -> Iterator[float]:
        """The times at which the node's health may change with no new report."""
        reports = (*self.reports_of(node), *(self.relayed(node, now) or ()))
        yield from expiries(filter(None, reports), self.settings.health_stale_seconds)
        if known := self.nodes.named(node):
            yield from (each.time + self.settings.suspect_window_seconds for each in known.record)

    def forget_health(self, node: str) -> None:
        self._health.pop(node, None)

    def _assess(self, node: Node, now: float) -> Health:
        plugin, noded = self.reports_of(node.name)
        stale = self.settings.health_stale_seconds
        health = assess(node, plugin, noded, now, stale)
        if relayed := self.relayed(node.name, now):
            theirs = assess(node, relayed.plugin, relayed.noded, now, stale)
            if plugin and relayed.plugin:
                theirs = combined(health, theirs, behind=self.clusterd.is_behind(node.name))
            health = theirs
        elif isolation := self.isolations.get(names.ISOLATED_CHIPS):
            health = isolation.applied_to(health, node)
        health = with_standing(self.conditions.applied_to(health, node), node, self.settings, now)
        return with_quarantine(health, node, automatic=self.quarantines(now))

    def quarantines(self, now: float) -> bool:
        """The automatic quarantine is off while ClusterD is alive, as that isolates chips too."""
        return self.settings.quarantine_faults > 0 and not self.clusterd.alive(now)

    def relayed(self, node: str, now: float) -> Relayed | None:
        """ClusterD's version of the node's reports, or None if only the node's own count."""
        if self.settings.use_cluster_info_manager == "false":
            return None
        if self.settings.use_cluster_info_manager == "true":
            return self.clusterd.relayed(node)
        relayed = self.clusterd.relayed(node) if self.clusterd.alive(now) else None
        return relayed if relayed and relayed.plugin else None

    def _hiding_seconds_on(self, node: str) -> int:
        groups = (self.groups.get(pod.group) for pod in self.pods.usage(node).pods if pod.group)
        annotations = (group.meta.annotations for group in groups if group)
        return max(map(hiding_seconds, ({}, *annotations)))

    def reports_of(self, node: str) -> tuple[Report | None, Report | None]:
        """The device plugin's report and NodeD's."""
        return (
            self.reports.get(Key(names.DEVICE_INFO_NAMESPACE, names.DEVICE_INFO_PREFIX + node)),
            self.reports.get(Key(names.MINDX_NAMESPACE, names.NODE_INFO_PREFIX + node)),
        )

    def gang_status(self, group: Key) -> GangStatus | None:
        """The Gang as stored, or as it is about to be."""
        plan, gang = self.in_flight.get(group), self.gangs.get(group)
        if plan and plan.gang:
            return plan.gang
        return gang.status if gang else None

    def chips_held(self) -> Tally[tuple[str, str]]:
        """By queue and resource."""
        held = Tally[tuple[str, str]]()
        for key in filter(self.should_run, self.gangs.active):
            group, gang = self.groups.get(key), self.gangs.get(key)
            for seat in gang.status.seats if gang else ():
                if group and not seat.succeeded and (node := self.nodes.named(seat.node)):
                    held[group.queue, node.family.resource] += seat.amount
        return held

    def table_of(self, job: Key) -> Table | None:
        return self.tables.get(table_key(job))


def table_key(job: Key) -> Key:
    return Key(job.namespace, names.RANK_TABLE_PREFIX + job.name)
