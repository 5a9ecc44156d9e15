"""Soft sharing: the books of each chip, the handshake, faults, and fractions in queues."""

import json

import pytest

from piton.api.base import Key
from piton.api.resources import NODE, POD, POD_GROUP, REPLICA_SET, RESOURCE_QUOTA
from piton.cli.text import nodes as nodes_text
from piton.cluster.snapshot.snapshot import Snapshot
from piton.diagnostics.explain.explanation import explain_job
from piton.diagnostics.nodes import chip_map
from piton.diagnostics.queues import queue_report
from piton.status.chip_states import chips_by_state
from tests.simulation import external
from tests.simulation.books import Books
from tests.simulation.diagnosing import about, reviewed, shown, visible_cluster_of
from tests.simulation.external import Hosting
from tests.simulation.teams import Shared
from tests.simulation.world import World
from tests.support import atlas, objects
from tests.support.atlas import CORES, MEMORY, SHARE_POLICY, SHARED, share_labels, sharing_job
from tests.support.objects import CHIP, FORCE, env_of

SHARING = {atlas.POLICY: "chip1-softShareDev"}


def shared(names="a", world=None, **options):
    world = world or World()
    for name in names:
        world.add_node(name, **atlas.as_shared() | options)
    return world


def chips(world, name="train"):
    return sorted(f"{node}{chip}" for node, (chip,) in world.seats(name).values())


def in_queue(name, queue, pods=1, cores=50, **options):
    return sharing_job(
        name, pods, cores, run_policy={"schedulingPolicy": {"queue": queue}}, **options
    )


def test_jobs_fill_chips_by_cores_memory_and_policy():
    world = shared()
    rows = [
        (20, 10_000, "fixed-share", ["a0"]),
        (80, 10_000, "elastic", ["a1"]),
        (80, 10_000, "fixed-share", ["a0"]),
        (10, 60_000, "elastic", ["a2"]),
        (10, 1_000, "elastic", ["a1"]),
        (1, 65_537, "best-effort", []),
    ]
    for number, (*share, landing) in enumerate(rows):
        assert chips(world.submit(sharing_job(f"j{number}", 1, *share)), f"j{number}") == landing
    assert "1 whose chips have only 65536 MiB" in world.condition("Scheduled", "j5")["message"]


@pytest.mark.parametrize(
    ("nodes", "pods", "cores", "memory", "landing"),
    [
        ("a", 2, 50, 2_048, ["a0"] * 2),
        ("a", 6, 20, 10_000, ["a0"] * 5 + ["a1"]),
        ("a", 2, 10, 40_000, ["a0", "a1"]),
        ("a", 9, 60, 2_048, []),
        ("ab", 18, 50, 2_048, sorted([f"a{chip}" for chip in range(8)] * 2 + ["b0"] * 2)),
    ],
)
def test_a_job_s_pods_share_chips_and_start_together(nodes, pods, cores, memory, landing):
    assert chips(shared(nodes).submit(sharing_job("train", pods, cores, memory))) == landing


def pinned(name, node, cores, pods=1, **options):
    return sharing_job(name, pods, cores, nodeSelector={"kubernetes.io/hostname": node}, **options)


@pytest.mark.parametrize(
    ("cores", "policy", "landing"),
    [
        (30, "fixed-share", "b0"),
        (40, "fixed-share", "a0"),
        (60, "fixed-share", "a1"),
        (30, "elastic", "a1"),
    ],
)
def test_the_fullest_chip_with_room_wins_and_an_idle_node_is_last(cores, policy, landing):
    world = shared("cba").submit(pinned("x", "a", 50)).submit(pinned("y", "b", 70))
    assert chips(world.submit(sharing_job(cores=cores, policy=policy))) == [landing]


def test_a_job_goes_to_one_node_if_any_has_room_for_it_all():
    world = shared("ab").submit(pinned("x", "a", 50, pods=15))
    assert chips(world.submit(sharing_job(pods=2))) == ["b0", "b0"]


def test_the_handshake_and_the_environment():
    world = shared().submit(sharing_job(pods=2))
    pod = world.pods()["worker-0"]
    marks, env = pod["metadata"]["annotations"], env_of(pod)
    assert marks.items() >= (share_labels(50) | {CHIP: "Ascend910-0"}).items()
    assert [env[key] for key in ("WORLD_SIZE", "LOCAL_WORLD_SIZE", "LOCAL_RANK")] == ["2", "1", "0"]
    assert "ASCEND_VISIBLE_DEVICES" not in env
    devices = [each for server in world.table()["server_list"] for each in server["device"]]
    assert [(each["rank_id"], each["device_id"]) for each in devices] == [("0", "0"), ("1", "0")]


