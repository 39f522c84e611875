package dirlock_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/diskmaker/internal/dirlock"
)

func TestADirectoryHasOneLockAtATime(t *testing.T) {
	var holder dirlock.Holder
	dir := t.TempDir()
	first, err := holder.TryLock(dir)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := holder.TryLock(dir); !errors.Is(err, unix.EWOULDBLOCK) {
		t.Errorf("the second lock gave %v", err)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := holder.TryLock(dir); err != nil {
		t.Fatal(err)
	}
	// The new lock has the old one's file number.
	if err := first.Close(); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("closing twice gave %v", err)
	}
}

func TestAHolderKeepsNoOtherFileOpen(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	if _, err := new(dirlock.Holder).TryLock(t.TempDir()); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(writer.Close(), reader.SetReadDeadline(time.Now().Add(time.Minute))); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(reader); err != nil {
		t.Errorf("the pipe did not end: %v", err)
	}
}
