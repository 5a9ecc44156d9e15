"""What is said about an Ascend 950 job whose rank table would overflow its ConfigMap."""

from collections.abc import Iterator

from piton.api import names, paths
from piton.api.codes import Code
from piton.api.devices import MOST_TABLE_BYTES
from piton.api.paths import Remark
from piton.api.settings import Settings
from piton.api.terms import Terms
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.hardware.kinds import KINDS


def reads_config_map(terms: Terms, settings: Settings) -> bool:
    return terms.table_mounted and not (terms.table_volume and settings.rank_table_directory)


def describe_overflow(chips: int, bytes_per_chip: int) -> str:
    return (
        f"The rank table of {chips} chips takes about {chips * bytes_per_chip / 2**20:.2f} MiB, and"
        f" the ConfigMap that the pods mount holds 1 MiB: some {MOST_TABLE_BYTES // bytes_per_chip}"
        f" chips. Set rankTableDirectory, and mount that as volume {names.RANK_TABLE_VOLUME}"
        " instead, or ask for fewer chips."
    )


def overflow_warnings(terms: Terms, settings: Settings) -> Iterator[Remark]:
    """By the usual size of a chip's entry. In a cluster, its own nodes decide."""
    family = BY_RESOURCE.get(terms.resource)
    kinds = (each for each in KINDS if each.family is family and terms.kind in (None, each.name))
    per_chip = max((each.table_bytes for each in kinds), default=0)
    chips = terms.replicas if terms.shares_chips else int(terms.units)
    if chips * per_chip > MOST_TABLE_BYTES and reads_config_map(terms, settings):
        yield Remark(paths.ROLES, describe_overflow(chips, per_chip), Code.RANK_TABLE_OVERFLOW)
