"""The addresses of an Ascend 950 chip, level by level, as the device plugin lists them."""

import hashlib
from collections.abc import Iterable
from ipaddress import IPv4Address

from piton_sandbox.api import Json
from piton_sandbox.hardware import Form
from piton_sandbox.machine import CHIP_NETWORK, Machine

TOPOLOGY_FILES = {
    form: f"/usr/local/Ascend/driver/topo/950/atlas_{name}.json"
    for form, name in (
        (Form.CARDS, "350_1"),
        (Form.MESHES, "350_3"),
        (Form.SERVER, "850_1"),
        (Form.SUPER_POD, "850_1"),
        (Form.RACK, "950_1"),
    )
}
CLUSTER = "CLUSTER1"


def level_list(machine: Machine, chip: int) -> list[Json]:
    in_super_pod = machine.super_pod >= 0
    board = f"{machine.super_pod}_{machine.server_index}" if in_super_pod else machine.ip
    addresses, place = CHIP_NETWORK + machine.serial * 16, machine.chips.index(chip)
    has_uboe = machine.kind.form in (Form.SERVER, Form.SUPER_POD)
    levels = (
        ("UB", board, _direct_links(machine, chip)),
        ("UB", str(machine.super_pod), _uplinks(machine, chip)),
        ("UBOE", CLUSTER, [_ip(addresses + 8 + place, "1/8")] if has_uboe else []),
        # These are the host's NICs, and two chips share one.
        ("ROCE", CLUSTER, [_ip(addresses + place // 2, "d2h")]),
    )
    return [
        {
            "level": level,
            "info": {
                key: {
                    "net_layer": level,
                    "net_instance_id": instance,
                    "net_type": "CLOS" if level else "TOPO_FILE_DESC",
                    "net_attr": "",
                    "rank_addr_list": listed,
                }
            },
        }
        for level, (key, instance, listed) in enumerate(levels)
        if listed
    ]


def _direct_links(machine: Machine, chip: int) -> list[Json]:
    form = machine.kind.form
    peers = 0 if form is Form.CARDS else 3 if form is Form.MESHES else 7
    die = 0 if form is Form.MESHES or (form is Form.RACK and chip % 8 < 4) else 1
    return [_eid(machine, chip, die, [port], plane=die) for port in range(peers)]


def _uplinks(machine: Machine, chip: int) -> list[Json]:
    if machine.kind.form is Form.SUPER_POD:
        return [_eid(machine, chip, 0, range(1, 9), plane=0)]
    if machine.kind.form is not Form.RACK:
        return []
    # The two halves of a board are wired the other way round.
    die, ports = (1, (0, 1, 2, 3, 5, 6)) if chip % 8 < 4 else (0, (0, 1, 2, 3, 4, 5))
    return [_eid(machine, chip, die, ports, plane=0), _eid(machine, chip, 1 - die, (1, 2), plane=1)]


def _eid(machine: Machine, chip: int, die: int, ports: Iterable[int], *, plane: int) -> Json:
    names = [f"{die}/{port}" for port in ports]
    # A hash, so that a rank table compresses no better here than on real hardware.
    digest = hashlib.sha256(f"{machine.serial} {chip} {names}".encode()).hexdigest()
    return {"addr_type": "EID", "addr": digest[:32], "ports": names, "plane_id": str(plane)}


def _ip(address: IPv4Address, port: str) -> Json:
    return {"addr_type": "IPV4", "addr": str(address), "ports": [port], "plane_id": "CLUSTER"}
