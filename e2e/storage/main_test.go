// Package storage tests local storage as its users meet it: on kind nodes, with loop disks.
package storage

import (
	"fmt"
	"os"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/e2e/harness"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	localv1 "nodekit.dev/nodekit/operator/api/v1"
	localv1alpha1 "nodekit.dev/nodekit/operator/api/v1alpha1"
)

const (
	namespace = harness.ChartNamespace
	linkRoot  = "/mnt/local-storage"

	managers    = "app=diskmaker-manager"
	discoverers = "app=diskmaker-discovery"
	agentPort   = 9393
)

// The operator stays off the workers, which stories switch off.
var chart = harness.Chart{Values: `
operator:
  nodeSelector: {node-role.kubernetes.io/control-plane: ""}
  tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
`}

var suite = &harness.Suite{
	Name:    "storage",
	Images:  []harness.Image{harness.Operator, harness.Diskmaker, harness.DaemonJob},
	Chart:   &chart,
	Schemes: []func(*runtime.Scheme) error{localv1.AddToScheme, localv1alpha1.AddToScheme, report.AddToScheme},
}

func TestMain(m *testing.M) { os.Exit(suite.Main(m)) }

// story is a harness story on a cluster whose agents are running. Its owner and class are named s.ID.
type story struct {
	*harness.Story
	// node is where its disks go, unless it says otherwise.
	node *harness.Node
}

func parallel(t *testing.T) *story {
	t.Helper()
	return begin(suite.Parallel(t))
}

func serial(t *testing.T) *story {
	t.Helper()
	return begin(suite.Serial(t))
}

var (
	beginning sync.Mutex
	begun     int
)

func begin(base *harness.Story) *story {
	base.Helper()
	beginning.Lock()
	defer beginning.Unlock()
	s := &story{Story: base, node: base.Worker(begun % len(base.Workers()))}
	begun++
	s.startAgents()
	s.awaitAgents()
	return s
}

// startAgents makes what outlasts the stories: the discovery, and an owner that selects every node
// and no disk. With that owner there, no story's own changes the DaemonSet and restarts the agents.
func (s *story) startAgents() {
	s.Helper()
	standing := &localv1.LocalVolume{ObjectMeta: named("standing")}
	if err := s.Client.Get(s.Context(), client.ObjectKeyFromObject(standing), standing); !apierrors.IsNotFound(err) {
		s.Must(err)
		return
	}
	// A kept cluster's nodes remember an earlier run's disks, whose sizes this run uses again.
	s.removeEarlierAgents()
	var hosts []string
	for _, node := range s.Workers() {
		node.Exec("rm", "-rf", "--one-file-system", linkRoot)
		hosts = append(hosts, node.Name)
	}
	s.Must(s.Client.Create(s.Context(), standing))
	s.Must(s.Client.Create(s.Context(), &localv1alpha1.LocalVolumeDiscovery{
		ObjectMeta: named("auto-discover-devices"),
		Spec:       localv1alpha1.LocalVolumeDiscoverySpec{NodeSelector: onHosts(hosts...)},
	}))
}

// removeEarlierAgents ends those of an earlier run, which the operator keeps for as long as they hold its volumes.
func (s *story) removeEarlierAgents() {
	s.Helper()
	pods, err := s.API.CoreV1().Pods(namespace).List(s.Context(), metav1.ListOptions{LabelSelector: managers})
	s.Must(err)
	var reports report.NodeStorageList
	s.Must(s.Client.List(s.Context(), &reports, client.InNamespace(namespace)))
	if len(pods.Items)+len(reports.Items) == 0 {
		return
	}
	operator := &appsv1.Deployment{ObjectMeta: named("local-storage-operator")}
	s.patch(operator, `{"spec": {"replicas": 0}}`)
	s.removeAgents()
	s.patch(operator, `{"spec": {"replicas": 1}}`)
}

// removeAgents removes the agents, their reports and the cluster's copies of their records, once the operator that would bring them back has gone.
func (s *story) removeAgents() {
	s.Helper()
	s.awaitNoPods(operators)
	s.Must(s.Client.DeleteAllOf(s.Context(), &appsv1.DaemonSet{}, client.InNamespace(namespace)))
	s.awaitNoPods(managers)
	s.Must(s.Client.DeleteAllOf(s.Context(), &report.NodeStorage{}, client.InNamespace(namespace)))
	s.Must(s.Client.DeleteAllOf(s.Context(), &report.VolumeRecord{}))
}

func (s *story) awaitAgents() {
	s.Helper()
	for _, node := range s.Workers() {
		s.FindPod(namespace, managers, node)
		s.FindPod(namespace, discoverers, node)
	}
}

func (s *story) awaitNoPods(selector string) {
	s.Helper()
	s.Eventually("the pods with "+selector+" to go", func() error {
		pods, err := s.API.CoreV1().Pods(namespace).List(s.Context(), metav1.ListOptions{LabelSelector: selector})
		if err == nil && len(pods.Items) > 0 {
			return fmt.Errorf("%s is still there", pods.Items[0].Name)
		}
		return err
	})
}

// agent returns the agent that publishes and cleans the disks of the story's node.
func (s *story) agent() *harness.Pod {
	s.Helper()
	return s.FindPod(namespace, managers, s.node)
}

func (s *story) otherNode() *harness.Node {
	if s.node.Name == s.Worker(0).Name {
		return s.Worker(1)
	}
	return s.Worker(0)
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

func onHosts(hosts ...string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: hosts},
	}}}}
}
