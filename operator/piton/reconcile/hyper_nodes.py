"""Warnings on the HyperNodes that are left out of the tree."""

from piton.api.base import Key
from piton.api.gang import Notice
from piton.api.reasons import Reason
from piton.api.resources import HYPER_NODE
from piton.cluster.actions import Create
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.status.events import event


def hyper_node_warnings(cache: ClusterCache, now: float) -> dict[tuple[str, str], Create]:
    """By the HyperNode's UID and its problem."""
    events = {}
    for name, problem in cache.hyper_tree.problems.items() if len(cache.hyper_nodes) else ():
        if found := cache.hyper_nodes.get(Key("", name)):
            message = f"{problem}. Until it is corrected, no job is placed by this HyperNode."
            notice = Notice(reason=Reason.SETTING_IGNORED, message=message)
            warning = event(HYPER_NODE, found.meta, "Warning", notice, occasion=(), now=now)
            events[found.meta.uid, problem] = warning
    return events
