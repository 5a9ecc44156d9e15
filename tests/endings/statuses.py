"""Pod statuses that real kubelets wrote, and what another status must have in common with them.

A file has one line for each form that its status was seen in, as an eviction races with the removal
of the pod's containers. `make test-cluster ARGS=--record` adds new forms.
"""

import json
import re
from pathlib import Path

_RECORDED = Path(__file__).with_name("recorded")
_IDS = {"containerID", "imageID", "hostIP", "hostIPs", "podIP", "podIPs", "volumeMounts", "user"}


def names():
    return sorted(path.stem for path in _RECORDED.glob("*.jsonl"))


def recorded(name):
    return list(map(json.loads, (_RECORDED / f"{name}.jsonl").read_text().splitlines()))


def record(name, status):
    with (_RECORDED / f"{name}.jsonl").open("a") as file:
        if _details(status) not in map(_details, recorded(name)):
            print(json.dumps(_without_ids(status)), file=file)


def check(name, status):
    known = list(map(_essence, recorded(name)))
    assert _essence(status) in known, f"{name}: {_essence(status)} is not among {known}"


def _essence(status):
    """What says how the pod is doing. What is left of an evicted pod's containers is by chance."""
    details = _details(status)
    return details | {"containers": None} if _was_evicted(details) else details


def _was_evicted(details):
    return details["reason"] == "Evicted" and details["containers"]


def _details(status):
    disruptions = (
        each["reason"]
        for each in status.get("conditions", [])
        if (each["type"], each["status"]) == ("DisruptionTarget", "True")
    )
    return {
        "phase": status["phase"],
        "reason": status.get("reason"),
        # Amounts differ from run to run.
        "message": re.match(r"\D*", status.get("message", ""))[0],
        "disruption": next(disruptions, None),
        "containers": {
            each["name"]: (_state(each["state"]), _state(each["lastState"]), each["restartCount"])
            for each in status.get("containerStatuses", [])
        },
    }


def _state(state):
    return [(kind, it.get("reason"), it.get("exitCode")) for kind, it in state.items()]


def _without_ids(value):
    if isinstance(value, dict):
        return {key: _without_ids(each) for key, each in value.items() if key not in _IDS}
    return list(map(_without_ids, value)) if isinstance(value, list) else value
