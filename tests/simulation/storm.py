"""A seeded storm over the pure core."""

import random
from collections import defaultdict, deque
from contextlib import suppress

from piton.api.base import Key, key_of
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, EVENT, GANG, NODE, POD, REPLICA_SET
from piton.cluster.actions import Bind
from tests.simulation.external import DEPLOYMENT, Hosting
from tests.simulation.teams import nested, team_job
from tests.support import objects, promises

NODES = [f"n{number}" for number in range(7)]
QUEUES = ["x", "x", "y", "y", "fixed"]
# An event is at most this late: delayed ones are flushed, and lost ones repaired by a list.
RELIST_SECONDS = 20
LABELS = {
    "fault-scheduling": [*["force", "grace"] * 4, "off", "external-force"],
    "subHealthyStrategy": ["ignore", "graceExit", "forceExit", *["hotSwitch"] * 3, None],
    "pod-rescheduling": ["on", None],
    "process-recover-enable": ["on", None, None, None],
    "fault-retry-times": ["3", "100", None],
    "piton.sh/spare-nodes": ["1", None, None, None],
}
EVICTIONS = ("Preempted", "Shrunk", "Defragmented", "Resized")
KEYS = {
    "piton.sh/elastic": ["true", None],
    "yarn.container.failure.threshold": ["1", "3", None, None],
    "yarn.container.failure.window.hours": ["0", None, None],
    "yarn.container.failure.window.minutes": ["3", None, None],
    "yarn.node.failure.threshold": ["0", None, None],
    "yarn.component.placement.policy": ["2", *[None] * 3],
}
REJECTIONS = ["Evicted", "TopologyAffinityError", "TaintToleration"]
SCRATCH = [{"name": "x", "emptyDir": {"sizeLimit": "1Gi"}}]
ASK_FOR_A_SPARE = {"inHotSwitchFlow": "true", "needOperatorOpe": "create"}


class OperatorKilledError(Exception):
    pass


def chips_in(status):
    return {(s.node, chip) for s in status.claims if not s.succeeded for chip in s.chips}


