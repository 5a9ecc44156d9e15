"""Requests, spread and preferences for whole gangs. tests/differential judges single pods."""

from collections import Counter
from dataclasses import replace
from itertools import product
from random import Random

import pytest

from piton.api import core
from piton.api.base import Key
from piton.api.resources import POD
from piton.cluster.objects.requirements import requests_of
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.constraints import topology_counts
from piton.placement.greedy import GreedyTrial
from piton.placement.needs import Needs
from piton.placement.tentative import Place
from tests.simulation.world import World
from tests.support.objects import FORCE, pod_term, role

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
OURS, HOST = {"job-name": "train"}, "kubernetes.io/hostname"
SIDECAR = {"restartPolicy": "Always"}


def asking(cpu, name="c", **more):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **more}


def resize(reason):
    return {"conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}]}


# More of the spec of a pod whose container asks for 2, its status, and the CPUs that it costs.
REQUESTS = {
    "an init container before a sidecar": (
        {"initContainers": [asking(4, "i"), asking(1, "s", **SIDECAR)]},
        {},
        4,
    ),
    "pod-level requests replace": ({"resources": {"requests": {"cpu": 7}}}, {}, 7),
    "and overhead still adds": (
        {"resources": {"requests": {"cpu": 7}}, "overhead": {"cpu": 1}},
        {},
        8,
    ),
    "a pod-level limit yields to a container": ({"resources": {"limits": {"cpu": 7}}}, {}, 2),
    "a lone pod-level limit": ({"containers": [], "resources": {"limits": {"cpu": 7}}}, {}, 7),
    "shrinking": ({}, {"containerStatuses": [asking(5)]}, 5),
    "growing": ({}, {"containerStatuses": [asking(1)]} | resize("Deferred"), 2),
    "growth that is refused": ({}, {"containerStatuses": [asking(1)]} | resize("Infeasible"), 1),
    "allocated": ({}, {"containerStatuses": [asking(1, allocatedResources={"cpu": 3})]}, 3),
    "a shrinking sidecar": (
        {"initContainers": [asking(1, "s", **SIDECAR)]},
        {"initContainerStatuses": [asking(3, "s")]},
        5,
    ),
}


@pytest.mark.parametrize(("spec", "status", "cpus"), REQUESTS.values(), ids=REQUESTS)
def test_requests(spec, status, cpus):
    spec = core.PodSpec.model_validate({"containers": [asking(2)]} | spec)
    assert requests_of(spec, core.PodStatus.model_validate(status)) == {"cpu": cpus * 1000}


def over(key, skew=1, when="DoNotSchedule", **fields):
    chosen = {"labelSelector": {"matchLabels": OURS}}
    return {"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": when} | chosen | fields


def spread(*constraints):
    return {"topologySpreadConstraints": list(constraints)}


def zoned(zones):
    """Nodes a0, a1, b2 for "aab"."""
    world = World()
    for number, zone in enumerate(zones):
        world.add_node(f"{zone}{number}", labels={"zone": zone})
    return world


def zones_of(world):
    return "".join(sorted(node[0] for node in world.nodes()))


# The nodes' zones, the gang, and the zones that it gets.
SPREADS = {
    "a closed zone reopens": ("aaabbb", {"pods": 5} | spread(over("zone")), "aaabb"),
    "a wider skew": ("aaabbb", {"pods": 4} | spread(over("zone", 2)), "aaab"),
    "a full zone caps the rest": ("aaaab", {"pods": 4} | spread(over("zone")), ""),
    "spread outranks packing": ("ab", {"chips": 1} | spread(over(HOST)), "ab"),
    "too few domains": ("aabb", {"pods": 3} | spread(over("zone", minDomains=3)), ""),
    "a zone that it may not use does not count": (
        "aab",
        {"nodeSelector": {"zone": "a"}} | spread(over("zone")),
        "aa",
    ),
    "unless it says so": (
        "aab",
        {"nodeSelector": {"zone": "a"}} | spread(over("zone", nodeAffinityPolicy="Ignore")),
        "",
    ),
    "matchLabelKeys counts each role apart": (
        "aab",
        spread(over("zone", matchLabelKeys=["replica-type"])),
        "aa",
    ),
    "ScheduleAnyway spreads": ("aabb", spread(over("zone", when="ScheduleAnyway")), "ab"),
    "and gives way": ("aaaab", {"pods": 5} | spread(over("zone", when="ScheduleAnyway")), "aaaab"),
}


@pytest.mark.parametrize(("zones", "gang", "want"), SPREADS.values(), ids=SPREADS)
def test_spread(zones, gang, want):
    assert zones_of(zoned(zones).submit(**gang)) == want


def test_a_wait_for_skew_says_what_would_help():
    said = zoned("aaaab").submit(pods=4, **spread(over("zone"))).condition("Scheduled")["message"]
    assert "3 of 4 pods fit" in said
    assert "2 where the spread over zone would exceed maxSkew 1 (a2, a3)" in said
    assert "raise maxSkew" in said


def test_a_restart_takes_its_held_seats_back_in_a_legal_order():
    world = zoned("aaabbb").submit(pods=6, labels=FORCE, **spread(over("zone")))
    before = world.seats()
    world.delete_pod(Key("default", "train-worker-2"))
    assert (world.wait(5).seats(), world.gang()["attempt"]) == (before, 1)


def unbound(world, number, chips=8, **spec):
    metadata = {"name": f"p{number}", "namespace": "default", "labels": OURS}
    world.put(POD, {"metadata": metadata, "spec": role(1, chips, **spec)["template"]["spec"]})
    return world.cache.pods.get(Key("default", f"p{number}"))


def trial_of(world, pods):
    snapshot = Snapshot(world.cache, world.now)
    return GreedyTrial(snapshot, Key("default", "gang"), pods, Needs(), list(world.cache.nodes))


def test_two_roles_take_turns():
    world, rule = zoned("aaabbb"), spread(over("zone", nodeAffinityPolicy="Ignore"))
    pods = [unbound(world, n, nodeSelector={"zone": z}, **rule) for n, z in enumerate("aaabbb")]
    trial = trial_of(world, pods)
    for alike in trial.classes():
        trial.fill(alike, {})
    assert trial.complete


@pytest.mark.parametrize(("places", "refused"), [("012345", None), ("0123", "a2")])
def test_a_network_policys_places_are_taken_in_a_legal_order(places, refused):
    world = zoned("aaabbb")
    pods = [unbound(world, number, **spread(over("zone"))) for number in places]
    nodes = (Place(node.name) for node in world.cache.nodes)
    answer = trial_of(world, pods).pin({p.uid: at for p, at in zip(pods, nodes, strict=False)})
    assert (answer and answer[0]) == (refused and refused[0])


def legal_order_exists(cells, seats, skews, pods):
    """Try every order of seating the pods."""

    def is_open(state, node):
        for axis, skew in enumerate(skews):
            counts = Counter()
            for cell, pods_there in zip(cells, state, strict=True):
                counts[cell[axis]] += pods_there
            if counts[cells[node][axis]] + 1 - min(counts.values()) > skew:
                return False
        return state[node] < seats[node]

    states = {(0,) * len(cells)}
    for _ in range(pods):
        steps = (each for each in product(states, range(len(cells))) if is_open(*each))
        states = {(*state[:n], state[n] + 1, *state[n + 1 :]) for state, n in steps}
    return bool(states)


def test_a_gang_is_seated_exactly_when_some_order_is_legal():
    outcomes = Counter()
    for seed in range(150):
        draw, world = Random(seed), World()
        cells = [(draw.choice("abc"), draw.choice("xyz")) for _ in range(draw.randint(3, 6))]
        seats, skews = [draw.randint(0, 3) for _ in cells], draw.choices([1, 1, 2], k=2)
        for number, (zone, rack) in enumerate(cells):
            labels, offers = {"zone": zone, "rack": rack}, {"pods": str(seats[number])}
            world.add_node(f"n{number}", chips=0, labels=labels, offers=offers)
        rule = spread(over("zone", skews[0]), over("rack", skews[1]))
        pods = [unbound(world, number, 0, **rule) for number in range(draw.randint(2, 7))]
        trial = trial_of(world, pods)
        trial.fill(pods, {})
        assert trial.complete == legal_order_exists(cells, seats, skews, len(pods)), seed
        outcomes[trial.complete] += 1
    assert min(outcomes[True], outcomes[False]) > 30


def test_the_cost_of_spread_grows_with_the_gang_and_not_its_square(monkeypatch):
    calls, points = Counter(), topology_counts.DomainRules.points

    def counted(*args):
        calls[size] += 1
        return points(*args)

    monkeypatch.setattr(topology_counts.DomainRules, "points", counted)
    for size in (60, 480):
        world = World()
        for number in range(size):
            world.add_node(f"n{number:03}", chips=0, labels={"zone": str(number * 2 // size)})
        pod = unbound(world, 0, 0, **spread(over("zone"), over(HOST, when="ScheduleAnyway")))
        pods = [replace(pod, meta=pod.meta.model_copy(update={"uid": str(n)})) for n in range(size)]
        trial = trial_of(world, pods)
        trial.fill(pods, {})
        assert len({seat.node for seat in trial.seats.values()}) == size
    assert calls[480] < 10 * calls[60]


def liking_nodes(**weights):
    terms = [
        {"weight": weight, "preference": {"matchExpressions": [wanted]}}
        for zone, weight in weights.items()
        for wanted in [{"key": "zone", "operator": "In", "values": [zone]}]
    ]
    return {"affinity": {"nodeAffinity": {PREFERRED: terms}}}


def liking_pods(kind, labels):
    term = {"weight": 10, "podAffinityTerm": pod_term(labels, "zone")}
    return {"affinity": {kind: {PREFERRED: [term]}}}


# The gang, and its nodes among n0 and n2 in zone a, and n1 and n3 in b. A cache runs on n3.
PREFERENCES = {
    "none: by name": ({}, ["n0", "n1"]),
    "a node label": (liking_nodes(b=1), ["n1", "n3"]),
    "the heavier of two": (liking_nodes(a=9, b=8), ["n0", "n2"]),
    "one that no node meets": (liking_nodes(c=100), ["n0", "n1"]),
    "near a pod": (liking_pods("podAffinity", {"app": "cache"}), ["n1", "n3"]),
    "away from a pod": (liking_pods("podAntiAffinity", {"app": "cache"}), ["n0", "n2"]),
    "near each other": (liking_pods("podAffinity", OURS), ["n0", "n2"]),
    "packing chips comes first": ({"chips": 4} | liking_pods("podAntiAffinity", OURS), ["n0"] * 2),
}


@pytest.mark.parametrize(("gang", "nodes"), PREFERENCES.values(), ids=PREFERENCES)
def test_preferences_break_ties(gang, nodes):
    world = World()
    for number, zone in enumerate("abab"):
        world.add_node(f"n{number}", labels={"zone": zone})
    world.add_foreign_pod("cache", "n3", labels={"app": "cache"})
    assert world.submit(**gang).nodes() == nodes


@pytest.mark.parametrize(("tolerations", "node"), [([], "n1"), ([{"operator": "Exists"}], "n0")])
def test_prefer_no_schedule(tolerations, node):
    world = World()
    world.add_node("n0", taints=[{"key": "old", "effect": "PreferNoSchedule"}])
    world.add_node("n1")
    assert world.submit(pods=1, tolerations=tolerations).nodes() == [node]
