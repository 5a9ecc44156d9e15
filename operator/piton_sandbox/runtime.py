"""Process mode's container runtime: it turns a pod into volumes and processes, and back."""

import asyncio
import os
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from piton_sandbox.api import Json
from piton_sandbox.errors import SandboxError
from piton_sandbox.invocation import invocation
from piton_sandbox.pod import Pod
from piton_sandbox.pod_process import Invocation, PodProcess, note
from piton_sandbox.volumes import Volumes

# What a kubelet still allows the processes of a pod that was deleted with no grace.
MINIMUM_GRACE_SECONDS = 2


@dataclass
class Home:
    volumes: Volumes
    process: PodProcess | None = None
    obstacle: str = ""


def has_command(pod: Pod) -> bool:
    """There are no images, so a container without a command has nothing to run."""
    return any("command" in container for container in pod.spec["containers"])


class Runtime:
    def __init__(self, directory: Path, logs: Path) -> None:
        self._directory = directory
        self._logs = logs
        self._config_maps: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        self._homes: dict[Pod, Home] = {}
        logs.mkdir(exist_ok=True)

    def log(self, namespace: str, name: str) -> Path:
        return self._logs / f"{namespace}_{name}.log"

    def observe_config_map(self, change: str, config_map: Json) -> None:
        namespace, name = config_map["metadata"]["namespace"], config_map["metadata"]["name"]
        known = self._config_maps[namespace]
        known[name] = config_map
        if change == "DELETED":
            del known[name]
        for pod, home in self._homes.items():
            if pod.key[0] == namespace:
                home.volumes.refresh(known)

    def start(self, pod: Pod, host_ip: str) -> PodProcess | None:
        """None while something that the pod needs is missing. Its log says what."""
        if pod not in self._homes:
            self._homes[pod] = Home(Volumes(self._directory / pod.uid, pod.spec))
        home = self._homes[pod]
        try:
            home.volumes.mount(self._config_maps[pod.key[0]])
            steps = self._steps(pod, host_ip, home.volumes)
        except (SandboxError, OSError) as error:
            if home.obstacle != str(error):
                home.obstacle = str(error)
                note(self.log(*pod.key), home.obstacle)
            return None
        home.process = PodProcess(steps, self.log(*pod.key))
        return home.process

    def release(self, pod: Pod) -> None:
        """The pod has left the API server. Its volumes go once its processes have."""

        def remove(*_: object) -> None:
            self._homes.pop(pod).volumes.remove()

        if (home := self._homes.get(pod)) is None:
            return
        if home.process:
            home.process.stop(MINIMUM_GRACE_SECONDS)
            home.process.exit_code.add_done_callback(remove)
        else:
            remove()

    async def kill(self, node: str | None = None) -> None:
        """Kill the processes of one node, or of all, and wait until they are gone."""
        doomed = [
            home.process
            for pod, home in self._homes.items()
            if home.process and node in (None, pod.spec["nodeName"])
        ]
        for process in doomed:
            process.kill()
        if doomed:
            await asyncio.wait([process.exit_code for process in doomed])

    def _steps(self, pod: Pod, host_ip: str, volumes: Volumes) -> list[list[Invocation]]:
        manifest = {**pod.manifest, "status": {"podIP": pod.ip, "hostIP": host_ip}}
        image_env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(volumes.directory),
            "HOSTNAME": pod.key[1],
            # There is no cluster DNS, and a look-up must not leave the machine.
            "RES_OPTIONS": "attempts:0",
        }

        def resolve(container: Json) -> Invocation:
            config_maps = self._config_maps[pod.key[0]]
            name, mounts = container["name"], volumes.mounts(container)
            # No volume's name has a dot.
            message = volumes.directory / f"{name}.termination-log"
            message.write_bytes(b"")
            mounts[container["terminationMessagePath"]] = str(message)
            own = invocation(manifest, container, config_maps, mounts)
            directory = own.directory or str(volumes.directory)
            env = image_env | pod.allocated_env.get(name, {}) | own.env
            return replace(own, env=env, directory=directory, name=name, termination_log=message)

        init = [each for each in pod.spec.get("initContainers", []) if "restartPolicy" not in each]
        steps = [*([each] for each in init), pod.spec["containers"]]
        return [[resolve(each) for each in step if "command" in each] for step in steps]
