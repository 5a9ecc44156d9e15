# One trial of a sweep. docs/recipes.md fills in TRIAL and RATE.
apiVersion: mindxdl.gitee.com/v1
kind: AscendJob
metadata:
  name: rates-TRIAL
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
              command: [python, train.py, --learning-rate=RATE]
              resources:
                limits:
                  huawei.com/Ascend910: 8
