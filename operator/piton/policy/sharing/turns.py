"""Whose turn it is, and what a waiting gang is told about that."""

import math

from piton.api.gang import Notice, Phase
from piton.model.chips import BY_RESOURCE
from piton.model.fences import job_name
from piton.model.ledger import Ledger
from piton.model.roster import Roster
from piton.policy.admission import QUEUE_FULL, precedence
from piton.policy.sharing.standing import standing_of, use_of
from piton.policy.sharing.starvation import starves_at

_NOT_STARTED = (Phase.PENDING, Phase.WAITING)

Turn = tuple[int, float, tuple[object, ...]]


def turn_of(ledger: Ledger, roster: Roster) -> Turn:
    """Lower goes first: recovery, then those in line, then growth, and last warm spares."""
    status, order = roster.status, precedence(ledger.view, roster)
    if status.phase is Phase.RUNNING and not status.replacing:
        # A job that waits has a better use for a node than one that wants it as a spare.
        if roster.unseated or roster.terms.replicas < roster.asked.replicas:
            return 3, 0, order
        return (4 if len(status.spares) < roster.options.spare_nodes else 0), 0, order
    if status.phase not in _NOT_STARTED or status.is_recovering:
        return 0, 0, order
    if status.reclaim or status.earmarks:
        return 1, 0, order
    has_pods = len(roster.candidates) >= roster.minimum
    if not roster.terms.resource or not (has_pods or roster.terms.elastic):
        return 2, math.inf, order
    return 2, standing_of(ledger, roster.terms.resource).positions.get(roster.key, math.inf), order


def held_behind(ledger: Ledger, roster: Roster) -> Notice | None:
    """Smaller gangs pass one that does not fit, except in these two cases."""
    view, queue = ledger.view, ledger.view.queues.named(roster.group.queue)
    if not queue or not roster.terms.resource or roster.status.is_recovering:
        return None
    rules = queue.rules
    capped = queue.spec.capability or (rules.max_processes, rules.max_instances) != (None, None)
    if not (rules.in_strict_order or capped):
        return None
    standing, own = standing_of(ledger, roster.terms.resource), precedence(view, roster)
    for key in standing.lines_by_queue.get(queue.name, ()):
        other = standing.rosters[key]
        status = ledger.status_of(key) or other.status
        if status.phase not in _NOT_STARTED or precedence(view, other) >= own:
            continue
        due = starves_at(other) if status.reason == QUEUE_FULL else math.inf
        if rules.in_strict_order and not status.unplaceable:
            why = f"Queue {queue.name} has dequeueStrategy fifo"
        elif due <= ledger.now:
            why = f"it has waited long for room in Queue {queue.name}"
        else:
            ledger.look_again_at(due if due < math.inf else None)
            continue
        return Notice(reason="QueueOrder", message=f"Job {job_name(view, key)} goes first: {why}.")
    return None


def place_in_line(ledger: Ledger, roster: Roster) -> str:
    resource, queue = roster.terms.resource, roster.group.queue
    if not resource:
        return ""
    standing = standing_of(ledger, resource)
    line = [
        key
        for key in standing.lines_by_queue.get(queue, ())
        if key == roster.key or _still_waits(ledger, standing.rosters[key])
    ]
    unit = "chips" if resource in BY_RESOURCE else resource
    used, share = use_of(ledger, resource).get(queue, 0), standing.shares[queue]
    figures = f"Queue {queue}, which uses {used} {unit} and has a share of {share}."
    if roster.status.unplaceable:
        return f"It would not fit even if all other jobs ended, so it holds up nobody in {figures}"
    line += [] if roster.key in line else [roster.key]
    return f"It is number {line.index(roster.key) + 1} of {len(line)} waiting in {figures}"


def is_counted(ledger: Ledger, roster: Roster) -> bool:
    """Whether this round's shares took the gang as it has now turned out to be."""
    resource = roster.terms.resource
    counted = resource and roster.key in standing_of(ledger, resource).claimants
    return not resource or bool(counted) != bool(roster.status.unplaceable)


def _still_waits(ledger: Ledger, roster: Roster) -> bool:
    return (ledger.status_of(roster.key) or roster.status).phase in _NOT_STARTED
