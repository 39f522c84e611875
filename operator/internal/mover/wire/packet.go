package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"nodekit.dev/nodekit/operator/internal/mover/fault"
)

// A packet's header has its kind, the credits that it gives back, and the length of what follows.
const (
	headerSize = 6
	maxPacket  = ripeSize + maxMessage
)

const (
	// messages is a packet of whole messages. An empty one is a heartbeat, and takes no credit.
	messages = iota
	// compressed is a packet of messages as one S2 block.
	compressed
	// goodbye is the last packet. It has the reason for a failure, or is empty after a success.
	goodbye
)

var plainReason = regexp.MustCompile(`^[A-Za-z]{1,32}$`)

func seal(packet []byte, kind byte, credits int) []byte {
	packet[0], packet[1] = kind, byte(credits)
	binary.BigEndian.PutUint32(packet[2:], uint32(len(packet)-headerSize))
	return packet
}

// watched is a socket whose reads fail after a silence.
type watched struct{ net.Conn }

func (w watched) Read(b []byte) (int, error) {
	if err := w.SetReadDeadline(time.Now().Add(silence)); err != nil {
		return 0, fmt.Errorf("the connection is lost: %w", err)
	}
	n, err := w.Conn.Read(b)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("nothing has come from the other end for %s", silence)
	case err != nil:
		err = fmt.Errorf("the connection is lost: %w", err)
	}
	return n, err
}

// readPackets returns why the connection has ended.
func (c *Conn) readPackets() error {
	socket, header := watched{c.socket}, make([]byte, headerSize)
	var body []byte
	for {
		if _, err := io.ReadFull(socket, header); err != nil {
			return err
		}
		kind, credits, size := header[0], int(header[1]), binary.BigEndian.Uint32(header[2:])
		if kind > goodbye || size > maxPacket {
			return Nonsense("a broken packet")
		}
		if kind == goodbye {
			return readGoodbye(socket, size)
		}
		if credits > 0 {
			c.update(func() { c.credits = min(c.credits+credits, window) })
		}
		if size == 0 {
			continue
		}
		select {
		case packet := <-c.free:
			var err error
			if kind == messages {
				packet, err = readInto(packet, socket, int(size))
			} else if body, err = readInto(body, socket, int(size)); err == nil {
				packet, err = expand(packet, body)
			}
			if err != nil {
				return err
			}
			c.inbox <- packet
		default:
			return Nonsense("more than there is room for")
		}
	}
}

func readInto(buffer []byte, socket io.Reader, size int) ([]byte, error) {
	buffer = slices.Grow(buffer[:0], size)[:size]
	_, err := io.ReadFull(socket, buffer)
	return buffer, err
}

func readGoodbye(socket io.Reader, size uint32) error {
	if size == 0 {
		return errFinished
	}
	reason := make([]byte, size)
	if _, err := io.ReadFull(socket, reason); err != nil {
		return err
	}
	if !plainReason.Match(reason) {
		return Nonsense("a broken goodbye")
	}
	return peerFailure(reason)
}

// writePackets returns no error if it has said goodbye. The other end then closes first, so that no reset overtakes the goodbye.
func (c *Conn) writePackets(bytesPerSecond int64, moved func()) error {
	// Under a limit, a packet leaves in pieces that come often enough to stand in for heartbeats.
	piece, limit := headerSize+maxPacket, rate.Inf
	if bytesPerSecond > 0 {
		piece, limit = int(min(bytesPerSecond/20+1, int64(piece))), rate.Limit(bytesPerSecond)
	}
	limiter := rate.NewLimiter(limit, piece)
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	packet := make([]byte, headerSize)
	var compressor compressor
	for {
		beat := false
		select {
		case <-c.wake:
		case <-ticker.C:
			beat = true
		case <-c.Stopped():
			return c.sayGoodbye()
		}
		var owed, ahead int
		packet, owed, ahead = c.take(packet[:headerSize])
		var err error
		switch {
		case len(packet) > headerSize:
			leaving, kind := compressor.shrink(packet, ahead)
			began := time.Now()
			err = c.writePaced(seal(leaving, kind, owed), limiter, moved)
			compressor.wrote(len(leaving), time.Since(began))
		case owed > 0 || beat:
			_, err = c.socket.Write(seal(packet, messages, owed))
		}
		if err != nil {
			return fmt.Errorf("the connection is lost: %w", err)
		}
	}
}

func (c *Conn) writePaced(packet []byte, limiter *rate.Limiter, moved func()) error {
	for part := range slices.Chunk(packet, limiter.Burst()) {
		// Without a limit the packet is finished even after a stop, so that the goodbye can follow it.
		if limiter.Limit() != rate.Inf {
			if err := limiter.WaitN(c.ctx, len(part)); err != nil {
				return err
			}
		}
		if _, err := c.socket.Write(part); err != nil {
			return err
		}
		moved()
	}
	return nil
}

// take swaps an empty packet for the pending one, if that may leave. It also returns the credits to give back, and how many
// earlier packets the other end has yet to use up.
func (c *Conn) take(packet []byte) (_ []byte, owed, ahead int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ahead = window - c.credits
	if c.ripe && c.credits > 0 && len(c.pending) > headerSize {
		packet, c.pending, c.ripe = c.pending, packet, false
		c.credits--
		c.taken.Broadcast()
	}
	owed, c.owed = c.owed, 0
	return packet, owed, ahead
}

func (c *Conn) sayGoodbye() error {
	packet := make([]byte, headerSize)
	if err := c.Err(); err != errFinished { //nolint:errorlint // An error that only wraps it is a failure.
		packet = slices.Concat(packet, []byte(fault.Reason(err)))
	}
	_, err := c.socket.Write(seal(packet, goodbye, 0))
	return err
}
