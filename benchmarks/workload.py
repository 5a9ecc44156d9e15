"""A job whose pods are as heavy as published training pods, about 2.4 KB each."""

NAME = "bench"
_MOUNTS = ("code", "data", "output", "driver", "add-ons", "localtime", "reset-config")


def _template():
    apart = {
        "labelSelector": {
            "matchExpressions": [{"key": "job-name", "operator": "In", "values": [NAME]}]
        },
        "topologyKey": "kubernetes.io/hostname",
    }
    chips = {"huawei.com/Ascend910": 8}
    from_fields = {"HOST_IP": "status.hostIP", "POD_IP": "status.podIP", "POD_UID": "metadata.uid"}
    container = {
        "name": "ascend",
        "image": "example.com/language-model:1",
        "command": ["/bin/bash", "-c", "cd /job/code && exec bash scripts/pretrain.sh"],
        "env": [
            {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
            for name, path in from_fields.items()
        ],
        "ports": [
            {"name": name, "containerPort": port}
            for name, port in {"ascendjob-port": 2222, "ttp": 8000, "taskd": 9601}.items()
        ],
        "resources": {"requests": chips, "limits": chips},
        "volumeMounts": [{"name": name, "mountPath": f"/job/{name}"} for name in _MOUNTS],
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
                {"name": name, "hostPath": {"path": f"/data/training/shared/{NAME}/{name}"}}
                for name in _MOUNTS
            ],
        }
    }


def job(pods):
    return {
        "apiVersion": "mindxdl.gitee.com/v1",
        "kind": "AscendJob",
        "metadata": {"name": NAME, "labels": {"framework": "pytorch", "fault-scheduling": "force"}},
        "spec": {
            "replicaSpecs": {
                "Master": {"replicas": 1, "template": _template()},
                "Worker": {"replicas": pods - 1, "template": _template()},
            }
        },
    }
