package app

import (
	"context"
	"fmt"

	"nodekit.dev/nodekit/internal/version"
	"nodekit.dev/nodekit/nth/internal/confirmer"
	"nodekit.dev/nodekit/nth/internal/provider"
	"nodekit.dev/nodekit/nth/internal/provider/aws/metadata"
	"nodekit.dev/nodekit/nth/internal/provider/aws/queue"
	"nodekit.dev/nodekit/nth/internal/provider/azure"
	"nodekit.dev/nodekit/nth/internal/provider/gce"
	"nodekit.dev/nodekit/nth/internal/settings"
)

// newProvider makes no request.
func newProvider(s settings.Settings) provider.Provider {
	switch {
	case s.Cloud == settings.Azure:
		return azure.New(s)
	case s.Cloud == settings.GCE:
		return gce.New(s)
	case s.QueueMode:
		return &queue.Source{Queue: s.Queue, Counts: s.Reporting.Metrics, DryRun: s.Policy.DryRun}
	default:
		return metadata.New(s)
	}
}

// confirm takes the place of run in the process that only confirms terminations.
func (a *app) confirm(ctx context.Context) error {
	a.log.Info("Starting", "version", version.String(), "cloud", a.Cloud)
	if err := a.serveReports(ctx); err != nil {
		return err
	}
	config, err := a.clusterConfig()
	if err != nil {
		return fmt.Errorf("finding the cluster: %w", err)
	}
	config.UserAgent, config.QPS = "nodekit-nth-confirmer/"+version.String(), -1
	var compute provider.Compute
	if a.Cloud == settings.Azure {
		compute, err = azure.NewCompute(a.Confirmer.URL)
	} else {
		compute, err = gce.NewCompute(ctx, a.Confirmer.URL)
	}
	if err != nil {
		return err
	}
	return confirmer.Run(ctx, config, confirmer.Options{
		Compute: compute, OutOfService: a.Policy.OutOfService && !a.Policy.CordonOnly, Liveness: a.liveness, Metrics: a.metrics.Confirmer(), Log: a.log,
	})
}
