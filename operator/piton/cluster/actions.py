"""The writes that a decision returns, as a `Plan` of actions. Every action is safe to repeat."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from piton.api.base import Json, Key, ObjectMeta, OwnerReference
from piton.api.evidence import Evidence
from piton.api.gang import GangStatus
from piton.api.logs import LogRead
from piton.api.resources import CONFIG_MAP, POD, TABLE_FILE, Resource


@dataclass(frozen=True)
class Create:
    resource: Resource
    key: Key
    body: Json


@dataclass(frozen=True)
class Replace:
    """The body carries the resourceVersion that the decision saw."""

    resource: Resource
    key: Key
    body: Json
    status: bool = False


@dataclass(frozen=True)
class Patch:
    """A merge patch. The body carries the resourceVersion that the decision saw."""

    resource: Resource
    key: Key
    body: Json
    status: bool = False
    strategic: bool = False
    """Merge the list of conditions by type, and so keep those that others wrote."""


@dataclass(frozen=True)
class Delete:
    resource: Resource
    key: Key
    uid: str
    grace_seconds: int | None = None
    version: int | None = None
    """The resourceVersion that the decision saw. Set if a later decision might keep the object."""

    @property
    def unconfirmed(self) -> bool:
        """A forced delete: no kubelet will confirm that the process is gone."""
        return self.grace_seconds == 0


@dataclass(frozen=True)
class Bind:
    key: Key
    uid: str
    node: str
    chips: tuple[int, ...]
    size_class: int
    """The device plugin could confuse pods on one node that have the same non-zero number here."""
    annotations: Mapping[str, str]
    version: int | None = None
    """If set, the bind holds only for this version of the pod."""
    resource: Resource = POD


class TableStamp(NamedTuple):
    """Identifies the rank table in a file. Empty `members` means that it is initializing."""

    members: str
    version: int


@dataclass(frozen=True)
class WriteTable:
    """Write a job's rank table file, or remove it if `text` is None."""

    key: Key
    text: str | None
    stamp: TableStamp
    inherited: bool = False
    """A file with the same members is left as it is, with its version."""
    resource: Resource = TABLE_FILE


@dataclass(frozen=True)
class Read:
    """Fetch an object of which the cache has only heard."""

    resource: Resource
    key: Key


@dataclass(frozen=True)
class KeepEvidence:
    """Store some logs with the facts. It never fails its plan, or holds it up beyond `seconds`."""

    key: Key
    owner: OwnerReference
    evidence: Evidence
    table: str
    logs: Mapping[int, LogRead]
    """By rank."""
    seconds: float
    resource: Resource = CONFIG_MAP


Action = Create | Replace | Patch | Delete | Bind | WriteTable | Read | KeepEvidence
Stage = tuple[Action, ...]


class Refusal(NamedTuple):
    """The error with which the API server refused an action."""

    verb: str
    kind: str
    name: str
    code: int
    message: str

    def __str__(self) -> str:
        return f"Could not {self.verb} {self.kind} {self.name}: {self.message}"

    @property
    def is_invalid(self) -> bool:
        """Whether the API server's own validation failed. A policy or webhook may use any code."""
        verdicts = {422: f'{self.kind} "{self.name}" is invalid', 400: f"{self.kind} in version "}
        return self.code in verdicts and self.message.startswith(verdicts[self.code])

    @property
    def is_over_quota(self) -> bool:
        return self.code == 403 and "exceeded quota: " in self.message

    @property
    def gist(self) -> object:
        """Everything about the refusal that a decision can depend on."""
        return self[:-1], self.is_invalid, self.is_over_quota


class UnconfirmedSuccess(NamedTuple):
    """A pod has succeeded, unless an Event with this reason says that it was stopped."""

    pod_uid: str
    namespace: str
    reason: str


@dataclass(frozen=True)
class Plan:
    stages: tuple[Stage, ...] = ()
    """A stage's actions go out together, and only if all earlier stages succeeded."""
    wake_at: float | None = None
    gang: GangStatus | None = None
    """The Gang as the plan leaves it. Its seats count as taken from now on."""
    wants_room: bool = False
    """Decide again whenever the cluster's free capacity changes."""
    is_urgent: bool = False
    """The plan begins to stop pods for a new incident."""
    is_recovery: bool = False
    """The job has an open incident, so its writes use the lanes that are kept for recoveries."""
    reports: Stage = ()
    """The actions that only inform people. If they are skipped, the next plan has them again."""
    lost_nodes: frozenset[str] = frozenset()
    """The nodes that the plan treats as lost. Nothing is written unless a fresh read agrees."""
    unconfirmed_successes: tuple[UnconfirmedSuccess, ...] = ()
    """Successes that the plan records. Nothing is written until their Events have been read."""

    def postponing_reports(self, until: float) -> "Plan":
        stages = ((each for each in stage if each not in self.reports) for stage in self.stages)
        return replace(self, stages=staged(*stages), wake_at=earliest(self.wake_at, until))

    @property
    def actions(self) -> list[Action]:
        return [action for stage in self.stages for action in stage]

    @property
    def binds(self) -> list[Bind]:
        return [action for action in self.actions if isinstance(action, Bind)]


def staged(*stages: Iterable[Action | None]) -> tuple[Stage, ...]:
    filled = (tuple(action for action in stage if action) for stage in stages)
    return tuple(stage for stage in filled if stage)


def earliest(*times: float | None) -> float | None:
    return min((time for time in times if time is not None), default=None)


def as_seen(meta: ObjectMeta) -> Json:
    """Metadata that makes a write fail if the object has changed since the decision."""
    return {"resourceVersion": str(meta.resource_version)}


def delete_as_seen(resource: Resource, meta: ObjectMeta) -> Delete:
    return Delete(resource, meta.key, meta.uid, version=meta.resource_version)


def manifest(resource: Resource, key: Key, metadata: Json | None = None, **fields: object) -> Json:
    place = {"namespace": key.namespace} if key.namespace else {}
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": key.name, **place, **(metadata or {})},
        **fields,
    }
