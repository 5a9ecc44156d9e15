"""What every network policy is asked, and what it answers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from piton.api.gang import Seat
from piton.api.network import Layout
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.tentative import Place
from piton.workloads.gang_info import GangInfo

_DOMAINS_SHOWN = 3


class Request(NamedTuple):
    snapshot: Snapshot
    gang: GangInfo
    layout: Layout
    pods: Sequence[Pod]
    """The pods to place, by rank. One without a UID is a placeholder for a pod not yet made."""
    eligible: Sequence[Node]
    """The nodes that the pods fit, best first."""
    free_chips: Mapping[str, int]
    fixed: Mapping[int, Seat]
    """By rank, the members that stay. In a hot switch, the rank to place is one of them."""
    held: Mapping[int, Seat]
    """Seats that the ranks to place would like back."""

    @property
    def ranks(self) -> list[int]:
        return [pod.rank or 0 for pod in self.pods]


Answer = dict[int, Place] | str
"""A place for each rank, or a sentence on why there is none."""


def describe_roomiest(free: Mapping[str, int]) -> str:
    """Say which domains have the most free nodes. Between equals, the first one is named."""
    (name, most), *others = sorted(free.items(), key=lambda each: -each[1])[:_DOMAINS_SHOWN]
    return f"{name} has {most} free" + "".join(f", the next has {nodes}" for _, nodes in others)
