"""The seats given out so far in one trial, and whether one more pod fits a node beside them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from piton.api.base import Key
from piton.api.gang import Seat
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.storage import Label
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.constraints.pod_affinity import AffinityDomains, PodAffinityIndex, nodes_near
from piton.placement.constraints.topology_counts import TopologyCounts
from piton.placement.fit import NOT_SELECTED, fit
from piton.placement.needs import Chips, FilterFailure, Needs, NodeFit
from piton.placement.volumes.mounts import Mounts


class Place(NamedTuple):
    """Where one pod is to go. If `chips` is given, it must get exactly those."""

    node: str
    annotations: dict[str, str] | None = None
    chips: Chips | None = None


@dataclass(eq=False)
class TentativePlacement:
    snapshot: Snapshot
    gang: Key
    pods: Sequence[Pod]
    needs: Needs
    nodes: Sequence[Node]

    def __post_init__(self) -> None:
        snapshot, gang, pods = self.snapshot, self.gang, self.pods
        # A pod that is bound already is being moved, so its place counts as free.
        leaving = self.leaving = {pod.uid for pod in pods if pod.node}
        self.capacities = {node.name: snapshot.capacity(node, gang, leaving) for node in self.nodes}
        self.seats: dict[str, Seat] = {}
        """By pod UID."""
        self._history: list[tuple[Pod, Seat]] = []
        near = snapshot.occupants(gang, leaving, nodes_near(snapshot, pods, self.nodes))
        self._affinity = PodAffinityIndex(snapshot.cache, pods, near)
        self._topology = TopologyCounts(snapshot.cache, pods, snapshot.occupants(gang, leaving))
        self.mounts = Mounts(snapshot, pods, snapshot.occupants(gang, leaving))

    @property
    def complete(self) -> bool:
        return len(self.seats) == len(self.pods)

    @property
    def unseated(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.uid not in self.seats]

    def classes(self, pods: Sequence[Pod] | None = None) -> list[list[Pod]]:
        """Group the pods that could swap places. The classes with the most chips come first."""
        classes: dict[object, list[Pod]] = {}
        for pod in self.pods if pods is None else pods:
            requirements: object = pod.requirements
            if pod.requirements.mounts:
                requirements = pod.requirements._replace(mounts=()), self.mounts.signature(pod)
            signature = (
                requirements,
                self._topology.signature(pod),
                *self._affinity.signature(pod),
            )
            classes.setdefault(signature, []).append(pod)
        return sorted(classes.values(), key=lambda alike: -alike[0].requirements.units)

    def failures(self, pod: Pod) -> dict[str, FilterFailure]:
        """Why the pod does not fit, for each node on which it does not."""
        affinity, rules = self._affinity.domains_for(pod), self._topology.rules_for(pod)
        failures = {}
        for name, capacity in self.capacities.items():
            answer = self._fit(pod, affinity, capacity)
            if answer is NOT_SELECTED:
                failures[name] = answer
            elif isinstance(answer, FilterFailure):
                # Freeing a node that the pod's volume cannot reach would not help.
                failures[name] = self._filter_volumes(pod, capacity.node) or answer
            elif failure := rules.failure(capacity.node):
                failures[name] = failure
        return failures

    def _fit(
        self, pod: Pod, affinity: AffinityDomains, capacity: NodeCapacity, only: Chips | None = None
    ) -> NodeFit | FilterFailure:
        """Check every rule but topology spread, the only one under which a node can reopen."""
        answer = fit(pod.requirements, self.needs, capacity, only)
        if isinstance(answer, FilterFailure):
            return answer
        return self._filter_by_peers(pod, affinity, capacity.node) or answer

    def _filter_by_peers(
        self, pod: Pod, affinity: AffinityDomains, node: Node
    ) -> FilterFailure | None:
        """Check the rules by which a pod seated on another node can close this one."""
        return affinity.failure(node) or self._filter_volumes(pod, node)

    def _filter_volumes(self, pod: Pod, node: Node) -> FilterFailure | None:
        volumes = self.mounts.choose(pod, node) if pod.requirements.mounts else None
        return volumes if isinstance(volumes, FilterFailure) else None

    def _try_seat(self, pod: Pod, affinity: AffinityDomains, place: Place) -> bool:
        answer = self._fit(pod, affinity, self.capacities[place.node], place.chips)
        if isinstance(answer, NodeFit):
            self._seat(pod, place, answer)
        return isinstance(answer, NodeFit)

    def _seat(self, pod: Pod, place: Place, node_fit: NodeFit) -> None:
        node = self.capacities[place.node].node
        volumes = self.mounts.choose(pod, node) if pod.requirements.mounts else None
        seat = Seat(
            rank=pod.rank or 0,
            node=place.node,
            chips=node_fit.chips,
            template=node_fit.template,
            share=pod.requirements.share,
            annotations=place.annotations,
            volumes=volumes if volumes and isinstance(volumes, dict) else None,
            pod_uid=pod.uid,
        )
        self._record(pod, seat)

    def _record(self, pod: Pod, seat: Seat) -> None:
        capacity = self.capacities[seat.node]
        self.seats[pod.uid] = seat
        self._history.append((pod, seat))
        capacity.seat(pod.requirements, seat)
        self._affinity.add(pod, capacity.node)
        self._topology.add(pod, seat.node)
        if pod.requirements.mounts:
            self.mounts.add(pod, capacity.node, seat.volumes or {})

    def back_to(self, seats: int) -> Self:
        """This trial as it was when it had that many seats."""
        return self if seats == len(self.seats) else self._copy(seats)

    def _copy(self, seats: int | None = None) -> Self:
        """Start an empty trial of the same pods and nodes, and replay this one's choices in it."""
        copy = replace(self)
        copy.mounts.supply.optimistic = self.mounts.supply.optimistic
        for claim, assignment in self.mounts.supply.assignments.items():
            copy.mounts.supply.assign(claim, assignment)
        for pod, seat in self._history[:seats]:
            copy._record(pod, seat)
        return copy

    def _candidates_for(self, pod: Pod) -> Collection[NodeCapacity]:
        """Pods with a local volume each are a class each, and must not each try every node."""
        if pod.uid in self.mounts.unready:
            return ()
        if not (labels := self.mounts.node_labels(pod)):
            return self.capacities.values()
        return [capacity for label in labels for capacity in self._by_label.get(label, ())]

    @cached_property
    def _by_label(self) -> dict[Label, list[NodeCapacity]]:
        index: dict[Label, list[NodeCapacity]] = {}
        for capacity in self.capacities.values():
            for label in capacity.node.labels.items():
                index.setdefault(label, []).append(capacity)
        return index
