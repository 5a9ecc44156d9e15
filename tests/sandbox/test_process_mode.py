"""Pods that really run, through a real API server."""

import asyncio
import re
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path

import psutil
import pytest
import yaml

from piton_sandbox import Sandbox
from piton_sandbox.api import Json
from tests.support.objects import ROOT

DEFAULT = "/api/v1/namespaces/default"
IDLE = "echo pid $$$$; while :; do sleep 0.05; done"


@pytest.fixture(scope="module")
async def sb() -> AsyncIterator[Sandbox]:
    async with Sandbox(processes=True) as sandbox:
        await sandbox.add_nodes(2)
        await run(sandbox, "bystander", IDLE)
        bystander = await process_of(sandbox, "bystander")
        yield sandbox
        assert bystander.is_running()
    assert not bystander.is_running()


async def run(
    sb: Sandbox, name: str, script: str, container: Json | None = None, **spec: object
) -> None:
    main = {"name": "main", "image": "none", "command": ["sh", "-c", script]} | (container or {})
    defaults = {"nodeName": "npu-0", "restartPolicy": "Never", "containers": [main]}
    metadata = {"name": name, "labels": {"app": name}}
    await sb.api.create(f"{DEFAULT}/pods", {"metadata": metadata, "spec": defaults | spec})


async def output(sb: Sandbox, name: str, pattern: str) -> str:
    async with asyncio.timeout(20):
        while not (found := re.search(pattern, sb.pod_log("default", name))):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return found[found.lastindex or 0]


async def process_of(sb: Sandbox, name: str) -> psutil.Process:
    return psutil.Process(int(await output(sb, name, r"pid (\d+)\n")))


async def exit_code(sb: Sandbox, name: str, *graces: int) -> int:
    """Delete the pod once for each grace period, and wait for its process to end."""
    events = sb.api.follow(f"{DEFAULT}/pods", fieldSelector=f"metadata.name={name}")
    async with asyncio.timeout(20), aclosing(events):
        _, pod = await anext(events)
        for grace in graces:
            await sb.api.delete(f"{DEFAULT}/pods/{name}", {"gracePeriodSeconds": grace})
        while pod["status"]["phase"] not in ("Succeeded", "Failed"):
            _, pod = await anext(events)
    return pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"]


