"""Checks of how the cluster is shared: the Queues' settings, and pods that outlived their jobs."""

from collections.abc import Iterator

from piton.api import names, resources
from piton.cluster.cache.queue_choice import why_not_open
from piton.cluster.snapshot.leftovers import Leftover
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count, first_few, quoted
from piton.diagnostics.doctor.findings import Result, ok, unknown, warning
from piton.diagnostics.visible_cluster import WORKLOAD_KINDS, VisibleCluster
from piton.queueing.guarantees import problems_of


def check_queues(visible: VisibleCluster) -> Iterator[Result]:
    if not visible.sees(resources.QUEUE):
        yield unknown("list queues")
        return
    snapshot, sees_nodes = Snapshot(visible.cache, visible.now), visible.sees(resources.NODE)
    queues = visible.cache.queues
    found = [
        warning(f"Queue {queue.name}: {problem.message}", f"kubectl edit queue {queue.name}")
        for queue in sorted(queues, key=lambda each: each.name)
        for problem in (problems_of(snapshot, queue) if sees_nodes else queues.problems_of(queue))
    ]
    groups = (g for g in visible.cache.groups if g.meta.key in snapshot.active and not g.is_check)
    for name in sorted({g.queue for g in groups if not visible.cache.queues.named(g.queue)})[:10]:
        message = (
            f"Jobs hold chips in Queue {quoted(name)}, which is missing. No limit counts them."
        )
        found.append(warning(message, "Create the Queue again."))
    for namespace in sorted(visible.cache.namespaces, key=lambda each: each.meta.name):
        name, written = namespace.meta.name, names.QUEUE_NAME in namespace.meta.annotations
        if written and (why := why_not_open(visible.cache, namespace.queue, name)):
            message = f"{why}, so the jobs of namespace {name} that name no Queue wait."
            found.append(warning(message, f"Correct its annotation {names.QUEUE_NAME}."))
    yield from found or [ok(f"{count(len(visible.cache.queues), 'Queue')}.")]


def check_leftovers(visible: VisibleCluster) -> Iterator[Result]:
    if not visible.sees(*WORKLOAD_KINDS):
        yield unknown("list all pods and jobs")
        return
    leftovers = Snapshot(visible.cache, visible.now).leftovers
    holding = [each for each in leftovers if each.pod.is_live and each.pod.requirements.units]
    if not holding:
        yield ok("No ended job holds chips.")
    if giving_way := [each for each in holding if each.stoppable_at]:
        fate = "They are stopped for a job that needs them, from five minutes after the failure."
        yield _held_by(giving_way, "failed", fate)
    if staying := [each for each in holding if not each.stoppable_at]:
        yield _held_by(staying, "ended", "Piton never stops them.")


def _held_by(leftovers: list[Leftover], state: str, fate: str) -> Result:
    jobs = sorted({each.job for each in leftovers})
    chips = count(sum(each.pod.requirements.units for each in leftovers), "chip")
    message = f"Pods of {state} job {first_few(map(str, jobs))} still hold {chips}. {fate}"
    found = warning(message, "Delete the job once you have read its logs.")
    return found.changed(nodes=tuple(sorted({each.pod.node for each in leftovers})))
