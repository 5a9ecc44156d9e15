"""The loop for what belongs to no job: nodes, the default Queue, and MindCluster's records."""

from collections.abc import Iterator
from functools import partial

from piton.api.base import Key
from piton.api.gang import Notice
from piton.decide.nodes import count_faults, node_warnings
from piton.decide.queues import plan_default_queue
from piton.decide.records import fault_node, plan_records
from piton.kube.writer import Writer
from piton.loops.base import Decision, Loop
from piton.model.actions import Plan, staged
from piton.model.intake import Changes
from piton.model.view import View

# No node has a namespace, so these keys are free.
_QUEUES, _RECORDS = Key("chore", "queues"), Key("chore", "records")
# The records cover the whole cluster, and nobody waits for them.
_RECORDS_PERIOD_SECONDS = 0.25


class ClusterLoop(Loop):
    def __init__(self, view: View, writer: Writer) -> None:
        super().__init__(view, writer)
        self._said: dict[str, set[Notice]] = {}
        self._troubled: set[str] = set()
        self._recorded_at = 0.0

    def notice(self, changes: Changes) -> None:
        self.work.add_all(Key("", node) for node in changes.nodes)
        if changes.queues:
            self.work.add(_QUEUES)
        if changes.records:
            self.work.add(_RECORDS)

    def review_all(self) -> None:
        self.work.add(_QUEUES, _RECORDS, *(node.meta.key for node in self.view.nodes))

    def decisions(self, keys: set[Key], now: float) -> Iterator[Decision]:
        chores = {
            _QUEUES: partial(plan_default_queue, self.view),
            _RECORDS: partial(self._record, now),
        }
        for key in sorted(keys):
            yield key, chores.get(key) or partial(self._look_at, key.name, now)

    def _look_at(self, name: str, now: float) -> Plan:
        node = self.view.nodes.named(name)
        troubled = node is not None and fault_node(self.view, node, now) is not None
        if troubled or name in self._troubled:
            (self._troubled.add if troubled else self._troubled.discard)(name)
            self.work.add(_RECORDS)
        warnings, said = node_warnings(self.view, name, now), self._said.pop(name, set())
        if warnings:
            self._said[name] = set(warnings)
        news = (event for notice, event in warnings.items() if notice not in said)
        return Plan(staged([*news, *count_faults(self.view, name, now)]))

    def _record(self, now: float) -> Plan:
        if now < (due_at := self._recorded_at + _RECORDS_PERIOD_SECONDS):
            return Plan(wake_at=due_at)
        self._recorded_at = now
        return plan_records(self.view, self._troubled, now)
