"""The chart's operator reads logs from real kubelets, which rotate them."""

import asyncio

from piton_sandbox.workers import cancel
from tests.cluster.images import BUSYBOX
from tests.cluster.node import LOG_BYTES
from tests.cluster.progress import say
from tests.cluster.release import NAMESPACE, delete_jobs, install, replicas, uninstall
from tests.support import objects
from tests.support.live import LiveCluster
from tests.support.promises import broken_promises, node_of

HANG_SECONDS, PAUSE_SECONDS, PATIENCE_SECONDS = 5, 15, 120
ROTATIONS = 3
# It fills a log file in about four seconds, and hangs once there is a file in its volume.
# Its last output outgrows the file, so the kubelet rotates the log during the silence.
TRAINER = f"""
trap 'exit 143' TERM
chatter() {{ yes $(printf %0100d 0) | head -n $(($1 / 100)); }}
while [ -z "$(ls /control)" ]; do
  echo step $((step += 1)); chatter {LOG_BYTES // 25}; sleep 0.2
done
chatter {LOG_BYTES}
sleep inf & wait
"""


def job(name):
    mount = {"name": "control", "mountPath": "/control"}
    return objects.job(
        name,
        pods=2,
        chips=2,
        labels=objects.FORCE | {"fault-retry-times": "1", "piton.sh/on-hang": "restart"},
        annotations={"piton.sh/progress-text": "step"},
        main={"image": BUSYBOX, "command": ["sh", "-c", TRAINER], "volumeMounts": [mount]},
        volumes=[{"name": "control", "emptyDir": {}}],
    )


async def catch_a_hang(plane, live, nodes, chart):
    say(f"Installing the chart with a hang limit of {HANG_SECONDS} s")
    limits = (f"settings.hangSeconds={HANG_SECONDS}", f"settings.hangPauseSeconds={PAUSE_SECONDS}")
    await install(plane, chart, "replicas=1", *limits)
    await delete_jobs(LiveCluster(plane, live.operators))
    recording = asyncio.create_task(live.record())
    await live.listed()
    for name in ("talks", "hangs"):
        await live.submit(job(name))
    for name in ("talks", "hangs"):
        await live.running(name)
        await live.says("Progressing", "ProgressSeen", name)
    pods = [*live.pods("talks").values(), *live.pods("hangs").values()]
    await asyncio.gather(*(_rotated(nodes, pod, ROTATIONS) for pod in pods))
    assert not _hung_jobs(live), _hung_jobs(live)
    say(f"  two jobs have logged through {ROTATIONS} rotations, and neither was called hung")

    await _hang(plane, live, nodes)
    assert _hung_jobs(live) == {"hangs"}, _hung_jobs(live)
    assert live.gang("talks")["attempt"] == 0
    [replica] = replicas(live)
    log = await plane.command("kubectl", "logs", f"--namespace={NAMESPACE}", replica)
    assert "Traceback" not in log, log
    await live.delete_jobs()
    await uninstall(plane, live)
    await cancel(recording)
    broken = broken_promises(live.history)
    assert not broken, broken
    say("Passed: only the job that hung was restarted")


async def _hang(plane, live, nodes):
    pods = live.pods("hangs").values()
    for pod in pods:
        nodes[node_of(pod)].fill_empty_dirs(pod)
    async with asyncio.timeout(PATIENCE_SECONDS):
        for name in (pod["metadata"]["name"] for pod in pods):
            while await plane.command("kubectl", "logs", "--tail=1", name):  # noqa: ASYNC110
                await asyncio.sleep(0.5)
    assert live.gang("hangs")["attempt"] == 0
    say("  one has fallen silent, and a rotation has left its logs empty")

    await live.until(lambda: live.gang("hangs")["attempt"], PATIENCE_SECONDS)
    [incident] = live.gang("hangs")["incidents"]
    assert incident["cause"] == "Hung", incident
    say(f"  {incident['message']}")
    await live.running("hangs", attempt=1)
    assert {"hang-0.json", "hang-0.rank-0.log"} <= live.evidence("hangs").keys()


async def _rotated(nodes, pod, times):
    """Counting from now."""
    node = nodes[node_of(pod)]
    before, seen = node.rotations_of(pod), set()
    async with asyncio.timeout(PATIENCE_SECONDS):
        while len(seen) < times:
            await asyncio.sleep(0.2)
            seen |= node.rotations_of(pod) - before


def _hung_jobs(live):
    gangs = (each.raw for each in live.history if each.kind == "Gang")
    return {
        gang["metadata"]["name"].partition("-")[0]
        for gang in gangs
        if gang["status"]["incidents"] or "hang" in gang["status"].get("progress", {})
    }
