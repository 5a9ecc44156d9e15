"""Which pods a restart takes, how long they get to exit, and how long survivors wait."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from piton.api import names
from piton.api.causes import CAUSES, Cause
from piton.api.gang import Notice, Phase
from piton.api.network import Policy
from piton.api.reasons import Reason
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count
from piton.recovery.failures import RankFailure, describe
from piton.recovery.responses import FORCE_GRACE_SECONDS, Fail, Restart
from piton.workloads.external.instances import by_instance
from piton.workloads.external.sizing import is_automatic
from piton.workloads.gang_info import GangInfo


def clusterd_drives(snapshot: Snapshot, gang: GangInfo) -> bool:
    registered = gang.options.process_recovery in ("on", "pause")
    return registered and snapshot.cache.clusterd.alive(snapshot.now)


def restart(snapshot: Snapshot, gang: GangInfo, failures: Sequence[RankFailure]) -> Restart:
    by_rank: dict[int, RankFailure] = {}
    for failure in (*failures, *_self_reported(gang)):
        by_rank.setdefault(failure.rank, failure)
    failures = list(by_rank.values())
    grace = grace_seconds(snapshot, gang, node_lost=any(each.node_lost for each in failures))
    counted = CAUSES[failures[0].cause].spends_backoff_limit
    whole = _restarts_whole(gang, failures)
    failures += () if whole else _rest_of_instances(gang, by_rank.keys())
    response = Restart(failures, grace, whole=whole, counted=counted)
    if _is_planned(gang, failures[0]):
        # The signal reaches every pod and tells it to exit, so survivors must not get it.
        grace = snapshot.settings.grace_over_time
        response = replace(response, grace_seconds=grace, checkpoint=response.whole)
    return as_further_move(gang, response)


def _rest_of_instances(gang: GangInfo, ranks: Set[int]) -> Iterator[RankFailure]:
    """Where several instances share the gang, each restarts as a whole."""
    instances = by_instance(gang.members())
    for name, pods in instances.items() if len(instances) > 1 else ():
        if not ranks.isdisjoint(own := {pod.rank or 0 for pod in pods}):
            text = f"instance {name} restarts"
            yield from (RankFailure(Cause.POD_DISRUPTED, r, text) for r in sorted(own - ranks))


def _is_planned(gang: GangInfo, failure: RankFailure) -> bool:
    """A drain, eviction or delete. ClusterD asks for a delete only to recover from a fault."""
    asked = any(pod.operator_request == "delete" for pod in gang.members({failure.rank}))
    return failure.cause is Cause.POD_DISRUPTED and not asked


def as_further_move(gang: GangInfo, response: Restart) -> Restart:
    """A crash's restart may have gone back to bad hardware. Leaving it is the same incident."""
    status = gang.status
    if not (status.free_move_until and (last := status.last_incident)):
        return response
    there = {seat.rank for seat in status.seats if seat.node == last.node}
    leaves = any(f.rank in there and (f.fault or CAUSES[f.cause].pauses) for f in response.failures)
    return replace(response, counted=False, continues=True) if leaves else response


def within_limit(gang: GangInfo, response: Restart) -> Restart | Fail:
    return (response.counted and over_limit(gang, response.failures)) or response


def over_limit(gang: GangInfo, failures: Sequence[RankFailure]) -> Fail | None:
    """Fail the job if its backoffLimit allows no further restart."""
    if not 0 < (limit := gang.terms.backoff_limit) <= gang.status.restarts:
        return None
    message = (
        f"{describe(failures)}. The job has used its {count(limit, 'restart')}"
        " (spec.runPolicy.backoffLimit)."
    )
    return Fail(Notice(reason=Reason.BACKOFF_LIMIT_EXCEEDED, message=message), failures)


def grace_seconds(snapshot: Snapshot, gang: GangInfo, *, node_lost: bool = False) -> int:
    settings = snapshot.settings
    if gang.options.forces:
        return FORCE_GRACE_SECONDS
    if node_lost:
        return min(settings.grace_over_time, settings.survivor_grace_seconds)
    return settings.grace_over_time


