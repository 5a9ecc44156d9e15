# Generated from operator/piton/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobrecords.piton.sh
spec:
  group: piton.sh
  scope: Namespaced
  names:
    kind: JobRecord
    listKind: JobRecordList
    plural: jobrecords
    singular: jobrecord
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {}
    additionalPrinterColumns:
    - name: Job
      type: string
      jsonPath: .status.job
    - name: State
      type: string
      jsonPath: .status.state
    - name: Queue
      type: string
      jsonPath: .status.queue
    - name: Chips
      type: number
      jsonPath: .status.chips
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: What one job has used, and how it ended. It outlives the job. Only Piton writes it.
        required:
        - status
        type: object
        properties:
          status:
            required:
            - job
            - kind
            - gang
            - gangUID
            - queue
            - createdAt
            - countedUntil
            type: object
            properties:
              job:
                type: string
              kind:
                description: Such as AscendJob or Deployment.
                type: string
              gang:
                type: string
              gangUID:
                type: string
              queue:
                type: string
              isQueueMissing:
                type: boolean
              resource:
                description: Empty for a job without chips.
                type: string
              pods:
                type: integer
              chips:
                description: How many it asks for.
                type: number
              nodes:
                description: Those that it has run on, at most 2,000.
                type: array
                items:
                  type: string
              createdAt:
                format: date-time
                type: string
              startedAt:
                format: date-time
                type: string
                description: When it first held chips.
              endedAt:
                format: date-time
                type: string
              state:
                description: The Gang's phase, or else the outcome.
                type: string
              outcome:
                enum:
                - Succeeded
                - Failed
                - Deleted
                type: string
              reason:
                type: string
              message:
                type: string
              attempt:
                type: integer
              incidents:
                description: The latest, shortened, and with their losses up to `countedUntil`.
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
                      enum: &id001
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
                            enum: *id001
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
              total:
                type: object
                description: Over its whole life, up to `countedUntil`.
                properties:
                  used:
                    description: Held by bound pods, whatever those did.
                    type: number
                  waited:
                    description: Asked for by a job that waited to start.
                    type: number
                  lost:
                    description: 'By cause: not worked on, because of an incident or a stall.'
                    type: object
                    additionalProperties:
                      type: number
              countedUntil:
                format: date-time
                type: string
              chipsHeld:
                type: number
              chipsAwaited:
                description: Both hold from `countedUntil` on, so a steady job's record need not be written.
                type: number
              entries:
                description: What the daily totals may not have yet, up to `countedUntil`.
                type: array
                items:
                  description: A job's chip time in one queue, from `since` to the end of that day at
                    most.
                  required:
                  - since
                  - queue
                  type: object
                  properties:
                    used:
                      description: Held by bound pods, whatever those did.
                      type: number
                    waited:
                      description: Asked for by a job that waited to start.
                      type: number
                    lost:
                      description: 'By cause: not worked on, because of an incident or a stall.'
                      type: object
                      additionalProperties:
                        type: number
                    since:
                      description: The totals have the entry once they go beyond this.
                      format: date-time
                      type: string
                    queue:
                      type: string
              isClosed:
                description: The job is over, and so are its pods.
                type: boolean
