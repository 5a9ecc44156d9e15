"""ClusterD's record of the chips that it has isolated, which outlives ClusterD."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from piton.api import health as wire
from piton.api import names
from piton.api.base import Json, ObjectMeta
from piton.cluster.hardware.chips import physical_chip
from piton.cluster.health.assessment import UNREADABLE, Fault, Health
from piton.cluster.health.reports import UnreadableError, reading
from piton.cluster.objects.node import Node
from piton.cluster.objects.records import meta_of


@dataclass(frozen=True)
class Isolation:
    meta: ObjectMeta
    chips: Mapping[str, frozenset[int] | str]
    """By node: the isolated chips, or a text that says why the entry is unreadable."""

    @classmethod
    def parse(cls, raw: Json) -> Self:
        data = raw.get("data") or {}
        return cls(meta_of(raw), {node: _read_entry(node, text) for node, text in data.items()})

    def applied_to(self, health: Health, node: Node) -> Health:
        """Keep new pods off the chips, but evict none: the record may no longer be maintained."""
        chips, source = self.chips.get(node.name), f"ConfigMap {names.ISOLATED_CHIPS}"
        if not chips:
            return health
        if isinstance(chips, str):
            fault = Fault(node.name, UNREADABLE, detail=f"{source}: {chips}")
            return health if health.closed else replace(health, closed=fault, blind=True)
        out = {
            chip: Fault(node.name, "isolated", chip, "", f"listed in {source}", node.family)
            for chip in chips
        }
        return replace(health, unfit_chips={**out, **health.unfit_chips})


def _read_entry(node: str, text: str) -> frozenset[int] | str:
    try:
        with reading(node):
            return frozenset(map(physical_chip, wire.IsolatedChips.model_validate_json(text).total))
    except UnreadableError as error:
        return str(error)
