package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"nodekit.dev/nodekit/internal/netthread"
)

// TestMain makes this program a CNI plugin too.
func TestMain(m *testing.M) {
	if os.Getenv("CNI_COMMAND") == "" {
		os.Exit(m.Run())
	}
	if err := plugin(); err != nil {
		fmt.Printf(`{"code": 100, "msg": %q}`, err)
		os.Exit(1)
	}
}

// plugin joins the sandbox to its own namespace with a veth pair, on which 10.0.0.1 answers.
func plugin() error {
	var config struct{ IPs json.RawMessage }
	if err := json.NewDecoder(os.Stdin).Decode(&config); err != nil {
		return err
	}
	outer := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "outer"}, PeerName: os.Getenv("CNI_IFNAME")}
	if os.Getenv("CNI_COMMAND") == "DEL" {
		_ = netlink.LinkDel(outer) // There may be nothing to remove.
		return nil
	}
	if config.IPs == nil {
		return errors.New("the range is full")
	}
	sandbox, err := netns.GetFromPath(os.Getenv("CNI_NETNS"))
	if err != nil {
		return err
	}
	outer.PeerNamespace = netlink.NsFd(sandbox)
	inside, err := netlink.NewHandleAt(sandbox)
	if err := errors.Join(err, netlink.LinkAdd(outer)); err != nil {
		return err
	}
	inner, err := inside.LinkByName(outer.PeerName)
	if err != nil {
		return err
	}
	gateway, _ := netlink.ParseAddr("10.0.0.1/24")
	address, _ := netlink.ParseAddr("10.0.0.2/24")
	fmt.Printf(`{"cniVersion": "1.0.0", "ips": %s}`, config.IPs)
	return errors.Join(netlink.AddrAdd(outer, gateway), netlink.LinkSetUp(outer), inside.AddrAdd(inner, address), inside.LinkSetUp(inner))
}

func TestProbe(t *testing.T) {
	// The race detector would otherwise hold each plugin back for a second.
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	dir, node := t.TempDir(), netns.None()
	self, err := os.Executable()
	err = errors.Join(err, os.Symlink(self, filepath.Join(dir, "veth")), netthread.Do(func() (err error) {
		node, err = netns.New()
		return err
	}))
	if err != nil {
		t.Fatal(err)
	}
	defer node.Close()
	prober := Prober{PluginDir: dir, CacheDir: filepath.Join(dir, "cache"), OnNode: func(action func() error) error {
		return netthread.Do(func() error {
			if err := netns.Set(node); err != nil {
				return err
			}
			return action()
		})
	}}
	for ips, want := range map[string]string{
		`, "ips": [{"address": "10.0.0.2/24", "gateway": "10.0.0.1"}]`: "",
		`, "ips": [{"address": "10.0.0.2/24"}]`:                        "",
		`, "ips": [{"address": "10.0.0.2/24", "gateway": "10.0.0.9"}]`: "can't reach its gateway 10.0.0.9",
		`, "ips": [{"address": "10.0.0.3/24"}]`:                        "no interface has",
		`, "ips": []`:                                                  "no address",
		"":                                                             "the range is full",
	} {
		prober.GatewayTimeout = time.Minute
		if want != "" {
			prober.GatewayTimeout = 200 * time.Millisecond
		}
		err := prober.Probe(t.Context(), []byte(`{"cniVersion": "1.0.0", "name": "n", "plugins": [{"type": "veth"`+ips+`}]}`))
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %q", ips, err, want)
		}
		if prober.OnNode(func() error { _, err := netlink.LinkByName("outer"); return err }) == nil {
			t.Errorf("%s was not torn down", ips)
		}
	}
}
