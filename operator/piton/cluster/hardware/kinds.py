"""The table of hardware kinds. Adding a kind is adding a row."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from piton.api import names
from piton.api.network import Policy
from piton.cluster.hardware.families import FAMILIES, Family


class ChipRule(Enum):
    """How a pod's chips are chosen among a node's free ones."""

    ANY = auto()
    ONE_GROUP = auto()
    WHOLE_GROUPS = auto()
    """Whole groups. A leftover chip comes from a partly used group, if there is one."""
    DRAIN = auto()
    """From the groups with the fewest free chips."""
    HALF_OF_EACH = auto()
    """Half from each of two groups. A job's only pod needs the same positions in both."""


class Criterion(Enum):
    """What makes one node better than another. Less is better."""

    DAMAGE = auto()
    COST = auto()
    DAMAGE_PLUS_COST = auto()
    FREE = auto()
    GROUPS_THEN_FREE = auto()
    """The groups that would do and that the pod does not need, and then the free chips."""


class Form(NamedTuple):
    """What the annotations of an Ascend 950 node say that it is."""

    card: str = ""
    in_super_pod: bool = False
    in_rack: bool = False


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    node_size: int
    group_size: int
    """How many chips are wired together. Chip i is in group i // group_size."""
    rules: Mapping[int, ChipRule]
    """By chips per pod. A size that is not here is illegal."""
    order: tuple[Criterion, ...]
    family: Family
    costs: Mapping[int, Mapping[int, int]] = field(default_factory=dict)
    """By chips per pod, then by free chips in the group. Default: the chips left over."""
    networked: bool = False
    """A distributed job needs each chip's own network port."""
    lone_sizes: tuple[int, ...] = ()
    """Chips per pod that are legal only in a job of one pod."""
    most_pods: int | None = None
    node_labels: Mapping[str, str] = field(default_factory=dict)
    table_bytes: int = 0
    """What a chip usually takes in a rank table of version 2.0."""
    also_suits: tuple[str, ...] = ()
    """The other kinds of node that are wired as these rules assume."""

    # How the kind is named
    accelerator_types: str | None = None
    """A pattern for the node label accelerator-type, and for a pod's selector on it."""
    policies: tuple[str, ...] = ()
    """Values of the job annotation huawei.com/schedule_policy."""
    job_labels: Mapping[str, str] | None = None
    """The job labels that choose this kind within its family. First match wins."""
    chip_names: str | None = None
    """A pattern for the chip name of a node that has no accelerator-type. First match wins."""
    form: Form | None = None
    """The form of a node that has this kind, if it is no larger. First match wins."""

    @property
    def is_of_nodes(self) -> bool:
        """Whether a node can have this kind. Otherwise only a job can name it."""
        return self.accelerator_types is not None or self.form is not None

    def suits(self, other: "Kind") -> bool:
        return other is self or other.name in self.also_suits

    def sizes(self, *, distributed: bool) -> list[int]:
        return sorted(size for size in self.rules if not (distributed and size in self.lone_sizes))


def _sizes(rule: ChipRule, sizes: Iterable[int]) -> dict[int, ChipRule]:
    return dict.fromkeys(sizes, rule)


def _up_to(rule: ChipRule, largest: int) -> dict[int, ChipRule]:
    return _sizes(rule, range(1, largest + 1))


def _in_fours(node_size: int) -> dict[int, ChipRule]:
    whole = _sizes(ChipRule.WHOLE_GROUPS, range(8, node_size + 1, 4))
    return _up_to(ChipRule.ANY, node_size) | _up_to(ChipRule.ONE_GROUP, 4) | whole


def _in_pairs(node_size: int) -> dict[int, ChipRule]:
    return _sizes(ChipRule.WHOLE_GROUPS, (1, *range(2, node_size + 1, 2)))


_INTACT_THEN_FULL = (Criterion.DAMAGE, Criterion.COST, Criterion.FREE)
_BEST_FIT = (Criterion.COST, Criterion.FREE)
_MESHED_CARDS, _CARDS = Form("300I-Atlas350-4p"), Form("300I-Atlas350")
# These favour leaving an even number of chips in a group of four.
_COSTS_OF_ONE = {1: {1: 0, 3: 1, 2: 2, 4: 3}}
_COSTS_OF_TWO = {2: {2: 0, 4: 1, 3: 2}}
DUO_CARD = "card-300i-duo"
_DUO_NODE = {names.CARD_TYPE: DUO_CARD}
_DUO, _BY_CARD = {names.DUO: "true"}, {names.STRATEGY_310: "card"}

