# One trial of a sweep. docs/recipes.md makes the others by replacing the learning rate.
apiVersion: mindxdl.gitee.com/v1
kind: AscendJob
metadata:
  name: rates-1e-3
  labels:
    framework: pytorch
    fault-scheduling: force
    sweep: rates
spec:
  runPolicy:
    backoffLimit: 3
  replicaSpecs:
    Master:
      replicas: 1
      template:
        metadata:
          annotations:
            sandbox.piton.sh/run-seconds: "2"  # only the sandbox reads this
        spec:
          containers:
            - name: ascend
              image: example.com/resnet:1
              command: [python, train.py, --learning-rate=1e-3]
              resources:
                limits:
                  huawei.com/Ascend910: 8
