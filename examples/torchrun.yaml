# An ordinary torchrun script on two pods of two chips. It sums a number over all four ranks.
apiVersion: v1
kind: ConfigMap
metadata:
  name: torchrun-code
data:
  train.py: |
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")  # on the chips: import torch_npu, and use "hccl"
    total = torch.tensor(dist.get_rank())
    dist.all_reduce(total)
    print(f"rank {dist.get_rank()} of {dist.get_world_size()}: the ranks add up to {total}")
    dist.destroy_process_group()
---
apiVersion: mindxdl.gitee.com/v1
kind: AscendJob
metadata:
  name: torchrun
  labels:
    framework: pytorch
    fault-scheduling: grace
spec:
  successPolicy: AllWorkers
  runPolicy:
    backoffLimit: 10
  replicaSpecs:
    Master:
      replicas: 1
      template: &trainer
        spec:
          containers:
            - name: ascend
              image: example.com/pytorch:2
              command:
                - sh
                - -c
                - >-
                  exec torchrun
                  --nnodes $((WORLD_SIZE / LOCAL_WORLD_SIZE)) --node-rank $RANK
                  --nproc-per-node $LOCAL_WORLD_SIZE
                  --master-addr $MASTER_ADDR --master-port $MASTER_PORT
                  /code/train.py
              resources:
                limits:
                  huawei.com/Ascend910: 2
              volumeMounts:
                - name: code
                  mountPath: /code
          volumes:
            - name: code
              configMap:
                name: torchrun-code
    Worker:
      replicas: 1
      template: *trainer
