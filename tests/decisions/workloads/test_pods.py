"""What a job's pods, Service and PodGroup look like."""

import pytest

from piton.api.resources import POD_GROUP, SERVICE
from tests.simulation.world import World
from tests.support.objects import CHIP, env_of, role

POD_IP = {"fieldPath": "status.podIP"}
LEADER_IP = "10.96.0.7"


def envs(**options):
    return {name: env_of(pod) for name, pod in World(4).submit(**options).pods().items()}


def test_pytorch():
    world = World(4).submit(pods=4, requests={"cpu": 4})
    assert env_of(world.pods()["worker-1"]) == {
        "ASCEND_VISIBLE_DEVICES": {"fieldPath": f"metadata.annotations['{CHIP}']"},
        "MINDX_TASK_ID": world.job()["metadata"]["uid"],
        "MINDX_SERVER_IP": "clusterd-grpc-svc.mindx-dl.svc.cluster.local",
        "MINDX_SERVER_DOMAIN": "clusterd-grpc-svc.mindx-dl.svc.cluster.local",
        "HostNetwork": "false",
        "REPLICA_TYPE": "Worker",
        "HCCL_LOGIC_SUPERPOD_ID": "0",
        "LOCAL_WORLD_SIZE": "8",
        "WORLD_SIZE": "32",
        "LOCAL_RANK": "0,1,2,3,4,5,6,7",
        "RANK": "2",
        "MASTER_ADDR": LEADER_IP,
        "MASTER_PORT": "2222",
    }


def test_tensorflow():
    env = envs(framework="tensorflow", chips=2)
    assert {k: v for k, v in env["worker-0"].items() if k.startswith("CM_")} == {
        "CM_LOCAL_WORKER": "2",
        "CM_WORKER_SIZE": "4",
        "CM_RANK": "1",
        "CM_CHIEF_IP": LEADER_IP,
        "CM_CHIEF_PORT": "2222",
        "CM_CHIEF_DEVICE": "0",
        "CM_WORKER_IP": POD_IP,
    }
    assert env["chief-0"]["CM_CHIEF_IP"] == POD_IP


def test_mindspore_with_a_chipless_scheduler():
    env = envs(framework="mindspore", roles={"Scheduler": role(1, 0), "Worker": role(2)})
    keys = (
        "MS_ROLE",
        "MS_NODE_RANK",
        "MS_SCHED_HOST",
        "MS_LOCAL_WORKER",
        "MS_WORKER_NUM",
        "NPU_POD",
    )
    assert [[pod[key] for key in keys] for pod in env.values()] == [
        ["MS_SCHED", "2", POD_IP, "8", "16", "false"],
        ["MS_WORKER", "0", LEADER_IP, "8", "16", "true"],
        ["MS_WORKER", "1", LEADER_IP, "8", "16", "true"],
    ]


def test_a_lone_mindspore_worker_gets_only_its_chips_and_no_service():
    world = World(1).submit(framework="mindspore", roles={"Worker": role(1, 1)})
    assert list(env_of(world.pods()["worker-0"])) == ["ASCEND_VISIBLE_DEVICES"]
    assert not world.stored[SERVICE]


def test_our_value_wins_in_the_authors_position():
    written = [{"name": "RANK", "value": "9"}, {"name": "LOG", "value": "$(RANK).log"}]
    env = envs(main={"env": written})["master-0"]
    assert list(env.items())[:2] == [("RANK", "0"), ("LOG", "$(RANK).log")]


def test_clusterds_address_is_used_when_it_has_one():
    world = World(2)
    meta = {"namespace": "mindx-dl", "name": "clusterd-grpc-svc"}
    world.put(SERVICE, {"metadata": meta, "spec": {"clusterIP": "10.96.3.3"}})
    assert env_of(world.submit().pods()["master-0"])["MINDX_SERVER_IP"] == "10.96.3.3"


BOTH = {"PROCESS_RECOVER": "on", "ELASTIC_PROCESS_RECOVER_ENABLE": "1"}
ASYNC = {"HCCL_ASYNC_ERROR_HANDLING": "0"}
MINDIO = {"MINDIO_FOR_MINDSPORE": "1"}
RECOVERY = [
    (
        "pytorch",
        "retry,exit,dump,recover",
        {},
        BOTH | ASYNC | {"HIGH_AVAILABILITY": "dump,recover,retry"},
    ),
    (
        "pytorch",
        "elastic-training",
        {},
        ASYNC | {"PROCESS_RECOVER": "on", "HIGH_AVAILABILITY": "elastic-training"},
    ),
    (
        "pytorch",
        "recover-in-place",
        {},
        BOTH | ASYNC | {"HIGH_AVAILABILITY": "recover", "ENABLE_RESTART_FAULT_PROCESS": "on"},
    ),
    ("pytorch", "", {"subHealthyStrategy": "hotSwitch"}, BOTH | {"HIGH_AVAILABILITY": "recover"}),
    ("mindspore", "", {"pod-rescheduling": "on"}, {"MS_ENABLE_TFT": "{RSC:1}"}),
    (
        "mindspore",
        "",
        {"subHealthyStrategy": "hotSwitch"},
        BOTH | MINDIO | {"MS_ENABLE_TFT": "{ARF:1}"},
    ),
    (
        "mindspore",
        "retry,dump",
        {"pod-rescheduling": "on"},
        BOTH
        | MINDIO
        | {"MS_ENABLE_TFT": "{HCCE:1,RSC:1,TTP:1,UCE:1}", "MS_ENABLE_THM": "{HCCL_WATCHDOG:0}"},
    ),
    ("tensorflow", "retry", {}, {}),
]


