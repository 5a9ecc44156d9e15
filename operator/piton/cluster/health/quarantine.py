"""Quarantines a chip that keeps turning faulty, or that an administrator takes out."""

from collections.abc import Collection, Mapping, Set
from typing import NamedTuple

from piton.api.devices import FaultRecord
from piton.api.settings import Settings
from piton.cluster.objects.node import Node


class FaultCounts(NamedTuple):
    history: dict[int, FaultRecord]
    quarantined: frozenset[int]
    reasons: Mapping[int, str]


def stored(node: Node) -> FaultCounts:
    return FaultCounts(dict(node.fault_history), node.quarantined, node.quarantine_reasons)


def fault_counts(node: Node, faulty: Set[int], now: float, settings: Settings) -> FaultCounts:
    """Count a fault when a chip turns faulty. The history says which were faulty last time."""
    history, quarantined = dict(node.fault_history), set(node.quarantined)
    horizon = now - settings.quarantine_window_hours * 3600
    for chip in faulty | history.keys():
        record = history.get(chip, FaultRecord())
        if record.faulty == (chip in faulty):
            continue
        times = [time for time in record.times if time > horizon]
        if chip in faulty and chip not in quarantined:
            times.append(int(now))
        if len(times) >= settings.quarantine_faults:
            quarantined.add(chip)
            times = []
        history[chip] = FaultRecord(faulty=chip in faulty, times=tuple(times))
    return FaultCounts(_worth_keeping(history), frozenset(quarantined), node.quarantine_reasons)


def taken_out(node: Node, chips: Collection[int], reason: str) -> FaultCounts:
    reasons = {**node.quarantine_reasons, **dict.fromkeys(chips, reason)}
    return FaultCounts(dict(node.fault_history), node.quarantined.union(chips), reasons)


def released(node: Node, chips: Collection[int]) -> FaultCounts:
    """Take the chips out of quarantine, and forget their earlier faults."""
    history = {
        chip: FaultRecord(faulty=record.faulty) if chip in chips else record
        for chip, record in node.fault_history.items()
    }
    left = node.quarantined.difference(chips)
    reasons = {chip: text for chip, text in node.quarantine_reasons.items() if chip in left}
    return FaultCounts(_worth_keeping(history), left, reasons)


def _worth_keeping(history: dict[int, FaultRecord]) -> dict[int, FaultRecord]:
    return {chip: record for chip, record in sorted(history.items()) if record != FaultRecord()}
