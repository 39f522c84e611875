---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: nodeconfigstates.nodekit.dev
spec:
  group: nodekit.dev
  names:
    kind: NodeConfigState
    listKind: NodeConfigStateList
    plural: nodeconfigstates
    shortNames:
    - ncs
    singular: nodeconfigstate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.progress.phase
      name: Phase
      type: string
    - jsonPath: .spec.progress.reason
      name: Reason
      type: string
    - jsonPath: .spec.progress.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodeConfigState is where the controller and one node's agent
          meet. It has the node's name.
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
            description: Spec is the controller's.
            properties:
              drained:
                description: Drained says that the node has been drained for the target.
                type: boolean
              dryRun:
                description: DryRun is what the node would have if no NodeConfig were
                  a dry run.
                properties:
                  id:
                    description: ID changes with the settings. An agent never tries
                      again an ID that it has rolled back.
                    type: string
                  settings:
                    description: Settings are what a node is given. What they leave
                      out stays as the node has it.
                    properties:
                      addConfigDir:
                        description: |-
                          AddConfigDir lets the agent give --config-dir to a kubelet that lacks it, through a systemd drop-in.
                          The drop-in is /etc/systemd/system/kubelet.service.d/zz-nodekit.conf. It repeats the unit's ExecStart, and the agent keeps it up to date. If
                          you edit the unit yourself, the restart of kubelet is left to you.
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
                                description: Directory is where the image has them.
                                  The default is /opt/cni/bin.
                                type: string
                              image:
                                type: string
                              names:
                                description: Names are those to install. The default
                                  is every file in the directory.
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
                                description: Masquerade gives the node's address to
                                  traffic that leaves the subnets.
                                type: boolean
                              name:
                                description: Name is the bridge's. The default is
                                  cni0.
                                type: string
                              subnets:
                                description: Subnets are this node's pod CIDRs, at
                                  most one for each IP family. The default is the
                                  Node's podCIDRs.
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
                                description: APIServer is the URL of the Kubernetes
                                  API.
                                type: string
                              linkInterface:
                                description: LinkInterface is the node's interface
                                  on the Neutron trunk port.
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
                                description: Masquerade gives the node's address to
                                  traffic that leaves the subnets.
                                type: boolean
                              subnets:
                                description: Subnets are this node's pod CIDRs, at
                                  most one for each IP family. The default is the
                                  Node's podCIDRs.
                                items:
                                  type: string
                                type: array
                            type: object
                        type: object
                      sysctls:
                        additionalProperties:
                          type: string
                        description: |-
                          Sysctls are kernel parameters, by their dotted names.
                          Those that kubelet sets itself, such as vm.overcommit_memory, may have only kubelet's values. Pods don't see one that is per namespace, such
                          as net.core.somaxconn. One that the kernel won't take back, such as vm.dirty_bytes, outlasts the NodeConfig until the next reboot.
                        type: object
                      taints:
                        description: Taints are kept on the Node. The last node that
                          one of nodekit's controllers can run on gets none that the
                          controller doesn't tolerate.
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
                              description: Required. The taint key to be applied to
                                a node.
                              type: string
                            timeAdded:
                              description: TimeAdded represents the time at which
                                the taint was added.
                              format: date-time
                              type: string
                            value:
                              description: The taint value corresponding to the taint
                                key.
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        type: array
                    type: object
                  sources:
                    items:
                      description: Source is one version of a NodeConfig.
                      properties:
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
                    type: array
                required:
                - id
                type: object
              next:
                description: Next waits for its turn, and for the agent's preview.
                properties:
                  id:
                    description: ID changes with the settings. An agent never tries
                      again an ID that it has rolled back.
                    type: string
                  settings:
                    description: Settings are what a node is given. What they leave
                      out stays as the node has it.
                    properties:
                      addConfigDir:
                        description: |-
                          AddConfigDir lets the agent give --config-dir to a kubelet that lacks it, through a systemd drop-in.
                          The drop-in is /etc/systemd/system/kubelet.service.d/zz-nodekit.conf. It repeats the unit's ExecStart, and the agent keeps it up to date. If
                          you edit the unit yourself, the restart of kubelet is left to you.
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
                                description: Directory is where the image has them.
                                  The default is /opt/cni/bin.
                                type: string
                              image:
                                type: string
                              names:
                                description: Names are those to install. The default
                                  is every file in the directory.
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
                                description: Masquerade gives the node's address to
                                  traffic that leaves the subnets.
                                type: boolean
                              name:
                                description: Name is the bridge's. The default is
                                  cni0.
                                type: string
                              subnets:
                                description: Subnets are this node's pod CIDRs, at
                                  most one for each IP family. The default is the
                                  Node's podCIDRs.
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
                                description: APIServer is the URL of the Kubernetes
                                  API.
                                type: string
                              linkInterface:
                                description: LinkInterface is the node's interface
                                  on the Neutron trunk port.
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
                                description: Masquerade gives the node's address to
                                  traffic that leaves the subnets.
                                type: boolean
                              subnets:
                                description: Subnets are this node's pod CIDRs, at
                                  most one for each IP family. The default is the
                                  Node's podCIDRs.
                                items:
                                  type: string
                                type: array
                            type: object
                        type: object
                      sysctls:
                        additionalProperties:
                          type: string
                        description: |-
                          Sysctls are kernel parameters, by their dotted names.
                          Those that kubelet sets itself, such as vm.overcommit_memory, may have only kubelet's values. Pods don't see one that is per namespace, such
                          as net.core.somaxconn. One that the kernel won't take back, such as vm.dirty_bytes, outlasts the NodeConfig until the next reboot.
                        type: object
                      taints:
                        description: Taints are kept on the Node. The last node that
                          one of nodekit's controllers can run on gets none that the
                          controller doesn't tolerate.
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
                              description: Required. The taint key to be applied to
                                a node.
                              type: string
                            timeAdded:
                              description: TimeAdded represents the time at which
                                the taint was added.
                              format: date-time
                              type: string
                            value:
                              description: The taint value corresponding to the taint
                                key.
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        type: array
                    type: object
                  sources:
                    items:
                      description: Source is one version of a NodeConfig.
                      properties:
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
                    type: array
                required:
                - id
                type: object
              nodeUID:
                description: |-
                  UID is a type that holds unique ID values, including UUIDs.  Because we
                  don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                  intent and helps make sure that UIDs and names do not get conflated.
                type: string
              podCIDRs:
                description: PodCIDRs are the Node's. They serve a bridge or ptp network
                  that names no subnets.
                items:
                  type: string
                type: array
              progress:
                description: Progress is the controller's verdict on a node.
                properties:
                  inEffect:
                    description: InEffect lists what the agent has verified, and whose
                      labels and taints are on the Node.
                    items:
                      description: Source is one version of a NodeConfig.
                      properties:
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
                    type: array
                  message:
                    type: string
                  phase:
                    description: Phase is how far a node has come.
                    enum:
                    - Waiting
                    - Draining
                    - Applying
                    - Done
                    - Failed
                    type: string
                  reason:
                    type: string
                  since:
                    description: Since is when the phase or the reason last changed.
                    format: date-time
                    type: string
                required:
                - phase
                type: object
              record:
                description: Record is the controller's own memory.
                properties:
                  attempt:
                    description: Attempt is set until the target has a final result.
                    properties:
                      layers:
                        items:
                          description: Layer is one NodeConfig's part of a revision.
                          properties:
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
                            settings:
                              description: Settings are what a node is given. What
                                they leave out stays as the node has it.
                              properties:
                                addConfigDir:
                                  description: |-
                                    AddConfigDir lets the agent give --config-dir to a kubelet that lacks it, through a systemd drop-in.
                                    The drop-in is /etc/systemd/system/kubelet.service.d/zz-nodekit.conf. It repeats the unit's ExecStart, and the agent keeps it up to date. If
                                    you edit the unit yourself, the restart of kubelet is left to you.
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
                                          description: Directory is where the image
                                            has them. The default is /opt/cni/bin.
                                          type: string
                                        image:
                                          type: string
                                        names:
                                          description: Names are those to install.
                                            The default is every file in the directory.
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
                                          description: Masquerade gives the node's
                                            address to traffic that leaves the subnets.
                                          type: boolean
                                        name:
                                          description: Name is the bridge's. The default
                                            is cni0.
                                          type: string
                                        subnets:
                                          description: Subnets are this node's pod
                                            CIDRs, at most one for each IP family.
                                            The default is the Node's podCIDRs.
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
                                          description: APIServer is the URL of the
                                            Kubernetes API.
                                          type: string
                                        linkInterface:
                                          description: LinkInterface is the node's
                                            interface on the Neutron trunk port.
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
                                          description: Masquerade gives the node's
                                            address to traffic that leaves the subnets.
                                          type: boolean
                                        subnets:
                                          description: Subnets are this node's pod
                                            CIDRs, at most one for each IP family.
                                            The default is the Node's podCIDRs.
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                  type: object
                                sysctls:
                                  additionalProperties:
                                    type: string
                                  description: |-
                                    Sysctls are kernel parameters, by their dotted names.
                                    Those that kubelet sets itself, such as vm.overcommit_memory, may have only kubelet's values. Pods don't see one that is per namespace, such
                                    as net.core.somaxconn. One that the kernel won't take back, such as vm.dirty_bytes, outlasts the NodeConfig until the next reboot.
                                  type: object
                                taints:
                                  description: Taints are kept on the Node. The last
                                    node that one of nodekit's controllers can run
                                    on gets none that the controller doesn't tolerate.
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
                                        description: Required. The taint key to be
                                          applied to a node.
                                        type: string
                                      timeAdded:
                                        description: TimeAdded represents the time
                                          at which the taint was added.
                                        format: date-time
                                        type: string
                                      value:
                                        description: The taint value corresponding
                                          to the taint key.
                                        type: string
                                    required:
                                    - effect
                                    - key
                                    type: object
                                  type: array
                              type: object
                            soakSeconds:
                              description: SoakSeconds was the NodeConfig's. It serves
                                the restore of one that is deleted without its finalizer.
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
                        type: array
                      suspects:
                        description: Suspects are blamed if it fails.
                        items:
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
                        type: array
                    type: object
                  layers:
                    items:
                      description: Layer is one NodeConfig's part of a revision.
                      properties:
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
                        settings:
                          description: Settings are what a node is given. What they
                            leave out stays as the node has it.
                          properties:
                            addConfigDir:
                              description: |-
                                AddConfigDir lets the agent give --config-dir to a kubelet that lacks it, through a systemd drop-in.
                                The drop-in is /etc/systemd/system/kubelet.service.d/zz-nodekit.conf. It repeats the unit's ExecStart, and the agent keeps it up to date. If
                                you edit the unit yourself, the restart of kubelet is left to you.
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
                                      description: Directory is where the image has
                                        them. The default is /opt/cni/bin.
                                      type: string
                                    image:
                                      type: string
                                    names:
                                      description: Names are those to install. The
                                        default is every file in the directory.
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
                                      description: Masquerade gives the node's address
                                        to traffic that leaves the subnets.
                                      type: boolean
                                    name:
                                      description: Name is the bridge's. The default
                                        is cni0.
                                      type: string
                                    subnets:
                                      description: Subnets are this node's pod CIDRs,
                                        at most one for each IP family. The default
                                        is the Node's podCIDRs.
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
                                      description: APIServer is the URL of the Kubernetes
                                        API.
                                      type: string
                                    linkInterface:
                                      description: LinkInterface is the node's interface
                                        on the Neutron trunk port.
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
                                      description: Masquerade gives the node's address
                                        to traffic that leaves the subnets.
                                      type: boolean
                                    subnets:
                                      description: Subnets are this node's pod CIDRs,
                                        at most one for each IP family. The default
                                        is the Node's podCIDRs.
                                      items:
                                        type: string
                                      type: array
                                  type: object
                              type: object
                            sysctls:
                              additionalProperties:
                                type: string
                              description: |-
                                Sysctls are kernel parameters, by their dotted names.
                                Those that kubelet sets itself, such as vm.overcommit_memory, may have only kubelet's values. Pods don't see one that is per namespace, such
                                as net.core.somaxconn. One that the kernel won't take back, such as vm.dirty_bytes, outlasts the NodeConfig until the next reboot.
                              type: object
                            taints:
                              description: Taints are kept on the Node. The last node
                                that one of nodekit's controllers can run on gets
                                none that the controller doesn't tolerate.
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
                                    description: Required. The taint key to be applied
                                      to a node.
                                    type: string
                                  timeAdded:
                                    description: TimeAdded represents the time at
                                      which the taint was added.
                                    format: date-time
                                    type: string
                                  value:
                                    description: The taint value corresponding to
                                      the taint key.
                                    type: string
                                required:
                                - effect
                                - key
                                type: object
                              type: array
                          type: object
                        soakSeconds:
                          description: SoakSeconds was the NodeConfig's. It serves
                            the restore of one that is deleted without its finalizer.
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
                    type: array
                  rejections:
                    description: Rejections last until their NodeConfigs change.
                    items:
                      description: Rejection is a version that a node rolled back
                        or refused.
                      properties:
                        deleted:
                          type: boolean
                        digest:
                          type: string
                        message:
                          type: string
                        name:
                          type: string
                        priority:
                          format: int32
                          type: integer
                        result:
                          description: Result is what became of a revision.
                          enum:
                          - Changing
                          - Verified
                          - Unverified
                          - Refused
                          - RolledBack
                          type: string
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
                      - result
                      - uid
                      type: object
                    type: array
                  revision:
                    description: Revision is the ID of the last that the node took,
                      and Layers are its parts.
                    type: string
                type: object
              soak:
                description: Soak, if set, makes the target provisional. The agent
                  rolls it back unless the soak passes.
                properties:
                  faults:
                    description: Faults are the Node's conditions that were already
                      bad, for which the change is not blamed.
                    items:
                      type: string
                    type: array
                  message:
                    description: Message says why it failed. With no verdict, the
                      rollback is waiting for the node's turn.
                    type: string
                  pods:
                    description: Pods are the pinned pods that were Ready before a
                      watch, which outlasts the slot that had them on record.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  restartsKubelet:
                    description: RestartsKubelet excuses pods that are unready for
                      a while, since a new kubelet probes them afresh.
                    type: boolean
                  seconds:
                    description: Seconds is how long it lasts, once the agent has
                      reported the reason Soaking.
                    format: int32
                    type: integer
                  since:
                    description: Since is when the controller heard that it had begun.
                    format: date-time
                    type: string
                  verdict:
                    description: Verdict is empty until the soak is over. A node that
                      hears none in time rolls back by itself.
                    enum:
                    - Passed
                    - Failed
                    type: string
                  watch:
                    description: 'Watch is set on a later node, whose soak holds no
                      other up: the node goes back into service once the change is
                      made.'
                    type: boolean
                required:
                - seconds
                type: object
              target:
                description: Target is what the node is to have now. Empty settings
                  restore it. While this is unset the agent keeps what it has.
                properties:
                  id:
                    description: ID changes with the settings. An agent never tries
                      again an ID that it has rolled back.
                    type: string
                  settings:
                    description: Settings are what a node is given. What they leave
                      out stays as the node has it.
                    properties:
                      addConfigDir:
                        description: |-
                          AddConfigDir lets the agent give --config-dir to a kubelet that lacks it, through a systemd drop-in.
                          The drop-in is /etc/systemd/system/kubelet.service.d/zz-nodekit.conf. It repeats the unit's ExecStart, and the agent keeps it up to date. If
                          you edit the unit yourself, the restart of kubelet is left to you.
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
                                description: Directory is where the image has them.
                                  The default is /opt/cni/bin.
                                type: string
                              image:
                                type: string
                              names:
                                description: Names are those to install. The default
                                  is every file in the directory.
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
                                description: Masquerade gives the node's address to
                                  traffic that leaves the subnets.
                                type: boolean
                              name:
                                description: Name is the bridge's. The default is
                                  cni0.
                                type: string
                              subnets:
                                description: Subnets are this node's pod CIDRs, at
                                  most one for each IP family. The default is the
                                  Node's podCIDRs.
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
                                description: APIServer is the URL of the Kubernetes
                                  API.
                                type: string
                              linkInterface:
                                description: LinkInterface is the node's interface
                                  on the Neutron trunk port.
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
                                description: Masquerade gives the node's address to
                                  traffic that leaves the subnets.
                                type: boolean
                              subnets:
                                description: Subnets are this node's pod CIDRs, at
                                  most one for each IP family. The default is the
                                  Node's podCIDRs.
                                items:
                                  type: string
                                type: array
                            type: object
                        type: object
                      sysctls:
                        additionalProperties:
                          type: string
                        description: |-
                          Sysctls are kernel parameters, by their dotted names.
                          Those that kubelet sets itself, such as vm.overcommit_memory, may have only kubelet's values. Pods don't see one that is per namespace, such
                          as net.core.somaxconn. One that the kernel won't take back, such as vm.dirty_bytes, outlasts the NodeConfig until the next reboot.
                        type: object
                      taints:
                        description: Taints are kept on the Node. The last node that
                          one of nodekit's controllers can run on gets none that the
                          controller doesn't tolerate.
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
                              description: Required. The taint key to be applied to
                                a node.
                              type: string
                            timeAdded:
                              description: TimeAdded represents the time at which
                                the taint was added.
                              format: date-time
                              type: string
                            value:
                              description: The taint value corresponding to the taint
                                key.
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        type: array
                    type: object
                  sources:
                    items:
                      description: Source is one version of a NodeConfig.
                      properties:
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
                    type: array
                required:
                - id
                type: object
            required:
            - nodeUID
            type: object
          status:
            description: Status is the agent's.
            properties:
              awaitsRepair:
                description: AwaitsRepair asks for a new revision with the same settings,
                  because the repair of some drift would disturb pods.
                type: boolean
              drift:
                description: Drift is the last that was repaired.
                properties:
                  at:
                    format: date-time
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
                - repairs
                - what
                type: object
              dryRun:
                description: DryRun previews spec.dryRun.
                properties:
                  diff:
                    description: Diff is a unified diff of the node's files. It is
                      empty if none would change.
                    type: string
                  drainFor:
                    description: DrainFor names the settings that can change only
                      on an empty node.
                    items:
                      type: string
                    type: array
                  message:
                    type: string
                  reason:
                    description: Reason is set if the revision would be refused, and
                      Message then names the fix.
                    type: string
                  restartsKubelet:
                    description: RestartsKubelet is set if kubelet's files would change.
                    type: boolean
                  revision:
                    description: Revision is its ID.
                    type: string
                  warnings:
                    description: Warnings are advice, and block nothing.
                    items:
                      type: string
                    type: array
                required:
                - revision
                type: object
              next:
                description: Next previews spec.next.
                properties:
                  diff:
                    description: Diff is a unified diff of the node's files. It is
                      empty if none would change.
                    type: string
                  drainFor:
                    description: DrainFor names the settings that can change only
                      on an empty node.
                    items:
                      type: string
                    type: array
                  message:
                    type: string
                  reason:
                    description: Reason is set if the revision would be refused, and
                      Message then names the fix.
                    type: string
                  restartsKubelet:
                    description: RestartsKubelet is set if kubelet's files would change.
                    type: boolean
                  revision:
                    description: Revision is its ID.
                    type: string
                  warnings:
                    description: Warnings are advice, and block nothing.
                    items:
                      type: string
                    type: array
                required:
                - revision
                type: object
              target:
                description: Target is how spec.target has fared.
                properties:
                  message:
                    description: Message has kubelet's own error, after a rollback.
                    type: string
                  reason:
                    type: string
                  result:
                    description: Result is what became of a revision.
                    enum:
                    - Changing
                    - Verified
                    - Unverified
                    - Refused
                    - RolledBack
                    type: string
                  revision:
                    description: Revision is its ID.
                    type: string
                  since:
                    format: date-time
                    type: string
                  warnings:
                    description: Warnings are advice, and block nothing.
                    items:
                      type: string
                    type: array
                required:
                - result
                - revision
                - since
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
