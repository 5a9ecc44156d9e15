"""Labels, annotations and object names that other components rely on."""

from piton.api.base import Key

# Resources
VENDOR_PREFIX = "huawei.com/"
NPU_CORE = "huawei.com/npu-core"

# Job labels
FRAMEWORK = "framework"
FAULT_SCHEDULING = "fault-scheduling"
FAULT_RETRY_TIMES = "fault-retry-times"
SUB_HEALTHY_STRATEGY = "subHealthyStrategy"
POD_RESCHEDULING = "pod-rescheduling"
PROCESS_RECOVER_ENABLE = "process-recover-enable"
TOR_AFFINITY = "tor-affinity"
SUPER_POD_AFFINITY = "super-pod-affinity"
STRATEGY_310 = "npu-310-strategy"
RING_CONTROLLER = "ring-controller.atlas"
APP = "app"
JOB_ID = "jobID"
INFER_SERVICE = "inferserviceid"
SCALING_GROUP = "mind-cluster/group-name"
SCALEOUT_TYPE = "scaleout-type"
SCALING_RULE = "mind-cluster/scaling-rule"
SOFT_SHARE_PREFIX = "huawei.com/scheduler.softShareDev."

# Job annotations
RECOVER_STRATEGY = "recover-strategy"
RECOVER_POLICY_PATH = "huawei.com/recover_policy_path"
WAIT_RESCHEDULE_TIMEOUT = "wait-reschedule-timeout"
OUTSIDE_PLATFORM = "ProcessRecoverStrategy"
SCHEDULE_POLICY = "huawei.com/schedule_policy"
SP_BLOCK = "sp-block"
SP_FIT = "sp-fit"
RA_BLOCK = "ra-block"
AFFINITY_CONFIG = "huawei.com/affinity-config"

# On a job, a PodGroup or a pod, as a label or an annotation
PREEMPTABLE = "volcano.sh/preemptable"
COOLDOWN_TIME = "volcano.sh/cooldown-time"
SLA_WAITING_TIME = "volcano.sh/sla-waiting-time"

# Other controllers' workloads
MIN_AVAILABLE = "huawei.com/schedule_minAvailable"
GROUP_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
QUEUE_NAME = "scheduling.volcano.sh/queue-name"
DEPLOY_NAME = "deploy-name"
VOLCANO_JOB_NAME = "volcano.sh/job-name"
DEPLOYMENT_REVISION = "deployment.kubernetes.io/revision"
AUTOMATIC_GROUP_PREFIX = "podgroup-"

# Apache Slider's keys, as annotations on a job or on one role's template
COMPONENT_INSTANCES = "yarn.component.instances"
YARN_MEMORY = "yarn.memory"
YARN_CORES = "yarn.vcores"
ROLE_PRIORITY = "yarn.role.priority"
PLACEMENT_POLICY = "yarn.component.placement.policy"
SHORT_LIFE = "container.failure.shortlife"
FAILURE_THRESHOLD = "yarn.container.failure.threshold"
WINDOW_DAYS = "yarn.container.failure.window.days"
WINDOW_HOURS = "yarn.container.failure.window.hours"
WINDOW_MINUTES = "yarn.container.failure.window.minutes"
NODE_THRESHOLD = "yarn.node.failure.threshold"

# Pod labels
OPERATOR_NAME = "training.kubeflow.org/operator-name"
JOB_NAME = "training.kubeflow.org/job-name"
REPLICA_TYPE = "training.kubeflow.org/replica-type"
REPLICA_INDEX = "training.kubeflow.org/replica-index"
JOB_ROLE = "training.kubeflow.org/job-role"
VNPU_LEVEL = "vnpu-level"
VNPU_DVPP = "vnpu-dvpp"
FAULT_TYPE = "fault-type"
VERSION = "version"

