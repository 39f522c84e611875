package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/decision"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/held"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

// decide has a command show what is at stake, ask, and record a decision. sample is the command line for its examples.
func (a *app) decide(command *cobra.Command, sample string, propose func(context.Context, *cluster.Cluster, []string) (held.Proposal, error)) *cobra.Command {
	var yes bool
	var dry dryRun
	var hold string
	command.Example = fmt.Sprintf(`
  # See what is at stake, and answer a question to go ahead.
  kubectl nodekit %[1]s

  # In a script, take the code after "Hold" from a dry run. With that code,
  # the command acts only if the disk's state is still the same.
  kubectl nodekit %[1]s --dry-run=client
  kubectl nodekit %[1]s --hold 5d41402a --yes`, sample)
	command.Flags().BoolVar(&yes, "yes", false, "Go ahead without asking")
	dry.addTo(command, clientDryRun, dryRunUsage)
	command.Flags().StringVar(&hold, "hold", "", "Refuse unless the disk's state still has this `code`, which a dry run prints")
	return a.leaf(command, func(ctx context.Context, c *cluster.Cluster, args []string) error {
		p, err := propose(ctx, c, args)
		if err != nil {
			return err
		}
		// An empty --hold, as from an unset variable, matches nothing.
		if command.Flags().Changed("hold") && hold != p.Disk.Hold {
			return held.ErrChanged
		}
		// A person sees the stakes even when the document goes to a program.
		person := a.Out
		if a.printer != nil {
			person = a.Err
		}
		p.Print(person)
		outcome := dryRunOutcome
		if dry == noDryRun {
			answer, what := p.Subject()
			if err := a.confirm(answer, what, yes); err != nil {
				return err
			}
			if err := p.Record(ctx, c, func() (held.Proposal, error) { return propose(ctx, c, args) }); err != nil {
				return err
			}
			outcome = fmt.Sprintf("Recorded. The agent on %s does the rest; `%s` shows it.", p.Disk.Node, phrase.Nodekit("disks", p.Disk.Node))
		}
		return a.show(p, func(s screen.Screen, _ bool) { s.Say(screen.Plain, outcome) })
	})
}

func (a *app) confirm(answer, what string, yes bool) error {
	switch {
	case yes:
		return nil
	case !a.Interactive:
		return errors.New("nothing was done, because there is no terminal to ask on. Pass --yes to go ahead unasked")
	case a.Ask("To go ahead, type "+what+":") != answer:
		return errors.New("that is not " + what + ", so nothing was done")
	}
	return nil
}

func (a *app) volume() *cobra.Command {
	return group("volume", "Move or restore a claim's volume, or decide what becomes of a held one", `
  kubectl nodekit volume move data-db-0 -n shop
  kubectl nodekit disks --held
  kubectl nodekit volume wipe local-pv-8f3a21c4`,
		a.decideVolume(decision.Wipe, "Destroy a held volume's data, and offer its disk again"),
		a.decideVolume(decision.Share, "Offer a held volume, with its data, to any claim"),
		a.decideVolume(decision.Forget, "Drop a held volume, and leave its data on the disk"),
		a.trustVolume(), a.restore(), a.move())
}

func (a *app) decideVolume(word decision.Word, short string) *cobra.Command {
	command := &cobra.Command{Use: string(word) + " VOLUME", Short: short, Args: exactly(1, "one volume"), ValidArgsFunction: a.names(volumeNames(true), single)}
	return a.decide(command, "volume "+string(word)+" local-pv-8f3a21c4", func(ctx context.Context, c *cluster.Cluster, args []string) (held.Proposal, error) {
		return held.ProposeVolume(ctx, c, volumeType.name(args[0]), word)
	})
}

func (a *app) trustVolume() *cobra.Command {
	command := &cobra.Command{
		Use: "trust VOLUME", Short: "Confirm that a disk or PV in doubt belongs to the volume",
		Long: `Confirm that a disk or PV in doubt belongs to the volume.

The agent keeps pods off a volume if it can't tell that the disk is the same
one, or if the PV is older than the data. Check the disk yourself before you
trust it. If several disks could be the volume's, the command lists them, and
you choose one with --hold.`,
		Args: exactly(1, "one volume"), ValidArgsFunction: a.names(volumeNames(true), single),
	}
	return a.decide(command, "volume trust local-pv-8f3a21c4", func(ctx context.Context, c *cluster.Cluster, args []string) (held.Proposal, error) {
		return held.ProposeTrust(ctx, c, volumeType.name(args[0]), command.Flag("hold").Value.String())
	})
}

func (a *app) disk() *cobra.Command {
	return group("disk", "Decide what becomes of a disk that is skipped for the data on it", `
  kubectl nodekit disks --unused -o wide
  kubectl nodekit disk wipe worker-1 /dev/sdb`,
		a.decideDisk(decision.Wipe, "Destroy an unused disk's data, and give the disk to what selects it"),
		a.decideDisk(decision.Share, "Offer an unused disk, with its data, to any claim"))
}

func (a *app) decideDisk(word decision.Word, short string) *cobra.Command {
	command := &cobra.Command{Use: string(word) + " NODE DEVICE", Short: short, Args: exactly(2, "one node and one of its devices"), ValidArgsFunction: a.offeredDisks(word)}
	return a.decide(command, "disk "+string(word)+" worker-1 /dev/sdb", func(ctx context.Context, c *cluster.Cluster, args []string) (held.Proposal, error) {
		return held.ProposeDisk(ctx, c, nodeType.name(args[0]), args[1], word)
	})
}
