"""The operator's settings. Flags, environment, config file and Helm values all name these."""

import json
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from piton.api.network import Level

REFUSED = {
    "forceEnqueue": "queue limits always apply",
    "self-maintain-available-card": "free chips are always derived from pods and health",
}
"""MindCluster's scheduler settings that have no meaning here, and why."""

# YAML reads a bare true as a boolean.
_AS_WORD = BeforeValidator(lambda value: str(value).lower())


def _from_json(value: object) -> object:
    return json.loads(value) if isinstance(value, str) else value


def _without_gaps(levels: dict[str, Level]) -> dict[str, Level]:
    if not levels or levels.keys() != {f"level{number + 1}" for number in range(len(levels))}:
        raise ValueError("a tree's levels must be level1, level2 and so on, with no gap")
    return levels


Trees = dict[str, Annotated[dict[str, Level], AfterValidator(_without_gaps)]]


class SubHealthStrategy(StrEnum):
    IGNORE = "ignore"
    GRACE_EXIT = "graceExit"
    FORCE_EXIT = "forceExit"
    HOT_SWITCH = "hotSwitch"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PITON_", frozen=True, extra="forbid", use_attribute_docstrings=True
    )

    namespace: str = Field("", pattern=r"^[a-z0-9-]{0,63}$")
    """Where the Lease is kept. Default: the pod's namespace in a cluster, else default."""
    scheduler_name: str = Field("volcano", min_length=1)
    """The schedulerName that Piton answers to."""
    default_sub_healthy_strategy: SubHealthStrategy = SubHealthStrategy.GRACE_EXIT
    """The subHealthyStrategy of jobs that set none."""
    use_cluster_info_manager: Annotated[Literal["auto", "true", "false"], _AS_WORD] = "auto"
    """Whether to use ClusterD's view of health: true, false, or auto for while it is alive."""
    health_stale_seconds: int = Field(900, gt=0)
    """A node takes no new pod once its device report is this old. Reports come every 300."""
    node_lost_seconds: int = Field(10, ge=0)
    """How long a node may be not Ready before its jobs move."""
    fault_settle_seconds: int = Field(10, ge=0)
    """How long a crash waits for a hardware fault to explain it."""
    grace_over_time: int = Field(900, ge=2, le=3600)
    """The most seconds that a pod gets to exit in a graceful restart."""
    survivor_grace_seconds: int = Field(10, gt=0)
    """The most time that the other pods get to exit after a node is lost."""
    restart_hold_seconds: int = Field(300, gt=0)
    """How long a restarting job that does not fit keeps its healthy nodes from other jobs."""
    pod_reschedule_seconds: int = Field(12, ge=0)
    """Under pod-rescheduling, how long a replacement may fit nowhere before all pods restart."""
    block_reschedule_seconds: int = Field(6, ge=0)
    """The part of that time after which the pod's whole block, or level, may move."""
    hot_switch_seconds: int = Field(600, gt=0)
    """How long the spare pod of a hot switch that Piton drives may take to run."""
    prefer_previous_node: bool = True
    """Whether a restarted rank goes back to its node if it can."""
    quarantine_faults: int = Field(3, ge=0)
    """A chip that turns faulty this often within the window is quarantined. 0 turns that off."""
    quarantine_window_hours: int = Field(24, gt=0)
    """The window in which a chip's faults are counted."""
    preset_virtual_device: bool = True
    """Whether vNPUs are cut beforehand, as in the device plugin. False allows npu-core."""
    super_pod_size: int = Field(48, gt=0)
    """Nodes in a physical super pod."""
    reserve_nodes: int = Field(2, ge=0)
    """Nodes to leave free in each super pod, for as long as that keeps no job waiting."""
    nslb_version: Annotated[Literal["1.0", "2.0"], _AS_WORD] = "1.0"
    """The rules for jobs that cross switches."""
    shared_tor_num: int = Field(2, ge=1, le=2)
    """Under NSLB 2.0, how many of a job's switches may be shared."""
    resource_level_config: Annotated[Trees, NoDecode, BeforeValidator(_from_json)] = {}
    """The node label of each level of each tree, for multilevel jobs."""
    rank_table_directory: str = ""
    """Shared storage to write rank tables to, such as /user/mindx-dl/ranktable. Default: none."""
    bind_timeout_seconds: int = Field(120, gt=0)
    """A gang that is not bound whole in this time is rolled back."""
    resync_seconds: int = Field(120, gt=0)
    """How often every object is listed again, to repair what a watch missed."""
    log_level: Literal["debug", "info", "warning"] = "info"
    """The least severe messages to log."""
