"""From the same manifest Piton makes what MindCluster made, but for the named differences."""

import json
import re
from fnmatch import fnmatchcase
from functools import cache

import pytest
import yaml

from piton.api.base import Key
from piton.api.resources import (
    ASCEND_JOB,
    CONFIG_MAP,
    NODE,
    POD,
    POD_GROUP,
    REPLICA_SET,
    SERVICE,
)
from tests.simulation.external import DEPLOYMENT, reference
from tests.simulation.world import World
from tests.support.objects import SAMPLES, needs_samples

pytestmark = needs_samples

RECORDED = SAMPLES / "recorded" / "upstream"
CONFIGURATION = "ascend.kubectl.kubernetes.io/ascend-910-configuration"
NEWER_KEY = "ascend.kubectl.kubernetes.io/ascend-npu-configuration"
DUO = {"infer-card-type": "card-300i-duo"}
# The kind of node that each sample ran on, and its chips.
HARDWARE = {
    "deployment-910b-8x8-pod-reschedule": ("module-910b-8", 8),
    "infer-310p-duo-1x8-ranktable": ("310p-duo", 8),
    "mindie-controller-no-npu": ("module-910b-8", 8),
    "mindie-server-910b-2x8": ("module-910b-8", 8),
    "mindspore-910-1x1-worker-only": ("module", 8),
    "mindspore-910b-2x8-ranktable-process-recover": ("module-910b-8", 8),
    "mindspore-910b-x86-2x16-cpu-scheduler": ("module-910b-16", 16),
    "pytorch-910-2x8": ("module", 8),
    "pytorch-910b-1x8-zero-workers": ("module-910b-8", 8),
    "pytorch-910b-2x8-resumable-qwen3": ("module-910b-8", 8),
    "pytorch-910b-card-2x2-ranktable": ("card-910b-2", 2),
    "pytorch-a3-superpod-2x16-policy-annotation": ("module-a3-16-super-pod", 16),
    "tensorflow-910-2x8-grace": ("module", 8),
    "vcjob-pytorch-910-1x8-ranktable": ("module", 8),
    "verl-a3-superpod-2x16-reschedule": ("module-a3-16-super-pod", 16),
}
# By name, the patterns of its lines: `sample: path: upstream's value -> Piton's`.
DIFFERENCES = {
    "a pod says its attempt, revision, queue and table": [
        "*/annotations/piton.sh/charged-to: nothing -> default",
        "*/annotations/piton.sh/attempt: nothing -> 0",
        "*/annotations/piton.sh/revision: nothing -> *",
        "*/annotations/piton.sh/template-hash: nothing -> *",
        "vcjob-*/annotations/piton.sh/table-version: nothing -> 1800000000",
    ],
    "a pod names its group by both of Volcano's keys": [
        "*/annotations/scheduling.volcano.sh/group-name: nothing -> *-<uid>"
    ],
    "a leader without chips has the rank after the last worker": [
        "*-cpu-scheduler: *-scheduler-0/*/hccl/rankIndex: 0 -> 2",
        "*-cpu-scheduler: *-scheduler-0/*/env/MS_NODE_RANK: 0 -> 2",
    ],
    "a 910's configuration always has the 910 key": [
        f"*-worker-only: */{NEWER_KEY}/*: * -> nothing",
        f"*-worker-only: */{CONFIGURATION}/*: nothing -> *",
    ],
    "the table's ConfigMap is made if the user has not": ["*: table/*: nothing -> a table"],
    "a table says its attempt": ["*: table/*/attempt: nothing -> 0"],
    "a table's first version is the time": ["*: table/*/version: 0 -> 1800000000"],
    "a distributed job on Duo cards is placed": [
        "infer-310p-duo-*: pod/*/spec/nodeName: False -> True",
        "infer-310p-duo-*: pod/*/annotations/huawei.com/Ascend310P: nothing -> *",
        "infer-310p-duo-*: pod/*/annotations/huawei.com/AscendReal: nothing -> *",
        "infer-310p-duo-*: pod/*/annotations/predicate-time: nothing -> *",
        "infer-310p-duo-*: pod/*/annotations/distributed-job: nothing -> *",
        f"infer-310p-duo-*: pod/*/{CONFIGURATION}/*: nothing -> *",
        "infer-310p-duo-*: file/*: nothing -> *",
    ],
}

