"""Asks each serving controller whether a pod is its own."""

from collections.abc import Mapping

from piton.api.ascendjob import MOST_REPLICAS
from piton.api.base import ObjectMeta
from piton.api.text import is_a_name
from piton.cluster.objects.serving import aibrix, infer_operator, lws
from piton.cluster.objects.serving.instance import Instance

_CONTROLLERS = (lws.instance, infer_operator.instance, aibrix.instance)


def instance_of(meta: ObjectMeta, environment: Mapping[str, str]) -> Instance | None:
    """Anyone can write these labels, and the names that they give go into paths."""
    for recognise in _CONTROLLERS if meta.controller else ():
        if found := recognise(meta, environment):
            is_named_well = all(map(is_a_name, filter(None, (found.name, found.group))))
            return found if is_named_well and (found.size or 0) <= MOST_REPLICAS else None
    return None
