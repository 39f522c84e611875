package agent

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/diskmaker/internal/agent/apiclient"
	"nodekit.dev/nodekit/diskmaker/internal/device/cleaner"
	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/device/inventory"
	"nodekit.dev/nodekit/diskmaker/internal/device/links"
	"nodekit.dev/nodekit/diskmaker/internal/engine"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/diskmaker/internal/ledger/volumerecord"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/diskmaker/internal/pv"
	"nodekit.dev/nodekit/diskmaker/internal/report/collector"
	"nodekit.dev/nodekit/diskmaker/internal/report/devicelink"
	"nodekit.dev/nodekit/diskmaker/internal/report/events"
	"nodekit.dev/nodekit/diskmaker/internal/report/status"
	"nodekit.dev/nodekit/diskmaker/internal/source/localvolume"
	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/logging"
)

// Agent is what either agent is given.
type Agent struct {
	Settings
	*apiclient.Connection
	Host    disk.Host
	Metrics prometheus.Registerer
	Health  *Health
	Log     *slog.Logger
}

// Manage publishes and cleans the volumes of LocalVolumes and LocalVolumeSets until ctx ends.
func (a *Agent) Manage(ctx context.Context) error {
	file, err := ledger.OpenFile(filepath.Join(a.LinkRoot, ".nodekit", a.Namespace))
	if err != nil {
		return err
	}
	defer file.Close()
	group, ctx := errgroup.WithContext(logging.Into(ctx, a.Log))
	trigger := loop.NewTrigger()
	disks, err := inventory.New(a.Host, disk.Init, trigger.Notify, a.Log)
	if err != nil {
		return err
	}
	source := &localvolume.Source{Host: a.Host, LinkRoot: a.LinkRoot, MountPoints: disks.MountPoints}
	keeper := &devicelink.Keeper{Client: a.Client, Events: a.Events, Namespace: a.Namespace, Node: a.Node, Owner: source.Owner}
	writer := &status.Writer{Client: a.Client, Key: client.ObjectKey{Namespace: a.Namespace, Name: a.Node}, Boot: a.Host.Boot, Node: source.Node}
	collector := &collector.Collector{Node: a.Node, DeviceLinks: keeper.All}
	source.Hints, keeper.Trigger, writer.Trigger = keeper.Hints, loop.NewTrigger(), loop.NewTrigger()
	recorder := &events.Recorder{Events: a.Events, Log: a.Log, Node: a.Node, Subject: func(ref ledger.Owner) runtime.Object {
		if owner, exists := source.Owner(ref); exists {
			return owner.Unstructured
		}
		return events.NodeSubject(a.Node)
	}}
	records := volumerecord.New(a.Client, a.Namespace, a.Node, a.Log)
	pace := paceByOwners(source, records, trigger.Notify)
	store := &ledger.Copies{Node: []ledger.Store{file}, Cluster: records, Log: a.Log}
	e := &engine.Engine{
		Node: a.Node, Host: a.Host, Disks: disks, Links: links.Files{Host: a.Host, Local: source.Local}, Now: time.Now, Go: engine.InGoroutine,
		Store: store, NodeStore: file, Records: records, Source: source, Owners: pace, Watches: pace, Mode: plan.Managed, LinkRoot: a.LinkRoot,
		Cleaner: &cleaner.Cleaner{Host: a.Host}, MaxCleans: a.MaxCleans,
		OldAgent:  func() error { return cleaner.FindOldAgent(a.Host.Proc, a.LinkRoot) },
		Observers: []engine.Observer{recorder, keeper, writer, collector, pace}, Trigger: trigger, Log: a.Log,
	}
	e.Connect = func(ctx context.Context) error {
		node, err := a.AwaitNode(ctx, a.Node)
		if err != nil {
			return err
		}
		source.Agent = pv.Agent{Node: a.Node, Namespace: a.Namespace, Patch: true, Finalize: true}
		source.Agent.Hostname, err = pv.Hostname(node)
		if err != nil {
			return err
		}
		group.Go(func() error { records.Run(ctx); return nil })
		// The watches of the record and the source never rest. They are cheap, and a class that was older than a PV could cost its data.
		paced := pace.Into(ctx)
		view := pv.Watch(paced, a.Client, source.Agent, trigger.Notify)
		e.PVs, e.Gate = pace.PVs(operatedPVs{view, source, writer}), &engine.DevGate{Dir: a.Host.Dev, Refresh: view.Refresh}
		keeper.AwaitQuiet, writer.AwaitQuiet = view.AwaitQuiet, view.AwaitQuiet
		reports := cache.Dispensable(paced)
		group.Go(func() error { keeper.Run(reports); return nil })
		group.Go(func() error { writer.Run(reports); return nil })
		return errors.Join(source.Start(ctx, a.Client, trigger.Notify), keeper.Start(reports, trigger.Notify), a.Metrics.Register(collector))
	}
	a.Health.SetReadiness(collector.Err)
	group.Go(func() error { return e.Run(ctx) })
	return group.Wait()
}

// paceByOwners takes the cluster's size from the owners' status. The watch of the node's VolumeRecord shows a restore of etcd, so no other rests until that has begun.
func paceByOwners(source *localvolume.Source, records *volumerecord.Store, changed func()) (pace *Pace) {
	pace = NewPace(func() time.Duration {
		if pace.lastReconnected().IsZero() {
			return 0
		}
		return min(Window(source.Agents()), LongestRest)
	}, changed)
	pace.Owners = source
	records.Relisted, records.Differs = pace.Reconnected, pace.Hurry
	return pace
}

// operatedPVs leaves the search of the whole cluster to the operator, which makes one for all nodes.
type operatedPVs struct {
	*pv.View
	source *localvolume.Source
	writer *status.Writer
}

// Survey implements engine.PVs.
func (o operatedPVs) Survey(ctx context.Context) error {
	if !o.source.AwaitSurvey(ctx, o.writer.Begin) {
		return o.View.Survey(ctx)
	}
	// The watches may not have shown the operator's labels yet.
	_, err := o.Refresh(ctx)
	return err
}
