package settings

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"nodekit.dev/nodekit/nth/internal/plan"
)

// regionInURL matches sqs.REGION.amazonaws.com and its private, legacy and local kin.
var regionInURL = regexp.MustCompile(`[./]((?:[a-z]{2}|eusc)(?:-[a-z]+){1,2}-\d+)[./]`)

func (d *draft) remark(format string, args ...any) {
	d.Remarks = append(d.Remarks, fmt.Sprintf(format, args...))
}

// check notes what is wrong with a setting, if anything is.
func (d *draft) check(name string, err error) {
	if err != nil {
		d.problems = append(d.problems, fmt.Errorf("%s: %w", name, err))
	}
}

func (d *draft) refuse(wrong bool, text string) {
	if wrong {
		d.problems = append(d.problems, errors.New(text))
	}
}

func (d *draft) setEffect(value string) error {
	switch effect := corev1.TaintEffect(value); effect {
	case corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute:
		d.effect = effect
	default:
		// aws-node-termination-handler accepts an invalid effect, so this only warns.
		d.remark("TAINT_EFFECT %q is not an effect: using NoSchedule", value)
	}
	return nil
}

func (d *draft) setNamespaces(value string) error {
	for name := range strings.SplitSeq(value, ",") {
		name = strings.TrimSpace(name)
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("%q is not a namespace's name", name)
		}
		if !slices.Contains(d.Jobs.Namespaces, name) {
			d.Jobs.Namespaces = append(d.Jobs.Namespaces, name)
		}
	}
	return nil
}

func (d *draft) setMaxUnavailable(value string) error {
	digits, percent := strings.CutSuffix(value, "%")
	if n, err := whole(digits, 1, 1e6); err != nil || percent && n > 100 {
		return fmt.Errorf("%q is neither a whole number from 1 up nor a percentage from 1%% to 100%%", value)
	}
	d.Disruption.MaxUnavailable = intstr.Parse(value)
	return nil
}

func (d *draft) setSlotNamespace(value string) error {
	if len(validation.IsDNS1123Label(value)) > 0 {
		return fmt.Errorf("%q is not a namespace's name", value)
	}
	d.Disruption.Namespace = value
	return nil
}

func (d *draft) setHookNames(value string) error {
	for name := range strings.SplitSeq(value, ",") {
		name = strings.TrimSpace(name)
		if name == "" {
			return fmt.Errorf("%q has an empty name", value)
		}
		d.Queue.HookNames = append(d.Queue.HookNames, name)
	}
	return nil
}

func (d *draft) setJobAPI(value string) error {
	api := &d.Jobs.API
	api.Group, api.Version, _ = strings.Cut(value, "/")
	if len(validation.IsDNS1123Subdomain(api.Group))+len(validation.IsDNS1123Label(api.Version)) > 0 {
		return fmt.Errorf("%q is not GROUP/VERSION", value)
	}
	return nil
}

func (d *draft) setLevel(value string) error {
	if !slices.Contains([]string{"debug", "info", "error"}, strings.ToLower(value)) {
		return fmt.Errorf("%q is not debug, info or error", value)
	}
	return d.Reporting.Level.UnmarshalText([]byte(value))
}

func (d *draft) setHeaders(value string) error {
	var headers map[string]string
	if json.Unmarshal([]byte(value), &headers) != nil {
		return errors.New(`not a JSON object of strings, such as {"Content-type":"application/json"}`)
	}
	d.Webhook.Headers = http.Header{}
	for name, value := range headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return errors.New("a name or value has a character that HTTP forbids")
		}
		d.Webhook.Headers.Set(name, value)
	}
	return nil
}

func (d *draft) setAnnotations(value string) error {
	d.Reporting.Annotations = map[string]string{}
	for pair := range strings.SplitSeq(value, ",") {
		key, value, found := strings.Cut(strings.TrimSpace(pair), "=")
		if !found || len(validation.IsQualifiedName(strings.ToLower(key))) > 0 {
			return fmt.Errorf("%q is not KEY=VALUE with a valid annotation key", pair)
		}
		d.Reporting.Annotations[key] = value
	}
	return nil
}

