"""Restarts: when, how gently, what is held, and what is counted."""

import pytest

from piton.api.base import Key, format_time, parse_time
from piton.api.resources import GANG, NODE, POD, QUEUE
from tests.simulation.world import START, World
from tests.support.objects import CHIP, FORCE, GRACE, chip_fault

WORKER = Key("default", "train-worker-0")
LONG_GRACE = {"terminationGracePeriodSeconds": 360}


def counts(world):
    gang = world.gang()
    return gang["attempt"], gang["restarts"], gang["softwareRestarts"]


@pytest.mark.parametrize(
    ("labels", "own", "given"),
    [(FORCE, 360, 1), (GRACE, 360, 360), (GRACE, 5000, 900), (GRACE, 0, 1)],
)
def test_how_long_pods_get_to_exit(labels, own, given):
    world = World(3).submit(labels=labels, terminationGracePeriodSeconds=own)
    world.break_chip("n1", 0)
    assert world.settle().graces() == [("master-0", given), ("worker-0", given)]


def test_the_gang_is_written_before_anything_else():
    world = World(3).submit(labels=FORCE)
    world.break_chip("n1", 0)
    world.writes.clear()
    assert next(each.resource for each in world.settle().writes if each.resource != NODE) == GANG


def test_the_label_may_stand_on_the_pod_template():
    world = World(3).submit(meta={"labels": FORCE})
    world.break_chip("n1", 0)
    assert world.settle().nodes() == ["n0", "n2"]


def test_nothing_is_bound_until_the_last_old_pod_is_gone():
    world = World(4).submit(labels=GRACE, **LONG_GRACE)
    world.slow_to_stop.add("train-master-0")
    world.break_chip("n1", 0)
    assert list(world.wait(359).seats()) == ["master-0"]
    assert world.state() == "Restarting"
    assert world.wait(1).nodes() == ["n0", "n2"]


def test_two_faults_at_once_are_one_incident():
    world = World(4).submit(labels=FORCE)
    world.break_chip("n0", 1)
    world.break_chip("n1", 2)
    assert counts(world.settle()) == (1, 1, 0)
    assert "n0" in (message := world.condition("Restarted")["message"])
    assert "n1" in message


def test_a_hold_keeps_others_off_for_a_while_only():
    world = World(2).submit(labels=FORCE).submit("rival", 1)
    world.break_chip("n1", 0)
    assert not world.wait(299).seats("rival")
    assert world.wait(2).nodes("rival") == ["n0"]


def test_chips_that_went_to_another_job_as_the_pod_ended_are_not_held():
    retried = FORCE | {"fault-retry-times": "3"}
    world = World(4).submit("early", labels=FORCE).wait(1).submit(labels=retried)
    world.break_chip("n0", 0)
    world.wait(5).end_pod("train-master-0", 1)
    # Both gangs are then decided in one cycle, the older first.
    world.restart_operator()
    world.decide()
    assert [seat["node"] for seat in world.gang()["seats"]] == ["n3"]
    assert (world.settle().nodes("early"), world.gang("early")["attempt"]) == (["n2", "n1"], 1)


def test_a_cordon_releases_a_hold():
    world = World(2).submit(labels=FORCE)
    world.break_chip("n1", 0)
    assert len(world.settle().gang()["seats"]) == 1
    world.patch(NODE, Key("", "n0"), {"spec": {"unschedulable": True}})
    assert world.settle().gang()["seats"] == []


def test_a_brief_silence_is_forgiven():
    world = World(3).submit(labels=FORCE)
    world.set_ready("n1", False)
    world.wait(9).set_ready("n1", True)
    assert counts(world.wait(60)) == (0, 0, 0)


def read_lease(world, node, renewed_at):
    spec = {"renewTime": renewed_at and format_time(renewed_at), "leaseDurationSeconds": 40}
    world.cache_writer.observe_lease(node, {"spec": spec}, world.now)


