"""Process 1 of the namespaces: build the images, start the cluster, and run the story."""

import asyncio
import sys
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import yaml

from piton_sandbox.hardware import DEFAULT_KIND, kind_named
from piton_sandbox.machine import Machine
from piton_sandbox.processes import Children
from piton_sandbox.workers import cancel
from piton_sandbox.workspace import Workspace
from tests.cluster import isolation
from tests.cluster.control_plane import ControlPlane
from tests.cluster.device_plugin import RIGHTS, DevicePlugin
from tests.cluster.endings import play_endings
from tests.cluster.hangs import catch_a_hang
from tests.cluster.images import build_images
from tests.cluster.node import Node
from tests.cluster.progress import say
from tests.cluster.story import Story
from tests.cluster.supplies import Supplies, host
from tests.support.live import LiveCluster, Operators

NODES = ("npu-0", "npu-1", "npu-2")


async def run_story(workspace, supplies, *, record, only_hangs):
    [chart] = supplies.bundle.glob("piton-*.tgz")
    version = yaml.safe_load(await host("tar", "-xzOf", chart, "piton/Chart.yaml"))["appVersion"]
    say("Building the image from the bundle, with no network")
    images = await build_images(supplies, version)

    say(f"Starting a control plane and {len(NODES)} kubelets")
    children = Children(workspace)
    plane = ControlPlane(workspace, supplies.kubernetes, children, NODES)
    kind = kind_named(DEFAULT_KIND)
    nodes = {
        name: Node(Machine(name, kind, serial, {}), supplies, children, workspace.logs)
        for serial, name in enumerate(NODES)
    }
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(plane.api)
        await plane.start()
        stack.push_async_callback(save_state, plane, workspace.logs)
        await asyncio.gather(
            *(
                node.start(plane.kubeconfig_of(name), plane.kubelet_client_ca, images)
                for name, node in nodes.items()
            )
        )
        for name in NODES:
            await plane.command("kubectl", "wait", "--for=create", f"node/{name}")
        await plane.command("kubectl", "apply", "-f", RIGHTS)
        token = await plane.command("kubectl", "create", "token", "device-plugin", "-nkube-system")
        api = await stack.enter_async_context(plane.client(token.strip()))
        plugins = {
            name: DevicePlugin(api, node.machine, node.plugin_directory)
            for name, node in nodes.items()
        }
        # In a group, so that a plugin's failure ends the story at once.
        async with asyncio.TaskGroup() as group:
            serving = [group.create_task(plugin.serve()) for plugin in plugins.values()]
            live = partial(LiveCluster, plane, Operators(plane))
            if not only_hangs:
                await Story(plane, live(), nodes, plugins, chart, version).tell()
            await catch_a_hang(plane, live(), nodes, chart)
            if not only_hangs:
                await play_endings(live(), nodes, children, workspace.kubeconfig, record=record)
            await cancel(*serving)


async def save_state(plane, logs):
    state = await plane.command("kubectl", "describe", "nodes,deployments,pods", "-A")
    (logs / "describe.txt").write_text(state)


if __name__ == "__main__":
    work = Path(sys.argv[1])
    isolation.furnish()
    with (space := Workspace(work)).claimed():
        record, only_hangs = ("--record" in sys.argv), ("--only-hangs" in sys.argv)
        asyncio.run(run_story(space, Supplies(work), record=record, only_hangs=only_hangs))