def test_on_ascend_950_the_plugin_is_given_the_logic_id():
    world = World()
    world.add_atlas("a", "350", **atlas.as_shared("npu"))
    marks = world.submit(sharing_job(family="npu")).pods()["master-0"]["metadata"]["annotations"]
    assert (marks[atlas.NPU], marks["huawei.com/AscendReal"]) == ("npu-0", "npu-8")
    assert world.table()["version"] == "2.0"


def test_equal_quotas_are_bound_one_by_one_and_others_at_once():
    world = shared()
    world.plugins_paused = True
    for name, cores, memory in (("x", 30, 100), ("y", 30, 200), ("z", 20, 100)):
        world.submit(sharing_job(name, 1, cores, memory))
    assert [len(world.seats(name)) for name in "xyz"] == [1, 0, 1]
    world.plugins_paused = False
    assert world.wait(1).state("y") == "Running"


@pytest.mark.parametrize(
    ("options", "takes_whole", "said"),
    [
        (atlas.as_shared(), False, None),
        ({"labels": SHARED}, False, "lacks -shareDevCount=100"),
        (atlas.as_shared(labels={}), False, "lacks label"),
        (
            atlas.as_shared(labels=SHARED | {"mind-cluster/npu-chip-memory": "64Gi"}),
            False,
            "not like 64G",
        ),
        ({}, True, "whose chips are not shared"),
    ],
)
def test_a_node_is_shared_as_a_whole_or_not_at_all(options, takes_whole, said):
    world = World()
    world.add_node("a", **options)
    assert bool(world.submit("whole", 1, 1).nodes("whole")) == takes_whole
    assert takes_whole or "only in shares" in world.condition("Scheduled", "whole")["message"]
    world.submit(sharing_job())
    assert said in world.condition("Scheduled")["message"] if said else world.nodes() == ["a"]


def test_a_faulty_chip_moves_each_job_by_its_own_labels_and_counts_once():
    world = shared().submit(sharing_job(pods=6, cores=20, memory=10_000, labels=FORCE))
    world.break_chip("a", 0)
    assert chips(world.wait(5)) == ["a1"] * 5 + ["a2"]
    assert world.remedies() == [("CardUnhealthy", "RestartJob")]
    world = shared()
    for name in "wxyz":
        labels = {"fault-scheduling": "off"} if name == "z" else FORCE
        world.submit(sharing_job(name, cores=20, labels=labels, namespace=name))
    world.break_chip("a", 0)
    assert [chips(world.wait(5), name) for name in "wxyz"] == [["a1"]] * 3 + [["a0"]]
    marks = world.stored[NODE][Key("", "a")]["metadata"]["annotations"]
    assert len(json.loads(marks["piton.sh/fault-history"])["Ascend910-0"]["times"]) == 1
    assert "piton.sh/quarantine" not in marks
    assert not world.cache.health(world.cache.nodes.named("a"), world.now).is_suspect


def test_a_share_is_free_only_once_its_pod_has_ended():
    world = shared(chips=1, **atlas.as_shared(chips=1)).submit(sharing_job("old", cores=60))
    world.slow_to_stop.add("old-master-0")
    world.edit({"spec": {"runPolicy": {"suspend": True}}}, "old")
    assert (
        "with under 60% of any chip free" in world.submit(sharing_job(cores=60)).gang()["message"]
    )
    assert chips(world.wait(40)) == ["a0"]


def test_a_restarting_job_keeps_its_share_but_not_the_rest_of_the_chip():
    world = shared(chips=1, **atlas.as_shared(chips=1))
    world.submit(sharing_job(pods=2, cores=30, labels=FORCE | {"fault-retry-times": "3"}))
    world.refused = {"train-master-0", "train-worker-0"}
    world.end_pod("train-worker-0", 1)
    world.wait(12).submit(sharing_job("large", cores=50)).submit(sharing_job("small", cores=40))
    assert [len(world.seats(name)) for name in ("train", "large", "small")] == [0, 0, 1]


def test_a_cap_counts_fractions_exactly():
    world = shared(world=Shared()).add_queue("x", {"capability": {CHIP: 1}})
    for number in range(11):
        world.submit(in_queue(f"j{number}", "x", cores=10))
    assert (len(world.running()), world.queue_status("x")["allocated"][CHIP]) == (10, "1")
    assert world.why("j10").startswith(f"QueueFull: Needs 0.1 {CHIP}; Queue x allows 1 and uses 1.")
    assert world.job("j0")["status"]["chips"] == 0.1


