package plan_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/device/identity"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Cleanup(func())
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// world is what the simulated machines share.
type world struct {
	t tester
	cluster
	judge
	// static is the static provisioner: an administrator's entries, and no finalizer.
	static bool
	// frozen takes away the rights to patch PVs and to read claims.
	frozen bool
	// leavesData is a cleaner that only erases signatures.
	leavesData bool
	idle       int
}

// sim is a machine, its agent, and the cluster. It fails the test as soon as a promise is broken.
type sim struct {
	*world
	node
	agent

	// saved is the record on the node. full is the copy that can't be written, if any.
	saved memory
	full  ledger.Store
	// view is the agent's picture of its PVs, which lags by events.
	view     map[string]plan.PV
	events   []event
	relisted time.Time

	hints   map[string]plan.Hint
	stage   plan.NodeStage
	csi     plan.CSI
	renamed bool
}

func newSim(t tester, selectors ...plan.Selector) *sim {
	return newWorld(t, selectors).addMachine(&clock{now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)})
}

func newStaticSim(t tester) *sim {
	s := newSim(t, plan.Selector{Class: "fast"})
	s.static, s.frozen = true, true
	s.restart()
	return s
}

func newWorld(t tester, selectors []plan.Selector) *world {
	return &world{t: t, judge: newJudge(), cluster: cluster{
		selectors: selectors, classes: map[string]plan.ClassSettings{},
		etcd: etcd{pvs: map[string]object{}, claims: map[string]types.UID{}, records: map[string]memory{}, decisions: map[string]string{}},
	}}
}

func (w *world) addMachine(c *clock) *sim {
	s := &sim{world: w, hints: map[string]plan.Hint{}, node: node{
		clock: c, name: fmt.Sprint("node", len(w.machines)+1), boot: c.unique("boot"), symlinks: map[string]string{},
		parked: map[string]bool{}, tiedTo: map[string]string{}, attachments: map[attachmentKey]*drive{}, queued: map[string]disk.Depth{},
	}}
	w.machines = append(w.machines, s)
	w.t.Cleanup(s.stop)
	s.restart()
	return s
}

// peer adds another node to the cluster.
func (s *sim) peer() *sim { return s.addMachine(s.clock) }

// localVolume names disks. Its class has its name.
func localVolume(name string, paths ...string) plan.Selector {
	return plan.Selector{Owner: ledger.Owner{Kind: "LocalVolume", Name: name}, OwnerUID: types.UID(name), Class: name, Paths: paths}
}

// volumeSet takes any blank whole disk. Its class has its name.
func volumeSet(name string) plan.Selector {
	return plan.Selector{
		Owner: ledger.Owner{Kind: "LocalVolumeSet", Name: name}, OwnerUID: types.UID(name), Class: name,
		Filter: &plan.Filter{Types: []disk.Type{disk.Whole}, RequireBlank: true},
	}
}

// plug attaches a new blank drive of 100 GiB, with a WWID and the id wwn-LABEL.
func (s *sim) plug(label string, changes ...func(*drive)) *drive {
	d := &drive{label: label, ids: []string{"wwn-" + label}, medium: &medium{}}
	d.Type, d.Size, d.Identity = disk.Whole, 100*gib, identity.Identity{WWID: "naa." + label, Scope: identity.World}
	for _, change := range changes {
		change(d)
	}
	s.drives = append(s.drives, d)
	if d.Name != "" {
		s.attachAs(d, d.Name)
	} else {
		s.attach(d)
	}
	return d
}

// see attaches a drive that another machine has, or had.
func (s *sim) see(theirs *drive) *drive {
	theirs.shared = true
	return s.plug(theirs.label, func(d *drive) { d.medium = theirs.medium })
}

// anonymous leaves a drive with no id. It is in a slot of its own.
func anonymous(d *drive) { d.ids, d.Identity = nil, identity.Identity{Bus: "slot-" + d.label} }

// cloned gives a drive an id that every machine's drive of its label has.
func cloned(d *drive) { d.Identity = identity.Identity{Serial: "serial-" + d.label} }

// formatted puts someone else's filesystem on a drive, and unsigned their raw data.
func formatted(d *drive) {
	unsigned(d)
	d.filesystem.Type, d.filesystem.UUID = "xfs", "fs-"+d.label
}

func unsigned(d *drive) { d.data = outsider + d.label }

// reboot brings the drives back in the given order, which decides their names.
func (s *sim) reboot(order ...*drive) {
	s.stop()
	mountPoints := map[*drive]string{}
	for _, d := range s.drives {
		mountPoints[d] = d.mountPoint
		if d.parent == nil {
			s.detach(d)
		}
	}
	s.boot = s.unique("boot")
	for _, d := range order {
		s.attach(d)
		if mountPoints[d] != "" {
			s.mount(d, mountPoints[d])
		}
	}
	s.restart()
}

