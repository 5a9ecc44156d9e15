"""A gang's claims: where they let it go, what is written for them, and when it is bound."""

import pytest

from piton.api.base import Key, format_time, merged
from piton.api.resources import ASCEND_JOB, CSI_NODE, POD, STORAGE_CLASS, VOLUME, VOLUME_CLAIM
from tests.differential.volumes import (
    BOUND,
    DRIVER,
    SELECTED_NODE,
    among,
    claim,
    csi_node,
    mounting,
    on_node,
    owned_by,
    scratch,
    storage_class,
    volume,
)
from tests.simulation.world import World
from tests.support.objects import FORCE, job, role

MANY = "ReadWriteMany"
DATA = mounting("data")


class Cluster(World):
    """Nodes n0 in zone a, and n1 and n2 in zone b. Volume controllers act when a test says so."""

    def __init__(self, *objects):
        super().__init__()
        for number, zone in enumerate("abb"):
            self.add_node(f"n{number}", labels={"zone": zone})
        in_b = [among("zone", "b", on="matchLabelExpressions")]
        self.put(STORAGE_CLASS, storage_class("local"))
        self.put(STORAGE_CLASS, storage_class("disks", DRIVER))
        self.put(STORAGE_CLASS, storage_class("disks-in-b", DRIVER, allowedTopologies=in_b))
        self.put(STORAGE_CLASS, storage_class("at-once", DRIVER, waits=False))
        for raw in objects:
            kinds = {"csi": VOLUME, "drivers": CSI_NODE, "resources": VOLUME_CLAIM}
            self.put(next(kind for key, kind in kinds.items() if key in raw["spec"]), raw)

    def asked(self):
        """By unbound claim, the volume that was pre-bound or the node that was selected."""
        claims = {k.name: raw for k, raw in self.stored[VOLUME_CLAIM].items()}
        asked = {n: c["metadata"]["annotations"].get(SELECTED_NODE) for n, c in claims.items()}
        for key, raw in self.stored[VOLUME].items():
            if "claimRef" in raw["spec"]:
                asked[raw["spec"]["claimRef"]["name"]] = key.name
        return {
            n: asked[n] for n, c in claims.items() if asked[n] and "volumeName" not in c["spec"]
        }

    def bind_claims(self, *names, terms=None):
        for name, to in self.asked().items():
            if name in names or not names:
                made = to if Key("", to) in self.stored[VOLUME] else f"made-{self.version}"
                if made != to:
                    self.put(VOLUME, volume(made, "", terms=terms, kept_for=("default", name)))
                done = {"metadata": {"annotations": BOUND}, "spec": {"volumeName": made}}
                self.patch(VOLUME_CLAIM, Key("default", name), done)
        return self.settle()

    def refuse(self, name):
        marks = {"metadata": {"annotations": {SELECTED_NODE: None}}}
        self.patch(VOLUME_CLAIM, Key("default", name), marks)
        return self.wait(3)

    def make_ephemeral_claims(self, class_name):
        for key, pod in list(self.stored[POD].items()):
            name = f"{key.name}-scratch"
            old = self.stored[VOLUME_CLAIM].get(Key("default", name))
            if old and old["metadata"]["ownerReferences"][0]["uid"] == pod["metadata"]["uid"]:
                continue
            if old:
                self.remove(VOLUME_CLAIM, Key("default", name))
                self.remove(VOLUME, Key("", old["spec"]["volumeName"]))
            self.put(VOLUME_CLAIM, owned_by(pod, claim(name, class_name)))
        return self.settle()

    def said(self, name="train"):
        assert not self.seats(name)
        return self.condition("Scheduled", name)["message"]


def bound(name="data", mode="ReadWriteOnce", **options):
    return [claim(name, "", bound_to=f"pv-{name}", mode=mode), volume(f"pv-{name}", "", **options)]


def local(name, node, **options):
    return volume(name, "local", terms=on_node(node), **options)


