"""Failure budgets. Times are minutes after the job's start."""

import pytest

from piton.api.base import Key, format_time, parse_time
from piton.api.resources import POD
from tests.simulation.teams import Shared
from tests.support.objects import FORCE, role

RETRIES = FORCE | {"fault-retry-times": "100"}
THRESHOLD = "yarn.container.failure.threshold"
WINDOW = "yarn.container.failure.window"
SHORT_LIFE = "container.failure.shortlife"
ENFORCED = {THRESHOLD: "5"}


class Job(Shared):
    def __init__(self, keys=ENFORCED, nodes=3, pods=2, settings=None, **options):
        super().__init__(nodes, **{"fault_settle_seconds": 0} | (settings or {}))
        self.submit(pods=pods, annotations=keys, **{"labels": RETRIES} | options)
        self.started = self.now

    def at(self, minute):
        return self.skip(self.started + minute * 60 - self.now)

    def crash(self, *minutes, pod="worker-0", **how):
        for minute in minutes or [None]:
            self.at(minute) if minute else None
            self.end_pod(f"train-{pod}", 1, **how)
            self.settle()
        return self

    def counts(self, name="worker"):
        return self.gang().get("budget", {}).get("roles", {}).get(name, {})

    def recent(self, name="worker"):
        return self.counts(name).get("failedRecently", 0)

    def says(self):
        return self.condition("FailureBudget")["message"]


def test_example_a_the_sixth_failure_is_fatal():
    job = Job().crash(30, 60, 120, 180, 240)
    assert (job.state(), job.recent()) == ("Running", 5)
    failed = job.crash(350).condition("Failed")
    assert failed["reason"] == "FailureThresholdExceeded"
    assert "Role worker has failed 6 times in one window of 360 minutes" in failed["message"]
    assert "Worker: 6 failures, 0 of 5 left" in job.says()
    assert not job.seats().keys() - {"worker-0"}


def test_example_b_the_window_does_not_slide():
    job = Job().crash(310, 320, 330, 340, 350, 360, 370, 380, 390, 400)
    assert (job.state(), job.recent(), job.counts()["failed"]) == ("Running", 5, 10)
    job.at(405).restart_operator()
    assert job.crash(410).state() == "Failed"


def test_example_c_causes():
    job = Job(nodes=17, pods=16, settings={"fault_settle_seconds": 10})

    def all_exit(first, code=1, **how):
        job.end_pod(f"train-{first}", code, life=500, **how)
        job.now += 1
        for short in job.pods().keys() - {first}:
            job.end_pod(f"train-{short}", code, life=500)
        return job.wait(10)

    def tally():
        return (
            job.recent(),
            job.recent("master"),
            job.counts()["nodes"] | job.counts("master").get("nodes", {}),
        )

    first, second = job.seats()["worker-3"][0], job.seats()["worker-6"][0]
    job.at(10)
    all_exit("worker-3")
    assert tally() == (1, 0, {first: 1})

    for short in job.at(50).pods():
        job.end_pod(f"train-{short}", 1)
    job.wait(2).break_chip(second, 0)
    job.settle()
    assert tally() == (1, 0, {first: 1, second: 1})

    job.at(90).add_queue("y", priority=1).add("urgent", "y", 2).finish("urgent")
    assert (tally(), job.counts()["preempted"]) == ((1, 0, {first: 1, second: 1}), 1)

    job.at(130)
    all_exit("master-0", 137, exit_reason="OOMKilled")
    assert tally() == (1, 1, {first: 1, second: 1})
    assert (job.counts()["nodeFailed"], job.state()) == (1, "Running")


def test_example_d_short_lives():
    job, delays = Job(nodes=2), []
    for life in (20, 59, 5, 60):
        job.wait(life).crash(life=life)
        crashed_at = job.now
        while job.state() != "Running":
            job.wait(1)
        delays.append(job.now - crashed_at)
    assert delays == [10, 20, 40, 0]
    assert [job.counts()[key] for key in ("failedRecently", "startFailed", "nodes")] == [
        4,
        3,
        {"n1": 4},
    ]
    assert job.nodes() == ["n0", "n1"], "it fits nowhere else"
    job.add_node("n2")
    job.delete_pod(Key("default", "train-master-0"))
    assert job.settle().nodes() == ["n0", "n2"]
    assert "It avoids n1" in job.at(359).says()
    assert "It avoids n1" not in job.at(360).says()


