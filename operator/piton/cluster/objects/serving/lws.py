"""LeaderWorkerSet, which OME uses too.

One StatefulSet makes all the leaders, and each leader owns another for its workers. So neither a
pod's owner nor its ordinal says which instance it is in, or which rank it has. Its labels do.
"""

from collections.abc import Mapping

from piton.api import names
from piton.api.base import ObjectMeta
from piton.api.text import whole_number
from piton.cluster.objects.serving.instance import Instance

_PREFIX = "leaderworkerset.sigs.k8s.io/"
_NAME, _GROUP, _WORKER, _REVISION, _SIZE, _EXCLUSIVE = (
    _PREFIX + key
    for key in (
        *("name", "group-index", "worker-index", "template-revision-hash"),
        *("size", "exclusive-topology"),
    )
)


def instance(meta: ObjectMeta, _: Mapping[str, str]) -> Instance | None:
    labels, annotations = meta.labels, meta.annotations
    index, size = whole_number(labels.get(_WORKER, "")), whole_number(annotations.get(_SIZE, ""))
    if index is None or not size or _NAME not in labels or _GROUP not in labels:
        return None
    leader = f"{labels[_NAME]}-{labels[_GROUP]}"
    return Instance(
        service=f"LeaderWorkerSet/{labels[_NAME]}",
        name=leader,
        rank=index,
        size=size,
        group=f"{names.AUTOMATIC_GROUP_PREFIX}{leader}-{labels.get(_REVISION, '0')}",
        has_leader=True,
        leader_goes_first=_EXCLUSIVE in annotations,
    )
