"""What the model takes as given. Each field is a flag of the command."""

from dataclasses import dataclass, field

HOUR, DAY = 3600, 24 * 3600


def _flag(default, meaning, *, least=0, most=float("inf")):
    return field(default=default, metadata={"help": meaning, "range": (least, most)})


def _share(default, meaning):
    return _flag(default, meaning, most=1)


@dataclass(frozen=True)
class Assumptions:
    days: float = _flag(30.0, "of wall-clock time", least=0.01)
    job_nodes: int = _flag(64, "that the job runs on, with one pod each", least=3)
    spare_nodes: int = _flag(4, "beside those")
    incident_hours: float = _flag(3.1, "of training between new incidents, on average", least=0.1)
    recurrence_seconds: int = _flag(1800, "until a bad node strikes again, on average", least=1)
    repair_hours: float = _flag(24.0, "until a node that is faulty, slow or out comes back")
    not_ready_seconds: int = _flag(45, "until Kubernetes notices a lost node", most=59)
    reboot_seconds: int = _flag(900, "until a lost node comes back", least=60)
    crash_seconds: int = _flag(0, "from an error until a process exits")
    first_on_its_node: float = _share(0.5, "share of crashes in which the guilty pod ends first")
    hang_code: float = _share(0.0, "share of hangs in which waiting chips report 200001002")
    timeout_seconds: int = _flag(1836, "until HCCL, or a watchdog, ends a hang", least=1)
    person_after: int = _flag(3, "incidents of one node, after which a person looks", least=1)
    person_seconds: int = _flag(510, "of downtime until that person has found it")
    check_seconds: int = _flag(120, "for one round of the pair check", least=1)
    hung_check_seconds: int = _flag(120, "until a check fails on a node that hangs", least=1)
    check_finds: float = _share(0.7, "share of silent bad nodes that fail the pair check")
    step_seconds: int = _flag(20, "between two lines of progress", least=1)
    checkpoint_seconds: int = _flag(1800, "of steps between checkpoints", least=1)
    pause_seconds: int = _flag(30, "that a checkpoint pauses for")
    start_up_seconds: int = _flag(210, "from the start of the processes to the first step")
    mindcluster_seconds: float = _flag(114.0, "until MindCluster's pods run again")
    rebind_seconds: float = _flag(18.5, "from a fault until Piton has bound the pods again")
    stop_seconds: float = _flag(10.0, "for a kubelet to stop a pod, under Piton")
    start_seconds: float = _flag(10.0, "for a kubelet to start a pod, under Piton")

    @property
    def piton_seconds(self):
        return self.rebind_seconds + self.stop_seconds + self.start_seconds

    @property
    def node_names(self):
        return [f"n{number:02}" for number in range(self.job_nodes + self.spare_nodes)]
