package disruption

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/node/lifecycle"
)

// race has each of several components ask for a node, and holds their writes back until all have found room. It returns how many got a slot.
func (w *world) race(limit int, nodes ...string) (granted int) {
	var judged, done sync.WaitGroup
	judged.Add(len(nodes))
	components, requests := make([]*component, len(nodes)), make([]Request, len(nodes))
	for i, node := range nodes {
		components[i] = w.start(fmt.Sprint("Kind", i), limit)
		requests[i] = components[i].request(node)
	}
	won := make([]bool, len(nodes))
	for i, c := range components {
		arrive := sync.OnceFunc(judged.Done)
		c.intercept.Store(new(func(r *http.Request) error {
			if r.Method == http.MethodPost {
				arrive()
				judged.Wait()
			}
			return nil
		}))
		done.Go(func() {
			defer arrive()
			answers, _, err := c.try(requests[i])
			if err != nil && !loop.LostRace(err) {
				w.Error(err)
			}
			won[i] = answers[requests[i].Node.UID].Slot != nil
		})
	}
	done.Wait()
	for _, got := range won {
		if got {
			granted++
		}
	}
	if left := len(w.slots()); left != granted {
		w.Errorf("%d slots were granted, but %d exist", granted, left)
	}
	return granted
}

func TestRaces(t *testing.T) {
	all := []string{"n1", "n2", "n3", "n4"}
	for name, tc := range map[string]struct {
		limit, want int
		nodes       []string
		database    bool
	}{
		"for the last slot":                  {limit: 1, nodes: all, want: 1},
		"for the last two slots":             {limit: 2, nodes: all, want: 2},
		"for one node":                       {limit: 4, nodes: []string{"n1", "n1", "n1"}, want: 1},
		"for replicas that no limit selects": {nodes: all, database: true, want: 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, all...)
			if tc.database {
				w.database(all...)
			}
			if got := w.race(tc.limit, tc.nodes...); got != tc.want {
				t.Errorf("%d got a slot, want %d", got, tc.want)
			}
		})
	}
}

const (
	leaving = `{"metadata": {"annotations": {"` + lifecycle.LeavingAnnotation + `": "{\"id\": \"1\", \"step\": \"Draining\"}"}}}`
	joining = `{"spec": {"taints": [{"key": "` + lifecycle.PreparingTaint + `", "effect": "NoSchedule"}]}}`
)

func TestWhatCounts(t *testing.T) {
	for name, tc := range map[string]struct {
		patches []string
		blocker string
	}{
		"a cordon":                  {[]string{unschedulable}, "n2 is cordoned"},
		"a failure":                 {[]string{notReady}, "n2 is not Ready"},
		"a termination":             {[]string{leaving}, "n2 is being emptied"},
		"an autoscaler":             {[]string{`{"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}}`}, "n2 is being emptied"},
		"not a node that joins":     {[]string{joining, notReady}, ""},
		"not one that is excluded":  {[]string{exclude, unschedulable, notReady}, ""},
		"one with the label at off": {[]string{strings.Replace(exclude, "true", "false", 1), unschedulable}, "n2 is cordoned"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "n1", "n2")
			w.set("n2", tc.patches...)
			c := w.start("Job", 1)
			if tc.blocker == "" {
				c.gets("n1")
				return
			}
			c.refused("n1", tc.blocker)
			if c.writes.Load() != 0 {
				t.Error("a refusal wrote something")
			}
			c.limits[0].Selects = func(node *corev1.Node) bool { return node.Name == w.name("n1") }
			c.gets("n1")
		})
	}
}

func TestRequestsAreServedInOrderAfterThoseBegun(t *testing.T) {
	w := newWorld(t, "n1", "n2", "n3")
	c := w.start("Job", 2)
	answers := c.sync(c.request("n2"), c.request("n1"), c.begun("n3"))
	for node, want := range map[string]bool{"n1": false, "n2": true, "n3": true} {
		if got := answers[w.node(node).UID]; (got.Slot != nil) != want {
			t.Errorf("%s got %+v", node, got)
		}
	}
}

func TestBegunWorkNeverWaits(t *testing.T) {
	w := newWorld(t, "n1", "n2", "n3")
	w.database("n1", "n2", "n3")
	job, handler := w.start("Job", 1), w.start("Termination", 1)
	job.gets("n1")
	answers := handler.sync(handler.begun("n1"), handler.begun("n2"))
	if slot := answers[w.node("n1").UID].Slot; slot == nil || slot.Holder != job.holder || answers[w.node("n2").UID].Slot == nil {
		t.Fatalf("got %+v, want both slots, and the first still the job's", answers)
	}
	job.finish()
	handler.sync(handler.begun("n1"))
	if slot := w.slots()[w.node("n1").UID]; !slot.Active() || slot.Holder != handler.holder {
		t.Errorf("got %+v, want the slot to pass to the work that goes on", slot)
	}
}