@pytest.mark.parametrize(
    ("parts", "minutes"),
    [
        ({"minutes": "30"}, 390),
        ({"minutes": "30", "hours": "0"}, 30),
        ({"days": "1"}, 1800),
        ({"hours": "0"}, 0),
    ],
)
def test_example_e_windows(parts, minutes):
    job = Job({f"{WINDOW}.{part}": value for part, value in parts.items()}).crash(5)
    assert job.gang()["budget"]["windowMinutes"] == minutes
    assert job.at((minutes or 5000) - 1).recent() == 1
    assert job.at(minutes or 5000).recent() == (0 if minutes else 1)


def test_describe_shows_what_is_left_the_window_and_the_next_restart():
    job = Job().wait(7).crash(life=7)
    assert job.says() == (
        "Master: 0 failures, 5 of 5 left. Worker: 1 failure, 4 of 5 left (1 in all, 1 at start)."
        f" The window of 360 minutes ends at {format_time(job.started + 6 * 3600)}."
        " After 1 short-lived failure in a row, the next restart is due at"
        f" {format_time(job.now + 10)}."
    )
    assert "restart is due" not in job.wait(10).says()


def test_without_a_key_failures_are_only_counted_and_one_warning_comes_in_each_window():
    job = Job({}, settings={"suspect_points": 0})
    assert not job.condition("FailureBudget")
    for _ in range(8):
        assert job.crash(life=1).nodes() == ["n0", "n1"]
    assert (job.recent(), job.events().count(("Warning", "ThresholdPassed"))) == (8, 1)
    job.crash(*range(361, 368))
    assert job.events().count(("Warning", "ThresholdPassed")) == 2


def test_the_setting_enforces_budgets_for_every_job():
    assert (
        Job({}, settings={"enforce_failure_budgets": True}).crash(*range(2, 14, 2)).state()
        == "Failed"
    )


def test_a_roles_own_threshold_wins_and_0_is_no_limit():
    roles = {"Master": role(), "Worker": role(meta={"annotations": {THRESHOLD: "0"}})}
    job = Job({THRESHOLD: "1"}, roles=roles).crash(*range(2, 20, 2))
    assert job.crash(30, pod="master-0").state() == "Running"
    assert job.crash(40, pod="master-0").state() == "Failed"


def test_a_budget_grants_no_retry():
    assert (
        Job(labels=FORCE | {"fault-retry-times": "1"}).crash(5, 10).condition("Failed")["reason"]
        == "JobFailed"
    )


@pytest.mark.parametrize(
    ("limit", "state"), [("0", "Running"), ("30", "Running"), ("31", "Restarting")]
)
def test_the_short_life_key(limit, state):
    assert Job({SHORT_LIFE: limit}).crash(life=30).state() == state


def test_the_delay_stops_doubling_at_five_minutes_and_the_job_keeps_its_nodes():
    job = Job({THRESHOLD: "0"}, nodes=2, settings={"preemption": False}).add("eager", "x")
    for _ in range(7):
        job.skip(300).crash(life=1)
    assert parse_time(job.gang()["budget"]["restartAt"]) == job.now + 300
    assert job.wait(301).running() == ["train"]


def test_a_single_pods_replacement_is_delayed_too_and_does_not_escalate():
    job = Job(labels=RETRIES | {"pod-rescheduling": "on"}).crash(life=1).wait(90).crash(life=1)
    assert job.wait(19).nodes() == ["n0"]
    assert (len(job.wait(1).nodes()), job.gang()["attempt"]) == (2, 0)


@pytest.mark.parametrize(("limit", "node"), [("0", "n2"), ("1", "n1"), ("-1", "n1")])
def test_the_node_threshold_key(limit, node):
    assert Job({"yarn.node.failure.threshold": limit}).crash(5).nodes() == ["n0", node]


