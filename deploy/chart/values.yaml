# Secrets for pulling the images, in the release's namespace: names, or maps with the key name.
imagePullSecrets: []

# What the components share for nodes that join and leave.
lifecycle:
  # Namespaces whose objects may keep a joining node closed, or delay a drain. The release's own always may.
  namespaces: []
  # The namespace of the Leases that count nodes out of service. It is the release's own by default. Give every release in a cluster the same one.
  # If the termination handler's QUEUE_URL comes from extraEnv, or refers to a variable, the chart can't work out the name of the handler's own Lease.
  # The handler then gets the right to change any Lease in the release's namespace, whatever you set here.
  leaseNamespace: ""

# Confines each node agent's writes to its own node's objects. See docs/concepts/security.md.
admissionPolicy:
  # Install the ValidatingAdmissionPolicies.
  enabled: true
  # What happens when an agent writes to another node's object. For a trial, [Warn, Audit] allows the write and reports it.
  validationActions: [Deny]

# Objects for the Prometheus operator and Grafana. See docs/guides/monitor.md.
monitoring:
  # Make monitors and alert rules, if the cluster has their CRDs. The operator makes those of its agents regardless.
  enabled: true
  # For every monitor and rule, the operator's too, so that your Prometheus selects them.
  labels: {}
  # Service accounts that may read the metrics, each as {namespace, name}. Needed only if your Prometheus may not get /metrics already.
  scrapers: []
  # NodekitFreeVolumesLow fires when less than this share of a class's volumes is free.
  minFreeVolumesPercent: 10
  # Names of the chart's alerts to leave out.
  disabledAlerts: []
  # Where your readers find docs/guides/runbook.md. Each alert's runbook_url is this, with the alert's name as the anchor.
  # Empty takes the page on GitHub if the images are a release's on ghcr.io, and otherwise the page's path in the repository.
  runbookURL: ""
  dashboard:
    # Put the Grafana dashboard in a ConfigMap.
    enabled: false
    # The labels by which Grafana's sidecar finds it.
    labels: {grafana_dashboard: "1"}

# The operator. It serves the storage objects in the release's namespace, and runs the gate for joining nodes.
operator:
  # Install it, and the account of its node agents.
  enabled: true
  # false leaves only the gate, and takes away the rights that storage needs. See docs/guides/prepare-new-nodes.md.
  storage: true
  # Open joining nodes once they are prepared. Only one release in a cluster may do this.
  gate: true
  # A whole image reference. The default is the name of a local build, and is in no registry.
  image: nodekit.dev/operator:dev
  # More replicas stand by for the leader, spread over nodes and under a disruption budget.
  replicas: 1
  # The release of lost volumes halts when more nodes than this are lost at once.
  maxLostNodes: 2
  # Limits on VolumeMoves. See docs/guides/move-a-volume.md.
  moves:
    # The most moves that copy to or from one node at once.
    perNode: 1
    # The most bytes that a move sends in a second while its pod runs; "0" is no limit. The last pass, for which the pod is down, has no limit.
    bandwidth: 200Mi
  # 0 logs actions and errors; higher numbers log more.
  verbosity: 0
  # The container's requests and limits. The memory is enough for 5,000 nodes with 4 volumes each, and 500 need about 70Mi.
  resources:
    requests:
      cpu: 10m
      memory: 160Mi
  # The pod's priority class.
  priorityClassName: ""
  # Where the pod may run.
  nodeSelector:
    kubernetes.io/os: linux
  # Added to its toleration of nodekit.dev/preparing.
  tolerations: []

# The node agent, which the operator runs where it is needed.
diskmaker:
  # A whole image reference.
  image: nodekit.dev/diskmaker:dev
  # Where each node keeps its links to disks. Existing PVs name paths in it, so choose it once.
  linkDirectory: /mnt/local-storage
  # How many disks one node cleans at a time. Unset leaves it to the agent.
  maxParallelCleans: null
  # The agents' requests and limits. Empty requests 10m of CPU and 40Mi of memory.
  resources: {}
  # The agents' priority class. With the default, kubelet doesn't evict them from a node under pressure.
  priorityClassName: system-node-critical

