package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubeconfig "sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"nodekit.dev/nodekit/daemonjob/api/jobcache"
	djv1 "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/internal/logging"
	"nodekit.dev/nodekit/internal/startup"
	"nodekit.dev/nodekit/nodecfg/internal/controller"
	"nodekit.dev/nodekit/nodecfg/internal/plugins"
)

// For the leader's lease and its events:
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=system,resources=leases,verbs=create
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=system,resources=leases,resourceNames="nodeconfigs.nodekit.dev",verbs=get;update
// +kubebuilder:rbac:groups="",namespace=system,resources=events,verbs=create;patch
// For checking who asks for metrics:
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

func controllerCommand() *cobra.Command {
	const lease = "nodeconfigs.nodekit.dev"
	var pods plugins.Options
	var elect bool
	var leaseNamespace, jobAPI string
	var jobNamespaces []string
	managerFlags := flag.NewFlagSet("", flag.ContinueOnError)
	managerOptions := startup.ManagerFlags(managerFlags)
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Roll a cluster's NodeConfigs out, and run its Maintenances; the chart runs this",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			defer logging.Flush()
			if pods.Namespace == "" || pods.Image == "" {
				return errors.New("--namespace and --image are required; the chart's nodecfg.enabled=true runs the controller with them")
			}
			// The heap is mostly the cache, and the controller mostly waits, so memory is dearer than collections.
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(50)
			}
			scheme, err := controller.Scheme()
			if err != nil {
				return err
			}
			jobs := jobcache.Options{Namespaces: slices.Compact(slices.Sorted(slices.Values(append(jobNamespaces, pods.Namespace))))}
			jobs.API, err = schema.ParseGroupVersion(jobAPI)
			if err != nil {
				return fmt.Errorf("--daemonjob-api: %w", err)
			}
			options := managerOptions()
			options.Scheme = scheme
			options.LeaderElection, options.LeaderElectionID, options.LeaderElectionNamespace = elect, lease, pods.Namespace
			settings := controller.Options{Namespace: pods.Namespace, LeaseNamespace: leaseNamespace, Jobs: jobs, NotifyDir: "/etc/nodekit/notify", Metrics: metrics.Registry}
			if elect {
				settings.Leader.Namespace, settings.Leader.Name = pods.Namespace, lease
			}
			return startup.RunManager(options, func(_ context.Context, mgr manager.Manager) error {
				if err := controller.Setup(mgr, settings); err != nil {
					return err
				}
				return plugins.Setup(mgr, pods)
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&pods.Namespace, "namespace", "", "the `NAMESPACE` of the lease, and of the pods that fetch CNI binaries")
	flags.StringVar(&pods.Image, "image", "", "nodecfg's own `IMAGE`, for those pods")
	flags.StringVar(&pods.ServiceAccount, "agent-account", "nodekit-nodecfg-agent", "the ServiceAccount whose pull secrets they use")
	flags.StringVar(&leaseNamespace, "disruption-namespace", "", "the `NAMESPACE` of the Leases that count nodes out of service, if it is not --namespace")
	flags.StringSliceVar(&jobNamespaces, "lifecycle-namespaces", nil, "`NAMESPACES` besides --namespace whose DaemonJobs a Maintenance waits for")
	flags.StringVar(&jobAPI, "daemonjob-api", djv1.GroupVersion.String(), "the `GROUP/VERSION` of DaemonJobs")
	flags.AddGoFlagSet(managerFlags)
	flags.BoolVar(&elect, "leader-elect", true, "work only while holding the lease "+lease)
	shared := flag.NewFlagSet("", flag.ContinueOnError)
	startup.Logging(shared)
	kubeconfig.RegisterFlags(shared)
	flags.AddGoFlag(shared.Lookup("v"))
	flags.AddGoFlag(shared.Lookup(kubeconfig.KubeconfigFlagName))
	return cmd
}
