---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: maintenances.nodekit.dev
spec:
  group: nodekit.dev
  names:
    kind: Maintenance
    listKind: MaintenanceList
    plural: maintenances
    shortNames:
    - mnt
    singular: maintenance
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.done
      name: Done
      type: integer
    - jsonPath: .status.active
      name: Active
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Complete")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Complete")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Maintenance takes the nodes that it selects, a few at a time,
          through a cordon, a drain, jobs and a reboot.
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
            description: MaintenanceSpec says which nodes are maintained, when, and
              how.
            properties:
              blockers:
                description: Blockers keep a node from being started, drained or rebooted.
                properties:
                  alerts:
                    description: |-
                      Alerts blocks every node while Prometheus has an active alert, or can't be asked.
                      A drain can raise alerts, or evict Prometheus. So once its drain has begun, a node waits only for firing alerts that are not about the node
                      or its pinned pods, going by labels such as node and pod. nodekit's own alerts about waiting work never block.
                    properties:
                      firingOnly:
                        description: FiringOnly ignores alerts that are still pending.
                          Those never hold back a node whose drain has begun.
                        type: boolean
                      ignore:
                        description: Ignore is a regular expression for the names
                          of alerts that don't block.
                        type: string
                      only:
                        description: Only is a regular expression for the names of
                          the only alerts that block.
                        type: string
                      url:
                        description: URL is the server's, such as http://prometheus.monitoring:9090.
                        pattern: ^https?://
                        type: string
                    required:
                    - url
                    type: object
                  podSelectors:
                    description: PodSelectors are label selectors, as kubectl's -l
                      takes them. A pod that matches one blocks its own node while
                      it is Pending or Running.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                type: object
              drain:
                description: |-
                  Drain says how the node is emptied.
                  It spares nodecfg's controller, and DaemonJob's if a job hooks in, since they may have no other node to go to.
                properties:
                  delaySeconds:
                    description: DelaySeconds is the wait between the cordon and the
                      drain, for example for load balancers to let go of the node.
                    format: int32
                    minimum: 0
                    type: integer
                  gracePeriodSeconds:
                    description: GracePeriodSeconds replaces each pod's own.
                    format: int32
                    minimum: 1
                    type: integer
                  podSelector:
                    description: PodSelector, as kubectl's -l takes it, limits the
                      drain to the pods that match.
                    type: string
                  timeoutSeconds:
                    description: |-
                      TimeoutSeconds is how long a drain may take, and how long a blocker may hold up a cordoned node. The node is then uncordoned,
                      and the Maintenance halts. The default is 3600.
                    format: int32
                    minimum: 1
                    type: integer
                type: object
              dryRun:
                description: DryRun leaves the nodes as they are, and shows their
                  order in the status.
                type: boolean
              labelsAfter:
                additionalProperties:
                  type: string
                description: LabelsAfter are put on a node when it is uncordoned after
                  its maintenance, and stay.
                type: object
              labelsBefore:
                additionalProperties:
                  type: string
                description: LabelsBefore are put on a node with its cordon, and taken
                  back with it.
                type: object
              maxUnavailable:
                anyOf:
                - type: integer
                - type: string
                description: 'MaxUnavailable is how many of its nodes may be out of
                  service at once, for any cause: a count or a percentage. The default
                  is 1.'
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be 1 or more, or a percentage from 1% to 100%
                  rule: 'type(self) == int ? self >= 1 && self <= 2147483647 : self.matches(''^(100|[1-9][0-9]?)%$'')'
              nodeNames:
                description: NodeNames limits it to the nodes of these names.
                items:
                  type: string
                maxItems: 500
                minItems: 1
                type: array
              nodeSelector:
                description: NodeSelector chooses nodes by label. Unset, it selects
                  none, unless nodeNames is set; {} selects all.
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
              notify:
                description: |-
                  Notify sends a message at each drain, reboot and uncordon, and when the Maintenance needs a person. {} takes the defaults.
                  Put a Shoutrrr URL under the key url in the Secret nodekit-notify, in nodekit's namespace. A change to the Secret takes about a minute to
                  arrive. A restart of the controller loses no message, but may repeat one. Only the generic webhook is tested.
                properties:
                  drain:
                    description: Drain is by default "Draining node %s".
                    type: string
                  key:
                    description: Key is one of the Secret nodekit-notify, in nodekit's
                      namespace. It has a Shoutrrr URL, or several that commas separate.
                      The default is url.
                    pattern: ^[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                    type: string
                  reboot:
                    description: Reboot is by default "Rebooting node %s".
                    type: string
                  uncordon:
                    description: Uncordon is by default "Node %s is back in service".
                    type: string
                type: object
              paused:
                description: Paused starts no further node.
                type: boolean
              reboot:
                description: |-
                  Reboot, if set, reboots each node after its drain. {} takes the defaults.
                  The node must return Ready with a new boot ID. The agent reboots it only once, even if the agent restarts.
                properties:
                  command:
                    description: Command is run on the node as root, with no shell.
                      The default is systemctl reboot.
                    items:
                      type: string
                    maxItems: 100
                    minItems: 1
                    type: array
                  delaySeconds:
                    description: DelaySeconds is the wait between the drain's jobs
                      and the reboot.
                    format: int32
                    minimum: 0
                    type: integer
                  timeoutSeconds:
                    description: TimeoutSeconds is how long the node has to be Ready
                      again before the Maintenance halts. The default is 1200.
                    format: int32
                    minimum: 1
                    type: integer
                type: object
              requiredJobs:
                description: RequiredJobs names DaemonJobs, as NAME or NAMESPACE/NAME,
                  that must exist and hook into this Maintenance before any node starts.
                items:
                  type: string
                maxItems: 100
                type: array
              retry:
                description: Retry is a number that you change to end a halt. The
                  step that failed is then tried again.
                format: int32
                type: integer
              sentinel:
                description: |-
                  Sentinel makes it run whenever a node needs it. Unset, it runs once on each node that existed when it was created.
                  If it is still set after a node's maintenance, that node is not rebooted again, and the Maintenance reports SentinelFailed.
                properties:
                  command:
                    description: Command is run on the node as root, with no shell,
                      for up to a minute. The exit status 0 means that the node needs
                      maintenance.
                    items:
                      type: string
                    maxItems: 100
                    minItems: 1
                    type: array
                  file:
                    description: File is a path on the node. The node needs maintenance
                      while it exists.
                    maxLength: 4096
                    pattern: ^/
                    type: string
                  periodSeconds:
                    description: PeriodSeconds is the time between looks. The default
                      is 60 for a file, and 3600 for a command.
                    format: int32
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: set either file or command
                  rule: '!has(self.file) || !has(self.command)'
              window:
                description: Window limits when work on a node may start. Work that
                  has begun is finished.
                properties:
                  days:
                    description: Days are names such as Mon or Monday, or numbers
                      from 0 for Sunday. The default is every day.
                    items:
                      anyOf:
                      - type: integer
                      - type: string
                      x-kubernetes-int-or-string: true
                    maxItems: 14
                    type: array
                  end:
                    description: End is a time of day. The default is midnight.
                    type: string
                  start:
                    description: Start is a time of day, such as "22:00" or "10pm".
                      The default is midnight.
                    type: string
                  timeZone:
                    description: TimeZone is a name such as Europe/Paris. The default
                      is UTC.
                    type: string
                type: object
            type: object
            x-kubernetes-validations:
            - message: 'a sentinel can''t be added or removed: create another Maintenance'
              rule: has(self.sentinel) == has(oldSelf.sentinel)
          status:
            description: MaintenanceStatus sums up the nodes.
            properties:
              active:
                format: int32
                type: integer
              completionTime:
                description: CompletionTime is when a Maintenance that runs once was
                  done. It starts no node after that.
                format: date-time
                type: string
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              done:
                description: Done are those that have had their maintenance, or need
                  none.
                format: int32
                type: integer
              halt:
                description: Halt is the failure that stopped it. It outlasts its
                  node.
                properties:
                  message:
                    type: string
                  node:
                    type: string
                  reason:
                    type: string
                  retry:
                    description: Retry is spec.retry at the time. The halt lasts while
                      that stays the same.
                    format: int32
                    type: integer
                required:
                - node
                - reason
                type: object
              nodes:
                description: Nodes are those that it selects, or is still working
                  on. The next three add up to it.
                format: int32
                type: integer
              observedGeneration:
                format: int64
                type: integer
              order:
                description: Order lists the nodes at work, and then those that wait,
                  in the order in which they are tried. It has the first 100.
                items:
                  description: NodeStep is where one node stands.
                  properties:
                    message:
                      description: Message says what the node is waiting for.
                      type: string
                    node:
                      type: string
                    nodeUID:
                      description: NodeUID is set for a node at work, so that its
                        deletion is noticed.
                      type: string
                    step:
                      description: Step is empty for a node that waits.
                      enum:
                      - Cordoning
                      - BeforeDrain
                      - Draining
                      - AfterDrain
                      - Rebooting
                      - AfterReboot
                      - Uncordoning
                      - Recovering
                      type: string
                  required:
                  - node
                  type: object
                type: array
              unsent:
                description: Unsent has the notifications about the Maintenance that
                  have yet to be sent.
                items:
                  description: Notification is a message. It is stored in the same
                    write as its cause, so that it outlasts the controller.
                  properties:
                    id:
                      type: string
                    key:
                      pattern: ^[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                      type: string
                    maintenance:
                      description: Maintenance and Key are kept here because the Maintenance
                        may be deleted before the message is sent.
                      type: string
                    text:
                      type: string
                    time:
                      description: Time puts messages in order.
                      format: date-time
                      type: string
                  required:
                  - id
                  - key
                  - maintenance
                  - text
                  - time
                  type: object
                type: array
              waiting:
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
