"""The ConfigMaps in which MindCluster's tools look up restarts, faults and shared switches."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from datetime import UTC, datetime

from piton.api import names
from piton.api.base import Json, Key
from piton.api.causes import CAUSES, upstream_name
from piton.api.gang import GangStatus, Incident, Remedy
from piton.api.reasons import Reason
from piton.api.resources import CONFIG_MAP
from piton.cluster.actions import Create, Patch, Plan, as_seen, manifest, staged
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.health.assessment import ISOLATED, Fault
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.network.uplinks import position_of, uplinks
from piton.workloads import adoption
from piton.workloads.external.gangs import external_gang
from piton.workloads.options import Options

_RECORDS_PER_JOB = 10
_MOST_BYTES = 950 * 1024
# The device plugin writes a fault's level under all three.
_LEVEL_FIELDS = ("fault_level", "fault_handling", "large_model_fault_level")


def reconcile_records(cache: ClusterCache, faulty_nodes: Iterable[str], now: float) -> Plan:
    nodes = filter(None, map(cache.nodes.named, sorted(faulty_nodes)))
    summary = {
        adoption.RETRIES[1]: _text(dict(_remaining_retries(cache, now))),
        "fault-node": _text(_fault_nodes(cache, nodes, now)),
    }
    with closing(Snapshot(cache, now)) as snapshot:
        sharing = _switch_sharing(snapshot)
    maps = {
        names.RESCHEDULE_REASONS: {adoption.RESTARTS[1]: _reschedule_records(cache)},
        names.FAULT_SUMMARY: summary,
        names.SWITCH_SHARING: {"global-tor-info": _text(sharing)},
    }
    return Plan(staged(_write(cache, key, data) for key, data in maps.items()))


def _switch_sharing(snapshot: Snapshot) -> Json:
    """Which jobs are under each switch, for the network controller of NSLB 2.0."""
    cache = snapshot.cache
    crossed = uplinks(snapshot, None) if snapshot.settings.nslb_version == "2.0" else {}
    switches: Json = {}
    for switch, uplink in crossed.items():
        shared, health = uplink.state.value
        switches[switch] = {"IsSharedTor": int(shared), "IsHealthy": int(health), "nodes": []}
    for node in sorted(cache.nodes, key=lambda each: each.name) if crossed else ():
        pods = (pod for pod in cache.pods.on_node(node.name) if pod.occupies_node and pod.chips)
        jobs = sorted({owner.name for pod in pods if (owner := pod.meta.controller)})
        if jobs and (at := position_of(snapshot, node.name)) and at.switch in switches:
            entry = {"NodeIp": node.address, "NodeName": node.name, "JobName": jobs}
            switches[at.switch]["nodes"].append(entry)
    return switches


def fault_node(cache: ClusterCache, node: Node, now: float) -> Json | None:
    health = cache.health(node, now)
    unlinked = {chip: fault for chip, fault in health.unlinked_chips.items() if fault.code}
    if health.broken or (node.has_npus and not node.ready):
        state = "NodeUnhealthy"
    elif health.faulty_chips or unlinked:
        state = "CardUnhealthy" if health.faulty_chips else Reason.CARD_NETWORK_UNHEALTHY
    else:
        return None
    by_type = {"CardUnhealthy": health.faulty_chips, Reason.CARD_NETWORK_UNHEALTHY: unlinked}
    return {
        "FaultDeviceList": [
            {"fault_type": kind, "npu_name": node.family.chip(chip), "fault_code": fault.code}
            | dict.fromkeys(_LEVEL_FIELDS, _level(fault))
            for kind, faults in by_type.items()
            for chip, fault in sorted(faults.items())
        ],
        "NodeName": node.name,
        "UnhealthyNPU": [node.family.chip(chip) for chip in sorted(health.faulty_chips)],
        "NetworkUnhealthyNPU": [node.family.chip(chip) for chip in sorted(unlinked)],
        "NodeHealthState": state,
    }


def _level(fault: Fault) -> str:
    """The detail of a chip's fault is its level, unless only a list names the chip."""
    if fault.detail.isalpha():
        return fault.detail
    return "ManuallySeparateNPU" if fault.state == ISOLATED else ""


def _write(cache: ClusterCache, key: Key, data: dict[str, str]) -> Create | Patch | None:
    """Where the namespace does not exist, neither do the tools."""
    stored = cache.shared_config_maps.get(key)
    if stored and not data.items() <= stored.data.items():
        return Patch(CONFIG_MAP, key, {"metadata": as_seen(stored.meta), "data": data})
    if not stored and any(data.values()) and cache.namespaces.named(key.namespace):
        return Create(CONFIG_MAP, key, manifest(CONFIG_MAP, key, data=data))
    return None


