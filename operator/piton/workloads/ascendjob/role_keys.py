"""The role keys of Apache Slider: where each may stand, and what values it takes."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from piton.api import names, paths
from piton.api.codes import Code
from piton.api.paths import Path, Remark
from piton.api.reasons import Reason
from piton.api.terms import Keys
from piton.cluster.objects.records import Job
from piton.cluster.wording import MOST_HINTS, NEAR_KEY, nearest, quoted

JOB = ""
MAX = "max"
MOST_ROLES = 16


class KeyRule(NamedTuple):
    pattern: str
    legal: str
    on_job: bool = True
    on_role: bool = True


_NUMBER, _POSITIVE = "[0-9]{1,9}", "0{0,8}[1-9][0-9]{0,8}"
_WINDOW = KeyRule("[0-9]{1,5}", "a whole number from 0 to 99999", on_role=False)
RULES = {
    names.ELASTIC: KeyRule("true|false", "true or false", on_role=False),
    names.COMPONENT_INSTANCES: KeyRule(_NUMBER, "a whole number", on_job=False),
    names.YARN_MEMORY: KeyRule(f"{MAX}|{_POSITIVE}", f"a whole number of MiB, or {MAX}"),
    names.YARN_CORES: KeyRule(f"{MAX}|{_POSITIVE}", f"a whole number of cores, or {MAX}"),
    names.ROLE_PRIORITY: KeyRule(_POSITIVE, "a whole number from 1 up", on_job=False),
    names.PLACEMENT_POLICY: KeyRule("[012456]", "0, 1, 2, 4, 5 or 6"),
    names.SHORT_LIFE: KeyRule(_NUMBER, "whole seconds, or 0 for none"),
    names.FAILURE_THRESHOLD: KeyRule(_NUMBER, "a whole number, or 0 for no limit"),
    names.WINDOW_DAYS: _WINDOW,
    names.WINDOW_HOURS: _WINDOW,
    names.WINDOW_MINUTES: _WINDOW,
    names.NODE_THRESHOLD: KeyRule(f"-1|{_NUMBER}", "a whole number, or -1 for no limit"),
}


class BadKey(NamedTuple):
    scope: str
    key: str
    value: str
    fix: str

    @property
    def path(self) -> Path:
        return _path(self.scope, self.key)

    @property
    def as_error(self) -> Remark:
        return Remark(self.path, str(self), Reason.INVALID_ROLE_KEY)

    def __str__(self) -> str:
        where = f"spec.replicaSpecs.{self.scope}.template" if self.scope else "the job"
        return f"Annotation {self.key} on {where} is {quoted(self.value)}. {self.fix}"


def written_keys(job: Job) -> Keys:
    found = {scope: {k: v for k, v in each.items() if k in RULES} for scope, each in _scopes(job)}
    if names.ELASTIC in job.meta.labels:
        found[JOB].setdefault(names.ELASTIC, job.meta.labels[names.ELASTIC])
    return {scope: keys for scope, keys in found.items() if keys}


def malformed(keys: Keys) -> Iterator[BadKey]:
    for scope, written in keys.items():
        for key, value in written.items():
            rule = RULES[key]
            if not (rule.on_role if scope else rule.on_job):
                home = "the job's own metadata" if scope else "one role's template"
                yield BadKey(scope, key, value, f"Move it to {home}.")
            elif not re.fullmatch(rule.pattern, value):
                yield BadKey(scope, key, value, f"Use {rule.legal}.")


def unreadable(job: Job) -> list[BadKey]:
    """What is wrong with the role keys, whatever else may be wrong with the job."""
    unquoted = (
        BadKey(role, key, str(value), "Put the value in quotes.")
        for role, written in _template_annotations(job)
        for key, value in written.items()
        if key in RULES and not isinstance(value, str)
    )
    return [*malformed(written_keys(job)), *unquoted]


def for_role(keys: Keys, role: str) -> dict[str, str]:
    """The role's own value wins."""
    return keys.get(JOB, {}) | keys.get(role, {})


def is_elastic(keys: Keys) -> bool:
    return keys.get(JOB, {}).get(names.ELASTIC) == "true"


def window_minutes(keys: Keys) -> int:
    """Each part has its own default, so minutes alone are added to the six hours."""
    written = keys.get(JOB, {})
    days, hours = int(written.get(names.WINDOW_DAYS, 0)), int(written.get(names.WINDOW_HOURS, 6))
    return (days * 24 + hours) * 60 + int(written.get(names.WINDOW_MINUTES, 0))


def ignored_keys(job: Job) -> Iterator[Remark]:
    """Labels and annotations that look like role keys, and do nothing."""
    for key in sorted(job.meta.labels.keys() & RULES.keys() - {names.ELASTIC}):
        text = f"Label {key} does nothing. Make it an annotation."
        yield Remark(paths.label(key), text, Code.UNKNOWN_KEY)
    for scope, written in _scopes(job):
        for key in sorted(written.keys() - RULES.keys())[:MOST_HINTS]:
            meant = nearest(key, RULES, NEAR_KEY)
            if meant or key.startswith("yarn.") or "container.failure." in key:
                hint = f" Did you mean {meant}?" if meant else ""
                text = f"Annotation {quoted(key)} does nothing.{hint}"
                yield Remark(_path(scope, key), text, Code.UNKNOWN_KEY)


def _path(scope: str, key: str) -> Path:
    return paths.annotation(key, paths.template(scope) if scope else ())


def _scopes(job: Job) -> Iterator[tuple[str, Mapping[str, str]]]:
    yield JOB, job.meta.annotations
    for role, written in _template_annotations(job):
        yield role, {key: value for key, value in written.items() if isinstance(value, str)}


def _template_annotations(job: Job) -> Iterator[tuple[str, Mapping[str, object]]]:
    """Each role's template annotations. A malformed template is left for validation to report."""
    for role, spec in islice((job.spec.get("replicaSpecs") or {}).items(), MOST_ROLES):
        for field in ("template", "metadata", "annotations"):
            spec = spec.get(field) if isinstance(spec, dict) else None
        if isinstance(spec, dict):
            yield role, spec
