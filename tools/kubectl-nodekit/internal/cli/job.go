package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	jobs "nodekit.dev/nodekit/daemonjob/api/v1"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/job"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/output"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/screen"
)

func (a *app) job() *cobra.Command {
	return group("job", "Watch a DaemonJob, read its output, or run it again", `
  kubectl nodekit job watch tune
  kubectl nodekit job logs tune --failed
  kubectl nodekit job retry tune --watch`, a.jobWatch(), a.jobLogs(), a.jobRetry())
}

func (a *app) jobCommand(command *cobra.Command, act func(context.Context, *cluster.Cluster, *jobs.DaemonJob) error) *cobra.Command {
	command.Args, command.ValidArgsFunction = exactly(1, "one DaemonJob"), a.names(jobNames, single)
	return a.leaf(command, func(ctx context.Context, c *cluster.Cluster, args []string) error {
		found, err := job.Find(ctx, c, jobName(args[0]))
		if err != nil {
			return err
		}
		return act(ctx, c, found)
	})
}

func (a *app) jobWatch() *cobra.Command {
	var timeout time.Duration
	command := a.jobCommand(&cobra.Command{
		Use: "watch NAME", Short: "Show a job's progress until it ends",
		Example: `
  # Show a bar, in which # has succeeded, x has failed, and > is at work.
  kubectl nodekit job watch tune

  # Exit with 0 if the job completes, 3 if it fails, and 1 if time runs out.
  kubectl nodekit job watch tune --timeout 10m`,
	}, func(ctx context.Context, c *cluster.Cluster, found *jobs.DaemonJob) error {
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		err := a.follow(ctx, c, found)
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return fmt.Errorf("the job has not ended after %s. It goes on", timeout)
		}
		return err
	})
	command.Flags().DurationVar(&timeout, "timeout", 0, "Stop watching after this long, such as 10m")
	return command
}

func (a *app) follow(ctx context.Context, c *cluster.Cluster, found *jobs.DaemonJob) error {
	printer := job.ProgressPrinter{Screen: a.Out, Wide: a.wide(), Argument: cluster.JobArgument(c.JobKinds, found.Name, found.GroupVersionKind().Group)}
	last, err := job.Follow(ctx, c, found, func(p job.Progress) error {
		return a.show(p, func(screen.Screen, bool) { printer.Show(p) })
	})
	if a.printer == nil {
		printer.Close(last)
	}
	if last.Outcome == cluster.Failed {
		a.exit = Found
	}
	return err
}

func (a *app) jobLogs() *cobra.Command {
	var nodes []string
	var failed, follow bool
	var by output.SortBy
	var mostRequests int
	command := a.jobCommand(&cobra.Command{
		Use: "logs NAME", Short: "Show the end of each node's output, or follow the output",
		Long: `Show the end of each node's output, which is kept after the node's pod has gone.

With --follow, print the pods' logs as they are written, until the job ends.
Each line starts with the name of its node. For a node that has already
finished, the kept output is printed.`,
		PreRunE: func(*cobra.Command, []string) error {
			switch {
			case follow && a.format != "" && !a.wide():
				return errors.New("--follow prints plain text, so it takes no -o " + a.format)
			case mostRequests < 1:
				return errors.New("--max-log-requests must be at least 1")
			}
			return nil
		},
		Example: `
  # Show the output of every node.
  kubectl nodekit job logs tune

  # Follow the output until the job ends.
  kubectl nodekit job logs tune -f

  # Show the nodes that failed, and how to get their whole logs.
  kubectl nodekit job logs tune --failed -o wide`,
	}, func(ctx context.Context, c *cluster.Cluster, found *jobs.DaemonJob) error {
		if follow {
			return job.StreamLogs(ctx, c, found, nodeType.names(nodes), mostRequests, a.Console)
		}
		logs, err := job.ReadLogs(ctx, c, found, nodeType.names(nodes), failed)
		if err != nil {
			return err
		}
		if err := output.Sort(logs.Nodes, by); err != nil {
			return err
		}
		return a.show(logs, func(s screen.Screen, wide bool) {
			logs.Print(s, time.Now(), wide)
			switch {
			case len(logs.Nodes) > 0:
			case failed:
				a.note("No node has failed.")
			default:
				a.note("The job has no results. " + job.ProgressOf(found).Message)
			}
		})
	})
	a.nodeFlag(command, &nodes, "Show only the nodes that have these `names`")
	command.Flags().BoolVar(&failed, "failed", false, "Show only the nodes that failed")
	command.Flags().BoolVarP(&follow, "follow", "f", false, "Print the pods' logs as they are written, until the job ends")
	command.Flags().IntVar(&mostRequests, "max-log-requests", 50, "With --follow, read at most this many logs at once. The others wait their turn")
	addSortBy(command, &by, ".finishedAt")
	command.MarkFlagsMutuallyExclusive("follow", "failed")
	command.MarkFlagsMutuallyExclusive("follow", "sort-by")
	return command
}

func (a *app) jobRetry() *cobra.Command {
	var nodes []string
	var all, watch bool
	var dry dryRun
	command := a.jobCommand(&cobra.Command{
		Use: "retry NAME", Short: "Run a job again, by default on the nodes that failed",
		Example: `
  # Run the job on the nodes that failed, and those that a halt left waiting.
  kubectl nodekit job retry tune --watch

  # Run the job on two nodes, whether or not they failed.
  kubectl nodekit job retry tune --node worker-1,worker-2`,
	}, func(ctx context.Context, c *cluster.Cluster, found *jobs.DaemonJob) error {
		retry, err := job.Request(ctx, c, found, all, nodeType.names(nodes), dry != noDryRun)
		if err != nil {
			return err
		}
		if err := a.show(retry, func(s screen.Screen, _ bool) { retry.Print(s, found.Spec.Paused) }); err != nil || !watch || retry.DryRun {
			return err
		}
		return a.follow(ctx, c, found)
	})
	a.nodeFlag(command, &nodes, "Run on the nodes that have these `names`")
	command.Flags().BoolVar(&all, "all", false, "Run on every node")
	command.Flags().BoolVarP(&watch, "watch", "w", false, "Then show the job's progress until it ends")
	dry.addTo(command, clientDryRun, dryRunUsage)
	command.MarkFlagsMutuallyExclusive("all", "node")
	return command
}
