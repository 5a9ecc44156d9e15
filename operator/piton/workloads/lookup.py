"""The roster of any group, whoever makes its pods."""

from contextlib import suppress
from typing import cast

from piton.api.base import Key
from piton.cluster.cache.cluster_cache import View
from piton.cluster.objects.records import owning_job
from piton.cluster.snapshot.snapshot import Ledger
from piton.workloads.external.gangs import guest_roster
from piton.workloads.gang_info import Roster


def roster_of(view: View, key: Key, now: float) -> Roster | None:
    """None unless the group exists, is ours, and is still to be run."""
    group = view.groups.get(key)
    if not group or owning_job(group.meta):
        return Roster.of(view, key)
    version, known = view.rosters.get(key, (None, None))
    if version == view.pods.version_of(key):
        return cast(Roster, known)
    roster = guest_roster(view, group, now)
    # Time alone frees the rank of a pod that will not leave, and ends a replacement's wait.
    waits = roster and roster.guest and roster.guest.ranks_free_at
    if not waits and not any(pod.meta.terminating for pod in view.pods.of_group(key).values()):
        view.rosters[key] = view.pods.version_of(key), roster
    return roster


def all_rosters(ledger: Ledger) -> dict[Key, Roster]:
    """As they were when the round began. Ask through `ledger.once`."""
    rosters = {}
    for group in ledger.view.groups:
        # One that trips a bug must not stop the others. Its own decision reports it.
        with suppress(Exception):
            if roster := roster_of(ledger.view, group.meta.key, ledger.now):
                rosters[roster.key] = roster
    return rosters
