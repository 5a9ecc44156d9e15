"""Confirms by a fresh read what a plan concluded from silence, before the plan is carried out."""

import asyncio
import logging
from functools import partial

from piton.api import names
from piton.api.resources import EVENT, LEASE, NODE
from piton.cluster.actions import Plan
from piton.kube.client import ApiError, Client, or_none, persist
from piton.kube.write_limiter import CALLS_AT_ONCE
from piton.kube.writer import Cache, OutdatedError, RefusedError

logger = logging.getLogger(__name__)


class Confirmer:
    def __init__(self, client: Client, cache: Cache) -> None:
        self._get, self._cache = partial(client.call_once, "GET"), cache
        self._slots = {urgent: asyncio.Semaphore(CALLS_AT_ONCE) for urgent in (True, False)}

    async def confirm(self, plan: Plan) -> None:
        """Put the reads in the cache, and raise `OutdatedError` if it then contradicts the plan."""
        # 1. A node counts as lost when we hear nothing, but a stalled watch is silent too.
        for name in sorted(plan.lost_nodes):
            try:
                await persist(partial(self._read_node, name, plan.is_urgent))
            except ApiError as error:
                raise RefusedError("read", NODE.kind, name, error) from error
        if not all(map(self._cache.is_lost, plan.lost_nodes)):
            raise OutdatedError
        # 2. A pod that the kubelet stopped can exit 0. Only an Event tells that from success.
        successes = plan.unconfirmed_successes
        for namespace, reason in {(each.namespace, each.reason) for each in successes}:
            try:
                await persist(partial(self._read_events, namespace, reason))
            except ApiError as error:
                if error.code != 403:
                    raise RefusedError("list", EVENT.kind, namespace, error) from error
                logger.warning("Cannot tell if pods in %s were stopped: %s", namespace, error)
        if not all(self._cache.has_succeeded(each.pod_uid) for each in successes):
            raise OutdatedError

    async def _read_node(self, name: str, is_urgent: bool) -> None:
        async with self._slots[is_urgent]:
            if not (node := await or_none(self._get(NODE.path(name=name)))):
                return
            self._cache.observe(NODE, node)
            try:
                if lease := await or_none(self._get(LEASE.path(names.NODE_LEASE_NAMESPACE, name))):
                    self._cache.observe_lease(name, lease)
            except ApiError as error:
                if error.code != 403:
                    raise
                logger.warning("Giving up node %s without a look at its Lease: %s", name, error)

    async def _read_events(self, namespace: str, reason: str) -> None:
        selector = f"involvedObject.kind=Pod,reason={reason}"
        for event in (await self._get(EVENT.path(namespace), fieldSelector=selector))["items"]:
            self._cache.observe_event(event)
