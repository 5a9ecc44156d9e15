"""The handlers of AscendJobs and their Services.

See `on_job` and `on_service` in `cluster/cache/changes.py` for who is woken.
"""

from piton.controllers.reflector import Reflector, WatchEvent


def ascend_job_changed(reflector: Reflector, event: WatchEvent) -> None:
    """`reconcile/job.py` then creates the job's PodGroup, Service and pods, and its status."""
    reflector.record(event)


def service_changed(reflector: Reflector, event: WatchEvent) -> None:
    """`reconcile/job_objects.py` then recreates a job's deleted Service at its old address."""
    reflector.record(event)
