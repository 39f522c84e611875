package cache

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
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
)

var errGaveUp = errors.New("the API server has been away too long for the watch to go on")

// Spread keeps a program that runs on every node from listing at the same moment on all of them, as it would after
// the API server restarts. A stream that has lost its watch rests for a random part of a window before each try.
//
// Such a stream is behind until it has listed again. So before the program acts on what it has cached, it must
// call CatchUp, and see that Epoch is still what it was when it read the caches.
type Spread struct {
	window   func() time.Duration
	caughtUp func()

	mu        sync.Mutex
	hurriedAt time.Time
	// hurried closes at the next Hurry.
	hurried chan struct{}
	// behind counts streams, and current closes when that comes to zero.
	behind  int
	current chan struct{}
	epoch   int
}

// NewSpread asks window before each rest, and a zero leaves streams as they are. It calls caughtUp when the last stream that was behind has listed.
func NewSpread(window func() time.Duration, caughtUp func()) *Spread {
	s := &Spread{window: window, caughtUp: caughtUp, hurried: make(chan struct{}), current: make(chan struct{})}
	close(s.current)
	return s
}

type spreadKey struct{}

// Into returns a context whose streams and caches are spread. Their first lists never wait.
func (s *Spread) Into(ctx context.Context) context.Context {
	return context.WithValue(ctx, spreadKey{}, s)
}

// Hurry ends every rest, and allows none for a while.
func (s *Spread) Hurry() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.hurried)
	s.hurriedAt, s.hurried = time.Now(), make(chan struct{})
}

// CatchUp hurries, and returns once no stream is behind.
func (s *Spread) CatchUp(ctx context.Context) error {
	s.Hurry()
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

// Epoch changes whenever a stream stops being behind.
func (s *Spread) Epoch() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.epoch
}

// pacer is one stream's part in a Spread, which may be nil. Only that stream's goroutine uses it.
type pacer struct {
	spread         *Spread
	listed, behind bool
}

func pacerFrom(ctx context.Context) *pacer {
	spread, _ := ctx.Value(spreadKey{}).(*Spread)
	return &pacer{spread: spread}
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

// rest must be followed by a list. It rests only after an error that every node gets at once, so a missing permission holds up no work.
func (p *pacer) rest(ctx context.Context, err error) {
	shared := err == nil || errors.Is(err, errGaveUp) || apierrors.IsResourceExpired(err) || unavailable(err)
	window, hurried := p.window()
	if !shared || window <= 0 {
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
	defer s.mu.Unlock()
	if s.behind++; s.behind == 1 {
		s.current = make(chan struct{})
	}
}

// catchUp follows each list, and the end of the stream.
func (p *pacer) catchUp() {
	p.listed = true
	if !p.behind {
		return
	}
	p.behind = false
	s := p.spread
	s.mu.Lock()
	s.behind--
	s.epoch++
	last := s.behind == 0
	if last {
		close(s.current)
	}
	s.mu.Unlock()
	if last {
		s.caughtUp()
	}
}

func unavailable(err error) bool { return backoff.ServerDown(err) || apierrors.IsTooManyRequests(err) }
