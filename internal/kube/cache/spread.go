package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nodekit.dev/nodekit/internal/kube/backoff"
)

const (
	// resumeFor is how long a spread stream keeps trying to go on from its version. A server that is away for longer has lost it.
	resumeFor = 5 * time.Second
	// hurryFor outlasts the pause between two tries of work that waits for the API server.
	hurryFor = 10 * time.Second
	// refusedFor outlasts the refusals of a server that has just started, and has yet to read its RBAC rules.
	refusedFor = 5 * time.Second
)

var errGaveUp = errors.New("the API server has been away too long for the watch to go on")

// Spread keeps a program that runs on every node from listing at the same moment on all of them, as it would after
// the API server restarts. A stream that has lost its watch rests for a random part of a window before each try.
//
// Such a stream is behind until it has listed again. So before the program acts on what it has cached, it must
// call CatchUp, and see that Epoch is still what it was when it read the caches.
type Spread struct {
	// FellBehind, if set, is told when a stream begins to rest while none is behind.
	FellBehind func()

	window  func() time.Duration
	changed func()

	mu        sync.Mutex
	hurriedAt time.Time
	// hurried closes at the next Hurry.
	hurried chan struct{}
	// behind counts streams, and current closes when that comes to zero.
	behind  int
	current chan struct{}
	epoch   int
	// refusals has the error of each stream that is behind, and that the API server has refused for a while.
	refusals map[*pacer]error
}

// NewSpread asks window before each rest, and a zero leaves streams as they are. It calls changed
// when the last stream that was behind has listed, and when there is a new Err.
func NewSpread(window func() time.Duration, changed func()) *Spread {
	s := &Spread{window: window, changed: changed, hurried: make(chan struct{}), current: make(chan struct{}), refusals: map[*pacer]error{}}
	close(s.current)
	return s
}

type (
	spreadKey      struct{}
	dispensableKey struct{}
)

// Into returns a context whose streams and caches are spread. Their first lists never wait.
func (s *Spread) Into(ctx context.Context) context.Context {
	return context.WithValue(ctx, spreadKey{}, s)
}

// Dispensable returns a context for streams that the program can work without. One that the API server refuses is no longer behind, as if it had never rested.
func Dispensable(ctx context.Context) context.Context {
	return context.WithValue(ctx, dispensableKey{}, true)
}

// Hurry ends every rest, and allows none for a while.
func (s *Spread) Hurry() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.hurried)
	s.hurriedAt, s.hurried = time.Now(), make(chan struct{})
}

// CatchUp hurries, and returns once no stream is behind. It fails at once if there is an Err.
func (s *Spread) CatchUp(ctx context.Context) error {
	s.Hurry()
	if err := s.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	current := s.current
	s.mu.Unlock()
	if isClosed(current) {
		return nil
	}
	if err := Await(ctx, current); err != nil {
		return fmt.Errorf("waiting for the watches to begin again: %w", err)
	}
	return nil
}

// Behind tells whether any stream has rested, and has yet to list.
func (s *Spread) Behind() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.behind > 0
}

// Err is why a stream stays behind though the API server is up, as it does if it has lost a permission.
func (s *Spread) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.refusals) == 0 {
		return nil
	}
	// A message that changed from one call to the next would be reported again and again.
	first := slices.MinFunc(slices.Collect(maps.Values(s.refusals)), func(a, b error) int { return cmp.Compare(a.Error(), b.Error()) })
	return fmt.Errorf("a watch is out of date, and the API server refuses to renew it: %w", first)
}

// Epoch changes whenever a stream stops being behind.
func (s *Spread) Epoch() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.epoch
}

// pacer is one stream's part in a Spread, which may be nil. Only that stream's goroutine uses it.
type pacer struct {
	spread         *Spread
	dispensable    bool
	listed, behind bool
	// refusedSince is when the API server began to refuse a stream that is behind, or zero.
	refusedSince time.Time
}

func pacerFrom(ctx context.Context) *pacer {
	spread, _ := ctx.Value(spreadKey{}).(*Spread)
	return &pacer{spread: spread, dispensable: ctx.Value(dispensableKey{}) != nil}
}

// window is the longest that the stream may now rest. hurried closes if it should stop.
func (p *pacer) window() (_ time.Duration, hurried <-chan struct{}) {
	if p.spread == nil || !p.listed {
		return 0, nil
	}
	window := p.spread.window()
	p.spread.mu.Lock()
	defer p.spread.mu.Unlock()
	if time.Since(p.spread.hurriedAt) < hurryFor {
		return 0, nil
	}
	return window, p.spread.hurried
}

func (p *pacer) mayRest() bool {
	window, _ := p.window()
	return window > 0
}

// shared tells whether every node's watch ends with this error at once.
func shared(err error) bool {
	return err == nil || errors.Is(err, errGaveUp) || apierrors.IsResourceExpired(err) || unavailable(err)
}

// failed follows each try that has ended. It keeps a stream that can't list from holding up work unseen.
func (p *pacer) failed(err error) {
	switch {
	case !p.behind:
	case shared(err):
		p.refusedSince = time.Time{}
	case p.dispensable:
		p.catchUp()
	case p.refusedSince.IsZero():
		p.refusedSince = time.Now()
	case time.Since(p.refusedSince) > refusedFor:
		p.spread.mu.Lock()
		p.spread.refusals[p] = err
		p.spread.mu.Unlock()
		p.spread.changed()
	}
}

// rest must be followed by a list. It rests only after a shared error, so a missing permission starts no rest.
func (p *pacer) rest(ctx context.Context, err error) {
	window, hurried := p.window()
	if !shared(err) || window <= 0 {
		return
	}
	p.fallBehind()
	select {
	case <-time.After(rand.N(window)):
	case <-hurried:
	case <-ctx.Done():
	}
}

func (p *pacer) fallBehind() {
	if p.behind {
		return
	}
	p.behind = true
	s := p.spread
	s.mu.Lock()
	s.behind++
	first := s.behind == 1
	if first {
		s.current = make(chan struct{})
	}
	s.mu.Unlock()
	if first && s.FellBehind != nil {
		s.FellBehind()
	}
}

// catchUp follows each list, and the end of the stream.
func (p *pacer) catchUp() {
	p.listed = true
	if !p.behind {
		return
	}
	p.behind, p.refusedSince = false, time.Time{}
	s := p.spread
	s.mu.Lock()
	delete(s.refusals, p)
	s.behind--
	s.epoch++
	last := s.behind == 0
	if last {
		close(s.current)
	}
	s.mu.Unlock()
	if last {
		s.changed()
	}
}

func unavailable(err error) bool { return backoff.ServerDown(err) || apierrors.IsTooManyRequests(err) }
