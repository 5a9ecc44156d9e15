"""MindCluster's Infer Operator, which makes a StatefulSet or a Deployment for each instance."""

from collections.abc import Mapping

from piton.api.base import ObjectMeta
from piton.cluster.objects.serving.instance import Instance

# The second has the role's name, in spite of its own.
_SERVICE, _ROLE, _NUMBER = (
    f"infer.huawei.com/{key}"
    for key in ("inferservice-name", "instanceset-name", "instanceset-index")
)


def instance(meta: ObjectMeta, _: Mapping[str, str]) -> Instance | None:
    if not meta.labels.keys() >= {_SERVICE, _ROLE, _NUMBER}:
        return None
    role = f"{meta.labels[_SERVICE]}-{meta.labels[_ROLE]}"
    # That is the workload's name. Its PodGroup's has pg- before it.
    name = f"{role}-{meta.labels[_NUMBER]}"
    return Instance(service=f"InstanceSet/{role}", name=name, restarts_whole=True)
