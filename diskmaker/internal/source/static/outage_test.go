package static_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/diskmaker/internal/device/looptest"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/ledger/volumerecord"
	"nodekit.dev/nodekit/diskmaker/internal/source/static"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// outage stands between an agent and an API server that restarts once, and so loses the history of its PVs.
type outage struct {
	// pvs is how many the cluster is said to have.
	pvs       int
	connected context.Context
	cut       func()
	down      atomic.Bool
	forbidden atomic.Bool
	// stalled refuses only watches of PVs, so an agent that doesn't wait for them could work.
	stalled atomic.Bool
	// These count requests for PVs. The first three are of those since the outage.
	lists, reads, refused, counts, watches atomic.Int32
}

func answer(code int, body string) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}
}

func failure(code int, reason metav1.StatusReason) *http.Response {
	return answer(code, fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"reason":%q,"message":"PVs are %[2]s"}`, code, reason))
}

func (o *outage) roundTrip(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	query, refused := request.URL.Query(), &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	ofPVs := request.Method == http.MethodGet && path.Base(request.URL.Path) == "persistentvolumes"
	switch {
	case o.down.Load():
		return nil, refused
	case o.stalled.Load() && ofPVs && query.Has("watch") && !strings.Contains(query.Get("labelSelector"), "!="):
		o.refused.Add(1)
		return nil, refused
	case ofPVs && query.Get("limit") == "1":
		o.counts.Add(1)
		return answer(http.StatusOK, fmt.Sprintf(`{"kind":"PersistentVolumeList","apiVersion":"v1","metadata":{"remainingItemCount":%d}}`, o.pvs)), nil
	case o.connected.Err() == nil:
		response, err := next.RoundTrip(request)
		if err == nil && query.Has("watch") {
			context.AfterFunc(o.connected, func() { _ = response.Body.Close() })
			if ofPVs {
				o.watches.Add(1)
			}
		}
		return response, err
	case ofPVs && o.forbidden.Load():
		return failure(http.StatusForbidden, metav1.StatusReasonForbidden), nil
	case ofPVs && query.Has("watch") && !query.Has("sendInitialEvents") && o.lists.Load() == 0:
		return failure(http.StatusGone, metav1.StatusReasonExpired), nil
	case ofPVs:
		o.lists.Add(1)
	case strings.Contains(request.URL.Path, "/persistentvolumes/"):
		o.reads.Add(1)
	}
	return next.RoundTrip(request)
}

// idleAmong starts an agent whose one disk has a tenant, in a cluster of so many PVs. If its watches rest, they rest until they are hurried.
func (r *rig) idleAmong(pvs int) (*outage, *corev1.PersistentVolume, *looptest.Disk) {
	d := r.attach("a")
	r.start()
	pv := r.offered("a")
	r.bind(pv)
	r.recorded(pv.Name, ledger.Used)
	d.Mark()
	// An agent that has just worked doesn't rest, and a new one has no work.
	r.stop()
	o := &outage{pvs: pvs}
	o.connected, o.cut = context.WithCancel(r.Context())
	r.intercept.Store(o)
	r.start(func(a *static.Agent) { a.LongestRest = 1e5 * time.Hour })
	r.until("the agent to count the PVs, and watch them", func() bool { return o.counts.Load() > 0 && o.watches.Load() >= 3 })
	return o, pv, d
}

// during makes a change while the API server is away.
func (o *outage) during(change func()) {
	o.down.Store(true)
	o.cut()
	change()
	o.down.Store(false)
}

const manyPVs = 1e11

func TestAnIdleAgentOfALargeClusterListsNoPVsUntilItHasWork(t *testing.T) {
	r := newRig(t, reader)
	o, _, _ := r.idleAmong(manyPVs)
	o.during(func() {})
	r.until("the agent to read its PV, or list", func() bool { return o.reads.Load()+o.lists.Load() > 0 })
	if lists := o.lists.Load(); lists > 0 {
		t.Fatalf("it made %d lists", lists)
	}
	o.stalled.Store(true)
	r.attach("b")
	r.until("several tries to watch", func() bool { return o.refused.Load() > 9 })
	r.wantPVs("a")
	o.stalled.Store(false)
	r.offered("b")
}

func TestARestingAgentNoticesARestoreOfEtcd(t *testing.T) {
	r := newRig(t, reader)
	o, pv, d := r.idleAmong(manyPVs)
	restored := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: pv.Name, Labels: pv.Labels, Annotations: pv.Annotations}, Spec: *pv.Spec.DeepCopy()}
	restored.Spec.ClaimRef = nil
	o.during(func() {
		r.must(admin.Delete(r.Context(), pv))
		r.must(admin.Patch(r.Context(), pv, merge(`{"metadata":{"finalizers":null}}`)))
		r.must(admin.Create(r.Context(), restored))
	})
	r.recorded(pv.Name, ledger.Held)
	r.until("the restored PV to be withdrawn", func() bool { return len(r.pvs()) == 0 })
	r.wantMarkers(d, looptest.Markers)
}

// A held volume has no PV whose change would show the restore.
func TestAHeldVolumesRecordIsWrittenAgainAfterARestoreOfEtcd(t *testing.T) {
	r := newRig(t, wide)
	o := &outage{}
	o.connected, o.cut = context.WithCancel(r.Context())
	r.intercept.Store(o)
	r.attach("a")
	r.start()
	r.hold("a")
	extract := &report.VolumeRecord{}
	key := client.ObjectKey{Name: volumerecord.Name(volumerecord.StaticOwner(hostDir), r.name)}
	showsHeld := func() bool { return admin.Get(r.Context(), key, extract) == nil && extract.Spec.Totals.Held == 1 }
	r.until("the VolumeRecord", showsHeld)
	r.must(admin.Delete(r.Context(), extract))
	o.during(func() {})
	r.until("the VolumeRecord to come back", showsHeld)
}

func TestAnAgentOfASmallClusterListsAtOnce(t *testing.T) {
	r := newRig(t, reader)
	o, _, _ := r.idleAmong(900)
	o.during(func() {})
	r.until("the three lists", func() bool { return o.lists.Load() >= 3 })
	if reads := o.reads.Load(); reads > 0 {
		t.Errorf("it rested, and so read its PV %d times", reads)
	}
}

func TestARestedAgentThatMayNotListPVsSaysSoAndCleansNothing(t *testing.T) {
	r := newRig(t, reader)
	o, pv, d := r.idleAmong(manyPVs)
	o.during(func() {})
	r.until("the agent to rest", func() bool { return o.reads.Load() > 0 })
	o.forbidden.Store(true)
	r.release(pv)
	r.attach("b")
	r.wantText(r.event(r.name, "StorageBlocked"), "PVs are Forbidden")
	r.wantPVs("a")
	r.wantMarkers(d, looptest.Markers)
	o.forbidden.Store(false)
	r.offered("b")
	r.offered("a", pv.UID)
}
