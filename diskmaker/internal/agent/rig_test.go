package agent_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/diskmaker/internal/agent"
	"nodekit.dev/nodekit/diskmaker/internal/agent/apiclient"
	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/device/looptest"
	"nodekit.dev/nodekit/internal/testapi"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	localv1 "nodekit.dev/nodekit/operator/api/v1"
	local "nodekit.dev/nodekit/operator/api/v1alpha1"
)

var (
	admin       client.Client
	adminConfig *rest.Config
	rigs        atomic.Int32
)

func TestMain(m *testing.M) {
	if len(os.Args) == 5 && os.Args[1] == hangCommand {
		fmt.Fprintln(os.Stderr, hang(os.Args[2], os.Args[3], os.Args[4]))
		return
	}
	server, err := testapi.Start()
	if err == nil {
		err = connect(server)
		if err == nil {
			m.Run()
		}
		err = errors.Join(err, server.Stop())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

const release, account = "nodekit", "local-storage-admin"

// connect gives the agent the chart's rules, in every namespace, and its admission policy. A write that either refuses shows here.
func connect(server *testapi.Server) (err error) {
	if err := errors.Join(localv1.AddToScheme(scheme.Scheme), local.AddToScheme(scheme.Scheme), report.AddToScheme(scheme.Scheme)); err != nil {
		return err
	}
	server.Config.QPS = -1
	admin, err = client.New(server.Config, client.Options{})
	if err != nil {
		return err
	}
	path, err := testapi.RepoPath("deploy/chart/files/rbac/diskmaker/role.yaml")
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	name := metav1.ObjectMeta{Name: "agent"}
	all := &rbacv1.ClusterRole{ObjectMeta: name}
	for decoder := yaml.NewYAMLToJSONDecoder(f); ; {
		var role rbacv1.ClusterRole
		if err := decoder.Decode(&role); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		all.Rules = append(all.Rules, role.Rules...)
	}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: release, Name: account}},
	}
	adminConfig = server.Config
	return errors.Join(testapi.Install(admin, release), admin.Create(context.Background(), all), admin.Create(context.Background(), binding))
}

// rig is a node: real disks, a /dev of its own that shows only those, and an agent in this process.
type rig struct {
	*testing.T
	// name is that of its namespace, class and owner. Its Node has the same, unless it is a peer.
	name    string
	node    string
	host    disk.Host
	links   string
	metrics *prometheus.Registry
	stop    func()

	mu       sync.Mutex
	requests []string
	// intercept, if set, answers the agent's requests in place of the server.
	intercept func(*http.Request, http.RoundTripper) (*http.Response, error)
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	name := fmt.Sprintf("rig-%d", rigs.Add(1))
	r := newNode(t, name, name)
	r.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.name}})
	r.class(r.name, corev1.PersistentVolumeReclaimDelete)
	return r
}

func newNode(t *testing.T, name, node string) *rig {
	t.Helper()
	r := &rig{T: t, name: name, node: node, links: t.TempDir(), stop: func() {}}
	// Each test has a kernel of its own, or a disk would pass for an earlier test's whose inode it has been given.
	r.host = disk.Host{Sys: "/sys", Dev: t.TempDir(), Proc: "/proc", Boot: "first", Kernel: name}
	looptest.Mount(t, "tmpfs", r.host.Dev, "tmpfs", 0)
	r.join()
	return r
}

// peer is a second node under the same owners.
func (r *rig) peer() *rig { return newNode(r.T, r.name, r.name+"-peer") }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// start runs the storage agent until stop is called.
func (r *rig) start() { r.stop = r.run(r.name, (*agent.Agent).Manage) }

func (r *rig) run(namespace string, work func(*agent.Agent, context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	config := testapi.AsAgent(adminConfig, release, account, r.node)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &transport{r, next} })
	connection, err := apiclient.Connect(ctx, config, "diskmaker", r.node)
	r.must(err)
	r.metrics = prometheus.NewRegistry()
	a := &agent.Agent{
		Settings: agent.Settings{
			Node: r.node, Namespace: namespace, LinkRoot: r.links, MaxCleans: 2, DiscoveryName: local.DiscoveryName, DiscoveryUID: "discovery",
		},
		Connection: connection, Host: r.host, Metrics: r.metrics, Health: &agent.Health{}, Log: slog.New(slog.NewTextHandler(r.Output(), nil)),
	}
	done := make(chan error)
	go func() { done <- work(a, ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil && !errors.Is(err, context.Canceled) {
			r.Errorf("the agent failed: %v", err)
		}
	})
	r.Cleanup(stop)
	return stop
}

type transport struct {
	rig  *rig
	next http.RoundTripper
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.rig.mu.Lock()
	if request.URL.Query().Get("watch") == "" {
		t.rig.requests = append(t.rig.requests, request.Method+" "+request.URL.Path)
	}
	intercept := t.rig.intercept
	t.rig.mu.Unlock()
	if intercept != nil {
		return intercept(request, t.next)
	}
	return t.next.RoundTrip(request)
}

func (r *rig) interceptWith(f func(*http.Request, http.RoundTripper) (*http.Response, error)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = f
}

// requested counts the agent's requests that contain some text.
func (r *rig) requested(text string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(r.requests), func(line string) bool { return !strings.Contains(line, text) }))
}

// attach gives the node a new disk with some ids.
func (r *rig) attach(ids ...string) *looptest.Disk {
	d := looptest.Attach(r.T, looptest.Options{Size: 16 << 20})
	r.show(d.Path, ids...)
	return d
}

func (r *rig) show(path string, ids ...string) {
	number, _ := disk.NumberAt(path)
	for _, id := range ids {
		r.point(id, path)
	}
	r.must(unix.Mknod(r.device(path), unix.S_IFBLK|0o600, int(number)))
}

func (r *rig) device(path string) string { return filepath.Join(r.host.Dev, filepath.Base(path)) }

func (r *rig) id(name string) string { return filepath.Join(r.host.ByID(), name) }

// point makes or moves an id, as udev does.
func (r *rig) point(id, path string) {
	r.must(os.MkdirAll(r.host.ByID(), 0o700))
	draft := filepath.Join(r.host.Dev, "disk", id)
	r.must(os.Symlink("../../"+filepath.Base(path), draft))
	r.must(os.Rename(draft, r.id(id)))
}

// reaches reports whether a path leads to a disk.
func reaches(path string, d *looptest.Disk) bool {
	got, ok := disk.NumberAt(path)
	want, _ := disk.NumberAt(d.Path)
	return ok && got == want
}
