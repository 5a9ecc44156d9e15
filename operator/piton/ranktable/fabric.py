"""Version 2.0 of the rank table, for Ascend 950: each chip's addresses in the fabric."""

from collections.abc import Sequence

from piton.api.base import Json
from piton.api.devices import FabricRank, FabricTable, PodDevice
from piton.cluster.objects.pod import whole_number

_INSIDE_SUPER_POD = (0, 1)
_LEVEL_OF = {"ROCE": 3, "UBOE": 2, "UBG": 2}
# By the label scaleout-type, the networks between super pods that will do, best first.
SCALEOUT_NETWORKS = {"": ("ROCE", "UBOE", "UBG"), "roce": ("ROCE",), "uboe": ("UBOE", "UBG")}


def fabric_table(devices: Sequence[PodDevice], scaleout: str) -> FabricTable:
    """`devices` are in the order of their ranks. All of them use one network to scale out."""
    wanted = SCALEOUT_NETWORKS.get(scaleout, SCALEOUT_NETWORKS[""])
    present = {name for each in devices for level in each.levels or () for name in level.info}
    network = next((name for name in wanted if name in present), wanted[0] if scaleout else None)
    ranks = (
        FabricRank(
            rank_id=rank,
            local_id=whole_number(each.device_id) or 0,
            device_id=whole_number(each.device_id) or 0,
            level_list=tuple(_levels(each, network)) or None,
        )
        for rank, each in enumerate(devices)
    )
    return FabricTable(rank_list=tuple(ranks), rank_count=len(devices))


def _levels(device: PodDevice, network: str | None) -> list[Json]:
    infos = {each.level: each.info for each in device.levels or ()}
    inside = [infos[level]["UB"] for level in _INSIDE_SUPER_POD if "UB" in infos.get(level, ())]
    if not network:
        return inside
    level = _LEVEL_OF[network]
    placeholder = {
        "net_layer": level,
        "net_instance_id": "CLUSTER1",
        "net_type": "CLOS",
        "net_attr": "",
        "rank_addr_list": [],
    }
    return [*inside, infos.get(level, {}).get(network, placeholder)]
