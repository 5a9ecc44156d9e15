"""The storm with Atlas 950 racks and shared chips: python -m tests.simulation.atlas_storm 0 200"""

import sys
from collections import Counter

from piton.api.base import key_of
from piton.api.resources import ASCEND_JOB, POD
from tests.simulation.storm import NODES, Storm, weather
from tests.support import atlas, objects, promises

# By node: its super pod, its rack, and its position there. Rack ids repeat between super pods.
IN_RACKS = {
    f"s{super_pod}r{rack}n{at}": (super_pod, rack, at)
    for super_pod, rack, nodes in ((1, 0, 3), (1, 1, 2), (2, 0, 2))
    for at in range(1, nodes + 1)
}
# Few chips, so that sharers have to wait for each other.
SHARED = {"shared-910": ("Ascend910", range(2)), "shared-350": ("npu", range(8, 11))}
MEBIBYTES = 64 * 1024
# Pods, chips, sp-block and ra-block. Each fits the empty cluster.
RACK_SHAPES = [
    (1, 2, 2, 8),
    (1, 5, 5, 8),
    (2, 8, 8, 8),
    (2, 8, 16, 8),
    (2, 8, 16, 16),
    (3, 8, 24, 8),
    (4, 8, 16, 16),
    (4, 8, 32, 16),
]
# Pods, cores and memory. So does each of these.
SHARE_SHAPES = [
    (1, 10, 40_000),
    (1, 50, 2048),
    (2, 50, 2048),
    (2, 100, 1),
    (3, 30, 30_000),
    (4, 7, 1),
]


def ask_for(job, pods, family, amount):
    job["metadata"]["annotations"].pop("piton.sh/elastic", None)
    job["spec"]["runPolicy"]["schedulingPolicy"]["minAvailable"] = pods
    job["spec"]["replicaSpecs"]["Worker"]["replicas"] = pods - 1
    for role in job["spec"]["replicaSpecs"].values():
        main = role["template"]["spec"]["containers"][0]
        main["resources"]["limits"] = {f"huawei.com/{family}": amount}


def request_of(job):
    main = job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]["containers"][0]
    ((resource, amount),) = main["resources"]["limits"].items()
    return resource.partition("/")[2], amount


