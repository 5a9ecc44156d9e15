"""Builders of raw storage objects."""

DRIVER = "disks.example.com"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}


def among(key, *values, on="matchExpressions"):
    operator = {"operator": "In"} if on == "matchExpressions" else {}
    return {on: [{"key": key, "values": list(values), **operator}]}


def on_node(name):
    return [among("kubernetes.io/hostname", name)]


def storage_class(name, provisioner="kubernetes.io/no-provisioner", *, waits=True, **fields):
    mode = "WaitForFirstConsumer" if waits else "Immediate"
    fields |= {"provisioner": provisioner, "volumeBindingMode": mode}
    return {"metadata": {"name": name}, **fields}


def claim_spec(class_name, size="1Gi", mode="ReadWriteOnce", **spec):
    resources = {"requests": {"storage": size}}
    return {"storageClassName": class_name, "accessModes": [mode], "resources": resources, **spec}


def claim(name, class_name, *, namespace="default", bound_to=None, selected=None, **spec):
    marks = (BOUND if bound_to else {}) | ({SELECTED_NODE: selected} if selected else {})
    return {
        "metadata": {"name": name, "namespace": namespace, "annotations": marks},
        "spec": claim_spec(class_name, **spec) | ({"volumeName": bound_to} if bound_to else {}),
    }


def volume(
    name,
    class_name,
    *,
    terms=None,
    size="1Gi",
    mode="ReadWriteOnce",
    labels=None,
    kept_for=None,
    driver=DRIVER,
    **spec,
):
    spec |= {
        "storageClassName": class_name,
        "capacity": {"storage": size},
        "accessModes": [mode],
        "csi": {"driver": driver, "volumeHandle": name},
    }
    if terms:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    if kept_for:
        spec["claimRef"] = dict(zip(("namespace", "name", "uid"), kept_for, strict=False))
    metadata = {"name": name, "labels": labels or {}}
    return {"metadata": metadata, "spec": spec, "status": {"phase": "Available"}}


def csi_node(name, driver=DRIVER, limit=None, keys=()):
    entry = {"name": driver, "nodeID": name, "topologyKeys": list(keys)}
    entry |= {} if limit is None else {"allocatable": {"count": limit}}
    return {"metadata": {"name": name}, "spec": {"drivers": [entry]}}


def mounting(*claims):
    sources = ({"persistentVolumeClaim": {"claimName": name}} for name in claims)
    return {"volumes": [{"name": f"v{number}"} | each for number, each in enumerate(sources)]}


def scratch(class_name):
    template = {"volumeClaimTemplate": {"spec": claim_spec(class_name)}}
    return {"volumes": [{"name": "scratch", "ephemeral": template}]}


def owned_by(pod, raw):
    """As the controller of ephemeral volumes makes a claim."""
    meta = pod["metadata"]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": meta["name"], "uid": meta["uid"]}
    return raw | {"metadata": raw["metadata"] | {"ownerReferences": [owner | {"controller": True}]}}
