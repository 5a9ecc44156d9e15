"""Reviews the objects in one file, and finds the line of each error and warning."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any
from unicodedata import normalize

from pydantic import Field

from piton.api import names, paths
from piton.api.base import Json, Key, Wire, key_of
from piton.api.codes import Code
from piton.api.paths import Path, Remark
from piton.api.resources import ASCEND_JOB, HYPER_NODE, NAMESPACE, NODE, POD_GROUP, QUEUE, Resource
from piton.api.settings import Settings
from piton.cluster.objects.records import Group
from piton.cluster.wording import nearest, quoted
from piton.diagnostics.check.api_rules import name_of
from piton.diagnostics.check.documents import Document, documents
from piton.diagnostics.check.external import judge_workload
from piton.diagnostics.check.outlook import Outlook
from piton.diagnostics.check.shape import SchemaOf
from piton.diagnostics.check.tree import Tree, UnreadableError
from piton.diagnostics.check.verdict import Verdict, judge
from piton.diagnostics.check.volcano import (
    joint_problems,
    judge_group,
    judge_hyper_node,
    judge_queue,
)
from piton.diagnostics.visible_cluster import Answer

_ROLE = re.compile(r"\breplicaSpecs\.\w+|^role \S+")
_NO_NODES = (
    "Guarantees were not compared with the cluster's size."
    " For that: kubectl get nodes,queues -o yaml | piton check - FILE"
)


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


class Finding(Wire):
    line: int
    severity: Severity
    code: str
    """Stable, and listed in the reference."""
    field: str = ""
    message: str
    """What is wrong, and how to fix it."""


class JobReview(Wire):
    name: str
    line: int
    outlook: Outlook | None = None
    """Absent if the job has an error."""
    stored: Json | None = Field(None, exclude=True)


class ObjectReview(Wire):
    kind: str
    name: str
    line: int
    stored: Json | None = Field(None, exclude=True)
    tree: Any = Field(None, exclude=True)


class Review(Wire):
    file: str
    findings: tuple[Finding, ...] = ()
    jobs: tuple[JobReview, ...] = ()
    objects: tuple[ObjectReview, ...] = ()
    """What else was checked: other workloads, PodGroups and Queues."""
    passed_over: tuple[str, ...] = ()
    """The kind of each object that was not checked."""
    others: tuple[Json, ...] = Field((), exclude=True)
    """Every object that is not an AscendJob."""

    @property
    def is_empty(self) -> bool:
        return not (self.findings or self.jobs or self.others)

    @property
    def has_errors(self) -> bool:
        return self.count(Severity.ERROR) > 0

    def count(self, severity: Severity) -> int:
        return sum(each.severity == severity for each in self.findings)


class Reviews(Answer):
    files: tuple[Review, ...]


def file_error(file: str, problem: str) -> Review:
    return Review(file=file, findings=(_unreadable(1, problem),))


def _unreadable(line: int, problem: str) -> Finding:
    return Finding(line=line, severity=Severity.ERROR, code=Code.UNREADABLE, message=problem)


def review_file(file: str, data: bytes, settings: Settings, schema_of: SchemaOf) -> Review:
    findings, jobs, others = list[Finding](), [], list[Document]()
    for each in documents(data):
        if isinstance(each, UnreadableError):
            findings.append(_unreadable(each.line, str(each)))
        elif _is_meant_as_a_job(written := each.tree.value):
            verdict = judge(written, settings, schema_of)
            findings += _findings(each, verdict)
            name, line, (_, _, outlook, stored) = name_of(written), each.tree.line, verdict
            jobs.append(JobReview(name=name, line=line, outlook=outlook, stored=stored))
        elif isinstance(written, dict) and written.get("kind"):
            others.append(each)
        else:
            problem = "This is not a Kubernetes object. Give it apiVersion and kind, or remove it."
            remark = Remark(("kind",), problem, Code.INVALID_KIND)
            findings.append(_finding(each.tree, remark, Severity.ERROR))
    objects, passed_over = [], []
    for document, judged in _judge_others(others, settings, schema_of):
        tree, kind = document.tree, str(document.tree.value["kind"])
        if judged:
            findings += _findings(document, judged)
            name, stored = name_of(tree.value), judged.stored
            objects.append(
                ObjectReview(kind=kind, name=name, line=tree.line, stored=stored, tree=tree)
            )
        else:
            passed_over.append(kind)
    return Review(
        file=file,
        findings=_in_order([*findings, *_repeated_names(jobs)]),
        jobs=tuple(jobs),
        objects=tuple(objects),
        passed_over=tuple(passed_over),
        others=tuple(each.tree.value for each in others),
    )


def _judge_others(
    others: list[Document], settings: Settings, schema_of: SchemaOf
) -> Iterator[tuple[Document, Verdict | None]]:
    """PodGroups are judged first, as a workload's pods may name one."""
    of_groups = {
        index: judge_group(each.tree.value, settings, schema_of)
        for index, each in enumerate(others)
        if _is_a(POD_GROUP, each.tree.value)
    }
    stored = (each.stored for each in of_groups.values() if each and each.stored)
    groups = {key_of(each): Group.parse(each) for each in stored}
    for index, each in enumerate(others):
        if index in of_groups:
            yield each, of_groups[index]
        elif _is_a(QUEUE, each.tree.value):
            yield each, judge_queue(each.tree.value, schema_of)
        elif _is_a(HYPER_NODE, each.tree.value):
            yield each, judge_hyper_node(each.tree.value, schema_of)
        else:
            yield each, judge_workload(each.tree.value, groups, settings, schema_of)


