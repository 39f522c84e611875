// Command bench-nth times a node termination handler on simulated nodes. Run it with `tools/bench nth`.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"nodekit.dev/nodekit/e2e/sim/sealed"
	"nodekit.dev/nodekit/tools/internal/figure"
	"nodekit.dev/nodekit/tools/internal/nthbench"
)

func main() {
	var s nthbench.Settings
	flag.StringVar(&s.Handler, "handler", "", "absolute path of the handler to time (tools/bench gives nodekit's)")
	cases := flag.String("cases", strings.Join(nthbench.Cases(), ","), "the cases to run")
	subjects := flag.String("subjects", strings.Join(nthbench.Subjects, ","), "what to time: a plain client, and the handler under the old and under full rights")
	flag.Func("env", "a NAME=VALUE setting for the handler; may be repeated", func(setting string) error {
		s.Env = append(s.Env, setting)
		return nil
	})
	flag.DurationVar(&s.Patience, "patience", 5*time.Minute, "how long a subject has for its notices")
	flag.StringVar((*string)(&s.Figures), "json", "", figure.Usage)
	flag.Parse()
	s.Cases, s.Subjects = strings.Split(*cases, ","), strings.Split(*subjects, ",")

	log.SetLogger(klog.Background())
	os.Exit(sealed.Run(func() int {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		if err := nthbench.Run(ctx, s); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return 0
	}))
}
