"""How far ClusterD is behind the nodes' own reports, judged by their content."""

import math
from collections.abc import Set
from typing import NamedTuple

from piton.model.reports import Report

# ClusterD closes a chip at these levels by its own rules.
_ITS_OWN_LEVELS = ("ManuallySeparateNPU", "PreSeparateNPU")
_FREE = "free"


class Item(NamedTuple):
    """Something that ClusterD passes on. Ports are left out: it may hide their faults for 180 s."""

    state: str
    chip: int | None = None


class Written(NamedTuple):
    version: int
    at: float


def device_differences(own: Report, relayed: Report | None, public: Set[int]) -> set[Item]:
    """Less what ClusterD adds by itself. `public` are the chips that have a public fault."""
    ours = _device_items(own)
    if not relayed:
        return ours
    theirs = _device_items(relayed)
    marked = public | {f.chip for f in relayed.devices.faults if f.level in _ITS_OWN_LEVELS}
    return {
        item
        for item in ours ^ theirs
        if item.chip not in marked or (item in ours and item.state != _FREE)
    }


def node_differences(own: Report | None, relayed: Report | None) -> set[Item]:
    ours, theirs = (each.verdict.status if each else "Healthy" for each in (own, relayed))
    return set() if ours == theirs else {Item(f"node {ours}")}


def _device_items(report: Report) -> set[Item]:
    devices = report.devices
    slow = (f.chip for f in devices.faults if f.level == "SubHealthFault" and not f.network)
    return {
        Item(f"switch {devices.switch.status}"),
        *(Item(_FREE, chip) for chip in devices.free or ()),
        *(Item("unhealthy", chip) for chip in devices.unhealthy),
        *(Item("sub-healthy", chip) for chip in slow),
    }


class Lag:
    """Each difference has its own clock, and is forgotten when it ends: a fault that heals while
    ClusterD hides it causes no write at all."""

    def __init__(self) -> None:
        self._differences: dict[tuple[str, str], dict[Item, Written]] = {}
        self._answered = 0
        self._since: float | None = math.inf
        """None when it has to be worked out again."""

    @property
    def since(self) -> float:
        """When the oldest difference arose that ClusterD has written nothing after."""
        if self._since is None:
            every = (each for known in self._differences.values() for each in known.values())
            waiting = (each.at for each in every if each.version > self._answered)
            self._since = min(waiting, default=math.inf)
        return self._since

    @property
    def next_version(self) -> int:
        return self._answered + 1

    def answered(self, version: int) -> None:
        """Any write shows that ClusterD is alive, so that it means what still differs."""
        self._answered, self._since = max(self._answered, version), None

    def note(self, subject: str, node: str, items: Set[Item], written: Written) -> None:
        known = self._differences.pop((subject, node), {})
        if items:
            self._differences[subject, node] = {item: known.get(item, written) for item in items}
        if any(known[item].at == self._since for item in known.keys() - items):
            self._since = None
        elif self._since is not None and items - known.keys() and written.version > self._answered:
            self._since = min(self._since, written.at)

    def differs_after(self, subject: str, node: str, version: int) -> bool:
        known = self._differences.get((subject, node), {})
        return any(each.version > version for each in known.values())
