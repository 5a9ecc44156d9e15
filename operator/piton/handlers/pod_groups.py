"""The handlers of PodGroups, and of the Gangs in which Piton stores each group's state.

See `on_pod_group` and `on_gang` in `cluster/cache/changes.py` for who is woken.
"""

from piton.controllers.reflector import Reflector, WatchEvent


def pod_group_changed(reflector: Reflector, event: WatchEvent) -> None:
    """`reconcile/gang.py` then admits the group to its queue and places its pods together."""
    reflector.record(event)


def gang_changed(reflector: Reflector, event: WatchEvent) -> None:
    """`reconcile/phases/` then takes the gang's next step, and `reconcile/job.py` reports it."""
    reflector.record(event)
