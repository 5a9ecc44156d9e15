"""The Gang: what Piton has decided about one PodGroup."""

from collections.abc import Iterable
from enum import StrEnum
from typing import ClassVar, Self

from pydantic import Field, model_validator

from piton.api import packing
from piton.api.base import Int64, Json, Key, MicroTime, Wire
from piton.api.causes import CAUSES, Cause
from piton.api.network import Layout
from piton.api.quantity import Quantity
from piton.api.reasons import Reason
from piton.api.terms import DEFAULT_WINDOW_MINUTES


class Phase(StrEnum):
    PENDING = "Pending"
    WAITING = "Waiting"
    BINDING = "Binding"
    RUNNING = "Running"
    STOPPING = "Stopping"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Remedy(StrEnum):
    RESTART_JOB = "RestartJob"
    RESTART_PODS = "RestartPods"
    HOT_SWITCH = "HotSwitch"
    IN_PLACE = "RestartInPlace"
    """The kubelet restarted a container."""
    FAIL_JOB = "FailJob"


class Seat(Wire):
    """The node and chips of one rank."""

    NO_RANK: ClassVar[int] = -1

    rank: int
    """-1 for a warm spare."""
    node: str
    chips: tuple[int, ...] = ()
    pod_uid: str | None = Field(None, alias="podUID")
    """The pod that sits here. Without one, the seat is held for the rank's next pod."""
    template: str | None = None
    """The vNPU that is cut from the chip."""
    annotations: dict[str, str] | None = None
    """What the network policy writes on the pod."""
    volumes: dict[str, str] | None = None
    """By unbound claim: the free volume chosen for it, or empty if one is to be provisioned."""
    requests: dict[str, Quantity] | None = None
    """What is held besides the chips."""
    succeeded: bool | None = None
    """The pod ended well, so it is not missed if it is deleted."""
    reported: Cause | None = None
    """Why the pod was marked for another controller to delete."""
    restarts: int | None = None
    """How many restarts of the pod's containers have been counted."""
    in_place: bool | None = None
    """The pod replaces one that was on the same node."""

    def holding(self, requests: Iterable[tuple[str, int]]) -> Self:
        # Not through the constructor, which would read thousandths as whole units.
        return self.changed(requests=dict(requests))

    def vacated(self) -> Self:
        """The place alone, with nothing about who is in it."""
        occupant = (
            "pod_uid",
            "volumes",
            "requests",
            "succeeded",
            "reported",
            "restarts",
            "in_place",
        )
        return self.changed(**dict.fromkeys(occupant))


class Switch(Wire):
    """A hot switch under way."""

    rank: int
    old_uid: str = Field(alias="oldUID")
    spare_name: str
    made: bool = False
    """The spare pod has been seen, so if it is missing it was deleted."""
    seat: Seat | None = None
    since: MicroTime


class Casualty(Wire):
    rank: int
    pod: str
    node: str
    cause: Cause


class Incident(Wire):
    """One thing that went wrong, what was done, and what it cost."""

    number: int
    attempt: int
    cause: Cause
    action: Remedy
    message: str
    node: str | None = None
    chip: str | None = None
    code: str | None = None
    ranks: tuple[int, ...] = ()
    """The ranks in trouble, at most 64."""
    pods: tuple[Casualty, ...] = ()
    """The first ten of them."""
    checkpoint: bool | None = None
    """The training processes were asked to save their state."""
    chips: int = 0
    """What the job had when it happened."""
    detected_at: MicroTime
    stopped_at: MicroTime | None = None
    rebound_at: MicroTime | None = None
    running_at: MicroTime | None = None
    chip_seconds_lost: Int64 | None = None
    """Set when the job runs again, ends, or has its next incident."""

    @property
    def is_open(self) -> bool:
        return self.chip_seconds_lost is None


class Notice(Wire):
    reason: str
    message: str


class RoleFailures(Wire):
    failed_recently: int = 0
    """In this window. The threshold is about this."""
    failed: int = 0
    start_failed: int = 0
    """Failures after a short life."""
    node_failed: int = 0
    """Failures of the hardware under it, which are not the role's."""
    preempted: int = 0
    last_failure: str | None = None
    nodes: dict[str, int] = Field(default_factory=dict)
    """In this window, by node."""


