// Package app puts the handler together, and runs it.
package app

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"time"

	typedapps "k8s.io/client-go/kubernetes/typed/apps/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	typedstorage "k8s.io/client-go/kubernetes/typed/storage/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"nodekit.dev/nodekit/internal/logging"
	"nodekit.dev/nodekit/internal/node/drain"
	"nodekit.dev/nodekit/internal/node/pods"
	"nodekit.dev/nodekit/internal/priority"
	"nodekit.dev/nodekit/internal/version"
	"nodekit.dev/nodekit/nth/internal/handler"
	"nodekit.dev/nodekit/nth/internal/health"
	"nodekit.dev/nodekit/nth/internal/jobs"
	"nodekit.dev/nodekit/nth/internal/moves"
	"nodekit.dev/nodekit/nth/internal/nodes"
	"nodekit.dev/nodekit/nth/internal/notice"
	"nodekit.dev/nodekit/nth/internal/provider"
	"nodekit.dev/nodekit/nth/internal/report"
	"nodekit.dev/nodekit/nth/internal/settings"
	"nodekit.dev/nodekit/nth/internal/shelf"
	"nodekit.dev/nodekit/nth/internal/terminations"
	"nodekit.dev/nodekit/nth/internal/webhook"
)

// After SIGTERM, drains get windDown and reports get flush. Both fit a pod's default 30 seconds.
const windDown, flush = 20 * time.Second, 27 * time.Second

// Main returns the exit status. A test may adjust what no setting reaches.
func Main(adjust ...func(*settings.Settings)) int {
	s, err := settings.Read(os.Args[1:], os.Getenv, os.Stdout)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		fmt.Fprintln(os.Stderr, "nth:", err)
		return 1
	}
	for _, change := range adjust {
		change(&s)
	}
	if os.Getenv("GOGC") == "" {
		// A storm would otherwise leave more garbage than a pod's usual memory limit has room for.
		debug.SetGCPercent(25)
	}
	log := report.NewLogger(os.Stderr, s.Reporting.Level, s.Reporting.JSON)
	logging.Replace(log)
	listening, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(listening, stop) // A second signal ends the program.

	a := &app{Settings: s, log: log, cloud: newProvider(s), metrics: report.NewMetrics(), liveness: &health.Liveness{Stall: s.Reporting.Stall}}
	run := a.run
	if s.Confirmer.Enabled {
		run = a.confirm
	}
	if err := run(listening); err != nil && listening.Err() == nil {
		log.Error("Can't start", "error", err)
		return 1
	}
	return 0
}

type app struct {
	settings.Settings
	log      *slog.Logger
	cloud    provider.Provider
	metrics  *report.Metrics
	liveness *health.Liveness

	// limited is cluster with any rate limit.
	cluster, limited *rest.Config
	core             typedcore.CoreV1Interface
	apps             typedapps.DaemonSetsGetter
	allowed          allowed
	missing          []string
	nodes            *nodes.Directory
	jobs             *jobs.Cache
	terminations     *terminations.Store
}

