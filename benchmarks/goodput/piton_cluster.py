"""Piton's real decisions about one job, with kubelets that take time and a check that can fail."""

import math
from collections import defaultdict

from benchmarks.goodput.attempt import STEP_TEXT
from benchmarks.goodput.outcome import Use
from piton.api import names
from piton.api.base import Key, format_time
from piton.api.reasons import Reason
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, EVENT, GANG, NODE, POD
from piton.cluster.health import standing
from tests.simulation.logs import Logs
from tests.simulation.world import World
from tests.support import objects
from tests.support.promises import is_live, node_of

_NEVER = 10**12
_CHECKS, _POD_YAML = "checks", "spec: {containers: [{name: ascend, image: check}]}"
_LABELS = {"fault-scheduling": "force", "fault-retry-times": "1000000"}
_WATCHED = {names.ON_HANG: "restart", names.PROGRESS_TEXT: STEP_TEXT}
_LOOKS_PER_LIMIT, _LOOKS_BEFORE_A_CHANGE = 5, 3


class ScriptLogs(Logs):
    def read(self, read):
        world = self._world
        pod = world.stored[POD].get(read.pod)
        if not pod or node_of(pod) in world.dead:
            return None
        rank = int(pod["metadata"]["annotations"]["hccl/rankIndex"])
        is_training = world.script and read.pod.namespace != _CHECKS
        tail = world.script.tail(rank, world.now, read.lines) if is_training else []
        lines = (f"{format_time(at, 'microseconds')} {text}\n" for at, text in tail)
        return "".join(lines).encode()[: read.limit_bytes]


