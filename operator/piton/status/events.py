"""Kubernetes Events."""

import hashlib

from piton.api.base import Key, ObjectMeta, OwnerReference, format_time
from piton.api.gang import Notice
from piton.api.resources import EVENT, Resource
from piton.cluster.actions import Create, manifest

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
