"""Judges one AscendJob as a cluster would: the API server, then the operator, then its pods."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from piton.api import paths
from piton.api.base import Json
from piton.api.crds import job_schema
from piton.api.paths import Remark
from piton.api.resources import ASCEND_JOB
from piton.api.settings import Settings
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.records import Job
from piton.diagnostics.check.api_rules import bad_keys, bad_name, bad_pod_spec
from piton.diagnostics.check.outlook import Outlook, outlook_of
from piton.diagnostics.check.shape import schema_errors, without_nulls
from piton.workloads.ascendjob.acceptance import accept
from piton.workloads.ascendjob.manifests import scheduler_of
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.ascendjob.role_keys import unreadable
from piton.workloads.errors import InvalidJobError, unsupported

# This has the length of the suffix that the API server adds to a generateName.
_SUFFIX = "xxxxx"


class Schemas(NamedTuple):
    """Kubernetes' own schemas, in the OpenAPI form that a CRD has."""

    metadata: Json
    pod_spec: Json


class Verdict(NamedTuple):
    errors: Sequence[Remark]
    warnings: Sequence[Remark] = ()
    outlook: Outlook | None = None
    stored: Json | None = None
    """The job as the API server would store it."""


def judge(written: Json, settings: Settings, schemas: Schemas) -> Verdict:
    if errors := list(_refused_by_api_server(written, schemas)):
        return Verdict(errors)
    stored = _as_stored(written)
    job = Job.parse(stored)
    if key_errors := unreadable(job):
        return Verdict([Remark(each.path, str(each)) for each in key_errors])
    template_errors = list(_template_errors(job, schemas))
    try:
        resolved, key_errors, _, advice = accept(ClusterCache(settings), job)
    except InvalidJobError as error:
        # A schema error under the same path is usually the cause, and has the better message.
        related = (each.path[: len(error.path)] == error.path for each in template_errors)
        own = [] if any(related) else [Remark(error.path, error.problem)]
        return Verdict([*own, *template_errors])
    errors = [Remark(each.path, str(each)) for each in key_errors]
    errors += template_errors or _refused_pods(resolved)
    warnings = [*advice, *_never_placed(resolved)]
    if errors:
        return Verdict(errors, warnings)
    return Verdict((), warnings, outlook_of(resolved), stored)


def _refused_by_api_server(written: Json, schemas: Schemas) -> Iterator[Remark]:
    for field, wanted in {"apiVersion": ASCEND_JOB.api_version, "kind": ASCEND_JOB.kind}.items():
        if written.get(field) != wanted:
            yield Remark((field,), f"{field} must be {wanted}.")
    schema = job_schema()
    unread = {field: {"description": "unread"} for field in ("apiVersion", "kind", "status")}
    fields = schema["properties"] | unread | {"metadata": schemas.metadata}
    if problems := list(schema_errors(written, schema | {"properties": fields}, ())):
        yield from problems
        return
    meta = written.get("metadata") or {}
    if name := name_of(written):
        yield from bad_name(name, ("metadata", "name"), dots=True)
    else:
        yield Remark(("metadata", "name"), "metadata lacks name. Add it.")
    if meta.get("namespace"):
        yield from bad_name(meta["namespace"], ("metadata", "namespace"))
    yield from bad_keys(meta, ("metadata",))


def name_of(written: Json) -> str:
    meta = written.get("metadata")
    meta = meta if isinstance(meta, dict) else {}
    stem = meta.get("generateName")
    return str(meta.get("name") or (f"{stem}{_SUFFIX}" if stem else ""))


def _as_stored(written: Json) -> Json:
    meta, spec = written["metadata"], without_nulls(written["spec"])
    keys = {
        field: {key: value or "" for key, value in (meta.get(field) or {}).items()}
        for field in ("labels", "annotations")
    }
    return {
        "metadata": {"name": name_of(written), "namespace": meta.get("namespace") or "", **keys},
        "spec": spec | {"replicaSpecs": without_nulls(spec["replicaSpecs"])},
    }


def _template_errors(job: Job, schemas: Schemas) -> Iterator[Remark]:
    for name, role in job.spec["replicaSpecs"].items():
        template, path = role.get("template") or {}, paths.template(name)
        meta = template.get("metadata") or {}
        # The rest of a template's metadata reaches no pod.
        for field in ("labels", "annotations") if isinstance(meta, dict) else ():
            schema = schemas.metadata["properties"][field]
            yield from schema_errors(meta.get(field) or {}, schema, (*path, "metadata", field))
        if role.get("replicas") != 0 and template.get("spec"):
            yield from schema_errors(template["spec"], schemas.pod_spec, (*path, "spec"))


def _refused_pods(resolved: ResolvedJob) -> Iterator[Remark]:
    for role in (each for each in resolved.roles if each.replicas):
        path = paths.template(role.name)
        yield from bad_keys(role.raw_template.get("metadata") or {}, (*path, "metadata"))
        yield from bad_pod_spec(role.raw_template["spec"], (*path, "spec"))


def _never_placed(resolved: ResolvedJob) -> Iterator[Remark]:
    """Why the pods would wait for ever. A live job has these in its condition Scheduled."""
    ours = resolved.settings.scheduler_name
    for role in (each for each in resolved.roles if each.replicas):
        spec = (*paths.template(role.name), "spec")
        if (named := scheduler_of(resolved, role)) != ours:
            where = spec if role.template.spec.scheduler_name else ("spec",)
            text = f"The pods would wait for scheduler {named}. For Piton, use {ours}."
            yield Remark((*where, "schedulerName"), text)
        if role.requirements.unsupported:
            yield Remark(spec, unsupported(role.requirements.unsupported).message)