def test_an_allotment_counts_shares_and_whole_chips_together():
    world = shared(world=Shared(1)).add_queue("x", policy="FIXED_SHARE", max_allotment=3)
    world.add("whole", "x", 1, 2).submit(in_queue("most", "x", 3, 30))
    assert "Needs 0.2 chips" in world.submit(in_queue("over", "x", 1, 20)).why("over")
    assert world.submit(in_queue("rest", "x", 1, 10)).running() == ["most", "rest", "whole"]
    (account,) = queue_report(visible_cluster_of(world), names=["x"]).accounts
    assert (account.used, account.demand) == (3, 3.2)


def test_shares_leave_what_another_queue_is_guaranteed():
    world = shared(world=Shared()).add_guarantee("y", 7)
    world.submit(in_queue("fits", "x", 2)).submit(in_queue("over", "x", 1, 1))
    assert "7 are guaranteed to Queue y" in world.why("over")
    assert world.submit(in_queue("theirs", "y", 14)).running() == ["fits", "theirs"]


def test_the_queue_that_uses_less_gets_the_next_share_and_nobody_is_evicted():
    world = shared(world=Shared())
    for number in range(16):
        world.submit(in_queue(f"j{number}", "x"))
    world.submit(in_queue("older", "x")).skip(1).submit(in_queue("newer", "y")).wait(60)
    assert not world.evicted()
    assert {"older", "newer"} & set(world.finish("j0").running()) == {"newer"}


def test_a_starved_share_gets_a_node_earmarked():
    world = shared(world=Shared(starvation_seconds=60), chips=1, **atlas.as_shared(chips=1))
    world.submit(in_queue("one", "x", cores=30)).submit(in_queue("large", "x", cores=80)).wait(70)
    assert not world.submit(in_queue("two", "x", cores=30)).nodes("two")
    assert world.finish("one").running() == ["large"]


def test_a_resource_quota_counts_what_kubernetes_counts():
    world, hard = shared(), {"hard": {f"requests.{CHIP}": "80"}}
    meta = {"name": "chips", "namespace": "default"}
    world.put(RESOURCE_QUOTA, {"metadata": meta, "spec": hard, "status": hard})
    assert f"they need 100 requests.{CHIP}" in world.submit(sharing_job(pods=2)).gang()["message"]


def test_usage_and_metrics_count_fractions():
    world = shared(world=Books()).submit(sharing_job(pods=3, cores=10)).idle(1000)
    assert (world.record().chips, world.total("used")) == (0.3, pytest.approx(300))
    states = chips_by_state(Snapshot(world.cache, world.now), world.cache.nodes.named("a"))
    assert (states["used"], states["free"]) == (0.3, 7.7)


@pytest.mark.parametrize("on", ["pods", "workload"])
def test_a_deployment_s_labels_may_stand_on_its_pods_or_on_itself(on):
    world, labels = shared(world=Hosting()), share_labels(40)
    world.put_replica_set(
        "serve", 3, chips=40, labels=labels if on == "pods" else {}, annotations=SHARING
    )
    if on == "workload":
        world.patch(REPLICA_SET, Key("default", "serve-r1"), {"metadata": {"labels": labels}})
    assert [objects.chips_of(pod) for pod in world.wait(3).named("serve")] == [(0,), (0,), (1,)]
    assert any("Without label deploy-name" in each for each in world.told("Deployment"))


def test_a_pod_group_s_labels_make_its_pods_shares():
    world = shared(world=Hosting()).add_queue("x", {"capability": {CHIP: 1}})
    spec = {"minMember": 2, "queue": "x", "minResources": {CHIP: 100}}
    world.put(
        POD_GROUP, external.pod_group("g", spec, labels=share_labels(50), annotations=SHARING)
    )
    assert world.settle().only(POD_GROUP)["status"]["phase"] == "Inqueue"
    for name in ("p-0", "p-1"):
        world.put(
            POD,
            external.pod(
                name, external.template(50, annotations={"scheduling.k8s.io/group-name": "g"})
            ),
        )
    assert len(world.wait(3).serving("p-")) == 2


MAP = """\
module-910b-8: 1 node, 6 chips free
  a  #3......  shared; chip 0 100% and 4,096 of 65,536 MiB, fixed-share;
               default/train; chip 1 35% and 900 of 65,536 MiB, elastic;
               default/other
"""


def test_piton_nodes_shows_how_full_each_chip_is_and_groups_by_rack():
    world = shared().submit(sharing_job(pods=2)).submit(sharing_job("other", 1, 35, 900, "elastic"))
    assert shown(nodes_text.show, chip_map(visible_cluster_of(world))).startswith(MAP)
    groups = [
        each.group for each in chip_map(visible_cluster_of(World().add_racks([1, 1], [1]))).nodes
    ]
    assert groups == ["super pod 1, rack 0", "super pod 1, rack 1", "super pod 2, rack 0"]


