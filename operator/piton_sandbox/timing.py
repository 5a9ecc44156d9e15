"""How slow the simulated parts are, and how Kubernetes writes a time."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta


@dataclass(frozen=True)
class Timing:
    allocate_seconds: float = 0.05  # from a pod's arrival to its batch's admission
    allocate_retry_seconds: float = 1.0  # between the device plugin's three looks
    start_seconds: float = 0.02  # from a pod's address to its containers
    stop_seconds: float = 0.1  # from SIGTERM to exit
    restart_seconds: float = 0.2  # a container's first back-off; it doubles
    report_seconds: float = 0.2  # from a change in chip use to its report
    refresh_seconds: float = 300.0  # an unchanged report is written again
    lease_seconds: float = 10.0  # between renewals; five missed make a node Unknown
    clusterd_seconds: float = 0.2  # from a report to ClusterD's aggregate of it
    hot_switch_seconds: float = 60.0  # ClusterD waits this long for a backup pod to run


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def micro_timestamp(seconds_ago: float = 0) -> str:
    return (datetime.now(UTC) - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
