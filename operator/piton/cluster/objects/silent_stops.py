"""Stops that only an Event reveals: if the stopped process exits 0, its pod looks Succeeded."""

from typing import NamedTuple

from piton.api import core
from piton.api.base import Json
from piton.cluster.objects import pod_status
from piton.cluster.objects.pod_status import EVICTED, MESSAGE_LENGTH, Ending, Outcome

_KILLING = "Killing"


class SilentStop(NamedTuple):
    """The reason and field path of the Event that would reveal a stop."""

    reason: str
    field_path: str = ""


def possible_stops(spec: core.PodSpec, raw: Json) -> tuple[SilentStop, ...]:
    """A pod can be stopped for its own storage limit, or a failed probe that no restart follows."""
    containers, volumes = (*spec.containers, *spec.init_containers), raw.get("volumes") or ()
    limits_container = any("ephemeral-storage" in each.resources.limits for each in containers)
    limits_volume = any("sizeLimit" in (each.get("emptyDir") or ()) for each in volumes)
    stops = [SilentStop(EVICTED)] if limits_container or limits_volume else []
    probed = {c["name"] for c in raw["containers"] if "livenessProbe" in c or "startupProbe" in c}
    if probed and spec.restart_policy == "Never":
        killable = (each.name for each in pod_status.main_containers(spec) if each.name in probed)
        stops += (SilentStop(_KILLING, f"spec.containers{{{name}}}") for name in killable)
    return tuple(stops)


def ending_from_event(event: Json, stops: tuple[SilentStop, ...]) -> Ending | None:
    reason, message = event.get("reason", ""), event.get("message", "")[:MESSAGE_LENGTH]
    if SilentStop(reason, event["involvedObject"].get("fieldPath", "")) not in stops:
        return None
    if reason == _KILLING:
        # A kubelet sends Killing only for a container that still runs, and need not say why.
        message = f"{message}, as for a failed liveness or startup probe"
    ending = Ending(Outcome.CRASHED, reason, message, exit_code=0)
    evicted_by_node = reason == EVICTED and not ending.over_storage_limit
    return ending._replace(outcome=Outcome.DISRUPTED) if evicted_by_node else ending
