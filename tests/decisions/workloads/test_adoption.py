"""Jobs that MindCluster started go on undisturbed, and then recover like any other."""

import json

import pytest

from piton.api import names
from piton.api.base import Key, format_time
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, NODE, POD, POD_GROUP, SERVICE
from piton.cluster.actions import WriteTable
from piton.kube.files import write_table
from piton.reconcile.forecast import forecasts
from piton.status.mindcluster_records import reconcile_records
from tests.simulation import external
from tests.simulation.world import World
from tests.support import upstream
from tests.support.objects import FORCE, chip_names, job, role

RETRIES = FORCE | {"fault-retry-times": "3"}
TABLE, RESET = Key("default", "rings-config-train"), Key("default", "reset-config-train")


def inherit(manifest=None, nodes=("n0", "n1"), restarts=0, retries_left=3, **settings):
    """A cluster in which MindCluster started the job, before Piton's first cycle."""
    world = World(4, **settings)
    stored = world.put(ASCEND_JOB, manifest or job(labels=RETRIES))
    world.put(POD_GROUP, upstream.pod_group(stored))
    service = upstream.service(stored)
    world.put(SERVICE, service | {"spec": service["spec"] | {"clusterIP": "10.96.0.7"}})
    on = [world.stored[NODE].get(Key("", name)) for name in nodes]
    for pod in upstream.pods(stored, on, restarts):
        world.put(POD, pod)
    world.run_kubelets()
    running = [pod for pod in world.stored[POD].values() if "status" in pod]
    for config_map in upstream.config_maps(stored, running, retries_left):
        world.put(CONFIG_MAP, config_map)
    # What MindCluster did is not for Piton to answer for.
    world.checker.broken.clear()
    return world


def data(world, key):
    return world.stored[CONFIG_MAP][key]["data"]


def undisturbed(world):
    def snapshot():
        return dict(world.stored[POD]), data(world, TABLE), data(world, RESET)

    before = snapshot()
    return world.wait(120) and snapshot() == before


def recorded(world, key, field):
    world.carry_out(reconcile_records(world.cache, (), world.now))
    (entry,) = json.loads(data(world, key)[field]).values()
    return entry


CHIPLESS = job(framework="mindspore", roles={"Scheduler": role(1, 0), "Worker": role(2)})
JOBS = {
    "plain": (job(labels=FORCE), ["n0", "n1"]),
    "parts of nodes": (job(chips=2), ["n0", "n1"]),
    "single pods restart": (job(labels=FORCE | {"pod-rescheduling": "on"}), ["n0", "n1"]),
    "a leader without chips": (CHIPLESS, ["n2", "n0", "n1"]),
    "no chips at all": (job(pods=3, chips=0), ["n2", "n0", "n1"]),
    "unequal roles": (job(roles={"Master": role(1, 4), "Worker": role(1, 8)}), ["n0", "n1"]),
    "elastic": (job(annotations={"piton.sh/elastic": "true"}), ["n0", "n1"]),
    "a role key that is bad": (job(annotations={"yarn.memory": "lots"}), ["n0", "n1"]),
}


@pytest.mark.parametrize(("manifest", "nodes"), JOBS.values(), ids=JOBS)
def test_a_running_job_is_adopted_as_it_is(manifest, nodes):
    world = inherit(manifest, nodes)
    assert undisturbed(world)
    assert world.state() == "Running"
    assert "adopted" in world.condition("Scheduled")["message"]
    assert sorted(seat["rank"] for seat in world.gang()["seats"]) == list(range(len(nodes)))
    assert world.job()["status"]["replicaStatuses"]["Worker"] == {"active": len(nodes) - 1}


def test_it_recovers_with_a_larger_table_version():
    world = inherit().settle()
    world.break_chip("n1", 0)
    assert world.settle().nodes() == ["n0", "n2"]
    assert (world.gang()["attempt"], world.table()["status"]) == (1, "completed")
    assert int(data(world, TABLE)["version"]) > int(upstream.TABLE_VERSION)


def test_one_pod_is_replaced_among_the_inherited_ones():
    world = inherit(job(labels=FORCE | {"pod-rescheduling": "on"})).settle()
    leader = world.uids()["master-0"]
    world.break_chip("n1", 0)
    assert (world.settle().nodes(), world.uids()["master-0"]) == (["n0", "n2"], leader)
    assert json.loads(data(world, RESET)["reset.json"])["RetryTime"] == upstream.RETRY_TIME + 1


def test_it_has_only_the_retries_that_were_left():
    world = inherit(restarts=2, retries_left=1)
    # The records may be rewritten before the Gang exists.
    assert recorded(world, names.FAULT_SUMMARY, "remain-retry-times")["Times"] == 1
    assert world.settle().gang()["restarts"] == 2
    world.end_pod("train-worker-0", 1)
    assert world.wait(30).state() == "Running"
    world.end_pod("train-worker-0", 1)
    assert world.wait(60).state() == "Failed"


def test_its_earlier_restarts_stay_on_record():
    world = inherit().wait(5)
    world.break_chip("n1", 0)
    world.settle()
    for _ in range(2):
        entry = recorded(world, names.RESCHEDULE_REASONS, "recent-reschedule-records")
        nodes = [each["ReasonOfTask"][0]["NodeName"] for each in entry["RescheduleRecords"]]
        assert nodes == ["n1", "long-gone"]


