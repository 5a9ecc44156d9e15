"""ClusterD's version of every node's reports, and whether ClusterD is still updating them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from piton.api import health as wire
from piton.api import names
from piton.api.base import ObjectMeta
from piton.cluster.hardware.chips import physical_chip
from piton.cluster.health import clusterd_lag, reports
from piton.cluster.health.clusterd_lag import CATCH_UP_SECONDS, Lag, Written
from piton.cluster.health.reports import Report, UnreadableError, reading
from piton.cluster.objects.store import Store

DEVICES, NODES, SWITCHES = "cluster-info-device-", "cluster-info-node-", "cluster-info-switch-"
_ENTRY_PREFIXES = (names.DEVICE_INFO_PREFIX, names.NODE_INFO_PREFIX, "mindx-dl-switchinfo-")
_PUBLIC = "PublicFault"


class Entry(NamedTuple):
    """What one shard says of one node."""

    report: Report
    public: frozenset[int] = frozenset()
    """The chips that have a public fault."""

    @property
    def version(self) -> int:
        return self.report.meta.resource_version


@dataclass(frozen=True)
class Shard:
    """One of ClusterD's ConfigMaps."""

    meta: ObjectMeta
    entries: Mapping[str, Entry]
    """By node."""


class Relayed(NamedTuple):
    """What ClusterD says of one node, in the form of the reports that it relays."""

    plugin: Report | None
    noded: Report | None


def subject_of(name: str) -> str:
    return next((prefix for prefix in (DEVICES, NODES, SWITCHES) if name.startswith(prefix)), "")


def read_shard(meta: ObjectMeta, data: Mapping[str, str], written_at: float) -> Shard:
    try:
        parsed = json.loads(data.get(meta.name) or "{}")
    except (ValueError, RecursionError):
        parsed = None
    # Nodes that ClusterD says nothing readable about are judged by their own reports.
    listed = parsed.items() if isinstance(parsed, dict) else ()
    entries: dict[str, Entry] = {}
    for key, raw in listed:
        prefix = next((each for each in _ENTRY_PREFIXES if key.startswith(each)), "")
        node = key.removeprefix(prefix)
        try:
            with reading(key):
                entries[node] = _read_entry(meta, written_at, raw)
        except UnreadableError as error:
            entries[node] = Entry(Report(meta, written_at, unreadable=str(error)))
    return Shard(meta, entries)


def _read_entry(meta: ObjectMeta, written_at: float, raw: object) -> Entry:
    if meta.name.startswith(DEVICES):
        info = wire.DeviceInfo.model_validate(raw)
        devices = reports.devices_of(info.device_list, info, {})
        text = info.device_list.get(f"{devices.family.resource}-Fault", "")
        listed = json.loads(text) if _PUBLIC in text else ()
        faults = map(wire.ChipFaultEntry.model_validate, listed)
        public = frozenset(physical_chip(f.npu_name) for f in faults if f.fault_type == _PUBLIC)
        return Entry(Report(meta, written_at, devices=devices), public)
    if meta.name.startswith(NODES):
        verdict = reports.node_verdict(wire.NodeInfo.model_validate(raw))
    else:
        verdict = reports.switch_verdict(wire.SwitchInfoCfg.model_validate(raw))
    return Entry(Report(meta, written_at, verdict=verdict))


