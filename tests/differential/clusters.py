"""Seeded random clusters: nodes, the pods that are on them, and storage."""

from piton.api.resources import CSI_NODE, NODE, POD, STORAGE_CLASS, VOLUME, VOLUME_CLAIM
from tests.differential import volumes
from tests.support.objects import apart_from, pod_term

HOME = "home"
NAMESPACES = {HOME: {"tier": "batch"}, "away": {"tier": "web"}}
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
NODES = [f"n{number}" for number in range(20)]
# No taint, cordon or pod limit hides what another rule does on these.
PLAIN_NODES = NODES[:10]
RESIZING_NODES, CALM_NODES, TAINTED_NODE = PLAIN_NODES[::2], PLAIN_NODES[:3], NODES[-1]
ZONES, APPS = ["a", "b", "c"], ["red", "green", "blue"]
ADDRESSES = ["", "0.0.0.0", "192.0.2.1", "192.0.2.2"]
LIMITED = "limited.example.com"
GIB = 2**30


def container(name="main", **fields):
    return {"name": name, "image": "none", **fields}


def asking(name="main", **requests):
    return container(name, resources={"requests": requests})


def taking(resource, amount=1):
    return container(resources={"limits": {f"example.com/{resource}": amount}})


def pod(name, namespace=HOME, metadata=None, **spec):
    metadata = {"name": name, "namespace": namespace} | (metadata or {})
    return {"metadata": metadata, "spec": {"containers": [container()]} | spec}


def cluster(draw):
    """Every object of one cluster, as pairs of resource and manifest."""
    labels = {name: _labels(draw, name) for name in NODES}
    one_on_each_rack_node = (
        pod(f"even-{name}", HOME, {"labels": {"even": "yes"}}, nodeName=name)
        for name in NODES
        if "rack" in labels[name]
    )
    residents = [*_ordinary_pods(draw), *_special_pods(draw), *one_on_each_rack_node]
    counted = [each["spec"]["nodeName"] for each in residents if not _ended(each)]
    return [
        *((NODE, _node(draw, name, labels[name], counted.count(name))) for name in NODES),
        *((CSI_NODE, volumes.csi_node(name, LIMITED, draw.randint(0, 3))) for name in NODES[2:]),
        *((POD, each) for each in residents),
        *_bound_storage(draw),
        *_unbound_storage(draw),
    ]


def _ended(raw):
    return raw.get("status", {}).get("phase") in ("Succeeded", "Failed")


def _labels(draw, name):
    choices = {ZONE: ZONES, "rack": ["1", "2", "3", "4"], "size": ["2", "9", "10", "1_0", "big"]}
    drawn = {key: draw.choice(each) for key, each in choices.items() if draw.random() < 0.85}
    return {HOST: name} | drawn


def _node(draw, name, labels, pods):
    plain = name in PLAIN_NODES
    taints = [
        {"key": draw.choice(["team", "gpu"]), "value": draw.choice("xy"), "effect": effect}
        for effect in ("NoSchedule", "NoExecute", "PreferNoSchedule")
        if not plain and (draw.random() < 0.3 or (name, effect) == (TAINTED_NODE, "NoSchedule"))
    ]
    allocatable = {
        "cpu": draw.choice(["2", "4", "6500m", "8"]),
        "memory": draw.choice([str(4 * GIB), "4Gi", "4G", "8Gi"]),
        "ephemeral-storage": draw.choice(["10Gi", "20Gi"]),
        "pods": str(pods + (9 if plain else draw.choice([0, 1, 1, 1, 9]))),
        "example.com/leaving": "1",
        "example.com/ended": "1",
    } | ({"example.com/rare": "2", "hugepages-2Mi": "8Mi"} if draw.random() < 0.5 else {})
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints, "unschedulable": not plain and draw.random() < 0.25},
        "status": {"capacity": allocatable, "allocatable": allocatable},
    }


def _ordinary_pods(draw):
    for number in range(36):
        labels = {"app": draw.choice(APPS), "version": draw.choice("12")}
        port = {
            "containerPort": 80,
            "hostPort": draw.choice([8080, 8081]),
            "protocol": draw.choice(["TCP", "UDP"]),
            "hostIP": draw.choice(ADDRESSES),
        }
        main = asking(cpu=draw.choice(["0", "250m", "1"]), memory=draw.choice(["0", "1Gi"]))
        raw = pod(
            f"resident-{number}",
            draw.choice([HOME, HOME, "away"]),
            {"labels": labels, "terminating": draw.random() < 0.2},
            nodeName=draw.choice(NODES),
            schedulerName=draw.choice(["default-scheduler", "other"]),
            containers=[main | {"ports": [port]}],
        )
        ends = not raw["metadata"]["terminating"] and draw.random() < 0.15
        yield raw | ({"status": {"phase": draw.choice(["Succeeded", "Failed"])}} if ends else {})


