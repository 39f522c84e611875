package static_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"nodekit.dev/nodekit/diskmaker/internal/agent/apiclient"
	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/device/looptest"
	"nodekit.dev/nodekit/diskmaker/internal/source/static"
	"nodekit.dev/nodekit/internal/testapi"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

var (
	server *testapi.Server
	admin  client.Client
	rigs   atomic.Int32
)

// The service accounts, in the namespace default.
const (
	// narrow has the rights that the replaced chart grants.
	narrow = "narrow"
	wide   = "wide"
	// reader has those of its early releases and of many published manifests, which can't update Nodes.
	reader = "reader"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	var err error
	server, err = testapi.Start()
	if err == nil {
		err = grant()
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

func grant() (err error) {
	server.Config.QPS = -1
	admin, err = client.New(server.Config, client.Options{})
	if err != nil {
		return err
	}
	if err := report.AddToScheme(admin.Scheme()); err != nil {
		return err
	}
	rule := func(group, resource, verbs string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: strings.Fields(verbs)}
	}
	for account, more := range map[string][]rbacv1.PolicyRule{
		reader: nil,
		narrow: {rule("", "nodes", "update")},
		wide: {
			rule("", "nodes", "update list watch"), rule("", "persistentvolumes", "patch"), rule("", "persistentvolumeclaims", "get"),
			rule("nodekit.dev", "volumerecords", "create patch delete"),
		},
	} {
		name := metav1.ObjectMeta{Name: account}
		role := &rbacv1.ClusterRole{ObjectMeta: name, Rules: append(more,
			rule("", "persistentvolumes", "get list watch create delete"), rule("storage.k8s.io", "storageclasses", "get list watch"),
			rule("", "events", "watch create update patch"), rule("", "nodes", "get"), rule("batch", "jobs", "*"))}
		binding := &rbacv1.ClusterRoleBinding{
			ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: account},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: account}},
		}
		err = errors.Join(err, admin.Create(context.Background(), role), admin.Create(context.Background(), binding))
	}
	return err
}

// rig is a node: real disks and mounts, a /dev of its own that shows only those, and an agent in this process.
type rig struct {
	*testing.T
	// name is that of its Node and class.
	name string
	host disk.Host
	// dir is the class's mountDir. Its hostDir is hostDir.
	dir      string
	account  string
	settings static.Settings
	agent    *static.Agent
	stop     func()
	// unreachable makes the agent's next request fail.
	unreachable atomic.Bool
	intercept   atomic.Pointer[outage]

	mu            sync.Mutex
	requests, log []string
}

const hostDir = "/mnt/disks"

func newRig(t *testing.T, account string) *rig {
	t.Helper()
	t.Parallel()
	return newNode(t, account)
}

// peer is a second node that can see the same disks.
func (r *rig) peer() *rig {
	peer := newNode(r.T, r.account)
	peer.host.Kernel = r.host.Kernel
	return peer
}

func newNode(t *testing.T, account string) *rig {
	t.Helper()
	r := &rig{T: t, name: fmt.Sprintf("rig-%d", rigs.Add(1)), dir: t.TempDir(), account: account}
	// Each test has a kernel of its own, or a disk would pass for an earlier test's whose inode it has been given.
	r.host = disk.Host{Sys: "/sys", Dev: t.TempDir(), Proc: "/proc", Boot: "first", Kernel: r.name}
	looptest.Mount(t, "tmpfs", r.host.Dev, "tmpfs", 0)
	r.settings = static.Settings{
		Node: r.name, Namespace: "default", JobImage: "cleaner:1", MaxCleans: 2, MetricsPath: "/metrics", ConfigDir: t.TempDir(),
		// Only events can find a disk in time.
		DiscoveryPeriod: time.Hour, ConfigSyncPeriod: 20 * time.Millisecond,
	}
	r.createNode()
	r.class(r.name, corev1.PersistentVolumeReclaimDelete)
	r.configureClass("volumeMode: Block, blockCleanerCommand: [/scripts/dd_zero.sh]")
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) configure(key, value string) {
	draft := filepath.Join(r.settings.ConfigDir, ".draft")
	r.must(os.WriteFile(draft, []byte(value), 0o600))
	r.must(os.Rename(draft, filepath.Join(r.settings.ConfigDir, key)))
}

func (r *rig) configureClass(settings string) {
	r.configure("storageClassMap", fmt.Sprintf("%s: {hostDir: %s, mountDir: %s, %s}", r.name, hostDir, r.dir, settings))
}

