"""Seeded jobs that keep the cluster busy. Each may restart as often as it has to."""

import itertools
from functools import partial

from piton_sandbox.pod import RUN_SECONDS, SIDECARS, STOP_EXIT_CODE, STOP_SECONDS
from tests.support import atlas, objects
from tests.support.live import JOBS

_SHAPES = ((1, 1), (1, 2), (1, 4), (1, 8), (2, 8), (2, 8), (3, 8), (4, 8))
# Pods, chips, sp-block and ra-block.
_RACK_SHAPES = ((1, 2, 2, 8), (1, 8, 8, 8), (2, 8, 16, 8), (2, 8, 16, 16))
# Pods, cores and memory.
_SHARE_SHAPES = ((1, 25, 2048), (2, 50, 2048), (3, 25, 30_000))
_STRATEGIES = (None, "ignore", "graceExit", "forceExit", "hotSwitch")


def _plain(random, name, **options):
    return objects.job(name, *random.choice(_SHAPES), **options)


def _in_racks(random, name, **options):
    pods, chips, block, run = random.choice(_RACK_SHAPES)
    return atlas.job(name, pods, chips, sp=block, ra=run, **options)


def _sharing(random, name, **options):
    policy = random.choice(("fixed-share", "elastic"))
    return atlas.sharing_job(name, *random.choice(_SHARE_SHAPES), policy, family="npu", **options)


# In turn, so that even the shortest run has every kind.
_KINDS = (_plain, _in_racks, _plain, _sharing, _plain, _sharing, _plain, _in_racks)


def random_job(random, number, longest_seconds):
    labels = random.choice((objects.FORCE, objects.GRACE)) | {"fault-retry-times": "1000"}
    if strategy := random.choice(_STRATEGIES):
        labels["subHealthyStrategy"] = strategy
    if random.random() < 0.3:
        labels["pod-rescheduling"] = "on"
    behaviour = {
        RUN_SECONDS: f"{random.uniform(0.3, 1) * longest_seconds:.1f}",
        STOP_SECONDS: random.choice(("0.1", "0.1", "2")),
        STOP_EXIT_CODE: random.choice(("0", "143")),
        SIDECARS: "proxy",
    }
    job = _KINDS[number % len(_KINDS)](
        random,
        f"job-{number}",
        labels=labels,
        annotations={"piton.sh/spare-nodes": "1"} if random.random() < 0.1 else {},
        meta={"annotations": behaviour},
        restart=random.choice(("Never", "Never", "OnFailure")),
        volumes=[{"name": "scratch", "emptyDir": {"sizeLimit": "1Mi"}}],
    )
    if random.random() < 0.3:
        for role in job["spec"]["replicaSpecs"].values():
            role["template"]["spec"]["containers"].append({"name": "proxy", "image": "proxy"})
    return job


class Jobs:
    def __init__(self, cluster, random, longest_seconds):
        self._cluster = cluster
        self._jobs = (random_job(random, n, longest_seconds) for n in itertools.count())
        self.outcomes = {}
        """By name. None until the job has ended."""

    async def one_after_another(self, until):
        cluster = self._cluster
        while not until.is_set():
            job = next(self._jobs)
            name = job["metadata"]["name"]
            self.outcomes[name] = None
            async with cluster.api_server_up:
                await cluster.submit(job)
            self.outcomes[name] = await cluster.until(partial(self._outcome, name), patience=None)
            # A finished job that stays is rightly kept in memory, and would hide a leak.
            async with cluster.api_server_up:
                await cluster.api.delete(f"{JOBS}/{name}")

    def _outcome(self, name):
        state = objects.state_of(self._cluster.job(name))
        return state if state in ("Succeeded", "Failed") else None
