package plan_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"nodekit.dev/nodekit/diskmaker/internal/disk"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
)

// TestMain fixes the seed. To search further: go test -run Model -rapid.seed=0 -rapid.checks=100000
// Such a search also meets the limits in docs/data-safety.md on anonymous drives and removed claimRefs.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.steps": "80", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// The model tests interleave everything that can happen to a node. promises_test.go has the invariants.

func TestModelWithOwners(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{sim: newSim(t), rapid: t}
		drives := m.plugDrives()
		m.addOwner()
		m.inherit(drives[0])
		m.run(action{3, "add owner", m.addOwner}, action{2, "delete owner", m.deleteOwner}, action{1, "repoint", m.repoint})
	})
}

func TestModelWithDirectories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{sim: newStaticSim(t), rapid: t}
		drives := m.plugDrives()
		for _, d := range drives {
			m.enter(d)
		}
		m.inherit(drives[0])
		m.run(
			action{4, "add entry", m.onDrive((*drive).attached, m.enter)},
			action{2, "remove entry", m.removeEntry},
			action{1, "rename class", func() { m.selectors[0].Class = pick(m, "fast", "slow") }},
		)
	})
}

// model drives a sim at random.
type model struct {
	*sim
	rapid  *rapid.T
	backup map[string]object
}

type action struct {
	weight int
	name   string
	do     func()
}

func pick[T any](m *model, from ...T) T {
	return from[rapid.IntRange(0, len(from)-1).Draw(m.rapid, "pick")]
}

func (m *model) run(own ...action) {
	var deck []action
	for _, a := range slices.Concat(m.agentActions(), m.clusterActions(), m.hardwareActions(), m.lifeActions(), own) {
		deck = append(deck, slices.Repeat([]action{a}, a.weight)...)
	}
	m.settle()
	m.backup = m.backUp()
	// rapid favours small numbers, which the multiplier spreads over the deck.
	const spread = 7919
	step := func(t *rapid.T) {
		a := deck[rapid.IntRange(0, 1<<16).Draw(t, "action")*spread%len(deck)]
		t.Logf("== %s", a.name)
		a.do()
	}
	m.rapid.Repeat(map[string]func(*rapid.T){"step": step})
	m.checkRecovery()
}

func (m *model) agentActions() []action {
	return []action{
		{14, "settle", m.settle},
		{16, "round", func() { m.round() }},
		{12, "turn", func() { m.turn(complete) }},
		{1, "the save fails", func() { m.turn(unlinked) }},
		{4, "kill", func() { m.turn(pick(m, decided, unlinked, saved, linked, complete)); m.restart() }},
		{10, "step", func() {
			if tasks := m.unfinished(); len(tasks) > 0 {
				m.perform(pick(m, tasks...), pick(m, works, works, unanswered, refused, lost))
			}
		}},
		{5, "one event", func() {
			if len(m.events) > 0 {
				m.deliver()
			}
		}},
		{3, "all events", m.catchUp},
		{4, "probe", func() {
			if len(m.queued) > 0 {
				m.probe(pick(m, slices.Sorted(maps.Keys(m.queued))...))
			}
		}},
		{2, "wait", func() { m.now = m.now.Add(3 * time.Second) }},
		{8, "decide", m.decideOne},
	}
}

func (m *model) clusterActions() []action {
	bound, anyPV := object.Bound, func(object) bool { return true }
	return []action{
		{3, "bind", m.onPV(object.available, m.bind)},
		{14, "bind and write", m.onPV(object.available, func(name string) { m.bind(name); m.startPod(name) })},
		{6, "write", m.onPV(bound, m.startPod)},
		{3, "stop pod", m.onDrive(func(d *drive) bool { return d.pod != "" }, m.stopPod)},
		{2, "tenant partitions", m.onDrive(func(d *drive) bool { return d.pod != "" && d.filesystem.Type == "" }, func(d *drive) { m.tenantPartitions(d) })},
		{2, "release before the unmount", m.onPV(bound, m.release)},
		{10, "release", m.onPV(bound, func(name string) { m.stopPod(m.pvs[name].drive); m.release(name) })},
		{3, "delete PV", m.onPV(anyPV, m.deletePV)},
		{2, "force-delete PV", m.onPV(anyPV, m.forceDeletePV)},
		{2, "drop PV", m.onPV(anyPV, m.dropPV)},
		{3, "pv-protection", m.unprotect},
		{3, "set policy", m.onPV(anyPV, func(name string) { m.setPolicy(name, pick(m, policyRetain, policyDelete)) })},
		{3, "remove claimRef", m.onPV(func(o object) bool { return o.Released && !o.Terminating }, m.removeClaimRef)},
		{1, "give up", m.onPV(bound, m.giveUp)},
		{3, "back up etcd", func() { m.backup = m.backUp() }},
		{2, "restore etcd", m.restoreEtcd},
	}
}

