package end

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"nodekit.dev/nodekit/internal/timing"
	"nodekit.dev/nodekit/operator/api/mover"
)

// peerProtocol is the ALPN name of what the ends speak. Its number changes whenever the messages do.
const peerProtocol = "nodekit-mover/2"

// call is a connection on which both ends have shown the right key and the same order.
type call struct {
	socket  net.Conn
	release func()
}

// greeting is what each end says first. The receiver says it only if the sender has said the same.
func greeting(order mover.Order) [sha256.Size]byte {
	return sha256.Sum256([]byte(string(order.Task) + "/" + order.ID))
}

func greet(conn net.Conn, order mover.Order) error {
	words := greeting(order)
	_, err := conn.Write(words[:])
	return err
}

func hearGreeting(conn net.Conn, order mover.Order) error {
	var words [sha256.Size]byte
	if _, err := io.ReadFull(conn, words[:]); err != nil {
		return fmt.Errorf("the other end does not have this order: %w", err)
	}
	if words != greeting(order) {
		return errors.New("the other end has another order")
	}
	return conn.SetDeadline(time.Time{})
}

// dial tries until the context ends, since the receiver may get its order a little later.
func (e *End) dial(ctx context.Context, j *job) (call, error) {
	var last error
	for failures := 1; ; failures++ {
		conn, err := e.dialOnce(ctx, j.order)
		if err == nil {
			return call{conn, func() {}}, nil
		}
		// The try that the deadline cuts short says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if timing.Sleep(ctx, timing.Backoff(5*time.Millisecond, 250*time.Millisecond, failures)) != nil {
			return call{}, last
		}
	}
}

func (e *End) dialOnce(ctx context.Context, order mover.Order) (net.Conn, error) {
	config := e.tlsConfig(func(state tls.ConnectionState) error {
		if !hasKey(state, order.Peer.Fingerprint) || state.NegotiatedProtocol != peerProtocol {
			return errors.New("what answers there is not the receiver in the order")
		}
		return nil
	})
	config.NextProtos = []string{peerProtocol}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: requestTimeout}, Config: config}
	conn, err := dialer.DialContext(ctx, "tcp", order.Peer.Address)
	if err != nil {
		return nil, err
	}
	if err = conn.SetDeadline(time.Now().Add(requestTimeout)); err == nil {
		err = greet(conn, order)
	}
	if err == nil {
		err = hearGreeting(conn, order)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// answer hands a sender's connection to the present job. The HTTP server closes the connection when this returns.
func (e *End) answer(conn *tls.Conn) {
	// The order may have changed since the handshake.
	j := e.present()
	if j == nil || !hasKey(conn.ConnectionState(), j.order.Peer.Fingerprint) {
		return
	}
	if conn.SetDeadline(time.Now().Add(requestTimeout)) != nil || hearGreeting(conn, j.order) != nil {
		return
	}
	released := make(chan struct{})
	select {
	case j.calls <- call{conn, func() { close(released) }}:
		<-released
	case <-j.ctx.Done():
	case <-time.After(requestTimeout / 2):
	}
}

func (e *End) await(ctx context.Context, j *job) (call, error) {
	for {
		select {
		case c := <-j.calls:
			if greet(c.socket, j.order) == nil {
				return c, nil
			}
			c.release()
		case <-ctx.Done():
			return call{}, fmt.Errorf("no sender with this order called within %s", e.config.PeerTimeout)
		}
	}
}
