package fit_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/volumekeys"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
)

// withLogs gives the pod a second claim on its node, and the node b a volume for that.
func withLogs(s *scene) (*corev1.PersistentVolumeClaim, *corev1.PersistentVolume) {
	pv := s.volume("a2", "20Gi")
	logs := s.bind("logs", pv)
	mount(s.pod, logs.Name)
	s.volume("b2", "20Gi")
	return logs, pv
}

func TestAPodsOtherClaimsMustFitTheNodeToo(t *testing.T) {
	cases{
		"they fit":                   {"b1", func(s *scene) { withLogs(s) }},
		"the present node is best":   {"a3", func(s *scene) { withLogs(s); s.volume("a3", "10Gi") }},
		"unless another is named":    {"b1", func(s *scene) { withLogs(s); s.volume("a3", "10Gi"); s.spec.TargetNode = "b" }},
		"one volume serves only one": {"no other free volume", func(s *scene) { withLogs(s); s.remove(s.target) }},
		"too large": {"a2, which can't move there too, because the volume is smaller than 30Gi", func(s *scene) {
			_, pv := withLogs(s)
			pv.Spec.Capacity = amount(corev1.ResourceStorage, "30Gi")
		}},
		"not nodekit's": {"a2 is not a local volume of nodekit's", func(s *scene) {
			_, pv := withLogs(s)
			delete(pv.Annotations, volumekeys.ProvisionedByAnnotation)
		}},
		"shared with another pod": {"the pod web uses it too", func(s *scene) {
			logs, _ := withLogs(s)
			mount(s.resident("web", "a"), logs.Name)
		}},
		"a claim rejoins the others": {"c1", func(s *scene) {
			mount(s.pod, s.bind("logs", s.volume("c2", "10Gi")).Name)
			s.volume("c1", "10Gi")
			s.volume("b2", "10Gi")
		}},
	}.run(t)
}

func TestCompanions(t *testing.T) {
	s := newScene(t)
	withLogs(s)
	s.volume("b3", "30Gi")
	cluster, w := s.cluster(), s.read(s.claim)
	for want, asked := range map[string]move.VolumeMoveSpec{"b2": {}, "b3": {TargetVolume: "b3"}} {
		cluster.Asked = map[string]move.VolumeMoveSpec{"logs": asked}
		if got := s.choose(cluster, w).Companions; len(got) != 1 || got[0].Claim.Name != "logs" || got[0].Volume.Name != want {
			t.Errorf("the companions are %+v, and not logs to %s", got, want)
		}
	}
	cluster.Asked = map[string]move.VolumeMoveSpec{"logs": {TargetNode: "c"}}
	s.want(s.choose(cluster, w), "another VolumeMove is to take it to c")

	cluster.Asked = nil
	cluster.Assume(w, s.choose(cluster, w))
	s.want(s.choose(cluster, w), "no other free volume")

	for want, along := range map[string][]string{"its other volume, a2": nil, "": {"logs"}} {
		w.Along = along
		if fault, err := cluster.Recheck(t.Context(), w, "b", s.target); err != nil || !strings.Contains(fault, want) || (fault == "") != (want == "") {
			t.Errorf("with %q moved along, the fault is %q, %v", along, fault, err)
		}
	}
}

func TestClaimsWithNoPodStayTogetherForTheirNextOne(t *testing.T) {
	for name, workload := range map[string]func(corev1.PodTemplateSpec) client.Object{
		"Deployment": func(template corev1.PodTemplateSpec) client.Object {
			return &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(0)), Template: template}}
		},
		"CronJob": func(template corev1.PodTemplateSpec) client.Object {
			return &batchv1.CronJob{Spec: batchv1.CronJobSpec{JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: template}}}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			withLogs(s)
			s.remove(s.set)
			s.remove(s.pod)
			s.pod.Spec.NodeName = ""
			idle := workload(corev1.PodTemplateSpec{Spec: s.pod.Spec})
			idle.SetNamespace("shop")
			idle.SetName("idle")
			add(s, idle)
			if got := s.choose(s.cluster(), s.read(s.claim)); len(got.Companions) != 1 {
				t.Errorf("the choice is %+v", got)
			}
			s.b.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
			s.want(s.choose(s.cluster(), s.read(s.claim)), "the pod of the "+name+" idle does not tolerate")
		})
	}
}
