# A node check that tests the CPUs, the memory and the pod network of a pair, and not the chips.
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
          image: example.com/pytorch:2
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          command:
            - python
            - -u
            - -c
            - |
              import json, os, socket, sys, time
              from pathlib import Path

              import torch
              import torch.distributed as dist

              SIZE, ROUNDS = 1024, 5
              # One process a pod. RANK counts pods, while WORLD_SIZE counts chips.
              RANK, PODS = int(os.environ["RANK"]), 2


              def meet():
                  port = int(os.environ["MASTER_PORT"])
                  if RANK:
                      return dist.TCPStore(os.environ["MASTER_ADDR"], port)
                  # Left to itself, the store listens on every address of the machine.
                  address = os.environ["POD_IP"]
                  listener = socket.create_server((address, port)).detach()
                  return dist.TCPStore(address, port, is_master=True, master_listen_fd=listener)


              def factors(seed):
                  # Small whole numbers, so that every right answer is exact.
                  generator = torch.Generator().manual_seed(seed)
                  return torch.randint(-4, 5, (2, SIZE, SIZE), generator=generator).float()


              def is_product(product, seed):
                  # Other arithmetic than the product's own, so that one fault cannot spoil both.
                  left, right = factors(seed).double()
                  probe = torch.arange(1, SIZE + 1).double()
                  return torch.equal(product.double() @ probe, left @ (right @ probe))


              dist.init_process_group("gloo", store=meet(), rank=RANK, world_size=PODS)
              # The wait for the other pod's image is not the node's slowness.
              dist.barrier()
              began = time.monotonic()
              for number in range(ROUNDS):
                  left, right = factors(number * PODS + RANK)
                  product = left @ right
                  products = [torch.empty_like(product) for _ in range(PODS)]
                  dist.all_gather(products, product)
                  for rank, each in enumerate(products):
                      if not is_product(each, number * PODS + rank):
                          sys.exit(f"Round {number}: the product of rank {rank} is wrong.")
                  dist.all_reduce(product)
                  if not torch.equal(product, sum(products)):
                      sys.exit(f"Round {number}: the all-reduce is wrong.")
              result = json.dumps({"seconds": round(time.monotonic() - began, 3)})
              dist.barrier()
              dist.destroy_process_group()
              Path("/dev/termination-log").write_text(result)
              print("Passed:", result)