# The DaemonJob controller. It serves every namespace. See docs/concepts/jobs.md.
daemonjob:
  # Install it.
  enabled: false
  # A whole image reference.
  image: nodekit.dev/daemonjob:dev
  # DaemonJob's API group. The original chart's crds.group_name works too, and wins.
  group: ctl.example.com
  # Its version, which can change only along with the group. The original chart's crds.group_version works too, and wins.
  version: v1
  # Add DaemonJobs to the view, edit and admin roles. Whoever may create one can create pods in its namespace.
  aggregateRoles: true
  # More replicas stand by for the leader, spread over nodes and under a disruption budget.
  replicas: 1
  # 0 logs runs, failures and errors; 1 logs each pod.
  verbosity: 0
  # The container's requests and limits.
  resources:
    requests:
      cpu: 10m
      memory: 128Mi
  # The pod's priority class.
  priorityClassName: ""
  # Where the pod may run.
  nodeSelector:
    kubernetes.io/os: linux
  # Added to its toleration of nodekit.dev/preparing.
  tolerations: []

# NodeConfig's controller, and its agent on each node. See docs/concepts/rollouts.md.
nodecfg:
  # Install both.
  enabled: false
  # A whole image reference, for both.
  image: nodekit.dev/nodecfg:dev
  # More replicas stand by for the leader, spread over nodes and under a disruption budget.
  replicas: 1
  # 0 logs rollouts and errors; 1 logs each node.
  verbosity: 0
  # Needed where a NodeConfig brings the cluster's first pod network. The controller then takes ports 8080 and 8081 of its node.
  hostNetwork: false
  # The controller's requests and limits.
  resources:
    requests:
      cpu: 10m
      memory: 176Mi
  # The controller's priority class.
  priorityClassName: ""
  # Where the controller may run.
  nodeSelector:
    kubernetes.io/os: linux
  # Added to the controller's toleration of nodekit.dev/preparing. The agent tolerates every taint.
  tolerations: []
  agent:
    # The systemd unit that runs kubelet.
    kubeletUnit: kubelet.service
    # Where the container runtime finds CNI plugins.
    cniBinDir: /opt/cni/bin
    # How often to look for changed sysctls. Changed files are seen at once.
    resyncSeconds: 30
    # {host, port}, for nodes on which Services don't work without the network that a NodeConfig brings, such as Kuryr's.
    apiServer: {}
    # The agent's requests and limits.
    resources:
      requests:
        cpu: 5m
        memory: 32Mi
    # The agent's priority class.
    priorityClassName: system-node-critical
    # The nodes that get an agent.
    nodeSelector:
      kubernetes.io/os: linux

# The static provisioner's classes. It runs when there are any. See docs/guides/static-provisioner.md.
# Each class needs a name and a hostDir, which is its directory on the node. These keys are optional:
# mountDir is where the pod mounts that directory, and defaults to hostDir.
# volumeMode is Filesystem, the default, or Block, which a mount point can't serve.
# fsType is the filesystem that kubelet makes on a disk.
# accessMode defaults to ReadWriteOnce.
# namePattern has globs, separated by commas, for the entries to take. The default is *.
# blockCleanerCommand cleans a disk. A number after dd_zero.sh or shred.sh is the number of passes.
# preloaded offers an entry that already has data, unless the record says that a claim has used it.
# selector has node selector terms for further nodes that can reach the PVs.
# storageClass creates the StorageClass, with the class's reclaimPolicy and allowedTopologies. It is true, or a map of
# reclaimPolicy, isDefaultClass and provisioner.
classes: []
#  - name: fast-disks
#    hostDir: /mnt/fast-disks     # Mount points, and links to disks, in here become PVs.
#    volumeMode: Filesystem
#    fsType: ext4
#    blockCleanerCommand: [/scripts/dd_zero.sh]
#    preloaded: false             # Offer an entry that already has data, if no record knows it as used.
#    cleanAfter: 24h              # Keep a deleted claim's data this long. By default it is cleaned at once.
#    storageClass: true           # Also make the StorageClass.
#    reclaimPolicy: Delete

# From here to nth, the values are the static provisioner's alone, under its own chart's value names.

