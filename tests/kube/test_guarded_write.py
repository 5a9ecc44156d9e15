"""Leadership can end between the decision to write and the moment when the bytes leave."""

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from kubernetes_asyncio import client

from piton.kube.client import ApiError, Client
from piton.kube.writer import OutdatedError


async def test_no_body_is_sent_once_the_right_to_write_is_gone():
    received = []

    async def handle(request):
        received.append(await request.json())
        return web.json_response({})

    def refuse():
        raise OutdatedError

    async with RawTestServer(handle) as server:
        configuration = client.Configuration(host=str(server.make_url("")))
        async with client.ApiClient(configuration) as api:
            call = Client(api, "default").call_once
            with pytest.raises(ApiError):
                await call("DELETE", "/late", {"late": True}, "merge", refuse)
            await call("DELETE", "/timely", {"late": False})
    assert received == [{"late": False}]
