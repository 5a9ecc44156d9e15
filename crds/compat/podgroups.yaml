# Generated from operator/piton/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames:
    - pg
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: MinMember
      type: integer
      jsonPath: .spec.minMember
    - name: Running
      type: integer
      jsonPath: .status.running
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Pods that are scheduled together.
        type: object
        properties:
          spec:
            type: object
            properties:
              minMember:
                description: Pods that must be placed together.
                format: int32
                type: integer
              minTaskMember:
                type: object
                additionalProperties:
                  format: int32
                  type: integer
              minResources:
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
              queue:
                type: string
              priorityClassName:
                type: string
              networkTopology:
                type: object
                properties:
                  mode:
                    enum: &id001
                    - hard
                    - soft
                    type: string
                  highestTierAllowed:
                    type: integer
                    description: All pods are under one HyperNode of this tier or a lower one.
                  highestTierName:
                    description: The same, by the tier's name.
                    type: string
              subGroupPolicy:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                    labelSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          type: array
                          items:
                            required:
                            - key
                            - operator
                            type: object
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                - Gt
                                - Lt
                                type: string
                              values:
                                type: array
                                items:
                                  type: string
                    matchLabelKeys:
                      description: The pods with equal values of these labels are one subgroup.
                      type: array
                      items:
                        type: string
                    subGroupSize:
                      description: How many of a subgroup's pods are bound together, or not at all.
                      format: int32
                      type: integer
                    minSubGroups:
                      description: How many such subgroups the job needs to start.
                      format: int32
                      type: integer
                    networkTopology:
                      type: object
                      properties:
                        mode:
                          enum: *id001
                          type: string
                        highestTierAllowed:
                          type: integer
                          description: All pods are under one HyperNode of this tier or a lower one.
                        highestTierName:
                          description: The same, by the tier's name.
                          type: string
          status:
            type: object
            properties:
              phase:
                type: string
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      format: date-time
                      type: string
                    transitionID:
                      type: string
              running:
                format: int32
                type: integer
              succeeded:
                format: int32
                type: integer
              failed:
                format: int32
                type: integer
