"""Holds back a Volcano Job's first replacement pods, which may be about to be deleted.

Its controller makes a missing pod again before it acts on that pod's deletion. If the job has a
policy such as `PodEvicted: RestartJob`, it then deletes all the pods, the new ones too. Had they
been bound meanwhile, the job would start twice.
"""

from collections.abc import Iterable

from piton.cluster.objects.pod import Pod

_JOB_VERSION = "volcano.sh/job-version"
# The controller marks every pod that it will delete before it deletes the first.
_OUT_OF_SYNC = "volcano.sh/controller-out-of-sync"
# The controller needs some tens of milliseconds. Creation times are in whole seconds.
_PATIENCE_SECONDS = 3


def is_doomed(pod: Pod) -> bool:
    return _OUT_OF_SYNC in pod.meta.annotations


def may_be_withdrawn(
    replacements: Iterable[Pod], all_pods: Iterable[Pod], now: float
) -> tuple[list[Pod], float | None]:
    """The pods that are not to be placed yet, and until when."""
    pods = [pod for pod in replacements if not pod.node and _JOB_VERSION in pod.meta.annotations]
    if not pods or any(pod.is_live and is_doomed(pod) for pod in all_pods):
        return pods, None
    made_at = max(pod.meta.creation_timestamp for pod in pods)
    # An API server whose clock is far ahead must not hold up a recovery.
    if abs(now - made_at) < _PATIENCE_SECONDS:
        return pods, made_at + _PATIENCE_SECONDS
    return [], None
