"""Every chip-second is counted once, whatever happens to the job or the operator."""

import random

import pytest

from piton.accounting.ledger import Ledger
from piton.accounting.retention import expired_days, surplus_records
from piton.api.base import Key, format_time
from piton.api.resources import JOB_RECORD, NAMESPACE, POD, POD_GROUP
from piton.api.settings import Settings
from tests.simulation.books import Books
from tests.simulation.external import pod_group
from tests.simulation.training import RETRIES, STEP
from tests.simulation.world import START
from tests.support.objects import CHIP

HOUR = 3600


def test_a_job_that_ends_and_is_deleted_leaves_its_record():
    world = Books(3).submit(labels=RETRIES).idle(100)
    world.break_chip("n1", 0)
    world.idle(50)
    for pod in world.pods():
        world.end_pod(f"train-{pod}")
    world.idle(10).delete()
    record = world.idle(10).record()
    assert (record.outcome, record.kind, record.queue) == ("Succeeded", "AscendJob", "default")
    assert (record.pods, record.chips, record.nodes) == (2, 16, ("n0", "n1", "n2"))
    assert (record.started_at, record.ended_at) == (START, START + 150)
    assert [(each.cause, each.node) for each in record.incidents] == [("CardUnhealthy", "n1")]
    assert record.total.used == world.total("used") == 16 * 150


def test_a_job_that_is_deleted_while_it_waits_or_runs_says_so():
    world = Books(2).submit().submit("waits").idle(100)
    world.delete("waits")
    world.settle().delete()
    waits, ran = world.idle(10).record("waits"), world.record()
    assert (waits.message, waits.total.waited) == ("It was deleted in state Waiting.", 1600)
    assert (ran.outcome, ran.total.used, ran.is_closed) == ("Deleted", 1600, True)


def test_in_a_jam_only_the_record_of_a_short_wait_is_held_back():
    world = Books(2).submit().submit("waits")
    ledger = Ledger(world.cache, [], {})
    ledger.observe(START, START)
    due = (ledger.records_to_store(START + seconds, is_jammed=True) for seconds in (0, 119, 120))
    assert [[record.job for _, record in each] for each in due] == [["train"], [], ["waits"]]


def test_a_job_that_ends_at_its_deadline_is_closed_with_that_reason():
    record = Books(2).submit(run_policy={"activeDeadlineSeconds": 50}).idle(100).record()
    assert (record.outcome, record.reason, record.total.used) == ("Failed", "DeadlineExceeded", 800)


def test_the_pods_that_outlive_a_failed_job_go_on_counting():
    world = Books(2).submit().idle(100)
    world.end_pod("train-worker-0", 1)
    assert not world.idle(2 * HOUR).record().is_closed
    assert world.total("used") == 1600 + 8 * 2 * HOUR


def test_a_steady_job_costs_one_write_an_hour_and_is_split_at_midnight():
    world = Books(2).submit()
    writes = len(world.book_writes)
    world.idle(20 * HOUR)
    times = sorted({at for at, _ in world.book_writes[writes:]})
    assert {kind for _, kind in world.book_writes[writes:]} == {"DailyUsage"}
    assert times == [START + hour * HOUR for hour in range(1, 21)]
    used = {day: usage.rows[0].used / HOUR / 16 for day, usage in world.usage().items()}
    assert used == {"2027-01-15": 16, "2027-01-16": 4}


@pytest.mark.parametrize("hours", [0.5, 5, 40])
def test_a_new_leader_knows_what_each_queue_has_used_lately(hours):
    world = Books(2).submit().idle(int(hours * HOUR))
    before = world.cache.recent_use.of("default", "huawei.com/Ascend910")
    after = world.fail_over().cache.recent_use.of("default", "huawei.com/Ascend910")
    assert before > 0
    # The totals do not say when in a day the chips were used.
    assert after == pytest.approx(before, rel=0.15)


def test_an_idle_cluster_writes_nothing_and_remembers_no_ended_job():
    world = Books(2).submit().idle(10)
    world.delete()
    writes = len(world.idle(HOUR).book_writes)
    assert len(world.idle(5 * HOUR).fail_over().idle(HOUR).book_writes) == writes
    assert not world.ledger._pages


def test_an_ended_job_that_stays_gets_no_second_record():
    world = Books(1).submit(pods=1).idle(10)
    world.end_pod("train-master-0")
    world.idle(2 * HOUR).stored[JOB_RECORD].clear()
    assert not world.fail_over().idle(HOUR).records()
    assert world.total("used") == 80


def test_losses_go_by_cause_and_follow_a_blame_that_is_amended():
    world = Books(2).submit(labels=RETRIES).idle(100)
    world.slow_to_stop.add("train-master-0")
    world.end_pod("train-worker-0", 1)
    assert world.idle(5).total("lost") == {"PodFailed": 16 * 5}
    world.break_chip("n1", 0)
    world.idle(2 * HOUR).report("n1")
    (incident,) = world.idle(10).gang()["incidents"]
    assert world.total("lost") == {"CardUnhealthy": incident["chipSecondsLost"]}
    assert not world.total("waited")


def test_a_stall_is_lost_hour_by_hour_and_not_again_when_it_becomes_an_incident():
    world = Books(2).start(keys=STEP).talk().idle(600).freeze().idle(3 * HOUR)
    assert world.total("lost")["Stalled"] == pytest.approx(16 * 3 * HOUR, rel=0.1)
    world.edit({"metadata": {"annotations": {"piton.sh/on-hang": "restart"}}}).idle(130)
    assert world.total("lost") == {"Hung": world.gang()["incidents"][0]["chipSecondsLost"]}