KINDS = (
    Kind(
        "module-910b-8",
        node_size=8,
        group_size=8,
        rules=_up_to(ChipRule.ANY, 8),
        order=_INTACT_THEN_FULL,
        family=Family.ASCEND_910,
        networked=True,
        accelerator_types="module-910b-8|850-Atlas-8p-8",
        policies=("chip8-node8",),
        chip_names=r"910B\d.*",
    ),
    Kind(
        "module-910b-16",
        node_size=16,
        group_size=8,
        rules=_up_to(ChipRule.ONE_GROUP, 8) | _sizes(ChipRule.HALF_OF_EACH, (10, 12, 14, 16)),
        order=(Criterion.DAMAGE_PLUS_COST, Criterion.FREE),
        family=Family.ASCEND_910,
        networked=True,
        accelerator_types="module-910b-16",
        also_suits=("module-910b-8",),
        policies=("chip8-node16",),
        chip_names=r"910B\d.*",
    ),
    Kind(
        "module",
        node_size=8,
        group_size=4,
        rules=_sizes(ChipRule.ONE_GROUP, (1, 2, 4)) | {8: ChipRule.WHOLE_GROUPS},
        order=_INTACT_THEN_FULL,
        family=Family.ASCEND_910,
        costs=_COSTS_OF_ONE | _COSTS_OF_TWO,
        networked=True,
        accelerator_types="module",
        # Also matches a node with no chip name: ring rules are valid on any 8-chip server.
        chip_names=r"(910[A-Za-z]*)?",
    ),
    Kind(
        "half",
        node_size=4,
        group_size=4,
        rules=_sizes(ChipRule.ANY, (1, 2, 4)),
        order=_INTACT_THEN_FULL,
        family=Family.ASCEND_910,
        networked=True,
        accelerator_types="half",
        policies=("chip4-node4",),
        chip_names=r"910[A-Za-z]*",
    ),
    Kind(
        "card",
        node_size=8,
        group_size=8,
        rules=_up_to(ChipRule.ANY, 8),
        order=_INTACT_THEN_FULL,
        family=Family.ASCEND_910,
        accelerator_types=".*card.*",
        policies=("chip1-node2", "chip1-node8"),
    ),
    Kind(
        "module-a3-16",
        node_size=16,
        group_size=2,
        rules=_in_pairs(16),
        order=_BEST_FIT,
        family=Family.ASCEND_910,
        networked=True,
        lone_sizes=(1,),
        accelerator_types="module-a3-16(-super-pod)?",
        also_suits=("module-a3-8",),
        policies=("chip2-node16", "module-a3-16", "chip2-node8", "chip2-node16-sp"),
        chip_names=".*",
    ),
    Kind(
        "module-a3-8",
        node_size=8,
        group_size=2,
        rules=_in_pairs(8),
        order=_BEST_FIT,
        family=Family.ASCEND_910,
        networked=True,
        lone_sizes=(1,),
        accelerator_types="module-a3-8-super-pod",
        policies=("chip2-node8-sp",),
        chip_names="(Ascend)?910_93.*",
    ),
    Kind(
        "chip4-node8",
        node_size=8,
        group_size=4,
        rules=_in_fours(8),
        order=_INTACT_THEN_FULL,
        family=Family.ASCEND_910,
        networked=True,
        also_suits=("module", "half"),
        policies=("chip4-node8",),
    ),
    Kind(
        "chip4-node16",
        node_size=16,
        group_size=4,
        rules=_in_fours(16),
        order=_INTACT_THEN_FULL,
        family=Family.ASCEND_910,
        networked=True,
        also_suits=("module", "half"),
        policies=("chip4-node16",),
    ),
    Kind(
        "chip1-node16",
        node_size=16,
        group_size=16,
        rules=_up_to(ChipRule.ANY, 16),
        order=_INTACT_THEN_FULL,
        family=Family.ASCEND_910,
        also_suits=("card",),
        policies=("chip1-node16",),
    ),
    Kind(
        "atlas-350-8",
        node_size=8,
        group_size=8,
        rules=_up_to(ChipRule.ANY, 8),
        order=_INTACT_THEN_FULL,
        family=Family.ASCEND_950,
        table_bytes=240,
        policies=("chip1-node8",),
        form=_CARDS,
    ),
    Kind(
        "atlas-350-16",
        node_size=16,
        group_size=16,
        rules=_up_to(ChipRule.ANY, 16),
        order=_INTACT_THEN_FULL,
        family=Family.ASCEND_950,
        also_suits=("atlas-350-8",),
        table_bytes=240,
        policies=("chip1-node16",),
        form=_CARDS,
    ),
    Kind(
        "atlas-350-mesh-8",
        node_size=8,
        group_size=4,
        rules=_in_fours(8),
        order=(Criterion.GROUPS_THEN_FREE,),
        family=Family.ASCEND_950,
        networked=True,
        table_bytes=620,
        policies=("chip4-node8",),
        form=_MESHED_CARDS,
    ),
    Kind(
        "atlas-350-mesh-16",
        node_size=16,
        group_size=4,
        rules=_in_fours(16),
        order=(Criterion.GROUPS_THEN_FREE,),
        family=Family.ASCEND_950,
        networked=True,
        also_suits=("atlas-350-mesh-8",),
        table_bytes=620,
        policies=("chip4-node16",),
        form=_MESHED_CARDS,
    ),
    Kind(
        "atlas-850",
        node_size=8,
        group_size=8,
        rules=_up_to(ChipRule.ANY, 8),
        order=_INTACT_THEN_FULL,
        family=Family.ASCEND_950,
        networked=True,
        table_bytes=990,
        policies=("chip8-node8",),
        form=Form(),
    ),
    Kind(
        "atlas-850-super-pod",
        node_size=8,
        group_size=8,
        rules=_up_to(ChipRule.ANY, 8),
        order=(Criterion.FREE,),
        family=Family.ASCEND_950,
        networked=True,
        table_bytes=1215,
        policies=("chip8-node8-sp",),
        form=Form(in_super_pod=True),
    ),
    Kind(
        "atlas-950",
        node_size=8,
        group_size=8,
        rules=_up_to(ChipRule.ANY, 8),
        order=(Criterion.FREE,),
        family=Family.ASCEND_950,
        networked=True,
        table_bytes=1300,
        policies=("chip8-node8-ra64-sp",),
        form=Form(in_super_pod=True, in_rack=True),
    ),
    Kind(
        "310-card",
        node_size=64,
        group_size=4,
        rules=_up_to(ChipRule.ONE_GROUP, 4),
        order=(Criterion.COST,),
        family=Family.ASCEND_310,
        costs=_COSTS_OF_ONE,
        job_labels=_BY_CARD,
    ),
    Kind(
        "310-chip",
        node_size=64,
        group_size=4,
        rules=_up_to(ChipRule.DRAIN, 64),
        order=(Criterion.FREE,),
        family=Family.ASCEND_310,
        job_labels={},
    ),
    Kind(
        "310p-duo-distributed",
        node_size=16,
        group_size=2,
        rules=_up_to(ChipRule.WHOLE_GROUPS, 16),
        order=_BEST_FIT,
        family=Family.ASCEND_310P,
        most_pods=1,
        node_labels=_DUO_NODE,
        job_labels=_DUO | {names.DISTRIBUTED: "true"},
    ),
    Kind(
        "310p-duo-card",
        node_size=32,
        group_size=2,
        rules=_up_to(ChipRule.ONE_GROUP, 2),
        order=(Criterion.COST,),
        family=Family.ASCEND_310P,
        job_labels=_DUO | _BY_CARD,
    ),
    Kind(
        "310p-duo-chip",
        node_size=16,
        group_size=2,
        rules=_up_to(ChipRule.DRAIN, 16),
        order=(),
        family=Family.ASCEND_310P,
        node_labels=_DUO_NODE,
        job_labels=_DUO,
    ),
    Kind(
        "310p",
        node_size=64,
        group_size=64,
        rules=_up_to(ChipRule.ANY, 64),
        order=(Criterion.FREE,),
        family=Family.ASCEND_310P,
        job_labels={},
    ),
)

