// Package tenants keeps the last pass from reading while a pod on the node can still write to the source.
//
// The API server can't tell that, since a pod that is deleted by force leaves it while its containers still run. Kubelet has a mount
// for each pod that uses a local PV, and normally removes that only once the containers have stopped. A kubelet that has just restarted
// may remove it sooner, so a pod that was once seen with the mount also counts for as long as it has a process.
package tenants

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/moby/sys/mountinfo"

	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/mover/fault"
	"nodekit.dev/nodekit/operator/internal/mover/pass"
)

// pollEvery is short, since the claim's next pod is down meanwhile.
const pollEvery = 50 * time.Millisecond

// Guard follows the pods that use one PV, from pass to pass. No two passes may use it at once.
type Guard struct {
	mounts func() ([]*mountinfo.Info, error)
	// podMount matches a pod's mount of a Filesystem or a Block volume, below any root directory of kubelet's. One of its groups is the pod's UID.
	podMount *regexp.Regexp
	// pods has the UIDs of the pods that have had the PV, and are not known to have stopped.
	pods map[string]bool
}

// NewGuard returns a guard for the PV of that name. mounts reads a table that has kubelet's mounts.
func NewGuard(pv string, mounts func() ([]*mountinfo.Info, error)) *Guard {
	const plugin = `/kubernetes\.io~local-volume/`
	pv = regexp.QuoteMeta(pv)
	podMount := regexp.MustCompile(`/pods/([^/]+)/volumes` + plugin + pv + `$|/plugins` + plugin + `volumeDevices/` + pv + `/([^/]+)$`)
	return &Guard{mounts: mounts, podMount: podMount, pods: map[string]bool{}}
}

// Around guards the sender's work. Every pass looks at the node, so that a sender that can't see it fails before any pod is stopped.
func (g *Guard) Around(send func(*pass.Pass) error) func(*pass.Pass) error {
	return func(p *pass.Pass) error {
		if !p.Final() {
			if _, err := g.look(); err != nil {
				return err
			}
			return send(p)
		}
		if err := g.await(p); err != nil {
			return err
		}
		if err := send(p); err != nil {
			return err
		}
		// Kubelet may have been starting a pod when that was deleted.
		pod, err := g.look()
		if pod != "" {
			return fault.New(mover.SourceChanged, "the pod with the UID %s began to use the volume during the pass", pod)
		}
		return err
	}
}

// await counts as no activity, so that the controller gives up on a pod that never stops. The connection has its own heartbeats.
func (g *Guard) await(p *pass.Pass) error {
	defer p.Progress.Wait("")
	for {
		pod, err := g.look()
		if pod == "" {
			return err
		}
		p.Progress.Wait("the pod with the UID " + pod + " still uses the volume on its node")
		select {
		case <-p.Stopped():
			return p.Err()
		case <-time.After(pollEvery):
		}
	}
}

// look returns the UID of a pod that may still write, or "".
func (g *Guard) look() (string, error) {
	mounted := map[string]bool{}
	// Before Linux 5.8, one reading can miss a mount if another is removed meanwhile.
	for range 2 {
		mounts, err := g.mounts()
		if err != nil {
			return "", blind(err)
		}
		for _, m := range mounts {
			if match := g.podMount.FindStringSubmatch(m.Mountpoint); match != nil {
				mounted[match[1]+match[2]] = true
			}
		}
	}
	maps.Copy(g.pods, mounted)
	if len(mounted) > 0 {
		return slices.Min(slices.Collect(maps.Keys(mounted))), nil
	}
	for _, pod := range slices.Sorted(maps.Keys(g.pods)) {
		switch running, err := hasProcess(pod); {
		case err != nil:
			return "", blind(err)
		case running:
			return pod, nil
		}
		delete(g.pods, pod)
	}
	return "", nil
}

func blind(err error) error {
	return fault.New(fault.Reason(err), "the sender can't tell whether a pod uses the volume: %w", err)
}
