"""The switches as one job sees them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from piton.placement.network.uplinks import Uplink


class Port(NamedTuple):
    switch: str
    slice: int
    node: str


class Site(NamedTuple):
    free: Mapping[str, list[Port]]
    """By switch, best node first."""
    uplinks: Mapping[str, Uplink]
    width: int
    """Nodes under one switch."""
    most_shared: int
    relaxed: bool
    """The job would rather share an uplink than wait."""

    def roomiest_first(self, switches: Iterable[str]) -> list[str]:
        return sorted(switches, key=lambda switch: -len(self.free[switch]))

    def ports_of(self, switches: Iterable[str]) -> list[Port]:
        return [port for switch in switches for port in self.free.get(switch, ())]
