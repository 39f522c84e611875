package wire

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/mover/fault"
)

const (
	// window is how many packets an end may have sent that the other has not used up. There is always room for those, so each
	// end never stops reading, and can tell a slow disk from a silent network.
	window = 8
	// A packet leaves once it is this large or this old.
	ripeSize = 128 << 10
	ripeAge  = time.Millisecond

	heartbeat = 2 * time.Second
	silence   = 20 * time.Second
	// linger is how long an end waits for the other to hear its goodbye.
	linger = 2 * time.Second
)

// errFinished is the goodbye of an end that has succeeded.
var errFinished = fault.New(mover.Interrupted, "the other end has ended the pass")

type peerFailure mover.Reason

func (f peerFailure) Error() string { return "the other end has failed: " + string(f) }

// PeerReason returns the reason that the other end gave, if its failure is what caused the error.
func PeerReason(err error) mover.Reason {
	failure, _ := errors.AsType[peerFailure](err)
	return mover.Reason(failure)
}

// Conn is a connection for one pass. One goroutine may send while another receives. Its errors have the reason Interrupted.
type Conn struct {
	socket  net.Conn
	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	// wake tells the writing goroutine to look at what mu guards.
	wake  chan struct{}
	ripen *time.Timer
	mu    sync.Mutex
	taken *sync.Cond
	// pending is the next packet, with room for its header.
	pending []byte
	ripe    bool
	// credits is how many more packets this end may send, and owed how many it has used up without saying so.
	credits, owed int

	inbox, free chan []byte
	// unread is the end of packet that Receive has not yet returned.
	packet, unread []byte
}

// New takes over a socket. A rate of zero is no limit. moved is called whenever part of a message has left.
func New(ctx context.Context, socket net.Conn, bytesPerSecond int64, moved func()) *Conn {
	c := &Conn{
		socket: socket, wake: make(chan struct{}, 1), pending: make([]byte, headerSize), credits: window,
		inbox: make(chan []byte, window), free: make(chan []byte, window),
	}
	c.ctx, c.stop = context.WithCancelCause(ctx)
	c.taken = sync.NewCond(&c.mu)
	c.ripen = time.AfterFunc(ripeAge, func() { c.update(func() { c.ripe = true }) })
	context.AfterFunc(c.ctx, func() { c.update(c.taken.Broadcast) })
	for range window {
		c.free <- nil
	}
	c.running.Go(func() { c.hangUp(c.readPackets()) })
	c.running.Go(func() {
		if err := c.writePackets(bytesPerSecond, moved); err != nil {
			c.hangUp(err)
		}
	})
	return c
}

func (c *Conn) hangUp(err error) {
	c.stop(fault.New(mover.Interrupted, "%w", err))
	_ = c.socket.Close()
}

func (c *Conn) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.nudge()
}

func (c *Conn) nudge() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Err returns why the connection has stopped, if it has.
func (c *Conn) Err() error { return context.Cause(c.ctx) }

// Stopped is closed once Err has an error.
func (c *Conn) Stopped() <-chan struct{} { return c.ctx.Done() }

// Send copies a message into the queue, and waits while that is full.
func (c *Conn) Send(m Message) error {
	if len(m.Name) > MaxName || len(m.Data) > MaxData {
		return fault.New(mover.Unsupported, "a file's name or path is too long to send")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.Err() == nil && len(c.pending) >= ripeSize && len(c.pending)+len(m.Data) > MaxData {
		c.taken.Wait()
	}
	if err := c.Err(); err != nil {
		return err
	}
	if len(c.pending) == headerSize {
		c.ripen.Reset(ripeAge)
	}
	c.pending = m.appendTo(c.pending)
	if len(c.pending) >= ripeSize && !c.ripe {
		c.ripe = true
		c.nudge()
	}
	return nil
}

// Receive returns the next message, whose Data lasts until the next call.
func (c *Conn) Receive() (m Message, err error) {
	if err := c.Err(); err != nil {
		return Message{}, err
	}
	if len(c.unread) == 0 {
		if c.packet != nil {
			c.free <- c.packet
			c.packet = nil
			c.update(func() { c.owed++ })
		}
		select {
		case c.packet = <-c.inbox:
			c.unread = c.packet
		case <-c.Stopped():
			return Message{}, c.Err()
		}
	}
	m, c.unread, err = decode(c.unread)
	return m, err
}

// Expect receives a message that must be of the given kind.
func (c *Conn) Expect(kind Kind) (Message, error) {
	m, err := c.Receive()
	if err == nil && m.Kind != kind {
		err = m.Unexpected()
	}
	return m, err
}

// AwaitVerdict waits for the other end to close, and fails unless that end has succeeded.
func (c *Conn) AwaitVerdict() error {
	<-c.Stopped()
	if err := c.Err(); !errors.Is(err, errFinished) {
		return err
	}
	return nil
}

// Stop makes every later or waiting call fail, and tells the other end the error's reason. Without an error it tells of success.
func (c *Conn) Stop(err error) {
	if err == nil {
		err = errFinished
	}
	c.stop(err)
}

// Close is like Stop, and also frees the socket and the goroutines.
func (c *Conn) Close(err error) {
	c.Stop(err)
	c.ripen.Stop()
	timer := time.AfterFunc(linger, func() { _ = c.socket.Close() })
	defer timer.Stop()
	c.running.Wait()
}
