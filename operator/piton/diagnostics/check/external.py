"""Judges an external workload by the pods and the PodGroup that the operator would see."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from piton.api import names, paths
from piton.api.ascendjob import MOST_REPLICAS
from piton.api.base import Json, Key
from piton.api.codes import Code
from piton.api.core import PodTemplate
from piton.api.paths import Path, Remark
from piton.api.reasons import Reason
from piton.api.settings import Settings
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.pod_sets import PodSet
from piton.cluster.objects.records import Group
from piton.cluster.objects.requirements import NPU_PREFIXES
from piton.diagnostics.check.shape import Mender, SchemaOf
from piton.diagnostics.check.verdict import Verdict, elsewhere, never_honoured
from piton.diagnostics.check.volcano import group_verdict
from piton.diagnostics.check.workload import Template, Workload, read_workload
from piton.workloads import options
from piton.workloads.ascendjob.advice import without_fault_scheduling
from piton.workloads.ascendjob.misplaced_keys import Metadata, misplaced_keys
from piton.workloads.chip_request import ChipRequest
from piton.workloads.errors import InvalidJobError
from piton.workloads.external.request import (
    chip_request,
    warnings,
    with_shares,
)
from piton.workloads.external.sizing import MINIMUM_KEYS
from piton.workloads.hardware_checks import RESOURCES, hardware_errors, unknown_request
from piton.workloads.parsing import parse_around_errors
from piton.workloads.pod_advice import pod_warnings
from piton.workloads.pod_limits import MOST_KINDS_OF_POD, check_pod_limits
from piton.workloads.table_size import overflow_warnings
from piton.workloads.topology import topology_warnings

_IN_LOWER_CASE = {each.lower() for each in RESOURCES}
_ANNOTATIONS = {*options.ANNOTATIONS, *MINIMUM_KEYS, names.QUEUE_NAME}


def judge_workload(
    written: Json, groups: Mapping[Key, Group], settings: Settings, schema_of: SchemaOf
) -> Verdict | None:
    """None if it has no pods for our scheduler. `groups` are the PodGroups in its file."""
    mender = Mender(f"A {str(written['kind'])[:64]}")
    if not (workload := read_workload(written, settings.scheduler_name, mender, schema_of)):
        return None
    errors, advice, pods = list[Remark](), list[Remark](), dict[Template, Pod]()
    for template in workload.templates[:MOST_KINDS_OF_POD]:
        parsed, raw, unreadable = parse_around_errors(
            PodTemplate, template.raw, template.path, Reason.INVALID_POD_TEMPLATE
        )
        errors += unreadable
        if parsed and parsed.spec.containers:
            pods[template] = pod = _pod(parsed, raw, template, workload.group.meta.namespace)
            errors += _past_limits(pod, template.path)
            advice += never_honoured(pod.requirements.unsupported, (*template.path, "spec"))
    is_whole = workload.is_one_gang and not errors and len(pods) == len(workload.templates)
    for gang in [pods] if workload.is_one_gang and pods else ({t: p} for t, p in pods.items()):
        verdict = _judge_gang(workload, gang, groups, settings, is_whole=is_whole)
        errors += verdict.errors
        advice += verdict.warnings
    errors = mender.independent([*errors, *elsewhere(workload.refused, errors)])
    return Verdict([*mender.errors, *errors], elsewhere(mender.independent(advice), errors))


def _pod(parsed: PodTemplate, raw: Json, template: Template, namespace: str) -> Pod:
    role = {names.TASK_SPEC: template.role} if template.role else {}
    keys = {"labels": parsed.metadata.labels, "annotations": parsed.metadata.annotations | role}
    meta = {"name": "", "namespace": namespace, **keys}
    return Pod.parse({"metadata": meta, "spec": raw.get("spec") or {}}, now=0)


def _past_limits(pod: Pod, path: Path) -> Iterator[Remark]:
    try:
        check_pod_limits(pod.requirements, (*path, "spec"))
    except InvalidJobError as error:
        yield from error.errors


def _judge_gang(
    workload: Workload,
    pods: dict[Template, Pod],
    groups: Mapping[Key, Group],
    settings: Settings,
    *,
    is_whole: bool,
) -> Verdict:
    named = next((pod.group for pod in pods.values() if pod.group), None)
    group = groups.get(named, workload.group) if named else workload.group
    # A named group may have other workloads' pods too, and labels that are not in this file.
    is_whole = is_whole and not named and all(each.replicas > 0 for each in pods)
    has_keys = named in groups if named else workload.is_one_gang
    owner = None if named else workload.owner_set
    pods = dict(zip(pods, with_shares(group, owner, pods.values()), strict=True))
    request = _request(settings, group, owner, pods)
    errors, by_default = _hardware_errors(request, is_whole=is_whole)
    errors += _unknown_resources(request, pods)
    owners: dict[Path, Metadata] = {each.path: pod.meta for each, pod in pods.items()}
    advice = [*by_default, *misplaced_keys({(): workload.meta} | owners, request)]
    last, pod = list(pods.items())[-1]
    advice += (_on_template(each, last) for each in warnings(request, owner, [pod]))
    for part, template in zip(request.parts[:-1], pods, strict=False):
        advice += pod_warnings(part, (*template.path, "spec"), request.options)
    if not errors:
        terms = request.terms(workload.meta.name, 1, list(pod.table_volumes), None)
        advice += (r._replace(path=last.path) for r in overflow_warnings(terms, settings))
    advice += topology_warnings(workload.group.spec, request.annotations)
    if has_keys:
        advice += (*without_fault_scheduling(request), *_unread_keys(workload, request, pods))
    else:
        errors = [each for each in errors if each.path != paths.label(names.RING_CONTROLLER)]
    # What is wrong with a PodGroup in the file is said there.
    said = group_verdict(group, settings) if named in groups else Verdict(())
    errors = [each for each in _located(errors, pods) if each not in said.errors]
    return Verdict(errors, [each for each in _located(advice, pods) if each not in said.warnings])


def _request(
    settings: Settings, group: Group, owner: PodSet | None, pods: dict[Template, Pod]
) -> ChipRequest:
    """The operator's request, with a part for each template that says where it is written."""
    request = chip_request(settings, group, owner, list(pods.values()), len(pods))
    parts = []
    for template, pod in pods.items():
        (part,) = chip_request(settings, group, owner, [pod], 1).parts
        replicas = min(max(template.replicas, 1), MOST_REPLICAS)
        asked_at = template.asking_for(part.requirements.resource)
        parts.append(part._replace(replicas=replicas, asked_at=asked_at))
    return replace(request, parts=tuple(parts))


