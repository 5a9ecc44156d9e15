"""Train a real model twice on the sandbox, once through five faults, and compare the weights.

Then train it as an elastic job, through the death and return of a node.
"""

import asyncio
import hashlib
import os
import re
import signal
import sys
import tempfile
import textwrap
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

import yaml

from piton_sandbox import Sandbox, SandboxError
from piton_sandbox.api import Json
from scripts.demo import heading

EXAMPLE = Path(__file__).parent.parent / "examples" / "training"
PACKAGES = ("python=3.12", "pytorch-cpu=2.8", "numpy")
JOB = "training"
RANKS = (0, 1, 2)
STEPS, CHECKPOINT_STEPS, STEP_SECONDS = 400, 25, 0.05
WAIT_SECONDS, HANG_SECONDS = 120, 5


class DemoError(Exception):
    pass


def expect(holds: object, what: str) -> None:
    if not holds:
        raise DemoError(f"expected that {what}")
    print(f"    ok: {what}", flush=True)


@dataclass(frozen=True)
class Member:
    name: str
    uid: str
    node: str
    attempt: int


class Run:
    """The example's job, in a namespace of its own."""

    def __init__(self, sandbox: Sandbox, namespace: str, storage: Path) -> None:
        self.sandbox = sandbox
        self.namespace = namespace
        self.checkpoints = storage / namespace
        self.checkpoints.mkdir()

    async def kubectl(self, *args: str, stdin: str | None = None) -> str:
        return await self.sandbox.kubectl("--namespace", self.namespace, *args, stdin=stdin)

    async def submit(self, programs: Path, step_seconds: float, *, elastic: bool = False) -> None:
        job = yaml.safe_load((EXAMPLE / "job.yaml").read_text())
        if elastic:
            job["metadata"]["annotations"]["piton.sh/elastic"] = "true"
        pod = job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]  # the workers' too
        pod["volumes"][-1]["hostPath"]["path"] = str(self.checkpoints)
        changes = {
            "PATH": programs,
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": 1,
            "STEPS": STEPS,
            "CHECKPOINT_STEPS": CHECKPOINT_STEPS,
            "STEP_SECONDS": step_seconds,
        }
        [container] = pod["containers"]
        container["env"] = [each for each in container["env"] if each["name"] not in changes]
        container["env"] += [{"name": name, "value": str(value)} for name, value in changes.items()]
        await self.kubectl("create", "namespace", self.namespace)
        code = (f"--from-file={EXAMPLE / name}" for name in ("launch.py", "train.py"))
        await self.kubectl("create", "configmap", "training-code", *code)
        await self.kubectl("apply", "-f", "-", stdin=yaml.safe_dump(job))

    async def label(self, *labels: str) -> None:
        print(f"    kubectl label --overwrite acjob {JOB} {' '.join(labels)}", flush=True)
        await self.kubectl("label", "--overwrite", "acjob", JOB, *labels)

    async def _list(self, group: str, plural: str) -> list[Json]:
        return (await self.sandbox.api.get(f"{group}/namespaces/{self.namespace}/{plural}"))[
            "items"
        ]

    async def members(self) -> dict[int, Member]:
        members = {}
        for pod in await self._list("/api/v1", "pods"):
            name, uid, notes = (pod["metadata"][key] for key in ("name", "uid", "annotations"))
            if node := pod["spec"].get("nodeName"):
                attempt = int(notes["piton.sh/attempt"])
                members[int(notes["hccl/rankIndex"])] = Member(name, uid, node, attempt)
        return members

    async def actions(self) -> list[str]:
        [gang] = await self._list("/apis/piton.sh/v1alpha1", "gangs")
        return [incident["action"] for incident in gang["status"].get("incidents", [])]

    async def state(self) -> str:
        [job] = await self._list("/apis/mindxdl.gitee.com/v1", "ascendjobs")
        return job.get("status", {}).get("conditions", [{"type": ""}])[-1]["type"]

    async def warnings(self, reason: str) -> list[Json]:
        """It waits for the first, as an Event may come after its condition."""
        path = f"/api/v1/namespaces/{self.namespace}/events"
        wanted = f"involvedObject.kind=AscendJob,type=Warning,reason={reason}"
        events = self.sandbox.api.follow(path, fieldSelector=wanted)
        async with asyncio.timeout(WAIT_SECONDS), aclosing(events):
            await anext(events)
        return (await self.sandbox.api.get(path, fieldSelector=wanted))["items"]

    async def evidence(self, key: str) -> str:
        stored = await self.kubectl("get", "configmap", f"piton-evidence-{JOB}", "--output=yaml")
        return yaml.safe_load(stored)["data"][key]

    def process_of(self, member: Member) -> int:
        return self.logged(r"is process (\d+)", member.name)[-1]

    def logged(self, pattern: str, pod: str = f"{JOB}-master-0") -> list[int]:
        return [int(n) for n in re.findall(pattern, self.sandbox.pod_log(self.namespace, pod))]

    def starts(self) -> list[int]:
        return self.logged(r"starting after step (\d+)")

    def step(self) -> int:
        return [0, *self.logged(r"step (\d+) loss")][-1]

    async def until(self, what: str, holds: Callable[[str], object]) -> None:
        """`holds` is given the job's state."""
        deadline = time.monotonic() + WAIT_SECONDS
        while not holds(state := await self.state()):
            if state in ("Succeeded", "Failed") or time.monotonic() > deadline:
                await self._show_trouble()
                raise DemoError(f"gave up waiting for {what}; the job is {state}")
            await asyncio.sleep(0.05)

    async def _show_trouble(self) -> None:
        print((await self.kubectl("describe", "acjob", JOB)).partition("\nStatus:")[2])
        for member in (await self.members()).values():
            lines = self.sandbox.pod_log(self.namespace, member.name).splitlines()
            print(f"--- {member.name}", *lines[-15:], sep="\n")

    async def weights(self) -> bytes:
        await self.until("the job to succeed", lambda state: state == "Succeeded")
        weights = (self.checkpoints / "weights.bin").read_bytes()
        losses = re.findall(r"loss (\S+)", self.sandbox.pod_log(self.namespace, f"{JOB}-master-0"))
        digest = hashlib.sha256(weights).hexdigest()[:16]
        print(f"    step {self.step()}: loss {losses[0]} -> {losses[-1]}, weights {digest}")
        expect(float(losses[-1]) < float(losses[0]) / 2, "the model has learnt")
        return weights


