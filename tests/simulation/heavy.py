"""The parts of a pod's spec that can be made long, each written so that it is slow to check."""

from collections.abc import Callable
from typing import NamedTuple

from piton.api.base import merged
from piton.api.core import REQUIRED
from piton.api.resources import VOLUME, VOLUME_CLAIM
from tests.support.objects import apart_from, pod_term, together_with

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"
KEYS = (HOST, "rack", "zone", "accelerator-type")


def wants(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def hosts(number):
    """Most are of no node, and the real ones come last."""
    return [f"n{each}" for each in reversed(range(number))]


def any_of(terms, field="matchExpressions"):
    written = {"nodeSelectorTerms": [{field: each} for each in terms]}
    return {"affinity": {"nodeAffinity": {REQUIRED: written}}}


def liking(number):
    terms = ([wants(HOST, "NotIn", name)] for name in hosts(number))
    liked = [
        {"weight": n % 100 + 1, "preference": {"matchExpressions": each}}
        for n, each in enumerate(terms)
    ]
    return {"affinity": {"nodeAffinity": {PREFERRED: liked}}}


def of_every_pod(number, expressions=1):
    """A term that differs from its fellows, and selects every pod in its namespace."""
    selector = [wants(f"k{number}-{n}", "DoesNotExist") for n in range(expressions)]
    return {"labelSelector": {"matchExpressions": selector}, "topologyKey": KEYS[number % 4]}


def liking_pods(terms):
    liked = [{"weight": 1, "podAffinityTerm": each} for each in terms]
    return {"affinity": {"podAntiAffinity": {PREFERRED: liked}}}


def spread(number, when):
    rules = [of_every_pod(n) | {"maxSkew": 9999, "whenUnsatisfiable": when} for n in range(number)]
    return {"topologySpreadConstraints": rules}


def claims(number):
    mounts = [
        {"name": f"v{n}", "persistentVolumeClaim": {"claimName": f"c{n}"}} for n in range(number)
    ]
    return {"volumes": mounts}


def add_claims(world, number):
    for n in range(number):
        size = {"accessModes": ["ReadWriteMany"]}
        source = {"capacity": {"storage": "1Gi"}, "csi": {"driver": "nfs", "volumeHandle": f"h{n}"}}
        world.put(VOLUME, {"metadata": {"name": f"pv{n}"}, "spec": size | source})
        marks = {"pv.kubernetes.io/bind-completed": "yes"}
        meta = {"name": f"c{n}", "namespace": "default", "annotations": marks}
        spec = size | {"volumeName": f"pv{n}"}
        world.put(VOLUME_CLAIM, {"metadata": meta, "spec": spec, "status": {"phase": "Bound"}})


def numbered(stem, number, value="x"):
    return {f"{stem}{n}": value for n in range(number)}


# Each takes a length, and gives options for `objects.role`.
UNLIMITED = {
    "one term a hostname": lambda n: any_of([wants(HOST, "In", name)] for name in hosts(n)),
    "one term a node's name": lambda n: any_of(
        ([wants("metadata.name", "In", name)] for name in hosts(n)), "matchFields"
    ),
    "terms that all differ": lambda n: any_of(
        [wants(f"k{each}", "DoesNotExist"), wants("rack", "Gt", str(each - 1))]
        for each in reversed(range(n // 2))
    ),
    "a list of hostnames": lambda n: any_of([[wants(HOST, "In", *hosts(n))]]),
    "preferred nodes": lambda n: liking(n // 2),
    "tolerations": lambda n: {"tolerations": [{"key": f"t{n - i}"} for i in range(1, n + 1)]},
    "namespaces": lambda n: {"affinity": apart_from(pod_term({"a": "b"}, namespaces=hosts(n)))},
}


class Limited(NamedTuple):
    most: int
    refusal: str
    written: Callable[[int], dict]


def _containers(number):
    small = {"image": "i", "resources": {"requests": {"cpu": "1m"}}}
    return [{"name": name} | small for name in numbered("c", number)]


def _pod_rules(written):
    return Limited(16, "spec has 17 terms in podAffinity, podAntiAffinity and topo", written)


POD_RULES = {
    "podAntiAffinity": _pod_rules(
        lambda n: {"affinity": apart_from(*(pod_term({"job-name": f"j{i}"}) for i in range(n)))}
    ),
    "podAffinity": _pod_rules(lambda n: {"affinity": together_with(*map(of_every_pod, range(n)))}),
    "preferred pods": _pod_rules(lambda n: liking_pods(map(of_every_pod, range(n)))),
    "hard spread": _pod_rules(lambda n: spread(n, "DoNotSchedule")),
    "soft spread": _pod_rules(lambda n: spread(n, "ScheduleAnyway")),
    "pod expressions": Limited(
        128, "spec has 129 labels and expressions", lambda n: liking_pods([of_every_pod(0, n)])
    ),
}
LIMITED = POD_RULES | {
    "node expressions": Limited(
        128,
        "spec.affinity.nodeAffinity has 129 matchExpressions",
        lambda n: any_of([[wants(HOST, "NotIn", f"x{i}") for i in range(n)]]),
    ),
    "nodeSelector": Limited(
        128, "spec.nodeSelector has 129 labels", lambda n: {"nodeSelector": numbered("k", n)}
    ),
    "claims": Limited(32, "spec.volumes has 33 claims, and the limit is 32", claims),
    "resources": Limited(
        64,
        "spec.containers has 65 resource names",
        lambda n: {"requests": numbered("example.com/r", n - 1, "1")},
    ),
    "host ports": Limited(
        256,
        "spec.containers has 257 host ports",
        lambda n: {"main": {"ports": [{"containerPort": 1, "hostPort": p + 1} for p in range(n)]}},
    ),
    "labels": Limited(
        1000,
        "metadata.labels has 1,001 entries",
        lambda n: {"meta": {"labels": numbered("fault-schedulin", n)}},
    ),
    "annotations": Limited(
        1000,
        "metadata.annotations has 1,001",
        lambda n: {"meta": {"annotations": numbered("yarn.memor", n)}},
    ),
    "env": Limited(
        1000,
        "spec.containers[0].env has 1,001",
        lambda n: {"main": {"env": [{"name": name} for name in numbered("V", n)]}},
    ),
    "initContainers": Limited(
        1000, "spec.initContainers has 1,001", lambda n: {"initContainers": _containers(n)}
    ),
}


def together(parts):
    options = {}
    for part in parts:
        options = merged(options, part)
    return options
