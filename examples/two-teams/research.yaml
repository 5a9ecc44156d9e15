# Two jobs, of three nodes and of one, which fill a cluster of four.
apiVersion: mindxdl.gitee.com/v1
kind: AscendJob
metadata:
  name: pretrain
  labels:
    framework: pytorch
spec:
  runPolicy:
    schedulingPolicy:
      queue: research
  replicaSpecs:
    Master:
      template: &trainer
        spec:
          containers:
            - name: ascend
              image: example.com/trainer:1
              resources:
                limits:
                  huawei.com/Ascend910: 8
    Worker:
      replicas: 2
      template: *trainer
---
apiVersion: mindxdl.gitee.com/v1
kind: AscendJob
metadata:
  name: ablation
  labels:
    framework: pytorch
spec:
  runPolicy:
    schedulingPolicy:
      queue: research
  replicaSpecs:
    Master:
      template: &trainer
        spec:
          containers:
            - name: ascend
              image: example.com/trainer:1
              resources:
                limits:
                  huawei.com/Ascend910: 8
    Worker:
      replicas: 0
      template: *trainer
