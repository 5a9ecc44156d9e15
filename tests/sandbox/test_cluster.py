"""The simulation, as seen through a real API server."""

import asyncio
import json
import signal
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path

import pytest

from piton_sandbox import ApiError, Sandbox, SandboxError, Timing
from piton_sandbox.api import Json
from piton_sandbox.device_plugin import CONSUMED
from piton_sandbox.pod import (
    ASCEND_REAL,
    EXIT_CODE,
    LOG_SECONDS,
    RUN_SECONDS,
    STOP_SECONDS,
    WAITING,
)
from piton_sandbox.silent_faults import ATTEMPT, GROUP_NAME
from piton_sandbox.write_back import CONFIGURATION
from tests.support.waiting import until

CHIPS = "huawei.com/Ascend910"
NODE = "/api/v1/nodes/npu-0"
PODS = "/api/v1/namespaces/default/pods"
DEVICES = "/api/v1/namespaces/kube-system/configmaps/mindx-dl-deviceinfo-npu-0"
NODED = "/api/v1/namespaces/mindx-dl/configmaps/mindx-dl-nodeinfo-npu-0"


@pytest.fixture(scope="module")
async def cluster() -> AsyncIterator[Sandbox]:
    async with Sandbox(timing=Timing(allocate_retry_seconds=0.05, lease_seconds=0.6)) as sandbox:
        yield sandbox


@pytest.fixture
async def sb(cluster: Sandbox, caplog: pytest.LogCaptureFixture) -> AsyncIterator[Sandbox]:
    await cluster.add_nodes(2)
    yield cluster
    await cluster.remove_nodes()
    assert not [record for record in caplog.get_records("call") if record.name == "piton_sandbox"]


async def phase(sb: Sandbox, name: str, want: str) -> Json:
    return await until(sb, f"{PODS}/{name}", lambda pod: pod["status"]["phase"] == want)


async def bind(
    sb: Sandbox,
    name: str,
    chips: tuple[int, ...] = (),
    annotations: dict[str, str | None] | None = None,
    **spec: object,
) -> str:
    named = {CHIPS: ",".join(f"Ascend910-{chip}" for chip in chips), "predicate-time": "1"}
    merged = {key: value for key, value in (named | (annotations or {})).items() if value}
    container = {"name": "main", "image": "none", "resources": {"limits": {CHIPS: len(chips)}}}
    defaults = {"nodeName": "npu-0", "restartPolicy": "Never", "containers": [container]}
    metadata = {"name": name, "annotations": merged}
    await sb.api.create(PODS, {"metadata": metadata, "spec": defaults | spec})
    return f"{PODS}/{name}"


async def deleted(sb: Sandbox, path: str, *graces: int) -> Json:
    """Delete a pod once for each grace period, and return its last state."""
    name = path.rsplit("/", 1)[1]
    events = sb.api.follow(PODS, fieldSelector=f"metadata.name={name}")
    async with asyncio.timeout(20), aclosing(events):
        await anext(events)
        for grace in graces:
            await sb.api.delete(path, {"gracePeriodSeconds": grace})
        async for change, pod in events:
            if change == "DELETED":
                return pod
    raise AssertionError


def container(pod: Json) -> Json:
    return pod["status"].get("containerStatuses", [{}])[0]


def exit_code(pod: Json) -> int:
    return container(pod)["state"]["terminated"]["exitCode"]


def lists(report: Json) -> dict[str, str]:
    return json.loads(report["data"]["DeviceInfoCfg"])["DeviceInfo"]["DeviceList"]


def ready(node: Json) -> str:
    return next(c["status"] for c in node["status"]["conditions"] if c["type"] == "Ready")


