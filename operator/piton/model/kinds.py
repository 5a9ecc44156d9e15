"""The table of hardware kinds. Adding a kind is adding a row."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from piton.api import names


class Rule(Enum):
    """How a pod's chips are chosen among a node's free ones."""

    ANY = auto()
    ONE_GROUP = auto()
    WHOLE_GROUPS = auto()


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    node_size: int
    group_size: int
    """Chips that are wired together. Chip i is in group i // group_size."""
    rules: Mapping[int, Rule]
    """By chips per pod. A size that is not here is illegal."""
    costs: Mapping[int, Mapping[int, int]] = field(default_factory=dict)
    """By chips per pod, then by free chips in the group. Default: the chips left over."""
    accelerator_types: tuple[str, ...] = ()
    """Values of the node label, and of a pod's selector, that name this kind."""
    policies: tuple[str, ...] = ()
    """Values of the job annotation huawei.com/schedule_policy that name this kind."""
    chip_names: str | None = None
    """Recognises a node that has no accelerator-type, by its chip name. First match wins."""


KINDS = (
    Kind(
        "module-910b-8",
        node_size=8,
        group_size=8,
        rules=dict.fromkeys(range(1, 9), Rule.ANY),
        accelerator_types=("module-910b-8", "850-Atlas-8p-8"),
        policies=("chip8-node8",),
        chip_names=r"910B\d.*",
    ),
    Kind(
        "module",
        node_size=8,
        group_size=4,
        rules=dict.fromkeys((1, 2, 4), Rule.ONE_GROUP) | {8: Rule.WHOLE_GROUPS},
        # These favour leaving an even number of chips in the ring.
        costs={1: {1: 0, 3: 1, 2: 2, 4: 3}, 2: {2: 0, 4: 1, 3: 2}},
        accelerator_types=("module",),
        # Also a node that says nothing: ring rules are valid on any 8-chip server.
        chip_names=r"(910[A-Za-z]*)?",
    ),
    Kind(
        "chip4-node8",
        node_size=8,
        group_size=4,
        rules=dict.fromkeys(range(1, 5), Rule.ONE_GROUP)
        | dict.fromkeys(range(5, 8), Rule.ANY)
        | {8: Rule.WHOLE_GROUPS},
        policies=("chip4-node8",),
    ),
)

BY_ACCELERATOR_TYPE = {value: kind for kind in KINDS for value in kind.accelerator_types}
BY_POLICY = {value: kind for kind in KINDS for value in kind.policies}


def kind_of_node(labels: Mapping[str, str], chips: int) -> Kind | None:
    if names.ACCELERATOR_TYPE in labels:
        return BY_ACCELERATOR_TYPE.get(labels[names.ACCELERATOR_TYPE])
    chip_name = labels.get(names.CHIP_NAME, "")
    for kind in KINDS:
        recognised = kind.chip_names is not None and re.fullmatch(kind.chip_names, chip_name)
        if recognised and kind.node_size == chips:
            return kind
    return None
