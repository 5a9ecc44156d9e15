"""Looks for others that make the same pods or give out the same chips."""

from collections.abc import Iterator

from piton.api import resources
from piton.api.reasons import Reason
from piton.cluster.snapshot.reservations import job_name
from piton.cluster.wording import first_few
from piton.diagnostics.doctor.findings import Result, ok, problem, unknown, warning
from piton.diagnostics.visible_cluster import VisibleCluster

_REPLACED = {
    "ascend-operator-manager": "makes pods for AscendJobs too",
    "volcano-scheduler": "gives out the same chips",
}


def check_other_schedulers(
    visible: VisibleCluster, *, standing_by: bool = False
) -> Iterator[Result]:
    found = [*_replaced_components(visible, standing_by=standing_by), *_other_placers(visible)]
    if found:
        yield from found
    elif visible.sees(resources.POD):
        yield ok("No other gives out Piton's chips.")
    else:
        yield unknown("list pods in all namespaces")


def _replaced_components(visible: VisibleCluster, *, standing_by: bool) -> Iterator[Result]:
    # During a migration they are meant to run until all else is in order.
    settings, finding = visible.cache.settings, warning if standing_by else problem
    beside_volcano = not settings.replaces_volcano and settings.node_selector
    for name, harm in _REPLACED.items():
        pods = (
            pod for pod in visible.cache.pods if pod.is_live and pod.name.startswith(f"{name}-")
        )
        pod = next((each for each in pods if not each.group), None)
        if pod and not (beside_volcano and name.startswith("volcano")):
            scale = f"kubectl scale -n {pod.meta.namespace} deployment/{name} --replicas=0"
            yield finding(f"Pod {pod.meta.key} runs, and {harm}.", scale)


def _other_placers(visible: VisibleCluster) -> Iterator[Result]:
    cache, fix = visible.cache, "Stop that scheduler, or give each its own name and its own nodes."
    warned = (
        gang.meta.key
        for gang in cache.gangs
        if not gang.status.is_over
        and any(each.reason == Reason.COMPETING_SCHEDULER for each in gang.status.warnings)
    )
    if jobs := sorted(job_name(cache, key) for key in warned):
        yield warning(f"Another has written the PodGroup status of {first_few(jobs)}.", fix)
    ours = {node.name for node in cache.our_nodes()}
    placed = (pod for pod in cache.pods if pod.occupies_node and pod.requirements.units)
    if foreign := [
        p for p in placed if p.node in ours and p.scheduler != cache.settings.scheduler_name
    ]:
        pods = first_few(sorted(f"{pod.meta.key} ({pod.scheduler})" for pod in foreign))
        yield warning(f"Pods of another scheduler have chips on Piton's nodes: {pods}.", fix)
