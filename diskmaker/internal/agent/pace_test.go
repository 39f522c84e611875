package agent_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"nodekit.dev/nodekit/internal/volumekeys"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
	localv1 "nodekit.dev/nodekit/operator/api/v1"
)

func TestAnAgentThatPutOffAListPublishesNothingUntilItHasListed(t *testing.T) {
	for name, forbid := range map[string]bool{"the list is answered": false, "it is forbidden, and only reports need it": true} {
		t.Run(name, func(t *testing.T) { putOffAList(newRig(t), forbid) })
	}
}

func putOffAList(r *rig, forbid bool) {
	t := r.T
	set := r.newSet(r.name, r.name)
	r.create(set)
	set.Status.Summary = &localv1.Summary{Nodes: 250}
	r.must(admin.Status().Update(t.Context(), set))

	var down atomic.Bool
	var steppedAt atomic.Pointer[time.Time]
	var lists atomic.Int32
	steppedAt.Store(new(time.Now()))
	refused := &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	connected, cut := context.WithCancel(t.Context())
	defer cut()
	r.interceptWith(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		resource, query := path.Base(request.URL.Path), request.URL.Query()
		neverRests := resource == "storageclasses" || resource == "volumerecords" && query.Has("watch")
		restarted := errors.Is(connected.Err(), context.Canceled)
		switch {
		case strings.Contains(request.URL.Path, "/persistentvolumes/"):
			steppedAt.Store(new(time.Now()))
		case neverRests && restarted:
			// These watches never come back. If one could rest, it would hold up the new PV.
			return nil, refused
		case !neverRests && (resource != "localvolumedevicelinks" || request.Method != http.MethodGet):
		case down.Load():
			// The agent doesn't rest for 10 s after its last step, so the second list from then on follows a rest.
			if query.Has("sendInitialEvents") && (lists.Load() >= 2 || time.Since(*steppedAt.Load()) > 11*time.Second) {
				lists.Add(1)
			}
			return nil, refused
		case forbid && restarted:
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
		case !restarted:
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
	r.until(func() string {
		return unless(r.pvs()[0].Annotations[volumekeys.UsedByAnnotation] != "", "the agent's last step, which notes the claim on the PV")
	})
	down.Store(true)
	cut()
	r.until(func() string { return unless(lists.Load() >= 2, "the agent to put off its list of device links") })

	r.attach("wwn-b")
	tries := lists.Load()
	r.until(func() string { return unless(lists.Load() > tries+2, "further tries") })
	if made := r.requested("POST /api/v1/persistentvolumes"); made != 1 {
		t.Errorf("%d PVs were made while a watch was behind", made-1)
	}
	down.Store(false)
	r.offered("wwn-b")
}
