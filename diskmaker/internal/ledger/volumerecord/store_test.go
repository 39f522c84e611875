package volumerecord_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/diskmaker/internal/agent/apiclient"
	"nodekit.dev/nodekit/diskmaker/internal/device/identity"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/ledger/volumerecord"
	"nodekit.dev/nodekit/internal/testapi"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// agent is a Store whose requests, other than watches, and log lines are counted.
type agent struct {
	*volumerecord.Store
	t              *testing.T
	next           http.RoundTripper
	requests, said atomic.Int32
	// outage is how many more requests fail.
	outage atomic.Int32
}

func newAgent(t *testing.T, config *rest.Config, node string) *agent {
	a := &agent{t: t}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { a.next = next; return a })
	connection, err := apiclient.Connect(t.Context(), config, "test", node)
	a.must(err)
	a.Store = volumerecord.New(connection.Client, "storage", node, slog.New(logr.ToSlogHandler(funcr.New(func(_, _ string) { a.said.Add(1) }, funcr.Options{}))))
	return a
}

func (a *agent) RoundTrip(request *http.Request) (*http.Response, error) {
	if a.outage.Add(-1) >= 0 {
		return nil, errors.New("no route to the API server")
	}
	if request.URL.Query().Get("watch") == "" {
		a.requests.Add(1)
	}
	return a.next.RoundTrip(request)
}

func (a *agent) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

func (a *agent) load() ledger.Ledger {
	a.t.Helper()
	l, err := a.Load(a.t.Context())
	a.must(err)
	return l
}

func (a *agent) save(l ledger.Ledger) {
	a.t.Helper()
	a.must(a.Save(a.t.Context(), l))
}

// object returns an object with no name if there is none.
func (a *agent) object() *report.VolumeRecord {
	o := &report.VolumeRecord{}
	a.must(client.IgnoreNotFound(a.Client.Get(a.t.Context(), client.ObjectKey{Name: volumerecord.Name(a.Namespace, a.Node)}, o)))
	return o
}

func (a *agent) damage() {
	o := a.object()
	o.Spec.Record = o.Spec.Record[:20]
	a.must(a.Client.Update(a.t.Context(), o))
}

func with(wwid string, state ledger.State) ledger.Ledger {
	return ledger.Ledger{Volumes: []ledger.Record{{Name: "v", State: state, Identity: identity.Identity{WWID: wwid}}}}
}

// bound has NVMe disks with every kind of evidence.
func bound(count int) (l ledger.Ledger) {
	for i := range count {
		id := "eui.3634473052800000" + rand.Text()[:13]
		l.Volumes = append(l.Volumes, ledger.Record{
			Name: "local-pv-" + rand.Text()[:7], Path: "/mnt/local-storage/fast/nvme-" + id, Target: "/dev/disk/by-id/nvme-" + id,
			Identity: identity.Identity{WWID: id, Serial: rand.Text()[:12], FSUUID: string(uuid.NewUUID()), Attachment: fmt.Sprint("seq:", i)},
			State:    ledger.Used, Nonce: rand.Text()[:13], Publication: rand.Text()[:13], Contents: rand.Text(),
			PV: uuid.NewUUID(), Claim: uuid.NewUUID(), ClaimName: fmt.Sprint("db/data-", i), Revision: time.Now().UnixMicro(),
		})
	}
	return l
}

