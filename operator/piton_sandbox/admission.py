"""What a kubelet checks again before it runs a bound pod."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache
from math import ceil

from piton_sandbox.api import Json
from piton_sandbox.pod import Rejection

SAFE_SYSCTLS = ("kernel.shm_rmid_forced", "net.ipv4.")
SUFFIXES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate("num", start=-3)},
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate("kMGTPE", start=1)},
    **{f"{suffix}i": Fraction(1024) ** power for power, suffix in enumerate("KMGTPE", start=1)},
}


def rejection(
    spec: Json, node: Json, admitted: Sequence[Json], devices: Container[str]
) -> Rejection | None:
    """Why `spec` cannot join `admitted`. Resources in `devices` are judged elsewhere."""
    for sysctl in spec.get("securityContext", {}).get("sysctls", []):
        if not sysctl["name"].startswith(SAFE_SYSCTLS):
            return Rejection(
                "SysctlForbidden", f'forbidden sysctl: "{sysctl["name"]}" not allowlisted'
            )
    if short := _shortage(spec, node, admitted, devices):
        return short
    if not _selects(spec, node):
        return _failed("NodeAffinity", "node(s) didn't match Pod's node affinity/selector")
    taken = [port for other in admitted for port in _host_ports(other)]
    if any(_clash(port, other) for port in _host_ports(spec) for other in taken):
        return _failed("NodePorts", "node(s) didn't have free ports for the requested pod ports")
    for taint in node.get("spec", {}).get("taints", []):
        tolerated = any(_tolerates(each, taint) for each in spec.get("tolerations", []))
        if taint["effect"] == "NoExecute" and not tolerated:
            return _failed("TaintToleration", "node(s) had taints that the pod didn't tolerate")
    return None


@cache
def amount(resource: str, quantity: str) -> int:
    """CPU in thousandths and the rest in whole units, as the kubelet counts."""
    suffix = re.search("[a-zA-Z]*$", quantity)
    assert suffix
    value = Fraction(quantity[: suffix.start()]) * SUFFIXES.get(suffix[0], 1)
    return ceil(value * 1000 if resource == "cpu" else value)


def requests(spec: Json) -> Counter[str]:
    sidecars: Counter[str] = Counter()
    init_peak: Counter[str] = Counter()
    for container in spec.get("initContainers", []):
        if _is_sidecar(container):
            sidecars += _requested(container)
        else:
            init_peak |= sidecars + _requested(container)
    total = sum(map(_requested, spec["containers"]), sidecars) | init_peak
    for resource, pod_level in _requested(spec).items():
        total[resource] = pod_level
    return total + _amounts(spec.get("overhead", {})) + Counter(pods=1)


def _requested(owner: Json) -> Counter[str]:
    return _amounts(owner.get("resources", {}).get("requests", {}))


def _amounts(quantities: Mapping[str, str]) -> Counter[str]:
    return Counter({name: amount(name, quantity) for name, quantity in quantities.items()})


def _is_sidecar(container: Json) -> bool:
    return container.get("restartPolicy") == "Always"


def _shortage(
    spec: Json, node: Json, admitted: Sequence[Json], devices: Container[str]
) -> Rejection | None:
    allocatable = _amounts(node["status"]["allocatable"])
    used = sum(map(requests, admitted), Counter[str]())
    for resource, wanted in requests(spec).items():
        # The kubelet ignores an extended resource that its node does not list at all.
        if resource in devices or ("/" in resource and resource not in allocatable):
            continue
        if used[resource] + wanted > allocatable[resource]:
            return Rejection(
                f"OutOf{resource}",
                f"Node didn't have enough resource: {resource}, requested: {wanted}, "
                f"used: {used[resource]}, capacity: {allocatable[resource]}",
            )
    return None


def _failed(predicate: str, why: str) -> Rejection:
    return Rejection(predicate, f"Predicate {predicate} failed: {why}")


def _selects(spec: Json, node: Json) -> bool:
    labels = node["metadata"].get("labels", {})
    if any(labels.get(key) != value for key, value in spec.get("nodeSelector", {}).items()):
        return False
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
    if required is None:
        return True
    fields = {"metadata.name": node["metadata"]["name"]}
    for term in required["nodeSelectorTerms"]:
        results = [_matches(each, labels) for each in term.get("matchExpressions", [])]
        results += [_matches(each, fields) for each in term.get("matchFields", [])]
        if results and all(results):
            return True
    return False


def _matches(requirement: Json, labels: Mapping[str, str]) -> bool:
    value, values = labels.get(requirement["key"]), requirement.get("values", [])
    match requirement["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case comparison:
            try:
                difference = int(value or "") - int(values[0])
            except ValueError:
                return False
            return difference > 0 if comparison == "Gt" else difference < 0


def _host_ports(spec: Json) -> Iterator[Json]:
    for container in [*filter(_is_sidecar, spec.get("initContainers", [])), *spec["containers"]]:
        yield from (port for port in container.get("ports", []) if port.get("hostPort"))


def _clash(one: Json, other: Json) -> bool:
    addresses = {port.get("hostIP") or "0.0.0.0" for port in (one, other)}
    return (
        one["hostPort"] == other["hostPort"]
        and one.get("protocol", "TCP") == other.get("protocol", "TCP")
        and (len(addresses) == 1 or "0.0.0.0" in addresses)
    )


def _tolerates(toleration: Json, taint: Json) -> bool:
    return (
        toleration.get("effect", taint["effect"]) == taint["effect"]
        and toleration.get("key", taint["key"]) == taint["key"]
        and (
            toleration.get("operator") == "Exists"
            or toleration.get("value", "") == taint.get("value", "")
        )
    )