func TestOneFailureKeepsNoOtherBegunWorkOutOfTheCount(t *testing.T) {
	w := newWorld(t, "n1", "n2", "n3")
	c := w.start("Job", 3)
	c.intercept.Store(new(func(r *http.Request) error {
		if strings.Contains(r.URL.RawQuery, w.name("n1")) {
			return errors.New("no answer")
		}
		return nil
	}))
	_, _, err := c.try(c.begun("n1"), c.begun("n2"), c.request("n3"))
	if slots := w.slots(); err == nil || len(slots) != 1 || slots[w.node("n2").UID] == nil {
		t.Errorf("got %v and the slots %+v, want an error and a slot for n2 alone", err, slots)
	}
}

func TestNodeHasOneHolderAtATime(t *testing.T) {
	w := newWorld(t, "n1")
	job, config := w.start("Job", 5), w.start("Config", 5)
	job.gets("n1")
	config.refused("n1", "n1 is held by Job a")
	config.finish()
	if w.active() != 1 {
		t.Fatal("one kind released another's slot")
	}
	job.finish()
	config.gets("n1")
	job.refused("n1", "n1 is held by Config a")
}

func TestTwoRequestsForOneNodeDontTakeTurnsWritingIt(t *testing.T) {
	w := newWorld(t, "n1")
	c := w.start("Job", 1)
	first, second := c.request("n1"), c.request("n1")
	second.Holder.Name = "b"
	for range 2 {
		if slot := c.sync(first, second)[first.Node.UID].Slot; slot == nil || slot.Holder != first.Holder {
			t.Fatalf("got %+v, want the first request to keep the slot", slot)
		}
	}
	if n := c.writes.Load(); n != 1 {
		t.Errorf("%d writes, want 1", n)
	}
}

func TestHolderKeepsToItsOwnSlots(t *testing.T) {
	w := newWorld(t, "n1")
	c := w.start("Job", 1)
	c.gets("n1")
	other := c.request("n1")
	other.Holder.Name = "b"
	answers, _, err := c.Sync(t.Context(), other.Holder, []Request{other})
	w.must(err)
	_, _, err = c.Sync(t.Context(), other.Holder, nil)
	w.must(err)
	if answers[other.Node.UID].Slot != nil || w.active() != 1 {
		t.Errorf("another holder of the kind took or released the slot: %+v", answers)
	}
}

func TestBegunWorkUpdatesItsSlot(t *testing.T) {
	w := newWorld(t, "n1")
	c := w.start("Job", 1)
	c.gets("n1")
	next := c.begun("n1")
	next.Holder.Name, next.AwaitHeartbeat = "b", true
	c.sync(next)
	c.sync(next)
	if slot := w.slots()[next.Node.UID]; slot.Holder != next.Holder || !slot.AwaitsHeartbeat || c.writes.Load() != 2 {
		t.Errorf("got %+v after %d writes, want the new holder and its wish for a heartbeat after 2", slot, c.writes.Load())
	}
}

func TestNextWorkOfAHolderIsJudgedAnew(t *testing.T) {
	w := newWorld(t, "n1", "n2")
	c := w.start("Job", 1)
	c.gets("n1")
	c.sync(c.begun("n1"))
	w.set("n2", notReady)
	c.refused("n1", "n2 is not Ready")
}

// killAfterWrite leaves a slot that its process never checked against the others. meanwhile runs just before the write.
func (w *world) killAfterWrite(node string, meanwhile func()) {
	w.Helper()
	c := w.start("Job", 1)
	c.intercept.Store(new(func(r *http.Request) error {
		if r.Method == http.MethodPost {
			meanwhile()
		}
		if r.URL.Query().Has("resourceVersionMatch") {
			return errors.New("killed")
		}
		return nil
	}))
	request := c.request(node)
	if answers, _, err := c.try(request); err == nil || answers[request.Node.UID].Slot != nil || w.slots()[request.Node.UID] == nil {
		w.Fatalf("got %+v and %v, want a slot that is written and not granted", answers, err)
	}
}

