package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/move"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/retire"
)

func (a *app) node() *cobra.Command {
	return group("node", "Empty a node for good", `
  kubectl nodekit node retire worker-1 --dry-run
  kubectl nodekit node retire worker-1`, a.retire())
}

func (a *app) retire() *cobra.Command {
	var shared moveFlags
	var undo bool
	command := a.leaf(&cobra.Command{
		Use: "retire NODE", Short: "Move a node's volumes away, drain it, and wait until its disks are clean", ValidArgsFunction: a.names(allNames[corev1.Node], single),
		Long: `Move a node's volumes away, drain it, and wait until its disks are clean.

The command changes nothing unless every claim fits on another node. It then stops
the node from offering volumes, moves the claims one at a time, cordons and drains
the node, and waits for the old volumes to be cleaned.

It exits with 0 once the node may be switched off, and with 3 if something does
not fit or data remains. If the command is interrupted, run it again.`,
		Example: `
  # See where each claim would go, and what is in the way.
  kubectl nodekit node retire worker-1 --dry-run

  # Retire the node.
  kubectl nodekit node retire worker-1

  # Put the node back in service. Claims that have moved stay where they are.
  kubectl nodekit node retire worker-1 --undo`,
		Args: cobra.MatchAll(exactly(1, "one node"), func(command *cobra.Command, _ []string) error {
			if undo && command.Flags().Changed("keep-source-for") {
				return errors.New("--undo moves nothing, so it takes no --keep-source-for")
			}
			return shared.check()
		}),
	}, func(ctx context.Context, c *cluster.Cluster, args []string) error {
		// A person sees the steps even when the document goes to a program.
		person := a.Out
		if a.printer != nil {
			person = a.Err
		}
		run := &retire.Run{Node: nodeType.name(args[0]), KeepSourceFor: shared.keep, Follower: move.Follower{Cluster: c, Out: person, Err: person, StartTimeout: shared.startTimeout}}
		var r retire.Retirement
		var err error
		switch dry := shared.dry != noDryRun; {
		case undo:
			r, err = run.Undo(ctx, dry)
		case dry:
			r, err = run.Plan(ctx)
		default:
			err = interruptibly(ctx, func(ctx context.Context) (err error) { r, err = run.Retire(ctx); return err })
		}
		if err != nil {
			return err
		}
		if shared.dry != noDryRun {
			defer a.note(dryRunOutcome)
		}
		a.setExit(r.Verdict)
		return a.show(r, r.Print)
	})
	command.Flags().BoolVar(&undo, "undo", false, "Have the node offer volumes again, and remove this command's cordon")
	shared.addTo(command, 10*time.Minute)
	return command
}
