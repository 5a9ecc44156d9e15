"""Warnings about what a pod asks of its node, whichever controller makes the pod."""

import re
from collections.abc import Iterator

from piton.api import names
from piton.api.codes import Code
from piton.api.paths import Path, Remark
from piton.api.quantity import UNIT
from piton.cluster.hardware import kinds
from piton.cluster.hardware.chips import family_in
from piton.cluster.hardware.families import Family
from piton.cluster.objects.selectors import Selector
from piton.cluster.wording import MOST_HINTS
from piton.workloads.chip_request import Part
from piton.workloads.options import Options

_TOO_FEW_BYTES = 10**6
# The labels in which the device plugin names a node's chips, and how a family is spelt there.
_CHIP_LABELS = (names.ACCELERATOR, names.SERVER_TYPE, names.CHIP_NAME)
_LONGEST_FIRST = sorted(Family, key=lambda family: -len(family.model))
_MODEL_PREFIX = re.compile("^(huawei-)?(Ascend)?")


def pod_warnings(part: Part, spec: Path, options: Options) -> Iterator[Remark]:
    kind, pod = part.accelerator_type, part.requirements
    if kinds.of_accelerator_type(kind.lower()) and not kinds.of_accelerator_type(kind):
        text = f"{names.ACCELERATOR_TYPE} is in lower case on nodes. Did you mean {kind.lower()}?"
        yield Remark((*spec, "nodeSelector", names.ACCELERATOR_TYPE), text, Code.INVALID_VALUE)
    if family := options.slice_family if pod.vnpu else family_in([pod.resource]):
        yield from _other_families(part, spec, family)
    if 0 < dict(pod.requests).get("memory", 0) < _TOO_FEW_BYTES * UNIT:
        text = "A pod asks for under a megabyte of memory: m is a thousandth of a byte."
        yield Remark((*spec, "containers"), f"{text} Use Mi or Gi.", Code.INVALID_VALUE)


def _other_families(part: Part, spec: Path, family: Family) -> Iterator[Remark]:
    def warning(path: Path, key: str, value: str, other: Family) -> Remark:
        text = (
            f"{key}: {value} selects nodes with {other.model} chips, but the pods ask for"
            f" {part.requirements.resource}, so none will fit. Change one of the two."
        )
        return Remark((*spec, *path), text, Code.OTHER_CHIP_FAMILY)

    pod = part.requirements
    for key, value, other in _excluding(pod.node_selector, family):
        yield warning(("nodeSelector", key), key, value, other)
    # A node need meet only one term.
    if pod.node_terms and len(pod.node_terms) <= MOST_HINTS:
        by_term = [list(_excluding(term.labels, family)) for term in pod.node_terms]
        if all(by_term):
            yield warning(("affinity", "nodeAffinity"), *min(by_term)[0])


def _excluding(selector: Selector, family: Family) -> Iterator[tuple[str, str, Family]]:
    """Each key whose values all belong to other families, with one value and its family."""
    for key, operator, values in selector:
        if operator == "In" and 0 < len(values) <= MOST_HINTS:
            named = {value: _family_of_nodes(key, value) for value in values}
            if (other := named[min(values)]) and not {None, family} & set(named.values()):
                yield key, min(values), other


def _family_of_nodes(key: str, value: str) -> Family | None:
    if key == names.ACCELERATOR_TYPE:
        kind = kinds.of_accelerator_type(value)
        # Any value with "card" in it is that kind, so a site may have given one to other chips.
        return kind.family if kind and (kind.name != "card" or "910" in value) else None
    if (key, value) == (names.CARD_TYPE, kinds.DUO_CARD):
        return Family.ASCEND_310P
    model = _MODEL_PREFIX.sub("Ascend", value) if key in _CHIP_LABELS else ""
    spellings = ((each, (each.model, f"Ascend{each}")) for each in _LONGEST_FIRST)
    return next((each for each, prefixes in spellings if model.startswith(prefixes)), None)
