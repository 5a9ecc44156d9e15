# Generated from operator/piton/api by `make generate`. Do not edit.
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
                enum: &id006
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
              arrivedAt:
                format: date-time
                type: string
                description: Orders jobs that were created in the same second.
              waitingSince:
                format: date-time
                type: string
                description: When the gang, with its pods created, first found no room.
              publishedAt:
                format: date-time
                type: string
                description: When the numbers in the waiting message were last rewritten.
              runningAt:
                format: date-time
                type: string
                description: When all pods of this attempt first ran.
              held:
                description: How long the gang has held chips, over all its attempts, and how long it
                  may.
                type: object
                properties:
                  seconds:
                    description: Before `since`.
                    type: number
                  since:
                    format: date-time
                    type: string
                    description: Absent while it holds none.
                  limit:
                    type: number
                    description: The time limit in force, in seconds.
                  asked:
                    type: number
                    description: The job's own limit when that was set. Only a change in this one changes
                      it.
                  backfilledFor:
                    type: string
                    description: The gang on whose earmarked nodes it started.
                  graceSeconds:
                    type: integer
                    description: Its pods' grace period at that start.
              unplaceable:
                type: boolean
                description: The gang would not fit even if all other jobs ended, so it claims no share.
              reclaim:
                description: Chips that are being freed for a waiting gang.
                required:
                - seats
                - message
                type: object
                properties:
                  seats:
                    type: array
                    items:
                      description: The node and chips of one rank.
                      required: &id001
                      - rank
                      - node
                      type: object
                      properties:
                        rank:
                          description: -1 for a warm spare.
                          type: integer
                        node:
                          type: string
                        chips:
                          type: array
                          items:
                            type: integer
                        podUID:
                          type: string
                          description: The pod that has the seat. Without one, the seat is held for the
                            rank's next pod.
                        template:
                          type: string
                          description: The template of the vNPU that is cut from the chip.
                        share:
                          required: &id002
                          - cores
                          - memory
                          - policy
                          type: object
                          description: What is booked on the chip, if other pods may have it too.
                          properties:
                            cores:
                              description: Per cent of the AI cores' time.
                              type: integer
                            memory:
                              description: MiB of the chip's memory.
                              type: integer
                            policy:
                              enum: &id003
                              - fixed-share
                              - elastic
                              - best-effort
                              type: string
                        annotations:
                          type: object
                          description: The annotations that the network policy gives the pod.
                          additionalProperties:
                            type: string
                        volumes:
                          type: object
                          description: 'By unbound claim: the free volume chosen for it, or empty if one
                            is to be provisioned.'
                          additionalProperties:
                            type: string
                        requests:
                          type: object
                          description: The resources that are held besides the chips.
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                        succeeded:
                          type: boolean
                          description: The pod succeeded, so its deletion is not a failure.
                        reported:
                          enum: &id004
                          - NodeUnhealthy
                          - CardUnhealthy
                          - RelationFaultSeparate
                          - SubHealthFault
                          - PodFailed
                          - Hung
                          - PodRejected
                          - PodDisrupted
                          - BindFailed
                          - ProcessException
                          - Resized
                          - Preempted
                          - Shrunk
                          - Defragmented
                          - StartTimeout
                          type: string
                          description: Why the pod was marked for another controller to delete.
                        restarts:
                          type: integer
                          description: How many restarts of the pod's containers have been counted.
                        inPlace:
                          type: boolean
                          description: The pod replaces one that was on the same node.
                  victims:
                    type: array
                    items:
                      description: What one other gang is to give up.
                      required:
                      - namespace
                      - name
                      - attempt
                      - message
                      type: object
                      properties:
                        namespace:
                          type: string
                        name:
                          type: string
                        attempt:
                          description: The request applies only while the victim is in this attempt.
                          type: integer
                        message:
                          type: string
                        spare:
                          type: string
                          description: The warm spare that the victim gives up.
                        ranks:
                          description: The ranks that an elastic victim gives up. With no ranks and no
                            spare, the victim stops.
                          type: array
                          items:
                            type: integer
                        destination:
                          description: The seats that the victim moves to, in a defragmentation.
                          type: array
                          items:
                            description: The node and chips of one rank.
                            required: *id001
                            type: object
                            properties:
                              rank:
                                description: -1 for a warm spare.
                                type: integer
                              node:
                                type: string
                              chips:
                                type: array
                                items:
                                  type: integer
                              podUID:
                                type: string
                                description: The pod that has the seat. Without one, the seat is held
                                  for the rank's next pod.
                              template:
                                type: string
                                description: The template of the vNPU that is cut from the chip.
                              share:
                                required: *id002
                                type: object
                                description: What is booked on the chip, if other pods may have it too.
                                properties:
                                  cores:
                                    description: Per cent of the AI cores' time.
                                    type: integer
                                  memory:
                                    description: MiB of the chip's memory.
                                    type: integer
                                  policy:
                                    enum: *id003
                                    type: string
                              annotations:
                                type: object
                                description: The annotations that the network policy gives the pod.
                                additionalProperties:
                                  type: string
                              volumes:
                                type: object
                                description: 'By unbound claim: the free volume chosen for it, or empty
                                  if one is to be provisioned.'
                                additionalProperties:
                                  type: string
                              requests:
                                type: object
                                description: The resources that are held besides the chips.
                                additionalProperties:
                                  x-kubernetes-int-or-string: true
                              succeeded:
                                type: boolean
                                description: The pod succeeded, so its deletion is not a failure.
                              reported:
                                enum: *id004
                                type: string
                                description: Why the pod was marked for another controller to delete.
                              restarts:
                                type: integer
                                description: How many restarts of the pod's containers have been counted.
                              inPlace:
                                type: boolean
                                description: The pod replaces one that was on the same node.
                  message:
                    type: string
              leftovers:
                type: array
                items:
                  description: A pod that has outlived a failed job, and is to be stopped for a waiting
                    gang.
                  required:
                  - namespace
                  - job
                  - uid
                  - until
                  type: object
                  properties:
                    namespace:
                      type: string
                    job:
                      type: string
                    uid:
                      type: string
                    until:
                      description: If it has not ended by then, the gang stops counting on it.
                      format: date-time
                      type: string
              earmarks:
                description: Nodes that take no new pod with chips until this gang has started, backfill
                  aside.
                type: array
                items:
                  type: string
              earmarkedAt:
                format: date-time
                type: string
                description: When it first had earmarks in this wait.
              clearAt:
                format: date-time
                type: string
                description: When time limits will have made room for it on those nodes, if they will.
              outlasted:
                type: boolean
                description: 'The gang is starved, but earmarks would not help: services that never end
                  are in its way.'
              shieldedUntil:
                format: date-time
                type: string
                description: The gang was starved before it started, so its own tier may not preempt it
                  until then.
              size:
                type: integer
                description: How many pods an elastic job has in this attempt.
              sized:
                type: boolean
                description: Room was found for that size, so the job tries no larger one before it starts.
              ceiling:
                type: integer
                description: The most pods that the job asked for when its size was last chosen.
              refusedAt:
                format: date-time
                type: string
                description: When the job was made smaller because the API server refused one of its pods.
              quotaRetryAt:
                format: date-time
                type: string
                description: When to create pods again, after a refusal by a quota that Piton cannot evaluate.
              roomSince:
                format: date-time
                type: string
                description: Since when there has been room for the elastic job to grow.
              budget:
                description: The failure counts and the back-off that follow from the incidents.
                type: object
                properties:
                  windowMinutes:
                    type: integer
                  origin:
                    format: date-time
                    type: string
                    description: Windows count from here if their length was changed, else from the job's
                      startTime.
                  windowStart:
                    format: date-time
                    type: string
                  windowEnd:
                    format: date-time
                    type: string
                  lastIncident:
                    description: The number of the last incident that was counted.
                    type: integer
                  shortInARow:
                    type: integer
                  restartAt:
                    format: date-time
                    type: string
                    description: After a short-lived pod fails, no pod is bound before this time.
                  pausedUntil:
                    format: date-time
                    type: string
                    description: The last restartAt. The time limits for held seats and surviving pods
                      count from it.
                  forgottenRank:
                    type: integer
                    description: This rank's pod was short-lived, so it does not prefer its previous node.
                  roles:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        failedRecently:
                          description: Failures in this window. The failure threshold applies to this
                            count.
                          type: integer
                        failed:
                          type: integer
                        startFailed:
                          description: Failures within container.failure.shortlife seconds of the start.
                          type: integer
                        nodeFailed:
                          description: Hardware failures, which do not count against the role.
                          type: integer
                        preempted:
                          type: integer
                        lastFailure:
                          type: string
                        nodes:
                          description: Failures in this window, by node.
                          type: object
                          additionalProperties:
                            type: integer
              history:
                type: object
                description: 'Under strict placement: the last node of each pod, by role and index.'
                additionalProperties:
                  type: string
              backlog:
                required: &id005
                - reason
                - message
                type: object
                description: Why the pods beyond the gang's minimum wait.
                properties:
                  reason:
                    type: string
                  message:
                    type: string
              warnings:
                type: array
                items:
                  required: *id005
                  type: object
                  properties:
                    reason:
                      type: string
                    message:
                      type: string
              workload:
                type: string
                description: 'For an external workload: its name, which also names the rank table.'
              service:
                type: string
                description: 'For an instance of a served model: the service whose other instances may
                  take its seats.'
              layout:
                description: 'For an external workload, and for a job in racks: this attempt''s network
                  policy.'
                required:
                - policy
                - pods
                type: object
                properties:
                  policy:
                    enum:
                    - superPod
                    - racks
                    - multilevel
                    - large-model-schema
                    - normal-schema
                    type: string
                  pods:
                    type: integer
                  runs:
                    description: 'From the smallest level up: each aligned run of this many ranks shares
                      a domain.'
                    type: array
                    items:
                      type: integer
                  soft:
                    type: boolean
                  inRackGroup:
                    type: boolean
                    description: All of the pods must be in one group of 16 racks.
              rolling:
                type: boolean
                description: 'For an external workload: its pods replace another revision''s, in a rolling
                  update.'
              vacatedAt:
                format: date-time
                type: string
                description: 'For an external workload: when a pod last left its seat to a successor.'
              adopted:
                type: boolean
                description: The pods ran before Piton took over, so the gang keeps MindCluster's defaults.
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
                  required: *id001
                  type: object
                  properties:
                    rank:
                      description: -1 for a warm spare.
                      type: integer
                    node:
                      type: string
                    chips:
                      type: array
                      items:
                        type: integer
                    podUID:
                      type: string
                      description: The pod that has the seat. Without one, the seat is held for the rank's
                        next pod.
                    template:
                      type: string
                      description: The template of the vNPU that is cut from the chip.
                    share:
                      required: *id002
                      type: object
                      description: What is booked on the chip, if other pods may have it too.
                      properties:
                        cores:
                          description: Per cent of the AI cores' time.
                          type: integer
                        memory:
                          description: MiB of the chip's memory.
                          type: integer
                        policy:
                          enum: *id003
                          type: string
                    annotations:
                      type: object
                      description: The annotations that the network policy gives the pod.
                      additionalProperties:
                        type: string
                    volumes:
                      type: object
                      description: 'By unbound claim: the free volume chosen for it, or empty if one is
                        to be provisioned.'
                      additionalProperties:
                        type: string
                    requests:
                      type: object
                      description: The resources that are held besides the chips.
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                    succeeded:
                      type: boolean
                      description: The pod succeeded, so its deletion is not a failure.
                    reported:
                      enum: *id004
                      type: string
                      description: Why the pod was marked for another controller to delete.
                    restarts:
                      type: integer
                      description: How many restarts of the pod's containers have been counted.
                    inPlace:
                      type: boolean
                      description: The pod replaces one that was on the same node.
              previous:
                description: The last seat of each rank that now has none.
                type: array
                items:
                  description: The node and chips of one rank.
                  required: *id001
                  type: object
                  properties:
                    rank:
                      description: -1 for a warm spare.
                      type: integer
                    node:
                      type: string
                    chips:
                      type: array
                      items:
                        type: integer
                    podUID:
                      type: string
                      description: The pod that has the seat. Without one, the seat is held for the rank's
                        next pod.
                    template:
                      type: string
                      description: The template of the vNPU that is cut from the chip.
                    share:
                      required: *id002
                      type: object
                      description: What is booked on the chip, if other pods may have it too.
                      properties:
                        cores:
                          description: Per cent of the AI cores' time.
                          type: integer
                        memory:
                          description: MiB of the chip's memory.
                          type: integer
                        policy:
                          enum: *id003
                          type: string
                    annotations:
                      type: object
                      description: The annotations that the network policy gives the pod.
                      additionalProperties:
                        type: string
                    volumes:
                      type: object
                      description: 'By unbound claim: the free volume chosen for it, or empty if one is
                        to be provisioned.'
                      additionalProperties:
                        type: string
                    requests:
                      type: object
                      description: The resources that are held besides the chips.
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                    succeeded:
                      type: boolean
                      description: The pod succeeded, so its deletion is not a failure.
                    reported:
                      enum: *id004
                      type: string
                      description: Why the pod was marked for another controller to delete.
                    restarts:
                      type: integer
                      description: How many restarts of the pod's containers have been counted.
                    inPlace:
                      type: boolean
                      description: The pod replaces one that was on the same node.
              spares:
                description: Idle nodes that are kept for this job.
                type: array
                items:
                  description: The node and chips of one rank.
                  required: *id001
                  type: object
                  properties:
                    rank:
                      description: -1 for a warm spare.
                      type: integer
                    node:
                      type: string
                    chips:
                      type: array
                      items:
                        type: integer
                    podUID:
                      type: string
                      description: The pod that has the seat. Without one, the seat is held for the rank's
                        next pod.
                    template:
                      type: string
                      description: The template of the vNPU that is cut from the chip.
                    share:
                      required: *id002
                      type: object
                      description: What is booked on the chip, if other pods may have it too.
                      properties:
                        cores:
                          description: Per cent of the AI cores' time.
                          type: integer
                        memory:
                          description: MiB of the chip's memory.
                          type: integer
                        policy:
                          enum: *id003
                          type: string
                    annotations:
                      type: object
                      description: The annotations that the network policy gives the pod.
                      additionalProperties:
                        type: string
                    volumes:
                      type: object
                      description: 'By unbound claim: the free volume chosen for it, or empty if one is
                        to be provisioned.'
                      additionalProperties:
                        type: string
                    requests:
                      type: object
                      description: The resources that are held besides the chips.
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                    succeeded:
                      type: boolean
                      description: The pod succeeded, so its deletion is not a failure.
                    reported:
                      enum: *id004
                      type: string
                      description: Why the pod was marked for another controller to delete.
                    restarts:
                      type: integer
                      description: How many restarts of the pod's containers have been counted.
                    inPlace:
                      type: boolean
                      description: The pod replaces one that was on the same node.
              retiring:
                description: UIDs of pods of this attempt that are being replaced.
                type: array
                items:
                  type: string
              replacing:
                description: Ranks whose replacement is not bound yet.
                type: array
                items:
                  type: integer
              replacements:
                description: How often the members have changed within this attempt.
                type: integer
              switch:
                description: A hot switch under way.
                required:
                - rank
                - oldUID
                - spareName
                - since
                type: object
                properties:
                  rank:
                    type: integer
                  oldUID:
                    type: string
                  spareName:
                    type: string
                  made:
                    description: The spare pod has been seen, so if it is missing it was deleted.
                    type: boolean
                  seat:
                    description: The node and chips of one rank.
                    required: *id001
                    type: object
                    properties:
                      rank:
                        description: -1 for a warm spare.
                        type: integer
                      node:
                        type: string
                      chips:
                        type: array
                        items:
                          type: integer
                      podUID:
                        type: string
                        description: The pod that has the seat. Without one, the seat is held for the
                          rank's next pod.
                      template:
                        type: string
                        description: The template of the vNPU that is cut from the chip.
                      share:
                        required: *id002
                        type: object
                        description: What is booked on the chip, if other pods may have it too.
                        properties:
                          cores:
                            description: Per cent of the AI cores' time.
                            type: integer
                          memory:
                            description: MiB of the chip's memory.
                            type: integer
                          policy:
                            enum: *id003
                            type: string
                      annotations:
                        type: object
                        description: The annotations that the network policy gives the pod.
                        additionalProperties:
                          type: string
                      volumes:
                        type: object
                        description: 'By unbound claim: the free volume chosen for it, or empty if one
                          is to be provisioned.'
                        additionalProperties:
                          type: string
                      requests:
                        type: object
                        description: The resources that are held besides the chips.
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                      succeeded:
                        type: boolean
                        description: The pod succeeded, so its deletion is not a failure.
                      reported:
                        enum: *id004
                        type: string
                        description: Why the pod was marked for another controller to delete.
                      restarts:
                        type: integer
                        description: How many restarts of the pod's containers have been counted.
                      inPlace:
                        type: boolean
                        description: The pod replaces one that was on the same node.
                  since:
                    format: date-time
                    type: string
              switchRetryAt:
                format: date-time
                type: string
              switchFailedOn:
                type: string
                description: The node of the last spare pod that did not run.
              stopGraceSeconds:
                type: integer
                description: The most time that outgoing pods get to exit.
              firstDeadline:
                format: date-time
                type: string
                description: The latest deadline that an outgoing pod was given. A kubelet may ignore
                  a shortened one.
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
                required: *id005
                type: object
                description: A fault that the job is left on.
                properties:
                  reason:
                    type: string
                  message:
                    type: string
              incidents:
                description: The latest incidents, oldest first.
                type: array
                items:
                  description: One thing that went wrong, what was done, and what it cost.
                  required:
                  - number
                  - attempt
                  - cause
                  - action
                  - message
                  - detectedAt
                  type: object
                  properties:
                    number:
                      type: integer
                    attempt:
                      type: integer
                    cause:
                      enum: *id004
                      type: string
                    action:
                      enum:
                      - RestartJob
                      - RestartPods
                      - HotSwitch
                      - RestartInPlace
                      - FailJob
                      type: string
                    message:
                      type: string
                    node:
                      type: string
                    chip:
                      type: string
                    code:
                      type: string
                    ranks:
                      description: The affected ranks, at most 64.
                      type: array
                      items:
                        type: integer
                    pods:
                      description: The pods of the first ten affected ranks.
                      type: array
                      items:
                        required:
                        - rank
                        - pod
                        - node
                        - cause
                        type: object
                        properties:
                          rank:
                            type: integer
                          pod:
                            type: string
                          node:
                            type: string
                          cause:
                            enum: *id004
                            type: string
                    partOf:
                      type: integer
                      description: An earlier incident that turned out to have the same fault. Only that
                        one counts.
                    checkpoint:
                      type: boolean
                      description: The training processes were asked to save their state.
                    unexplained:
                      type: boolean
                      description: Neither a reported fault nor a limit of the job's own explains this
                        crash or hang.
                    chips:
                      description: How many chips the job had at the time.
                      type: number
                    detectedAt:
                      format: date-time
                      type: string
                    stoppedAt:
                      format: date-time
                      type: string
                    reboundAt:
                      format: date-time
                      type: string
                    runningAt:
                      format: date-time
                      type: string
                    chipSecondsLost:
                      format: int64
                      type: integer
                      description: Set when the job runs again, ends, or has its next incident.
              unsettled:
                description: The incidents whose cause may yet change, oldest first.
                type: array
                items:
                  description: A crash that has had its restart, and that a fault may yet explain.
                  required:
                  - incident
                  - attempt
                  - failedAt
                  type: object
                  properties:
                    incident:
                      type: integer
                    attempt:
                      type: integer
                    failedAt:
                      format: date-time
                      type: string
                    reportsUntil:
                      format: date-time
                      type: string
                      description: A fault report explains it until then. Afterwards only a silent node
                        can.
                    seats:
                      description: Where the job ran at the time.
                      type: array
                      items:
                        description: The node and chips of one rank.
                        required: *id001
                        type: object
                        properties:
                          rank:
                            description: -1 for a warm spare.
                            type: integer
                          node:
                            type: string
                          chips:
                            type: array
                            items:
                              type: integer
                          podUID:
                            type: string
                            description: The pod that has the seat. Without one, the seat is held for
                              the rank's next pod.
                          template:
                            type: string
                            description: The template of the vNPU that is cut from the chip.
                          share:
                            required: *id002
                            type: object
                            description: What is booked on the chip, if other pods may have it too.
                            properties:
                              cores:
                                description: Per cent of the AI cores' time.
                                type: integer
                              memory:
                                description: MiB of the chip's memory.
                                type: integer
                              policy:
                                enum: *id003
                                type: string
                          annotations:
                            type: object
                            description: The annotations that the network policy gives the pod.
                            additionalProperties:
                              type: string
                          volumes:
                            type: object
                            description: 'By unbound claim: the free volume chosen for it, or empty if
                              one is to be provisioned.'
                            additionalProperties:
                              type: string
                          requests:
                            type: object
                            description: The resources that are held besides the chips.
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                          succeeded:
                            type: boolean
                            description: The pod succeeded, so its deletion is not a failure.
                          reported:
                            enum: *id004
                            type: string
                            description: Why the pod was marked for another controller to delete.
                          restarts:
                            type: integer
                            description: How many restarts of the pod's containers have been counted.
                          inPlace:
                            type: boolean
                            description: The pod replaces one that was on the same node.
                    charge:
                      description: What one incident adds to the failure budget.
                      required:
                      - role
                      - blamesRole
                      type: object
                      properties:
                        role:
                          type: string
                        blamesRole:
                          type: boolean
                        node:
                          type: string
                        shortLived:
                          type: boolean
              freeMoveUntil:
                format: date-time
                type: string
                description: Until then, one restart that leaves the last incident's node is part of that
                  incident.
              logbook:
                description: How the gang has spent its time. The incidents account for the rest.
                type: object
                properties:
                  spells:
                    description: The latest spells, oldest first.
                    type: array
                    items:
                      description: A period in which the gang was Running, with all its pods started,
                        or was Suspended.
                      required:
                      - phase
                      - attempt
                      - beganAt
                      type: object
                      properties:
                        phase:
                          enum: *id006
                          type: string
                        attempt:
                          type: integer
                        beganAt:
                          format: date-time
                          type: string
                        endedAt:
                          format: date-time
                          type: string
                        stall:
                          type: string
                          description: Why the running gang did no work, such as a dead node that it was
                            left on.
                        idleChips:
                          type: number
                          description: The chips that it held during the stall.
                  firstRanAt:
                    format: date-time
                    type: string
                  earlierRunningSeconds:
                    description: Time spent running, in spells that are no longer listed.
                    type: number
                  earlierSuspendedSeconds:
                    description: Time spent suspended after the first run, in spells that are no longer
                      listed.
                    type: number
                  earlierInitialSuspendedSeconds:
                    description: Time spent suspended before the first run, in spells that are no longer
                      listed.
                    type: number
                  earlierChipSecondsLost:
                    description: Chip time lost to incidents and stalls that are no longer listed.
                    format: int64
                    type: integer
              progress:
                description: The clocks stay in the leader's memory, so a new leader can only be late.
                required:
                - attempt
                type: object
                properties:
                  attempt:
                    type: integer
                  armed:
                    description: The signals that have shown progress in this attempt.
                    type: array
                    items:
                      enum: &id007
                      - ProgressText
                      - Heartbeat
                      - Output
                      - Chips
                      type: string
                  hang:
                    description: A signal has been silent for longer than the job's limit.
                    required:
                    - signal
                    - since
                    - message
                    type: object
                    properties:
                      signal:
                        enum: *id007
                        type: string
                      since:
                        format: date-time
                        type: string
                      message:
                        type: string
                      doubt:
                        description: Why the silence is no safe ground for a restart.
                        type: string
                  unwatched:
                    type: string
                    description: Why a hang would go unnoticed, in a job that asks to be restarted for
                      one.
                  longestSilenceSeconds:
                    type: integer
                    description: The longest that was taken for a hang and then ended by itself, in any
                      attempt.
              suspicions:
                description: The latest points that the job has given to nodes, oldest first.
                type: array
                items:
                  description: The one point of a crash or hang that no hardware fault explains.
                  required:
                  - incident
                  - attempt
                  - cause
                  - time
                  - nodes
                  type: object
                  properties:
                    incident:
                      type: integer
                    attempt:
                      type: integer
                    cause:
                      enum: *id004
                      type: string
                    time:
                      format: date-time
                      type: string
                    nodes:
                      description: They share the point.
                      type: array
                      items:
                        type: string
                    rank:
                      type: integer
                      description: The rank that failed first, if one clearly did.
              followsRank:
                type: boolean
                description: One rank failed first on two nodes, so the job's points are withdrawn for
                  good.
              check:
                description: A check of the nodes on which the gang is about to start.
                required:
                - since
                type: object
                properties:
                  nodes:
                    description: Empty once the wait is over.
                    type: array
                    items:
                      type: string
                  since:
                    format: date-time
                    type: string
                  endedAt:
                    format: date-time
                    type: string
                  setsLeft:
                    description: How many more sets of nodes are checked before the job starts regardless.
                    type: integer
                  waitingSince:
                    format: date-time
                    type: string
                    description: The gang's place in the queue, which it gets back if it must then wait
                      for another node.
              checkedAt:
                format: date-time
                type: string
                description: When the gang last asked for a check because it kept failing.
              queue:
                type: string
                description: The Queue that it counts in. Once it has started, it moves only to one that
                  admits it.
              byDefault:
                type: boolean
                description: That Queue has been the default of its namespace, so it stays there if that
                  changes.
              packed:
                type: string
                description: 'In a status over 1 MiB: the seats and other long fields, as xz-compressed
                  JSON in base64.'
