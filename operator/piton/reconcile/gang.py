"""The plan for one gang: advance it through its phases, then order the writes that follow."""

from dataclasses import replace

from piton.api.base import Json, Key
from piton.api.causes import CAUSES
from piton.api.gang import GangStatus, Phase
from piton.api.network import Policy
from piton.api.reasons import Reason
from piton.api.resources import GANG, POD_GROUP
from piton.api.text import plain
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
from piton.cluster.cache.queue_choice import came_by_default
from piton.cluster.cache.unread import looks_absent, reads_for
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.binding import binds
from piton.placement.history import strict_node_history
from piton.placement.volumes.binding import volume_writes
from piton.queueing import time_limits
from piton.ranktable import delivery
from piton.reconcile import pod_group
from piton.reconcile.phases import running, starting
from piton.recovery import blame, budgets, departures, hangs, incidents, restart, signals, stalls
from piton.recovery.evidence import evidence_of
from piton.recovery.suspicion import with_point
from piton.status import events, logbook, pod_conditions
from piton.status.group_status import write_group_status
from piton.workloads.external.gangs import gang_owner
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition

_PHASE_FIELDS = {"phase", "reason", "message", "since"}
_SEATED = (Phase.BINDING, Phase.RUNNING)
_READ_SECONDS = 0.02
_LONGEST_NAME = 253


def reconcile_gang(snapshot: Snapshot, gang: GangInfo) -> Plan:
    cache, now, before = snapshot.cache, snapshot.now, gang.status
    reads = reads_for(cache, gang.job, gang.group)
    if any(looks_absent(cache, each.key) for each in reads):
        return Plan(staged(reads), now + _READ_SECONDS, wants_room=wants_room(gang))
    # 1. Advance the gang through its phases, to get its new status and what to do to its pods.
    was = blame.settle(snapshot, budgets.with_current_window(snapshot, gang))
    was = time_limits.unpinned(snapshot, was)
    gang, phase_due_at, actions = _advance(snapshot, was)
    # 2. Update the parts of the status that belong to no phase.
    gang = gang.changed(held=time_limits.clock(snapshot, was, gang))
    gang = _with_bookkeeping(snapshot, with_point(snapshot, was, gang), before)
    # 3. Order the writes. The Gang goes first, so that the intent is stored before it is acted on.
    # Only evidence precedes it, since nothing would call for that again once the Gang is stored.
    gang_write, evidence = _write_gang(cache, gang), evidence_of(snapshot, was, gang.status)
    _, marks_due_at, marks = pod_conditions.mark_waiting_pods(snapshot, gang)
    stages = staged([evidence], [gang_write, *reads])
    stages += _later_stages(snapshot, gang, before, actions, marks)
    # 4. Work out when to decide again if no event comes first.
    needs_room = wants_room(gang)
    wake_at = earliest(
        phase_due_at,
        marks_due_at,
        budgets.next_change_at(gang, now),
        blame.next_look_at(snapshot, gang),
        stalls.next_stall_at(gang, now),
        time_limits.runs_out_at(gang.status, now),
        gang.external.ranks_free_at if gang.external else None,
        snapshot.valid_until if needs_room else None,
    )
    # 5. Record the plan in the snapshot, so that the gangs after this one see its seats as taken.
    new_incident = gang.status.incident_since(before)
    changes_gang = bool(gang_write or actions)
    plan = Plan(
        stages,
        wake_at,
        gang=gang.status,
        wants_room=needs_room,
        is_urgent=bool(actions and new_incident and new_incident.is_open),
        is_recovery=bool(gang.status.open_incident),
        lost_nodes=_lost_nodes(snapshot, gang.key, before) if changes_gang else frozenset(),
        unconfirmed_successes=_unconfirmed_successes(cache, gang.key, before),
    )
    snapshot.record(gang.key, plan)
    # No report on an external workload may wait: its controller needs the status to make pods.
    return plan if gang.external else replace(plan, reports=_reports(plan, before))


