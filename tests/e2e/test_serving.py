"""The wiring of serving instances, HyperNodes, batch Jobs and bare pods."""

from contextlib import asynccontextmanager

import pytest

from piton.api.resources import BATCH_JOB, HYPER_NODE, POD, POD_GROUP
from piton_sandbox.api import ApiError
from tests.simulation.external import pod, pod_group, rank_of, reference, template
from tests.simulation.serving import L, marked
from tests.support.live import APPS, PODS
from tests.support.objects import FORCE
from tests.support.promises import node_of


def stateful_set(name, worker_index, owner=None, **spec):
    own = {"name": "m", "group-index": "0", "worker-index": worker_index}
    labels = {L + key: value for key, value in own.items()}
    made = marked(template(terminationGracePeriodSeconds=1), labels | FORCE, {L + "size": "2"})
    spec |= {
        "selector": {"matchLabels": labels},
        "template": made,
        "podManagementPolicy": "Parallel",
    }
    return {"metadata": {"name": name, "ownerReferences": [owner] if owner else []}, "spec": spec}


async def test_a_leader_goes_first_and_its_instance_returns_to_its_chips(cluster, sandbox):
    async def add_worker(unlike=None):
        def bound_leader():
            leader = cluster.seen["Pod"].get(("default", "m-0"))
            return leader and node_of(leader) and leader["metadata"]["uid"] != unlike and leader

        await cluster.until(bound_leader)
        leader = bound_leader()
        workers = stateful_set("m-0", "1", reference(POD, leader), ordinals={"start": 1})
        await cluster.api.create(f"{APPS}/statefulsets", workers)
        return await cluster.serving("m-0", 2), leader["metadata"]["uid"]

    await sandbox.add_nodes(2)
    await cluster.api.create(f"{APPS}/statefulsets", stateful_set("m", "0"))
    pods, leader = await add_worker()
    assert {name: rank_of(each) for name, each in pods.items()} == {"m-0": 0, "m-0-1": 1}

    await cluster.submit(pods=1)
    await cluster.says("Scheduled", "busy")
    await sandbox.kubectl("delete", "pod", "m-0", "--cascade=foreground")
    await add_worker(unlike=leader)
    assert not any(map(node_of, cluster.pods().values()))


@asynccontextmanager
async def hyper_nodes(cluster, **members):
    made = []
    for name, (kind, pattern) in members.items():
        spec = {
            "tier": 1,
            "members": [{"type": kind, "selector": {"regexMatch": {"pattern": pattern}}}],
        }
        raw = {
            "apiVersion": HYPER_NODE.api_version,
            "kind": "HyperNode",
            "metadata": {"name": name},
        }
        made.append(await cluster.api.create(HYPER_NODE.path(), raw | {"spec": spec}))
    try:
        yield made
    finally:
        for name in members:
            await cluster.api.delete(HYPER_NODE.path(name=name))


async def test_subgroups_go_under_hyper_nodes_and_a_loop_gets_a_warning(cluster, sandbox):
    await sandbox.add_nodes(4)
    members = {"even": ("Node", "[02]$"), "odd": ("Node", "[13]$"), "loop": ("HyperNode", "loop")}
    async with hyper_nodes(cluster, **members) as (*_, loop):
        limit = {"mode": "hard", "highestTierAllowed": 1}
        policy = {
            "name": "p",
            "matchLabelKeys": ["part"],
            "subGroupSize": 2,
            "networkTopology": limit,
        }
        group = pod_group("g", {"minMember": 4, "subGroupPolicy": [policy]})
        await cluster.api.create(POD_GROUP.path("default"), group)
        for number in range(4):
            made = template(8, {"part": str(number // 2)}, {"scheduling.k8s.io/group-name": "g"})
            await cluster.api.create(PODS, pod(f"g-{number}", made))
        pods = await cluster.serving("g", 4)
        assert [int(node_of(pods[name])[-1]) % 2 for name in sorted(pods)] == [0, 0, 1, 1]
        await cluster.until(
            lambda: any("a loop" in e["message"] for e in cluster.events_about(loop))
        )
    await cluster.api.delete(POD_GROUP.path("default", "g"))


async def test_a_batch_job_s_own_minimum_holds_its_pods_back(cluster, sandbox):
    await sandbox.add_nodes(1)
    meta = {"name": "batch", "annotations": {"huawei.com/schedule_minAvailable": "2"}}
    spec = {
        "parallelism": 2,
        "template": template(restartPolicy="Never", terminationGracePeriodSeconds=1),
    }
    await cluster.api.create(BATCH_JOB.path("default"), {"metadata": meta, "spec": spec})
    try:
        gangs = cluster.seen["Gang"]
        await cluster.until(
            lambda: any("1 of 2 pods fit" in g["status"]["message"] for g in gangs.values())
        )
    finally:
        await sandbox.kubectl("delete", "job", "batch")


async def test_the_api_server_refuses_a_bind_for_an_older_version_of_the_pod(cluster):
    """Giving a bare pod another seat rests on this."""
    made = await cluster.api.create(PODS, pod("bare", template(0, schedulerName="nobody")))
    await cluster.api.patch(f"{PODS}/bare", {"metadata": {"annotations": {"a": "b"}}})
    meta = {key: made["metadata"][key] for key in ("name", "uid", "resourceVersion")}
    with pytest.raises(ApiError, match=r"ResourceVersion|modified"):
        await cluster.api.create(
            f"{PODS}/bare/binding", {"metadata": meta, "target": {"name": "n"}}
        )
