"""What would let a waiting job start, in steps that a program can follow too."""

from enum import StrEnum

from piton.api.base import Wire


class Act(StrEnum):
    """The kinds of step, from the most preferred to the least."""

    UNCORDON = "uncordon"
    RELEASE = "release"
    TOLERATE = "tolerate"
    RAISE_CAP = "raiseCapability"
    REPAIR = "repair"
    END_POD = "waitForPod"
    END_JOB = "waitForJob"
    EDIT_JOB = "editJob"


class Step(Wire):
    action: Act
    target: str
    """A node, a taint, a resource, a pod or a job."""
    message: str


class Change(Wire):
    steps: tuple[Step, ...]
    then_waits: bool = False
    """After this change the job could start, but must still wait for room."""
