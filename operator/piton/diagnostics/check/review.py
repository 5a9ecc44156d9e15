"""The verdicts on the jobs in one file, with the line of each remark."""

from collections.abc import Iterator
from enum import StrEnum
from unicodedata import normalize

from pydantic import Field

from piton.api import paths
from piton.api.base import Json, Key, Wire, key_of
from piton.api.paths import Path, Remark
from piton.api.resources import ASCEND_JOB
from piton.api.settings import Settings
from piton.cluster.wording import nearest, quoted
from piton.diagnostics.check import external
from piton.diagnostics.check.documents import Document, documents
from piton.diagnostics.check.outlook import Outlook
from piton.diagnostics.check.tree import Tree, UnreadableError
from piton.diagnostics.check.verdict import Schemas, judge, name_of


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


class Finding(Wire):
    line: int
    severity: Severity
    field: str = ""
    message: str
    """With the fix."""


class JobReview(Wire):
    name: str
    line: int
    outlook: Outlook | None = None
    """Only of a job that is valid."""
    stored: Json | None = Field(None, exclude=True)


class Review(Wire):
    file: str
    findings: tuple[Finding, ...] = ()
    jobs: tuple[JobReview, ...] = ()
    passed_over: tuple[str, ...] = ()
    """The kind of each other object."""
    others: tuple[Json, ...] = Field((), exclude=True)

    @property
    def is_empty(self) -> bool:
        return not (self.findings or self.jobs or self.passed_over)

    def count(self, severity: Severity) -> int:
        return sum(each.severity == severity for each in self.findings)


class Reviews(Wire):
    files: tuple[Review, ...]


def refused(file: str, problem: str) -> Review:
    return Review(file=file, findings=(Finding(line=1, severity=Severity.ERROR, message=problem),))


def review(file: str, data: bytes, settings: Settings, schemas: Schemas) -> Review:
    findings, jobs, others = [], [], []
    for each in documents(data):
        if isinstance(each, UnreadableError):
            findings.append(Finding(line=each.line, severity=Severity.ERROR, message=str(each)))
        elif _is_meant_as_a_job(written := each.tree.value):
            errors, warnings, outlook, stored = judge(written, settings, schemas)
            findings += [_placed(each.tree, remark, Severity.ERROR) for remark in errors]
            findings += [_placed(each.tree, remark, Severity.WARNING) for remark in warnings]
            findings += _repeated(each)
            name, line = name_of(written), each.tree.line
            jobs.append(JobReview(name=name, line=line, outlook=outlook, stored=stored))
        elif isinstance(written, dict) and written.get("kind"):
            others.append(written)
            slips = external.remarks(written, settings)
            findings += [_placed(each.tree, remark, Severity.WARNING) for remark in slips]
        else:
            problem = "This is not a Kubernetes object. Give it apiVersion and kind, or remove it."
            findings.append(_placed(each.tree, Remark(("kind",), problem), Severity.ERROR))
    findings += _namesakes(jobs)
    # An anchor's mistake is one mistake, however many roles use it.
    distinct = {(each.line, each.message): each for each in reversed(findings)}
    ordered = tuple(distinct[key] for key in sorted(distinct))
    kinds = tuple(str(each["kind"]) for each in others)
    return Review(
        file=file, findings=ordered, jobs=tuple(jobs), passed_over=kinds, others=tuple(others)
    )


def _is_meant_as_a_job(written: object) -> bool:
    if not isinstance(written, dict):
        return False
    in_its_group = str(written.get("apiVersion")).startswith(f"{ASCEND_JOB.group}/")
    likeness = 0.6 if in_its_group else 0.9
    # A Chinese keyboard may have left full-width letters.
    kind = normalize("NFKC", str(written.get("kind"))[:64])
    return bool(nearest(kind, [ASCEND_JOB.kind], likeness))


def _placed(tree: Tree, remark: Remark, severity: Severity) -> Finding:
    path = next((each for each in _homes(tree, remark.path) if tree.at(each)[1]), remark.path)
    message = remark.text
    return Finding(
        line=tree.at(path)[0].line, severity=severity, field=paths.dotted(path), message=message
    )


def _homes(tree: Tree, path: Path) -> Iterator[Path]:
    """A job may have a label or annotation from one of its templates."""
    yield path
    roles, _ = tree.at(paths.ROLES)
    for role in roles.branches if path[:1] == ("metadata",) and len(path) == 3 else ():
        yield *paths.template(role), *path


def _repeated(document: Document) -> Iterator[Finding]:
    for line, key, first_line in document.repeats:
        fix = (
            "If a new object begins here, put --- above it." if key == "apiVersion" else "Keep one."
        )
        message = f"{quoted(key)} is also on line {first_line}, which this replaces. {fix}"
        yield Finding(line=line, severity=Severity.WARNING, field=key, message=message)


def _namesakes(jobs: list[JobReview]) -> Iterator[Finding]:
    first: dict[Key, int] = {}
    for job in jobs:
        if job.stored and first.setdefault(key := key_of(job.stored), job.line) != job.line:
            message = (
                f"Job {job.name} is also on line {first[key]}, which this replaces. Rename one."
            )
            yield Finding(
                line=job.line, severity=Severity.WARNING, field="metadata.name", message=message
            )
