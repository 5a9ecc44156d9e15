"""What a node's record and its last pair check mean for new pods."""

from collections.abc import Iterable
from dataclasses import replace

from piton.api.node_check import CheckResult, Verdict
from piton.api.node_record import Entry
from piton.api.settings import Settings
from piton.cluster.health.assessment import Fault, Health
from piton.cluster.objects.node import Node

OUT = "out after a failed check"


def counted(entries: Iterable[Entry], node: Node, settings: Settings, now: float) -> list[Entry]:
    """The entries that are worth points now."""
    since = max(now - settings.suspect_window_seconds, node.check.cleared_at)
    return [each for each in entries if each.share and each.time > since]


def points(entries: Iterable[Entry], node: Node, settings: Settings, now: float) -> float:
    # Three shares of a third make one point.
    return round(sum(each.share for each in counted(entries, node, settings, now)), 2)


def is_suspect(entries: Iterable[Entry], node: Node, settings: Settings, now: float) -> bool:
    return 0 < settings.suspect_points <= points(entries, node, settings, now)


def was_acquitted(node: Node, settings: Settings, now: float) -> bool:
    """If so, a pass does not clear it again: it stays a suspect, for a person to look at."""
    return node.check.acquitted_at > now - settings.suspect_window_seconds


def is_out(node: Node) -> bool:
    return node.check.verdict is Verdict.FAILED


def has_rebooted(node: Node) -> bool:
    return bool(node.check.boot_id and node.boot_id and node.check.boot_id != node.boot_id)


def awaits_check(node: Node, settings: Settings) -> bool:
    """The node has returned, and is closed to jobs until it has been checked."""
    return bool(settings.node_check_template and (node.check.due or has_rebooted(node)))


def has_valid_pass(node: Node, settings: Settings, now: float) -> bool:
    result = node.check
    is_recent = now < result.time + settings.node_check_valid_hours * 3600
    is_spoiled = awaits_check(node, settings) or any(e.time > result.time for e in node.record)
    return result.verdict is Verdict.PASSED and is_recent and not is_spoiled


def released(node: Node, now: float, *, checks_again: bool) -> CheckResult:
    """After `piton release`: its points are forgotten, and it is no longer out."""
    result = node.check.changed(cleared_at=now, acquitted_at=0)
    if is_out(node):
        result = result.changed(verdict=None, partners=(), message="", due="a release")
    # A repair often ends with a reboot, which would call for a check of its own.
    return result if checks_again else result.changed(due="", due_since=None, boot_id=node.boot_id)


def with_standing(health: Health, node: Node, settings: Settings, now: float) -> Health:
    if node.record and is_suspect(node.record, node, settings, now):
        health = replace(health, is_suspect=True)
    if is_out(node) and (not health.closed or health.blind):
        fault = Fault(node.name, OUT, detail=f"until: piton release {node.name}")
        health = replace(health, closed=fault, blind=False)
    return health
