package wire

import (
	"slices"
	"time"

	"github.com/klauspost/compress/s2"
)

const (
	// leastCompressed leaves alone the packets of a connection that is nearly idle.
	leastCompressed = 32 << 10
	// fastLink, in bytes a second, is about as fast as compression. Data would take longer to compress than to send on a faster link.
	fastLink = 400 << 20
	// backlog is how many packets the other end must have yet to use up, for there to be time to compress the next.
	backlog = 2
	// restAfterMiss is how many packets go as they are after one that did not shrink, since the next are likely to be of the same file.
	restAfterMiss = 7
)

// compressor shrinks packets while the link or the other end is what holds the pass up.
type compressor struct {
	buffer   []byte
	slowLink bool
	rest     int
}

// wrote notes how long a packet took to leave.
func (c *compressor) wrote(size int, took time.Duration) {
	c.slowLink = took.Seconds()*fastLink > float64(size)
}

// shrink returns the packet to send, which lasts until the next call, and its kind. ahead is how many the other end has yet to use up.
func (c *compressor) shrink(packet []byte, ahead int) (_ []byte, kind byte) {
	body := packet[headerSize:]
	if len(body) < leastCompressed || !c.slowLink && ahead < backlog {
		return packet, messages
	}
	if c.rest > 0 {
		c.rest--
		return packet, messages
	}
	if c.buffer == nil {
		c.buffer = make([]byte, headerSize+s2.MaxEncodedLen(maxPacket))
	}
	size := len(s2.Encode(c.buffer[headerSize:], body))
	if size > len(body)-len(body)/8 {
		c.rest = restAfterMiss
		return packet, messages
	}
	return c.buffer[:headerSize+size], compressed
}

// expand puts a compressed packet's messages in a buffer.
func expand(buffer, body []byte) ([]byte, error) {
	size, err := s2.DecodedLen(body)
	if err == nil && size > 0 && size <= maxPacket {
		if buffer, err = s2.Decode(slices.Grow(buffer[:0], size)[:size], body); err == nil {
			return buffer, nil
		}
	}
	return nil, Nonsense("a broken compressed packet")
}
