# Three pods of one chip each, on three nodes. README.md says what to change for your cluster.
apiVersion: mindxdl.gitee.com/v1
kind: AscendJob
metadata:
  name: training
  labels:
    framework: pytorch
    fault-scheduling: force
    fault-retry-times: "3"
    subHealthyStrategy: graceExit
    piton.sh/on-hang: restart
  annotations:
    # Only a finished step prints this.
    piton.sh/progress-text: loss
spec:
  successPolicy: AllWorkers
  runPolicy:
    backoffLimit: 10
  replicaSpecs:
    Master:
      replicas: 1
      template: &trainer
        metadata:
          labels:
            app: training
        spec:
          # Long enough to finish a step and save a checkpoint.
          terminationGracePeriodSeconds: 60
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels:
                      app: training
          containers:
            - name: ascend
              image: example.com/pytorch:2
              command: [python, -u, /code/launch.py, python, -u, /code/train.py]
              env:
                - name: RANK_TABLE_FILE
                  value: /user/serverid/devindex/config/hccl.json
                - name: CHECKPOINT_DIR
                  value: /checkpoints
                - name: GLOO_SOCKET_IFNAME
                  value: eth0
                - name: POD_IP
                  valueFrom:
                    fieldRef:
                      fieldPath: status.podIP
                - name: ATTEMPT
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['piton.sh/attempt']
              resources:
                limits:
                  huawei.com/Ascend910: 1
              volumeMounts:
                - name: code
                  mountPath: /code
                - name: ranktable
                  mountPath: /user/serverid/devindex/config
                - name: checkpoints
                  mountPath: /checkpoints
          volumes:
            - name: code
              configMap:
                name: training-code
            - name: ranktable
              configMap:
                name: rings-config-training
            # A file system that every node has mounted.
            - name: checkpoints
              hostPath:
                path: /mnt/shared/training
                type: Directory
    Worker:
      replicas: 2
      template: *trainer
