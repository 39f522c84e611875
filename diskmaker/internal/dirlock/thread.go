package dirlock

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

const ownFiles = "/proc/thread-self/fd"

// serve runs calls for ever, on a thread with a table of open files to itself. It calls placed once it has some thread.
func serve(calls <-chan func(), placed func()) {
	runtime.LockOSThread()
	placed()
	if unix.Gettid() == unix.Getpid() {
		// The main thread's table is the one that /proc/self shows. While this goroutine has that thread, the next gets another.
		elsewhere := make(chan struct{})
		go serve(calls, func() { close(elsewhere) })
		<-elsewhere
		runtime.UnlockOSThread()
		return
	}
	unshareFiles()
	for call := range calls {
		call()
	}
}

// unshareFiles gives this thread a table of its own. Where that is not allowed, the locks are as safe in the shared table, but may last longer.
func unshareFiles() {
	// The first Open also has Go's runtime make its poller, which every thread needs in its table.
	listing, err := os.Open(ownFiles)
	if err != nil {
		return
	}
	_ = listing.Close()
	if unix.Unshare(unix.CLONE_FILES) != nil {
		return
	}
	// The new table is a copy, and would keep the process's disks and connections open for ever.
	copies, _ := os.ReadDir(ownFiles)
	for _, entry := range copies {
		fd, _ := strconv.Atoi(entry.Name())
		target, err := os.Readlink(filepath.Join(ownFiles, entry.Name()))
		if err == nil && fd > unix.Stderr && target != "anon_inode:[eventpoll]" && target != "anon_inode:[eventfd]" {
			_ = unix.Close(fd)
		}
	}
}