async def test_nodes_join_ready_and_leave_with_their_pods(sb: Sandbox) -> None:
    assert await sb.add_nodes(1, "module", labels={"rack": "a"}) == ["npu-2"]
    node = await sb.api.get("/api/v1/nodes/npu-2")
    assert (ready(node), node["spec"].get("taints")) == ("True", None)
    assert node["metadata"]["labels"].items() >= {("accelerator-type", "module"), ("rack", "a")}
    assert len(json.loads(node["metadata"]["annotations"]["baseDeviceInfos"])) == 8

    pod = await bind(sb, "a")
    await sb.remove_nodes("npu-0")
    for path in (NODE, DEVICES, pod):
        with pytest.raises(ApiError, match="404 NotFound"):
            await sb.api.get(path)


async def test_allocate_consumes_the_pod_and_writes_back(sb: Sandbox) -> None:
    path = await bind(sb, "a", (2, 3), hostNetwork=True)
    pod = await until(sb, path, lambda pod: ASCEND_REAL in pod["metadata"]["annotations"])
    annotations = pod["metadata"]["annotations"]
    assert annotations["predicate-time"] == CONSUMED
    assert annotations[ASCEND_REAL] == "Ascend910-2,Ascend910-3"
    assert [d["device_id"] for d in json.loads(annotations[CONFIGURATION])["devices"]] == ["2", "3"]
    assert pod["status"]["podIP"] == pod["status"]["hostIP"]
    await until(sb, DEVICES, lambda report: "Ascend910-2" not in lists(report)[CHIPS])

    await sb.api.patch(path, {"metadata": {"annotations": {"predicate-time": "5"}}})
    await until(sb, path, lambda pod: pod["metadata"]["annotations"]["predicate-time"] == CONSUMED)


async def test_a_whole_node_pod_is_left_unmarked(sb: Sandbox) -> None:
    await bind(sb, "a", tuple(range(8)))
    await sb.end_pod("default", "a")
    pod = await sb.api.get(f"{PODS}/a")
    assert pod["status"]["phase"] == "Succeeded"
    assert pod["metadata"]["annotations"].keys() == {CHIPS, "predicate-time"}
    assert pod["metadata"]["annotations"]["predicate-time"] == "1"
    assert sb.mounted_chips("default", "a") == list(range(8))


async def test_racing_pods_get_each_others_chips(sb: Sandbox) -> None:
    with sb.hold_kubelets():
        await bind(sb, "a", (0,), {"predicate-time": "2"})
        await bind(sb, "b", (1,), {"predicate-time": "1"})
    await phase(sb, "b", "Running")
    assert [sb.mounted_chips("default", name) for name in "ab"] == [[1], [0]]


async def test_admission_failures(sb: Sandbox) -> None:
    await sb.fault_chip("npu-0", 7)
    await bind(sb, "unassigned", (0,), {CHIPS: None})
    await bind(sb, "too-big", tuple(range(8)))
    await bind(sb, "misplaced", nodeSelector={"host-arch": "huawei-x86"})
    for name, reason, words in [
        ("unassigned", "UnexpectedAdmissionError", "not get valid pod"),
        ("too-big", "UnexpectedAdmissionError", "Requested: 8, Available: 7"),
        ("misplaced", "NodeAffinity", "selector"),
    ]:
        status = (await phase(sb, name, "Failed"))["status"]
        assert status["reason"] == reason
        assert words in status["message"]


@pytest.mark.parametrize(
    ("stop_seconds", "graces", "code", "at_least"),
    [("0.3", (30,), 143, 0.3), ("600", (2, 1), 137, 2)],
    ids=["obeys SIGTERM", "killed after the first grace, which a second delete cannot shorten"],
)
async def test_deletion(
    sb: Sandbox, stop_seconds: str, graces: tuple[int, ...], code: int, at_least: float
) -> None:
    path = await bind(sb, "a", annotations={STOP_SECONDS: stop_seconds})
    await phase(sb, "a", "Running")
    started = time.monotonic()
    pod = await deleted(sb, path, *graces)
    assert time.monotonic() - started >= at_least
    assert (pod["status"]["phase"], exit_code(pod)) == ("Failed", code)


