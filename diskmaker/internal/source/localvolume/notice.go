package localvolume

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/volumekeys"
)

// surveyTimeout allows for an operator that has thousands of new nodes to label.
const surveyTimeout = time.Minute

func stripNotice(o *corev1.ConfigMap) { o.Data = nil }

// operatorAnnotation returns an annotation of the operator's ConfigMap, or nothing.
func (s *Source) operatorAnnotation(key string) string {
	if notice := s.notice.Get(s.Agent.Namespace, volumekeys.AgentsConfigMap); notice != nil {
		return notice.Annotations[key]
	}
	return ""
}

// AwaitSurvey reports whether the operator has labelled every PV that this node must know of. It waits a while for an operator that means to.
//
// Only a label that answers ask counts. An earlier one may be older than some PV, or have been copied from another Node.
func (s *Source) AwaitSurvey(ctx context.Context, ask func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	offered := func() bool { return s.operatorAnnotation(volumekeys.SurveysAnnotation) == "true" }
	if !offered() || s.surveyed() || ask(ctx) != nil {
		return false
	}
	for !s.surveyed() {
		if !offered() || cache.Await(ctx, s.noticed) != nil {
			return false
		}
	}
	return true
}

func (s *Source) surveyed() bool {
	node := s.Node()
	return node != nil && node.Labels[volumekeys.AgentLabel(s.Agent.Namespace)] == volumekeys.Surveyed
}