# The static provisioner's image, if it is not diskmaker.image. If you name the old provisioner's image here, the chart uses diskmaker.image instead.
image: ""
# When to pull the static provisioner's image. Empty is IfNotPresent.
imagePullPolicy: ""
# Names the static provisioner's objects after the release and this.
nameOverride: ""
# The whole name of the static provisioner's objects. Empty is local-volume-provisioner.
fullnameOverride: ""
# If true, the static provisioner cleans block devices in Jobs, each named cleanup- and its PV's name. A Job checks the PV and the disk
# again before it writes. It doesn't get the provisioner's additional mounts, so a cleaning script of your own must be in the image.
useJobForCleaning: null
# More tolerations for those Jobs.
jobTolerations: []
# If true, the static provisioner leaves the Node's UID out of its name on its PVs.
useNodeNameOnly: null
# If true, the Node owns the static provisioner's PVs, so that they are deleted with it.
setPVOwnerRef: null
# If true, the static provisioner also writes a PV's affinity in the old alpha annotation.
useAlphaAPI: null
# Labels for each of the static provisioner's PVs.
labelsForPV: {}
# Labels that the static provisioner copies from the Node to its PVs. In its ConfigMap, the key is nodeLabelsForPV.
nodeLabels: []
# The period of the static provisioner's slow resync, such as 5m. Empty leaves it to the agent.
minResyncPeriod: ""
# If true, the static provisioner removes the start-up taint from its Node once it is ready.
removeNodeNotReadyTaint: null
# That taint's key. Empty is sig-storage-local-static-provisioner/agent-not-ready.
provisionerNotReadyNodeTaintKey: ""
# The path of a kubeconfig for the static provisioner to use instead of its account. The admission policy doesn't confine its user.
kubeConfigEnv: ""
# The Linux nodes that get a static provisioner.
nodeSelector: {}
# The static provisioner's affinity.
affinity: {}
# Added to the static provisioner's toleration of nodekit.dev/preparing.
tolerations: []
# The static provisioner's priority class. Empty means system-node-critical.
priorityClassName: ""
# The static provisioner's requests and limits. Empty requests 10m of CPU and 48Mi of memory.
resources: {}
# More labels for the static provisioner's pods.
podLabels: {}
# More annotations for the static provisioner's pods.
podAnnotations: {}
# The update strategy of the static provisioner's DaemonSet.
updateStrategy: {}
# The static provisioner's init containers. They may mount provisioner-dev, provisioner-config and each class's directory, by the class's name.
initContainers: []
# More volumes for the static provisioner's pods.
additionalVolumes: []
# More mounts for the static provisioner's container.
additionalVolumeMounts: []
# Mount the node's /dev in the static provisioner, which links to disks need.
mountDevVolume: true
# Run the static provisioner privileged, which block devices need.
privileged: true
# The static provisioner's security context. Its own key privileged wins.
securityContext: {}
# Unless false, a privileged static provisioner shares the host's PID namespace, to see who has a volume open.
hostPID: null
# Replaces the static provisioner's readiness probe, which gets /ready.
readinessProbe: {}
# The static provisioner's start-up probe.
startupProbe: {}

# The static provisioner's liveness probe. null leaves it out.
livenessProbe:
  # Set it to null to use another kind of probe.
  tcpSocket: {port: metrics}
  # Seconds between probes.
  periodSeconds: 20
  # Seconds after which one fails.
  timeoutSeconds: 5

# The static provisioner's account.
serviceAccount:
  # Make it.
  create: true
  # Its name. Empty is the name that nameOverride or fullnameOverride gives, or else local-volume-provisioner.
  name: ""

# The static provisioner's roles.
rbac:
  # Make them.
  create: true
  # More rules for its ClusterRole, such as those that init containers need.
  extraRules: []

# A Service and a ServiceMonitor for the static provisioner, in place of its PodMonitor.
serviceMonitor:
  # Make them.
  enabled: false
  # How often Prometheus scrapes.
  interval: 10s
  # The ServiceMonitor's namespace. Empty is the static provisioner's.
  namespace: ""
  # Added to monitoring.labels.
  additionalLabels: {}
  # The endpoint's relabelings.
  relabelings: []

# More of the static provisioner's settings. The older names under common and daemonset work too: see docs/guides/migrating-static-provisioner.md.
common:
  # Its namespace. Empty is the release's.
  namespace: ""
  # The name of its ConfigMap. Empty is local-provisioner-config, or follows nameOverride or fullnameOverride.
  configMapName: ""
  # Keep each PV until its node has recorded how it ended. The replaced image can't remove this finalizer.
  # Without it, a used volume is held if its PV is deleted while the provisioner is down.
  finalizer: false

