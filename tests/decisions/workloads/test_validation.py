"""An invalid job fails, naming the field and the fix."""

import re

import pytest

from piton.api.core import REQUIRED
from piton.api.quantity import parse_quantity
from piton.api.resources import EVENT
from tests.simulation.world import World
from tests.support.objects import CHIP, FORCE, apart_from, job, pod_term, role


def master(**options):
    return job(roles={"Master": role(**options)})


def resources(**given):
    return master(main={"resources": given})


POLICY = "huawei.com/schedule_policy"


def levels(config):
    return {POLICY: "multilevel", "huawei.com/affinity-config": config}


SIDE = {"name": "side", "image": "x", "resources": {"limits": {CHIP: 1}}}
INVALID = {
    "unknown framework": (
        job(labels={"framework": "PyTorch"}),
        "InvalidFramework",
        "mean pytorch?",
    ),
    "no roles": (job() | {"spec": {"replicaSpecs": {}}}, "InvalidSpecs", "spec.replicaSpecs"),
    "success policy": (job(success_policy="All"), "InvalidSuccessPolicy", "AllWorkers"),
    "lower-case role": (job(roles={"master": role()}), "InvalidReplicaType", "mean Master?"),
    "another's role": (job(roles={"Chief": role()}), "InvalidReplicaType", "replicaSpecs.Chief"),
    "no leader": (job(roles={"Worker": role()}), "InvalidReplicaType", "no Master"),
    "no MindSpore leader": (
        job(framework="mindspore", roles={"Worker": role(2, 1)}),
        "InvalidReplicaSpec",
        "no Scheduler",
    ),
    "two leaders": (master(replicas=2), "InvalidReplicaSpec", "Master.replicas is 2"),
    "negative replicas": (job(pods=0), "InvalidReplicaSpec", "Worker.replicas is -1"),
    "too many replicas": (job(pods=20_002), "InvalidReplicaSpec", "0 to 20000"),
    "restart policy": (master(restart="never"), "InvalidReplicaSpec", "mean Never?"),
    "no containers": (master(containers=[]), "InvalidReplicaSpec", "containers is empty"),
    "nodeName": (master(nodeName="n0"), "InvalidReplicaSpec", "nodeSelector"),
    "not a quantity": (master(requests={"memory": "8GB"}), "InvalidReplicaSpec", "limits.memory"),
    "no main container": (master(main={"name": "train"}), "InvalidContainer", "named ascend"),
    "no image": (master(main={"image": ""}), "InvalidContainer", "image"),
    "env as a map": (master(main={"env": {"A": "1"}}), "InvalidContainer", "env"),
    "chips elsewhere": (master(initContainers=[SIDE]), "InvalidContainer", "containers[side]"),
    "no limit": (resources(requests={CHIP: 1}), "InvalidContainer", "requests and limits"),
    "half a chip": (resources(limits={CHIP: "500m"}), "InvalidContainer", "whole number"),
    "Ascend 950": (
        resources(limits={"huawei.com/Ascend950": 1}),
        "InvalidContainer",
        "huawei.com/npu",
    ),
    "its policy": (
        job(annotations={POLICY: "chip8-node8-sp"}),
        "NotSupportPolicy",
        "no policy for",
    ),
    "its racks": (job(annotations={"ra-block": "64"}), "NotSupported", "ra-block"),
    "soft sharing": (
        job(annotations={POLICY: "chip1-softShareDev"}),
        "InvalidResourceRequest",
        "aicoreQuota is missing",
    ),
    "wrong case": (resources(limits={CHIP.lower(): 1}), "InvalidContainer", f"mean {CHIP}?"),
    "two families": (
        job(roles={"Master": role(), "Worker": role(family="Ascend310")}),
        "InvalidResourceRequest",
        "Use one resource",
    ),
    "five on a 310 card": (
        job(chips=5, family="Ascend310", labels={"npu-310-strategy": "card"}),
        "InvalidResourceRequest",
        "Use 1 to 4",
    ),
    "a 310 strategy": (
        job(family="Ascend310", labels={"npu-310-strategy": "x"}),
        "InvalidArgument",
        "chip or card",
    ),
    "distributed inference on two pods": (
        job(family="Ascend310P", labels={"duo": "true", "distributed": "true"}),
        "InvalidResourceRequest",
        "allows 1 pod",
    ),
    "one die each": (
        job(chips=1, annotations={POLICY: "chip2-node16"}),
        "InvalidResourceRequest",
        "several pods",
    ),
    "a block in nodes": (
        job(chips=16, annotations={"sp-block": "2"}),
        "InvalidArgument",
        "counts chips",
    ),
    "a block that does not divide": (
        job(pods=3, chips=16, annotations={"sp-block": "32"}),
        "InvalidArgument",
        "divides 48",
    ),
    "part of a node in a block": (
        job(annotations={"sp-block": "16"}),
        "InvalidArgument",
        "ask for 16",
    ),
    "a lone pod's block": (job(pods=1, annotations={"sp-block": "16"}), "InvalidArgument", "use 8"),
    "a block beyond a super pod": (
        job(pods=49, chips=16, annotations={POLICY: "chip2-node16-sp"}),
        "InvalidArgument",
        "superPodSize",
    ),
    "a chipless pod in a block": (
        job(roles={"Master": role(1, 0), "Worker": role(2, 16)}, annotations={"sp-block": "32"}),
        "InvalidResourceRequest",
        "skip-ascend-plugin",
    ),
    "a gap in the levels": (job(annotations=levels("level2=2")), "InvalidArgument", "from 1 up"),
    "levels that do not divide": (
        job(pods=6, annotations=levels("level1=2,level2=3")),
        "InvalidArgument",
        "divide",
    ),
    "a switch policy": (
        job(labels={"tor-affinity": "large-model"}),
        "InvalidArgument",
        "large-model-schema",
    ),
    "two static vNPUs": (resources(limits={f"{CHIP}-2c": 2}), "InvalidResourceRequest", "Use 1"),
    "cores by default": (
        resources(limits={"huawei.com/npu-core": 2}),
        "NotSupportPolicy",
        "presetVirtualDevice",
    ),
    "910b": (resources(limits={f"{CHIP}b": 1}), "InvalidContainer", "910B chips are"),
    "illegal on its kind": (
        job(chips=3, nodeSelector={"accelerator-type": "module"}),
        "InvalidResourceRequest",
        "module does not allow. Use 1, 2, 4 or 8.",
    ),
    "illegal on every kind": (job(chips=9), "InvalidResourceRequest", "14 or 16"),
    "minAvailable": (
        job(run_policy={"schedulingPolicy": {"minAvailable": 3}}),
        "InvalidRunPolicy",
        "minAvailable is 3",
    ),
    "deadline": (
        job(run_policy={"activeDeadlineSeconds": 0}),
        "InvalidRunPolicy",
        "activeDeadline",
    ),
    "long name": (job("x" * 55), "InvalidName", "at most 54"),
    "dotted name": (job("a.b"), "InvalidName", "no dot"),
    "scale-out": (job(labels={"scaleout-type": "ib"}), "InvalidScaleOutConfig", "roce"),
    "unequal roles under ClusterD": (
        job(
            roles={"Master": role(1, 4), "Worker": role()}, annotations={"recover-strategy": "dump"}
        ),
        "InvalidReplicaSpec",
        "recover-strategy",
    ),
}


