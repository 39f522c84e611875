package fit

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/internal/node/placement"
)

// Companion is another claim of the same pod, and the volume that it is to have.
type Companion struct {
	*Workload
	Volume *corev1.PersistentVolume
}

// takes tells whether a PV is one of the choice's targets.
func (c Choice) takes(pv string) bool {
	return c.Volume.Name == pv || slices.ContainsFunc(c.Companions, func(other Companion) bool { return other.Volume.Name == pv })
}

// outOfReach lists the other claims whose volumes a node can't mount, apart from those that are moved along.
func (w *Workload) outOfReach(node *corev1.Node, along []string) (far []otherClaim) {
	for _, other := range w.others {
		if !placement.Reaches(other.pv, node) && !slices.Contains(along, other.claim.Name) {
			far = append(far, other)
		}
	}
	return far
}

func unreachable(other otherClaim) string {
	return "the pod could not reach its other volume, " + other.pv.Name
}

// accompany finds a volume for another claim among those that the choice has left on its node, or says why that claim can't move there.
func (s *search) accompany(ctx context.Context, other otherClaim, node *corev1.Node, choice Choice) (_ Companion, fault string, err error) {
	name := other.claim.Name
	if s.companions[name] == nil {
		s.companions[name], err = Read(ctx, s.Reader, other.claim)
		if err != nil {
			return Companion{}, "", err
		}
	}
	w, spec := s.companions[name], s.Asked[name]
	if refusal := w.Refusal(); refusal != "" {
		return Companion{}, refusal, nil
	}
	if unrelated := slices.DeleteFunc(slices.Clone(w.placed), among(s.placed)); len(unrelated) > 0 {
		return Companion{}, "the pod " + unrelated[0].Name + " uses it too", nil
	}
	if spec.TargetNode != "" && spec.TargetNode != node.Name {
		return Companion{}, "another VolumeMove is to take it to " + spec.TargetNode, nil
	}
	free := slices.DeleteFunc(s.freeByHost(w, spec)[hostname(node)], choice.takes)
	if len(free) == 0 {
		return Companion{}, "the node has no other free volume of the class " + w.Source.Spec.StorageClassName + " for it", nil
	}
	pv, fault, err := s.smallest(ctx, w, free, spec)
	return Companion{w, pv}, fault, err
}
