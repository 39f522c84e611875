// Package scenario_test runs the handler as a process, against a real API server and the AWS stand-in.
package scenario_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	djv1alpha1 "nodekit.dev/nodekit/daemonjob/api/v1alpha1"
	"nodekit.dev/nodekit/e2e/sim/nodes"
	"nodekit.dev/nodekit/e2e/sim/sealed"
	"nodekit.dev/nodekit/internal/testapi"
	"nodekit.dev/nodekit/nth/api/v1alpha1"
	"nodekit.dev/nodekit/nth/internal/app"
	"nodekit.dev/nodekit/nth/internal/settings"
)

// beHandler makes the test binary the handler, so that the race detector sees it too.
const beHandler = "NTH_TEST_BE_HANDLER"

// awaitMarks has the handler wait for a cordon with its marks however slow the machine is, instead of going on without them.
const awaitMarks = "NTH_TEST_AWAIT_MARKS"

// rights are a Kubernetes account and an IAM policy.
type rights string

const (
	// oldRights are what aws-node-termination-handler's chart and manual grant.
	oldRights rights = "old rights"
	// chartRights are our chart's, with every option on.
	chartRights rights = "chart rights"
)

var (
	server   *testapi.Server
	admin    kubernetes.Interface
	custom   client.Client
	accounts = map[rights]*rest.Config{}
)

func TestMain(m *testing.M) {
	if os.Getenv(beHandler) != "" {
		os.Exit(app.Main(func(s *settings.Settings) {
			if os.Getenv(awaitMarks) != "" {
				s.Policy.MarksTimeout = time.Hour
			}
		}))
	}
	os.Exit(sealed.Run(func() int {
		// The stories mostly wait. The command line can still say otherwise.
		err := flag.Set("test.parallel", "10")
		if err == nil {
			server, err = testapi.Start()
		}
		if err == nil {
			defer func() {
				if err := server.Stop(); err != nil {
					fmt.Fprintln(os.Stderr, err)
				}
			}()
			err = grant(context.Background())
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return m.Run()
	}))
}

// render runs helm template on the chart with only the handler on.
func render(values string) ([]runtime.Object, error) {
	chart, err := testapi.RepoPath("deploy/chart")
	if err != nil {
		return nil, err
	}
	helm := exec.Command(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "helm"), "template", chart, "--namespace=default", "--set=operator.enabled=false", "--values=-")
	helm.Stdin = strings.NewReader(values)
	var complaint strings.Builder
	helm.Stderr = &complaint
	out, err := helm.Output()
	if err != nil {
		return nil, fmt.Errorf("helm: %w: %s", err, &complaint)
	}
	var objects []runtime.Object
	for document := range strings.SplitSeq(string(out), "\n---\n") {
		if !strings.Contains(document, "/templates/nth/") {
			continue
		}
		object, _, err := scheme.Codecs.UniversalDeserializer().Decode([]byte(document), nil, nil)
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

func connect() (err error) {
	types, config := runtime.NewScheme(), rest.CopyConfig(server.Config)
	config.QPS = -1
	var customErr error
	custom, customErr = client.New(config, client.Options{Scheme: types})
	admin, err = nodes.Client(server.Config)
	return errors.Join(err, customErr, djv1.AddToScheme(types), djv1alpha1.AddToScheme(types), v1alpha1.AddToScheme(types))
}

func grant(ctx context.Context) error {
	// Each story has another queue, so the chart must not name the lease.
	objects, err := render(`nth: {enabled: true, enableSqsTerminationDraining: true, emitKubernetesEvents: true, deleteBlockedPods: true,
  queueURL: x, extraEnv: [{name: QUEUE_URL, valueFrom: {secretKeyRef: {name: queue, key: url}}}]}`)
	if err != nil {
		return err
	}
	rule := func(group, resource string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
	}
	old := metav1.ObjectMeta{Name: "old"}
	objects = append(objects, &rbacv1.ClusterRole{ObjectMeta: old, Rules: []rbacv1.PolicyRule{
		rule("", "nodes", "get", "list", "patch", "update"), rule("", "pods", "get", "list"), rule("", "pods/eviction", "create"),
		rule("apps", "daemonsets", "get"), rule("", "events", "create", "patch"),
	}}, &rbacv1.ClusterRoleBinding{
		ObjectMeta: old, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "old"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "old"}},
	})
	if err := connect(); err != nil {
		return err
	}
	for _, object := range objects {
		switch api := admin.RbacV1(); o := object.(type) {
		case *rbacv1.ClusterRole:
			_, err = api.ClusterRoles().Create(ctx, o, metav1.CreateOptions{})
		case *rbacv1.ClusterRoleBinding:
			_, err = api.ClusterRoleBindings().Create(ctx, o, metav1.CreateOptions{})
		case *rbacv1.Role:
			_, err = api.Roles(o.Namespace).Create(ctx, o, metav1.CreateOptions{})
		case *rbacv1.RoleBinding:
			_, err = api.RoleBindings(o.Namespace).Create(ctx, o, metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
	}
	var chartErr error
	accounts[oldRights], err = server.As("old")
	accounts[chartRights], chartErr = server.As("system:serviceaccount:default:nodekit-nth")
	if err := errors.Join(err, chartErr); err != nil {
		return err
	}
	// The authorizer learns of bindings a moment later.
	for _, account := range accounts {
		client, err := nodes.Client(account)
		if err != nil {
			return err
		}
		if err := poll(ctx, func() bool {
			_, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
			return err == nil
		}); err != nil {
			return err
		}
	}
	return nil
}
