"""The parts of Kubernetes' storage objects that scheduling depends on."""

from pydantic import Field

from piton.api.base import Wire
from piton.api.core import LabelSelector, NodeSelector, Resources
from piton.api.quantity import Quantity

SELECTED_NODE = "volume.kubernetes.io/selected-node"
SELECTED_FOR = "piton.sh/selected-for"
"""`<node>/<pod UID>`. If only this is left, the provisioner gave up and removed SELECTED_NODE."""
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
LEGACY_CLASS = "volume.beta.kubernetes.io/storage-class"
NO_PROVISIONER = "kubernetes.io/no-provisioner"


class Status(Wire):
    phase: str = ""


class _CommonSpec(Wire):
    storage_class_name: str = ""
    access_modes: frozenset[str] = frozenset()
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""


class ClaimSpec(_CommonSpec):
    resources: Resources = Resources()
    selector: LabelSelector = LabelSelector()
    volume_name: str = ""


class ClaimObject(Wire):
    spec: ClaimSpec = ClaimSpec()
    status: Status = Status()


class ClaimReference(Wire):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class CsiSource(Wire):
    driver: str
    volume_handle: str


class VolumeAffinity(Wire):
    required: NodeSelector | None = None


class VolumeSpec(_CommonSpec):
    capacity: dict[str, Quantity] = Field(default_factory=dict)
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeAffinity = VolumeAffinity()
    csi: CsiSource | None = None


class VolumeObject(Wire):
    spec: VolumeSpec = VolumeSpec()
    status: Status = Status()


class TopologyRequirement(Wire):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Wire):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClassObject(Wire):
    provisioner: str = NO_PROVISIONER
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class Allocatable(Wire):
    count: int | None = None


class NodeDriver(Wire):
    name: str
    topology_keys: tuple[str, ...] = ()
    allocatable: Allocatable = Allocatable()


class CsiNodeSpec(Wire):
    drivers: tuple[NodeDriver, ...] = ()


class CsiNodeObject(Wire):
    spec: CsiNodeSpec = CsiNodeSpec()
