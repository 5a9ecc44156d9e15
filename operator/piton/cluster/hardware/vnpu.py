"""vNPU: the slices that each model of chip can be cut into."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from piton.api import names
from piton.cluster.hardware.families import FAMILIES, Family

LEVELS = ("low", "high")
SHARED_DVPP, ALL_DVPP, NO_DVPP = "null", "yes", "no"
_STATIC_SIZES = (
    *("1c", "2c", "2c.1cpu", "4c", "4c.3cpu", "4c.3cpu.ndvpp", "4c.4cpu.dvpp", "8c", "16c"),
    *("3c.1cpu.8g", "5c.1cpu.8g", "5c.1cpu.16g", "6c.1cpu.16g", "10c.3cpu.16g"),
    *("10c.3cpu.16g.ndvpp", "10c.4cpu.16g.dvpp", "10c.3cpu.32g", "12c.3cpu.32g"),
)
STATIC_RESOURCES = tuple(
    f"{family.resource}-{size}"
    for family, row in FAMILIES.items()
    if row.has_static_vnpus
    for size in _STATIC_SIZES
)


class VnpuRequest(NamedTuple):
    """What a pod that asks for AI cores wants."""

    cores: int
    level: str = "low"
    dvpp: str = SHARED_DVPP


class Template(NamedTuple):
    name: str
    cores: int
    cpus: int
    dvpp: str = SHARED_DVPP
    high: bool = False


class Model(NamedTuple):
    family: Family
    pattern: str
    """Matches the node's chip name, or else its servertype."""
    cores: tuple[int, ...]
    cpus: int
    templates: tuple[Template, ...]
    level_is_preference: bool = False
    """A high level may drop to low. Otherwise it is legal only on a size that has variants."""
    largest_by_groups: Mapping[int, int] = {}
    """By the number of core groups in use: the largest slice that still fits."""

    def templates_for(self, request: VnpuRequest) -> list[Template]:
        """The templates that satisfy the request, best first."""
        variants = sum(each.cores == request.cores for each in self.templates)
        if request.level != "low" and not self.level_is_preference and variants < 2:
            return []
        fitting = (t for t in self.templates if (t.cores, t.dvpp) == (request.cores, request.dvpp))
        allowed = [each for each in fitting if request.level == "high" or not each.high]
        return sorted(allowed, key=lambda each: not each.high)


MODELS = (
    Model(
        Family.ASCEND_310P,
        ".*",
        cores=(8, 10),
        cpus=7,
        level_is_preference=True,
        largest_by_groups={3: 2, 4: 1},
        templates=(
            Template("vir01", 1, 1),
            Template("vir02_1c", 2, 1),
            Template("vir02", 2, 2, high=True),
            Template("vir04_3c", 4, 3),
            Template("vir04", 4, 4, high=True),
            Template("vir04_3c_ndvpp", 4, 3, NO_DVPP),
            Template("vir04_4c_dvpp", 4, 4, ALL_DVPP),
        ),
    ),
    Model(
        Family.ASCEND_910,
        "910B1|910B2C?|Ascend910A3-24",
        cores=(24, 25),
        cpus=6,
        templates=(Template("vir06_1c_16g", 6, 1), Template("vir12_3c_32g", 12, 3)),
    ),
    Model(
        Family.ASCEND_910,
        "910B3|910B4-1|Ascend910A3-20",
        cores=(20,),
        cpus=6,
        templates=(Template("vir05_1c_16g", 5, 1), Template("vir10_3c_32g", 10, 3)),
    ),
    Model(
        Family.ASCEND_910,
        "910B4",
        cores=(20,),
        cpus=6,
        templates=(
            Template("vir05_1c_8g", 5, 1),
            Template("vir10_3c_16g", 10, 3),
            Template("vir10_3c_16g_nm", 10, 3, NO_DVPP),
            Template("vir10_4c_16g_m", 10, 4, ALL_DVPP),
        ),
    ),
)
TEMPLATES = {template.name: template for model in MODELS for template in model.templates}


class Slice(NamedTuple):
    """A vNPU that is on a chip, or is about to be cut from it."""

    template: Template
    cut: bool = False
    """The device plugin has created it, and recorded that on the pod."""
    group: str | None = None


def model_of(family: Family | None, labels: Mapping[str, str]) -> tuple[Model, int] | None:
    """A node's model of chip, and the AI cores of each."""
    server_type = labels.get(names.SERVER_TYPE, "").removesuffix("-dual")
    cores = server_type.partition("-")[2]
    if not (cores.isdigit() and int(cores)):
        return None
    known_as = (labels.get(names.CHIP_NAME, ""), server_type)
    for model in MODELS:
        if model.family is family and any(re.fullmatch(model.pattern, each) for each in known_as):
            return model, int(cores)
    return None
