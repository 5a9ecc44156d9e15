"""The plan for one gang: advance it through its phases, then order the writes that follow."""

from collections.abc import Callable
from dataclasses import replace

from piton.api.base import Json, Key
from piton.api.causes import CAUSES
from piton.api.gang import GangStatus, Phase
from piton.api.resources import GANG, POD_GROUP
from piton.cluster.actions import (
    Create,
    Plan,
    Replace,
    Stage,
    UnconfirmedSuccess,
    as_seen,
    earliest,
    manifest,
    staged,
)
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.binding import binds
from piton.placement.history import history_of
from piton.placement.volumes.binding import volume_writes
from piton.ranktable import delivery
from piton.reconcile import pod_group
from piton.reconcile.phases import running, starting
from piton.recovery import budgets, departures, incidents, restart, signals, stalls
from piton.status import events, group_status, logbook, pod_conditions
from piton.workloads.external.gangs import gang_owner
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition

_OF_PHASE = {"phase", "reason", "message", "since"}
_SEATED = (Phase.BINDING, Phase.RUNNING)


def reconcile_gang(snapshot: Snapshot, gang: GangInfo) -> Plan:
    """Decide for one gang, and record the plan in the ledger for the gangs after it."""
    cache, now, before = snapshot.cache, snapshot.now, gang.status
    gang, wake_at, actions = _advance(snapshot, budgets.in_its_window(snapshot, gang))
    gang = _noted(budgets.in_its_window(snapshot, gang), now)
    gang = gang.changed(logbook=logbook.kept_up(before, gang.status, now))
    bindings = binds(snapshot, gang) if gang.status.phase in _SEATED else []
    signal, refusal = signals.write_reset_config(snapshot, gang), cache.refusals.get(gang.key)
    # A signal goes before the deletes that it announces, unless it has been refused already.
    signal_is_refused = bool(signal and refusal and refusal.name == signal.key.name)
    _, tell_at, told = pod_conditions.tell_waiting_pods(snapshot, gang)
    group = pod_group.keep_up(cache, gang) or group_status.write_group_status(cache, gang, now)
    ranks_free_at = gang.external.ranks_free_at if gang.external else None
    wanting, intent = wants_room(gang), _write_gang(cache, gang)
    plan = Plan(
        # The intent is stored before anything is done about it, and the old table is
        # withdrawn before any pod is bound.
        stages=staged(
            [intent],
            [
                None if signal_is_refused else signal,
                *pod_conditions.mark_disrupted(gang, actions, now),
            ],
            [
                *delivery.deliver_table(cache, gang, now),
                *actions,
                *volume_writes(snapshot, gang),
                *events.announcements(before, gang, now),
            ],
            bindings or [group, *told, *delivery.refresh_mounts(cache, gang)],
            [signal] if signal_is_refused else [],
        ),
        wake_at=earliest(
            wake_at,
            budgets.next_change_at(gang, now),
            stalls.next_stall_at(gang, now),
            tell_at,
            ranks_free_at,
            snapshot.valid_until if wanting else None,
        ),
        gang=gang.status,
        wants_room=wanting,
        is_urgent=bool(actions and (new := gang.status.incident_since(before)) and new.is_open),
        lost_nodes=_lost_nodes(snapshot, gang.key, before) if intent or actions else frozenset(),
        unconfirmed_successes=_unconfirmed_successes(cache, gang.key, before),
    )
    snapshot.record(gang.key, plan)
    # Another controller waits for its group's status before it makes pods.
    return plan if gang.external else replace(plan, reports=_reports(plan, before))


def _lost_nodes(snapshot: Snapshot, key: Key, stored: GangStatus) -> frozenset[str]:
    # A gang that is being adopted has pods, and no seats yet.
    nodes = {pod.node for pod in snapshot.cache.pods.of_group(key).values() if pod.node}
    nodes.update(seat.node for seat in stored.seats)
    return frozenset(name for name in nodes if snapshot.cache.liveness.lost(name, snapshot.now))


