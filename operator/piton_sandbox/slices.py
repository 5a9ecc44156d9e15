"""vNPUs: the templates that a chip can be cut by, and which slices fit together."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from piton_sandbox.errors import SandboxError
from piton_sandbox.hardware import KINDS, Kind
from piton_sandbox.soft_sharing import SOFT

CORES = "huawei.com/npu-core"
DYNAMIC = "dynamic"
FIRST_VIRTUAL_ID = 100


class Dvpp(Enum):
    """A slice's claim on the chip's video unit."""

    SHARED = auto()
    ALL = auto()
    NONE = auto()


@dataclass(frozen=True)
class Template:
    name: str
    size: str
    cores: int
    cpus: int
    dvpp: Dvpp = Dvpp.SHARED


@dataclass(frozen=True)
class Divisible:
    """A chip model that can be cut."""

    cpus: int
    templates: tuple[Template, ...]
    # How many groups its cores come in, if that limits its slices.
    groups: int | None = None


MODELS = {
    "310P3": Divisible(
        cpus=7,
        groups=4,
        templates=(
            Template("vir01", "1c", 1, 1),
            Template("vir02", "2c", 2, 2),
            Template("vir02_1c", "2c.1cpu", 2, 1),
            Template("vir04", "4c", 4, 4),
            Template("vir04_3c", "4c.3cpu", 4, 3),
            Template("vir04_3c_ndvpp", "4c.3cpu.ndvpp", 4, 3, Dvpp.NONE),
            Template("vir04_4c_dvpp", "4c.4cpu.dvpp", 4, 4, Dvpp.ALL),
        ),
    ),
    "910B3": Divisible(
        cpus=6,
        templates=(
            Template("vir05_1c_16g", "5c.1cpu.16g", 5, 1),
            Template("vir10_3c_32g", "10c.3cpu.32g", 10, 3),
        ),
    ),
}


@dataclass(frozen=True)
class Slice:
    name: str
    template: Template
    chip: int
    virtual_id: int
    group: int = 0


@dataclass(frozen=True)
class CoreOrder:
    """A scheduler's `npu-core` annotation: one slice of a chip, or whole chips."""

    chips: tuple[int, ...]
    cores: int
    template: str | None = None


class DoesNotFitError(Exception):
    pass


def parse_order(text: str, kind: Kind) -> CoreOrder | None:
    if sliced := re.fullmatch(r"([0-9]{1,3})-(vir([0-9]{2})\w*)", text):
        return CoreOrder((int(sliced[1]),), int(sliced[3]), sliced[2])
    if re.fullmatch("[0-9]{1,3}(,[0-9]{1,3})*", text):
        chips = tuple(sorted({int(chip) for chip in text.split(",")}))
        return CoreOrder(chips, len(chips) * kind.cores)
    return None


def physical_name(device: str) -> str:
    """The chip that a slice is on. A chip's own name is returned as it is."""
    return re.sub(r"-[^-]+-[0-9]+-([0-9]+)(_[0-9]+)?$", r"-\1", device)


def checked_slicing(kind: Kind, slices: str | None) -> str | None:
    if slices is None:
        return None
    if slices == SOFT:
        if not kind.can_share:
            able = ", ".join(name for name, each in KINDS.items() if each.can_share)
            raise SandboxError(f"Kind {kind.name} has no soft sharing. These have: {able}.")
        return slices
    if kind.chip_model not in MODELS:
        able = ", ".join(name for name, each in KINDS.items() if each.chip_model in MODELS)
        raise SandboxError(f"Kind {kind.name} has no slices. These have: {able}.")
    # The device plugin does not start on a Duo card without presetVirtualDevice.
    choices = [*([] if kind.duo else [DYNAMIC]), *_templates_by_size(kind)]
    if slices not in choices:
        raise SandboxError(
            f"Kind {kind.name} has no slices {slices!r}. Choose from: {', '.join(choices)}."
        )
    return slices


def static_slices(kind: Kind, size: str) -> list[Slice]:
    """The last chip, cut into as many slices of one size as it holds."""
    template, chip = _templates_by_size(kind)[size], kind.chips - 1
    count = min(kind.cores // template.cores, MODELS[kind.chip_model].cpus // template.cpus)
    return [
        Slice(f"{kind.family}-{size}-{virtual_id}-{chip}", template, chip, virtual_id)
        for virtual_id in range(FIRST_VIRTUAL_ID, FIRST_VIRTUAL_ID + count)
    ]


def cut(kind: Kind, chip: int, template_name: str, on_node: Sequence[Slice]) -> Slice:
    """A new slice of `chip`, beside those that the node has already."""
    model = MODELS[kind.chip_model]
    template = next((each for each in model.templates if each.name == template_name), None)
    if template is None:
        raise DoesNotFitError(f"a {kind.chip_model} has no such template")
    neighbours = [each for each in on_node if each.chip == chip]
    together = [template, *(each.template for each in neighbours)]
    if sum(each.cores for each in together) > kind.cores:
        raise DoesNotFitError("too few AI cores are free")
    if sum(each.cpus for each in together) > model.cpus:
        raise DoesNotFitError("too few AI CPUs are free")
    claims = [each.dvpp for each in together if each.dvpp is not Dvpp.NONE]
    if Dvpp.ALL in claims and len(claims) > 1:
        raise DoesNotFitError("the DVPP unit cannot be shared")
    group = _group(template, neighbours, model.groups) if model.groups else 0
    taken = {each.virtual_id for each in on_node}
    virtual_id = next(n for n in itertools.count(FIRST_VIRTUAL_ID) if n not in taken)
    name = f"{kind.family}-{template.size}-{virtual_id}-{chip}_{group}"
    return Slice(name, template, chip, virtual_id, group)


def _group(template: Template, neighbours: Sequence[Slice], groups: int) -> int:
    """A group is two cores, so one-core slices pair up and a four-core slice needs two."""
    cores_used: Counter[int] = Counter()
    for each in neighbours:
        cores_used[each.group] += each.template.cores
    half_used = [group for group, cores in cores_used.items() if cores == 1]
    if template.cores == 1 and half_used:
        return min(half_used)
    unused = [group for group in range(groups) if group not in cores_used]
    if len(unused) * 2 < template.cores:
        raise DoesNotFitError("too few core groups are free")
    return unused[0]


def _templates_by_size(kind: Kind) -> Mapping[str, Template]:
    return {template.size: template for template in MODELS[kind.chip_model].templates}
