# Generated from operator/piton/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hypernodes.topology.volcano.sh
spec:
  group: topology.volcano.sh
  scope: Cluster
  names:
    kind: HyperNode
    listKind: HyperNodeList
    plural: hypernodes
    singular: hypernode
    shortNames:
    - hn
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Tier
      type: integer
      jsonPath: .spec.tier
    - name: TierName
      type: string
      jsonPath: .spec.tierName
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: 'A domain of the network: some nodes, or some HyperNodes of a lower tier.'
        required:
        - spec
        type: object
        properties:
          spec:
            required:
            - tier
            type: object
            properties:
              tier:
                description: The lower, the closer its nodes are to each other.
                type: integer
              tierName:
                type: string
              members:
                type: array
                items:
                  required:
                  - type
                  type: object
                  properties:
                    type:
                      enum:
                      - Node
                      - HyperNode
                      type: string
                    selector:
                      type: object
                      properties:
                        exactMatch:
                          type: object
                          properties:
                            name:
                              type: string
                        regexMatch:
                          type: object
                          properties:
                            pattern:
                              type: string
                        labelMatch:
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
          status:
            description: Volcano's controller writes it. Piton does not.
            type: object
            properties:
              conditions:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              nodeCount:
                format: int64
                type: integer