class PitonCluster(World):
    def __init__(self, given, *, hangs, nodes, skips_looks=True, **settings):
        """`hangs` and `nodes` turn the two features on."""
        checks = {"node_check_template": f"{_CHECKS}/pair"} if nodes else {"suspect_points": 0}
        # Reports that repeat themselves would be most of the work.
        super().__init__(health_stale_seconds=_NEVER, **checks, **settings)
        self._given, self._skips_looks, self.logs = given, skips_looks, ScriptLogs(self)
        self.investigated, self.fails_check, self.script = set(), {}, None
        self._kubelets_due, self._faults, self._idle = {}, {}, []
        self._has_orphans, self._settled = False, None
        for name in given.node_names:
            self.add_node(name)
        self.put(CONFIG_MAP, objects.config_map(_CHECKS, "pair", {"pod.yaml": _POD_YAML}))
        keys = _WATCHED if hangs else {names.ON_HANG: "ignore"}
        self.submit("train", given.job_nodes, labels=_LABELS, annotations=keys)

    # Time

    def advance(self, until, *, is_calm):
        """To `until`, or to the first moment before it at which anything is due."""
        looks_at = max(self._monitor.due_at, self.now)
        if is_calm and self._skips_looks and looks_at < until:
            # Looks that can only find progress are left out. The rest keep their times.
            period = self.settings.hang_seconds / _LOOKS_PER_LIMIT
            looks_at += max((until - looks_at) // period - _LOOKS_BEFORE_A_CHANGE, 0) * period
        kubelets = (at for at in self._kubelets_due.values() if at > self.now)
        self.now = min(until, looks_at, self.wake_at or math.inf, *kubelets)
        if self.now == looks_at:
            self.look()

    def settle(self):
        """Without the second review and the promises, which the simulation tests have."""
        while True:
            self.run_kubelets()
            self._wake()
            if not (any(self._due.values()) or self._scheduler.wakeups.may_unpark):
                break
            self.decide()
        if self._settled != self.version:
            self._settled = self.version
            self._take_stock()
        return self

    def publish(self, resource, raw, *, deleted):
        self._has_orphans |= deleted and resource == ASCEND_JOB
        self.deliver(resource, raw, deleted=deleted)

    def _take_stock(self):
        self.writes.clear()
        self.stored[EVENT].clear()
        (gang,) = (raw for key, raw in self.stored[GANG].items() if key.namespace != _CHECKS)
        status = self.cache.gangs.get(Key("default", gang["metadata"]["name"])).status
        self.job_nodes = [seat.node for seat in sorted(status.seats, key=lambda seat: seat.rank)]
        self.running = status.attempt if status.running_at else None
        self.failed_nodes = {node.name for node in self.cache.nodes if standing.is_out(node)}
        if status.reason == Reason.CHECKING_NODES:
            self.waits_for = Use.LOCATE
        else:
            is_seated = len(self.job_nodes) == self._given.job_nodes
            self.waits_for = Use.RESTART if is_seated else Use.NO_SPARE
        if self.running is None and self._idle:
            idle, self._idle = self._idle, []
            for node in idle:
                self._report(node)
            self.settle()

    # Kubelets

    def delete_pod(self, key, grace=None):
        """A pod goes at once. The time that it takes to stop is added to the next one's start."""
        if node_of(self.stored[POD][key]) in self.dead:
            return super().delete_pod(key, grace)
        return self.remove(POD, key)

    def run_kubelets(self):
        if self._has_orphans:
            self._has_orphans = False
            # Each pass frees what the one before has left without an owner.
            self.collect_garbage()
            self.collect_garbage()
        jobs, due = defaultdict(dict), {}
        for key, pod in self.stored[POD].items():
            if node_of(pod) and is_live(pod):
                jobs[key.namespace, pod["metadata"]["labels"]["job-name"]][key] = pod
        for (namespace, _), pods in jobs.items():
            uids = frozenset(pod["metadata"]["uid"] for pod in pods.values())
            run = self._run_check if namespace == _CHECKS else self._run_training
            due[uids] = run(pods, self._kubelets_due.get(uids))
        self._kubelets_due = due

    def _run_training(self, pods, starts_at):
        starts_at = starts_at or self.now + self._given.piton_seconds
        if starts_at <= self.now and self.investigated.isdisjoint(map(node_of, pods.values())):
            self._start_all(pods)
        return starts_at

    def _run_check(self, pods, ends_at):
        faults = [self.fails_check[n] for n in map(node_of, pods.values()) if n in self.fails_check]
        given, hangs = self._given, any(each.hangs for each in faults)
        ends_at = ends_at or self.now + (given.hung_check_seconds if hangs else given.check_seconds)
        self._start_all(pods)
        if ends_at <= self.now:
            for key in pods:
                self.end_pod(key.name, int(bool(faults)), namespace=_CHECKS)
        return ends_at

    def _start_all(self, pods):
        for key, pod in pods.items():
            if "phase" not in pod.get("status", {}):
                self._start(key, pod)

    # What the replay does

    def crash(self, nodes):
        for key in self._pods_on(nodes):
            self.end_pod(key.name, 1, life=self._given.start_up_seconds)

    def report_fault(self, node):
        self._faults[node] = {"unhealthy": [0], "faults": [objects.chip_fault(0)]}
        self._report(node)

    def report_slow(self, node):
        self._faults[node] = {"faults": [objects.chip_fault(0, "SubHealthFault", "110001010")]}
        self._report(node)

    def report_idle(self, nodes):
        self._idle = nodes
        for node in nodes:
            self._report(node)

    def lose(self, node):
        self.set_ready(node, False)

    def regain(self, node):
        self.set_ready(node, True)
        for key in self._pods_on([node]):
            self.remove(POD, key)

    def drain(self, node):
        self.patch(NODE, Key("", node), {"spec": {"unschedulable": True}})
        for key in self._pods_on([node]):
            self.remove(POD, key)

    def give_back(self, node):
        """As `kubectl uncordon` and `piton release` do."""
        self._faults.pop(node, None)
        self._report(node)
        result = standing.released(self.cache.nodes.named(node), self.now, checks_again=True)
        marks = {"annotations": {names.CHECK_RESULT: result.text}}
        self.patch(NODE, Key("", node), {"metadata": marks, "spec": {"unschedulable": None}})

    def _report(self, node):
        lists = self._faults.get(node, {})
        chips = range(8) if node in self._idle else ()
        idle = [objects.chip_fault(chip, "NotHandleFault", "200001002") for chip in chips]
        self.report(node, **lists | {"faults": [*lists.get("faults", ()), *idle]})

    def _pods_on(self, nodes):
        pods = self.stored[POD].items()
        return [key for key, pod in pods if key.namespace != _CHECKS and node_of(pod) in nodes]
