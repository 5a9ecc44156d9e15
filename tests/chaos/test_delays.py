"""The check of the tenth promise, on histories that the operator's own decisions wrote."""

import pytest

from piton.api.base import Key, merged
from piton.api.resources import POD
from tests.chaos.delays import TO_BIND, TO_EVICT, delays
from tests.chaos.hardware import CHIP, CRASH, SUB_HEALTH, Fault
from tests.chaos.tenant import HOME
from tests.simulation.world import START, World
from tests.support.objects import FORCE
from tests.support.promises import Change


class Recorded(World):
    """A job runs on n0 and n1. Its operator can be held up, in the whole or in making pods."""

    def __init__(self, nodes=3, labels=None):
        self.history, self.faults, self.makes_pods = [], [], True
        super().__init__(nodes)
        self.submit(labels=FORCE | {"fault-retry-times": "9"} | (labels or {}))

    def publish(self, resource, raw, *, deleted):
        stored = merged({"status": {"phase": "Pending"}}, raw) if resource == POD else raw
        self.history.append(Change(resource.kind, deleted, stored, self.now))
        super().publish(resource, raw, deleted=deleted)

    def job_controller_lags(self):
        return not self.makes_pods

    def fault(self, kind=CHIP):
        uid = self.uids()["worker-0"]
        self.faults.append(Fault(kind, "n1", 0, "train-worker-0", self.now, pod_uid=uid))
        self.end_pod("train-worker-0", 1) if kind == CRASH else self.break_chip("n1", 0)
        return self

    def asleep(self, seconds):
        self.now += seconds
        return self

    def without_new_pods(self, seconds):
        self.makes_pods = False
        self.settle().asleep(seconds).makes_pods = True
        return self.settle()

    def delays(self, *disturbed):
        spans = [(START + began, START + ended) for began, ended in disturbed]
        return [(each.stage, each.seconds) for each in delays(self.history, self.faults, spans)]


@pytest.mark.parametrize("kind", [CHIP, CRASH])
@pytest.mark.parametrize("labels", [{}, {"pod-rescheduling": "on"}], ids=["whole job", "one pod"])
def test_each_stage_is_timed(kind, labels):
    world = Recorded(labels=labels).fault(kind).asleep(4).without_new_pods(7)
    assert world.delays() == [(TO_EVICT, 4), (TO_BIND, 7)]


@pytest.mark.parametrize(
    ("disturbed", "want"),
    [([(1, 4)], [6]), ([(7, 30)], [7]), ([(2, 5), (1, 3), (7, 9)], [2]), ([(-1, 10)], [])],
)
def test_only_an_undisturbed_stretch_counts(disturbed, want):
    world = Recorded().fault().asleep(10).settle()
    assert [seconds for _, seconds in world.delays(*disturbed)] == want


def test_a_fault_that_the_operator_slept_through_counts_until_its_repair():
    world = Recorded().fault().asleep(9)
    world.report("n1")
    world.faults[0].ended = world.now
    world.asleep(50).report("n0")
    assert (world.settle().remedies(), world.delays()) == ([], [(TO_EVICT, 9)])


def test_slow_hardware_may_be_kept():
    world = Recorded(labels={"subHealthyStrategy": "ignore"})
    world.faults.append(Fault(SUB_HEALTH, "n1", 0, "train-worker-0", world.now))
    world.slow_chip("n1")
    world.wait(20).report("n0")
    assert not world.delays()


def test_a_wait_for_room_is_no_delay():
    world = Recorded(nodes=2).fault().wait(20)
    world.add_node("n2")
    assert (world.settle().state(), world.delays()) == ("Running", [])


@pytest.mark.parametrize(("namespace", "want"), [(HOME, [(TO_BIND, 20)]), ("default", [])])
def test_a_node_that_the_tenant_only_keeps_is_room(namespace, want):
    world = Recorded().fault()
    status = {"phase": "Running", "incidents": [], "seats": [], "earmarks": []}
    meta = {"name": "hoarder", "namespace": namespace, "uid": "hoarder"}
    hoarder = {"metadata": meta, "status": status | {"spares": [{"node": "n2"}]}}
    world.history.append(Change("Gang", False, hoarder, world.now))
    assert world.without_new_pods(20).delays() == want


def test_a_node_that_the_tenant_runs_on_is_not():
    world = Recorded()
    world.add_foreign_pod("hoarder", "n2", [0], namespace=HOME)
    world.fault().wait(20).remove(POD, Key(HOME, "hoarder"))
    assert (world.settle().state(), world.delays()) == ("Running", [])
