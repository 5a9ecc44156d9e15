"""What would let a waiting job start, in steps that a program can follow too."""

from enum import StrEnum

from piton.api.base import Wire
from piton.api.quantity import format_quantity
from piton.cluster.objects.queue import Queue


class Act(StrEnum):
    """The kinds of step, from the most preferred to the least."""

    UNCORDON = "uncordon"
    RELEASE = "release"
    TOLERATE = "tolerate"
    RAISE_CAP = "raiseCapability"
    REPAIR = "repair"
    LOWER_GUARANTEE = "lowerGuarantee"
    END_CHECK = "waitForCheck"
    END_POD = "waitForPod"
    END_JOB = "waitForJob"
    EDIT_JOB = "editJob"


class Step(Wire):
    action: Act
    target: str
    """A node, a taint, a resource, a Queue, a pod or a job."""
    message: str


class Change(Wire):
    steps: tuple[Step, ...]
    then_waits: bool = False
    """After this change the job could start, but must still wait for room."""


def describe_raise(queue: Queue, resource: str, amount: int) -> str:
    old, new = map(format_quantity, (queue.spec.capability[resource], amount))
    return f"Raise {resource} in spec.capability of Queue {queue.name} from {old} to {new}."
