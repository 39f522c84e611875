// Package netthread keeps a change of network namespace away from the rest of the program.
package netthread

import (
	"runtime"

	"github.com/vishvananda/netns"
)

// Do calls a function that moves its thread to another network namespace, and moves the thread back.
func Do(action func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err != nil {
			done <- err
			return
		}
		defer home.Close()
		err = action()
		// A thread that stays locked ends with its goroutine.
		if netns.Set(home) == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}
