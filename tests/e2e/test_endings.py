"""The sandbox's kubelets write what real ones did, and Piton reads it right."""

import asyncio
from functools import partial

from tests.endings import scenarios


class SandboxStage(scenarios.Stage):
    async def fill_disk(self, node):
        await self.live.sandbox.fill_disk(node)

    async def fill_volume(self, pod):
        await self.live.sandbox.evict_pod("default", pod["metadata"]["name"], "storage")

    async def fail_probe(self, pod):
        await self.live.sandbox.fail_probe("default", pod["metadata"]["name"])


async def test_endings_that_leave_the_node_fit(cluster, sandbox):
    await sandbox.add_nodes(3)
    stage = partial(SandboxStage, cluster)
    async with asyncio.TaskGroup() as group:
        for scenario in scenarios.SIDE_BY_SIDE:
            group.create_task(scenarios.play(scenario, stage))


async def test_endings_that_spoil_the_node(cluster, sandbox):
    await sandbox.add_nodes(3)
    for scenario in scenarios.ONE_BY_ONE:
        await scenarios.play(scenario, partial(SandboxStage, cluster))
