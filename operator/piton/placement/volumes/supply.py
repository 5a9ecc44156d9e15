"""Where an unbound claim's volume would come from on a node: a free volume, or the provisioner."""

from collections.abc import Container, Iterable, Iterator, Sequence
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


Location = tuple[Key, Reach | tuple[str | None, ...]]
"""A claim, and the nodes that its volume reaches or the topology domain that it is made in."""


class Supply:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._by_shape: dict[Shape, dict[Label | None, list[Volume]]] = {}
        self._promised: set[str] = set()
        self.assignments: dict[Key, VolumeAssignment] = {}
        self.rejected: set[Location] = set()
        """Locations tried for a shared claim that had no room for all of its pods."""
        self.optimistic = False
        """Assume that a new multi-node volume will reach every node that its class allows."""

    def assign(self, claim: Key, assignment: VolumeAssignment) -> None:
        """The first assignment stands, unless a later one provisions on the selected node."""
        known = self._storage.claims.get(claim)
        if known and known.selected_node == assignment.node.name and not assignment.volume:
            self.assignments[claim] = assignment
        self._promised.add(self.assignments.setdefault(claim, assignment).volume)

    def is_undecided(self, claim: VolumeClaim) -> bool:
        """Whether nothing but the claim's shape decides which volume it will get."""
        decided = claim.selected_node or claim.meta.key in self.assignments or self._kept_for(claim)
        return not (decided or any(claim.refusal))

    def source(
        self, claim: VolumeClaim, node: Node, taken: Container[str]
    ) -> Volume | FilterFailure | None:
        """The volume to use, or None to provision one. `taken` are the pod's other volumes."""
        name, assignment = claim.meta.name, self.assignments.get(claim.meta.key)
        if assignment and assignment.volume:
            volume = self._storage.volumes.named(assignment.volume)
            available = volume and (volume.free or volume.is_kept_for(claim))
            if volume and available and not volume.meta.terminating:
                return out_of_reach(claim, volume, node) or volume
            cause = f"without volume {assignment.volume}, which was chosen for claim {name}"
            return FilterFailure(cause, node.name, "wait")
        selected = claim.selected_node
        if selected and not (assignment and assignment.node.name == selected):
            if selected != node.name:
                cause = f"other than {selected}, which is selected for claim {name}"
                return FilterFailure(cause, "", f"make room on {selected}, wait for the volume")
        elif not assignment:
            if kept := self._kept_for(claim):
                return out_of_reach(claim, kept, node) or kept
            if free := min(self._free(claim, node, taken), key=_smallest, default=None):
                return free
        return self._cannot_provision(claim, node, assignment)

    def too_narrow(self, claims: Iterable[VolumeClaim], nodes: Sequence[Node]) -> Location | None:
        """The first location chosen for one of these claims that shuts out one of these nodes."""
        for claim in claims:
            sources = (self.source(claim, node, ()) for node in nodes)
            assignment = self.assignments.get(claim.meta.key)
            if assignment and any(isinstance(source, FilterFailure) for source in sources):
                return self._location(claim, assignment)
        return None

    def _location(self, claim: VolumeClaim, assignment: VolumeAssignment) -> Location:
        if volume := self._storage.volumes.named(assignment.volume):
            return claim.meta.key, volume.reach
        return claim.meta.key, self._domain(claim, assignment.node, assignment.node)

    def _cannot_provision(
        self, claim: VolumeClaim, node: Node, assignment: VolumeAssignment | None
    ) -> FilterFailure | None:
        key, name, shape = claim.meta.key, claim.meta.name, claim.shape
        storage_class = self._storage.classes.named(shape.storage_class)
        rejected = self.rejected and (key, self._domain(claim, node, node)) in self.rejected
        if not storage_class or not storage_class.provisioner or rejected:
            remedy = f"add a volume of {format_quantity(shape.size)} to class {shape.storage_class}"
            return FilterFailure(f"without a free volume for claim {name}", node.name, remedy)
        if not storage_class.reach.includes(node.labels):
            cause = f"outside the allowedTopologies of class {shape.storage_class}"
            return FilterFailure(cause, node.name, f"give claim {name} another class")
        if not assignment or (self.optimistic and claim.spans_nodes):
            return None
        selected = assignment.node
        if self._domain(claim, selected, node) == self._domain(claim, selected, selected):
            return None
        cause = f"away from {selected.name}, where the shared claim {name} would be provisioned"
        return FilterFailure(cause, node.name, "make the claim ReadWriteMany")

    def _domain(self, claim: VolumeClaim, selected: Node, node: Node) -> tuple[str | None, ...]:
        """Equal for nodes that are sure to share a volume that is provisioned for `selected`."""
        storage_class = self._storage.classes.named(claim.shape.storage_class)
        if not (claim.spans_nodes and storage_class):
            return (node.name,)
        driver = self._storage.driver_on(selected.name, storage_class.provisioner)
        keys = {each.key for term in storage_class.reach.terms or () for each in term}
        keys.update(driver.topology_keys if driver else ())
        return tuple(map(node.labels.get, sorted(keys)))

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
        """The smallest usable volume from each list of the index that applies to the node."""
        index = self._index(claim.shape)
        for label in (None, *node.labels.items()):
            for volume in index.get(label, ()):
                name = volume.meta.name
                if name in self._promised or name in taken:
                    continue
                rejected = self.rejected and (claim.meta.key, volume.reach) in self.rejected
                if not rejected and volume.reach.includes(node.labels):
                    yield volume
                    break

    def _index(self, shape: Shape) -> dict[Label | None, list[Volume]]:
        """Free volumes by node label, as trying every local volume on every node is quadratic."""
        if shape not in self._by_shape:
            index = self._by_shape[shape] = {}
            suitable = (each for each in self._storage.volumes if each.free and each.suits(shape))
            for volume in sorted(suitable, key=_smallest):
                labels: Sequence[Label | None] | None = volume.reach.anchors()
                for label in labels or [None]:
                    index.setdefault(label, []).append(volume)
        return self._by_shape[shape]


def out_of_reach(claim: VolumeClaim, volume: Volume, node: Node) -> FilterFailure | None:
    if volume.reach.includes(node.labels):
        return None
    cause = f"out of reach of volume {volume.meta.name} of claim {claim.meta.name}"
    return FilterFailure(cause, node.name, "make room where the volume is")


def _smallest(volume: Volume) -> tuple[int, str]:
    return volume.size, volume.meta.name