func TestKillBetweenWriteAndCheck(t *testing.T) {
	t.Run("with room", func(t *testing.T) {
		w := newWorld(t, "n1")
		w.killAfterWrite("n1", func() {})
		w.start("Job", 1).gets("n1")
	})
	t.Run("after losing the race", func(t *testing.T) {
		w := newWorld(t, "n1", "n2")
		rival := w.start("Config", 1)
		w.killAfterWrite("n2", func() { rival.gets("n1") })
		c := w.start("Job", 1)
		c.refused("n2", "n1 is held by Config a")
		// The slot that was never used gives n2 no right to go while n1 is still down.
		w.set("n1", notReady)
		rival.finish()
		c.refused("n2", "n1 is recovering")
		c.frees("n2")
		w.set("n1", ready)
		c.frees("n1")
		c.gets("n2")
	})
	t.Run("with a replica down since", func(t *testing.T) {
		w := newWorld(t, "n1", "n2")
		db := w.database("n1", "n2")
		w.killAfterWrite("n2", func() {})
		w.patch(db.pods[0], notReady)
		w.start("Job", 1).refused("n2", "db-0 is not Ready")
		if w.active() != 0 {
			t.Error("the refused slot is still held")
		}
	})
}

func TestUnusedSlotKeepsItsAge(t *testing.T) {
	w := newWorld(t, "n1", "n2")
	c := w.start("Job", 1)
	since := c.gets("n1").Since
	w.clock.Step(StalledAfter)
	c.gets("n1")
	if b := w.start("Config", 1).refused("n2", "n1 is held"); !b.Since.Equal(since) {
		t.Errorf("the wait dates from %v, want %v", b.Since, since)
	}
}

func TestBlockerWithNoTimeOfItsOwnStalls(t *testing.T) {
	for name, tc := range map[string]struct{ node, patch, undo string }{
		"a cordon":     {"n2", unschedulable, uncordon},
		"an exclusion": {"n1", exclude, strings.Replace(exclude, `"true"`, "null", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "n1", "n2")
			w.set(tc.node, tc.patch)
			c := w.start("Job", 1)
			first := c.sync(c.request("n1"))
			w.clock.Step(StalledAfter)
			later := c.sync(c.request("n1"))
			if b := later[w.node("n1").UID]; !later.Same(first) || b.StallsAt().After(w.clock.Now()) {
				t.Errorf("the answer went from %+v to %+v", first, later)
			}
			w.set(tc.node, tc.undo)
			c.finish()
			w.clock.Step(time.Hour)
			w.set(tc.node, tc.patch)
			if b := c.refused("n1", tc.node); !b.Since.Equal(w.clock.Now()) {
				t.Errorf("a new blocker dates from %v, want %v", b.Since, w.clock.Now())
			}
		})
	}
}

func TestRequestThatKeepsFailingStalls(t *testing.T) {
	w := newWorld(t, "n1")
	c := w.start("Job", 1)
	c.intercept.Store(new(func(*http.Request) error { return errors.New("forbidden") }))
	request := c.request("n1")
	first, _, _ := c.try(request)
	second, _, err := c.try(request)
	if answer := second[request.Node.UID]; err == nil || answer.Slot != nil || !strings.Contains(answer.Message, "log") || answer.Since.IsZero() || !first.Same(second) {
		t.Errorf("got %+v and then %+v with %v, want one dated blocker", first, second, err)
	}
}

func TestNoWorkStartsOnALeavingNode(t *testing.T) {
	w := newWorld(t, "n1")
	w.set("n1", leaving)
	w.start("Job", 1).refused("n1", "n1 is being emptied")
}

func TestDeletedNodeFreesItsSlot(t *testing.T) {
	w := newWorld(t, "n1", "n2")
	job, config := w.start("Job", 1), w.start("Config", 1)
	node := w.node("n1")
	if owners := job.gets("n1").lease.OwnerReferences; len(owners) != 1 || owners[0].UID != node.UID {
		t.Errorf("the Lease is owned by %+v, so it would outlive its Node", owners)
	}
	w.delete(node)
	w.addNode("n1")
	config.gets("n2")
	config.finish()
	config.frees("n2")
	config.gets("n1")
}

func TestSlotCountsThoughItsRecordMisnamesTheNode(t *testing.T) {
	w := newWorld(t, "n1", "n2")
	job, config := w.start("Job", 1), w.start("Config", 1)
	slot := *job.gets("n1")
	slot.Node = "edited"
	w.patch(slot.lease.DeepCopy(), fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, recordAnnotation, slot.toLease().Annotations[recordAnnotation]))
	config.refused("n2", "n1 is held by Job")
}

func TestNodeThatIsDownMayBeCured(t *testing.T) {
	w := newWorld(t, "n1", "n2")
	w.set("n1", notReady)
	w.set("n2", notReady)
	job, config := w.start("Job", 1), w.start("Config", 1)
	job.gets("n1")
	config.refused("n2", "n1 is held")
	job.finish()
	config.gets("n2")
}

