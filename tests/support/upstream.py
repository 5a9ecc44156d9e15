"""A running job's objects as MindCluster's operator and scheduler leave them."""

import json

from tests.support import objects

TABLE_VERSION = "1700000000"
RETRY_TIME = 4


def _compact(value):
    return json.dumps(value, separators=(",", ":"))


def _owned(job, name, **metadata):
    owner = {key: job[key] for key in ("apiVersion", "kind")}
    owner |= {key: job["metadata"][key] for key in ("name", "uid")}
    owner |= {"controller": True, "blockOwnerDeletion": True}
    return {"name": name, "namespace": "default", "ownerReferences": [owner], **metadata}


def _identity(job, role, index):
    short = {"job-name": job["metadata"]["name"], "replica-type": role, "replica-index": str(index)}
    long = short | {"operator-name": "ascendjob-controller"}
    prefixed = {f"training.kubeflow.org/{key}": value for key, value in long.items()}
    return short | prefixed | {"group-name": "mindxdl.gitee.com"}


def group_name(job):
    return f"{job['metadata']['name']}-{job['metadata']['uid']}"


def _roles(job):
    return {role.lower(): spec for role, spec in job["spec"]["replicaSpecs"].items()}


def _chips(spec):
    limits = spec["template"]["spec"]["containers"][0]["resources"]["limits"]
    return int(limits.get(objects.CHIP, 0))


def _all_chips(job):
    return sum(spec["replicas"] * _chips(spec) for spec in _roles(job).values())


def pod_group(job):
    sizes = {role: spec["replicas"] for role, spec in _roles(job).items()}
    return {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "PodGroup",
        "metadata": _owned(job, group_name(job), labels=job["metadata"]["labels"]),
        "spec": {
            "minMember": sum(sizes.values()),
            "minTaskMember": sizes,
            "minResources": {objects.CHIP: str(_all_chips(job))},
        },
        "status": {"phase": "Running", "running": sum(sizes.values())},
    }


def service(job):
    role = next(role for role in _roles(job) if role != "worker")
    labels = _identity(job, role, 0)
    return {
        "metadata": _owned(job, f"{job['metadata']['name']}-{role}-0", labels=labels),
        "spec": {"selector": labels, "ports": [{"name": "ascendjob-port", "port": 2222}]},
    }


def pods(job, nodes, restarts=0):
    """One to each of the raw nodes, the leader first. A node of None leaves its pod unbound."""
    leader = next(role for role in _roles(job) if role != "worker")
    slots = [(leader, 0), *(("worker", i) for i in range(_roles(job)["worker"]["replicas"]))]
    first_worker = int(_chips(_roles(job)[leader]) > 0)
    for (role, index), node in zip(slots, nodes, strict=True):
        name, spec = f"{job['metadata']['name']}-{role}-{index}", _roles(job)[role]
        labels = _identity(job, role, index) | {"version": str(restarts)}
        labels |= {"training.kubeflow.org/job-role": "master"} if role == leader else {}
        marks = {
            "hccl/rankIndex": str(0 if role == leader else first_worker + index),
            "scheduling.k8s.io/group-name": group_name(job),
            "volcano.sh/task-spec": role,
        }
        marks |= _chip_annotations(name, node, _chips(spec)) if node and _chips(spec) else {}
        placed = {"nodeName": node["metadata"]["name"]} if node else {}
        (main,) = spec["template"]["spec"]["containers"]
        main = main | {"env": [{"name": "WORLD_SIZE", "value": str(_all_chips(job))}]}
        added = {"containers": [main], "schedulerName": "volcano", "restartPolicy": "Never"}
        yield {
            "metadata": _owned(job, name, labels=labels, annotations=marks),
            "spec": spec["template"]["spec"] | added | placed,
        }


def _chip_annotations(pod_name, node, chips):
    inventory = json.loads(node["metadata"]["annotations"]["baseDeviceInfos"])
    devices = [
        {"device_id": str(chip), "device_ip": inventory[f"Ascend910-{chip}"]["IP"]}
        for chip in range(chips)
    ]
    address = node["status"]["addresses"][0]["address"]
    configuration = {"pod_name": pod_name, "host_ip": address, "devices": devices}
    return {
        objects.CHIP: objects.chip_names(range(chips)),
        "huawei.com/AscendReal": objects.chip_names(range(chips)),
        "ascend.kubectl.kubernetes.io/ascend-910-configuration": _compact(configuration),
        "predicate-time": "1700000000000000000",
        "distributed-job": "true",
    }


def table_text(running_pods):
    servers = []
    for pod in running_pods:
        marks = pod["metadata"]["annotations"]
        if text := marks.get("ascend.kubectl.kubernetes.io/ascend-910-configuration"):
            found = json.loads(text)
            first = int(marks["hccl/rankIndex"]) * len(found["devices"])
            devices = [d | {"rank_id": str(first + k)} for k, d in enumerate(found["devices"])]
            host = {"server_id": found["host_ip"], "host_ip": found["host_ip"]}
            servers.append({"device": devices, **host, "container_ip": pod["status"]["podIP"]})
    count = str(len(servers))
    return _compact(
        {"status": "completed", "server_list": servers, "server_count": count, "version": "1.0"}
    )


def config_maps(job, running_pods, retries_left):
    name, group = job["metadata"]["name"], f"default/{group_name(job)}"
    table = {"hccl.json": table_text(running_pods), "version": TABLE_VERSION}
    reset = {"RankList": [], "UpdateTime": 1, "RetryTime": RETRY_TIME, "GracefulExit": 0}
    retries = {group: {"UUID": job["metadata"]["uid"], "Times": retries_left}}
    record = {"RescheduleTimeStamp": 1700000000, "ReasonOfTask": [{"NodeName": "long-gone"}]}
    history = {group: {"JobID": group, "TotalRescheduleTimes": 1, "RescheduleRecords": [record]}}
    return [
        objects.config_map("default", f"rings-config-{name}", table),
        objects.config_map("default", f"reset-config-{name}", {"reset.json": _compact(reset)}),
        objects.config_map(
            "volcano-system", "vcjob-fault-npu-cm", {"remain-retry-times": _compact(retries)}
        ),
        objects.config_map(
            "mindx-dl", "job-reschedule-reason", {"recent-reschedule-records": _compact(history)}
        ),
    ]
