"""A pod, reduced to what placement and recovery need."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from ipaddress import ip_address
from typing import NamedTuple, Self

from piton.api import core, names
from piton.api.base import Json, Key, ObjectMeta
from piton.api.devices import configuration_in
from piton.model.chips import parse_chip_list, slice_group
from piton.model.demand import Demand
from piton.model.slices import TEMPLATES, Slice
from piton.model.specs import read_spec

_LEADER_NAMES = ("MASTER_ADDR", "MS_SCHED_HOST", "CM_CHIEF_IP")


class Ending(NamedTuple):
    """How a failed pod ended."""

    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    exit_reason: str = ""
    disruption: str = ""
    finished_at: float | None = None
    life_seconds: float | None = None
    """How long its main container ran, if that is known."""

    @property
    def over_storage_limit(self) -> bool:
        return "exceed" in self.message and "limit" in self.message


class Restarts(NamedTuple):
    """Of the main container and the init containers, in place."""

    total: int = 0
    last: Ending = Ending()
    seen_at: float = 0


@dataclass(frozen=True)
class Pod:
    meta: ObjectMeta
    demand: Demand = field(default_factory=Demand)
    node: str = ""
    phase: str = "Pending"
    ip: str = ""
    scheduler: str = ""
    priority: int = 0
    priority_class: str = ""
    preempts: bool = True
    gates: tuple[str, ...] = ()
    task_index: int | None = None
    """What its controller told it in VC_TASK_INDEX."""
    leader_address: str = ""
    """The IP address by which its environment names the job's leader."""
    table_volumes: tuple[Json, ...] = ()
    """The volumes in which it may look for a rank table."""
    unscheduled: tuple[str, str] | None = None
    """The reason and message of its condition PodScheduled=False."""
    grace_seconds: int = 30
    ending: Ending = field(default_factory=Ending)
    restarts: Restarts = field(default_factory=Restarts)
    failed_at: float | None = None
    """When we first saw it Failed. The node's own clock is not trusted."""

    @classmethod
    def parse(cls, raw: Json, now: float) -> Self:
        meta = ObjectMeta.model_validate(raw["metadata"])
        status = core.PodStatus.model_validate(raw.get("status") or {})
        spec, demand = read_spec(raw, meta)
        return cls(
            meta=meta,
            demand=demand,
            node=raw["spec"].get("nodeName") or "",
            phase=status.phase,
            ip=status.pod_ip,
            scheduler=spec.scheduler_name,
            priority=spec.priority,
            priority_class=spec.priority_class_name,
            preempts=spec.preemption_policy != "Never",
            gates=tuple(gate["name"] for gate in spec.scheduling_gates),
            task_index=_task_index(raw["spec"]),
            leader_address=_leader_address(raw["spec"]),
            table_volumes=tuple(filter(_may_hold_table, raw["spec"].get("volumes") or ())),
            unscheduled=_unscheduled(status),
            grace_seconds=spec.termination_grace_period_seconds,
            ending=_ending(status),
            restarts=_restarts(spec, status, now),
            failed_at=now if status.phase == "Failed" else None,
        )

    def bound_to(self, node: str, annotations: Mapping[str, str]) -> Self:
        return replace(self.annotated(annotations), node=node)

    def annotated(self, annotations: Mapping[str, str]) -> Self:
        if annotations.items() <= self.meta.annotations.items():
            return self
        merged = {**self.meta.annotations, **annotations}
        return replace(self, meta=self.meta.model_copy(update={"annotations": merged}))

    @property
    def name(self) -> str:
        return self.meta.name

    @cached_property
    def uid(self) -> str:
        return self.meta.uid

    @cached_property
    def controller_uid(self) -> str:
        return owner.uid if (owner := self.meta.controller) else ""

    @property
    def ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @cached_property
    def occupies_node(self) -> bool:
        """A terminating pod still does."""
        return bool(self.node) and not self.ended

    @property
    def role(self) -> str:
        task = self.meta.annotations.get(names.TASK_SPEC) or self.meta.labels.get(names.TASK_SPEC)
        return task or self.meta.labels.get(names.REPLICA_TYPE, "")

    @property
    def is_live(self) -> bool:
        """It runs, or may yet."""
        return not (self.ended or self.meta.terminating)

    @property
    def automatic_group(self) -> str:
        """The name that Volcano's controller gives the group of a pod that names none."""
        return names.AUTOMATIC_GROUP_PREFIX + (self.meta.controller or self.meta).uid

    @property
    def is_leader(self) -> bool:
        return names.JOB_ROLE in self.meta.labels

    @cached_property
    def is_spare(self) -> bool:
        return self.meta.annotations.get(names.POD_TYPE) == "backup"

    @property
    def operator_request(self) -> str:
        return self.meta.annotations.get(names.OPERATOR_REQUEST, "")

    @property
    def asked_to_go(self) -> bool:
        return self.meta.annotations.get(names.SCHEDULER_REQUEST) == "delete"

    @cached_property
    def group(self) -> Key | None:
        annotations = self.meta.annotations
        name = annotations.get(names.GROUP_NAME) or annotations.get(names.VOLCANO_GROUP_NAME)
        return Key(self.meta.namespace, name) if name else None

    @cached_property
    def rank(self) -> int | None:
        return whole_number(self.meta.annotations.get(names.RANK_INDEX, ""))

    @cached_property
    def attempt(self) -> int | None:
        return whole_number(self.meta.annotations.get(names.ATTEMPT, ""))

    @property
    def size(self) -> int | None:
        """Of the elastic job that it was made for."""
        return whole_number(self.meta.annotations.get(names.SIZE, ""))

    @cached_property
    def chips(self) -> frozenset[int]:
        """The chips that its annotations name. A pod that asks for none can claim none."""
        annotations = self.meta.annotations
        told = annotations.get(self.demand.resource, "")
        if not self.demand.units or not self.node:
            return frozenset()
        if self.demand.wish:
            numbers = map(whole_number, told.partition("-")[0].split(","))
            return frozenset(number for number in numbers if number is not None)
        if not self.demand.chips and (described := configuration_in(annotations)):
            # For a static vNPU the plugin writes nothing else.
            numbers = map(whole_number, (each.device_id for each in described.devices))
            return frozenset(number for number in numbers if number is not None)
        try:
            return parse_chip_list(annotations.get(names.ASCEND_REAL) or told)
        except ValueError:
            return frozenset()

    @cached_property
    def slice(self) -> Slice | None:
        """The part of its chip that it has, if that is cut on demand."""
        annotations = self.meta.annotations
        template = TEMPLATES.get(annotations.get(names.NPU_CORE, "").partition("-")[2])
        real = annotations.get(names.ASCEND_REAL, "")
        return (
            Slice(template, bool(real), slice_group(real))
            if template and self.demand.wish
            else None
        )

    @property
    def placed_at(self) -> float:
        return (whole_number(self.meta.annotations.get(names.PREDICATE_TIME, "")) or 0) / 1e9

    @property
    def awaits_device_plugin(self) -> bool:
        """Whether the plugin could still take this pod for the one that it is asked about."""
        annotations = self.meta.annotations
        consumed = annotations.get(names.PREDICATE_TIME) == names.CONSUMED_MARK
        return self.occupies_node and self.demand.resource in annotations and not consumed


