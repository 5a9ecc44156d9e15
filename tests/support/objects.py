"""Builders of raw Kubernetes objects, shared by every kind of test."""

import hashlib
import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
SAMPLES = ROOT.parent / "shared" / "samples"
needs_samples = pytest.mark.skipif(
    not SAMPLES.is_dir(), reason="the published samples are not beside this checkout"
)

CHIP = "huawei.com/Ascend910"
LEADERS = {"pytorch": "Master", "mindspore": "Scheduler", "tensorflow": "Chief"}
FORCE = {"fault-scheduling": "force"}
GRACE = {"fault-scheduling": "grace"}


def chip_names(chips, family="Ascend910"):
    return ",".join(f"{family}-{chip}" for chip in chips)


def role(
    replicas=1,
    chips=8,
    *,
    restart="Never",
    requests=None,
    meta=None,
    main=None,
    family="Ascend910",
    **spec,
):
    amounts = ({f"huawei.com/{family}": chips} if chips else {}) | (requests or {})
    container = {"name": "ascend", "image": "trainer", "resources": {"limits": amounts}}
    template = {"metadata": meta or {}, "spec": {"containers": [container | (main or {})], **spec}}
    return {"replicas": replicas, "restartPolicy": restart, "template": template}


def job(
    name="train",
    pods=2,
    chips=8,
    *,
    framework="pytorch",
    labels=None,
    annotations=None,
    roles=None,
    run_policy=None,
    success_policy="AllWorkers",
    namespace="default",
    **role_options,
):
    roles = roles or {
        LEADERS[framework]: role(1, chips, **role_options),
        "Worker": role(pods - 1, chips, **role_options),
    }
    return {
        "apiVersion": "mindxdl.gitee.com/v1",
        "kind": "AscendJob",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": {"framework": framework} | (labels or {}),
            "annotations": annotations or {},
        },
        "spec": {
            "replicaSpecs": roles,
            "runPolicy": run_policy or {},
            "successPolicy": success_policy,
        },
    }


def pod_term(labels, key="kubernetes.io/hostname", **extra):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key, **extra}


def apart_from(*terms):
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": list(terms)}}


def together_with(*terms):
    return {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": list(terms)}}


def address_of(number):
    return f"192.0.{2 + number // 256}.{number % 256}"


def node(
    name,
    kind="module-910b-8",
    *,
    chips=8,
    labels=None,
    number=1,
    addresses=None,
    family="Ascend910",
    offers=None,
    **spec,
):
    subnet = f"{number % 256}.{number // 256}"
    inventory = {
        f"{family}-{chip}": {"IP": (addresses or {}).get(chip, f"10.{subnet}.{chip + 1}")}
        for chip in range(chips)
    }
    offers = offers or ({f"huawei.com/{family}": str(chips)} if chips else {})
    room = {"cpu": "192", "memory": "1Ti", "pods": "110"} | offers
    named = {"accelerator-type": kind} if kind and chips else {}
    return {
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name} | named | (labels or {}),
            "annotations": {"baseDeviceInfos": json.dumps(inventory)} if chips else {},
        },
        "spec": spec,
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": address_of(number)}],
        },
    }


def chip_fault(chip, level="SeparateNPU", code="80E01801", *, network=False, family="Ascend910"):
    return {
        "fault_type": "CardNetworkUnhealthy" if network else "CardUnhealthy",
        "npu_name": f"{family}-{chip}",
        "fault_handling": level,
        "fault_code": code,
    }


def _checked(key, inner, **outer):
    code = hashlib.sha256(json.dumps(inner, separators=(",", ":")).encode()).hexdigest()
    return json.dumps({key: inner, "CheckCode": code, **outer})


def device_lists(
    *, free=range(8), unhealthy=(), unlinked=(), recovering=(), faults=(), family="Ascend910"
):
    resource = f"huawei.com/{family}"
    lists = {
        resource: chip_names((chip for chip in free if chip not in unhealthy), family),
        f"{resource}-Fault": json.dumps(list(faults)),
        f"{resource}-Recovering": chip_names(recovering, family),
        f"{resource}-Unhealthy": chip_names(unhealthy, family),
    }
    links = (
        {} if unlinked is None else {f"{resource}-NetworkUnhealthy": chip_names(unlinked, family)}
    )
    return lists | links


def device_report(
    node_name, *, switch=None, isolated=(), data=None, super_pod=None, rack=None, **lists
):
    position = {} if super_pod is None else {"SuperPodID": super_pod}
    position |= {} if rack is None else {"RackID": rack}
    written = {
        "DeviceInfoCfg": _checked("DeviceInfo", {"DeviceList": device_lists(**lists)}, **position),
        "ManuallySeparateNPU": chip_names(isolated),
    }
    if switch:
        fault = json.dumps({"AssembledFaultCode": "[0x00f1ff09,na,L2,na]"})
        written["SwitchInfoCfg"] = json.dumps({"FaultCode": [fault], "NodeStatus": switch})
    return config_map("kube-system", f"mindx-dl-deviceinfo-{node_name}", written | (data or {}))


def node_report(node_name, status, level="SeparateFault"):
    device = {"DeviceType": "PSU", "DeviceId": 1, "FaultCode": ["0300AA01"], "FaultLevel": level}
    data = {"NodeInfo": _checked("NodeInfo", {"FaultDevList": [device], "NodeStatus": status})}
    return config_map("mindx-dl", f"mindx-dl-nodeinfo-{node_name}", data)


def clusterd_shard(suffix, entries):
    name = f"cluster-info-{suffix}"
    return config_map("mindx-dl", name, {name: json.dumps(entries) if entries else ""})


def switch_map(switches, width, **data):
    """`switches` lists each switch's node numbers, by position. None is an empty position."""
    listed = [
        {
            "tor_ip": f"10.9.0.{number}",
            "server": [
                {"server_ip": address_of(n), "slice_id": at} for at, n in enumerate(nodes) if n
            ],
        }
        for number, nodes in enumerate(switches)
    ]
    info = json.dumps({"tor_count": width, "server_list": listed})
    return config_map("kube-system", "basic-tor-node-cm", {"tor_info": info} | data)


def reset_config(name="train"):
    data = {"reset.json": '{"status":"initializing"}', "checkCode": ""}
    return config_map("default", f"reset-config-{name}", data)


def config_map(namespace, name, data):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def condition(raw_job, kind):
    conditions = raw_job.get("status", {}).get("conditions", [])
    return next((each for each in conditions if each["type"] == kind), {})


def state_of(raw_job):
    return raw_job.get("status", {}).get("conditions", [{}])[-1].get("type")


def env_of(pod):
    variables = pod["spec"]["containers"][0].get("env", [])
    return {v["name"]: v.get("value", v.get("valueFrom", {}).get("fieldRef")) for v in variables}


def main_state(pod):
    return pod.get("status", {}).get("containerStatuses", [{}])[0].get("state", {})


def chips_of(pod):
    """Whole chips only."""
    listed = pod["metadata"].get("annotations", {}).get("huawei.com/AscendReal", "")
    return tuple(int(name.partition("-")[2]) for name in listed.split(",") if name.count("-") == 1)


def attempt_of(pod):
    return int(pod["metadata"]["annotations"].get("piton.sh/attempt", 0))