def together(reviews: Sequence[Review], settings: Settings) -> Reviews:
    """Compare Queues, Nodes, Namespaces and jobs across the files. The last Queue wins."""
    queues = {
        name: each
        for review in reviews
        for each in review.objects
        if each.kind == QUEUE.kind and each.stored and (name := key_of(each.stored).name)
    }
    stored = [each.stored for each in queues.values() if each.stored]
    nodes = [raw for each in reviews for raw in each.others if _is_a(NODE, raw)]
    problems = list(joint_problems(stored, nodes, settings)) if stored else []
    # In a cluster of no nodes, every guarantee that counts is too large.
    sure = [each for each in problems if nodes or each[1].code != Code.GUARANTEE_TOO_LARGE]
    namespaces = (raw for each in reviews for raw in each.others if _is_a(NAMESPACE, raw))
    defaults = dict(filter(None, map(_default_queue, namespaces)))

    def completed(review: Review) -> Review:
        own = {id(each) for each in review.objects}
        more = [
            _finding(queues[name].tree, remark, Severity.WARNING)
            for name, remark in sure
            if id(queues[name]) in own
        ]
        jobs = tuple(_in_its_queue(job, defaults) for job in review.jobs)
        return review.changed(findings=_in_order([*review.findings, *more]), jobs=jobs)

    unseen = () if sure == problems else (_NO_NODES,)
    return Reviews(files=tuple(map(completed, reviews)), unseen=unseen)


def _default_queue(namespace: Json) -> tuple[str, str] | None:
    match namespace.get("metadata"):
        case {"name": str(name), "annotations": {names.QUEUE_NAME: str(queue)}} if queue.strip():
            return name, queue.strip()
    return None


def _in_its_queue(job: JobReview, defaults: dict[str, str]) -> JobReview:
    if not (job.stored and job.outlook and job.outlook.queue == names.DEFAULT_QUEUE):
        return job
    queue = defaults.get(key_of(job.stored).namespace, names.DEFAULT_QUEUE)
    return job.changed(outlook=job.outlook.changed(queue=queue))


def _is_a(resource: Resource, written: Json) -> bool:
    return (written.get("apiVersion"), written["kind"]) == (resource.api_version, resource.kind)


def _findings(document: Document, verdict: Verdict) -> Iterator[Finding]:
    yield from (_finding(document.tree, each, Severity.ERROR) for each in verdict.errors)
    yield from (_finding(document.tree, each, Severity.WARNING) for each in verdict.warnings)
    yield from _repeated_keys(document)


def _in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """A mistake in a YAML anchor is reported once, however many roles use the anchor."""
    distinct: dict[tuple[int, str], Finding] = {}
    for each in findings:
        distinct.setdefault((each.line, _ROLE.sub("", each.message)), each)
    return tuple(distinct[key] for key in sorted(distinct))


def _is_meant_as_a_job(written: object) -> bool:
    if not isinstance(written, dict):
        return False
    in_its_group = str(written.get("apiVersion")).startswith(f"{ASCEND_JOB.group}/")
    likeness = 0.6 if in_its_group else 0.9
    # A Chinese keyboard may have left full-width letters.
    kind = normalize("NFKC", str(written.get("kind"))[:64])
    return bool(nearest(kind, [ASCEND_JOB.kind], likeness))


def _finding(tree: Tree, remark: Remark, severity: Severity) -> Finding:
    present = (each for each in _possible_paths(tree, remark.path) if tree.at(each)[1])
    path = next(present, remark.path)
    line, field = tree.at(path)[0].line, paths.dotted(path)
    return Finding(line=line, severity=severity, code=remark.code, field=field, message=remark.text)


def _possible_paths(tree: Tree, path: Path) -> Iterator[Path]:
    """A job may have a label or annotation from one of its templates, and chips in requests."""
    yield path
    if len(path) == 3 and path[0] == "metadata":
        roles, _ = tree.at(paths.ROLES)
        for role in roles.branches:
            yield *paths.template(role), *path
    if "limits" in path:
        yield tuple("requests" if step == "limits" else step for step in path)


def _repeated_keys(document: Document) -> Iterator[Finding]:
    for line, key, first_line in document.repeats:
        is_new_object = key == "apiVersion"
        fix = "If a new object begins here, put --- above it." if is_new_object else "Keep one."
        message = f"{quoted(key)} is also on line {first_line}, which this replaces. {fix}"
        yield _duplicate(line, key, message)


def _repeated_names(jobs: list[JobReview]) -> Iterator[Finding]:
    first_lines: dict[Key, int] = {}
    for job in jobs:
        if not job.stored:
            continue
        first = first_lines.setdefault(key_of(job.stored), job.line)
        if first != job.line:
            message = f"Job {job.name} is also on line {first}, which this replaces. Rename one."
            yield _duplicate(job.line, "metadata.name", message)


def _duplicate(line: int, field: str, message: str) -> Finding:
    level, code = Severity.WARNING, Code.DUPLICATE
    return Finding(line=line, severity=level, code=code, field=field, message=message)
