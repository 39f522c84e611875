// Command bench-storage times a local volume provisioner on kind. Run it with `tools/bench storage`.
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"nodekit.dev/nodekit/tools/internal/figure"
	"nodekit.dev/nodekit/tools/internal/storagebench"
)

func main() {
	var s storagebench.Settings
	flag.StringVar(&s.Subject, "subject", "", "what to time: "+strings.Join(storagebench.Subjects, ", ")+", or a manifest's absolute path (default: each of the named ones)")
	flag.StringVar(&s.Image, "image", "", "absolute path of an OCI archive to run in place of nodekit's diskmaker")
	flag.StringVar(&s.Cases, "cases", strings.Join(storagebench.Cases(), ","), "the cases to run")
	flag.BoolVar(&s.Policies, "policies", true, "install the chart's admission policies, for set and volume")
	flag.StringVar((*string)(&s.Figures), "json", "", figure.Usage)
	flag.Parse()
	if s.Subject != "" {
		os.Exit(storagebench.Run(s))
	}
	// Each subject gets a process, and so a cluster, of its own.
	for _, subject := range storagebench.Subjects {
		cmd := exec.Command(os.Args[0], append([]string{"-subject=" + subject}, os.Args[1:]...)...) // Itself; Ctrl-C must let it clean up.
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			fmt.Fprintf(os.Stderr, "Timing %s failed: %v\n", subject, err)
			os.Exit(1)
		}
	}
}
