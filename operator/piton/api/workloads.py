"""The parts of ReplicaSets, StatefulSets and disruption budgets that scheduling depends on."""

from piton.api.base import Wire
from piton.api.core import LabelSelector


class SetSpec(Wire):
    replicas: int = 1
    pod_management_policy: str = ""


class BudgetSpec(Wire):
    selector: LabelSelector | None = None


class BudgetStatus(Wire):
    disruptions_allowed: int = 0
