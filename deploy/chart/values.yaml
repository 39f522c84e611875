# Names of Secrets for pulling the images, in the release's namespace.
imagePullSecrets: []

lifecycle:
  # Namespaces whose objects may keep a joining node closed, or delay a drain. The release's own always may.
  namespaces: []

# Confines each node agent's writes to its own node's objects. See docs/security.md.
admissionPolicy:
  # Install the ValidatingAdmissionPolicies.
  enabled: true
  # What a write outside those bounds meets. [Warn, Audit] lets it through, for a trial.
  validationActions: [Deny]

# The operator. It serves the storage objects in the release's namespace, and runs the gate for joining nodes.
operator:
  enabled: true
  # false leaves only the gate, and takes away the rights that storage needs. See docs/joining.md.
  storage: true
  # Open joining nodes once they are prepared. Only one release in a cluster may do this.
  gate: true
  # A whole image reference. The default is the name of a local build, and is in no registry.
  image: nodekit.dev/operator:dev
  # More replicas stand by for the leader.
  replicas: 1
  # The release of lost volumes halts when more nodes than this are lost at once.
  maxLostNodes: 2
  # 0 logs actions and errors; higher numbers log more.
  verbosity: 0
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []

# The node agent, which the operator runs where it is needed.
diskmaker:
  image: nodekit.dev/diskmaker:dev
  # Where each node keeps its links to disks. Existing PVs name paths in it, so choose it once.
  linkDirectory: /mnt/local-storage
  # How many disks one node cleans at a time. Unset leaves it to the agent.
  maxParallelCleans: null
  priorityClassName: ""

# The DaemonJob controller. It serves every namespace. See docs/daemonjob.md.
daemonjob:
  enabled: false
  image: nodekit.dev/daemonjob:dev
  # DaemonJob's API group and version: the original chart's crds.group_name and crds.group_version.
  group: ctl.example.com
  version: v1
  # Add DaemonJobs to the view, edit and admin roles. Whoever may create one can create pods in its namespace.
  aggregateRoles: true
  # More replicas stand by for the leader.
  replicas: 1
  # 0 logs runs, failures and errors; 1 logs each pod.
  verbosity: 0
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []

# NodeConfig's controller, and its agent on each node. See docs/nodeconfig.md.
nodecfg:
  enabled: false
  image: nodekit.dev/nodecfg:dev
  # More replicas stand by for the leader.
  replicas: 1
  # 0 logs rollouts and errors; 1 logs each node.
  verbosity: 0
  # Needed where a NodeConfig brings the cluster's first pod network. The controller then takes ports 8080 and 8081 of its node.
  hostNetwork: false
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  agent:
    kubeletUnit: kubelet.service
    # Where the container runtime finds CNI plugins.
    cniBinDir: /opt/cni/bin
    # How often to look for changed sysctls. Changed files are seen at once.
    resyncSeconds: 30
    # {host, port}, for nodes on which Services don't work without the network that a NodeConfig brings, such as Kuryr's.
    apiServer: {}
    resources:
      requests:
        cpu: 5m
        memory: 32Mi
    priorityClassName: system-node-critical
    nodeSelector:
      kubernetes.io/os: linux

# The static provisioner, which runs when there are classes. See docs/static-provisioner.md.
classes: []
#  - name: fast-disks
#    hostDir: /mnt/fast-disks     # Mount points, and links to disks, in here become PVs.
#    volumeMode: Filesystem
#    fsType: ext4
#    blockCleanerCommand: [/scripts/dd_zero.sh]
#    storageClass: true           # Also make the StorageClass.
#    reclaimPolicy: Delete

# Keys other than namespace, configMapName and finalizer go into the static provisioner's ConfigMap.
common:
  # The release's, if empty.
  namespace: ""
  configMapName: local-provisioner-config
  # Keep each PV until its node has recorded how it ended. The replaced image can't remove this finalizer.
  finalizer: false
  useJobForCleaning: false
  useNodeNameOnly: false
  setPVOwnerRef: false
  removeNodeNotReadyTaint: false
  provisionerNotReadyNodeTaintKey: sig-storage-local-static-provisioner/agent-not-ready

daemonset:
  name: local-volume-provisioner
  # diskmaker.image, if empty.
  image: ""
  imagePullPolicy: IfNotPresent
  serviceAccount: local-volume-provisioner
  # Labels to copy from the Node to its PVs.
  nodeLabels: []
  resources:
    requests:
      cpu: 10m
      memory: 48Mi
  priorityClassName: ""
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations: []

