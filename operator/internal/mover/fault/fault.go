// Package fault gives an error the reason under which it is reported.
package fault

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/operator/api/mover"
)

type fault struct {
	error
	reason mover.Reason
}

func (f fault) Unwrap() error { return f.error }

// New formats an error that has a reason.
func New(reason mover.Reason, format string, args ...any) error {
	return fault{fmt.Errorf(format, args...), reason}
}

// Reason returns an error's reason. An error without one is taken to be worth another pass.
func Reason(err error) mover.Reason {
	if f, found := errors.AsType[fault](err); found {
		return f.reason
	}
	return mover.Interrupted
}

// OfSource blames the source for an error that has no reason yet.
func OfSource(err error) error { return blame(err, mover.Unreadable) }

// OfTarget blames the target for an error that has no reason yet.
func OfTarget(err error) error {
	if Is(err, unix.ENOSPC, unix.EDQUOT) {
		return blame(err, mover.TargetFull)
	}
	return blame(err, mover.TargetUnfit)
}

func blame(err error, reason mover.Reason) error {
	if _, found := errors.AsType[fault](err); found || err == nil {
		return err
	}
	// These say that the node is short of something, and nothing about the volume.
	if Is(err, unix.ENOMEM, unix.EMFILE, unix.ENFILE, unix.EAGAIN, unix.EINTR) {
		reason = mover.Interrupted
	}
	return fault{err, reason}
}

// Is tells whether an error is one of the kernel's given ones.
func Is(err error, numbers ...unix.Errno) bool {
	return slices.ContainsFunc(numbers, func(number unix.Errno) bool { return errors.Is(err, number) })
}
