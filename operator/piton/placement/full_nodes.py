"""Remembers why the full nodes refuse a pod, so that waiting gangs need not each ask them all."""

from collections.abc import Iterable
from typing import NamedTuple

from piton.cluster.cache.memo import Memo
from piton.cluster.objects.requirements import PodRequirements
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.fit import fit
from piton.placement.needs import FilterFailure, Needs
from piton.workloads.gang_info import GangInfo

FailuresByCause = dict[str, list[tuple[str, FilterFailure]]]
"""Under each cause, the nodes that give it and their failures, sorted by node name."""
_KNOWN_FAILURES = Memo[tuple[str, int, PodRequirements, Needs, object], FailuresByCause]()


def by_cause(failures: Iterable[tuple[str, FilterFailure]]) -> FailuresByCause:
    grouped: FailuresByCause = {}
    for node, failure in sorted(failures):
        grouped.setdefault(failure.cause, []).append((node, failure))
    return grouped


class FullNodeCache(NamedTuple):
    """The nodes that have fewer than `chips` chips idle."""

    snapshot: Snapshot
    gang: GangInfo
    chips: int

    def failures(self, requirements: PodRequirements, needs: Needs) -> FailuresByCause:
        # `fit` refuses a full node for its chips before it reads any of the other requirements.
        asked = PodRequirements(
            resource=requirements.resource,
            units=requirements.units,
            chips=requirements.chips,
            node_selector=requirements.node_selector,
            node_terms=requirements.node_terms,
            tolerations=requirements.tolerations,
        )
        snapshot, known = self.snapshot, self.snapshot.cache.of_occupancy[_KNOWN_FAILURES]
        key = self.gang.group.queue, self.chips, asked, needs, snapshot.derived(_reservations_key)
        if key not in known:
            idle = {node.name for node in snapshot.nodes_with_idle(self.chips)}
            full = (node for node in snapshot.cache.our_nodes() if node.name not in idle)
            fits = ((n.name, fit(asked, needs, snapshot.capacity(n, self.gang.key))) for n in full)
            known[key] = by_cause((n, f) for n, f in fits if isinstance(f, FilterFailure))
        return known[key]


def _reservations_key(snapshot: Snapshot) -> object:
    """Everything about other gangs that can change a full node's answer."""
    statuses, reservations = snapshot.statuses.items(), snapshot.reservations
    promised = ((k, s.node, s.chips) for k, each in statuses if each.reclaim for s in each.claims)
    earmarked, reserved = reservations.earmarked.items(), reservations.reserved.items()
    return frozenset(earmarked), frozenset(reserved), frozenset(promised)
