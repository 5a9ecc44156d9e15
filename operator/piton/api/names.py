"""Labels, annotations and object names that other components rely on."""

# Resources
VENDOR_PREFIX = "huawei.com/"
ASCEND_910 = "huawei.com/Ascend910"
CHIP_PREFIX = "Ascend910-"

# Job labels
FRAMEWORK = "framework"
FAULT_SCHEDULING = "fault-scheduling"
FAULT_RETRY_TIMES = "fault-retry-times"
SUB_HEALTHY_STRATEGY = "subHealthyStrategy"
POD_RESCHEDULING = "pod-rescheduling"
PROCESS_RECOVER_ENABLE = "process-recover-enable"
TOR_AFFINITY = "tor-affinity"
SCALEOUT_TYPE = "scaleout-type"
SCALING_RULE = "mind-cluster/scaling-rule"
SOFT_SHARE_PREFIX = "huawei.com/scheduler.softShareDev."

# Job annotations
RECOVER_STRATEGY = "recover-strategy"
RECOVER_POLICY_PATH = "huawei.com/recover_policy_path"
SCHEDULE_POLICY = "huawei.com/schedule_policy"
SP_BLOCK = "sp-block"
RA_BLOCK = "ra-block"
AFFINITY_CONFIG = "huawei.com/affinity-config"

# Pod labels
OPERATOR_NAME = "training.kubeflow.org/operator-name"
JOB_NAME = "training.kubeflow.org/job-name"
REPLICA_TYPE = "training.kubeflow.org/replica-type"
REPLICA_INDEX = "training.kubeflow.org/replica-index"
JOB_ROLE = "training.kubeflow.org/job-role"
FAULT_TYPE = "fault-type"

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

# Node labels and annotations
ACCELERATOR_TYPE = "accelerator-type"
CHIP_NAME = "node.kubernetes.io/npu.chip.name"
BASE_DEVICE_INFOS = "baseDeviceInfos"
NODE_HEALTHY_STATUS = "NodeHealthyStatus"
SUPER_POD_ID = "superPodID"
SERVER_INDEX = "serverIndex"

# Piton's own annotations
ATTEMPT = "piton.sh/attempt"
REVISION = "piton.sh/revision"
TERMS = "piton.sh/terms"
MEMBERS = "piton.sh/members"

# Objects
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
