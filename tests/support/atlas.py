"""Raw Ascend 950 nodes and soft-shared nodes, and the jobs that ask for them."""

import json

from tests.support import objects

NPU = "huawei.com/npu"
POLICY = "huawei.com/schedule_policy"
RACKS = "chip8-node8-ra64-sp"
CORES, MEMORY, SHARE_POLICY = (
    f"huawei.com/scheduler.softShareDev.{key}" for key in ("aicoreQuota", "hbmQuota", "policy")
)
SHARED = {
    "huawei.com/scheduler.chip1softsharedev.enable": "true",
    "mind-cluster/npu-chip-memory": "64G",
}
# By form: its cardType, and the levels that its chips have.
FORMS = {
    "350": ("300I-Atlas350", (3,)),
    "350-mesh": ("300I-Atlas350-4p", (0, 3)),
    "850": (None, (0, 2, 3)),
    "850-sp": (None, (0, 1, 2, 3)),
    "950": (None, (0, 1, 3)),
}


def _level(level, node, chip, super_pod):
    def address(kind, addr, ports, plane):
        return {"addr_type": kind, "addr": addr, "ports": ports, "plane_id": plane}

    def eid(number):
        return f"{node:020x}{chip:08x}{level:02x}{number:02x}"

    name, instance, kind = "UB", f"{super_pod}_{node}", "CLOS" if level else "TOPO_FILE_DESC"
    if level == 0:
        addresses = [address("EID", eid(port), [f"0/{port}"], "0") for port in range(7)]
    elif level == 1:
        instance, six = str(super_pod), [f"1/{port}" for port in (0, 1, 2, 3, 5, 6)]
        addresses = [address("EID", eid(0), six, "0"), address("EID", eid(1), ["0/1", "0/2"], "1")]
    else:
        name, instance, port = (
            ("UBOE", "CLUSTER1", "1/8") if level == 2 else ("ROCE", "CLUSTER1", "d2h")
        )
        addresses = [address("IPV4", f"10.{level}.{node % 256}.{chip}", [port], "CLUSTER")]
    element = {"net_layer": level, "net_instance_id": instance, "net_type": kind, "net_attr": ""}
    return {"level": level, "info": {name: element | {"rank_addr_list": addresses}}}


def node(name, form, ids, *, number=1, super_pod=-1, rack=None, levels=None, **options):
    """`ids` are the physical ids, in the order of their logic ids."""
    card, usual = FORMS[form]
    raw = objects.node(name, None, chips=len(ids), family="npu", number=number, **options)
    inventory = {
        f"npu-{chip}": {
            "DeviceID": logic,
            "IP": "",
            "SuperDeviceID": chip,
            "levelList": [
                _level(each, number, chip, super_pod)
                for each in (usual if levels is None else levels)
            ],
        }
        for logic, chip in enumerate(ids)
    }
    marks = {"baseDeviceInfos": json.dumps(inventory, separators=(",", ":"))}
    marks |= {"superPodID": str(super_pod), "serverIndex": str(number)}
    marks |= ({"cardType": card} if card else {}) | ({} if rack is None else {"rackID": str(rack)})
    raw["metadata"]["annotations"] = marks
    raw["metadata"]["labels"]["node.kubernetes.io/npu.chip.name"] = "Ascend950DT"
    return raw


def as_shared(family="Ascend910", chips=8, labels=SHARED):
    """The options that make a node soft-shared."""
    return {"labels": labels, "offers": {f"huawei.com/{family}": str(100 * chips)}}


def job(name="train", pods=2, chips=8, policy=RACKS, *, sp=None, ra=None, **options):
    keys = {POLICY: policy, "sp-block": sp, "ra-block": ra}
    marks = {key: str(value) for key, value in keys.items() if value is not None}
    marks |= options.pop("annotations", {})
    return objects.job(name, pods, chips, family="npu", annotations=marks, **options)


def share_labels(cores, memory=2048, policy="fixed-share"):
    return {CORES: str(cores), MEMORY: str(memory), SHARE_POLICY: policy}


def sharing_job(name="train", pods=1, cores=50, memory=2048, policy="fixed-share", **options):
    labels = share_labels(cores, memory, policy) | options.pop("labels", {})
    marks = {POLICY: "chip1-softShareDev"} | options.pop("annotations", {})
    return objects.job(name, pods, cores, labels=labels, annotations=marks, **options)
