package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/operator/api/mover"
)

// shape sets the speed of the sealed namespace's loopback, and names the link. Both directions share the rate.
func shape(ctx context.Context, mbits int) (string, error) {
	name, queue := "unshaped", []string{"pfifo"}
	if mbits > 0 {
		name, queue = fmt.Sprint(mbits, " Mbit/s"), []string{"tbf", "rate", fmt.Sprint(mbits, "mbit"), "burst", "1mb", "latency", "50ms"}
	}
	return name, execute(exec.CommandContext(ctx, "tc", append([]string{"qdisc", "replace", "dev", "lo", "root"}, queue...)...))
}

// carried returns how many bytes the link has carried so far, in both directions.
func carried() (float64, error) {
	self, err := procfs.Self()
	if err != nil {
		return 0, err
	}
	devices, err := self.NetDev()
	return float64(devices["lo"].TxBytes), err
}

// pipeHost, as this program's first argument, makes it stand in for ssh.
const pipeHost = "through-tls"

// pipe runs a command whose standard input and output are this program's, by way of a TLS connection over the link.
func pipe(command []string) error {
	near, far, err := connect()
	if err != nil {
		return err
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = far, os.Stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	// Small pipes would slow the baselines down.
	for _, end := range []any{os.Stdin, input} {
		if file, isFile := end.(*os.File); isFile {
			_, _ = unix.FcntlInt(file.Fd(), unix.F_SETPIPE_SZ, mib)
		}
	}
	// The command's status tells whether its input was whole.
	go func() { _ = relay(near, os.Stdin, near.CloseWrite) }()
	go func() { _ = relay(input, far, input.Close) }()
	var group errgroup.Group
	group.Go(func() error { return errors.Join(cmd.Run(), far.CloseWrite()) })
	group.Go(func() error { return relay(os.Stdout, near, os.Stdout.Close) })
	return group.Wait()
}

func relay(to io.Writer, from io.Reader, finish func() error) error {
	// The wrappers hide the methods through which a file would copy with a small buffer of its own.
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, mib))
	return errors.Join(err, finish())
}

func connect() (near, far *tls.Conn, err error) {
	identity, err := mover.NewIdentity()
	if err != nil {
		return nil, nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return nil, nil, err
	}
	accepted, err := listener.Accept()
	// This process holds both ends, so there is nobody to authenticate.
	config := &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{identity.Certificate}, InsecureSkipVerify: true}
	return tls.Client(dialled, config), tls.Server(accepted, config), err
}

// rsync copies a tree and then flushes it, as the mover does.
func (t *trial) rsync(from, to string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return errors.Join(t.command("rsync", "-aHAXS", "--numeric-ids", "--rsh="+self, from+"/", pipeHost+":"+to), t.command("sync", "--file-system", to))
}

func (t *trial) dd(from, to string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	const script = `dd if="$1" bs=1M iflag=direct | "$3" "$4" dd of="$2" bs=1M iflag=fullblock oflag=direct conv=fsync`
	return t.command("bash", "-o", "pipefail", "-c", script, "dd", from, to, self, pipeHost)
}
