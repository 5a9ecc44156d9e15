"""kopf's handlers. Each records an event and returns; kopf itself writes nothing."""

import logging
from collections.abc import Iterator
from functools import partial
from itertools import chain, repeat
from typing import Any, cast

import kopf

from piton.api.base import Json, key_of
from piton.api.resources import CONFIG_MAP, GANG, POD, SERVICE, Resource
from piton.controllers.reflector import Reflector
from piton.kube.streams import Shortcuts
from piton.kube.watch_health import WATCH_SECONDS

logger = logging.getLogger(__name__)


class _NoDiffs(kopf.DiffBaseStorage):
    """kopf copies every object to compute a diff, even for handlers that never ask for one."""

    def build(self, *, body: kopf.Body, extra_fields: Any = None) -> kopf.BodyEssence:
        return {}

    def fetch(self, *, body: kopf.Body) -> None:
        return None

    def store(self, *, body: kopf.Body, patch: kopf.Patch, essence: kopf.BodyEssence) -> None:
        return None


class _EndlessBackoffs:
    """When they run out, kopf exits after a 500, and loses deletes after a 429."""

    def __iter__(self) -> Iterator[float]:
        return chain((0.5, 1, 2), repeat(4))


def kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.watching.chunk_size = 1  # kopf lists only to learn a version.
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.inactivity_timeout = WATCH_SECONDS + 5
    settings.networking.request_timeout = 30
    settings.networking.error_backoffs = _EndlessBackoffs()
    # An idle worker per object costs memory for nothing.
    settings.queueing.idle_timeout = 0.1
    return settings


def register_watches(registry: kopf.OperatorRegistry, reflector: Reflector) -> None:
    for resource in reflector.watch_health.watched:
        _watch(registry, reflector, resource)


def shortcuts(reflector: Reflector) -> Shortcuts:
    """kopf spends six times as much on an event as we do. Some kinds come in bursts, and an idle
    cluster's health reports say the same again and again."""

    def take(resource: Resource, event: Json) -> bool:
        _record(reflector, resource, event)
        return True

    def take_if_repeated(event: Json) -> bool:
        return event["type"] == "MODIFIED" and reflector.renew_report(event["object"])

    bursting = {resource: partial(take, resource) for resource in (POD, GANG, SERVICE)}
    return {**bursting, CONFIG_MAP: take_if_repeated}


def _watch(registry: kopf.OperatorRegistry, reflector: Reflector, resource: Resource) -> None:
    @kopf.on.event(resource.group, resource.version, resource.plural, registry=registry)
    async def changed(event: kopf.RawEvent, **_: Any) -> None:
        # Async keeps the view on one thread. No return value: kopf would write it to status.
        _record(reflector, resource, cast(Json, event))


def _record(reflector: Reflector, resource: Resource, event: Json) -> None:
    raw = event["object"]
    try:
        if event["type"] == "DELETED":
            reflector.forget(resource, key_of(raw), raw["metadata"]["uid"])
        else:
            reflector.observe(resource, raw)
    except Exception:
        # A bug that one object trips must not end the watch of all.
        logger.exception("Could not take in %s %s", resource.kind, key_of(raw))
