"""Reviews the objects in one file, and finds the line of each error and warning."""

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
    """What is wrong, and how to fix it."""


class JobReview(Wire):
    name: str
    line: int
    outlook: Outlook | None = None
    """Absent if the job has an error."""
    stored: Json | None = Field(None, exclude=True)


class Review(Wire):
    file: str
    findings: tuple[Finding, ...] = ()
    jobs: tuple[JobReview, ...] = ()
    passed_over: tuple[str, ...] = ()
    """The kind of each object that is not an AscendJob."""
    others: tuple[Json, ...] = Field((), exclude=True)

    @property
    def is_empty(self) -> bool:
        return not (self.findings or self.jobs or self.passed_over)

    @property
    def has_errors(self) -> bool:
        return self.count(Severity.ERROR) > 0

    def count(self, severity: Severity) -> int:
        return sum(each.severity == severity for each in self.findings)


class Reviews(Wire):
    files: tuple[Review, ...]


def file_error(file: str, problem: str) -> Review:
    return Review(file=file, findings=(Finding(line=1, severity=Severity.ERROR, message=problem),))


def review_file(file: str, data: bytes, settings: Settings, schemas: Schemas) -> Review:
    findings, jobs, others = [], [], []
    for each in documents(data):
        if isinstance(each, UnreadableError):
            findings.append(Finding(line=each.line, severity=Severity.ERROR, message=str(each)))
        elif _is_meant_as_a_job(written := each.tree.value):
            errors, warnings, outlook, stored = judge(written, settings, schemas)
            findings += [_finding(each.tree, remark, Severity.ERROR) for remark in errors]
            findings += [_finding(each.tree, remark, Severity.WARNING) for remark in warnings]
            findings += _repeated_keys(each)
            name, line = name_of(written), each.tree.line
            jobs.append(JobReview(name=name, line=line, outlook=outlook, stored=stored))
        elif isinstance(written, dict) and written.get("kind"):
            others.append(written)
            remarks = external.remarks(written, settings)
            findings += [_finding(each.tree, remark, Severity.WARNING) for remark in remarks]
        else:
            problem = "This is not a Kubernetes object. Give it apiVersion and kind, or remove it."
            findings.append(_finding(each.tree, Remark(("kind",), problem), Severity.ERROR))
    findings += _repeated_names(jobs)
    # Report a mistake in a YAML anchor once, however many roles use the anchor.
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


def _finding(tree: Tree, remark: Remark, severity: Severity) -> Finding:
    present = (each for each in _possible_paths(tree, remark.path) if tree.at(each)[1])
    path = next(present, remark.path)
    line = tree.at(path)[0].line
    return Finding(line=line, severity=severity, field=paths.dotted(path), message=remark.text)


def _possible_paths(tree: Tree, path: Path) -> Iterator[Path]:
    """A job may have a label or annotation from one of its templates."""
    yield path
    if len(path) == 3 and path[0] == "metadata":
        roles, _ = tree.at(paths.ROLES)
        for role in roles.branches:
            yield *paths.template(role), *path


def _repeated_keys(document: Document) -> Iterator[Finding]:
    for line, key, first_line in document.repeats:
        is_new_object = key == "apiVersion"
        fix = "If a new object begins here, put --- above it." if is_new_object else "Keep one."
        message = f"{quoted(key)} is also on line {first_line}, which this replaces. {fix}"
        yield Finding(line=line, severity=Severity.WARNING, field=key, message=message)


def _repeated_names(jobs: list[JobReview]) -> Iterator[Finding]:
    first_lines: dict[Key, int] = {}
    for job in jobs:
        if not job.stored:
            continue
        first = first_lines.setdefault(key_of(job.stored), job.line)
        if first != job.line:
            message = f"Job {job.name} is also on line {first}, which this replaces. Rename one."
            yield Finding(
                line=job.line, severity=Severity.WARNING, field="metadata.name", message=message
            )