GOING = {"metadata": {"deletionTimestamp": format_time(0)}}
WAITS = {
    "missing": ([], "claim data does not exist (create it in namespace default)"),
    "terminating": ([merged(claim("data", "disks"), GOING)], "claim data is being deleted"),
    "Immediate": ([claim("data", "at-once")], f"not bound (check provisioner {DRIVER})"),
    "no such class": ([claim("data", "fast")], "create its StorageClass, fast"),
    "its volume is gone": (bound()[:1], "volume pv-data, which is missing"),
    "no free volume": (
        [claim("data", "local", size="2Gi"), local("small", "n0")],
        "3 without a free volume for claim data (n0, n1, n2). To start it, add a volume of 2Gi",
    ),
    "a volume on one node": (bound(terms=on_node("n1")), "2 out of reach of volume pv-data"),
    "ReadWriteOncePod": (bound(mode="ReadWriteOncePod"), "has the ReadWriteOncePod claim data"),
    "one node's disk for two": ([claim("data", "disks")], "make the claim ReadWriteMany"),
    "no attachments left": (
        [*bound(), *(csi_node(f"n{n}", limit=0) for n in range(3))],
        f"3 at the attachment limit of driver {DRIVER}",
    ),
}


@pytest.mark.parametrize(("objects", "said"), WAITS.values(), ids=WAITS)
def test_a_wait_names_the_claim_and_writes_nothing(objects, said):
    world = Cluster(*objects).submit(**DATA)
    assert said in world.said()
    assert not world.asked()


# The storage, the size of a gang whose pods share claim `data`, what is asked for, and its nodes.
PLACES = {
    "bound": (bound(terms=[among("zone", "b")]), (2, 8), None, ["n1", "n2"]),
    "the smallest free volume": (
        [claim("data", "local"), local("big", "n1", size="9Gi"), local("small", "n1")],
        (1, 8),
        "small",
        ["n1"],
    ),
    "the volume that is kept for it": (
        [claim("data", "local"), local("a", "n0"), local("b", "n2", kept_for=("default", "data"))],
        (1, 8),
        "b",
        ["n2"],
    ),
    "a free volume before a new one": (
        [claim("data", "disks"), volume("old", "disks")],
        (1, 8),
        "old",
        ["n0"],
    ),
    "allowedTopologies": ([claim("data", "disks-in-b")], (1, 8), "n1", ["n1"]),
    "a node that is selected already": (
        [claim("data", "disks", selected="n2")],
        (1, 8),
        "n2",
        ["n2"],
    ),
    "one new volume for many nodes": (
        [claim("data", "disks", mode=MANY)],
        (2, 8),
        "n0",
        ["n0", "n1"],
    ),
    "in the zone that holds them all": (
        [claim("data", "disks", mode=MANY), *(csi_node(f"n{n}", keys=["zone"]) for n in range(3))],
        (2, 8),
        "n1",
        ["n1", "n2"],
    ),
    "the free volume that reaches them all": (
        [claim("data", "local"), local("near", "n0"), volume("far", "local", size="9Gi")],
        (2, 8),
        "far",
        ["n0", "n1"],
    ),
    "a shared volume is attached once": (
        [claim("data", "disks"), csi_node("n0", limit=1)],
        (2, 4),
        "n0",
        ["n0", "n0"],
    ),
}


@pytest.mark.parametrize(("objects", "size", "asked", "nodes"), PLACES.values(), ids=PLACES)
def test_where_a_claim_takes_its_gang(objects, size, asked, nodes):
    world = Cluster(*objects).submit("train", *size, **DATA)
    assert (world.asked().get("data"), bool(world.seats())) == (asked, not asked)
    world.restart_operator()
    assert (world.settle().bind_claims().nodes(), world.gang()["attempt"]) == (nodes, 0)


def test_no_pod_is_bound_before_every_claim_is():
    roles = {"Master": role(), "Worker": role(2, **scratch("disks"))}
    world = Cluster().submit(roles=roles)
    assert "claim train-worker-0-scratch is yet to be made" in world.said()
    assert not world.make_ephemeral_claims("disks").bind_claims("train-worker-0-scratch").seats()
    assert len(world.bind_claims().seats()) == 3


def test_a_free_volume_goes_to_one_pod_of_a_gang():
    world = (
        Cluster(volume("one", "local")).submit(**scratch("local")).make_ephemeral_claims("local")
    )
    assert "1 of 2 pods fit" in world.said()
    world.put(VOLUME, volume("two", "local"))
    assert sorted(world.settle().asked().values()) == ["one", "two"]


def test_a_free_volume_goes_to_one_gang_even_before_it_is_written_to():
    world = Cluster(volume("one", "local"), claim("a", "local"), claim("b", "local"))
    send = world.send
    world.send = lambda action: action.resource != VOLUME and send(action)
    for name in "ab":
        world.put(ASCEND_JOB, job(name, 1, **mounting(name)))
    for _ in range(6):
        world.decide()
    assert [world.gang(name)["phase"] for name in "ab"] == ["Binding", "Waiting"]
    assert "without a free volume for claim b" in world.gang("b")["message"]


