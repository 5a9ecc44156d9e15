"""AscendJob, field for field as MindCluster serves it, plus `runPolicy.suspend` and columns.

Enumerated fields are plain strings, as in MindCluster's schema, so the API server accepts a wrong
value and Piton explains it in the job's conditions.
"""

from pydantic import Field

from piton.api.base import Int32, Int64, Json, Time, Wire
from piton.api.quantity import Amount, Quantity

MOST_REPLICAS = 20_000


class SchedulingPolicy(Wire):
    min_available: Int32 | None = None
    """Pods that must start together. Default: all of them."""
    queue: str = ""
    """The Queue to run in. Default: its namespace's, or else default."""
    priority_class: str = ""
    """The PriorityClass that orders this job among waiting jobs."""
    min_resources: dict[str, Quantity] | None = None
    """The PodGroup's minResources. Default: the requests of minAvailable pods."""


class RunPolicy(Wire):
    clean_pod_policy: str = "None"
    """Pods to delete when the job ends: None, Running or All."""
    ttl_seconds_after_finished: Int32 | None = None
    """Delete the job this long after it ends. Default: keep it."""
    active_deadline_seconds: Int64 | None = None
    """Fail the job this long after status.startTime."""
    backoff_limit: Int32 | None = None
    """Restarts allowed, for software and hardware together. 0 or less is unlimited."""
    suspend: bool = False
    """Stop the pods and give up the chips until this is false again."""
    scheduling_policy: SchedulingPolicy = SchedulingPolicy()


class ReplicaSpec(Wire):
    replicas: Int32 = 1
    """Pods of this role. Default: 1."""
    restart_policy: str = ""
    """Never (the default), OnFailure, Always or ExitCode."""
    template: Json = Field(default_factory=dict)
    """A pod template whose main container is named ascend."""


class AscendJobSpec(Wire):
    replica_specs: dict[str, ReplicaSpec]
    """Roles by name: Worker, and Master (pytorch), Scheduler (mindspore) or Chief (tensorflow)."""
    scheduler_name: str = ""
    """The scheduler of pods whose template names none."""
    success_policy: str = ""
    """AllWorkers: every pod must succeed. Empty: every pod that could be created."""
    run_policy: RunPolicy = RunPolicy()


class JobCondition(Wire):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_update_time: Time | None = None
    last_transition_time: Time | None = None


class ReplicaStatus(Wire):
    active: Int32 | None = None
    succeeded: Int32 | None = None
    failed: Int32 | None = None
    label_selector: Json | None = None


class AscendJobStatus(Wire):
    conditions: tuple[JobCondition, ...] = ()
    """The last condition is the job's state."""
    replica_statuses: dict[str, ReplicaStatus] = Field(default_factory=dict)
    start_time: Time | None = None
    completion_time: Time | None = None
    last_reconcile_time: Time | None = None
    reason: str | None = None
    """The reason of the condition that says most about the job's state."""
    queue: str | None = None
    chips: Amount | None = None
    """The chips, or vNPUs, of all its pods. For an elastic job, at its present size."""
    restarts: Int32 | None = None
    """How often the job or some of its pods were restarted, for any cause."""


class AscendJob(Wire):
    """A distributed job on Ascend NPUs."""

    spec: AscendJobSpec
    status: AscendJobStatus = AscendJobStatus()
