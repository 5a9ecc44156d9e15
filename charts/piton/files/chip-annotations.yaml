# Generated from operator/piton/api by `make generate`. Do not edit.
keys:
- huawei.com/Ascend910
- huawei.com/Ascend310P
- huawei.com/Ascend310
- huawei.com/npu
- huawei.com/npu-core
- huawei.com/AscendReal
- huawei.com/kltDev
- predicate-time
- ascend.kubectl.kubernetes.io/ascend-910-configuration
- ascend.kubectl.kubernetes.io/ascend-npu-configuration
- huawei.com/scheduler.softShareDev.aicoreQuota
- huawei.com/scheduler.softShareDev.hbmQuota
- huawei.com/scheduler.softShareDev.policy
