package scenario_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// placeController changes the pod template of the chart's Deployment until the story ends.
func (s *story) placeController(spec string) {
	s.Helper()
	place := func(spec string) {
		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "nodekit", Name: "nodekit-nodecfg"}}
		patch := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"template": {"spec": `+spec+`}}}`))
		s.must(admin.Patch(context.WithoutCancel(s.Context()), deployment, patch))
	}
	place(spec)
	s.Cleanup(func() { place(`{"nodeSelector": {"story": null}, "tolerations": null}`) })
}

func TestATaintLeavesTheControllerANode(t *testing.T) {
	for _, effect := range []string{"NoSchedule", "NoExecute"} {
		t.Run(effect, func(t *testing.T) {
			s := begin(t, 2)
			expectTainted := func(want string) {
				t.Helper()
				tainted := func(n *node) bool { return strings.Contains(fmt.Sprint(s.object(n).Spec.Taints), "dedicated") }
				if got := fmt.Sprint(tainted(s.nodes[0]), tainted(s.nodes[1])); got != want {
					t.Fatalf("whether the nodes have the taint: got %s, want %s", got, want)
				}
			}
			s.stopController()
			s.placeController(`{"nodeSelector": {"story": "` + s.config.Name + `"}}`)
			s.startController()
			s.must(s.create("maxUnavailable: 100%, taints: [{key: dedicated, effect: " + effect + "}]"))
			s.awaitReason("NodesFailed", "the Deployment nodekit-nodecfg")
			expectTainted("true false")

			s.placeController(`{"tolerations": [{"key": "dedicated", "operator": "Exists"}]}`)
			s.awaitReason("RolledOut", "")
			expectTainted("true true")
			s.remove()
			expectTainted("false false")
		})
	}
}
