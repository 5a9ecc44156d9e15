"""Volume claims, volumes, storage classes and each node's limits on attachments."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from piton.api import storage
from piton.api.base import Json, Key, ObjectMeta
from piton.cluster.objects import selectors
from piton.cluster.objects.records import meta_of
from piton.cluster.objects.selectors import Labels, Selector, matches, one_of
from piton.cluster.objects.store import Store

Label = tuple[str, str]

# Each zone label, and the label to read in its place on a node that lacks it.
_ZONE_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}


class Reach(NamedTuple):
    """The nodes from which a volume can be used."""

    terms: tuple[Selector, ...] | None = None
    zones: Selector = ()

    def includes(self, labels: Labels) -> bool:
        if self.terms is not None and not any(matches(term, labels) for term in self.terms):
            return False
        # A node with no zone label at all is taken to be in a cluster of one zone.
        if not self.zones or _ZONE_LABELS.keys().isdisjoint(labels):
            return True
        return all(
            labels.get(zone.key, labels.get(_ZONE_LABELS[zone.key])) in zone.values
            for zone in self.zones
        )

    def anchors(self) -> list[Label] | None:
        """Labels to look nodes up by: every included node has one. None if there are no such."""
        listing = [[each for each in term if each.operator == "In"] for term in self.terms or ()]
        if self.terms is None or not all(listing):
            return None
        return [(first.key, value) for first, *_ in listing for value in sorted(first.values)]


class Shape(NamedTuple):
    """What a claim asks of a volume."""

    storage_class: str
    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    selector: Selector


@dataclass(frozen=True)
class VolumeClaim:
    meta: ObjectMeta
    shape: Shape
    volume: str
    lost: bool

    @classmethod
    def parse(cls, raw: Json) -> Self:
        meta, claim = meta_of(raw), storage.ClaimObject.model_validate(raw)
        spec = claim.spec
        shape = Shape(
            meta.annotations.get(storage.LEGACY_CLASS, spec.storage_class_name),
            spec.resources.requests.get("storage", 0),
            spec.access_modes,
            spec.volume_mode,
            spec.volume_attributes_class_name,
            selectors.from_label_selector(spec.selector) or (),
        )
        return cls(meta, shape, spec.volume_name, claim.status.phase == "Lost")

    @property
    def bound(self) -> bool:
        return bool(self.volume) and storage.BIND_COMPLETED in self.meta.annotations

    @property
    def selected_node(self) -> str:
        return self.meta.annotations.get(storage.SELECTED_NODE, "")

    @property
    def refusal(self) -> tuple[str, str]:
        """The node on which the provisioner gave up, and the pod that we had chosen it for."""
        if self.selected_node or self.volume:
            return "", ""
        node, _, pod_uid = self.meta.annotations.get(storage.SELECTED_FOR, "").partition("/")
        return node, pod_uid

    @property
    def spans_nodes(self) -> bool:
        return not self.shape.access_modes.isdisjoint(("ReadWriteMany", "ReadOnlyMany"))


@dataclass(frozen=True)
class Volume:
    meta: ObjectMeta
    spec: storage.VolumeSpec
    available: bool
    reach: Reach

    @classmethod
    def parse(cls, raw: Json) -> Self:
        meta, volume = meta_of(raw), storage.VolumeObject.model_validate(raw)
        required, terms = volume.spec.node_affinity.required, None
        if required:
            # Kubernetes matches a volume against a node's labels alone, and ignores matchFields.
            terms = tuple(
                selectors.from_expressions(term.match_expressions)
                for term in required.node_selector_terms
                if term.match_expressions or term.match_fields
            )
        zones = tuple(
            one_of(key, meta.labels[key].split("__"))
            for key in _ZONE_LABELS
            if meta.labels.get(key)
        )
        return cls(meta, volume.spec, volume.status.phase == "Available", Reach(terms, zones))

    @property
    def size(self) -> int:
        return self.spec.capacity.get("storage", 0)

    @property
    def free(self) -> bool:
        return self.available and not self.spec.claim_ref

    def is_kept_for(self, claim: VolumeClaim) -> bool:
        ref = self.spec.claim_ref
        if ref is None:
            return False
        return Key(ref.namespace, ref.name) == claim.meta.key and ref.uid in ("", claim.meta.uid)

    def could_hold(self, shape: Shape) -> bool:
        """The checks for a volume that is kept for the claim. Any other must pass `suits`."""
        spec = self.spec
        storage_class = self.meta.annotations.get(storage.LEGACY_CLASS, spec.storage_class_name)
        return (
            storage_class == shape.storage_class
            and self.size >= shape.size
            and spec.volume_mode == shape.volume_mode
            and spec.volume_attributes_class_name == shape.attributes_class
            and not self.meta.terminating
        )

    def suits(self, shape: Shape) -> bool:
        return (
            self.could_hold(shape)
            and shape.access_modes <= self.spec.access_modes
            and matches(shape.selector, self.meta.labels)
        )


@dataclass(frozen=True)
class StorageClass:
    meta: ObjectMeta
    provisioner: str
    """Empty if volumes are only made by hand."""
    waits_for_pod: bool
    reach: Reach

    @classmethod
    def parse(cls, raw: Json) -> Self:
        written = storage.StorageClassObject.model_validate(raw)
        terms = tuple(
            tuple(one_of(each.key, each.values) for each in term.match_label_expressions)
            for term in written.allowed_topologies
        )
        return cls(
            meta_of(raw),
            "" if written.provisioner == storage.NO_PROVISIONER else written.provisioner,
            written.volume_binding_mode == "WaitForFirstConsumer",
            Reach(tuple(filter(None, terms)) if terms else None),
        )


@dataclass(frozen=True)
class CsiNode:
    meta: ObjectMeta
    drivers: Mapping[str, storage.NodeDriver]

    @classmethod
    def parse(cls, raw: Json) -> Self:
        drivers = storage.CsiNodeObject.model_validate(raw).spec.drivers
        return cls(meta_of(raw), {driver.name: driver for driver in drivers})


class Storage:
    def __init__(self) -> None:
        self.claims: Store[VolumeClaim] = Store()
        self.volumes: Store[Volume] = Store()
        self.classes: Store[StorageClass] = Store()
        self.csi_nodes: Store[CsiNode] = Store()

    def provisioner_of(self, claim: VolumeClaim) -> str:
        storage_class = self.classes.named(claim.shape.storage_class)
        return storage_class.provisioner if storage_class else ""

    def driver_on(self, node: str, driver: str) -> storage.NodeDriver | None:
        csi_node = self.csi_nodes.named(node)
        return csi_node.drivers.get(driver) if csi_node else None
