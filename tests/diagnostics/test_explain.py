"""`piton explain`. The tests follow its advice, and the job must then start."""

import copy

import pytest
import yaml

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, NODE, POD, QUEUE
from piton.cli.text.explain import show, show_trials, show_waits
from piton.diagnostics.errors import NoAnswerError
from piton.diagnostics.explain.explanation import explain_job, explain_simulated, waiting_jobs
from piton.diagnostics.explain.job_simulator import JobSimulator
from piton.diagnostics.explain.trials import try_files
from tests.simulation.diagnosing import about, reviewed, shown, visible_cluster_of
from tests.simulation.external import Hosting
from tests.simulation.teams import Shared, queue, team_job
from tests.simulation.world import World
from tests.support.objects import CHIP, job

N1 = Key("", "n1")
ONE_WORKER_FEWER = ("Lower spec.replicaSpecs.Worker.replicas from 1 to 0. That leaves 1 pod.",)
TAINT = {"key": "team", "effect": "NoSchedule"}


def advice_in(answer):
    return tuple(tuple(step.message for step in change.steps) for change in answer.changes)


def quarantine(world, chips):
    world.patch(NODE, N1, {"metadata": {"annotations": {"piton.sh/quarantine": chips}}})


# What is done to node n1, why it then fails the filter, the advice, and how to follow it.
OBSTACLES = {
    "a cordon": (
        lambda world: world.patch(NODE, N1, {"spec": {"unschedulable": True}}),
        "cordoned",
        "kubectl uncordon n1",
        lambda world: world.patch(NODE, N1, {"spec": {"unschedulable": None}}),
    ),
    "a taint": (
        lambda world: world.patch(NODE, N1, {"spec": {"taints": [TAINT]}}),
        "tainted team",
        "Give the pods a toleration of taint team.",
        lambda world: world.edit({"spec": job(tolerations=[TAINT])["spec"]}),
    ),
    "a quarantine": (
        lambda world: quarantine(world, "Ascend910-2"),
        "with unfit chips",
        "piton release n1",
        lambda world: quarantine(world, None),
    ),
    "a fault": (
        lambda world: world.break_chip("n1", 3),
        "with unfit chips",
        "Repair: chip Ascend910-3 on node n1 is faulty (code 80E01801, SeparateNPU).",
        lambda world: world.report("n1"),
    ),
    "no report": (
        lambda world: world.remove(CONFIG_MAP, Key("kube-system", "mindx-dl-deviceinfo-n1")),
        "without health data",
        "Restore the health data: node n1 is without health data (no ConfigMap"
        " kube-system/mindx-dl-deviceinfo-n1).",
        lambda world: world.report("n1"),
    ),
    "another scheduler's pod": (
        lambda world: world.add_foreign_pod("theirs", "n1", [0]),
        "busy",
        "Wait for pod default/theirs (1 chip) to end.",
        lambda world: world.remove(POD, Key("default", "theirs")),
    ),
}


@pytest.mark.parametrize(
    ("obstruct", "cause", "advice", "follow"), OBSTACLES.values(), ids=OBSTACLES
)
def test_following_the_advice_starts_the_job(obstruct, cause, advice, follow):
    obstruct(world := World(2))
    answer = about(explain_job, world.submit())
    assert answer.message == world.condition("Scheduled")["message"]
    verdicts = [(n.node, n.pods, n.objection) for n in answer.nodes]
    assert verdicts == [("n0", 1, ""), ("n1", 0, cause)]
    assert advice_in(answer) == ((advice,), ONE_WORKER_FEWER)
    assert cause in shown(show, answer)
    follow(world)
    assert world.wait(2).state() == "Running"


def test_it_names_the_smallest_job_that_is_enough_and_no_more():
    world = Shared(7, preemption=False).add("large", "x", 4).add("small", "x").add("two", "x", 2)
    answer = about(explain_job, world.add("train", "y", 2))
    assert advice_in(answer) == (("Wait for job default/two (16 chips) to end.",),)
    assert {n.detail for n in answer.nodes} == {"default/large", "default/small", "default/two"}
    assert world.finish("two").state() == "Running"


def test_it_allows_for_a_job_that_is_ahead_in_the_queue():
    world = Shared(2, preemption=False).add("a", "x").add("b", "x").add("first", "x").skip(5)
    answer = about(explain_job, world.add("train", "x"))
    (change,) = answer.changes
    assert [(s.action, s.target) for s in change.steps] == [
        ("waitForJob", "default/a"),
        ("waitForJob", "default/b"),
    ]
    assert world.finish("a").state() != "Running"
    assert world.finish("b").state() == "Running"


