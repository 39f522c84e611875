package static

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"nodekit.dev/nodekit/diskmaker/internal/agent"
	"nodekit.dev/nodekit/diskmaker/internal/device/cleaner"
	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/device/inventory"
	"nodekit.dev/nodekit/diskmaker/internal/device/links"
	"nodekit.dev/nodekit/diskmaker/internal/engine"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/ledger/volumerecord"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/diskmaker/internal/pv"
	"nodekit.dev/nodekit/diskmaker/internal/report/events"
	"nodekit.dev/nodekit/diskmaker/internal/source/static/config"
	"nodekit.dev/nodekit/diskmaker/internal/source/static/directory"
	"nodekit.dev/nodekit/diskmaker/internal/source/static/job"
	"nodekit.dev/nodekit/diskmaker/internal/source/static/node"
	"nodekit.dev/nodekit/diskmaker/internal/source/static/script"
	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/timing"
)

// session runs the engine for as long as the set of hostDirs stays the same. A
// directory may come from another installation, so the record is then read afresh.
type session struct {
	*Agent
	allowed       permissions
	configuration *loader
	recordDir     ledger.Store

	hostDirs map[string]bool
	trigger  loop.Trigger
	node     *node.Node
	source   *directory.Source
	record   *record
	disks    *inventory.Inventory
	latest   engine.Latest
	view     *pv.View
	classes  pv.Classes

	pace *agent.Pace
	// clusterPVs is the latest count, and returned is told when the API server may be back from an outage.
	clusterPVs atomic.Int64
	returned   loop.Trigger
}

func hostDirs(c config.Config) map[string]bool {
	dirs := map[string]bool{}
	for _, class := range c.Classes {
		dirs[class.HostDir] = true
	}
	return dirs
}

func (s *session) run(ctx context.Context) error {
	lifetime, end := context.WithCancel(ctx)
	defer end()
	group, ctx := errgroup.WithContext(lifetime)
	e, err := s.assemble(ctx)
	if s.record != nil {
		defer s.record.close()
	}
	if err != nil {
		return err
	}
	start := func(work func(context.Context)) { group.Go(func() error { work(ctx); return nil }) }
	jobs := &job.Runner{
		Client: s.metrics.Client(s.Client), Host: s.Host, Agent: s.source.Agent, Namespace: s.Namespace, Image: s.JobImage,
		HostPID: seesOtherMounts(s.Host), Account: s.account, Config: s.source.Config, StallTimeout: s.JobStallTimeout,
		RecordDir: s.record.copyIn, Annotated: s.allowed.updateNode,
	}
	e.Cleaner = &cleaner.Cleaner{Host: s.Host, Command: script.Clean, Job: jobs.Clean}
	if s.allowed.watchJobs {
		latest := &engine.Latest{Trigger: loop.NewTrigger()}
		e.Observers = append(e.Observers, latest)
		start(func(ctx context.Context) { jobs.Sweep(ctx, latest) })
	}
	if s.allowed.watchNode {
		start(s.node.Watch)
	}
	if s.allowed.writeRecords {
		start(s.record.extracts.Run)
	}
	start(s.syncNode)
	start(s.rescan)
	start(s.countPVs)
	start(s.lookForRestore)
	start(func(ctx context.Context) {
		for s.configuration.next(ctx) {
			if !maps.Equal(s.hostDirs, hostDirs(s.configuration.current)) {
				end()
				return
			}
			s.configure()
		}
	})
	group.Go(func() error { return e.Run(ctx) })
	s.health.SetReadiness(s.ready)
	err = group.Wait()
	s.metrics.Stopped()
	s.handOver(context.WithoutCancel(ctx))
	if lifetime.Err() != nil {
		// The engine's parts stop in no fixed order, and one may complain of another.
		return nil
	}
	return err
}