# What the API server adds to a pod or Service that leaves it out.
DEFAULTS = (
    "*/spec/dnsPolicy = ClusterFirst",
    "*/spec/enableServiceLinks = True",
    "*/spec/preemptionPolicy = PreemptLowerPriority",
    "*/spec/priority = 0",
    "*/spec/serviceAccount* = default",
    "*/spec/terminationGracePeriodSeconds = 30",
    "*/tolerations/?/key = node.kubernetes.io/*",
    "*/tolerations/?/effect = NoExecute",
    "*/tolerations/?/operator = Exists",
    "*/tolerations/?/tolerationSeconds = 300",
    "*/terminationMessageP*",
    "*/fieldRef/apiVersion = v1",
    "*/hostPath/type = ",
    "*/defaultMode = 420",
    "*/ports/*/protocol = TCP",
    "*/ports/*/hostPort = *",
    "*Probe/failureThreshold = 3",
    "*Probe/successThreshold = 1",
    "*Probe/timeoutSeconds = 1",
    "*/kube-api-access*",
    "service/*/spec/clusterIPs/*",
    "service/*/spec/internalTrafficPolicy = Cluster",
    "service/*/spec/ipFamil*",
    "service/*/spec/sessionAffinity = None",
    "service/*/spec/type = ClusterIP",
    "service/*/targetPort = *",
)
FROM_THE_SCHEDULER = (CONFIGURATION, "distributed-job", "hccl/rankIndex", "predicate-time")
ABSENT = "nothing"


def read(path):
    return list(filter(None, yaml.load_all(path.read_text(), yaml.CSafeLoader)))


def recorded(sample, name):
    path = RECORDED / sample / f"{name}.yaml"
    return read(path)[0] if path.exists() else []


def run_under_piton(sample):
    world = World(rank_table_directory="/tables")
    pods = recorded(sample, "pods")
    selected = {k: v for pod in pods for k, v in pod["spec"].get("nodeSelector", {}).items()}
    for number in range(len(pods) + 1):
        add_node(world, number, *HARDWARE[sample], selected)
    clusterd = {"name": "clusterd-grpc-svc", "namespace": "mindx-dl"}
    world.put(SERVICE, {"metadata": clusterd, "spec": {"clusterIP": "10.96.0.9"}})
    for raw in read(SAMPLES / "jobs" / f"{sample}.yaml"):
        raw["metadata"].setdefault("namespace", "default")
        if resource := {"ConfigMap": CONFIG_MAP, "AscendJob": ASCEND_JOB}.get(raw["kind"]):
            world.put(resource, raw)
        elif raw["kind"] in ("Deployment", "Job"):
            make_as_its_controller_did(world, sample, raw)
    return world.wait(3)


def add_node(world, number, kind, chips, labels):
    name, is_a3 = f"n{number}", "a3" in kind
    options = {"labels": labels, "super_pod": 0 if is_a3 else -1}
    if kind == "310p-duo":
        kind, options = None, options | {"family": "Ascend310P", "labels": labels | DUO}
    world.add_node(name, kind, chips=chips, **options)
    marks = world.stored[NODE][Key("", name)]["metadata"]["annotations"]
    inventory = json.loads(marks["baseDeviceInfos"])
    for at, chip in enumerate(inventory.values() if is_a3 else ()):
        chip["SuperDeviceID"] = 1000 * number + at
    marks = {"baseDeviceInfos": json.dumps(inventory), "serverIndex": str(number if is_a3 else -1)}
    world.patch(NODE, Key("", name), {"metadata": {"annotations": marks}})


def make_as_its_controller_did(world, sample, workload):
    (group,) = recorded(sample, "podgroups")
    owner = group["metadata"]["ownerReferences"][0] | {"uid": "uid-0"}
    if workload["kind"] == "Deployment":
        meta = {
            "name": owner["name"],
            "namespace": "default",
            "annotations": {"deployment.kubernetes.io/revision": "1"},
            "ownerReferences": [reference(DEPLOYMENT, world.put(DEPLOYMENT, workload))],
        }
        made = world.put(REPLICA_SET, {"metadata": meta, "spec": workload["spec"]})
        owner["uid"] = made["metadata"]["uid"]
    for resource, name in ((POD_GROUP, "podgroups"), (POD, "pods")):
        for each in recorded(sample, name):
            raw = json.loads(json.dumps(each).replace("<uid>", owner["uid"]))
            marks = raw["metadata"]["annotations"]
            for key in (*FROM_THE_SCHEDULER, "huawei.com/Ascend910", "huawei.com/AscendReal"):
                marks.pop(key, None)
            raw["spec"].pop("nodeName", None)
            raw["metadata"]["ownerReferences"] = [owner]
            world.put(resource, raw | {"status": {}})