# What Ready says, the Lease's renewal at each reading, and when the node is then lost. Times are
# seconds from the change in Ready, and the Lease is read at 10, 30 and so on.
LEASES = {
    "a dead kubelet gains nothing": ("Unknown", [-50], 10),
    "nor under a short grace period": ("Unknown", [-20], 10),
    "nor does a Lease that was never renewed": ("Unknown", [None], 10),
    "a live one may miss one renewal": ("Unknown", [-3], 30),
    "and is spared while it renews": ("Unknown", [7, 27, 47], 70),
    "a clock that ran ahead gains one reprieve": ("Unknown", [3600, 3600], 30),
    "a kubelet that calls itself not Ready is believed": ("False", [7], 10),
}


@pytest.mark.parametrize(("ready", "renewals", "lost_at"), LEASES.values(), ids=LEASES)
def test_a_node_is_lost_only_if_its_lease_agrees(ready, renewals, lost_at):
    world = World(1)
    world.set_ready("n0", False, unready_as=ready)
    for number, renewal in enumerate(renewals):
        world.wait(20 if number else 10)
        read_lease(world, "n0", renewal and START + renewal)
    assert world.cache.liveness.lost_at("n0") == START + lost_at


def test_a_reprieve_does_not_outlast_the_silence_that_it_was_for():
    world = World(3).submit(labels=FORCE)
    world.set_ready("n1", False)
    read_lease(world.wait(1), "n1", world.now)
    world.set_ready("n1", True)
    world.set_ready("n1", False)
    assert counts(world.wait(10)) == (1, 1, 0)


def misjudge(world, node):
    world.renewing.add(node)
    world.set_ready(node, False)
    world.dead.discard(node)
    return world


STOPS = {
    "suspended": lambda world: world.edit({"spec": {"runPolicy": {"suspend": True}}}),
    "a fault on that node": lambda world: world.break_chip("n1", 0),
    "a fault on another": lambda world: world.break_chip("n0", 0),
}


@pytest.mark.parametrize("marked_first", [True, False])
@pytest.mark.parametrize("stop", STOPS.values(), ids=STOPS)
def test_stopping_pods_keep_their_grace_on_a_node_that_renews_its_lease(stop, marked_first):
    world = World(4).submit(labels=GRACE, terminationGracePeriodSeconds=600)
    world.slow_to_stop |= {"train-master-0", "train-worker-0"}
    if marked_first:
        misjudge(world, "n1").wait(12)
    stop(world)
    misjudge(world, "n1").wait(100)
    assert sorted(world.graces()) == [("master-0", 600), ("worker-0", 600)]


@pytest.mark.parametrize(
    ("lives", "cause"), [(True, "PodFailed"), (False, "NodeUnhealthy")], ids=["lives", "dies"]
)
def test_a_reprieved_node_explains_a_crash_unless_it_renews_once_more(lives, cause):
    world = misjudge(World(4).submit(labels=FORCE | {"fault-retry-times": "3"}), "n1").wait(12)
    if not lives:
        world.renewing.clear()
    world.end_pod("train-master-0", 1)
    assert counts(world.wait(17)) == (1, 1, 1)
    assert world.wait(60).remedies() == [(cause, "RestartJob")]


def test_a_lost_node_is_not_waited_for_and_survivors_get_ten_seconds():
    world = World(3).submit(labels=GRACE, **LONG_GRACE)
    world.slow_to_stop.add("train-master-0")
    world.set_ready("n1", False)
    assert world.wait(10).graces() == [("master-0", 10), ("worker-0", 0)]
    assert world.wait(10).nodes() == ["n0", "n2"]


def test_a_node_lost_during_a_graceful_stop_cuts_it_short():
    world = World(4).submit(labels=GRACE, **LONG_GRACE)
    world.slow_to_stop.update(["train-master-0", "train-worker-0"])
    world.break_chip("n0", 0)
    world.wait(5).set_ready("n1", False)
    assert world.wait(10).graces()[2:] == [("master-0", 10), ("worker-0", 0)]
    # Whether the process goes any sooner is up to its kubelet.
    world.slow_to_stop.clear()
    assert world.settle().nodes() == ["n2", "n3"]
    assert counts(world) == (1, 1, 0)