def test_a_new_length_starts_a_new_window_and_restarts_nothing():
    job = Job().crash(5).at(10)
    uids = job.uids()
    job.edit({"metadata": {"annotations": {f"{WINDOW}.hours": "1"}}})
    assert (job.recent(), job.uids()) == (0, uids)
    assert format_time(job.now + 3600) in job.says()


def test_a_crash_counts_in_the_window_in_which_it_happened():
    job = Job({THRESHOLD: "1"}, settings={"fault_settle_seconds": 10}).crash(5).wait(10)
    assert job.crash(359.9).wait(60).state() == "Failed"


CHARGES = {
    "over its storage limit": (
        {"reason": "Evicted", "message": "usage exceeds the total limit"},
        1,
        0,
    ),
    "evicted for node pressure": (
        {"reason": "Evicted", "message": "The node was low on memory"},
        0,
        1,
    ),
    "refused by the kubelet": ({"reason": "UnexpectedAdmissionError"}, 0, 1),
}


@pytest.mark.parametrize(("how", "of_role", "of_node"), CHARGES.values(), ids=CHARGES)
def test_what_is_charged_to_whom(how, of_role, of_node):
    job = Job().crash(5, **how)
    assert (job.recent(), job.counts()["nodes"].get("n1", 0)) == (of_role, of_node)


def test_a_deleted_pod_is_charged_to_nobody():
    job = Job()
    job.delete_pod(Key("default", "train-worker-0"))
    assert (job.settle().gang()["attempt"], job.recent(), job.counts()["nodes"]) == (1, 0, {})


def test_of_pods_that_end_in_one_second_the_lower_role_priority_is_charged():
    roles = {"Master": role(), "Worker": role(meta={"annotations": {"yarn.role.priority": "1"}})}
    for chosen, charged in ((None, "master"), (roles, "worker")):
        job = Job(roles=chosen).at(5)
        job.end_pod("train-master-0", 1, life=100)
        job.end_pod("train-worker-0", 1, life=100)
        assert job.settle().recent(charged) == 1


def test_containers_restarted_within_30_s_are_one_incident():
    settings = {"fault_settle_seconds": 10}
    job = Job({THRESHOLD: "2"}, restart="OnFailure", labels=FORCE, settings=settings)
    for short in ("worker-0", "master-0", "worker-0"):
        job.restart_container(f"train-{short}")
        job.wait(15).restart_operator()
    assert (job.wait(20).recent(), job.recent("master"), job.state()) == (1, 0, "Running")
    job.restart_container("train-worker-0", 0)
    assert job.wait(60).recent() == 1
    for _ in range(2):
        job.restart_container("train-worker-0")
        job.wait(40)
    assert job.condition("Failed")["reason"] == "FailureThresholdExceeded"


def test_failures_before_a_long_suspension_do_not_count_after_it():
    job = Job().crash(10, 20, 30, 40, 50)
    job.edit({"spec": {"runPolicy": {"suspend": True}}}).at(5000)
    job.edit({"spec": {"runPolicy": {"suspend": False}}})
    assert (job.crash(5010).state(), job.recent()) == ("Running", 1)


def test_one_roles_key_enforces_the_budget_of_every_role():
    roles = {"Master": role(), "Worker": role(meta={"annotations": {THRESHOLD: "9"}})}
    assert Job({}, roles=roles).crash(*range(2, 14, 2), pod="master-0").state() == "Failed"


def test_a_sidecars_restarts_do_not_count_and_a_crash_loop_takes_one_place_in_the_record():
    job = Job({THRESHOLD: "0"}, restart="OnFailure", labels=FORCE)
    job.break_chip("n1", 0)
    shipper = {"name": "logs", "state": {}, "restartCount": 9}
    job.settle().patch(
        POD, Key("default", "train-master-0"), {"status": {"containerStatuses": [shipper]}}
    )
    for _ in range(25):
        job.restart_container("train-worker-0")
        job.skip(40)
    assert (job.recent("master"), job.recent()) == (0, 25)
    assert job.remedies() == [("CardUnhealthy", "RestartJob"), ("PodFailed", "RestartInPlace")]
