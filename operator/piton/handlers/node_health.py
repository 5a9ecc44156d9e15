"""The handlers of Nodes, and of the ConfigMaps in which their health is reported.

See `on_node` and `on_report` in `cluster/cache/changes.py` for who is woken.
"""

from piton.controllers.reflector import Reflector, WatchEvent


def node_changed(reflector: Reflector, event: WatchEvent) -> None:
    """The gangs on the node and the waiting gangs are then reconciled. If the node stays NotReady,
    `cluster/health/liveness.py` declares it lost and `recovery/` restarts its gangs."""
    reflector.record(event)


def config_map_changed(reflector: Reflector, event: WatchEvent) -> None:
    """A report of the device plugin, NodeD or ClusterD is then judged in `cluster/health/`, and
    `recovery/triage.py` chooses what each gang on the node does about a fault. Other ConfigMaps
    arrive here too, tenants' without their content (`cluster/cache/unread.py`). A device plugin's
    report that only repeats the last one goes straight to `Reflector.record_repeat`."""
    reflector.record(event)