async def test_restart_policies(sb: Sandbox) -> None:
    def ending(code: int) -> dict[str, str | None]:
        return {RUN_SECONDS: "0.05", EXIT_CODE: str(code)}

    init = [{"name": "init", "image": "none"}]
    await bind(sb, "never", annotations=ending(3), initContainers=init)
    await bind(sb, "done", annotations=ending(0), restartPolicy="OnFailure")
    failing = await bind(sb, "failing", annotations=ending(3), restartPolicy="OnFailure")
    always = await bind(sb, "always", annotations=ending(0), restartPolicy="Always")
    assert exit_code(await phase(sb, "never", "Failed")) == 3
    await phase(sb, "done", "Succeeded")
    for path, code in ((failing, 3), (always, 0)):
        pod = await until(sb, path, lambda pod: container(pod).get("restartCount"))
        assert pod["status"]["phase"] == "Running"
        assert container(pod)["lastState"]["terminated"]["exitCode"] == code
    with pytest.raises(SandboxError, match="no running process"):
        await sb.end_pod("default", "never")


async def test_faults_are_published_before_the_call_returns(sb: Sandbox) -> None:
    await sb.fault_chip("npu-0", 3)
    await sb.fault_node("npu-0", level="PreSeparateFault")
    await sb.set_chip_address("npu-0", 1, "")
    node = await sb.api.get(NODE)
    assert node["status"]["allocatable"][CHIPS] == "7"
    assert '"Ascend910-1":{"IP":""' in node["metadata"]["annotations"]["baseDeviceInfos"]
    assert lists(await sb.api.get(DEVICES))[f"{CHIPS}-Unhealthy"] == "Ascend910-3"
    assert '"NodeStatus":"PreSeparate"' in (await sb.api.get(NODED))["data"]["NodeInfo"]

    await sb.heal("npu-0")
    assert (await sb.api.get(NODE))["status"]["allocatable"][CHIPS] == "8"
    assert lists(await sb.api.get(DEVICES))[f"{CHIPS}-Fault"] == "[]"
    with pytest.raises(ApiError, match="404"):
        await sb.api.get(NODED)


async def test_frozen_reports_are_rewritten_on_thaw(sb: Sandbox) -> None:
    sb.freeze_reports("npu-0")
    await sb.api.patch(DEVICES, {"data": {"DeviceInfoCfg": "junk"}})
    await sb.fault_chip("npu-0", 3)
    await sb.heal("npu-0")
    assert (await sb.api.get(DEVICES))["data"]["DeviceInfoCfg"] == "junk"
    sb.thaw_reports("npu-0")
    await until(sb, DEVICES, lambda report: report["data"]["DeviceInfoCfg"] != "junk")


async def test_a_dead_machine_is_silent_and_comes_back_rebooted(sb: Sandbox) -> None:
    await bind(sb, "survivor")
    doomed = await bind(sb, "doomed")
    await phase(sb, "survivor", "Running")
    await phase(sb, "doomed", "Running")
    await sb.kill_machine("npu-0", at_once=False)
    await sb.api.delete(doomed, {"gracePeriodSeconds": 1})
    await sb.fault_chip("npu-0", 3)

    await until(sb, NODE, lambda node: ready(node) == "Unknown" and node["spec"].get("taints"))
    assert ready(await sb.api.get("/api/v1/nodes/npu-1")) == "True"
    assert (await sb.api.get(doomed))["status"]["phase"] == "Running"
    assert lists(await sb.api.get(DEVICES))[f"{CHIPS}-Unhealthy"] == ""

    async with asyncio.timeout(20), aclosing(sb.api.follow(PODS)) as events:
        await anext(events)
        await sb.heal("npu-0")
        async for change, pod in events:
            if change == "DELETED":
                assert pod["metadata"]["name"] == "doomed"
                break
    assert exit_code(await phase(sb, "survivor", "Failed")) == 255
    await until(sb, NODE, lambda node: ready(node) == "True" and not node["spec"].get("taints"))


