"""A valid AscendJob, with its defaults applied and its ranks laid out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, takewhile
from typing import NamedTuple, Self

from piton.api import names
from piton.api.ascendjob import AscendJobSpec
from piton.api.base import digest
from piton.api.network import Layout
from piton.api.settings import Settings
from piton.api.strategies import SubHealthStrategy
from piton.api.terms import Elasticity, Keys, Placement, Terms, shape_of
from piton.cluster.objects.records import Job
from piton.workloads import options
from piton.workloads.ascendjob.role import WORKER, Role, role_terms
from piton.workloads.ascendjob.role_keys import RULES, is_elastic, window_minutes
from piton.workloads.chip_request import ChipRequest
from piton.workloads.options import Options

LEADERS = {"pytorch": "Master", "mindspore": "Scheduler", "tensorflow": "Chief"}
# These decide a pod's environment or its place in the network.
_FIXED_LABELS = (
    names.FRAMEWORK,
    names.JOB_ID,
    names.APP,
    names.TOR_AFFINITY,
    names.SUPER_POD_AFFINITY,
)
_FIXED_ANNOTATIONS = (names.RECOVER_STRATEGY, names.SP_BLOCK, names.AFFINITY_CONFIG)


class Slot(NamedTuple):
    role: Role
    replica: int
    rank: int


@dataclass(frozen=True)
class ResolvedJob:
    job: Job
    spec: AscendJobSpec
    roles: tuple[Role, ...]
    """The leader comes first."""
    settings: Settings
    keys: Keys
    most_replicas: int
    """The job's pods at full size, whatever size it runs at."""

    @property
    def framework(self) -> str:
        return self.job.meta.labels[names.FRAMEWORK]

    @property
    def leader(self) -> Role | None:
        return self.roles[0] if self.roles[0].leads else None

    @property
    def roles_with_pods(self) -> list[Role]:
        return [role for role in self.roles if role.replicas]

    @property
    def replicas(self) -> int:
        return sum(role.replicas for role in self.roles)

    @property
    def chips(self) -> int:
        return sum(role.replicas * role.chips for role in self.roles)

    @property
    def minimum(self) -> int:
        asked = self.spec.run_policy.scheduling_policy.min_available
        if not self.is_elastic or not self.workers:
            return asked or self.replicas
        # One worker, unless the leader has chips and the job says that it may run alone.
        leaders = self.replicas - self.workers
        chipless_leaders = 1 if self.leader and not self.leader.chips else 0
        least = max(asked or leaders + 1, 1 + chipless_leaders)
        # The pods with chips are rounded up to a whole number of steps.
        padding = -(least - chipless_leaders) % self.step
        return least + padding if least <= self.replicas else least

    @property
    def is_elastic(self) -> bool:
        return is_elastic(self.keys)

    @property
    def workers(self) -> int:
        return sum(role.replicas for role in self.roles if not role.leads)

    def at_size(self, size: int) -> Self:
        if size == self.replicas:
            return self
        workers = self.workers + size - self.replicas
        roles = (role if role.leads else replace(role, replicas=workers) for role in self.roles)
        return replace(self, roles=tuple(roles))

    def at_instances(self) -> Self:
        asked = self.keys.get(WORKER, {}).get(names.COMPONENT_INSTANCES, self.workers)
        return self.at_size(self.replicas - self.workers + int(asked))

    @cached_property
    def priorities(self) -> dict[str, int]:
        """Roles that set none take the lowest numbers that are free, the leader first."""
        given = {role.name: role.given_priority for role in self.roles}
        free = (number for number in count(1) if number not in given.values())
        return {name: priority or next(free) for name, priority in given.items()}

    @property
    def by_priority(self) -> list[Role]:
        """The order in which roles fill the minimum. An elastic job always has its leader."""
        roles = sorted(self.roles, key=lambda role: self.priorities[role.name])
        return list(self.roles) if self.is_elastic else roles

    def first_pods(self, number: int) -> Iterator[tuple[Role, int]]:
        """How the first `number` pods, by priority, are divided between the roles."""
        for role in self.by_priority:
            if pods := min(role.replicas, number):
                yield role, pods
            number -= pods

    @property
    def _is_one_block(self) -> bool:
        in_super_pod = self.layout is not None and self.layout.has_blocks
        return in_super_pod and names.SP_BLOCK not in self.annotations

    @property
    def step(self) -> int:
        """How many pods an elastic job gains or loses at a time. A block is never split."""
        runs = self.layout.runs if self.layout else ()
        return (1, *(runs[:-1] if self._is_one_block else runs))[-1]

    @property
    def _in_rank_order(self) -> list[Role]:
        """Pods with chips take the ranks from 0, so a leader without any comes last."""
        return sorted(self.roles, key=lambda role: self.chips > 0 and not role.chips)

    def slot(self, role: Role, replica: int) -> Slot:
        earlier = takewhile(lambda other: other.name != role.name, self._in_rank_order)
        return Slot(role, replica, sum(other.replicas for other in earlier) + replica)

    def slots(self, pods: int) -> Iterator[Slot]:
        """Those of the leader and the first workers, `pods` in all, by the roles' priority."""
        workers = pods - (self.replicas - self.workers)
        for role in self.by_priority:
            first_rank = self.slot(role, 0).rank
            for replica in range(role.replicas if role.leads else min(role.replicas, workers)):
                yield Slot(role, replica, first_rank + replica)

    def pod_name(self, role: Role, replica: int) -> str:
        return f"{self.job.meta.name}-{role.label}-{replica}"

    @cached_property
    def labels(self) -> dict[str, str]:
        """The job's labels, and any option that only a pod template or a setting gives."""
        templates = (role.template.metadata.labels for role in self.roles)
        mode = self.settings.default_fault_scheduling
        defaults = {names.FAULT_SCHEDULING: mode} if mode else {}
        return defaults | _inherited(options.LABELS, *templates) | self.job.meta.labels

    @cached_property
    def annotations(self) -> dict[str, str]:
        templates = (role.template.metadata.annotations for role in self.roles)
        written = _inherited(options.ANNOTATIONS, *templates) | self.job.meta.annotations
        # Otherwise each beat would be copied to the PodGroup.
        written.pop(names.HEARTBEAT, None)
        return written

    @cached_property
    def chip_request(self) -> ChipRequest:
        parts = tuple(role.part for role in self.by_priority if role.replicas)
        return ChipRequest(self.labels, self.annotations, parts, self.settings)

    @property
    def options(self) -> Options:
        return self.chip_request.options

    @property
    def layout(self) -> Layout | None:
        return self.chip_request.layout

    @cached_property
    def terms(self) -> Terms:
        run_policy, present = self.spec.run_policy, self.roles_with_pods
        volumes = [volume for role in present for volume in role.raw_volumes]
        has_budget = any("container.failure." in key for keys in self.keys.values() for key in keys)
        enforced = has_budget or self.settings.enforce_failure_budgets
        roles = [
            role_terms(r, self.priorities[r.name], enforced=enforced) for r in self._in_rank_order
        ]
        shared = self.chip_request.terms(self.job.meta.name, self.minimum, volumes, self.layout)
        terms = shared.changed(
            shape=shape_of(roles),
            roles=tuple(roles),
            window_minutes=window_minutes(self.keys),
            keys=self.keys,
            revision=self.revision(self.options.sub_health),
            leader_rank=self._leader_rank(),
            backoff_limit=run_policy.backoff_limit or 0,
            suspended=run_policy.suspend,
            all_must_succeed=self.spec.success_policy == "AllWorkers",
            exit_code_roles=tuple(r.label for r in present if r.restart_policy == "ExitCode"),
        )
        if not self.is_elastic:
            return terms
        elastic = Elasticity(least=self.minimum, step=self.step, one_block=self._is_one_block)
        terms = terms.changed(elastic=elastic)
        return terms.changed(least_units=terms.at_size(self.minimum).units)

    def _leader_rank(self) -> int | None:
        if not self.leader:
            return None
        return self.replicas - 1 if self.chips and not self.leader.chips else 0

    def revision(self, sub_health: SubHealthStrategy) -> str:
        """Waiting pods are deleted when this changes, so it must be the same in every release."""
        inputs = [
            self.job.spec["replicaSpecs"],
            self.spec.scheduler_name,
            self.spec.run_policy.scheduling_policy.to_wire(),
            [self.labels.get(key) for key in (names.FRAMEWORK, names.POD_RESCHEDULING)],
            self.annotations.get(names.RECOVER_STRATEGY),
            sub_health,
            [self.labels.get(key) for key in (names.JOB_ID, names.APP)],
            self.layout.to_wire() if self.layout else None,
        ]
        from_keys = [(dict(r.requests), r.placement & Placement.ANTI_AFFINITY) for r in self.roles]
        if any(requests or anti_affinity for requests, anti_affinity in from_keys):
            inputs.append(from_keys)
        inputs += [share.as_keys() for role in self.roles if (share := role.share)]
        return digest(inputs)

    @cached_property
    def revisions(self) -> tuple[str, ...]:
        """Under each sub-health strategy, as a change of the operator's default is no edit."""
        return tuple(map(self.revision, SubHealthStrategy))

    @cached_property
    def template_hashes(self) -> dict[str, str]:
        """By role. Unlike the revision, it leaves out what applies at once, like the queue."""
        own_strategy = names.SUB_HEALTHY_STRATEGY in self.labels
        shared = [
            self.spec.scheduler_name,
            [self.labels.get(key) for key in _FIXED_LABELS],
            [self.annotations.get(key) for key in _FIXED_ANNOTATIONS],
            self.framework == "mindspore" and self.options.pod_rescheduling,
            own_strategy and self.options.strategy.starts_spare,
        ]
        # Only where they are set, so that other jobs keep their hashes.
        shared += [rack_run] if (rack_run := self.annotations.get(names.RA_BLOCK)) else []
        shared += [share.as_keys() for role in self.roles if (share := role.share)]
        return {role.label: digest([shared, _fixed_parts(role)]) for role in self.roles}


def _fixed_parts(role: Role) -> list[object]:
    meta = role.template.metadata
    return [
        role.raw_template["spec"],
        {k: v for k, v in meta.labels.items() if k not in options.LABELS},
        {k: v for k, v in meta.annotations.items() if k not in (*options.ANNOTATIONS, *RULES)},
        role.restart_policy,
        dict(role.requests),
        role.placement & Placement.ANTI_AFFINITY,
    ]


def _inherited(keys: tuple[str, ...], *templates: Mapping[str, str]) -> dict[str, str]:
    return {key: found[key] for found in reversed(templates) for key in keys if key in found}
