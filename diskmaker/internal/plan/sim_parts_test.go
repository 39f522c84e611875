package plan_test

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodekit.dev/nodekit/diskmaker/internal/device/cleaner"
	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/device/links"
	"nodekit.dev/nodekit/diskmaker/internal/device/signature"
	"nodekit.dev/nodekit/diskmaker/internal/engine"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/diskmaker/internal/pv"
	"nodekit.dev/nodekit/operator/api/move/fit"
)

var errFailed = errors.New("it failed")

// parts gives the engine the simulated node and cluster.
type parts struct{ s *sim }

func (p parts) Select() (plan.Selection, map[string]string, error) {
	s := p.s
	selection := plan.Selection{Mode: plan.Managed, LinkRoot: linkRoot, Selectors: slices.Clone(s.selectors), Classes: s.classes, Hints: s.hints, NodeStage: s.stage, CSI: s.csi}
	if s.static {
		selection.Mode, selection.LinkRoot, selection.Dirs = plan.Static, "", []string{adminDir}
		for i := range selection.Selectors {
			selection.Selectors[i].Paths = s.entries(adminDir)
		}
	}
	return selection, s.decisions, nil
}

func (parts) Local(path string) string { return path }

func (parts) NewPV(*plan.Volume) (*corev1.PersistentVolume, error) {
	return &corev1.PersistentVolume{}, nil
}

func (parts) Run(context.Context) error { return nil }
func (parts) Watch(_, _ []string) error { return nil }
func (parts) Ping([]string)             {}
func (p parts) Disks() []*disk.Disk     { return p.s.disks() }

func (p parts) Examine(requests []disk.Request, sampled []string) {
	s := p.s
	s.sampled = sampled
	for name, last := range s.probes {
		if !slices.ContainsFunc(requests, func(r disk.Request) bool { return r.Scan && r.Disk == name }) {
			last.Scan = disk.Scan{}
			s.probes[name] = last
		}
	}
	for _, r := range requests {
		last, queued := s.probes[r.Disk], s.queued[r.Disk]
		if scan := r.Scan && !last.Scan.At.After(r.Since); last.At.Before(r.Since) || (r.Thorough && !last.Thorough) || scan {
			s.queued[r.Disk] = disk.Depth{Thorough: r.Thorough || queued.Thorough, Scan: scan || queued.Scan}
		}
	}
	for _, name := range sampled {
		if last := s.probes[name]; last.Error == "" && last.Contents.Kind == disk.Unread {
			s.queued[name] = disk.Depth{Thorough: s.queued[name].Thorough}
		}
	}
}

func (p parts) List(root string) (dirs, all []string, _ error) { return nil, p.s.entries(root), nil }

func (p parts) Resolve(paths iter.Seq[string], _ []*disk.Disk) map[string]plan.Place {
	places := map[string]plan.Place{}
	for path := range paths {
		if _, done := places[path]; !done {
			places[path] = p.s.place(path)
		}
	}
	return places
}

func (p parts) Reaches(path string, d *disk.Disk) bool {
	reached := p.s.reach(path)
	return reached != nil && reached.Name == d.Name
}

func (p parts) Make(l plan.Link) error {
	s := p.s
	s.burn()
	s.t.Logf("%s: link %s to %s", s.name, l.Path, l.Target)
	if s.static && l.Target != s.symlinks[l.Path] {
		s.t.Fatalf("the agent repoints an administrator's entry")
	}
	if l.Disk != nil && !p.Reaches(l.Target, l.Disk) {
		return links.ErrMoved
	}
	s.link(l.Path, l.Target)
	if l.ThisBoot {
		s.tiedTo[l.Path] = s.boot
	}
	return nil
}

func (p parts) Park(path string) error {
	p.s.burn()
	p.s.t.Logf("%s: park %s", p.s.name, path)
	p.s.parked[path] = true
	p.s.engine.Trigger.Notify()
	return nil
}

func (p parts) Remove(path string) error {
	p.s.burn()
	p.s.t.Logf("%s: unlink %s", p.s.name, path)
	if p.s.static {
		p.s.t.Fatalf("the agent removes an administrator's entry")
	}
	p.s.link(path, "")
	p.s.engine.Trigger.Notify()
	return nil
}

var alwaysSynced = func() chan struct{} {
	synced := make(chan struct{})
	close(synced)
	return synced
}()

func (parts) Synced() <-chan struct{}                              { return alwaysSynced }
func (parts) Survey(context.Context) error                         { return nil }
func (p parts) Relisted() time.Time                                { return p.s.relisted }
func (parts) Unlabelled() []string                                 { return nil }
func (p parts) Snapshot(func(name string) bool) map[string]plan.PV { return maps.Clone(p.s.view) }

// reached reports whether the running step's request gets to the API server.
func (p parts) reached() bool { return p.s.running.luck == works || p.s.running.luck == unanswered }

func (p parts) Lookup(_ context.Context, name string) (plan.PV, error) {
	if !p.reached() {
		return plan.PV{}, errFailed
	}
	return p.s.lookup(name), nil
}

func (p parts) Claim(_ context.Context, name string) (types.UID, error) {
	if p.s.frozen {
		return "", pv.ErrClaimsHidden
	}
	return p.s.claims[name], nil
}

func (p parts) Enter(context.Context, *plan.Step) (existing []plan.PV, leave func(), _ error) {
	if !p.reached() {
		return nil, nil, errFailed
	}
	for _, name := range p.s.names() {
		if p.s.pvs[name].node == p.s.name {
			existing = append(existing, p.s.lookup(name))
		}
	}
	return existing, func() {}, nil
}

