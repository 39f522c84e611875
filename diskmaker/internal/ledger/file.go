package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/moby/sys/atomicwriter"
	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/diskmaker/internal/dirlock"
)

// HiddenDir is where a record is kept in a directory that otherwise contains volumes.
const HiddenDir = ".nodekit"

const (
	fileName    = "record.json"
	damagedName = "record.json.damaged"
)

// recordLocks also renames each new record into place, so a killed agent loses a directory only once it can no longer change the record.
var recordLocks dirlock.Holder

// File keeps the ledger in a directory on the node.
type File struct {
	dir  string
	lock *dirlock.Lock
	// damaged means that the file must be kept aside before it is replaced.
	damaged atomic.Bool
}

// OpenFile takes a directory for this process alone, creating it if need be.
func OpenFile(dir string) (*File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := recordLocks.TryLock(dir)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("%s: another agent is using it; stop that one first: %w", dir, unix.EWOULDBLOCK)
	} else if err != nil {
		return nil, err
	}
	return &File{dir: dir, lock: lock}, nil
}

// Close lets another process take the directory.
func (f *File) Close() error { return f.lock.Close() }

// ReadFile reads the ledger in a directory that another process may have taken.
func ReadFile(dir string) (Ledger, error) {
	path := filepath.Join(dir, fileName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Ledger{}, nil
	} else if err != nil {
		return Ledger{}, err
	}
	l, err := decode(data)
	if err != nil {
		return Ledger{}, Unreadable(path, "move the file away", err)
	}
	return l, nil
}

// Load implements Store.
func (f *File) Load(context.Context) (Ledger, error) {
	l, err := ReadFile(f.dir)
	f.damaged.Store(errors.Is(err, ErrDamaged))
	return l, err
}

// keepDamaged copies rather than renames, so that a crash can't leave the directory looking new.
func (f *File) keepDamaged() error {
	data, err := os.ReadFile(f.path(fileName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return atomicwriter.WriteFile(f.path(damagedName), data, 0o600)
}

func (f *File) path(name string) string { return filepath.Join(f.dir, name) }

// Save implements Store.
func (f *File) Save(_ context.Context, l Ledger) error {
	data, err := encode(l)
	if err != nil {
		return err
	}
	if f.damaged.Load() {
		if err := f.keepDamaged(); err != nil {
			return err
		}
		f.damaged.Store(false)
	}
	if err := f.replace(data); err != nil {
		return err
	}
	// The rename is durable only once the directory is.
	dir, err := os.Open(f.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (f *File) replace(data []byte) error {
	draft, err := os.CreateTemp(f.dir, ".tmp-"+fileName)
	if err != nil {
		return err
	}
	_, err = draft.Write(data)
	err = errors.Join(err, draft.Sync(), draft.Close())
	if err == nil {
		err = f.lock.Rename(draft.Name(), f.path(fileName))
	}
	if err != nil {
		_ = os.Remove(draft.Name())
	}
	return err
}
