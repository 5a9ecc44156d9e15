"""What a job's labels and annotations ask of placement and recovery."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Self, TypeVar

from piton.api import names
from piton.api.settings import Settings
from piton.api.share import SHARE_KEYS
from piton.api.strategies import STRATEGIES, StrategyRow, SubHealthStrategy
from piton.api.text import whole_number
from piton.api.times import parse_duration, parse_instant, parse_time_limit
from piton.cluster.hardware.families import BY_RING_CONTROLLER, Family
from piton.workloads.hang_options import HangOptions

_SHARING = (names.PREEMPTABLE, names.COOLDOWN_TIME, names.SLA_WAITING_TIME)
_GOODPUT = (names.ON_HANG, names.HANG_SECONDS, names.PAUSE_SECONDS, names.CHECK_NODES)
LABELS = (
    *_SHARING,
    *_GOODPUT,
    names.FAULT_SCHEDULING,
    names.FAULT_RETRY_TIMES,
    names.SUB_HEALTHY_STRATEGY,
    names.POD_RESCHEDULING,
    names.TOR_AFFINITY,
    names.SUPER_POD_AFFINITY,
    names.STRATEGY_310,
    names.RING_CONTROLLER,
    names.INFER_SERVICE,
    names.DUO,
    names.DISTRIBUTED,
    names.SCALEOUT_TYPE,
    *SHARE_KEYS.values(),
    names.SPARE_NODES,
)
ANNOTATIONS = (
    *_SHARING,
    *_GOODPUT,
    names.PROGRESS_TEXT,
    names.PAUSE_TEXT,
    names.LAST_CHECKPOINT,
    names.TIME_LIMIT,
    names.SCHEDULE_POLICY,
    names.SP_BLOCK,
    names.SP_FIT,
    names.RA_BLOCK,
    names.UB_MEMORY,
    names.AFFINITY_CONFIG,
    names.RECOVER_POLICY_PATH,
    names.WAIT_RESCHEDULE_TIMEOUT,
    names.SPARE_NODES,
)
"""These and LABELS may also stand on a pod template."""

RESCHEDULE_TIMEOUTS = range(30, 271)
_MINDIE_MANAGERS = ("mindie-ms-controller", "mindie-ms-coordinator")
MINDIE_APPS = (*_MINDIE_MANAGERS, "mindie-ms-server")
_Choice = TypeVar("_Choice", bound=StrEnum)


class FaultScheduling(StrEnum):
    OFF = "off"
    GRACE = "grace"
    FORCE = "force"
    EXTERNAL_GRACE = "external-grace"
    EXTERNAL_FORCE = "external-force"


@dataclass(frozen=True)
class Options:
    fault_scheduling: FaultScheduling
    retry_times: int
    sub_health: SubHealthStrategy
    pod_rescheduling: bool
    process_recovery: str
    """`on`, `pause` or empty. ClusterD changes it at run time."""
    pods_only: bool
    """Even the leader is replaced alone."""
    elastic_training: bool
    reschedule_timeout_seconds: int
    outside_platform: bool
    spare_nodes: int
    mindie: bool
    service: str
    """The inference service whose other instances the job would like to be near."""
    scaleout: str
    slice_family: Family | None
    """The family of the chips that the job's vNPUs are cut from."""
    preemptable: bool
    cooldown_seconds: float
    """How long the job runs before it may be evicted for sharing."""
    starvation_seconds: float
    time_limit: float | None
    """The job's own, in seconds."""
    checkpoint_at: float | None
    hang: HangOptions
    checks_nodes: bool | None
    """None leaves it to the job's size."""

    @classmethod
    def read(
        cls, labels: Mapping[str, str], annotations: Mapping[str, str], settings: Settings
    ) -> Self:
        timeout = whole_number(annotations.get(names.WAIT_RESCHEDULE_TIMEOUT, "")) or 0
        if timeout not in RESCHEDULE_TIMEOUTS:
            timeout = RESCHEDULE_TIMEOUTS[-1]
        recover_strategies = annotations.get(names.RECOVER_STRATEGY, "").split(",")
        spares = annotations.get(names.SPARE_NODES) or labels.get(names.SPARE_NODES, "")
        either = {**labels, **annotations}
        starvation = parse_duration(either.get(names.SLA_WAITING_TIME, ""))
        return cls(
            preemptable=either.get(names.PREEMPTABLE) != "false",
            cooldown_seconds=parse_duration(either.get(names.COOLDOWN_TIME, "")) or 0,
            starvation_seconds=starvation or settings.starvation_seconds,
            time_limit=parse_time_limit(annotations.get(names.TIME_LIMIT, "")),
            checkpoint_at=parse_instant(annotations.get(names.LAST_CHECKPOINT, "")),
            hang=HangOptions.read(either, settings, may_idle=is_mindie(labels)),
            checks_nodes={"true": True, "false": False}.get(either.get(names.CHECK_NODES, "")),
            fault_scheduling=_choice(labels.get(names.FAULT_SCHEDULING), FaultScheduling.OFF),
            retry_times=whole_number(labels.get(names.FAULT_RETRY_TIMES, "")) or 0,
            sub_health=_choice(
                labels.get(names.SUB_HEALTHY_STRATEGY), settings.default_sub_healthy_strategy
            ),
            pod_rescheduling=labels.get(names.POD_RESCHEDULING) == "on",
            process_recovery=labels.get(names.PROCESS_RECOVER_ENABLE, ""),
            pods_only=annotations.get(names.RECOVER_POLICY_PATH) == "pod"
            or names.OME_SERVICE in labels
            or labels.get(names.APP) in _MINDIE_MANAGERS,
            elastic_training="elastic-training" in recover_strategies,
            reschedule_timeout_seconds=timeout,
            outside_platform=names.OUTSIDE_PLATFORM in annotations,
            spare_nodes=whole_number(spares) or 0,
            mindie=is_mindie(labels),
            service=labels.get(names.INFER_SERVICE, ""),
            scaleout=labels.get(names.SCALEOUT_TYPE, "").strip().lower(),
            slice_family=BY_RING_CONTROLLER.get(labels.get(names.RING_CONTROLLER, "")),
        )

    @property
    def strategy(self) -> StrategyRow:
        return STRATEGIES[self.sub_health]

    @property
    def reschedules(self) -> bool:
        return self.fault_scheduling is not FaultScheduling.OFF

    @property
    def evicts(self) -> bool:
        """Whether Piton itself deletes pods for a fault."""
        ours = self.fault_scheduling in (FaultScheduling.GRACE, FaultScheduling.FORCE)
        return ours and not self.outside_platform

    @property
    def replaces_pods(self) -> bool:
        """A fault need not restart the whole job."""
        return self.pods_only or self.process_recovery == "on" or self.pod_rescheduling

    @property
    def forces(self) -> bool:
        return self.fault_scheduling in (FaultScheduling.FORCE, FaultScheduling.EXTERNAL_FORCE)


def is_mindie(labels: Mapping[str, str]) -> bool:
    return names.JOB_ID in labels and labels.get(names.APP) in MINDIE_APPS


def _choice(value: str | None, default: _Choice) -> _Choice:
    return next((choice for choice in type(default) if choice == value), default)
