// Package sandbox tries a pod network out, in a network namespace that belongs to no pod.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/invoke"
	types100 "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/cni/pkg/version"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/internal/netthread"
	"nodekit.dev/nodekit/internal/timing"
	"nodekit.dev/nodekit/nodecfg/internal/host/hostexec"
)

const (
	// id is always the same, so that one try clears up after another that was killed.
	id            = "nodekit-nodecfg-sandbox"
	interfaceName = "eth0"
	pluginTimeout = 15 * time.Second
	// discardPort gets a datagram only so that the kernel looks for the gateway.
	discardPort = 9
)

// Prober makes sandboxes with a node's plugins.
type Prober struct {
	// PluginDir and CacheDir are paths on the node.
	PluginDir, CacheDir string
	// OnNode calls a function in the node's mount namespace.
	OnNode func(func() error) error
	// GatewayTimeout is how long a gateway has to answer.
	GatewayTimeout time.Duration
}

// OfNode gives the prober of the node that this privileged pod is on.
func OfNode(pluginDir string) Prober {
	return Prober{PluginDir: pluginDir, CacheDir: "/run/nodekit-nodecfg-cni", OnNode: hostexec.Do, GatewayTimeout: 10 * time.Second}
}

// Probe fails unless a sandbox on the network gets an address and reaches each gateway that the plugins name.
func (p Prober) Probe(ctx context.Context, conflist []byte) error {
	network, err := libcni.ConfListFromBytes(conflist)
	if err != nil {
		return err
	}
	namespace := netns.None()
	err = netthread.Do(func() (err error) {
		namespace, err = netns.New()
		return err
	})
	if err != nil {
		return fmt.Errorf("making a network namespace: %w", err)
	}
	// The namespace is mounted nowhere, so it goes with this process even after a kill.
	defer namespace.Close()
	sandbox := &libcni.RuntimeConf{ContainerID: id, IfName: interfaceName, NetNS: fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), int(namespace))}
	plugins := libcni.NewCNIConfigWithCacheDir([]string{p.PluginDir}, p.CacheDir, &withPath{})
	remove := func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pluginTimeout)
		defer cancel()
		return p.OnNode(func() error {
			return errors.Join(plugins.DelNetworkList(ctx, network, sandbox), os.RemoveAll(p.CacheDir))
		})
	}
	if err := remove(); err != nil {
		slog.Debug("Can't clear up after an earlier sandbox", "error", err)
	}
	var result *types100.Result
	err = p.OnNode(func() error {
		ctx, cancel := context.WithTimeout(ctx, pluginTimeout)
		defer cancel()
		added, err := plugins.AddNetworkList(ctx, network, sandbox)
		if err == nil {
			result, err = types100.GetResult(added)
		}
		return err
	})
	if err == nil {
		err = p.check(ctx, namespace, result)
	}
	// A network that can't tear a sandbox down would leave every pod Terminating.
	if removal := remove(); err == nil {
		return removal
	}
	return err
}

func (p Prober) check(ctx context.Context, namespace netns.NsHandle, result *types100.Result) error {
	if len(result.IPs) == 0 {
		return errors.New("the plugins gave it no address")
	}
	ctx, cancel := context.WithTimeout(ctx, p.GatewayTimeout)
	defer cancel()
	return netthread.Do(func() error {
		if err := netns.Set(namespace); err != nil {
			return err
		}
		for _, ip := range result.IPs {
			if err := holds(ip.Address.IP); err != nil {
				return err
			}
			if ip.Gateway == nil {
				continue
			}
			if err := reach(ctx, ip.Gateway); err != nil {
				return fmt.Errorf("%s can't reach its gateway %s: %w", ip.Address.IP, ip.Gateway, err)
			}
		}
		return nil
	})
}

func holds(ip net.IP) error {
	addresses, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	for _, address := range addresses {
		if address.IP.Equal(ip) {
			return nil
		}
	}
	return errors.Join(fmt.Errorf("no interface has its address %s", ip), err)
}

// reach waits for an answer to ARP or neighbor discovery. A firewall may drop a ping on a network that works.
func reach(ctx context.Context, gateway net.IP) error {
	for {
		err := solicit(gateway)
		if err == nil {
			return nil
		}
		if timing.Sleep(ctx, 50*time.Millisecond) != nil {
			return err
		}
	}
}

func solicit(gateway net.IP) error {
	conn, err := net.DialUDP("udp", nil, &net.UDPAddr{IP: gateway, Port: discardPort})
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.Write([]byte{0}); err != nil {
		return err
	}
	routes, err := netlink.RouteGet(gateway)
	if err != nil || len(routes) == 0 {
		return errors.Join(errors.New("there is no route to it"), err)
	}
	hop := gateway
	if routes[0].Gw != nil {
		hop = routes[0].Gw
	}
	if link, err := netlink.LinkByIndex(routes[0].LinkIndex); err != nil || link.Attrs().RawFlags&unix.IFF_NOARP != 0 {
		return err // Such a link has no neighbors, so a route is all that there is to see.
	}
	neighbors, err := netlink.NeighList(routes[0].LinkIndex, netlink.FAMILY_ALL)
	for _, neighbor := range neighbors {
		if neighbor.IP.Equal(hop) && neighbor.State != netlink.NUD_NONE && neighbor.State&(netlink.NUD_INCOMPLETE|netlink.NUD_FAILED) == 0 {
			return nil
		}
	}
	return errors.Join(errors.New("it does not answer"), err)
}

// withPath lets plugins find the node's programs, such as iptables.
type withPath struct {
	invoke.RawExec
	version.PluginDecoder
}

func (e *withPath) ExecPlugin(ctx context.Context, plugin string, stdin []byte, environ []string) ([]byte, error) {
	return e.RawExec.ExecPlugin(ctx, plugin, stdin, append(environ, "PATH="+hostexec.Path))
}
