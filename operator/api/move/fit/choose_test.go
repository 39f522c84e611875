package fit_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/internal/volumekeys"
)

// The storage agent's own tests check these annotations against the bytes on its disks.
func TestOnlyABlankVolumeIsATarget(t *testing.T) {
	const refused = "not known to be blank"
	annotated := func(pairs ...string) func(*scene) {
		return func(s *scene) {
			delete(s.target.Annotations, volumekeys.ContentsAnnotation)
			for i := 0; i < len(pairs); i += 2 {
				s.target.Annotations[pairs[i]] = pairs[i+1]
			}
		}
	}
	const contents, blank = volumekeys.ContentsAnnotation, volumekeys.BlankContents
	cases{
		"fresh":                            {"b1", annotated(contents, blank)},
		"cleaned":                          {"b1", annotated(contents, blank, volumekeys.CleanedAnnotation, "zeroed")},
		"cleaned and formatted":            {"b1", annotated(contents, "0123", volumekeys.CleanedAnnotation, "ran mkfs")},
		"offered with data":                {refused, annotated(contents, "0123")},
		"made by the replaced tool":        {refused, annotated()},
		"its claimRef was removed":         {refused, annotated(contents, blank, volumekeys.UsedByAnnotation, "uid")},
		"the same, unseen by its agent":    {refused, annotated(contents, blank, volumekeys.BoundByControllerAnnotation, "yes")},
		"cleaned, and since used by a pod": {refused, annotated(volumekeys.CleanedAnnotation, "zeroed", volumekeys.UsedByAnnotation, "uid")},
	}.run(t)
}

func TestVolumes(t *testing.T) {
	const notFree = "not a free one"
	only := func(s *scene, size string) { s.target.Spec.Capacity = amount(corev1.ResourceStorage, size) }
	cases{
		"reserved":         {"fast has no free volume", func(s *scene) { s.target.Spec.ClaimRef = &corev1.ObjectReference{Name: "other"} }},
		"of another class": {"fast has no free volume", func(s *scene) { s.target.Spec.StorageClassName = "slow" }},
		"deleted":          {notFree, func(s *scene) { s.target.DeletionTimestamp = new(metav1.Now()) }},
		"marked":           {notFree, func(s *scene) { s.target.Labels[volumekeys.MoveLabel] = "nodekit" }},
		"made by hand":     {notFree, func(s *scene) { delete(s.target.Annotations, volumekeys.ProvisionedByAnnotation) }},
		"failing":          {"problem DiskFailing", func(s *scene) { s.target.Annotations[volumekeys.ProblemAnnotation] = "DiskFailing: worn" }},
		"of another mode":  {"volumeMode", func(s *scene) { s.target.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) }},
		"not selected":     {"selector does not match", func(s *scene) { s.claim.Spec.Selector = &metav1.LabelSelector{MatchLabels: app("db")} }},
		"selected": {"b1", func(s *scene) {
			s.claim.Spec.Selector, s.target.Labels = &metav1.LabelSelector{MatchLabels: app("db")}, app("db")
		}},
		"smaller":          {"smaller than 10Gi", func(s *scene) { only(s, "8Gi") }},
		"smaller, named":   {"b1", func(s *scene) { only(s, "8Gi"); s.spec.TargetVolume = "b1" }},
		"too small, named": {"asks for 5Gi", func(s *scene) { only(s, "4Gi"); s.spec.TargetVolume = "b1" }},
		"a smaller Block volume, named": {"smaller than 10Gi", func(s *scene) {
			only(s, "8Gi")
			s.remove(s.set)
			block := new(corev1.PersistentVolumeBlock)
			s.source.Spec.VolumeMode, s.target.Spec.VolumeMode, s.claim.Spec.VolumeMode, s.spec.TargetVolume = block, block, block, "b1"
		}},
	}.run(t)
}

