"""The Gang: what Piton has decided about one PodGroup."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import Field, model_validator

from piton.api import packing
from piton.api.base import Int64, Json, Key, MicroTime, Wire, takes_fields_of
from piton.api.causes import CAUSES, Cause
from piton.api.network import Layout
from piton.api.node_check import CheckRequest
from piton.api.node_record import Suspicion
from piton.api.progress import Progress
from piton.api.quantity import Amount, Quantity, tidy
from piton.api.reasons import Reason
from piton.api.share import Share
from piton.api.terms import DEFAULT_WINDOW_MINUTES

SUCCESSOR_SECONDS = 30
"""How long a controller gets to make a pod's successor before the seat goes to others."""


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


_ABOUT_THE_POD = ("pod_uid", "volumes", "requests", "succeeded", "reported", "restarts", "in_place")


class Seat(Wire):
    """The node and chips of one rank."""

    NO_RANK: ClassVar[int] = -1

    rank: int
    """-1 for a warm spare."""
    node: str
    chips: tuple[int, ...] = ()
    pod_uid: str | None = Field(None, alias="podUID")
    """The pod that has the seat. Without one, the seat is held for the rank's next pod."""
    template: str | None = None
    """The template of the vNPU that is cut from the chip."""
    share: Share | None = None
    """What is booked on the chip, if other pods may have it too."""
    annotations: dict[str, str] | None = None
    """The annotations that the network policy gives the pod."""
    volumes: dict[str, str] | None = None
    """By unbound claim: the free volume chosen for it, or empty if one is to be provisioned."""
    requests: dict[str, Quantity] | None = None
    """The resources that are held besides the chips."""
    succeeded: bool | None = None
    """The pod succeeded, so its deletion is not a failure."""
    reported: Cause | None = None
    """Why the pod was marked for another controller to delete."""
    restarts: int | None = None
    """How many restarts of the pod's containers have been counted."""
    in_place: bool | None = None
    """The pod replaces one that was on the same node."""

    @property
    def amount(self) -> float:
        """How many chips it counts as."""
        return self.share.fraction if self.share else len(self.chips)

    def holding(self, requests: Iterable[tuple[str, int]]) -> Self:
        # The constructor would parse these thousandths again, as whole units.
        return self.changed(requests=dict(requests))

    def vacated(self) -> Self:
        """The same node and chips, with nothing about the pod that had them."""
        return self.changed(**dict.fromkeys(_ABOUT_THE_POD))


def chips_in(seats: Iterable[Seat]) -> float:
    return tidy(sum(seat.amount for seat in seats))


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
    """The affected ranks, at most 64."""
    pods: tuple[Casualty, ...] = ()
    """The pods of the first ten affected ranks."""
    part_of: int | None = None
    """An earlier incident that turned out to have the same fault. Only that one counts."""
    checkpoint: bool | None = None
    """The training processes were asked to save their state."""
    unexplained: bool | None = None
    """Neither a reported fault nor a limit of the job's own explains this crash or hang."""
    chips: Amount = 0
    """How many chips the job had at the time."""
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
    """Failures in this window. The failure threshold applies to this count."""
    failed: int = 0
    start_failed: int = 0
    """Failures within container.failure.shortlife seconds of the start."""
    node_failed: int = 0
    """Hardware failures, which do not count against the role."""
    preempted: int = 0
    last_failure: str | None = None
    nodes: dict[str, int] = Field(default_factory=dict)
    """Failures in this window, by node."""


class Budget(Wire):
    """The failure counts and the back-off that follow from the incidents."""

    window_minutes: int = DEFAULT_WINDOW_MINUTES
    origin: MicroTime | None = None
    """Windows count from here if their length was changed, else from the job's startTime."""
    window_start: MicroTime | None = None
    window_end: MicroTime | None = None
    last_incident: int = 0
    """The number of the last incident that was counted."""
    short_in_a_row: int = 0
    restart_at: MicroTime | None = None
    """After a short-lived pod fails, no pod is bound before this time."""
    paused_until: MicroTime | None = None
    """The last restartAt. The time limits for held seats and surviving pods count from it."""
    forgotten_rank: int | None = None
    """This rank's pod was short-lived, so it does not prefer its previous node."""
    roles: dict[str, RoleFailures] = Field(default_factory=dict)