def test_a_job_ahead_that_would_take_it_all_must_end_too():
    world = Shared(1, preemption=False).add("a", "x").add("first", "x").skip(5)
    (steps,) = advice_in(about(explain_job, world.add("train", "x")))
    assert steps[1:] == ("Wait for job default/first, which goes first, to end.",)


def test_behind_a_long_queue_it_promises_only_room():
    world = Shared(1, preemption=False)
    for number in range(15):
        world.add(f"job-{number}", "x")
    answer = about(explain_job, world.skip(5).add("train", "x"))
    assert answer.jobs_ahead_left_out == 14
    assert "This would make room for it" in shown(show, answer)


def test_it_does_not_contradict_a_refusal_that_names_its_remedy():
    world = Shared(4).add_queue("x", {"capability": {CHIP: 4}}).add("train", "x")
    text = shown(show, about(explain_job, world))
    assert ("spec.capability" in text, "found no change" in text) == (True, False)


def test_where_neither_is_enough_it_repairs_and_waits():
    world = Shared(2, preemption=False).add("first", "x")
    world.break_chip("n1", 0)
    (steps,) = advice_in(about(explain_job, world.add("train", "x", 2)))
    assert [step.split()[0] for step in steps] == ["Repair:", "Wait"]


def test_a_full_queue_can_be_raised_or_waited_for():
    world = Shared(4, preemption=False).add_queue("x", {"capability": {CHIP: 16}})
    answer = about(explain_job, world.add("first", "x").add("train", "x", 2))
    assert advice_in(answer) == (
        (f"Raise {CHIP} in spec.capability of Queue x from 16 to 24.",),
        ("Wait for job default/first (8 chips) to end.",),
        ONE_WORKER_FEWER,
    )
    world.patch(QUEUE, Key("", "x"), {"spec": {"capability": {CHIP: 24}}})
    assert world.settle().state() == "Running"


def test_in_a_strict_queue_it_names_the_job_that_goes_first():
    world = Shared(2, preemption=False).add_queue("x", {"dequeueStrategy": "fifo"})
    answer = about(explain_job, world.add("runs", "x").add("large", "x", 2).add("train", "x"))
    assert advice_in(answer) == (("Wait for job default/large, which goes first, to end.",),)


EDITS = {
    "too large for the cluster": (job(pods=9), "from 8 to 2. That leaves 3 pods."),
    "with its minimum": (
        job(pods=9, run_policy={"schedulingPolicy": {"minAvailable": 9}}),
        "from 8 to 2, and minAvailable to 3.",
    ),
    "memory": (job(requests={"memory": "2Ti"}), "memory that a pod asks for from 2Ti to 1Ti."),
    "cores": (job(requests={"cpu": "200"}), "cpu that a pod asks for from 200 to 192."),
    "another kind": (
        job(nodeSelector={"accelerator-type": "module"}),
        "Change accelerator-type to module-910b-8 in",
    ),
    "a label that no node has": (job(nodeSelector={"rack": "7"}), "Remove rack from"),
    "a misspelt queue": (
        job(run_policy={"schedulingPolicy": {"queue": "defualt"}}),
        "queue to default.",
    ),
}


@pytest.mark.parametrize(("manifest", "advice"), EDITS.values(), ids=EDITS)
def test_it_finds_the_mildest_edit(manifest, advice):
    ((step,),) = advice_in(about(explain_job, World(3).submit(manifest)))
    assert advice in step


@pytest.mark.parametrize("case", ["too large for the cluster", "another kind", "a misspelt queue"])
def test_on_a_full_cluster_an_edit_can_only_let_it_wait_for_room(case):
    manifest, advice = EDITS[case]
    text = shown(show, about(explain_job, World(3).submit("other", 3).submit(manifest)))
    assert "let it start once there is room" in text
    assert advice in " ".join(text.split())


def test_the_headline_is_as_fresh_as_the_nodes_below_it():
    world = World(2).submit("other").submit()
    world.add_node("n2")
    assert "0 of 2 pods fit" in world.wait(1).condition("Scheduled")["message"]
    assert "1 of 2 pods fit" in about(explain_job, world).message


def test_a_pods_name_leads_to_its_job():
    assert about(explain_job, World(2).submit(), "train-worker-0").job == "default/train"


