"""A job whose pods are as heavy as published training pods, about 2.4 KB each."""

NAME = "bench"
CHIPS = {"huawei.com/Ascend910": 8}
_MOUNTS = ("code", "data", "output", "driver", "add-ons", "localtime", "reset-config")


def template(name=NAME):
    apart = {
        "labelSelector": {
            "matchExpressions": [{"key": "job-name", "operator": "In", "values": [name]}]
        },
        "topologyKey": "kubernetes.io/hostname",
    }
    from_fields = {"HOST_IP": "status.hostIP", "POD_IP": "status.podIP", "POD_UID": "metadata.uid"}
    container = {
        "name": "ascend",
        "image": "example.com/language-model:1",
        "command": ["/bin/bash", "-c", "cd /job/code && exec bash scripts/pretrain.sh"],
        "env": [
            {"name": variable, "valueFrom": {"fieldRef": {"fieldPath": path}}}
            for variable, path in from_fields.items()
        ],
        "ports": [
            {"name": use, "containerPort": port}
            for use, port in {"ascendjob-port": 2222, "ttp": 8000, "taskd": 9601}.items()
        ],
        "resources": {"requests": CHIPS, "limits": CHIPS},
        "volumeMounts": [{"name": each, "mountPath": f"/job/{each}"} for each in _MOUNTS],
    }
    return {
        "spec": {
            "hostNetwork": True,
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 900,
            "nodeSelector": {"host-arch": "huawei-arm", "accelerator-type": "module-910b-8"},
            "affinity": {
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
            },
            "containers": [container],
            "volumes": [
                {"name": each, "hostPath": {"path": f"/data/training/shared/{name}/{each}"}}
                for each in _MOUNTS
            ],
        }
    }


def job(pods, name=NAME, labels=None):
    roles = {"Master": 1, "Worker": pods - 1}
    labels = {"framework": "pytorch", "fault-scheduling": "force"} | (labels or {})
    return {
        "apiVersion": "mindxdl.gitee.com/v1",
        "kind": "AscendJob",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "replicaSpecs": {
                role: {"replicas": replicas, "template": template(name)}
                for role, replicas in roles.items()
                if replicas
            }
        },
    }
