"""One replica leads at a time, and whatever an earlier one still has on its way is harmless."""

import time

from tests.support.live import IMPATIENT, JOBS, LEASE, PODS, logged, paused, standing_by
from tests.support.objects import CHIP, FORCE, attempt_of, role
from tests.support.probes import Port, samples_in
from tests.support.promises import node_of
from tests.support.proxy import start_behind


async def test_a_paused_leader_is_replaced_writes_no_more_and_can_lead_again(
    cluster, sandbox, proxy
):
    port = Port()
    await sandbox.add_nodes(3)
    first = await start_behind(proxy, cluster)
    async with standing_by(sandbox, "--listen", port.address) as second:
        await port.until("/readyz", lambda status, _: status == 200)
        assert samples_in((await port.get("/metrics"))[1])["piton_leader"] == 0

        # It will wake in the middle of a plan, with the binds still to send.
        intent = proxy.hold('"phase":"Binding"')
        await cluster.submit(labels=FORCE)
        await intent.caught.wait()
        await cluster.quiet()
        with paused(first):
            # Deleting the Lease does not stop its holder, so it must not let the standby in.
            deleted_at = time.monotonic()
            await cluster.api.delete(LEASE)
            assert (await intent.deliver())[0] == 200
            await cluster.running()
            assert time.monotonic() - deleted_at > 10
            writes = list(proxy.writes)
        await logged(first, "Standing by")
        await cluster.quiet()
        assert proxy.writes == writes
    assert second.returncode == 0

    await sandbox.fault_chip("npu-0", 0)
    await cluster.running(attempt=1)


async def test_late_binds_deletes_and_patches_are_refused(cluster, sandbox, proxy):
    def edit_image(image):
        roles = {"Master": role(main={"image": image})}
        return cluster.api.patch(f"{JOBS}/edited", {"spec": {"replicaSpecs": roles}})

    def terms():
        groups = cluster.seen["PodGroup"].items()
        return [raw["metadata"]["annotations"] for key, raw in groups if "edited" in key[1]]

    await sandbox.add_nodes(2)
    old_leader = await start_behind(proxy, cluster)
    await cluster.run("evicted", pods=1, labels=FORCE)
    bind = proxy.hold("bound-master-0/binding")
    await cluster.submit("bound", pods=1)
    await bind.caught.wait()
    condition = proxy.hold("PATCH", "told-master-0/status")
    for name in ("edited", "told"):
        await cluster.submit(name, pods=1)
        await cluster.says("Scheduled", "NotEnoughChips", name)
    eviction = proxy.hold("DELETE", "evicted-master-0")
    tidying = proxy.hold("DELETE", "edited-master-0")
    first_terms = terms()
    await edit_image("a-mistake")
    await sandbox.fault_chip("npu-0", 0)
    for held in (condition, eviction, tidying):
        await held.caught.wait()
    await cluster.until(lambda: terms() != first_terms)
    await edit_image("trainer")
    await cluster.until(lambda: terms() == first_terms)
    await old_leader.kill()

    # The next leader gives two of the pods' names to new pods, and keeps the other two.
    await sandbox.fault_chip("npu-1", 0)
    await sandbox.add_nodes(4)
    await cluster.operators.use(*IMPATIENT)
    attempts = {"evicted": 1, "bound": 1, "edited": 0, "told": 0}
    for name, attempt in attempts.items():
        await cluster.running(name, attempt)

    causes = {bind: "UID", eviction: "UID", tidying: "ResourceVersion", condition: "modified"}
    for held, cause in causes.items():
        status, text = await held.deliver()
        assert (status, cause in text) == (409, True), text


async def test_a_late_intent_cannot_take_chips_that_have_gone_to_another(cluster, sandbox, proxy):
    """A Gang that the new leader had no cause to write still has the version that was seen."""
    main = {"name": "main", "image": "none", "resources": {"limits": {CHIP: 8}}}
    rival = {"metadata": {"name": "rival"}, "spec": {"nodeName": "npu-0", "containers": [main]}}
    await sandbox.add_nodes(1)
    # A free list that trails the rival would give the job a second reason to wait.
    sandbox.freeze_reports("npu-0")
    old_leader = await start_behind(proxy, cluster)
    await cluster.api.create(PODS, rival)
    await cluster.submit(pods=1)
    await cluster.says("Scheduled", "default/rival")
    await cluster.until(lambda: cluster.gang().get("publishedAt"))
    intent = proxy.hold('"phase":"Binding"')
    await cluster.api.delete(f"{PODS}/rival", {"gracePeriodSeconds": 0})
    await intent.caught.wait()
    await old_leader.kill()

    await cluster.api.create(PODS, rival)
    await cluster.operators.use(*IMPATIENT)
    await cluster.quiet()
    assert not cluster.gang()["warnings"]
    assert (await intent.deliver())[0] == 200
    await cluster.until(lambda: cluster.gang()["attempt"] == 1)
    await cluster.api.delete(f"{PODS}/rival", {"gracePeriodSeconds": 0})
    await cluster.running(attempt=1)
    pods = (each.raw for each in cluster.history if each.kind == "Pod")
    ours = (pod for pod in pods if pod["metadata"]["name"] != "rival")
    assert {attempt_of(pod) for pod in ours if node_of(pod)} == {1}


async def test_a_run_from_a_workstation_stands_by_for_the_installed_operator(cluster, sandbox):
    env = {"KUBECONFIG": str(sandbox.kubeconfig), "PITON_NAMESPACE": ""}
    async with standing_by(sandbox, env=env) as visitor:
        assert "Lease piton-system/piton" in visitor.log.read_text()
