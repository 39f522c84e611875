package agent_test

import (
	"context"
	"net"
	"net/http"
	"path"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	localv1 "nodekit.dev/nodekit/operator/api/v1"
)

func TestAnAgentThatPutOffAListPublishesNothingUntilItHasListed(t *testing.T) {
	r := newRig(t)
	set := r.newSet(r.name, r.name)
	r.create(set)
	set.Status.Summary = &localv1.Summary{Nodes: 250}
	r.must(admin.Status().Update(t.Context(), set))

	var down atomic.Bool
	var cutAt time.Time
	var lists atomic.Int32
	connected, cut := context.WithCancel(t.Context())
	defer cut()
	r.interceptWith(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		switch {
		case path.Base(request.URL.Path) != "storageclasses":
		case down.Load():
			// The agent doesn't rest for 10 s after its last step, so the second list from then on follows a rest.
			if request.URL.Query().Has("sendInitialEvents") && time.Since(cutAt) > 11*time.Second {
				lists.Add(1)
			}
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		case connected.Err() == nil:
			response, err := next.RoundTrip(request)
			if err == nil {
				context.AfterFunc(connected, func() { _ = response.Body.Close() })
			}
			return response, err
		}
		return next.RoundTrip(request)
	})
	r.attach("wwn-a")
	r.start()
	used := r.offered("wwn-a")
	r.bind(used)
	r.reported(used.Name, report.VolumeInUse, "")
	cutAt = time.Now()
	down.Store(true)
	cut()
	r.until(func() string { return unless(lists.Load() >= 2, "the agent to put off its list of classes") })

	r.must(admin.Delete(t.Context(), &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: r.name}}))
	r.class(r.name, corev1.PersistentVolumeReclaimRetain)
	r.attach("wwn-b")
	tries := lists.Load()
	r.until(func() string { return unless(lists.Load() > tries+2, "further tries") })
	down.Store(false)
	pv := r.offered("wwn-b")
	if made := r.requested("POST /api/v1/persistentvolumes"); made != 2 || pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		t.Errorf("%d PVs were made, and the new disk's has the policy %s", made, pv.Spec.PersistentVolumeReclaimPolicy)
	}
}
