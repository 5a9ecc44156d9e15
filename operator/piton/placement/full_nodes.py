"""What the full nodes say to a pod. A thousand waiting gangs need not each ask them all."""

from collections.abc import Iterable
from typing import NamedTuple

from piton.cluster.cache.memo import Memo
from piton.cluster.objects.requirements import PodRequirements
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.fit import fit
from piton.placement.needs import FilterFailure, Needs
from piton.workloads.gang_info import GangInfo

FilterFailures = dict[str, list[tuple[str, FilterFailure]]]
"""By cause: each node and its objection, by name."""
_ANSWERS = Memo[object, FilterFailures]()


def by_cause(failures: Iterable[tuple[str, FilterFailure]]) -> FilterFailures:
    grouped: FilterFailures = {}
    for node, failure in sorted(failures):
        grouped.setdefault(failure.cause, []).append((node, failure))
    return grouped


class FullNodeCache(NamedTuple):
    """The nodes that have fewer than so many chips idle."""

    snapshot: Snapshot
    gang: GangInfo
    chips: int

    def failures(self, requirements: PodRequirements, needs: Needs) -> FilterFailures:
        # A node objects for its chips before it comes to anything else in the demand.
        asked = PodRequirements(
            resource=requirements.resource,
            units=requirements.units,
            chips=requirements.chips,
            node_selector=requirements.node_selector,
            node_terms=requirements.node_terms,
            tolerations=requirements.tolerations,
        )
        snapshot, known = self.snapshot, self.snapshot.cache.of_occupancy[_ANSWERS]
        question = self.gang.group.queue, self.chips, asked, needs, snapshot.derived(_fencing)
        if question not in known:
            idle = {node.name for node in snapshot.nodes_with_idle(self.chips)}
            full = (node for node in snapshot.cache.our_nodes() if node.name not in idle)
            said = ((n.name, fit(asked, needs, snapshot.capacity(n, self.gang.key))) for n in full)
            known[question] = by_cause((n, f) for n, f in said if isinstance(f, FilterFailure))
        return known[question]


def _fencing(snapshot: Snapshot) -> object:
    """All that the gangs have to do with a full node's answer."""
    statuses, reservations = snapshot.statuses.items(), snapshot.reservations
    promised = ((k, s.node, s.chips) for k, each in statuses if each.reclaim for s in each.claims)
    return tuple(
        map(frozenset, (reservations.earmarked.items(), reservations.reserved.items(), promised))
    )
