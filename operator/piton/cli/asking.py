"""Each view from end to end: read the cluster, work out the answer, and put it out."""

import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

import click

from piton.answers import doctor as diagnosing
from piton.answers import nodes as mapping
from piton.answers import queues as accounting
from piton.answers import timeline as recounting
from piton.answers.check.review import Review, Severity
from piton.answers.explain import story
from piton.answers.explain.paper import Paper
from piton.answers.sight import Answer, NoAnswerError, Sight, Subject
from piton.api.base import Json, Key, merged
from piton.api.resources import WATCHED
from piton.api.settings import Settings
from piton.cli import files
from piton.cli.configuration import load_settings
from piton.cli.flags import is_namespace, put_out
from piton.cli.page import page
from piton.cli.question import Question
from piton.cli.survey import Visit, visit
from piton.cli.terminal import Screen, plain
from piton.cli.text import check as check_text
from piton.cli.text import doctor as doctor_text
from piton.cli.text import explain as explain_text
from piton.cli.text import nodes as nodes_text
from piton.cli.text import queues as queues_text
from piton.cli.text import timeline as timeline_text
from piton.kube.credentials import Target
from piton.model.wording import first_few

_T = TypeVar("_T")
_Answer = TypeVar("_Answer", bound=Answer)
# What kubectl's users put before a name, in the singular.
_KINDS = (
    "acjob",
    "ascendjob",
    "deploy",
    "deployment",
    "st",
    "statefulset",
    "job",
    "vcjob",
    "pg",
    "podgroup",
    "gang",
)


def _ask(question: Question, ask: Callable[[Visit], Awaitable[_T]]) -> _T:
    return visit(Target(question.kubeconfig, question.context), question.namespace, ask)


def _settings(question: Question) -> Settings | None:
    return load_settings(question.config, {}) if question.config else None


def _tell(question: Question, answer: _Answer, show: Callable[[Screen, _Answer], None]) -> None:
    put_out(question.output, answer.to_wire, lambda screen: show(screen, answer))


async def _jobs(question: Question, cluster: Visit) -> Sight:
    """Their own records, for which no setting matters."""
    everywhere, defaults = question.all_namespaces, Settings.from_published("{}")
    return await cluster.look(recounting.KINDS, defaults, only_here=not everywhere)


def _find(question: Question, cluster: Visit, sight: Sight, job: str) -> Subject:
    name = job.rpartition("/")[2]
    known = [each.key for each in sight.subjects() if each.key.name == name]
    if question.all_namespaces and len(known) > 1:
        places = first_few(each.namespace for each in known)
        raise NoAnswerError(f"there is a job {name} in {places}. Choose one with -n")
    if question.all_namespaces and known:
        return sight.find(known[0])
    return sight.find(Key(cluster.namespace, name))


def _about(question: Question, job: str | None) -> Question:
    """Besides NAME, JOB may be NAMESPACE/NAME as the views print it, or kubectl's acjob/NAME."""
    prefix = (job or "").rpartition("/")[0]
    is_kind = prefix.partition(".")[0].lower().removesuffix("s") in _KINDS
    return (
        question._replace(namespace=prefix, all_namespaces=False)
        if is_namespace(prefix) and not is_kind
        else question
    )


def job_names(question: Question) -> list[str]:
    async def ask(cluster: Visit) -> list[str]:
        return [each.key.name for each in (await _jobs(question, cluster)).subjects()]

    return _ask(question, ask)


def explain(question: Question, job: str | None) -> None:
    question = _about(question, job)

    async def list_waits(cluster: Visit) -> story.Waits:
        namespace = "" if question.all_namespaces else cluster.namespace
        return story.waits(await _jobs(question, cluster), namespace)

    async def ask(cluster: Visit) -> story.Explanation:
        sight = await cluster.look(WATCHED, _settings(question))
        return story.explain(sight, _find(question, cluster, sight, job or ""))

    if job:
        _tell(question, _ask(question, ask), explain_text.show)
    else:
        _tell(question, _ask(question, list_waits), explain_text.show_waits)


def explain_files(question: Question, paths: Sequence[str]) -> None:
    """Each job is tried alone, on the cluster as it is."""

    async def ask(cluster: Visit) -> tuple[list[Review], list[story.Explanation]]:
        sight = await cluster.look(WATCHED, _settings(question))
        reviews, paper = list(files.reviews(paths, sight.view.settings)), Paper(sight)
        jobs = [job.stored for each in reviews for job in each.jobs if job.stored]
        if not jobs and not any(each.findings for each in reviews):
            raise NoAnswerError(f"there is no AscendJob in {first_few(paths)}")
        return reviews, [story.explain_on_paper(sight, paper, _placed(j, cluster)) for j in jobs]

    def _placed(job: Json, cluster: Visit) -> Json:
        own = job["metadata"]["namespace"]
        if own and question.namespace not in (None, own):
            raise NoAnswerError(f"the job's namespace is {own}, and -n says {question.namespace}")
        return dict(merged(job, {"metadata": {"namespace": own or cluster.namespace}}))

    reviews, told = _ask(question, ask)
    faulty = [each for each in reviews if each.count(Severity.ERROR)]

    def data() -> Json:
        return {"jobs": [each.to_wire() for each in told], "files": [e.to_wire() for e in faulty]}

    def show(screen: Screen) -> None:
        for review in faulty:
            check_text.show_findings(screen, review)
        for each in told:
            explain_text.show(screen, each)

    put_out(question.output, data, show)
    sys.exit(int(bool(faulty)))


def nodes(question: Question, patterns: Sequence[str]) -> None:
    async def ask(cluster: Visit) -> mapping.ChipMap:
        sight = await cluster.look(mapping.KINDS, _settings(question))
        return mapping.chip_map(sight, patterns, question.narrowed_to)

    _tell(question, _ask(question, ask), nodes_text.show)


def queues(question: Question) -> None:
    async def ask(cluster: Visit) -> accounting.Queues:
        sight = await cluster.look(accounting.KINDS, _settings(question))
        return accounting.queues(sight, question.narrowed_to)

    _tell(question, _ask(question, ask), queues_text.show)


def timeline(question: Question, job: str, html: str | None) -> None:
    question = _about(question, job)

    async def ask(cluster: Visit) -> recounting.Timeline:
        sight = await _jobs(question, cluster)
        return recounting.timeline(sight, _find(question, cluster, sight, job))

    answer = _ask(question, ask)
    if html is None:
        _tell(question, answer, timeline_text.show)
    elif html == "-":
        click.echo(page(answer).encode(), nl=False)
    else:
        path = Path(html or f"{answer.job.rpartition('/')[2]}-timeline.html")
        try:
            path.write_text(page(answer), "utf-8")
        except OSError as error:
            raise click.ClickException(f"cannot write {path}: {error.strerror}") from None
        click.echo(plain(f"Wrote {path}"))


def doctor(question: Question) -> None:
    async def ask(cluster: Visit) -> diagnosing.Diagnosis:
        installation = await cluster.installation()
        return diagnosing.diagnose(
            await cluster.look(diagnosing.KINDS, _settings(question)), installation
        )

    diagnosis = _ask(question, ask)
    _tell(question, diagnosis, doctor_text.show)
    sys.exit(int(bool(diagnosis.count(diagnosing.Outcome.PROBLEM))))