async def test_held_kubelets_only_confirm_deletions(sb: Sandbox) -> None:
    slow = await bind(sb, "slow", annotations={STOP_SECONDS: "600"})
    await phase(sb, "slow", "Running")
    with sb.hold_kubelets():
        waiting = await bind(sb, "waiting", (0,))
        before = await sb.api.get(waiting)
        assert (await deleted(sb, slow, 600))["status"]["phase"] == "Running"
        # A Lease renewal is slower than any of the writes that must not happen.
        lease = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/npu-0"
        for _ in range(2):
            last = await sb.api.get(lease)
            await until(sb, lease, lambda now, last=last: now["spec"] != last["spec"])
        assert await sb.api.get(waiting) == before
    await phase(sb, "waiting", "Running")


async def test_reports_can_be_brought_up_to_date_in_a_hold(sb: Sandbox) -> None:
    def lists_chip_0_as_free(report):
        return "Ascend910-0" in lists(report)[CHIPS].split(",")

    pod = await bind(sb, "gone", (0,))
    await until(sb, DEVICES, lambda report: not lists_chip_0_as_free(report))
    with sb.hold_kubelets():
        await deleted(sb, pod, 1)
        # The sandbox may hear of the deletion after this test does.
        async with asyncio.timeout(20):
            while not lists_chip_0_as_free(await sb.api.get(DEVICES)):
                await sb.publish_reports()


async def test_follow_resumes_a_closed_watch(sb: Sandbox) -> None:
    maps = "/api/v1/namespaces/default/configmaps"
    await sb.api.create(maps, {"metadata": {"name": "big"}, "data": {"a": "x" * 500_000}})
    async with asyncio.timeout(20), aclosing(sb.api.follow(maps, timeoutSeconds=1)) as events:
        assert (await anext(events))[0] == "ADDED"
        following = asyncio.ensure_future(anext(events))
        # Long enough for the server to close the watch; nothing may arrive meanwhile.
        assert not (await asyncio.wait([following], timeout=1.3))[0]
        await sb.api.delete(f"{maps}/big")
        assert (await following)[0] == "DELETED"


async def test_the_operator_has_its_rights_and_no_more(sb: Sandbox) -> None:
    async with sb.client(sb.operator_token) as api:
        assert (await api.get("/apis/piton.sh/v1alpha1/gangs"))["items"] == []
        with pytest.raises(ApiError, match="403 Forbidden"):
            await api.get("/api/v1/secrets")
    who = await sb.kubectl("--kubeconfig", sb.operator_kubeconfig, "auth", "whoami")
    assert "system:serviceaccount:piton-system:piton" in who
    with pytest.raises(SandboxError, match="NotFound"):
        await sb.kubectl("get", "node", "none")
    assert await sb.helm("list", "--short") == ""


async def test_start_operator(sb: Sandbox, tmp_path: Path) -> None:
    (tmp_path / "piton.py").write_text(
        "import os, signal, sys\n"
        "if '--fail' in sys.argv: sys.exit('no such flag')\n"
        "print('Piton is ready in', os.environ['PITON_NAMESPACE'])\n"
        "signal.pause()\n"
    )
    env = {"PYTHONPATH": str(tmp_path)}
    operator = await sb.start_operator(env=env)
    assert "piton-system" in operator.log.read_text()
    assert await operator.stop() == -signal.SIGTERM
    with pytest.raises(SandboxError, match="no such flag"):
        await sb.start_operator("--fail", env=env)


async def test_nodes_and_watches_carry_on_after_the_api_server_restarts(cluster: Sandbox) -> None:
    await cluster.add_nodes(1)
    path = await bind(cluster, "before", (0,))
    await phase(cluster, "before", "Running")
    async with asyncio.timeout(60), aclosing(cluster.api.follow(PODS)) as events:
        await anext(events)
        await cluster.restart_api_server()
        await cluster.api.delete(path)
        while (await anext(events))[0] != "DELETED":
            pass
    await bind(cluster, "after", (1,))
    await phase(cluster, "after", "Running")
    await cluster.remove_nodes()