@pytest.mark.parametrize(("framework", "strategy", "labels", "added"), RECOVERY)
def test_recovery_variables(framework, strategy, labels, added):
    annotations = {"recover-strategy": strategy} if strategy else {}
    plain = envs(framework=framework)["worker-0"]
    asked = envs(framework=framework, labels=labels, annotations=annotations)["worker-0"]
    assert {key: value for key, value in asked.items() if key not in plain} == added


REVISIONS = {
    "plain": ({}, {}, "5824a4f67c"),
    "elastic": ({}, {"piton.sh/elastic": "true"}, "5824a4f67c-2"),
    "requests from a role key": ({}, {"yarn.vcores": "2"}, "243bbd51d2"),
    "anti-affinity from a role key": ({}, {"yarn.component.placement.policy": "4"}, "ce255f8683"),
    "network and recovery": (
        {"tor-affinity": "normal-schema"},
        {"recover-strategy": "retry"},
        "8a320ed2fe",
    ),
}


@pytest.mark.parametrize(("labels", "annotations", "revision"), REVISIONS.values(), ids=REVISIONS)
def test_an_upgrade_keeps_the_revision_and_so_deletes_no_waiting_pod(labels, annotations, revision):
    pod = World(2).submit(labels=labels, annotations=annotations).pods()["master-0"]
    assert pod["metadata"]["annotations"]["piton.sh/revision"] == revision


def test_labels_annotations_and_owner():
    template = {"labels": {"team": "a"}, "annotations": {"note": "b", CHIP: "Ascend910-7"}}
    world = World(1).submit(pods=1, chips=0, labels={"not": "copied"}, meta=template)
    meta, uid = world.pods()["master-0"]["metadata"], world.job()["metadata"]["uid"]
    assert meta["labels"] == {
        "team": "a",
        "training.kubeflow.org/operator-name": "ascendjob-controller",
        "group-name": "mindxdl.gitee.com",
        "training.kubeflow.org/job-name": "train",
        "job-name": "train",
        "training.kubeflow.org/replica-type": "master",
        "replica-type": "master",
        "training.kubeflow.org/replica-index": "0",
        "replica-index": "0",
        "training.kubeflow.org/job-role": "master",
        "version": "0",
    }
    assert (
        meta["annotations"].items()
        >= {
            "note": "b",
            "hccl/rankIndex": "0",
            "scheduling.k8s.io/group-name": f"train-{uid}",
            "volcano.sh/task-spec": "master",
        }.items()
    )
    assert CHIP not in meta["annotations"]
    assert [(each["uid"], each["controller"]) for each in meta["ownerReferences"]] == [(uid, True)]


@pytest.mark.parametrize(
    ("written", "served"),
    [
        ([], {"ascendjob-port": 2222}),
        ([{"name": "ascendjob-port", "containerPort": 29500}], {"ascendjob-port": 29500}),
        ([{"containerPort": 2222}, {"containerPort": 80}], {"tcp-80": 80, "ascendjob-port": 2222}),
    ],
)
def test_the_leaders_ports(written, served):
    world = World(2).submit(main={"ports": written})
    (service,) = world.stored[SERVICE].values()
    assert {port["name"]: port["port"] for port in service["spec"]["ports"]} == served
    assert env_of(world.pods()["worker-0"])["MASTER_PORT"] == str(served["ascendjob-port"])


def test_the_pod_group_is_what_clusterd_reads_and_keeps_what_it_writes():
    world = World(3).submit(
        pods=3, requests={"memory": "1Gi"}, annotations={"recover-strategy": "retry"}
    )
    ((key, group),) = world.stored[POD_GROUP].items()
    assert group["spec"]["minMember"] == 3
    assert group["spec"]["minTaskMember"] == {"master": 1, "worker": 2}
    assert group["spec"]["minResources"] == {CHIP: "24", "memory": "3Gi"}
    assert group["metadata"]["labels"] == {
        "framework": "pytorch",
        "process-recover-enable": "on",
        "subHealthyStrategy": "graceExit",
    }
    assert (group["status"]["phase"], group["status"]["running"]) == ("Running", 3)

    theirs = {
        "labels": {"process-recover-enable": "pause"},
        "annotations": {"ProcessConfirmFault": "1"},
    }
    world.patch(POD_GROUP, key, {"metadata": theirs})
    meta = world.edit({"metadata": {"labels": {"team": "a"}}}).stored[POD_GROUP][key]["metadata"]
    assert meta["labels"].items() >= {"team": "a", "process-recover-enable": "pause"}.items()
    assert "ProcessConfirmFault" in meta["annotations"]