def _hardware_errors(request: ChipRequest, *, is_whole: bool) -> tuple[list[Remark], list[Remark]]:
    """Second, those that rest on a default which any cluster with dynamic vNPUs has changed."""
    errors, setting = hardware_errors(request, is_whole=is_whole), "preset_virtual_device"
    if setting in request.settings.model_fields_set:
        return errors, []
    dynamic = replace(request, settings=request.settings.model_copy(update={setting: False}))
    anyway = hardware_errors(dynamic, is_whole=is_whole)
    return anyway, [each for each in errors if each not in anyway]


def _unknown_resources(request: ChipRequest, pods: dict[Template, Pod]) -> Iterator[Remark]:
    """No node has these, so the pods would wait for ever."""
    for part, template in zip(request.parts, pods, strict=True):
        for name in filter(_is_unknown_chip, dict(part.requirements.requests)):
            yield unknown_request(part._replace(asked_at=template.asking_for(name)), name)


def _is_unknown_chip(name: str) -> bool:
    return name not in RESOURCES and (
        name.startswith(NPU_PREFIXES) or name.lower() in _IN_LOWER_CASE
    )


def _unread_keys(
    workload: Workload, request: ChipRequest, pods: dict[Template, Pod]
) -> Iterator[Remark]:
    """Keys of the workload itself that reach neither its pods nor their group."""
    meta, fix = workload.meta, "does nothing here. Move it to the pod template."
    # Published manifests give every object the label of the ring controller.
    labels = meta.labels.keys() & set(options.LABELS) - {names.RING_CONTROLLER}
    for key in sorted(labels - request.labels.keys()):
        yield Remark(paths.label(key), f"Label {key} {fix}", Code.UNKNOWN_KEY)
    for key in sorted(meta.annotations.keys() & _ANNOTATIONS - request.annotations.keys()):
        if not any(key in pod.meta.annotations for pod in pods.values()):
            yield Remark(paths.annotation(key), f"Annotation {key} {fix}", Code.UNKNOWN_KEY)


def _on_template(remark: Remark, template: Template) -> Remark:
    """The operator's paths into a spec are a pod's."""
    in_spec = remark.path[0] == "spec"
    return remark._replace(path=(*template.path, *remark.path)) if in_spec else remark


def _located(remarks: list[Remark], pods: dict[Template, Pod]) -> list[Remark]:
    """Point a remark about a label or an annotation to the template whose value counts."""

    def locate(remark: Remark) -> Remark:
        match remark.path:
            case ("metadata", "labels" | "annotations" as field, key):
                having = [t.path for t, pod in pods.items() if key in getattr(pod.meta, field)]
                if having and remark.code != Code.UNKNOWN_KEY:
                    return remark._replace(path=(*having[-1], *remark.path))
        return remark

    return [locate(each) for each in remarks]
