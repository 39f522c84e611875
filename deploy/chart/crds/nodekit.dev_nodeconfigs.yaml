---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: nodeconfigs.nodekit.dev
spec:
  group: nodekit.dev
  names:
    kind: NodeConfig
    listKind: NodeConfigList
    plural: nodeconfigs
    shortNames:
    - nc
    singular: nodeconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.updated
      name: Updated
      type: integer
    - jsonPath: .status.changing
      name: Changing
      type: integer
    - jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.priority
      name: Priority
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodeConfig is the configuration of the nodes that it selects.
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
            description: NodeConfigSpec says which nodes get the settings, and how
              fast.
            properties:
              addConfigDir:
                description: |-
                  AddConfigDir lets the agent give --config-dir to a kubelet that lacks it, through a systemd drop-in.
                  The drop-in is /etc/systemd/system/kubelet.service.d/zz-nodekit.conf. It repeats the unit's ExecStart, and the agent keeps it up to date. If
                  you edit the unit yourself, the restart of kubelet is left to you.
                type: boolean
              dryRun:
                description: DryRun leaves the nodes as they are, and has each report
                  its diff.
                type: boolean
              kubeProxy:
                description: |-
                  KubeProxy holds fields of kubeproxy.config.k8s.io/v1alpha1 KubeProxyConfiguration.
                  They are written to /etc/kubernetes/kube-proxy.yaml. nodekit neither points kube-proxy at that file nor restarts it.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              kubelet:
                description: |-
                  Kubelet holds fields of kubelet.config.k8s.io/v1beta1 KubeletConfiguration. Kubelet merges them over the node's own: maps by key, and lists
                  whole. So a node keeps the evictionHard thresholds that you don't name; 0% turns one off. The field is raw because a drop-in is a merge
                  patch, in which false, null and absent all differ.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              kubeletUnset:
                description: |-
                  KubeletUnset names settings to remove from the node's own kubelet configuration, such as evictionHard.nodefs.available.
                  A null under kubelet has the same effect, but kubectl apply removes nulls from a manifest.
                items:
                  type: string
                type: array
              labels:
                additionalProperties:
                  type: string
                description: |-
                  Labels are kept on the Node. Those of nodekit and of Kubernetes' own controllers are refused, as is one that would take the node out of
                  nodeSelector. Rendered files leave out a label that kubelet may not set.
                type: object
              maxUnavailable:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  MaxUnavailable is how many of its nodes may be out of service at once, for any cause: a count or a percentage. The default is 1.
                  A percentage rounds down, to at least 1. If it is set, it also limits other NodeConfigs' changes to these nodes.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be 1 or more, or a percentage from 1% to 100%
                  rule: 'type(self) == int ? self >= 1 && self <= 2147483647 : self.matches(''^(100|[1-9][0-9]?)%$'')'
              network:
                description: Network is the pods' network.
                properties:
                  binaries:
                    description: |-
                      Binaries are CNI plugins to install on the node.
                      A short-lived pod copies them, so the chart's imagePullSecrets apply. Nothing in the image is run. They are fetched once for each image
                      reference, so use a digest or a new tag.
                    properties:
                      directory:
                        description: Directory is where the image has them. The default
                          is /opt/cni/bin.
                        type: string
                      image:
                        type: string
                      names:
                        description: Names are those to install. The default is every
                          file in the directory.
                        items:
                          type: string
                        type: array
                    required:
                    - image
                    type: object
                  bridge:
                    description: |-
                      Bridge joins pods to a Linux bridge.
                      It needs CNI plugins 1.0 or later. Routes between nodes are yours to make.
                    properties:
                      masquerade:
                        description: Masquerade gives the node's address to traffic
                          that leaves the subnets.
                        type: boolean
                      name:
                        description: Name is the bridge's. The default is cni0.
                        type: string
                      subnets:
                        description: Subnets are this node's pod CIDRs, at most one
                          for each IP family. The default is the Node's podCIDRs.
                        items:
                          type: string
                        type: array
                    type: object
                  conflist:
                    description: |-
                      Conflist is any CNI network configuration list.
                      Only its cniVersion, its name and each plugin's type are checked.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  kuryr:
                    description: |-
                      Kuryr gives pods OpenStack Neutron ports, and takes the place of kube-proxy.
                      The condition KubeProxyExcluded gives the command that keeps kube-proxy off its nodes. Set the chart's nodecfg.agent.apiServer first, since
                      the agent would otherwise reach the API server through a Service.
                    properties:
                      apiServer:
                        description: APIServer is the URL of the Kubernetes API.
                        type: string
                      linkInterface:
                        description: LinkInterface is the node's interface on the
                          Neutron trunk port.
                        type: string
                    type: object
                  mtu:
                    description: |-
                      MTU is that of the pods' interfaces, for Bridge and PTP. Unset, it is that of the node's default route in a cluster, and the plugin's
                      default in rendered files.
                    format: int32
                    type: integer
                  ptp:
                    description: |-
                      PTP routes to each pod over its own veth pair.
                      It has the same needs as Bridge.
                    properties:
                      masquerade:
                        description: Masquerade gives the node's address to traffic
                          that leaves the subnets.
                        type: boolean
                      subnets:
                        description: Subnets are this node's pod CIDRs, at most one
                          for each IP family. The default is the Node's podCIDRs.
                        items:
                          type: string
                        type: array
                    type: object
                type: object
              nodeSelector:
                description: |-
                  NodeSelector chooses nodes by label. Unset, it selects none; {} selects all.
                  A node that registers again and is no longer selected keeps its files. To restore it, select it with an empty NodeConfig.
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
              paused:
                description: Paused starts the change on no further node.
                type: boolean
              priority:
                description: |-
                  Priority decides between NodeConfigs that set the same thing on a node. The higher wins.
                  Maps are merged by key, and taints by key and effect. Other lists, and the network plugin, are replaced whole.
                format: int32
                type: integer
              retry:
                description: Retry is a number that you change to try again the settings
                  that a node has rolled back or refused.
                format: int32
                type: integer
              soakSeconds:
                description: |-
                  SoakSeconds is how long a change runs on one node before other nodes get it. The trial is repeated for each workload that has pinned pods.
                  Later nodes are watched for as long, while the rollout goes on. The default is 60, which is long enough for Kubernetes to notice a dead node.
                  0 turns the soak off. A first node that was drained stays cordoned through its soak, since its rollback needs an empty node too.
                format: int32
                maximum: 86400
                minimum: 0
                type: integer
              sysctls:
                additionalProperties:
                  type: string
                description: |-
                  Sysctls are kernel parameters, by their dotted names.
                  Those that kubelet sets itself, such as vm.overcommit_memory, may have only kubelet's values. Pods don't see one that is per namespace, such
                  as net.core.somaxconn. One that the kernel won't take back, such as vm.dirty_bytes, outlasts the NodeConfig until the next reboot.
                type: object
              taints:
                description: Taints are kept on the Node. The last node that one of
                  nodekit's controllers can run on gets none that the controller doesn't
                  tolerate.
                items:
                  description: |-
                    The node this Taint is attached to has the "effect" on
                    any pod that does not tolerate the Taint.
                  properties:
                    effect:
                      description: |-
                        Required. The effect of the taint on pods
                        that do not tolerate the taint.
                        Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: Required. The taint key to be applied to a node.
                      type: string
                    timeAdded:
                      description: TimeAdded represents the time at which the taint
                        was added.
                      format: date-time
                      type: string
                    value:
                      description: The taint value corresponding to the taint key.
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
            type: object
            x-kubernetes-validations:
            - fieldPath: .network
              message: a node has one network plugin
              rule: '!has(self.network) || [has(self.network.kuryr), has(self.network.bridge),
                has(self.network.ptp), has(self.network.conflist)].filter(given, given).size()
                <= 1'
          status:
            description: NodeConfigStatus sums up the nodes.
            properties:
              changing:
                format: int32
                type: integer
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
              failed:
                format: int32
                type: integer
              halt:
                description: Halt is the rollback that stopped the rollout. It outlasts
                  its node.
                properties:
                  message:
                    description: Message has kubelet's own error.
                    type: string
                  node:
                    type: string
                  version:
                    description: Version is a Source, or its deletion.
                    properties:
                      deleted:
                        type: boolean
                      digest:
                        type: string
                      name:
                        type: string
                      priority:
                        format: int32
                        type: integer
                      retry:
                        format: int32
                        type: integer
                      uid:
                        description: |-
                          UID is a type that holds unique ID values, including UUIDs.  Because we
                          don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                          intent and helps make sure that UIDs and names do not get conflated.
                        type: string
                    required:
                    - digest
                    - name
                    - uid
                    type: object
                required:
                - node
                - version
                type: object
              lastDrift:
                description: LastDrift is the latest that an agent repaired on one
                  of the nodes.
                properties:
                  at:
                    format: date-time
                    type: string
                  node:
                    type: string
                  repairs:
                    description: Repairs counts how often that has happened.
                    format: int64
                    type: integer
                  what:
                    description: What lists the files and sysctls that were last repaired.
                    items:
                      type: string
                    type: array
                required:
                - at
                - node
                - repairs
                - what
                type: object
              nodes:
                description: Nodes are those that it selects, Ready or not, and those
                  that have yet to give it up. The next four add up to it.
                format: int32
                type: integer
              observedGeneration:
                format: int64
                type: integer
              problems:
                description: Problems are some of the nodes that have failed or delay
                  the rollout. NodeConfigStates have them all.
                items:
                  description: Problem is what is wrong on a node.
                  properties:
                    message:
                      type: string
                    node:
                      type: string
                    reason:
                      type: string
                  required:
                  - node
                  - reason
                  type: object
                type: array
              proof:
                description: Proof is where the present version has soaked.
                properties:
                  soaks:
                    items:
                      description: ProvenSoak is one kind of node on which a change
                        did no harm.
                      properties:
                        removal:
                          description: Removal is set if the change took the settings
                            away.
                          type: boolean
                        workload:
                          description: Workload is the UID of a controller whose replica
                            was pinned to the node. Empty stands for any node.
                          type: string
                      type: object
                    maxItems: 500
                    type: array
                  version:
                    description: Version is a Source, or its deletion.
                    properties:
                      deleted:
                        type: boolean
                      digest:
                        type: string
                      name:
                        type: string
                      priority:
                        format: int32
                        type: integer
                      retry:
                        format: int32
                        type: integer
                      uid:
                        description: |-
                          UID is a type that holds unique ID values, including UUIDs.  Because we
                          don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                          intent and helps make sure that UIDs and names do not get conflated.
                        type: string
                    required:
                    - digest
                    - name
                    - uid
                    type: object
                required:
                - version
                type: object
              updated:
                format: int32
                type: integer
              waiting:
                format: int32
                type: integer
              wouldChange:
                description: WouldChange is a dry run's finding.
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
