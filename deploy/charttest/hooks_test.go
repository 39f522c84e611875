package charttest_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/e2e/sim/nodes"
)

func TestMovesAreCancelledBeforeTheStorageControllersGo(t *testing.T) {
	t.Parallel()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, nodes.WriteKubeconfig(adminConfig, kubeconfig))
	render(t, "hooks", "operator: {image: old}").install(t, "hooks", "restricted")
	for _, c := range []struct {
		release, values string
		want            []string
	}{
		{"nodekit", "operator: {image: new}", []string{"pre-delete new [--cancel-moves] local-storage-operator"}},
		{"nodekit", "operator: {storage: false}", []string{"pre-upgrade old [--cancel-moves] local-storage-operator"}},
		{"nodekit", alone, []string{"pre-upgrade old [--cancel-moves] local-storage-operator"}},
		{"another", alone, nil},
	} {
		chart := render(t, "hooks", c.values, "--name-template="+c.release, "--dry-run=server", "--take-ownership", "--kubeconfig="+kubeconfig)
		var got []string
		for _, job := range ofKind[batchv1.Job](t, chart, "Job") {
			pod := job.Spec.Template.Spec
			got = append(got, fmt.Sprint(job.Annotations["helm.sh/hook"], " ", pod.Containers[0].Image, " ", pod.Containers[0].Args, " ", pod.ServiceAccountName))
			must(t, admin.Create(t.Context(), &job, client.DryRunAll))
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("the hooks of %s with %q (-want +got):\n%s", c.release, c.values, diff)
		}
	}
}

func TestPlainManifestsHaveNoHook(t *testing.T) {
	t.Parallel()
	for _, o := range render(t, "plain", everything) {
		if o.GetAnnotations()["helm.sh/hook"] != "" {
			t.Errorf("%s %s would run each time that it was applied", o.GetKind(), o.GetName())
		}
	}
}
