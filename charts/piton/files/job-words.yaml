# Generated from operator/piton/api by `make generate`. Do not edit.
chips:
- huawei.com/Ascend910
- huawei.com/Ascend310P
- huawei.com/Ascend310
choices:
  fault-scheduling:
  - 'off'
  - grace
  - force
  - external-grace
  - external-force
  subHealthyStrategy:
  - ignore
  - graceExit
  - forceExit
  - hotSwitch
keys:
- fault-scheduling
- subHealthyStrategy
- fault-retry-times
- pod-rescheduling
leaders:
  mindspore: Scheduler
  pytorch: Master
  tensorflow: Chief
