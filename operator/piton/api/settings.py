"""The operator's settings, which flags, the environment, a config file or Helm values can set."""

import json
import re
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter
from pydantic.alias_generators import to_camel
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from piton.api import names
from piton.api.base import Key
from piton.api.network import Level
from piton.api.progress import OnHang
from piton.api.strategies import SubHealthStrategy

REFUSED = {
    "forceEnqueue": "queue limits always apply",
    "self-maintain-available-card": "free chips are always derived from pods and health",
}
"""MindCluster's scheduler settings that have no meaning here, and why."""

_PUBLISHED = TypeAdapter(dict[str, Any])
# YAML reads a bare true as a boolean.
_AS_WORD = BeforeValidator(lambda value: str(value).lower())
# Helm writes 2.0 as 2.
_AS_VERSION = BeforeValidator(
    lambda value: f"{value}.0" if value in (1, 2) and isinstance(value, int) else str(value)
)


def _from_json(value: object) -> object:
    return json.loads(value) if isinstance(value, str) else value


def _without_gaps(levels: dict[str, Level]) -> dict[str, Level]:
    if not levels or levels.keys() != {f"level{number + 1}" for number in range(len(levels))}:
        raise ValueError("a tree's levels must be level1, level2 and so on, with no gap")
    return levels


def _from_pairs(value: object) -> object:
    if not isinstance(value, str):
        return value
    pairs = [part.strip().partition("=") for part in value.split(",") if part.strip()]
    if not all(key and equals and key[-1] != "!" for key, equals, _ in pairs):
        raise ValueError("write it like pool=piton,zone=a")
    return {key: label for key, _, label in pairs}


def _from_commas(value: object) -> object:
    return [p.strip() for p in value.split(",") if p.strip()] if isinstance(value, str) else value


def _bad_when_true(types: tuple[str, ...]) -> tuple[str, ...]:
    if "Ready" in types:
        raise ValueError("Ready is True on a healthy node. See nodeLostSeconds")
    if not all(re.fullmatch(r"[\w./-]{1,316}", each) for each in types):
        raise ValueError("write it like KernelDeadlock,ReadonlyFilesystem")
    return types


def _namespaced(text: str) -> str:
    if text and not re.fullmatch(r"[a-z0-9-]{1,63}/[a-z0-9.-]{1,253}", text):
        raise ValueError("write it like piton-checks/node-check")
    return text


ConditionTypes = Annotated[
    tuple[str, ...], NoDecode, BeforeValidator(_from_commas), AfterValidator(_bad_when_true)
]
Trees = dict[str, Annotated[dict[str, Level], AfterValidator(_without_gaps)]]


