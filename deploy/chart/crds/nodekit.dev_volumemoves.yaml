---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: volumemoves.nodekit.dev
spec:
  group: nodekit.dev
  names:
    kind: VolumeMove
    listKind: VolumeMoveList
    plural: volumemoves
    shortNames:
    - vmove
    singular: volumemove
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.claimName
      name: Claim
      type: string
    - jsonPath: .status.source.node
      name: From
      type: string
    - jsonPath: .status.target.node
      name: To
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          VolumeMove copies a claim's data to another volume while its pod runs. It then stops the pod, copies what has changed, and gives the claim the new volume.
          Deleting it cancels the move, unless the phase Switching has been reached.
          If the pod changes node, its other local volumes go too, each with a VolumeMove of its own.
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
            description: VolumeMoveSpec says what to move, and where. It can't be
              changed.
            properties:
              claimName:
                description: ClaimName names a PersistentVolumeClaim in the same namespace.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              keepSourceFor:
                description: KeepSourceFor is how long the source keeps its data after
                  the pod has become Ready on the target. The source then follows
                  its reclaim policy. The default is 24h.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration that is not negative, such as 90s, 10m
                    or 1h30m
                  rule: self.matches('^(0|([0-9]{1,6}([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$')
                    && duration(self) >= duration('0s')
              skipUnreadable:
                description: SkipUnreadable copies sectors that can't be read as zeros,
                  which damages the data. By default such a sector fails the move.
                type: boolean
              targetNode:
                description: TargetNode names the node to move to, which may be the
                  present one. By default nodekit chooses a node where the pod can
                  run.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              targetVolume:
                description: |-
                  TargetVolume names the PV to move to, which must be free, blank and of the claim's class. By default nodekit chooses one that is at least as large as the source.
                  A Filesystem volume can go to a smaller PV that you name here, if the claim's request and the data fit.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
            required:
            - claimName
            type: object
            x-kubernetes-validations:
            - message: 'can''t be changed: delete this VolumeMove, and create another'
              rule: self == oldSelf
          status:
            description: VolumeMoveStatus is all that the operator needs to go on
              after a restart.
            properties:
              blockedSince:
                description: BlockedSince is when the move, having copied the data,
                  first could not stop the pod. It is unset outside the phase Copying.
                format: date-time
                type: string
              claimUID:
                description: ClaimUID is that of the claim when the move began.
                type: string
              companions:
                description: Companions move the pod's other local volumes to the
                  target's node. This move leads them, so that the pod stops once,
                  and either all of its claims switch or none does.
                items:
                  description: Companion is a move that another one leads.
                  properties:
                    claimName:
                      description: ClaimName names the claim that it moves.
                      type: string
                    name:
                      type: string
                    targetVolume:
                      description: TargetVolume names the PV that the leader has chosen
                        for that claim.
                      type: string
                    uid:
                      description: UID is empty until that VolumeMove has been created.
                      type: string
                  required:
                  - claimName
                  - name
                  - targetVolume
                  type: object
                type: array
                x-kubernetes-list-type: atomic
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
              copy:
                description: Copy is the progress of the copy.
                properties:
                  activity:
                    description: Activity changes while the movers are at work.
                    format: int64
                    type: integer
                  checkedBytes:
                    description: CheckedBytes is how much that pass has read.
                    format: int64
                    type: integer
                  copies:
                    description: Copies counts the passes that have copied the whole
                      volume while the pod ran.
                    format: int32
                    type: integer
                  interruptions:
                    description: Interruptions counts the passes that have been cut
                      short since one was finished.
                    format: int32
                    type: integer
                  pass:
                    description: Pass counts the passes that have been started.
                    format: int32
                    type: integer
                  progressedAt:
                    description: ProgressedAt is when anything last got done.
                    format: date-time
                    type: string
                  sentBytes:
                    description: SentBytes is how much that pass has sent.
                    format: int64
                    type: integer
                  skipped:
                    description: Skipped names the first few files or offsets that
                      skipUnreadable has replaced with zeros.
                    items:
                      type: string
                    type: array
                  skippedCount:
                    description: SkippedCount counts them all.
                    format: int64
                    type: integer
                  startedAt:
                    description: StartedAt is when the present pass was ordered.
                    format: date-time
                    type: string
                  task:
                    description: 'Task is the present pass''s: Check, Copy or Finish.
                      It is empty between passes.'
                    type: string
                  totalBytes:
                    description: TotalBytes is an estimate of what the latest pass
                      must read.
                    format: int64
                    type: integer
                  verified:
                    description: Verified means that the target has been compared
                      with the source, after the pod had stopped.
                    type: boolean
                type: object
              failure:
                description: Failure is set from the phase Cancelling on.
                properties:
                  message:
                    type: string
                  podStopped:
                    description: PodStopped means that the move had begun to stop
                      the pod.
                    type: boolean
                  reason:
                    type: string
                required:
                - message
                - reason
                type: object
              inUse:
                description: InUse means that a pod was using the claim, or waiting
                  to.
                type: boolean
              leader:
                description: Leader is the VolumeMove that has this one among its
                  companions.
                properties:
                  name:
                    type: string
                  uid:
                    description: UID is empty until that VolumeMove has been created.
                    type: string
                required:
                - name
                type: object
              message:
                description: Message says what the move is doing or waiting for, or
                  why it failed.
                type: string
              operator:
                description: Operator is the namespace of the operator that makes
                  the move. The pods that copy run there.
                type: string
              phase:
                description: Phase is Pending, Copying, Stopping, Syncing, Switching,
                  Starting and Completed in turn, or else Cancelling and Failed. The
                  pod is down from Stopping until Starting.
                type: string
              queued:
                description: Queued means that the move waits for other moves, and
                  for nothing else.
                type: boolean
              savedClaim:
                description: SavedClaim is the claim as JSON, from which the claim
                  is created again.
                type: string
              since:
                description: Since is when the phase began.
                format: date-time
                type: string
              source:
                description: Source is the volume that the claim had.
                properties:
                  name:
                    description: Name and UID are the PV's.
                    type: string
                  node:
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                required:
                - name
                - node
                - uid
                type: object
              target:
                description: Target is the volume that the claim is to have.
                properties:
                  name:
                    description: Name and UID are the PV's.
                    type: string
                  node:
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                required:
                - name
                - node
                - uid
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
