// Command mover is one end of a local volume's copy to another disk. The operator runs it, and gives it its orders.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"nodekit.dev/nodekit/internal/logging"
	"nodekit.dev/nodekit/internal/version"
	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/mover/end"
	"nodekit.dev/nodekit/operator/internal/mover/tenants"
	"nodekit.dev/nodekit/operator/internal/mover/volume"
)

const usage = `Usage: mover send|receive --controller=FINGERPRINT --path=PATH [FLAGS]

Flags:
`

// This program does without package startup, which would bring in a Kubernetes client.
func main() {
	// Only a volume near the limits on hard links and names comes close to this, and then garbage must not double it.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(104 << 20)
	}
	// The heap is mostly buffers, which cost the collector nothing to look at. By default, garbage would take as much room again.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	err := run(os.Args[1:])
	logging.Flush()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mover:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	var command string
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		command, args = args[0], args[1:]
	}
	config := end.Config{Sender: command == "send", PeerTimeout: 20 * time.Second}
	var source volume.Source
	flags := flag.NewFlagSet("mover", flag.ExitOnError)
	flags.StringVar(&config.Controller, "controller", "", "the fingerprint of the only key that may give orders")
	flags.StringVar(&source.Path, "path", "", "the volume: a block device, a link to one, or a mount point")
	flags.BoolVar(&source.Block, "block", false, "copy a device's bytes, and not a filesystem's files")
	flags.StringVar(&source.FSType, "fs-type", "", "for send, the type of the device's filesystem; without it, the type that is found there")
	flags.StringVar(&source.MountOptions, "mount-options", "", "for send, the PV's mount options, with commas between")
	pv := flags.String("pv", "", "for send in a pod with hostPID, the PV's name; the last pass then waits until no pod on the node uses that PV")
	address := flags.String("listen", fmt.Sprint(":", mover.Port), "the address at which the controller and the other end reach this one")
	showVersion := flags.Bool("version", false, "print the version and exit")
	logging.AddFlags(flags)
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage)
		flags.PrintDefaults()
	}
	_ = flags.Parse(args) // It exits on an error.
	switch {
	case *showVersion:
		fmt.Println("mover", version.String())
		return nil
	case command != "send" && command != "receive":
		return errors.New("the first argument must be send or receive")
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case !regexp.MustCompile(`^[0-9a-f]{64}$`).MatchString(config.Controller):
		return errors.New("--controller must be a fingerprint of 64 hexadecimal digits")
	case source.Path == "":
		return errors.New("--path is missing")
	case config.Sender && *pv != "":
		config.Work = tenants.NewGuard(*pv, tenants.MountsOf(os.Getppid())).Around(source.Send)
	case config.Sender:
		config.Work = source.Send
	case source.FSType != "" || source.MountOptions != "" || *pv != "":
		return errors.New("--fs-type, --mount-options and --pv are only for send")
	default:
		config.Work = volume.Target{Path: source.Path, Block: source.Block}.Receive
	}
	return serve(config, *address)
}

func serve(config end.Config, address string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	e, err := end.New(config)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Print(e.Announcement())
	fmt.Println("mover address:", listener.Addr())
	return e.Serve(ctx, listener)
}