# Pod annotations
GROUP_NAME = "scheduling.k8s.io/group-name"
VOLCANO_GROUP_NAME = "scheduling.volcano.sh/group-name"
TASK_SPEC = "volcano.sh/task-spec"
RANK_INDEX = "hccl/rankIndex"
ASCEND_REAL = "huawei.com/AscendReal"
DEVICE_CONFIGURATION = "ascend.kubectl.kubernetes.io/ascend-910-configuration"
DISTRIBUTED_JOB = "distributed-job"
PREDICATE_TIME = "predicate-time"
CONSUMED_MARK = str(2**64 - 1)
SKIP_PLUGIN = "huawei.com/skip-ascend-plugin"
HARDWARE_TYPE = "mind-cluster/hardware-type"
SUPER_POD_RANK = "super-pod-rank"
SUPER_POD_NUMBER = "super-pod-id"
IS_SHARED_TOR = "isSharedTor"
IS_HEALTHY = "isHealthy"
SHARED_TOR_IP = "sharedTorIp"
NETWORK_ANNOTATIONS = (SUPER_POD_RANK, SUPER_POD_NUMBER, IS_SHARED_TOR, IS_HEALTHY, SHARED_TOR_IP)
POD_STATUS = "huawei.com/pod-status"
RESCHEDULE_IN_PLACE = "reschedule-in-place"

# Pod annotations of a hot switch
IN_HOT_SWITCH = "inHotSwitchFlow"
OPERATOR_REQUEST = "needOperatorOpe"
SCHEDULER_REQUEST = "needVolcanoOpe"
POD_TYPE = "podType"
BACKUP_SOURCE = "backupSourcePodName"
BACKUP_NAME = "backupNewPodName"

# Node labels and annotations
ACCELERATOR_TYPE = "accelerator-type"
CHIP_NAME = "node.kubernetes.io/npu.chip.name"
SERVER_TYPE = "servertype"
TOPO_TREE = "huawei.com/topotree"
BASE_DEVICE_INFOS = "baseDeviceInfos"
NODE_HEALTHY_STATUS = "NodeHealthyStatus"
SUPER_POD_ID = "superPodID"
SERVER_INDEX = "serverIndex"

# Piton's own annotations
ATTEMPT = "piton.sh/attempt"
REVISION = "piton.sh/revision"
TERMS = "piton.sh/terms"
MEMBERS = "piton.sh/members"
SIGNALLED = "piton.sh/signalled"
SPARE_NODES = "piton.sh/spare-nodes"
ELASTIC = "piton.sh/elastic"
SIZE = "piton.sh/size"
TABLE_VERSION = "piton.sh/table-version"
TABLE_OF = "piton.sh/table-of"
LAST_CHECKPOINT = "piton.sh/last-checkpoint"
SCHEDULER = "piton.sh/scheduler"
AUTOMATIC = "piton.sh/automatic"
QUARANTINE = "piton.sh/quarantine"
FAULT_HISTORY = "piton.sh/fault-history"

# Piton's annotations on a Queue
QUEUE_POLICY = "piton.sh/policy"
QUEUE_PRIORITY = "piton.sh/priority"
SHARE_WEIGHT = "piton.sh/share-weight"
INSTANCES = "piton.sh/instances"
MAX_INSTANCES = "piton.sh/max-instances"
MAX_PROCESSES = "piton.sh/max-processes"
MAX_ALLOTMENT = "piton.sh/max-allotment"
BORROWING_LIMIT = "piton.sh/borrowing-limit"

# Objects
VOLCANO_SCHEDULER = "volcano"
FIELD_MANAGER = "piton"
MAIN_CONTAINER = "ascend"
LEADER_PORT_NAME = "ascendjob-port"
DEFAULT_QUEUE = "default"
DEVICE_INFO_NAMESPACE = "kube-system"
DEVICE_INFO_PREFIX = "mindx-dl-deviceinfo-"
MINDX_NAMESPACE = "mindx-dl"
NODE_INFO_PREFIX = "mindx-dl-nodeinfo-"
CLUSTERD_SERVICE = "clusterd-grpc-svc"
RANK_TABLE_PREFIX = "rings-config-"
RANK_TABLE_KEY = "hccl.json"
PACKED_TABLE_KEY = "hccl.json.gz"
RANK_TABLE_VOLUME = "ranktable"
SCALING_RULE_KEY = "elastic_scaling.json"
SWITCH_MAP = Key("kube-system", "basic-tor-node-cm")
SWITCH_SHARING = Key("volcano-system", "tor-share-cm")
RESET_CONFIG_PREFIX = "reset-config-"
RESCHEDULE_REASONS = Key(MINDX_NAMESPACE, "job-reschedule-reason")
FAULT_SUMMARY = Key("volcano-system", "vcjob-fault-npu-cm")
