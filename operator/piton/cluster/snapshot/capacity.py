"""What is taken on one node, from the point of view of the gang that is being placed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from piton.api.gang import Seat
from piton.api.quantity import UNIT
from piton.api.share import Share
from piton.cluster.hardware.vnpu import TEMPLATES, Slice
from piton.cluster.health.assessment import Health
from piton.cluster.objects.node import Node
from piton.cluster.objects.requirements import HostPort, PodRequirements

FOR_A_SERVICE = "held for a served model"


@dataclass
class NodeCapacity:
    """A working copy, in which placement seats pods tentatively."""

    node: Node
    health: Health
    requested: Counter[str] = field(default_factory=Counter)
    ports: list[HostPort] = field(default_factory=list)
    used: set[int] = field(default_factory=set)
    slices: dict[int, list[Slice]] = field(default_factory=dict)
    shares: dict[int, list[Share]] = field(default_factory=dict)
    held: set[int] = field(default_factory=set)
    """Chips that are kept for another gang through its restart, or as its warm spare."""
    why_held: str = "held for a restarting job"
    reservation: str = ""
    """Why the gang's pods with devices may not land here. Completes "3 nodes ..."."""
    withheld: set[int] = field(default_factory=set)
    """Chips that are missing from the device plugin's free list, for no known reason."""
    pod_with_unknown_chips: str = ""
    """A pod that has chips here and does not say which."""
    stuck_pods: dict[float, str] = field(default_factory=dict)
    """By chip count: a pod that the device plugin should have taken up long ago."""

    @property
    def divided(self) -> set[int]:
        """The chips of which some part is given out."""
        return self.slices.keys() | self.shares.keys()

    def take(
        self, requirements: PodRequirements, chips: Iterable[int], part: Slice | None = None
    ) -> None:
        self.requested.update(dict(requirements.requests), pods=UNIT)
        self.ports.extend(requirements.ports)
        for chip in chips:
            if part:
                self.slices.setdefault(chip, []).append(part)
            elif requirements.share:
                self.shares.setdefault(chip, []).append(requirements.share)
            else:
                self.used.add(chip)

    def seat(self, requirements: PodRequirements, seat: Seat) -> None:
        part = Slice(TEMPLATES[seat.template]) if seat.template else None
        self.take(requirements.sharing(seat.share), seat.chips, part)

    def hold(self, seat: Seat, *, counted_already: bool) -> None:
        if seat.share:
            if not counted_already:
                self.shares.setdefault(seat.chips[0], []).append(seat.share)
        elif not seat.template:
            self.held.update(seat.chips)
        elif not counted_already:
            self.slices.setdefault(seat.chips[0], []).append(Slice(TEMPLATES[seat.template]))
        if seat.rank == Seat.NO_RANK and seat.chips:
            self.why_held = "kept as a warm spare"
        if not counted_already:
            self.requested.update(seat.requests or {})