class Storm(Hosting):
    machines = plain_machines = NODES
    most_jobs = 5

    def __init__(self, seed, **settings):
        self.random = random.Random(seed)
        self.calm = False
        self.undelivered = defaultdict(deque)
        self.faults = defaultdict(dict)
        self.late_news = {}
        """By node: when its fault, or its death, becomes known."""
        self.submitted = 0
        self.clusterd_runs = False
        self.incidents_seen = {}
        super().__init__(
            len(self.plain_machines),
            reaction_seconds=RELIST_SECONDS + 10,
            preemption=True,
            eviction_policy=self.random.choice(["SHRINK_BY_MACHINE", "SHRINK_BY_INVESTMENT"]),
            starvation_seconds=120,
            **settings,
        )
        self.add_queue("y", share_weight=200).add_queue("fixed", policy="FIXED_SHARE")
        self.add_priority("high", 10)
        self.guarantee(8 * (seed % 2))
        self.cap = None
        if seed % 4 == 3:
            self.plant_tree()
        self.relist()

    # Nested queues

    def plant_tree(self):
        self.cap = 8 * len(self.plain_machines) - 16
        self.add_queue("lab", nested(cap=self.cap)).add_queue("unit", nested("lab", deserved=8))
        self.add_queue("x", nested("unit")).add_queue("fixed", nested("lab"), policy="FIXED_SHARE")

    def check_cap(self, gang, plan):
        """By what the operator knew, no plan that seats a pod takes the parent above its cap."""
        if self.cap is None or gang.group.queue not in ("x", "fixed"):
            return
        seats = {seat.pod_uid for seat in plan.gang.seats} - {s.pod_uid for s in gang.status.seats}
        if any(not gang.pods[uid].node for uid in seats - {None}):
            groups = (g for g in self.cache.groups if g.queue in ("x", "fixed"))
            pods = [p for g in groups for p in self.cache.pods.of_group(g.meta.key).values()]
            asked = (p.requirements for p in pods if p.occupies_node or p.uid in seats)
            used = round(sum(each.units for each in asked if each.resource == objects.CHIP), 2)
            assert used <= self.cap, f"{gang.job} took its parent to {used} chips"

    # A guarantee that its queue never uses

    def guarantee(self, chips):
        self.guaranteed = chips
        self.add_queue("idle", {"guarantee": {"resource": {objects.CHIP: chips}}})

    def planned(self, gang, plan):
        """By what the operator knew, no plan may leave less free than is guaranteed."""
        self.check_cap(gang, plan)
        before, after = gang.status, plan.gang
        # A reclaim counts on chips that its victims have yet to give up.
        reclaims = after.reclaim or any(each.status.reclaim for each in self.cache.gangs)
        if not self.guaranteed or reclaims or after.claims == before.claims:
            return
        had = chips_in(before) | {(p.node, chip) for p in gang.pods.values() for chip in p.chips}
        free = set()
        for node in self.cache.nodes:
            if not (node.cordoned or (health := self.cache.health(node, self.now)).closed):
                free |= {(node.name, chip) for chip in node.inventory.keys() - health.unfit_chips}
        for key in filter(self.cache.should_run, (each.meta.key for each in self.cache.groups)):
            if key != gang.key and (status := self.cache.gang_status(key)) and not status.is_over:
                # Another job's warm spare gives way to a guarantee that needs it.
                free -= chips_in(status.changed(spares=())) - had
        left = len(free - chips_in(after.changed(spares=() if before.spares else after.spares)))
        assert left >= min(len(free - had), self.guaranteed), f"{gang.job} took a guarantee"

    # An unreliable link to the API server

    def deliver(self, resource, raw, *, deleted):
        if resource.kind == "Gang":
            for each in raw["status"]["incidents"]:
                self.incidents_seen[raw["metadata"]["uid"], each["number"]] = each
        if self.calm:
            super().deliver(resource, raw, deleted=deleted)
        elif self.random.random() > 0.02:
            self.undelivered[resource].append((raw, deleted))

    def catch_up(self):
        """Each kind has its own watch, so kinds overtake each other."""
        for resource, queue in self.undelivered.items():
            for _ in range(len(queue) if self.random.random() < 0.7 else 0):
                raw, deleted = queue.popleft()
                super().deliver(resource, raw, deleted=deleted)

    def relist(self):
        self.listed_at = self.now
        super().relist()

    def send(self, action):
        if action.resource == EVENT:
            return True
        if self.calm:
            return super().send(action)
        luck = self.random.random()
        if luck < 0.02:
            return False
        known = self.cache_writer.known_uid(action.resource, action.key)
        accepted = super().send(action)
        self.writes.clear()
        if luck < 0.025:
            raise OperatorKilledError
        if luck < 0.04 and not isinstance(action, Bind):
            return False  # It landed, and the reply was lost.
        # As the writer does, with the reply or by reading the object after a conflict.
        if stored := self.stored[action.resource].get(action.key):
            self.cache_writer.observe(action.resource, stored, self.now)
        elif known:
            self.cache_writer.forget(action.resource, action.key, known, self.now)
        return accepted

    def job_controller_lags(self):
        return not self.calm and self.random.random() < 0.3

    def plan_is_slow(self):
        return not self.calm and self.random.random() < 0.3

    def operate(self, work=None):
        try:
            (work or self.decide)()
        except OperatorKilledError:
            self.restart_operator()

    # What happens

    def pass_time(self):
        seconds = self.random.choice([0.1, 0.5, 1, 3, 8])
        if seconds > 1:
            # A write is slow for a second or two, not for as long as a watch may be.
            self.operate(self.land)
        self.now += seconds
        self.break_late_news()
        if self.now - self.listed_at > RELIST_SECONDS:
            self.relist()

    def chips_on(self, node):
        return range(8)

    def shaped(self, job):
        """A storm on other hardware changes what the job asks for."""
        return job

    def new_job(self):
        if len(self.stored[ASCEND_JOB]) >= self.most_jobs:
            return
        choose, self.submitted = self.random.choice, self.submitted + 1
        labels = {key: value for key, values in LABELS.items() if (value := choose(values))}
        pods, name = choose([1, 2, 3, 3]), f"job{self.submitted}"
        job = team_job(
            name,
            choose(QUEUES),
            pods,
            choose([2, 4, 8, 8]),
            priority=choose(["", "", "high"]),
            labels=labels,
            volumes=SCRATCH,
        )
        keys = {key: value for key, values in KEYS.items() if (value := choose(values))}
        job["metadata"]["annotations"], policy = keys, job["spec"]["runPolicy"]["schedulingPolicy"]
        policy["minAvailable"] = choose([pods] * 4 + [max(pods - 1, 1)])
        if keys.pop("piton.sh/elastic", None) and pods > 1:
            keys["piton.sh/elastic"], policy["minAvailable"] = "true", choose([1, 2])
            job["spec"]["replicaSpecs"]["Worker"]["replicas"] += 2
        self.put(CONFIG_MAP, objects.reset_config(name))
        self.put(ASCEND_JOB, self.shaped(job))

    def set_instances(self):
        for key, job in list(self.stored[ASCEND_JOB].items()):
            if "piton.sh/elastic" in job["metadata"]["annotations"] and self.random.random() < 0.5:
                marks = {"yarn.component.instances": self.random.choice(["1", "2", "9", None])}
                worker = {"template": {"metadata": {"annotations": marks}}}
                self.patch(ASCEND_JOB, key, {"spec": {"replicaSpecs": {"Worker": worker}}})

    def scale_deployment(self):
        choose = self.random.choice
        labels = {key: value for key, values in LABELS.items() if (value := choose(values))}
        marks = {"scheduling.volcano.sh/queue-name": "x"}
        options = {"chips": choose([2, 4, 8]), "labels": labels, "annotations": marks}
        self.put_replica_set("serve", choose([0, 0, 1, 2, 3]), choose([1, 2]), **options)

    def delete_deployment(self):
        for resource in (DEPLOYMENT, REPLICA_SET):
            for key in list(self.stored[resource]):
                self.remove(resource, key)
        self.collect_garbage()

    def delete_job(self, key=None):
        jobs = self.stored[ASCEND_JOB]
        finished = [
            key for key, job in jobs.items() if objects.state_of(job) in ("Succeeded", "Failed")
        ]
        if key := key or self.random.choice([*finished * 20, *jobs, *[None] * 3]):
            self.remove(ASCEND_JOB, key)
            self.remove(CONFIG_MAP, Key("default", f"reset-config-{key.name}"))
        self.collect_garbage()

    def toggle_suspend(self):
        for key, job in list(self.stored[ASCEND_JOB].items()):
            if job["spec"]["runPolicy"].get("suspend") or self.random.random() < 0.1:
                suspend = not job["spec"]["runPolicy"].get("suspend")
                self.patch(ASCEND_JOB, key, {"spec": {"runPolicy": {"suspend": suspend}}})

    def publish_report(self, node=None):
        node = node or self.random.choice(self.machines)
        if node in self.dead:
            return
        free = [chip for chip in self.chips_on(node) if self.is_listed_free(node, chip)]
        self.report(node, free=free, **self.lists_of(node))

    def pods_on(self, node, chip):
        live = filter(promises.is_live, self.checker.pods_on[node].values())
        return [pod for pod in live if chip in objects.chips_of(pod)]

    def is_listed_free(self, node, chip):
        return not self.pods_on(node, chip)

    def lists_of(self, node):
        faults = self.faults[node].items()
        return {
            "unhealthy": [chip for chip, level in faults if level == "SeparateNPU"],
            "faults": [objects.chip_fault(chip, level) for chip, level in faults],
        }

    def chip_fault(self):
        live = filter(promises.is_live, self.stored[POD].values())
        in_use = [(promises.node_of(pod), objects.chips_of(pod)[0]) for pod in live]
        node = self.random.choice(self.machines)
        node, chip = self.random.choice([*in_use, (node, self.random.choice(self.chips_on(node)))])
        self.faults[node][chip] = self.random.choice(["SeparateNPU", "SubHealthFault"])
        self.publish_report(node)

    def crash_before_its_fault(self):
        """The process dies first. The report, or the mark on its peer's dead node, comes later."""
        live = filter(promises.is_live, self.stored[POD].values())
        if not (pods := [pod for pod in live if "terminated" not in objects.main_state(pod)]):
            return
        pod = self.random.choice(pods)
        peer = self.random.choice([p for p in pods if promises.owner(p) == promises.owner(pod)])
        node = promises.node_of(peer)
        self.end_pod(pod["metadata"]["name"], 1)
        if peer is not pod and self.random.random() < 0.3:
            self.dead.add(node)
            self.late_news[node] = self.now + self.random.uniform(0, 55)
        else:
            self.faults[node][objects.chips_of(peer)[0]] = "SeparateNPU"
            self.late_news[node] = self.now + self.random.uniform(0, 12)

    def break_late_news(self):
        for node in [node for node, at in self.late_news.items() if at <= self.now]:
            del self.late_news[node]
            self.set_ready(node, False) if node in self.dead else self.publish_report(node)

    def heal(self, node=None):
        node = node or self.random.choice(self.machines)
        self.faults[node].clear()
        if node in self.dead:
            for key, pod in list(self.stored[POD].items()):
                if promises.is_live(pod) and promises.node_of(pod) == node:
                    self.end_pod(key.name, 255, "Unknown")
            self.set_ready(node, True)
        released = {"metadata": {"annotations": {"piton.sh/quarantine": None}}}
        self.patch(NODE, Key("", node), released | {"spec": {"unschedulable": False}})
        self.publish_report(node)

    def kill_node(self):
        self.set_ready(self.random.choice(self.machines), False)

    def cordon(self):
        self.patch(
            NODE, Key("", self.random.choice(self.machines)), {"spec": {"unschedulable": True}}
        )

    def garble_report(self):
        self.report(self.random.choice(self.machines), data={"DeviceInfoCfg": "{"})

    def upset_pod(self):
        live = filter(promises.is_live, self.stored[POD].values())
        pods = [pod for pod in live if "terminated" not in objects.main_state(pod)]
        with suppress(IndexError):
            key = key_of(self.random.choice(pods))
            self.random.choice(
                [
                    lambda: self.end_pod(key.name, 1),
                    lambda: self.end_pod(key.name, 1, life=1),
                    lambda: self.restart_container(key.name),
                    lambda: self.end_pod(key.name, 0),
                    lambda: self.end_pod(key.name, 1, reason="UnexpectedAdmissionError"),
                    lambda: self.reject_pod(key.name, self.random.choice(REJECTIONS)),
                    lambda: self.evict_pod(key.name, self.random.choice([0, 0, 143])),
                    lambda: self.evict_for_storage(key.name, self.random.choice([0, 143])),
                    lambda: self.end_beside_sidecar(key.name, self.random.choice([0, 1])),
                    lambda: self.restart_container(key.name, 255, "Unknown"),
                    lambda: self.mark(key, labels={"fault-type": "SubHealth"}),
                    lambda: self.mark(key, annotations=ASK_FOR_A_SPARE),
                    lambda: self.mark(key, annotations={"needVolcanoOpe": "delete"}),
                    lambda: self.delete_pod(key),
                    lambda: self.slow_to_stop.add(key.name),
                    lambda: self.hung.add(key.name),
                ]
            )()

    def mark(self, key, **metadata):
        self.patch(POD, key, {"metadata": metadata})

    def clusterd_writes(self):
        """It lags, and now and then falls silent for long enough to count as dead."""
        if self.random.random() < 0.1:
            self.clusterd_runs = not self.clusterd_runs
        if self.clusterd_runs:
            self.relay(**{node: self.lists_of(node) for node in self.machines})

    def rage(self, steps):
        weights = {
            self.operate: 200,
            self.catch_up: 250,
            self.run_kubelets: 200,
            self.pass_time: 200,
            self.publish_report: 40,
            self.new_job: 20,
            self.delete_job: 8,
            self.set_instances: 2,
            self.scale_deployment: 4,
            self.delete_deployment: 1,
            self.chip_fault: 12,
            self.crash_before_its_fault: 4,
            self.heal: 35,
            self.kill_node: 2,
            self.cordon: 1,
            self.garble_report: 1,
            self.upset_pod: 11,
            self.clusterd_writes: 20,
            self.toggle_suspend: 2,
            self.restart_operator: 2,
        }
        for happen in self.random.choices(list(weights), list(weights.values()), k=steps):
            happen()
            assert not self.checker.broken, self.checker.broken

    # After the storm

    def calm_down(self):
        self.calm = True
        self.hung.clear()
        self.guarantee(0)
        if self.cap:
            self.cap = None
            self.add_queue("lab")
        # A gang may be polling for its turn, behind a plan that was slow.
        self.decide()
        self.now += 1
        self.relist()
        for node in self.machines:
            self.heal(node)
        for key in self.stored[ASCEND_JOB]:
            self.patch(ASCEND_JOB, key, {"spec": {"runPolicy": {"suspend": False}}})
        self.let_recover()
        evictions = self.evictions()
        self.let_recover()
        assert self.evictions() == evictions, "evictions go on although nothing changes"
        # A job that waits for a bad key to be corrected has no Gang yet.
        gangs = filter(None, (self.cache.gangs.get(job.group) for job in self.cache.jobs))
        assert not any(gang.status.unsettled for gang in gangs)
        self.checker.check_the_end()
        assert not self.checker.broken, self.checker.broken

    def evictions(self):
        incidents = self.incidents_seen.values()
        return [each for each in incidents if each["cause"] in EVICTIONS]

    def explained_late(self):
        return [each for each in self.incidents_seen.values() if "later report" in each["message"]]

    def let_recover(self):
        for seconds in (40, 40, 320, 320, 1):
            self.settle().collect_garbage()
            for node in self.machines:
                self.heal(node)
            self.wait(seconds)

    def waiting_jobs(self):
        over = ("Running", "Succeeded", "Failed")
        return [
            key
            for key, job in self.stored[ASCEND_JOB].items()
            if objects.state_of(job) not in over
            and objects.condition(job, "Scheduled").get("reason") != "InvalidRoleKey"
        ]

    def free_for(self, job):
        """Counted here from the raw objects, with no help from the operator."""
        free = {node: len(self.chips_on(node)) for node in self.machines}
        for pod in filter(promises.is_live, self.stored[POD].values()):
            free[promises.node_of(pod)] -= len(objects.chips_of(pod))
        return free | dict.fromkeys(self.kept_from(job), 0)

    def kept_from(self, job):
        for gang in self.stored[GANG].values():
            if promises.owner(gang) != job["metadata"]["uid"]:
                yield from (seat["node"] for seat in gang["status"]["spares"])
                yield from gang["status"]["earmarks"]

    def fits(self, key):
        free = self.free_for(job := self.stored[ASCEND_JOB][key])
        main = job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]["containers"][0]
        size = main["resources"]["limits"][objects.CHIP]
        return sum(free[node] // size for node in self.plain_machines) >= self.checker.minimum(job)


def weather(seed, steps=10_000, kind=Storm):
    storm = kind(seed)
    storm.rage(steps)
    storm.calm_down()
    storm.delete_deployment()
    storm.let_recover()
    # Every job that fits runs, and so does every other in the end, as the rest make way.
    while waiting := storm.waiting_jobs():
        assert not any(map(storm.fits, waiting)), [storm.gang(key.name) for key in waiting]
        storm.delete_job(min(storm.stored[ASCEND_JOB].keys() - set(waiting)))
        storm.let_recover()
    return storm
