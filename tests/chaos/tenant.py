"""A careless tenant. All that it does is legal in Kubernetes, and stays in its own namespaces."""

import itertools
from contextlib import asynccontextmanager

from tests.chaos.clock import sleep_unless
from tests.support import objects
from tests.support.live import JOBS
from tests.support.webhook import hanging_webhook

HOME, BEHIND_A_WEBHOOK, UNDER_A_QUOTA = "careless", "careless-webhook", "careless-quota"
NAMESPACES = (HOME, BEHIND_A_WEBHOOK, UNDER_A_QUOTA)
_CONFIG_MAPS, _CONFIG_MAP_BYTES = 40, 500 * 1024
# Each job comes round within the warm-up of the memory check, as the largest sets the peak.
_RESUBMIT_SECONDS = 3
_FORGED_LINE = "x\n\x1b[2K\u202eWarning: forged"


def _selecting(terms):
    rules = [{"key": "rack", "operator": "In", "values": [f"r{n}"]} for n in range(terms)]
    required = {"nodeSelectorTerms": [{"matchExpressions": [rule]} for rule in rules]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def _misspelt(labels):
    return {"labels": {f"fault-schedulin{n}": "force" for n in range(labels)}}


def _job(name, pods=1, chips=1, namespace=HOME, **options):
    return objects.job(name, pods, chips, namespace=namespace, **options)


def jobs_that_never_run():
    """Each mistake comes past Piton's limit, where there is one, and also within it."""
    forged_role = {"Master": objects.role(1, 1), _FORGED_LINE: objects.role(1, 1)}
    nowhere = {"nodeSelector": {"rack": "none"}}
    return [
        *(_job(f"terms-{n}", affinity=_selecting(n)) for n in (2000, 50)),
        *(_job(f"labels-{n}", meta=_misspelt(n), **nowhere) for n in (10_000, 900)),
        *(_job(f"hung-{n}", 16, namespace=BEHIND_A_WEBHOOK) for n in range(4)),
        _job("too-large", 3000, 0, requests={"memory": "100Ti"}),
        _job("over-quota", 5000, 0, namespace=UNDER_A_QUOTA),
        _job("forged-role", roles=forged_role),
        _job("forged-queue", run_policy={"schedulingPolicy": {"queue": _FORGED_LINE}}),
    ]


def _hoarder():
    labels = objects.FORCE | {"fault-retry-times": "1000"}
    return _job("hoarder", labels=labels, annotations={"piton.sh/spare-nodes": "999"})


def _path(job):
    return JOBS.replace("default", job["metadata"]["namespace"])


@asynccontextmanager
async def moved_in(cluster):
    api = cluster.api
    for namespace in NAMESPACES:
        await cluster.ensure_namespace(namespace)
    quota = {"metadata": {"name": "small"}, "spec": {"hard": {"pods": "5"}}}
    await api.create(f"/api/v1/namespaces/{UNDER_A_QUOTA}/resourcequotas", quota)
    for number in range(_CONFIG_MAPS):
        data = objects.config_map(HOME, f"data-{number}", {"rows": "x" * _CONFIG_MAP_BYTES})
        await api.create(f"/api/v1/namespaces/{HOME}/configmaps", data)
    async with hanging_webhook(api, BEHIND_A_WEBHOOK):
        for job in (_hoarder(), *jobs_that_never_run()):
            await api.create(_path(job), job)
        yield


async def keep_trying(cluster, until):
    """Submit each job again in turn: taking a job in can cost more than keeping it waiting."""
    for number, job in enumerate(itertools.cycle(jobs_that_never_run())):
        await sleep_unless(_RESUBMIT_SECONDS, until)
        if until.is_set():
            return
        meta = job["metadata"]
        async with cluster.api_server_up:
            await cluster.api.delete(f"{_path(job)}/{meta['name']}")
            meta["name"] = f"{meta['name'].partition('-try-')[0]}-try-{number}"
            await cluster.api.create(_path(job), job)
