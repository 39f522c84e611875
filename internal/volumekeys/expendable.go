package volumekeys

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// GracePeriod returns how long the lost volumes of a StorageClass with these annotations wait for their node. It reports false if they are never released.
func GracePeriod(annotations map[string]string) (_ time.Duration, valid bool) {
	grace, err := time.ParseDuration(strings.TrimSpace(annotations[LostAfterAnnotation]))
	return grace, err == nil && grace >= 0
}

// AllowsScaleDown reports whether a StorageClass with these annotations lets autoscalers remove its volumes' nodes.
func AllowsScaleDown(annotations map[string]string) bool {
	_, released := GracePeriod(annotations)
	return released || annotations[AllowScaleDownAnnotation] == "true"
}

// WithHolder puts a name in the list that a HeldByAnnotation has, or takes it out.
// Each writer knows only of its own volumes, so without the list two writers would undo each other's work.
func WithHolder(list, holder string, holds bool) string {
	holders := sets.New(strings.Fields(list)...).Delete(holder)
	if holds {
		holders.Insert(holder)
	}
	return strings.Join(sets.List(holders), " ")
}