// combine works out the settings that depend on others.
func (d *draft) combine(getenv func(string) string) {
	q, r, k := &d.Queue, &d.Reporting, &d.Kubernetes
	d.refuse(d.NodeName == "", "NODE_NAME: required")
	d.refuse(!strings.HasPrefix(r.ProbePath, "/"), "PROBES_SERVER_ENDPOINT: must begin with /")
	d.refuse(r.Probe && r.Metrics && r.ProbePort == r.MetricsPort && r.ProbePort != 0, "PROBES_SERVER_PORT: must differ from PROMETHEUS_SERVER_PORT")
	d.refuse(q.HeartbeatInterval > 0 && !d.QueueMode, "HEARTBEAT_INTERVAL: only for queue mode")
	d.refuse(q.HeartbeatUntil > 0 && q.HeartbeatInterval == 0, "HEARTBEAT_UNTIL: needs HEARTBEAT_INTERVAL")
	d.refuse(q.HeartbeatUntil > 0 && q.HeartbeatUntil < q.HeartbeatInterval, "HEARTBEAT_UNTIL: must be at least HEARTBEAT_INTERVAL")
	q.HeartbeatUntil = cmp.Or(q.HeartbeatUntil, 48*time.Hour)

	if k.QPS == 0 && k.Burst > 0 {
		d.remark("KUBE_API_BURST does nothing without KUBE_API_QPS")
	}
	k.QPS, k.Burst = max(k.QPS, 0), cmp.Or(k.Burst, 10)
	if proxy := d.Webhook.Proxy; proxy != nil && proxy.Scheme == "tcp" {
		proxy.Scheme = "http" // aws-node-termination-handler's help spells it so.
	}
	d.Policy.MatchHostnames = !d.useProviderID
	if d.taint {
		d.Policy.Marks.Taint = d.effect
	}
	d.combineCloud()
	if d.QueueMode {
		d.combineQueue(getenv)
	} else {
		d.combineMetadata(getenv)
	}
}

func (d *draft) combineQueue(getenv func(string) string) {
	q := &d.Queue
	_, err := parseURL(q.URL, "https", "http")
	d.check("QUEUE_URL", err)
	if match := regionInURL.FindStringSubmatch(q.URL); q.Region == "" && match != nil {
		q.Region = match[1]
	}
	q.Region = cmp.Or(q.Region, getenv("AWS_DEFAULT_REGION"))
	d.refuse(q.Region == "", "AWS_REGION: required, because QUEUE_URL names no region")
	if q.Endpoint != "" {
		if !strings.Contains(q.Endpoint, "://") {
			q.Endpoint = "https://" + q.Endpoint
		}
		_, err := parseURL(q.Endpoint, "https", "http")
		d.check("AWS_ENDPOINT", err)
	}
	if d.Policy.Rebalance == "" {
		d.Policy.Rebalance = plan.Drain
		d.remark("In queue mode ENABLE_REBALANCE_MONITORING, ENABLE_REBALANCE_DRAINING and the other IMDS switches do nothing: " +
			"rebalance recommendations drain, unless REBALANCE_ACTION is ignore or cordon")
	}
}

func (d *draft) combineMetadata(getenv func(string) string) {
	switch {
	case d.Policy.Rebalance != "":
	case d.rebalanceDrain:
		d.Policy.Rebalance = plan.Drain
	case d.rebalanceWatch:
		d.Policy.Rebalance = plan.Cordon
	default:
		d.Policy.Rebalance = plan.Ignore
	}
	if d.Metadata.URL != "" {
		_, err := parseURL(d.Metadata.URL, "http", "https")
		d.check("INSTANCE_METADATA_URL", err)
	}
	disabled := strings.EqualFold(getenv("AWS_EC2_METADATA_DISABLED"), "true")
	d.refuse(disabled && d.Cloud == AWS && d.Metadata.URL == "", "AWS_EC2_METADATA_DISABLED: IMDS mode needs the metadata service, or INSTANCE_METADATA_URL")
}