@dataclass(frozen=True)
class Outcome:
    replaced: set[int]
    new_attempts: set[int]
    actions: list[str]
    successor: Member
    stopped_at: int
    resumed_after: int


async def break_chip(run: Run, victim: Member) -> None:
    """A broken chip takes its process down before anyone has reported it."""
    [chip] = run.sandbox.mounted_chips(run.namespace, victim.name)
    print(f"    step {run.step()}: chip {chip} of {victim.node} breaks under {victim.name}")
    os.kill(run.process_of(victim), signal.SIGKILL)
    await run.sandbox.fault_chip(victim.node, chip)


async def slow_chip(run: Run, victim: Member) -> None:
    [chip] = run.sandbox.mounted_chips(run.namespace, victim.name)
    print(f"    step {run.step()}: chip {chip} of {victim.node} degrades under {victim.name}")
    await run.sandbox.fault_chip(victim.node, chip, level="SubHealthFault")


async def freeze(run: Run, victim: Member) -> None:
    """Its peers wait for it, so no process ends and no hardware reports anything."""
    print(f"    step {run.step()}: the process of {victim.name} freezes", flush=True)
    os.kill(run.process_of(victim), signal.SIGSTOP)
    actions, hung = await run.actions(), "--for=condition=Progressing=False"
    await run.kubectl("wait", hung, f"acjob/{JOB}", f"--timeout={WAIT_SECONDS}s")
    shown = "{range .status.conditions[?(@.type=='Progressing')]}{.status} {.reason}: {.message}"
    said = await run.kubectl("get", "acjob", JOB, f"--output=jsonpath={shown}{{end}}")
    print(textwrap.indent(textwrap.fill(f"Progressing {said}", 90), " " * 6))
    expect(len(await run.warnings("Hung")) == 1, "the job has one Warning")
    expect(await run.actions() == actions, "it is left running")
    await run.label("piton.sh/on-hang=restart")


