"""Volcano's PodGroup and Queue."""

from pydantic import Field

from piton.api.base import Int32, Json, Time, Wire
from piton.api.core import REQUIRED
from piton.api.quantity import Quantity
from piton.api.topology import SubGroupPolicy, TopologyLimit


class PodGroupSpec(Wire):
    min_member: Int32 = 0
    """Pods that must be placed together."""
    min_task_member: dict[str, Int32] = Field(default_factory=dict)
    min_resources: dict[str, Quantity] = Field(default_factory=dict)
    queue: str = ""
    priority_class_name: str = ""
    network_topology: TopologyLimit | None = None
    sub_group_policy: tuple[SubGroupPolicy, ...] | None = Field(None, max_length=64)


class PodGroupCondition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: Time | None = None
    transition_id: str | None = Field(None, alias="transitionID")


class PodGroupStatus(Wire):
    phase: str = ""
    conditions: tuple[PodGroupCondition, ...] = ()
    running: Int32 = 0
    succeeded: Int32 = 0
    failed: Int32 = 0


class PodGroup(Wire):
    """Pods that are scheduled together."""

    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()


class Guarantee(Wire):
    resource: dict[str, Quantity] = Field(default_factory=dict)


class QueueSpec(Wire):
    weight: Int32 = 1
    capability: dict[str, Quantity] = Field(default_factory=dict)
    """The most that this queue's pods may request in total."""
    reclaimable: bool = True
    guarantee: Guarantee = Guarantee()
    deserved: dict[str, Quantity] = Field(default_factory=dict)
    """The chips that this queue gets first, if it wants them. They are lent while idle."""
    parent: str = ""
    """The Queue above this one. Empty or `root` for the top level."""
    priority: Int32 = 0
    dequeue_strategy: str = ""
    affinity: Json | None = None
    type: str = ""
    extend_clusters: tuple[Json, ...] = ()

    @property
    def requires_node_groups(self) -> bool:
        rules = (each for each in (self.affinity or {}).values() if isinstance(each, dict))
        return any(each.get(REQUIRED) for each in rules)


class QueueStatus(Wire):
    state: str = ""
    allocated: dict[str, Quantity] = Field(default_factory=dict)
    reservation: Json | None = None
    pending: Int32 = 0
    inqueue: Int32 = 0
    running: Int32 = 0
    unknown: Int32 = 0
    completed: Int32 = 0


class Queue(Wire):
    """A queue in which PodGroups wait, with its share and limits."""

    spec: QueueSpec = QueueSpec()
    status: QueueStatus = QueueStatus()