def _special_pods(draw):
    """Each of these pods is there to trigger one rule."""

    def somewhere(name, *args, **spec):
        return pod(name, *args, **{"nodeName": draw.choice(PLAIN_NODES)} | spec)

    for n in range(2):
        leaving = {"labels": {"app": "leaving"}, "terminating": True}
        yield somewhere(f"leaving-{n}", HOME, leaving, containers=[taking("leaving")])
        yield somewhere(f"staying-{n}", HOME, {"labels": {"app": "leaving"}})
        for phase in ("Succeeded", "Failed", "Running"):
            ended = somewhere(f"{phase.lower()}-{n}", containers=[taking("ended")])
            yield ended | {"status": {"phase": phase}}
        scope = draw.choice([{}, {"namespaceSelector": {}}, {"namespaces": [HOME]}])
        shy = apart_from(pod_term({"loud": "yes"}, draw.choice([HOST, ZONE, "rack"]), **scope))
        yield somewhere(f"shy-{n}", draw.choice(list(NAMESPACES)), affinity=shy)
    for name in CALM_NODES:
        yield pod(f"calm-{name}", HOME, {"labels": {"calm": "yes"}}, nodeName=name)
    for number, name in enumerate(RESIZING_NODES):
        yield _resizing(draw, somewhere(f"resizing-{number}", nodeName=name))
    for number in range(8):
        yield somewhere(f"mounting-{number}", **volumes.mounting(f"attached-{draw.randrange(5)}"))
    yield somewhere("owner", **volumes.mounting("exclusive-used"))
    yield somewhere("past-owner", **volumes.mounting("exclusive-idle")) | {
        "status": {"phase": "Succeeded"}
    }


def _resizing(draw, raw):
    wanted, held, allocated = (
        {"ephemeral-storage": "1Gi", "cpu": c} for c in draw.choices("123", k=3)
    )
    raw["spec"]["containers"] = [asking(**wanted)]
    state = container(resources={"requests": held}, allocatedResources=allocated)
    pending = {"type": "PodResizePending", "status": "True"}
    conditions = [pending | {"reason": draw.choice(["Deferred", "Infeasible"])}]
    return raw | {"status": {"containerStatuses": [state], "conditions": conditions}}


def _somewhere(draw):
    """A volume's node affinity."""
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}
    return draw.choice(
        [
            [volumes.among(HOST, *draw.sample(NODES, 3))],
            [volumes.among(ZONE, draw.choice(ZONES))],
            [volumes.among(ZONE, draw.choice(ZONES)) | by_name],
            [volumes.among("rack", "1"), volumes.among(HOST, draw.choice(NODES))],
            [{"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": ["a"]}]}],
        ]
    )


def _bound_storage(draw):
    def pair(name, claim=None, **volume):
        yield VOLUME, volumes.volume(name, "", kept_for=(HOME, name), **volume)
        yield VOLUME_CLAIM, volumes.claim(name, "", namespace=HOME, bound_to=name, **claim or {})

    yield from pair("anywhere")
    for number in range(5):
        yield from pair(f"attached-{number}", driver=LIMITED)
        yield from pair(f"affine-{number}", terms=_somewhere(draw))
        zones = "__".join(draw.sample(ZONES, draw.randint(1, 2)))
        yield from pair(f"zoned-{number}", labels={draw.choice([ZONE, OLD_ZONE]): zones})
    for name in ("exclusive-used", "exclusive-idle"):
        yield from pair(name, {"mode": "ReadWriteOncePod"}, mode="ReadWriteOncePod")
    yield VOLUME, volumes.volume("terminating", "")
    leaving = volumes.claim("terminating", "", namespace=HOME, bound_to="terminating")
    yield VOLUME_CLAIM, leaving | {"metadata": leaving["metadata"] | {"terminating": True}}
    yield VOLUME_CLAIM, volumes.claim("orphan", "", namespace=HOME, bound_to="no-such-volume")


def _unbound_storage(draw):
    zones = [volumes.among(ZONE, *draw.sample(ZONES, 2), on="matchLabelExpressions")]
    for name, options in {
        "local": {},
        "kept": {},
        "immediate": {"provisioner": volumes.DRIVER, "waits": False},
        "dynamic": {"provisioner": volumes.DRIVER},
        "limited": {"provisioner": LIMITED},
        "zonal": {"provisioner": volumes.DRIVER, "allowedTopologies": zones},
    }.items():
        yield STORAGE_CLASS, volumes.storage_class(name, **options)
        yield VOLUME_CLAIM, volumes.claim(name, name, namespace=HOME)
    for name, options in {
        "local-2": {},
        "local-large": {"size": "9Gi"},
        "local-many": {"mode": "ReadWriteMany"},
        "local-block": {"volumeMode": "Block"},
        "local-fast": {"selector": {"matchLabels": {"fast": "yes"}}},
    }.items():
        yield VOLUME_CLAIM, volumes.claim(name, "local", namespace=HOME, **options)
    pinned = volumes.claim("selected", "dynamic", namespace=HOME, selected=draw.choice(PLAIN_NODES))
    yield VOLUME_CLAIM, pinned
    yield VOLUME_CLAIM, volumes.claim("classless", "no-such-class", namespace=HOME)
    yield VOLUME, volumes.volume("kept", "kept", terms=_somewhere(draw), kept_for=(HOME, "kept"))
    yield VOLUME, volumes.volume("not-kept", "kept")
    for number in range(16):
        free = volumes.volume(
            f"free-{number}",
            draw.choice(["local"] * 6 + ["zonal"]),
            terms=[volumes.among(HOST, *draw.sample(NODES, 2))] if number else _somewhere(draw),
            size=draw.choice(["512Mi", "1Gi", "5Gi", "9Gi"]),
            mode=draw.choice(["ReadWriteOnce"] * 3 + ["ReadWriteMany"]),
            volumeMode=draw.choice(["Filesystem"] * 3 + ["Block"]),
            labels=draw.choice([{}, {"fast": "yes"}]),
            kept_for=("away", "local") if draw.random() < 0.1 else None,
        )
        yield VOLUME, free | ({"status": {"phase": "Released"}} if draw.random() < 0.1 else {})
