---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: daemonjobs.ctl.example.com
spec:
  group: ctl.example.com
  names:
    kind: DaemonJob
    listKind: DaemonJobList
    plural: daemonjobs
    shortNames:
    - dj
    singular: daemonjob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[0].reason
      name: Status
      type: string
    - jsonPath: .status.desiredNumberScheduled
      name: Desired
      type: integer
    - jsonPath: .status.numberReady
      name: Succeeded
      type: integer
    - jsonPath: .status.active
      name: Active
      type: integer
    - jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .status.skipped
      name: Skipped
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.schedule.next
      name: Next
      priority: 1
      type: string
    - jsonPath: .status.conditions[0].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: DaemonJob runs a pod to completion on every node that its template
          selects.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: DaemonJobSpec says what to run, where, how fast and how often.
            properties:
              activeDeadlineSeconds:
                description: |-
                  ActiveDeadlineSeconds limits each run of the whole job. Resuming a paused job restarts it.
                  A node that joins or reboots later gets the whole time for itself. Without a deadline, a pod that can't be created or scheduled is tried for
                  ever.
                format: int32
                maximum: 2147483647
                minimum: 1
                type: integer
              backoffLimit:
                description: |-
                  BackoffLimit is how often a node is retried. By default, a job is retried for ever, as the original DaemonJob's were.
                  The default is 3 instead if restartPolicy is Never or OnFailure, or if the job has disruptive, parallelism, canary, maxFailedNodes, onTermination or onMaintenance.
                format: int32
                maximum: 1000000
                minimum: 0
                type: integer
              backoffSeconds:
                description: BackoffSeconds is the wait before a node's first retry.
                  It doubles, up to 5 minutes. The default is 10.
                format: int32
                maximum: 300
                minimum: 1
                type: integer
              canary:
                description: Canary names the nodes that must succeed before any other
                  starts.
                properties:
                  count:
                    anyOf:
                    - type: integer
                    - type: string
                    description: 'Count takes any nodes: so many, or a percentage
                      rounded up.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a count from 1, or a percentage from 1% to
                        100%
                      rule: 'type(self) == int ? self >= 1 && self <= 1000000 : self.matches(''^([1-9][0-9]?|100)%$'')'
                  selector:
                    description: Selector takes the job's nodes that have these labels.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                type: object
                x-kubernetes-validations:
                - message: set either count or selector
                  rule: has(self.count) != has(self.selector)
              containerOrder:
                description: |-
                  ContainerOrder is Sequential (the default) or Parallel.
                  With Sequential, only the last container may have probes or a lifecycle.
                enum:
                - Sequential
                - Parallel
                type: string
              disruptive:
                description: |-
                  Disruptive says that the job may take a node out of service, so that each node waits for a slot in the count that all of nodekit shares.
                  If it is unset, a job is disruptive when it has parallelism or a canary, and its pod can reach the host.
                  A pod can reach the host if it has hostPID or hostIPC, or a container that is privileged, adds a capability or mounts a hostPath for
                  writing. A read-only mount counts too if it is a socket or a device, or overlaps /dev, /run or /var/run.
                type: boolean
              leavesVolumesAlone:
                description: |-
                  LeavesVolumesAlone declares that the job harms no data on a node's disks. Without it, a job with onJoin whose pod can
                  reach the host waits for a decision on a node that joins with volumes.
                type: boolean
              lostNodeSeconds:
                description: |-
                  LostNodeSeconds is how long a node may be down in the middle of its work before it has failed. The default is 300,
                  but a job with no limit on retries skips such a node.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              maxFailedNodes:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  MaxFailedNodes halts the job when more nodes than this have failed: a count, or a percentage rounded down.
                  The default is no limit.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count from 0, or a percentage from 0% to 100%
                  rule: 'type(self) == int ? self >= 0 && self <= 1000000 : self.matches(''^([1-9]?[0-9]|100)%$'')'
              nodeDeadlineSeconds:
                description: NodeDeadlineSeconds limits each node's time from its
                  first attempt, Pending and retries included.
                format: int32
                maximum: 2147483647
                minimum: 1
                type: integer
              outputLines:
                description: OutputLines is how many of the last lines of output each
                  result keeps, within 2 KiB. The default is 20.
                format: int32
                maximum: 100
                minimum: 0
                type: integer
              parallelism:
                anyOf:
                - type: integer
                - type: string
                description: 'Parallelism is how many nodes work at once: a count,
                  or a percentage rounded up. The default is all, or 1 if disruptive
                  is true.'
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count from 1, or a percentage from 1% to 100%
                  rule: 'type(self) == int ? self >= 1 && self <= 1000000 : self.matches(''^([1-9][0-9]?|100)%$'')'
              pauseImage:
                description: PauseImage is accepted and ignored.
                type: string
              paused:
                description: |-
                  Paused keeps new pods from starting. Running ones finish.
                  A paused gate keeps joining nodes waiting, and a paused hook keeps its Maintenance waiting.
                type: boolean
              rerun:
                description: Rerun asks for another run whenever its id changes.
                properties:
                  failedOnly:
                    description: FailedOnly limits the request to nodes that have
                      failed.
                    type: boolean
                  id:
                    description: ID is any text that differs from the last request's,
                      such as the time.
                    maxLength: 128
                    minLength: 1
                    type: string
                  nodes:
                    description: Nodes limits the request to the nodes of these names.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 500
                    minItems: 1
                    type: array
                required:
                - id
                type: object
              selector:
                description: Selector is accepted and ignored. It selects no nodes.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              template:
                description: |-
                  Template is the pod. Its nodeSelector, affinity and tolerations choose the nodes.
                  An edit applies to the pods that start later, and replaces those that are stuck. With restartPolicy OnFailure, or with no limit on retries,
                  kubelet restarts a container that fails. Otherwise each retry is a new pod, which runs every container again.
                properties:
                  metadata:
                    description: TemplateMetadata is copied to each pod.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      creationTimestamp:
                        description: CreationTimestamp is accepted and ignored. Generated
                          templates have it, as null.
                        nullable: true
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      name:
                        description: Name is accepted and ignored.
                        type: string
                      namespace:
                        description: Namespace is accepted and ignored.
                        type: string
                    type: object
                  spec:
                    description: Spec is an ordinary pod spec. The controller checks
                      it, and names any fault in the Complete condition.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  terminationGracePeriodSeconds:
                    description: TerminationGracePeriodSeconds applies if the spec
                      has none of its own.
                    format: int64
                    minimum: 0
                    type: integer
                required:
                - spec
                type: object
              triggers:
                description: Triggers say when to run again. With none, the job runs
                  once.
                properties:
                  maintenanceName:
                    description: MaintenanceName limits onMaintenance to the Maintenance
                      of this name. By default the job hooks into every one.
                    maxLength: 253
                    type: string
                  onJoin:
                    description: |-
                      OnJoin also runs on each node that joins, or becomes eligible, after the job has finished.
                      With the label nodekit.dev/gate=true, a joining node waits for the job, outside parallelism, canary and maxFailedNodes. The node waits even
                      if the job does not tolerate one of its taints, so keep such a job off a node with a selector.
                    type: boolean
                  onMaintenance:
                    description: |-
                      OnMaintenance runs on a node each time that a Maintenance works on it, and at no other time.
                      It is BeforeDrain, AfterDrain or AfterReboot. If the job fails, the Maintenance halts.
                      The job ignores parallelism, canary and maxFailedNodes, and is never Complete. A node with a taint that the job does not tolerate is not
                      started. Without nodeDeadlineSeconds, a pod that can't start fails after 10 minutes, and a running one has no limit.
                    enum:
                    - BeforeDrain
                    - AfterDrain
                    - AfterReboot
                    type: string
                  onReboot:
                    description: OnReboot runs again on a node after each of its reboots.
                    type: boolean
                  onTemplateChange:
                    description: OnTemplateChange runs again on every node when the
                      template changes.
                    type: boolean
                  onTermination:
                    description: |-
                      OnTermination runs on a node each time that the termination handler empties it, and at no other time.
                      It is BeforeDrain or AfterDrain.
                      The job ignores parallelism, canary and maxFailedNodes, tolerates the taints of a leaving node, and is never Complete. A pod's grace period
                      is cut to half of the time left. The handler stops waiting for a job that has not started after a third of its time, or after five minutes.
                    enum:
                    - BeforeDrain
                    - AfterDrain
                    type: string
                  schedule:
                    description: |-
                      Schedule runs on every node at these times, in cron's five fields or as @daily and the like.
                      If it is the only trigger, the first run waits for it.
                      Missed ticks count as one, and a node that has not finished lets a tick pass. Daylight saving can skip or repeat a tick, as in a CronJob.
                    maxLength: 256
                    type: string
                  startingDeadlineSeconds:
                    description: StartingDeadlineSeconds drops a tick that can't be
                      taken within this time. By default a late tick still runs.
                    format: int32
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  timeZone:
                    description: TimeZone is the schedule's, such as Europe/Paris.
                      The default is UTC.
                    maxLength: 64
                    type: string
                type: object
                x-kubernetes-validations:
                - message: 'onTermination can''t be combined with another trigger:
                    create another DaemonJob'
                  rule: '!has(self.onTermination) || !(has(self.onJoin) && self.onJoin
                    || has(self.onReboot) && self.onReboot || has(self.onTemplateChange)
                    && self.onTemplateChange || has(self.schedule))'
                - message: a timeZone or startingDeadlineSeconds needs a schedule
                  rule: has(self.schedule) || !has(self.timeZone) && !has(self.startingDeadlineSeconds)
                - message: 'onMaintenance can''t be combined with another trigger:
                    create another DaemonJob'
                  rule: '!has(self.onMaintenance) || !(has(self.onJoin) && self.onJoin
                    || has(self.onReboot) && self.onReboot || has(self.onTemplateChange)
                    && self.onTemplateChange || has(self.schedule) || has(self.onTermination))'
                - message: a maintenanceName needs onMaintenance
                  rule: has(self.onMaintenance) || !has(self.maintenanceName)
              ttlSecondsAfterFinished:
                description: |-
                  TTLSecondsAfterFinished deletes a finished job and its results. A job with triggers stays, and loses only its failed pods.
                  With onTermination or onMaintenance, it is how long after its end a deleted node's result stays: by default a day.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
            required:
            - template
            type: object
            x-kubernetes-validations:
            - message: 'triggers.onTermination can''t be added or removed: create
                another DaemonJob'
              rule: (has(self.triggers) && has(self.triggers.onTermination)) == (has(oldSelf.triggers)
                && has(oldSelf.triggers.onTermination))
            - message: a job with triggers.onTermination runs only when a node leaves,
                and takes no rerun
              rule: '!has(self.rerun) || !has(self.triggers) || !has(self.triggers.onTermination)'
            - message: 'triggers.onMaintenance can''t be added or removed: create
                another DaemonJob'
              rule: (has(self.triggers) && has(self.triggers.onMaintenance)) == (has(oldSelf.triggers)
                && has(oldSelf.triggers.onMaintenance))
            - message: a job with triggers.onMaintenance runs only in a Maintenance,
                and takes no rerun
              rule: '!has(self.rerun) || !has(self.triggers) || !has(self.triggers.onMaintenance)'
          status:
            description: DaemonJobStatus sums up the DaemonJobResults. Its size does
              not depend on the cluster's.
            properties:
              active:
                description: Active counts the nodes whose pod is pending or running.
                format: int32
                type: integer
              collisionCount:
                description: CollisionCount is accepted and never set.
                format: int32
                type: integer
              completionTime:
                description: CompletionTime is when it became Complete or Failed.
                format: date-time
                type: string
              conditions:
                description: |-
                  Conditions are Complete, then Failed, then Awaited if the job is a gate or has onTermination or onMaintenance,
                  then Degraded if it can wait for a slot or a decision.
                items:
                  description: |-
                    Condition is one fact about an object's state. Unlike metav1.Condition it needs
                    only a type and a status, because the tools that nodekit replaces stored no more.
                  properties:
                    lastTransitionTime:
                      description: LastTransitionTime is when the status last changed.
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              currentNumberScheduled:
                description: CurrentNumberScheduled counts those that have, or have
                  had, a pod.
                format: int32
                type: integer
              desiredNumberScheduled:
                description: DesiredNumberScheduled counts the nodes that take part.
                format: int32
                type: integer
              failed:
                description: Failed counts the nodes that have failed for good.
                format: int32
                type: integer
              internal:
                description: Internal is the controller's own record, and no part
                  of the API.
                properties:
                  canaryPassed:
                    description: CanaryPassed says that the canaries of that run have
                      succeeded.
                    type: boolean
                  halted:
                    description: Halted is the reason of a halt. It lasts until the
                      next run or edit, even if the failed nodes leave.
                    type: string
                  sealed:
                    description: Sealed says that the run has finished once, so that
                      only onJoin admits more nodes.
                    type: boolean
                  templateHash:
                    description: TemplateHash identifies the template of the last
                      run on all nodes.
                    type: string
                  wasGate:
                    description: WasGate says that the job is or has been a gate,
                      and so was written for new nodes. It outlasts every run.
                    type: boolean
                type: object
              numberAvailable:
                description: NumberAvailable equals numberReady.
                format: int32
                type: integer
              numberMisscheduled:
                description: NumberMisscheduled counts those that have a pod at work,
                  but are no longer eligible.
                format: int32
                type: integer
              numberReady:
                description: NumberReady counts those that have succeeded.
                format: int32
                type: integer
              numberUnavailable:
                description: NumberUnavailable counts those that have not succeeded.
                format: int32
                type: integer
              observedGeneration:
                format: int64
                type: integer
              problems:
                description: Problems groups the nodes that have failed or are delayed,
                  by reason.
                items:
                  description: NodeGroup is the nodes that share a reason.
                  properties:
                    count:
                      format: int32
                      type: integer
                    message:
                      description: Message is the first node's.
                      type: string
                    nodes:
                      description: Nodes names the first few.
                      items:
                        type: string
                      type: array
                    reason:
                      type: string
                  required:
                  - count
                  - reason
                  type: object
                type: array
              rerun:
                description: Rerun is the last request that was accepted.
                properties:
                  failedOnly:
                    description: FailedOnly limits the request to nodes that have
                      failed.
                    type: boolean
                  id:
                    description: ID is any text that differs from the last request's,
                      such as the time.
                    maxLength: 128
                    minLength: 1
                    type: string
                  nodes:
                    description: Nodes limits the request to the nodes of these names.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 500
                    minItems: 1
                    type: array
                  run:
                    format: int64
                    type: integer
                required:
                - id
                - run
                type: object
              run:
                description: 'Run counts the job''s starts: the first, and one for
                  each tick, template change and rerun.'
                format: int64
                type: integer
              schedule:
                description: ScheduleStatus is kept on the job, so that each tick
                  starts one run whatever else is deleted.
                properties:
                  for:
                    description: For is the schedule and time zone that next was worked
                      out from.
                    type: string
                  last:
                    format: date-time
                    type: string
                  next:
                    format: date-time
                    type: string
                  run:
                    description: Run is the run that the last tick started.
                    format: int64
                    type: integer
                required:
                - for
                - next
                type: object
              skipped:
                description: Skipped counts the nodes that take no part.
                format: int32
                type: integer
              skippedNodes:
                description: SkippedNodes groups the nodes that take no part, by reason.
                items:
                  description: NodeGroup is the nodes that share a reason.
                  properties:
                    count:
                      format: int32
                      type: integer
                    message:
                      description: Message is the first node's.
                      type: string
                    nodes:
                      description: Nodes names the first few.
                      items:
                        type: string
                      type: array
                    reason:
                      type: string
                  required:
                  - count
                  - reason
                  type: object
                type: array
              startTime:
                description: StartTime is when the job last began or resumed work.
                format: date-time
                type: string
              succeeded:
                description: Succeeded equals numberReady.
                format: int32
                type: integer
              updatedNumberScheduled:
                description: UpdatedNumberScheduled counts those whose last pod had
                  the present template.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
