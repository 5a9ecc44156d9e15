"""Reads a pair's result from its job. Only a check that really ran can fail."""

from pydantic import Field, ValidationError

from piton.api.base import Key, Wire
from piton.api.gang import GangStatus
from piton.api.node_check import Pair, Verdict
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.pod_status import CREATING, Outcome
from piton.cluster.snapshot.snapshot import Snapshot
from piton.node_check.availability import is_sound

_PASSING_STALLS = (CREATING, "ErrImagePull")


class _Timing(Wire):
    seconds: float = Field(gt=0, allow_inf_nan=False)


def result_of(snapshot: Snapshot, pair: Pair, key: Key, deadline: float) -> Pair:
    """The pair with its verdict, or unchanged while its job may still end in time."""
    cache, job = snapshot.cache, snapshot.cache.jobs.get(key)
    gang, pods = (cache.gangs.get(job.group), cache.pods_of(job)) if job else (None, [])
    status, is_late = gang.status if gang else GangStatus(), snapshot.now >= deadline
    # The pods are asked and not the Gang, which may lag behind them after an outage.
    if sum(pod.succeeded for pod in pods) == len(pair.nodes):
        seconds = max(filter(None, map(_seconds, pods)), default=None)
        return pair.changed(verdict=Verdict.PASSED, seconds=seconds)
    if obstacle := _obstacle(snapshot, pair, status, pods):
        return pair.changed(verdict=Verdict.INCONCLUSIVE, detail=obstacle)
    crashed = next((pod for pod in pods if pod.outcome is Outcome.CRASHED), None)
    if crashed and status.running_at:
        # The pod that fails first need not be on the bad node, so its node is not named.
        return pair.changed(verdict=Verdict.FAILED, detail=f"exit code {crashed.ending.exit_code}")
    # A check that was slow to start has not had its time.
    limit = snapshot.settings.node_check_seconds
    still_runs = any(pod.is_working for pod in pods)
    if is_late and still_runs and status.running_at and status.running_at <= deadline - limit / 2:
        return pair.changed(verdict=Verdict.FAILED, detail=f"no end within {limit} s")
    if not (is_late or (job and job.finished)):
        return pair
    said = job.status.conditions[-1].message if job and job.finished else status.message
    detail = f"job {key} did not get to run ({said.rstrip('.')[:300] or 'it was not created'})"
    return pair.changed(verdict=Verdict.INCONCLUSIVE, detail=detail)


def _obstacle(snapshot: Snapshot, pair: Pair, status: GangStatus, pods: list[Pod]) -> str:
    for name in pair.nodes:
        if not ((node := snapshot.cache.nodes.named(name)) and is_sound(snapshot, node)):
            return f"node {name} had a reported fault during the check"
    for pod in pods:
        if pod.stall and pod.stall.reason not in _PASSING_STALLS:
            return f"the check's pod on {pod.node} did not start ({pod.stall.reason})"
        never_ran = pod.ending.exit_reason == "StartError"
        if never_ran or pod.ending.container not in ("", pod.main_container):
            return f"the check's pod on {pod.node} did not start ({pod.ending.exit_reason})"
    return "the check was interrupted" if status.attempt else ""


def _seconds(pod: Pod) -> float | None:
    try:
        return _Timing.model_validate_json(pod.ending.termination_message).seconds
    except ValidationError:
        return None