# The node termination handler, under aws-node-termination-handler's value names. See docs/concepts/termination.md.
# A setting that is empty here has the handler's own default. docs/reference/settings.md describes each.
nth:
  # Install it.
  enabled: false
  # aws, azure or gce. See docs/guides/handle-terminations.md for the last two.
  cloud: aws
  # true runs a Deployment that reads queueURL. false runs a DaemonSet that reads each instance's metadata.
  enableSqsTerminationDraining: false
  image:
    # The image's name, without its tag.
    repository: nodekit.dev/nth
    # A tag, or a digest that starts with sha256.
    tag: dev
    # When to pull it.
    pullPolicy: IfNotPresent
    # Added to imagePullSecrets, each as {name}.
    pullSecrets: []
  fallback:
    # The image that runs if the one above is aws-node-termination-handler's.
    image: nodekit.dev/nth:dev

  # Change nothing in the cluster, the queue or the cloud.
  # In queue mode, give a dry run its own queue, because reading a message hides it.
  dryRun: false
  # Evict nothing.
  cordonOnly: false
  # While a notice has no deadline, don't evict from a node whose pods can't move.
  cordonOnlyWithLocalVolumes: true
  # ignore, cordon or drain. Empty drains in queue mode, and follows the enableRebalance switches in IMDS mode.
  rebalanceAction: ""
  # While this many nodes are out of service, the handler acts only on urgent notices. A percentage counts as at least 1.
  maxUnavailable: 10%
  # Begin this long before scheduled maintenance. 0 begins at once.
  # Stops and retirements mean failing hardware, and ignore this.
  maintenanceLeadTimeSeconds: 0
  # Wait this long between the cordon and the first eviction.
  loadBalancerDelaySeconds: 0
  # How long the DaemonJobs before a drain, and those after it, get while there is no deadline. See docs/concepts/termination.md.
  # If IAM does not allow DescribeLifecycleHooks, a terminate hook's deadline is unknown, so keep this well below the hook's timeout.
  terminationJobTimeoutSeconds: 300
  # Delete a pod that its disruption budget holds, just in time for its grace period.
  deleteBlockedPods: false
  # If false, a pod with an emptyDir fails the drain.
  deleteLocalData: true
  # If false, a DaemonSet's pod fails the drain.
  ignoreDaemonSets: true
  # Seconds that replace each pod's own grace period, unless negative.
  podTerminationGracePeriod: -1
  # Seconds after which a drain fails.
  # In IMDS mode, work on a spot warning begins this long before the interruption, so less than 120 shortens the jobs' time.
  nodeTerminationGracePeriod: 120
  # Taint the node, as well as cordoning it.
  # On AWS the key is aws-node-termination-handler/ followed by spot-itn, rebalance-recommendation, scheduled-maintenance or
  # asg-lifecycle-termination. Elsewhere it is nth.nodekit.dev/ followed by preemption, termination, maintenance or pause.
  taintNode: false
  # That taint's effect. Empty is NoSchedule.
  # With NoExecute, Kubernetes evicts the pods without waiting for any job.
  taintEffect: ""
  # Taint a drained or dead node node.kubernetes.io/out-of-service.
  # A node is dead if it is not Ready and the cloud says that its machine is stopped or gone. A suspended machine may still write, and gets no
  # taint.
  enableOutOfServiceTaint: false
  # Label a draining node so that load balancers leave it out.
  excludeFromLoadBalancers: false

  # debug, info or error.
  logLevel: info
  # 2 logs event_type as monitor_type.
  logFormatVersion: 1
  # Log JSON.
  jsonLogging: false
  # Record Events on Nodes and pods.
  # A notice's reason is SpotInterruption, RebalanceRecommendation, ScheduledEvent, StateChange, ASGLifecycle or UnknownInterruption. A step's
  # is PreDrain, Cordon, CordonAndDrain, TerminationJobs, PostDrain, CancelDrain or Uncordon, with Error appended if it fails. The other
  # warnings are MonitorError, DeadlineMissed and LaunchAbandoned. Pods get PodEviction.
  emitKubernetesEvents: false
  # Annotations for those Events, as KEY=VALUE with commas between.
  kubernetesEventsExtraAnnotations: ""
  # Serve metrics. The handler's monitor and alerts need this.
  enablePrometheusServer: false
  # Their port, which in IMDS mode is one of the node's.
  prometheusServerPort: 9092
  # Where to post each notice.
  # A post is sent when the first drain ends, or 30 seconds before the deadline. It is tried up to six times, and a restart of the handler may
  # repeat it.
  webhookURL: ""
  # A Secret with the key webhookurl, in place of webhookURL.
  webhookURLSecretName: ""
  # The post's headers, as JSON or a map.
  webhookHeaders: ""
  # A proxy for the post.
  # HTTPS_PROXY does not apply.
  webhookProxy: ""
  # The post's body, as a Go template.
  # It has Sprig's functions, and a value between JSON quotes is escaped. The fields are EventID, Kind, Monitor, Description, State, StartTime,
  # EndTime, NodeName, NodeLabels, Pods, InstanceID, InstanceType, ProviderID, AutoScalingGroupName, IsManaged, NodeProcessed and InProgress,
  # which are also under InterruptionEvent. IMDS mode adds AccountId, InstanceLifeCycle, PublicHostname, PublicIP, LocalHostname, LocalIP,
  # AvailabilityZone and Region, also under NodeMetadata. On Azure and Compute Engine, Kind is SPOT_ITN, ASG_LIFECYCLE, SCHEDULED_EVENT or
  # PAUSE.
  webhookTemplate: ""
  # A ConfigMap that holds the template instead.
  # The template may have 1 MiB, and is read for each post.
  webhookTemplateConfigMapName: ""
  # The template's key in it.
  webhookTemplateConfigMapKey: ""
  # Post only for a node's first notice.
  webhookOncePerInstance: false

  # Queue mode.

  # The SQS queue. Queue mode requires it.
  # An upgrade that changes it stops the old pods from polling at once, so check that the new pods start.
  queueURL: ""
  # Empty takes the region from queueURL.
  awsRegion: ""
  # One address for every AWS service.
  awsEndpoint: ""
  # For tests. Prefer a role, through serviceAccount.annotations or Pod Identity.
  awsAccessKeyID: ""
  # For tests, with awsAccessKeyID.
  awsSecretAccessKey: ""
  # How many nodes have requests in flight.
  workers: ""
  # How many nodes drain at once for notices with no deadline. 0 is any number.
  maxParallelDrains: 10
  # Act only on instances that have managedTag.
  checkTagBeforeDraining: true
  # That tag's key.
  managedTag: aws-node-termination-handler/managed
  # Deprecated. It counts unless checkTagBeforeDraining is changed.
  checkASGTagBeforeDraining: ""
  # Deprecated. It counts unless managedTag is changed.
  managedAsgTag: ""
  # Never match an instance to a Node by its DNS name.
  useProviderId: false
  # Delete the message of an instance that has no Node, and complete its hook even if it seems to be another cluster's.
  deleteSqsMsgIfNodeNotFound: false
  # Complete only the lifecycle hooks with these names. Empty completes all.
  lifecycleHookNames: []
  # How long a received message stays hidden, from 1 to 119.
  sqsMsgVisibilityTimeoutSec: 20
  # Wait this long before completing a hook, unless negative.
  completeLifecycleActionDelaySeconds: -1
  # Seconds between a terminate hook's heartbeats. -1 sends none.
  heartbeatInterval: -1
  # Seconds after which they stop. -1 is 48 hours.
  heartbeatUntil: -1
  # Abandon the launch hook of a node that is still behind the join gate after this long. 0 is never.
  launchTimeoutSeconds: 1800
  # More replicas stand by for the leader.
  replicas: 1
  # The Deployment's strategy.
  strategy: {}
  # The spec of the budget that several replicas get. Empty lets one be down. One replica gets none.
  podDisruptionBudget: {}
  # The Deployment's priority class.
  priorityClassName: system-cluster-critical
  # How the replicas spread. Empty prefers a node for each.
  topologySpreadConstraints: []
  # Queue mode's monitor. An unset create follows monitoring.enabled.
  serviceMonitor: {create: null, namespace: "", labels: {}, interval: 30s, sampleLimit: 0}

  # IMDS mode.

  # Drain on a spot warning.
  enableSpotInterruptionDraining: true
  # Drain for scheduled maintenance.
  enableScheduledEventDraining: true
  # Drain when Auto Scaling is about to terminate the instance.
  enableASGLifecycleDraining: true
  # Cordon on a rebalance recommendation.
  enableRebalanceMonitoring: false
  # Drain on a rebalance recommendation.
  enableRebalanceDraining: false
  # Serve the liveness probe, which takes a port of the node's. Queue mode always serves it.
  enableProbesServer: false
  # Another address for the metadata service.
  instanceMetadataURL: ""
  # How often to try each request to it.
  metadataTries: 3
  # The node's file by which a reboot is recognised.
  procUptimeFile: /proc/uptime
  # Without it, IMDSv2 needs a hop limit of 2.
  # GKE needs it too, since it shows other pods only a part of the metadata. Pod Security allows it only in a privileged namespace.
  useHostNetwork: true
  # It must include linux. There is no Windows image.
  targetNodeOs: linux
  # The DaemonSet's update strategy.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 25%}
  # The DaemonSet's priority class.
  daemonsetPriorityClassName: system-node-critical
  # The DaemonSet's, unless linuxNodeSelector or nodeSelector is set.
  daemonsetNodeSelector: {}
  # The DaemonSet's, unless linuxTolerations or tolerations is set.
  daemonsetTolerations:
    - operator: Exists
  # The DaemonSet's, unless linuxAffinity or affinity is set.
  daemonsetAffinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
  # Replaces nodeSelector for the DaemonSet.
  linuxNodeSelector: {}
  # Replaces tolerations for the DaemonSet.
  linuxTolerations: []
  # Replaces affinity for the DaemonSet.
  linuxAffinity: {}
  # Added to podLabels for the DaemonSet.
  linuxPodLabels: {}
  # Added to podAnnotations for the DaemonSet.
  linuxPodAnnotations: {}
  # The DaemonSet's, unless dnsPolicy is set.
  linuxDnsPolicy: ClusterFirstWithHostNet
  # IMDS mode's monitor. An unset create follows monitoring.enabled.
  podMonitor: {create: null, namespace: "", labels: {}, interval: 30s, sampleLimit: 0}

  # Azure and Compute Engine, where the DaemonSet takes IMDS mode's values for its pod.

  # ignore, cordon or drain before a freeze or a live migration.
  pauseAction: ignore
  confirmer:
    # Run the Deployment that asks the compute API which machines are gone. A dry run has none.
    enabled: true
    # Annotations for its account, such as those of a workload identity.
    serviceAccountAnnotations: {}
    # More labels for its pod.
    podLabels: {}
    # Where it may run, besides on Linux.
    nodeSelector: {}
    # Its tolerations.
    tolerations: []
    # Another address for the compute API, as in a sovereign cloud.
    computeURL: ""
    # More variables, such as those of the cloud's credentials.
    # Without a workload identity, Azure's are AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, or else the VM's managed identity is
    # used.
    extraEnv: []

  # The pod, in either mode.

  # Replaces nth in the name nodekit-nth.
  nameOverride: ""
  # Replaces that whole name.
  fullnameOverride: ""
  # The pod's account. An empty name is the workload's, or default if create is false.
  serviceAccount: {create: true, name: "", annotations: {}}
  # Whether to make its roles.
  # A role of your own must allow get, list and patch on Nodes, list on pods, create on pods/eviction and get on DaemonSets. The handler names
  # any optional permission that it lacks when it starts. A feature that extraEnv turns on gets no rule.
  rbac: {create: true}
  # Labels for the handler's objects.
  customLabels: {}
  # More labels for the pod.
  podLabels: {}
  # Annotations for the pod.
  podAnnotations: {}
  # Where the pod may run, besides on Linux.
  nodeSelector: {}
  # The pod's affinity.
  affinity: {}
  # The pod's tolerations.
  tolerations: []
  # The pod's DNS policy.
  dnsPolicy: ""
  # The pod's DNS settings.
  dnsConfig: {}
  # How long the handler gets to stop.
  terminationGracePeriodSeconds: 30
  # The container's requests and limits.
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
  # The liveness probe. The handler serves the path and port that it names.
  probes:
    httpGet: {path: /healthz, port: 8080}
    initialDelaySeconds: 5
    periodSeconds: 5
    timeoutSeconds: 5
  # The pod's security context.
  podSecurityContext:
    fsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  # The container's.
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
  # More variables. Each replaces the chart's of the same name.
  extraEnv: []
  # More volumes.
  extraVolumes: []
  # Where to mount them.
  extraVolumeMounts: []
