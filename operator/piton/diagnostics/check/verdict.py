"""One AscendJob, judged in the order in which a cluster would: stored, accepted, given pods."""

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
from piton.diagnostics.check import naming, pod_rules
from piton.diagnostics.check.outlook import Outlook, outlook_of
from piton.diagnostics.check.shape import misshapen, without_nulls
from piton.workloads.ascendjob.acceptance import accept
from piton.workloads.ascendjob.manifests import scheduler_of
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.ascendjob.role_keys import unreadable
from piton.workloads.errors import InvalidJobError, unsupported

# As long as what the API server adds to a generateName.
_SUFFIX = "xxxxx"


class Schemas(NamedTuple):
    """Kubernetes' own, in a CRD's form."""

    metadata: Json
    pod_spec: Json


class Verdict(NamedTuple):
    errors: Sequence[Remark]
    warnings: Sequence[Remark] = ()
    outlook: Outlook | None = None
    stored: Json | None = None
    """What the API server would keep of it."""


def judge(written: Json, settings: Settings, schemas: Schemas) -> Verdict:
    if errors := list(_unstorable(written, schemas)):
        return Verdict(errors)
    stored = _as_stored(written)
    job = Job.parse(stored)
    if bad_keys := unreadable(job):
        return Verdict([Remark(each.path, str(each)) for each in bad_keys])
    misshapen_pods = list(_misshapen_pods(job, schemas))
    try:
        resolved, bad_keys, _, advice = accept(ClusterCache(settings), job)
    except InvalidJobError as error:
        # What is misshapen is often why, and is said better.
        related = (each.path[: len(error.path)] == error.path for each in misshapen_pods)
        own = [] if any(related) else [Remark(error.path, error.problem)]
        return Verdict([*own, *misshapen_pods])
    errors = [Remark(each.path, str(each)) for each in bad_keys]
    errors += misshapen_pods or _refused_pods(resolved)
    warnings = [*advice, *_never_placed(resolved)]
    return (
        Verdict(errors, warnings) if errors else Verdict((), warnings, outlook_of(resolved), stored)
    )


def _unstorable(written: Json, schemas: Schemas) -> Iterator[Remark]:
    for field, wanted in {"apiVersion": ASCEND_JOB.api_version, "kind": ASCEND_JOB.kind}.items():
        if written.get(field) != wanted:
            yield Remark((field,), f"{field} must be {wanted}.")
    schema = job_schema()
    unread = {field: {"description": "unread"} for field in ("apiVersion", "kind", "status")}
    fields = schema["properties"] | unread | {"metadata": schemas.metadata}
    if problems := list(misshapen(written, schema | {"properties": fields}, ())):
        yield from problems
        return
    meta = written.get("metadata") or {}
    if name := name_of(written):
        yield from naming.bad_name(name, ("metadata", "name"), dots=True)
    else:
        yield Remark(("metadata", "name"), "metadata lacks name. Add it.")
    if meta.get("namespace"):
        yield from naming.bad_name(meta["namespace"], ("metadata", "namespace"))
    yield from naming.bad_keys(meta, ("metadata",))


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


def _misshapen_pods(job: Job, schemas: Schemas) -> Iterator[Remark]:
    for name, role in job.spec["replicaSpecs"].items():
        template, path = role.get("template") or {}, paths.template(name)
        meta = template.get("metadata") or {}
        # The rest of a template's metadata reaches no pod.
        for field in ("labels", "annotations") if isinstance(meta, dict) else ():
            schema = schemas.metadata["properties"][field]
            yield from misshapen(meta.get(field) or {}, schema, (*path, "metadata", field))
        if role.get("replicas") != 0 and template.get("spec"):
            yield from misshapen(template["spec"], schemas.pod_spec, (*path, "spec"))


def _refused_pods(resolved: ResolvedJob) -> Iterator[Remark]:
    for role in (each for each in resolved.roles if each.replicas):
        path = paths.template(role.name)
        yield from naming.bad_keys(role.raw_template.get("metadata") or {}, (*path, "metadata"))
        yield from pod_rules.refusals(role.raw_template["spec"], (*path, "spec"))


def _never_placed(resolved: ResolvedJob) -> Iterator[Remark]:
    """A live job says these in its condition Scheduled."""
    ours = resolved.settings.scheduler_name
    for role in (each for each in resolved.roles if each.replicas):
        spec = (*paths.template(role.name), "spec")
        if (named := scheduler_of(resolved, role)) != ours:
            where = spec if role.template.spec.scheduler_name else ("spec",)
            text = f"The pods would wait for scheduler {named}. For Piton, use {ours}."
            yield Remark((*where, "schedulerName"), text)
        if role.requirements.unsupported:
            yield Remark(spec, unsupported(role.requirements.unsupported).message)
