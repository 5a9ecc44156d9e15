"""The status that a kubelet writes for a pod."""

from piton_sandbox.api import Json
from piton_sandbox.pod import PAST_DEADLINE, WAITING, Exit, Pod, Stage
from piton_sandbox.timing import timestamp


def pod_status(pod: Pod, host_ip: str) -> Json:
    """A strategic merge patch: conditions that others own are kept."""
    if pod.rejection:
        return {
            "phase": "Failed",
            "reason": pod.rejection.reason,
            "message": f"Pod was rejected: {pod.rejection.message}",
            "startTime": pod.accepted_at,
        }
    status: Json = {
        "phase": _phase(pod),
        "startTime": pod.accepted_at,
        "hostIP": host_ip,
        "hostIPs": [{"ip": host_ip}],
        "conditions": _conditions(pod),
        "containerStatuses": [_container(pod, each) for each in pod.spec["containers"]],
    }
    if pod.eviction and status["phase"] == "Failed":
        # A real kubelet drops both if the process exits 0.
        status |= {"reason": pod.eviction.reason, "message": pod.eviction.message}
    if pod.ip:
        status |= {"podIP": pod.ip, "podIPs": [{"ip": pod.ip}]}
    if init := pod.spec.get("initContainers"):
        status["initContainerStatuses"] = [_init_container(pod, each) for each in init]
    return status


def _phase(pod: Pod) -> str:
    if pod.stage is Stage.ENDED:
        # A pod that is past its deadline fails even if it exits 0.
        in_time = pod.eviction is not PAST_DEADLINE
        return "Succeeded" if in_time and pod.exit and pod.exit.code == 0 else "Failed"
    return "Pending" if pod.stage is Stage.CREATING else "Running"


def _conditions(pod: Pod) -> list[Json]:
    ready = pod.stage is Stage.RUNNING
    why_not = "ContainersNotReady"
    if pod.stage is Stage.ENDED:
        why_not = "PodCompleted" if _phase(pod) == "Succeeded" else "PodFailed"
    wanted = {
        "PodScheduled": (True, None),
        "PodReadyToStartContainers": (pod.stage is not Stage.ENDED, None),
        "Initialized": (True, None),
        "ContainersReady": (ready, None if ready else why_not),
        "Ready": (ready, None if ready else why_not),
    }
    if pod.eviction and pod.eviction.is_disruption and pod.stage is Stage.ENDED:
        wanted["DisruptionTarget"] = (True, "TerminationByKubelet")
    before = {each["type"]: each for each in pod.manifest["status"].get("conditions", [])}
    conditions = []
    for name, (holds, reason) in wanted.items():
        condition = {"type": name, "status": str(holds), "reason": reason}
        if before.get(name, {}).get("status") != str(holds):
            condition["lastTransitionTime"] = timestamp()
        conditions.append(condition)
    return conditions


def _container(pod: Pod, container: Json) -> Json:
    runs_on = container["name"] in pod.sidecars and pod.started_at and pod.stage is not Stage.ENDED
    running = bool(runs_on) or pod.stage is Stage.RUNNING
    name, last = container["name"], pod.previous_exit
    state: Json
    if running:
        state = {"running": {"startedAt": pod.started_at}}
    elif pod.stage is Stage.BACKING_OFF:
        state, last = {"waiting": {"reason": "CrashLoopBackOff"}}, pod.exit
    elif pod.exit:
        state = _terminated(pod.exit, name)
    else:
        state = {"waiting": {"reason": pod.annotations.get(WAITING, "ContainerCreating")}}
    status = {
        "name": name,
        "image": container["image"],
        "imageID": "",
        "ready": running,
        "started": running,
        "restartCount": pod.restarts,
        "state": state,
        "lastState": _terminated(last, name) if last else {},
    }
    if pod.started_at:
        status["containerID"] = pod.container_id(name)
    return status


def _init_container(pod: Pod, container: Json) -> Json:
    status = _container(pod, container)
    if container.get("restartPolicy") == "Always" or not pod.started_at:
        return status
    done = _terminated(Exit(0, "Completed", pod.accepted_at, pod.accepted_at), container["name"])
    return status | {
        "ready": True,
        "started": False,
        "restartCount": 0,
        "state": done,
        "lastState": {},
    }


def _terminated(end: Exit, container: str) -> Json:
    return {
        "terminated": {
            "exitCode": end.code,
            "reason": end.reason,
            "message": end.messages.get(container) or None,
            "startedAt": end.started_at or None,
            "finishedAt": end.finished_at,
        }
    }
