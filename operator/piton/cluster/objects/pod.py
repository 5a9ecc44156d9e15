"""A pod, reduced to what placement and recovery need."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from ipaddress import ip_address
from typing import Self

from piton.api import core, names
from piton.api.base import Json, Key, ObjectMeta
from piton.api.devices import configuration_in
from piton.api.gang import GangStatus, Seat
from piton.api.share import Share
from piton.api.text import whole_number
from piton.cluster.actions import earliest
from piton.cluster.hardware.chips import LogicId, parse_chip_list, parse_logic_list, slice_group
from piton.cluster.hardware.families import FAMILIES
from piton.cluster.hardware.vnpu import TEMPLATES, Slice
from piton.cluster.objects import pod_status
from piton.cluster.objects.pod_status import Ending, Outcome, Restarts, Stall
from piton.cluster.objects.requirements import PodRequirements, read_spec
from piton.cluster.objects.serving.instance import Instance
from piton.cluster.objects.serving.lookup import instance_of
from piton.cluster.objects.silent_stops import SilentStop, possible_stops
from piton.cluster.objects.write_times import last_write

# A pod that is still there this long after its deadline is hung, for example in the driver.
HUNG_SECONDS = 60
# The shortest deadline that the API server takes.
STOP_DEADLINE_SECONDS = 1
_ENDED = ("Succeeded", "Failed")
_FRAMEWORK_BY_LEADER_VARIABLE = {
    "MASTER_ADDR": "pytorch",
    "MS_SCHED_HOST": "mindspore",
    "CM_CHIEF_IP": "tensorflow",
}


@dataclass(frozen=True)
class Pod:
    meta: ObjectMeta
    requirements: PodRequirements = field(default_factory=PodRequirements)
    node: str = ""
    bound_at: float | None = None
    main_container: str = ""
    started_at: float | None = None
    """When the main container did, by the node's clock, if it runs."""
    phase: str = "Pending"
    """The kubelet's phase. Use `outcome` to learn how the pod ended."""
    ip: str = ""
    scheduler: str = ""
    priority: int = 0
    priority_class: str = ""
    preempts: bool = True
    gates: tuple[str, ...] = ()
    task_index: int | None = None
    """The variable VC_TASK_INDEX, which Volcano's job controller sets."""
    leader_addresses: tuple[tuple[str, str], ...] = ()
    """Each framework's leader address in the environment. Piton sets only the job's framework's."""
    table_volumes: tuple[Json, ...] = ()
    """The volumes in which the pod may look for a rank table."""
    unscheduled: tuple[str, str] | None = None
    """The reason and message of its condition PodScheduled=False."""
    grace_seconds: int = 30
    is_stopped: bool = False
    """Its activeDeadlineSeconds tells the kubelet to stop it now. It runs until it has `ended`."""
    silent_stops: tuple[SilentStop, ...] = ()
    """For a pod that succeeded: the stops that would look the same."""
    ending: Ending = field(default_factory=Ending)
    restarts: Restarts = field(default_factory=Restarts)
    stall: Stall | None = None
    failed_at: float | None = None
    """When we first saw that the pod had ended badly. The node's own clock is not trusted."""
    ended_at: float | None = None
    """When the API server was told that the pod had ended, if it noted that."""
    physical_ids: Mapping[LogicId, int] | None = None
    """Its node's, if only they can tell which chips the pod has."""
    instance: Instance | None = None
    """Set if a serving controller made it."""
    is_stand_in: bool = False
    """It does not exist. It is placed so that its seat can be held for a pod to come."""

    @classmethod
    def parse(cls, raw: Json, now: float) -> Self:
        meta = ObjectMeta.model_validate(raw["metadata"])
        status = core.PodStatus.model_validate(raw.get("status") or {})
        spec, requirements = read_spec(raw, meta)
        ending = pod_status.read_ending(spec, status, deleted=meta.terminating)
        succeeded = ending.outcome is Outcome.SUCCEEDED
        main = next((each.name for each in pod_status.main_containers(spec)), "")
        bound, unbound = _pod_scheduled(status, "True"), _pod_scheduled(status, "False")
        node, environment = raw["spec"].get("nodeName") or "", _environment(raw["spec"])
        return cls(
            meta=meta,
            # The device plugin goes by the annotations, which a bind copies from the labels.
            requirements=requirements.sharing(
                Share.read(meta.annotations if node else meta.labels)
            ),
            node=node,
            bound_at=bound.last_transition_time if bound else None,
            main_container=main,
            started_at=pod_status.started_at(status, main),
            phase=status.phase,
            ip=status.pod_ip,
            scheduler=spec.scheduler_name,
            priority=spec.priority,
            priority_class=spec.priority_class_name,
            preempts=spec.preemption_policy != "Never",
            gates=tuple(gate["name"] for gate in spec.scheduling_gates),
            task_index=whole_number(environment.get("VC_TASK_INDEX", "")),
            instance=instance_of(meta, environment),
            leader_addresses=tuple(_leader_addresses(raw["spec"])),
            table_volumes=tuple(filter(_may_hold_table, raw["spec"].get("volumes") or ())),
            unscheduled=(unbound.reason, unbound.message) if unbound else None,
            grace_seconds=spec.termination_grace_period_seconds,
            is_stopped=raw["spec"].get("activeDeadlineSeconds") == STOP_DEADLINE_SECONDS,
            silent_stops=possible_stops(spec, raw["spec"]) if succeeded else (),
            ending=ending,
            restarts=pod_status.read_restarts(spec, status, now),
            stall=pod_status.read_stall(spec, status),
            failed_at=now if ending.outcome and not succeeded else None,
            ended_at=_status_written_at(raw) if status.phase in _ENDED else None,
        )

    def after(self, old: Self) -> Self:
        """This version of the pod, with the facts that only its earlier version holds."""
        pod = self
        if old.node and not pod.node:
            # This version predates our bind, which the watch has yet to show.
            pod = pod.bound_to(old.node, old.meta.annotations)
            pod = replace(pod, physical_ids=old.physical_ids)
        if old.restarts.total and old.restarts.total == pod.restarts.total:
            pod = replace(pod, restarts=old.restarts)
        if old.failed_at is not None:
            ending = pod.ending if pod.failed_at else old.ending
            pod = replace(pod, ending=ending, failed_at=old.failed_at)
        if pod.stall and pod.stall != old.stall:
            pod = replace(pod, stall=pod.stall.after(old.stall))
        return pod

    def bound_to(self, node: str, annotations: Mapping[str, str]) -> Self:
        return replace(self.annotated(annotations).sharing(Share.read(annotations)), node=node)

    def sharing(self, share: Share | None) -> Self:
        requirements = self.requirements.sharing(share)
        unchanged = requirements is self.requirements
        return self if unchanged else replace(self, requirements=requirements)

    def annotated(self, annotations: Mapping[str, str]) -> Self:
        if annotations.items() <= self.meta.annotations.items():
            return self
        merged = {**self.meta.annotations, **annotations}
        return replace(self, meta=self.meta.changed(annotations=merged))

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
    def outcome(self) -> Outcome | None:
        return self.ending.outcome

    @property
    def last_exit(self) -> Ending:
        """How the pod ended or, if the kubelet restarted a container instead, how that did."""
        return self.ending if self.outcome else self.restarts.last

    @property
    def succeeded(self) -> bool:
        return self.outcome is Outcome.SUCCEEDED

    @property
    def has_started(self) -> bool:
        """A pod that the kubelet refused is Failed without having started."""
        return self.phase != "Pending" and self.outcome is not Outcome.REJECTED

    @property
    def is_working(self) -> bool:
        """Whether the main container has started, and has not ended for good."""
        return self.phase == "Running" and not self.outcome

    @property
    def ended(self) -> bool:
        """Whether all containers have ended, so that the kubelet has the chips back."""
        return self.phase in _ENDED

    @cached_property
    def occupies_node(self) -> bool:
        """True for a terminating pod too."""
        return bool(self.node) and not self.ended

    @property
    def role(self) -> str:
        task = self.meta.annotations.get(names.TASK_SPEC) or self.meta.labels.get(names.TASK_SPEC)
        return task or self.meta.labels.get(names.REPLICA_TYPE, "")

    @property
    def is_live(self) -> bool:
        """Whether the pod runs, or may yet run."""
        return not (self.ended or self.meta.terminating)

    @property
    def automatic_group(self) -> str:
        """The name of its group, if it names none."""
        return (self.instance and self.instance.group) or self.group_of_owner

    @property
    def group_of_owner(self) -> str:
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
        """The size of the elastic job when this pod was created."""
        return whole_number(self.meta.annotations.get(names.SIZE, ""))

    @cached_property
    def chips(self) -> frozenset[int]:
        """The physical ids of its chips. A pod that asks for none can claim none."""
        annotations = self.meta.annotations
        assigned = annotations.get(self.requirements.resource, "")
        if not self.requirements.units or not self.node:
            return frozenset()
        if self.requirements.vnpu:
            numbers = map(whole_number, assigned.partition("-")[0].split(","))
            return frozenset(number for number in numbers if number is not None)
        if not self.requirements.family and (described := configuration_in(annotations)):
            # For a static vNPU the plugin writes nothing else.
            numbers = map(whole_number, (each.device_id for each in described.devices))
            return frozenset(number for number in numbers if number is not None)
        real = annotations.get(names.ASCEND_REAL, "")
        try:
            if not self.has_only_logic_ids:
                return parse_chip_list(real or assigned)
            logic, physical = parse_logic_list(assigned), self.physical_ids or {}
            if logic <= physical.keys():
                return frozenset(physical[each] for each in logic)
            return parse_chip_list(real)
        except ValueError:
            return frozenset()

    @property
    def has_only_logic_ids(self) -> bool:
        """The device plugin may write no AscendReal, or copy the logic ids into it."""
        annotations, family = self.meta.annotations, self.requirements.family
        if not (family and FAMILIES[family].has_logic_ids and family.resource in annotations):
            return False
        real = annotations.get(names.ASCEND_REAL)
        if real and names.CHARGED_TO in annotations:
            # Piton wrote both, and only the physical ids are sure to keep their meaning.
            return False
        return not real or set(real.split(",")) == set(annotations[family.resource].split(","))

    @cached_property
    def slice(self) -> Slice | None:
        """The pod's dynamic vNPU, if it has one."""
        annotations = self.meta.annotations
        template = TEMPLATES.get(annotations.get(names.NPU_CORE, "").partition("-")[2])
        if not (template and self.requirements.vnpu):
            return None
        real = annotations.get(names.ASCEND_REAL, "")
        return Slice(template, bool(real), slice_group(real))

    @property
    def placed_at(self) -> float:
        return (whole_number(self.meta.annotations.get(names.PREDICATE_TIME, "")) or 0) / 1e9

    @property
    def awaits_device_plugin(self) -> bool:
        """Whether the plugin could still pick this pod when the kubelet asks it for devices."""
        annotations = self.meta.annotations
        consumed = annotations.get(names.PREDICATE_TIME) == names.CONSUMED_MARK
        return self.occupies_node and self.requirements.resource in annotations and not consumed