func (r *rig) connect(ctx context.Context) *apiclient.Connection {
	config := rest.CopyConfig(server.Config)
	config.Impersonate.UserName = "system:serviceaccount:default:" + r.account
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &transport{r, next} })
	connection, err := apiclient.Connect(ctx, config, "test", r.name)
	r.must(err)
	return connection
}

func (r *rig) newAgent(ctx context.Context) *static.Agent {
	a := static.New(r.settings, r.connect(ctx), r.host, slog.New(logr.ToSlogHandler(funcr.New(func(_, line string) { r.note(&r.log, line) }, funcr.Options{}))))
	a.DecisionPeriod = 50 * time.Millisecond
	return a
}

// start runs an agent until stop is called, and returns once it has made its first plan.
func (r *rig) start(adjust ...func(*static.Agent)) {
	r.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	a := r.newAgent(ctx)
	for _, f := range adjust {
		f(a)
	}
	done := make(chan error)
	go func() { done <- a.Run(ctx) }()
	r.agent, r.stop = a, sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil && !errors.Is(err, context.Canceled) {
			r.Errorf("the agent failed: %v", err)
		}
	})
	r.Cleanup(r.stop)
	r.until("the first plan", func() bool { return !strings.Contains(r.get("/ready").Body.String(), "still reading") })
}

func (r *rig) get(path string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	r.agent.ServeHTTP(response, httptest.NewRequestWithContext(r.Context(), http.MethodGet, path, nil))
	return response
}

type transport struct {
	rig  *rig
	next http.RoundTripper
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.rig.unreachable.Swap(false) {
		return nil, errors.New("no route to the API server yet")
	}
	if o := t.rig.intercept.Load(); o != nil {
		return o.roundTrip(request, t.next)
	}
	response, err := t.next.RoundTrip(request)
	// The agent asks for a claim before each clean, and does without if it may not.
	optional := t.rig.account != wide && strings.Contains(request.URL.Path, "/persistentvolumeclaims/")
	if err == nil && response.StatusCode == http.StatusForbidden && !optional {
		t.rig.Errorf("the agent has no right to %s %s", request.Method, request.URL)
	}
	if request.URL.Query().Get("watch") == "" {
		t.rig.note(&t.rig.requests, request.Method+" "+request.URL.RequestURI())
	}
	return response, err
}

func (r *rig) note(lines *[]string, line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*lines = append(*lines, line)
}

// matching returns the requests or log lines that contain some text.
func (r *rig) matching(lines *[]string, text string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(*lines), func(line string) bool { return !strings.Contains(line, text) })
}

// logged waits for a log line, and returns the latest.
func (r *rig) logged(text string) string {
	r.Helper()
	var lines []string
	r.until("the log to say "+text, func() bool {
		lines = r.matching(&r.log, text)
		return len(lines) > 0
	})
	return lines[len(lines)-1]
}

// attach gives the node a new disk, with a link for each entry.
func (r *rig) attach(entries ...string) *looptest.Disk {
	d := looptest.Attach(r.T, looptest.Options{Size: 16 << 20})
	r.show(d, entries...)
	return d
}

func (r *rig) show(d *looptest.Disk, entries ...string) {
	number, _ := disk.NumberAt(d.Path)
	r.must(unix.Mknod(filepath.Join(r.host.Dev, filepath.Base(d.Path)), unix.S_IFBLK|0o600, int(number)))
	for _, entry := range entries {
		r.link(entry, d)
	}
}

func (r *rig) link(entry string, d *looptest.Disk) {
	draft := filepath.Join(r.dir, ".draft")
	r.must(os.Symlink(filepath.Join(r.host.Dev, filepath.Base(d.Path)), draft))
	r.must(os.Rename(draft, filepath.Join(r.dir, entry)))
}

// mount makes an entry a mount point, and returns its path.
func (r *rig) mount(entry string) string {
	path := filepath.Join(r.dir, entry)
	r.must(os.MkdirAll(path, 0o700))
	looptest.Mount(r.T, "tmpfs", path, "tmpfs", 0)
	return path
}

func (r *rig) wantMarkers(d *looptest.Disk, want int) {
	r.Helper()
	if got := d.Marked(); got != want {
		r.Fatalf("the disk has %d of the tenant's markers, want %d", got, want)
	}
}
