"""A plan that gives up a node, or records a success, is first checked by a fresh read."""

from contextlib import aclosing
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from kubernetes_asyncio import client

from piton.cluster.actions import Plan, UnconfirmedSuccess
from piton.kube.client import Client
from piton.kube.confirmation import Confirmer
from piton.kube.writer import OutdatedError, RefusedError

LOSS = Plan(lost_nodes=frozenset({"npu-0"}))
SUCCESS = Plan(unconfirmed_successes=(UnconfirmedSuccess("uid", "default", "Killing"),))


async def confirm(plan, statuses):
    """The API server answers with these statuses in turn. A Lease or an Event refutes the plan."""
    statuses, evidence = list(statuses), []
    cache = SimpleNamespace(
        observe=lambda *_: None,
        observe_lease=lambda _, lease: evidence.append(lease),
        observe_event=evidence.append,
        is_lost=lambda _: not evidence,
        has_succeeded=lambda _: not evidence,
    )

    async def handle(_):
        return web.json_response({"items": [{}], "message": "no"}, status=statuses.pop(0))

    async with RawTestServer(handle) as server:
        configuration = client.Configuration(host=str(server.make_url("")))
        async with client.ApiClient(configuration) as api, aclosing(Client(api, "")) as ours:
            try:
                await Confirmer(ours, cache).confirm(plan)
            except OutdatedError:
                return "outdated"
            except RefusedError as error:
                return str(error)
    assert not statuses
    return "confirmed"


CASES = {
    "an ordinary plan reads nothing": (Plan(), [], "confirmed"),
    "a deleted node is lost": (LOSS, [404], "confirmed"),
    "a node with no Lease is lost": (LOSS, [200, 404], "confirmed"),
    "a Lease that we may not read saves no node": (LOSS, [200, 403], "confirmed"),
    "a renewed Lease saves the node": (LOSS, [200, 200], "outdated"),
    "passing errors are retried": (LOSS, [500, 429, 200, 200], "outdated"),
    "a node that we may not read is kept": (LOSS, [403], "Could not read Node npu-0: no"),
    "an Event refutes a success": (SUCCESS, [200], "outdated"),
    "Events that we may not read refute nothing": (SUCCESS, [403], "confirmed"),
}


@pytest.mark.parametrize(("plan", "statuses", "want"), CASES.values(), ids=CASES)
async def test_confirmation(plan, statuses, want):
    assert await confirm(plan, statuses) == want
