"""What a gang does when a process has failed and no hardware fault is known."""

import math
from collections.abc import Container, Sequence
from dataclasses import replace

from piton.api import names
from piton.api.base import Key
from piton.api.causes import Cause
from piton.api.gang import Notice, Remedy
from piton.api.reasons import Reason
from piton.api.resources import LEASE
from piton.cluster.actions import Read, earliest
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery import blame, budgets, scope
from piton.recovery.failures import RankFailure, describe, has_restarted, how_it_failed
from piton.recovery.incidents import RANKS_KEPT
from piton.recovery.responses import Fail, Response, Stay
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition

_LOWEST_SIGNAL_EXIT = 128
# A kubelet renews its Lease every 10 s, so the third read normally shows a change.
_LEASE_POLL_SECONDS, _LEASES_PER_PLAN = 5.25, 128


def after_crash(
    snapshot: Snapshot,
    gang: GangInfo,
    crashes: Sequence[RankFailure],
    faults: Sequence[RankFailure],
    node_verdict_at: float | None,
) -> Response:
    """`node_verdict_at` is when a silent node of the gang will count as lost."""
    options = gang.options
    crashes = sorted(crashes, key=lambda each: (each.since, each.rank))
    first, crashed_at = gang.members({crashes[0].rank})[0], crashes[0].since or 0
    restart = scope.restart(snapshot, gang, crashes)
    if _is_aftermath(snapshot, gang, crashes[0]):
        return replace(restart, counted=False, continues=True)
    has_budget = options.reschedules and options.retry_times > 0
    if _has_retry_left(gang) or (not has_budget and _retryable_exit(gang, first)):
        too_many = budgets.over_threshold(gang, restart.failures, snapshot.now)
        fail = scope.over_limit(gang, restart.failures) or too_many
    else:
        message = _failure_message(gang, crashes, faults)
        fail = Fail(Notice(reason=Reason.JOB_FAILED, message=message), crashes)
    # A process often dies before its chip's fault, or its peer's node, is reported. A retry can be
    # given back, but not the job's end, nor the processes that ClusterD might have saved.
    if not (options.reschedules and (fail or scope.clusterd_drives(snapshot, gang))):
        return fail or restart
    if node_verdict_at:
        return Stay(None, node_verdict_at if node_verdict_at < math.inf else None)
    seconds, why = snapshot.settings.fault_settle_seconds, "ClusterD drives the job's recovery"
    if fail:
        why = "the job has no retry left"
        # An external workload's end is up to its controller, which does not wait for us.
        ranks = {each.rank for each in crashes}
        if not gang.external and _unheard_nodes(snapshot, gang, ranks, crashed_at):
            seconds = blame.node_notice_seconds(snapshot)
    if snapshot.now >= crashed_at + seconds:
        return fail or restart
    message = (
        f"{describe(crashes[:1])}. Waiting up to {seconds} s for a fault to explain it, as {why}."
    )
    return Stay(Notice(reason=Reason.CRASH_UNEXPLAINED, message=message), crashed_at + seconds)


def crashes_in_place(snapshot: Snapshot, gang: GangInfo) -> list[RankFailure]:
    """Crashes that the kubelet restarted. During a replacement, survivors may restart to rejoin."""
    crashes = []
    for seat, pod in () if gang.status.replacing else gang.seated:
        if pod and has_restarted(seat, pod) and pod.restarts.last.exit_code != 0:
            how, seen_at = how_it_failed(pod.restarts.last), pod.restarts.seen_at
            text = f"a container of pod {pod.name} on node {seat.node} {how}"
            crashes.append(RankFailure(Cause.POD_FAILED, seat.rank, text, since=seen_at))
    return [each for each in crashes if not _is_aftermath(snapshot, gang, each)]


def crashes_to_reschedule(snapshot: Snapshot, gang: GangInfo) -> list[RankFailure]:
    """A container's crash fails its pod while retries last, and is then left to the kubelet."""
    if not _has_retry_left(gang):
        return []
    recent = {pod.rank for pod in gang.members() if pod.restarts.is_recent}
    return [each for each in crashes_in_place(snapshot, gang) if each.rank in recent]


def ask_after_peers(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """While a last crash waits, read its peers' Leases: one that is renewed is no dead machine."""
    fault, ended = gang.status.unhandled_fault, [pod for pod in gang.members() if pod.failed_at]
    if not (fault and fault.reason == Reason.CRASH_UNEXPLAINED and ended) or gang.external:
        return Transition(gang)
    crashed_at = min(pod.failed_at or 0 for pod in ended)
    nodes = _unheard_nodes(snapshot, gang, {pod.rank for pod in ended}, crashed_at)
    read_at = {node: snapshot.cache.liveness.heartbeat(node).read_at for node in nodes}
    due_at = {
        node: at + _LEASE_POLL_SECONDS if at >= crashed_at else 0 for node, at in read_at.items()
    }
    due = [node for node, at in due_at.items() if at <= snapshot.now][:_LEASES_PER_PLAN]
    reads = tuple(Read(LEASE, Key(names.NODE_LEASE_NAMESPACE, node)) for node in due)
    return Transition(gang, earliest(*(at for at in due_at.values() if at > snapshot.now)), reads)


def _unheard_nodes(
    snapshot: Snapshot, gang: GangInfo, crashed: Container[int | None], crashed_at: float
) -> list[str]:
    """The nodes that may have died unnoticed. One that has reported a crash is alive."""
    nodes = {seat.node for seat, _ in gang.seated if not seat.succeeded}
    nodes -= {seat.node for seat, _ in gang.seated if seat.rank in crashed}
    heartbeat = snapshot.cache.liveness.heartbeat
    return sorted(node for node in nodes if heartbeat(node).alive_after < crashed_at)


def _has_retry_left(gang: GangInfo) -> bool:
    options = gang.options
    return options.reschedules and gang.status.software_restarts < options.retry_times


def _is_aftermath(snapshot: Snapshot, gang: GangInfo, crash: RankFailure) -> bool:
    """A survivor that crashes while a peer is being replaced belongs to that incident."""
    last = gang.status.last_incident
    if not last or last.attempt != gang.status.attempt:
        return False
    if last.action in (Remedy.RESTART_JOB, Remedy.IN_PLACE):
        return False
    survivor = crash.rank not in last.ranks and len(last.ranks) < RANKS_KEPT
    settled_at = (last.running_at or math.inf) + snapshot.settings.fault_settle_seconds
    return survivor and (crash.since or 0) < settled_at


def _retryable_exit(gang: GangInfo, pod: Pod) -> bool:
    code = pod.ending.exit_code
    killed = code is None or code >= _LOWEST_SIGNAL_EXIT
    return killed and pod.role in gang.terms.exit_code_roles


def _failure_message(
    gang: GangInfo, crashes: Sequence[RankFailure], faults: Sequence[RankFailure]
) -> str:
    options, mode, retries = gang.options, names.FAULT_SCHEDULING, names.FAULT_RETRY_TIMES
    if gang.group.is_check:
        advice = "This is a pair check. For its verdict, see piton nodes."
    elif faults:
        advice = f"{describe(faults)}. Label {mode} would have moved the job."
    elif options.reschedules and options.retry_times:
        advice = f"All {options.retry_times} of its {retries} are used."
    else:
        labels = f"label {retries}" if options.reschedules else f"labels {mode} and {retries}"
        advice = f"To retry crashes, set {labels}."
    return f"{describe(crashes)}. {advice}"
