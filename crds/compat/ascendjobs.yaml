# Generated from operator/piton/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ascendjobs.mindxdl.gitee.com
spec:
  group: mindxdl.gitee.com
  scope: Namespaced
  names:
    kind: AscendJob
    listKind: AscendJobList
    plural: ascendjobs
    singular: ascendjob
    shortNames:
    - acjob
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.conditions[-1:].type
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Queue
      type: string
      jsonPath: .status.queue
    - name: Chips
      type: number
      jsonPath: .status.chips
    - name: Restarts
      type: integer
      jsonPath: .status.restarts
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A distributed job on Ascend NPUs.
        required:
        - spec
        type: object
        properties:
          spec:
            required:
            - replicaSpecs
            type: object
            properties:
              replicaSpecs:
                description: 'Roles by name: Worker, and Master (pytorch), Scheduler (mindspore) or Chief
                  (tensorflow).'
                type: object
                additionalProperties:
                  type: object
                  properties:
                    replicas:
                      description: 'Pods of this role. Default: 1.'
                      format: int32
                      type: integer
                    restartPolicy:
                      description: Never (the default), OnFailure, Always or ExitCode.
                      type: string
                    template:
                      description: A pod template whose main container is named ascend.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
              schedulerName:
                description: The scheduler of pods whose template names none.
                type: string
              successPolicy:
                description: 'AllWorkers: every pod must succeed. Empty: every pod that could be created.'
                type: string
              runPolicy:
                type: object
                properties:
                  cleanPodPolicy:
                    description: 'Pods to delete when the job ends: None, Running or All.'
                    type: string
                  ttlSecondsAfterFinished:
                    format: int32
                    type: integer
                    description: 'Delete the job this long after it ends. Default: keep it.'
                  activeDeadlineSeconds:
                    format: int64
                    type: integer
                    description: Fail the job this long after status.startTime.
                  backoffLimit:
                    format: int32
                    type: integer
                    description: Restarts allowed, for software and hardware together. 0 or less is unlimited.
                  suspend:
                    description: Stop the pods and give up the chips until this is false again.
                    type: boolean
                  schedulingPolicy:
                    type: object
                    properties:
                      minAvailable:
                        format: int32
                        type: integer
                        description: 'Pods that must start together. Default: all of them.'
                      queue:
                        description: 'The Queue to run in. Default: its namespace''s, or else default.'
                        type: string
                      priorityClass:
                        description: The PriorityClass that orders this job among waiting jobs.
                        type: string
                      minResources:
                        type: object
                        description: 'The PodGroup''s minResources. Default: the requests of minAvailable
                          pods.'
                        additionalProperties:
                          x-kubernetes-int-or-string: true
          status:
            type: object
            properties:
              conditions:
                description: The last condition is the job's state.
                type: array
                items:
                  required:
                  - type
                  - status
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
                    lastUpdateTime:
                      format: date-time
                      type: string
                    lastTransitionTime:
                      format: date-time
                      type: string
              replicaStatuses:
                type: object
                additionalProperties:
                  type: object
                  properties:
                    active:
                      format: int32
                      type: integer
                    succeeded:
                      format: int32
                      type: integer
                    failed:
                      format: int32
                      type: integer
                    labelSelector:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
              startTime:
                format: date-time
                type: string
              completionTime:
                format: date-time
                type: string
              lastReconcileTime:
                format: date-time
                type: string
              reason:
                type: string
                description: The reason of the condition that says most about the job's state.
              queue:
                type: string
              chips:
                type: number
                description: The chips, or vNPUs, of all its pods. For an elastic job, at its present
                  size.
              restarts:
                format: int32
                type: integer
                description: How often the job or some of its pods were restarted, for any cause.