class Budget(Wire):
    """What the incidents add up to."""

    window_minutes: int = DEFAULT_WINDOW_MINUTES
    origin: MicroTime | None = None
    """Windows count from here if their length was changed, else from the job's startTime."""
    window_start: MicroTime | None = None
    window_end: MicroTime | None = None
    last_incident: int = 0
    """The number of the last one that was counted."""
    short_in_a_row: int = 0
    restart_at: MicroTime | None = None
    """After a short life, nothing is bound before this."""
    paused_until: MicroTime | None = None
    """The last such time, from which its holds and its survivors' patience count."""
    forgotten_rank: int | None = None
    """After a short life, this rank is not drawn back to its node."""
    roles: dict[str, RoleFailures] = Field(default_factory=dict)


class Victim(Wire):
    """What one other gang is to give up."""

    namespace: str
    name: str
    attempt: int
    """It is asked only while it is in this attempt."""
    message: str
    spare: str | None = None
    """The warm spare that it gives up."""
    ranks: tuple[int, ...] = ()
    """The pods that an elastic job gives up. With neither, it stops."""
    destination: tuple[Seat, ...] = ()
    """Where it moves to, if it is only in the way."""

    @property
    def gang(self) -> Key:
        return Key(self.namespace, self.name)


class Reclaim(Wire):
    """Chips that are being freed for a waiting gang."""

    seats: tuple[Seat, ...]
    victims: tuple[Victim, ...] = ()
    message: str


class Spell(Wire):
    """A time for which the gang was Running, with all its pods at work, or Suspended."""

    phase: Phase
    attempt: int
    began_at: MicroTime
    ended_at: MicroTime | None = None


class Logbook(Wire):
    """With the incidents, how the gang has spent its time."""

    spells: tuple[Spell, ...] = ()
    """The latest, oldest first."""
    first_ran_at: MicroTime | None = None
    earlier_running_seconds: float = 0
    """Of the spells that are no longer listed."""
    earlier_suspended_seconds: float = 0
    """Of those since it first ran."""
    earlier_initial_suspended_seconds: float = 0
    """Of those before it first ran."""
    earlier_chip_seconds_lost: Int64 = 0
    """Of the incidents that are no longer listed."""


# What grows with the job or with the cluster.
_BULKY = (
    *("seats", "previous", "spares", "retiring", "replacing"),
    *("history", "reclaim", "earmarks", "budget"),
)


