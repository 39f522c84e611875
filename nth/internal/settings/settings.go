// Package settings reads the environment and the flags. A flag beats a variable, which beats the default.
package settings

import (
	"log/slog"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nodekit.dev/nodekit/daemonjob/api/jobcache"
	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/internal/node/drain"
	"nodekit.dev/nodekit/nth/internal/plan"
	"nodekit.dev/nodekit/nth/internal/webhook"
)

// Settings are checked, and in the form that their users take.
type Settings struct {
	NodeName   string
	QueueMode  bool
	Policy     plan.Policy
	Rules      drain.Rules
	Workers    int
	Disruption Disruption
	Webhook    webhook.Options
	Jobs       jobcache.Options

	Kubernetes Kubernetes
	Queue      Queue
	Metadata   Metadata
	Cloud      Cloud
	Confirmer  Confirmer
	Reporting  Reporting

	// Remarks are said once at start-up.
	Remarks []string
}

// Disruption is how the notices that can wait share the count of nodes out of service.
type Disruption struct {
	MaxUnavailable intstr.IntOrString
	// Namespace has the slots. If it is empty, the count is taken from the Nodes alone.
	Namespace string
}

// Kubernetes is how to reach the API server.
type Kubernetes struct {
	Host, Port string
	// QPS is zero for no limit.
	QPS, Burst  int
	ServerCache bool
}

// Queue is queue mode's own.
type Queue struct {
	URL, Region, Endpoint string
	Visibility            time.Duration
	DeleteIfNoNode        bool
	CheckTag              bool
	Tag                   string
	CompletionDelay       time.Duration
	// HookNames are the lifecycle hooks to answer. Empty is all.
	HookNames []string
	// HeartbeatInterval is zero for none.
	HeartbeatInterval, HeartbeatUntil time.Duration
}

// Metadata is IMDS mode's own.
type Metadata struct {
	// URL is empty for the real service.
	URL                          string
	Tries                        int
	Spot, Maintenance, Lifecycle bool
	UptimeFile                   string
}

// Reporting is logs, Events, metrics and the probe.
type Reporting struct {
	Level         slog.Level
	JSON          bool
	FormatVersion int

	Events      bool
	Annotations map[string]string

	Metrics     bool
	MetricsPort int
	Probe       bool
	ProbePort   int
	ProbePath   string
	Stall       time.Duration
}

// draft has the settings that only matter in combination.
type draft struct {
	Settings
	taint                          bool
	effect                         corev1.TaintEffect
	useProviderID                  bool
	rebalanceWatch, rebalanceDrain bool
	problems                       []error
}

func defaults() *draft {
	return &draft{effect: corev1.TaintEffectNoSchedule, Settings: Settings{
		Policy:     plan.Policy{SpareLocalVolumes: true, Timeout: 120 * time.Second, MaxParallel: 10, JobTimeout: 5 * time.Minute, LaunchTimeout: 30 * time.Minute},
		Jobs:       jobcache.Options{API: djv1.GroupVersion},
		Rules:      drain.Rules{IgnoreDaemonSets: true, DeleteEmptyDirs: true, Grace: -time.Second},
		Workers:    20,
		Cloud:      AWS,
		Disruption: Disruption{MaxUnavailable: intstr.FromString("10%")},
		Webhook:    webhook.Options{Headers: http.Header{"Content-Type": {"application/json"}}},
		Queue:      Queue{Visibility: 20 * time.Second, CheckTag: true, Tag: "aws-node-termination-handler/managed"},
		Metadata:   Metadata{Tries: 3, Spot: true, Maintenance: true},
		Reporting:  Reporting{FormatVersion: 1, MetricsPort: 9092, ProbePort: 8080, ProbePath: "/healthz", Stall: time.Minute},
	}}
}

