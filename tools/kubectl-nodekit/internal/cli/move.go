package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	moveapi "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/move"
)

// moveFlags are those of the commands that make moves.
type moveFlags struct {
	keep, startTimeout time.Duration
	dry                dryRun
}

func (f *moveFlags) addTo(command *cobra.Command, keep time.Duration) {
	command.Flags().DurationVar(&f.keep, "keep-source-for", keep, "Keep the data on the old volume for this long after the pod is Ready on the new one")
	command.Flags().DurationVar(&f.startTimeout, "start-timeout", 30*time.Second, "Call a move off if no operator has answered after this long")
	f.dry.addTo(command, clientDryRun, dryRunUsage)
}

func (f *moveFlags) check() error {
	switch {
	case f.keep < 0:
		return errors.New("--keep-source-for can't be negative")
	case f.startTimeout <= 0:
		return errors.New("--start-timeout must be more than 0")
	}
	return nil
}

func (a *app) move() *cobra.Command {
	var spec moveapi.VolumeMoveSpec
	var shared moveFlags
	var noWait bool
	command := a.leaf(&cobra.Command{
		Use: "move CLAIM", Short: "Move a claim, with its data, to another disk or node", ValidArgsFunction: a.names(claimNames, single),
		Long: `Move a claim, with its data, to another disk or node.

The operator copies the data while the claim's pod runs. It then evicts the pod,
copies what has changed, and gives the claim the new volume.

The command creates a VolumeMove, which goes on if you press Ctrl-C. If the claim
is being moved already, the command follows that move. It exits with 0 once the
pod is Ready on the new volume, and with 3 if the move fails or is refused.`,
		Example: `
  # See where a claim would go, and then move it.
  kubectl nodekit volume move data-db-0 -n shop --dry-run
  kubectl nodekit volume move data-db-0 -n shop

  # Move it to one node, and keep the old volume's data for a week.
  kubectl nodekit volume move data-db-0 -n shop --to worker-4 --keep-source-for 168h`,
		Args: cobra.MatchAll(exactly(1, "one claim"), func(command *cobra.Command, _ []string) error {
			flags := command.Flags()
			switch {
			// An empty value, as from an unset variable, must not mean anywhere.
			case flags.Changed("to") && spec.TargetNode == "", flags.Changed("to-volume") && spec.TargetVolume == "":
				return errors.New("--to takes a node's name, and --to-volume a PV's")
			case noWait && shared.dry != noDryRun:
				return errors.New("pass --dry-run or --no-wait, not both")
			case flags.Changed("keep-source-for"):
				spec.KeepSourceFor = &metav1.Duration{Duration: shared.keep}
			}
			return shared.check()
		}),
	}, func(ctx context.Context, c *cluster.Cluster, args []string) error {
		spec.ClaimName, spec.TargetNode, spec.TargetVolume = claimType.name(args[0]), nodeType.name(spec.TargetNode), volumeType.name(spec.TargetVolume)
		request, err := move.Read(ctx, c, spec)
		switch {
		case err != nil:
			return err
		case shared.dry != noDryRun:
			return a.planMove(ctx, c, request)
		}
		return a.runMove(ctx, move.Follower{Cluster: c, Out: a.Out, Err: a.Err, StartTimeout: shared.startTimeout, NoWait: noWait}, request)
	})
	flags := command.Flags()
	flags.StringVar(&spec.TargetNode, "to", "", "Move to this `node`. By default nodekit chooses one where the pod can run")
	completeFlag(command, "to", a.names(allNames[corev1.Node], many))
	flags.StringVar(&spec.TargetVolume, "to-volume", "", "Move to this free `PV`")
	completeFlag(command, "to-volume", a.names(freeVolumeNames, many))
	flags.BoolVar(&spec.SkipUnreadable, "skip-unreadable", false, "Copy sectors that can't be read as zeros, which damages the data")
	flags.BoolVar(&noWait, "no-wait", false, "Return once the operator has accepted the move")
	shared.addTo(command, moveapi.DefaultKeepSourceFor)
	return command
}

func (a *app) planMove(ctx context.Context, c *cluster.Cluster, request move.Request) error {
	plan, err := request.Plan(ctx, c)
	if err != nil {
		return err
	}
	if plan.Refusal != "" {
		a.exit = Found
	}
	defer a.note(dryRunOutcome)
	return a.show(plan, plan.Print)
}

func (a *app) runMove(ctx context.Context, f move.Follower, request move.Request) error {
	if a.printer != nil {
		f.Document = func(p move.Progress) error { return a.show(p, nil) }
	}
	return interruptibly(ctx, func(ctx context.Context) (err error) {
		var last move.Progress
		if request.UnderWay != nil {
			last, err = f.Join(ctx, request.UnderWay)
		} else {
			last, err = f.Start(ctx, f.Cluster.Namespace, request.Spec)
		}
		if last.Phase == moveapi.Failed || last.Failure != nil {
			a.exit = Found
		}
		return err
	})
}
