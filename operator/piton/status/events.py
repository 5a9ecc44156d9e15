"""Builds Kubernetes Events, and decides which ones a change in a gang's status calls for."""

import hashlib
from collections.abc import Iterator

from piton.api.base import Key, ObjectMeta, format_time
from piton.api.gang import GangStatus, Notice, Phase
from piton.api.reasons import Reason
from piton.api.resources import EVENT, POD_GROUP, Resource
from piton.cluster.actions import Create, manifest
from piton.queueing import time_limits
from piton.queueing.admission import unreadable_group
from piton.recovery import hangs
from piton.recovery.stalls import stall_warning
from piton.status.conditions import WARNING
from piton.status.job_status import TRANSIENT_REASONS, describe_incident
from piton.workloads.gang_info import GangInfo

_LONGEST_MESSAGE = 1024
_LONGEST_NAME_STEM = 200


def event(
    resource: Resource,
    about: ObjectMeta,
    kind: str,
    notice: Notice,
    *,
    occasion: object,
    now: float,
    order: str = "",
) -> Create:
    """The name hashes the notice and its occasion, so that saying it twice makes one Event.

    kubectl shows the Events of one second by name, so `order` leads the name.
    """
    digest = hashlib.sha256(f"{about.uid} {notice} {occasion}".encode()).hexdigest()
    stem = about.name[:_LONGEST_NAME_STEM].rstrip(".-")
    key = Key(about.namespace or "default", f"{stem}.{order}{digest[:16]}")
    body = manifest(
        EVENT,
        key,
        involvedObject={
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "namespace": about.namespace,
            "name": about.name,
            "uid": about.uid,
        },
        type=kind,
        reason=notice.reason,
        message=notice.message[:_LONGEST_MESSAGE],
        source={"component": "piton"},
        firstTimestamp=format_time(now),
        lastTimestamp=format_time(now),
        count=1,
    )
    return Create(EVENT, key, body)


def warnings(gang: GangInfo, now: float) -> tuple[Notice, ...]:
    status, advice = gang.status, " ".join(gang.external.advice if gang.external else ())
    # Our own writes erase the trace of the other writer, so this warning is kept once given.
    rival = next((w for w in status.warnings if w.reason == Reason.COMPETING_SCHEDULER), None)
    for writer, at in gang.group.other_writers if status.arrived_at and not rival else ():
        # The API server notes who wrote in whole seconds.
        if at >= int(status.arrived_at or 0):
            rival = Notice(
                reason=Reason.COMPETING_SCHEDULER,
                message=f"{writer} also writes the status of PodGroup {gang.key.name}. If it"
                " places pods on the same nodes, one chip can be given out twice. Stop it, or make"
                " sure that each scheduler has its own name and its own nodes.",
            )
    # A gang that has not started already gives an unreadable PodGroup as the reason for its wait.
    unreadable = None if status.is_unplaced else unreadable_group(gang)
    ignored = Notice(reason=Reason.SETTING_IGNORED, message=advice) if advice else None
    found = rival, ignored, unreadable, stall_warning(gang, now), hangs.warning(gang, now)
    return tuple(filter(None, (*found, time_limits.warning(gang))))


def gang_events(before: GangStatus, gang: GangInfo, now: float) -> Iterator[Create]:
    """Each Event goes on the PodGroup, and on the object that people know the job by."""
    status, group = gang.status, gang.group.meta
    owner = (gang.external.known_by or gang.external.owner) if gang.external else group.controller
    news = [(WARNING, each) for each in status.warnings if each not in before.warnings]
    news += _status_news(before, status) if gang.external else ()
    subjects = [(POD_GROUP, group)]
    # Nothing checks the text of an owner reference, and an Event would repeat it.
    if news and owner and owner.uid != group.uid and (owner.kind + owner.name).isprintable():
        api_group, _, version = owner.api_version.rpartition("/")
        about = ObjectMeta(name=owner.name, namespace=group.namespace, uid=owner.uid)
        subjects.append((Resource(api_group, version, owner.kind, ""), about))
    occasion = group.uid, before.attempt, before.since
    for number, (kind, notice) in enumerate(news):
        order = f"{status.attempt:04x}{number:x}"
        for subject in subjects:
            yield event(*subject, kind, notice, occasion=occasion, now=now, order=order)


def _status_news(before: GangStatus, status: GangStatus) -> Iterator[tuple[str, Notice]]:
    known = {(each.number, each.action, each.cause) for each in before.incidents}
    if (last := status.last_incident) and (last.number, last.action, last.cause) not in known:
        yield WARNING, Notice(reason=last.cause, message=describe_incident(last))
    if status.unhandled_fault and status.unhandled_fault != before.unhandled_fault:
        yield WARNING, status.unhandled_fault
    if status.reason != before.reason and status.reason not in ("", *TRANSIENT_REASONS):
        is_good = status.reason == Reason.GANG_SCHEDULED or status.phase is Phase.SUCCEEDED
        yield "Normal" if is_good else WARNING, Notice(reason=status.reason, message=status.message)
    if status.backlog and status.backlog.reason not in (before.wait_reason, *TRANSIENT_REASONS):
        yield WARNING, status.backlog
