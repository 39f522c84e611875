package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/rest"

	"nodekit.dev/nodekit/e2e/sim/nodes"
	"nodekit.dev/nodekit/internal/testapi"
)

const agentDaemonSet = "diskmaker-manager"

// containerScript takes a directory to be /dev, the directory for links, and a command. The agent is process 1,
// and finds no disk but those whose device files are put in the first directory.
const containerScript = `mount -t proc proc /proc && mount --bind -o dev "$1" /dev && mount -t tmpfs links "$2" && shift 2 && exec "$@"`

// agent is a real storage agent, in namespaces of its own.
type agent struct {
	*program
	account *rest.Config
	// dev is its /dev.
	dev string
	// network has the agent's ports, which are fixed, and its proxy's.
	network netns.NsHandle
}

// startAgent runs the agent of a node as the operator's DaemonSet says, with the token of a pod on that node.
func (c *cluster) startAgent(ctx context.Context, node string, disks int) (*agent, error) {
	var ds appsv1.DaemonSet
	if err := c.await(ctx, "the agents' DaemonSet", inNamespace(agentDaemonSet), &ds, func() bool { return true }); err != nil {
		return nil, err
	}
	pod := ds.Spec.Template.Spec
	return c.startDiskmaker(node, pod.ServiceAccountName, disks, pod.Containers[0].Args, environment(pod.Containers[0], node))
}

// startDiskmaker runs either kind of agent, on a node with so many blank disks.
func (c *cluster) startDiskmaker(node, account string, disks int, args, variables []string) (*agent, error) {
	a := &agent{account: testapi.AsAgent(c.Server.Config, namespace, account, node), dev: filepath.Join(c.dir, node)}
	if err := os.Mkdir(a.dev, 0o755); err != nil {
		return nil, err
	}
	for range disks {
		if err := c.addDisk(a); err != nil {
			return nil, err
		}
	}
	cmd := exec.Command("sh", slices.Concat([]string{"-c", containerScript, "sh", a.dev, c.linkDirectory(), c.diskmaker}, args)...)
	cmd.Env = slices.Concat(variables, []string{"PATH=" + os.Getenv("PATH")})
	// Go makes every mount private when it unshares the mount namespace.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	return a, withNetworkChanged(func() (err error) {
		a.network, err = netns.New()
		if err != nil {
			return err
		}
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
			return err
		}
		a.program, err = c.start("the agent of "+node, cmd, a.account)
		return err
	})
}

// cutConnections ends the agent's watches. It can connect again at once.
func (a *agent) cutConnections() error {
	a.proxy.Close()
	return withNetworkChanged(func() error {
		if err := netns.Set(a.network); err != nil {
			return err
		}
		return a.proxy.Reopen()
	})
}

// withNetworkChanged lets change move its thread to another network namespace, and then moves it back.
// The thread must live on, since its end would kill the programs that it has started.
func withNetworkChanged(change func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer home.Close()
	return errors.Join(change(), netns.Set(home))
}

// awaitVolumes waits until the agent has asked for so many PVs in all. It makes no request, which would count as the API server's work.
func (a *agent) awaitVolumes(ctx context.Context, count int) error {
	return poll(ctx, fmt.Sprint(count, " PVs from ", a.name), func(context.Context) (bool, error) { return a.volumesMade() >= count, nil })
}

func (a *agent) volumesMade() int {
	return a.proxy.Counts()[nodes.Call{Verb: "create", Resource: "persistentvolumes"}]
}

// newAgent adds a node that has one disk and a real agent, and returns once all is quiet.
func (c *cluster) newAgent(ctx context.Context, name, hostname string) (*agent, error) {
	operator, err := c.operatorUp(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := c.addBareNode(ctx, name, hostname); err != nil {
		return nil, err
	}
	a, err := c.startAgent(ctx, name, 1)
	if err != nil {
		return nil, err
	}
	if err := a.awaitVolumes(ctx, 1); err != nil {
		return nil, err
	}
	return a, c.settle(ctx, a.program, operator)
}