@pytest.mark.parametrize(("manifest", "code", "said"), INVALID.values(), ids=INVALID)
def test_invalid(manifest, code, said):
    world, name = World(2).submit(manifest), manifest["metadata"]["name"]
    failed = world.condition("Failed", name)
    assert failed["reason"] == "JobValidFailed"
    assert failed["message"].startswith(f"{code}: ")
    assert said in failed["message"]
    assert "completionTime" in world.job(name)["status"]
    assert not world.pods(name)


def test_the_message_names_every_error():
    manifest = job(chips=9, labels={"framework": "jax"}, success_policy="All")
    message = World(2).submit(manifest).condition("Failed")["message"]
    assert re.findall(r"(Invalid\w+): ", message) == [
        *("InvalidSuccessPolicy", "InvalidFramework"),
        *("InvalidResourceRequest", "InvalidResourceRequest"),
    ]


def test_the_message_counts_the_errors_that_it_has_no_room_for():
    wrong = resources(limits={f"{CHIP}x{number}": 1 for number in range(20)})
    message = World(2).submit(wrong).condition("Failed")["message"]
    assert message.count("InvalidContainer: ") == 8
    assert "piton check lists 12 more." in message


def test_a_bad_edit_does_not_cost_a_running_job_its_run():
    world = World(2).submit().edit({"metadata": {"labels": {"framework": "jax"}}})
    assert world.state() == "Running"
    assert world.condition("SpecAccepted")["reason"] == "InvalidFramework"
    world.edit({"metadata": {"labels": {"framework": "pytorch"}}})
    assert not world.condition("SpecAccepted")
    assert world.gang()["attempt"] == 0


