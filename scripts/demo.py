"""Run a job on the sandbox, break a chip under it, and show it running again elsewhere."""

import asyncio
import json
import sys
import time
from pathlib import Path

from piton_sandbox import Sandbox

EXAMPLE = Path(__file__).parent.parent / "examples" / "pytorch.yaml"
JOB, CHIP, CODE = "resnet", 3, "80E01801"
COLUMNS = (
    "POD:.metadata.name,NODE:.spec.nodeName,PHASE:.status.phase,"
    r"RANK:.metadata.annotations.hccl/rankIndex,ATTEMPT:.metadata.annotations.piton\.sh/attempt"
)


def heading(text: str) -> None:
    print(f"\n==> {text}", flush=True)


async def show(sandbox: Sandbox, *args: str) -> str:
    output = await sandbox.kubectl(*args)
    print(output.rstrip(), flush=True)
    return output


async def wait_for_attempt(sandbox: Sandbox, attempt: int) -> None:
    async with asyncio.timeout(30):
        async for _, job in sandbox.api.follow("/apis/mindxdl.gitee.com/v1/ascendjobs"):
            said = {each["type"]: each for each in job.get("status", {}).get("conditions", [])}
            table = said.get("RankTableReady", {}).get("message", "")
            if "Running" in said and table.endswith(f"attempt {attempt}."):
                return


async def nodes_in_use(sandbox: Sandbox) -> list[str]:
    pods = await sandbox.api.get("/api/v1/namespaces/default/pods")
    return [pod["spec"]["nodeName"] for pod in pods["items"]]


async def show_job(sandbox: Sandbox) -> None:
    await show(sandbox, "get", "pods", "-o", f"custom-columns={COLUMNS}")
    stored = await sandbox.api.get(f"/api/v1/namespaces/default/configmaps/rings-config-{JOB}")
    table = json.loads(stored["data"]["hccl.json"])
    print(f"Rank table: {table['status']}, version {stored['data']['version']}")
    for server in table["server_list"]:
        first, last = server["device"][0], server["device"][-1]
        print(
            f"  server {server['server_id']}: ranks {first['rank_id']}-{last['rank_id']}"
            f" at {first['device_ip']} to {last['device_ip']}"
        )


async def demo() -> bool:
    heading("Starting a real Kubernetes control plane with three simulated 8-chip nodes")
    async with Sandbox(progress=lambda line: print(line, flush=True)) as sandbox:
        await sandbox.add_nodes(3)
        await sandbox.start_operator()

        heading(f"kubectl apply -f examples/{EXAMPLE.name}")
        await show(sandbox, "apply", "-f", str(EXAMPLE))
        await wait_for_attempt(sandbox, 0)
        await show_job(sandbox)

        victim = (await nodes_in_use(sandbox))[-1]
        heading(f"Breaking chip {CHIP} of {victim}")
        broken_at = time.monotonic()
        await sandbox.fault_chip(victim, CHIP, code=CODE)
        await wait_for_attempt(sandbox, 1)
        print(f"Running again after {time.monotonic() - broken_at:.1f} s")
        await show_job(sandbox)

        heading(f"kubectl describe acjob {JOB}   (from Status on)")
        described = await sandbox.kubectl("describe", "acjob", JOB)
        print(described[described.index("Status:") :].rstrip())
        explained = all(fact in described for fact in (victim, f"Ascend910-{CHIP}", CODE))
        moved = victim not in await nodes_in_use(sandbox)
        for view in (["nodes"], ["timeline", JOB]):
            heading(f"piton {' '.join(view)}")
            command = [sys.executable, "-m", "piton", *view, "--kubeconfig", sandbox.kubeconfig]
            explained &= await (await asyncio.create_subprocess_exec(*command)).wait() == 0
        heading("Cleaning up")
    return moved and explained


if __name__ == "__main__":
    try:
        recovered = asyncio.run(demo())
    except TimeoutError:
        recovered = False
    except KeyboardInterrupt:
        sys.exit(130)
    if not recovered:
        sys.exit("FAILED: the job did not recover from the broken chip.")
    print("The job recovered from a broken chip. To try it by hand: docs/tutorial.md")
