package scenario_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/daemonjob/internal/uninstall"
	"nodekit.dev/nodekit/e2e/sim/nodes"
	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/internal/testapi"
)

// helm runs a command on the fixture's own release. It stands in for the pods of the hooks' Jobs, and counts them.
func (f *fixture) helm(args ...string) (hooks int) {
	f.Helper()
	kubeconfig := filepath.Join(f.TempDir(), "kubeconfig")
	f.must(nodes.WriteKubeconfig(server.Config, kubeconfig))
	helm := exec.CommandContext(f.Context(), filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "helm"), append(args, "--namespace="+f.ns, "--kubeconfig="+kubeconfig)...)
	var output []byte
	ended := make(chan error, 1)
	go func() {
		var err error
		output, err = helm.CombinedOutput()
		ended <- err
	}()
	f.eventually(func() string {
		var jobs batchv1.JobList
		f.must(admin.List(f.Context(), &jobs, client.InNamespace(f.ns)))
		for _, job := range jobs.Items {
			if job.Status.CompletionTime == nil {
				f.runHook(&job)
				hooks++
			}
		}
		if len(ended) == 0 {
			return "helm has not ended"
		}
		return ""
	})
	if err := <-ended; err != nil {
		f.Fatalf("helm %s: %v\n%s", args, err, output)
	}
	return hooks
}

func (f *fixture) runHook(job *batchv1.Job) {
	f.Helper()
	pod := job.Spec.Template.Spec
	// The API server judges the pod as it would for the Job's controller.
	f.must(admin.Create(f.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: f.ns, Name: job.Name}, Spec: pod}, client.DryRunAll))
	f.must(admin.Get(f.Context(), client.ObjectKey{Namespace: f.ns, Name: pod.ServiceAccountName}, &corev1.ServiceAccount{}))
	account, err := server.As("system:serviceaccount:" + f.ns + ":" + pod.ServiceAccountName)
	f.must(err)
	args := pod.Containers[0].Args
	if len(args) != 2 || args[0] != "--remove-finalizers" || pod.Containers[0].Image != "mirrored" {
		f.Fatalf("the hook runs %s with %q", pod.Containers[0].Image, args)
	}
	ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
	defer cancel()
	f.must(uninstall.RemoveFinalizers(ctx, account, strings.TrimPrefix(args[1], "--api-group=")))
	done := fmt.Appendf(nil, `{"status": {"startTime": %[1]q, "completionTime": %[1]q, "succeeded": 1,
  "conditions": [{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]}}`, time.Now().UTC().Format(time.RFC3339))
	f.must(admin.Status().Patch(f.Context(), job, client.RawPatch(types.MergePatchType, done)))
}

func TestRemovingTheControllerLeavesItsPodsDeletable(t *testing.T) {
	t.Parallel()
	chart, err := testapi.RepoPath("deploy/chart")
	if err != nil {
		t.Fatal(err)
	}
	upgrade := []string{"upgrade", "--install", "release", chart, "--skip-crds", "--set=operator.enabled=false"}
	for name, removal := range map[string][]string{
		"uninstalled":      {"uninstall", "release"},
		"disabled":         upgrade,
		"in another group": slices.Concat(upgrade, []string{"--set=daemonjob.enabled=true"}),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "a")
			api := schema.GroupVersion{Group: f.ns + ".example.org", Version: "v1"}
			enable := slices.Concat(upgrade, []string{"--set=daemonjob.enabled=true,daemonjob.image=mirrored,daemonjob.group=" + api.Group})
			if hooks := f.helm(enable...) + f.helm(enable...); hooks > 0 {
				t.Fatal("a hook ran while the controller stayed")
			}
			var stop func()
			f.eventually(func() string {
				stop, err = run(server.Config, api, prometheus.NewRegistry())
				if err != nil {
					return err.Error() // The CRD is not served yet.
				}
				return ""
			})
			t.Cleanup(stop)
			f.create(strings.Replace(f.manifest("run", ""), "ctl.example.com/v1", api.String(), 1))
			f.create(strings.Replace(f.manifest("run", ""), "name: job", "name: other", 1))
			pod, other := f.awaitPod("a", corev1.PodRunning), f.pod("a")
			other.Name = v1alpha1.PodName("other", f.node("a").Name)
			f.await(other, func() bool { return true })
			stop()

			f.patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.ns}}, "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
			f.helm(removal...)
			f.await(pod, func() bool { return true })
			f.await(other, func() bool { return true })
			if pod.DeletionTimestamp != nil || len(pod.Finalizers) > 0 || len(other.Finalizers) == 0 {
				t.Fatalf("the pod is being deleted: %t. It has the finalizers %q, and another controller's has %q", pod.DeletionTimestamp != nil, pod.Finalizers, other.Finalizers)
			}
			f.must(admin.Delete(t.Context(), pod))
			f.awaitGone(pod)
			for _, hook := range []string{"post-delete", "post-upgrade"} {
				f.awaitGone(&rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "nodekit-daemonjob-" + hook + "-" + f.ns}})
			}
		})
	}
}

func TestAnotherComponentFreesTheSlotOfARemovedController(t *testing.T) {
	f := newFixture(t, "ab")
	f.create(f.manifest("run", "disruptive: true, parallelism: 1"))
	f.awaitPod("a", corev1.PodRunning)
	stopController()
	restart := sync.OnceFunc(func() { f.must(startController()) })
	defer restart()
	// Each component looks at the others' slots when it starts. This one's clock is ahead by more than a leader may be silent.
	clock := clocktesting.NewFakePassiveClock(time.Now().Add(time.Hour))
	startAnother := func() (ledger *disruption.Ledger, stop func()) {
		ctx, stop := context.WithCancel(t.Context())
		clients := kubernetes.NewForConfigOrDie(server.Config)
		ledger, err := disruption.Start(ctx, disruption.Options{
			Client: clients, Namespace: slotNamespace, Changed: func(*disruption.Slot) {}, Clock: clock,
			Nodes: cache.New(cache.FromREST[*corev1.Node](clients.CoreV1().RESTClient(), "nodes", "", "")).Start(ctx),
		})
		f.must(err)
		return ledger, stop
	}

	ledger, stop := startAnother()
	node := f.node("a")
	f.await(node, func() bool {
		o, _ := disruption.OutageOf(node, ledger.Slots())
		return strings.Contains(o.Message, "whose controller has stopped (start that again, or see that the pod "+f.ns+"/"+f.pod("a").Name+" ends)")
	})
	stop()

	f.end("a", corev1.PodSucceeded, 0)
	_, stop = startAnother()
	defer stop()
	f.awaitSlots("a~")
	clock.SetTime(clock.Now().Add(time.Minute))
	f.awaitSlots("")
	stop()

	restart()
	f.awaitResult("a", v1alpha1.Succeeded, "")
	f.awaitPod("b", corev1.PodRunning)
	f.expectRuns("ab")
	f.must(admin.Delete(t.Context(), f.job()))
}
