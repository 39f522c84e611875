package cli

import (
	"errors"
	"flag"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	kubeconfig "sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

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
	options := manager.Options{LeaderElectionID: "nodeconfigs.nodekit.dev", LeaderElectionReleaseOnCancel: true}
	var pods plugins.Options
	metricsFlags := flag.NewFlagSet("", flag.ContinueOnError)
	metricsOptions := startup.MetricsFlags(metricsFlags)
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Roll a cluster's NodeConfigs out; the chart runs this",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			defer klog.Flush()
			if pods.Namespace == "" || pods.Image == "" {
				return errors.New("--namespace and --image are required; the chart's nodecfg.enabled=true runs the controller with them")
			}
			options.LeaderElectionNamespace, options.Metrics = pods.Namespace, metricsOptions()
			return runController(options, pods)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&pods.Namespace, "namespace", "", "the `NAMESPACE` of the lease, and of the pods that fetch CNI binaries")
	flags.StringVar(&pods.Image, "image", "", "nodecfg's own `IMAGE`, for those pods")
	flags.StringVar(&pods.ServiceAccount, "agent-account", "nodekit-nodecfg-agent", "the ServiceAccount whose pull secrets they use")
	flags.AddGoFlagSet(metricsFlags)
	flags.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "where to serve /healthz and /readyz; 0 for nowhere")
	flags.BoolVar(&options.LeaderElection, "leader-elect", true, "work only while holding the lease "+options.LeaderElectionID)
	shared := flag.NewFlagSet("", flag.ContinueOnError)
	startup.Logging(shared)
	kubeconfig.RegisterFlags(shared)
	flags.AddGoFlag(shared.Lookup("v"))
	flags.AddGoFlag(shared.Lookup(kubeconfig.KubeconfigFlagName))
	return cmd
}

func runController(options manager.Options, pods plugins.Options) error {
	cluster, err := kubeconfig.GetConfig()
	if err != nil {
		return err
	}
	if options.Scheme, err = controller.Scheme(); err != nil {
		return err
	}
	mgr, err := manager.New(cluster, options)
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	if err := controller.Setup(mgr, controller.Options{Namespace: pods.Namespace, Metrics: metrics.Registry}); err != nil {
		return err
	}
	if err := errors.Join(plugins.Setup(mgr, pods), mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	return mgr.Start(startup.Context())
}
