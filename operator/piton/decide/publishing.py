"""What a gang tells others: its PodGroup's status."""

from collections import Counter

from piton.api.base import Json
from piton.api.gang import Phase
from piton.api.resources import POD_GROUP
from piton.api.volcano import PodGroupCondition, PodGroupStatus
from piton.model.actions import Patch, as_seen
from piton.model.roster import Roster
from piton.policy import admission
from piton.policy.placement.shortfall import NO_MATCHING_NODE

_SCHEDULED_REASON = "tasks in gang are ready to be scheduled"
# ClusterD understands only a few reasons, so the detail is in the message.
_UNSCHEDULABLE_REASONS = {
    admission.UNSUPPORTED: "JobValidateFailed",
    NO_MATCHING_NODE: "NodePredicateFailed",
    "NetworkTopology": "BatchOrderFailed",
}


def write_group_status(roster: Roster, now: float) -> Patch | None:
    group = roster.group
    phases = Counter(pod.phase for pod in roster.current if pod.node)
    status = PodGroupStatus(
        phase=_group_phase(roster, phases),
        conditions=_group_conditions(roster, now),
        running=phases["Running"],
        succeeded=phases["Succeeded"],
        failed=phases["Failed"],
    )
    if status == group.status:
        return None
    body = {"metadata": as_seen(group.meta), "status": status.to_wire()}
    return Patch(POD_GROUP, roster.key, body, status=True)


def owned(roster: Roster) -> Json:
    """By the group's controller, so as to outlive the PodGroup of a finished job."""
    owner = roster.group.meta.controller
    return {"ownerReferences": [owner.to_wire()] if owner else []}


def _group_phase(roster: Roster, bound: Counter[str]) -> str:
    if roster.status.phase in (Phase.PENDING, Phase.SUSPENDED):
        return "Pending"
    if bound.total() < roster.minimum:
        return "Inqueue"
    return "Running" if bound["Pending"] + bound["Running"] else "Completed"


def _group_conditions(roster: Roster, now: float) -> tuple[PodGroupCondition, ...]:
    status, old = roster.status, roster.group.status.conditions
    if status.phase is Phase.RUNNING and not status.replacing:
        kind, reason, message = "Scheduled", _SCHEDULED_REASON, ""
    elif status.phase in (Phase.PENDING, Phase.WAITING, Phase.RUNNING):
        usual = "JobEnqueueFailed" if status.phase is Phase.PENDING else "NotEnoughResources"
        reason = _UNSCHEDULABLE_REASONS.get(status.reason, usual)
        kind, message = "Unschedulable", status.message
    else:
        return old
    new = PodGroupCondition(type=kind, status="True", reason=reason, message=message)
    same = next((each for each in old if (each.type, each.status) == (kind, "True")), None)
    since = same.last_transition_time if same else now
    # Volcano leaves the outdated condition True. We do not.
    others = (
        each.model_copy(update={"status": "False", "last_transition_time": now})
        if each.status == "True"
        else each
        for each in old
        if each.type != kind
    )
    return (*others, new.model_copy(update={"last_transition_time": since}))
