"""Drops the bulk that a tenant's object may carry and that the operator never reads."""

from piton.api import resources
from piton.api.base import Json
from piton.api.resources import Resource

# Piton copies, writes back or reads long annotations of these.
_WITH_ALL_ANNOTATIONS = (resources.ASCEND_JOB, resources.POD_GROUP, resources.GANG)
# The longest that Piton reads elsewhere, the addresses of a pod's 16 chips, is under 2 KiB.
_LONGEST_ANNOTATION = 8192


def slim(resource: Resource, raw: Json) -> None:
    meta = raw["metadata"]
    if resource == resources.ASCEND_JOB and _has_ended(raw):
        # Only its cleanup is left. A job that was refused for its size has ended too.
        raw["spec"] = {"runPolicy": (raw.get("spec") or {}).get("runPolicy")}
    elif resource in _WITH_ALL_ANNOTATIONS or not resource.namespaced:
        return
    if annotations := meta.get("annotations"):
        short = (each for each in annotations.items() if len(each[1]) <= _LONGEST_ANNOTATION)
        meta["annotations"] = dict(short)


def _has_ended(job: Json) -> bool:
    conditions = (job.get("status") or {}).get("conditions") or ()
    holding = {each.get("type") for each in conditions if each.get("status") == "True"}
    return not holding.isdisjoint(("Succeeded", "Failed"))
