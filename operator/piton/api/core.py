"""The parts of Kubernetes' own objects that scheduling depends on. See also `storage.py`."""

from typing import Literal

from pydantic import Field

from piton.api.base import Json, ObjectMeta, Time, Wire
from piton.api.quantity import Quantity


class Requirement(Wire):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class LabelSelector(Wire):
    match_labels: dict[str, str] = Field(default_factory=dict)
    match_expressions: tuple[Requirement, ...] = ()


class NodeSelectorTerm(Wire):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Wire):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class WeightedNodeTerm(Wire):
    weight: int = 1
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(Wire):
    required: NodeSelector | None = Field(None, alias=REQUIRED)
    preferred: tuple[WeightedNodeTerm, ...] = Field((), alias=_PREFERRED)


class PodAffinityTerm(Wire):
    """The API server folds matchLabelKeys and mismatchLabelKeys into a new pod's selector."""

    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class WeightedTerm(Wire):
    weight: int = 1
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Wire):
    required: tuple[PodAffinityTerm, ...] = Field((), alias=REQUIRED)
    preferred: tuple[WeightedTerm, ...] = Field((), alias=_PREFERRED)


class Affinity(Wire):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Wire):
    topology_key: str = ""
    max_skew: int = 1
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class Toleration(Wire):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class Taint(Wire):
    key: str
    value: str = ""
    effect: str


class Port(Wire):
    name: str = ""
    container_port: int
    host_port: int = 0
    host_ip: str = Field("", alias="hostIP")
    protocol: str = "TCP"


class Resources(Wire):
    requests: dict[str, Quantity] = Field(default_factory=dict)
    limits: dict[str, Quantity] = Field(default_factory=dict)

    @property
    def effective(self) -> dict[str, int]:
        """The API server copies a lone limit to the request on pods, but not in templates."""
        return self.limits | self.requests


class Container(Wire):
    name: str
    image: str = ""
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()
    resources: Resources = Resources()


class PodSpec(Wire):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    node_name: str = ""
    scheduler_name: str = ""
    restart_policy: str = ""
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    host_network: bool = False
    termination_grace_period_seconds: int = 30
    node_selector: dict[str, str] = Field(default_factory=dict)
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    overhead: dict[str, Quantity] = Field(default_factory=dict)
    resources: Resources = Resources()
    volumes: tuple[Json, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduling_gates: tuple[Json, ...] = ()
    resource_claims: tuple[Json, ...] = ()


class TemplateMeta(Wire):
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    finalizers: tuple[str, ...] = ()


class PodTemplate(Wire):
    metadata: TemplateMeta = TemplateMeta()
    spec: PodSpec = PodSpec()


class Condition(Wire):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: Time | None = None


class Terminated(Wire):
    exit_code: int
    reason: str = ""
    termination_message: str = Field("", alias="message")
    started_at: Time | None = None
    finished_at: Time | None = None


class Waiting(Wire):
    reason: str = ""
    message: str = ""


class Running(Wire):
    started_at: Time | None = None


class ContainerState(Wire):
    running: Running | None = None
    waiting: Waiting | None = None
    terminated: Terminated | None = None


class ContainerStatus(Wire):
    name: str
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()
    restart_count: int = 0
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] | None = None


class PodStatus(Wire):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    pod_ip: str = Field("", alias="podIP")
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class NodeSpec(Wire):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeAddress(Wire):
    type: str
    address: str


class NodeInfo(Wire):
    boot_id: str = Field("", alias="bootID")


class NodeStatus(Wire):
    node_info: NodeInfo = NodeInfo()
    capacity: dict[str, Quantity] = Field(default_factory=dict)
    allocatable: dict[str, Quantity] = Field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    addresses: tuple[NodeAddress, ...] = ()


class NodeObject(Wire):
    metadata: ObjectMeta
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class NodeLease(Wire):
    """The spec of a node's Lease. The kubelet renews it four times in each lease duration."""

    renew_time: Time | None = None
    lease_duration_seconds: int = 40


class SetSpec(Wire):
    """The spec of a ReplicaSet or a StatefulSet."""

    replicas: int = 1
    pod_management_policy: str = ""


class DisruptionBudgetSpec(Wire):
    selector: LabelSelector | None = None


class DisruptionBudgetStatus(Wire):
    disruptions_allowed: int = 0
