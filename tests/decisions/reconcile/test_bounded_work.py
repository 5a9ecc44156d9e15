"""No decision's work is the product of a manifest's size and the cluster's. Work is lines run."""

import json
import random

import pytest

from piton.api import names
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, GANG, POD, POD_GROUP
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import choose_from
from piton.placement import search
from piton.placement.needs import Needs
from piton.placement.tentative import TentativePlacement
from piton.queueing.admission import NO_ROOM
from piton.reconcile.gang import reconcile_gang
from piton.reconcile.job import reconcile_job
from piton.workloads.lookup import gang_of
from tests.simulation import external, heavy
from tests.simulation.world import World
from tests.support import objects
from tests.support.work import lines_run

PER_NODE_OR_POD = 5000
PER_BYTE = 2
"""A manifest may be read a few times over."""
GROUP = {"scheduling.k8s.io/group-name": "train"}


class Measured(World):
    def __init__(self, nodes):
        super().__init__()
        self.most_lines = 0
        for n in range(nodes):
            labels = {"rack": str(n // 16), "zone": f"z{n % 3}"}
            self.add_node(
                f"n{n}", labels=labels, taints=[{"key": "t0", "effect": "PreferNoSchedule"}]
            )
            self.add_foreign_pod(f"agent-{n}", f"n{n}")
        heavy.add_claims(self, 32)
        self.settle()

    def measure(self):
        """Decide every job and gang, until they have had time to start or to recover."""
        for _ in range(7):
            for key in list(self.stored[ASCEND_JOB]):
                self._measure(reconcile_job, self.cache, key, self.now)
            for key in list(self.stored[POD_GROUP]):
                self._measure(self._decide_gang, key)
            self.run_kubelets()
        return self

    def _decide_gang(self, key):
        return reconcile_gang(Snapshot(self.cache, self.now), gang_of(self.cache, key, self.now))

    def _measure(self, decide, *args):
        plans = []
        lines = lines_run(lambda: plans.append(decide(*args)))
        self.most_lines = max(self.most_lines, lines)
        self.carry_out(plans[0])

    def run_job(self, pods=2, **options):
        self.put(ASCEND_JOB, objects.job(pods=pods, **options))
        return self.measure()

    def run_pods(self, pods=2, meta=None, **options):
        labels, marks = (meta or {}).get("labels"), (meta or {}).get("annotations", {}) | GROUP
        self.put(POD_GROUP, external.pod_group("train", {"minMember": pods}))
        for n in range(pods):
            self.put(
                POD, external.pod(f"train-{n}", external.template(8, labels, marks, **options))
            )
        return self.measure()

    def assert_linear(self, written):
        objects_seen = len(self.cache.nodes) + len(self.stored[POD])
        allowed = PER_NODE_OR_POD * objects_seen + PER_BYTE * len(json.dumps(written))
        assert self.most_lines < allowed


def drawn(rng):
    """Several parts at once, each of a length up to its limit."""
    parts = [heavy.UNLIMITED[rng.choice(list(heavy.UNLIMITED))](rng.randint(1000, 3000))]
    others = [name for name in heavy.LIMITED if name not in heavy.POD_RULES]
    for name in (rng.choice(list(heavy.POD_RULES)), *rng.sample(others, 2)):
        # One short, as the other parts may add a term or a resource.
        most = heavy.LIMITED[name].most - 1
        parts.insert(0, heavy.LIMITED[name].written(rng.choice([most, rng.randint(2, most)])))
    # A pod that fits nowhere costs the most.
    return heavy.together([{"requests": {"memory": rng.choice(["1Gi", "9Ei"])}}, *parts])


@pytest.mark.parametrize("seed", range(12))
def test_the_work_of_a_decision_is_linear_for_any_manifest_within_the_limits(seed):
    rng = random.Random(seed)
    world, options = Measured(rng.randint(40, 120)), drawn(rng)
    rng.choice([world.run_job, world.run_pods])(rng.randint(2, 6), **options)
    (gang,) = world.stored[GANG].values()
    assert gang["status"]["reason"] in ("GangScheduled", "NoMatchingNode", *NO_ROOM)
    world.assert_linear(options)


@pytest.mark.parametrize("name", heavy.UNLIMITED)
def test_a_list_of_thousands_is_legal_and_costs_little(name):
    options = heavy.UNLIMITED[name](5000)
    world = Measured(100).run_job(1, roles={"Master": objects.role(**options)})
    assert world.state() == "Running"
    world.assert_linear(options)


def test_another_schedulers_thousands_of_terms_are_honoured_and_cost_little():
    keys = (heavy.HOST if n % 2 else f"key{n}" for n in range(2000))
    terms = [objects.pod_term({f"k{n}": "x"}, key) for n, key in enumerate(keys)]
    apart = objects.apart_from(*terms, objects.pod_term({"job-name": "train"}))
    world = Measured(100)
    for n in range(60):
        world.add_foreign_pod(f"picky-{n}", f"n{n}", affinity=apart)
    assert world.run_job(30).state() == "Running"
    assert set(world.nodes()).isdisjoint(f"n{n}" for n in range(60))
    world.assert_linear(terms)
    # The terms have now been read once, and cost the next job next to nothing.
    world.most_lines = 0
    assert world.run_job(name="next").most_lines < 1.5 * Measured(100).run_job().most_lines


def test_a_gang_that_fits_in_no_domain_does_not_read_every_pod_for_each():
    together = objects.together_with(objects.pod_term({"job-name": "train"}))
    options = {"chips": 4, "requests": {"memory": "600Gi"}, "affinity": together}
    small, large = (Measured(nodes).run_job(**options) for nodes in (30, 120))
    assert "1 of 2 pods fit" in large.condition("Scheduled")["message"]
    assert large.most_lines < 4.5 * small.most_lines


@pytest.mark.parametrize("unfit", [{"pool": "other"}, {"pool": "ours"}])
def test_many_domains_that_will_not_do_hide_none_that_will(unfit, monkeypatch):
    monkeypatch.setattr(search, "_MOST_DOMAINS", 3)
    world, peers = World(), {"job-name": "train"}
    for n in range(5):
        world.add_node(f"a{n}", labels={"rack": f"r{n}"} | unfit)
    for name, rack in {"m0": "small", "z0": "large", "z1": "large"}.items():
        world.add_node(name, labels={"rack": rack, "pool": "ours"})
    affinity = objects.together_with(objects.pod_term(peers, "rack"))
    affinity |= objects.apart_from(objects.pod_term(peers))
    world.submit(chips=4, nodeSelector={"pool": "ours"}, affinity=affinity)
    assert world.nodes() == ["z0", "z1"]


@pytest.mark.parametrize("seed", range(15))
def test_a_trial_on_one_node_sees_the_same_pod_affinity_as_a_trial_on_all(seed):
    rng, world = random.Random(seed), World()
    for n in range(6):
        world.add_node(f"n{n}", labels={"zone": f"z{n % 2}"} if n < 4 else {})
    for n in rng.sample(range(6), rng.randint(0, 3)):
        world.add_foreign_pod(f"peer-{n}", f"n{n}", labels={"app": "a"})
    terms = [objects.pod_term({"app": "a"}, key) for key in rng.sample(["zone", heavy.HOST], 2)]
    template = external.template(
        8, {"app": "a"}, affinity=objects.together_with(*terms[seed % 2 :])
    )
    pod = Pod.parse(external.pod("new", template), world.now)
    snapshot, nodes = Snapshot(world.cache, world.now), list(world.cache.nodes)

    def refusing(among):
        return set(TentativePlacement(snapshot, pod.meta.key, [pod], Needs(), among).failures(pod))

    assert refusing(nodes) == {name for node in nodes for name in refusing([node])}


def test_a_term_that_selects_none_of_a_gangs_pods_does_not_tell_them_apart():
    plain, beside = Measured(60), Measured(60)
    term = objects.pod_term({"replica-index": "0"})
    beside.add_foreign_pod("picky", "n0", namespace="other", affinity=objects.apart_from(term))
    assert beside.run_job(50).most_lines < 1.5 * plain.run_job(50).most_lines


def test_terms_that_tell_each_of_a_gangs_pods_apart_do_not_cost_pods_times_nodes():
    def lines(size):
        world = Measured(size + 1)
        terms = (objects.pod_term({"replica-index": str(n)}) for n in range(size))
        world.add_foreign_pod("picky", "n0", affinity=objects.apart_from(*terms))
        assert world.run_job(size).state() == "Running"
        return world.most_lines

    assert lines(160) < 2.6 * lines(80)


NEARLY_RIGHT = {
    "labels": lambda n: {"meta": {"labels": heavy.numbered("sp-blo", n, "")}},
    "annotations": lambda n: {"meta": {"annotations": heavy.numbered("yarn.v", n, "")}},
    "recover strategies": lambda n: {
        "annotations": {names.RECOVER_STRATEGY: ",".join(heavy.numbered("re", n // 2))}
    },
}


@pytest.mark.parametrize("name", NEARLY_RIGHT)
def test_thirty_thousand_typos_cost_no_more_hints_than_two_hundred(name):
    few, many = (
        Measured(1).run_job(roles={"Master": objects.role(meta=o.pop("meta", None))}, **o)
        for o in map(NEARLY_RIGHT[name], (200, 30_000))
    )
    # A few lines for each entry are a plain pass over them. A hint takes hundreds.
    assert many.most_lines < few.most_lines + 20 * 30_000


def test_a_hint_among_thousands_of_choices_is_short_and_right():
    groups, said = list(heavy.numbered("group", 5000)), []
    assert lines_run(lambda: said.append(choose_from("gruop4321", groups))) < 20 * len(groups)
    assert said[0].endswith("group23 or one of 4976 more. Did you mean group4321?")


def test_a_very_long_word_gets_no_hint():
    assert lines_run(lambda: choose_from("retry" * 30_000, ["retry", "dump"])) < 100


def test_a_long_scaling_rule_is_read_once_for_all_its_instances():
    group = {"group_name": "a", "group_num": 1, "server_num_per_group": 1}
    rule = json.dumps({"elastic_scaling_list": [{"group_list": [group] * 100}] * 100})
    world, labels = Measured(2), {names.SCALING_RULE: "rule", names.SCALING_GROUP: "a"}
    written = objects.config_map("default", "rule", {names.SCALING_RULE_KEY: rule})
    world.put(CONFIG_MAP, written)
    assert world.run_job(labels=labels | {names.JOB_ID: "x"}).state() == "Running"
    world.most_lines = 0
    world.run_job(name="second", labels=labels | {names.JOB_ID: "x"})
    assert "no room for more" in world.condition("Scheduled", "second")["message"]
    assert world.most_lines < 20_000


HUGE = "9" * 20
HUGE_NUMBERS = {
    "a request": {"requests": {"cpu": "9" * 30 + "e99"}},
    "chips": {"chips": "9e99"},
    "spare nodes": {"annotations": {names.SPARE_NODES: HUGE}},
    "a rank": {"meta": {"annotations": {names.RANK_INDEX: HUGE}}},
    "an index": {"meta": {"labels": {names.REPLICA_INDEX: HUGE}}},
    "a skew": {"topologySpreadConstraints": [heavy.of_every_pod(0) | {"maxSkew": 2**31 - 1}]},
}


@pytest.mark.parametrize("name", HUGE_NUMBERS)
def test_a_huge_number_is_never_counted_up_to(name):
    Measured(4).run_job(**HUGE_NUMBERS[name]).assert_linear(HUGE_NUMBERS)


@pytest.mark.parametrize("members", [{"a": 2**31 - 1}, heavy.numbered("r", 20_000, 1)], ids=len)
@pytest.mark.parametrize("minimum", [1, 2**31 - 1])
def test_a_pod_groups_minimums_cost_little(members, minimum):
    world = Measured(4)
    spec = {"minMember": minimum, "minTaskMember": members}
    world.put(POD_GROUP, external.pod_group("train", spec))
    for n, (key, role) in enumerate([(names.RANK_INDEX, "a"), (names.REPLICA_INDEX, "b")]):
        marks = GROUP | {key: HUGE, names.TASK_SPEC: role}
        world.put(POD, external.pod(f"train-{n}", external.template(annotations=marks)))
    world.measure().assert_linear(spec)
