// Package dirlock locks directories in a way that ends as soon as the process is killed.
//
// A thread that waits for a hung disk can't be killed. While it lasts, so does the table of open files
// that a process's threads share, with every lock in it. So these locks are in the table of a thread that touches no such disk.
package dirlock

import (
	"io/fs"
	"sync"

	"golang.org/x/sys/unix"
)

// Holder is a thread that holds locks. The zero value is ready, and its thread lasts as long as the process.
type Holder struct {
	start sync.Once
	calls chan func()
}

// Lock is an exclusive flock on a directory.
type Lock struct {
	holder *Holder
	// fd has a meaning only on the holder's thread. It is negative once the lock is closed.
	fd int
}

// TryLock fails with EWOULDBLOCK if the directory is locked already.
func (h *Holder) TryLock(dir string) (*Lock, error) {
	l := &Lock{holder: h}
	err := h.do(func() (err error) {
		l.fd, err = unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		err = unix.Flock(l.fd, unix.LOCK_EX|unix.LOCK_NB)
		if err != nil {
			_ = unix.Close(l.fd)
		}
		return err
	})
	if err != nil {
		return nil, &fs.PathError{Op: "lock", Path: dir, Err: err}
	}
	return l, nil
}

// Rename is done by the holder's thread, so the lock outlasts it even if the process is killed.
func (l *Lock) Rename(from, to string) error {
	if err := l.whileHeld(func() error { return unix.Rename(from, to) }); err != nil {
		return &fs.PathError{Op: "rename", Path: to, Err: err}
	}
	return nil
}

// Close lets another take the directory.
func (l *Lock) Close() error {
	return l.whileHeld(func() error {
		fd := l.fd
		l.fd = -1
		return unix.Close(fd)
	})
}

func (l *Lock) whileHeld(work func() error) error {
	return l.holder.do(func() error {
		if l.fd < 0 {
			return fs.ErrClosed
		}
		return work()
	})
}

// do is only for bare system calls. Anything more, even package os, may use a file that is not in the thread's table.
func (h *Holder) do(work func() error) error {
	h.start.Do(func() {
		h.calls = make(chan func())
		go serve(h.calls, func() {})
	})
	done := make(chan error)
	h.calls <- func() { done <- work() }
	return <-done
}