def _environment(spec: Json) -> dict[str, str]:
    """The variables of all containers. The first wins."""
    variables = [each for container in spec["containers"] for each in container.get("env") or ()]
    return {each.get("name", ""): each.get("value", "") for each in reversed(variables)}


def _leader_addresses(spec: Json) -> Iterator[tuple[str, str]]:
    main = (each for each in spec["containers"] if each["name"] == names.MAIN_CONTAINER)
    for variable in (each for container in main for each in container.get("env") or ()):
        if framework := _FRAMEWORK_BY_LEADER_VARIABLE.get(variable.get("name")):
            with suppress(ValueError):
                yield framework, str(ip_address(variable.get("value", "")))


def _may_hold_table(volume: Json) -> bool:
    return volume.get("name") == names.RANK_TABLE_VOLUME or bool(tables_in(volume))


def tables_in(volume: Json) -> set[str]:
    """The jobs whose rank table ConfigMap the volume mounts, directly or by projection."""
    match volume:
        case {"configMap": {"name": str(name)}} if name.startswith(names.RANK_TABLE_PREFIX):
            return {name.removeprefix(names.RANK_TABLE_PREFIX)}
        case {"projected": {"sources": list(sources)}}:
            return {job for source in sources for job in tables_in(source)}
    return set()


def _pod_scheduled(status: core.PodStatus, value: str) -> core.Condition | None:
    matching = (c for c in status.conditions if (c.type, c.status) == ("PodScheduled", value))
    return next(matching, None)


def hold_for(seat: Seat, pods: Mapping[str, Pod]) -> Seat:
    """A hold keeps the pod's CPU and memory too. Chips without them would be of no use."""
    pod = pods.get(seat.pod_uid or "")
    requests = pod.requirements.requests if pod else (seat.requests or {}).items()
    return seat.vacated().holding(requests)


def given_up_at(pods: Iterable[Pod], status: GangStatus | None) -> float | None:
    """When the first of these terminating pods counts as hung."""
    return earliest(*(hung_at(pod, status) for pod in pods))


def hung_at(pod: Pod, status: GangStatus | None) -> float | None:
    """A kubelet may ignore a grace period that is shortened later (kubernetes#113717)."""
    if (deadline := pod.meta.deletion_timestamp) is None:
        return None
    first = status.first_deadline if status and pod.occupies_node else None
    return max(deadline, first or 0) + HUNG_SECONDS


def _status_written_at(raw: Json) -> float | None:
    return last_write(raw, lambda each: each.get("subresource") == "status")
