"""Each view from end to end: read the cluster, work out the answer, and put it out."""

import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

import click

from piton.api.resources import WATCHED
from piton.api.settings import Settings
from piton.cli import files
from piton.cli.configuration import load_settings
from piton.cli.flags import put_out
from piton.cli.job_argument import sought
from piton.cli.page import page
from piton.cli.question import Question
from piton.cli.survey import Visit, visit
from piton.cli.terminal import Screen, plain
from piton.cli.text import doctor as doctor_text
from piton.cli.text import explain as explain_text
from piton.cli.text import nodes as nodes_text
from piton.cli.text import queues as queues_text
from piton.cli.text import timeline as timeline_text
from piton.diagnostics import nodes as mapping
from piton.diagnostics import queues as accounting
from piton.diagnostics import timeline as recounting
from piton.diagnostics.check.review import Severity
from piton.diagnostics.doctor import diagnosis as diagnosing
from piton.diagnostics.doctor.findings import Outcome
from piton.diagnostics.explain import explanation
from piton.diagnostics.explain.trials import Trials, try_files
from piton.diagnostics.visible_cluster import Answer, VisibleCluster
from piton.kube.credentials import Target

_T = TypeVar("_T")
_Answer = TypeVar("_Answer", bound=Answer)


def _ask(question: Question, ask: Callable[[Visit], Awaitable[_T]]) -> _T:
    return visit(Target(question.kubeconfig, question.context), question.namespace, ask)


def _settings(question: Question) -> Settings | None:
    return load_settings(question.config, {}) if question.config else None


def _tell(question: Question, answer: _Answer, show: Callable[[Screen, _Answer], None]) -> None:
    put_out(question.output, answer.to_wire, lambda screen: show(screen, answer))


async def _jobs(question: Question, cluster: Visit, *, minds_leader: bool = True) -> VisibleCluster:
    """Their own records, for which no setting matters."""
    everywhere, defaults = question.all_namespaces, Settings.from_published("{}")
    return await cluster.look(
        recounting.KINDS, defaults, only_here=not everywhere, minds_leader=minds_leader
    )


def job_names(question: Question) -> list[str]:
    async def ask(cluster: Visit) -> list[str]:
        visible = await _jobs(question, cluster, minds_leader=False)
        return [each.key.name for each in visible.subjects()]

    return _ask(question, ask)


def list_waits(question: Question) -> None:
    async def ask(cluster: Visit) -> explanation.Waits:
        namespace = "" if question.all_namespaces else cluster.namespace
        return explanation.waits(await _jobs(question, cluster), namespace)

    _tell(question, _ask(question, ask), explain_text.show_waits)


def explain(question: Question, job: str) -> None:
    wanted = sought(question, job)

    async def ask(cluster: Visit) -> explanation.Explanation:
        visible = await cluster.look(WATCHED, _settings(question))
        return explanation.explain(visible, wanted.find(visible, cluster.namespace))

    _tell(question, _ask(wanted.question, ask), explain_text.show)


def explain_files(question: Question, paths: Sequence[str]) -> None:
    async def ask(cluster: Visit) -> Trials:
        visible = await cluster.look(WATCHED, _settings(question))
        reviews = list(files.reviews(paths, visible.cache.settings))
        return try_files(visible, reviews, cluster.namespace, is_given=bool(question.namespace))

    trials = _ask(question, ask)
    _tell(question, trials, explain_text.show_trials)
    sys.exit(int(any(each.count(Severity.ERROR) for each in trials.files)))


def nodes(question: Question, patterns: Sequence[str]) -> None:
    async def ask(cluster: Visit) -> mapping.ChipMap:
        visible = await cluster.look(mapping.KINDS, _settings(question))
        return mapping.chip_map(visible, patterns, question.narrowed_to)

    _tell(question, _ask(question, ask), nodes_text.show)


def queues(question: Question, names: Sequence[str]) -> None:
    async def ask(cluster: Visit) -> accounting.Queues:
        visible = await cluster.look(accounting.KINDS, _settings(question))
        return accounting.queues(visible, question.narrowed_to, names)

    _tell(question, _ask(question, ask), queues_text.show)


def timeline(question: Question, job: str, html: str | None) -> None:
    wanted = sought(question, job)

    async def ask(cluster: Visit) -> recounting.Timeline:
        visible = await _jobs(wanted.question, cluster)
        return recounting.timeline(visible, wanted.find(visible, cluster.namespace))

    answer = _ask(wanted.question, ask)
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
        visible = await cluster.look(diagnosing.KINDS, _settings(question), minds_leader=False)
        return diagnosing.diagnose(visible, installation)

    diagnosis = _ask(question, ask)
    _tell(question, diagnosis, doctor_text.show)
    sys.exit(int(bool(diagnosis.count(Outcome.PROBLEM))))