def test_mass_silence_evicts_nobody_and_stragglers_get_their_time_again():
    world = World(5).submit(labels=FORCE)
    for node in ("n0", "n1", "n2"):
        world.set_ready(node, False)
    world.wait(600).set_ready("n2", True)
    assert counts(world.wait(9)) == (0, 0, 0)
    assert world.wait(1).nodes() == ["n2", "n3"]


def test_a_hung_pod_is_given_up_and_its_chips_stay_out_until_listed_free():
    world = World(2).submit(labels=FORCE)
    world.report("n0", free=[])
    world.hung.add("train-master-0")
    world.break_chip("n1", 0)
    world.wait(1).report("n1")
    assert ("master-0", 0) not in world.wait(59).graces()
    assert ("master-0", 0) in world.wait(1).graces()
    assert "does not list as free (n0)" in world.condition("Scheduled")["message"]
    world.hung.clear()
    world.report("n0")
    assert world.settle().state() == "Running"


def test_without_the_label_a_job_is_left_on_its_fault_with_one_warning():
    world = World(3).submit()
    world.break_chip("n1", 4)
    assert "fault-scheduling" in world.wait(60).condition("HardwareHealthy")["message"]
    assert (world.state(), world.events().count(("Warning", "CardUnhealthy"))) == ("Running", 1)
    world.report("n1")
    assert not world.settle().condition("HardwareHealthy")


def test_clusterds_blame_restarts_the_job():
    world = World(2).submit(labels=FORCE)
    world.patch(POD, WORKER, {"metadata": {"labels": {"fault-type": "Separate"}}})
    assert world.settle().condition("Restarted")["reason"] == "RelationFaultSeparate"


RETRIES = FORCE | {"fault-retry-times": "2"}
# The job, its worker's exit code, and how often it is restarted before it fails.
CRASHES = {
    "by default a crash is final": ({}, 1, 0),
    "fault-scheduling alone is for hardware": ({"labels": FORCE}, 1, 0),
    "fault-retry-times": ({"labels": RETRIES}, 1, 2),
    "backoffLimit is lower": ({"labels": RETRIES, "run_policy": {"backoffLimit": 1}}, 1, 1),
    "backoffLimit 0 is unlimited": ({"labels": RETRIES, "run_policy": {"backoffLimit": 0}}, 1, 2),
    "ExitCode and a signal": ({"restart": "ExitCode", "run_policy": {"backoffLimit": 3}}, 137, 3),
    "ExitCode and an error": ({"restart": "ExitCode", "run_policy": {"backoffLimit": 3}}, 127, 0),
}


@pytest.mark.parametrize(("options", "code", "restarts"), CRASHES.values(), ids=CRASHES)
def test_crashes(options, code, restarts):
    world = World(2).submit(**options)
    for _ in range(restarts + 1):
        assert world.state() == "Running"
        world.end_pod("train-worker-0", code)
        world.wait(60)
    assert (world.state(), counts(world)) == ("Failed", (restarts,) * 3)
    assert (
        f"train-worker-0 on node n1 exited with code {code}" in world.condition("Failed")["message"]
    )


def test_all_pods_failing_together_is_one_retry_and_the_first_is_blamed():
    world = World(2).submit(labels=RETRIES)
    world.hung.add("train-master-0")
    world.end_pod("train-worker-0", 2)
    world.wait(3).end_pod("train-master-0", 1)
    world.hung.clear()
    assert counts(world.wait(30)) == (1, 1, 1)
    assert world.gang()["incidents"][0]["message"].startswith("Pod train-worker-0")


def test_a_crash_that_a_fault_explains_in_time_is_hardware():
    world = World(3).submit(labels=FORCE)
    world.end_pod("train-master-0", 1)
    world.wait(9).break_chip("n1", 0)
    assert (world.wait(5).state(), counts(world)) == ("Running", (1, 1, 0))


