"""Where a gang's pods should go, or must go, because of where they ran and failed before."""

from collections.abc import Container, Sequence

from piton.api import names
from piton.api.causes import CAUSES, Cause
from piton.api.gang import GangStatus, Incident, Notice, Seat
from piton.api.reasons import Reason
from piton.api.terms import Placement
from piton.cluster.cache.node_records import is_becoming_suspect
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot, takes_spares
from piton.placement.greedy import GreedyTrial, NodePreferences
from piton.placement.tentative import Place
from piton.workloads.gang_info import GangInfo


def preferences_of(snapshot: Snapshot, gang: GangInfo, blamed: Container[int]) -> NodePreferences:
    """A `blamed` rank would rather be on any other node than on its own."""
    status, shunned = gang.status, avoided_nodes(gang) | _suspects_it_ran_on(snapshot, gang)
    avoid = {seat.node for seat in status.seats if seat.rank in blamed}
    if status.switch_failed_on:
        avoid.add(status.switch_failed_on)
    if last := status.open_incident:
        avoid |= {each.node for each in last.pods if CAUSES[each.cause].avoids_node}
        if last.node and last.cause is Cause.POD_DISRUPTED:
            # The node evicted a pod, and may not be tainted yet.
            avoid.add(last.node)
    for failed in false_starts(status):
        # Every false start counts, or the gang would alternate between two nodes that refuse it.
        avoid |= {each.node for each in failed.pods if each.cause is Cause.POD_REJECTED}
    previous = (seat for seat in status.previous if seat.node not in avoid)
    # Under a network policy, a healthy block keeps its nodes whatever the setting says.
    goes_back = snapshot.settings.prefer_previous_node or gang.terms.layout
    own = (s for s in (*previous, *status.seats) if goes_back and _is_remembered(gang, s))
    checked = status.seats if status.check else ()
    promised = status.reclaim.seats if status.reclaim else checked
    seats = (s for s in (*own, *promised) if s.rank not in blamed and s.node not in shunned)
    reserved = (node for node, q in snapshot.reservations.reserved.items() if q == gang.group.queue)
    kept = (*reserved, *status.earmarks, *(seat.node for seat in status.spares))
    others = snapshot.active.values() if takes_spares(status) else ()
    theirs = (seat.node for each in others for seat in each.spares if seat.chips)
    penalties = (
        dict.fromkeys(theirs, 1)
        | dict.fromkeys(kept, -1)
        | dict.fromkeys(avoid, 1)
        | dict.fromkeys(shunned, 2)
        # On one of these an elastic job would go back to its smallest size, and then grow again.
        | dict.fromkeys(avoided_nodes(gang) if gang.terms.elastic else (), 3)
    )
    return NodePreferences({seat.rank: seat for seat in seats}, penalties)


def _suspects_it_ran_on(snapshot: Snapshot, gang: GangInfo) -> set[str]:
    """No rank is drawn back to one. The gang's own last point counts before it is settled."""
    status, cache = gang.status, snapshot.cache
    names = {seat.node for seat in (*status.previous, *status.seats)}
    own = {node for each in status.suspicions for node in each.nodes}
    return {
        node.name
        for node in filter(None, map(cache.nodes.named, names))
        if snapshot.health(node).is_suspect
        or (node.name in own and is_becoming_suspect(cache, node, snapshot.now))
    }


def strict_node_history(gang: GangInfo) -> dict[str, str] | None:
    """The last node of each replica, such as "worker-0", whose role has strict placement."""
    strict = {role.name for role in gang.terms.roles if role.placement & Placement.STRICT}
    if not strict:
        return None
    now = {_replica(pod): pod.node for pod in gang.members() if pod.node}
    merged = (gang.status.history or {}) | now
    return {name: node for name, node in merged.items() if name.partition("-")[0] in strict} or None


def pinned(snapshot: Snapshot, gang: GangInfo, pods: Sequence[Pod]) -> dict[str, Place]:
    """By pod UID, the node that strict placement demands. Deleting the Node frees the pod."""
    history = strict_node_history(gang) or {}
    nodes = ((pod, history.get(_replica(pod), "")) for pod in pods if history)
    return {pod.uid: Place(node) for pod, node in nodes if snapshot.cache.nodes.named(node)}


def strict_placement_notice(
    snapshot: Snapshot, gang: GangInfo, failed: GreedyTrial
) -> Notice | None:
    places = pinned(snapshot, gang, failed.pods)
    pod = next((pod for pod in failed.unseated if pod.uid in places), None)
    if not pod:
        return None
    node = places[pod.uid].node
    failure = failed.failures(pod).get(node)
    detail = f" ({failure.example})" if failure and failure.example not in ("", node) else ""
    why = f"{failure.cause}{detail}" if failure else "not open to it"
    return Notice(
        reason=Reason.STRICT_PLACEMENT,
        message=f"Pod {pod.name} must go back to node {node}: {why}. Wait, delete that"
        f" Node, or change annotation {names.PLACEMENT_POLICY}.",
    )


def _is_remembered(gang: GangInfo, seat: Seat) -> bool:
    role, budget = gang.terms.role_of(seat.rank), gang.status.budget
    anywhere = role is not None and role.placement & Placement.ANYWHERE
    forgotten = budget is not None and budget.forgotten_rank == seat.rank
    return bool(gang.terms.layout) or not (anywhere or forgotten)


def _replica(pod: Pod) -> str:
    return f"{pod.role}-{pod.meta.labels.get(names.REPLICA_INDEX)}"


def avoided_nodes(gang: GangInfo) -> set[str]:
    """The nodes on which a role has failed too often. The job uses them only as a last resort."""
    counts = gang.status.budget.roles if gang.status.budget else {}
    return {
        node
        for role in gang.terms.roles
        if role.node_threshold is not None and role.name in counts
        for node, failures in counts[role.name].nodes.items()
        if failures > role.node_threshold
    }


def false_starts(status: GangStatus) -> list[Incident]:
    """The incidents that cut a start short since the gang last ran, oldest first."""
    if not status.false_starts:
        return []
    return [each for each in status.incidents if CAUSES[each.cause].pauses][-status.false_starts :]
