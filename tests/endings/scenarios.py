"""Each scenario brings a pod to one ending, and asserts what Piton makes of it.

A pod has a command, for a real kubelet, and annotations that ask the same of the sandbox.
"""

from tests.endings import statuses
from tests.support import objects
from tests.support.live import JOBS, PODS
from tests.support.objects import main_state
from tests.support.promises import node_of

IMAGE = "registry.invalid/busybox:1"
RETRIES = objects.FORCE | {"fault-retry-times": "1"}
SLEEPS = "sleep inf & wait"
SAVES_ON_SIGTERM = f"trap 'exit 0' TERM; {SLEEPS}"
PROXY = {"name": "proxy", "image": IMAGE, "command": ["sh", "-c", SAVES_ON_SIGTERM]}


class Stage:
    """One job on a cluster. A subclass does what takes a hand on the node."""

    patience = 40
    long_grace = 3
    """A grace period to sit out."""
    waits_for_slow_starts = False
    """Whether to wait the minute after which Piton remarks on a pod that is being created."""

    def __init__(self, live, name):
        self.live, self.name = live, name

    def compare(self, status_name, status):
        statuses.check(status_name, status)

    def check_log(self, pod, text):
        """Only a real kubelet runs the command."""

    async def fill_disk(self, node):
        raise NotImplementedError

    async def fill_volume(self, pod):
        raise NotImplementedError

    async def fail_probe(self, pod):
        raise NotImplementedError

    async def submit(self, script, behaviour=None, *, main=None, sidecar=False, **options):
        marks = {f"sandbox.piton.sh/{key}": str(value) for key, value in (behaviour or {}).items()}
        main = {"image": IMAGE, "command": ["sh", "-c", script]} | (main or {})
        options.setdefault("labels", objects.FORCE)
        job = objects.job(self.name, 1, 1, main=main, meta={"annotations": marks}, **options)
        del job["spec"]["replicaSpecs"]["Worker"]
        if sidecar:
            job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]["containers"].append(PROXY)
        await self.live.submit(job)

    async def until(self, holds):
        return await self.live.until(holds, self.patience)

    def versions(self, attempt=0):
        pods = (change.raw for change in self.live.history if change.kind == "Pod")
        own = (pod for pod in pods if pod["metadata"]["name"] == f"{self.name}-master-0")
        return [pod for pod in own if objects.attempt_of(pod) == attempt]

    async def first(self, holds, attempt=0):
        return await self.until(lambda: next(filter(holds, self.versions(attempt)), None))

    async def runs(self, attempt=0):
        return await self.first(lambda pod: "running" in main_state(pod), attempt)

    async def kubelet_writes(self, status_name, holds, attempt=0):
        pod = await self.first(holds, attempt)
        self.compare(status_name, pod["status"])
        return pod

    async def ends(self, state, reason):
        await self.until(lambda: self.state() == state)
        assert objects.condition(self.live.job(self.name), state)["reason"] == reason

    async def warns(self, *words):
        def has_words(text):
            return all(word in text for word in words)

        def holds():
            job = self.live.job(self.name)
            events = (each for each in self.live.events_about(job) if each["type"] == "Warning")
            said = objects.condition(job, "PodsRunning").get("message", "")
            return has_words(said) and any(has_words(each["message"]) for each in events)

        await self.until(holds)

    def state(self):
        return objects.state_of(self.live.job(self.name))

    def remedies(self):
        return [(each["cause"], each["action"]) for each in self.live.gang(self.name)["incidents"]]

    async def recovers(self, *causes):
        pod = await self.runs(len(causes))
        await self.until(lambda: self.live.gang(self.name)["attempt"] == len(causes))
        assert self.remedies() == [(cause, "RestartJob") for cause in causes]
        await self.until(lambda: self.state() == "Running")
        return pod

    async def clear(self):
        await self.live.api.delete(f"{JOBS}/{self.name}")
        await self.until(lambda: not self.live.pods(self.name))


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def has_ended(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def waits_as(reason):
    return lambda pod: main_state(pod).get("waiting", {}).get("reason") == reason


def exits(code):
    return f"sleep 2; exit {code}", {"run-seconds": 0.2, "exit-code": code}


async def main_crashes_beside_a_sidecar(stage):
    script, behaviour = exits(3)
    await stage.submit(script, behaviour | {"sidecars": "proxy"}, sidecar=True, labels=RETRIES)
    await stage.kubelet_writes("crash-beside-sidecar", lambda pod: "terminated" in main_state(pod))
    await stage.ends("Failed", "JobFailed")
    assert stage.remedies() == [("PodFailed", "RestartJob"), ("PodFailed", "FailJob")]
    assert (
        "exited with code 3" in objects.condition(stage.live.job(stage.name), "Failed")["message"]
    )


async def main_succeeds_beside_a_sidecar(stage):
    script, behaviour = exits(0)
    await stage.submit(script, behaviour | {"sidecars": "proxy"}, sidecar=True)
    await stage.kubelet_writes(
        "success-beside-sidecar", lambda pod: "terminated" in main_state(pod)
    )
    await stage.ends("Succeeded", "JobSucceeded")


async def every_kubelet_refuses_a_sysctl(stage):
    unsafe = {"sysctls": [{"name": "kernel.msgmax", "value": "65536"}]}
    await stage.submit(SLEEPS, securityContext=unsafe, run_policy={"backoffLimit": 2})
    await stage.kubelet_writes("rejected-for-sysctl", has_ended)
    await stage.ends("Failed", "BackoffLimitExceeded")
    assert [cause for cause, _ in stage.remedies()] == ["PodRejected"] * 3
    assert len({node_of(stage.versions(attempt)[-1]) for attempt in range(3)}) == 3


async def _passes_its_storage_limit(stage, status_name, exit_code):
    await stage.submit(
        f"trap 'exit {exit_code}' TERM; {SLEEPS}",
        {"stop-exit-code": exit_code},
        main={"volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]},
        volumes=[{"name": "scratch", "emptyDir": {"sizeLimit": "1Mi"}}],
    )
    await stage.fill_volume(await stage.runs())
    await stage.kubelet_writes(status_name, has_ended)
    await stage.ends("Failed", "JobFailed")
    assert stage.remedies() == [("PodFailed", "FailJob")]
    assert "exceeds the limit" in stage.live.gang(stage.name)["message"]


async def pod_passes_its_storage_limit(stage):
    await _passes_its_storage_limit(stage, "evicted-for-own-storage", 143)


async def pod_passes_its_storage_limit_and_exits_0(stage):
    await _passes_its_storage_limit(stage, "evicted-for-own-storage-exit-0", 0)


async def probe_fails_and_the_process_exits_0(stage):
    probe = {"exec": {"command": ["test", "!", "-e", "/scratch/ballast"]}, "periodSeconds": 1}
    main = {"volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}], "livenessProbe": probe}
    volumes = [{"name": "scratch", "emptyDir": {}}]
    await stage.submit(SAVES_ON_SIGTERM, {"stop-exit-code": 0}, main=main, volumes=volumes)
    await stage.fail_probe(await stage.runs())
    await stage.kubelet_writes("failed-probe-exit-0", has_ended)
    await stage.ends("Failed", "JobFailed")
    assert "failed liveness" in stage.live.gang(stage.name)["message"]


async def crash_loop_spends_backoff_limit(stage):
    await stage.submit(*exits(1), restart="OnFailure", run_policy={"backoffLimit": 5})

    def backs_off_again(pod):
        return (
            waits_as("CrashLoopBackOff")(pod)
            and pod["status"]["containerStatuses"][0]["restartCount"] == 1
        )

    pod = await stage.kubelet_writes("crash-loop", backs_off_again)
    await stage.warns(pod["metadata"]["name"], node_of(pod), "CrashLoopBackOff")
    await stage.until(lambda: stage.live.gang(stage.name)["restarts"])
    assert stage.remedies() == [("PodFailed", "RestartInPlace")]


async def restart_in_place_is_rescheduled(stage):
    await stage.submit(*exits(1), restart="Always", labels=RETRIES)
    await stage.runs(attempt=1)
    await stage.until(stage.remedies)
    assert stage.remedies()[0] == ("PodFailed", "RestartJob")


async def _never_starts(stage, status_name, reason, *, is_named=True, **options):
    await stage.submit(SLEEPS, {"waiting": reason}, **options)
    pod = await stage.kubelet_writes(status_name, waits_as(reason))
    if is_named:
        await stage.warns(pod["metadata"]["name"], node_of(pod), reason)
    # A pod can reach its kubelet before the job has its first status.
    assert await stage.until(stage.state) == "Created"


async def image_cannot_be_pulled(stage):
    absent = {"image": "127.0.0.1:1/absent:1"}
    await _never_starts(stage, "image-pull-back-off", "ImagePullBackOff", main=absent)


async def secret_is_missing(stage):
    main = {"envFrom": [{"secretRef": {"name": "absent"}}]}
    await _never_starts(stage, "config-error", "CreateContainerConfigError", main=main)


async def mount_does_not_come(stage):
    await _never_starts(
        stage,
        "missing-mount",
        "ContainerCreating",
        is_named=stage.waits_for_slow_starts,
        main={"volumeMounts": [{"name": "data", "mountPath": "/data"}]},
        volumes=[{"name": "data", "secret": {"secretName": "absent"}}],
    )


async def shortened_grace_period_is_ignored(stage):
    await stage.submit(f"trap '' TERM; {SLEEPS}", {"stop-seconds": 1000})
    name = (await stage.runs())["metadata"]["name"]
    # A kubelet that hears of both deletes before it acts heeds the shorter, so this may need tries.
    for attempt in range(5):
        if is_ignored := await _seconds_to_stop(stage, name, attempt) > stage.long_grace / 2:
            break
    assert is_ignored
    await stage.live.api.delete(f"{PODS}/{name}", {"gracePeriodSeconds": 1})


async def _seconds_to_stop(stage, name, attempt):
    await stage.live.api.delete(f"{PODS}/{name}", {"gracePeriodSeconds": stage.long_grace})
    await stage.until(lambda: stage.live.gang(stage.name)["attempt"] > attempt)
    await stage.live.api.delete(f"{PODS}/{name}", {"gracePeriodSeconds": 1})
    killed = await stage.kubelet_writes("killed-after-grace", has_ended, attempt)
    await stage.recovers(*["PodDisrupted"] * (attempt + 1))
    seen_at = {id(change.raw): change.seen_at for change in stage.live.history}
    deleted = await stage.first(is_terminating, attempt)
    return seen_at[id(killed)] - seen_at[id(deleted)]


async def deadline_stops_a_pod_and_keeps_it(stage):
    await stage.submit(f"trap 'echo saved; exit 0' TERM; {SLEEPS}", {"stop-exit-code": 0})
    name = (await stage.runs())["metadata"]["name"]
    await stage.live.api.patch(f"{PODS}/{name}", {"spec": {"activeDeadlineSeconds": 1}})
    pod = await stage.kubelet_writes("past-deadline", has_ended)
    await stage.ends("Failed", "JobFailed")
    assert not is_terminating(stage.versions()[-1])
    stage.check_log(pod, "saved")


async def node_is_drained(stage):
    await stage.submit(SAVES_ON_SIGTERM, {"stop-exit-code": 0})
    pod, api = await stage.runs(), stage.live.api
    name, node = pod["metadata"]["name"], f"/api/v1/nodes/{node_of(pod)}"
    await api.patch(node, {"spec": {"unschedulable": True}})
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    await api.create(f"{PODS}/{name}/eviction", eviction)
    await stage.kubelet_writes("drained", has_ended)
    assert node_of(await stage.recovers("PodDisrupted")) != node_of(pod)
    await api.patch(node, {"spec": {"unschedulable": False}})


async def disk_fills_up(stage):
    # With this the node stays open to the job, as it is before its taint has come.
    tolerant = [{"key": "node.kubernetes.io/disk-pressure", "operator": "Exists"}]
    await stage.submit(SAVES_ON_SIGTERM, {"stop-exit-code": 0}, tolerations=tolerant)
    node = node_of(await stage.runs())
    await stage.fill_disk(node)
    await stage.kubelet_writes("evicted-for-pressure", has_ended)
    assert node_of(await stage.recovers("PodDisrupted")) != node
    await stage.clear()

    stage.name += "-again"
    await stage.submit(SLEEPS, tolerations=tolerant, nodeSelector={"kubernetes.io/hostname": node})
    await stage.kubelet_writes("rejected-for-pressure", has_ended)
    await stage.live.says("Scheduled", "Pausing after", stage.name)
    assert stage.remedies()[0] == ("PodRejected", "RestartJob")


SIDE_BY_SIDE = (
    main_crashes_beside_a_sidecar,
    main_succeeds_beside_a_sidecar,
    every_kubelet_refuses_a_sysctl,
    pod_passes_its_storage_limit,
    pod_passes_its_storage_limit_and_exits_0,
    probe_fails_and_the_process_exits_0,
    crash_loop_spends_backoff_limit,
    restart_in_place_is_rescheduled,
    image_cannot_be_pulled,
    secret_is_missing,
    mount_does_not_come,
    shortened_grace_period_is_ignored,
    deadline_stops_a_pod_and_keeps_it,
)
# Each spoils a node. They need three nodes, and the last leaves its disk full.
ONE_BY_ONE = (node_is_drained, disk_fills_up)


async def play(scenario, make_stage):
    stage = make_stage(scenario.__name__.replace("_", "-"))
    await scenario(stage)
    await stage.clear()
