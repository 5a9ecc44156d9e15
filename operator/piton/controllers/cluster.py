"""The controller for what belongs to no job: nodes, checks, Queues and MindCluster's records."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from piton.api.base import Key
from piton.api.gang import Notice
from piton.cluster.actions import Plan, staged
from piton.cluster.cache.changes import Changes
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.controllers.base import Controller
from piton.controllers.work_queue import Batch
from piton.kube.writer import Writer
from piton.reconcile.cycle import Decision
from piton.reconcile.hyper_nodes import hyper_node_warnings
from piton.reconcile.node import node_warnings, reconcile_node
from piton.reconcile.node_checks import reconcile_checks
from piton.reconcile.queue import queue_warnings, reconcile_queues
from piton.status.mindcluster_records import fault_node, reconcile_records

# No node has a namespace, so these keys cannot clash with a node's.
_QUEUES, _RECORDS, _CHECKS = (Key("chore", name) for name in ("queues", "records", "checks"))
# Each chore covers the whole cluster, and nobody waits for it.
_CHORE_PERIOD_SECONDS, _CHORE_PERIOD_IN_A_JAM_SECONDS = 0.25, 2


class ClusterController(Controller):
    component = "cluster"

    def __init__(self, cache: ClusterCache, writer: Writer) -> None:
        super().__init__(cache, writer)
        self._faulty_nodes: set[str] = set()
        self._node_warnings: dict[str, set[Notice]] = {}
        self._spec_warnings: set[tuple[str, str]] = set()
        self._due_at: dict[Key, float | None] = {}
        """By chore. None if it is done and not asked for again. Its first run is at once."""

    def notice(self, changes: Changes) -> None:
        self.work.add_all(Key("", node) for node in changes.nodes)
        if changes.queues:
            self.work.add(_QUEUES)
        if changes.records:
            self.work.add(_RECORDS)
        if changes.checks:
            self.work.add(_CHECKS)

    def review_all(self) -> None:
        self.work.add(_QUEUES, _RECORDS, _CHECKS, *(node.meta.key for node in self.cache.nodes))

    def decisions(self, batch: Batch, now: float) -> Iterator[Decision]:
        for key in sorted(batch.keys):
            yield key, partial(self._chore if key.namespace else self._reconcile_node, key, now)

    def _reconcile_node(self, key: Key, now: float) -> Plan:
        name, node = key.name, self.cache.nodes.get(key)
        if node and fault_node(self.cache, node, now):
            self._faulty_nodes.add(name)
            self.work.add(_RECORDS)
        elif name in self._faulty_nodes:
            self._faulty_nodes.remove(name)
            self.work.add(_RECORDS)
        warnings, sent = node_warnings(self.cache, name, now), self._node_warnings.pop(name, set())
        if warnings:
            self._node_warnings[name] = set(warnings)
        news = (event for notice, event in warnings.items() if notice not in sent)
        plan = reconcile_node(self.cache, name, now)
        return replace(plan, stages=staged(news) + plan.stages)

    def _chore(self, key: Key, now: float) -> Plan:
        is_jammed = self._writer.limiter.is_jammed
        period = _CHORE_PERIOD_IN_A_JAM_SECONDS if is_jammed else _CHORE_PERIOD_SECONDS
        # Changes come in bursts, so a chore waits for the rest. A check's next step does not.
        if (due_at := self._due_at.get(key, now)) is None:
            due_at = self._due_at[key] = now + period
        if now < due_at:
            return Plan(wake_at=due_at)
        self._due_at[key] = now + period if key == _CHECKS else None
        if key == _CHECKS:
            return reconcile_checks(self.cache, now)
        if key == _RECORDS:
            return reconcile_records(self.cache, self._faulty_nodes, now)
        warnings = queue_warnings(self.cache, now) | hyper_node_warnings(self.cache, now)
        sent, self._spec_warnings = self._spec_warnings, set(warnings)
        news = (event for problem, event in warnings.items() if problem not in sent)
        return Plan(staged(news) + reconcile_queues(self.cache, now).stages)