async def test_env_and_volumes(sb: Sandbox, tmp_path: Path) -> None:
    volumes = [
        {"name": "config", "configMap": {"name": "late"}},
        {"name": "host", "hostPath": {"path": str(tmp_path)}},
        {"name": "scratch", "emptyDir": {}},
    ]
    container = {
        "volumeMounts": [{"name": v["name"], "mountPath": f"/{v['name']}"} for v in volumes],
        "env": [
            {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            {"name": "OUT", "value": "/host/$(NODE)"},
        ],
    }
    script = (
        "cat /config/key; until grep -q second /config/key; do sleep 0.02; done; "
        'cp /config/key /scratch/copy; cp /scratch/copy "$OUT"; exit 7'
    )
    await run(sb, "files", script, container, volumes=volumes)
    await output(sb, "files", "Waiting for ConfigMap late")
    assert (await sb.api.get(f"{DEFAULT}/pods/files"))["status"]["phase"] == "Pending"
    for value in ("first", "second"):
        await sb.api.put(
            f"{DEFAULT}/configmaps", {"metadata": {"name": "late"}, "data": {"key": value}}
        )
        await output(sb, "files", "first")
    assert await exit_code(sb, "files") == 7
    assert (tmp_path / "npu-0").read_text() == "second"


@pytest.mark.parametrize(
    ("trap", "graces", "code"),
    [("echo bye; exit 9", (600,), 9), ("echo bye", (1,), 137)],
    ids=["obeys SIGTERM", "killed when the grace runs out"],
)
async def test_deletion(sb: Sandbox, trap: str, graces: tuple[int, ...], code: int) -> None:
    name = f"deleted-{code}"
    await run(sb, name, f"trap '{trap}' TERM; {IDLE}")
    process = await process_of(sb, name)
    assert await exit_code(sb, name, *graces) == code
    assert not process.is_running()
    assert sb.pod_log("default", name).count("bye") == 1


async def test_a_dead_machine_takes_its_processes(sb: Sandbox) -> None:
    await run(sb, "doomed", IDLE, nodeName="npu-1")
    process = await process_of(sb, "doomed")
    await sb.kill_machine("npu-1")
    assert not process.is_running()
    await sb.heal("npu-1")
    assert await exit_code(sb, "doomed") == 255


async def test_a_service_reaches_its_pod(sb: Sandbox) -> None:
    ports = [{"port": 2222, "targetPort": "named"}]
    service = {"metadata": {"name": "echo"}, "spec": {"selector": {"app": "echo"}, "ports": ports}}
    address = (await sb.api.create(f"{DEFAULT}/services", service))["spec"]["clusterIP"]
    server = (
        "import socket; s = socket.create_server(('$(IP)', 3333)); print('at $(IP).'); "
        "c, _ = s.accept(); c.sendall(c.makefile('rb').read().upper())"
    )
    container = {
        "command": [sys.executable, "-u", "-c", server],
        "env": [{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        "ports": [{"name": "named", "containerPort": 3333}],
    }
    await run(sb, "echo", "", container)
    await output(sb, "echo", r"at 127\.")
    assert address.startswith("127.")
    reader, writer = await asyncio.open_connection(address, 2222)
    writer.write(b"hello")
    writer.write_eof()
    assert await asyncio.wait_for(reader.read(), 20) == b"HELLO"
    writer.close()


async def logs(sb: Sandbox, name: str, **options: object) -> str:
    return (await sb.api.get(f"{DEFAULT}/pods/{name}/log", **options))["text"]


async def has_status(process: psutil.Process, *, stopped: bool) -> None:
    async with asyncio.timeout(20):
        while (process.status() == psutil.STATUS_STOPPED) != stopped:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_each_container_has_its_own_log(sb: Sandbox) -> None:
    init = {"name": "init", "image": "none", "command": ["echo", "prepared"]}
    await run(sb, "talker", "echo out; echo err >&2; printf half; sleep 60", initContainers=[init])
    await output(sb, "talker", "half")
    assert await logs(sb, "talker", container="init") == "prepared\n"
    assert await logs(sb, "talker") == "out\nerr\n"
    await sb.end_pod("default", "talker")
    assert await logs(sb, "talker", follow=True) == "out\nerr\nhalf"


MESSAGES = {
    "written": ("echo log; printf own >/dev/termination-log; exit 1", "own"),
    "fallback": ("echo log; exit 1", "log\n"),
    "success": ("echo log", None),
}


@pytest.mark.parametrize("name", MESSAGES)
async def test_termination_messages(sb: Sandbox, name: str) -> None:
    script, want = MESSAGES[name]
    await run(sb, name, script, {"terminationMessagePolicy": "FallbackToLogsOnError"})
    await exit_code(sb, name)
    [status] = (await sb.api.get(f"{DEFAULT}/pods/{name}"))["status"]["containerStatuses"]
    assert status["state"]["terminated"].get("message") == want


async def test_silent_faults_reach_real_processes(sb: Sandbox) -> None:
    await run(sb, "stuck", "setsid sleep 60 & echo pid $!; wait", nodeName="npu-1")
    daemon = await process_of(sb, "stuck")
    await sb.fault_silent("npu-1", "slow")
    for stopped in (True, False):
        await has_status(daemon, stopped=stopped)
    await sb.fault_silent("npu-1", "hang")
    await has_status(daemon, stopped=True)
    await sb.heal("npu-1")
    await has_status(daemon, stopped=False)
    await sb.fault_silent("npu-1", "hang")
    await has_status(daemon, stopped=True)
    assert await exit_code(sb, "stuck", 1) in (137, 143)
    assert not daemon.is_running()

    await sb.fault_silent("npu-1", "crash")
    await run(sb, "quick", "true", nodeName="npu-1")
    assert await exit_code(sb, "quick") == 1
    await sb.heal("npu-1")


async def test_the_example_turns_changed_files_into_lines(sb: Sandbox, tmp_path: Path) -> None:
    job = yaml.safe_load((ROOT / "examples/progress-from-files.yaml").read_text())
    [main] = job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]["containers"]
    main["env"][0]["value"] = "0.01"
    # Like torch_npu in a hang, it rewrites the files with what they held.
    (tmp_path / "train.sh").write_text("""
        hold() {
          for _ in 1 2 3 4 5 6 7 8 9 10; do
            { sleep 0.01; echo "$2"; } >"$1"
            sleep 0.01
          done
          until [ -e "seen-$3" ]; do sleep 0.01; done
        }
        status=$TORCH_HCCL_STATUS_SAVE_PATH/torch_hccl_status-0_1.log
        hold "$HEARTBEAT_FILE" 7 0
        hold "$status" '{"last_comm_op":[{"pg_id":"0","seq":12},{"pg_id":"1","seq":3}]}' 1
        hold "$status" '{"last_comm_op":[{"pg_id":"0","seq":13},{"pg_id":"1","seq":3}]}' 2
    """)
    container = main | {"resources": {}, "workingDir": str(tmp_path)}
    await run(sb, "progress", "", container, volumes=[{"name": "progress", "emptyDir": {}}])
    text = job["metadata"]["annotations"]["piton.sh/progress-text"]
    want = [f"{text} heartbeat 7, seq {seqs}" for seqs in ("none", "12 3", "13 3")]
    for number, line in enumerate(want):
        await output(sb, "progress", line)
        (tmp_path / f"seen-{number}").touch()
    assert await exit_code(sb, "progress") == 0
    assert [line.strip() for line in (await logs(sb, "progress")).splitlines()] == want