class GangStatus(Wire):
    phase: Phase = Phase.PENDING
    reason: str = ""
    message: str = ""
    since: MicroTime = 0
    """When the phase began."""
    arrived_at: MicroTime | None = None
    """Orders jobs that were created in the same second."""
    waiting_since: MicroTime | None = None
    """When it had its pods and first found no room."""
    published_at: MicroTime | None = None
    """When the numbers in its wait were last rewritten."""
    running_at: MicroTime | None = None
    """When all pods of this attempt first ran."""
    unplaceable: bool | None = None
    """It would not fit even if all other jobs ended, so it claims no share."""
    reclaim: Reclaim | None = None
    earmarks: tuple[str, ...] = ()
    """Nodes that take no new pod with chips until this gang has started."""
    outlasted: bool | None = None
    """It has starved, but services would be in its way on any nodes that it could earmark."""
    shielded_until: MicroTime | None = None
    """It starved for its chips, so its own tier may not take them back before this."""
    size: int | None = None
    """How many pods an elastic job has in this attempt."""
    sized: bool | None = None
    """Room was found for that size, so it does not try a larger one before it starts."""
    ceiling: int | None = None
    """The most pods that it asked for when it was last sized."""
    refused_at: MicroTime | None = None
    """When it was made smaller because the API server refused one of its pods."""
    quota_retry_at: MicroTime | None = None
    """It gave its pods back to a quota that Piton cannot reckon, and makes none before this."""
    room_since: MicroTime | None = None
    """Since when it could have grown."""
    budget: Budget | None = None
    history: dict[str, str] | None = None
    """Under strict placement: the last node of each pod, by role and index."""
    backlog: Notice | None = None
    """Why pods beyond its minimum wait."""
    warnings: tuple[Notice, ...] = ()
    workload: str | None = None
    """For another controller's pods: the name of their job, which names the rank table."""
    layout: Layout | None = None
    """For another controller's pods: their network policy."""
    rolling: bool | None = None
    """For another controller's pods: they take the place of another revision's."""
    vacated_at: MicroTime | None = None
    """For another controller's pods: when one last left its seat to a successor."""
    adopted: bool | None = None
    """Its pods ran before Piton came, so it keeps MindCluster's defaults."""
    attempt: int = 0
    """Pods of any other attempt are stopped."""
    shape: str = ""
    """The job's roles, sizes and chips in this attempt."""
    seats: tuple[Seat, ...] = ()
    previous: tuple[Seat, ...] = ()
    """Where ranks without a seat sat last."""
    spares: tuple[Seat, ...] = ()
    """Idle nodes that are kept for this job."""
    retiring: tuple[str, ...] = ()
    """UIDs of pods of this attempt that are being replaced."""
    replacing: tuple[int, ...] = ()
    """Ranks whose replacement is not bound yet."""
    replacements: int = 0
    """How often the members have changed within this attempt."""
    switch: Switch | None = None
    switch_retry_at: MicroTime | None = None
    switch_failed_on: str | None = None
    """The node of the last spare that did not run."""
    stop_grace_seconds: int | None = None
    """The most time that outgoing pods get to exit."""
    first_deadline: MicroTime | None = None
    """The latest that an outgoing pod was given. Its kubelet may not heed an earlier one."""
    restarts: int = 0
    """Restarts counted against backoffLimit."""
    software_restarts: int = 0
    """Restarts counted against the fault-retry-times label."""
    false_starts: int = 0
    """Attempts in a row that never ran. Each doubles the pause before the next."""
    unhandled_fault: Notice | None = None
    """A fault that the job is left running on."""
    incidents: tuple[Incident, ...] = ()
    """The latest incidents, oldest first."""
    logbook: Logbook | None = None
    packed: str | None = None
    """Of a status over 1 MiB: the seats and other long fields, as xz-compressed JSON in base64."""

    @model_validator(mode="before")
    @classmethod
    def _unpack(cls, data: object) -> object:
        return packing.unpacked(data) if isinstance(data, dict) else data

    def to_wire(self) -> Json:
        return packing.packed(super().to_wire(), _BULKY)

    @property
    def claims(self) -> tuple[Seat, ...]:
        """Every seat that other gangs must keep off."""
        spare_pod = (self.switch.seat,) if self.switch and self.switch.seat else ()
        promised = self.reclaim.seats if self.reclaim else ()
        return (*self.seats, *spare_pod, *self.spares, *promised)

    @property
    def wait_reason(self) -> str:
        """Why the gang waits, or else why some of its pods do."""
        if self.phase is Phase.WAITING:
            return self.reason
        return self.backlog.reason if self.backlog else ""

    @property
    def stall(self) -> Notice | None:
        """Why bound pods do not run."""
        return next((each for each in self.warnings if each.reason == Reason.POD_NOT_RUNNING), None)

    @property
    def is_over(self) -> bool:
        return self.phase in (Phase.SUCCEEDED, Phase.FAILED)

    @property
    def is_unplaced(self) -> bool:
        return self.phase in (Phase.PENDING, Phase.WAITING)

    @property
    def has_run(self) -> bool:
        return bool(self.seats or self.attempt)

    @property
    def is_as_found(self) -> bool:
        """It was adopted, and no member has changed since."""
        return bool(self.adopted and not self.attempt and not self.replacements)

    @property
    def last_incident(self) -> Incident | None:
        return self.incidents[-1] if self.incidents else None

    @property
    def open_incident(self) -> Incident | None:
        """The one that the gang has not yet recovered from."""
        last = self.last_incident
        return last if last and last.is_open else None

    def incident_since(self, earlier: "GangStatus") -> Incident | None:
        """The last one, unless the earlier status had it too."""
        old, new = earlier.last_incident, self.last_incident
        return None if old and new and old.number == new.number else new

    @property
    def is_recovering(self) -> bool:
        """It is on its way back to chips that it had, and so does not wait in line."""
        last = self.open_incident
        if not last or CAUSES[last.cause].gives_up_turn or last.cause is Cause.RESIZED:
            return False
        return self.phase is not Phase.WAITING or bool(self.seats) or not self.waiting_since


class Gang(Wire):
    """What Piton has decided about one PodGroup. Only Piton writes it."""

    status: GangStatus = GangStatus()
