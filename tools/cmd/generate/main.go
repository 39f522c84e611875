// Generate is the program behind tools/generate.
package main

import (
	"context"
	"fmt"
	"os"

	"nodekit.dev/nodekit/tools/internal/checkout"
	"nodekit.dev/nodekit/tools/internal/generate"
)

func main() {
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, "usage: tools/generate (to check without writing: tools/test generated)")
		os.Exit(2)
	}
	repo := checkout.Checkout{Dir: ".", Log: os.Stderr}
	if err := generate.For(repo).Update(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
