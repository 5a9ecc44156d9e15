"""Reads a pod's spec once for all the pods that are alike, which then share one Demand."""

from functools import lru_cache

from pydantic import BaseModel
from pydantic_core import to_json

from piton.api import core, names
from piton.api.base import Json, ObjectMeta
from piton.cluster.objects.requirements import Demand, demand_of

_KINDS_OF_POD_KEPT = 4096
_LISTS_OF_STATUSES = ("containerStatuses", "initContainerStatuses")
_SIZES = ("name", "resources", "allocatedResources")


def _keys(model: type[BaseModel]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in model.model_fields.items())


_OF_SPEC, _OF_CONTAINER = _keys(core.PodSpec) - {"nodeName"}, _keys(core.Container)


def read_spec(raw: Json, meta: ObjectMeta) -> tuple[core.PodSpec, Demand]:
    """The spec is without its node, and without the volumes that are not claims."""
    spec = {key: value for key, value in raw["spec"].items() if key in _OF_SPEC}
    for key in ("containers", "initContainers"):
        spec[key] = [
            {field: value for field, value in container.items() if field in _OF_CONTAINER}
            for container in spec.get(key) or ()
        ]
    volumes = spec.get("volumes") or ()
    spec["volumes"] = [v for v in volumes if "persistentVolumeClaim" in v or "ephemeral" in v]
    spread = spec.get("topologySpreadConstraints") or ()
    telling = (key for each in spread for key in each.get("matchLabelKeys") or ())
    labels = tuple(
        (key, meta.labels[key])
        for key in (names.VNPU_LEVEL, names.VNPU_DVPP, *telling)
        if key in meta.labels
    )
    return _read(to_json(spec), meta.namespace, labels, to_json(_sizes(raw.get("status") or {})))


def _sizes(status: Json) -> Json:
    """What a status says about a resize."""
    sizes: Json = {
        key: [{field: each.get(field) for field in _SIZES} for each in status.get(key) or ()]
        for key in _LISTS_OF_STATUSES
    }
    conditions = status.get("conditions") or ()
    return sizes | {"conditions": [c for c in conditions if c["type"] == "PodResizePending"]}


@lru_cache(maxsize=_KINDS_OF_POD_KEPT)
def _read(
    spec_text: bytes, namespace: str, labels: tuple[tuple[str, str], ...], sizes: bytes
) -> tuple[core.PodSpec, Demand]:
    spec = core.PodSpec.model_validate_json(spec_text)
    return spec, demand_of(spec, namespace, dict(labels), core.PodStatus.model_validate_json(sizes))