func TestPreferences(t *testing.T) {
	cases{
		"the smallest that fits": {"b3", func(s *scene) {
			s.target.Spec.Capacity = amount(corev1.ResourceStorage, "30Gi")
			s.volume("b2", "9Gi")
			s.volume("b3", "11Gi")
		}},
		"the node with most free volumes":     {"c1", func(s *scene) { s.volume("c1", "10Gi"); s.volume("c2", "10Gi") }},
		"another node before the present one": {"b1", func(s *scene) { s.volume("a2", "10Gi") }},
		"a node with no sibling":              {"c1", func(s *scene) { s.volume("c1", "10Gi"); s.replica("db-1", "b") }},
		"a stranger is no sibling":            {"b1", func(s *scene) { s.volume("c1", "10Gi"); s.resident("web", "b") }},
		"the present node before a sibling's": {"a2", func(s *scene) { s.volume("a2", "10Gi"); s.replica("db-1", "b") }},
		"a sibling's node at last":            {"b1", func(s *scene) { s.replica("db-1", "b") }},
		"the next node if the best won't do":  {"c1", func(s *scene) { s.volume("c1", "10Gi"); s.b.Spec.Unschedulable = true }},
		"a busy node is waited for":           {"", func(s *scene) { s.busy = "b" }},
		"the named node":                      {"c1", func(s *scene) { s.volume("c1", "10Gi"); s.spec.TargetNode = "c" }},
		"nodes that have nothing free":        {"no other node has a free volume of the class fast", func(s *scene) { s.target.Spec.Capacity = amount(corev1.ResourceStorage, "1Mi") }},
		"a named node with nothing free":      {"no free volume on c", func(s *scene) { s.spec.TargetNode = "c" }},
		"a named node that does not exist":    {"no Node d", func(s *scene) { s.spec.TargetNode = "d" }},
		"the named volume":                    {"b2", func(s *scene) { s.spec.TargetVolume = s.volume("b2", "20Gi").Name }},
		"a named volume that is not free":     {"a1 is not a free volume", func(s *scene) { s.spec.TargetVolume = "a1" }},
	}.run(t)
}

func TestTheChoiceIsReadAfresh(t *testing.T) {
	for want, change := range map[string]func(*scene){
		"not a free one": func(s *scene) { s.bind("other", s.target) },
		"cordoned":       func(s *scene) { s.b.Spec.Unschedulable = true },
		"Node is gone":   func(s *scene) { s.remove(s.b) },
	} {
		s := newScene(t)
		behind := s.cluster()
		change(s)
		s.want(s.choose(behind, s.read(s.claim)), want)
	}
}

func TestRecheck(t *testing.T) {
	s := newScene(t)
	s.bind("staging", s.target)
	for _, want := range []string{"", "taint"} {
		fault, err := s.cluster().Recheck(t.Context(), s.read(s.claim), "b", s.target)
		if err != nil || !strings.Contains(fault, want) || (fault == "") != (want == "") {
			t.Errorf("the fault is %q, %v; want %q", fault, err, want)
		}
		s.b.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	}
}

func TestAssume(t *testing.T) {
	// Each case adds a second workload on the node a, whose claim is moved after the first.
	second := func(s *scene, pod *corev1.Pod) { mount(pod, s.bind("second", s.volume("a2", "10Gi")).Name) }
	for name, c := range (cases{
		"the volume is taken": {"no free volume", func(s *scene) { second(s, s.resident("web", "a")) }},
		"the room is taken": {"more cpu", func(s *scene) {
			web := s.resident("web", "a")
			second(s, web)
			request(s.pod, "3")
			request(web, "3")
			s.volume("b2", "10Gi")
		}},
		"the sibling has moved": {"c1", func(s *scene) {
			second(s, s.replica("db-1", "a"))
			s.volume("b2", "10Gi")
			s.volume("c1", "10Gi")
		}},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			c.change(s)
			cluster, first := s.cluster(), s.read(s.claim)
			choice := s.choose(cluster, first)
			s.want(choice, "b1")
			cluster.Assume(first, choice)
			claim := s.claim.DeepCopy()
			claim.Name, claim.UID, claim.Spec.VolumeName = "second", "second", "a2"
			s.want(s.choose(cluster, s.read(claim)), c.want)
		})
	}
}

func TestAnAssumedPodIsNotInItsOwnWay(t *testing.T) {
	s := newScene(t)
	request(s.pod, "3")
	logs := s.bind("logs", s.volume("a2", "10Gi"))
	mount(s.pod, logs.Name)
	s.volume("a3", "10Gi")
	s.volume("a4", "10Gi")
	cluster, first := s.cluster(), s.read(s.claim)
	cluster.Assume(first, s.choose(cluster, first))
	s.want(s.choose(cluster, s.read(logs)), "a4")
}