func TestStore(t *testing.T) {
	config := testapi.New(t)

	t.Run("a static provisioner that has lost its record leaves its warning of data", func(t *testing.T) {
		a := newAgent(t, config, "reinstalled")
		warns := func(dir string) bool {
			o := &report.VolumeRecord{}
			a.must(client.IgnoreNotFound(a.Client.Get(t.Context(), client.ObjectKey{Name: volumerecord.Name(volumerecord.StaticOwner(dir), a.Node)}, o)))
			return o.Name != ""
		}
		// The directories are written in order, so a change to the last shows that a pass has ended.
		set := func(e *volumerecord.Extracts, last bool, volumes ...ledger.Record) {
			e.Set(ledger.Ledger{Volumes: volumes})
			a.must(wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return warns("/last") == last, nil }))
		}
		start := func(ctx context.Context) *volumerecord.Extracts {
			e := volumerecord.NewExtracts(a.Client, a.Node, []string{"/first", "/last"})
			go e.Run(ctx)
			return e
		}
		before, stop := context.WithCancel(t.Context())
		set(start(before), true, ledger.Record{Name: "a", Path: "/first/a", State: ledger.Held}, ledger.Record{Name: "b", Path: "/last/b", State: ledger.Used})
		stop()

		e := start(t.Context())
		set(e, false, ledger.Record{Name: "b", Path: "/last/b", State: ledger.Offered})
		if !warns("/first") {
			t.Fatal("the VolumeRecord of a held volume was deleted, though no disk has been seen in its directory")
		}
		set(e, true, ledger.Record{Name: "a", Path: "/first/a", State: ledger.Offered}, ledger.Record{Name: "b", Path: "/last/b", State: ledger.Used})
		if warns("/first") {
			t.Error("the VolumeRecord stays, though its directory's disk is on offer")
		}
		// The last volume leaves the record.
		set(e, false)
	})

	t.Run("a save is one request, and an empty ledger has no object", func(t *testing.T) {
		a := newAgent(t, config, strings.Repeat("long.", 50)+"n")
		a.outage.Store(2)
		a.load()
		before := a.requests.Load()
		a.save(ledger.Ledger{Surveyed: true})
		a.save(with("1", ledger.Offered))
		a.save(with("2", ledger.Held))
		if got := a.requests.Load() - before; got != 2 {
			t.Errorf("%d requests, want two writes", got)
		}
		if o := a.object(); len(o.Labels) != 1 || o.Spec.Totals.Held != 1 || !newAgent(t, config, a.Node).load().Equal(with("2", ledger.Held)) {
			t.Errorf("got %+v", o)
		}
		a.save(ledger.Ledger{Surveyed: true})
		if a.object().Name != "" {
			t.Error("the object stayed")
		}
	})

	t.Run("it is written again", func(t *testing.T) {
		a, other := newAgent(t, config, "mended"), newAgent(t, config, "mended")
		a.load()
		a.save(with("3", ledger.Offered))
		backup := other.object().Spec
		var differed atomic.Int32
		a.Differs = func() { differed.Add(1) }
		go a.Run(t.Context())
		a.save(with("3", ledger.Used))
		want := other.object().Spec
		for name, harm := range map[string]func(*report.VolumeRecord) error{
			"deleted":    func(o *report.VolumeRecord) error { return other.Client.Delete(t.Context(), o) },
			"restored":   func(o *report.VolumeRecord) error { o.Spec = backup; return other.Client.Update(t.Context(), o) },
			"unlabelled": func(o *report.VolumeRecord) error { o.Labels = nil; return other.Client.Update(t.Context(), o) },
		} {
			a.must(harm(other.object()))
			if wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) {
				o := other.object()
				return o.Spec == want && len(o.Labels) == 1, nil
			}) != nil {
				t.Fatalf("it stayed %s", name)
			}
		}
		if differed.Load() == 0 {
			t.Error("nobody was told that the record differed")
		}
		before := a.requests.Load()
		for i := range 20 {
			a.save(with(fmt.Sprint("burst", i), ledger.Used))
		}
		if got := a.requests.Load() - before; got != 20 {
			t.Errorf("20 saves under the watch took %d requests", got)
		}
	})

	t.Run("a damaged one is refused, and can be replaced", func(t *testing.T) {
		a := newAgent(t, config, "damaged")
		a.save(with("4", ledger.Held))
		a.damage()
		if _, err := a.Load(t.Context()); !errors.Is(err, ledger.ErrDamaged) || !strings.Contains(err.Error(), "delete that object") {
			t.Fatalf("got %v", err)
		}
		a.save(with("4", ledger.Held))
		a.load()
	})

	t.Run("other nodes are searched", func(t *testing.T) {
		id, owner := identity.Identity{WWID: "shared"}, types.UID("owner")
		a, b, c := newAgent(t, config, "a"), newAgent(t, config, "b"), newAgent(t, config, "c")
		l := with(id.WWID, ledger.Used)
		a.save(l)
		c.save(l)
		c.damage()
		l.Volumes = append(l.Volumes, with("elsewhere", ledger.Held).Volumes...)
		l.Former = []ledger.Former{{Volume: "forgotten", Identity: id}, {Volume: "cleaned", Identity: id, Cleaned: "digest"}}
		l.ForceWipes = []ledger.ForceWipe{{Owner: owner, Identity: id}}
		b.save(l)
		found, err := a.Find(t.Context(), id.Key())
		a.must(err)
		if diff := cmp.Diff([]ledger.Remote{
			{Node: "b", Object: "storage.b", Volume: "v", Identity: id, State: ledger.Used},
			{Node: "b", Object: "storage.b", Volume: "forgotten", Identity: id, State: ledger.Forgotten},
			{Node: "b", Object: "storage.b", Identity: id, ForceWipedBy: owner},
			{Node: "c", Object: "storage.c", Volume: "unknown", State: ledger.Held, Unreadable: true},
		}, found); diff != "" {
			t.Error(diff)
		}
		a.outage.Store(1)
		if _, err := a.Find(t.Context(), id.Key()); err == nil {
			t.Error("a failed search passed for an empty one")
		}
		for i := range 10 {
			newAgent(t, config, fmt.Sprint("clone-", i)).save(with("cloned", ledger.Used))
		}
		if found, err := a.Find(t.Context(), identity.Identity{WWID: "cloned"}.Key()); err != nil || len(found) != 8 {
			t.Errorf("%d clones, %v", len(found), err)
		}
	})

	t.Run("the limit", func(t *testing.T) {
		a := newAgent(t, config, "large")
		a.save(bound(1000))
		t.Logf("1,000 volumes pack into %d KiB", len(a.object().Spec.Record)>>10)
		a.save(bound(3500))
		if err := a.Save(t.Context(), bound(6000)); err == nil || !strings.Contains(err.Error(), "fewer volumes") {
			t.Errorf("got %v", err)
		}
	})

	t.Run("no right", func(t *testing.T) {
		nobody := rest.CopyConfig(config)
		nobody.Impersonate.UserName = "nobody"
		wantNoRecords(t, nobody)
	})
}

func TestWithoutTheCRD(t *testing.T) {
	wantNoRecords(t, testapi.New(t, "volumerecords"))
}

func wantNoRecords(t *testing.T, config *rest.Config) {
	a := newAgent(t, config, "alone")
	a.load()
	a.save(with("5", ledger.Held))
	if found, err := a.Find(t.Context(), "key"); err != nil || len(found) > 0 || a.requests.Load() != 1 || a.said.Load() != 1 {
		t.Errorf("got %v, %v, after %d requests and %d log lines", found, err, a.requests.Load(), a.said.Load())
	}
}
