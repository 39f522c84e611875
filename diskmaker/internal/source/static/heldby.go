package static

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/diskmaker/internal/engine"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/ledger/volumerecord"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/internal/volumekeys"
)

// noteHeld lists on the Node the directories that have held volumes. Those may have no PV, and the operator keeps autoscalers from such a node.
func (s *session) noteHeld(ctx context.Context, state engine.State) error {
	// After an error, the state may lack volumes.
	current := state.Err == nil
	if !current || !s.allowed.updateNode {
		return nil
	}
	update := func(list string) string {
		for dir := range s.hostDirs {
			holds := slices.ContainsFunc(state.Volumes, func(v plan.Volume) bool {
				class, _ := s.source.StorageClass(v.Class)
				return v.State == ledger.Held && v.Disk != nil && filepath.Dir(v.Path) == dir && !class.AllowsScaleDown
			})
			list = volumekeys.WithHolder(list, volumerecord.StaticOwner(dir), holds)
		}
		return list
	}
	if facts := s.node.Facts(); facts.UID == "" || update(facts.HeldBy) == facts.HeldBy {
		return nil
	}
	return s.node.Edit(ctx, func(node metav1.Object) (bool, error) {
		annotations := map[string]string{}
		maps.Copy(annotations, node.GetAnnotations())
		annotations[volumekeys.HeldByAnnotation] = update(annotations[volumekeys.HeldByAnnotation])
		if annotations[volumekeys.HeldByAnnotation] == "" {
			delete(annotations, volumekeys.HeldByAnnotation)
		}
		node.SetAnnotations(annotations)
		return true, nil
	})
}
