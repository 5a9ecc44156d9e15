import pytest

from piton_sandbox.admission import amount, rejection
from piton_sandbox.api import Json

NODE = {
    "metadata": {"name": "n", "labels": {"rack": "7"}},
    "spec": {"taints": [{"key": "slow", "effect": "NoSchedule"}]},
    "status": {"allocatable": {"cpu": "4", "memory": "1Gi", "pods": "3"}},
}


def cpu(quantity: str, **fields: object) -> Json:
    return {"resources": {"requests": {"cpu": quantity}}, **fields}


def spec(container: Json | None = None, **fields: object) -> Json:
    return {"containers": [container or {}], **fields}


def port(**fields: object) -> Json:
    return spec({"ports": [{"hostPort": 80, **fields}]})


def rack(operator: str, *values: str) -> Json:
    term = {"matchExpressions": [{"key": "rack", "operator": operator, "values": values}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return spec(affinity={"nodeAffinity": required})


SIDECAR = cpu("1", restartPolicy="Always")
CASES = {
    "an exact fit": (spec(cpu("1500m")), [spec(cpu("2500m"))], None),
    "a thousandth over": (spec(cpu("1501m")), [spec(cpu("2500m"))], "OutOfcpu"),
    "init runs alone": (spec(cpu("4"), initContainers=[cpu("4")]), [], None),
    "init runs beside a sidecar": (spec(initContainers=[SIDECAR, cpu("4")]), [], "OutOfcpu"),
    "too many pods": (spec(), [spec()] * 3, "OutOfpods"),
    "selector matches": (spec(nodeSelector={"rack": "7"}), [], None),
    "selector differs": (spec(nodeSelector={"rack": "8"}), [], "NodeAffinity"),
    "affinity compares numbers": (rack("Lt", "10"), [], None),
    "affinity excludes": (rack("NotIn", "7"), [], "NodeAffinity"),
    "same port": (port(), [port(hostIP="10.0.0.1")], "NodePorts"),
    "other protocol": (port(protocol="UDP"), [port()], None),
    "other address": (port(hostIP="10.0.0.2"), [port(hostIP="10.0.0.1")], None),
}


@pytest.mark.parametrize(("pod", "admitted", "want"), CASES.values(), ids=CASES)
def test_admission(pod: Json, admitted: list[Json], want: str | None) -> None:
    refused = rejection(pod, NODE, admitted, {"chip"})
    assert (refused and refused.reason) == want


def test_a_no_execute_taint_must_be_tolerated() -> None:
    node = NODE | {"spec": {"taints": [{"key": "out", "effect": "NoExecute"}]}}
    assert rejection(spec(), node, [], {"chip"})
    assert not rejection(spec(tolerations=[{"operator": "Exists"}]), node, [], {"chip"})


@pytest.mark.parametrize(
    ("quantity", "want"),
    [("2Ki", 2048), ("1G", 10**9), ("1e3", 1000), ("1500m", 2), ("1E", 10**18)],
)
def test_quantities(quantity: str, want: int) -> None:
    assert amount("memory", quantity) == want
