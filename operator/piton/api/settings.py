"""The operator's settings. Flags, environment, config file and Helm values all name these."""

from enum import StrEnum
from typing import Literal

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

REFUSED = {
    "forceEnqueue": "queue limits always apply",
    "self-maintain-available-card": "free chips are always derived from pods and health",
}
"""MindCluster's scheduler settings that have no meaning here, and why."""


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
    restart_hold_seconds: int = Field(300, ge=0)
    """How long a restarting job that does not fit keeps its healthy nodes from other jobs."""
    bind_timeout_seconds: int = Field(120, gt=0)
    """A gang that is not bound whole in this time is rolled back."""
    resync_seconds: int = Field(120, gt=0)
    """How often every object is listed again, to repair what a watch missed."""
    log_level: Literal["debug", "info", "warning"] = "info"
    """The least severe messages to log."""
