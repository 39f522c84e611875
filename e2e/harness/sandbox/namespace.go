package sandbox

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/internal/netthread"
)

// Namespace is the path of a network namespace.
type Namespace string

const hostNamespace Namespace = "/proc/1/ns/net"

// Namespace returns the namespace from which the sandbox's containers are reached.
func (s *Sandbox) Namespace() Namespace {
	if s.engine == Docker {
		// Docker's daemon makes its bridges in the host's namespace, wherever its client runs.
		return hostNamespace
	}
	return Namespace(s.Path("netns"))
}

func (s *Sandbox) hasNamespace() bool {
	var stat unix.Statfs_t
	return unix.Statfs(s.Path("netns"), &stat) == nil && stat.Type == unix.NSFS_MAGIC
}

// ensureNamespace makes a namespace whose only link is loopback.
func (s *Sandbox) ensureNamespace() error {
	if s.hasNamespace() {
		return nil
	}
	if err := os.WriteFile(s.Path("netns"), nil, 0o444); err != nil {
		return err
	}
	return netthread.Do(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("creating a network namespace: %w", err)
		}
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
			return err
		}
		return unix.Mount("/proc/thread-self/ns/net", s.Path("netns"), "", unix.MS_BIND, "")
	})
}

// Do runs a function inside the namespace. Sockets that it opens stay there.
func (n Namespace) Do(f func() error) error {
	return netthread.Do(func() error {
		handle, err := netns.GetFromPath(string(n))
		if err != nil {
			return fmt.Errorf("opening %s: %w", n, err)
		}
		defer func() { _ = handle.Close() }()
		if err := netns.Set(handle); err != nil {
			return fmt.Errorf("entering %s: %w", n, err)
		}
		return f()
	})
}

// Dial connects from inside the namespace. It takes no names: looking one up could happen outside.
func (n Namespace) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) == nil {
		return nil, fmt.Errorf("%q is not an IP address and port", address)
	}
	err = n.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Command returns a command that runs inside the namespace.
func (n Namespace) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "nsenter", append([]string{"--net=" + string(n), name}, args...)...)
}