def _unconfirmed_successes(
    cache: ClusterCache, key: Key, stored: GangStatus
) -> tuple[UnconfirmedSuccess, ...]:
    uids = (seat.pod_uid for seat in stored.seats if seat.pod_uid and not seat.succeeded)
    return tuple(
        UnconfirmedSuccess(uid, key.namespace, stop.reason)
        for uid in uids
        for stop in cache.pods.successes.get(uid, ())
    )


def _reports(plan: Plan, before: GangStatus) -> Stage:
    """The group's status, and the Gang's too if all that it says is that the pods are bound."""
    actions, after = plan.actions, plan.gang or before
    is_bound = before.phase is Phase.BINDING and after.phase is Phase.RUNNING
    kinds = {each.resource for each in actions}
    is_all = is_bound and before == after.changed(**before.model_dump(include=_OF_PHASE))
    waiting = (GANG, POD_GROUP) if is_all and kinds <= {GANG, POD_GROUP} else (POD_GROUP,)
    return tuple(each for each in actions if each.resource in waiting)


def _noted(gang: GangInfo, now: float) -> GangInfo:
    """What is kept in the Gang whatever its phase."""
    return gang.changed(
        incidents=incidents.stamped(gang, now),
        arrived_at=gang.status.arrived_at or now,
        size=gang.terms.replicas if gang.terms.elastic else None,
        history=history_of(gang),
        warnings=events.warnings(gang, now),
        first_deadline=gang.status.first_deadline if gang.outgoing else None,
        rolling=(gang.external and gang.external.rolling) or None,
        workload=gang.job.name if gang.external else None,
        layout=gang.terms.layout if gang.external else None,
    )


def _advance(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """Go through as many phases as the facts allow: each one skipped saves a write."""
    for _ in Phase:
        transition = _transition_for(gang)(snapshot, gang)
        if transition.gang.status.phase is gang.status.phase:
            break
        was_stopping, gang = gang.status.phase is Phase.STOPPING, transition.gang
        if (
            was_stopping
            and (last := gang.status.last_incident)
            and CAUSES[last.cause].gives_up_turn
        ):
            # This pass is in a stopping gang's turn, and now it must wait for its turn in line.
            break
    return transition


def _transition_for(gang: GangInfo) -> Callable[[Snapshot, GangInfo], Transition]:
    phase = gang.status.phase
    if gang.status.is_over:
        return departures.reopen
    if gang.terms.suspended:
        return restart.suspend
    if phase in _SEATED:
        return running.supervise
    if gang.outgoing or phase is Phase.STOPPING:
        return restart.stop_outgoing
    return starting.place if phase is Phase.WAITING else starting.admit


def wants_room(gang: GangInfo) -> bool:
    status = gang.status
    if status.is_over or status.phase is Phase.SUSPENDED:
        return False
    if gang.terms.replicas < gang.asked.replicas:
        return True
    return not gang.is_settled or bool(status.unhandled_fault or gang.options.spare_nodes)


def _write_gang(cache: ClusterCache, gang: GangInfo) -> Create | Replace | None:
    stored = cache.gangs.get(gang.key)
    owner = gang_owner(gang.group)
    if stored and stored.status == gang.status and stored.meta.controlled_by(owner.uid):
        return None
    # Owned by the group's controller, so as to outlive the PodGroup of a finished job.
    metadata: Json = {"ownerReferences": [owner.to_wire()]}
    status = gang.status.to_wire()
    if not stored:
        return Create(GANG, gang.key, manifest(GANG, gang.key, metadata, status=status))
    metadata |= {"labels": stored.meta.labels, "annotations": stored.meta.annotations}
    metadata |= as_seen(stored.meta)
    return Replace(GANG, gang.key, manifest(GANG, gang.key, metadata, status=status))
