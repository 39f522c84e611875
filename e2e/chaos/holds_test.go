package chaos_test

import (
	"context"
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	diskmakerv1alpha1 "nodekit.dev/nodekit/diskmaker/api/v1alpha1"
	"nodekit.dev/nodekit/e2e/chaos/rule"
	"nodekit.dev/nodekit/internal/volumekeys"
)

var wipeCommand = regexp.MustCompile(regexp.QuoteMeta(volumekeys.DecisionPrefix) + `([\w-]+)=(wipe:\w+)`)

// answerHolds plays the administrator, who runs the command that a held volume's message gives.
func (s *storage) answerHolds(v *view) {
	for _, report := range v.reports.Items {
		for _, volume := range report.Status.Volumes {
			if volume.State == diskmakerv1alpha1.VolumeHeld && volume.Problem != nil {
				s.answer(v, volume.Problem.Message)
			}
		}
	}
	for _, event := range v.holds.Items {
		s.answer(v, event.Message)
	}
}

func (s *storage) answer(v *view, message string) {
	match := wipeCommand.FindStringSubmatch(message)
	if match == nil || s.answered[match[0]] {
		return
	}
	volume, decision := match[1], match[2]
	d := s.byVolume[volume]
	// No one deletes a PV here, so consent to clean a tenant's data is never in doubt.
	if d == nil || !d.IsZero() {
		s.Must(rule.AllSettles.Broken(fmt.Sprintf("%s is held, and is not blank: %s", volume, message)))
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, volumekeys.DecisionPrefix+volume, decision)
	node := named(v.nodes.Items, d.worker.Name).DeepCopy()
	if s.try(func(ctx context.Context) error {
		return s.Client.Patch(ctx, node, client.RawPatch(types.MergePatchType, patch))
	}) {
		s.note(fmt.Sprintf("%s is wiped on request: %s", d, message))
		s.answered[match[0]] = true
		s.counts[holds]++
	}
}