def _patience_seconds(snapshot: Snapshot, gang: GangInfo, *, no_room: bool) -> int | None:
    """How long survivors wait for a replacement before the whole job restarts."""
    options, settings = gang.options, snapshot.settings
    if gang.terms.replicas == 1 or (gang.external and gang.external.flexible):
        # No other pod depends on the replacement.
        return None
    if clusterd_drives(snapshot, gang):
        if options.elastic_training:
            # The survivors are still training, so they lose nothing by waiting.
            return None
        if options.process_recovery == "on":
            # ClusterD ends the wait itself. This is in case it does not.
            return options.reschedule_timeout_seconds + settings.restart_hold_seconds
    if options.process_recovery == "on":
        return options.reschedule_timeout_seconds
    # A replacement that is merely slow to be created is no reason to restart the rest.
    hurry = no_room and not options.pods_only
    return settings.pod_reschedule_seconds if hurry else settings.restart_hold_seconds


def _restarts_whole(gang: GangInfo, failures: Sequence[RankFailure]) -> bool:
    options = gang.options
    # Without every member, there would be no rank table for the survivors to resume with.
    if gang.status.phase is not Phase.RUNNING or any(s.succeeded for s in gang.status.seats):
        return True
    if gang.status.false_starts and failures[0].cause is Cause.POD_REJECTED:
        # This is the second refusal in a row. A new attempt pauses before each further try.
        return True
    if len(by_instance(gang.members())) > 1:
        return False
    instance = gang.external.instance if gang.external else None
    if instance and instance.restarts_whole and not is_automatic(gang.group):
        return True
    if options.pods_only:
        return False
    # The others know the leader by an address and a rendezvous that die with it.
    if any(each.rank == gang.terms.leader_rank for each in failures):
        return True
    return not options.replaces_pods


def _self_reported(gang: GangInfo) -> list[RankFailure]:
    """A fault that a process reports starts nothing by itself, but joins a restart."""
    return [
        RankFailure(Cause.PROCESS_EXCEPTION, seat.rank, f"pod {pod.name} reported a software fault")
        for seat, pod in gang.seated
        if pod and pod.meta.labels.get(names.FAULT_TYPE) == "software"
    ]


class Escalation(NamedTuple):
    after_seconds: int
    ranks: tuple[int, ...] | None
    """Further ranks to replace, or None for the whole job."""
    unit: str = "block"


def next_escalation(snapshot: Snapshot, gang: GangInfo, *, no_room: bool) -> Escalation | None:
    """What restarts next if a replacement finds no place. A block moves whole, or not at all."""
    patience, settings = _patience_seconds(snapshot, gang, no_room=no_room), snapshot.settings
    if patience is None:
        return None
    options, layout, replacing = gang.options, gang.terms.layout, gang.status.replacing
    if not (layout and no_room) or options.pods_only:
        return Escalation(patience, None)
    # A rack run has the first half of its block's time. Process recovery goes no further.
    rack_runs = layout.runs[:1] if layout.policy is Policy.RACKS and layout.runs[0] > 1 else ()
    sizes = rack_runs if options.process_recovery == "on" else layout.runs
    block_seconds = min(settings.block_reschedule_seconds, patience)
    step = block_seconds // 2 if rack_runs and layout.runs[0] < layout.block else block_seconds
    for size in (each for each in sizes if each <= layout.pods):
        runs = {rank // size for rank in replacing}
        wider = tuple(r for r in range(layout.pods) if r // size in runs and r not in replacing)
        if wider:
            unit = "rack run" if size in rack_runs and size < layout.block else "block"
            return Escalation(step, None if gang.terms.leader_rank in wider else wider, unit)
        if size > 1 and options.process_recovery != "on":
            patience = max(settings.pod_reschedule_seconds - block_seconds, 0)
    return Escalation(patience, None)
