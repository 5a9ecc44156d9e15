"""The cluster as one user can see it at one moment, and what their rights hid."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from piton.api import names, resources
from piton.api.base import Json, Key, Wire, key_of, parse_time
from piton.api.causes import Cause
from piton.api.evidence import evidence_key
from piton.api.gang import GangStatus, Notice
from piton.api.resources import Resource
from piton.api.settings import Settings
from piton.cluster.cache.cache_writer import CacheWriter
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.records import Gang, Job, owning_job
from piton.cluster.wording import first_few, nearest
from piton.diagnostics.errors import NoAnswerError

# Together, these say who has which chip.
WORKLOAD_KINDS = (resources.POD, resources.POD_GROUP, resources.GANG, resources.ASCEND_JOB)
JOB_KINDS = (resources.GANG, resources.ASCEND_JOB)
_KINDS_NAMED = 5


class Answer(Wire):
    unseen: tuple[str, ...] = ()
    """Notes on what the command could not read, or had to assume."""


class Gap(NamedTuple):
    """A kind that could not be listed in the whole cluster."""

    namespace: str = ""
    """The one namespace in which it could be listed, if any."""
    is_installed: bool = True


class Subject(NamedTuple):
    """The job that a command is about: an AscendJob or an external workload."""

    key: Key
    job: Job | None
    gang: Gang | None

    @property
    def status(self) -> GangStatus:
        return self.gang.status if self.gang else GangStatus()

    @property
    def hang(self) -> Notice | None:
        return next((each for each in self.status.warnings if each.reason == Cause.HUNG), None)

    @property
    def evidence_key(self) -> Key:
        return evidence_key(Key(self.key.namespace, self.status.workload or self.key.name))


class VisibleCluster:
    def __init__(
        self, settings: Settings, release: tuple[int, ...], namespace: str, now: float
    ) -> None:
        self.cache = ClusterCache(settings)
        self.cache_writer = CacheWriter(self.cache, release)
        self.release, self.namespace, self.now = release, namespace, now
        self.gaps: dict[Resource, Gap] = {}
        self.caveats: list[str] = []
        self.settings_caveat = ""
        self._unreadable: list[str] = []
        # Assume that the operator's settling period after its start is over.
        self.cache.epochs.begin(-math.inf)

    def add(self, resource: Resource, objects: Iterable[Json]) -> None:
        """The operator sees a node stop being Ready. Here that time comes from its condition."""
        for raw in objects:
            try:
                since = _not_ready_since(raw) if resource == resources.NODE else None
                self.cache_writer.observe(resource, raw, min(since or self.now, self.now))
            except Exception:
                self._unreadable.append(f"{resource.kind} {key_of(raw)}")
        self.cache.liveness.write_off(self.now - self.cache.settings.node_stability_seconds)

    def scaling_rules(self, jobs: Iterable[Json] = ()) -> set[Key]:
        """The unread ConfigMaps that the cluster's workloads, or these jobs, name as their rule."""
        metas = (each.meta for each in (*self.cache.jobs, *self.cache.groups))
        labelled = [(meta.namespace, meta.labels) for meta in metas]
        for meta in (job["metadata"] for job in jobs):
            labelled.append((meta.get("namespace") or self.namespace, meta.get("labels") or {}))
        named = (Key(where, labels.get(names.SCALING_RULE, "")) for where, labels in labelled)
        return {key for key in named if key.name and not self.cache.scaling_rules.get(key)}

    def sees(self, *kinds: Resource) -> bool:
        """Whether the user can list all objects of these kinds."""
        needed = (each for each in kinds if each not in resources.OPTIONAL)
        return not any(self.gaps[each].is_installed for each in needed if each in self.gaps)

    def sees_in(self, namespace: str, kind: Resource) -> bool:
        """An empty `namespace` asks whether the kind can be listed anywhere."""
        if not (gap := self.gaps.get(kind)):
            return True
        return bool(gap.namespace) and namespace in ("", gap.namespace)

    def require(self, kind: Resource, namespace: str = "") -> None:
        if self.sees_in(namespace, kind):
            return
        if not self.gaps[kind].is_installed:
            raise NoAnswerError(f"the {kind.kind} CRD is not installed. Run: piton doctor")
        place = f" in namespace {namespace}" if namespace else ""
        raise NoAnswerError(f"you may not list {kind.plural}{place}")

    def unseen(self, kinds: Iterable[Resource] = resources.WATCHED) -> tuple[str, ...]:
        by_gap: dict[Gap, list[str]] = {}
        for kind in (each for each in kinds if each in self.gaps):
            if kind in resources.OPTIONAL and not self.gaps[kind].is_installed:
                continue
            name = "the health ConfigMaps" if kind == resources.CONFIG_MAP else kind.plural
            by_gap.setdefault(self.gaps[kind], []).append(name)
        notes = (_describe(gap, plurals) for gap, plurals in by_gap.items())
        return (*notes, *self.uncertainties())

    def missing_rights(self) -> str:
        kinds = first_few(each.plural for each in resources.WATCHED if not self.sees(each))
        return f"You may not list all {kinds}. The chart's ClusterRole piton-view-cluster may."

    def uncertainties(self, *, settings_matter: bool = True) -> tuple[str, ...]:
        notes = list(self.caveats)
        if settings_matter and self.settings_caveat:
            notes.append(self.settings_caveat)
        if self._unreadable:
            notes.append(
                f"This leaves out what it cannot read: {first_few(self._unreadable)}."
                " If the operator is newer than this piton, use the operator's version."
            )
        return tuple(notes)

    def find(self, key: Key, *, ascend_job: bool | None = None) -> Subject:
        """Look for an AscendJob, then an external workload, then a pod whose job is meant."""
        cache = self.cache
        if ascend_job is not False and (job := cache.jobs.get(key)):
            return Subject(key, job, cache.gangs.get(job.group))
        groups = () if ascend_job else (key, *cache.groups_of_workload(key))
        if gangs := list(filter(None, map(cache.gangs.get, groups))):
            return self._of_gangs(key, gangs)
        pod = cache.pods.get(key) if ascend_job is None else None
        if pod and pod.group and (gang := cache.gangs.get(pod.group)):
            return self._of_gangs(Key(key.namespace, gang.status.workload or key.name), [gang])
        self.require(resources.ASCEND_JOB, key.namespace)
        what = "job" if ascend_job is None else "job of that kind named"
        raise NoAnswerError(f"no {what} {key.name} in namespace {key.namespace}.{self._hint(key)}")

    def subjects(self, namespace: str = "") -> list[Subject]:
        external: dict[Key, list[Gang]] = {}
        for gang in self.cache.gangs:
            if workload := gang.status.workload:
                external.setdefault(Key(gang.meta.namespace, workload), []).append(gang)
        found = [self.find(job.meta.key) for job in self.cache.jobs]
        found += [self._of_gangs(key, gangs) for key, gangs in external.items()]
        theirs = (each for each in found if namespace in ("", each.key.namespace))
        return sorted(theirs, key=lambda each: each.key)

    def _of_gangs(self, key: Key, gangs: list[Gang]) -> Subject:
        """A Deployment has a Gang per revision: take the one that waits, or else has the pods."""
        gang = max(gangs, key=_relevance)
        owner = owning_job(gang.meta)
        return Subject(owner or key, self.cache.jobs.get(owner) if owner else None, gang)

    def _hint(self, key: Key) -> str:
        known = [each.key for each in self.subjects() if each.key != key]
        if elsewhere := [each.namespace for each in known if each.name == key.name]:
            return f" Try -n {elsewhere[0]}."
        here = sorted(each.name for each in known if each.namespace == key.namespace)
        # A served model's instances are named after it.
        parts = (name for name in here if name.startswith(f"{key.name}-"))
        near = nearest(key.name, here) or next(parts, None)
        return f" Did you mean {near}?" if near else ""


def _not_ready_since(node: Json) -> float | None:
    conditions = (node.get("status") or {}).get("conditions") or ()
    failed = (each for each in conditions if each["type"] == "Ready" and each["status"] != "True")
    since = next((parse_time(each.get("lastTransitionTime")) for each in failed), None)
    return since if isinstance(since, float) else None


def _relevance(gang: Gang) -> tuple[bool, int, float]:
    status = gang.status
    return bool(status.waiting_since), len(status.seats), gang.meta.creation_timestamp


def _describe(gap: Gap, plurals: list[str]) -> str:
    kinds = first_few(plurals, limit=_KINDS_NAMED)
    if not gap.is_installed:
        return f"The cluster does not serve {kinds}."
    place = f" outside namespace {gap.namespace}" if gap.namespace else ""
    return f"You may not list {kinds}{place}."
