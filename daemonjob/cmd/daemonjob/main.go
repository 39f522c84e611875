// Command daemonjob is the controller that runs a pod to completion on every node.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/daemonjob/internal/controller"
	"nodekit.dev/nodekit/daemonjob/internal/uninstall"
	"nodekit.dev/nodekit/internal/startup"
)

// For the leader's lease and its events:
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=system,resources=leases,verbs=create
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=system,resources=leases,resourceNames="daemonjobs.ctl.example.com",verbs=get;update
// +kubebuilder:rbac:groups="",namespace=system,resources=events,verbs=create;patch
// For checking who asks for metrics:
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

func main() {
	// The heap is mostly the cache, and the controller mostly waits, so memory is dearer than collections.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	startup.Main("daemonjob", run)
}

func run() error {
	var api schema.GroupVersion
	flag.StringVar(&api.Group, "api-group", djv1.GroupVersion.Group, "the API group of DaemonJobs")
	flag.StringVar(&api.Version, "api-version", djv1.GroupVersion.Version, "the API version of DaemonJobs")
	named := flag.String("lifecycle-namespaces", "", "the namespaces, joined by commas, whose jobs may keep a joining node closed or delay a drain or a Maintenance")
	slots := flag.String("disruption-namespace", "", "the namespace of the Leases that count the nodes out of service; without it, jobs count only their own")
	managerOptions := startup.ManagerFlags(flag.CommandLine)
	elect := flag.Bool("leader-elect", false, "work only while holding the lease daemonjobs.GROUP")
	leaseNamespace := flag.String("leader-elect-namespace", "", "the lease's namespace (default: the pod's)")
	remove := flag.Bool("remove-finalizers", false, "only remove the finalizer from the jobs' pods, for when the controller has been uninstalled")
	startup.Logging(flag.CommandLine)
	startup.VersionFlag(flag.CommandLine, "daemonjob")
	startup.Usage(flag.CommandLine, "Usage: daemonjob [FLAGS]\n")
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	if api.Group == "" || len(validation.IsValidLabelValue(api.Group)) > 0 {
		return fmt.Errorf("--api-group %q is not a domain name of at most 63 characters", api.Group)
	}
	if *remove {
		return removeFinalizers(api.Group)
	}
	scheme, err := controller.Scheme(api)
	if err != nil {
		return err
	}
	options := managerOptions()
	options.Scheme = scheme
	options.LeaderElection, options.LeaderElectionID, options.LeaderElectionNamespace = *elect, "daemonjobs."+api.Group, *leaseNamespace
	var leader types.NamespacedName
	if *elect && *leaseNamespace != "" {
		leader = types.NamespacedName{Namespace: *leaseNamespace, Name: options.LeaderElectionID}
	}
	return startup.RunManager(options, func(_ context.Context, mgr manager.Manager) error {
		jobs, err := controller.New(mgr.GetConfig(), controller.Options{
			API: api, LifecycleNamespaces: strings.Fields(strings.ReplaceAll(*named, ",", " ")),
			DisruptionNamespace: *slots, Leader: leader, Events: mgr.GetEventRecorder("daemonjob"), Metrics: metrics.Registry,
		})
		if err != nil {
			return err
		}
		return mgr.Add(jobs)
	})
}

func removeFinalizers(group string) error {
	cluster, err := config.GetConfig()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(startup.Context(), 2*time.Minute)
	defer cancel()
	return uninstall.RemoveFinalizers(ctx, cluster, group)
}
