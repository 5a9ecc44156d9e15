"""Soft sharing: which chip of a shared node a pod's share is booked on."""

from collections.abc import Set

from piton.api import names
from piton.api.share import ALL_CORES, Share
from piton.cluster.hardware.shares import cores_of, places_for
from piton.cluster.objects.node import Node
from piton.cluster.objects.requirements import PodRequirements
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.placement.needs import FREE_NODES, FilterFailure, Lack, NodeFit


def filter_sharing(asked: PodRequirements, node: Node) -> FilterFailure | None:
    """Shares go only to shared nodes, and nothing else that asks for devices does."""
    if not (share := asked.share):
        if not (node.is_shared and asked.units):
            return None
        example = ": ".join(filter(None, (node.name, node.sharing_problem)))
        return FilterFailure("whose chips are given out only in shares", example, "add nodes")
    if not node.inventory or node.family is not asked.family:
        return FilterFailure(f"without {asked.model} chips", "", "add nodes")
    if not node.is_shared:
        remedy = f"set a node up for sharing, with label {names.SHARED_NODE}=true"
        return FilterFailure("whose chips are not shared", "", remedy)
    if node.sharing_problem:
        example = f"{node.name}: {node.sharing_problem}"
        return FilterFailure("half set up for sharing", example, "mend the node named")
    if share.memory > node.chip_memory:
        cause = f"whose chips have only {node.chip_memory} MiB"
        return FilterFailure(cause, node.name, f"lower label {names.SHARE_MEMORY}")
    return None


def places_by_chip(share: Share, capacity: NodeCapacity, chips: Set[int]) -> dict[int, int]:
    """Those of the chips that have room for the share, and for how many like it."""
    memory = capacity.node.chip_memory
    places = ((chip, places_for(share, capacity.shares.get(chip, ()), memory)) for chip in chips)
    return {chip: number for chip, number in places if number}


def fit_share(share: Share, capacity: NodeCapacity, chips: Set[int]) -> NodeFit | FilterFailure:
    """The fullest chip and the fullest node come first, so that the others stay idle."""
    booked = capacity.shares
    if not (fitting := places_by_chip(share, capacity, chips)):
        return _why_no_room(share, capacity, chips)
    chip = min(fitting, key=lambda each: (-cores_of(booked.get(each, ())), each))
    score = ALL_CORES + cores_of(booked[chip]) + share.cores if chip in booked else len(booked)
    is_slow = capacity.health.slow is not None or chip in capacity.health.slow_chips
    return NodeFit((-score, is_slow), (chip,))


def _why_no_room(share: Share, capacity: NodeCapacity, chips: Set[int]) -> FilterFailure:
    node, booked = capacity.node, [capacity.shares[c] for c in chips if c in capacity.shares]
    with_cores = [each for each in booked if cores_of(each) + share.cores <= ALL_CORES]
    if not with_cores:
        cause = f"with under {share.cores}% of any chip free"
    elif all(each[0].policy is not share.policy for each in with_cores):
        cause = f"with room only on chips whose policy is not {share.policy}"
    else:
        cause = f"with under {share.memory} MiB free on the chips that have the cores"
    return FilterFailure(cause, node.name, FREE_NODES, Lack.USABLE_CHIPS)
