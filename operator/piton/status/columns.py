"""The fields of a job's status that `kubectl get` shows. MindCluster's CRD drops them."""

from piton.api.ascendjob import AscendJobStatus
from piton.api.gang import GangStatus, Remedy
from piton.api.reasons import Reason
from piton.api.text import plain
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.records import Job
from piton.status import conditions
from piton.status.conditions import KEEPS_ITS_PODS
from piton.workloads.gang_info import GangInfo

_LONGEST_NAME = 253
# The first of these that is false says more than the state's own reason.
_TELLING = (
    conditions.SCHEDULED,
    conditions.PODS_RUNNING,
    conditions.HARDWARE_HEALTHY,
    conditions.PROGRESSING,
    conditions.UP_TO_DATE,
)


def with_columns(cache: ClusterCache, job: Job, status: AscendJobStatus) -> AscendJobStatus:
    gang, stored = GangInfo.of(cache, job.group), cache.gangs.get(job.group)
    return status.changed(
        reason=_reason(status),
        queue=plain(job.queue[:_LONGEST_NAME]),
        chips=gang.terms.units if gang else status.chips,
        restarts=_restarts(stored.status) if stored else 0,
    )


def is_stored(status: AscendJobStatus, stored: AscendJobStatus) -> bool:
    """Where the CRD drops the columns, they alone are no reason to write."""
    if stored.reason is None:
        status = status.changed(reason=None, queue=None, chips=None, restarts=None)
    return status == stored


def _reason(status: AscendJobStatus) -> str:
    state = status.conditions[-1]
    false = {each.type: each.reason for each in status.conditions if each.status == "False"}
    if state.reason == Reason.JOB_VALID_FAILED:
        return false.get(conditions.SPEC_ACCEPTED, state.reason)
    if state.type in (conditions.SUCCEEDED, conditions.FAILED, conditions.SUSPENDED):
        return state.reason
    for each in status.conditions:
        if each.type == conditions.SPEC_ACCEPTED and each.message.endswith(KEEPS_ITS_PODS):
            return each.reason
    return next((false[each] for each in _TELLING if each in false), state.reason)


def _restarts(gang: GangStatus) -> int:
    """Every incident that restarted a container or more, whether or not it spent a limit."""
    uncounted = sum(bool(each.part_of) or each.action is Remedy.FAIL_JOB for each in gang.incidents)
    return gang.incidents[-1].number - uncounted if gang.incidents else 0
