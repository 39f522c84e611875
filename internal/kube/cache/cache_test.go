package cache

import (
	"context"
	"net"
	"net/url"
	"reflect"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"nodekit.dev/nodekit/internal/testapi"
)

func at(version string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", ResourceVersion: version}}
}

// versions returns a cache, and a check of the version that it has of the Node "a".
func versions(t *testing.T) (*Cache[*corev1.Node], func(want string)) {
	c := New(Source[*corev1.Node]{})
	return c, func(want string) {
		t.Helper()
		got := "none"
		if node := c.Get("", "a"); node != nil {
			got = node.ResourceVersion
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNeverBehindItsOwnWrites(t *testing.T) {
	m, expect := versions(t)
	if m.HasListed() {
		t.Error("it has listed before any list")
	}
	m.reset([]*corev1.Node{at("1")}, "2")
	expect("1")
	m.Observe(at("10"))
	m.put(at("3"))
	expect("10")
	m.remove(at("4"))
	expect("10")
	m.reset(nil, "9")
	expect("10")
	m.put(at("10"))
	m.put(at("11"))
	expect("11")

	// The watch can overtake the answer to a write.
	m.put(at("12"))
	m.remove(at("13"))
	expect("none")
	m.Observe(at("12"))
	expect("none")

	m.Observe(at("14"))
	m.reset(nil, "20")
	expect("none")
}

func TestARestoredClusterReplacesWhatWasNewer(t *testing.T) {
	c, expect := versions(t)
	c.reset([]*corev1.Node{at("90")}, "100")
	c.Observe(at("101"))
	c.reset([]*corev1.Node{at("5")}, "10")
	expect("5")
	c.put(at("11"))
	expect("11")
}

// relister returns a function that has the cache read a list. during, if set, runs while the list is on its way.
func relister(t *testing.T, c *Cache[*corev1.Node]) func(version string, during func(), nodes ...corev1.Node) {
	return func(version string, during func(), nodes ...corev1.Node) {
		t.Helper()
		c.source.Client = &toolscache.ListWatch{ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
			if during != nil {
				during()
			}
			return &corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: version}, Items: nodes}, nil
		}}
		if err := c.Relist(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRelistAndTheWatchNeverUndoEachOther(t *testing.T) {
	c, expect := versions(t)
	relist := relister(t, c)
	c.reset(nil, "5")
	relist("7", func() { c.put(at("8")) })
	expect("8")
	relist("20", nil)
	c.put(at("15"))
	expect("none")
	relist("30", nil, *at("25"))
	c.remove(at("21"))
	expect("25")
	c.Observe(at("31"))
	c.reset(nil, "22")
	expect("31")
}

func TestRelistFindsARestoreThatTheWatchIsSilentAbout(t *testing.T) {
	c, expect := versions(t)
	restarts := 0
	c.restartWatch = func() { restarts++ }
	c.reset(nil, "1000")
	relister(t, c)("60", nil, *at("55"))
	expect("55")
	c.Observe(at("61"))
	c.reset([]*corev1.Node{at("55")}, "60")
	expect("61")
	if restarts != 1 {
		t.Errorf("the watch was restarted %d times", restarts)
	}
}

func TestASnapshotIsCurrentAndThenNeverChanges(t *testing.T) {
	c, _ := versions(t)
	empty := c.Snapshot()
	c.put(at("1"))
	full := c.Snapshot()
	c.remove(at("2"))
	if len(empty) != 0 || full["a"] == nil || len(c.Snapshot()) != 0 {
		t.Errorf("got %v, then %v, and then %v", empty, full, c.Snapshot())
	}
}

func TestVersionsThatDoNotDifferShareTheirLabels(t *testing.T) {
	c, expect := versions(t)
	c.Changed = func(_, _ *corev1.Node) {}
	first, second := at("1"), at("2")
	first.Labels, second.Labels = map[string]string{"a": "b"}, map[string]string{"a": "b"}
	c.put(first)
	c.put(second)
	expect("2")
	if reflect.ValueOf(first.Labels).Pointer() != reflect.ValueOf(c.Get("", "a").Labels).Pointer() {
		t.Error("each version has its own")
	}
}

func TestOnAnAPIServer(t *testing.T) {
	ctx, config := t.Context(), testapi.New(t, "instanceterminations")
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	core := typedcore.NewForConfigOrDie(config)
	source := FromREST[*corev1.Node](core.RESTClient(), "nodes", "", "")
	source.Strip = func(node *corev1.Node) { node.Annotations = nil }
	c, changes := New(source), make(chan string, 10)
	c.Index = func(node *corev1.Node) string { return node.Labels["pool"] }
	c.Changed = func(before, after *corev1.Node) {
		if after == nil {
			changes <- "deleted " + before.Name
		} else {
			changes <- after.Labels["pool"]
		}
	}
	must(nil, Await(ctx, c.Start(ctx).Listed()))
	expect := func(want string, inBlue, inGreen int) {
		t.Helper()
		if got := <-changes; got != want || len(c.Indexed("blue")) != inBlue || len(c.Indexed("green")) != inGreen {
			t.Fatalf("got the change %q, want %q; blue has %v, and green %v", got, want, c.Indexed("blue"), c.Indexed("green"))
		}
	}
	patch := func(metadata string) {
		must(core.Nodes().Patch(ctx, "a", types.MergePatchType, []byte(`{"metadata":`+metadata+`}`), metav1.PatchOptions{}))
	}
	must(core.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"pool": "blue"}}}, metav1.CreateOptions{}))
	expect("blue", 1, 0)
	patch(`{"annotations":{"stripped":"so it wakes nobody"}}`)
	patch(`{"labels":{"pool":"green"}}`)
	expect("green", 0, 1)
	must(nil, core.Nodes().Delete(ctx, "a", metav1.DeleteOptions{}))
	expect("deleted a", 0, 0)

	client, err := RESTClient(config, schema.GroupVersion{Group: "nodekit.dev", Version: "v1alpha1"}, func(s *runtime.Scheme) error {
		metav1.AddToGroupVersion(s, schema.GroupVersion{Group: "nodekit.dev", Version: "v1alpha1"})
		return nil
	})
	must(nil, err)
	absent := New(FromREST[*metav1.PartialObjectMetadata](client, "instanceterminations", "", "")).Start(ctx)
	must(nil, Await(ctx, absent.Answered()))
	if !absent.Missing() || c.Missing() {
		t.Errorf("without its CRD a cache has the error %v, and with it %v", absent.Err(), c.Err())
	}
}

