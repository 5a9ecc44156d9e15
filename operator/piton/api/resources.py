"""The kinds of object that Piton reads or writes, and where the API server keeps them."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Resource:
    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def root(self) -> str:
        return f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"

    @property
    def crd_name(self) -> str:
        return f"{self.plural}.{self.group}"

    def path(self, namespace: str = "", name: str = "") -> str:
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{self.root}{scope}/{self.plural}" + (f"/{name}" if name else "")


POD = Resource("", "v1", "Pod", "pods")
NODE = Resource("", "v1", "Node", "nodes", namespaced=False)
NAMESPACE = Resource("", "v1", "Namespace", "namespaces", namespaced=False)
SERVICE = Resource("", "v1", "Service", "services")
CONFIG_MAP = Resource("", "v1", "ConfigMap", "configmaps")
RESOURCE_QUOTA = Resource("", "v1", "ResourceQuota", "resourcequotas")
EVENT = Resource("", "v1", "Event", "events")
SERVICE_ACCOUNT = Resource("", "v1", "ServiceAccount", "serviceaccounts")
LEASE = Resource("coordination.k8s.io", "v1", "Lease", "leases")
PRIORITY_CLASS = Resource(
    "scheduling.k8s.io", "v1", "PriorityClass", "priorityclasses", namespaced=False
)
DISRUPTION_BUDGET = Resource("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets")
REPLICA_SET = Resource("apps", "v1", "ReplicaSet", "replicasets")
STATEFUL_SET = Resource("apps", "v1", "StatefulSet", "statefulsets")
BATCH_JOB = Resource("batch", "v1", "Job", "jobs")
VOLUME_CLAIM = Resource("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims")
VOLUME = Resource("", "v1", "PersistentVolume", "persistentvolumes", namespaced=False)
STORAGE_CLASS = Resource("storage.k8s.io", "v1", "StorageClass", "storageclasses", namespaced=False)
CSI_NODE = Resource("storage.k8s.io", "v1", "CSINode", "csinodes", namespaced=False)
ASCEND_JOB = Resource("mindxdl.gitee.com", "v1", "AscendJob", "ascendjobs")
POD_GROUP = Resource("scheduling.volcano.sh", "v1beta1", "PodGroup", "podgroups")
QUEUE = Resource("scheduling.volcano.sh", "v1beta1", "Queue", "queues", namespaced=False)
HYPER_NODE = Resource("topology.volcano.sh", "v1alpha1", "HyperNode", "hypernodes", False)
GANG = Resource("piton.sh", "v1alpha1", "Gang", "gangs")
JOB_RECORD = Resource("piton.sh", "v1alpha1", "JobRecord", "jobrecords")
DAILY_USAGE = Resource("piton.sh", "v1alpha1", "DailyUsage", "dailyusages", namespaced=False)
DEFINITION = Resource(
    "apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", False
)
# A file, not an API resource. Its kind completes "Could not ... <kind> <job>".
TABLE_FILE = Resource("", "", "the rank table file of", "")

OURS = (GANG, JOB_RECORD, DAILY_USAGE)
WATCHED = (
    NODE,
    NAMESPACE,
    PRIORITY_CLASS,
    CONFIG_MAP,
    SERVICE,
    RESOURCE_QUOTA,
    STORAGE_CLASS,
    CSI_NODE,
    VOLUME,
    VOLUME_CLAIM,
    REPLICA_SET,
    STATEFUL_SET,
    BATCH_JOB,
    HYPER_NODE,
    DISRUPTION_BUDGET,
    POD,
    QUEUE,
    POD_GROUP,
    GANG,
    ASCEND_JOB,
)
OPTIONAL = (BATCH_JOB, HYPER_NODE)
"""Few jobs need these, and a role that was written for an earlier release lacks them."""
_BY_PATH = {resource.path(): resource for resource in WATCHED}


def watched_at(path: str) -> Resource | None:
    """The watched resource at a URL path, which may begin with the API server's own prefix."""
    return next((resource for each, resource in _BY_PATH.items() if path.endswith(each)), None)
