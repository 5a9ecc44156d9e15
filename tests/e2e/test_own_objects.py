"""A job's own objects against the API server's quotas, policies, addresses and limits."""

import asyncio
import json
from uuid import NAMESPACE_DNS, uuid5

from piton.api.ascendjob import MOST_REPLICAS
from piton.api.base import Key
from piton.api.gang import GangStatus, Seat
from piton.api.resources import GANG
from piton.cluster.actions import manifest
from piton.handlers.kopf_adapter import session_for_kopf
from piton.kube.client import connect
from piton.kube.credentials import Target
from piton.kube.watch_health import WatchHealth
from piton.placement.idle_room import FEW_PODS
from piton_sandbox import ApiError
from tests.simulation.external import pod, template
from tests.support.live import APPS, JOBS, PODS, paused
from tests.support.objects import CHIP, env_of

SERVICES = "/api/v1/namespaces/default/services"
QUOTAS = "/api/v1/namespaces/default/resourcequotas"
GANGS = "/apis/piton.sh/v1alpha1/namespaces/default/gangs"
POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
BINDINGS = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"


async def test_a_quota_goes_to_one_gang_whole(cluster, sandbox):
    await sandbox.add_nodes(4)
    spec = {"hard": {f"requests.{CHIP}": "32"}}
    await cluster.api.create(QUOTAS, {"metadata": {"name": "team"}, "spec": spec})
    try:
        await cluster.run("first")
        for name in "ab":
            await cluster.submit(name, 3)
            await cluster.says("Scheduled", "quota team", name)
        assert not cluster.pods("a") | cluster.pods("b")
        await cluster.api.delete(f"{JOBS}/first")
        await cluster.running("a")
        await cluster.until(lambda: not cluster.pods("b"))
    finally:
        await cluster.api.delete(f"{QUOTAS}/team")


async def test_a_job_that_never_fits_has_a_few_pods_until_nodes_come(cluster, sandbox):
    await sandbox.add_nodes(2)
    understated = {"schedulingPolicy": {"minResources": {"cpu": "1"}}}
    await cluster.submit(pods=20, chips=1, run_policy=understated)
    await cluster.says("Scheduled", "At most 16 of 20 pods would fit")
    assert len(cluster.pods()) == FEW_PODS
    await sandbox.add_nodes(1)
    await cluster.running()


async def test_a_job_waits_out_a_policy(cluster, sandbox):
    await sandbox.add_nodes(1)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resources": ["pods"]}]},
        "validations": [{"expression": "false", "message": "no new pods today"}],
    }
    binding = {"policyName": "freeze", "validationActions": ["Deny"]}
    await cluster.api.create(POLICIES, {"metadata": {"name": "freeze"}, "spec": policy})
    await cluster.api.create(BINDINGS, {"metadata": {"name": "freeze"}, "spec": binding})
    try:
        await until_pods_are(cluster, allowed=False)
        await cluster.submit(pods=1)
        await cluster.says("Scheduled", "no new pods today")
    finally:
        await cluster.api.delete(f"{BINDINGS}/freeze")
        await cluster.api.delete(f"{POLICIES}/freeze")
        await until_pods_are(cluster, allowed=True)
    await cluster.running()


async def until_pods_are(cluster, *, allowed):
    """The API server takes a policy up a moment later. There is nothing to watch, so this polls."""
    async with asyncio.timeout(20):
        while True:
            try:
                await cluster.api.create(f"{PODS}?dryRun=All", pod("probe", template()))
            except ApiError as error:
                if "no new pods today" not in str(error):
                    raise
                if not allowed:
                    return
            else:
                if allowed:
                    return
            await asyncio.sleep(0.05)


async def test_the_leaders_service_keeps_its_address_or_the_job_restarts(cluster, sandbox):
    def service():
        return cluster.seen["Service"].get(("default", "train-master-0"))

    await sandbox.add_nodes(2)
    pods = await cluster.run()
    old, address = service()["metadata"]["uid"], env_of(pods["worker-0"])["MASTER_ADDR"]
    await cluster.api.delete(f"{SERVICES}/train-master-0")
    await cluster.until(lambda: service() and service()["metadata"]["uid"] != old)
    assert (service()["spec"]["clusterIP"], cluster.gang()["attempt"]) == (address, 0)

    spec = {"clusterIP": address, "ports": [{"port": 1}]}
    with paused(cluster.operators.current):
        await cluster.api.delete(f"{SERVICES}/train-master-0")
        await cluster.api.create(SERVICES, {"metadata": {"name": "other"}, "spec": spec})
    pods = await cluster.running(attempt=1)
    await cluster.api.delete(f"{SERVICES}/other")
    assert env_of(pods["worker-0"])["MASTER_ADDR"] == service()["spec"]["clusterIP"] != address


async def test_an_ordered_stateful_set_runs_in_a_block(cluster, sandbox):
    await sandbox.add_nodes(2, "module-a3-16", super_pod=0)
    spec = {
        "replicas": 2,
        "selector": {"matchLabels": {"app": "s"}},
        "template": template(16, {"app": "s"}),
    }
    meta = {"name": "s", "annotations": {"sp-block": "32"}}
    await cluster.api.create(f"{APPS}/statefulsets", {"metadata": meta, "spec": spec})
    await cluster.serving("s", 2)
    assert len(cluster.table("s")["super_pod_list"]) == 1


async def test_a_gang_of_the_most_pods_is_stored_whole(cluster):
    seats = tuple(
        Seat(rank=n, node=f"npu-{n // 4}", chips=(0, 1), pod_uid=str(uuid5(NAMESPACE_DNS, str(n))))
        for n in range(MOST_REPLICAS)
    )
    status = GangStatus(seats=seats, previous=tuple(seat.vacated() for seat in seats))
    body = manifest(GANG, Key("default", "large"), status=status.to_wire())
    stored = await cluster.api.create(GANGS, body)
    await cluster.api.delete(f"{GANGS}/large")
    assert GangStatus.model_validate(stored["status"]) == status


async def test_watches_keep_the_kubeconfigs_server_name(cluster, sandbox, tmp_path):
    """The certificate is not for the name localhost, so only `tls-server-name` makes it good."""
    server = sandbox.server.replace("127.0.0.1", "localhost")
    place = {"server": server, "certificate-authority": str(sandbox.ca_file)}
    written = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
        "clusters": [{"name": "c", "cluster": place | {"tls-server-name": "127.0.0.1"}}],
        "users": [{"name": "c", "user": {"token": sandbox.operator_token}}],
    }
    (path := tmp_path / "config").write_text(json.dumps(written))
    async with connect(Target(str(path))) as client:
        session = session_for_kopf(client, WatchHealth([], lambda: None), {})
        async with session, session.get(f"{server}{PODS}?watch=true") as watch:
            assert watch.status == 200