WARNED = {
    "a misspelt mode": (job(labels={"fault-scheduling": "Force"}), "Did you mean force?"),
    "a misspelt strategy": (job(labels={"subHealthyStrategy": "hotswitch"}), "mean hotSwitch?"),
    "a misspelt key": (job(labels={"fault-schedulng": "force"}), "Did you mean fault-scheduling?"),
    "a label as an annotation": (job(annotations=FORCE), "Make it a label."),
    "a misspelt switch": (job(labels={"pod-rescheduling": "On"}), "Did you mean on?"),
    "a timeout out of range": (job(annotations={"wait-reschedule-timeout": "5"}), "30 to 270"),
    "a misspelt path": (job(annotations={"huawei.com/recover_policy_path": "pods"}), "mean pod?"),
    "spares in words": (job(annotations={"piton.sh/spare-nodes": "two"}), "counts as 0"),
    "a strategy alone": (job(labels={"subHealthyStrategy": "forceExit"}), "without fault-"),
    "retries in words": (job(labels=FORCE | {"fault-retry-times": "ten"}), "counts as 0"),
    "retries alone": (job(labels={"fault-retry-times": "3"}), "without fault-scheduling"),
    "a spaced list": (
        job(labels=FORCE, annotations={"recover-strategy": "retry, dump"}),
        "mean dump?",
    ),
    "a clean-up typo": (job(run_policy={"cleanPodPolicy": "running"}), "counts as All"),
    "a template's restartPolicy": (job(restartPolicy="Always"), "replaces the template's"),
    "a rank table file": (job(volumes=[{"name": "ranktable", "nfs": {}}]), "rankTableDirectory"),
    "another job's rank table": (
        job(volumes=[{"name": "table", "configMap": {"name": "rings-config-old"}}]),
        "is another job's. Did you mean rings-config-",
    ),
    "millibytes": (job(requests={"memory": "512m"}), "Use Mi or Gi."),
    "a key in capitals": (job(labels={"FAULT_SCHEDULING": "force"}), "mean fault-scheduling?"),
    "an annotation as a label": (job(labels={"sp-block": "16"}), "Make it an annotation."),
    "that, misspelt too": (job(labels={"SP-block": "16"}), "mean sp-block? Make it an annotation."),
    "a template's misspelt key": (job(meta={"labels": {"tor-afinity": "null"}}), "tor-affinity?"),
    "a job's key on a template": (
        job(meta={"annotations": {"recover-strategy": "dump"}}),
        "an annotation of the job itself",
    ),
    "single pods alone": (job(labels={"pod-rescheduling": "on"}), "without fault-scheduling"),
    "recovery alone": (job(annotations={"recover-strategy": "dump"}), "without fault-scheduling"),
    "another job's name": (
        job(affinity=apart_from(pod_term({"job-name": "old"}))),
        "names job old, so it does not keep this job's own pods apart. Did you mean train?",
    ),
    "an unknown policy": (job(annotations={POLICY: "chip8-node9"}), "mean chip8-node8?"),
}


@pytest.mark.parametrize(("manifest", "said"), WARNED.values(), ids=WARNED)
def test_what_will_not_act_is_named_and_the_job_runs(manifest, said):
    world = World(2).submit(manifest)
    assert said in world.condition("SpecAccepted")["message"]
    sent = [e["message"] for e in world.stored[EVENT].values() if e["reason"] == "SettingIgnored"]
    assert " ".join(sent) == world.condition("SpecAccepted")["message"]
    assert world.state() == "Running"


@pytest.mark.parametrize(
    ("text", "thousandths"),
    [("1", 1000), ("0.1", 100), ("1n", 1), ("1e3", 10**6), ("1E", 10**21), ("1.5Ki", 1_536_000)],
)
def test_quantities_are_exact(text, thousandths):
    assert parse_quantity(text) == thousandths


def test_a_kind_in_capitals_is_pointed_out():
    world = World(2).submit(nodeSelector={"accelerator-type": "module-910B-8"})
    assert "Did you mean module-910b-8?" in world.condition("SpecAccepted")["message"]


def one_of(key, *values):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}


def selecting(key, value):
    return {"nodeSelector": {key: value}}


@pytest.mark.parametrize(
    ("family", "nodes", "other"),
    [
        ("Ascend310P", selecting("accelerator-type", "module-910b-8"), "Ascend910"),
        ("Ascend310P", selecting("accelerator-type", "card-910b-2"), "Ascend910"),
        ("Ascend910", selecting("accelerator", "huawei-Ascend310P"), "Ascend310P"),
        ("Ascend310", selecting("servertype", "Ascend310P-8"), "Ascend310P"),
        ("Ascend910", selecting("node.kubernetes.io/npu.chip.name", "310P3"), "Ascend310P"),
        ("Ascend910", selecting("infer-card-type", "card-300i-duo"), "Ascend310P"),
        ("Ascend310", one_of("accelerator-type", "module", "half"), "Ascend910"),
        ("Ascend310", one_of("accelerator", "huawei-Ascend910", "huawei-Ascend310"), None),
        ("Ascend310P", selecting("accelerator", "huawei-Ascend310P"), None),
        ("Ascend310P", selecting("accelerator-type", "card"), None),
        ("Ascend310P", selecting("servertype", "soc"), None),
    ],
)
def test_nodes_of_another_chip_family_are_pointed_out(family, nodes, other):
    said = World(2).submit(chips=2, family=family, **nodes).condition("SpecAccepted")
    assert f"selects nodes with {other} chips" in said["message"] if other else not said
