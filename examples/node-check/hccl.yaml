# This has not been run on Ascend hardware. Try it on two good nodes before you rely on it.
# A node check over HCCL, with one process on each chip of the pair. Apply it in place of gloo.yaml.
# The image needs torch_npu, with CANN's variables set.
# Set nodeCheckTemplate to piton-checks/node-check, and let no user write to that namespace.
# Piton adds the chips, the node and the restart policy.
apiVersion: v1
kind: Namespace
metadata:
  name: piton-checks
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: node-check
  namespace: piton-checks
data:
  pod.yaml: |
    metadata:
      labels:
        app: node-check
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 5
      containers:
        - name: ascend
          image: example.com/pytorch-npu:2
          terminationMessagePolicy: FallbackToLogsOnError
          command:
            - sh
            - -c
            - >-
              exec torchrun
              --nnodes 2 --node-rank $RANK --nproc-per-node $LOCAL_WORLD_SIZE
              --master-addr $MASTER_ADDR --master-port $MASTER_PORT
              --no-python python -u -c "$CHECK"
          env:
            # Well within nodeCheckSeconds, so that a stuck collective ends with HCCL's own error.
            - name: HCCL_EXEC_TIMEOUT
              value: "120"
            - name: CHECK
              value: |
                import json, os, sys, time
                from pathlib import Path

                import torch
                import torch.distributed as dist
                import torch_npu

                SIZE, ROUNDS = 2048, 20
                LOCAL_RANK = int(os.environ["LOCAL_RANK"])
                torch.npu.set_device(LOCAL_RANK)
                CHIP = torch.device("npu", LOCAL_RANK)
                dist.init_process_group("hccl")
                RANK, RANKS = dist.get_rank(), dist.get_world_size()

                # With only -1, 0 and 1, every right answer is exact in half precision.
                generator = torch.Generator().manual_seed(0)
                left, right = torch.randint(-1, 2, (2, SIZE, SIZE), generator=generator).float()
                want = (left @ right).to(CHIP)
                left, right = left.half().to(CHIP), right.half().to(CHIP)


                def verify(what, got, wanted):
                    if not torch.equal(got, wanted):
                        sys.exit(f"Rank {RANK}, local chip {LOCAL_RANK}: {what} is wrong.")


                def one_round():
                    product = (left @ right).float()
                    verify("the product", product, want)
                    # Each rank sends something else, so that a mix-up shows.
                    product += RANK
                    products = [torch.empty_like(product) for _ in range(RANKS)]
                    dist.all_gather(products, product)
                    for rank, each in enumerate(products):
                        verify(f"what rank {rank} sent", each, want + rank)
                    dist.all_reduce(product)
                    verify("the all-reduce", product, want * RANKS + sum(range(RANKS)))


                # The first round sets up the links and compiles the kernels, so it is not timed.
                one_round()
                began = time.monotonic()
                for _ in range(ROUNDS):
                    one_round()
                result = json.dumps({"seconds": round(time.monotonic() - began, 3)})
                dist.barrier()
                dist.destroy_process_group()
                if LOCAL_RANK == 0:
                    Path("/dev/termination-log").write_text(result)
                    print("Passed:", result)
          volumeMounts:
            - name: driver
              mountPath: /usr/local/Ascend/driver
              readOnly: true
      volumes:
        - name: driver
          hostPath:
            path: /usr/local/Ascend/driver
