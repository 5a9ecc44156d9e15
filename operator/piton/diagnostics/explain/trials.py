"""`piton explain -f`: simulates each job in some files, alone, on the cluster as it is."""

from collections.abc import Sequence

from piton.api.base import Json, merged
from piton.api.resources import PRIORITY_CLASS, QUEUE
from piton.cluster.wording import first_few
from piton.diagnostics.check.review import Review
from piton.diagnostics.errors import NoAnswerError
from piton.diagnostics.explain.explanation import Explanation, explain_simulated
from piton.diagnostics.explain.job_simulator import JobSimulator
from piton.diagnostics.visible_cluster import Answer, VisibleCluster


class Trials(Answer):
    jobs: tuple[Explanation, ...]
    files: tuple[Review, ...]
    """The files that have an error or a warning."""


def try_files(
    visible: VisibleCluster, reviews: Sequence[Review], *, namespace_is_given: bool
) -> Trials:
    """A job that names no namespace gets the user's. If -n gave that, no job may name another."""
    jobs = [job.stored for each in reviews for job in each.jobs if job.stored]
    with_findings = tuple(each for each in reviews if each.findings)
    if not jobs and not with_findings:
        raise NoAnswerError(f"there is no AscendJob in {first_few(e.file for e in reviews)}")
    simulator = JobSimulator(visible)
    others = [raw for each in reviews for raw in each.others]
    applied = [name for raw in others if (name := _apply(simulator, raw))]
    jobs = [_in_namespace(job, visible.namespace, is_given=namespace_is_given) for job in jobs]
    return Trials(
        jobs=tuple(explain_simulated(simulator, job) for job in jobs),
        files=with_findings,
        unseen=(f"Taken as applied: {first_few(applied)}.",) if applied else (),
    )


def _apply(simulator: JobSimulator, raw: Json) -> str | None:
    meta, kind = raw.get("metadata"), (raw.get("apiVersion"), raw["kind"])
    name = meta.get("name") if isinstance(meta, dict) else None
    for resource in (QUEUE, PRIORITY_CLASS):
        if isinstance(name, str) and kind == (resource.api_version, resource.kind):
            meta = merged(meta, {"namespace": None, "uid": None})
            simulator.put(resource, raw | {"metadata": meta})
            return f"{resource.kind} {name}"
    return None


def _in_namespace(job: Json, namespace: str, *, is_given: bool) -> Json:
    own = job["metadata"]["namespace"]
    if own and is_given and own != namespace:
        raise NoAnswerError(f"the job's namespace is {own}, and -n says {namespace}")
    return dict(merged(job, {"metadata": {"namespace": own or namespace}}))
