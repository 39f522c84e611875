// The operator is the cluster side of nodekit's local storage, and the gate for joining nodes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	runtimemanager "sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/internal/startup"
	"nodekit.dev/nodekit/operator/internal/gate"
	"nodekit.dev/nodekit/operator/internal/manager"
	"nodekit.dev/nodekit/operator/internal/storage"
	"nodekit.dev/nodekit/operator/internal/storage/agents"
	"nodekit.dev/nodekit/operator/internal/storage/move"
)

// For the leader's lease and its events:
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=system,resources=leases,verbs=create
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=system,resources=leases,resourceNames="98d5776d.storage.openshift.io",verbs=get;update
// +kubebuilder:rbac:groups="",namespace=system,resources=events,verbs=create;patch
// For checking who asks for metrics:
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

// lease is local-storage-operator's, so that the two never lead at once.
const lease = "98d5776d.storage.openshift.io"

func main() {
	// The heap is mostly the cache, and the operator mostly waits, so memory is dearer than collections.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(10)
	}
	startup.Main("operator", run)
}

func run() error {
	managerOptions := startup.ManagerFlags(flag.CommandLine)
	elect := flag.Bool("leader-elect", false, "work only while holding the lease "+lease)
	maxLost := flag.Uint("max-lost-nodes", 2, "halt the release of lost volumes when more nodes than this are lost at once")
	withStorage := flag.Bool("storage", true, "run the storage controllers")
	withGate := flag.Bool("gate", true, "open nodes that have the taint "+lifecycle.PreparingTaint+" once they are prepared")
	namespaces := flag.String("lifecycle-namespaces", "", "namespaces whose objects may gate a node besides WATCH_NAMESPACE, with commas between")
	jobAPI := flag.String("daemonjob-api", djv1.GroupVersion.String(), "the group and version of DaemonJobs")
	cancel := flag.Bool("cancel-moves", false, "only cancel the moves that the operator in WATCH_NAMESPACE is making, and exit once their pods can run")
	moves := move.Settings{Image: os.Getenv("MOVER_IMAGE")}
	moves.AddFlags(flag.CommandLine)
	startup.Logging(flag.CommandLine)
	startup.VersionFlag(flag.CommandLine, "operator")
	startup.Usage(flag.CommandLine, "Usage: operator [FLAGS]\n\n"+agents.Variables)
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	if *cancel {
		return cancelMoves(os.Getenv("WATCH_NAMESPACE"))
	}
	settings, err := agents.SettingsFrom(os.Getenv)
	if err != nil {
		return err
	}
	gating := gate.Options{Storage: *withStorage, Clock: clock.RealClock{}, Metrics: metrics.Registry}
	if err := gating.Parse(settings.Namespace+","+*namespaces, *jobAPI); err != nil {
		return err
	}
	options := managerOptions()
	options.LeaderElection, options.LeaderElectionID, options.LeaderElectionNamespace = *elect, lease, settings.Namespace
	if *elect {
		moves.Leader = client.ObjectKey{Namespace: settings.Namespace, Name: lease}
	}
	if err := manager.Configure(&options, settings.Namespace); err != nil {
		return err
	}
	return startup.RunManager(options, func(ctx context.Context, mgr runtimemanager.Manager) (err error) {
		if *withStorage {
			err = storage.Register(ctx, mgr, storage.Options{Agents: settings, MaxLostNodes: int(*maxLost), Moves: moves, Clock: clock.RealClock{}, Metrics: metrics.Registry})
		}
		if err == nil && *withGate {
			err = gate.Register(ctx, mgr, gating)
		}
		return err
	})
}

func cancelMoves(namespace string) error {
	if namespace == "" {
		return errors.New("WATCH_NAMESPACE is not set")
	}
	cluster, err := config.GetConfig()
	if err != nil {
		return err
	}
	var options runtimemanager.Options
	if err := manager.Configure(&options, namespace); err != nil {
		return err
	}
	c, err := client.New(cluster, client.Options{Scheme: options.Scheme})
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	return move.CancelAll(startup.Context(), c, namespace, 2*time.Minute)
}
