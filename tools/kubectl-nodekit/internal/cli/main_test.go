// These tests run the plugin's commands on a real API server.
package cli_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"nodekit.dev/nodekit/internal/testapi"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cli"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

// The tests share testdata/cluster.yaml and the whole chart, and run one at a time.
// operator has the administrator's rights, and the name by which admission policies know the operator.
var admin, operator client.Client

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	if err := withCluster(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withCluster(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "kubectl-nodekit-test")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server, err := testapi.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	admin, err = client.New(server.Config, client.Options{})
	if err != nil {
		return err
	}
	asOperator, err := server.As("system:serviceaccount:nodekit:local-storage-operator", "system:masters")
	if err != nil {
		return err
	}
	operator, err = client.New(asOperator, client.Options{})
	if err != nil {
		return err
	}
	objects, err := os.ReadFile("testdata/cluster.yaml")
	kubeconfig := filepath.Join(dir, "kubeconfig")
	if err := errors.Join(err, writeKubeconfig(server.Config, kubeconfig), os.Setenv("KUBECONFIG", kubeconfig),
		testapi.Install(admin, "nodekit", "--set=daemonjob.enabled=true,nodecfg.enabled=true,nth.enabled=true,nth.cloud=azure,classes[0].name=static,classes[0].hostDir=/mnt/static"),
		testapi.Create(admin, "shop", objects), markReady()); err != nil {
		return err
	}
	m.Run()
	return nil
}

func writeKubeconfig(c *rest.Config, path string) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: c.Host, CertificateAuthorityData: c.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {ClientCertificateData: c.CertData, ClientKeyData: c.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test", Namespace: "shop"}},
		CurrentContext: "test",
	}, path)
}

func object(apiVersion, kind, namespace, name string) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	o.SetAPIVersion(apiVersion)
	o.SetKind(kind)
	o.SetNamespace(namespace)
	o.SetName(name)
	return o
}

func patch(text string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(text)) }

func jsonPatch(text string) client.Patch { return client.RawPatch(types.JSONPatchType, []byte(text)) }

// markReady does what the missing controllers would.
func markReady() (err error) {
	for _, name := range []string{"local-storage-operator", "nodekit-daemonjob", "nodekit-nodecfg"} {
		err = errors.Join(err, admin.Status().Patch(context.Background(), object("apps/v1", "Deployment", "nodekit", name), patch(`{"status": {"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1}}`)))
	}
	for name, taints := range map[string]string{"serving": "", "leaving": "", "joining": `{"key": "nodekit.dev/preparing", "effect": "NoSchedule"}`} {
		err = errors.Join(err, admin.Patch(context.Background(), object("v1", "Node", "", name), patch(`{"spec": {"taints": [`+taints+`]}}`)))
	}
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, manifest string, args ...any) {
	t.Helper()
	must(t, testapi.Create(admin, "shop", fmt.Appendf(nil, manifest, args...)))
}

func node(t *testing.T, name string) *corev1.Node {
	t.Helper()
	found := &corev1.Node{}
	must(t, admin.Get(t.Context(), client.ObjectKey{Name: name}, found))
	return found
}

// run gives both streams as one. If there is a reader of answers, a person is there.
func run(t *testing.T, answers io.Reader, line string) (string, cli.Exit) {
	var out strings.Builder
	console := screen.Console{Out: screen.Screen{Out: &out}, Err: screen.Screen{Out: &out}, In: answers, Interactive: answers != nil}
	exit := cli.Run(t.Context(), strings.Fields("kubectl-nodekit "+line), console)
	return out.String(), exit
}

// expect runs a command. A line must match each pattern, or none if the pattern starts with "!".
func expect(t *testing.T, line string, want cli.Exit, patterns ...string) {
	t.Helper()
	out, exit := run(t, nil, line)
	if exit != want {
		t.Errorf("%s exited with %d, want %d:\n%s", line, exit, want, out)
	}
	match(t, out, patterns...)
}

func match(t *testing.T, out string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		bare, negated := strings.CutPrefix(pattern, "!")
		if regexp.MustCompile("(?m)"+bare).MatchString(out) == negated {
			t.Errorf("want %q in:\n%s", pattern, out)
		}
	}
}