class AtlasStorm(Storm):
    plain_machines = NODES[:4]
    machines = (*plain_machines, *IN_RACKS, *SHARED)
    most_jobs = 6

    def __init__(self, seed):
        self.recovered = set()
        """The policies of jobs that had an incident."""
        self.most_sharers = 0
        super().__init__(seed)
        for name, (super_pod, rack, _) in IN_RACKS.items():
            self.add_atlas(name, ids=self.chips_on(name), super_pod=super_pod, rack=rack)
        self.add_node("shared-910", "card-910b-2", chips=2, **atlas.as_shared(chips=2))
        self.add_atlas(
            "shared-350", "350", ids=SHARED["shared-350"][1], **atlas.as_shared("npu", 3)
        )
        self.relist()

    def chips_on(self, node):
        if node in IN_RACKS:
            return range(first := 8 * IN_RACKS[node][2], first + 8)
        return SHARED[node][1] if node in SHARED else range(8)

    def shaped(self, job):
        choose, meta = self.random.choice, job["metadata"]
        policy = choose([atlas.RACKS] * 3 + ["chip1-softShareDev"] * 3 + [None])
        if policy == atlas.RACKS:
            pods, chips, block, run = choose(RACK_SHAPES)
            ask_for(job, pods, "npu", chips)
            meta["annotations"] |= {
                atlas.POLICY: policy,
                "sp-block": str(block),
                "ra-block": str(run),
            }
        elif policy:
            pods, cores, memory = choose(SHARE_SHAPES)
            ask_for(job, pods, choose(["Ascend910", "npu"]), cores)
            meta["labels"] |= atlas.share_labels(cores, memory, choose(["fixed-share", "elastic"]))
            meta["annotations"][atlas.POLICY] = policy
        return job

    # What the nodes report

    def lists_of(self, node):
        family, faults = self._constants[node]["family"], self.faults[node].items()
        listed = [objects.chip_fault(chip, level, family=family) for chip, level in faults]
        return super().lists_of(node) | {"family": family, "faults": listed}

    def relay(self, shard=0, **lists_by_node):
        lists = {node: each | {"free": self.chips_on(node)} for node, each in lists_by_node.items()}
        super().relay(shard, **lists)

    def booked(self, node, chip):
        shares = [promises.share_of(pod) for pod in self.pods_on(node, chip)]
        return sum(s[0] for s in shares), sum(s[1] for s in shares), {s[2] for s in shares}

    def is_listed_free(self, node, chip):
        if node not in SHARED:
            return super().is_listed_free(node, chip)
        cores, memory, _ = self.booked(node, chip)
        return cores < 100 and memory < MEBIBYTES

    # What must hold

    def planned(self, gang, plan):
        # The check of the guarantee counts whole chips of one family.
        self.check_cap(gang, plan)

    def publish(self, resource, raw, *, deleted):
        super().publish(resource, raw, deleted=deleted)
        if resource == POD and not deleted and promises.is_live(raw):
            node = promises.node_of(raw)
            if node in IN_RACKS:
                self.check_runs(raw)
            elif node in SHARED:
                sharers = self.pods_on(node, *objects.chips_of(raw))
                self.most_sharers = max(self.most_sharers, len(sharers))
        elif resource.kind == "Gang" and raw["status"]["incidents"] and (job := self.job_of(raw)):
            self.recovered.add(promises.annotation(job, atlas.POLICY))

    def job_of(self, raw):
        jobs = self.stored[ASCEND_JOB].values()
        return next((job for job in jobs if job["metadata"]["uid"] == promises.owner(raw)), None)

    def check_runs(self, pod):
        """Once all its pods run, a block is in one super pod and a run in one rack."""
        if not (job := self.job_of(pod)):
            return
        members = [
            each
            for each in self.checker.pods_of[promises.owner(pod)].values()
            if promises.is_live(each)
            and not promises.was_told_to_stop(each)
            and not promises.is_spare(each)
            and objects.attempt_of(each) == objects.attempt_of(pod)
        ]
        if len(members) != self.checker.minimum(job):
            return
        for key, depth in (("sp-block", 1), ("ra-block", 2)):
            size, places = max(int(promises.annotation(job, key)) // 8, 1), {}
            for each in members:
                run = int(promises.annotation(each, promises.RANK)) // size
                place = IN_RACKS[promises.node_of(each)][:depth]
                assert places.setdefault(run, place) == place, f"{key_of(job)} breaks its {key}"

    def fits(self, key):
        job = self.stored[ASCEND_JOB][key]
        policy = promises.annotation(job, atlas.POLICY)
        if not policy:
            return super().fits(key)
        places = self.places_in_racks(job) if policy == atlas.RACKS else self.places_to_share(job)
        return places >= self.checker.minimum(job)

    def places_in_racks(self, job):
        block, run = (
            max(int(promises.annotation(job, k)) // 8, 1) for k in ("sp-block", "ra-block")
        )
        free, (_, chips) = self.free_for(job), request_of(job)
        by_rack = Counter(IN_RACKS[node][:2] for node in IN_RACKS if free[node] >= chips)
        by_super_pod = Counter()
        for (super_pod, _), nodes in by_rack.items():
            by_super_pod[super_pod] += nodes // run * run
        return sum(nodes // block * block for nodes in by_super_pod.values())

    def places_to_share(self, job):
        (family, cores), labels, places = request_of(job), job["metadata"]["labels"], 0
        for node in {n for n in SHARED if SHARED[n][0] == family}.difference(self.kept_from(job)):
            for chip in self.chips_on(node):
                used, memory, policies = self.booked(node, chip)
                if policies <= {labels[atlas.SHARE_POLICY]}:
                    by_memory = (MEBIBYTES - memory) // int(labels[atlas.MEMORY])
                    places += min((100 - used) // cores, by_memory)
        return places


if __name__ == "__main__":
    for number in range(*map(int, sys.argv[1:])):
        print(f"seed {number}:", end=" ", flush=True)
        storm = weather(number, kind=AtlasStorm)
        print(f"{storm.submitted} jobs, {len(storm.incidents_seen)} incidents", flush=True)