class Charge(Wire):
    """What one incident adds to the failure budget."""

    role: str
    blames_role: bool
    node: str | None = None
    short_lived: bool = False


class Unsettled(Wire):
    """A crash that has had its restart, and that a fault may yet explain."""

    incident: int
    attempt: int
    failed_at: MicroTime
    reports_until: MicroTime | None = None
    """A fault report explains it until then. Afterwards only a silent node can."""
    seats: tuple[Seat, ...] = ()
    """Where the job ran at the time."""
    charge: Charge | None = None


class Victim(Wire):
    """What one other gang is to give up."""

    namespace: str
    name: str
    attempt: int
    """The request applies only while the victim is in this attempt."""
    message: str
    spare: str | None = None
    """The warm spare that the victim gives up."""
    ranks: tuple[int, ...] = ()
    """The ranks that an elastic victim gives up. With no ranks and no spare, the victim stops."""
    destination: tuple[Seat, ...] = ()
    """The seats that the victim moves to, in a defragmentation."""

    @property
    def gang(self) -> Key:
        return Key(self.namespace, self.name)


class Reclaim(Wire):
    """Chips that are being freed for a waiting gang."""

    seats: tuple[Seat, ...]
    victims: tuple[Victim, ...] = ()
    message: str


class AwaitedPod(Wire):
    """A pod that has outlived a failed job, and is to be stopped for a waiting gang."""

    namespace: str
    job: str
    uid: str
    until: MicroTime
    """If it has not ended by then, the gang stops counting on it."""

    @property
    def owner(self) -> Key:
        return Key(self.namespace, self.job)


class Spell(Wire):
    """A period in which the gang was Running, with all its pods started, or was Suspended."""

    phase: Phase
    attempt: int
    began_at: MicroTime
    ended_at: MicroTime | None = None
    stall: str | None = None
    """Why the running gang did no work, such as a dead node that it was left on."""
    idle_chips: Amount | None = None
    """The chips that it held during the stall."""


class Logbook(Wire):
    """How the gang has spent its time. The incidents account for the rest."""

    spells: tuple[Spell, ...] = ()
    """The latest spells, oldest first."""
    first_ran_at: MicroTime | None = None
    earlier_running_seconds: float = 0
    """Time spent running, in spells that are no longer listed."""
    earlier_suspended_seconds: float = 0
    """Time spent suspended after the first run, in spells that are no longer listed."""
    earlier_initial_suspended_seconds: float = 0
    """Time spent suspended before the first run, in spells that are no longer listed."""
    earlier_chip_seconds_lost: Int64 = 0
    """Chip time lost to incidents and stalls that are no longer listed."""


class TimeHeld(Wire):
    """How long the gang has held chips, over all its attempts, and how long it may."""

    seconds: float = 0
    """Before `since`."""
    since: MicroTime | None = None
    """Absent while it holds none."""
    limit: float | None = None
    """The time limit in force, in seconds."""
    asked: float | None = None
    """The job's own limit when that was set. Only a change in this one changes it."""
    backfilled_for: str | None = None
    """The gang on whose earmarked nodes it started."""
    grace_seconds: int | None = None
    """Its pods' grace period at that start."""

    def seconds_at(self, now: float) -> float:
        return self.seconds + max(now - (self.since or now), 0)


# The fields that grow with the job or the cluster, and are compressed in a large status.
_BULKY = (
    *("seats", "previous", "spares", "retiring", "replacing"),
    *("history", "reclaim", "leftovers", "earmarks", "budget", "unsettled", "check"),
)


