package disruption

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/testapi"
)

// The tests share one API server. Each has its own namespace and Nodes.
var (
	adminConfig *rest.Config
	admin       client.Client
	clientset   kubernetes.Interface
	rules       struct{ Slots, Cluster []rbacv1.PolicyRule }
	worlds      atomic.Int32
)

func TestMain(m *testing.M) {
	if err := withServer(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withServer(m *testing.M) (err error) {
	path, err := testapi.RepoPath("deploy/chart/files/disruption-rules.yaml")
	if err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := yaml.Unmarshal(text, &rules); err != nil {
		return err
	}
	server, err := testapi.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	adminConfig = server.Config
	clientset = kubernetes.NewForConfigOrDie(adminConfig)
	admin, err = client.New(adminConfig, client.Options{})
	if err != nil {
		return err
	}
	m.Run()
	return nil
}

// world is one test's cluster. Its methods take a Node's name without the prefix that keeps the tests apart.
type world struct {
	*testing.T
	ns    string
	clock *clocktesting.FakeClock
}

func newWorld(t *testing.T, nodes ...string) *world {
	t.Parallel()
	w := &world{t, fmt.Sprintf("t%d", worlds.Add(1)), clocktesting.NewFakeClock(time.Now().Truncate(time.Second))}
	user := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: w.ns}}
	w.create(
		&corev1.Namespace{ObjectMeta: w.meta(w.ns)},
		&rbacv1.Role{ObjectMeta: w.meta(w.ns), Rules: rules.Slots},
		&rbacv1.RoleBinding{ObjectMeta: w.meta(w.ns), Subjects: user, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: w.ns}},
		&rbacv1.ClusterRole{ObjectMeta: w.meta(w.ns), Rules: rules.Cluster},
		&rbacv1.ClusterRoleBinding{ObjectMeta: w.meta(w.ns), Subjects: user, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: w.ns}},
	)
	for _, name := range nodes {
		w.addNode(name)
	}
	w.eventually("the roles take effect", func() bool {
		as := kubernetes.NewForConfigOrDie(w.config())
		_, pods := as.CoreV1().Pods(w.ns).List(t.Context(), metav1.ListOptions{})
		_, leases := as.CoordinationV1().Leases(w.ns).List(t.Context(), metav1.ListOptions{})
		return pods == nil && leases == nil
	})
	return w
}

// config has the rights that the chart grants, and no others.
func (w *world) config() *rest.Config {
	config := rest.CopyConfig(adminConfig)
	config.Impersonate.UserName = w.ns
	return config
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) eventually(what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatal("gave up waiting until " + what)
		}
	}
}

// component is one process with a Ledger. The test decides when it looks for recovered slots.
type component struct {
	*Ledger
	w      *world
	holder Holder
	limits []*Limit
	// intercept, if set, sees each request but a watch before it is sent, and may fail it.
	intercept atomic.Pointer[func(*http.Request) error]
	writes    atomic.Int32
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// start gives a component whose limit selects every node. A limit of 0 is none.
func (w *world) start(kind string, limit int) *component {
	w.Helper()
	c := &component{w: w, holder: Holder{Kind: kind, Name: "a"}}
	if limit > 0 {
		c.limits = []*Limit{{Name: "the limit", Max: limit, Selects: func(*corev1.Node) bool { return true }}}
	}
	config := w.config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if intercept := c.intercept.Load(); intercept != nil && !r.URL.Query().Has("watch") {
				if err := (*intercept)(r); err != nil {
					return nil, err
				}
			}
			if r.Method != http.MethodGet {
				c.writes.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	var err error
	c.Ledger, err = open(w.Context(), w.options(config), loop.NewTrigger())
	w.must(err)
	return c
}

func (w *world) options(config *rest.Config) Options {
	own := func(o *metav1.ListOptions) { o.LabelSelector = "world=" + w.ns }
	nodes := cache.New(cache.Source[*corev1.Node]{
		Client: toolscache.NewFilteredListWatchFromClient(clientset.CoreV1().RESTClient(), "nodes", "", own),
		Strip: func(node *corev1.Node) {
			kept := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion}}
			KeepNodeFields(&kept, node)
			*node = kept
		},
	})
	nodes.Index = IndexNode
	return Options{Client: kubernetes.NewForConfigOrDie(config), Namespace: w.ns, Nodes: nodes.Start(w.Context()), NodesIndexed: true, Changed: func(*Slot) {}, Clock: w.clock}
}

// catchUp stands for the time in which watches deliver, and in which what was read of workloads grows old.
func (c *component) catchUp() {
	c.w.Helper()
	c.w.clock.Step(workloadPoll)
	c.w.must(errors.Join(c.nodes.Relist(c.w.Context()), c.leases.Relist(c.w.Context())))
}

func (c *component) request(node string) Request {
	return Request{Node: c.w.node(node), Holder: c.holder, Limits: c.limits}
}

func (c *component) begun(node string) Request {
	r := c.request(node)
	r.Begun = true
	return r
}

func (c *component) try(requests ...Request) (Answers, time.Duration, error) {
	return c.Sync(context.WithoutCancel(c.w.Context()), Holder{Kind: c.holder.Kind}, requests)
}

func (c *component) sync(requests ...Request) Answers {
	c.w.Helper()
	c.catchUp()
	answers, _, err := c.try(requests...)
	c.w.must(err)
	return answers
}

func (c *component) ask(node string) Answer {
	c.w.Helper()
	r := c.request(node)
	return c.sync(r)[r.Node.UID]
}

func (c *component) gets(node string) *Slot {
	c.w.Helper()
	answer := c.ask(node)
	if answer.Slot == nil {
		c.w.Fatalf("%s was refused %s: %s", c.holder, node, answer.Message)
	}
	return answer.Slot
}

func (c *component) refused(node, because string) Blocker {
	c.w.Helper()
	answer := c.ask(node)
	if answer.Slot != nil || !strings.Contains(answer.Message, because) {
		c.w.Fatalf("%s asked for %s and got %+v, want a refusal that says %q", c.holder, node, answer, because)
	}
	return answer.Blocker
}

func (c *component) finish() {
	c.w.Helper()
	c.sync()
}

// look frees what has recovered, and returns what is left of a node's slot.
func (c *component) look(node string) *Slot {
	c.w.Helper()
	c.catchUp()
	_, err := c.freeRecovered(c.w.Context())
	c.w.must(err)
	return c.w.slots()[c.w.node(node).UID]
}

func (c *component) waits(node, lack string) {
	c.w.Helper()
	if slot := c.look(node); slot == nil || !strings.Contains(slot.WaitingFor, lack) {
		c.w.Fatalf("the slot of %s is %+v, want it to wait for %q", node, slot, lack)
	}
}

func (c *component) frees(node string) {
	c.w.Helper()
	if slot := c.look(node); slot != nil {
		c.w.Fatalf("the slot of %s is still there, and waits for %q", node, slot.WaitingFor)
	}
}
