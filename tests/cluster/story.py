"""What an administrator does with the chart, and what must be true after each step."""

import asyncio
import json

from piton_sandbox.device_plugin import CONSUMED, PREDICATE_TIME
from piton_sandbox.workers import cancel
from tests.cluster.device_plugin import ALLOCATED
from tests.cluster.images import BUSYBOX, REGISTRY
from tests.cluster.progress import say
from tests.cluster.release import RELEASE, install, replicas, uninstall
from tests.support import objects
from tests.support.live import JOBS, LEASE
from tests.support.promises import annotation, broken_promises, node_of

BROKEN_CHIP = 3
PATIENCE_SECONDS = 120
# As a trainer does, it waits for the rank table in its volume.
TRAINER = f"""
trap 'exit 143' TERM
echo ${ALLOCATED}
until grep -q completed /table/hccl.json; do sleep 0.2; done
cat /table/hccl.json; echo
sleep inf & wait
"""


def job(name, pods, chips):
    mount = {"name": "ranktable", "mountPath": "/table"}
    return objects.job(
        name,
        pods,
        chips,
        labels=objects.FORCE,
        main={"image": BUSYBOX, "command": ["sh", "-c", TRAINER], "volumeMounts": [mount]},
        volumes=[{"name": "ranktable", "configMap": {"name": f"rings-config-{name}"}}],
    )


def container_of(pod):
    return pod["status"].get("containerStatuses", [{}])[0]


def processes(pods):
    """What would differ if a pod or its container had been replaced or had ended."""
    return {
        pod["metadata"]["uid"]: (
            pod["metadata"].get("deletionTimestamp"),
            container_of(pod)["containerID"],
            container_of(pod)["state"],
        )
        for pod in pods.values()
    }


class Story:
    def __init__(self, plane, live, nodes, plugins, chart, version):
        self._plane = plane
        self._live = live
        self._nodes = nodes
        self._plugins = plugins
        self._chart = chart
        self._version = version

    async def tell(self):
        await self.install()
        recording = asyncio.create_task(self._live.record())
        await self._replicas_ready(self._version)
        await self.run_job()
        faulty_node = await self.break_chip()
        undisturbed = self._training()
        await self.upgrade()
        await self.run_small_job(faulty_node)
        assert self._training() == undisturbed, "the upgrade disturbed the job"
        await self.uninstall()
        assert self._training() == undisturbed, "the uninstall disturbed the job"
        await cancel(recording)
        broken = broken_promises(self._live.history)
        assert not broken, broken
        say("Passed: the job's containers never restarted, and no promise was broken")

    async def install(self):
        say("Installing the chart, at the restricted pod security level")
        await install(self._plane, self._chart)

    async def run_job(self):
        say("Running a job of two pods")
        await self._live.submit(job("train", pods=2, chips=8))
        await self._check_running("train", attempt=0)

    async def break_chip(self):
        node = self._live.nodes()[-1]
        say(f"Breaking chip {BROKEN_CHIP} of {node}")
        await self._plugins[node].break_chip(BROKEN_CHIP)
        await self._check_running("train", attempt=1)
        assert node not in self._live.nodes()
        return node

    async def upgrade(self):
        say("Upgrading to another image tag and setting")
        self._check_replicas()
        for node in self._nodes.values():
            await node.ctr(
                "images", "tag", f"{REGISTRY}/piton:{self._version}", f"{REGISTRY}/piton:next"
            )
        values = "--set=image.tag=next,settings.nodeLostSeconds=20"
        await self._plane.command(
            "helm", "upgrade", *RELEASE, self._chart, "--reuse-values", values
        )
        await self._replicas_ready("next")

    async def run_small_job(self, faulty_node):
        say("Running a job on part of a node, to see the new replicas work")
        await self._live.submit(job("small", pods=1, chips=4))
        [pod] = await self._check_running("small", attempt=0)
        assert node_of(pod) == faulty_node
        assert f"Ascend910-{BROKEN_CHIP}" not in annotation(pod, objects.CHIP)
        assert annotation(pod, PREDICATE_TIME) == CONSUMED
        holder = (await self._plane.api.get(LEASE))["spec"]["holderIdentity"]
        assert holder.startswith(tuple(self._replicas())), holder
        self._check_replicas()

    async def uninstall(self):
        say("Uninstalling")
        await uninstall(self._plane, self._live)
        survivor = await self._plane.api.get(f"{JOBS}/train")
        assert objects.state_of(survivor) == "Running"
        assert "deletionTimestamp" not in survivor["metadata"]

    async def _check_running(self, name, attempt):
        """Every container must print the chips that Piton chose, and the attempt's rank table."""
        pods = (await self._live.running(name, attempt)).values()
        say(f"  attempt {attempt} runs on {', '.join(self._live.nodes(name))}")
        for pod in pods:
            async with asyncio.timeout(PATIENCE_SECONDS):
                while len(output := self._output_of(pod)) < 2:  # noqa: ASYNC110 (a file)
                    await asyncio.sleep(0.2)
            assert set(output[0].split(",")) == set(annotation(pod, objects.CHIP).split(",")), (
                output
            )
            assert json.loads(output[1]) == self._live.table(name), output
        say("  its containers have their chips and the rank table")
        return list(self._live.pods(name).values())

    async def _replicas_ready(self, tag):
        """Not `helm --wait`, which would sit through a crash loop and then not say why."""

        def ready(pod):
            status = container_of(pod)
            assert not status.get("restartCount"), "\n".join(self._output_of(pod))
            return status.get("ready") and pod["spec"]["containers"][0]["image"].endswith(f":{tag}")

        def both_ready():
            return [ready(pod) for pod in self._replicas().values()] == [True, True]

        await self._live.until(both_ready, PATIENCE_SECONDS)
        say(f"  two replicas of piton:{tag} are ready")

    def _check_replicas(self):
        for pod in self._replicas().values():
            status, output = container_of(pod), self._output_of(pod)
            assert (status["ready"], status["restartCount"]) == (True, 0), status
            assert {json.loads(line)["level"] for line in output} <= {"info", "warning"}, output

    def _replicas(self):
        return replicas(self._live)

    def _training(self):
        return processes(self._live.pods()), self._live.table_data(), self._live.gang()["attempt"]

    def _output_of(self, pod):
        return self._nodes[node_of(pod)].output_of(pod)
