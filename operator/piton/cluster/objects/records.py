"""The records in which the cache keeps jobs, PodGroups, Gangs and the smaller kinds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

from pydantic import ValidationError

from piton.api import core, names, volcano
from piton.api.ascendjob import AscendJobStatus
from piton.api.base import (
    Json,
    Key,
    ObjectMeta,
    OwnerReference,
    Wire,
    digest,
    first_problem,
    parse_time,
)
from piton.api.devices import RankTableStatus, members_in
from piton.api.gang import GangStatus
from piton.api.reasons import Reason
from piton.api.resources import ASCEND_JOB
from piton.api.share import ALL_CORES
from piton.api.terms import Terms
from piton.api.text import whole_number
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.objects.selectors import Selector, from_label_selector

KEPT_DIGEST = "keptDigest"
_W = TypeVar("_W", bound=Wire)


def meta_of(raw: Json) -> ObjectMeta:
    meta = ObjectMeta.model_validate(raw["metadata"])
    # kubectl's copy of the whole manifest: as large as the object, and of no use to us.
    meta.annotations.pop("kubectl.kubernetes.io/last-applied-configuration", None)
    return meta


def digest_as_written(meta: ObjectMeta, spec: Json) -> str:
    return digest([spec, meta.labels, meta.annotations])


def owning_job(meta: ObjectMeta) -> Key | None:
    owner = meta.controller
    return Key(meta.namespace, owner.name) if owner and owner.kind == ASCEND_JOB.kind else None


@dataclass(frozen=True)
class Job:
    meta: ObjectMeta
    spec: Json
    """Left unparsed, so that validation can say what is wrong with it."""
    status: AscendJobStatus
    kept_digest: str = ""
    """Taken before the bulk of a refused job was dropped."""
    other_queue: str = ""
    """The Queue that it is in, if that is not the one that it names. See `queue_choice.py`."""

    @classmethod
    def parse(cls, raw: Json) -> Self:
        status = AscendJobStatus.model_validate(raw.get("status") or {})
        return cls(meta_of(raw), raw.get("spec") or {}, status, raw.get(KEPT_DIGEST, ""))

    @cached_property
    def group(self) -> Key:
        return Key(self.meta.namespace, f"{self.meta.name}-{self.meta.uid}")

    @property
    def as_owner(self) -> OwnerReference:
        return OwnerReference(
            api_version=ASCEND_JOB.api_version,
            kind=ASCEND_JOB.kind,
            name=self.meta.name,
            uid=self.meta.uid,
            controller=True,
            block_owner_deletion=True,
        )

    @property
    def queue(self) -> str:
        return self.other_queue or self.named_queue

    @property
    def named_queue(self) -> str:
        """Read from the spec, as a job that has ended has no PodGroup."""
        match self.spec:
            case {"runPolicy": {"schedulingPolicy": {"queue": str(queue)}}} if queue:
                return queue
        return names.DEFAULT_QUEUE

    @cached_property
    def waits_for_a_node(self) -> bool:
        return any(each.reason == Reason.NO_NODE_TO_MEASURE for each in self.status.conditions)

    @cached_property
    def finished(self) -> bool:
        ends = (each for each in self.status.conditions if each.type in ("Succeeded", "Failed"))
        return any(each.status == "True" for each in ends)


@dataclass(frozen=True)
class Group:
    """A PodGroup."""

    meta: ObjectMeta
    spec: volcano.PodGroupSpec
    status: volcano.PodGroupStatus
    terms: Terms | None
    other_writers: tuple[tuple[str, float], ...]
    """The other field managers that wrote a scheduler's status fields, and when."""
    unreadable: str = ""
    """The first field of its spec that cannot be read, and why. Such a field counts as unset."""
    is_check: bool = False
    """It is a pair check's, and so in no Queue."""
    other_queue: str = ""
    """As for a `Job`."""

    @classmethod
    def parse(cls, raw: Json) -> Self:
        meta = meta_of(raw)
        spec, unreadable = _readable_part(volcano.PodGroupSpec, raw.get("spec") or {})
        # An unreadable status is no problem: we overwrite it.
        status, _ = _readable_part(volcano.PodGroupStatus, raw.get("status") or {})
        try:
            terms = Terms.model_validate_json(meta.annotations.get(names.TERMS, ""))
        except ValidationError:
            terms = None
        terms = terms if terms and terms.is_possible else None
        return cls(meta, spec, status, terms, tuple(_other_writers(raw)), unreadable)

    def to_wire(self) -> Json:
        parts = {"metadata": self.meta, "spec": self.spec, "status": self.status}
        return {name: part.to_wire() for name, part in parts.items()}

    @cached_property
    def key(self) -> Key:
        return self.meta.key

    @cached_property
    def job(self) -> Key | None:
        """The AscendJob that owns it."""
        return owning_job(self.meta)

    def least_resources(self, *, in_shares: bool) -> dict[str, int]:
        """Its minResources, with the per cents that a sharing job asks for counted as chips."""
        least = self.spec.min_resources
        shared = least.keys() & BY_RESOURCE.keys() if in_shares else ()
        return least | {resource: least[resource] // ALL_CORES for resource in shared}

    @cached_property
    def queue(self) -> str:
        return "" if self.is_check else self.other_queue or self.spec.queue or names.DEFAULT_QUEUE

    @property
    def named_queue(self) -> str:
        return self.spec.queue or names.DEFAULT_QUEUE


def _readable_part(model: type[_W], written: Json) -> tuple[_W, str]:
    try:
        return model.model_validate(written), ""
    except ValidationError as error:
        bad = {each["loc"][0] for each in error.errors()}
        rest = {key: value for key, value in written.items() if key not in bad}
        return model.model_validate(rest), first_problem(error, "spec")


def _other_writers(raw: Json) -> Iterator[tuple[str, float]]:
    # A controller may create its group as Pending, so only a later phase shows a scheduler.
    advanced = (raw.get("status") or {}).get("phase") not in (None, "", "Pending")
    for entry in raw["metadata"].get("managedFields", ()):
        fields, at = entry.get("fieldsV1", {}).get("f:status", {}), parse_time(entry.get("time"))
        schedules = "f:conditions" in fields or (advanced and "f:phase" in fields)
        if schedules and entry.get("manager") != names.FIELD_MANAGER and isinstance(at, float):
            yield entry.get("manager", ""), at


@dataclass(frozen=True)
class Gang:
    meta: ObjectMeta
    status: GangStatus

    @classmethod
    def parse(cls, raw: Json) -> Self:
        return cls(meta_of(raw), GangStatus.model_validate(raw.get("status") or {}))


@dataclass(frozen=True)
class DisruptionBudget:
    meta: ObjectMeta
    selector: Selector | None
    allowed: int

    @classmethod
    def parse(cls, raw: Json) -> Self:
        spec = core.DisruptionBudgetSpec.model_validate(raw.get("spec") or {})
        status = core.DisruptionBudgetStatus.model_validate(raw.get("status") or {})
        return cls(meta_of(raw), from_label_selector(spec.selector), status.disruptions_allowed)


@dataclass(frozen=True)
class Service:
    meta: ObjectMeta
    cluster_ip: str
    ports: frozenset[tuple[str, int]]

    @classmethod
    def parse(cls, raw: Json) -> Self:
        spec = raw.get("spec", {})
        ports = frozenset((port.get("name", ""), port["port"]) for port in spec.get("ports", ()))
        return cls(meta_of(raw), spec.get("clusterIP", ""), ports)


@dataclass(frozen=True)
class Table:
    """A rank table's ConfigMap, without the table: that can be a megabyte."""

    meta: ObjectMeta
    status: str
    version: int
    attempt: int | None
    inherited: frozenset[object] | None
    """The table's members, if MindCluster wrote it and Piton has not yet marked it as its own."""

    @classmethod
    def parse(cls, raw: Json) -> Self:
        data = raw.get("data") or {}
        try:
            status = RankTableStatus.model_validate_json(data.get(names.RANK_TABLE_KEY, "")).status
        except ValidationError:
            status = ""
        version = whole_number(data.get("version", "").strip()) or 0
        meta, attempt = meta_of(raw), whole_number(data.get("attempt", ""))
        is_ours = attempt is not None or names.MEMBERS in meta.annotations
        inherited = None if is_ours else members_in(data.get(names.RANK_TABLE_KEY, ""))
        return cls(meta, status, version, attempt, inherited)

    @property
    def members(self) -> str:
        """The digest of the pods that a completed table lists."""
        complete = self.status in ("completed", "compressed", "omitted")
        return self.meta.annotations.get(names.MEMBERS, "") if complete else ""

    @property
    def gang(self) -> Key | None:
        """The PodGroup of the external workload that the table belongs to."""
        name = self.meta.annotations.get(names.TABLE_OF)
        return Key(self.meta.namespace, name) if name else None


@dataclass(frozen=True)
class SharedConfigMap:
    """A ConfigMap that we edit for other tools to read."""

    meta: ObjectMeta
    data: dict[str, str]

    @classmethod
    def parse(cls, raw: Json) -> Self:
        return cls(meta_of(raw), raw.get("data") or {})


@dataclass(frozen=True)
class PriorityClass:
    meta: ObjectMeta
    value: int
    preempts: bool

    @classmethod
    def parse(cls, raw: Json) -> Self:
        return cls(meta_of(raw), raw.get("value", 0), raw.get("preemptionPolicy") != "Never")


@dataclass(frozen=True)
class Namespace:
    meta: ObjectMeta

    @classmethod
    def parse(cls, raw: Json) -> Self:
        return cls(meta_of(raw))

    @property
    def queue(self) -> str:
        """Where its jobs go if they name no Queue."""
        return self.meta.annotations.get(names.QUEUE_NAME, "").strip() or names.DEFAULT_QUEUE
