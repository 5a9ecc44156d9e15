"""What a decision asks for. Every action is safe to repeat."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from piton.api.base import Json, Key, ObjectMeta
from piton.api.gang import GangStatus
from piton.api.resources import POD, TABLE_FILE, Resource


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
    """The resourceVersion that the decision saw, if a later one could choose to keep it."""

    @property
    def unconfirmed(self) -> bool:
        """No kubelet will vouch that the process is gone."""
        return self.grace_seconds == 0


@dataclass(frozen=True)
class Bind:
    key: Key
    uid: str
    node: str
    chips: tuple[int, ...]
    line: int
    """Which pods on the node the device plugin could mistake it for."""
    annotations: Mapping[str, str]
    resource: Resource = POD


class TableStamp(NamedTuple):
    """Which table a file holds. No members means that it is initializing."""

    members: str
    version: int


@dataclass(frozen=True)
class WriteTable:
    """Write a job's rank table file, or with no text remove it."""

    key: Key
    text: str | None
    stamp: TableStamp
    inherited: bool = False
    """A file with the same members is left as it is, with its version."""
    resource: Resource = TABLE_FILE


Action = Create | Replace | Patch | Delete | Bind | WriteTable
Stage = tuple[Action, ...]


class Refusal(NamedTuple):
    """The API server's no to an action."""

    verb: str
    kind: str
    name: str
    code: int
    message: str

    def __str__(self) -> str:
        return f"Could not {self.verb} {self.kind} {self.name}: {self.message}"

    @property
    def is_invalid(self) -> bool:
        """The API server's own verdict on the body. A policy or a webhook may use any code."""
        verdicts = {422: f'{self.kind} "{self.name}" is invalid', 400: f"{self.kind} in version "}
        return self.code in verdicts and self.message.startswith(verdicts[self.code])

    @property
    def is_over_quota(self) -> bool:
        return self.code == 403 and "exceeded quota: " in self.message

    @property
    def gist(self) -> object:
        """All that a decision can depend on."""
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
    """Decide again when anything changes about the room in the cluster."""
    is_urgent: bool = False
    """It begins to stop pods for a new incident."""
    reports: Stage = ()
    """Those of its actions that only tell people, and that the next plan would have again."""
    lost_nodes: frozenset[str] = frozenset()
    """Those that it gives up. Nothing is written unless a fresh read agrees."""
    unconfirmed_successes: tuple[UnconfirmedSuccess, ...] = ()
    """About successes that it records. Nothing is written until the Events have been read."""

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