def deployment(labels):
    template = external.template(50, {"app": "a"} | share_labels(50) | labels, SHARING)
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec}


MISTAKES = {
    "another request": (sharing_job(labels={CORES: "40"}), "error", "Make them equal"),
    "too much memory": (sharing_job(memory=65_537), "warning", "no known Ascend910 chip has over"),
    "no policy": (
        objects.job(pods=1, chips=50, labels=share_labels(50)),
        "error",
        "Set it to chip1-",
    ),
    "no name": (deployment(FORCE), "warning", "Without label deploy-name"),
    "a unit": (sharing_job(labels={MEMORY: "2Gi"}), "error", "MiB, with no unit"),
    "a decimal": (sharing_job(labels={CORES: "50.0"}), "error", "Use 1 to 100"),
    "over a chip": (sharing_job(cores=101), "error", "Use 1 to 100"),
    "a typo": (sharing_job(labels={SHARE_POLICY: "fixed"}), "error", "Use fixed-share, elastic or"),
    "an annotation": (
        objects.job(pods=1, chips=50, annotations=SHARING | share_labels(50)),
        "error",
        "Make it a label",
    ),
    "a 310P": (sharing_job(family="Ascend310P"), "error", "cannot be shared"),
    "elastic": (sharing_job(pods=2, labels={"piton.sh/elastic": "true"}), "error", "whole chips"),
}


@pytest.mark.parametrize(("manifest", "severity", "said"), MISTAKES.values(), ids=MISTAKES)
def test_piton_check_names_each_mistake(manifest, severity, said):
    findings = reviewed(manifest).findings
    assert severity in [each.severity for each in findings if said in each.message], findings


def test_a_label_that_is_edited_before_the_bind_does_not_change_the_books():
    world = shared(chips=1, **atlas.as_shared(chips=1))
    world.plugins_paused = True
    world.submit(sharing_job(pods=2, cores=10, memory=30_000))
    world.patch(POD, Key("default", "train-worker-0"), {"metadata": {"labels": {MEMORY: "1"}}})
    assert not world.submit(sharing_job("late", cores=20, memory=30_000)).gang("late")["seats"]


def test_idle_shared_nodes_do_not_keep_a_queue_from_its_share_of_whole_chips():
    world = shared("ab", Shared(2)).add("one", "x").add("two", "x").add("theirs", "y")
    assert "theirs" in world.wait(60).running()


def test_a_reserve_queue_does_not_keep_a_shared_node_in_place_of_a_whole_one():
    world = shared("z", Shared(1)).add_queue("r", policy="RESERVE", instances=1).settle()
    assert world.queue_status("r")["reservation"]["nodes"] == ["n0"]


def test_two_neighbours_that_restart_together_both_keep_their_shares():
    world, labels = shared(chips=1, **atlas.as_shared(chips=1)), FORCE | {"fault-retry-times": "3"}
    world.submit(sharing_job("p", labels=labels)).submit(sharing_job("q", labels=labels))
    world.refused = {"p-master-0", "q-master-0"}
    world.end_pod("p-master-0", 1)
    world.end_pod("q-master-0", 1)
    assert [len(world.wait(12).gang(name)["seats"]) for name in "pq"] == [1, 1]


def test_a_job_that_waits_behind_many_binds_is_not_restarted():
    world = shared(world=World(bind_timeout_seconds=5))
    world.plugins_paused = True
    world.submit(sharing_job("a", 12, 5)).submit(sharing_job("b", 2, 5))
    for _ in range(16):
        world.plugins_paused = False
        world.run_kubelets()
        world.plugins_paused = True
        world.wait(1)
    assert (world.state("b"), world.remedies("a"), world.remedies("b")) == ("Running", [], [])


def test_explain_advises_a_cap_in_chips():
    world = shared(world=Shared()).add_queue("x", {"capability": {CHIP: 1}})
    (change, *_) = about(explain_job, world.submit(in_queue("train", "x", 3))).changes
    assert "from 1 to 1500m" in change.steps[0].message


def test_a_guarantee_of_half_a_chip_keeps_a_whole_one():
    world = shared(world=Shared()).add_guarantee("y", "500m").submit(in_queue("most", "x", 7, 100))
    assert world.submit(in_queue("over", "x")).running() == ["most"]


def test_a_restart_goes_to_one_node_too():
    world = shared("ab", chips=2, **atlas.as_shared(chips=2))
    world.submit(sharing_job(pods=2, cores=60, labels=FORCE)).break_chip("a", 0)
    assert chips(world.wait(5)) == ["b0", "b1"]
