"""Kubernetes Events."""

import hashlib
from collections.abc import Iterator

from piton.api.base import Key, ObjectMeta, OwnerReference, format_time
from piton.api.gang import GangStatus, Notice, Phase
from piton.api.reasons import Reason
from piton.api.resources import EVENT, POD_GROUP, Resource
from piton.cluster.actions import Create, manifest
from piton.queueing.admission import unreadable_group
from piton.recovery.stalls import stall_warning
from piton.status.conditions import WARNING
from piton.status.job_status import PASSING_REASONS, account_of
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
    """Named after what it says and its occasion, so that saying it twice makes one Event.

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


def owner_as_subject(owner: OwnerReference, namespace: str) -> tuple[Resource, ObjectMeta]:
    """For an Event on an object that we know only by reference."""
    group, _, version = owner.api_version.rpartition("/")
    about = ObjectMeta(name=owner.name, namespace=namespace, uid=owner.uid)
    return Resource(group, version, owner.kind, ""), about


def warnings(gang: GangInfo, now: float) -> tuple[Notice, ...]:
    status, advice = gang.status, " ".join(gang.external.advice if gang.external else ())
    # We overwrite the evidence, so the warning is kept.
    rival = next(
        (each for each in status.warnings if each.reason == Reason.COMPETING_SCHEDULER), None
    )
    for writer, at in gang.group.other_writers if status.arrived_at and not rival else ():
        # The API server notes who wrote in whole seconds.
        if at >= int(status.arrived_at or 0):
            rival = Notice(
                reason=Reason.COMPETING_SCHEDULER,
                message=f"{writer} also writes the status of PodGroup {gang.key.name}. If it"
                " places pods on the same nodes, one chip can be given out twice. Stop it, or make"
                " sure that each scheduler has its own name and its own nodes.",
            )
    # One that has not started gives this as the reason for its wait.
    unreadable = None if status.is_unplaced else unreadable_group(gang)
    ignored = Notice(reason=Reason.SETTING_IGNORED, message=advice) if advice else None
    return tuple(filter(None, (rival, ignored, unreadable, stall_warning(gang, now))))


def announcements(before: GangStatus, gang: GangInfo, now: float) -> Iterator[Create]:
    """On the PodGroup, and on the object that people know the job by."""
    status, group = gang.status, gang.group.meta
    owner = gang.external.owner if gang.external else group.controller
    news = [(WARNING, each) for each in status.warnings if each not in before.warnings]
    news += _story(before, status) if gang.external else ()
    subjects = [(POD_GROUP, group)]
    if news and owner and owner.uid != group.uid:
        subjects.append(owner_as_subject(owner, group.namespace))
    for number, (kind, notice) in enumerate(news):
        occasion, order = (
            (group.uid, before.attempt, before.since),
            f"{status.attempt:04x}{number:x}",
        )
        for subject in subjects:
            yield event(*subject, kind, notice, occasion=occasion, now=now, order=order)


def _story(before: GangStatus, status: GangStatus) -> Iterator[tuple[str, Notice]]:
    told = {(each.number, each.action) for each in before.incidents}
    for incident in status.incidents[-1:]:
        if (incident.number, incident.action) not in told:
            yield WARNING, Notice(reason=incident.cause, message=account_of(incident))
    if status.unhandled_fault and status.unhandled_fault != before.unhandled_fault:
        yield WARNING, status.unhandled_fault
    if status.reason != before.reason and status.reason not in ("", *PASSING_REASONS):
        is_good = status.reason == Reason.GANG_SCHEDULED or status.phase is Phase.SUCCEEDED
        yield "Normal" if is_good else WARNING, Notice(reason=status.reason, message=status.message)
    if status.backlog and status.backlog.reason not in (before.wait_reason, *PASSING_REASONS):
        yield WARNING, status.backlog
