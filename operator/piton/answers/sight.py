"""The cluster as one user can see it at one moment, and what stayed hidden."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from piton.api import resources
from piton.api.base import Json, Key, Wire
from piton.api.resources import Resource
from piton.api.settings import Settings
from piton.model.intake import Intake
from piton.model.records import Gang, Job, owning_job
from piton.model.view import View
from piton.model.wording import first_few, nearest

WHO_HAS_WHAT = (resources.POD, resources.POD_GROUP, resources.GANG, resources.ASCEND_JOB)
_KINDS_NAMED = 5


class NoAnswerError(Exception):
    """The message is one line, for the user."""


class Answer(Wire):
    unseen: tuple[str, ...] = ()
    """What could not be looked at, or had to be assumed."""


class Gap(NamedTuple):
    """A kind that could not be listed in the whole cluster."""

    namespace: str = ""
    """Where it could be listed, if anywhere."""
    is_installed: bool = True


class Subject(NamedTuple):
    """A job, whoever makes its pods."""

    key: Key
    job: Job | None
    gang: Gang | None


class Sight:
    def __init__(self, settings: Settings, release: tuple[int, ...], now: float) -> None:
        self.view, self.now, self.release = View(settings), now, release
        self.intake = Intake(self.view, release)
        self.gaps: dict[Resource, Gap] = {}
        self.caveats: list[str] = []
        # The operator is taken to be past the calm after its start.
        self.view.epochs.begin(-math.inf)

    def take(self, resource: Resource, objects: Iterable[Json]) -> None:
        for raw in objects:
            # The operator passes over an object that it cannot read, too.
            with suppress(Exception):
                self.intake.observe(resource, raw, self.now)

    def sees(self, *kinds: Resource) -> bool:
        """All that there is of them."""
        return not any(self.gaps[each].is_installed for each in kinds if each in self.gaps)

    def sees_in(self, namespace: str, kind: Resource) -> bool:
        """An empty namespace is any."""
        if not (gap := self.gaps.get(kind)):
            return True
        return bool(gap.namespace) and namespace in ("", gap.namespace)

    def insist_on(self, kind: Resource, namespace: str = "") -> None:
        if self.sees_in(namespace, kind):
            return
        if not self.gaps[kind].is_installed:
            raise NoAnswerError(f"the {kind.kind} CRD is not installed. Run: piton doctor")
        place = f" in namespace {namespace}" if namespace else ""
        raise NoAnswerError(f"you may not list {kind.plural}{place}")

    def unseen(self, kinds: Iterable[Resource] = resources.WATCHED) -> tuple[str, ...]:
        by_gap: dict[Gap, list[str]] = {}
        for kind in (each for each in kinds if each in self.gaps):
            name = "the health ConfigMaps" if kind == resources.CONFIG_MAP else kind.plural
            by_gap.setdefault(self.gaps[kind], []).append(name)
        said = (_told(gap, first_few(kinds, limit=_KINDS_NAMED)) for gap, kinds in by_gap.items())
        return (*said, *self.caveats)

    def find(self, key: Key) -> Subject:
        """An AscendJob, or another controller's workload or PodGroup."""
        view = self.view
        if job := view.jobs.get(key):
            return Subject(key, job, view.gangs.get(job.group))
        gangs = filter(None, map(view.gangs.get, (key, *view.groups_of_workload(key))))
        # Of a Deployment's revisions, the one that waits, or else the one that has the pods.
        if gang := max(gangs, key=_interest, default=None):
            owner = owning_job(gang.meta)
            return Subject(owner or key, view.jobs.get(owner) if owner else None, gang)
        self.insist_on(resources.ASCEND_JOB, key.namespace)
        raise NoAnswerError(f"no job {key.name} in namespace {key.namespace}.{self._hint(key)}")

    def subjects(self, namespace: str = "") -> list[Subject]:
        guests = (gang for gang in self.view.gangs if gang.status.workload)
        keys = {Key(gang.meta.namespace, gang.status.workload or "") for gang in guests}
        keys.update(job.meta.key for job in self.view.jobs)
        return [self.find(key) for key in sorted(keys) if namespace in ("", key.namespace)]

    def _hint(self, key: Key) -> str:
        known = [each.key for each in self.subjects()]
        if elsewhere := [each.namespace for each in known if each.name == key.name]:
            return f" Try -n {elsewhere[0]}."
        near = nearest(key.name, (each.name for each in known if each.namespace == key.namespace))
        return f" Did you mean {near}?" if near else ""


def _interest(gang: Gang) -> tuple[bool, int, float]:
    status = gang.status
    return bool(status.waiting_since), len(status.seats), gang.meta.creation_timestamp


def _told(gap: Gap, kinds: str) -> str:
    if not gap.is_installed:
        return f"The cluster does not serve {kinds}."
    place = f" outside namespace {gap.namespace}" if gap.namespace else ""
    return f"You may not list {kinds}{place}."
