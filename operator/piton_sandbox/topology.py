"""Where nodes stand: in a super pod and its racks, and under a top-of-rack switch."""

import asyncio
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from ipaddress import IPv4Address, ip_address
from typing import Generic, TypeVar

from piton_sandbox.api import Api, ApiError, Json
from piton_sandbox.errors import SandboxError
from piton_sandbox.hardware import MOST_RACKS, RACK_NODES, Form, Kind
from piton_sandbox.machine import Machine

CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
SWITCH_MAP = "basic-tor-node-cm"
FIRST_SWITCH = IPv4Address("10.9.0.1")
Domain = TypeVar("Domain", int, str)


class Positions(Generic[Domain]):
    """A node keeps its position for life, and the next to come fills the gap that it leaves."""

    def __init__(self) -> None:
        self.occupants: dict[Domain, dict[int, Machine]] = {}
        self._held: dict[Machine, tuple[Domain, int]] = {}

    def take(self, domain: Domain, machine: Machine, among: Iterable[int] | None = None) -> int:
        occupants = self.occupants.setdefault(domain, {})
        position = next(n for n in among or itertools.count() if n not in occupants)
        occupants[position] = machine
        self._held[machine] = (domain, position)
        return position

    def release(self, machine: Machine) -> bool:
        """Whether it held one."""
        if held := self._held.pop(machine, None):
            del self.occupants[held[0]][held[1]]
        return held is not None


class Topology:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._super_pods = Positions[int]()
        self._switches = Positions[str]()
        self._switches_changed = False
        self._writing = asyncio.Lock()

    def check_room(self, count: int, kind: Kind, super_pod: int | None, rack: int | None) -> None:
        if indexes := _server_indexes(kind, rack):
            taken = self._super_pods.occupants.get(super_pod or 0, {})
            if count > (room := len(set(indexes) - taken.keys())):
                where = "Super pod" if rack is None else f"Rack {rack} of super pod"
                raise SandboxError(
                    f"{where} {super_pod or 0} has room for {room} more nodes, not {count}."
                )

    def place(
        self, machine: Machine, super_pod: int | None, switch: str | None, rack: int | None = None
    ) -> None:
        if machine.kind.form in (Form.SUPER_POD, Form.RACK):
            super_pod = super_pod or 0
        if super_pod is not None:
            machine.super_pod = super_pod
            among = _server_indexes(machine.kind, rack)
            machine.server_index = self._super_pods.take(super_pod, machine, among)
        if switch is not None:
            self._switches.take(switch, machine)
            self._switches_changed = True

    def release(self, machine: Machine) -> None:
        self._super_pods.release(machine)
        self._switches_changed |= self._switches.release(machine)

    async def publish(self) -> None:
        async with self._writing:
            if not self._switches_changed:
                return
            self._switches_changed = False
            data = {"tor_info": json.dumps(tor_info(self._switches.occupants))}
            try:
                # A patch, because `tor_level` is the administrator's.
                await self._api.patch(f"{CONFIG_MAPS}/{SWITCH_MAP}", {"data": data})
            except ApiError as error:
                if error.status != 404:
                    raise
                await self._api.create(
                    CONFIG_MAPS, {"metadata": {"name": SWITCH_MAP}, "data": data}
                )

    async def clear(self) -> None:
        self._super_pods, self._switches = Positions[int](), Positions[str]()
        self._switches_changed = False
        async with self._writing:
            await self._api.discard(f"{CONFIG_MAPS}/{SWITCH_MAP}")


def _server_indexes(kind: Kind, rack: int | None) -> range | None:
    """Those that a node may take, if they are limited. A rack is eight in a row."""
    if kind.form is not Form.RACK:
        return None
    first, last = (0, MOST_RACKS - 1) if rack is None else (rack, rack)
    return range(first * RACK_NODES, (last + 1) * RACK_NODES)


def tor_info(switches: Mapping[str, Mapping[int, Machine]]) -> Json:
    return {
        "version": "1.0",
        # Gaps count, or a position could lie beyond the number of nodes per switch.
        "tor_count": max((max(nodes) + 1 for nodes in switches.values() if nodes), default=0),
        "server_list": [
            {
                "tor_id": number,
                "tor_ip": address,
                "server": [
                    {"server_ip": node.ip, "npu_count": node.kind.chips, "slice_id": position}
                    for position, node in sorted(nodes.items())
                ],
            }
            for number, (address, nodes) in enumerate(switches.items())
            if nodes
        ],
    }


def check_place(super_pod: int | None, switch: str | None) -> None:
    if super_pod is not None and not 0 <= super_pod < 2**31:
        raise SandboxError(f"A super pod's id is from 0 to {2**31 - 1}, not {super_pod}.")
    try:
        if switch is not None:
            ip_address(switch)
    except ValueError:
        raise SandboxError(
            f"A switch is named by its address, like {FIRST_SWITCH}, not {switch!r}."
        ) from None


def consecutive_runs(
    nodes: int, super_pod_size: int | None, switch_size: int | None
) -> Iterator[tuple[int, int | None, str | None]]:
    """How many nodes in a row share a super pod and a switch, and which those are."""

    def place(node: int) -> tuple[int | None, str | None]:
        return (
            node // super_pod_size if super_pod_size else None,
            str(FIRST_SWITCH + node // switch_size) if switch_size else None,
        )

    for (super_pod, switch), run in itertools.groupby(range(nodes), place):
        yield len(list(run)), super_pod, switch