# The node termination handler, under aws-node-termination-handler's value names. See docs/nth.md.
# A setting that is empty here has the handler's own default.
nth:
  enabled: false
  # true runs a Deployment that reads queueURL. false runs a DaemonSet that reads each instance's metadata.
  enableSqsTerminationDraining: false
  image:
    repository: nodekit.dev/nth
    tag: dev
    pullPolicy: IfNotPresent
    pullSecrets: []

  dryRun: false
  cordonOnly: false
  # While a notice has no deadline, don't evict from a node whose pods can't move.
  cordonOnlyWithLocalVolumes: true
  # ignore, cordon or drain. Empty drains in queue mode, and follows the enableRebalance switches in IMDS mode.
  rebalanceAction: ""
  maintenanceLeadTimeSeconds: 0
  loadBalancerDelaySeconds: 0
  # How long the DaemonJobs before a drain, and those after it, get while there is no deadline. See docs/leaving.md.
  terminationJobTimeoutSeconds: 300
  # Delete a pod that its disruption budget holds, just in time for its grace period.
  deleteBlockedPods: false
  deleteLocalData: true
  ignoreDaemonSets: true
  podTerminationGracePeriod: -1
  nodeTerminationGracePeriod: 120
  taintNode: false
  taintEffect: ""
  enableOutOfServiceTaint: false
  excludeFromLoadBalancers: false

  logLevel: info
  logFormatVersion: 1
  jsonLogging: false
  emitKubernetesEvents: false
  kubernetesEventsExtraAnnotations: ""
  enablePrometheusServer: false
  prometheusServerPort: 9092
  webhookURL: ""
  # A Secret with the key webhookurl, in place of webhookURL.
  webhookURLSecretName: ""
  webhookHeaders: ""
  webhookProxy: ""
  webhookTemplate: ""
  webhookTemplateConfigMapName: ""
  webhookTemplateConfigMapKey: ""
  webhookOncePerInstance: false

  # Queue mode.
  queueURL: ""
  awsRegion: ""
  awsEndpoint: ""
  # For tests. Prefer a role, through serviceAccount.annotations or Pod Identity.
  awsAccessKeyID: ""
  awsSecretAccessKey: ""
  workers: ""
  # How many nodes drain at once for notices with no deadline. 0 is any number.
  maxParallelDrains: 10
  checkTagBeforeDraining: true
  managedTag: aws-node-termination-handler/managed
  # Deprecated. Each counts only if the one that replaced it, above, is empty.
  checkASGTagBeforeDraining: ""
  managedAsgTag: ""
  useProviderId: false
  deleteSqsMsgIfNodeNotFound: false
  sqsMsgVisibilityTimeoutSec: 20
  completeLifecycleActionDelaySeconds: -1
  heartbeatInterval: -1
  heartbeatUntil: -1
  # Abandon the launch hook of a node that is still behind the join gate after this long. 0 is never.
  launchTimeoutSeconds: 1800
  replicas: 1
  strategy: {}
  podDisruptionBudget: {}
  priorityClassName: system-cluster-critical
  topologySpreadConstraints: []
  serviceMonitor: {create: false, namespace: "", labels: {}, interval: 30s, sampleLimit: 0}

  # IMDS mode.
  enableSpotInterruptionDraining: true
  enableScheduledEventDraining: true
  enableASGLifecycleDraining: true
  enableRebalanceMonitoring: false
  enableRebalanceDraining: false
  enableProbesServer: false
  instanceMetadataURL: ""
  metadataTries: 3
  procUptimeFile: /proc/uptime
  # Without it, IMDSv2 needs a hop limit of 2.
  useHostNetwork: true
  targetNodeOs: linux
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 25%}
  daemonsetPriorityClassName: system-node-critical
  # Of each of these, the DaemonSet takes the linux one, else the plain one, else the daemonset one.
  daemonsetNodeSelector: {}
  daemonsetTolerations:
    - operator: Exists
  daemonsetAffinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
  linuxNodeSelector: {}
  linuxTolerations: []
  linuxAffinity: {}
  linuxPodLabels: {}
  linuxPodAnnotations: {}
  linuxDnsPolicy: ClusterFirstWithHostNet
  podMonitor: {create: false, namespace: "", labels: {}, interval: 30s, sampleLimit: 0}

  # The pod, in either mode.
  nameOverride: ""
  fullnameOverride: ""
  serviceAccount: {create: true, name: "", annotations: {}}
  rbac: {create: true}
  customLabels: {}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  affinity: {}
  tolerations: []
  dnsPolicy: ""
  dnsConfig: {}
  terminationGracePeriodSeconds: 30
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
  probes:
    httpGet: {path: /healthz, port: 8080}
    initialDelaySeconds: 5
    periodSeconds: 5
    timeoutSeconds: 5
  podSecurityContext:
    fsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
