"""What stays of jobs: a JobRecord for each, and a DailyUsage for each day in UTC.

The totals cover all time up to one instant, the `until` of the latest day. What a job has used
since is in its record. So adding to the totals is one write, and nothing can be counted twice.
"""

from enum import StrEnum

from pydantic import Field

from piton.api.base import MicroTime, Wire
from piton.api.gang import Incident, Logbook
from piton.api.quantity import Amount

DAY_SECONDS = 24 * 3600
STALLED = "Stalled"
"""Stands for a cause, where a job was left hung, crashing or on a dead node."""


class Outcome(StrEnum):
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    DELETED = "Deleted"


class ChipSeconds(Wire):
    used: float = 0
    """Held by bound pods, whatever those did."""
    waited: float = 0
    """Asked for by a job that waited to start."""
    lost: dict[str, float] = Field(default_factory=dict)
    """By cause: not worked on, because of an incident or a stall."""


class Entry(ChipSeconds):
    """A job's chip time in one queue, from `since` to the end of that day at most."""

    since: MicroTime
    """The totals have the entry once they go beyond this."""
    queue: str


class JobRecordStatus(Wire):
    job: str
    kind: str
    """Such as AscendJob or Deployment."""
    gang: str
    gang_uid: str = Field(alias="gangUID")
    queue: str
    is_queue_missing: bool = False
    resource: str = ""
    """Empty for a job without chips."""
    pods: int = 0
    chips: Amount = 0
    """How many it asks for."""
    nodes: tuple[str, ...] = ()
    """Those that it has run on, at most 2,000."""

    created_at: MicroTime
    started_at: MicroTime | None = None
    """When it first held chips."""
    ended_at: MicroTime | None = None
    state: str = ""
    """The Gang's phase, or else the outcome."""
    outcome: Outcome | None = None
    reason: str = ""
    message: str = ""
    attempt: int = 0
    incidents: tuple[Incident, ...] = ()
    """The latest, shortened, and with their losses up to `countedUntil`."""
    logbook: Logbook | None = None

    total: ChipSeconds = ChipSeconds()
    """Over its whole life, up to `countedUntil`."""
    counted_until: MicroTime
    chips_held: Amount = 0
    chips_awaited: Amount = 0
    """Both hold from `countedUntil` on, so a steady job's record need not be written."""
    entries: tuple[Entry, ...] = ()
    """What the daily totals may not have yet, up to `countedUntil`."""
    is_closed: bool = False
    """The job is over, and so are its pods."""

    @property
    def account(self) -> str:
        """Its queue in the totals. Anyone can make up a name, and each would take a row."""
        return "(missing)" if self.is_queue_missing else self.queue


class JobRecord(Wire):
    """What one job has used, and how it ended. It outlives the job. Only Piton writes it."""

    status: JobRecordStatus


class UsageRow(ChipSeconds):
    namespace: str
    queue: str
    resource: str


class DailyUsageStatus(Wire):
    until: MicroTime
    """The rows cover the day up to this time."""
    rows: tuple[UsageRow, ...] = ()


class DailyUsage(Wire):
    """One day's chip time, in chip-seconds. It is named after the day. Only Piton writes it."""

    status: DailyUsageStatus
