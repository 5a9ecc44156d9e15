"""The process that owns a sandbox started by `piton-sandbox up`.

It reports to `up` in JSON lines on stdout. If stdin closes before `up` has written to it,
`up` is gone or has given up, and so the sandbox goes too.
"""

import asyncio
import json
import logging
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import aiohttp

from piton_sandbox import control
from piton_sandbox.api import ApiError
from piton_sandbox.errors import SandboxError
from piton_sandbox.lifecycle import Request
from piton_sandbox.sandbox import Sandbox
from piton_sandbox.topology import consecutive_runs
from piton_sandbox.workspace import AlreadyRunningError, Workspace


def tell(**message: object) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(message).encode() + b"\n")


async def supervise(workspace: Workspace, request: Request) -> None:
    nodes, kind = request.nodes, request.kind
    _cancel_when_told()
    sandbox = Sandbox(
        workspace.directory,
        lambda line: tell(progress=line),
        processes=request.processes,
        kubernetes=request.kubernetes,
    )
    async with sandbox:
        logging.basicConfig(
            filename=workspace.logs / "simulation.log", format="%(asctime)s %(message)s"
        )
        tell(progress=f"Adding {nodes} {kind} node{'' if nodes == 1 else 's'}")
        runs = consecutive_runs(nodes, request.super_pod_size, request.switch_size)
        for count, super_pod, switch in runs:
            await sandbox.add_nodes(
                count, kind, super_pod=super_pod, switch=switch, slices=request.slices
            )
        if request.clusterd:
            tell(progress="Starting ClusterD")
            await sandbox.start_clusterd()
        log = None
        if request.operator:
            tell(progress="Starting the operator")
            log = str((await sandbox.start_operator(*request.settings)).log)
        async with control.serving(workspace, sandbox):
            tell(ready={"tools": str(sandbox.tools), "operator_log": log})
            await asyncio.Event().wait()


def _cancel_when_told() -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task

    def stop() -> None:
        # Once only: a second cancel would cut the cleanup short.
        if not task.cancelling():
            task.cancel()

    def read_stdin() -> None:
        loop.remove_reader(sys.stdin)
        if not os.read(sys.stdin.fileno(), 1):
            stop()

    loop.add_reader(sys.stdin, read_stdin)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, stop)


def main(directory: str, request: Request) -> None:
    workspace = Workspace(Path(directory))
    try:
        asyncio.run(supervise(workspace, request))
    except asyncio.CancelledError:
        with suppress(AlreadyRunningError), workspace.locked():
            workspace.clear()
    except (SandboxError, ApiError, aiohttp.ClientError, OSError) as error:
        # The logs stay until `down` or the next `up`.
        tell(error=str(error) or repr(error))
    except Exception as error:
        logging.exception("The supervisor failed")
        tell(error=f"The supervisor failed: {error!r}. See {workspace.logs}.")


if __name__ == "__main__":
    main(sys.argv[1], Request(**json.loads(sys.argv[2])))
