"""Everything that Piton knows about the cluster. Decisions read it; `Intake` writes it."""

from piton.api import names
from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.api.settings import Settings
from piton.model.actions import Plan, Refusal, Stamp
from piton.model.clusterd import ClusterD, Relayed
from piton.model.fabric import Fabric
from piton.model.health import Health, assess, filtered, with_quarantine
from piton.model.liveness import Liveness
from piton.model.node import Node
from piton.model.pods import Pods
from piton.model.records import (
    Document,
    Gang,
    Group,
    Job,
    Namespace,
    PriorityClass,
    Queue,
    Service,
    Table,
)
from piton.model.reports import Report
from piton.model.storage import Storage
from piton.model.store import Store


class View:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.nodes: Store[Node] = Store()
        self.reports: Store[Report] = Store()
        self.clusterd = ClusterD()
        self.liveness = Liveness(settings.node_lost_seconds)
        self.pods = Pods()
        self.jobs: Store[Job] = Store()
        self.groups: Store[Group] = Store()
        self.gangs: Store[Gang] = Store()
        self.queues: Store[Queue] = Store()
        self.services: Store[Service] = Store()
        self.tables: Store[Table] = Store()
        self.documents: Store[Document] = Store()
        self.scaling_rules: Store[Document] = Store()
        self.fabrics: Store[Fabric] = Store()
        self.table_files: dict[Key, Stamp] = {}
        """By job: what we last wrote."""
        self.priority_classes: Store[PriorityClass] = Store()
        self.namespaces: Store[Namespace] = Store()
        self.storage = Storage()
        self.in_flight: dict[Key, Plan] = {}
        """Gang plans that are being carried out."""
        self.refusals: dict[Key, Refusal] = {}
        """Why the last plan of a job, or of a gang, stopped."""

    def health(self, node: Node, now: float) -> Health:
        (plugin, noded), stale = self.reports_of(node.name), self.settings.health_stale_seconds
        health = assess(node, plugin, noded, now, stale)
        if relayed := self.relayed(node.name, now):
            theirs = assess(node, relayed.plugin, relayed.noded, now, stale)
            if plugin and relayed.plugin:
                behind = relayed.plugin.meta.resource_version < plugin.meta.resource_version
                theirs = filtered(health, theirs, behind=behind)
            health = theirs
        return with_quarantine(health, node) if self.quarantines(now) else health

    def quarantines(self, now: float) -> bool:
        """ClusterD isolates chips by itself, and two judges would confuse everyone."""
        return self.settings.quarantine_faults > 0 and not self.clusterd.alive(now)

    def relayed(self, node: str, now: float) -> Relayed | None:
        """ClusterD's word on the node, if that is to be used."""
        if self.settings.use_cluster_info_manager == "false":
            return None
        if self.settings.use_cluster_info_manager == "true":
            return self.clusterd.relayed(node)
        relayed = self.clusterd.relayed(node) if self.clusterd.alive(now) else None
        return relayed if relayed and relayed.plugin else None

    def reports_of(self, node: str) -> tuple[Report | None, Report | None]:
        """The device plugin's and NodeD's."""
        return (
            self.reports.get(Key(names.DEVICE_INFO_NAMESPACE, names.DEVICE_INFO_PREFIX + node)),
            self.reports.get(Key(names.MINDX_NAMESPACE, names.NODE_INFO_PREFIX + node)),
        )

    def gang_status(self, group: Key) -> GangStatus | None:
        """The Gang as stored, or as it is about to be."""
        plan, gang = self.in_flight.get(group), self.gangs.get(group)
        if plan and plan.gang:
            return plan.gang
        return gang.status if gang else None

    def table_of(self, job: Key) -> Table | None:
        return self.tables.get(table_key(job))


def table_key(job: Key) -> Key:
    return Key(job.namespace, names.RANK_TABLE_PREFIX + job.name)
