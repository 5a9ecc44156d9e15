"""What every network policy is asked, and what it answers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from piton.api.gang import Seat
from piton.api.network import Layout
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.greedy import Place
from piton.workloads.gang_info import GangInfo


class Request(NamedTuple):
    snapshot: Snapshot
    gang: GangInfo
    layout: Layout
    pods: Sequence[Pod]
    """Those to place, by rank. One without a UID stands in for a pod that is yet to be made."""
    eligible: Sequence[Node]
    """Best first."""
    free_chips: Mapping[str, int]
    fixed: Mapping[int, Seat]
    """Members that stay. In a hot switch, the rank to place is one of them."""
    held: Mapping[int, Seat]
    """Seats that the ranks to place would like back."""

    @property
    def ranks(self) -> list[int]:
        return [pod.rank or 0 for pod in self.pods]


Answer = dict[int, Place] | str
"""By rank, or a sentence on why there is no way."""
