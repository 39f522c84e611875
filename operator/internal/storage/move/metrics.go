package move

import (
	"github.com/prometheus/client_golang/prometheus"

	"nodekit.dev/nodekit/operator/api/move/v1alpha1"
)

var phaseMetric = prometheus.NewDesc("nodekit_volume_move_phase",
	"1 for each VolumeMove, with its phase. A move that has copied its data, and may not stop the pod yet, has the phase Blocked here.",
	[]string{"move_namespace", "move", "claim", "phase"}, nil)

// collector reads the moves from the cache, which only the leader fills.
type collector struct{ *Controller }

func (collector) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- phaseMetric }

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	if c.moves == nil {
		return
	}
	for _, m := range c.moves.List() {
		phase := m.Status.Phase
		if !m.Status.BlockedSince.IsZero() {
			phase = v1alpha1.Phase("Blocked")
		}
		// A companion may rightly wait in Switching for as long as its leader's last pass takes.
		if m.Status.Queued && phase == v1alpha1.Switching {
			phase = v1alpha1.Syncing
		}
		if m.Status.Operator == c.namespace {
			metrics <- prometheus.MustNewConstMetric(phaseMetric, prometheus.GaugeValue, 1, m.Namespace, m.Name, m.Spec.ClaimName, string(phase))
		}
	}
}
