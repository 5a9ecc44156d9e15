"""Whose turn it is, and what a waiting gang is told about that."""

import math

from piton.api.base import Key
from piton.api.gang import Notice, Phase, Seat
from piton.api.reasons import Reason
from piton.cluster.hardware.chips import BY_RESOURCE
from piton.cluster.snapshot.reservations import job_name
from piton.cluster.snapshot.snapshot import Ledger
from piton.cluster.wording import count
from piton.queueing.admission import precedence
from piton.queueing.fair_shares import standing_of, use_of
from piton.workloads.gang_info import Roster
from piton.workloads.lookup import all_rosters

Turn = tuple[int, float, tuple[object, ...]]


def turn_of(ledger: Ledger, roster: Roster) -> Turn:
    """Lower goes first: recovery, then those in line, then growth, and last warm spares."""
    status, order = roster.status, precedence(ledger.view, roster)
    if status.phase is Phase.RUNNING and not status.replacing:
        is_due = status.rolling or status.reclaim or status.earmarks
        if roster.candidates and (is_due or _is_within_share(ledger, roster)):
            return 1, 1, order
        if roster.unseated or roster.terms.replicas < roster.asked.replicas:
            return 3, 0, order
        # A job that waits has a better use for a node than one that wants it as a spare.
        return (4 if len(status.spares) < roster.options.spare_nodes else 0), 0, order
    if not status.is_unplaced or status.is_recovering:
        return 0, 0, order
    if status.reclaim or status.earmarks:
        return 1, 0, order
    if roster.guest and roster.guest.rolling:
        return 1, 1, order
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
    own = precedence(view, roster)
    for other in ledger.once(_blockers).get((queue.name, roster.terms.resource), ()):
        status = ledger.status_of(other.key) or other.status
        if precedence(view, other) >= own:
            break
        if status.is_unplaced and not status.unplaceable:
            strict = f"Queue {queue.name} has dequeueStrategy fifo" if rules.in_strict_order else ""
            why = strict or f"it has waited long for room in Queue {queue.name}"
            message = f"Job {job_name(view, other.key)} goes first: {why}."
            return Notice(reason=Reason.QUEUE_ORDER, message=message)
    return None


def _blockers(ledger: Ledger) -> dict[tuple[str, str], list[Roster]]:
    """By queue and resource, in order: the waiting gangs that younger ones may not pass."""
    view, found = ledger.view, dict[tuple[str, str], list[Roster]]()
    waiting = (r for r in ledger.once(all_rosters).values() if r.status.is_unplaced)
    for each in sorted(waiting, key=lambda roster: precedence(view, roster)):
        resource, is_capped = each.terms.resource, each.status.reason == Reason.QUEUE_FULL
        if is_capped and each.starves_at < math.inf:
            ledger.look_again_at(each.starves_at)
        blocks = view.rules_of(each.group).in_strict_order or (
            is_capped and each.starves_at <= ledger.now
        )
        if blocks and resource and each.key in standing_of(ledger, resource).claimants:
            found.setdefault((each.group.queue, resource), []).append(each)
    return found


def _is_within_share(ledger: Ledger, roster: Roster) -> bool:
    """With one more of its pods."""
    if not (resource := roster.terms.resource):
        return False
    used = use_of(ledger, resource).get(roster.group.queue, 0) + roster.candidates[0].demand.units
    return used <= standing_of(ledger, resource).shares[roster.group.queue]


def place_in_line(ledger: Ledger, roster: Roster) -> str:
    resource, queue = roster.terms.resource, roster.group.queue
    if not resource:
        return ""
    figures = queue_figures(ledger, roster)
    if roster.status.unplaceable:
        return f"It would not fit even if all other jobs ended, so it holds up nobody in {figures}"
    places = ledger.derived(places_in, queue, resource)
    place = places.get(roster.key, len(places) + 1)
    return f"It is number {place} of {max(len(places), place)} waiting in {figures}"


def queue_figures(ledger: Ledger, roster: Roster) -> str:
    resource, queue = roster.terms.resource, roster.group.queue
    if not resource:
        return ""
    used, share = (
        use_of(ledger, resource).get(queue, 0),
        standing_of(ledger, resource).shares[queue],
    )
    amount = count(used, "chip") if resource in BY_RESOURCE else f"{used} {resource}"
    return f"Queue {queue}, which uses {amount} and has a share of {share}."


def places_in(ledger: Ledger, queue: str, resource: str) -> dict[Key, int]:
    """Each waiting gang's place in the queue's line, from 1."""
    standing = standing_of(ledger, resource)
    line = standing.lines_by_queue.get(queue, ())
    waiting = (key for key in line if _still_waits(ledger, standing.rosters[key]))
    return {key: number for number, key in enumerate(waiting, start=1)}


def is_counted(ledger: Ledger, roster: Roster) -> bool:
    """Whether this round's shares took the gang as it has now turned out to be."""
    resource = roster.terms.resource
    counted = resource and roster.key in standing_of(ledger, resource).claimants
    return not resource or bool(counted) != bool(roster.status.unplaceable)


def _still_waits(ledger: Ledger, roster: Roster) -> bool:
    return (ledger.status_of(roster.key) or roster.status).is_unplaced


def out_of_line(roster: Roster) -> Roster:
    return roster.changed(
        waiting_since=None,
        published_at=None,
        unplaceable=None,
        reclaim=None,
        earmarks=(),
        outlasted=None,
    )


def taking(ledger: Ledger, roster: Roster, seats: tuple[Seat, ...]) -> Roster:
    status, now = roster.status, ledger.now
    # It may be above its queue's share. Evicting it at once would waste the whole drain.
    waited = now - (status.waiting_since or now) if status.earmarks else 0
    shielded_until = now + waited if waited else status.shielded_until
    return out_of_line(roster).changed(seats=seats, shielded_until=shielded_until, vacated_at=None)
