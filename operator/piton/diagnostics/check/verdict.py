"""Judges one AscendJob as a cluster would: the API server, then the operator, then its pods."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from piton.api import names, paths
from piton.api.base import Json, merged
from piton.api.codes import Code
from piton.api.crds import served_schema
from piton.api.paths import Path, Remark
from piton.api.reasons import Reason
from piton.api.resources import ASCEND_JOB
from piton.api.settings import Settings
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.records import Job
from piton.diagnostics.check.api_rules import bad_keys, bad_metadata, bad_pod_spec, identity
from piton.diagnostics.check.outlook import Outlook, outlook_of
from piton.diagnostics.check.shape import Mender, SchemaOf, object_schema, without_nulls
from piton.workloads.ascendjob.acceptance import accept, conflicts
from piton.workloads.ascendjob.advice import warnings
from piton.workloads.ascendjob.limits import check_counts
from piton.workloads.ascendjob.manifests import scheduler_of
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.ascendjob.role import WORKER
from piton.workloads.ascendjob.role_keys import malformed, written_keys
from piton.workloads.ascendjob.validation import draft
from piton.workloads.errors import InvalidJobError, unsupported


class Verdict(NamedTuple):
    errors: Sequence[Remark]
    warnings: Sequence[Remark] = ()
    outlook: Outlook | None = None
    stored: Json | None = None
    """The object as the API server would store it."""


def judge(written: Json, settings: Settings, schema_of: SchemaOf) -> Verdict:
    mender = Mender("An AscendJob")
    mended = mender.mend(written, object_schema(served_schema(ASCEND_JOB), schema_of))
    refused = [*_wrong_kind(written), *mender.independent(bad_metadata(mended))]
    stored = _as_stored(mended)
    refused += _mend_templates(stored["spec"]["replicaSpecs"], mender, schema_of)
    job = Job.parse(stored)
    errors, advice = _by_the_operator(job, settings, mender)
    # Where both object to one field, the operator knows better what to do, except about a name.
    theirs = [each for each in refused if each.path[0] != "spec"]
    errors = [*mender.errors, *theirs, *elsewhere(mender.independent(errors), theirs)]
    errors += elsewhere(mender.independent(refused), errors)
    advice = elsewhere(mender.independent(advice), [e for e in errors if e not in mender.errors])
    if any(each.path == ("metadata", "name") for each in errors):
        advice = [each for each in advice if each.code != Code.OTHER_JOBS_NAME]
    if errors:
        return Verdict(errors, advice)
    return Verdict((), advice, outlook_of(accept(ClusterCache(settings), job).resolved), stored)


def elsewhere(remarks: Iterable[Remark], said: Iterable[Remark]) -> list[Remark]:
    """Those about fields of which nothing has been said. A request and its limit are one field."""

    def field(remark: Remark) -> Path:
        return tuple("limits" if step == "requests" else step for step in remark.path)

    taken = set(map(field, said))
    return [each for each in remarks if field(each) not in taken]


def _wrong_kind(written: Json) -> Iterator[Remark]:
    for field, wanted in {"apiVersion": ASCEND_JOB.api_version, "kind": ASCEND_JOB.kind}.items():
        if written.get(field) != wanted:
            yield Remark((field,), f"{field} must be {wanted}.", Code.INVALID_KIND)


def _as_stored(mended: Json) -> Json:
    spec = mended.get("spec") or {}
    roles = {"replicaSpecs": spec.get("replicaSpecs") or {}}
    return {"metadata": identity(mended), "spec": spec | roles}


def _mend_templates(roles: Json, mender: Mender, schema_of: SchemaOf) -> list[Remark]:
    """A job's schema takes any template. Returns why the API server would refuse the pods."""
    refused: list[Remark] = []
    for name, role in roles.items():
        template, path, known = role.get("template") or {}, paths.template(name), len(mender.errors)
        mended = {}
        if isinstance(meta := template.get("metadata"), dict):
            # The rest of a template's metadata reaches no pod.
            keys = {field: meta.get(field) for field in ("labels", "annotations")}
            own = mender.mend(keys, schema_of("V1ObjectMeta"), (*path, "metadata"))
            mended["metadata"] = merged(meta, dict.fromkeys(keys)) | own
        if role.get("replicas") != 0 and template.get("spec"):
            spec = mender.mend(template["spec"], schema_of("V1PodSpec"), (*path, "spec")) or {}
            mended["spec"] = spec
            refused += bad_keys(mended.get("metadata") or {}, (*path, "metadata"))
            refused += bad_pod_spec(spec, (*path, "spec"))
        if len(mender.errors) > known:
            role["template"] = without_nulls(template | mended)
    return refused


def _by_the_operator(
    job: Job, settings: Settings, mender: Mender
) -> tuple[list[Remark], list[Remark]]:
    """Its errors and its warnings. A malformed role key counts as unset."""
    keys = written_keys(job)
    bad = list(malformed(keys))
    for each in bad:
        del keys[each.scope][each.key]
    found, resolved, has_terms = draft(job, settings, keys)
    if resolved and has_terms:
        found += (each.as_error for each in conflicts(resolved))
        try:
            check_counts(resolved)
        except InvalidJobError as error:
            found += error.errors
    if any(each.key == names.ELASTIC for each in bad):
        mender.lose(paths.MIN_AVAILABLE)
        mender.lose(paths.annotation(names.COMPONENT_INSTANCES, paths.template(WORKER)))
    errors = [*(each.as_error for each in bad), *found]
    if not resolved:
        return errors, []
    return errors, [*warnings(resolved, has_terms=has_terms), *_never_placed(resolved)]


def _never_placed(resolved: ResolvedJob) -> Iterator[Remark]:
    """Why the pods would wait for ever. A live job has these in its condition Scheduled."""
    ours = resolved.settings.scheduler_name
    for role in resolved.roles_with_pods:
        spec = (*paths.template(role.name), "spec")
        if (named := scheduler_of(resolved, role)) != ours:
            where = spec if role.template.spec.scheduler_name else ("spec",)
            text = f"The pods would wait for scheduler {named}. For Piton, use {ours}."
            yield Remark((*where, "schedulerName"), text, Reason.OTHER_SCHEDULER)
        yield from never_honoured(role.requirements.unsupported, spec)


def never_honoured(constraints: Sequence[str], path: Path) -> Iterator[Remark]:
    if constraints:
        yield Remark(path, unsupported(constraints).message, Reason.UNSUPPORTED_CONSTRAINT)