def test_hardware_spends_backoff_limit_and_not_retries():
    world = World(5).submit(
        labels=FORCE | {"fault-retry-times": "1"}, run_policy={"backoffLimit": 2}
    )
    for _ in range(3):
        assert world.state() == "Running"
        world.break_chip(world.nodes()[1], 0)
        world.settle()
    assert world.condition("Failed")["reason"] == "BackoffLimitExceeded"
    assert not world.pods()


@pytest.mark.parametrize(
    "mishap",
    [
        lambda world: world.delete_pod(WORKER),
        lambda world: world.remove(POD, WORKER),
        lambda world: world.end_pod(WORKER.name, 137, reason="Evicted", message="low on memory"),
    ],
    ids=["deleted", "forced", "evicted"],
)
def test_losing_a_member_is_one_free_restart(mishap):
    world = World(2).submit(run_policy={"backoffLimit": 1})
    for _ in range(3):
        mishap(world)
        world.settle()
    assert (world.state(), counts(world)) == ("Running", (3, 0, 0))


def test_pods_that_the_kubelet_refuses_are_retried_ever_more_slowly():
    world = World(2)
    world.plugins_paused = True
    world.submit()
    for pause in (1, 2, 4):
        world.end_pod(WORKER.name, 1, reason="UnexpectedAdmissionError")
        assert not world.wait(pause - 0.5).seats()
        assert world.wait(0.5).seats()


def test_a_reboot_is_hardware_however_short():
    world = World(3).submit(labels=FORCE)
    world.end_pod(WORKER.name, 255, "Unknown")
    assert world.settle().remedies() == [("NodeUnhealthy", "RestartJob")]


@pytest.mark.parametrize("silent", [["n1"], ["n1", "n2", "n3"]], ids=["a flap", "under the brake"])
def test_a_crash_during_an_outage_is_hardware(silent):
    world = World(4).submit(labels=FORCE).wait(1)
    for node in silent:
        world.set_ready(node, False)
    world.end_pod("train-master-0", 1)
    assert (
        "n1" in world.wait(5 if len(silent) == 1 else 500).condition("HardwareHealthy")["message"]
    )
    for node in silent:
        world.set_ready(node, True)
    assert (world.wait(60).state(), counts(world)) == ("Running", (1, 1, 0))


def test_a_link_that_is_down_is_reported_and_moves_nothing():
    world = World(3).submit(labels=FORCE)
    world.report("n1", unlinked=[2], faults=[chip_fault(2, code="81078603", network=True)])
    assert "Ascend910-2 on node n1" in world.settle().condition("HardwareHealthy")["message"]
    assert counts(world) == (0, 0, 0)


def test_a_node_that_comes_back_is_used_once_its_plugin_lists_the_chips_free():
    world = World(2).submit(labels=FORCE)
    world.report("n1", free=[])
    world.set_ready("n1", False)
    world.wait(10).set_ready("n1", True)
    assert world.settle().state() == "Restarting"
    world.report("n1")
    assert world.settle().nodes() == ["n0", "n1"]


def test_the_replacement_node_is_held_through_a_long_graceful_stop():
    world = World(3).submit(labels=GRACE, **LONG_GRACE)
    world.slow_to_stop.add("train-master-0")
    world.break_chip("n1", 0)
    assert world.wait(1).submit("latecomer", 1).wait(360).nodes() == ["n0", "n2"]


def test_a_hold_keeps_the_cpu_too():
    world = World(2).submit(labels=FORCE, requests={"cpu": 150})
    world.submit("hog", 1, 0, requests={"cpu": 100}, nodeSelector={"kubernetes.io/hostname": "n0"})
    world.break_chip("n1", 0)
    world.wait(5).report("n1")
    assert (world.settle().state(), world.seats("hog")) == ("Running", {})


def test_a_restarting_job_keeps_its_share_of_its_queue():
    world = World(5)
    world.put(QUEUE, {"metadata": {"name": "default"}, "spec": {"capability": {CHIP: 16}}})
    world.submit(labels=GRACE).wait(1).submit("rival", 1)
    world.slow_to_stop.add("train-master-0")
    world.break_chip("n1", 0)
    assert (world.wait(31).state(), world.seats("rival")) == ("Running", {})


