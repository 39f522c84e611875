package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/mover/movertest"
)

const asProgram = "NODEKIT_TEST_AS_MOVER"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// start runs the program with the given capabilities and mounts of its own, as a container runtime would, and checks that SIGTERM ends it well.
func start(t *testing.T, capabilities string, args ...string) mover.Endpoint {
	self, err := os.Executable()
	movertest.Must(t, err)
	cmd := exec.Command("setpriv", append([]string{"--inh-caps=-all", "--bounding-set=" + capabilities, "--pdeathsig=KILL", self}, append(args, "--listen=127.0.0.1:0")...)...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	movertest.Must(t, errors.Join(err, cmd.Start()))
	t.Cleanup(func() { movertest.Must(t, errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait())) })
	log := bufio.NewReader(stdout)
	first, _ := log.ReadBytes('\n')
	var end mover.Endpoint
	end.Fingerprint, _ = mover.ParseFingerprint(first)
	_, err = fmt.Fscanf(log, "mover address: %s\n", &end.Address)
	movertest.Must(t, err)
	return end
}

func TestAMoveWithTheReceiversFewCapabilities(t *testing.T) {
	disk, target := movertest.Formatted(t, "ext4"), movertest.Filesystem(t, "xfs")
	source := movertest.Mount(t, disk.Path, "ext4", 0, "")
	file := source + "/private/program"
	movertest.Must(t, errors.Join(
		os.Mkdir(source+"/private", 0), os.WriteFile(file, movertest.Noise(1, 3*movertest.MiB), 0), os.Link(file, source+"/second"),
		os.Chown(source, 3, 4), os.Chown(source+"/private", 5, 6), os.Chown(file, 7, 8), unix.Chmod(file, 0o6510),
		unix.Setxattr(file, "user.a", nil, 0),
		os.Symlink("nowhere", source+"/link"), unix.Lsetxattr(source+"/link", "trusted.a", []byte("b"), 0),
		unix.Mknod(source+"/device", unix.S_IFCHR, int(unix.Mkdev(42, 1))),
	))
	controller, err := mover.NewIdentity()
	movertest.Must(t, err)
	obey := "--controller=" + controller.Fingerprint()
	sender := start(t, "-net_raw", "send", obey, "--pv=unused", "--path="+disk.Path, "--fs-type=", "--mount-options=")
	receiver := start(t, "-all,+chown,+dac_override,+fowner,+fsetid,+mknod,+setfcap,+sys_admin", "receive", obey, "--path="+target)

	for _, task := range []mover.Task{mover.Check, mover.Copy, mover.Finish} {
		movertest.Patch(t, source+"/second", 5, []byte(task))
		// The write has dropped the file's capabilities.
		movertest.Must(t, unix.Setxattr(file, "security.capability", append([]byte{1, 0, 0, 2, 1}, make([]byte, 15)...), 0))
		for done := false; !done; {
			done = true
			for to, peer := range map[mover.Endpoint]mover.Endpoint{sender: receiver, receiver: sender} {
				report, err := controller.Send(t.Context(), to, mover.Order{ID: "move", Task: task, Peer: peer})
				if err != nil || report.Failure != nil {
					t.Fatalf("%s: %v, %v", task, err, report.Failure)
				}
				done = done && report.Done
			}
		}
	}
	movertest.SameTrees(t, source, target)
}

func TestTheSenderSeesItsParentsMounts(t *testing.T) {
	controller, err := mover.NewIdentity()
	movertest.Must(t, err)
	obey, source, kubelet := "--controller="+controller.Fingerprint(), movertest.Tmpfs(t), movertest.Tmpfs(t)
	sender := start(t, "-net_raw", "send", obey, "--pv=used", "--path="+source)
	receiver := start(t, "-net_raw", "receive", obey, "--path="+movertest.Tmpfs(t))
	// This mount comes after the sender's start, so only its parent has it.
	mounted := kubelet + "/pods/1234/volumes/kubernetes.io~local-volume/used"
	movertest.Must(t, errors.Join(os.MkdirAll(mounted, 0o700), unix.Mount(source, mounted, "", unix.MS_BIND, "")))
	var report mover.Report
	for report.Waiting == "" && !report.Done && report.Failure == nil {
		_, err = controller.Send(t.Context(), receiver, mover.Order{ID: "move", Task: mover.Finish, Peer: sender})
		movertest.Must(t, err)
		report, err = controller.Send(t.Context(), sender, mover.Order{ID: "move", Task: mover.Finish, Peer: receiver})
		movertest.Must(t, err)
	}
	if !strings.Contains(report.Waiting, "1234") {
		t.Errorf("the sender says %+v, with the failure %v", report, report.Failure)
	}
}

func TestBadArguments(t *testing.T) {
	obey := "--controller=" + strings.Repeat("0", 64)
	for args, want := range map[string]string{
		obey + " --path=p":                            "send or receive",
		"send --controller=abc --path=p":              "--controller",
		"send " + obey:                                "--path",
		"send " + obey + " --path=p more":             `"more"`,
		"receive " + obey + " --path=p --fs-type=xfs": "only for send",
		"receive " + obey + " --path=p --pv=a":        "only for send",
	} {
		if err := run(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", args, err, want)
		}
	}
}
