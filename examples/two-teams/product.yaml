# A Deployment of one 8-chip replica, which is exactly its team's share of four nodes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
  annotations:
    scheduling.volcano.sh/queue-name: product
spec:
  replicas: 1
  selector:
    matchLabels:
      app: chat
  template:
    metadata:
      labels:
        app: chat
        fault-scheduling: force
        pod-rescheduling: "on"
    spec:
      schedulerName: volcano
      containers:
        - name: server
          image: example.com/chat:1
          resources:
            limits:
              huawei.com/Ascend910: 8
