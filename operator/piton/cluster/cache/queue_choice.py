"""Which Queue a job is in: the one that it names, its namespace's, or the one that it started in.

`ChangeTracker` keeps the answer in `Job.queue` and `Group.queue`, so that all their readers agree.
"""

import math

from piton.api import names
from piton.api.base import Key
from piton.api.times import format_duration
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.records import Group, Job
from piton.cluster.wording import quoted


def queue_for(cache: ClusterCache, gang: Key, named: str) -> str:
    """As in Volcano, `default` counts as no name: its CRD fills that in."""
    is_named = named != names.DEFAULT_QUEUE
    wanted = named if is_named else default_queue(cache, gang)
    started_in = _started_in(cache, gang)
    if started_in in ("", wanted):
        return wanted
    if not is_named and came_by_default(cache, gang, started_in):
        # Only the namespace has changed, and that moves no job that can go on where it started.
        can_move = _must_leave(cache, gang, started_in) and not why_not_open(
            cache, wanted, gang.namespace
        )
        return wanted if can_move else started_in
    return started_in if _why_not_moved(cache, gang, wanted) else wanted


def is_plain(cache: ClusterCache, gang: Key, named: str) -> bool:
    """Whether the job is in the Queue that it names, whatever becomes of any Queue."""
    is_redirected = named == names.DEFAULT_QUEUE != default_queue(cache, gang)
    return not is_redirected and _started_in(cache, gang) in ("", named)


def default_queue(cache: ClusterCache, gang: Key) -> str:
    if namespace := cache.namespaces.named(gang.namespace):
        return namespace.queue
    # A user of the command line may have no right to read Namespaces.
    stored = cache.gangs.get(gang)
    return (stored and stored.status.by_default and stored.status.queue) or names.DEFAULT_QUEUE


def came_by_default(cache: ClusterCache, gang: Key, queue: str) -> bool:
    """Whether the Queue is, or was while the gang was in it, the default of its namespace."""
    stored = cache.gangs.get(gang)
    was = stored and stored.status.by_default and stored.status.queue == queue
    return bool(was) or queue in (names.DEFAULT_QUEUE, default_queue(cache, gang))


def refused_move(cache: ClusterCache, gang: Key, owner: Job | Group) -> str:
    """A warning, if an edit names a Queue that the started job may not move to."""
    wanted = owner.named_queue
    if wanted == names.DEFAULT_QUEUE:
        is_home = came_by_default(cache, gang, owner.queue)
        wanted = owner.queue if is_home else default_queue(cache, gang)
    why = "" if wanted == owner.queue else _why_not_moved(cache, gang, wanted)
    return why and f"{why}, so the job stays in Queue {owner.queue}."


def why_not_open(cache: ClusterCache, queue: str, namespace: str) -> str:
    """Why the Queue takes no job of the namespace. Empty if it does."""
    if not cache.queues.named(queue):
        return f"There is no Queue {quoted(queue)}"
    if barring := cache.queues.barring(queue, namespace):
        return f"Queue {barring.name} does not admit namespace {namespace}"
    return f"Queue {queue} has child Queues" if cache.queues.children(queue) else ""


def _must_leave(cache: ClusterCache, gang: Key, queue: str) -> bool:
    """An external workload's new pods would wait for ever in a Queue that bars them."""
    is_external = (stored := cache.gangs.get(gang)) and stored.status.workload
    is_barred = is_external and cache.queues.barring(queue, gang.namespace)
    return bool(is_barred) or not cache.queues.named(queue)


def _why_not_moved(cache: ClusterCache, gang: Key, queue: str) -> str:
    """Admission is over for a job that runs, so a move must not get round it."""
    if why := why_not_open(cache, queue, gang.namespace):
        return why
    chain = cache.queues.chain(queue)
    if closed := next((each for each in chain if each.state != "Open"), None):
        return f"Queue {closed.name} is {closed.state}"
    held = stored.status.held if (stored := cache.gangs.get(gang)) else None
    most = chain[0].rules.max_time_limit
    if most and held and (held.limit or math.inf) > most:
        return f"Queue {queue} allows a time limit of {format_duration(most)} at most"
    return ""


def _started_in(cache: ClusterCache, gang: Key) -> str:
    """Empty if the gang has not started. The Gang is asked first, as no tenant can edit it."""
    stored = cache.gangs.get(gang)
    if stored and stored.status.queue:
        return stored.status.queue if stored.status.has_run else ""
    # The Gang went with its PodGroup, or MindCluster or an earlier Piton started the job.
    bound = next((pod for pod in cache.pods.of_group(gang).values() if pod.occupies_node), None)
    group = cache.groups.get(gang) if bound or (stored and stored.status.has_run) else None
    charged_to = bound.meta.annotations.get(names.CHARGED_TO) if bound else None
    return charged_to or (group.named_queue if group else "")
