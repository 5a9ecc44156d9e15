"""`piton explain -f`: each job in some files, tried alone on the cluster as it is."""

from collections.abc import Sequence

from piton.api.base import Json, merged
from piton.api.resources import PRIORITY_CLASS, QUEUE
from piton.cluster.wording import first_few
from piton.diagnostics.check.review import Review
from piton.diagnostics.explain.explanation import Explanation, explain_simulated
from piton.diagnostics.explain.job_simulator import JobSimulator
from piton.diagnostics.visible_cluster import Answer, NoAnswerError, VisibleCluster


class Trials(Answer):
    jobs: tuple[Explanation, ...]
    files: tuple[Review, ...]
    """Those with an error or a warning."""


def try_files(
    visible: VisibleCluster, reviews: Sequence[Review], namespace: str, *, is_given: bool
) -> Trials:
    """`namespace` is for jobs that name none. If it `is_given`, they may name no other."""
    jobs = [job.stored for each in reviews for job in each.jobs if job.stored]
    remarked = tuple(each for each in reviews if each.findings)
    if not jobs and not remarked:
        raise NoAnswerError(f"there is no AscendJob in {first_few(e.file for e in reviews)}")
    simulator, others = JobSimulator(visible), [raw for each in reviews for raw in each.others]
    applied = [name for raw in others if (name := _apply(simulator, raw))]
    placed = [_in(namespace, job, is_given=is_given) for job in jobs]
    return Trials(
        jobs=tuple(explain_simulated(visible, simulator, job) for job in placed),
        files=remarked,
        unseen=(f"Taken as applied: {first_few(applied)}.",) if applied else (),
    )


def _apply(simulator: JobSimulator, raw: Json) -> str | None:
    meta, said = raw.get("metadata"), (raw.get("apiVersion"), raw["kind"])
    name = meta.get("name") if isinstance(meta, dict) else None
    for resource in (QUEUE, PRIORITY_CLASS):
        if isinstance(name, str) and said == (resource.api_version, resource.kind):
            simulator.apply(
                resource, raw | {"metadata": merged(meta, {"namespace": None, "uid": None})}
            )
            return f"{resource.kind} {name}"
    return None


def _in(namespace: str, job: Json, *, is_given: bool) -> Json:
    own = job["metadata"]["namespace"]
    if own and is_given and own != namespace:
        raise NoAnswerError(f"the job's namespace is {own}, and -n says {namespace}")
    return dict(merged(job, {"metadata": {"namespace": own or namespace}}))
