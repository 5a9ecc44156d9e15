"""Where an unbound claim's volume would come from on a node: a free volume, or the provisioner."""

from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from piton.api.base import Key
from piton.api.quantity import format_quantity
from piton.cluster.objects.node import Node
from piton.cluster.objects.storage import Label, Reach, Shape, Storage, Volume, VolumeClaim
from piton.placement.needs import FilterFailure


class VolumeAssignment(NamedTuple):
    """What has been decided for an unbound claim, though the claim may not show it yet."""

    volume: str
    """Empty if one is to be provisioned."""
    node: Node


Site = tuple[Key, Reach | tuple[str | None, ...]]
"""A claim, and all that its pods can tell about where its volume is."""


class Supply:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._by_shape: dict[Shape, dict[Label | None, list[Volume]]] = {}
        self._promised: set[str] = set()
        self.assignments: dict[Key, VolumeAssignment] = {}
        self.shunned: set[Site] = set()
        """Tried for a shared claim, and too small for the pods that share it."""
        self.hopeful = False
        """Take it that a new volume for many nodes will reach all that its class allows."""

    def assignment(self, claim: Key, assignment: VolumeAssignment) -> None:
        """The first one stands, unless a later one is for the node that the claim names."""
        known = self._storage.claims.get(claim)
        if known and known.selected_node == assignment.node.name and not assignment.volume:
            self.assignments[claim] = assignment
        self._promised.add(self.assignments.setdefault(claim, assignment).volume)

    def is_open(self, claim: VolumeClaim) -> bool:
        """Nothing but its shape says what it will get."""
        decided = claim.selected_node or claim.meta.key in self.assignments or self._kept_for(claim)
        return not (decided or any(claim.refusal))

    def source(
        self, claim: VolumeClaim, node: Node, taken: Container[str]
    ) -> Volume | FilterFailure | None:
        """None means that a volume is to be provisioned. The pod's other claims have `taken`."""
        name, assignment = claim.meta.name, self.assignments.get(claim.meta.key)
        if assignment and assignment.volume:
            volume = self._storage.volumes.named(assignment.volume)
            if (
                volume
                and not volume.meta.terminating
                and (volume.free or volume.is_kept_for(claim))
            ):
                return out_of_reach(claim, volume, node) or volume
            cause = f"without volume {assignment.volume}, which was chosen for claim {name}"
            return FilterFailure(cause, node.name, "wait")
        if (selected := claim.selected_node) and not (
            assignment and assignment.node.name == selected
        ):
            if selected != node.name:
                cause = f"other than {selected}, which is selected for claim {name}"
                return FilterFailure(cause, "", f"make room on {selected}, wait for the volume")
        elif not assignment:
            if kept := self._kept_for(claim):
                return out_of_reach(claim, kept, node) or kept
            if free := min(self._free(claim, node, taken), key=_smallest, default=None):
                return free
        return self._cannot_provision(claim, node, assignment)

    def site(self, claim: VolumeClaim, assignment: VolumeAssignment) -> Site:
        if volume := self._storage.volumes.named(assignment.volume):
            return claim.meta.key, volume.reach
        return claim.meta.key, self._domain(claim, assignment.node, assignment.node)

    def _cannot_provision(
        self, claim: VolumeClaim, node: Node, assignment: VolumeAssignment | None
    ) -> FilterFailure | None:
        name, shape = claim.meta.name, claim.shape
        storage_class = self._storage.classes.named(shape.storage_class)
        shunned = self.shunned and self.site(claim, VolumeAssignment("", node)) in self.shunned
        if not storage_class or not storage_class.provisioner or shunned:
            remedy = f"add a volume of {format_quantity(shape.size)} to class {shape.storage_class}"
            return FilterFailure(f"without a free volume for claim {name}", node.name, remedy)
        if not storage_class.reach.includes(node.labels):
            cause = f"outside the allowedTopologies of class {shape.storage_class}"
            return FilterFailure(cause, node.name, f"give claim {name} another class")
        if not assignment or (self.hopeful and claim.spans_nodes):
            return None
        if self._domain(claim, assignment.node, node) == self._domain(
            claim, assignment.node, assignment.node
        ):
            return None
        cause = (
            f"away from {assignment.node.name}, where the shared claim {name} would be provisioned"
        )
        return FilterFailure(cause, node.name, "make the claim ReadWriteMany")

    def _domain(self, claim: VolumeClaim, selected: Node, node: Node) -> tuple[str | None, ...]:
        """Equal for nodes that are sure to share a volume that is provisioned for `selected`."""
        storage_class = self._storage.classes.named(claim.shape.storage_class)
        if not (claim.spans_nodes and storage_class):
            return (node.name,)
        driver = self._storage.driver_on(selected.name, storage_class.provisioner)
        allowed = (each.key for term in storage_class.reach.terms or () for each in term)
        return tuple(
            map(node.labels.get, sorted({*allowed, *(driver.topology_keys if driver else ())}))
        )

    def _kept_for(self, claim: VolumeClaim) -> Volume | None:
        named = self._reserved.get(claim.meta.key, ())
        return next((v for v in named if v.is_kept_for(claim) and v.could_hold(claim.shape)), None)

    @cached_property
    def _reserved(self) -> dict[Key, list[Volume]]:
        reserved: dict[Key, list[Volume]] = {}
        for volume in sorted(self._storage.volumes, key=_smallest):
            if ref := volume.spec.claim_ref:
                reserved.setdefault(Key(ref.namespace, ref.name), []).append(volume)
        return reserved

    def _free(self, claim: VolumeClaim, node: Node, taken: Container[str]) -> Iterator[Volume]:
        """The smallest that will do, of each list that the node is on."""
        index = self._index(claim.shape)
        for anchor in (None, *node.labels.items()):
            for volume in index.get(anchor, ()):
                name = volume.meta.name
                if name in self._promised or name in taken:
                    continue
                shunned = self.shunned and (claim.meta.key, volume.reach) in self.shunned
                if not shunned and volume.reach.includes(node.labels):
                    yield volume
                    break

    def _index(self, shape: Shape) -> dict[Label | None, list[Volume]]:
        """With a local volume on each node, trying all on each would cost the square."""
        if shape not in self._by_shape:
            index = self._by_shape[shape] = {}
            suitable = (each for each in self._storage.volumes if each.free and each.suits(shape))
            for volume in sorted(suitable, key=_smallest):
                anchors: Sequence[Label | None] | None = volume.reach.anchors()
                for anchor in anchors or [None]:
                    index.setdefault(anchor, []).append(volume)
        return self._by_shape[shape]


def out_of_reach(claim: VolumeClaim, volume: Volume, node: Node) -> FilterFailure | None:
    if volume.reach.includes(node.labels):
        return None
    cause = f"out of reach of volume {volume.meta.name} of claim {claim.meta.name}"
    return FilterFailure(cause, node.name, "make room where the volume is")


def _smallest(volume: Volume) -> tuple[int, str]:
    return volume.size, volume.meta.name
