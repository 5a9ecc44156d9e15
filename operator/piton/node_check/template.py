"""Reads the site's pod template, and makes a pair's AscendJob from it."""

from functools import lru_cache

import yaml
from pydantic import ValidationError

from piton.api import names
from piton.api.base import Json, Key, digest, first_problem, merged
from piton.api.core import REQUIRED, PodTemplate
from piton.api.node_check import Check, Pair
from piton.api.progress import OnHang
from piton.api.resources import ASCEND_JOB
from piton.api.strategies import SubHealthStrategy
from piton.cluster.actions import manifest
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.node import Node
from piton.workloads.options import FaultScheduling

_HOSTNAME = "kubernetes.io/hostname"
# A failed pair's job is kept this long, for its logs.
_KEPT_SECONDS = 3600
_GRACE_SECONDS = 5
_LABELS = {
    names.FRAMEWORK: "pytorch",
    names.FAULT_SCHEDULING: FaultScheduling.OFF,
    names.SUB_HEALTHY_STRATEGY: SubHealthStrategy.IGNORE,
    names.PREEMPTABLE: "false",
    names.ON_HANG: OnHang.IGNORE,
    names.NODE_CHECK: "true",
}


def template_of(cache: ClusterCache) -> Json | str:
    """The template, or why there is none, to complete "It stays in use, as ..."."""
    if not (key := cache.settings.check_template):
        return "setting nodeCheckTemplate is not set"
    if not (stored := cache.check_templates.get(key)):
        return f"ConfigMap {key} (setting nodeCheckTemplate) does not exist"
    if (text := stored.data.get(names.CHECK_TEMPLATE_KEY)) is None:
        return f"ConfigMap {key} has no key {names.CHECK_TEMPLATE_KEY}"
    parsed = _parse(text)
    return (
        f"{names.CHECK_TEMPLATE_KEY} in ConfigMap {key} {parsed}"
        if isinstance(parsed, str)
        else parsed
    )


@lru_cache(maxsize=1)
def _parse(text: str) -> Json | str:
    try:
        written = yaml.safe_load(text)
        containers = PodTemplate.model_validate(written).spec.containers
    except yaml.YAMLError as error:
        return f"is not YAML: {' '.join(str(error).split())[:200]}"
    except ValidationError as error:
        return f"is not a pod template: {first_problem(error)}"
    if all(each.name != names.MAIN_CONTAINER for each in containers):
        return f"needs a container named {names.MAIN_CONTAINER} in spec.containers"
    meta = written.get("metadata") or {}
    kept = {key: meta[key] for key in ("labels", "annotations") if meta.get(key)}
    return {"metadata": kept, "spec": written["spec"]}


def job_key(namespace: str, check: Check, pair: Pair) -> Key:
    return Key(namespace, f"piton-check-{digest([round(check.began_at), pair.round, pair.nodes])}")


def pair_job(key: Key, template: Json, nodes: list[Node], scheduler: str, seconds: int) -> Json:
    roles = {
        role: {
            "replicas": 1,
            "restartPolicy": "Never",
            "template": _pinned(template, node, scheduler),
        }
        for role, node in zip(("Master", "Worker"), nodes, strict=True)
    }
    # The deadline is only for a job that is left behind when checks are turned off.
    policy = {
        "cleanPodPolicy": "Running",
        "activeDeadlineSeconds": 2 * seconds + _KEPT_SECONDS,
        "ttlSecondsAfterFinished": seconds + _KEPT_SECONDS,
    }
    spec = {"replicaSpecs": roles, "runPolicy": policy, "successPolicy": "AllWorkers"}
    return manifest(ASCEND_JOB, key, {"labels": _LABELS}, spec=spec)


def _pinned(template: Json, node: Node, scheduler: str) -> Json:
    chips = {node.family.resource: len(node.inventory)}
    containers = [
        merged(each, {"resources": {"limits": chips, "requests": chips}})
        if each["name"] == names.MAIN_CONTAINER
        else each
        for each in template["spec"]["containers"]
    ]
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}]}
    spec = {
        "containers": containers,
        "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [by_name]}}},
        # Placement finds a node by a label without asking every node.
        "nodeSelector": {_HOSTNAME: node.labels.get(_HOSTNAME)},
        "schedulerName": scheduler,
        "restartPolicy": None,
        "nodeName": None,
    }
    defaults = {"spec": {"terminationGracePeriodSeconds": _GRACE_SECONDS}}
    ours = {"metadata": {"labels": {names.NODE_CHECK: "true"}}, "spec": spec}
    pinned: Json = merged(merged(defaults, template), ours)
    return pinned