def test_a_job_that_is_deleted_while_the_operator_is_down_is_counted():
    world = Books(2).submit().idle(1000)
    record = world.fail_over(20, world.delete).record()
    assert (record.outcome, record.total.used) == ("Deleted", 16 * 1010)


def test_a_week_in_which_a_leader_kept_no_books_is_not_charged_to_a_job_that_vanished_in_it():
    world = Books(2).submit().idle(600)
    world.delete()
    world.now += 7 * 24 * HOUR
    assert world.fail_over(10).total("used") == 16 * (HOUR + 300)


def test_the_names_of_missing_queues_take_one_row_and_a_group_without_pods_none():
    world = Books(1)
    world.put(POD_GROUP, pod_group("empty", {"minMember": 1, "minResources": {CHIP: "8"}}))
    for name in "ab":
        world.submit(name, pods=1, run_policy={"schedulingPolicy": {"queue": f"no-{name}"}})
    (day,) = world.idle(2 * HOUR).usage().values()
    assert [(row.queue, row.waited) for row in day.rows] == [("(missing)", 16 * 2 * HOUR)]


def test_a_long_outage_is_not_charged_to_a_job_that_vanished_in_it():
    world = Books(2).submit().idle(1000)
    assert world.fail_over(10 * HOUR, world.delete).total("used") == 16 * 1300


def test_a_pod_that_ended_while_the_operator_was_down_says_when():
    world = Books(1).submit(pods=1).idle(100)

    def end():
        world.end_pod("train-master-0", life=1)

    assert world.fail_over(2 * HOUR, end).total("used") == pytest.approx(8 * (100 + HOUR), abs=8)


def end_and_be_heard_later(world, seconds):
    """The API server has the pod's end, and the watch brings it that much later."""
    written = [{"subresource": "status", "time": format_time(world.now)}]
    ending = {"metadata": {"managedFields": written}, "status": {"phase": "Succeeded"}}
    world.now += seconds
    world.patch(POD, Key("default", "train-master-0"), ending)


def test_the_time_by_which_a_watch_lagged_is_not_charged():
    world = Books(1).submit(pods=1).idle(100)
    end_and_be_heard_later(world, 9)
    assert world.settle().total("used") == world.record().total.used == 8 * 100.5


def test_a_standby_knows_when_a_pod_went_while_nobody_led():
    world = Books(1).submit(pods=1).idle(100)
    died_at = world.now
    world.now += 2
    end_and_be_heard_later(world, 0)
    world.remove(POD, Key("default", "train-master-0"))
    world.now += 20
    world.open_ledger(died_at)
    assert world.settle().total("used") == 8 * 102


def test_what_a_deleted_namespace_used_stays_in_the_totals():
    world = Books(2)
    for name in ("default", "team"):
        world.put(NAMESPACE, {"metadata": {"name": name}})
    world.submit(namespace="team").idle(100)
    going = {"metadata": {"deletionTimestamp": format_time(world.now)}}
    world.patch(NAMESPACE, Key("", "team"), going)
    world.delete()
    world.settle().stored[JOB_RECORD].clear()
    ((row,),) = (day.rows for day in world.fail_over().usage().values())
    assert (row.namespace, row.queue, row.used) == ("team", "default", 1600)


def test_the_counters_for_prometheus_follow_and_never_fall():
    world = Books(2)
    world.put(NAMESPACE, {"metadata": {"name": "default"}})
    world.submit(labels=RETRIES).idle(100).slow_to_stop.add("train-master-0")
    world.end_pod("train-worker-0", 1)
    account = "default", "default", "huawei.com/Ascend910"
    used, lost = world.idle(100).ledger.meters.read(world.now)
    assert used == {account: world.truly_used()}
    assert lost == {account: world.gang()["incidents"][0]["chipSecondsLost"]}
    assert world.fail_over().idle(10).ledger.meters.read(world.now) == (
        {account: 160},
        {account: 0},
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_books_agree_with_the_pods_wherever_the_operator_is_killed(seed):
    chance, world, alive = random.Random(seed), Books(6), []
    world.now += 14 * HOUR
    lost = 0
    for number in range(40):
        world.kills_after = chance.choice([None, 0, 1, 2])
        if len(alive) < 4:
            alive.append(f"j{number}")
            world.submit(alive[-1], chance.randint(1, 3), labels=RETRIES)
        elif (name := chance.choice(alive)) and chance.random() < 0.5 and world.nodes(name):
            world.slow_to_stop.add(f"{name}-worker-0")
            world.end_pod(f"{name}-master-0", 1)
        else:
            lost += sum(each["chipSecondsLost"] for each in world.gang(name)["incidents"])
            alive.remove(name)
            world.slow_to_stop.clear()
            world.delete(name)
        world.idle(chance.choice([70, 300, 2000]))
    lost += sum(each["chipSecondsLost"] for job in alive for each in world.gang(job)["incidents"])
    assert len(world.days()) == 2
    assert world.total("used") == pytest.approx(world.truly_used(), rel=0.001)
    assert sum(world.total("lost").values()) == lost > 0


def test_the_namespace_with_the_most_records_loses_its_oldest():
    keys = [Key(namespace, str(n)) for n, namespace in enumerate("abbbbac")]
    assert list(map(str, surplus_records(keys, 5))) == ["b/1", "b/2"]
    assert not list(surplus_records(keys, 7))


def test_days_expire():
    days = ["2027-01-12", "2027-01-13", "2027-01-14", "2027-01-15"]
    assert expired_days(days, Settings(usage_days=2), START) == days[:2]
