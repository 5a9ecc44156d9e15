"""Finds the pod templates of an external workload, and what its controller does with them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from piton.api import names
from piton.api.base import Json, ObjectMeta
from piton.api.codes import Code
from piton.api.paths import Path, Remark
from piton.cluster.objects.pod_sets import PodSet
from piton.cluster.objects.records import Group
from piton.diagnostics.check.api_rules import bad_keys, bad_metadata, bad_pod_spec, identity
from piton.diagnostics.check.shape import Mender, SchemaOf, object_schema

_VOLCANO_JOB = ("batch.volcano.sh/v1alpha1", "Job")
# Kubernetes' own kinds, and the field beside the template that says how many pods run at once.
_BUILT_IN = {
    ("v1", "Pod"): "",
    ("apps/v1", "Deployment"): "replicas",
    ("apps/v1", "ReplicaSet"): "replicas",
    ("apps/v1", "StatefulSet"): "replicas",
    ("apps/v1", "DaemonSet"): "",
    ("batch/v1", "Job"): "parallelism",
    ("batch/v1", "CronJob"): "parallelism",
}
_SETS = ("Deployment", "ReplicaSet", "StatefulSet")
_ANY_MAP = {"properties": {}, "type": "object", "additionalProperties": {"description": "unread"}}


@dataclass(frozen=True, eq=False)
class Template:
    path: Path
    raw: Json
    replicas: int
    """0 if that is not known."""
    role: str = ""

    def asking_for(self, resource: str) -> Path:
        for index, container in enumerate(_at(self.raw, "spec", "containers") or ()):
            for field in ("limits", "requests"):
                if resource in (_at(container, "resources", field) or ()):
                    return *self.path, "spec", "containers", index, "resources", field, resource
        return *self.path, "spec"


class Workload(NamedTuple):
    meta: ObjectMeta
    templates: list[Template]
    group: Group
    """The PodGroup of pods that name none."""
    owner_set: PodSet | None
    is_one_gang: bool
    """False for a kind that we do not know, whose templates may make any number of gangs."""
    refused: list[Remark]
    """Why the API server would refuse it, or its pods."""


def read_workload(
    written: Json, scheduler: str, mender: Mender, schema_of: SchemaOf
) -> Workload | None:
    """None if none of its pods names that scheduler."""
    kind = (str(written.get("apiVersion")), str(written["kind"]))
    default = names.VOLCANO_SCHEDULER if kind == _VOLCANO_JOB else ""
    places = [path for path, named in _templates(written, (), default) if named == scheduler]
    if not places:
        return None
    is_known = kind in _BUILT_IN or kind == _VOLCANO_JOB
    schema = schema_of(f"V1{kind[1]}") if kind in _BUILT_IN else _ANY_MAP
    mended = mender.mend(written, object_schema(schema, schema_of))
    refused, templates = list(bad_metadata(mended)), []
    for path in places:
        if not isinstance(raw := _at(mended, *path), dict):
            continue
        if kind not in _BUILT_IN:
            # Another controller may take more fields than a pod has, and fill in what is missing.
            judge = mender if is_known else Mender("")
            raw = judge.mend(raw, schema_of("V1PodTemplateSpec"), path)
        beside = _at(mended, *path[:-1]) if path else None
        if is_known:
            refused += _refused_pods(raw, path, beside)
        templates.append(_template(kind, path, raw, beside))
    meta = ObjectMeta.model_validate(identity(mended))
    owner_set = _owner_set(kind[1], mended) if kind in _BUILT_IN and kind[1] in _SETS else None
    return Workload(meta, templates, _group(kind, mended), owner_set, is_known, refused)


def _at(value: Any, *path: str | int) -> Any:
    for step in path:
        if isinstance(value, list) and isinstance(step, int):
            value = value[step]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def _templates(value: object, path: Path, scheduler: object) -> Iterator[tuple[Path, object]]:
    """Each kind keeps its templates in another place. A scheduler may be named above them."""
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from _templates(each, (*path, index), scheduler)
    elif isinstance(value, dict):
        spec = value["spec"] if isinstance(value.get("spec"), dict) else {}
        scheduler = spec.get("schedulerName") or scheduler
        if "containers" in spec:
            yield path, scheduler
            return
        within = [
            found
            for key, each in value.items()
            for found in _templates(each, (*path, key), scheduler)
        ]
        # `containers` may be misspelt.
        is_a_pod = path[-1:] == ("template",) or (not path and value.get("kind") == "Pod")
        yield from within or ([(path, scheduler)] if spec and is_a_pod else [])


def _template(kind: tuple[str, str], path: Path, raw: Json, beside: Any) -> Template:
    if kind == _VOLCANO_JOB:
        replicas, role = _at(beside, "replicas"), _at(beside, "name")
    elif field := _BUILT_IN.get(kind):
        replicas, role = 1 if _at(beside, field) is None else beside[field], ""
    else:
        replicas, role = int(kind[1] == "Pod"), ""
    number = replicas if isinstance(replicas, int) else 0
    return Template(path, raw, number, role if isinstance(role, str) else "")


def _refused_pods(raw: Json, path: Path, beside: Any) -> Iterator[Remark]:
    if path:
        yield from bad_keys(raw.get("metadata") or {}, (*path, "metadata"))
    claims = _at(beside, "volumeClaimTemplates")
    claims = claims if isinstance(claims, list) else []
    named = [str(_at(each, "metadata", "name")) for each in claims]
    yield from bad_pod_spec(raw.get("spec") or {}, (*path, "spec"), named)
    selected, labels = _at(beside, "selector", "matchLabels"), _at(raw, "metadata", "labels") or {}
    for key, value in selected.items() if isinstance(selected, dict) else ():
        if labels.get(key, "") != value:
            text = f"The selector wants {key}: {value}. Give the pod template that label."
            where = (*path[:-1], "selector", "matchLabels", key)
            yield Remark(where, text, Code.SELECTOR_MISMATCH)


def _owner_set(kind: str, mended: Json) -> PodSet:
    meta = identity(mended)
    if kind == "Deployment":
        # Its ReplicaSet has its annotations, but the labels of its template.
        meta["labels"] = _at(mended, "spec", "template", "metadata", "labels")
    default = "OrderedReady" if kind == "StatefulSet" else ""
    policy = _at(mended, "spec", "podManagementPolicy") or default
    return PodSet(ObjectMeta.model_validate(meta), 0, one_at_a_time=policy == "OrderedReady")


def _group(kind: tuple[str, str], mended: Json) -> Group:
    meta = identity(mended)
    if kind in _BUILT_IN:
        # Of a batch Job, the operator reads the annotations. A CronJob copies its template's.
        own = _at(mended, "spec", "jobTemplate", "metadata") if kind[1] == "CronJob" else meta
        read = _at(own, "annotations") if kind[0] == "batch/v1" else None
        return Group.parse({"metadata": meta | {"labels": None, "annotations": read}})
    # A job's controller copies the job's keys to the PodGroup, and Volcano's this field too.
    topology = _at(mended, "spec", "networkTopology") if kind == _VOLCANO_JOB else None
    return Group.parse({"metadata": meta, "spec": {"networkTopology": topology}})