// A streamed list that has begun is no answer yet. Nor is a refusal after which the reflector asks for an ordinary list.
func TestWhichStartsOfAStreamedListAreAnswers(t *testing.T) {
	for refusal, answers := range map[error]bool{
		nil: false, apierrors.NewBadRequest("sendInitialEvents is forbidden"): false,
		apierrors.NewTooManyRequests("later", 1): true, errRefused: true,
	} {
		synctest.Test(t, func(t *testing.T) {
			c := New(Source[*corev1.Node]{Client: &toolscache.ListWatch{
				ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
					<-ctx.Done()
					return nil, ctx.Err()
				},
				WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), refusal },
			}}).Start(t.Context())
			synctest.Wait()
			if isClosed(c.answered) != answers || (c.Err() != nil) != answers {
				t.Errorf("after %v, answered is %t and the error is %v", refusal, isClosed(c.answered), c.Err())
			}
		})
	}
}

var errRefused = &url.Error{Op: "Get", Err: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}}

// outage is a server that gives one answer to every watch for a minute. The clock is synctest's.
type outage struct {
	answer error
	// restarts has the server lose the history that a watch needs to go on.
	restarts bool

	mu           sync.Mutex
	until        time.Time
	open         *watch.RaceFreeFakeWatcher
	lists, tries int
}

func (o *outage) list(context.Context, metav1.ListOptions) (runtime.Object, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Now().Before(o.until) {
		return nil, o.answer
	}
	o.lists++
	return &corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(o.lists)}}, nil
}

func (o *outage) watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case time.Now().Before(o.until):
		o.tries++
		return nil, o.answer
	case options.SendInitialEvents != nil:
		return nil, apierrors.NewBadRequest("sendInitialEvents is forbidden")
	}
	o.open = watch.NewRaceFreeFake()
	switch {
	case o.until.IsZero():
	case o.restarts && options.ResourceVersion == "1":
		o.open.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
	default:
		o.open.Add(at("9"))
	}
	return o.open, nil
}

func TestAWatchGoesOnAfterAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		server           *outage
		within           time.Duration
		lists, mostTries int
	}{
		"a cut connection":  {&outage{answer: errRefused}, 3 * time.Second, 1, 75},
		"a load balancer":   {&outage{answer: apierrors.NewServiceUnavailable("no backend")}, 3 * time.Second, 1, 75},
		"a restart":         {&outage{answer: errRefused, restarts: true}, 4 * time.Second, 2, 75},
		"too many requests": {&outage{answer: apierrors.NewTooManyRequests("later", 20)}, time.Minute, 1, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			o := c.server
			nodes := New(Source[*corev1.Node]{Client: &toolscache.ListWatch{ListWithContextFunc: o.list, WatchFuncWithContext: o.watch}}).Start(t.Context())
			time.Sleep(time.Minute)
			o.mu.Lock()
			o.until = time.Now().Add(time.Minute)
			o.open.Stop()
			o.mu.Unlock()
			time.Sleep(time.Minute + c.within)
			caughtUp := nodes.Len() == 1 && nodes.Err() == nil
			o.mu.Lock()
			defer o.mu.Unlock()
			if !caughtUp || o.lists != c.lists || o.tries > c.mostTries {
				t.Errorf("%s: caught up is %t, after %d lists and %d tries in vain", name, caughtUp, o.lists, o.tries)
			}
		})
	}
}

func TestAListWhoseTokenExpiresIsNotTakenForWhole(t *testing.T) {
	c := New(Source[*corev1.Node]{Client: &toolscache.ListWatch{
		ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
			if options.Continue != "" {
				return nil, apierrors.NewResourceExpired("the token is too old")
			}
			return &corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: "9", Continue: "more"}, Items: []corev1.Node{*at("9")}}, nil
		},
	}})
	if err := c.Relist(t.Context()); err == nil || c.HasListed() {
		t.Errorf("the first page passed for the whole list, with the error %v", err)
	}
}