async def show_evidence(run: Run, outcome: Outcome) -> None:
    print(f"    from ConfigMap piton-evidence-{JOB}, the last line of each rank:")
    name = f"hang-{outcome.successor.attempt - 1}"
    lines = [(await run.evidence(f"{name}.rank-{rank}.log")).splitlines()[-1] for rank in RANKS]
    print(*(f"      {rank}: {line}" for rank, line in zip(RANKS, lines, strict=True)), sep="\n")
    expect(f"step {outcome.stopped_at} loss" in lines[0], "the evidence shows where it stopped")


async def disturb(
    run: Run, rank: int, fault: Callable[[Run, Member], Awaitable[None]], *, moves: bool = True
) -> Outcome:
    def between_checkpoints(_: str) -> bool:
        past_one = (
            run.starts() and run.step() // CHECKPOINT_STEPS > run.starts()[-1] // CHECKPOINT_STEPS
        )
        return bool(past_one) and 3 <= run.step() % CHECKPOINT_STEPS <= CHECKPOINT_STEPS // 2

    await run.until("training to pass a checkpoint", between_checkpoints)
    before, actions, starts = await run.members(), await run.actions(), len(run.starts())
    began = time.monotonic()
    await fault(run, before[rank])
    await run.until("training to resume", lambda _: len(run.starts()) > starts)
    after = await run.members()
    # The last step before each start.
    steps = run.logged(r"(?s)step (\d+) loss(?:(?!loss).)*?starting after")
    outcome = Outcome(
        replaced={r for r in RANKS if after[r].uid != before[r].uid},
        new_attempts={after[r].attempt - before[r].attempt for r in RANKS},
        actions=(await run.actions())[len(actions) :],
        successor=after[rank],
        stopped_at=steps[-1],
        resumed_after=run.starts()[-1],
    )
    print(
        f"    {time.monotonic() - began:.1f} s later: stopped at step {outcome.stopped_at}, "
        f"resumed after step {outcome.resumed_after}"
    )
    if moves:
        expect(after[rank].node != before[rank].node, f"rank {rank} moved, to {after[rank].node}")
    return outcome


def expect_whole_restart(outcome: Outcome) -> None:
    expect(outcome.actions == ["RestartJob"], "the Gang records one RestartJob")
    expect(
        outcome.replaced == set(RANKS) and outcome.new_attempts == {1},
        "every pod was replaced, in the next attempt",
    )


def expect_one_replaced(outcome: Outcome, rank: int, action: str) -> None:
    expect(outcome.actions == [action], f"the Gang records one {action}")
    expect(
        outcome.replaced == {rank} and outcome.new_attempts == {0},
        "the other pods kept running, in the same attempt",
    )


def expect_rollback(outcome: Outcome) -> None:
    last = outcome.stopped_at - outcome.stopped_at % CHECKPOINT_STEPS
    expect(outcome.resumed_after == last > 0, "training went back to the last periodic checkpoint")


def expect_no_loss(run: Run, outcome: Outcome) -> None:
    saved = run.logged(r"saved step (\d+) on SIGTERM")[-1:]
    expect(
        saved == [outcome.stopped_at] == [outcome.resumed_after],
        "training saved on its way out and lost no step",
    )