func (a *app) run(listening context.Context) error {
	// life outlasts work, which outlasts listening.
	life, end := context.WithCancel(context.Background())
	defer end()
	work, stopWork := context.WithCancel(life)
	defer stopWork()
	context.AfterFunc(listening, func() { time.AfterFunc(windDown, stopWork); time.AfterFunc(flush, end) })

	a.log.Info("Starting", "version", version.String(), "node-name", a.NodeName, "queue-mode", a.QueueMode, "dry-run", a.Policy.DryRun)
	for _, remark := range a.Remarks {
		a.log.Info(remark)
	}
	sender, err := webhook.New(life, a.Webhook, a.log)
	if err != nil {
		return err
	}
	if sender != nil {
		context.AfterFunc(listening, sender.Hurry)
	}
	if err := a.serveReports(life); err != nil {
		return err
	}
	if err := a.connect(listening, work); err != nil {
		return err
	}
	if err := a.followCustomResources(work); err != nil {
		return err
	}

	r := a.Reporting
	reporting := report.Options{
		Logger: a.log, FormatVersion: r.FormatVersion, Metrics: a.metrics, Webhook: sender,
		Machine: a.cloud.Machine(listening), OwnNode: a.NodeName, InstanceID: a.cloud.InstanceID, Annotations: r.Annotations,
	}
	if a.allowed.events {
		reporting.Events = a.core
	}
	reporter := report.New(life, reporting)
	listen, err := a.assemble(listening, reporter)
	if err != nil {
		return err
	}
	if len(a.missing) > 0 {
		a.log.Warn("Running without some permissions", "missing", strings.Join(a.missing, "; "))
	}

	listen(listening, work)

	reporter.Flush()
	a.log.Info("Stopped")
	return nil
}

// listener hears and handles notices. Its contexts are those of provider.Provider's Listen.
type listener func(listening, work context.Context)

// For draining:
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create
// +kubebuilder:rbac:groups=apps,resources=daemonsets,verbs=get

// assemble builds the handler, and connects the cloud to it.
func (a *app) assemble(ctx context.Context, reporter *report.Reporter) (listener, error) {
	tracker := pods.NewTracker(a.core.Pods(""), pods.Options{
		Only: a.onlyNode(), Watch: a.allowed.watchPods, ServerCache: a.Kubernetes.ServerCache, Labels: a.allowed.events,
		ClusterSize: a.nodes.Len, Log: a.log,
	})
	drainer := &drain.Drainer{
		Core: a.core, Apps: a.apps, Pods: tracker, Rules: a.Rules,
		Spares:  func(pod pods.Pod, node string) bool { return a.jobs.Owns(pod, node) || moves.IsSender(pod) },
		Workers: priority.NewSemaphore(a.Workers), Clock: clock.RealClock{}, Log: a.log,
		// This has the chart's admission policy look up the pod's node, which an Eviction doesn't name.
		EvictionLabels: map[string]string{"nodekit.dev/eviction": "nth"},
	}
	line, err := a.newAdmission()
	if err != nil {
		return nil, err
	}
	storage, err := typedstorage.NewForConfig(a.limited)
	if err != nil {
		return nil, err
	}
	h := handler.New(handler.Parts{
		Policy: a.Policy, Marker: a.cloud.Marker(), Nodes: a.nodes, Drainer: drainer, Volumes: moves.Volumes{Core: a.core, Storage: storage},
		DaemonJobs: a.jobs, Terminations: a.terminations, Admission: line, Cloud: a.cloud, Stopping: ctx, Report: reporter, Clock: clock.RealClock{},
	})
	missing, err := a.cloud.Open(ctx, provider.Host{
		Handler: h, HasNode: func(instance notice.Instance) bool { return a.nodes.Known(instance) != nil },
		Doubt: h.Doubt, Members: a.members, Shelf: shelf.New(a.nodes, a.cloud.Origin(), a.log), Liveness: a.liveness, Report: reporter, Log: a.log,
	})
	a.missing = append(a.missing, missing...)
	listen := func(listening, work context.Context) {
		if a.terminations != nil {
			go a.terminations.Run(listening, a.nodes)
		}
		var resuming sync.WaitGroup
		resuming.Go(func() { h.Resume(listening, work) })
		a.cloud.Listen(listening, work)
		resuming.Wait()
	}
	if err != nil || !a.allowed.lease {
		return listen, err
	}
	return a.whileLeading(listen)
}

func (a *app) members() (ids []string) {
	for _, node := range a.nodes.All() {
		if id := a.cloud.InstanceID(node); id != "" {
			ids = append(ids, id)
		}
	}
	return ids
}

func (a *app) onlyNode() string {
	if a.cloud.ServesCluster() {
		return ""
	}
	return a.NodeName
}
