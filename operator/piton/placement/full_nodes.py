"""What the full nodes say to a pod. A thousand waiting gangs need not each ask them all."""

from collections.abc import Iterable
from typing import NamedTuple

from piton.cluster.objects.requirements import Demand
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.fit import fit
from piton.placement.needs import Needs, Objection
from piton.workloads.gang_info import Roster

Objections = dict[str, list[tuple[str, Objection]]]
"""By cause: each node and its objection, by name."""


def by_cause(objections: Iterable[tuple[str, Objection]]) -> Objections:
    grouped: Objections = {}
    for node, objection in sorted(objections):
        grouped.setdefault(objection.cause, []).append((node, objection))
    return grouped


class Crowd(NamedTuple):
    """The nodes that have fewer than so many chips idle."""

    ledger: Ledger
    roster: Roster
    chips: int

    def objections(self, demand: Demand, needs: Needs) -> Objections:
        # A node objects for its chips before it comes to anything else in the demand.
        asked = Demand(
            resource=demand.resource,
            units=demand.units,
            chips=demand.chips,
            node_selector=demand.node_selector,
            node_terms=demand.node_terms,
            tolerations=demand.tolerations,
        )
        ledger = self.ledger

        def ask() -> Objections:
            idle = {node.name for node in ledger.nodes_with_idle(self.chips)}
            full = (node for node in ledger.view.our_nodes() if node.name not in idle)
            said = ((n.name, fit(asked, needs, ledger.room(n, self.roster.key))) for n in full)
            return by_cause((n, each) for n, each in said if isinstance(each, Objection))

        question = self.roster.group.queue, self.chips, asked, needs
        return ledger.lasting((question, ledger.derived(_fencing)), ask)


def _fencing(ledger: Ledger) -> object:
    """All that the gangs have to do with a full node's answer."""
    statuses, fences = ledger.statuses.items(), ledger.fences
    promised = ((k, s.node, s.chips) for k, each in statuses if each.reclaim for s in each.claims)
    return tuple(map(frozenset, (fences.earmarked.items(), fences.reserved.items(), promised)))
