package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	nodecfg "nodekit.dev/nodekit/nodecfg/api/v1alpha1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/reboot"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

func (a *app) reboot() *cobra.Command {
	var spec nodecfg.MaintenanceSpec
	var noWait bool
	var dry dryRun
	var startTimeout time.Duration
	command := a.leaf(&cobra.Command{
		Use: "reboot NODE... | -l SELECTOR", Short: "Drain and reboot nodes in turn, and show the progress",
		Long: `Drain and reboot nodes in turn, and show each step. The command needs nodecfg.

The command creates a Maintenance, which goes on if you press Ctrl-C. A finished
Maintenance stays until you delete it. The command exits with 0 once the nodes
and their workloads are back, and with 3 if the Maintenance halts.`,
		ValidArgsFunction: a.names(allNames[corev1.Node], many),
		Example: `
  # Reboot one node.
  kubectl nodekit reboot worker-1

  # See in which order a pool would reboot, and what is in the way.
  kubectl nodekit reboot -l pool=db --dry-run

  # Print the Maintenance without creating it.
  kubectl nodekit reboot -l pool=db --dry-run=client -o yaml

  # Reboot a tenth of a pool at a time, and return at once.
  kubectl nodekit reboot -l pool=web --max-unavailable 10% --no-wait`,
		Args: func(_ *cobra.Command, names []string) error {
			if (len(names) > 0) == (spec.NodeSelector != nil) || slices.Contains(names, "") {
				return errors.New("either name nodes or give -l")
			}
			if noWait && dry != noDryRun {
				return errors.New("pass --dry-run or --no-wait, not both")
			}
			if startTimeout <= 0 {
				return errors.New("--start-timeout must be more than 0")
			}
			return nil
		},
	}, func(ctx context.Context, c *cluster.Cluster, names []string) error {
		spec.NodeNames = slices.Compact(slices.Sorted(slices.Values(nodeType.names(names))))
		spec.DryRun = dry == serverDryRun
		if err := reboot.Check(ctx, c, spec); err != nil {
			return err
		}
		if dry == clientDryRun {
			return a.show(reboot.Manifest(spec), func(s screen.Screen, _ bool) {
				s.Say(screen.Plain, "A Maintenance would be created, which -o yaml shows. "+dryRunOutcome)
			})
		}
		return a.runReboot(ctx, c, spec, startTimeout, noWait)
	})
	flags := command.Flags()
	flags.FuncP("selector", "l", "Reboot the nodes that this label `selector` matches", func(value string) (err error) {
		// Keeping only the last, as other flags do, could reboot more nodes than were meant.
		if spec.NodeSelector != nil {
			return errors.New("give one selector, with commas between its parts")
		}
		spec.NodeSelector, err = reboot.ParseSelector(value)
		return err
	})
	flags.Func("max-unavailable", "Let this `count` or percentage of the nodes be out of service at once (default 1)", func(value string) (err error) {
		spec.MaxUnavailable, err = reboot.ParseLimit(value)
		return err
	})
	dry.addTo(command, serverDryRun, "Reboot nothing. The `mode` server asks the controller for the order, with a Maintenance that is deleted again. The mode client creates nothing")
	flags.BoolVar(&noWait, "no-wait", false, "Return once the controller has accepted the Maintenance")
	flags.DurationVar(&startTimeout, "start-timeout", 30*time.Second, "Delete the Maintenance if no controller has answered after this long")
	return command
}

func (a *app) runReboot(ctx context.Context, c *cluster.Cluster, spec nodecfg.MaintenanceSpec, startTimeout time.Duration, noWait bool) error {
	ctx, stop := untilInterrupt(ctx)
	defer stop()
	m, err := reboot.Create(ctx, c, spec)
	if err != nil {
		return err
	}
	printer := reboot.Printer{Screen: a.Out, Wide: a.wide()}
	print := printer.Show
	if spec.DryRun {
		print = func(p reboot.Progress) { reboot.PrintOrder(a.Out, p) }
	} else {
		a.Err.Say(screen.Plain, "Created Maintenance "+m.Name+".")
	}
	last, err := reboot.Follow(ctx, c, m, startTimeout, noWait || spec.DryRun, func(p reboot.Progress) error {
		return a.show(p, func(screen.Screen, bool) { print(p) })
	})
	if last.Outcome == cluster.Failed {
		a.exit = Found
	}
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	switch {
	// Left there, it would reboot the nodes whenever a controller came, with nobody expecting that.
	case errors.Is(err, reboot.ErrNoAnswer):
		return fmt.Errorf("%w in %s. Run `kubectl nodekit doctor`. As for the reboot, %w", err, startTimeout, cmp.Or(reboot.Delete(ctx, c, m), errors.New("it is called off")))
	case spec.DryRun:
		return errors.Join(err, reboot.Delete(ctx, c, m))
	case last.Outcome != cluster.Complete && last.Outcome != cluster.Failed && !errors.Is(err, reboot.ErrDeleted):
		reboot.PrintGoesOn(a.Err, m.Name)
	}
	return err
}
