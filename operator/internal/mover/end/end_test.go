package end

import (
	"context"
	"crypto/tls"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/mover/fault"
	"nodekit.dev/nodekit/operator/internal/mover/movertest"
	"nodekit.dev/nodekit/operator/internal/mover/pass"
	"nodekit.dev/nodekit/operator/internal/mover/wire"
)

type running struct {
	*End
	mover.Endpoint
	t          *testing.T
	controller *mover.Identity
	// accepted has a token once someone has connected.
	accepted chan struct{}
}

type noticing struct {
	net.Listener
	accepted chan struct{}
}

func (n noticing) Accept() (net.Conn, error) {
	conn, err := n.Listener.Accept()
	select {
	case n.accepted <- struct{}{}:
	default:
	}
	return conn, err
}

func newIdentity(t *testing.T) *mover.Identity {
	identity, err := mover.NewIdentity()
	movertest.Must(t, err)
	return identity
}

func start(t *testing.T, sender bool, work func(*pass.Pass) error) running {
	r := running{t: t, controller: newIdentity(t), accepted: make(chan struct{}, 1)}
	var err error
	r.End, err = New(Config{Controller: r.controller.Fingerprint(), Sender: sender, Work: work, PeerTimeout: time.Minute})
	movertest.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	movertest.Must(t, err)
	go func() { _ = r.Serve(t.Context(), noticing{listener, r.accepted}) }()
	r.Address = listener.Addr().String()
	r.Fingerprint, _ = mover.ParseFingerprint([]byte(r.Announcement()))
	return r
}

func (r running) order(id string, peer running) mover.Report {
	r.t.Helper()
	report, err := r.controller.Send(r.t.Context(), r.Endpoint, mover.Order{ID: id, Task: mover.Copy, Peer: peer.Endpoint})
	movertest.Must(r.t, err)
	return report
}

func (r running) outcome(id string, peer running) mover.Report {
	r.order(id, peer)
	<-r.present().ctx.Done()
	return r.order(id, peer)
}

func sayDone(p *pass.Pass) error { return p.Send(wire.Message{Kind: wire.Done}) }

func hearDone(p *pass.Pass) error {
	_, err := p.Expect(wire.Done)
	return err
}

func TestTheSenderMayHaveItsOrderFirstAndAnOrderRunsOnce(t *testing.T) {
	var passes atomic.Int32
	sender := start(t, true, func(p *pass.Pass) error {
		passes.Add(1)
		return hearDone(p)
	})
	receiver := start(t, false, sayDone)
	sender.order("1", receiver)
	// A second call shows that the first was refused.
	for range 2 {
		select {
		case <-receiver.accepted:
		case <-sender.present().ctx.Done():
			t.Fatal("the sender gave up")
		}
	}
	for range 2 {
		if r, s := receiver.outcome("1", sender), sender.outcome("1", receiver); !r.Done || !s.Done || passes.Load() != 1 {
			t.Fatalf("after %d passes, the receiver says %v and the sender %v", passes.Load(), r.Failure, s.Failure)
		}
	}
}

func TestOnlyTheControllerGivesOrders(t *testing.T) {
	sender, receiver := start(t, true, hearDone), start(t, false, sayDone)
	receiver.order("1", sender)
	for name, identity := range map[string]*mover.Identity{"a stranger": newIdentity(t), "the peer": sender.identity} {
		_, err := identity.Send(t.Context(), receiver.Endpoint, mover.Order{ID: "2", Task: mover.Copy, Peer: sender.Endpoint})
		if err == nil || receiver.present().order.ID != "1" {
			t.Errorf("%s was obeyed", name)
		}
	}
	_, err := receiver.controller.Send(t.Context(), receiver.Endpoint, mover.Order{ID: "2", Task: "Erase", Peer: sender.Endpoint})
	if err == nil || !strings.Contains(err.Error(), "no task") {
		t.Errorf("an unknown task gave %v", err)
	}
}

