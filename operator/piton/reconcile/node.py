"""What is written about one node: warnings on its health data, its quarantine and its record."""

import json
from collections.abc import Iterator

from piton.api import names
from piton.api.gang import Notice
from piton.api.reasons import Reason
from piton.api.resources import NODE
from piton.cluster.actions import Action, Create, Patch, Plan, staged
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.health import quarantine
from piton.cluster.objects.node import Node
from piton.reconcile.node_record import annotate, reconcile_record
from piton.status.events import event


def node_warnings(cache: ClusterCache, name: str, now: float) -> dict[Notice, Create]:
    """What is wrong with a node's health data, each with the Event that says so."""
    node = cache.nodes.named(name)
    if not node:
        return {}
    versions = [report.meta.resource_version for report in cache.reports_of(name) if report]
    return {
        notice: event(NODE, node.meta, "Warning", notice, occasion=versions, now=now)
        for notice in _data_problems(cache, node, now)
    }


def reconcile_node(cache: ClusterCache, name: str, now: float) -> Plan:
    """One write to the Node at a time. Each wakes it for the next."""
    counts = count_faults(cache, name, now)
    return Plan(staged(counts)) if counts else reconcile_record(cache, name, now)


def count_faults(cache: ClusterCache, name: str, now: float) -> list[Action]:
    node, (report, _) = cache.nodes.named(name), cache.reports_of(name)
    if not node or not report or report.unreadable or not cache.quarantines(now):
        return []
    if not cache.is_ours(node):
        return []
    # A chip has not failed if it was taken out by hand, is reset with its ring, or its job hangs.
    devices = report.devices
    blameless = devices.isolated_by_hand | devices.bystanders | devices.only_idle
    faulty = (devices.unhealthy - blameless) & node.inventory.keys()
    settings = cache.settings
    counts = quarantine.fault_counts(node, frozenset(faulty), now, settings)
    if counts == quarantine.stored(node) or node.quarantine_problem:
        return []
    if not (new := sorted(counts.quarantined - node.quarantined)):
        return [write_fault_counts(node, counts)]
    notice = Notice(
        reason=Reason.CHIP_QUARANTINED,
        message=f"{node.family.chips(new)} turned faulty {settings.quarantine_faults} times in"
        f" {settings.quarantine_window_hours} h. It gets no new pod until you run:"
        f" piton release {name}",
    )
    warning = event(NODE, node.meta, "Warning", notice, occasion=node.fault_history, now=now)
    return [write_fault_counts(node, counts), warning]


def write_fault_counts(node: Node, counts: quarantine.FaultCounts) -> Patch:
    history = {node.family.chip(chip): record.to_wire() for chip, record in counts.history.items()}
    by_reason: dict[str, list[str]] = {}
    for chip, reason in sorted(counts.reasons.items()):
        by_reason.setdefault(reason, []).append(str(chip))
    reasons = "\n".join(f"{','.join(chips)}: {reason}" for reason, chips in by_reason.items())
    annotations = {
        names.QUARANTINE: node.family.chips(sorted(counts.quarantined)) or None,
        names.QUARANTINE_REASONS: reasons or None,
        names.FAULT_HISTORY: json.dumps(history, separators=(",", ":")) if history else None,
    }
    return annotate(node, annotations)


def _data_problems(cache: ClusterCache, node: Node, now: float) -> Iterator[Notice]:
    name = node.name
    for kind in cache.conditions.ignored_on(node):
        message = (
            f"Condition {kind} is True on most NPU nodes, so its source is the likelier fault."
            " No job is moved for it, and the node is used last."
        )
        yield Notice(reason=Reason.NODE_CONDITION_IGNORED, message=message)
    for report in filter(None, (*cache.reports_of(name), *(cache.relayed(name, now) or ()))):
        subject = f"ConfigMap {report.meta.key}"
        if report.unreadable:
            yield Notice(
                reason=Reason.HEALTH_DATA_UNREADABLE,
                message=f"{subject} is unreadable: {report.unreadable}. The node takes no new"
                " pods until it is rewritten. Running pods are left alone.",
            )
        if report.wrong_check_code:
            message = f"{subject} has a wrong CheckCode. Its data still counts."
            yield Notice(reason=Reason.HEALTH_CHECK_CODE_WRONG, message=message)