class EvictionPolicy(StrEnum):
    BY_MACHINE = "SHRINK_BY_MACHINE"
    BY_INVESTMENT = "SHRINK_BY_INVESTMENT"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PITON_", frozen=True, extra="forbid", use_attribute_docstrings=True
    )

    namespace: str = Field("", pattern=r"^[a-z0-9-]{0,63}$")
    """The Lease's namespace. Default: the pod's own, else an existing Lease's, else default."""
    scheduler_name: str = Field(names.VOLCANO_SCHEDULER, min_length=1)
    """The schedulerName that Piton answers to."""
    node_selector: Annotated[dict[str, str], NoDecode, BeforeValidator(_from_pairs)] = {}
    """Place pods only on nodes with these labels, like pool=piton. Default: all nodes."""
    preemption: bool = False
    """Whether running jobs may be evicted for a queue's share, a higher priority, or room."""
    eviction_policy: EvictionPolicy = EvictionPolicy.BY_MACHINE
    """SHRINK_BY_MACHINE evicts to empty big nodes, SHRINK_BY_INVESTMENT to lose the least work."""
    starvation_seconds: int = Field(600, gt=0)
    """How long a job waits for room before nodes are set aside for it."""
    short_job_seconds: int = Field(300, ge=0)
    """The longest job, with its grace period, that may backfill beside jobs with no time limit."""
    usage_half_life_hours: float = Field(24, ge=0, le=8760)
    """After this long, a queue's use counts half in who earmarks next. 0 goes by age alone."""
    start_timeout_seconds: int = Field(0, ge=0)
    """A job that is bound and not running after this long gives its chips back. 0 is never."""
    node_metrics_rate_ms: int = Field(60_000, gt=0)
    """The length of a tick, for nodeStability and initStability."""
    node_stability: int = Field(5, gt=0)
    """Ticks for which the chips of a node that is not Ready still count towards shares."""
    init_stability: int = Field(3, ge=0)
    """Ticks after Piton starts in which no job is preempted and all nodes count towards shares."""
    scheduling_rate_ms: int = Field(60_000, ge=100)
    """The epoch: how often every gang is reviewed, unless nothing at all has changed."""
    scheduling_ratio: int = Field(1, gt=0)
    """Every Nth epoch is a rebalance, in which jobs may be moved to make room."""
    publish_rate_ms: int = Field(30_000, ge=0)
    """Minus publishSlopMs, the least time between two updates of a waiting job's numbers."""
    publish_slop_ms: int = Field(5_000, ge=0)
    """Subtracted from publishRateMs. If that leaves nothing, this value is used in its place."""
    default_fault_scheduling: Literal["", "grace", "force"] = ""
    """The fault-scheduling of AscendJobs that set none: grace or force. Unset, they stay put."""
    default_sub_healthy_strategy: SubHealthStrategy = SubHealthStrategy.GRACE_EXIT
    """The subHealthyStrategy of jobs that set none."""
    use_cluster_info_manager: Annotated[Literal["auto", "true", "false"], _AS_WORD] = "auto"
    """Whether to use ClusterD's health data: true, false, or auto for while ClusterD is alive."""
    health_stale_seconds: int = Field(900, gt=0)
    """A node takes no new pod once its device report is this old. Reports come every 300."""
    node_lost_seconds: int = Field(10, ge=0)
    """How long a node may be not Ready before its jobs move."""
    fault_settle_seconds: int = Field(10, ge=0)
    """How long after a crash a fault report may explain it. With 0, nothing later does."""
    enforce_failure_budgets: bool = False
    """Whether the failure threshold and back-off also apply to jobs that set none of their keys."""
    growth_seconds: int = Field(60, ge=0)
    """How long room must last before an elastic job restarts to grow by a quarter or more."""
    grace_over_time: int = Field(900, ge=2, le=3600)
    """The most seconds that a pod gets to exit in a graceful restart."""
    survivor_grace_seconds: int = Field(10, gt=0)
    """The most time that the other pods get to exit after a node is lost."""
    restart_hold_seconds: int = Field(300, gt=0)
    """How long a restarting job that does not fit keeps its healthy nodes from other jobs."""
    pod_reschedule_seconds: int = Field(12, ge=0)
    """Under pod-rescheduling, how long a replacement may fit nowhere before all pods restart."""
    block_reschedule_seconds: int = Field(6, ge=0)
    """How far into podRescheduleSeconds the pod's whole block, or level, may move with it."""
    hot_switch_seconds: int = Field(600, gt=0)
    """How long the spare pod of a hot switch that Piton drives may take to run."""
    prefer_previous_node: bool = True
    """Whether a restarted rank goes back to its node if it can."""
    quarantine_faults: int = Field(3, ge=0)
    """A chip that turns faulty this often within the window is quarantined. 0 turns that off."""
    quarantine_window_hours: int = Field(24, gt=0)
    """The window in which a chip's faults are counted."""
    default_on_hang: OnHang = OnHang.WARN
    """The piton.sh/on-hang of AscendJobs that set none, MindIE's aside: ignore, warn, restart."""
    hang_seconds: int = Field(600, gt=0)
    """The silence that counts as a hang."""
    hang_pause_seconds: int = Field(1800, gt=0)
    """The silence that counts as a hang during start-up, or a pause such as a checkpoint."""
    read_pod_logs: bool = True
    """Whether Piton reads pods' logs, to notice hangs and to keep evidence."""
    suspect_points: int = Field(2, ge=0, le=10)
    """The points that make a node a suspect, which is used last. 0 turns the node record off."""
    suspect_window_hours: int = Field(168, gt=0)
    """The window in which a node's points are counted."""
    node_check_template: Annotated[str, AfterValidator(_namespaced)] = ""
    """The ConfigMap with the pair check's pod.yaml, as namespace/name. Default: no checks."""
    node_check_seconds: int = Field(300, gt=0)
    """The most that one round of a pair check runs."""
    node_check_min_nodes: int = Field(16, ge=0)
    """A job on this many nodes has them checked before it starts. 0 is never."""
    node_check_valid_hours: int = Field(24, gt=0)
    """How long a pass lasts, unless the node reboots, faults or gets a point."""
    node_check_max_percent: int = Field(5, ge=0, le=100)
    """The most NPU nodes that pair checks may keep out. One is always allowed."""
    faulty_node_conditions: ConditionTypes = ()
    """Node conditions that move jobs off a node while True, like KernelDeadlock,XfsShutdown."""
    closed_node_conditions: ConditionTypes = ()
    """Node conditions that keep new pods off a node while True."""
    history_days: int = Field(30, ge=0)
    """How long an ended job's record is kept. 0 turns the history and the accounting off."""
    history_records: int = Field(50_000, gt=0)
    """The most records of ended jobs. Beyond it, the namespace with the most loses its oldest."""
    usage_days: int = Field(400, gt=0)
    """How many days' totals of chip time are kept."""
    preset_virtual_device: bool = True
    """Whether vNPUs are cut beforehand, as in the device plugin. False allows npu-core."""
    super_pod_size: int = Field(48, gt=0)
    """Nodes in a physical super pod."""
    reserve_nodes: int = Field(2, ge=0)
    """Nodes to leave free in each super pod, for as long as that keeps no job waiting."""
    nslb_version: Annotated[Literal["1.0", "2.0"], _AS_VERSION] = "1.0"
    """The version of the rules for tor-affinity jobs that cross switches."""
    shared_tor_num: int = Field(2, ge=1, le=2)
    """Under NSLB 2.0, how many of a job's switches may be shared."""
    resource_level_config: Annotated[Trees, NoDecode, BeforeValidator(_from_json)] = {}
    """The node label of each level of each tree, for multilevel jobs."""
    rank_table_directory: str = ""
    """Shared storage to write rank tables to, such as /user/mindx-dl/ranktable. Default: none."""
    bind_timeout_seconds: int = Field(120, gt=0)
    """A gang that is not bound whole in this time is rolled back."""
    resync_seconds: int = Field(300, gt=0)
    """How often every object is listed again, to repair what a watch missed."""
    listen: str = Field("", pattern=r"^([^ ]*:[0-9]{1,5})?$")
    """Serve /metrics, /readyz and /healthz here, like :8080 or 127.0.0.1:8080. Default: no port."""
    log_format: Literal["text", "json"] = "text"
    """With json, each line is an object that names the job and attempt that it is about."""
    log_level: Literal["debug", "info", "warning"] = "info"
    """The least severe messages to log."""

    def published(self) -> str:
        """The settings that differ from the defaults, as a config file in JSON."""
        changed = self.model_dump(mode="json", exclude_defaults=True)
        return json.dumps({to_camel(name): value for name, value in changed.items()})

    @classmethod
    def from_published(cls, text: str) -> Self:
        """Ignores the environment and the keys of later releases. Raises ValueError."""
        written, fields = _PUBLISHED.validate_json(text), cls.model_fields.items()
        return cls(**{name: written.get(to_camel(name), field.default) for name, field in fields})

    @property
    def check_template(self) -> Key | None:
        return Key(*self.node_check_template.split("/")) if self.node_check_template else None

    @property
    def suspect_window_seconds(self) -> int:
        return self.suspect_window_hours * 3600

    def is_check(self, namespace: str, labels: dict[str, str]) -> bool:
        """Whether this is a pair check's job or PodGroup. A tenant's label must gain it nothing."""
        template = self.check_template if names.NODE_CHECK in labels else None
        return template is not None and template.namespace == namespace

    @property
    def tick_seconds(self) -> float:
        return self.node_metrics_rate_ms / 1000

    @property
    def node_stability_seconds(self) -> float:
        return self.node_stability * self.tick_seconds

    @property
    def publish_gap_seconds(self) -> float:
        gap = self.publish_rate_ms - self.publish_slop_ms
        return (gap if gap > 0 else self.publish_slop_ms) / 1000

    @property
    def replaces_volcano(self) -> bool:
        """If Piton has another name, Volcano's scheduler may be at work on other nodes."""
        return self.scheduler_name == names.VOLCANO_SCHEDULER