func TestOnlyThePeersOfOneOrderMeet(t *testing.T) {
	sender, receiver, stranger := start(t, true, hearDone), start(t, false, sayDone), start(t, true, hearDone)
	receiver.order("1", sender)
	right := mover.Order{ID: "1", Task: mover.Copy, Peer: receiver.Endpoint}
	for name, c := range map[string]struct {
		caller *End
		order  mover.Order
	}{
		"another sender":   {stranger.End, right},
		"the controller":   {&End{identity: receiver.controller}, right},
		"another receiver": {sender.End, mover.Order{ID: "1", Task: mover.Copy, Peer: mover.Endpoint{Address: receiver.Address, Fingerprint: stranger.Fingerprint}}},
		"another ID":       {sender.End, mover.Order{ID: "2", Task: mover.Copy, Peer: receiver.Endpoint}},
		"another task":     {sender.End, mover.Order{ID: "1", Task: mover.Finish, Peer: receiver.Endpoint}},
	} {
		if _, err := c.caller.dialOnce(t.Context(), c.order); err == nil {
			t.Fatalf("%s got through", name)
		}
	}
	old := sender.tlsConfig(nil)
	old.MinVersion, old.MaxVersion, old.NextProtos = tls.VersionTLS12, tls.VersionTLS12, []string{peerProtocol}
	if _, err := tls.Dial("tcp", receiver.Address, old); err == nil {
		t.Error("TLS 1.2 got through")
	}
	if report := sender.outcome("1", receiver); !report.Done {
		t.Errorf("the right sender then failed: %v", report.Failure)
	}
}

func TestAnEndThatIsAloneIsInterrupted(t *testing.T) {
	for _, sender := range []bool{false, true} {
		e, err := New(Config{Sender: sender})
		movertest.Must(t, err)
		j := e.obey(context.Background(), mover.Order{ID: "1", Task: mover.Copy, Peer: start(t, false, sayDone).Endpoint})
		<-j.ctx.Done()
		movertest.Failed(t, j.progress.Report(), mover.Interrupted, "did not meet")
	}
}

func TestANewOrderEndsTheOldOneAndWaitsForIt(t *testing.T) {
	began, release := make(chan struct{}), make(chan struct{})
	var working atomic.Bool
	receiver := start(t, false, func(p *pass.Pass) error {
		if working.Swap(true) {
			t.Error("two passes overlap")
		}
		defer working.Store(false)
		if p.Order.ID == "2" {
			return sayDone(p)
		}
		close(began)
		<-p.Stopped()
		<-release
		return p.Err()
	})
	sender := start(t, true, func(p *pass.Pass) error {
		if p.Order.ID == "2" {
			close(release)
		}
		return hearDone(p)
	})
	sender.order("1", receiver)
	receiver.order("1", sender)
	<-began
	receiver.order("2", sender)
	movertest.Failed(t, sender.outcome("1", receiver), mover.Interrupted, "")
	if report := sender.outcome("2", receiver); !report.Done {
		t.Errorf("the second order failed: %v", report.Failure)
	}
}

func TestACopyThatFillsTheTargetIsTriedOnceMore(t *testing.T) {
	for failures := int32(1); failures <= 2; failures++ {
		var tries atomic.Int32
		sender := start(t, true, hearDone)
		receiver := start(t, false, func(p *pass.Pass) error {
			if tries.Add(1) <= failures {
				return fault.New(mover.TargetFull, "no room")
			}
			return sayDone(p)
		})
		receiver.order("1", sender)
		if report := sender.outcome("1", receiver); report.Done != (failures == 1) || tries.Load() != 2 {
			t.Fatalf("after %d tries the sender says %v", tries.Load(), report.Failure)
		}
		if failures == 2 {
			movertest.Failed(t, receiver.outcome("1", sender), mover.TargetFull, "no room")
		}
	}
}
