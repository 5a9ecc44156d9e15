"""Whether a gang may have pods at all, how many its queue allows, and who goes first."""

import math
from collections import Counter
from collections.abc import Sequence

from piton.api.base import Key
from piton.api.gang import GangStatus, Notice, Phase
from piton.api.quantity import UNIT, format_quantity
from piton.model.chips import Family
from piton.model.ledger import Ledger
from piton.model.pod import Pod
from piton.model.roster import Roster
from piton.model.view import View
from piton.model.wording import count, first_few

UNSUPPORTED = "UnsupportedConstraint"

Precedence = tuple[int, float, float, Key]


def precedence(view: View, roster: Roster) -> Precedence:
    """Lower goes first: by priority, then by age."""
    named = view.priority_classes.named(roster.group.spec.priority_class_name)
    priority = named.value if named else max((pod.priority for pod in roster.current), default=0)
    job = view.jobs.get(roster.job)
    return (
        -priority,
        (job or roster.group).meta.creation_timestamp,
        roster.status.arrived_at or math.inf,
        roster.key,
    )


def unsupported(constraints: Sequence[str]) -> Notice:
    return Notice(
        reason=UNSUPPORTED,
        message=f"Piton cannot honour {first_few(constraints)}, and will not ignore a hard"
        " constraint. Remove it to start the job.",
    )


def refusal(view: View, roster: Roster) -> Notice | None:
    group, queue = roster.group, view.queues.named(roster.group.queue)
    # Closing a queue or deleting a class does not stop a job that is only recovering.
    if roster.status.incidents:
        return None
    if not queue:
        known = first_few(sorted(each.meta.name for each in view.queues)) or "none"
        return Notice(
            reason="QueueNotFound",
            message=f"Queue {group.queue} does not exist (there are: {known}). Create it, or"
            " change spec.runPolicy.schedulingPolicy.queue.",
        )
    if queue.state != "Open":
        message = f"Queue {group.queue} is {queue.state}. Open it, or use another queue."
        return Notice(reason="QueueClosed", message=message)
    if "required" in str(queue.spec.affinity):
        return unsupported([f"the required affinity of Queue {group.queue}"])
    name = group.spec.priority_class_name
    if name and not view.priority_classes.named(name):
        return Notice(
            reason="PriorityClassNotFound",
            message=f"PriorityClass {name} does not exist. Create it, or change"
            " spec.runPolicy.schedulingPolicy.priorityClass.",
        )
    return None


def too_big(ledger: Ledger, roster: Roster) -> Notice | None:
    """Such a job gets no pods: thousands of them would wait for nothing."""
    for family in Family:
        needed, total = (
            roster.group.spec.min_resources.get(family.resource, 0) // UNIT,
            ledger.total_chips[family],
        )
        if needed > total:
            return Notice(
                reason="NotEnoughChips",
                message=f"Needs {count(needed, 'chip')} and the whole cluster has {total} of type"
                f" {family}. To start it, add nodes or lower replicas.",
            )
    return None


def affordable(ledger: Ledger, roster: Roster, pods: Sequence[Pod]) -> tuple[int, Notice | None]:
    """How many of the pods, in order, stay within the queue's capability, and why no more."""
    queue = ledger.view.queues.named(roster.group.queue)
    if not queue or not queue.spec.capability:
        return len(pods), None
    used = _queue_use(ledger, roster)
    asked: Counter[str] = Counter()
    for number, pod in enumerate(pods):
        asked.update(dict(pod.demand.requests))
        for resource, limit in queue.spec.capability.items():
            if asked[resource] and used[resource] + asked[resource] > limit:
                wanted = sum(dict(each.demand.requests).get(resource, 0) for each in pods)
                return number, Notice(
                    reason="QueueFull",
                    message=f"Needs {format_quantity(wanted)} {resource}; Queue {queue.meta.name}"
                    f" allows {format_quantity(limit)} and uses {format_quantity(used[resource])}."
                    " Wait for its other jobs, or raise its spec.capability.",
                )
    return len(pods), None


def _queue_use(ledger: Ledger, asking: Roster) -> Counter[str]:
    view, total = ledger.view, Counter[str]()
    seated: dict[Key, list[Pod]] = {}
    for gang, pod in ledger.claimed_pods():
        seated.setdefault(gang, []).append(pod)
    for group in (each for each in view.groups if each.queue == asking.group.queue):
        key, used = group.meta.key, Counter[str]()
        bound = (pod for pod in view.pods.of_group(key).values() if pod.occupies_node)
        for pod in (*bound, *seated.get(key, ())):
            used.update(dict(pod.demand.requests))
        # A gang keeps its share through a restart, as it keeps its nodes.
        if key != asking.key and (status := ledger.status_of(key)) and _is_recovering(status):
            used |= Counter(group.spec.min_resources)
        total.update(used)
    return total


def _is_recovering(status: GangStatus) -> bool:
    holding = status.phase is Phase.WAITING and bool(status.seats)
    return holding or status.phase is Phase.STOPPING or bool(status.replacing)
