"""Which injected fault a restart is put down to, on made-up histories."""

import copy

import pytest

from tests.chaos.causes import MISJUDGED, Causes
from tests.chaos.hardware import CHIP, CRASH, Fault
from tests.support.promises import Change


def history(*incidents):
    """Rank 0 has a new pod on n0 after each incident, which is a time, a cause and a message."""
    so_far, changes = [], []
    for attempt, (at, cause, message) in enumerate([(0, None, None), *incidents]):
        if cause:
            so_far = [
                *so_far,
                {"number": attempt, "cause": cause, "message": message, "ranks": [0]},
            ]
        seat = {"rank": 0, "node": "n0", "chips": [0], "podUID": f"pod-{attempt}"}
        status = {"attempt": attempt, "replacements": 0, "seats": [seat], "incidents": so_far}
        meta = {"name": "train", "ownerReferences": [{"uid": "job", "kind": "AscendJob"}]}
        changes.append(Change("Gang", False, {"metadata": meta, "status": status}, at))
    return changes


def crash(uid, at):
    return Fault(CRASH, "n0", 0, "train-master-0", at, at, pod_uid=uid)


@pytest.mark.parametrize(("second", "unexplained"), [("pod-1", 0), ("another", 1)])
def test_a_crash_explains_only_its_own_pods_end_while_the_clock_stands(second, unexplained):
    twice = history((10, "PodFailed", ""), (10, "PodFailed", ""))
    causes = Causes(twice, [crash("pod-0", 5), crash(second, 10)], reaction_seconds=2)
    assert len(causes.unexplained) == unexplained


@pytest.mark.parametrize(("node", "unexplained"), [("n0", 0), ("elsewhere", 1)])
def test_a_crash_that_is_later_put_down_to_a_chip_needs_that_fault(node, unexplained):
    *changes, last = history((10, "PodFailed", ""))
    amended = copy.deepcopy(last)._replace(seen_at=12)
    amended.raw["status"]["incidents"][0] |= {"cause": "CardUnhealthy", "node": "n0"}
    faults = [crash("pod-0", 9), Fault(CHIP, node, 0, None, 11)]
    causes = Causes([*changes, last, amended], faults, reaction_seconds=2)
    assert (len(causes.unexplained), +causes.incidents) == (unexplained, {"CardUnhealthy": 1})


@pytest.mark.parametrize(
    ("state", "unexplained"), [("not Ready", 1), ("back from a short outage", 0)]
)
def test_a_live_node_marked_not_ready_is_no_cause_to_give_it_up(state, unexplained):
    restart = history((10, "NodeUnhealthy", f"Node n0 is {state}"))
    causes = Causes(restart, [Fault(MISJUDGED, "n0", None, None, 5, 12)], reaction_seconds=2)
    assert len(causes.unexplained) == unexplained
