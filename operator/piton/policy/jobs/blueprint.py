"""A valid AscendJob, with its defaults applied and its ranks laid out."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from piton.api import names
from piton.api.ascendjob import AscendJobSpec
from piton.api.base import Json
from piton.api.core import Container, PodTemplate
from piton.api.gang import Terms
from piton.api.network import Layout
from piton.api.settings import Settings
from piton.model import options
from piton.model.demand import Demand, demand_of
from piton.model.options import Options
from piton.model.records import Job
from piton.policy.jobs.workload import Part, Workload

WORKER = "Worker"
LEADERS = {"pytorch": "Master", "mindspore": "Scheduler", "tensorflow": "Chief"}
DEFAULT_PORT = 2222


@dataclass(frozen=True)
class Role:
    name: str
    replicas: int
    restart_policy: str
    template: PodTemplate
    raw_template: Json

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def leads(self) -> bool:
        return self.name != WORKER

    @property
    def field(self) -> str:
        return f"spec.replicaSpecs.{self.name}"

    @cached_property
    def main(self) -> Container:
        return next(c for c in self.template.spec.containers if c.name == names.MAIN_CONTAINER)

    @property
    def raw_main(self) -> Json:
        containers: list[Json] = self.raw_template["spec"]["containers"]
        return next(each for each in containers if each["name"] == names.MAIN_CONTAINER)

    @property
    def raw_volumes(self) -> list[Json]:
        return self.raw_template["spec"].get("volumes") or []

    @cached_property
    def demand(self) -> Demand:
        return demand_of(self.template.spec, "", self.template.metadata.labels)

    @cached_property
    def part(self) -> Part:
        exempt = self.template.metadata.annotations.get(names.SKIP_PLUGIN) == "enabled"
        return Part(self.field, self.replicas, self.demand, exempt or self.name == "Scheduler")

    @property
    def chips(self) -> int:
        return self.part.chips

    @property
    def port(self) -> int:
        named = (port for port in self.main.ports if port.name == names.LEADER_PORT_NAME)
        return next((port.container_port for port in named), DEFAULT_PORT)


class Slot(NamedTuple):
    role: Role
    replica: int
    rank: int


@dataclass(frozen=True)
class Blueprint:
    job: Job
    spec: AscendJobSpec
    roles: tuple[Role, ...]
    """The leader comes first."""
    settings: Settings

    @property
    def framework(self) -> str:
        return self.job.meta.labels[names.FRAMEWORK]

    @property
    def leader(self) -> Role | None:
        return self.roles[0] if self.roles[0].leads else None

    @property
    def replicas(self) -> int:
        return sum(role.replicas for role in self.roles)

    @property
    def chips(self) -> int:
        return sum(role.replicas * role.chips for role in self.roles)

    @property
    def minimum(self) -> int:
        return self.spec.run_policy.scheduling_policy.min_available or self.replicas

    def slots(self) -> Iterator[Slot]:
        """Pods with chips take the ranks from 0, so a leader without any comes last."""
        rank = 0
        for role in sorted(self.roles, key=lambda role: self.chips > 0 and not role.chips):
            for replica in range(role.replicas):
                yield Slot(role, replica, rank)
                rank += 1

    def pod_name(self, role: Role, replica: int) -> str:
        return f"{self.job.meta.name}-{role.label}-{replica}"

    @cached_property
    def labels(self) -> dict[str, str]:
        """The job's, and any option that only a pod template sets."""
        templates = (role.template.metadata.labels for role in self.roles)
        return _inherited(options.LABELS, *templates) | self.job.meta.labels

    @cached_property
    def annotations(self) -> dict[str, str]:
        templates = (role.template.metadata.annotations for role in self.roles)
        return _inherited(options.ANNOTATIONS, *templates) | self.job.meta.annotations

    @cached_property
    def workload(self) -> Workload:
        parts = tuple(role.part for role in self.roles if role.replicas)
        return Workload(self.labels, self.annotations, parts, self.settings)

    @property
    def options(self) -> Options:
        return self.workload.options

    @property
    def layout(self) -> Layout | None:
        return self.workload.layout

    @cached_property
    def terms(self) -> Terms:
        run_policy = self.spec.run_policy
        present = [role for role in self.roles if role.replicas]
        volumes = [volume for role in present for volume in role.raw_volumes]
        own = {
            "shape": ",".join(f"{r.label}={r.replicas}x{r.demand.units}" for r in present),
            "revision": self._revision(),
            "leader_rank": self._leader_rank(),
            "backoff_limit": run_policy.backoff_limit or 0,
            "suspended": run_policy.suspend,
            "all_must_succeed": self.spec.success_policy == "AllWorkers",
            "exit_code_roles": tuple(r.label for r in present if r.restart_policy == "ExitCode"),
        }
        shared = self.workload.terms(self.job.meta.name, self.minimum, volumes, self.layout)
        return shared.model_copy(update=own)

    def _leader_rank(self) -> int | None:
        if not self.leader:
            return None
        return self.replicas - 1 if self.chips and not self.leader.chips else 0

    def _revision(self) -> str:
        inputs = [
            self.job.spec["replicaSpecs"],
            self.spec.scheduler_name,
            self.spec.run_policy.scheduling_policy.to_wire(),
            [self.labels.get(key) for key in (names.FRAMEWORK, names.POD_RESCHEDULING)],
            self.annotations.get(names.RECOVER_STRATEGY),
            self.options.sub_health,
            [self.labels.get(key) for key in (names.JOB_ID, names.APP)],
            self.layout.to_wire() if self.layout else None,
        ]
        return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:10]


def _inherited(keys: tuple[str, ...], *templates: Mapping[str, str]) -> dict[str, str]:
    return {key: found[key] for found in reversed(templates) for key in keys if key in found}