func (m *model) lifeActions() []action {
	return []action{
		{2, "join again", func() { m.pause = plan.Joining }},
		{2, "leave", func() { m.pause = plan.Leaving }},
		{8, "serve", func() { m.pause = "" }},
		{3, "a job formats", m.onDrive(m.untouched, func(d *drive) {
			m.pause = plan.Joining
			m.turn(complete)
			formatted(d)
			// A PV that names its disk offers whatever is on it, also when it is restored.
			maps.DeleteFunc(m.backup, func(_ string, o object) bool {
				return o.drive == d && (o.Owner.Kind != "LocalVolumeSet" || o.Claim != "")
			})
			m.pause = pick(m, "", plan.Joining)
		})},
	}
}

// untouched reports whether a drive is blank, and no volume.
func (m *model) untouched(d *drive) bool {
	return d.attached() && d.parent == nil && d.data == "" && d.filesystem.Type == "" && len(m.pvsOn(d)) == 0 &&
		!slices.ContainsFunc(m.ledger.Volumes, func(r ledger.Record) bool { return r.State != ledger.Clean })
}

func (m *model) hardwareActions() []action {
	whole := func(d *drive) bool { return d.parent == nil }
	return []action{
		{3, "detach", m.onDrive(func(d *drive) bool { return whole(d) && d.attached() }, m.detach)},
		{5, "attach", m.onDrive(func(d *drive) bool { return whole(d) && !d.attached() }, m.attach)},
		{1, "rename", m.onDrive(func(d *drive) bool { return len(d.ids) > 0 }, func(d *drive) { m.setIDs(d, m.unique("scsi-")) })},
		{3, "swap", m.onDrive(whole, func(a *drive) {
			m.onDrive(func(b *drive) bool { return whole(b) && b != a }, func(b *drive) { m.swapIDs(a, b) })()
		})},
		{1, "fail or mend", m.onDrive(whole, func(d *drive) { d.broken = !d.broken; m.reprobe(d) })},
		{3, "reboot", func() {
			m.reboot(rapid.Permutation(slices.DeleteFunc(slices.Clone(m.drives), func(d *drive) bool { return !whole(d) })).Draw(m.rapid, "order")...)
		}},
	}
}

func (m *model) onPV(fits func(object) bool, do func(name string)) func() {
	return func() {
		if names := slices.DeleteFunc(m.names(), func(name string) bool { return !fits(m.pvs[name]) }); len(names) > 0 {
			name := pick(m, names...)
			m.t.Logf("   PV %s of drive %s", name, m.pvs[name].drive.label)
			do(name)
		}
	}
}

func (m *model) onDrive(fits func(*drive) bool, do func(*drive)) func() {
	return func() {
		if drives := slices.DeleteFunc(slices.Clone(m.drives), func(d *drive) bool { return !fits(d) }); len(drives) > 0 {
			d := pick(m, drives...)
			m.t.Logf("   drive %s", d.label)
			do(d)
		}
	}
}

func (d *drive) GoString() string { return d.label }

func (m *model) plugDrives() []*drive {
	kinds := map[string]func(*drive){
		"plain": func(*drive) {}, "anonymous": anonymous, "formatted": formatted,
		"two ids": func(d *drive) { d.ids = append(d.ids, "nvme-"+d.label) },
		"cloud":   func(d *drive) { d.Provider = "Amazon EBS" },
	}
	for _, label := range []string{"a", "b", "c"}[:pick(m, 1, 2, 3)] {
		kind := pick(m, "plain", "anonymous", "plain", "anonymous", "two ids", "formatted", "cloud")
		m.t.Logf("drive %s is %s", label, kind)
		m.plug(label, kinds[kind])
	}
	return slices.Clone(m.drives)
}

// inherit sometimes starts from a PV that the replaced tool made, in any phase.
func (m *model) inherit(d *drive) {
	phase := pick(m, "", "", "", "Available", "Bound", "Released")
	if phase == "" || d.data != "" || d.mountPoint != "" {
		return
	}
	m.t.Logf("drive %s has an old PV that is %s", d.label, phase)
	o := m.oldPV(d, m.pathTo(d))
	if phase != "Available" {
		m.useUnseen(o)
	}
	if phase == "Released" {
		m.release(o.Name)
	}
	m.restart()
}

