"""The terms that a job hands to its gang, in an annotation of its PodGroup."""

from enum import IntFlag
from typing import Self

from pydantic import Field

from piton.api.base import Wire
from piton.api.network import Layout
from piton.api.quantity import Amount

WORKER_ROLE = "worker"
DEFAULT_WINDOW_MINUTES = 360
# Both are above what any valid job comes to.
_MOST_PODS, _MOST_UNITS, _MOST_WINDOW_MINUTES = 50_000, 2**40, 200_000_000

Keys = dict[str, dict[str, str]]
"""Role annotations, by the role that they are set on, or by "" for the job."""


class Placement(IntFlag):
    STRICT = 1
    ANYWHERE = 2
    ANTI_AFFINITY = 4


class RoleTerms(Wire):
    name: str
    replicas: int
    units: Amount
    priority: int = 1
    """The lowest role is created, placed and bound first."""
    placement: int = 0
    threshold: int = 5
    short_life_seconds: int = 60
    enforced: bool = False
    """The threshold and the back-off apply. Otherwise failures are only counted."""
    node_threshold: int | None = None
    """Above this many failures on one node, the job avoids it. None is unlimited."""
    requests: dict[str, str] | None = None
    """The requests that yarn.memory and yarn.vcores resolve to."""
    measured_for: str | None = None
    """The inputs from which `max` was resolved. It is resolved again only if they change."""


class Elasticity(Wire):
    least: int
    """The smallest size. This and the step count pods."""
    step: int = 1
    one_block: bool = False
    """At any size, the job's pods form one block of a super pod."""


class Terms(Wire):
    """What a job asks of its gang and a PodGroup has no field for."""

    replicas: int
    shape: str
    """Roles, sizes and chips. A running gang restarts when this changes."""
    revision: str
    """Digest of all that goes into the pods. Waiting pods are replaced when this changes."""
    resource: str = ""
    """The Ascend resource that the job asks for, if any."""
    units: Amount = 0
    """How much of that resource all pods ask for together."""
    least_units: Amount = 0
    """How much of that resource the job's minimum asks for."""
    shares_chips: bool | None = None
    """Each pod asks for a share of one chip, and so the units are fractions."""
    distributed: bool = False
    """More than one pod has chips."""
    kind: str | None = None
    """The hardware kind that the job names. Without one, each node's own kind applies."""
    layout: Layout | None = None
    table_volume: bool = False
    """The pods mount a volume named ranktable, and expect a file in it."""
    table_mounted: bool = False
    """The pods mount the rank table's ConfigMap."""
    leader_rank: int | None = None
    default_strategy: bool = False
    """The PodGroup's subHealthyStrategy is the operator's default, not the job's own."""
    backoff_limit: int = 0
    suspended: bool = False
    all_must_succeed: bool = False
    exit_code_roles: tuple[str, ...] = ()
    roles: tuple[RoleTerms, ...] = ()
    """In the order of their ranks."""
    window_minutes: int = DEFAULT_WINDOW_MINUTES
    """How often recent failures are forgotten. 0 is never."""
    elastic: Elasticity | None = None
    keys: Keys = Field(default_factory=dict)
    """The last valid value of each role key, which stays in force after a bad edit."""

    @property
    def is_possible(self) -> bool:
        """Whether a job could have these terms. Its author may edit them, on the PodGroup."""
        elastic = self.elastic or Elasticity(least=0)
        counts = (self.replicas, elastic.least, elastic.step - 1, *(r.replicas for r in self.roles))
        units = (self.units, self.least_units, *(role.units for role in self.roles))
        return (
            all(0 <= each <= _MOST_PODS for each in counts)
            and all(0 <= each <= _MOST_UNITS for each in units)
            and 0 <= self.window_minutes <= _MOST_WINDOW_MINUTES
        )

    def role_of(self, rank: int) -> RoleTerms | None:
        for role in self.roles if rank >= 0 else ():
            if rank < role.replicas:
                return role
            rank -= role.replicas
        return None

    @property
    def sizes(self) -> range:
        """The numbers of pods that the job may run with."""
        if not self.elastic:
            return range(self.replicas, self.replicas + 1)
        return range(self.elastic.least, self.replicas + 1, self.elastic.step)

    @property
    def step_units(self) -> int:
        """The units that an elastic job gains or loses in one step."""
        worker = next((role for role in self.roles if role.name == WORKER_ROLE), None)
        return int(worker.units) * self.elastic.step if self.elastic and worker else 0

    def at_size(self, size: int | None) -> Self:
        """The terms of an elastic job when it runs with `size` pods."""
        if not self.elastic:
            return self
        size = min(size or self.replicas, self.replicas)
        fewer = self.replicas - size
        roles = [
            role.changed(replicas=role.replicas - fewer) if role.name == WORKER_ROLE else role
            for role in self.roles
        ]
        with_devices = sum(role.replicas for role in roles if role.units)
        runs = {}
        if self.layout and self.elastic.one_block:
            runs = {"runs": (*self.layout.runs[:-1], with_devices)}
        return self.changed(
            replicas=size,
            roles=tuple(roles),
            shape=shape_of(roles),
            revision=f"{self.revision}-{size}",
            units=sum(role.replicas * role.units for role in roles),
            distributed=with_devices > 1,
            layout=self.layout and self.layout.changed(pods=with_devices, **runs),
            leader_rank=self.leader_rank and size - 1,
        )


def shape_of(roles: list[RoleTerms]) -> str:
    leader_first = sorted(roles, key=lambda role: role.name == WORKER_ROLE)
    return ",".join(f"{r.name}={r.replicas}x{r.units}" for r in leader_first if r.replicas)