class ClusterD(Store[Shard]):
    """ClusterD has no heartbeat and relays none, so on a quiet cluster it writes nothing for days.
    It counts as alive while its ConfigMaps exist and keep up with the nodes' own reports."""

    def __init__(
        self,
        reports_of: Callable[[str], tuple[Report | None, Report | None]],
        hiding_seconds_on: Callable[[str], int],
    ) -> None:
        super().__init__()
        self._reports_of = reports_of
        self._hiding_seconds_on = hiding_seconds_on
        self._lag = Lag(hiding_seconds_on)
        # Both are keyed by subject (DEVICES, NODES or SWITCHES) and node.
        self._latest: dict[tuple[str, str], Entry] = {}
        self._unlisted_since: dict[tuple[str, str], float] = {}

    def alive(self, now: float) -> bool:
        return len(self) > 0 and not self._lag.is_overdue(now)

    def is_behind(self, node: str) -> bool:
        """Whether the node's device report has changed since ClusterD last wrote its entry."""
        entry = self._latest.get((DEVICES, node))
        return bool(entry and self._lag.differs_after(DEVICES, node, entry.version))

    def relayed(self, node: str) -> Relayed:
        """Each report is given the age of the node's own, since ClusterD drops heartbeats."""
        (plugin, noded), theirs = self._reports_of(node), self._latest_reports(node)
        if not plugin and (DEVICES, node) in self._unlisted_since:
            theirs = theirs._replace(plugin=None)
        return Relayed(_as_old_as(theirs.plugin, plugin), _as_old_as(theirs.noded, noded))

    def compare(self, node: str, *, noded_deleted_at: float | None = None) -> None:
        """Record where ClusterD's version differs from the node's own reports."""
        if not len(self):
            return
        (plugin, noded), theirs = self._reports_of(node), self._latest_reports(node)
        if _can_compare(plugin, theirs.plugin):
            entry = self._latest.get((DEVICES, node))
            public = entry.public if entry else frozenset()
            items = (
                clusterd_lag.device_differences(plugin, theirs.plugin, public) if plugin else set()
            )
            self._lag.note(DEVICES, node, items, _written(plugin))
        if _can_compare(noded, theirs.noded):
            written = _written(noded)
            if noded_deleted_at is not None:
                # NodeD deletes its ConfigMap when the node has healed.
                written = Written(self._lag.next_version, noded_deleted_at)
            self._lag.note(NODES, node, clusterd_lag.node_differences(noded, theirs.noded), written)

    def shard_changed(self, old: Shard | None, new: Shard | None, now: float) -> set[str]:
        """Return the nodes whose entries changed, or that ClusterD has now caught up with."""
        changed = self._add_entries(new) if new else set()
        if old:
            subject = subject_of(old.meta.name)
            for node in old.entries.keys() - (new.entries if new else ()):
                latest = self._latest.get((subject, node))
                if not latest or latest.report.meta.name != old.meta.name:
                    continue
                # ClusterD reshuffles the nodes on each update, and writes one shard at a time.
                # NodeD's faults have one ConfigMap, which a node leaves when it heals.
                if new and subject != NODES:
                    self._unlisted_since[subject, node] = now
                else:
                    self._find_entry_again(subject, node)
                    changed.add(node)
        if not len(self):
            self._lag, self._latest, self._unlisted_since = Lag(self._hiding_seconds_on), {}, {}
        for node in changed:
            self.compare(node)
        return changed

    def drop_unlisted(self, now: float) -> set[str]:
        """Drop and return the nodes that were in no shard for longer than a reshuffle takes."""
        unlisted = self._unlisted_since.items()
        overdue = [key for key, since in unlisted if since + CATCH_UP_SECONDS <= now]
        for subject, node in overdue:
            self._find_entry_again(subject, node)
            self.compare(node)
        return {node for _, node in overdue}

    def _add_entries(self, shard: Shard) -> set[str]:
        subject, changed = subject_of(shard.meta.name), set()
        self._lag.note_write(shard.meta.resource_version)
        for node, entry in shard.entries.items():
            known = self._latest.get((subject, node))
            # A node may be in two shards for a moment. The later write wins.
            if not known or known.version < entry.version:
                if known != entry or self.is_behind(node):
                    changed.add(node)
                self._latest[subject, node] = entry
                self._unlisted_since.pop((subject, node), None)
        return changed

    def _find_entry_again(self, subject: str, node: str) -> None:
        self._unlisted_since.pop((subject, node), None)
        self._latest.pop((subject, node), None)
        shards = (each for each in self if each.meta.name.startswith(subject))
        if entries := [each.entries[node] for each in shards if node in each.entries]:
            self._latest[subject, node] = max(entries, key=lambda each: each.version)

    def _latest_reports(self, node: str) -> Relayed:
        entries = (self._latest.get((each, node)) for each in (DEVICES, NODES, SWITCHES))
        plugin, noded, switch = (each.report if each else None for each in entries)
        if plugin and switch:
            devices = replace(plugin.devices, switch=switch.verdict)
            unreadable = plugin.unreadable or switch.unreadable
            plugin = replace(plugin, devices=devices, unreadable=unreadable)
        return Relayed(plugin, noded)


def _as_old_as(relayed: Report | None, own: Report | None) -> Report | None:
    return replace(relayed, written_at=own.written_at) if relayed and own else relayed


def _can_compare(own: Report | None, relayed: Report | None) -> bool:
    """ClusterD discards a bad report, so that one is not expected to show in its shards."""
    discarded = own and (own.unreadable or own.wrong_check_code)
    return not (discarded or (relayed and relayed.unreadable))


def _written(own: Report | None) -> Written:
    return Written(own.meta.resource_version, own.written_at) if own else Written(0, 0.0)