BY_NAME = {kind.name: kind for kind in KINDS}
BY_POLICY = {
    family: {value: kind for kind in KINDS if kind.family is family for value in kind.policies}
    for family in Family
}
POLICIES = tuple(dict.fromkeys(value for kind in KINDS for value in kind.policies))
BLOCK_POLICIES = {
    **dict.fromkeys(("chip2-node16-sp", "chip2-node8-sp", "chip8-node8-sp"), Policy.SUPER_POD),
    "chip8-node8-ra64-sp": Policy.RACKS,
}
"""The policies under which a job is placed in blocks, and how."""
STRATEGIES_310 = ("chip", "card")


def of_accelerator_type(value: str) -> Kind | None:
    return next((kind for kind in KINDS if _matches(kind.accelerator_types, value)), None)


def of_job_labels(family: Family, labels: Mapping[str, str]) -> Kind | None:
    if labels.get(names.STRATEGY_310, "chip") not in STRATEGIES_310:
        labels = {}
    chosen = (kind for kind in KINDS if kind.family is family and kind.job_labels is not None)
    matching = (kind for kind in chosen if (kind.job_labels or {}).items() <= labels.items())
    return next(matching, None)


def kind_of_node(labels: Mapping[str, str], chips: int, family: Family) -> Kind | None:
    """None for a family in which the job's labels decide."""
    own = (kind for kind in KINDS if kind.family is family and FAMILIES[family].node_chooses_kind)
    if (named := labels.get(names.ACCELERATOR_TYPE)) is not None:
        return next((kind for kind in own if _matches(kind.accelerator_types, named)), None)
    sized, chip_name = (k for k in own if k.node_size == chips), labels.get(names.CHIP_NAME, "")
    return next((kind for kind in sized if _matches(kind.chip_names, chip_name)), None)


def kind_of_form(form: Form, chips: int) -> Kind | None:
    return next((kind for kind in KINDS if kind.form == form and chips <= kind.node_size), None)


def _matches(pattern: str | None, text: str) -> bool:
    return pattern is not None and re.fullmatch(pattern, text) is not None