def test_it_never_splits_a_block():
    world = World()
    for number in range(6):
        world.add_node(f"n{number}", "module-a3-16", chips=16, super_pod=number // 3)
    answer = about(explain_job, world.submit(pods=6, chips=16, annotations={"sp-block": "32"}))
    assert advice_in(answer)[-1][0].endswith("from 5 to 3. That leaves 4 pods.")


def test_when_nothing_would_help_it_says_so():
    answer = about(explain_job, World(2).submit(family="Ascend310P"))
    assert advice_in(answer) == ()
    assert "found no change" in shown(show, answer)


def test_a_deployment_is_found_by_its_name():
    world = Hosting(2).add("train", "x", 2).deploy("serve", 1)
    answer = about(explain_job, world, "serve")
    assert advice_in(answer) == (("Wait for job default/train (16 chips) to end.",),)
    listed = waiting_jobs(visible_cluster_of(world), "default")
    assert [each.job for each in listed.jobs] == ["default/serve"]
    assert "NotEnoughChips" in shown(show_waits, listed)


def simulated(world, manifest):
    return explain_simulated(JobSimulator(visible_cluster_of(world)), copy.deepcopy(manifest))


@pytest.mark.parametrize(
    "manifest",
    [
        job(),
        job(pods=3, chips=2),
        job(
            pods=9,
            annotations={"piton.sh/elastic": "true"},
            run_policy={"schedulingPolicy": {"minAvailable": 1}},
        ),
    ],
    ids=["whole nodes", "parts of nodes", "elastic"],
)
def test_a_job_lands_where_it_did_in_the_simulation(manifest):
    world = World(5).submit("other", 1, 4)
    world.break_chip("n1", 0)
    answer = simulated(world.settle(), manifest)
    assert "would start now" in shown(show, answer)
    landed = world.submit(manifest).seats().values()
    assert [(each.node, each.chips) for each in answer.seats] == list(landed)


def test_a_simulated_job_waits_with_the_words_that_it_would_get():
    world = World(2).submit("other", 1)
    answer = simulated(world, job())
    assert advice_in(answer)[0] == ("Wait for job default/other (8 chips) to end.",)
    assert answer.message == world.submit().condition("Scheduled")["message"]


def test_a_simulated_job_takes_its_namesakes_place():
    answer = simulated(World(2).submit(), job())
    assert len(answer.seats) == 2
    assert "as if it had been deleted" in answer.notes[0]


def tried(world, *manifests):
    review = reviewed(yaml.safe_dump_all(manifests))
    return try_files(visible_cluster_of(world), [review], namespace_is_given=False)


def test_a_namesake_is_back_for_the_next_job_in_the_file():
    trials = tried(World(2).submit("a"), job("a"), job("b"), job("a"))
    assert [each.state for each in trials.jobs] == ["Placed", "Waiting", "Placed"]


def test_the_files_own_queue_counts_and_their_warnings_are_shown():
    manifest = team_job("train", "new", labels={"Fault-Scheduling": "force"})
    trials = tried(
        World(2), manifest, queue("new") | {"apiVersion": QUEUE.api_version, "kind": "Queue"}
    )
    text = shown(show_trials, trials)
    assert all(each in text for each in ("would start now", "applied: Queue new", "warning:"))


def test_a_simulated_job_says_whom_it_would_evict():
    world = Shared(2).add("theirs", "x", 1).add("more", "x", 1).skip(60)
    answer = simulated(world, job(pods=1, run_policy={"schedulingPolicy": {"queue": "y"}}))
    assert answer.reason == "Reclaiming"


def test_with_part_of_the_cluster_hidden_it_repeats_the_operator_and_guesses_nothing():
    world = World(1).submit("other", 1).submit(pods=1)
    answer = about(explain_job, world, hidden=(POD, NODE), only="default")
    assert (answer.reason, answer.nodes, answer.changes) == ("NotEnoughChips", (), None)
    (note,) = answer.unseen
    assert "may not list all nodes, pods. The chart's ClusterRole piton-view-cluster" in note


def test_a_job_that_no_operator_has_seen_points_to_the_doctor():
    (world := World(2)).put(ASCEND_JOB, job())
    assert "piton doctor" in about(explain_job, world).message


def test_a_name_that_is_nearly_right_gets_a_hint():
    with pytest.raises(NoAnswerError, match="Did you mean train"):
        about(explain_job, World(2).submit(), "trian")


def test_a_job_whose_pod_cannot_start_is_listed_with_the_pod_its_node_and_the_reason():
    world = World(2)
    world.plugins_paused = True
    world.submit().stall_pod("train-worker-0")
    answer = about(explain_job, world.settle())
    assert (answer.state, answer.reason, answer.changes) == ("Starting", "PodNotRunning", None)
    assert (
        "pod train-worker-0 on node n1 has container ascend in ImagePullBackOff" in answer.message
    )
    assert [each.job for each in waiting_jobs(visible_cluster_of(world), "").jobs] == [
        "default/train"
    ]


def test_fewer_pods_are_not_advised_where_no_pod_without_chips_could_ever_fit():
    world = World(2).submit(pods=40, chips=0, requests={"memory": "9Ti"})
    (advice,) = advice_in(about(explain_job, world))
    assert advice[0].startswith("Lower the memory")
