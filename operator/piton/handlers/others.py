"""The handlers of the kinds that limit which gang may run, and where."""

from piton.controllers.reflector import Reflector, WatchEvent


def queue_changed(reflector: Reflector, event: WatchEvent) -> None:
    """The waiting gangs then try again (`queueing/`), and `reconcile/queue.py` writes status."""
    reflector.record(event)


def constraint_changed(reflector: Reflector, event: WatchEvent) -> None:
    """For quotas, priorities, storage, namespaces, disruption budgets, ReplicaSets and
    StatefulSets. `cluster/cache/changes.py` picks the gangs that are then reconciled."""
    reflector.record(event)
