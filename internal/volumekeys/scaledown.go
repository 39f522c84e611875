package volumekeys

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// AllowsScaleDown reports whether a StorageClass with these annotations lets autoscalers remove its volumes' nodes.
// A grace period that can't be read is no consent, as nothing is released under it either.
func AllowsScaleDown(annotations map[string]string) bool {
	grace, err := time.ParseDuration(strings.TrimSpace(annotations[LostAfterAnnotation]))
	return err == nil && grace >= 0 || annotations[AllowScaleDownAnnotation] == "true"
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
