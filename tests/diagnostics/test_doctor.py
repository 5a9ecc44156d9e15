"""`piton doctor`: each problem is found, alone, and comes with a fix."""

import pytest

from piton.api.base import Key
from piton.api.resources import CONFIG_MAP, NODE, QUEUE, WATCHED
from piton.api.rights import Right
from piton.cli.text.doctor import show
from piton.diagnostics.doctor.diagnosis import diagnose
from piton.diagnostics.doctor.installation_checks import Installation, Leader
from piton.diagnostics.visible_cluster import Gap
from tests.simulation.diagnosing import shown, visible_cluster_of
from tests.simulation.world import World
from tests.support.objects import config_map, switch_map

LEADER = Leader("piton-system", "piton-0", is_alive=True)
HEALTHY = Installation([LEADER], None, "piton-system/piton", [])
ARCH = {"host-arch": "huawei-arm"}
REPORT = Key("kube-system", "mindx-dl-deviceinfo-n0")


def healthy(**settings):
    (world := World(**settings)).add_node("n0", labels=ARCH)
    return world


def complaints(visible, installation=HEALTHY):
    diagnosis = diagnose(visible, installation)
    shown(show, diagnosis)
    found = [each for each in diagnosis.findings if each.outcome != "ok"]
    assert all(each.fix for each in found if each.outcome != "unknown")
    return [f"{each.outcome}: {each.message}" for each in found]


def node(patch):
    return lambda world: world.patch(NODE, Key("", "n0"), patch)


PROBLEMS = {
    "warning: 1 node without label host-arch": node({"metadata": {"labels": {"host-arch": None}}}),
    "problem: 1 node of a kind": node({"metadata": {"labels": {"accelerator-type": "tpu"}}}),
    "warning: 1 node without label accelerator-type": node(
        {"metadata": {"labels": {"accelerator-type": None}}}
    ),
    "problem: 1 node without an InternalIP": node({"status": {"addresses": []}}),
    "problem: 1 node with no readable annotation": node(
        {"metadata": {"annotations": {"baseDeviceInfos": "{"}}}
    ),
    "warning: 1 node with chips that have no address": lambda world: world.add_node(
        "n1", labels=ARCH, addresses={2: ""}
    ),
    "warning: 1 node not Ready": lambda world: world.set_ready("n0", False),
    "problem: 1 node without health data": lambda world: world.remove(CONFIG_MAP, REPORT),
    "problem: 1 node with stale": lambda world: setattr(world, "now", world.now + 901),
    "problem: 1 node with unreadable": lambda world: world.put(CONFIG_MAP, config_map(*REPORT, {})),
    "warning: 1 node missing from": lambda world: world.put(CONFIG_MAP, switch_map([[9]], 1)),
    "problem: No node offers NPUs": lambda world: world.remove(NODE, Key("", "n0")),
    "problem: Pod default/volcano-scheduler-1 runs": lambda world: world.add_foreign_pod(
        "volcano-scheduler-1", "n0"
    ),
    "warning: Pods of another scheduler": lambda world: world.add_foreign_pod(
        "theirs", "n0", [0], schedulerName="default-scheduler"
    ),
}


def test_a_sound_cluster_gets_no_complaint():
    assert complaints(visible_cluster_of(healthy().submit(pods=1))) == []


@pytest.mark.parametrize(("said", "cause"), PROBLEMS.items(), ids=PROBLEMS)
def test_each_problem_of_the_cluster_is_found(said, cause):
    cause(world := healthy())
    (complaint,) = complaints(visible_cluster_of(world))
    assert complaint.startswith(said)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"leaders": []}, "problem: Piton has never run"),
        ({"leaders": [LEADER._replace(is_alive=False)]}, "problem: No replica leads"),
        ({"leaders": [LEADER, LEADER._replace(namespace="x")]}, "problem: 2 operators lead"),
        ({"denied": [Right("create", "", "pods/binding")]}, "may not create pods/binding"),
        ({"gang_definition": {"spec": {"versions": []}}}, "warning: The Gang CRD"),
    ],
)
def test_each_problem_of_the_installation_is_found(changes, said):
    (complaint,) = complaints(visible_cluster_of(healthy()), HEALTHY._replace(**changes))
    assert said in complaint


def test_on_standby_the_old_scheduler_is_no_problem_yet():
    (world := healthy()).add_foreign_pod("volcano-scheduler-1", "n0")
    waiting = HEALTHY._replace(
        leaders=[Leader("piton-system", "", is_alive=False, on_standby=True)]
    )
    leader, rival = complaints(visible_cluster_of(world), waiting)
    assert leader.startswith("warning: Piton stands by")
    assert rival.startswith("warning: Pod default/volcano-scheduler-1 runs")


def test_on_standby_replicas_that_do_not_run_are_a_problem():
    labels = {"app.kubernetes.io/name": "piton"}
    (world := healthy()).add_foreign_pod("piton-1", "n0", labels=labels)
    waiting = HEALTHY._replace(leaders=[Leader("default", "", is_alive=False, on_standby=True)])
    assert len(complaints(visible_cluster_of(world), waiting)) == 1
    world.stall_pod("piton-1")
    assert complaints(visible_cluster_of(world), waiting)[0].startswith("problem: No replica runs")


def test_a_missing_crd_is_named():
    (visible := visible_cluster_of(healthy())).gaps[QUEUE] = Gap(is_installed=False)
    assert complaints(visible) == ["problem: Not installed: Queue."]


def test_volcano_may_run_beside_a_piton_with_its_own_name_and_nodes():
    world = healthy(scheduler_name="piton", node_selector=ARCH)
    world.add_foreign_pod("volcano-scheduler-1", "n0")
    assert complaints(visible_cluster_of(world)) == []


def test_what_cannot_be_seen_is_not_called_sound():
    found = complaints(visible_cluster_of(healthy(), WATCHED, "default"), Installation())
    assert [each.partition(":")[0] for each in found] == ["unknown"] * 7
