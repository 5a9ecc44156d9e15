# Generated from operator/piton/api by `make generate`. Do not edit.
chips:
- huawei.com/Ascend910
- huawei.com/Ascend310P
- huawei.com/Ascend310
- huawei.com/npu
choices:
  fault-scheduling:
  - 'off'
  - grace
  - force
  - external-grace
  - external-force
  npu-310-strategy:
  - chip
  - card
  pod-rescheduling:
  - 'on'
  - 'off'
  process-recover-enable:
  - 'on'
  - pause
  - 'off'
  subHealthyStrategy:
  - ignore
  - graceExit
  - forceExit
  - hotSwitch
  super-pod-affinity:
  - hard
  - soft
keys:
- fault-scheduling
- subHealthyStrategy
- pod-rescheduling
- super-pod-affinity
- npu-310-strategy
- process-recover-enable
- fault-retry-times
leaders:
  mindspore: Scheduler
  pytorch: Master
  tensorflow: Chief
