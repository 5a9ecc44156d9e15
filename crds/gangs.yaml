# Generated from operator/piton/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gangs.piton.sh
spec:
  group: piton.sh
  scope: Namespaced
  names:
    kind: Gang
    listKind: GangList
    plural: gangs
    singular: gang
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Attempt
      type: integer
      jsonPath: .status.attempt
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: What Piton has decided about one PodGroup. Only Piton writes it.
        type: object
        properties:
          status:
            type: object
            properties:
              phase:
                enum:
                - Pending
                - Waiting
                - Binding
                - Running
                - Stopping
                - Suspended
                - Succeeded
                - Failed
                type: string
              reason:
                type: string
              message:
                type: string
              since:
                description: When the phase began.
                format: date-time
                type: string
              attempt:
                description: Pods of any other attempt are stopped.
                type: integer
              shape:
                description: The job's roles, sizes and chips in this attempt.
                type: string
              seats:
                type: array
                items:
                  description: The node and chips of one rank.
                  required:
                  - rank
                  - node
                  type: object
                  properties:
                    rank:
                      type: integer
                    node:
                      type: string
                    chips:
                      type: array
                      items:
                        type: integer
                    podUID:
                      type: string
                      description: The pod that sits here. Without one, the seat is held for the rank's
                        next pod.
                    succeeded:
                      type: boolean
                      description: The pod ended well, so it is not missed if it is deleted.
              stopGraceSeconds:
                type: integer
                description: The most time that pods of earlier attempts get to exit.
              restarts:
                description: Restarts counted against backoffLimit.
                type: integer
              softwareRestarts:
                description: Restarts counted against the fault-retry-times label.
                type: integer
              falseStarts:
                description: Attempts in a row that never ran. Each doubles the pause before the next.
                type: integer
              unhandledFault:
                required:
                - reason
                - message
                type: object
                description: A fault that the job is left running on.
                properties:
                  reason:
                    type: string
                  message:
                    type: string
              incidents:
                description: The latest incidents, oldest first.
                type: array
                items:
                  description: Why an attempt ended.
                  required:
                  - attempt
                  - cause
                  - message
                  - detectedAt
                  type: object
                  properties:
                    attempt:
                      type: integer
                    cause:
                      enum:
                      - NodeUnhealthy
                      - CardUnhealthy
                      - RelationFaultSeparate
                      - SubHealthFault
                      - PodFailed
                      - PodRejected
                      - PodDisrupted
                      - BindFailed
                      - Resized
                      type: string
                    message:
                      type: string
                    node:
                      type: string
                    chip:
                      type: string
                    code:
                      type: string
                    detectedAt:
                      format: date-time
                      type: string
