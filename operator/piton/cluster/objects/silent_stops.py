"""Stops that only an Event tells of: if the process then exits 0, its pod is plain Succeeded."""

from typing import NamedTuple

from piton.api import core
from piton.api.base import Json
from piton.cluster.objects.pod_status import (
    EVICTED,
    MESSAGE_LENGTH,
    Ending,
    Outcome,
    main_containers,
)

_KILLING = "Killing"


class SilentStop(NamedTuple):
    """How to know its Event."""

    reason: str
    field_path: str = ""


def possible_stops(spec: core.PodSpec, raw: Json) -> tuple[SilentStop, ...]:
    """For a storage limit of its own, or a failed probe that no restart follows."""
    containers = (*spec.containers, *spec.init_containers)
    limited = any("ephemeral-storage" in each.resources.limits for each in containers) or any(
        "sizeLimit" in (volume.get("emptyDir") or ()) for volume in raw.get("volumes") or ()
    )
    probed = {c["name"] for c in raw["containers"] if "livenessProbe" in c or "startupProbe" in c}
    killable = main_containers(spec) if probed and spec.restart_policy == "Never" else ()
    return (
        *([SilentStop(EVICTED)] if limited else ()),
        *(
            SilentStop(_KILLING, f"spec.containers{{{c.name}}}")
            for c in killable
            if c.name in probed
        ),
    )


def told_by(event: Json, stops: tuple[SilentStop, ...]) -> Ending | None:
    reason, message = event.get("reason", ""), event.get("message", "")[:MESSAGE_LENGTH]
    if SilentStop(reason, event["involvedObject"].get("fieldPath", "")) not in stops:
        return None
    if reason == _KILLING:
        # A kubelet says this only of a container that still runs, and need not say why.
        message = f"{message}, as for a failed liveness or startup probe"
    ending = Ending(Outcome.CRASHED, reason, message, exit_code=0)
    is_the_nodes = reason == EVICTED and not ending.over_storage_limit
    return ending._replace(outcome=Outcome.DISRUPTED) if is_the_nodes else ending