def whole_number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 20 else None


def _task_index(spec: Json) -> int | None:
    variables = (each for container in spec["containers"] for each in container.get("env") or ())
    told = (each.get("value", "") for each in variables if each.get("name") == "VC_TASK_INDEX")
    return whole_number(next(told, ""))


def _leader_address(spec: Json) -> str:
    main = (each for each in spec["containers"] if each["name"] == names.MAIN_CONTAINER)
    # Ours come last.
    variables = (each for container in main for each in reversed(container.get("env") or ()))
    told = (each.get("value", "") for each in variables if each.get("name") in _LEADER_NAMES)
    try:
        return str(ip_address(next(told, "")))
    except ValueError:
        return ""


def _may_hold_table(volume: Json) -> bool:
    return volume.get("name") == names.RANK_TABLE_VOLUME or names.RANK_TABLE_PREFIX in str(volume)


def _unscheduled(status: core.PodStatus) -> tuple[str, str] | None:
    said = (c for c in status.conditions if (c.type, c.status) == ("PodScheduled", "False"))
    return next(((each.reason, each.message) for each in said), None)


def _ending(status: core.PodStatus) -> Ending:
    containers = (*status.container_statuses, *status.init_container_statuses)
    main_first = sorted(containers, key=lambda each: each.name != names.MAIN_CONTAINER)
    exits = (each.state.terminated for each in main_first)
    failure = next((exit for exit in exits if exit and exit.exit_code), None)
    disruptions = (
        condition.reason
        for condition in status.conditions
        if (condition.type, condition.status) == ("DisruptionTarget", "True")
    )
    return Ending(
        reason=status.reason,
        message=status.message[:200],
        exit_code=failure.exit_code if failure else None,
        exit_reason=failure.reason if failure else "",
        disruption=next(disruptions, ""),
        finished_at=failure.finished_at if failure else None,
        life_seconds=_life_seconds(status, failure),
    )


def _life_seconds(status: core.PodStatus, failure: core.Terminated | None) -> float | None:
    if not failure:
        return None
    main = (c for c in status.container_statuses if c.name == names.MAIN_CONTAINER)
    ran = next((each.state.terminated for each in main), None)
    return _lifetime(ran) if ran else 0


def _lifetime(ended: core.Terminated) -> float | None:
    if ended.reason == "StartError":
        return 0
    return ended.finished_at - ended.started_at if ended.finished_at and ended.started_at else None


def _restarts(spec: core.PodSpec, status: core.PodStatus, now: float) -> Restarts:
    """A log shipper that crashes is not the job failing."""
    preparing = (each.name for each in spec.init_containers if each.restart_policy != "Always")
    vital = {names.MAIN_CONTAINER, *preparing}
    every = (*status.container_statuses, *status.init_container_statuses)
    containers = [each for each in every if each.name in vital]
    if not (total := sum(each.restart_count for each in containers)):
        return Restarts()
    exits = (each.last_state.terminated for each in containers)
    last = max(filter(None, exits), key=lambda each: each.finished_at or 0, default=None)
    if not last:
        return Restarts(total, seen_at=now)
    ending = Ending("", "", last.exit_code, last.reason, "", last.finished_at, _lifetime(last))
    return Restarts(total, ending, now)
