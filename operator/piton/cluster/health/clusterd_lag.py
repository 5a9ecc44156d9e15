"""How far ClusterD is behind the nodes' own reports, judged by their content."""

import math
import re
from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

from piton.api import names
from piton.cluster.health.reports import Report

# By default ClusterD may hide a fault for 60 s, while a job recovers from it in place.
_USUAL_HIDING_SECONDS, _LONGEST_HIDING_SECONDS, _MARGIN_SECONDS = 60, 86400, 30
CATCH_UP_SECONDS = _USUAL_HIDING_SECONDS + _MARGIN_SECONDS
# ClusterD closes a chip at these levels by its own rules.
_CLUSTERD_LEVELS = ("ManuallySeparateNPU", "PreSeparateNPU")
_FREE = "free"


class Item(NamedTuple):
    """One fact that ClusterD relays. Ports are left out: it may hide their faults for 180 s."""

    state: str
    chip: int | None = None
    codes: str = ""
    """The fault codes. ClusterD times each fault that it hides separately."""


class Written(NamedTuple):
    version: int
    at: float


def device_differences(own: Report, relayed: Report | None, public: Set[int]) -> set[Item]:
    """Ignores what ClusterD adds by itself. `public` are the chips that have a public fault."""
    ours = _device_items(own)
    if not relayed:
        return ours
    theirs = _device_items(relayed)
    marked = public | {f.chip for f in relayed.devices.faults if f.level in _CLUSTERD_LEVELS}
    return {
        item._replace(codes=_codes(own, item))
        for item in ours ^ theirs
        if item.chip not in marked or (item in ours and item.state != _FREE)
    }


def hiding_seconds(annotations: Mapping[str, str]) -> int:
    """The longest that a PodGroup asks ClusterD to hide a fault, as in `80E01801:300`."""
    text = " ".join(annotations.get(key, "") for key in (names.FILTER_CODE, names.FILTER_LEVEL))
    asked = map(int, re.findall(r"[:\N{FULLWIDTH COLON}]\s*([0-9]{1,9})", text))
    return max([_USUAL_HIDING_SECONDS, *(n for n in asked if n <= _LONGEST_HIDING_SECONDS)])


def node_differences(own: Report | None, relayed: Report | None) -> set[Item]:
    ours, theirs = (each.verdict.status if each else "Healthy" for each in (own, relayed))
    return set() if ours == theirs else {Item(f"node {ours}")}


def _codes(report: Report, item: Item) -> str:
    if item.chip is None:
        return report.devices.switch.code
    faults = () if item.state == _FREE else report.devices.faults
    return ",".join(sorted(f.code for f in faults if f.chip == item.chip and not f.network))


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
    """Times each difference between ClusterD and a node separately, and forgets it when it ends:
    a fault that heals while ClusterD hides it causes no write at all."""

    def __init__(self, hiding_seconds_on: Callable[[str], int]) -> None:
        self._hiding_seconds_on = hiding_seconds_on
        self._missed_deadline = False
        """A difference was overdue when it ended. Only a write shows that ClusterD is back."""
        self._differences: dict[tuple[str, str], dict[Item, Written]] = {}
        self._last_version = 0
        self._cached_oldest: float | None = math.inf
        """The cached value of `_oldest`, or None if it must be worked out again."""

    def is_overdue(self, now: float) -> bool:
        if self._missed_deadline:
            return True
        if now < self._oldest + CATCH_UP_SECONDS:
            return False
        return any(
            self._is_overdue(node, written, now)
            for (_, node), known in self._differences.items()
            for written in known.values()
        )

    def _is_overdue(self, node: str, written: Written, now: float) -> bool:
        if written.version <= self._last_version:
            return False
        return now >= written.at + self._hiding_seconds_on(node) + _MARGIN_SECONDS

    @property
    def _oldest(self) -> float:
        """When the oldest difference arose that is newer than ClusterD's last write."""
        if self._cached_oldest is None:
            every = (each for known in self._differences.values() for each in known.values())
            waiting = (each.at for each in every if each.version > self._last_version)
            self._cached_oldest = min(waiting, default=math.inf)
        return self._cached_oldest

    @property
    def next_version(self) -> int:
        return self._last_version + 1

    def note_write(self, version: int) -> None:
        """Any write shows that ClusterD is alive, so the differences that remain are intended."""
        self._missed_deadline &= version <= self._last_version
        self._last_version, self._cached_oldest = max(self._last_version, version), None

    def note(self, subject: str, node: str, items: Set[Item], written: Written) -> None:
        known = self._differences.pop((subject, node), {})
        if items:
            self._differences[subject, node] = {item: known.get(item, written) for item in items}
        ended = [known[item] for item in known.keys() - items]
        self._missed_deadline |= any(self._is_overdue(node, each, written.at) for each in ended)
        is_unanswered = written.version > self._last_version
        if any(each.at == self._cached_oldest for each in ended):
            self._cached_oldest = None
        elif self._cached_oldest is not None and items - known.keys() and is_unanswered:
            self._cached_oldest = min(self._cached_oldest, written.at)

    def differs_after(self, subject: str, node: str, version: int) -> bool:
        known = self._differences.get((subject, node), {})
        return any(each.version > version for each in known.values())
