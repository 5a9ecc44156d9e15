"""Reads a job's network policy from its labels and annotations, and checks it."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from piton.api import names, paths
from piton.api.network import Layout, Policy
from piton.api.paths import Remark
from piton.api.reasons import Reason
from piton.api.settings import Settings
from piton.cluster.hardware import kinds
from piton.cluster.hardware.kinds import Kind
from piton.cluster.objects.pod import whole_number
from piton.cluster.wording import choose_from, count, quoted
from piton.workloads.errors import InvalidJobError, refuse
from piton.workloads.options import is_mindie

MULTILEVEL = "multilevel"
SWITCH_POLICIES = ("null", Policy.LARGE_MODEL, Policy.NORMAL)
_BY_SWITCH = paths.label(names.TOR_AFFINITY)
_BLOCK, _LEVELS = paths.annotation(names.SP_BLOCK), paths.annotation(names.AFFINITY_CONFIG)


class NetworkHints(NamedTuple):
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    accelerator_type: str
    """From the pods' node selector."""
    pods: int
    """How many pods have chips."""
    chips_per_pod: frozenset[int]

    @property
    def policy(self) -> str:
        return self.annotations.get(names.SCHEDULE_POLICY, "")


def super_pod_kind(hints: NetworkHints) -> Kind | None:
    """A known schedule policy has the last word, then sp-block, then the selector."""
    if hints.policy in kinds.BY_POLICY or hints.policy == MULTILEVEL:
        return kinds.BY_POLICY[hints.policy] if hints.policy.endswith("-sp") else None
    selected = hints.accelerator_type
    if selected.endswith("-super-pod") and (kind := kinds.of_accelerator_type(selected)):
        return kind
    return kinds.BY_POLICY["chip2-node16-sp"] if names.SP_BLOCK in hints.annotations else None


def switch_policy_errors(labels: Mapping[str, str]) -> Iterator[Remark]:
    if (policy := labels.get(names.TOR_AFFINITY) or "null") not in SWITCH_POLICIES:
        fix = choose_from(policy, SWITCH_POLICIES)
        problem = f"label {names.TOR_AFFINITY} is {quoted(policy)}. {fix}"
        yield Remark(_BY_SWITCH, problem, Reason.INVALID_ARGUMENT)


def layout_of(hints: NetworkHints, settings: Settings) -> Layout | None:
    """None if the job has no network policy. Raises InvalidJobError for a bad one."""
    refuse(switch_policy_errors(hints.labels))
    by_switch = hints.labels.get(names.TOR_AFFINITY) or "null"
    if not hints.pods:
        return None
    layout = None
    if kind := super_pod_kind(hints):
        layout = _blocks(hints, kind, settings)
    elif hints.policy == MULTILEVEL:
        layout = _levels(hints)
    if by_switch == "null":
        return layout
    if layout:
        problem = f"label {names.TOR_AFFINITY} cannot join super pods or levels. Use null."
        raise _invalid(_BY_SWITCH, problem)
    return Layout(policy=Policy(by_switch), pods=hints.pods)


def _blocks(hints: NetworkHints, kind: Kind, settings: Settings) -> Layout:
    per_node, pods = kind.node_size, hints.pods
    if pods > 1 and hints.chips_per_pod != {per_node}:
        problem = f"on A3 super pods, as sp-block asks, each pod must ask for {per_node} chips."
        raise _invalid(_BLOCK, problem)
    total = pods * max(hints.chips_per_pod)
    written = hints.annotations.get(names.SP_BLOCK, str(total))
    block, found = whole_number(written), f"annotation {names.SP_BLOCK} is {quoted(written)}"
    if pods == 1 and block != total:
        raise _invalid(_BLOCK, f"{found}. For one pod it is that pod's chips: use {total}.")
    if not block or total % block or (pods > 1 and block % per_node):
        fix = f"It counts chips: use a multiple of {per_node} that divides {total}."
        raise _invalid(_BLOCK, f"{found}. {fix}")
    nodes = max(block // per_node, 1)
    if nodes > settings.super_pod_size:
        raise _invalid(
            _BLOCK,
            f"a block of {count(nodes, 'node')} is larger than a super pod (setting superPodSize is"
            f" {settings.super_pod_size}). Set a smaller {names.SP_BLOCK}.",
        )
    soft = hints.labels.get(names.SUPER_POD_AFFINITY) == "soft" and not is_mindie(hints.labels)
    return Layout(policy=Policy.SUPER_POD, pods=pods, runs=(nodes,), soft=soft)


def _levels(hints: NetworkHints) -> Layout:
    written = hints.annotations.get(names.AFFINITY_CONFIG, "")
    found = f"annotation {names.AFFINITY_CONFIG} is {quoted(written)}"
    given = dict(part.strip().partition("=")[::2] for part in written.split(","))
    runs = [whole_number(given.get(f"level{n}", "")) or 0 for n in range(1, len(given) + 1)]
    if not all(runs):
        problem = f"{found}. Give pods for each level from 1 up, like level1=2,level2=4."
    elif any(larger % smaller for smaller, larger in pairwise([*runs, hints.pods])):
        pods = count(hints.pods, "pod")
        problem = f"{found}. Each level must divide the next, and the last the job's {pods}."
    elif len(hints.chips_per_pod) > 1:
        problem = "in a multilevel job every role must ask for the same number of chips."
    else:
        return Layout(policy=Policy.LEVELS, pods=hints.pods, runs=tuple(runs))
    raise _invalid(_LEVELS, problem)


def _invalid(path: paths.Path, problem: str) -> InvalidJobError:
    return InvalidJobError(Reason.INVALID_ARGUMENT, problem, path)
