"""A bound pod, as its kubelet knows it."""

import json
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from piton_sandbox.api import Json
from piton_sandbox.pod_process import PodProcess
from piton_sandbox.run import Run
from piton_sandbox.slices import Slice
from piton_sandbox.timing import timestamp

STOP_SECONDS = "sandbox.piton.sh/stop-seconds"
RUN_SECONDS = "sandbox.piton.sh/run-seconds"
EXIT_CODE = "sandbox.piton.sh/exit-code"
STOP_EXIT_CODE = "sandbox.piton.sh/stop-exit-code"
LOG_SECONDS = "sandbox.piton.sh/log-seconds"
SIDECARS = "sandbox.piton.sh/sidecars"
WAITING = "sandbox.piton.sh/waiting"
ASCEND_REAL = "huawei.com/AscendReal"
MAIN_CONTAINER = "ascend"
MAX_BACK_OFF_SECONDS = 300
EXIT_ON_CRASH = 1


class Stage(Enum):
    ARRIVED = auto()
    ADMITTED = auto()
    CREATING = auto()
    RUNNING = auto()
    BACKING_OFF = auto()
    ONLY_SIDECARS = auto()
    ENDED = auto()


@dataclass(frozen=True)
class Rejection:
    reason: str
    message: str


@dataclass(frozen=True)
class Eviction:
    reason: str
    message: str
    is_disruption: bool


EVICTIONS = {
    "pressure": Eviction(
        "Evicted",
        "The node was low on resource: ephemeral-storage. Threshold quantity: 2, available: 1. ",
        is_disruption=True,
    ),
    "shutdown": Eviction(
        "Terminated",
        "Pod was terminated in response to imminent node shutdown.",
        is_disruption=True,
    ),
    "storage": Eviction(
        "Evicted",
        'Usage of EmptyDir volume "scratch" exceeds the limit "1Mi". ',
        is_disruption=False,
    ),
}


PAST_DEADLINE = Eviction(
    "DeadlineExceeded",
    "Pod was active on the node longer than the specified deadline",
    is_disruption=False,
)