async def suffer_five_faults(run: Run) -> None:
    heading("1. A chip fault restarts the job")
    outcome = await disturb(run, 1, break_chip)
    expect_whole_restart(outcome)
    expect_rollback(outcome)

    heading("2. graceExit leaves a sub-healthy chip, with a checkpoint")
    outcome = await disturb(run, 0, slow_chip)
    expect_whole_restart(outcome)
    expect_no_loss(run, outcome)

    heading("3. A chip fault restarts one pod")
    await run.label("pod-rescheduling=on")
    outcome = await disturb(run, 2, break_chip)
    expect_one_replaced(outcome, 2, "RestartPods")
    expect_rollback(outcome)

    heading("4. A hot switch starts a spare before it retires a pod")
    await run.label("subHealthyStrategy=hotSwitch")
    outcome = await disturb(run, 1, slow_chip)
    expect_one_replaced(outcome, 1, "HotSwitch")
    expect("-hot-" in outcome.successor.name, f"the spare, {outcome.successor.name}, has rank 1")
    expect_no_loss(run, outcome)

    heading(f"5. A frozen rank is noticed after {HANG_SECONDS} s without a step")
    await run.label("piton.sh/on-hang=warn")
    # Until Piton has seen a step, the longer limit of a start applies.
    await run.kubectl("wait", "--for=condition=Progressing", f"acjob/{JOB}")
    outcome = await disturb(run, 2, freeze, moves=False)
    expect_whole_restart(outcome)
    expect_rollback(outcome)
    await show_evidence(run, outcome)


async def shrink_and_grow(run: Run) -> None:
    async def resumes_with(pods: int) -> None:
        starts = len(run.starts())
        await run.until("training to resume", lambda _: len(run.starts()) > starts)
        sizes = len(await run.members()), run.logged(r"among (\d+) ranks")[-1]
        expect(sizes == (pods, pods), f"it trains on {pods} pods, after step {run.starts()[-1]}")

    await resumes_with(3)
    await run.until("a checkpoint", lambda _: run.step() > CHECKPOINT_STEPS)
    node = (await run.members())[1].node
    print(f"    step {run.step()}: {node} dies, and there is no spare")
    await run.sandbox.kill_machine(node)
    await resumes_with(2)
    print(f"    step {run.step()}: {node} returns")
    await run.sandbox.revive_machine(node)
    await resumes_with(3)
    saved = run.logged(r"saved step (\d+) on SIGTERM")[-1:]
    expect(saved == run.starts()[-1:], "growing lost no step")
    await run.weights()


async def demo(storage: Path) -> None:
    heading("Starting a sandbox whose pods really run, with seven simulated nodes")
    sandbox = Sandbox(progress=lambda line: print(f"    {line}", flush=True), processes=True)
    async with sandbox:
        programs = await sandbox.install(*PACKAGES)
        await sandbox.add_nodes(7)
        await sandbox.start_operator("--growth-seconds", "2", "--hang-seconds", str(HANG_SECONDS))

        heading(f"Training for {STEPS} steps, undisturbed")
        calm = Run(sandbox, "undisturbed", storage)
        await calm.submit(programs, step_seconds=0)
        reference = await calm.weights()
        expect(calm.starts() == [0], "it started once")

        heading("Training again, more slowly, through five faults")
        rough = Run(sandbox, "disturbed", storage)
        await rough.submit(programs, STEP_SECONDS)
        await suffer_five_faults(rough)

        heading("Finishing")
        weights = await rough.weights()
        expect(len(rough.starts()) == 6, "it resumed five times")
        expect(weights == reference, f"all {len(weights)} bytes of the weights are the same")

        heading("Training as an elastic job, on three nodes")
        await sandbox.remove_nodes()
        await sandbox.add_nodes(3)
        elastic = Run(sandbox, "elastic", storage)
        await elastic.submit(programs, STEP_SECONDS, elastic=True)
        await shrink_and_grow(elastic)


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory(prefix="piton-training-") as directory:
            asyncio.run(demo(Path(directory)))
    except (DemoError, SandboxError) as error:
        sys.exit(f"FAILED: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    print("\nIt finished every time. To use the example: examples/training/README.md")
