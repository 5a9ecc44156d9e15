"""What an external workload asks of Volcano's network topology, and which pods are subgroups."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from piton.api import names, paths
from piton.api.codes import Code
from piton.api.paths import Remark
from piton.api.text import whole_number
from piton.api.topology import SubGroupPolicy, TopologyLimit
from piton.api.volcano import PodGroupSpec
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.selectors import from_label_selector, matches
from piton.cluster.wording import quoted


class Subgroup(NamedTuple):
    name: str
    """Like worker/0: its policy's name, and the values of its labels."""
    policy: SubGroupPolicy
    pods: frozenset[str]
    """By UID."""

    def lacks(self, seated: Container[str]) -> int:
        """How many more of its pods must be seated at once. 0 once they may join one by one."""
        return max(self.policy.sub_group_size - sum(uid in seated for uid in self.pods), 0)


class Topology(NamedTuple):
    limit: TopologyLimit | None
    policies: tuple[SubGroupPolicy, ...]
    subgroups: tuple[Subgroup, ...]

    def short_of(self, pods: Container[str]) -> Counter[str]:
        """How many more whole subgroups each policy needs than these pods make."""
        whole = Counter(each.policy.name for each in self.subgroups if not each.lacks(pods))
        return +Counter({p.name: p.min_sub_groups - whole[p.name] for p in self.policies})

    def in_steps(self, pods: Sequence[Pod], seated: Container[str]) -> list[list[Pod]]:
        """The pods in the lots in which they can be bound. The subgroups that are needed to start
        come first, and then the largest. A subgroup that lacks pods is left out."""
        owner = {uid: each for each in self.subgroups for uid in each.pods}
        steps: list[tuple[bool, list[Pod]]] = []
        begun: dict[str, list[Pod]] = {}
        lacks = {each.name: each.lacks(seated) for each in self.subgroups}
        short = self.short_of(seated)
        for pod in pods:
            if not (subgroup := owner.get(pod.uid)):
                steps.append((True, [pod]))
                continue
            (lot := begun.setdefault(subgroup.name, [])).append(pod)
            if len(lot) == (lacking := lacks[subgroup.name]):
                short[subgroup.policy.name] -= 1
                steps.append((short[subgroup.policy.name] < 0, list(lot)))
            elif len(lot) > lacking:
                steps.append((True, [pod]))
        return [lot for _, lot in sorted(steps, key=lambda step: (step[0], -len(step[1])))]


def topology_of(
    spec: PodGroupSpec, annotations: Mapping[str, str], pods: Iterable[Pod]
) -> Topology | None:
    limit, policies = spec.network_topology or _annotated(annotations), spec.sub_group_policy or ()
    limit = limit if limit and (limit.is_binding or limit.mode == "soft") else None
    if not (limit or policies):
        return None
    selectors = [from_label_selector(each.label_selector) or () for each in policies]
    members: dict[tuple[int, tuple[str, ...]], set[str]] = {}
    for pod in pods if policies else ():
        for number, (policy, selector) in enumerate(zip(policies, selectors, strict=True)):
            values = tuple(pod.meta.labels.get(key, "") for key in policy.match_label_keys)
            if values and all(values) and matches(selector, pod.meta.labels):
                members.setdefault((number, values), set()).add(pod.uid)
                break
    subgroups = (
        Subgroup("/".join((policies[number].name, *values)), policies[number], frozenset(uids))
        for (number, values), uids in sorted(members.items())
    )
    return Topology(limit, policies, tuple(subgroups))


def _annotated(annotations: Mapping[str, str]) -> TopologyLimit | None:
    """As in Volcano, a mode that is not soft is hard."""
    is_soft = annotations.get(names.TOPOLOGY_MODE, "").lower() == "soft"
    tier = whole_number(annotations.get(names.TOPOLOGY_TIER, ""))
    if not is_soft and tier is None:
        return None
    return TopologyLimit(mode="soft" if is_soft else "hard", highest_tier_allowed=tier)


def topology_warnings(spec: PodGroupSpec, annotations: Mapping[str, str]) -> Iterator[Remark]:
    mode, tier = annotations.get(names.TOPOLOGY_MODE), annotations.get(names.TOPOLOGY_TIER)
    if mode is not None and mode.lower() not in ("hard", "soft"):
        text = f"{names.TOPOLOGY_MODE} is {quoted(mode)}, which counts as hard. Use hard or soft."
        yield Remark(paths.annotation(names.TOPOLOGY_MODE), text, Code.INVALID_VALUE)
    if tier is not None and whole_number(tier) is None:
        text = f"{names.TOPOLOGY_TIER} is {quoted(tier)}, which counts as unset. Use a number."
        yield Remark(paths.annotation(names.TOPOLOGY_TIER), text, Code.INVALID_VALUE)
    limit = spec.network_topology
    if limit and limit.mode == "hard" and not limit.is_binding:
        text = "A hard networkTopology with no tier does nothing. Set highestTierAllowed."
        yield Remark(("spec", "networkTopology"), text, Code.NO_EFFECT)
    for number, policy in enumerate(spec.sub_group_policy or ()):
        if not policy.match_label_keys:
            text = f"spec.subGroupPolicy[{number}] matches no pod. Give it matchLabelKeys."
            yield Remark(("spec", "subGroupPolicy", number), text, Code.NO_EFFECT)