def _advance(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """Go through as many phases as the facts allow: each one skipped saves a write."""
    for _ in Phase:
        transition = _run_phase(snapshot, gang)
        if transition.gang.status.phase is gang.status.phase:
            break
        was_stopping, gang = gang.status.phase is Phase.STOPPING, transition.gang
        last = gang.status.last_incident
        if was_stopping and last and CAUSES[last.cause].gives_up_turn:
            # A stopping gang is decided ahead of the queue. This one must now wait for its turn.
            break
    return transition


def _run_phase(snapshot: Snapshot, gang: GangInfo) -> Transition:
    phase, is_spent = gang.status.phase, time_limits.is_spent(snapshot.cache, gang, snapshot.now)
    if gang.status.is_over:
        stays_over = is_spent and gang.status.reason == Reason.TIME_LIMIT_EXCEEDED
        return Transition(gang) if stays_over else departures.reopen(snapshot, gang)
    if gang.terms.suspended:
        return restart.suspend(snapshot, gang)
    if phase in _SEATED:
        supervised = running.supervise(snapshot, gang)
        # A job that has ended by itself keeps its own outcome.
        if not is_spent or supervised.gang.status.is_over:
            return supervised
    if is_spent:
        return restart.stop_at_limit(snapshot, gang)
    if gang.outgoing or phase is Phase.STOPPING:
        return restart.stop_outgoing(snapshot, gang)
    if phase is Phase.WAITING:
        return starting.place(snapshot, gang)
    return starting.admit(snapshot, gang)


def _with_bookkeeping(snapshot: Snapshot, gang: GangInfo, before: GangStatus) -> GangInfo:
    gang, now = budgets.with_current_window(snapshot, gang), snapshot.now
    gang = gang.changed(incidents=incidents.with_progress(gang, now))
    gang = gang.changed(progress=hangs.progress_of(snapshot, gang))
    status, layout = gang.status, gang.terms.layout
    instance = gang.external.instance if gang.external else None
    earmarked_at = status.earmarked_at or (now if status.earmarks else None)
    gang = gang.changed(
        earmarked_at=earmarked_at if status.waiting_since else None,
        clear_at=status.clear_at if status.earmarks else None,
        arrived_at=gang.status.arrived_at or now,
        size=gang.terms.replicas if gang.terms.elastic else None,
        history=strict_node_history(gang),
        warnings=events.warnings(gang, now),
        first_deadline=gang.status.first_deadline if gang.outgoing else None,
        rolling=(gang.external and gang.external.rolling) or None,
        workload=gang.job.name if gang.external else None,
        service=instance.service if instance else status.service,
        layout=layout if gang.external or (layout and layout.policy is Policy.RACKS) else None,
        queue=plain(gang.group.queue[:_LONGEST_NAME]) or None,
        by_default=came_by_default(snapshot.cache, gang.key, gang.group.queue) or None,
    )
    return gang.changed(logbook=logbook.updated(snapshot, before, gang))


def _write_gang(cache: ClusterCache, gang: GangInfo) -> Create | Replace | None:
    stored, owner = cache.gangs.get(gang.key), gang_owner(gang.group)
    if stored and stored.status == gang.status and stored.meta.controlled_by(owner.uid):
        return None
    # The PodGroup's controller owns the Gang, so that it outlives the PodGroup of a finished job.
    metadata: Json = {"ownerReferences": [owner.to_wire()]}
    if stored:
        metadata |= {"labels": stored.meta.labels, "annotations": stored.meta.annotations}
        metadata |= as_seen(stored.meta)
    body = manifest(GANG, gang.key, metadata, status=gang.status.to_wire())
    return Replace(GANG, gang.key, body) if stored else Create(GANG, gang.key, body)


def _later_stages(
    snapshot: Snapshot, gang: GangInfo, before: GangStatus, actions: Stage, marks: Stage
) -> tuple[Stage, ...]:
    """The writes after the Gang's own. Each stage is sent only if those before it succeeded."""
    cache, now = snapshot.cache, snapshot.now
    bindings = binds(snapshot, gang) if gang.status.phase in _SEATED else []
    signal, refusal = signals.write_reset_config(snapshot, gang), cache.refusals.get(gang.key)
    is_refused = bool(signal and refusal and refusal.name == signal.key.name)
    group = pod_group.sync_automatic(cache, gang) or write_group_status(cache, gang, now)
    return staged(
        # The pods get notice before they are deleted.
        [None if is_refused else signal, *pod_conditions.mark_disrupted(gang, actions, now)],
        # The old rank table is withdrawn before any pod is bound.
        [
            *delivery.deliver_table(cache, gang, now),
            *actions,
            *volume_writes(snapshot, gang),
            *events.gang_events(before, gang, now),
        ],
        bindings or [group, *marks, *delivery.refresh_mounts(cache, gang)],
        # A signal that was refused before goes last, so that it holds up nothing.
        [signal if is_refused else None],
    )


def _lost_nodes(snapshot: Snapshot, key: Key, stored: GangStatus) -> frozenset[str]:
    # A gang that is being adopted has pods, and no seats yet.
    nodes = {pod.node for pod in snapshot.cache.pods.of_group(key).values() if pod.node}
    nodes.update(seat.node for seat in stored.seats)
    nodes.update(seat.node for crash in stored.unsettled for seat in crash.seats)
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
    """The PodGroup's write can wait, and so can the Gang's if it only says that all are bound."""
    actions, after = plan.actions, plan.gang or before
    is_bound = before.phase is Phase.BINDING and after.phase is Phase.RUNNING
    kinds = {each.resource for each in actions}
    phase = {name: getattr(before, name) for name in _PHASE_FIELDS}
    only_bound = is_bound and before == after.model_copy(update=phase)
    can_wait = (GANG, POD_GROUP) if only_bound and kinds <= {GANG, POD_GROUP} else (POD_GROUP,)
    return tuple(each for each in actions if each.resource in can_wait)


def wants_room(gang: GangInfo) -> bool:
    status = gang.status
    if status.is_over or status.phase is Phase.SUSPENDED:
        return False
    if gang.terms.replicas < gang.asked.replicas:
        return True
    return not gang.is_settled or bool(status.unhandled_fault or gang.options.spare_nodes)
