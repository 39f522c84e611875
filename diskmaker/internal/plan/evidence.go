package plan

import (
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/internal/timing"
)

// A disk is offered only on a probe younger than this.
const probeLife = 2 * time.Second

// evidence answers the stages' questions about the World. Where it has no answer yet, it notes the probes, searches and wake-up time that Decide then asks for.
type evidence struct {
	*World
	topology
	csi csiDisks

	probes   []disk.Request
	sampled  sets.Set[string]
	searches []Step
	wake     time.Time
	// decisionProposed means that some message tells an administrator how to decide.
	decisionProposed bool
	// obeyed has the decisions about volumes that this plan obeys.
	obeyed []ledger.Obeyed

	// selectorPaths indexes each selector's paths, on first use.
	selectorPaths map[*Selector]sets.Set[string]
}

// diskAt is the disk that a path reaches.
func (e *evidence) diskAt(path string) *disk.Disk {
	place := e.Places[path]
	// The agent's own link says nothing of a later boot. An administrator's still says which disk is meant.
	if place.Expired && e.Mode != Static {
		return nil
	}
	if s := e.vertices[place.Disk]; s != nil {
		return s.disk
	}
	return nil
}

// selectsPath reports whether the path is one of the selector's.
func (e *evidence) selectsPath(s *Selector, path string) bool {
	if e.selectorPaths[s] == nil {
		e.selectorPaths[s] = sets.New(s.Paths...)
	}
	return e.selectorPaths[s].Has(path)
}

// contents returns what the disk's samples show, and has them kept current.
func (e *evidence) contents(d *disk.Disk) disk.Contents {
	e.sampled.Insert(d.Name)
	return d.Probe.Contents
}

// blank reports whether the disk looks unused. It reads samples only if no signature tells.
func (e *evidence) blank(d *disk.Disk) (blank, known bool) {
	if len(d.Probe.Signatures) > 0 {
		return false, true
	}
	kind := e.contents(d).Kind
	return kind == disk.Blank, kind != disk.Unread
}

// probedSince reports whether a thorough probe began at or after since, and asks for one if not.
func (e *evidence) probedSince(d *disk.Disk, since time.Time) bool {
	if d.Probe.Thorough && !d.Probe.At.Before(since) {
		return true
	}
	e.probes = append(e.probes, disk.Request{Disk: d.Name, Since: since, Thorough: true})
	return false
}

// blankThroughout reports whether a scan since the given time has read every byte of a disk as blank, and asks for a scan if there was none.
// The inventory keeps the result only while every plan asks for it again, so a result from before a tenant is never used after one.
func (e *evidence) blankThroughout(d *disk.Disk, since time.Time) answer {
	scan := d.Probe.Scan
	// Someone may have erased the data that the last scan found.
	if !scan.At.IsZero() && !scan.Blank && e.probedSince(d, d.Probe.At) && !d.Probe.Busy && d.Probe.Witness != scan.Witness {
		since = d.Probe.At
	}
	e.probes = append(e.probes, disk.Request{Disk: d.Name, Since: since, Scan: true, Thorough: !scan.At.After(since)})
	switch {
	case !scan.At.After(since):
		return notYet
	case scan.Blank:
		return yes
	}
	return no
}

// keepScan asks for a scan's result to be kept while the volume that needs it waits for something else.
func (e *evidence) keepScan(d *disk.Disk) {
	if !d.Probe.Scan.At.IsZero() {
		e.probes = append(e.probes, disk.Request{Disk: d.Name, Scan: true})
	}
}

// justProbed reports whether a thorough probe has just ended and no other is due, and asks for one if not. A probe that
// ended since the last plan always counts, or a slow machine would never offer anything.
func (e *evidence) justProbed(d *disk.Disk) bool {
	if d.Probing {
		return false
	}
	ended := d.Probe.At.Add(d.Probe.Took)
	if d.Probe.Thorough && !d.Probe.At.Before(e.ServingSince) && (e.Now.Sub(ended) <= probeLife || (!e.Previous.IsZero() && ended.After(e.Previous))) {
		return true
	}
	return e.probedSince(d, e.Now)
}

// probeSinceServing asks for a probe of a disk that was last read before the node began to serve. A job that prepares
// the disk through a /dev of its own causes no event, and may have made the disk fit to offer.
func (e *evidence) probeSinceServing(d *disk.Disk) {
	if d.Probe.At.Before(e.ServingSince) {
		e.probedSince(d, e.ServingSince)
	}
}

// due reports whether a time has come, and has the agent woken then if not.
func (e *evidence) due(t time.Time) bool {
	if !t.After(e.Now) {
		return true
	}
	e.wakeAt(t)
	return false
}

func (e *evidence) wakeAt(t time.Time) { e.wake = timing.Earliest(e.wake, t) }

// mayStart reports whether a step may start in the lane now.
func (e *evidence) mayStart(lane Lane, kind StepKind) bool {
	if _, running := e.Running[lane]; running {
		return false
	}
	f, failed := e.Failed[lane]
	return !failed || f.Kind != kind || e.due(f.RetryAt)
}

// token returns a value that differs for each name and each plan. Decide is pure, so it can't use a random one.
func (e *evidence) token(name string) string {
	return digest(16, e.Boot, name, strconv.FormatInt(e.Now.UnixNano(), 10))
}
