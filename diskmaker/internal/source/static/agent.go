package static

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"nodekit.dev/nodekit/diskmaker/internal/agent"
	"nodekit.dev/nodekit/diskmaker/internal/agent/apiclient"
	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/report/collector"
	"nodekit.dev/nodekit/diskmaker/internal/source/static/metrics"
	"nodekit.dev/nodekit/internal/logging"
)

const readyPath = "/ready"

// Agent publishes and cleans the volumes in the configured directories.
type Agent struct {
	Settings
	*apiclient.Connection
	Host disk.Host
	Log  *slog.Logger
	// DecisionPeriod is how often the Node is read while a decision is awaited, if it can't be watched.
	DecisionPeriod time.Duration
	// JobStallTimeout is how long a cleaning Job may take to start before that is reported.
	JobStallTimeout time.Duration
	// LongestRest bounds how long an idle agent puts off its lists of PVs after an outage.
	LongestRest time.Duration

	metrics *metrics.Recorder
	volumes *collector.Collector
	scrape  http.Handler
	health  agent.Health
	logged  sync.Map
}

// New returns an agent that can be served and run.
func New(settings Settings, connection *apiclient.Connection, host disk.Host, log *slog.Logger) *Agent {
	registry, volumes := prometheus.NewRegistry(), &collector.Collector{Node: settings.Node}
	registry.MustRegister(volumes, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return &Agent{
		Settings: settings, Connection: connection, Host: host, Log: log, DecisionPeriod: 5 * time.Second, JobStallTimeout: 30 * time.Second,
		LongestRest: agent.LongestRest,
		metrics:     metrics.New(registry), volumes: volumes, scrape: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
	}
}

// ServeHTTP answers probes and scrapes.
func (a *Agent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case a.MetricsPath:
		a.scrape.ServeHTTP(w, r)
	case readyPath:
		a.health.ServeHTTP(w, r)
	default:
		http.NotFound(w, r)
	}
}

// logOnce logs a lasting fact, which would otherwise be repeated at each save or each new configuration.
func (a *Agent) logOnce(message string, why error) {
	if _, logged := a.logged.LoadOrStore(message, true); logged {
		return
	}
	if why != nil {
		message += ": " + why.Error()
	}
	a.Log.Info(message)
}

// Run works until ctx ends.
func (a *Agent) Run(ctx context.Context) error {
	ctx = logging.Into(ctx, a.Log)
	configuration := &loader{Agent: a}
	if err := configuration.load(); err != nil {
		return fmt.Errorf("the configuration in %s: %w", a.ConfigDir, err)
	}
	// After a reboot, this pod may start before the node can reach the API server.
	if _, err := a.AwaitNode(ctx, a.Node); err != nil {
		return err
	}
	allowed, err := a.checkPermissions(ctx)
	if err != nil {
		return err
	}
	var recordDir ledger.Store
	if a.RecordDir != "" {
		file, err := ledger.OpenFile(a.RecordDir)
		if err != nil {
			return err
		}
		defer file.Close()
		recordDir = file
	}
	for ctx.Err() == nil {
		s := &session{Agent: a, allowed: allowed, configuration: configuration, recordDir: recordDir}
		if err := s.run(ctx); err != nil {
			return err
		}
	}
	return nil
}
