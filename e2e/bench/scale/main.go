// Command scale measures what nodekit's programs cost in a small cluster, grows that cluster, and measures
// again. The API server and the programs are real, and the nodes are simulated. Run it with `tools/bench scale`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"nodekit.dev/nodekit/e2e/bench/figure"
	"nodekit.dev/nodekit/e2e/bench/internal/bench"
	"nodekit.dev/nodekit/e2e/sim/nodes"
)

type options struct {
	operator, diskmaker, nodecfg, plugin string

	sizes             []int
	cases             []string
	samples           int
	outage, aftermath time.Duration
	hold              bool
	figures           figure.File
}

func main() {
	o := options{sizes: []int{500, 5000}, cases: caseNames()}
	flag.StringVar(&o.operator, "operator", "", "`path` of the operator (tools/bench gives this and the next three)")
	flag.StringVar(&o.diskmaker, "diskmaker", "", "`path` of the storage agent")
	flag.StringVar(&o.nodecfg, "nodecfg", "", "`path` of nodecfg")
	flag.StringVar(&o.plugin, "plugin", "", "`path` of kubectl-nodekit")
	bench.ListFlag(flag.CommandLine, &o.sizes, "nodes", "the sizes of cluster, from small to large")
	bench.ListFlag(flag.CommandLine, &o.cases, "cases", "the cases to run")
	flag.IntVar(&o.samples, "samples", 3, "how many samples each figure is the median of")
	flag.DurationVar(&o.outage, "outage", time.Minute, "how long the API server is away in the case outage")
	flag.DurationVar(&o.aftermath, "aftermath", 70*time.Second, "how long idle agents are followed after the outage")
	flag.BoolVar(&o.hold, "hold", false, "leave the largest cluster up until interrupted, for profiling")
	bench.ParseFlags(&o.figures)
	bench.RunSealed(func(ctx context.Context) error { return run(ctx, o) })
}

func (o options) check() error {
	if slices.Contains([]string{o.operator, o.diskmaker, o.nodecfg, o.plugin}, "") {
		return errors.New("give the paths -operator, -diskmaker, -nodecfg and -plugin")
	}
	if o.samples < 1 || o.sizes[0] < 5*o.samples {
		return errors.New("give -samples from 1, and at least five times as many -nodes")
	}
	for i := 1; i < len(o.sizes); i++ {
		if o.sizes[i] <= o.sizes[i-1]+departedAt(o.sizes[i-1]) {
			return errors.New("each of -nodes must be more than a fifth above the one before")
		}
	}
	return bench.CheckChoices("case", o.cases, caseNames())
}

// run prints whatever it has measured, even after a failure.
func run(ctx context.Context, o options) error {
	if err := o.check(); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "nodekit-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return bench.WithCluster(ctx, nodes.Options{Namespace: namespace}, func(ctx context.Context, started bench.Cluster) error {
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		c := &cluster{Cluster: started, options: o, dir: dir, fail: fail, began: time.Now()}
		defer c.close()
		r := &report{sizes: o.sizes}
		err := c.measureAll(ctx, r)
		fmt.Print("\n", r.table())
		if err := errors.Join(err, o.figures.Append(r.figures()...)); err != nil || !o.hold {
			return err
		}
		return c.holdOpen(ctx)
	})
}

func (c *cluster) measureAll(ctx context.Context, r *report) error {
	if err := c.install(); err != nil {
		return fmt.Errorf("installing the chart: %w", err)
	}
	if err := c.step(ctx, "the model node", c.makeModel); err != nil {
		return err
	}
	var failures []error
	for _, size := range c.sizes {
		if err := c.step(ctx, fmt.Sprint("growing to ", size, " nodes"), func(ctx context.Context) error { return c.grow(ctx, size) }); err != nil {
			return errors.Join(append(failures, err)...)
		}
		for _, k := range allCases {
			if ctx.Err() != nil || !slices.Contains(c.cases, k.name) || k.largestOnly && size != slices.Max(c.sizes) {
				continue
			}
			// The other cases are still worth having, since a large cluster takes minutes to make.
			failures = append(failures, c.step(ctx, fmt.Sprint(k.name, " at ", size, " nodes"), func(ctx context.Context) error {
				samples, err := k.run(c, ctx)
				if err == nil {
					fmt.Fprintln(os.Stderr, "       ", r.add(k, size, samples))
				}
				return err
			}))
		}
	}
	return errors.Join(append(failures, context.Cause(ctx))...)
}

// step shows progress, and leaves no program running but the operator. An error gains the programs' logs.
func (c *cluster) step(ctx context.Context, what string, do func(context.Context) error) error {
	fmt.Fprintf(os.Stderr, "%5.0f s %s\n", time.Since(c.began).Seconds(), what)
	err := do(ctx)
	if err != nil {
		err = fmt.Errorf("%s: %w", what, err)
		for _, p := range c.running {
			err = fmt.Errorf("%w\nThe log of %s ends:\n%s", err, p.name, p.LogEnd())
		}
	}
	for _, p := range slices.Clone(c.running) {
		if p != c.operatorProgram {
			c.stop(p)
		}
	}
	return err
}

func (c *cluster) holdOpen(ctx context.Context) error {
	c.stop(c.operatorProgram)
	kubeconfig := filepath.Join(c.dir, "admin.kubeconfig")
	if err := nodes.WriteKubeconfig(c.Server.Config, kubeconfig); err != nil {
		return err
	}
	fmt.Printf("\nThe cluster stays up until you interrupt this, with none of nodekit's programs running. To reach it:\n"+
		"  nsenter --net --target=%d env KUBECONFIG=%s COMMAND\n", os.Getpid(), kubeconfig)
	<-ctx.Done()
	return nil
}