func (s *session) assemble(ctx context.Context) (_ *engine.Engine, err error) {
	s.trigger, s.latest.Trigger, s.hostDirs = loop.NewTrigger(), loop.NewTrigger(), hostDirs(s.configuration.current)
	s.node = &node.Node{Client: s.Client, Name: s.Node, Changed: s.trigger.Notify}
	if err := s.node.Read(ctx); err != nil {
		return nil, err
	}
	self := pv.Agent{Node: s.Node, Patch: s.allowed.patchPVs, Finalize: s.Finalizer}
	self.Hostname, err = pv.Hostname(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.Node, Labels: s.node.Facts().Labels}})
	if err != nil {
		return nil, err
	}
	s.pace, s.returned = agent.NewPace(s.window, s.trigger.Notify), loop.NewTrigger()
	s.pace.FellBehind = s.returned.Notify
	s.view = pv.Watch(s.pace.Into(ctx), s.metrics.Client(s.Client), self, s.trigger.Notify)
	// The watch of the classes never rests. It is cheap, and a class that was older than a PV could cost its data.
	s.classes = pv.NewClasses(s.Client, s.trigger.Notify)
	s.classes.Reached = s.returned.Notify
	if err := cache.Await(ctx, s.classes.Start(ctx).Listed()); err != nil {
		return nil, err
	}
	go s.view.WatchHandMade()
	s.source = &directory.Source{Agent: self, Host: s.Host, Node: s.node.Facts, StorageClass: s.classes.Class}
	s.configure()
	s.record = &record{
		copies:    ledger.Copies{Dirs: slices.Sorted(maps.Keys(s.hostDirs)), Log: s.Log},
		recordDir: s.recordDir, node: s.node, source: s.source, pvs: s.view, logOnce: s.logOnce,
	}
	s.record.extracts = volumerecord.NewExtracts(s.Client, s.Node, s.record.copies.Dirs)
	if s.allowed.updateNode {
		s.record.annotation = &ledger.Annotation{Edit: s.node.Edit, Owns: func(path string) bool { return s.hostDirs[filepath.Dir(path)] }}
	}
	if err := s.record.open(ctx); err != nil {
		return nil, err
	}
	s.disks, err = inventory.New(s.Host, disk.Self, s.trigger.Notify, s.Log)
	if err != nil {
		return nil, err
	}
	recorder := &events.Recorder{Events: s.Events, Log: s.Log, Node: s.Node, Subject: func(ledger.Owner) runtime.Object { return events.NodeSubject(s.Node) }}
	return &engine.Engine{
		Node: s.Node, Host: s.Host, Disks: s.disks, Links: links.Files{Host: s.Host, Local: s.source.Local}, PVs: s.pace.PVs(s.view),
		Store: s.record, Source: s.source, Owners: s.pace, Watches: s.pace, Mode: plan.Static,
		Gate: &engine.DevGate{Dir: s.Host.Dev, Refresh: s.view.Refresh}, Now: time.Now, Go: engine.InGoroutine, MaxCleans: s.MaxCleans, OldAgent: s.findOldAgent,
		Observers: []engine.Observer{recorder, s.metrics, s.volumes, &s.latest, s.pace}, Trigger: s.trigger, Log: s.Log,
	}, nil
}

func (s *session) configure() {
	s.source.Configure(s.configuration.current)
	s.metrics.Configure(s.configuration.current)
	s.trigger.Notify()
}

// rescan covers what sends no event, such as a change in the middle of a chain of links. It makes no request.
func (s *session) rescan(ctx context.Context) {
	for timing.Sleep(ctx, min(s.DiscoveryPeriod, s.source.Config().MinResyncPeriod)) == nil {
		s.trigger.Notify()
	}
}

// handOver is the last chance to notice that the Node was recreated, and has lost the record.
func (s *session) handOver(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := s.record.mend(ctx); err != nil {
		s.Log.Error("The record could not be checked before stopping", "error", err)
	}
}

func (s *session) ready() error { return cmp.Or(s.latest.Err(), s.source.Unreadable()) }

// findOldAgent sees other pods only with the host's PID namespace.
func (s *session) findOldAgent() error {
	for _, class := range s.source.Config().Classes {
		if err := cleaner.FindOldAgent(s.Host.Proc, class.MountDir); err != nil {
			return err
		}
	}
	return nil
}

// seesOtherMounts reports whether process 1 is outside this container, as it is with hostPID.
func seesOtherMounts(host disk.Host) bool {
	namespace := func(v disk.Viewpoint) string {
		link, _ := os.Readlink(fmt.Sprintf("%s/%s/ns/mnt", host.Proc, v))
		return link
	}
	return namespace(disk.Init) != namespace(disk.Self)
}