def test_two_gangs_agree_on_a_claim_that_they_share():
    world = Cluster(claim("data", "disks", mode=MANY))
    world.put(ASCEND_JOB, job("other", 1, **DATA))
    assert world.submit(**DATA).asked() == {"data": "n0"}
    assert (world.bind_claims().nodes(), world.gang()["attempt"]) == (["n1", "n2"], 0)


def test_pods_with_a_local_volume_each_go_to_their_own():
    roles = {"Master": role(**mounting("a")), "Worker": role(**mounting("b"))}
    world = Cluster(*bound("a", terms=on_node("n2")), *bound("b", terms=on_node("n0")))
    assert world.submit(roles=roles).nodes() == ["n2", "n0"]


def test_attachments_count_the_gangs_own():
    world = Cluster(csi_node("n0", limit=1)).submit(chips=1, **scratch("disks"))
    assert world.make_ephemeral_claims("disks").bind_claims().nodes() == ["n0", "n1"]


def test_a_provisioner_that_gives_up_gets_another_node():
    world = Cluster(claim("data", "disks")).submit(pods=1, **DATA)
    assert world.refuse("data").asked() == {"data": "n1"}
    assert world.bind_claims().nodes() == ["n1"]
    assert "could not provision claim data on n0" in world.condition("Restarted")["message"]


def test_a_pod_that_joins_can_be_refused_everywhere_and_ask_again():
    policy = {"schedulingPolicy": {"minAvailable": 1}}
    roles = {"Master": role(), "Worker": role(**DATA)}
    world = Cluster().submit(roles=roles, run_policy=policy)
    world.put(VOLUME_CLAIM, claim("data", "disks"))
    asked = [world.settle().asked(), world.refuse("data").asked(), world.refuse("data").asked()]
    assert [each["data"] for each in asked] == ["n1", "n2", "n1"]
    assert (world.bind_claims().nodes(), world.gang()["attempt"]) == (["n0", "n1"], 0)


def test_a_new_volume_that_misses_a_seat_moves_the_gang():
    world = Cluster(claim("data", "disks", mode=MANY)).submit(**DATA)
    assert not world.bind_claims(terms=[among("zone", "b")]).seats()
    assert sorted(world.wait(3).nodes()) == ["n1", "n2"]


def test_a_volume_that_someone_else_takes_is_replaced():
    world = Cluster(claim("data", "local"), local("a", "n0"), local("b", "n1")).submit(
        pods=1, **DATA
    )
    world.patch(VOLUME, Key("", "a"), {"spec": {"claimRef": {"name": "other", "uid": "another"}}})
    assert world.wait(3).bind_claims().nodes() == ["n1"]


def test_a_slow_provisioner_is_named_and_keeps_its_node():
    world = Cluster(claim("data", "disks")).submit(pods=1, **DATA).wait(599)
    why = f"provisioner {DRIVER} has made no volume for claim data"
    assert (why in world.condition("Scheduled")["message"], world.gang()["attempt"]) == (True, 0)
    assert why in world.wait(5).condition("Restarted")["message"]
    assert world.bind_claims().nodes() == ["n0"]


def test_ephemeral_volumes_do_not_tie_a_restart_to_a_broken_node():
    world = Cluster().submit(pods=1, labels=FORCE, **scratch("disks"))
    assert world.make_ephemeral_claims("disks").bind_claims(terms=on_node("n0")).nodes() == ["n0"]
    world.break_chip("n0", 0)
    assert "does not belong to pod" in world.wait(30).gang()["message"]
    assert world.make_ephemeral_claims("disks").bind_claims().nodes() == ["n1"]


def test_a_hot_switch_waits_for_its_spares_own_volume():
    labels = FORCE | {"subHealthyStrategy": "hotSwitch"}
    world = Cluster().submit(labels=labels, **scratch("disks"))
    world.make_ephemeral_claims("disks").bind_claims()
    world.slow_chip("n1")
    assert list(world.wait(10).make_ephemeral_claims("disks").asked().values()) == ["n2"]
    assert (world.bind_claims().wait(5).nodes(), world.gang()["attempt"]) == (["n0", "n2"], 0)