def test_it_keeps_ignoring_sub_health_even_after_a_restart():
    world = inherit()
    world.slow_chip("n0")
    assert undisturbed(world)
    world.break_chip("n1", 0)
    world.slow_chip(world.settle().nodes()[1])
    assert world.wait(120).gang()["attempt"] == 1


def test_a_strategy_of_its_own_still_acts():
    world = inherit(job(labels=FORCE | {"subHealthyStrategy": "forceExit"}))
    world.slow_chip("n0")
    assert "n0" not in world.wait(5).nodes()


def test_another_controllers_pod_keeps_ignoring_sub_health():
    world = World(2)
    pod = external.pod("serve", external.template(labels=FORCE))
    pod["metadata"]["annotations"] = {"huawei.com/AscendReal": chip_names(range(8))}
    world.put(POD, pod | {"spec": pod["spec"] | {"nodeName": "n0"}})
    world.slow_chip("n0")
    assert world.wait(120).graces() == []
    (gang,) = world.cache.gangs
    assert gang.status.phase == "Running"


def test_a_deadline_that_mindcluster_ignored_does_not_end_it():
    manifest = job(run_policy={"activeDeadlineSeconds": 60})
    world = inherit(manifest | {"status": {"startTime": format_time(1_700_000_000)}})
    assert undisturbed(world)
    assert "activeDeadlineSeconds does nothing" in world.condition("SpecAccepted")["message"]


def test_a_job_that_only_mindcluster_accepts_keeps_its_pods():
    world = inherit(job(run_policy={"ttlSecondsAfterFinished": -1, "cleanPodPolicy": "All"}))
    assert undisturbed(world)
    assert "ttlSecondsAfterFinished" in world.condition("SpecAccepted")["message"]
    assert world.state() != "Failed"


def test_a_job_that_waited_starts_as_a_new_one():
    world = inherit(nodes=[None, None]).settle()
    assert (world.state(), world.gang().get("adopted")) == ("Running", None)


def test_a_job_that_was_half_bound_starts_again():
    world = inherit(nodes=["n0", None]).wait(5)
    assert (world.state(), world.gang()["attempt"]) == ("Running", 1)


def test_a_table_of_other_pods_is_rewritten():
    world = inherit()
    stale = data(world, TABLE)["hccl.json"].replace("172.16.0.2", "172.16.9.9")
    world.patch(CONFIG_MAP, TABLE, {"data": {"hccl.json": stale}})
    assert world.settle().table()["server_list"][1]["container_ip"] == "172.16.0.2"


@pytest.mark.parametrize("has_config_map", [True, False])
def test_the_table_file_and_its_version_stay_until_a_member_leaves(tmp_path, has_config_map):
    volume = {"name": "ranktable", "hostPath": {"path": "/tables"}}
    world = inherit(job(labels=FORCE, volumes=[volume]), rank_table_directory="/tables")
    (directory := tmp_path / "default.train").mkdir()
    (directory / "hccl.json").write_text(data(world, TABLE)["hccl.json"] + "\n")
    (directory / "version").write_text("7")
    if not has_config_map:
        world.remove(CONFIG_MAP, TABLE)

    def states():
        writes, world.writes = world.settle().writes, []
        for action in (each for each in writes if isinstance(each, WriteTable)):
            write_table(str(tmp_path), action, lambda: None)
            text = (directory / "hccl.json").read_text()
            yield json.loads(text)["status"], (directory / "version").read_text()

    assert set(states()) == {("completed", "7")}
    world.wait(5).break_chip("n1", 0)
    assert list(states()) == [("initializing", "7"), ("completed", data(world, TABLE)["version"])]


def forecast_of(world):
    return forecasts(world.cache, world.now)["default/train"]


def test_a_dry_run_foretells_an_adoption_and_says_the_same_each_time():
    world = inherit()
    first = forecast_of(world)
    assert "adopted" in first.text
    assert "create 1 Gang" in first.text
    assert not first.disturbs
    assert forecast_of(world) == first


def test_a_dry_run_foretells_an_eviction_for_as_long_as_its_cause_lasts():
    world = inherit()
    world.break_chip("n1", 3)
    forecast = forecast_of(world)
    assert forecast.disturbs
    assert "Ascend910-3 on node n1" in forecast.text
    assert "delete 2 Pods" in forecast.text
    world.report("n1")
    assert not forecast_of(world).disturbs


def test_a_dry_run_names_what_piton_would_not_accept():
    world = inherit(job(run_policy={"ttlSecondsAfterFinished": -1}))
    assert "ttlSecondsAfterFinished" in forecast_of(world).text
    assert forecast_of(world).disturbs


def test_a_dry_run_covers_a_job_with_no_objects_yet():
    world = World(2)
    world.put(ASCEND_JOB, job())
    assert "Waiting for the job's pods" in forecast_of(world).text


def test_a_dry_run_warns_of_a_job_that_would_fail():
    world = inherit(job())
    world.end_pod("train-worker-0", 1)
    assert forecast_of(world).disturbs
