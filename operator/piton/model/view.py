"""Everything that Piton knows about the cluster. Decisions read it; `Intake` writes it."""

from piton.api import names
from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.api.settings import Settings
from piton.model.actions import Plan, Refusal
from piton.model.health import Health, assess
from piton.model.liveness import Liveness
from piton.model.node import Node
from piton.model.pods import Pods
from piton.model.records import Gang, Group, Job, Namespace, PriorityClass, Queue, Service, Table
from piton.model.reports import Report
from piton.model.store import Store


class View:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.nodes: Store[Node] = Store()
        self.reports: Store[Report] = Store()
        self.liveness = Liveness(settings.node_lost_seconds)
        self.pods = Pods()
        self.jobs: Store[Job] = Store()
        self.groups: Store[Group] = Store()
        self.gangs: Store[Gang] = Store()
        self.queues: Store[Queue] = Store()
        self.services: Store[Service] = Store()
        self.tables: Store[Table] = Store()
        self.priority_classes: Store[PriorityClass] = Store()
        self.namespaces: Store[Namespace] = Store()
        self.in_flight: dict[Key, Plan] = {}
        """Gang plans that are being carried out."""
        self.refusals: dict[Key, Refusal] = {}
        """Why the last plan of a job, or of a gang, stopped."""

    def health(self, node: Node, now: float) -> Health:
        plugin, noded = self.reports_of(node.name)
        return assess(node, plugin, noded, now, self.settings.health_stale_seconds)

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
