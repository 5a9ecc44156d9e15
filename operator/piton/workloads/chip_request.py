"""What a job asks of the hardware, whichever controller makes its pods."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from piton.api import names
from piton.api.base import Json
from piton.api.network import Layout
from piton.api.paths import Path
from piton.api.quantity import tidy
from piton.api.settings import Settings
from piton.api.share import Share
from piton.api.terms import Terms
from piton.cluster.hardware import kinds
from piton.cluster.hardware.families import FAMILIES, Family
from piton.cluster.hardware.kinds import Kind
from piton.cluster.objects.pod import tables_in
from piton.cluster.objects.requirements import PodRequirements
from piton.workloads.layouts import NetworkHints, layout_of, named_kind
from piton.workloads.options import Options


class Part(NamedTuple):
    """The pods of a job that have the same requirements, such as one role."""

    field: str
    """How messages name these pods."""
    replicas: int
    requirements: PodRequirements
    may_lack_chips: bool
    """These pods are meant to lie outside the job's blocks."""
    asked_at: Path = ()
    """Where an AscendJob asks for its devices."""

    @property
    def chips(self) -> int:
        """The devices that a pod sees. A vNPU or a share is one, whatever its size."""
        return self.requirements.chips or int(self.requirements.units > 0)

    @property
    def accelerator_type(self) -> str:
        selected = (r for r in self.requirements.node_selector if r.key == names.ACCELERATOR_TYPE)
        return next((min(each.values) for each in selected), "")


@dataclass(frozen=True)
class ChipRequest:
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    parts: tuple[Part, ...]
    """The parts that have pods, in the order in which they fill the minimum."""
    settings: Settings

    @cached_property
    def options(self) -> Options:
        return Options.read(self.labels, self.annotations, self.settings)

    @property
    def policy(self) -> str:
        return self.annotations.get(names.SCHEDULE_POLICY, "")

    @property
    def family(self) -> Family | None:
        return next((part.requirements.family for part in self.parts if part.chips), None)

    @property
    def share(self) -> Share | None:
        return next((part.requirements.share for part in self.parts if part.chips), None)

    @property
    def device_pods(self) -> int:
        return sum(part.replicas for part in self.parts if part.chips)

    @cached_property
    def layout(self) -> Layout | None:
        return layout_of(self._network_hints, self.settings)

    @cached_property
    def kind(self) -> Kind | None:
        """The kind that the job names. With only a node selector, each node's own kind decides."""
        family = self.family
        if family and FAMILIES[family].node_chooses_kind:
            return named_kind(self._network_hints)
        return kinds.of_job_labels(family, self.labels) if family else None

    def terms(self, name: str, minimum: int, volumes: list[Json], layout: Layout | None) -> Terms:
        """The terms that do not depend on which controller makes the pods."""
        replicas = sum(part.replicas for part in self.parts)
        named_for_table = (v for v in volumes if v.get("name") == names.RANK_TABLE_VOLUME)
        return Terms(
            replicas=replicas,
            shape="",
            revision="",
            resource=next((part.requirements.resource for part in self.parts if part.chips), ""),
            units=self._units(replicas),
            least_units=self._units(replicas if layout else minimum),
            shares_chips=True if self.share else None,
            distributed=self.device_pods > 1,
            kind=self.kind.name if self.kind else None,
            layout=layout,
            table_volume=any("configMap" not in v for v in named_for_table),
            table_mounted=any(name in tables_in(v) for v in volumes),
            default_strategy=self.labels.get(names.SUB_HEALTHY_STRATEGY) != self.options.sub_health,
        )

    def _units(self, pods: int) -> float:
        """How much of the resource the first `pods` pods ask for."""
        total: float = 0
        for part in self.parts:
            total += min(part.replicas, pods) * part.requirements.units
            pods = max(pods - part.replicas, 0)
        return tidy(total)

    @cached_property
    def _network_hints(self) -> NetworkHints:
        parts = [part for part in self.parts if part.requirements.chips]
        selected = next((part.accelerator_type for part in parts if part.accelerator_type), "")
        sizes = frozenset(part.chips for part in parts)
        pods = sum(part.replicas for part in parts)
        return NetworkHints(self.labels, self.annotations, selected, pods, sizes, self.family)
