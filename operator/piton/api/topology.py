"""Volcano's network topology: HyperNodes, and the limits that a PodGroup sets on them."""

from typing import Literal

from pydantic import Field

from piton.api.base import Int32, Int64, Json, Wire
from piton.api.core import LabelSelector


class TopologyLimit(Wire):
    mode: Literal["hard", "soft"] = "hard"
    highest_tier_allowed: int | None = Field(None, ge=0)
    """All pods are under one HyperNode of this tier or a lower one."""
    highest_tier_name: str = ""
    """The same, by the tier's name."""

    @property
    def is_binding(self) -> bool:
        """As in Volcano, a hard limit with no tier limits nothing."""
        has_tier = self.highest_tier_allowed is not None or self.highest_tier_name
        return self.mode == "hard" and bool(has_tier)


class SubGroupPolicy(Wire):
    name: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    """The pods with equal values of these labels are one subgroup."""
    sub_group_size: Int32 = Field(1, ge=1)
    """How many of a subgroup's pods are bound together, or not at all."""
    min_sub_groups: Int32 = Field(0, ge=0)
    """How many such subgroups the job needs to start."""
    network_topology: TopologyLimit | None = None


class ExactMatch(Wire):
    name: str = ""


class RegexMatch(Wire):
    pattern: str = ""


class MemberSelector(Wire):
    exact_match: ExactMatch | None = None
    regex_match: RegexMatch | None = None
    label_match: LabelSelector | None = None


class Member(Wire):
    type: Literal["Node", "HyperNode"]
    selector: MemberSelector = MemberSelector()


class HyperNodeSpec(Wire):
    tier: int = Field(ge=0)
    """The lower, the closer its nodes are to each other."""
    tier_name: str = ""
    members: tuple[Member, ...] = ()


class HyperNodeStatus(Wire):
    """Volcano's controller writes it. Piton does not."""

    conditions: tuple[Json, ...] = ()
    node_count: Int64 | None = None


class HyperNode(Wire):
    """A domain of the network: some nodes, or some HyperNodes of a lower tier."""

    spec: HyperNodeSpec
    status: HyperNodeStatus = HyperNodeStatus()
