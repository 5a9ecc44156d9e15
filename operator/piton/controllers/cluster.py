"""The loop for what belongs to no job: nodes, Queues, and MindCluster's records."""

from collections.abc import Iterator
from functools import partial

from piton.api.base import Key
from piton.api.gang import Notice
from piton.cluster.actions import Plan, staged
from piton.cluster.cache.changes import Changes
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.controllers.base import Controller
from piton.kube.writer import Writer
from piton.reconcile.cycle import Decision
from piton.reconcile.node import count_faults, node_warnings
from piton.reconcile.queue import queue_warnings, reconcile_queues
from piton.status.mindcluster_records import fault_node, reconcile_records

# No node has a namespace, so these keys are free.
_QUEUES, _RECORDS = Key("chore", "queues"), Key("chore", "records")
# Each chore covers the whole cluster, and nobody waits for it.
_CHORE_PERIOD_SECONDS, _CHORE_PERIOD_IN_A_JAM_SECONDS = 0.25, 2


class ClusterController(Controller):
    component = "cluster"

    def __init__(self, cache: ClusterCache, writer: Writer) -> None:
        super().__init__(cache, writer)
        self._said: dict[str, set[Notice]] = {}
        self._troubled: set[str] = set()
        self._said_of_queues: set[tuple[str, str]] = set()
        self._done_at: dict[Key, float] = {}

    def notice(self, changes: Changes) -> None:
        self.work.add_all(Key("", node) for node in changes.nodes)
        if changes.queues:
            self.work.add(_QUEUES)
        if changes.records:
            self.work.add(_RECORDS)

    def review_all(self) -> None:
        self.work.add(_QUEUES, _RECORDS, *(node.meta.key for node in self.cache.nodes))

    def decisions(self, keys: set[Key], now: float) -> Iterator[Decision]:
        for key in sorted(keys):
            yield key, partial(self._chore if key.namespace else self._look_at, key, now)

    def _look_at(self, key: Key, now: float) -> Plan:
        name, node = key.name, self.cache.nodes.get(key)
        troubled = node is not None and fault_node(self.cache, node, now) is not None
        if troubled or name in self._troubled:
            (self._troubled.add if troubled else self._troubled.discard)(name)
            self.work.add(_RECORDS)
        warnings, said = node_warnings(self.cache, name, now), self._said.pop(name, set())
        if warnings:
            self._said[name] = set(warnings)
        news = (event for notice, event in warnings.items() if notice not in said)
        return Plan(staged([*news, *count_faults(self.cache, name, now)]))

    def _chore(self, key: Key, now: float) -> Plan:
        is_jammed = self._writer.limiter.is_jammed
        period = _CHORE_PERIOD_IN_A_JAM_SECONDS if is_jammed else _CHORE_PERIOD_SECONDS
        if now < (due_at := self._done_at.get(key, 0) + period):
            return Plan(wake_at=due_at)
        self._done_at[key] = now
        if key == _RECORDS:
            return reconcile_records(self.cache, self._troubled, now)
        warnings, said = queue_warnings(self.cache, now), self._said_of_queues
        self._said_of_queues = set(warnings)
        news = (event for problem, event in warnings.items() if problem not in said)
        return Plan(staged(news) + reconcile_queues(self.cache, now).stages)
