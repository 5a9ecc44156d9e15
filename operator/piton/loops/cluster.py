"""The loop for chores that belong to no job: the default Queue, and warnings about nodes."""

from collections.abc import Iterator
from functools import partial

from piton.api.base import Key
from piton.api.gang import Notice
from piton.decide.cluster import node_warnings, plan_default_queue
from piton.kube.writer import Writer
from piton.loops.base import Decision, Loop
from piton.model.actions import Plan, staged
from piton.model.intake import Changes
from piton.model.view import View

_QUEUES = Key("", "")


class ClusterLoop(Loop):
    def __init__(self, view: View, writer: Writer) -> None:
        super().__init__(view, writer)
        self._said: dict[str, set[Notice]] = {}

    def notice(self, changes: Changes) -> None:
        self.work.add_all(Key("", node) for node in changes.nodes)
        if changes.queues:
            self.work.add(_QUEUES)

    def review_all(self) -> None:
        self.work.add(_QUEUES, *(node.meta.key for node in self.view.nodes))

    def decisions(self, keys: set[Key], now: float) -> Iterator[Decision]:
        for key in keys:
            if key == _QUEUES:
                yield key, partial(plan_default_queue, self.view)
            else:
                yield key, partial(self._warn, key.name, now)

    def _warn(self, node: str, now: float) -> Plan:
        warnings, said = node_warnings(self.view, node, now), self._said.pop(node, set())
        if warnings:
            self._said[node] = set(warnings)
        return Plan(staged(event for notice, event in warnings.items() if notice not in said))