func (d *draft) table() []setting {
	const day, year = 24 * 60 * 60, 365 * 24 * 60 * 60
	p, k, q, m, r, w := &d.Policy, &d.Kubernetes, &d.Queue, &d.Metadata, &d.Reporting, &d.Webhook
	actions := [...]plan.Action{plan.Ignore, plan.Cordon, plan.Drain}
	return []setting{
		text("NODE_NAME", &d.NodeName, "the node that the handler runs on; required"),
		text("POD_NAME", &d.Rules.OwnName, "the handler's pod, which is never evicted"),
		text("NAMESPACE", &d.Rules.OwnNamespace, "the namespace of the handler's pod, and of the lease").flagged("pod-namespace"),
		text("KUBERNETES_SERVICE_HOST", &k.Host, "the API server's host, unless KUBECONFIG is set"),
		text("KUBERNETES_SERVICE_PORT", &k.Port, "the API server's port, unless KUBECONFIG is set"),
		number("KUBE_API_QPS", &k.QPS, -1, 1e6, "requests a second to the API server; 0 for no limit"),
		number("KUBE_API_BURST", &k.Burst, 0, 1e6, "the burst that goes with KUBE_API_QPS; 0 for 10"),
		boolean("USE_APISERVER_CACHE", &k.ServerCache, "list a node's pods at resourceVersion 0, from the API server's cache"),
		number("WORKERS", &d.Workers, 1, 1e6, "how many nodes have eviction requests in flight"),
		number("MAX_PARALLEL_DRAINS", &p.MaxParallel, 0, 1e6, "how many nodes drain at once for notices with no deadline; 0 for any number"),
		custom("MAX_UNAVAILABLE", d.setMaxUnavailable, "a notice that can wait does so while this many nodes are out of service: a number, or a percentage that counts as at least 1").initially(d.Disruption.MaxUnavailable.String()),
		custom("DISRUPTION_NAMESPACE", d.setSlotNamespace, "the namespace of the Leases that count nodes out of service; unset, only the Nodes are counted"),

		boolean("ENABLE_SQS_TERMINATION_DRAINING", &d.QueueMode, "queue mode: read an SQS queue, and not the instance's metadata"),
		text("QUEUE_URL", &q.URL, "the SQS queue; required in queue mode"),
		text("AWS_REGION", &q.Region, "the queue's region; by default the one in its URL"),
		text("AWS_ENDPOINT", &q.Endpoint, "one address for every AWS service"),
		seconds("SQS_MSG_VISIBILITY_TIMEOUT_SEC", &q.Visibility, 1, 119, "how long a received message is hidden, from 1 to 119"),
		boolean("DELETE_SQS_MSG_IF_NODE_NOT_FOUND", &q.DeleteIfNoNode, "delete the message of an instance that has no Node, and complete its terminate hook even if it seems to be another cluster's"),
		boolean("CHECK_TAG_BEFORE_DRAINING", &q.CheckTag, "act only on instances with the managed tag").formerly("CHECK_ASG_TAG_BEFORE_DRAINING"),
		text("MANAGED_TAG", &q.Tag, "the key of the managed tag").formerly("MANAGED_ASG_TAG"),
		boolean("USE_PROVIDER_ID", &d.useProviderID, "never match a Node by its host name"),
		custom("LIFECYCLE_HOOK_NAMES", d.setHookNames, "complete only the lifecycle hooks with these names, joined by commas; unset for all"),
		seconds("COMPLETE_LIFECYCLE_ACTION_DELAY_SECONDS", &q.CompletionDelay, -year, 2*day, "wait this long before completing a lifecycle hook"),
		seconds("HEARTBEAT_INTERVAL", &q.HeartbeatInterval, 30, 3600, "the time between a terminate hook's heartbeats, from 30 to 3600; -1 for none").or("-1"),
		seconds("HEARTBEAT_UNTIL", &q.HeartbeatUntil, 60, 2*day, "how long after the message was sent heartbeats go on, from 60 to 172800; -1 for the most").or("-1"),
		seconds("LAUNCH_TIMEOUT_SECONDS", &p.LaunchTimeout, 0, 2*day, "abandon the launch hook of a node that is still being prepared after this long; 0 for never"),

		choice("CLOUD", &d.Cloud, [...]Cloud{AWS, Azure, GCE}, "aws, azure or gce"),
		choice("PAUSE_ACTION", &p.Pause, actions, "ignore, cordon or drain before an Azure freeze or a Compute Engine live migration").initially(string(plan.Ignore)),
		boolean("CONFIRM_TERMINATIONS", &d.Confirmer.Enabled, "Azure and Compute Engine: hear no notices, and only ask the compute API which machines are gone"),
		text("COMPUTE_API_URL", &d.Confirmer.URL, "another address for that API"),

		text("INSTANCE_METADATA_URL", &m.URL, "another address for the metadata service").flagged("metadata-url"),
		number("METADATA_TRIES", &m.Tries, 0, 100, "attempts at each metadata request"),
		boolean("ENABLE_SPOT_INTERRUPTION_DRAINING", &m.Spot, "IMDS mode: drain on a spot warning"),
		boolean("ENABLE_SCHEDULED_EVENT_DRAINING", &m.Maintenance, "IMDS mode: drain for scheduled maintenance"),
		boolean("ENABLE_ASG_LIFECYCLE_DRAINING", &m.Lifecycle, "IMDS mode: drain when Auto Scaling means to terminate"),
		boolean("ENABLE_REBALANCE_MONITORING", &d.rebalanceWatch, "IMDS mode: cordon on a rebalance recommendation"),
		boolean("ENABLE_REBALANCE_DRAINING", &d.rebalanceDrain, "IMDS mode: drain on a rebalance recommendation"),
		text("UPTIME_FROM_FILE", &m.UptimeFile, "IMDS mode: recognise a reboot by this file, and not /proc/uptime"),

		seconds("POD_TERMINATION_GRACE_PERIOD", &d.Rules.Grace, -year, year, "each pod's grace period; negative for its own").formerly("GRACE_PERIOD"),
		seconds("NODE_TERMINATION_GRACE_PERIOD", &p.Timeout, 0, year, "how long a drain may take, not counting its jobs; 0 for no limit. In IMDS mode, a spot drain begins this long before the deadline"),
		boolean("IGNORE_DAEMON_SETS", &d.Rules.IgnoreDaemonSets, "leave DaemonSets' pods; if false they fail the drain"),
		boolean("DELETE_LOCAL_DATA", &d.Rules.DeleteEmptyDirs, "evict pods with emptyDir volumes; if false they fail the drain"),
		boolean("DELETE_BLOCKED_PODS", &d.Rules.DeleteBlocked, "delete a pod that its disruption budget holds, just in time for its grace period"),
		boolean("CORDON_ONLY", &p.CordonOnly, "evict nothing"),
		boolean("CORDON_ONLY_WITH_LOCAL_VOLUMES", &p.SpareLocalVolumes, "while there is no deadline, evict nothing from a node whose pods have local volumes"),
		choice("REBALANCE_ACTION", &p.Rebalance, actions, "ignore, cordon or drain on a rebalance recommendation; unset, queue mode drains and IMDS mode follows the ENABLE_REBALANCE switches"),
		seconds("MAINTENANCE_LEAD_TIME_SECONDS", &p.LeadTime, 0, year, "begin this long before maintenance of a healthy instance; 0 for at once"),
		seconds("LOAD_BALANCER_DELAY_SECONDS", &p.BalancerDelay, 0, day, "wait this long between cordon and eviction, if the deadline allows"),
		boolean("DRY_RUN", &p.DryRun, "change nothing in the cluster, the queue or the cloud"),
		boolean("TAINT_NODE", &d.taint, "add a taint for the kind of notice"),
		custom("TAINT_EFFECT", d.setEffect, "TAINT_NODE's effect: NoSchedule, PreferNoSchedule or NoExecute").initially(string(d.effect)),
		boolean("ENABLE_OUT_OF_SERVICE_TAINT", &p.OutOfService, "taint a drained or dead node node.kubernetes.io/out-of-service"),
		boolean("EXCLUDE_FROM_LOAD_BALANCERS", &p.Marks.ExcludeFromLoadBalancers, "label a draining node node.kubernetes.io/exclude-from-external-load-balancers"),

		custom("LIFECYCLE_NAMESPACES", d.setNamespaces, "the namespaces whose DaemonJobs may delay a drain, joined by commas"),
		custom("DAEMON_JOB_API_VERSION", d.setJobAPI, "DaemonJob's GROUP/VERSION").initially(d.Jobs.API.String()),
		seconds("TERMINATION_JOB_TIMEOUT_SECONDS", &p.JobTimeout, 0, 2*day, "how long the jobs before or after a drain get while there is no deadline"),

		address("WEBHOOK_URL", &w.URL, "where to post each notice", "http", "https"),
		address("WEBHOOK_PROXY", &w.Proxy, "a proxy for the webhook", "http", "https", "socks5", "socks5h", "tcp"),
		custom("WEBHOOK_HEADERS", d.setHeaders, "the webhook's headers, as a JSON object; by default a Content-Type of application/json"),
		text("WEBHOOK_TEMPLATE", &w.Template, "the webhook's body, as a Go template; by default a line for Slack"),
		text("WEBHOOK_TEMPLATE_FILE", &w.TemplateFile, "a file with the webhook's template, which wins"),
		boolean("WEBHOOK_ONCE_PER_INSTANCE", &p.OncePerInstance, "post only an instance's first notice"),
		boolean("EMIT_KUBERNETES_EVENTS", &r.Events, "record Events"),
		custom("KUBERNETES_EVENTS_EXTRA_ANNOTATIONS", d.setAnnotations, "KEY=VALUE,... for each Event on a Node"),
		boolean("ENABLE_PROMETHEUS_SERVER", &r.Metrics, "serve /metrics"),
		number("PROMETHEUS_SERVER_PORT", &r.MetricsPort, 0, 65535, "the metrics' port"),
		boolean("ENABLE_PROBES_SERVER", &r.Probe, "serve the liveness probe"),
		number("PROBES_SERVER_PORT", &r.ProbePort, 0, 65535, "the probe's port"),
		text("PROBES_SERVER_ENDPOINT", &r.ProbePath, "the probe's path"),
		seconds("PROBES_STALL_SECONDS", &r.Stall, 3, day, "fail the probe after this long with no successful poll"),
		custom("LOG_LEVEL", d.setLevel, "debug, info or error").initially("info"),
		boolean("JSON_LOGGING", &r.JSON, "log in JSON"),
		number("LOG_FORMAT_VERSION", &r.FormatVersion, -1e6, 1e6, "1, or 2 to log event_type as monitor_type"),
	}
}