func (m *model) pathTo(d *drive) string {
	paths := []string{d.Path}
	for _, id := range d.ids {
		paths = append([]string{byID + id}, paths...)
	}
	return pick(m, paths...)
}

func (m *model) addOwner() {
	name := pick(m, "fast", "slow")
	if slices.ContainsFunc(m.selectors, func(s plan.Selector) bool { return s.Owner.Name == name }) {
		return
	}
	s := volumeSet(name)
	s.Filter.Types = append(s.Filter.Types, disk.Partition)
	if pick(m, false, true) {
		s = localVolume(name)
		for _, d := range m.drives {
			if d.attached() && pick(m, true, true, false) {
				s.Paths = append(s.Paths, m.pathTo(d))
			}
		}
		s.ForceWipe = pick(m, false, true)
	}
	s.OwnerUID, s.Block = types.UID(m.unique("owner")), pick(m, false, true)
	m.t.Logf("   %s: paths %v, block %t, force-wipe %t", &s, s.Paths, s.Block, s.ForceWipe)
	m.selectors = append(m.selectors, s)
}

// deleteOwner marks an owner as deleting, and the next time removes it, as if its finalizer were forced.
func (m *model) deleteOwner() {
	if len(m.selectors) == 0 {
		return
	}
	if i := pick(m, 0, len(m.selectors)-1); m.selectors[i].Deleting {
		m.selectors = slices.Delete(m.selectors, i, i+1)
	} else {
		m.selectors[i].Deleting, m.selectors[i].Idle = true, true
	}
}

func (m *model) repoint() {
	for _, name := range m.names() {
		m.hints[name] = plan.Hint{Repoint: !m.hints[name].Repoint}
	}
}

// enter is an administrator who links or mounts a drive in the provisioner's directory.
func (m *model) enter(d *drive) {
	path := fmt.Sprint(adminDir, "/vol", pick(m, 1, 2, 3, 4))
	for slices.Contains(m.entries(adminDir), path) {
		path += "x"
	}
	unused := d.data == "" && len(m.pvsOn(d)) == 0 && len(m.saved.Volumes) == 0
	if pick(m, false, true) || d.mountPoint != "" || d.pod != "" || d.seized || (d.filesystem.UUID == "" && !unused) {
		m.symlinks[path], m.unsettled = m.pathTo(d), true
		m.t.Logf("   link %s to %s", path, m.symlinks[path])
		return
	}
	if d.filesystem.UUID == "" {
		m.format(d)
	}
	m.t.Logf("   mount %s at %s", d.label, path)
	m.reprobe(d)
	m.mount(d, path)
}

func (m *model) removeEntry() {
	if entries := m.entries(adminDir); len(entries) > 0 {
		path := pick(m, entries...)
		m.t.Logf("   %s", path)
		if d := m.reach(path); d != nil && d.mountPoint == path && !d.seized {
			m.unmount(d)
		}
		delete(m.symlinks, path)
	}
}

// decideOne follows one of the commands that the report offers, unless it would vouch for the wrong drive or data.
func (m *model) decideOne() {
	m.rest()
	volumes := slices.DeleteFunc(slices.Clone(m.last.Volumes), func(v plan.Volume) bool { return v.Code == "" })
	if len(volumes) == 0 {
		return
	}
	v, decision := pick(m, volumes...), pick(m, plan.Wipe, plan.Trust, plan.Forget)
	own := m.attachments[attachment(v.Identity)]
	offered := strings.Contains(v.ProblemText(), "="+string(decision)+":") || (v.Problem == nil && decision != plan.Trust)
	wrong := decision == plan.Trust && strings.Contains(v.ProblemText(), "declare that") &&
		(own == nil || !strings.Contains(v.ProblemText(), "declare that "+own.Path+" ") || (own.data != "" && own.data != string(v.Claim)))
	if offered && !wrong {
		m.t.Logf("   %s %s", decision, v.Name)
		m.decide(v.Name, decision)
	}
	// Once a volume is forgotten, nothing is left to tell the agent that a restored PV of it is out of date.
	if decision == plan.Forget {
		clear(m.backup)
	}
}

// restoreEtcd keeps out of two windows that no agent can close. A tenancy that the agent never saw
// leaves no trace in a restored PV, and the binder may take a restored PV before the agent withdraws it.
func (m *model) restoreEtcd() {
	m.settle()
	m.restore(m.backup)
	m.settle()
}
