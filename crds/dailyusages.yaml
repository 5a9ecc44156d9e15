# Generated from operator/piton/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dailyusages.piton.sh
spec:
  group: piton.sh
  scope: Cluster
  names:
    kind: DailyUsage
    listKind: DailyUsageList
    plural: dailyusages
    singular: dailyusage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {}
    additionalPrinterColumns:
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: One day's chip time, in chip-seconds. It is named after the day. Only Piton writes
          it.
        required:
        - status
        type: object
        properties:
          status:
            required:
            - until
            type: object
            properties:
              until:
                description: The rows cover the day up to this time.
                format: date-time
                type: string
              rows:
                type: array
                items:
                  required:
                  - namespace
                  - queue
                  - resource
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
                    namespace:
                      type: string
                    queue:
                      type: string
                    resource:
                      type: string