def test_a_node_that_refuses_pods_is_left_for_another():
    world = World(3)
    world.plugins_paused = True
    world.submit().end_pod(WORKER.name, 1, reason="UnexpectedAdmissionError")
    assert world.wait(1).nodes() == ["n0", "n2"]


def test_a_faulty_rank_prefers_another_node_to_other_chips_of_its_own():
    world = World(2).submit(pods=1, chips=2, labels=FORCE)
    world.report("n0", isolated=[0])
    assert world.settle().nodes() == ["n1"]


@pytest.mark.parametrize(("prefer", "nodes"), [(True, ["n1", "n2"]), (False, ["n0", "n1"])])
def test_ranks_go_back_to_their_nodes(prefer, nodes):
    world = World(3, prefer_previous_node=prefer).submit("first", 1).submit()
    world.end_pod("first-master-0")
    for suspend in (True, False):
        world.edit({"spec": {"runPolicy": {"suspend": suspend}}})
    assert world.nodes() == nodes


def test_the_incident_record():
    world = World(3).submit(labels=GRACE)
    world.slow_to_stop.add("train-master-0")
    world.plugins_paused = True
    world.break_chip("n1", 4)
    world.wait(35).plugins_paused = False
    (incident,) = world.wait(1).gang()["incidents"]
    times = [incident.pop(f"{stage}At") for stage in ("detected", "stopped", "rebound", "running")]
    assert [parse_time(time) - START for time in times] == [0, 30, 30, 35]
    assert (
        incident.items()
        >= {
            "cause": "CardUnhealthy",
            "action": "RestartJob",
            "node": "n1",
            "chip": "Ascend910-4",
            "code": "80E01801",
            "ranks": [1],
            "chipSecondsLost": 16 * 35,
        }.items()
    )


def test_the_record_is_bounded():
    world = World(2).submit()
    for _ in range(25):
        world.delete_pod(WORKER)
        world.settle()
    assert [each["number"] for each in world.gang()["incidents"]] == list(range(6, 26))


def test_an_outage_is_remembered_across_a_restart_of_the_operator():
    world = World(2).submit(labels=FORCE)
    world.set_ready("n1", False)
    world.wait(5).set_ready("n1", True)
    world.restart_operator()
    world.end_pod("train-master-0", 1)
    assert world.wait(10).remedies() == [("NodeUnhealthy", "RestartJob")]


def test_an_outage_excuses_no_pod_that_started_after_it():
    world = World(2)
    world.set_ready("n1", False)
    world.set_ready("n1", True)
    world.wait(1).submit(labels=FORCE).end_pod(WORKER.name, 1)
    assert world.wait(60).state() == "Failed"


def test_a_real_fault_cuts_a_graceful_exit_short_under_force():
    world = World(4).submit(labels=FORCE, **LONG_GRACE)
    world.slow_to_stop.add("train-master-0")
    world.slow_chip("n1")
    world.wait(2).break_chip("n0", 0)
    assert world.wait(1).graces()[2:] == [("master-0", 1)]


def test_the_wait_before_acting_is_reported_and_counts_as_lost():
    world = World(3).submit(labels=RETRIES)
    world.set_ready("n1", False)
    assert "10 s" in world.wait(5).condition("HardwareHealthy")["message"]
    assert world.wait(5).gang()["incidents"][0]["chipSecondsLost"] == 16 * 10


def test_a_second_fault_while_stopping_is_reported_and_not_counted():
    world = World(4).submit(labels=GRACE)
    world.slow_to_stop.add("train-master-0")
    world.break_chip("n1", 0)
    assert "up to 30 s to exit" in world.wait(4).condition("Scheduled")["message"]
    world.break_chip("n0", 6)
    assert (
        "Meanwhile: Chip Ascend910-6 on node n0" in world.wait(30).condition("Restarted")["message"]
    )
    assert (world.nodes(), counts(world)) == (["n3", "n2"], (1, 1, 0))
