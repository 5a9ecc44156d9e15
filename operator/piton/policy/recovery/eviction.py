"""How outgoing pods are stopped."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from piton.api.resources import POD
from piton.model.actions import Delete, earliest
from piton.model.ledger import Ledger
from piton.model.pod import Pod
from piton.model.roster import Roster
from piton.policy.recovery.responses import FORCE_GRACE_SECONDS

# A pod that is still there this long after its deadline is hung, in the driver say.
HUNG_SECONDS = 60


class Evictions(NamedTuple):
    deletes: list[Delete]
    wake_at: float | None
    abandoned_nodes: set[str]
    """Where a process may outlive its pod."""


def evictions(ledger: Ledger, roster: Roster) -> Evictions:
    settings, liveness = ledger.view.settings, ledger.view.liveness
    limit = roster.status.stop_grace_seconds or settings.grace_over_time
    nodes = {pod.node for pod in roster.outgoing if pod.occupies_node}
    lost = {node for node in nodes if liveness.lost(node, ledger.now)}
    if lost:
        # Their collective is already dead.
        limit = min(limit, settings.survivor_grace_seconds)
    if roster.options.forces and any(_is_faulty(ledger, pod) for pod in roster.outgoing):
        # A graceful exit from slow hardware has been overtaken by a real fault.
        limit = FORCE_GRACE_SECONDS
    hung = [pod.name for pod in roster.outgoing if (_hung_at(pod) or math.inf) <= ledger.now]
    deletes, abandoned = [], set()
    for pod in roster.outgoing:
        grace = max(min(pod.grace_seconds, limit), FORCE_GRACE_SECONDS)
        if pod.is_spare:
            grace = FORCE_GRACE_SECONDS
        if pod.node in lost or pod.name in hung:
            grace = 0
            abandoned.add(pod.node)
        # Deleting again with a shorter grace brings the deadline forward.
        if not pod.meta.terminating or (pod.meta.deletion_grace_period_seconds or 0) > grace:
            deletes.append(Delete(POD, pod.meta.key, pod.uid, grace))
    deadlines = (*map(_hung_at, roster.outgoing), *map(liveness.lost_at, nodes))
    ahead = (at for at in deadlines if at is not None and ledger.now < at < math.inf)
    return Evictions(deletes, earliest(*ahead), abandoned)


def awaited(ledger: Ledger, roster: Roster) -> str:
    """A sentence on the outgoing pods. It names none until one is overdue, so it seldom changes."""
    for pod in roster.outgoing:
        if (_hung_at(pod) or math.inf) <= ledger.now:
            return f"Pod {pod.name} is overdue; look at its finalizers."
    limit = roster.status.stop_grace_seconds or ledger.view.settings.grace_over_time
    longest = max((pod.grace_seconds for pod in roster.outgoing), default=0)
    return f"The old pods have up to {max(min(limit, longest), FORCE_GRACE_SECONDS)} s to exit."


def given_up_at(pods: Iterable[Pod]) -> float | None:
    """When waiting for the first of these pods to go stops being part of a normal stop."""
    return earliest(*map(_hung_at, pods))


def _hung_at(pod: Pod) -> float | None:
    deadline = pod.meta.deletion_timestamp
    return None if deadline is None else deadline + HUNG_SECONDS


def _is_faulty(ledger: Ledger, pod: Pod) -> bool:
    node = ledger.view.nodes.named(pod.node) if pod.occupies_node else None
    health = ledger.health(node) if node else None
    return bool(health and (health.broken or pod.chips & health.faulty_chips.keys()))
