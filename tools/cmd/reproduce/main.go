// Reproduce is the program behind tools/reproduce.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"nodekit.dev/nodekit/tools/internal/checkout"
	"nodekit.dev/nodekit/tools/internal/reproduce"
)

func main() {
	target := flag.String("target", "//deploy:release.sha256", "the Bazel `label` of a text file")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: tools/reproduce [-target LABEL] [-- BAZEL_FLAG...]")
		flag.PrintDefaults()
	}
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	text, err := reproduce.Check(ctx, checkout.Checkout{Dir: ".", Log: os.Stderr}, *target, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Printf("%sidentical from both checkouts\n", text)
}