func TestNodeWhosePodsStayDownMayBeCured(t *testing.T) {
	w := newWorld(t, "n1", "n2")
	db := w.database("n1")
	c := w.start("Job", 1)
	c.gets("n1")
	w.patch(db.pods[0], notReady)
	c.finish()
	c.waits("n1", "db-0 is not Ready")
	w.set("n2", unschedulable)
	c.gets("n1")
	c.finish()
	c.waits("n1", "db-0 is not Ready")
}

func TestCordonedNodeGoesFirstOnlyOnceItIsDrained(t *testing.T) {
	w := newWorld(t, "n1", "n2")
	w.pod("logs", "n1", owner("DaemonSet", "logs"))
	web := w.pod("web", "n1", owner("ReplicaSet", "web"))
	w.set("n1", unschedulable)
	w.set("n2", unschedulable)
	c := w.start("Job", 1)
	c.refused("n1", "n2 is cordoned")
	w.delete(web)
	_, again, err := c.try(c.request("n1"))
	if err != nil || again == 0 {
		t.Fatalf("got %v and %v, want to be called again", again, err)
	}
	w.clock.Step(again)
	c.gets("n1")

	// Work that takes a drained node down must not go on to the next.
	w.set("n1", notReady)
	c.refused("n2", "n1 is recovering")
}

func TestControlPlaneNodesGoOneAtATime(t *testing.T) {
	w := newWorld(t, "c1", "c2", "n1")
	for _, node := range []string{"c1", "c2"} {
		w.set(node, controlLabel)
		w.pod("etcd-"+node, node, owner("Node", w.name(node)))
	}
	job, config := w.start("Job", 3), w.start("Config", 0)
	job.gets("c1")
	config.refused("c2", "control-plane nodes (1) is used up")
	config.gets("n1")
	job.finish()
	job.frees("c1")

	// A drained node still runs its member of etcd.
	w.set("c1", notReady)
	w.set("c2", unschedulable)
	config.refused("c2", "c1 is not Ready")
	job.gets("c1")
}

func TestNodesThatAreNotFollowedPermitNothing(t *testing.T) {
	w := newWorld(t, "n1", "n2")
	c := w.start("Job", 2)
	c.gets("n2")
	c.finish()
	failure := errors.New("the watch is down")
	live := c.nodes
	c.nodes = cache.New(cache.Source[*corev1.Node]{Client: &toolscache.ListWatch{
		ListFunc:  func(metav1.ListOptions) (runtime.Object, error) { return &corev1.NodeList{}, failure },
		WatchFunc: func(metav1.ListOptions) (watch.Interface, error) { return nil, failure },
	}})
	for _, node := range live.List() {
		c.nodes.Observe(node.DeepCopy())
	}
	<-c.nodes.Start(t.Context()).Answered()
	_, _, syncErr := c.try(c.request("n1"))
	_, freeErr := c.freeRecovered(t.Context())
	if slots := w.slots(); !errors.Is(syncErr, failure) || !errors.Is(freeErr, failure) || len(slots) != 1 || slots[w.node("n2").UID] == nil {
		t.Errorf("got %v, %v and the slots %+v, want nothing taken or freed", syncErr, freeErr, slots)
	}
}

func TestLedgerThatIsBehindLosesARaceOnlyOnce(t *testing.T) {
	w := newWorld(t, "n1", "n2")
	c := w.start("Job", 1)
	// A cache that is never started stands for a watch that has stalled.
	stalled := cache.New(cache.Source[*coordinationv1.Lease]{})
	stalled.Changed = func(before, after *coordinationv1.Lease) { c.store(slotOf(before), slotOf(after)) }
	c.Ledger = &Ledger{client: c.client, api: c.api, clock: c.clock, nodes: c.nodes, leases: stalled, slots: Slots{}, grants: c.grants, refusals: c.refusals}
	w.start("Config", 1).gets("n1")
	for range 3 {
		if answers, _, err := c.try(c.request("n2")); err != nil || answers[w.node("n2").UID].Slot != nil {
			t.Fatalf("got %+v and %v, want a refusal", answers, err)
		}
	}
	if n := c.writes.Load(); n != 2 {
		t.Errorf("%d writes, want one to take the slot and one to give it back", n)
	}
}

func TestMaxUnavailable(t *testing.T) {
	for text, want := range map[string]int{"3": 3, "0": 1, "10%": 2, "1%": 1, "nonsense": 1} {
		if got := MaxUnavailable(new(intstr.Parse(text)), 29); got != want {
			t.Errorf("%s of 29 is %d, want %d", text, got, want)
		}
	}
	if got := MaxUnavailable(nil, 29); got != 1 {
		t.Errorf("the default is %d, want 1", got)
	}
}
