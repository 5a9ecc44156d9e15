"""The handlers of the kinds that limit which gang may run, and where."""

from piton.api import resources
from piton.controllers.reflector import Reflector, WatchEvent

CONSTRAINTS = (
    resources.RESOURCE_QUOTA,
    resources.PRIORITY_CLASS,
    resources.NAMESPACE,
    resources.DISRUPTION_BUDGET,
    resources.REPLICA_SET,
    resources.STATEFUL_SET,
    resources.BATCH_JOB,
    resources.HYPER_NODE,
    resources.STORAGE_CLASS,
    resources.CSI_NODE,
    resources.VOLUME,
    resources.VOLUME_CLAIM,
)


def queue_changed(reflector: Reflector, event: WatchEvent) -> None:
    """The waiting gangs then try again (`queueing/`), and `reconcile/queue.py` writes status."""
    reflector.record(event)


def constraint_changed(reflector: Reflector, event: WatchEvent) -> None:
    """`cluster/cache/changes.py` picks the gangs that are then reconciled."""
    reflector.record(event)
