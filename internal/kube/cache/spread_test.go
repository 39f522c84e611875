package cache

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

// restarting is a server that streams lists, and forgets its history when it restarts. The clock is synctest's.
type restarting struct {
	mu      sync.Mutex
	back    time.Time
	answer  error
	open    []*watch.RaceFreeFakeWatcher
	refused int
	// lists has the time of each list since the server came back.
	lists []time.Duration
}

func (r *restarting) watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().Before(r.back) {
		r.refused++
		return nil, r.answer
	}
	w := watch.NewRaceFreeFake()
	r.open = append(r.open, w)
	if options.SendInitialEvents == nil {
		w.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
		return w, nil
	}
	end := at("9")
	end.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
	if !r.back.IsZero() {
		r.lists = append(r.lists, time.Since(r.back))
		w.Add(at("9"))
	}
	w.Action(watch.Bookmark, end)
	return w, nil
}

func (r *restarting) list(context.Context, metav1.ListOptions) (runtime.Object, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return nil, r.answer
}

func (r *restarting) follow(ctx context.Context) *Cache[*corev1.Node] {
	return New(Source[*corev1.Node]{Client: &toolscache.ListWatch{
		WatchFuncWithContext: r.watch,
		ListWithContextFunc:  r.list,
	}}).Start(ctx)
}

// restart cuts every watch. The server then has the Node "a".
func (r *restarting) restart(away time.Duration) {
	time.Sleep(time.Minute)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.back = time.Now().Add(away)
	for _, w := range r.open {
		w.Stop()
	}
}

func spreadOver(window time.Duration) *Spread {
	return NewSpread(func() time.Duration { return window }, func() {})
}

func TestIdleNodesDoNotAllListAtOnce(t *testing.T) {
	const nodes, window = 500, time.Minute
	for name, c := range map[string]struct {
		away   time.Duration
		answer error
	}{
		"a long outage":     {time.Minute, errRefused},
		"a short one":       {time.Second, errRefused},
		"another server":    {0, nil},
		"too many requests": {time.Minute, apierrors.NewTooManyRequests("later", 1)},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := &restarting{answer: c.answer}
			for range nodes {
				server.follow(spreadOver(window).Into(t.Context()))
			}
			server.restart(c.away)
			wait := 5 * time.Second
			if apierrors.IsTooManyRequests(c.answer) {
				// A server that is busy is asked ever less often.
				wait += 2 * longestWait
			}
			time.Sleep(c.away + wait + window)
			server.mu.Lock()
			defer server.mu.Unlock()
			peak := 0
			for i, began := range server.lists {
				within, _ := slices.BinarySearch(server.lists[i:], began+3*time.Second)
				peak = max(peak, within)
			}
			// Chance puts a tenth in the busiest 3 s.
			if len(server.lists) != nodes || peak > nodes/4 || server.refused > 12*nodes {
				t.Errorf("%s: %d nodes made %d lists, %d of them within 3 s, after %d tries in vain", name, nodes, len(server.lists), peak, server.refused)
			}
		})
	}
}

func TestCatchUpEndsTheRestAndWaitsForTheList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, told := &restarting{answer: errRefused}, make(chan bool, 2)
		spread := NewSpread(func() time.Duration { return 1e6 * time.Hour }, func() { told <- true })
		ctx := spread.Into(t.Context())
		first, second := server.follow(ctx), server.follow(ctx)
		server.restart(time.Minute)
		time.Sleep(55 * time.Second)
		stale := spread.Epoch()
		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if spread.CatchUp(short) == nil || !spread.Behind() {
			t.Error("it caught up with a server that is down")
		}
		err := spread.CatchUp(ctx)
		if took := time.Since(server.back); err != nil || took > 3*time.Second || first.Len()+second.Len() != 2 || spread.Epoch() == stale || spread.Behind() {
			t.Errorf("after %s, the error is %v, the caches have %d and %d, and the epoch is %d", took, err, first.Len(), second.Len(), spread.Epoch())
		}
		synctest.Wait()
		if len(told) != 1 {
			t.Errorf("it told of catching up %d times", len(told))
		}
	})
}

func TestWhichStreamsHoldUpNoWork(t *testing.T) {
	for name, prepare := range map[string]func(context.Context, *restarting){
		"one that never listed": func(ctx context.Context, server *restarting) {
			server.restart(time.Hour)
			server.follow(ctx)
		},
		"one that was stopped": func(ctx context.Context, server *restarting) {
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			server.follow(ctx)
			server.restart(time.Hour)
			time.Sleep(time.Minute)
		},
		"one that is forbidden": func(ctx context.Context, server *restarting) {
			server.answer = apierrors.NewForbidden(corev1.Resource("nodes"), "", errRefused)
			server.follow(ctx)
			server.restart(time.Hour)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			spread := spreadOver(time.Minute)
			prepare(spread.Into(t.Context()), &restarting{answer: errRefused})
			time.Sleep(time.Minute)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if err := spread.CatchUp(ctx); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
}

// forbidAfterRest has a stream rest through an outage, and then be refused for two minutes.
func forbidAfterRest(ctx context.Context) {
	server := &restarting{answer: errRefused}
	server.follow(ctx)
	server.restart(time.Hour)
	time.Sleep(time.Minute)
	server.mu.Lock()
	server.answer = apierrors.NewForbidden(corev1.Resource("nodes"), "", errRefused)
	server.mu.Unlock()
	time.Sleep(2 * time.Minute)
}

func TestARestedStreamThatIsForbiddenSaysWhyWorkWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spread := spreadOver(time.Minute)
		forbidAfterRest(spread.Into(t.Context()))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := spread.CatchUp(ctx); !apierrors.IsForbidden(err) || !apierrors.IsForbidden(spread.Err()) || !spread.Behind() {
			t.Errorf("while it is forbidden, the errors are %v and %v", err, spread.Err())
		}
		time.Sleep(time.Hour)
		if spread.Err() != nil || spread.Behind() {
			t.Errorf("once it is allowed, the error is %v", spread.Err())
		}
	})
}

func TestARestedStreamThatIsDispensableHoldsUpNoWorkOnceItIsForbidden(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spread := spreadOver(time.Minute)
		forbidAfterRest(Dispensable(spread.Into(t.Context())))
		if spread.Err() != nil || spread.Behind() {
			t.Errorf("it is behind, with the error %v", spread.Err())
		}
	})
}
