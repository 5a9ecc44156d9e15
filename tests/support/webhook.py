"""A real admission webhook on loopback, which hangs for one namespace's pods."""

import asyncio
import base64
import ssl
from contextlib import asynccontextmanager

import trustme
from aiohttp import web

from piton_sandbox import ApiError

NAME = "gate.example.com"
_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


class Webhook:
    def __init__(self):
        self.hanging = 0
        """How many calls the API server is waiting for now."""
        self.calls = 0
        self.called = asyncio.Event()

    async def review(self, request):
        asked = (await request.json())["request"]
        if not asked["dryRun"]:
            self.hanging += 1
            self.calls += 1
            self.called.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.hanging -= 1
        return web.Response(status=500)


@asynccontextmanager
async def hanging_webhook(api, namespace, timeout_seconds=10):
    authority, webhook = trustme.CA(), Webhook()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server = web.Server(webhook.review, handler_cancellation=True)
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    entry = {
        "name": NAME,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": timeout_seconds,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [rule | {"operations": ["CREATE"]}],
        "clientConfig": {
            "url": f"https://127.0.0.1:{runner.addresses[0][1]}/",
            "caBundle": base64.b64encode(authority.cert_pem.bytes()).decode(),
        },
    }
    await api.create(_CONFIGURATIONS, {"metadata": {"name": NAME}, "webhooks": [entry]})
    try:
        await _until_in_force(api, namespace)
        yield webhook
    finally:
        await api.delete(f"{_CONFIGURATIONS}/{NAME}")
        await runner.cleanup()


async def _until_in_force(api, namespace):
    """There is nothing to watch, so this polls with a dry run."""
    pod = {"metadata": {"name": "probe"}, "spec": {"containers": [{"name": "c", "image": "c"}]}}
    while True:
        try:
            await api.create(f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)
        except ApiError as error:
            if NAME in str(error):
                return
        await asyncio.sleep(0.05)
