import pytest

from piton_sandbox.api import Json
from piton_sandbox.device_plugin import CONSUMED, choose

CHIPS = "huawei.com/Ascend910"


def pod(
    name: str,
    time: str | None,
    *,
    chips: str | None = "Ascend910-0,Ascend910-1",
    limit: str = "2",
    deleting: bool = False,
    **status: object,
) -> Json:
    annotations = {CHIPS: chips, "predicate-time": time}
    metadata = {"name": name, "annotations": {k: v for k, v in annotations.items() if v}}
    return {
        "metadata": metadata | ({"deletionTimestamp": "soon"} if deleting else {}),
        "spec": {"containers": [{"resources": {"limits": {CHIPS: limit}}}]},
        "status": status,
    }


STUCK = [{"state": {"waiting": {"message": "PreStartContainer check failed: no"}}}]
CASES = {
    "the smallest time, as a number": ([pod("a", "10"), pod("b", "9")], "b"),
    "a missing time sorts last": ([pod("a", None), pod("b", "9")], "b"),
    "a malformed time sorts last": ([pod("a", "-1"), pod("b", "9")], "b"),
    "a missing time still qualifies": ([pod("a", None)], "a"),
    "a running pod qualifies": ([pod("a", "1", phase="Running"), pod("b", "2")], "a"),
    "consumed": ([pod("a", CONSUMED)], None),
    "finished": ([pod("a", "1", phase="Failed")], None),
    "terminating": ([pod("a", "1", deleting=True)], None),
    "refused before": ([pod("a", "1", reason="UnexpectedAdmissionError")], None),
    "stuck before its start": ([pod("a", "1", containerStatuses=STUCK)], None),
    "no chips named": ([pod("a", "1", chips=None)], None),
    "no chips asked for": ([pod("a", "1", limit="0")], None),
    "another number of chips": ([pod("a", "1", chips="Ascend910-0")], None),
}


@pytest.mark.parametrize(("pods", "want"), CASES.values(), ids=CASES)
def test_the_pod_that_gets_two_chips(pods: list[Json], want: str | None) -> None:
    winner = choose(pods, CHIPS, 2)
    assert (winner and winner["metadata"]["name"]) == want
