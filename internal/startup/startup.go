// Package startup holds what every nodekit program does before its own work.
package startup

import (
	"context"
	"flag"
	"fmt"
	"os"

	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"nodekit.dev/nodekit/internal/version"
)

// Logging adds klog's flags, -v among them, and sends controller-runtime's logs to klog.
func Logging(flags *flag.FlagSet) {
	klog.InitFlags(flags)
	log.SetLogger(klog.Background())
}

// VersionFlag adds --version, which prints the program's version and exits.
func VersionFlag(flags *flag.FlagSet, program string) {
	flags.BoolFunc("version", "print the version and exit", func(string) error {
		fmt.Println(program, version.String())
		os.Exit(0)
		return nil
	})
}

// Usage puts an introduction before the flags in --help.
func Usage(flags *flag.FlagSet, introduction string) {
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), introduction, "\nFlags:\n")
		flags.PrintDefaults()
	}
}

// Context ends at the first SIGTERM or SIGINT. A second signal ends the program.
func Context() context.Context {
	return signals.SetupSignalHandler()
}
