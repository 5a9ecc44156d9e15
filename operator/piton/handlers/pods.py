"""The handler of pods: all of them, as any pod takes room on its node.

See `on_pod` in `cluster/cache/changes.py` for who is woken.
"""

from piton.controllers.reflector import Reflector, WatchEvent


def pod_changed(reflector: Reflector, event: WatchEvent) -> None:
    """`reconcile/gang.py` then binds a new pod or recovers from a failed one, and
    `reconcile/job.py` replaces a missing one. If room was freed, the waiting gangs try again."""
    reflector.record(event)
