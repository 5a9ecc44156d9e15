"""The socket between `piton-sandbox fault` or `heal` and the supervisor: one JSON line each way."""

import asyncio
import json
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager

import aiohttp

from piton_sandbox.api import ApiError
from piton_sandbox.errors import SandboxError
from piton_sandbox.fleet import Fleet
from piton_sandbox.workspace import Workspace

REPLY_SECONDS = 60


@asynccontextmanager
async def serving(workspace: Workspace, fleet: Fleet) -> AsyncIterator[None]:
    actions: dict[str, Callable[..., Awaitable[None]]] = {
        "fault_chip": fleet.fault_chip,
        "fault_node": fleet.fault_node,
        "fault_switch": fleet.fault_switch,
        "fault_silent": fleet.fault_silent,
        "public_fault": fleet.public_fault,
        "kill_machine": fleet.kill_machine,
        "heal": fleet.heal,
        "revive_machine": fleet.revive_machine,
    }

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            request = json.loads(await reader.readline())
            problem = None
            try:
                await actions[request["action"]](**request["arguments"])
            except SandboxError as error:
                problem = str(error)
            except (ApiError, aiohttp.ClientError) as error:
                problem = f"The sandbox's API server failed: {error}. See {workspace.logs}."
            writer.write(json.dumps({"error": problem}).encode() + b"\n")

    with _address(workspace) as address, closing(await asyncio.start_unix_server(answer, address)):
        yield


def ask(workspace: Workspace, action: str, **arguments: object) -> None:
    try:
        with _address(workspace) as address, socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(REPLY_SECONDS)
            connection.connect(address)
            connection.sendall(json.dumps({"action": action, "arguments": arguments}).encode())
            connection.sendall(b"\n")
            with connection.makefile() as replies:
                reply = json.loads(replies.readline())
    except (FileNotFoundError, ConnectionRefusedError):
        if any(process.alive for process in workspace.processes()):
            raise SandboxError(f"The sandbox in {workspace.directory} is not ready.") from None
        raise SandboxError(
            f"No sandbox is running in {workspace.directory}. Start one with: piton-sandbox up"
        ) from None
    except (TimeoutError, ConnectionError, ValueError):
        raise SandboxError(f"The sandbox did not answer. See {workspace.logs}.") from None
    if reply["error"]:
        raise SandboxError(reply["error"])


@contextmanager
def _address(workspace: Workspace) -> Iterator[str]:
    # A socket's path is limited to about 100 bytes; the user's directory is not.
    descriptor = os.open(workspace.root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{workspace.socket.name}"
    finally:
        os.close(descriptor)
