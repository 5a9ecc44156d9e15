"""What a gang's past says about where its pods should go, or must."""

from collections.abc import Container, Sequence

from piton.api import names
from piton.api.causes import CAUSES, Cause
from piton.api.gang import GangStatus, Incident, Notice, Seat
from piton.api.reasons import Reason
from piton.api.terms import Placement
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.greedy import GreedyTrial, NodePreferences, Place
from piton.workloads.gang_info import GangInfo


def preferences_of(snapshot: Snapshot, gang: GangInfo, blamed: Container[int]) -> NodePreferences:
    """A `blamed` rank would rather be on any other node than on its own."""
    status, shunned = gang.status, shunned_nodes(gang)
    avoid = {seat.node for seat in status.seats if seat.rank in blamed}
    avoid.update(filter(None, [status.switch_failed_on]))
    if last := status.open_incident:
        avoid |= {each.node for each in last.pods if CAUSES[each.cause].avoids_node}
        # It evicted a pod, and may not be tainted yet.
        avoid.update([last.node] if last.node and last.cause is Cause.POD_DISRUPTED else ())
    for failed in false_starts(status):
        # All since it last ran, or it would go to and fro between two nodes that refuse it.
        avoid |= {each.node for each in failed.pods if each.cause is Cause.POD_REJECTED}
    previous = (seat for seat in status.previous if seat.node not in avoid)
    # A healthy block always keeps its nodes.
    goes_back = snapshot.settings.prefer_previous_node or gang.terms.layout
    own = (s for s in (*previous, *status.seats) if goes_back and _is_remembered(gang, s))
    promised = status.reclaim.seats if status.reclaim else ()
    seats = (s for s in (*own, *promised) if s.rank not in blamed and s.node not in shunned)
    reserved = (node for node, q in snapshot.reservations.reserved.items() if q == gang.group.queue)
    kept = (*reserved, *status.earmarks, *(seat.node for seat in status.spares))
    leanings = dict.fromkeys(kept, -1) | dict.fromkeys(avoid, 1) | dict.fromkeys(shunned, 2)
    return NodePreferences({seat.rank: seat for seat in seats}, leanings)


def history_of(gang: GangInfo) -> dict[str, str] | None:
    strict = {role.name for role in gang.terms.roles if role.placement & Placement.STRICT}
    if not strict:
        return None
    now = {_slot(pod): pod.node for pod in gang.members() if pod.node}
    merged = (gang.status.history or {}) | now
    return {slot: node for slot, node in merged.items() if slot.partition("-")[0] in strict} or None


def pinned(snapshot: Snapshot, gang: GangInfo, pods: Sequence[Pod]) -> dict[str, Place]:
    """By UID, under strict placement. Deleting the Node frees the pod."""
    history = history_of(gang) or {}
    nodes = ((pod, history.get(_slot(pod), "")) for pod in pods if history)
    return {pod.uid: Place(node) for pod, node in nodes if snapshot.cache.nodes.named(node)}


def strict_placement_notice(
    snapshot: Snapshot, gang: GangInfo, failed: GreedyTrial
) -> Notice | None:
    places = pinned(snapshot, gang, failed.pods)
    pod = next((p for p in failed.pods if p.uid in places and p.uid not in failed.seats), None)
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


def _slot(pod: Pod) -> str:
    return f"{pod.role}-{pod.meta.labels.get(names.REPLICA_INDEX)}"


def shunned_nodes(gang: GangInfo) -> set[str]:
    """The job uses these only if it fits nowhere else."""
    counts = gang.status.budget.roles if gang.status.budget else {}
    return {
        node
        for role in gang.terms.roles
        if role.node_threshold is not None and role.name in counts
        for node, failures in counts[role.name].nodes.items()
        if failures > role.node_threshold
    }


def false_starts(status: GangStatus) -> list[Incident]:
    """Those since it last ran, oldest first."""
    if not status.false_starts:
        return []
    return [each for each in status.incidents if CAUSES[each.cause].pauses][-status.false_starts :]