func (p parts) Create(_ context.Context, made *corev1.PersistentVolume) (certain bool, _ error) {
	s, t := p.s, p.s.running
	d := s.attachments[attachment(t.Disk.Identity)]
	if t.luck == works && !s.static {
		// The other node may act while the request is on its way.
		t.yield(struct{}{})
	}
	_, taken := s.pvs[t.Name]
	var o object
	if p.reached() && !taken {
		s.checkOffer(d, t.Step)
		class := s.class(t.Class)
		blank := fit.Free(new(pv.Agent).New(&t.Volume, pv.Class{}, ""))
		s.checkBlank(d, blank)
		o = s.create(plan.PV{
			Name: t.Name, Ours: true, Path: t.Path, Class: t.Class, Owner: t.Owner, Block: t.Identity.Raw, Capacity: plan.Capacity(t.Disk.Size),
			Policy: class.Policy, MountOptions: class.MountOptions, MadeWith: class, Finalizer: !s.static, Publication: t.Publication,
			Identity: t.Identity, DiskKey: t.Identity.Key(), Contents: t.Contents, Problem: t.ProblemText(),
		}, d)
		o.blank = blank
		s.pvs[o.Name] = o
	}
	if t.luck == works && !taken {
		s.view[t.Name], made.UID = o.PV, o.UID
		return false, nil
	}
	if !s.view[t.Name].Exists() {
		delete(s.view, t.Name)
	}
	return t.luck == refused || (t.luck == works && taken), errFailed
}

func (p parts) Delete(_ context.Context, seen plan.PV) error {
	return p.change(seen, func(o *object) { o.Terminating = true })
}

func (p parts) Finalize(_ context.Context, seen plan.PV) error {
	return p.change(seen, func(o *object) { o.Finalizer = false })
}

func (p parts) Stamp(_ context.Context, v *plan.Volume) error {
	return p.change(v.Seen, func(o *object) {
		o.Problem, o.Finalizer, o.Outdated = v.ProblemText(), !p.s.static, false
		if v.Claim != "" && !v.Stale {
			o.UsedBy = v.Claim
		}
		if v.Identity.Known() && !v.Stale {
			o.Identity, o.DiskKey = v.Identity, v.Identity.Key()
		}
	})
}

// change deletes or patches a PV, with the preconditions that package pv sets.
func (p parts) change(seen plan.PV, change func(*object)) error {
	s, t := p.s, p.s.running
	if !p.reached() {
		return errFailed
	}
	o := s.pvs[seen.Name]
	if o.UID != seen.UID || o.Version != seen.Version {
		s.lookup(seen.Name)
		return pv.ErrChanged
	}
	s.checkChange(t.Kind, o)
	change(&o)
	s.store(o)
	if t.luck == unanswered {
		return errFailed
	}
	if now := s.view[seen.Name]; t.Kind == plan.Delete && now.UID == o.UID {
		now.Terminating = true
		s.view[seen.Name] = now
	} else {
		s.lookup(seen.Name)
	}
	return nil
}

// Clean first makes the checks of package cleaner and zeroes half, then zeroes the rest.
func (p parts) Clean(ctx context.Context, step *plan.Step, permit func() error, progress func(cleaner.Progress)) (plan.Outcome, error) {
	s, t := p.s, p.s.running
	d, directory := s.reach(step.Disk.Path), step.Disk.Type == disk.Directory
	working := func() bool {
		return d != nil && d.attached() && !d.broken && d.Identity.SameAttachment(step.Disk.Identity) && p.reached() && ctx.Err() == nil
	}
	if !working() {
		return plan.Outcome{}, errFailed
	}
	if d.exclusive || (!directory && (d.pod != "" || d.mountPoint != "")) {
		return plan.Outcome{}, disk.ErrInUse
	}
	if err := permit(); err != nil {
		return plan.Outcome{}, err
	}
	s.checkClean(d, step)
	d.exclusive, d.halfZeroed = true, d.halfZeroed || step.Zeroed == 0 || directory
	d.written++
	defer func() {
		if d.Identity.SameAttachment(step.Disk.Identity) {
			d.exclusive = false
			s.reprobe(d)
		}
	}()
	progress(cleaner.Progress{Done: step.Zeroed, Total: d.Size, Resumable: true})
	s.now = s.now.Add(time.Second)
	progress(cleaner.Progress{Done: d.Size / 2, Total: d.Size, Resumable: true})
	t.yield(struct{}{})
	if !working() {
		return plan.Outcome{}, errFailed
	}
	if !directory {
		for _, part := range s.partitions(d) {
			s.detach(part)
		}
		s.drives = slices.DeleteFunc(s.drives, func(part *drive) bool { return part.parent == d })
		d.filesystem = signature.Signature{}
	}
	// A clean that resumes leaves whatever was written to the first half since, unless it meets that as it reads back.
	if (d.halfZeroed || !d.sparse) && (directory || !s.leavesData) {
		d.data, d.sparse = "", false
	}
	d.halfZeroed = false
	d.written++
	return plan.Outcome{CleanedBy: "zeroed", Witness: s.witness(d, directory), Contents: d.contents(directory).Digest}, nil
}

func (p parts) Planned(state engine.State) {
	s := p.s
	if state.Err == nil {
		s.last = state.Plan
		s.checkPlan(state.Plan)
	}
	s.unsettled = s.unsettled && (len(s.events)+len(s.queued) > 0 || slices.ContainsFunc(state.Steps, func(step plan.Step) bool { return step.Kind == plan.Lookup }))
	s.rehome()
	for name, pv := range s.view {
		if !pv.Ours {
			s.noteReach(name, s.reach(pv.Path))
		}
	}
}

func (p parts) Began(step *plan.Step) { p.s.checkStep(step) }

func (parts) Ended(*plan.Step, engine.Result) {}
