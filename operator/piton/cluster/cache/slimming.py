"""Drops the bulk that a tenant's object may carry and that the operator never reads."""

from piton.api import resources
from piton.api.base import Json
from piton.api.devices import CONFIGURATION_KEYS
from piton.api.reasons import Reason
from piton.api.resources import Resource
from piton.cluster.objects.records import KEPT_DIGEST, digest_as_written, meta_of

# Piton copies, writes back or reads long annotations of these.
_WITH_ALL_ANNOTATIONS = (resources.ASCEND_JOB, resources.POD_GROUP, resources.GANG)
# Elsewhere it reads only one that can be long: the device plugin's list of a pod's chips.
_LONGEST_ANNOTATION = 8192


def slim(resource: Resource, raw: Json) -> None:
    meta = raw["metadata"]
    if resource == resources.ASCEND_JOB and _has_ended(raw):
        # Only its cleanup is left. A job that was refused for its size has ended too.
        if _was_refused(raw) and KEPT_DIGEST not in raw:
            raw[KEPT_DIGEST] = digest_as_written(meta_of(raw), raw.get("spec") or {})
        raw["spec"] = {"runPolicy": (raw.get("spec") or {}).get("runPolicy")}
    elif resource in _WITH_ALL_ANNOTATIONS or not resource.namespaced:
        return
    if annotations := meta.get("annotations"):
        meta["annotations"] = {
            key: value
            for key, value in annotations.items()
            if len(value) <= _LONGEST_ANNOTATION or key in CONFIGURATION_KEYS
        }


def _has_ended(job: Json) -> bool:
    conditions = (job.get("status") or {}).get("conditions") or ()
    holding = {each.get("type") for each in conditions if each.get("status") == "True"}
    return not holding.isdisjoint(("Succeeded", "Failed"))


def _was_refused(job: Json) -> bool:
    return bool(job["status"]["conditions"][-1].get("reason") == Reason.JOB_VALID_FAILED)
