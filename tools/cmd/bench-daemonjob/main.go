// Command bench-daemonjob times a DaemonJob on simulated nodes. Run it with `tools/bench daemonjob`.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"nodekit.dev/nodekit/e2e/sim/sealed"
	"nodekit.dev/nodekit/tools/internal/daemonjobbench"
	"nodekit.dev/nodekit/tools/internal/figure"
)

func main() {
	var s daemonjobbench.Settings
	pflag.StringVar(&s.Controller, "controller", "", "path of the controller to time (tools/bench gives nodekit's)")
	pflag.IntSliceVar(&s.Nodes, "nodes", []int{100, 1000, 5000}, "the sizes of cluster")
	pflag.IntSliceVar(&s.Floors, "floors", []int{1, 2}, "for each floor to time, how often it writes a result: 1, or 2 as the controller does")
	pflag.StringVar((*string)(&s.Figures), "json", "", figure.Usage)
	pflag.Parse()

	log.SetLogger(klog.Background())
	os.Exit(sealed.Run(func() int {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		if err := daemonjobbench.Run(ctx, s, os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return 0
	}))
}
