"""How a pod ended: by the cause, then by its main container, and never by its phase alone."""

import pytest

from piton.api.base import Key, format_time
from piton.api.resources import POD, Resource
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.pod_status import Outcome
from tests.endings import statuses
from tests.simulation import external
from tests.simulation.external import Hosting
from tests.simulation.world import START, World
from tests.support.objects import CHIP, FORCE, GRACE
from tests.support.promises import node_of

MASTER, WORKER = "train-master-0", "train-worker-0"
RETRIES = FORCE | {"fault-retry-times": "2"}
SCRATCH = [{"name": "x", "emptyDir": {"sizeLimit": "1Gi"}}]
PROBED = {"livenessProbe": {"exec": {"command": ["true"]}}}
FAILED_PROBE = {"reason": "Killing", "message": "Stopping container ascend"}
DISRUPTED = [{"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}]
PRESSURE = "The node was low on resource: memory. Container no-limit exceeds its request of 0. "


def exited(code, name="ascend", reason=""):
    return {"name": name, "state": {"terminated": {"exitCode": code, "reason": reason}}}


def runs(name):
    return {"name": name, "state": {"running": {}}}


def status(phase, *containers, **rest):
    return {"phase": phase, "containerStatuses": list(containers), **rest}


def outcome_of(written, policy="Never", main="ascend", **meta):
    containers = [{"name": "proxy"}, {"name": main, "resources": {"limits": {CHIP: 1}}}]
    names = {"name": "p", "uid": "u", "resourceVersion": "1", "creationTimestamp": format_time(0)}
    spec = {"containers": containers, "restartPolicy": policy}
    return Pod.parse({"metadata": names | meta, "spec": spec, "status": written}, START).outcome


def refused(reason, message="Pod was rejected: no"):
    return status("Failed", reason=reason, message=message)


OUTCOMES = {
    "exit 0": (status("Succeeded", exited(0)), Outcome.SUCCEEDED),
    "only the sidecar failed": (status("Failed", exited(0), exited(1, "proxy")), Outcome.SUCCEEDED),
    "the sidecar runs on": (status("Running", exited(0), runs("proxy")), Outcome.SUCCEEDED),
    "a crash beside it": (status("Running", exited(1), runs("proxy")), Outcome.CRASHED),
    "only the sidecar ended": (status("Running", runs("ascend"), exited(1, "proxy")), None),
    "the cause is still to come": (status("Running", exited(0), exited(0, "proxy")), None),
    "marked, and still running": (status("Running", runs("ascend"), conditions=DISRUPTED), None),
    "evicted, with 0": (status("Succeeded", exited(0), conditions=DISRUPTED), Outcome.DISRUPTED),
    "shutdown, with 0": (status("Succeeded", exited(0), reason="Terminated"), Outcome.DISRUPTED),
    "pressure, before 1.22": (
        status("Failed", reason="Evicted", message=PRESSURE),
        Outcome.DISRUPTED,
    ),
    "its own deadline": (status("Failed", exited(0), reason="DeadlineExceeded"), Outcome.CRASHED),
    "its own storage": (
        status(
            "Failed",
            exited(137, reason="ContainerStatusUnknown"),
            reason="Evicted",
            message="Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. ",
        ),
        Outcome.CRASHED,
    ),
    "topology": (refused("TopologyAffinityError"), Outcome.REJECTED),
    "threads": (refused("SMTAlignmentError"), Outcome.REJECTED),
    "a taint": (refused("TaintToleration"), Outcome.REJECTED),
    "a check yet to be invented": (refused("Whatever", ""), Outcome.REJECTED),
    "during a shutdown": (refused("NodeShutdown"), Outcome.REJECTED),
    "disk pressure, in 1.21": (
        refused("Evicted", "Pod The node had condition: [DiskPressure]. "),
        Outcome.REJECTED,
    ),
}


@pytest.mark.parametrize(("written", "outcome"), OUTCOMES.values(), ids=OUTCOMES)
def test_outcome(written, outcome):
    assert outcome_of(written) is outcome


@pytest.mark.parametrize(
    ("policy", "code", "outcome"),
    [("OnFailure", 0, Outcome.SUCCEEDED), ("OnFailure", 1, None), ("Always", 0, None)],
)
def test_a_container_that_will_be_restarted_has_not_ended_its_pod(policy, code, outcome):
    assert outcome_of(status("Running", exited(code), runs("proxy")), policy) is outcome


def test_without_ascend_the_main_container_is_the_one_with_the_chips():
    crashed = status("Running", exited(1, "server"), runs("proxy"))
    assert outcome_of(crashed, main="server") is Outcome.CRASHED


def test_a_pod_that_was_deleted_has_not_succeeded():
    ended = status("Succeeded", exited(0))
    assert outcome_of(ended, deletionTimestamp=format_time(START)) is Outcome.DISRUPTED


# By recording: the job's state with no retries, and the cause of its incident.
READINGS = {
    "crash-beside-sidecar": ("Failed", "PodFailed"),
    "success-beside-sidecar": ("Succeeded", None),
    "crash-loop": ("Running", "PodFailed"),
    "drained": ("Running", "PodDisrupted"),
    "evicted-for-pressure": ("Running", "PodDisrupted"),
    "evicted-for-own-storage": ("Failed", "PodFailed"),
    "evicted-for-own-storage-exit-0": ("Failed", "PodFailed"),
    "failed-probe-exit-0": ("Failed", "PodFailed"),
    "killed-after-grace": ("Failed", "PodFailed"),
    "past-deadline": ("Failed", "PodFailed"),
    "rejected-for-pressure": ("Running", "PodRejected"),
    "rejected-for-sysctl": ("Running", "PodRejected"),
    "config-error": ("Created", None),
    "image-pull-back-off": ("Created", None),
    "missing-mount": ("Created", None),
}


@pytest.mark.parametrize("name", statuses.names())
def test_every_form_that_a_real_kubelet_wrote(name):
    for written in statuses.recorded(name):
        world = World(2)
        world.plugins_paused = True
        world.submit(pods=1, labels=FORCE, volumes=SCRATCH, main=PROBED)
        if "probe" in name:
            world.tell_of_pod(MASTER, FAILED_PROBE, "ascend")
        if "storage" in name:
            world.evict_for_storage(MASTER)
        world.write_status(MASTER, written)
        world.plugins_paused = False
        causes = [cause for cause, _ in world.wait(20).remedies()]
        assert (world.state(), *(causes or [None])) == READINGS[name]


class TestADisruption:
    def test_restarts_a_job_whose_process_saved_and_exited_0(self):
        world = World(3).submit(labels=FORCE, run_policy={"backoffLimit": 1})
        for _ in range(3):
            world.evict_pod(WORKER)
            world.settle()
        assert world.remedies() == [("PodDisrupted", "RestartJob")] * 3
        assert (world.state(), world.gang()["restarts"]) == ("Running", 0)

    @pytest.mark.parametrize("exit_code", [0, 143])
    def test_for_pressure_sends_the_rank_elsewhere_before_any_taint(self, exit_code):
        world = World(3).submit(labels=FORCE)
        world.evict_pod(WORKER, exit_code)
        assert world.settle().nodes() == ["n0", "n2"]

    def test_by_a_shutdown_moves_the_job(self):
        world = World(3).submit(pods=1, labels=FORCE)
        world.set_ready("n0", False, "False")
        world.evict_pod(MASTER)
        assert (world.wait(1).state(), world.nodes()) == ("Running", ["n1"])

    @pytest.mark.parametrize("how", [{"reason": "Evicted"}, {"conditions": DISRUPTED}])
    def test_is_no_reboot_though_the_kubelet_has_lost_the_container(self, how):
        world = World(3).submit(labels=FORCE)
        world.end_pod(WORKER, 137, "ContainerStatusUnknown", **how)
        assert world.settle().remedies() == [("PodDisrupted", "RestartJob")]

    def test_nor_is_a_pod_that_was_deleted_before_it_started(self):
        world = World(3).submit(labels=FORCE)
        world.delete_pod(Key("default", WORKER))
        world.end_pod(WORKER, 137, "ContainerStatusUnknown")
        assert world.settle().remedies() == [("PodDisrupted", "RestartJob")]


class TestASuccess:
    def test_counts_though_the_pod_was_deleted_before_any_decision(self):
        world = World(3).submit(labels=FORCE)
        world.end_pod(WORKER)
        world.delete_pod(Key("default", WORKER))
        assert (world.settle().state(), list(world.pods())) == ("Running", ["master-0"])
        world.end_pod(MASTER)
        assert (world.settle().state(), world.remedies()) == ("Succeeded", [])

    def test_beside_a_sidecar_leaves_the_chips_taken_and_says_so(self):
        world = World(1).submit(pods=1)
        world.end_beside_sidecar(MASTER, 0)
        assert "keep their chips" in world.settle().condition("Succeeded")["message"]
        assert world.job()["status"]["replicaStatuses"]["Master"] == {"succeeded": 1}
        assert world.submit("next", 1).state("next") == "Created"

    def test_beside_a_sidecar_is_cleaned_up_as_a_running_pod(self):
        world = World(1).submit(pods=1, run_policy={"cleanPodPolicy": "Running"})
        world.end_beside_sidecar(MASTER, 0)
        assert (world.settle().state(), world.pods()) == ("Succeeded", {})

    def test_with_a_storage_limit_stands_if_no_event_tells_of_an_eviction(self):
        world = World(1).submit(pods=1, volumes=SCRATCH)
        world.end_pod(MASTER)
        assert world.settle().state() == "Succeeded"

    @pytest.mark.parametrize(("container", "state"), [("ascend", "Failed"), ("proxy", "Succeeded")])
    def test_is_undone_only_by_a_failed_probe_of_the_main_container(self, container, state):
        world = World(1).submit(pods=1, main=PROBED)
        world.tell_of_pod(MASTER, FAILED_PROBE, container)
        world.end_pod(MASTER)
        assert world.settle().state() == state

    def test_is_undone_for_two_jobs_by_one_read(self):
        world = World(2).submit("a", 1, volumes=SCRATCH).submit("b", 1, volumes=SCRATCH)
        world.evict_for_storage("a-master-0")
        world.evict_for_storage("b-master-0")
        assert [world.settle().state(name) for name in "ab"] == ["Failed", "Failed"]

    def test_is_undone_though_the_evicted_pod_has_been_deleted(self):
        world = World(1).submit(pods=1, volumes=SCRATCH)
        world.evict_for_storage(MASTER)
        world.delete_pod(Key("default", MASTER))
        assert (world.settle().state(), world.gang()["attempt"]) == ("Running", 1)

    def test_that_was_an_eviction_for_storage_is_a_crash_to_a_new_operator_too(self):
        world = World(2).submit(pods=1, labels=RETRIES, volumes=SCRATCH)
        world.evict_for_storage(MASTER)
        world.wait(2).restart_operator()
        assert world.wait(20).remedies() == [("PodFailed", "RestartJob")]
        assert world.gang()["softwareRestarts"] == 1


class Refusing(Hosting):
    """The kubelets of n0 and n1 refuse every pod."""

    def __init__(self, nodes):
        self.refusals = []
        super().__init__(nodes)

    def _start(self, key, pod):
        if node_of(pod) in ("n0", "n1"):
            self.refusals.append((node_of(pod), self.now - START))
            self.reject_pod(key.name)
        else:
            super()._start(key, pod)


class TestARejection:
    def test_pauses_and_tries_a_node_that_has_not_refused(self):
        world = Refusing(3).submit(pods=1).wait(10)
        assert world.refusals == [("n0", 0), ("n1", 1)]
        assert (world.state(), world.nodes(), world.gang()["falseStarts"]) == ("Running", ["n2"], 0)

    def test_by_every_node_pauses_for_longer_each_time(self):
        world = Refusing(2).submit(pods=1).wait(60)
        assert [at for _, at in world.refusals] == [0, 1, 3, 7, 15, 31]
        assert f"refused pod {MASTER} on node" in world.condition("Scheduled")["message"]

    @pytest.mark.parametrize("labels", [{}, FORCE])
    def test_of_a_replica_does_the_same_and_spares_the_others(self, labels):
        world = Refusing(4)
        for node in ("n0", "n1"):
            world.add_foreign_pod(node, node, range(8))
        before = world.deploy(replicas=1, labels=labels).serving()
        for node in ("n0", "n1"):
            world.remove(POD, Key("default", node))
        after = world.deploy(replicas=2).wait(10).serving()
        (_, first), (_, second) = world.refusals
        assert (second - first, len(after)) == (1, 2)
        assert before.items() < after.items()
        assert [cause for cause, _ in world.incidents()] == ["PodRejected"] * 2

    def test_of_a_replica_and_a_fault_under_another_are_recorded_one_by_one(self):
        world = Hosting(4).deploy(labels=FORCE)
        first, second = sorted(world.serving())
        world.reject_pod(first)
        world.break_chip(node_of(world.named(second)[0]), 0)
        assert [cause for cause, _ in world.wait(10).incidents()] == [
            "PodRejected",
            "CardUnhealthy",
        ]


class TestARestartInPlace:
    def test_spends_backoff_limit(self):
        world = World(2).submit(labels=FORCE, restart="OnFailure", run_policy={"backoffLimit": 1})
        world.restart_container(WORKER)
        assert f"pod {WORKER} on node n1" in world.wait(32).condition("Restarted")["message"]
        assert world.state() == "Running"
        world.restart_container(WORKER)
        assert world.wait(32).condition("Failed")["reason"] == "BackoffLimitExceeded"

    def test_is_rescheduled_while_there_are_retries_and_then_left_to_the_kubelet(self):
        world = World(2).submit(labels=RETRIES, restart="OnFailure")
        for _ in range(3):
            world.restart_container(WORKER)
            world.wait(60)
        assert [action for _, action in world.remedies()] == [*["RestartJob"] * 2, "RestartInPlace"]
        assert (world.state(), world.gang()["restarts"]) == ("Running", 3)

    def test_of_a_survivor_is_part_of_the_replacement(self):
        world = World(3).submit(labels=RETRIES | {"pod-rescheduling": "on"}, restart="OnFailure")
        world.break_chip("n1", 0)
        world.wait(1).restart_container(MASTER)
        assert world.wait(60).remedies() == [("CardUnhealthy", "RestartPods")]

    def test_after_a_reboot_is_the_nodes_fault(self):
        world = World(3).submit(labels=RETRIES, restart="OnFailure")
        world.restart_container(WORKER, 255, "Unknown")
        assert world.settle().remedies() == [("NodeUnhealthy", "RestartJob")]
        assert world.gang()["softwareRestarts"] == 0

    def test_of_an_init_container_counts_although_the_attempt_never_ran(self):
        init = {"initContainers": [{"name": "fetch", "image": "x"}]}
        world = World(3).submit(
            labels=FORCE, restart="OnFailure", run_policy={"backoffLimit": 1}, **init
        )
        world.plugins_paused = True
        world.break_chip("n1", 0)
        crashed = {
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": exited(1)["state"],
        }
        world.settle().write_status(
            WORKER, {"initContainerStatuses": [{"name": "fetch", **crashed}]}
        )
        assert world.wait(20).condition("Failed")["reason"] == "BackoffLimitExceeded"

    @pytest.mark.parametrize(
        ("labels", "action"), [({}, "RestartInPlace"), (RETRIES, "RestartJob")]
    )
    def test_of_a_replica_is_treated_alike(self, labels, action):
        world = Hosting(2).deploy(labels=labels)
        world.restart_container(min(world.serving()))
        assert world.wait(20).incidents() == [("PodFailed", action)]

    def test_long_ago_moves_nothing(self):
        world = Hosting(2).deploy(labels=RETRIES)
        before, last = world.serving(), {"exitCode": 1, "finishedAt": format_time(START - 86400)}
        main = runs("ascend") | {"restartCount": 1, "lastState": {"terminated": last}}
        world.write_status(min(before), {"containerStatuses": [main]})
        assert world.wait(20).serving() == before


class TestAPodThatDoesNotStart:
    @pytest.fixture
    def world(self):
        world = Hosting(3)
        world.plugins_paused = True
        world.submit(labels=FORCE).write_status(MASTER, {"phase": "Running"})
        return world

    @pytest.mark.parametrize("reason", ["ImagePullBackOff", "CreateContainerConfigError"])
    def test_is_named_until_it_runs(self, world, reason):
        world.stall_pod(WORKER, reason, "not found")
        said = world.settle().condition("PodsRunning")["message"]
        assert f"pod {WORKER} on node n1 has container ascend in {reason} (not found)" in said
        assert world.state() == "Created"
        assert f"PodNotRunning: {said}" in world.told("AscendJob")
        world.write_status(WORKER, status("Running", runs("ascend")))
        assert (world.settle().state(), world.condition("PodsRunning")) == ("Running", {})

    def test_is_named_when_the_start_times_out(self):
        world = World(2, start_timeout_seconds=20)
        world.plugins_paused = True
        world.submit().stall_pod(WORKER)
        assert "ImagePullBackOff" in world.wait(20).condition("Restarted")["message"]

    def test_is_no_news_each_time_that_the_pull_is_tried(self, world):
        world.stall_pod(WORKER)
        world.settle().writes.clear()
        world.stall_pod(WORKER, "ErrImagePull")
        assert not world.settle().writes

    def test_for_no_stated_reason_is_named_after_a_minute(self, world):
        world.stall_pod(WORKER, "ContainerCreating")
        assert not world.wait(59).condition("PodsRunning")
        assert "a volume is not mounted" in world.wait(1).condition("PodsRunning")["message"]

    def test_is_not_one_whose_init_container_is_at_work(self, world):
        world.stall_pod(WORKER, "PodInitializing")
        world.write_status(WORKER, {"initContainerStatuses": [runs("fetch")]})
        assert not world.wait(600).condition("PodsRunning")

    def test_is_named_on_its_deployment(self):
        world = Hosting(2).deploy()
        world.stall_pod(min(world.serving()))
        assert "ImagePullBackOff" in world.settle().told(external.DEPLOYMENT.kind)[-1]


class TestAShortenedGracePeriod:
    @pytest.fixture
    def world(self):
        world = World(3).submit(labels=FORCE, terminationGracePeriodSeconds=300)
        world.slow_to_stop.add(WORKER)
        world.delete_pod(Key("default", WORKER))
        world.settle().break_chip("n1", 0)
        assert ("worker-0", 1) in world.settle().graces()
        return world

    def test_keeps_the_chips_out_until_the_kubelet_confirms(self, world):
        world.wait(10).restart_operator()
        assert (world.wait(289).state(), world.nodes()) == ("Restarting", ["n1"])
        assert world.wait(1).state() == "Running"

    def test_is_overdue_a_minute_after_the_first_deadline(self, world):
        world.hung.add(WORKER)
        assert ("worker-0", 0) not in world.wait(359).graces()
        assert ("worker-0", 0) in world.wait(1).graces()
        assert "firstDeadline" not in world.gang()

    def test_after_a_lost_node_waits_too(self):
        world = World(4).submit(labels=GRACE, terminationGracePeriodSeconds=300)
        world.slow_to_stop.update([MASTER, WORKER])
        world.break_chip("n0", 0)
        world.wait(5).set_ready("n1", False)
        assert world.wait(200).nodes() == ["n0"]
        assert "until 2027-01-15T08:05:00Z" in world.condition("Scheduled")["message"]


def test_a_batch_jobs_pods_are_marked_as_disrupted_before_a_fault_deletes_them():
    world, kind = Hosting(3), Resource("batch", "v1", "Job", "jobs")
    owner = world.put(kind, {"metadata": {"name": "b", "namespace": "default"}})
    for name in ("b-0", "b-1"):
        made = external.pod(name, external.template(labels=FORCE), external.reference(kind, owner))
        world.put(POD, made)
    world.wait(3).slow_to_stop.update(["b-0", "b-1"])
    world.break_chip("n0", 0)
    for pod in world.settle().named("b-"):
        said = {each["type"]: each.get("reason") for each in pod["status"]["conditions"]}
        assert said["DisruptionTarget"] == "CardUnhealthy"
    assert len(world.graces()) == 2