def _text(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True) if value else ""


def _fault_nodes(cache: ClusterCache, nodes: Iterable[Node], now: float) -> list[Json]:
    stored = cache.shared_config_maps.get(names.FAULT_SUMMARY)
    try:
        known = json.loads(stored.data["fault-node"]) if stored else []
        times = {_text(each | {"UpdateTime": 0}): each["UpdateTime"] for each in known}
    except (ValueError, KeyError, TypeError, RecursionError):
        times = {}
    # An entry keeps its time for as long as it stays the same, or each look would be a write.
    entries = filter(None, (fault_node(cache, node, now) for node in nodes))
    return [e | {"UpdateTime": times.get(_text(e | {"UpdateTime": 0}), int(now))} for e in entries]


def _remaining_retries(cache: ClusterCache, now: float) -> Iterator[tuple[str, Json]]:
    recorded = adoption.recorded(cache, *adoption.RETRIES)
    for key in _not_taken_over(cache, recorded):
        yield str(key), recorded[str(key)]
    for group in (g for g in cache.groups if not g.job or names.FAULT_RETRY_TIMES in g.meta.labels):
        meta, gang = group.meta, cache.gangs.get(group.meta.key)
        if gang and gang.status.workload and (external := external_gang(cache, group, now)):
            # An external workload's labels may be on its pods alone.
            options = external.options
        elif names.FAULT_RETRY_TIMES not in meta.labels:
            continue
        else:
            options = Options.read(meta.labels, meta.annotations, cache.settings)
        if options.reschedules and options.retry_times and gang and (owner := meta.controller):
            left = max(options.retry_times - gang.status.software_restarts, 0)
            yield str(meta.key), {"UUID": owner.uid, "Times": left}


def _not_taken_over(cache: ClusterCache, recorded: Mapping[str, Json]) -> list[Key]:
    """The PodGroups that MindCluster has an entry for, and that have no Gang yet."""
    keys = (Key(*name.partition("/")[::2]) for name, entry in recorded.items() if entry)
    return [key for key in keys if cache.groups.get(key) and not cache.gangs.get(key)]


def _reschedule_records(cache: ClusterCache) -> str:
    recorded = adoption.recorded(cache, *adoption.RESTARTS)
    jobs: Json = {}
    eventful = [g.meta.key for g in cache.gangs if g.status.incidents or g.status.adopted]
    for key in (*filter(cache.groups.get, eventful), *_not_taken_over(cache, recorded)):
        gang = cache.gangs.get(key)
        job, status = str(key), gang.status if gang else GangStatus()
        records = [_record(each) for each in reversed(status.incidents) if _is_restart(each)]
        if status.adopted or not gang:
            records += _inherited_records(recorded.get(job, {}), status.arrived_at or math.inf)
        if records:
            total = max(len(records), status.restarts)
            jobs[job] = {"JobID": job, "TotalRescheduleTimes": total, "RescheduleRecords": records}
    # Drop each job's oldest records until the text fits in a ConfigMap.
    for kept in range(_RECORDS_PER_JOB, 0, -1):
        for entry in jobs.values():
            del entry["RescheduleRecords"][kept:]
        if len(text := _text(jobs)) <= _MOST_BYTES:
            break
    return text


def _is_restart(incident: Incident) -> bool:
    is_fault = CAUSES[incident.cause].is_fault
    return is_fault and incident.action not in (Remedy.FAIL_JOB, Remedy.IN_PLACE)


def _inherited_records(entry: Json, adopted_at: float) -> Iterator[Json]:
    """The records that MindCluster wrote before Piton adopted the job."""
    records = entry.get("RescheduleRecords")
    for record in records if isinstance(records, list) else ():
        at = record.get("RescheduleTimeStamp") if isinstance(record, dict) else None
        if isinstance(at, int) and at + 1 <= adopted_at:
            yield record


def _record(incident: Incident) -> Json:
    detected = datetime.fromtimestamp(incident.detected_at, UTC)
    return {
        "LogFileFormatTime": detected.strftime("I%m%d %H:%M:%S"),
        "RescheduleTimeStamp": int(incident.detected_at),
        "ReasonOfTask": [
            {
                "RescheduleReason": upstream_name(each.cause),
                "PodName": each.pod,
                "NodeName": each.node,
                "NodeRankIndex": str(each.rank),
            }
            for each in incident.pods
        ],
    }
