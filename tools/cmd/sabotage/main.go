// Sabotage is the program behind tools/sabotage.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"nodekit.dev/nodekit/tools/internal/checkout"
	"nodekit.dev/nodekit/tools/internal/sabotage"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := sabotage.Run(ctx, checkout.Checkout{Dir: ".", Log: os.Stderr}, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