class GangStatus(Wire):
    # The phase and its times
    phase: Phase = Phase.PENDING
    reason: str = ""
    message: str = ""
    since: MicroTime = 0
    """When the phase began."""
    arrived_at: MicroTime | None = None
    """Orders jobs that were created in the same second."""
    waiting_since: MicroTime | None = None
    """When the gang, with its pods created, first found no room."""
    published_at: MicroTime | None = None
    """When the numbers in the waiting message were last rewritten."""
    running_at: MicroTime | None = None
    """When all pods of this attempt first ran."""
    held: TimeHeld | None = None

    # Waiting for room
    unplaceable: bool | None = None
    """The gang would not fit even if all other jobs ended, so it claims no share."""
    reclaim: Reclaim | None = None
    leftovers: tuple[AwaitedPod, ...] = ()
    earmarks: tuple[str, ...] = ()
    """Nodes that take no new pod with chips until this gang has started, backfill aside."""
    earmarked_at: MicroTime | None = None
    """When it first had earmarks in this wait."""
    clear_at: MicroTime | None = None
    """When time limits will have made room for it on those nodes, if they will."""
    outlasted: bool | None = None
    """The gang is starved, but earmarks would not help: services that never end are in its way."""
    shielded_until: MicroTime | None = None
    """The gang was starved before it started, so its own tier may not preempt it until then."""

    # Elastic size and quotas
    size: int | None = None
    """How many pods an elastic job has in this attempt."""
    sized: bool | None = None
    """Room was found for that size, so the job tries no larger one before it starts."""
    ceiling: int | None = None
    """The most pods that the job asked for when its size was last chosen."""
    refused_at: MicroTime | None = None
    """When the job was made smaller because the API server refused one of its pods."""
    quota_retry_at: MicroTime | None = None
    """When to create pods again, after a refusal by a quota that Piton cannot evaluate."""
    room_since: MicroTime | None = None
    """Since when there has been room for the elastic job to grow."""

    # Role rules and notices
    budget: Budget | None = None
    history: dict[str, str] | None = None
    """Under strict placement: the last node of each pod, by role and index."""
    backlog: Notice | None = None
    """Why the pods beyond the gang's minimum wait."""
    warnings: tuple[Notice, ...] = ()

    # External and adopted workloads
    workload: str | None = None
    """For an external workload: its name, which also names the rank table."""
    service: str | None = None
    """For an instance of a served model: the service whose other instances may take its seats."""
    layout: Layout | None = None
    """For an external workload, and for a job in racks: this attempt's network policy."""
    rolling: bool | None = None
    """For an external workload: its pods replace another revision's, in a rolling update."""
    vacated_at: MicroTime | None = None
    """For an external workload: when a pod last left its seat to a successor."""
    adopted: bool | None = None
    """The pods ran before Piton took over, so the gang keeps MindCluster's defaults."""

    # The current attempt and its seats
    attempt: int = 0
    """Pods of any other attempt are stopped."""
    shape: str = ""
    """The job's roles, sizes and chips in this attempt."""
    seats: tuple[Seat, ...] = ()
    previous: tuple[Seat, ...] = ()
    """The last seat of each rank that now has none."""
    spares: tuple[Seat, ...] = ()
    """Idle nodes that are kept for this job."""
    retiring: tuple[str, ...] = ()
    """UIDs of pods of this attempt that are being replaced."""
    replacing: tuple[int, ...] = ()
    """Ranks whose replacement is not bound yet."""
    replacements: int = 0
    """How often the members have changed within this attempt."""

    # Hot switch
    switch: Switch | None = None
    switch_retry_at: MicroTime | None = None
    switch_failed_on: str | None = None
    """The node of the last spare pod that did not run."""

    # Stopping and restarting
    stop_grace_seconds: int | None = None
    """The most time that outgoing pods get to exit."""
    first_deadline: MicroTime | None = None
    """The latest deadline that an outgoing pod was given. A kubelet may ignore a shortened one."""
    restarts: int = 0
    """Restarts counted against backoffLimit."""
    software_restarts: int = 0
    """Restarts counted against the fault-retry-times label."""
    false_starts: int = 0
    """Attempts in a row that never ran. Each doubles the pause before the next."""

    # Faults and history
    unhandled_fault: Notice | None = None
    """A fault that the job is left on."""
    incidents: tuple[Incident, ...] = ()
    """The latest incidents, oldest first."""
    unsettled: tuple[Unsettled, ...] = ()
    """The incidents whose cause may yet change, oldest first."""
    free_move_until: MicroTime | None = None
    """Until then, one restart that leaves the last incident's node is part of that incident."""
    logbook: Logbook | None = None

    # Hangs and silent faults
    progress: Progress | None = None
    suspicions: tuple[Suspicion, ...] = ()
    """The latest points that the job has given to nodes, oldest first."""
    follows_rank: bool | None = None
    """One rank failed first on two nodes, so the job's points are withdrawn for good."""
    check: CheckRequest | None = None
    """A check of the nodes on which the gang is about to start."""
    checked_at: MicroTime | None = None
    """When the gang last asked for a check because it kept failing."""

    # Its Queue
    queue: str | None = None
    """The Queue that it counts in. Once it has started, it moves only to one that admits it."""
    by_default: bool | None = None
    """That Queue has been the default of its namespace, so it stays there if that changes."""

    # Compression
    packed: str | None = None
    """In a status over 1 MiB: the seats and other long fields, as xz-compressed JSON in base64."""

    @model_validator(mode="before")
    @classmethod
    def _unpack(cls, data: object) -> object:
        return packing.unpacked(data) if isinstance(data, dict) else data

    if TYPE_CHECKING:

        @takes_fields_of(GangStatus)  # noqa: F821
        def changed(self) -> "GangStatus": ...  # type: ignore[override]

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
    def spells(self) -> tuple[Spell, ...]:
        return self.logbook.spells if self.logbook else ()

    @property
    def stalled_by(self) -> str | None:
        """Why the gang does no work, though it is Running."""
        return next((each.stall for each in self.spells[-1:] if not each.ended_at), None)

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
    def is_unchanged_adoption(self) -> bool:
        """Whether the gang was adopted, and no member has changed since."""
        return bool(self.adopted and not self.attempt and not self.replacements)

    @property
    def last_incident(self) -> Incident | None:
        return self.incidents[-1] if self.incidents else None

    @property
    def open_incident(self) -> Incident | None:
        """The incident that the gang has not yet recovered from."""
        last = self.last_incident
        return last if last and last.is_open else None

    @property
    def settled_incidents(self) -> list[Incident]:
        """The incidents whose cause is final."""
        unsettled = {each.incident for each in self.unsettled}
        return [each for each in self.incidents if each.number not in unsettled]

    def incident_since(self, earlier: "GangStatus") -> Incident | None:
        """The last incident, unless the earlier status had it too."""
        old, new = earlier.last_incident, self.last_incident
        return None if old and new and old.number == new.number else new

    @property
    def is_interrupted(self) -> bool:
        """Whether the gang has yet to run again after an incident other than a preemption."""
        last = self.open_incident
        return last is not None and CAUSES[last.cause].skips_queue

    @property
    def is_checking(self) -> bool:
        """Whether the gang holds its seats while their nodes are checked."""
        return self.reason == Reason.CHECKING_NODES

    @property
    def is_recovering(self) -> bool:
        """Whether the gang is restarting on chips that it had, and so skips the queue."""
        if not self.is_interrupted:
            return False
        return self.phase is not Phase.WAITING or bool(self.seats) or not self.waiting_since


class Gang(Wire):
    """What Piton has decided about one PodGroup. Only Piton writes it."""

    status: GangStatus = GangStatus()
