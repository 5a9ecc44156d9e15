"""Leader election by a Lease. Two leaders at once could hand one chip to two pods."""

import asyncio
import logging
import math
import socket
import time
import uuid
from contextlib import suppress
from datetime import datetime

from piton.api import names
from piton.api.base import Json, Key, format_time, key_of, merged
from piton.api.resources import LEASE
from piton.api.settings import Settings
from piton.cluster.actions import manifest
from piton.kube.client import ApiError, Client, or_none

logger = logging.getLogger(__name__)

_LEASE_SECONDS = 15
# The gap to _LEASE_SECONDS lets writes in flight land before another replica may lead.
_RENEW_DEADLINE_SECONDS = 10
_RENEW_PERIOD_SECONDS = 2
_CAMPAIGN_PERIOD_SECONDS = 0.5
_CLOCK_SKEW_SECONDS = 300


class LeadershipLostError(Exception):
    pass


async def leases(client: Client) -> list[Json]:
    """Every Lease with Piton's name, in any namespace. The likeliest to be real comes first."""
    named = await client.call("GET", LEASE.path(), fieldSelector=f"metadata.name={names.LEASE}")
    return sorted(named["items"], key=_credibility, reverse=True)


def _credibility(lease: Json) -> tuple[bool, bool, bool, float]:
    """Any tenant can make a Lease of this name, with any time in it."""
    age, is_usual = _age(lease), key_of(lease).namespace == names.USUAL_NAMESPACE
    is_fresh = abs(age) < _CLOCK_SKEW_SECONDS
    return is_usual and age < _CLOCK_SKEW_SECONDS, is_fresh, age > 0, -abs(age)


def _age(lease: Json) -> float:
    renewed = _renewal(lease)
    return time.time() - datetime.fromisoformat(renewed).timestamp() if renewed else math.inf


def _renewal(lease: Json) -> str:
    return str(lease.get("spec", {}).get("renewTime", ""))


async def is_held(client: Client, lease: Json) -> bool:
    if not lease.get("spec", {}).get("holderIdentity") or not _renewal(lease):
        return False
    if abs(_age(lease)) < _RENEW_PERIOD_SECONDS * 2:
        return True
    # The holder's clock may differ from ours, so wait and see whether it renews.
    await asyncio.sleep(_RENEW_PERIOD_SECONDS * 1.5)
    return _renewal(await client.call("GET", LEASE.path(*key_of(lease)))) != _renewal(lease)


def is_on_standby(lease: Json | None) -> bool:
    return lease is not None and names.STANDBY in (lease["metadata"].get("annotations") or {})


async def usual_namespace(client: Client) -> str:
    """The Lease's namespace. A run from a workstation must compete with the installed replicas."""
    if client.own_namespace == "default":
        with suppress(ApiError):
            return next((key_of(each).namespace for each in await leases(client)), "default")
    return client.own_namespace


class Election:
    def __init__(self, client: Client, namespace: str, settings: Settings) -> None:
        self._client = client
        self._key = Key(namespace, names.LEASE)
        self._metadata: Json = {"annotations": {names.SETTINGS: settings.published()}}
        self._identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._lease: Json | None = None
        self._holder = ""
        """The last holder seen. It is kept if the Lease is deleted, as that stops no leader."""
        self._seen_at = 0.0
        self._leads_until = 0.0
        self.unled_since = 0.0
        """When the last leader was last heard of, as far as the Lease told on our winning it."""

    def leads(self) -> bool:
        return time.monotonic() < self._leads_until

    async def acquire(self) -> None:
        logged = ""
        while not (await self._claim() and self.leads()):
            if (why := self._why_not_leading()) not in ("", logged):
                logger.info("Standing by: %s", why)
                logged = why
            await asyncio.sleep(_CAMPAIGN_PERIOD_SECONDS)

    def _why_not_leading(self) -> str:
        if is_on_standby(self._lease):
            return f"Lease {self._key} has annotation {names.STANDBY}"
        held_by_other = self._holder not in ("", self._identity)
        return f"{self._holder} holds Lease {self._key}" if held_by_other else ""

    async def renew(self) -> None:
        """Keep renewing the Lease. Raise when the renew deadline passes, even during a call."""
        with suppress(TimeoutError):
            while self.leads():
                async with asyncio.timeout(self._leads_until - time.monotonic()):
                    await asyncio.sleep(_RENEW_PERIOD_SECONDS)
                    while self.leads() and not await self._claim():  # noqa: ASYNC110
                        await asyncio.sleep(_CAMPAIGN_PERIOD_SECONDS)
        self._leads_until = 0
        raise LeadershipLostError(f"could not renew Lease {self._key}")

    async def resign(self) -> None:
        if self.leads():
            self._leads_until = 0
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(1):
                    await self._read()
                    if self._holder == self._identity:
                        await self._write({"holderIdentity": ""})

    async def _claim(self) -> bool:
        started = time.monotonic()
        try:
            async with asyncio.timeout(_RENEW_DEADLINE_SECONDS / 2):
                await self._read()
                # The holder's clock is not ours, so expiry is timed from when we saw it renew.
                expired = time.monotonic() - self._seen_at > _LEASE_SECONDS
                held_by_other = self._holder not in ("", self._identity) and not expired
                if held_by_other or is_on_standby(self._lease):
                    self._leads_until = 0
                    return False
                if not self.leads():
                    age = _age(self._lease or {})
                    self.unled_since = time.time() - (
                        age if 0 <= age < math.inf else _LEASE_SECONDS
                    )
                renewed = format_time(time.time(), "microseconds")
                await self._write({"holderIdentity": self._identity, "renewTime": renewed})
        except (ApiError, TimeoutError) as error:
            if not (isinstance(error, ApiError) and error.code == 409):
                logger.warning("Could not write Lease %s: %s", self._key, str(error) or "timed out")
            return False
        self._holder = self._identity
        self._leads_until = started + _RENEW_DEADLINE_SECONDS
        return True

    async def _read(self) -> None:
        lease = await or_none(self._client.call_once("GET", LEASE.path(*self._key)))
        if lease != self._lease:
            self._lease, self._seen_at = lease, time.monotonic()
        if lease:
            self._holder = str(lease.get("spec", {}).get("holderIdentity", ""))

    async def _write(self, spec: Json) -> None:
        spec |= {"leaseDurationSeconds": _LEASE_SECONDS}
        if self._lease:
            body = merged(self._lease, {"metadata": self._metadata}) | {"spec": spec}
            await self._client.call_once("PUT", LEASE.path(*self._key), body)
        else:
            body = manifest(LEASE, self._key, self._metadata, spec=spec)
            await self._client.call_once("POST", LEASE.path(self._key.namespace), body)