@dataclass(frozen=True)
class Exit:
    code: int
    reason: str
    started_at: str
    finished_at: str
    # Termination messages, by container.
    messages: Mapping[str, str] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class Pod:
    """A pod's containers start and exit together, but for those that it names as sidecars."""

    manifest: Json
    stage: Stage = Stage.ARRIVED
    rejection: Rejection | None = None
    eviction: Eviction | None = None
    ip: str = ""
    accepted_at: str = field(default_factory=timestamp)
    accepted: float = field(default_factory=time.monotonic)
    started_at: str = ""
    restarts: int = 0
    exit: Exit | None = None
    previous_exit: Exit | None = None
    run: Run | None = None
    previous_run: Run | None = None
    # The kubelet's own choice of devices, and what the device plugin mounted in their place.
    kubelet_devices: list[str] = field(default_factory=list)
    mounted_chips: list[int] = field(default_factory=list)
    # The variables that Allocate returned, by container.
    allocated_env: dict[str, dict[str, str]] = field(default_factory=dict)
    # When there are any, `mounted_chips` are the chips that they are on.
    slices: list[Slice] = field(default_factory=list)
    # Whether the device plugin can tell what it mounted, and so has something to write back.
    traceable: bool = False
    consumed: bool = False
    # On the monotonic clock: the next stage, the end that SIGTERM brings, and SIGKILL.
    next_stage_at: float = math.inf
    stops_at: float = math.inf
    killed_at: float = math.inf
    # The stage and restart count that the API server was last told of.
    reported: tuple[Stage, int] = (Stage.ARRIVED, 0)
    gone: bool = False
    # In process mode, while it is running.
    process: PodProcess | None = None

    def __repr__(self) -> str:
        return f"pod {'/'.join(self.key)}"

    @property
    def uid(self) -> str:
        return str(self.manifest["metadata"]["uid"])

    @property
    def key(self) -> tuple[str, str]:
        return self.manifest["metadata"]["namespace"], self.manifest["metadata"]["name"]

    @property
    def path(self) -> str:
        return pod_path(self.manifest)

    @property
    def spec(self) -> Json:
        spec: Json = self.manifest["spec"]
        return spec

    @property
    def annotations(self) -> dict[str, str]:
        return self.manifest["metadata"].get("annotations") or {}

    @property
    def deleting(self) -> bool:
        return "deletionTimestamp" in self.manifest["metadata"]

    @property
    def stopping(self) -> bool:
        return self.deleting or (self.eviction is not None and self.holds_resources)

    @property
    def deadline(self) -> float:
        """On the monotonic clock. It may be set or shortened while the pod runs."""
        return self.accepted + float(self.spec.get("activeDeadlineSeconds") or math.inf)

    @property
    def sidecars(self) -> list[str]:
        named = self.annotations.get(SIDECARS, "").split(",")
        return [each["name"] for each in self.spec["containers"] if each["name"] in named]

    @property
    def main_container(self) -> str:
        names: list[str] = [each["name"] for each in self.spec["containers"]]
        sidecars = self.sidecars
        return min(names, key=lambda name: (name != MAIN_CONTAINER, name in sidecars))

    @property
    def own_exit_code(self) -> int:
        """The code that it ends with if nothing stops it."""
        crash = EXIT_ON_CRASH if self.run and self.run.crashing else 0
        if self.process:
            return (
                self.process.exit_code.result() if self.process.exit_code.done() else 0
            ) or crash
        return crash or int(self.number(EXIT_CODE, 0))

    @property
    def holds_resources(self) -> bool:
        return self.stage not in (Stage.ARRIVED, Stage.ENDED)

    @property
    def unreported(self) -> bool:
        return self.stage is not Stage.ADMITTED and self.reported != (self.stage, self.restarts)

    def update(self, manifest: Json) -> None:
        # The watch can deliver a version older than the reply to our own write.
        if _version(manifest) >= _version(self.manifest):
            self.manifest = manifest
        if is_finished(self.manifest):
            # Whoever wrote it, a terminal phase is final.
            self.stage = Stage.ENDED
            self.reported = (self.stage, self.restarts)
            self._stop_running()

    def container_id(self, container: str) -> str:
        return f"sandbox://{self.uid}-{container}-{self.restarts}"

    def number(self, annotation: str, default: float) -> float:
        try:
            value = float(self.annotations[annotation])
        except (KeyError, ValueError):
            return default
        return value if 0 <= value < 2**31 else default

    def start(self, now: float, process: PodProcess | None = None) -> None:
        if self.exit:
            self.restarts += 1
            self.previous_exit, self.exit = self.exit, None
        self.stage = Stage.RUNNING
        self.started_at = timestamp()
        self.process = process
        self.previous_run = self.run
        if process:
            self.run = Run(now, math.inf, process.logs, process.messages)
        else:
            self.run = Run(now, self.number(RUN_SECONDS, math.inf))
        self.next_stage_at = self.run.ends_at

    def finish(self, now: float, back_off_seconds: float) -> None:
        """End by itself."""
        code = self.own_exit_code
        if self.run and not self.process and code == 0:
            # By the plan and not the clock, so that a busy machine makes no node look slow.
            seconds = round(self.run.ends_at - self.run.started, 3)
            self.run.messages[self.main_container] = json.dumps({"seconds": seconds}).encode()
        self.end(code, now, back_off_seconds)

    def end(
        self,
        code: int,
        now: float,
        back_off_seconds: float,
        reason: str = "",
        *,
        failed_probe: bool = False,
    ) -> None:
        self._stop_running()
        reason = reason or ("Error" if code else "Completed")
        self.exit = Exit(code, reason, self.started_at, timestamp(), self._messages(code))
        policy = self.spec["restartPolicy"]
        failed = code or failed_probe
        if not self.stopping and (policy == "Always" or (policy == "OnFailure" and failed)):
            self.stage = Stage.BACKING_OFF
            back_off = back_off_seconds * 2 ** min(self.restarts, 20)
            self.next_stage_at = now + min(back_off, MAX_BACK_OFF_SECONDS)
        elif self.sidecars and not self.stopping and reason != "Unknown":
            self.stage, self.next_stage_at = Stage.ONLY_SIDECARS, math.inf
        else:
            self.stage = Stage.ENDED

    def close_logs(self) -> None:
        if self.run:
            for container in (*self.spec.get("initContainers", []), *self.spec["containers"]):
                self.run.logs[container["name"]].close()

    def _messages(self, code: int) -> dict[str, str]:
        if not (run := self.run):
            return {}
        return {c["name"]: run.termination_message(c, code) for c in self.spec["containers"]}

    def _stop_running(self) -> None:
        if self.process:
            self.process.kill()
            self.process = None
        self.close_logs()


def pod_path(manifest: Json) -> str:
    metadata = manifest["metadata"]
    return f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"


def is_finished(manifest: Json) -> bool:
    return manifest.get("status", {}).get("phase") in ("Succeeded", "Failed")


def _version(manifest: Json) -> int:
    return int(manifest["metadata"]["resourceVersion"])