// reinstall boots a new operating system, which has the drives and an administrator's entries, and nothing of the agent's.
func (s *sim) reinstall(order ...*drive) {
	s.stop()
	s.saved = memory{}
	for _, path := range s.entries(linkRoot) {
		s.link(path, "")
	}
	clear(s.parked)
	s.reboot(order...)
}

// rename has the machine join under another name, with all of its files.
func (s *sim) rename() {
	s.stop()
	s.name, s.renamed = s.name+"-new", true
	s.restart()
}

// startPod is kubelet, which gives a tenant whatever its PV's path reaches. The tenant writes at once.
func (s *sim) startPod(name string) {
	o := s.pvs[name]
	d := s.reach(o.Path)
	if d == nil || d.exclusive || d.broken || s.outruns(o, d) {
		return
	}
	s.checkPod(o, d)
	d.data, d.halfZeroed = string(o.Claim), false
	if !o.Block && d.filesystem.Type == "" {
		s.format(d)
	}
	if d.mountPoint == "" {
		d.pod = string(o.Claim)
	}
	d.written++
	s.reprobe(d)
}

func (s *sim) stopPod(d *drive) {
	d.pod = ""
	s.reprobe(d)
}

// tenantPartitions has a pod with a Block volume put a partition on it.
func (s *sim) tenantPartitions(d *drive) *drive {
	p := s.partition(d)
	p.byTenant = true
	return p
}

// proposal is a command that the node's report gives an administrator.
type proposal struct {
	name, code string
	decision   plan.Decision
	// about is the drive that it would wipe or offer, or the one that it would declare to be the volume's.
	about *drive
	// standIn means the latter.
	standIn bool
}

var proposed = regexp.MustCompile(`\. To ([^:]+): kubectl annotate --overwrite node \S+ volume\.nodekit\.dev/([^=]+)=(\w+):(\w+)`)

// proposals reads the commands in a message about a disk.
func (s *sim) proposals(message string, about identity.Identity) (all []proposal) {
	for _, m := range proposed.FindAllStringSubmatch(message, -1) {
		p := proposal{name: m[2], decision: plan.Decision(m[3]), code: m[4]}
		if path, declares := strings.CutPrefix(m[1], "declare that "); declares {
			p.about, p.standIn = s.reach(strings.Fields(path)[0]), true
		} else {
			p.about = s.attachments[attachment(about)]
		}
		all = append(all, p)
	}
	return all
}

// follow is an administrator who runs such a command.
func (s *sim) follow(p proposal) {
	s.t.Logf("   %s %s", p.decision, p.name)
	s.noteDecision(p)
	s.decisions = maps.Clone(s.decisions)
	s.decisions[p.name] = fmt.Sprintf("%s:%s", p.decision, p.code)
}

// decide quotes a volume's code, whether or not the report proposes that decision.
func (s *sim) decide(name string, decision plan.Decision) {
	s.t.Helper()
	v := s.volume(name)
	s.follow(proposal{name: name, code: v.Code, decision: decision, about: s.attachments[attachment(v.Identity)]})
}

// decideAbout follows the report's command for a drive, which is on offer or is the stand-in that it names.
func (s *sim) decideAbout(d *drive, decision plan.Decision) {
	s.t.Helper()
	s.settle()
	all := s.allProposals()
	i := slices.IndexFunc(all, func(p proposal) bool { return p.about == d && p.decision == decision })
	if i < 0 {
		s.t.Fatalf("nothing proposes to %s drive %s: %+v", decision, d.label, s.verdict(d))
	}
	s.follow(all[i])
}

func (s *sim) allProposals() (all []proposal) {
	for i := range s.last.Volumes {
		all = append(all, s.proposals(s.last.Volumes[i].ProblemText(), s.last.Volumes[i].Identity)...)
	}
	for _, v := range s.last.Verdicts {
		for _, r := range v.Reasons {
			all = append(all, slices.DeleteFunc(s.proposals(r.Message, v.Disk.Identity), func(p proposal) bool { return !strings.HasPrefix(p.name, "disk-") })...)
		}
	}
	return all
}

func (s *sim) volume(name string) plan.Volume {
	s.t.Helper()
	i := slices.IndexFunc(s.last.Volumes, func(v plan.Volume) bool { return v.Name == name })
	if i < 0 {
		s.t.Fatalf("there is no volume %s", name)
	}
	return s.last.Volumes[i]
}

// pvsOn lists this node's PVs that were made for a drive.
func (s *sim) pvsOn(d *drive) []string {
	return slices.DeleteFunc(s.names(), func(name string) bool { return s.pvs[name].drive != d })
}
