"""The administrator's map of each node's top-of-rack switch, and its position under it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from pydantic import ValidationError

from piton.api import names
from piton.api.base import Json, ObjectMeta, first_problem
from piton.api.network import TorInfo
from piton.cluster.objects.records import meta_of

_SINGLE_LAYER = "single_layer"


class Position(NamedTuple):
    switch: str
    slice: int


@dataclass(frozen=True)
class SwitchTopology:
    meta: ObjectMeta = field(compare=False)
    positions: Mapping[str, Position] = field(default_factory=dict)
    """By the node's address."""
    nodes_per_switch: int = 0
    single_layer: bool = False
    problem: str = ""

    @classmethod
    def parse(cls, raw: Json) -> Self:
        meta, data = meta_of(raw), raw.get("data") or {}
        level = data.get("tor_level", "double_layer").strip()
        try:
            if level not in (_SINGLE_LAYER, "double_layer"):
                raise ValueError(f"tor_level is {level[:40]!r}, not single_layer or double_layer")
            if "tor_info" not in data:
                raise ValueError("it has no key tor_info")
            info = TorInfo.model_validate_json(data["tor_info"])
            return cls(meta, _positions(info), info.tor_count, level == _SINGLE_LAYER)
        except ValidationError as error:
            problem = first_problem(error, "tor_info")
        except ValueError as error:
            problem = str(error)
        return cls(meta, problem=f"ConfigMap {names.SWITCH_MAP} is invalid: {problem}.")


def _positions(info: TorInfo) -> dict[str, Position]:
    positions: dict[str, Position] = {}
    switches: set[str] = set()
    for number, tor in enumerate(info.server_list):
        where, taken = f"tor_info.server_list[{number}]", set()
        if tor.tor_ip in switches:
            raise ValueError(f"{where} repeats tor_ip {tor.tor_ip}")
        switches.add(tor.tor_ip)
        for server in tor.server:
            if server.server_ip in positions:
                raise ValueError(f"{where} repeats server_ip {server.server_ip}")
            if server.slice_id in taken:
                raise ValueError(f"{where} repeats slice_id {server.slice_id}")
            if not 0 <= server.slice_id < info.tor_count:
                raise ValueError(
                    f"{where} has slice_id {server.slice_id}, but tor_count, which is the number"
                    f" of nodes under one switch, is {info.tor_count}"
                )
            taken.add(server.slice_id)
            positions[server.server_ip] = Position(tor.tor_ip, server.slice_id)
    return positions
