"""Version 2.0 of the rank table, for Ascend 950: each chip's addresses in the fabric.

It is built from pieces of text. As objects, a large job's addresses would take 100 MiB.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pydantic_core import to_json

from piton.api.devices import FabricConfiguration

_INSIDE_SUPER_POD = (0, 1)
_LEVEL_OF = {"ROCE": 3, "UBOE": 2, "UBG": 2}
# By the label scaleout-type, the networks between super pods that will do, best first.
_NETWORKS = {"": ("ROCE", "UBOE", "UBG"), "roce": ("ROCE",), "uboe": ("UBOE", "UBG")}


class _Chip(NamedTuple):
    physical_id: int
    inside: list[bytes]
    """Its elements for the levels within its super pod."""
    scaleout: dict[str, bytes]
    """By network."""


def fabric_table(configurations: Iterable[str], scaleout: str) -> str:
    """From the pods' annotations, by rank. All chips use one network to scale out."""
    chips = [chip for text in configurations for chip in _chips_in(text)]
    wanted = _NETWORKS.get(scaleout, _NETWORKS[""])
    present = {network for chip in chips for network in chip.scaleout}
    network = next((name for name in wanted if name in present), wanted[0] if scaleout else "")
    entries = b",".join(_entry(rank, chip, network) for rank, chip in enumerate(chips))
    table = b'{"status":"completed","version":"2.0","rank_list":[%b],"rank_count":%d}'
    return (table % (entries, len(chips))).decode()


def _chips_in(configuration: str) -> Iterator[_Chip]:
    for device in FabricConfiguration.model_validate_json(configuration).devices:
        infos = {each.level: each.info for each in device.levels or ()}
        inside = (infos[level] for level in _INSIDE_SUPER_POD if "UB" in infos.get(level, ()))
        outside = (name for name, level in _LEVEL_OF.items() if name in infos.get(level, ()))
        yield _Chip(
            device.device_id,
            [to_json(info["UB"]) for info in inside],
            {name: to_json(infos[_LEVEL_OF[name]][name]) for name in outside},
        )


def _entry(rank: int, chip: _Chip, network: str) -> bytes:
    last = [chip.scaleout.get(network) or _placeholder(network)] if network else []
    levels = b',"level_list":[%b]' % b",".join(chip.inside + last) if chip.inside + last else b""
    ids = rank, chip.physical_id, chip.physical_id
    return b'{"rank_id":%d,"local_id":%d,"device_id":%d%b}' % (*ids, levels)


def _placeholder(network: str) -> bytes:
    kind = {"net_instance_id": "CLUSTER1", "net_type": "CLOS", "net_attr": ""}
    return to_json({"net_layer": _LEVEL_OF[network], **kind, "rank_addr_list": []})
