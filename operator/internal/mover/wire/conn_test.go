package wire

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/s2"

	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/mover/fault"
)

// These tests run on synctest's clock, so they take no time.

var large = Message{Kind: Write, Data: make([]byte, MaxData)}

func open(t *testing.T, socket net.Conn, rate int64) *Conn {
	c := New(t.Context(), socket, rate, func() {})
	t.Cleanup(func() { c.Close(nil) })
	return c
}

func sendMany(c *Conn, count int) (err error) {
	for ; count > 0 && err == nil; count-- {
		err = c.Send(large)
	}
	return err
}

func TestSilenceInterruptsEvenABlockedSender(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		began := time.Now()
		err := sendMany(open(t, near, 0), 5)
		if err == nil || fault.Reason(err) != mover.Interrupted || time.Since(began) > 30*time.Second {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
}

func TestASlowDiskIsNotSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		sender, receiver := open(t, near, 0), open(t, far, 0)
		go func() { _ = sendMany(sender, 2*window) }()
		<-time.After(10 * time.Minute)
		for range 2 * window {
			if _, err := receiver.Expect(Write); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestALowRateIsKeptAndIsNotSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		sender, receiver := open(t, near, MaxData/100), open(t, far, 0)
		began := time.Now()
		_ = sender.Send(large)
		if _, err := receiver.Expect(Write); err != nil || time.Since(began).Round(time.Second) != 100*time.Second {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
}

func TestAPeerCannotTakeMemory(t *testing.T) {
	small := string(seal(Message{Kind: Close}.appendTo(make([]byte, headerSize)), messages, 0))
	for want, stream := range map[string]string{
		"a broken packet":             "\x00\x00\xff\xff\xff\xff",
		"more than there is room for": strings.Repeat(small, window+1),
		"a broken goodbye":            "\x02\x00\x00\x00\x00\x02\x1b[",
	} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			c := open(t, near, 0)
			_, _ = io.WriteString(far, stream)
			if err := c.AwaitVerdict(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		})
	}
}

func TestASlowLinkCarriesWhatShrinksCompressed(t *testing.T) {
	const count = 2 * window
	noise := make([]byte, MaxData)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	text := bytes.Repeat([]byte("a row of a table"), MaxData/16)
	for name, c := range map[string]struct {
		first, others []byte
		seconds       int
	}{
		// The first packet shows that the link is slow.
		"text":              {text, text, 2},
		"noise":             {noise, noise, count},
		"noise before text": {noise, text, 2 + restAfterMiss},
	} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			sender, receiver := open(t, near, MaxData), open(t, far, 0)
			began := time.Now()
			for i := range count {
				want := Message{Kind: Write, Offset: int64(i), Data: c.others}
				if i < 2 {
					want.Data = c.first
				}
				_ = sender.Send(want)
				if got, err := receiver.Expect(Write); err != nil || got.Offset != want.Offset || !bytes.Equal(got.Data, want.Data) {
					t.Fatalf("%s: message %d did not arrive as it was sent (%v)", name, i, err)
				}
			}
			if took := time.Since(began); took.Round(time.Second) > time.Duration(c.seconds)*time.Second {
				t.Errorf("%s took %s", name, took)
			}
		})
	}
}

func TestAFastLinkWaitsForNoCompression(t *testing.T) {
	var c compressor
	packet := large.appendTo(make([]byte, headerSize))
	c.wrote(MaxData, time.Millisecond)
	for ahead, want := range map[int]byte{backlog - 1: messages, backlog: compressed} {
		if _, kind := c.shrink(packet, ahead); kind != want {
			t.Errorf("with %d packets ahead, the kind is %d", ahead, kind)
		}
	}
}

func TestABrokenCompressedPacketIsRefused(t *testing.T) {
	whole := s2.Encode(nil, large.Data)
	for name, body := range map[string][]byte{"empty": {0}, "too large": s2.Encode(nil, make([]byte, maxPacket+1)), "cut": whole[:len(whole)-1]} {
		if _, err := expand(nil, body); err == nil {
			t.Errorf("a packet that is %s was taken", name)
		}
	}
}

func TestEveryCutOfAMessageIsRefused(t *testing.T) {
	whole := Message{Kind: Create, Name: "name", Type: 1 << 15, Offset: MaxSize, Inode: 1 << 63, Data: []byte("data")}.appendTo(nil)
	for size := 1; size <= len(whole); size++ {
		if _, _, err := decode(whole[:size:size]); (err == nil) != (size == len(whole)) {
			t.Errorf("%d of %d bytes gave %v", size, len(whole), err)
		}
	}
}
