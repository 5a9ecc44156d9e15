"""Installs and removes the chart, and clears away the jobs that an earlier part has left."""

import asyncio

from piton_sandbox.workers import cancel
from tests.cluster.images import REGISTRY

NAMESPACE = "piton-system"
RELEASE = ("piton", f"--namespace={NAMESPACE}")


async def install(plane, chart, *values):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    await plane.api.put("/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": labels}})
    every = ",".join((f"image.registry={REGISTRY}", "image.pullPolicy=Never", *values))
    await plane.command("helm", "install", *RELEASE, chart, f"--set={every}")


async def uninstall(plane, live):
    await plane.command("helm", "uninstall", *RELEASE)
    await live.until(lambda: not replicas(live))


def replicas(live):
    pods = live.seen["Pod"].items()
    return {name: pod for (namespace, name), pod in pods if namespace == NAMESPACE}


async def delete_jobs(live):
    recording = asyncio.create_task(live.record())
    await live.listed()
    await live.delete_jobs()
    await live.until(lambda: not any(namespace == "default" for namespace, _ in live.seen["Pod"]))
    await live.until(lambda: not live.seen["Gang"])
    await cancel(recording)
