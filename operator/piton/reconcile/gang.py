"""One round of the serial loop: a plan for each gang that needs a look."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from piton.api.base import Json, Key
from piton.api.gang import GangStatus, Phase
from piton.api.resources import GANG, POD_GROUP
from piton.cluster.actions import (
    Create,
    Doubt,
    Plan,
    Replace,
    Stage,
    as_seen,
    earliest,
    manifest,
    staged,
)
from piton.cluster.cache.cluster_cache import View
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.binding import binds
from piton.placement.history import history_of
from piton.placement.volumes.binding import volume_writes
from piton.queueing.turns import turn_of
from piton.ranktable import delivery
from piton.reconcile import pod_group
from piton.reconcile.phases import running, starting
from piton.recovery import budgets, departures, incidents, restart, signals, stalls
from piton.status import events, group_status, logbook, pod_conditions
from piton.workloads.external.gangs import gang_owner
from piton.workloads.gang_info import Roster
from piton.workloads.lookup import roster_of
from piton.workloads.transition import Step

_OF_PHASE = {"phase", "reason", "message", "since"}
_SEATED = (Phase.BINDING, Phase.RUNNING)


def every_gang(view: View) -> set[Key]:
    """Those that have a group, and those whose pods wait for one."""
    return {group.meta.key for group in view.groups} | view.pods.groups()


def in_turn(ledger: Ledger, keys: Iterable[Key]) -> list[Roster]:
    """A gang that does not fit takes nothing, so those behind it pass."""
    rosters = list(filter(None, (roster_of(ledger.view, key, ledger.now) for key in keys)))
    return sorted(rosters, key=partial(turn_of, ledger)) if len(rosters) > 1 else rosters


def plan_gang(ledger: Ledger, roster: Roster) -> Plan:
    """Decide for one gang, and record the plan in the ledger for the gangs after it."""
    view, now, before = ledger.view, ledger.now, roster.status
    roster, wake_at, actions = _advance(ledger, budgets.in_its_window(ledger, roster))
    roster = _noted(budgets.in_its_window(ledger, roster), now)
    roster = roster.changed(logbook=logbook.kept_up(before, roster.status, now))
    bindings = binds(ledger, roster) if roster.status.phase in _SEATED else []
    signal, refusal = signals.write_reset_config(ledger, roster), view.refusals.get(roster.key)
    # A signal goes before the deletes that it announces, unless it has been refused already.
    signal_is_refused = bool(signal and refusal and refusal.name == signal.key.name)
    _, tell_at, told = pod_conditions.tell_waiting_pods(ledger, roster)
    group = pod_group.keep_up(view, roster) or group_status.write_group_status(view, roster, now)
    ranks_free_at = roster.guest.ranks_free_at if roster.guest else None
    wanting, intent = wants_room(roster), _write_gang(view, roster)
    plan = Plan(
        # The intent is stored before anything is done about it, and the old table is
        # withdrawn before any pod is bound.
        stages=staged(
            [intent],
            [
                None if signal_is_refused else signal,
                *pod_conditions.mark_disrupted(roster, actions, now),
            ],
            [
                *delivery.deliver_table(view, roster, now),
                *actions,
                *volume_writes(ledger, roster),
                *events.announcements(before, roster, now),
            ],
            bindings or [group, *told, *delivery.refresh_mounts(view, roster)],
            [signal] if signal_is_refused else [],
        ),
        wake_at=earliest(
            wake_at,
            budgets.next_change_at(roster, now),
            stalls.next_stall_at(roster, now),
            tell_at,
            ranks_free_at,
            ledger.valid_until if wanting else None,
        ),
        gang=roster.status,
        wants_room=wanting,
        is_urgent=bool(actions and (new := roster.status.incident_since(before)) and new.is_open),
        lost_nodes=_lost_nodes(ledger, roster.key, before) if intent or actions else frozenset(),
        doubts=_doubts(view, roster.key, before),
    )
    ledger.record(roster.key, plan)
    # Another controller waits for its group's status before it makes pods.
    return plan if roster.guest else replace(plan, reports=_reports(plan, before))


def _lost_nodes(ledger: Ledger, key: Key, stored: GangStatus) -> frozenset[str]:
    # A gang that is being adopted has pods, and no seats yet.
    nodes = {pod.node for pod in ledger.view.pods.of_group(key).values() if pod.node}
    nodes.update(seat.node for seat in stored.seats)
    return frozenset(name for name in nodes if ledger.view.liveness.lost(name, ledger.now))


def _doubts(view: View, key: Key, stored: GangStatus) -> tuple[Doubt, ...]:
    uids = (seat.pod_uid for seat in stored.seats if seat.pod_uid and not seat.succeeded)
    return tuple(
        Doubt(uid, key.namespace, stop.reason)
        for uid in uids
        for stop in view.pods.successes.get(uid, ())
    )


def _reports(plan: Plan, before: GangStatus) -> Stage:
    """The group's status, and the Gang's too if all that it says is that the pods are bound."""
    actions, after = plan.actions, plan.gang or before
    is_bound = before.phase is Phase.BINDING and after.phase is Phase.RUNNING
    kinds = {each.resource for each in actions}
    is_all = is_bound and before == after.model_copy(update=before.model_dump(include=_OF_PHASE))
    waiting = (GANG, POD_GROUP) if is_all and kinds <= {GANG, POD_GROUP} else (POD_GROUP,)
    return tuple(each for each in actions if each.resource in waiting)


def _noted(roster: Roster, now: float) -> Roster:
    """What is kept in the Gang whatever its phase."""
    return roster.changed(
        incidents=incidents.stamped(roster, now),
        arrived_at=roster.status.arrived_at or now,
        size=roster.terms.replicas if roster.terms.elastic else None,
        history=history_of(roster),
        warnings=events.warnings(roster, now),
        first_deadline=roster.status.first_deadline if roster.outgoing else None,
        rolling=(roster.guest and roster.guest.rolling) or None,
        workload=roster.job.name if roster.guest else None,
        layout=roster.terms.layout if roster.guest else None,
    )


def _advance(ledger: Ledger, roster: Roster) -> Step:
    """Go through as many phases as the facts allow: each one skipped saves a write."""
    for _ in Phase:
        step = _step_for(roster)(ledger, roster)
        if step.roster.status.phase is roster.status.phase:
            break
        was_stopping, roster = roster.status.phase is Phase.STOPPING, step.roster
        if was_stopping and (last := roster.status.last_incident) and last.cause.gives_up_turn:
            # This pass is in a stopping gang's turn, and now it must wait for its turn in line.
            break
    return step


def _step_for(roster: Roster) -> Callable[[Ledger, Roster], Step]:
    phase = roster.status.phase
    if roster.status.is_over:
        return departures.reopen
    if roster.terms.suspended:
        return restart.suspend
    if phase in _SEATED:
        return running.supervise
    if roster.outgoing or phase is Phase.STOPPING:
        return restart.stop_outgoing
    return starting.place if phase is Phase.WAITING else starting.admit


def wants_room(roster: Roster) -> bool:
    status = roster.status
    if status.is_over or status.phase is Phase.SUSPENDED:
        return False
    if roster.terms.replicas < roster.asked.replicas:
        return True
    return not roster.is_settled or bool(status.unhandled_fault or roster.options.spare_nodes)


def _write_gang(view: View, roster: Roster) -> Create | Replace | None:
    stored = view.gangs.get(roster.key)
    owner = gang_owner(roster.group)
    if stored and stored.status == roster.status and stored.meta.controlled_by(owner.uid):
        return None
    # Owned by the group's controller, so as to outlive the PodGroup of a finished job.
    metadata: Json = {"ownerReferences": [owner.to_wire()]}
    status = roster.status.to_wire()
    if not stored:
        return Create(GANG, roster.key, manifest(GANG, roster.key, metadata, status=status))
    metadata |= {"labels": stored.meta.labels, "annotations": stored.meta.annotations}
    metadata |= as_seen(stored.meta)
    return Replace(GANG, roster.key, manifest(GANG, roster.key, metadata, status=status))
