"""Soft sharing: several pods on one chip, each with a quota of its cores and its memory."""

from collections.abc import Mapping, Sequence

from piton.api import names
from piton.api.share import ALL_CORES, Share

_MIB_PER_GIB = 1024


def chip_memory(labels: Mapping[str, str]) -> int:
    """In MiB, from a node's label like 64G. 0 if it does not say."""
    text = labels.get(names.CHIP_MEMORY, "")
    number = text.removesuffix("G")
    is_readable = number != text and number.isascii() and number.isdigit()
    return int(number) * _MIB_PER_GIB if is_readable else 0


def cores_of(shares: Sequence[Share]) -> int:
    return sum(each.cores for each in shares)


def memory_of(shares: Sequence[Share]) -> int:
    return sum(each.memory for each in shares)


def places_for(share: Share, booked: Sequence[Share], memory: int) -> int:
    """How many more such shares fit a chip. All of a chip's pods must have one policy."""
    if any(each.policy is not share.policy for each in booked):
        return 0
    by_cores = (ALL_CORES - cores_of(booked)) // share.cores
    return max(min(by_cores, (memory - memory_of(booked)) // share.memory), 0)
