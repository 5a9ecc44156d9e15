"""Chores that belong to no job."""

from collections.abc import Iterator

from piton.api import names
from piton.api.base import Key
from piton.api.gang import Notice
from piton.api.resources import NODE, QUEUE
from piton.decide.events import event
from piton.model.actions import Create, Plan, manifest, staged
from piton.model.view import View


def plan_default_queue(view: View) -> Plan:
    key = Key("", names.DEFAULT_QUEUE)
    if view.queues.get(key):
        return Plan()
    body = manifest(QUEUE, key, spec={"weight": 1, "reclaimable": True})
    return Plan(staged([Create(QUEUE, key, body)]))


def node_warnings(view: View, name: str, now: float) -> dict[Notice, Create]:
    """What is wrong with a node's health data, each with the Event that says so."""
    node = view.nodes.named(name)
    if not node:
        return {}
    versions = [report.meta.resource_version for report in view.reports_of(name) if report]
    return {
        notice: event(
            NODE, node.meta, "Warning", notice.reason, notice.message, occasion=versions, now=now
        )
        for notice in _data_problems(view, name)
    }


def _data_problems(view: View, name: str) -> Iterator[Notice]:
    for report in filter(None, view.reports_of(name)):
        subject = f"ConfigMap {report.meta.key}"
        if report.unreadable:
            yield Notice(
                reason="HealthDataUnreadable",
                message=f"{subject} is unreadable: {report.unreadable}. The node takes no new"
                " pods until it is rewritten. Running pods are left alone.",
            )
        if report.wrong_check_code:
            message = f"{subject} has a wrong CheckCode. Its data still counts."
            yield Notice(reason="HealthCheckCodeWrong", message=message)
