"""Remembers why the full nodes refuse a pod, so that waiting gangs need not each ask them all."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

from piton.cluster.cache.memo import Memo
from piton.cluster.objects.requirements import PodRequirements
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import NAMED
from piton.placement.fit import NOT_SELECTED, fit
from piton.placement.needs import FilterFailure, Needs
from piton.placement.selection import selected_nodes, selection_of
from piton.workloads.gang_info import GangInfo


class FailedNodes(NamedTuple):
    """The nodes that give one cause."""

    number: int
    first: list[tuple[str, FilterFailure]]
    """The first few by name, with their failures."""


FailuresByCause = dict[str, FailedNodes]


class _Known(NamedTuple):
    full: set[str]
    by_node: dict[str, FilterFailure]
    """For the nodes that some pod has selected."""
    by_selection: dict[PodRequirements, FailuresByCause]


_KNOWN = Memo[tuple[str, int, PodRequirements, Needs, object], _Known]()


def by_cause(failures: Iterable[tuple[str, FilterFailure]]) -> FailuresByCause:
    grouped: dict[str, list[tuple[str, FilterFailure]]] = {}
    for node, failure in failures:
        grouped.setdefault(failure.cause, []).append((node, failure))
    return {
        cause: FailedNodes(len(nodes), heapq.nsmallest(NAMED, nodes))
        for cause, nodes in grouped.items()
    }


class FullNodeCache(NamedTuple):
    """The nodes that have fewer than `chips` chips idle."""

    snapshot: Snapshot
    gang: GangInfo
    chips: int

    def by_node(self, requirements: PodRequirements, needs: Needs) -> dict[str, FilterFailure]:
        full = self._known(requirements, needs).full
        return dict.fromkeys(full, NOT_SELECTED) | self._of_selected(requirements, needs)

    def by_cause(self, requirements: PodRequirements, needs: Needs) -> FailuresByCause:
        known, selection = self._known(requirements, needs), selection_of(requirements)
        if selection not in known.by_selection:
            failures = self._of_selected(requirements, needs)
            causes = known.by_selection[selection] = by_cause(failures.items())
            if others := len(known.full) - len(failures):
                # No message names such a node.
                causes[NOT_SELECTED.cause] = FailedNodes(others, [("", NOT_SELECTED)])
        return known.by_selection[selection]

    def _of_selected(self, requirements: PodRequirements, needs: Needs) -> dict[str, FilterFailure]:
        snapshot, known = self.snapshot, self._known(requirements, needs)
        names, asked = known.full & selected_nodes(snapshot, requirements), _asked(requirements)
        unknown = (snapshot.cache.nodes.named(name) for name in names if name not in known.by_node)
        for node in filter(None, unknown):
            answer = fit(asked, needs, snapshot.capacity(node, self.gang.key))
            assert isinstance(answer, FilterFailure), "a full node has too few chips"
            known.by_node[node.name] = answer
        return {name: known.by_node[name] for name in names}

    def _known(self, requirements: PodRequirements, needs: Needs) -> _Known:
        snapshot, known = self.snapshot, self.snapshot.cache.of_occupancy[_KNOWN]
        reservations = snapshot.derived(_reservations_key)
        key = self.gang.group.queue, self.chips, _asked(requirements), needs, reservations
        if key not in known:
            full = {node.name for node in snapshot.nodes_with_idle(0)}
            full -= {node.name for node in snapshot.nodes_with_idle(self.chips)}
            known[key] = _Known(full, {}, {})
        return known[key]


def _asked(requirements: PodRequirements) -> PodRequirements:
    """`fit` refuses a selected node that is full before it reads any other requirement."""
    return PodRequirements(
        resource=requirements.resource,
        units=requirements.units,
        chips=requirements.chips,
        tolerations=requirements.tolerations,
    )


def _reservations_key(snapshot: Snapshot) -> object:
    """Everything about other gangs that can change a full node's answer."""
    active, reservations = snapshot.active.items(), snapshot.reservations
    promising = ((key, each) for key, each in active if each.reclaim or each.check)
    promised = ((key, seat.node, seat.chips) for key, each in promising for seat in each.claims)
    earmarked, reserved = reservations.earmarked.items(), reservations.reserved.items()
    return frozenset(earmarked), frozenset(reserved), frozenset(promised)
