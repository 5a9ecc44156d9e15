"""ClusterD's view of every node, and whether ClusterD is still keeping it up."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from piton.api import health as wire
from piton.api import names
from piton.api.base import ObjectMeta
from piton.model import reports
from piton.model.reports import Devices, Report, UnreadableError, Verdict, reading
from piton.model.store import Store

# Longer than the 60 s for which ClusterD may hide a fault that a job is recovering from.
CATCH_UP_SECONDS = 90
# A device plugin with nothing new to say reports this often.
_REPORT_PERIOD_SECONDS = 300
DEVICES, NODES, SWITCHES = "cluster-info-device-", "cluster-info-node-", "cluster-info-switch-"
_ENTRY_PREFIXES = (names.DEVICE_INFO_PREFIX, names.NODE_INFO_PREFIX, "mindx-dl-switchinfo-")


def _devices(raw: object) -> Devices:
    entry = wire.DeviceInfo.model_validate(raw)
    return reports.devices_of(entry.device_list, entry.super_pod_id, {})


_READERS: dict[str, Callable[[object], Devices | Verdict]] = {
    DEVICES: _devices,
    NODES: lambda raw: reports.node_verdict(wire.NodeInfo.model_validate(raw)),
    SWITCHES: lambda raw: reports.switch_verdict(wire.SwitchInfoCfg.model_validate(raw)),
}


@dataclass(frozen=True)
class Shard:
    """One of ClusterD's ConfigMaps."""

    meta: ObjectMeta
    written_at: float
    entries: Mapping[str, Devices | Verdict | str] = field(default_factory=dict)
    """By node. Text says why the entry is unreadable."""


class Relayed(NamedTuple):
    """What ClusterD says of one node, in the form of the reports that it relays."""

    plugin: Report | None
    noded: Report | None


class _Lag(NamedTuple):
    since: float
    latest_version: int
    latest_at: float


def subject_of(name: str) -> str:
    return next((prefix for prefix in _READERS if name.startswith(prefix)), "")


def read_shard(meta: ObjectMeta, data: Mapping[str, str], written_at: float) -> Shard:
    try:
        parsed = json.loads(data.get(meta.name) or "{}")
    except (ValueError, RecursionError):
        parsed = None
    # Nodes that ClusterD says nothing readable about are judged by their own reports.
    listed = parsed.items() if isinstance(parsed, dict) else ()
    entries: dict[str, Devices | Verdict | str] = {}
    for key, raw in listed:
        node = next(
            (key.removeprefix(each) for each in _ENTRY_PREFIXES if key.startswith(each)), key
        )
        try:
            with reading(key):
                entries[node] = _READERS[subject_of(meta.name)](raw)
        except UnreadableError as error:
            entries[node] = str(error)
    return Shard(meta, written_at, entries)


class ClusterD(Store[Shard]):
    """It has no heartbeat, and an unchanged republish makes no event. So it counts as alive while
    its ConfigMaps exist and keep up with the nodes' own."""

    def __init__(self) -> None:
        super().__init__()
        self._lags: dict[str, _Lag] = {}
        self._behind_since: float | None = None

    def alive(self, now: float) -> bool:
        return len(self) > 0 and now < (self._behind_since or now) + CATCH_UP_SECONDS

    def report_changed(self, node: str, report: Report) -> None:
        version, written_at = report.meta.resource_version, report.written_at
        discarded = report.unreadable or report.wrong_check_code
        if not discarded and all(shard.meta.resource_version < version for shard in self):
            since = self._lags[node].since if node in self._lags else written_at
            self._lags[node] = _Lag(since, version, written_at)
            self._behind_since = min(since, self._behind_since or since)

    def backdate_lag(self) -> None:
        """For a single look, which has only each node's last report, not the first it missed."""
        if self._behind_since and len(self):
            first_missed = max(shard.written_at for shard in self) + _REPORT_PERIOD_SECONDS
            self._behind_since = min(self._behind_since, first_missed)

    def wrote(self, shard: Shard) -> set[str]:
        """Return the nodes that it has now caught up with."""
        lags, version = self._lags, shard.meta.resource_version
        self._lags = {
            node: lag._replace(since=max(lag.since, min(lag.latest_at, shard.written_at)))
            for node, lag in lags.items()
            if lag.latest_version > version
        }
        self._behind_since = min((lag.since for lag in self._lags.values()), default=None)
        return lags.keys() - self._lags.keys()

    def relayed(self, node: str) -> Relayed:
        plugin, noded, switch = (self._report(node, each) for each in (DEVICES, NODES, SWITCHES))
        if plugin and switch:
            devices = replace(plugin.devices, switch=switch.verdict)
            plugin = replace(
                plugin, devices=devices, unreadable=plugin.unreadable or switch.unreadable
            )
        return Relayed(plugin, noded)

    def _report(self, node: str, subject: str) -> Report | None:
        # A node that moves between shards is in both for a moment. The later write wins.
        shards = (
            each for each in self if node in each.entries and each.meta.name.startswith(subject)
        )
        shard = max(shards, key=lambda each: each.meta.resource_version, default=None)
        if not shard:
            return None
        report, entry = Report(shard.meta, shard.written_at), shard.entries[node]
        if isinstance(entry, str):
            return replace(report, unreadable=entry)
        if isinstance(entry, Devices):
            return replace(report, devices=entry)
        return replace(report, verdict=entry)
