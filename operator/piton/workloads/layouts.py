"""Reads a job's network policy from its labels and annotations, and checks it."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from piton.api import names, paths
from piton.api.network import NODES_PER_RACK, RACKS_PER_GROUP, Layout, Policy
from piton.api.paths import Remark
from piton.api.reasons import Reason
from piton.api.settings import Settings
from piton.api.share import SHARING_POLICY
from piton.api.text import whole_number
from piton.cluster.hardware import kinds
from piton.cluster.hardware.families import FAMILIES, Family
from piton.cluster.hardware.kinds import Kind
from piton.cluster.wording import choose_from, count, either, quoted
from piton.workloads.errors import InvalidJobError, refuse
from piton.workloads.options import is_mindie

MULTILEVEL = "multilevel"
SWITCH_POLICIES = ("null", Policy.LARGE_MODEL, Policy.NORMAL)
_BY_SWITCH = paths.label(names.TOR_AFFINITY)
_BLOCK, _LEVELS = paths.annotation(names.SP_BLOCK), paths.annotation(names.AFFINITY_CONFIG)
_RACK_RUN = paths.annotation(names.RA_BLOCK)
_RACK_RUNS = ("1", "2", "4", "8", "16", "32", "64")
_MOST_NODES_IN_RACKS = 1024


class NetworkHints(NamedTuple):
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    accelerator_type: str
    """From the pods' node selector."""
    pods: int
    """How many pods have chips."""
    chips_per_pod: frozenset[int]
    family: Family | None

    @property
    def policy(self) -> str:
        return self.annotations.get(names.SCHEDULE_POLICY, "")

    @property
    def policy_family(self) -> Family:
        """Some policies have a meaning in each of two families."""
        return self.family if self.family and kinds.BY_POLICY[self.family] else Family.ASCEND_910


def _policy_in_force(hints: NetworkHints) -> str:
    """A known schedule policy has the last word, then the selector, then the keys of blocks."""
    family = hints.policy_family
    if hints.policy in (*kinds.BY_POLICY[family], MULTILEVEL, SHARING_POLICY):
        return hints.policy
    if FAMILIES[family].has_fabric_levels:
        if names.RA_BLOCK in hints.annotations:
            return "chip8-node8-ra64-sp"
        return "chip8-node8-sp" if names.SP_BLOCK in hints.annotations else ""
    selected = hints.accelerator_type
    if selected.endswith("-super-pod") and (kind := kinds.of_accelerator_type(selected)):
        return kind.policies[-1]
    return "chip2-node16-sp" if names.SP_BLOCK in hints.annotations else ""


def named_kind(hints: NetworkHints) -> Kind | None:
    """None leaves it to each node. A bare sp-block suits both Atlas 850 and Atlas 950."""
    policy = _policy_in_force(hints)
    if policy == "chip8-node8-sp" != hints.policy:
        return None
    return kinds.BY_POLICY[hints.policy_family].get(policy)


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
    layout, policy = None, _policy_in_force(hints)
    if in_blocks := kinds.BLOCK_POLICIES.get(policy):
        per_node = kinds.BY_POLICY[hints.policy_family][policy].node_size
        layout = _blocks(hints, in_blocks, per_node, settings)
        layout = _in_racks(hints, layout, per_node) if in_blocks is Policy.RACKS else layout
    elif policy == MULTILEVEL:
        layout = _levels(hints)
    if by_switch == "null":
        return layout
    if layout:
        problem = f"label {names.TOR_AFFINITY} cannot join super pods or levels. Use null."
        raise _invalid(_BY_SWITCH, problem)
    return Layout(policy=Policy(by_switch), pods=hints.pods)


def _blocks(hints: NetworkHints, policy: Policy, per_node: int, settings: Settings) -> Layout:
    pods = hints.pods
    if pods > 1 and hints.chips_per_pod != {per_node}:
        problem = f"in a super pod, each of several pods must ask for {per_node} chips."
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
    most, source = settings.super_pod_size, "setting superPodSize is"
    if policy is Policy.RACKS:
        most, source = _MOST_NODES_IN_RACKS, "Atlas 950 has at most"
    if nodes > most:
        raise _invalid(
            _BLOCK,
            f"a block of {count(nodes, 'node')} is larger than a super pod ({source} {most})."
            f" Set a smaller {names.SP_BLOCK}.",
        )
    soft = hints.labels.get(names.SUPER_POD_AFFINITY) == "soft" and not is_mindie(hints.labels)
    return Layout(policy=policy, pods=pods, runs=(nodes,), soft=soft)


def _in_racks(hints: NetworkHints, blocks: Layout, per_node: int) -> Layout:
    written = hints.annotations.get(names.RA_BLOCK, str(per_node))
    found = f"annotation {names.RA_BLOCK} is {quoted(written)}"
    if written not in _RACK_RUNS:
        raise _invalid(_RACK_RUN, f"{found}. It counts chips: use {either(_RACK_RUNS)}.")
    run = max(int(written) // per_node, 1)
    if blocks.block % run:
        size = f"{count(blocks.block, 'node')} ({names.SP_BLOCK})"
        legal = (each for each in _RACK_RUNS[3:] if blocks.block * per_node % int(each) == 0)
        raise _invalid(
            _RACK_RUN, f"{found}. It must divide a block of {size}: use {either(legal)}."
        )
    in_group = hints.annotations.get(names.UB_MEMORY) == "true" and blocks.pods > NODES_PER_RACK
    if in_group and blocks.pods > (most := RACKS_PER_GROUP * NODES_PER_RACK):
        problem = f"annotation {names.UB_MEMORY} allows {most} pods, not {blocks.pods}. Remove it."
        raise _invalid(paths.annotation(names.UB_MEMORY), problem)
    return blocks.changed(runs=(run, blocks.block), in_rack_group=in_group or None)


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
