"""One role of an AscendJob."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from piton.api import names, paths
from piton.api.base import Json
from piton.api.core import Container, PodTemplate
from piton.api.share import Share
from piton.api.terms import Placement, RoleTerms
from piton.cluster.objects.requirements import PodRequirements, asks_for_chips, requirements_of
from piton.workloads.chip_request import Part

WORKER = "Worker"
DEFAULT_PORT = 2222
DEFAULT_NODE_THRESHOLD = 3


@dataclass(frozen=True)
class Role:
    name: str
    replicas: int
    restart_policy: str
    template: PodTemplate
    raw_template: Json
    keys: Mapping[str, str] = field(default_factory=dict)
    """The role keys that apply to this role: its own, and the job's."""
    requests: Mapping[str, str] = field(default_factory=dict)
    """The requests that the role keys add to the main container."""
    measured_for: str | None = None
    share: Share | None = None
    """The share of a chip that its labels, or the job's, ask for."""

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def leads(self) -> bool:
        return self.name != WORKER

    @property
    def path(self) -> str:
        return f"spec.replicaSpecs.{self.name}"

    @property
    def given_priority(self) -> int:
        return int(self.keys.get(names.ROLE_PRIORITY, 0))

    @property
    def placement(self) -> Placement:
        return Placement(int(self.keys.get(names.PLACEMENT_POLICY, 0)))

    @cached_property
    def main_index(self) -> int:
        """In an invalid role that has none of that name, the likeliest to be meant."""
        containers = self.template.spec.containers
        likeness = [(c.name == names.MAIN_CONTAINER, asks_for_chips(c)) for c in containers]
        return likeness.index(max(likeness))

    @property
    def main(self) -> Container:
        return self.template.spec.containers[self.main_index]

    @property
    def raw_main(self) -> Json:
        containers: list[Json] = self.raw_template["spec"]["containers"]
        return containers[self.main_index]

    @property
    def raw_volumes(self) -> list[Json]:
        return self.raw_template["spec"].get("volumes") or []

    @cached_property
    def requirements(self) -> PodRequirements:
        whole = requirements_of(self.template.spec, "", self.template.metadata.labels)
        return whole.sharing(self.share)

    @cached_property
    def part(self) -> Part:
        exempt = self.template.metadata.annotations.get(names.SKIP_PLUGIN) == "enabled"
        main = (*paths.template(self.name), "spec", "containers", self.main_index)
        asked_at = (*main, "resources", "limits", self.requirements.resource)
        may_lack_chips = exempt or self.name == "Scheduler"
        return Part(self.path, self.replicas, self.requirements, may_lack_chips, asked_at)

    @property
    def chips(self) -> int:
        return self.part.chips

    @property
    def port(self) -> int:
        named = (port for port in self.main.ports if port.name == names.LEADER_PORT_NAME)
        return next((port.container_port for port in named), DEFAULT_PORT)


def role_terms(role: Role, priority: int, *, enforced: bool) -> RoleTerms:
    keys = role.keys
    node_threshold = int(keys.get(names.NODE_THRESHOLD, DEFAULT_NODE_THRESHOLD if enforced else -1))
    numbers = {"threshold": names.FAILURE_THRESHOLD, "short_life_seconds": names.SHORT_LIFE}
    return RoleTerms(
        name=role.label,
        replicas=role.replicas,
        units=role.requirements.units,
        priority=priority,
        placement=int(role.placement),
        enforced=enforced,
        node_threshold=node_threshold if node_threshold >= 0 else None,
        requests=dict(role.requests) or None,
        measured_for=role.measured_for,
    ).changed(**{name: int(keys[key]) for name, key in numbers.items() if key in keys})