async def logs(sb: Sandbox, name: str, **options: object) -> str:
    return (await sb.api.get(f"{PODS}/{name}/log", **options))["text"]


async def prints_more(sb: Sandbox, name: str, steps: int = 1) -> None:
    """Also the clock by which other pods are found to be silent."""
    size = len(await logs(sb, name)) + steps * len("step 1\n")
    async with asyncio.timeout(20):
        assert len(await logs(sb, name, follow=True, limitBytes=size)) == size


async def annotate(sb: Sandbox, name: str, key: str, value: str | None) -> None:
    await sb.api.patch(f"{PODS}/{name}", {"metadata": {"annotations": {key: value}}})


async def test_kubectl_reads_a_simulated_pods_log(sb: Sandbox) -> None:
    await bind(sb, "a")
    for line in ("one", "two"):
        await sb.log("default", "a", line)
    assert await sb.kubectl("logs", "a", "--since=1h") == "one\ntwo\n"
    assert await logs(sb, "a", sinceTime="2999-01-01T00:00:00Z") == ""
    assert (await logs(sb, "a", timestamps=True, tailLines=1, limitBytes=33)).endswith("Z tw")
    await sb.rotate_log("default", "a")
    await annotate(sb, "a", LOG_SECONDS, "0.01")
    await prints_more(sb, "a")

    await annotate(sb, "a", LOG_SECONDS, None)
    # One watch brings both changes, so `a` is silent by the time that this runs.
    await bind(sb, "clock", (), {LOG_SECONDS: "0.01"})
    await phase(sb, "clock", "Running")
    before = await logs(sb, "a")
    await prints_more(sb, "clock", 3)
    following = asyncio.create_task(logs(sb, "a", follow=True))
    await sb.end_pod("default", "a")
    assert before.startswith("step 1\n")
    assert await following == before

    await deleted(sb, f"{PODS}/a", 1)
    await bind(sb, "a")
    await phase(sb, "a", "Running")
    assert await logs(sb, "a") == ""


async def test_logs_follow_the_containers_state(sb: Sandbox) -> None:
    path = await bind(sb, "a", (), {WAITING: "ImagePullBackOff"}, restartPolicy="Always")
    await until(sb, path, container)
    for options, refusal in (
        ({}, "is waiting to start: trying and failing to pull image"),
        ({"previous": True}, 'previous terminated container "main" in pod "a" not found'),
        ({"container": "other"}, "other is not valid"),
    ):
        with pytest.raises(ApiError, match=f"400 .*{refusal}"):
            await logs(sb, "a", **options)
    await annotate(sb, "a", WAITING, None)
    await sb.log("default", "a", "first")
    await sb.end_pod("default", "a", 1)
    await sb.log("default", "a", "second")
    assert [await logs(sb, "a", previous=each) for each in (True, False)] == ["first\n", "second\n"]


async def test_reads_fail_with_their_node(sb: Sandbox) -> None:
    await bind(sb, "a")
    await sb.log("default", "a", "kept")
    await sb.fail_logs("npu-0", "runtime")
    assert (await logs(sb, "a", timestamps=True)).startswith("unable to retrieve container logs")
    await sb.fail_logs("npu-0", "stall")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(logs(sb, "a"), 0.1)
    for fail in (sb.fail_logs, sb.kill_machine):
        await fail("npu-0")
        with pytest.raises(ApiError, match=r"500 .*https://127\.0\.0\.1:"):
            await logs(sb, "a")
        await sb.heal("npu-0")
        assert await logs(sb, "a") == "kept\n"


