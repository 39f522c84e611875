// Command tenant is the workload of the end-to-end tests. VOLUME is a directory or a block device.
//
//	tenant write VOLUME OWNER   write the owner's markers
//	tenant read VOLUME          count every owner's markers
//	tenant churn VOLUME OWNER   write, then keep writing and verifying until SIGTERM
//	tenant count VOLUME OWNER   write or verify, then count its own writes until SIGTERM
//	tenant move-in VOLUME OWNER report what is there, then write
//	tenant stay VOLUME OWNER    keep the volume for a moment, then verify and report
//	tenant burn-in PATTERN      test the blank disks whose paths match, and leave them blank
//	tenant devices              list the block devices in /dev
//	tenant replica DIR TIME     answer on port 8080 as a replica that needs this long to catch up
//	tenant serve                serve /metrics on port 8080 until SIGTERM
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"nodekit.dev/nodekit/internal/timing"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		slog.Error("The tenant failed", "error", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 3 && args[0] == "count":
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		return count(ctx, volumeAt(args[1]), args[2])
	case len(args) == 3 && args[0] == "write":
		return volumeAt(args[1]).write(args[2])
	case len(args) == 2 && args[0] == "read":
		tally, err := volumeAt(args[1]).scan()
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(tally)
	case len(args) == 3 && args[0] == "churn":
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		return churn(ctx, volumeAt(args[1]), args[2])
	case len(args) == 3 && args[0] == "move-in":
		return moveIn(volumeAt(args[1]), args[2])
	case len(args) == 3 && args[0] == "stay":
		return stay(volumeAt(args[1]), args[2])
	case len(args) == 2 && args[0] == "burn-in":
		return burnIn(args[1])
	case len(args) == 1 && args[0] == "devices":
		return filepath.WalkDir("/dev", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type() == fs.ModeDevice {
				fmt.Println(path)
			}
			return err
		})
	case len(args) == 3 && args[0] == "replica":
		return replica(args[1], args[2])
	case len(args) == 1 && args[0] == "serve":
		return http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, "tenant_up{pod=%q} 1\n", os.Getenv("HOSTNAME"))
		}))
	}
	return errors.New("usage: tenant write|read|churn|count|move-in|stay|burn-in|devices|replica|serve [VOLUME [OWNER]]")
}

// churn writes the markers only once, so that nothing it does later can hide their loss.
func churn(ctx context.Context, v volume, owner string) error {
	if err := v.write(owner); err != nil {
		return err
	}
	fmt.Println("writing")
	for round, last := 1, false; !last; round++ {
		last = timing.Sleep(ctx, 100*time.Millisecond) != nil
		if err := v.writeScratch(fmt.Appendf(nil, "round %d", round)); err != nil {
			return fmt.Errorf("round %d: %w", round, err)
		}
		if err := v.verify(owner); err != nil {
			return fmt.Errorf("round %d: %w", round, err)
		}
	}
	fmt.Println("verified")
	return nil
}
