"""Where a warm spare is of use to a job with a network policy."""

from collections.abc import Callable

from piton.api.network import Layout, Policy
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.network import levels, super_pods
from piton.placement.network.uplinks import position_of, switches_of, uplinks
from piton.workloads.gang_info import Roster

Home = Callable[[str], object]


def homes(ledger: Ledger, roster: Roster, layout: Layout) -> Home:
    """By node name, something that is equal for two nodes if one can replace the other."""
    view = ledger.view
    if layout.policy is Policy.SUPER_POD:
        return lambda name: super_pods.domain_of(ledger, view.nodes.named(name))
    if layout.policy is Policy.LEVELS:
        return lambda name: levels.domain_of(
            view.settings, view.nodes.named(name), len(layout.runs)
        )
    ours, crossed = switches_of(ledger, roster.status), uplinks(ledger, roster.key)

    def under_switches(name: str) -> object:
        at = position_of(ledger, name)
        if not at or len(ours) == 1:
            return at and at.switch
        if at.switch in crossed and at.switch not in ours:
            return None
        return at.slice if view.settings.nslb_version == "1.0" else "any"

    return under_switches
