"""Other controllers' pods, made by Kubernetes' real controllers or as Volcano's makes them."""

from piton.api.resources import POD_GROUP, Resource
from tests.simulation import external
from tests.simulation.external import rank_of, reference, template
from tests.support import promises
from tests.support.live import APPS, CONFIG_MAPS, IMPATIENT, PODS
from tests.support.objects import FORCE, SAMPLES, needs_samples

GROUPS = POD_GROUP.path("default")


def workload(kind, name, replicas, labels=None, **spec):
    made = template(labels={"app": name} | (labels or {}), terminationGracePeriodSeconds=1)
    spec |= {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": made}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def ranks(pods):
    return sorted(map(rank_of, pods.values()))


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods.values()}


@needs_samples
async def test_the_published_deployment_runs_and_survives_a_chip(cluster, sandbox, tmp_path):
    name = "default-test-pytorch-8pod-8npu"
    await cluster.operators.use(*IMPATIENT, "--rank-table-directory", str(tmp_path))
    await sandbox.add_nodes(9)
    await sandbox.kubectl("apply", "-f", SAMPLES / "jobs/deployment-910b-8x8-pod-reschedule.yaml")
    before = await cluster.serving(name, 8)
    assert ranks(before) == list(range(8))

    (lost,) = (pod for pod in before.values() if promises.node_of(pod) == "npu-0")
    await sandbox.fault_chip("npu-0", 3)
    after = await cluster.serving(name, 8, unlike=[lost["metadata"]["uid"]])
    assert (ranks(after), len(uids(after) & uids(before))) == (list(range(8)), 7)
    await cluster.quiet()
    assert (tmp_path / f"default.{name}" / "hccl.json").read_text() == cluster.table_data(name)[
        "hccl.json"
    ]
    assert "Ascend910-3 on node npu-0" in await sandbox.kubectl("describe", "deployment", name)


async def test_a_deployment_scales_and_rolls_on_a_full_cluster(cluster, sandbox):
    await sandbox.add_nodes(4)
    await cluster.api.create(f"{APPS}/deployments", workload("Deployment", "serve", 2, FORCE))
    first = await cluster.serving("serve", 2)

    await sandbox.kubectl("scale", "deployment/serve", "--replicas=4")
    scaled = await cluster.serving("serve", 4)
    assert (ranks(scaled), uids(first) <= uids(scaled)) == ([0, 1, 2, 3], True)

    await sandbox.kubectl("set", "image", "deployment/serve", "ascend=trainer:2")
    assert ranks(await cluster.serving("serve", 4, unlike=uids(scaled))) == [0, 1, 2, 3]
    assert not any(gang["status"]["incidents"] for gang in cluster.seen["Gang"].values())
    await cluster.until(lambda: len(cluster.seen["PodGroup"]) == 1)


async def test_a_stateful_set_comes_up_one_pod_at_a_time(cluster, sandbox):
    await sandbox.add_nodes(3)
    await cluster.api.create(f"{APPS}/statefulsets", workload("StatefulSet", "db", 3))
    pods = await cluster.serving("db", 3)
    assert {name: rank_of(pod) for name, pod in pods.items()} == {"db-0": 0, "db-1": 1, "db-2": 2}


async def test_a_volcano_job_is_admitted_gets_its_ranks_and_survives_a_chip(cluster, sandbox):
    await sandbox.add_nodes(4)
    # Any object can stand in for the Job, whose CRD comes with Volcano's controller.
    stand_in = await cluster.api.create(CONFIG_MAPS, {"metadata": {"name": "vc"}})
    owner, tasks = (
        reference(Resource("", "v1", "ConfigMap", ""), stand_in),
        {"master": 1, "worker": 2},
    )
    group = await cluster.api.create(GROUPS, external.volcano_group(owner, tasks, FORCE))

    async def make_pods():
        key = ("default", group["metadata"]["name"])
        await cluster.until(
            lambda: (
                cluster.seen["PodGroup"].get(key, group)["status"]["phase"] == "Inqueue"
                and not cluster.seen["Pod"]
            )
        )
        for task, size in tasks.items():
            for index in range(size):
                await cluster.api.create(PODS, external.volcano_pod(owner, task, index))
        pods = await cluster.serving("vc", 3)
        assert [rank_of(pods[name]) for name in sorted(pods)] == [0, 1, 2]
        await cluster.until(lambda: cluster.seen["PodGroup"][key]["status"]["running"] == 3)
        return {promises.node_of(pod) for pod in pods.values()}

    try:
        assert "npu-1" in await make_pods()
        await sandbox.fault_chip("npu-1", 0)
        assert await make_pods() == {"npu-0", "npu-2", "npu-3"}

        await cluster.quiet()
        rival = '{"status": {"conditions": [{"type": "Unschedulable", "status": "True"}]}}'
        await sandbox.kubectl(
            "patch",
            "podgroup",
            group["metadata"]["name"],
            "--type=merge",
            "--field-manager=vc-scheduler",
            "-p",
            rival,
        )
        await cluster.until(
            lambda: any("vc-scheduler also" in e["message"] for e in cluster.events_about(group))
        )
    finally:
        await cluster.api.delete(f"{CONFIG_MAPS}/vc")


async def test_a_gated_bare_pod_waits_and_is_told_why(cluster, sandbox):
    gated = template(schedulingGates=[{"name": "example.com/quota"}])
    await cluster.api.create(PODS, external.pod("bare", gated))
    await cluster.until(
        lambda: any(
            "gate example.com/quota" in g["status"]["message"]
            for g in cluster.seen["Gang"].values()
        )
    )
    await cluster.api.patch(f"{PODS}/bare", {"spec": {"schedulingGates": None}})
    await cluster.until(
        lambda: (
            cluster.seen["Pod"]["default", "bare"]["status"]["conditions"][0]["reason"]
            == "Unschedulable"
        )
    )
    await sandbox.add_nodes(1)
    await cluster.serving("bare", 1)