async def test_the_api_server_never_dials_a_nodes_own_address(sb: Sandbox) -> None:
    await bind(sb, "a")
    # On loopback, so that nothing leaves the machine even if this test fails.
    addresses = [{"type": kind, "address": "127.0.0.1"} for kind in ("InternalIP", "ExternalIP")]
    await sb.api.patch(f"{NODE}/status", {"status": {"addresses": addresses}})
    with pytest.raises(ApiError, match="no preferred addresses found"):
        await logs(sb, "a")
    status = (await sb.api.get("/api/v1/nodes/npu-1"))["status"]
    assert status["addresses"][1:] == [{"type": "ExternalDNS", "address": "127.0.0.1"}]


async def test_a_silent_crash(sb: Sandbox) -> None:
    main = {"name": "main", "image": "none", "terminationMessagePolicy": "FallbackToLogsOnError"}
    await bind(sb, "running", containers=[main])
    await sb.log("default", "running", "last words")
    await sb.fault_silent("npu-0")
    await bind(sb, "short", (), {RUN_SECONDS: "0.1"})
    assert exit_code(await phase(sb, "short", "Failed")) == 1
    ended = container(await phase(sb, "running", "Failed"))["state"]["terminated"]
    assert (ended["exitCode"], ended["message"]) == (1, "last words\n")


async def test_a_slow_node_shows_in_the_termination_message(sb: Sandbox) -> None:
    await sb.fault_silent("npu-0", "slow")
    for node, seconds in (("npu-0", 0.3), ("npu-1", 0.1)):
        await bind(sb, node, (), {RUN_SECONDS: "0.1"}, nodeName=node)
        message = container(await phase(sb, node, "Succeeded"))["state"]["terminated"]["message"]
        assert json.loads(message) == {"seconds": seconds}


async def test_a_hang_stops_the_peers_of_its_attempt_until_healed(sb: Sandbox) -> None:
    job = {GROUP_NAME: "job", ATTEMPT: "0", LOG_SECONDS: "0.01"}
    await bind(sb, "peer", (), job, nodeName="npu-1")
    await phase(sb, "peer", "Running")
    await prints_more(sb, "peer")
    await sb.fault_silent("npu-0", "hang")
    await bind(sb, "hung", (), job | {RUN_SECONDS: "0.02"})
    await bind(sb, "late", (), job | {RUN_SECONDS: "0.02"}, nodeName="npu-1")
    await bind(sb, "next", (), job | {ATTEMPT: "1"}, nodeName="npu-1")
    await phase(sb, "next", "Running")
    before = await logs(sb, "peer")
    await prints_more(sb, "next", 10)
    for name, printed in {"peer": before, "hung": "", "late": ""}.items():
        await phase(sb, name, "Running")
        assert await logs(sb, name) == printed
    await sb.heal("npu-0")
    await prints_more(sb, "peer")
    for name in ("hung", "late"):
        await phase(sb, name, "Succeeded")


async def test_a_boot_changes_the_boot_id_and_keeps_others_conditions(sb: Sandbox) -> None:
    deadlock = {"type": "KernelDeadlock", "status": "True"}
    patch = {"status": {"conditions": [deadlock]}}
    nodes = [await sb.api.patch(f"{NODE}/status", patch, strategic=True)]
    await sb.reboot_machine("npu-0")
    nodes.append(await sb.api.get(NODE))
    await sb.kill_machine("npu-0")
    await sb.heal("npu-0")
    nodes.append(await sb.api.get(NODE))
    assert len({node["status"]["nodeInfo"]["bootID"] for node in nodes}) == 3
    assert any(each.items() >= deadlock.items() for each in nodes[-1]["status"]["conditions"])


async def test_the_hang_code_joins_a_chips_others_and_leaves_it_healthy(sb: Sandbox) -> None:
    for code in ("81AFAA06", "200001002"):
        await sb.fault_chip("npu-0", 3, code=code, level="NotHandleFault")
    report = lists(await sb.api.get(DEVICES))
    [fault] = json.loads(report[f"{CHIPS}-Fault"])
    assert (fault["fault_code"], report[f"{CHIPS}-Unhealthy"]) == ("200001002,81AFAA06", "")
