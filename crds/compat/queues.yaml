# Generated from operator/piton/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Cluster
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
    shortNames:
    - q
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.state
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A queue in which PodGroups wait, with its share and limits.
        type: object
        properties:
          spec:
            type: object
            properties:
              weight:
                format: int32
                type: integer
              capability:
                description: The most that this queue's pods may request in total.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
              reclaimable:
                type: boolean
              guarantee:
                type: object
                properties:
                  resource:
                    type: object
                    additionalProperties:
                      x-kubernetes-int-or-string: true
              deserved:
                description: The chips that this queue gets first, if it wants them. They are lent while
                  idle.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
              parent:
                description: The Queue above this one. Empty or `root` for the top level.
                type: string
              priority:
                format: int32
                type: integer
              dequeueStrategy:
                type: string
              affinity:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              type:
                type: string
              extendClusters:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            properties:
              state:
                type: string
              allocated:
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
              reservation:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              pending:
                format: int32
                type: integer
              inqueue:
                format: int32
                type: integer
              running:
                format: int32
                type: integer
              unknown:
                format: int32
                type: integer
              completed:
                format: int32
                type: integer
