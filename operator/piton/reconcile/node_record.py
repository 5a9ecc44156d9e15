"""Writes a node's record, and marks a node that is to be checked when it returns."""

from collections.abc import Mapping
from functools import partial

from piton.api import names
from piton.api.gang import Notice
from piton.api.node_check import CheckResult
from piton.api.node_record import Entry, record_text
from piton.api.reasons import Reason
from piton.api.resources import NODE
from piton.cluster.actions import Create, Patch, Plan, as_seen, staged
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.node_records import node_fault, wanted_record
from piton.cluster.health import standing
from piton.cluster.objects.node import Node
from piton.cluster.wording import first_few
from piton.node_check.availability import can_be_paired
from piton.status.events import event


def reconcile_record(cache: ClusterCache, name: str, now: float) -> Plan:
    node = cache.nodes.named(name)
    if not (node and node.has_npus and cache.is_ours(node)):
        return Plan()
    lost_at = cache.liveness.lost_at(name)
    wake_at = lost_at if lost_at and now < lost_at and not cache.liveness.braking else None
    record, result = wanted_record(cache, node, now), _with_due_check(cache, node, now)
    annotations = {} if result == node.check else {names.CHECK_RESULT: result.text}
    if set(record) != set(node.record):
        annotations[names.SUSPICION] = record_text(record)
    if not annotations:
        return Plan(wake_at=wake_at)
    return Plan(staged([annotate(node, annotations)], _news(cache, node, record, now)), wake_at)


def annotate(node: Node, annotations: Mapping[str, str | None]) -> Patch:
    metadata = as_seen(node.meta) | {"annotations": annotations}
    return Patch(NODE, node.meta.key, {"metadata": metadata})


def _news(cache: ClusterCache, node: Node, record: tuple[Entry, ...], now: float) -> list[Create]:
    is_suspect = partial(standing.is_suspect, node=node, settings=cache.settings, now=now)
    if is_suspect(node.record) or not is_suspect(record):
        return []
    notice = _suspected(cache, node, record, now)
    return [event(NODE, node.meta, "Warning", notice, occasion=record[-1].time, now=now)]


def _with_due_check(cache: ClusterCache, node: Node, now: float) -> CheckResult:
    """A node is marked while its fault lasts, so that it does not open before the check."""
    result = node.check
    if not cache.settings.node_check_template or not can_be_paired(node) or standing.is_out(node):
        return result
    if node_fault(cache, node, now):
        return result.changed(due=result.due or "a node fault", due_since=None)
    if standing.has_rebooted(node):
        result = result.changed(due="a reboot", due_since=None)
    if node.cordoned:
        # Its wait for a partner would run out before the repair is over.
        result = result.changed(due_since=None)
    elif result.due and not result.due_since and not cache.health(node, now).closed:
        result = result.changed(due_since=now)
    return result.changed(boot_id=node.boot_id or result.boot_id)


def _suspected(cache: ClusterCache, node: Node, record: tuple[Entry, ...], now: float) -> Notice:
    settings, entries = cache.settings, standing.counted(record, node, cache.settings, now)
    causes = first_few(dict.fromkeys(each.job or "its slowness" for each in reversed(entries)))
    then = " and is checked when it is next idle" if settings.node_check_template else ""
    if standing.was_acquitted(node, settings, now):
        then = ", although it passed a check since it was last a suspect"
    message = (
        f"It has {standing.points(record, node, settings, now):g} points in"
        f" {settings.suspect_window_hours} h, from {causes}. It is used last{then}."
        f" See: piton nodes {node.name}"
    )
    return Notice(reason=Reason.NODE_SUSPECTED, message=message)
