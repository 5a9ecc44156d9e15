"""Seats on paper, and what Kubernetes' rules and the chips say to one more."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Self

from piton.api.base import Key
from piton.api.gang import Seat
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.storage import Label
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.constraints.pod_affinity import (
    AffinityDomains,
    PodAffinityIndex,
    affinity_index,
)
from piton.placement.constraints.topology_counts import TopologyCounts
from piton.placement.fit import NOT_SELECTED, fit
from piton.placement.needs import FilterFailure, Needs, NodeFit
from piton.placement.volumes.mounts import Mounts


class TentativePlacement:
    def __init__(
        self,
        snapshot: Snapshot,
        gang: Key,
        pods: Sequence[Pod],
        needs: Needs,
        nodes: Sequence[Node],
    ) -> None:
        self.pods = pods
        self.needs = needs
        # A pod that is bound already is being moved, so its place counts as free.
        leaving = {pod.uid for pod in pods if pod.node}
        self.capacities = {node.name: snapshot.capacity(node, gang, leaving) for node in nodes}
        self.seats: dict[str, Seat] = {}
        """By pod UID."""
        self._origin = (snapshot, gang, pods, needs, nodes)
        self._history: list[tuple[Pod, Seat]] = []
        near = snapshot.occupants(gang, leaving, affinity_index(snapshot, pods, nodes))
        self._affinity_index = PodAffinityIndex(snapshot.cache, pods, near)
        self._topology_counts = TopologyCounts(
            snapshot.cache, pods, snapshot.occupants(gang, leaving)
        )
        self._mounts = Mounts(snapshot, pods, snapshot.occupants(gang, leaving))

    @property
    def complete(self) -> bool:
        return len(self.seats) == len(self.pods)

    def classes(self) -> list[list[Pod]]:
        """Pods that could swap places, those with the most chips first."""
        keys = self._affinity_index.telling_labels()
        alike: dict[object, list[Pod]] = {}
        for pod in self.pods:
            requirements: object = pod.requirements
            if pod.requirements.mounts:
                requirements = pod.requirements._replace(mounts=()), self._mounts.likeness(pod)
            likeness = (
                requirements,
                self._topology_counts.likeness(pod),
                *map(pod.meta.labels.get, keys),
            )
            alike.setdefault(likeness, []).append(pod)
        return sorted(alike.values(), key=lambda pods: -pods[0].requirements.units)

    def failures(self, pod: Pod) -> dict[str, FilterFailure]:
        affinity, domain_rules = (
            self._affinity_index.domains_for(pod),
            self._topology_counts.domain_rules_for(pod),
        )
        failures = {}
        for name, capacity in self.capacities.items():
            answer = self._ask(pod, affinity, capacity)
            if (
                pod.requirements.mounts
                and isinstance(answer, FilterFailure)
                and answer is not NOT_SELECTED
            ):
                # Freeing a node that its volume cannot reach would not help.
                volumes = self._mounts.choose(pod, capacity.node)
                answer = volumes if isinstance(volumes, FilterFailure) else answer
            if (
                failure := domain_rules.failure(capacity.node)
                if isinstance(answer, NodeFit)
                else answer
            ):
                failures[name] = failure
        return failures

    def unready_claims(self) -> list[str]:
        """What keeps pods off every node."""
        found = self._mounts.unready.values()
        return list(dict.fromkeys(each.text for unready in found for each in unready))

    def _ask(
        self,
        pod: Pod,
        affinity: AffinityDomains,
        capacity: NodeCapacity,
        only: Sequence[int] | None = None,
    ) -> NodeFit | FilterFailure:
        """Every rule but spread, which alone can reopen a node."""
        answer = fit(pod.requirements, self.needs, capacity, only)
        if not isinstance(answer, NodeFit):
            return answer
        return self._shut_out(pod, affinity, capacity.node) or answer

    def _shut_out(self, pod: Pod, affinity: AffinityDomains, node: Node) -> FilterFailure | None:
        """The rules by which a pod seated elsewhere can close this node."""
        failure = affinity.failure(node)
        if failure or not pod.requirements.mounts:
            return failure
        volumes = self._mounts.choose(pod, node)
        return volumes if isinstance(volumes, FilterFailure) else None

    def _seat(
        self,
        pod: Pod,
        capacity: NodeCapacity,
        node_fit: NodeFit,
        annotations: dict[str, str] | None = None,
    ) -> None:
        volumes = self._mounts.choose(pod, capacity.node) if pod.requirements.mounts else None
        seat = Seat(
            rank=pod.rank or 0,
            node=capacity.node.name,
            chips=node_fit.chips,
            template=node_fit.template,
            annotations=annotations,
            volumes=volumes if volumes and isinstance(volumes, dict) else None,
            pod_uid=pod.uid,
        )
        self._enter(pod, seat)

    def _enter(self, pod: Pod, seat: Seat) -> None:
        capacity = self.capacities[seat.node]
        self.seats[pod.uid] = seat
        self._history.append((pod, seat))
        capacity.seat(pod.requirements, seat)
        self._affinity_index.add(pod, capacity.node)
        self._topology_counts.add(pod, seat.node)
        if pod.requirements.mounts:
            self._mounts.add(pod, capacity.node, seat.volumes or {})

    def _copy(self) -> Self:
        copy = type(self)(*self._origin)
        copy._mounts.supply.hopeful = self._mounts.supply.hopeful
        for claim, assignment in self._mounts.supply.assignments.items():
            copy._mounts.supply.assignment(claim, assignment)
        for pod, seat in self._history:
            copy._enter(pod, seat)
        return copy

    def _capacities_for(self, pod: Pod) -> Collection[NodeCapacity]:
        """Pods with a local volume each are a class each, and must not each try every node."""
        if pod.uid in self._mounts.unready:
            return ()
        if not (anchors := self._mounts.anchors(pod)):
            return self.capacities.values()
        return [
            capacity for anchor in anchors for capacity in self._capacities_by_label.get(anchor, ())
        ]

    @cached_property
    def _capacities_by_label(self) -> dict[Label, list[NodeCapacity]]:
        index: dict[Label, list[NodeCapacity]] = {}
        for capacity in self.capacities.values():
            for label in capacity.node.labels.items():
                index.setdefault(label, []).append(capacity)
        return index
