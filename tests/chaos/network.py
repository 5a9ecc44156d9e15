"""One replica's connection to the API server, and the ways in which it goes bad."""

import asyncio
import math
import time
from collections import Counter
from contextlib import contextmanager, suppress

import aiohttp
from aiohttp import web

from tests.support.proxy import Proxy

CUT, STALL, SLOW, REFUSE = "cut", "stall", "slow bytes", "429"
WATCHES, ALL_BUT_THE_LEASE, EVERYTHING = "watches", "all but the Lease", "everything"
_SLOW_BYTES, _SLOW_SECONDS = 400, 0.05
_TOO_MANY = {"kind": "Status", "status": "Failure", "code": 429, "message": "Too many requests"}


class Link(Proxy):
    def __init__(self, session):
        super().__init__(session)
        self.renewed_at = -math.inf
        """When a write to the Lease last succeeded."""
        self.writing = asyncio.Event()
        """Set by any other write."""
        self.felt = Counter()
        """Calls that each kind of trouble has met."""
        self._trouble = self._traffic = None
        self._over = asyncio.Event()
        self._open = {}

    @contextmanager
    def troubled(self, trouble, traffic):
        self._trouble, self._traffic, self._over = trouble, traffic, asyncio.Event()
        for request in self._open.values():
            met = self._meet(request)
            # A write that is cut here may have landed. A watch must call again to be refused.
            if met == CUT or (met == REFUSE and "watch" in request.query):
                _hang_up(request)
        try:
            yield
        finally:
            self._trouble = None
            self._over.set()

    async def handle(self, request):
        met, response = self._meet(request), web.StreamResponse()
        if met == REFUSE:
            return web.json_response(_TOO_MANY, status=429, headers={"Retry-After": "1"})
        self._open[id(request)] = request
        try:
            with suppress(ConnectionError, aiohttp.ClientError):
                if met != CUT:
                    await self._relay(request, response)
                    return response
            _hang_up(request)
            return response
        finally:
            del self._open[id(request)]

    async def _relay(self, request, response):
        body = await request.read()
        is_write, is_lease = request.method != "GET", "/leases" in request.path
        if is_write and not is_lease:
            self.writing.set()
        # A stalled write lands afterwards, even if its sender has given up or died.
        await self._unstalled(request)
        async with self._upstream(request, body) as reply:
            if reply.ok and is_write and is_lease:
                self.renewed_at = time.monotonic()
            response.set_status(reply.status)
            response.content_type = reply.content_type
            await self._unstalled(request)
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await self._pass_on(request, response, chunk)
            await self._unstalled(request)

    async def _pass_on(self, request, response, chunk):
        while chunk and self._trouble_for(request) == SLOW:
            await response.write(chunk[:_SLOW_BYTES])
            chunk = chunk[_SLOW_BYTES:]
            await asyncio.sleep(_SLOW_SECONDS)
        await self._unstalled(request)
        await response.write(chunk)

    async def _unstalled(self, request):
        if self._trouble_for(request) == STALL:
            await self._over.wait()

    def _meet(self, request):
        if trouble := self._trouble_for(request):
            self.felt[trouble] += 1
        return trouble

    def _trouble_for(self, request):
        spared = {
            WATCHES: "watch" not in request.query,
            ALL_BUT_THE_LEASE: "/leases" in request.path,
        }
        return None if spared.get(self._traffic) else self._trouble


def _hang_up(request):
    if request.transport:
        request.transport.abort()
