# Two pods of eight chips, which restart together on good hardware when a chip or node fails.
apiVersion: mindxdl.gitee.com/v1
kind: AscendJob
metadata:
  name: resnet
  labels:
    framework: pytorch
    fault-scheduling: force
spec:
  successPolicy: AllWorkers
  runPolicy:
    backoffLimit: 10
  replicaSpecs:
    Master:
      replicas: 1
      template: &trainer
        spec:
          nodeSelector:
            accelerator-type: module-910b-8
          containers:
            - name: ascend
              image: example.com/resnet:1
              command: [bash, train.sh]
              resources:
                limits:
                  huawei.com/Ascend910: 8
              volumeMounts:
                - name: ranktable
                  mountPath: /user/serverid/devindex/config
          volumes:
            - name: ranktable
              configMap:
                name: rings-config-resnet
    Worker:
      replicas: 1
      template: *trainer
