package tenants

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/mover/fault"
)

// MountsOf returns a reader of the mounts of the container runtime's process, which is a container's parent.
// The runtime must see kubelet's mounts to give them to containers, while init need not, as on OpenShift.
func MountsOf(runtime int) func() ([]*mountinfo.Info, error) {
	return func() ([]*mountinfo.Info, error) {
		// A parent in another PID namespace has the number 0.
		if runtime == 0 {
			return nil, fault.New(mover.Unsupported, "its pod lacks hostPID")
		}
		ours, err := os.Readlink("/proc/self/ns/mnt")
		if err != nil {
			return nil, err
		}
		theirs, err := os.Readlink(fmt.Sprint("/proc/", runtime, "/ns/mnt"))
		if err != nil {
			return nil, err
		}
		if ours == theirs {
			return nil, fault.New(mover.Unsupported, "its parent is inside its container, and so is not the container runtime")
		}
		table, err := os.Open(fmt.Sprint("/proc/", runtime, "/mountinfo"))
		if err != nil {
			return nil, err
		}
		defer table.Close()
		return mountinfo.GetMountsFromReader(table, nil)
	}
}

// hasProcess tells whether any process is in a pod's cgroup.
func hasProcess(uid string) (bool, error) {
	// Kubelet's systemd driver writes the UID with underscores.
	plain, systemd := []byte("pod"+uid), []byte("pod"+strings.ReplaceAll(uid, "-", "_"))
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return false, err
	}
	for _, entry := range entries {
		if first := entry.Name()[0]; first < '0' || first > '9' {
			continue
		}
		switch cgroups, err := os.ReadFile("/proc/" + entry.Name() + "/cgroup"); {
		case fault.Is(err, unix.ENOENT, unix.ESRCH):
		case err != nil:
			return false, err
		case bytes.Contains(cgroups, plain), bytes.Contains(cgroups, systemd):
			return true, nil
		}
	}
	return false, nil
}
