"""AIBrix's StormService. An instance is a PodSet, or one pod of a RoleSet."""

from collections.abc import Mapping

from piton.api.base import ObjectMeta
from piton.api.text import whole_number
from piton.cluster.objects.serving.instance import Instance

ROLE_SET = "RoleSet"
_SERVICE, _INDEX = "storm-service-name", "stormservice.orchestration.aibrix.ai/pod-group-index"
_SIZE_VARIABLE = "POD_GROUP_SIZE"


def instance(meta: ObjectMeta, environment: Mapping[str, str]) -> Instance | None:
    owner = meta.controller
    if not (owner and owner.kind in ("PodSet", ROLE_SET) and _SERVICE in meta.labels):
        return None
    service = f"StormService/{meta.labels[_SERVICE]}"
    if owner.kind == ROLE_SET:
        return Instance(service, is_one_pod=True)
    index, size = meta.labels.get(_INDEX, ""), environment.get(_SIZE_VARIABLE, "")
    return Instance(service, owner.name, rank=whole_number(index), size=whole_number(size))