def values_by_path(pods, services, config_maps, files):
    tables = {
        each["metadata"]["name"]: each["data"]
        | {"hccl.json": json.loads(each["data"]["hccl.json"])}
        for each in config_maps
        if each["metadata"]["name"].startswith("rings-config-")
    }
    tree = {
        "pod": {pod["metadata"]["name"]: comparable(pod) for pod in pods},
        "service": {
            each["metadata"]["name"]: {"metadata": each["metadata"], "spec": each["spec"]}
            for each in services
            if each["metadata"].get("ownerReferences", [{}])[0].get("kind") == "AscendJob"
        },
        "table": tables,
        "file": {job: json.loads(text) for job, text in files.items()},
    }
    whose = {"10.96.0.7": "<service-ip>", "10.96.0.9": "<clusterd-service-ip>"}
    whose |= {address: holder for pod in pods for address, holder in addresses_of(pod)}
    return {
        path: whose.get((path.rpartition("/")[2], value))
        or whose.get(value)
        or re.sub(r"uid-\d+", "<uid>", value)
        for path, value in flattened(tree)
        if not path.endswith(("/uid", "/resourceVersion", "/creationTimestamp"))
    }


def comparable(pod):
    marks = dict(pod["metadata"]["annotations"])
    marks |= {key: json.loads(marks[key]) for key in (CONFIGURATION, NEWER_KEY) if key in marks}
    if "predicate-time" in marks:
        marks["predicate-time"] = "<time>"
    is_bound = {"nodeName": bool(pod["spec"].get("nodeName"))}
    return {"metadata": pod["metadata"] | {"annotations": marks}, "spec": pod["spec"] | is_bound}


def addresses_of(pod):
    """Each scheduler may choose any of the equal nodes, so addresses are compared by holder."""
    marks = comparable(pod)["metadata"]["annotations"]
    if not (found := marks.get(CONFIGURATION) or marks.get(NEWER_KEY)):
        return
    holder = f"rank {marks['hccl/rankIndex']}"
    yield found["host_ip"], f"host of {holder}"
    yield (
        pod["status"]["podIP"],
        f"{'host' if pod['spec'].get('hostNetwork') else 'pod'} of {holder}",
    )
    yield from ((c["device_ip"], f"chip {c['device_id']} of {holder}") for c in found["devices"])
    if found["super_pod_id"] >= 0:
        yield ("server_index", found["server_index"]), f"host of {holder}"
        for chip in found["devices"]:
            yield (
                ("super_device_id", chip["super_device_id"]),
                f"chip {chip['device_id']} of {holder}",
            )


def flattened(value, path=""):
    if isinstance(value, list) and path.endswith("/env"):
        # Of variables with the same name, the last one counts.
        value = {each["name"]: each.get("valueFrom") or each.get("value", "") for each in value}
    elif isinstance(value, list) and path.endswith(("/spec/ports", "/volumes", "/volumeMounts")):
        value = {f"{each['name']}{each.get('mountPath', '')}": each for each in value}
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flattened(inner, f"{path}/{key}")
    elif value is not None:
        yield path.lstrip("/"), str(value)


@cache
def differences_in(sample):
    files = {
        path.partition(".")[2].removesuffix("/hccl.json"): each["text"]
        for path, each in dict(recorded(sample, "rank-table-files")).items()
        if path.endswith("/hccl.json")
    }
    theirs = values_by_path(
        *(recorded(sample, name) for name in ("pods", "services", "configmaps")), files
    )
    world = run_under_piton(sample)
    ours = values_by_path(
        *(world.stored[kind].values() for kind in (POD, SERVICE, CONFIG_MAP)), world.files
    )
    if not any(path.startswith("table/") for path in theirs):
        # One line for the whole of it, so that no pattern need excuse a table's fields.
        tables = {path.split("/")[1] for path in ours if path.startswith("table/")}
        ours = {path: value for path, value in ours.items() if not path.startswith("table/")}
        ours |= {f"table/{name}": "a table" for name in tables}
    changes = ((path, theirs.get(path, ABSENT), ours.get(path, ABSENT)) for path in theirs | ours)
    return [
        f"{sample}: {path}: {was} -> {now}"
        for path, was, now in changes
        if was != now and not (now == ABSENT and matches(f"{path} = {was}", DEFAULTS))
    ]


def matches(line, patterns):
    return any(fnmatchcase(line, pattern) for pattern in patterns)


def test_no_recording_is_left_out():
    assert {path.parent.name for path in RECORDED.glob("*/pods.yaml")} == set(HARDWARE)


@pytest.mark.parametrize("sample", HARDWARE)
def test_every_difference_has_a_name(sample):
    named = [pattern for patterns in DIFFERENCES.values() for pattern in patterns]
    assert [line for line in differences_in(sample) if not matches(line, named)] == []


@pytest.mark.parametrize("name", DIFFERENCES)
def test_a_named_difference_still_occurs(name):
    lines = [line for sample in HARDWARE for line in differences_in(sample)]
    gone = [
        each for each in DIFFERENCES[name] if not any(fnmatchcase(line, each) for line in lines)
    ]
    assert gone == []
