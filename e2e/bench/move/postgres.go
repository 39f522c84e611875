package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"nodekit.dev/nodekit/e2e/bench/internal/bench"
	"nodekit.dev/nodekit/internal/timing"
	"nodekit.dev/nodekit/operator/api/mover"
)

const (
	// nobody runs PostgreSQL, which refuses to run as root.
	nobody = 65534
	// mibPerScale is what each unit of pgbench's scale adds to its tables.
	mibPerScale = 15
	// liveCopies is how many passes run under load. The last is short, and so leaves little for Finish.
	liveCopies = 3
)

// postgres is a copy of Debian's PostgreSQL that its user can reach, which it can't in root's cache.
type postgres struct {
	*trial
	bin, home string
}

func (t *trial) installPostgres() (postgres, error) {
	// Debian has the programs in usr/lib/postgresql/VERSION/bin, and they find their other files relative to that. An earlier initdb on PATH may be another build's.
	path := filepath.SplitList(os.Getenv("PATH"))
	i := slices.IndexFunc(path, func(dir string) bool { return strings.Contains(dir, "/usr/lib/postgresql/") })
	if i < 0 {
		return postgres{}, errors.New("PATH has no directory of Debian's PostgreSQL; tools/bench adds one")
	}
	version, usr := filepath.Base(filepath.Dir(path[i])), filepath.Join(path[i], "../../../..")
	p := postgres{t, filepath.Join(t.dir, "lib/postgresql", version, "bin"), filepath.Join(t.dir, "home")}
	install := exec.CommandContext(t.ctx, "cp", "-a", "--parents", "lib/postgresql/"+version, "share/postgresql/"+version, t.dir)
	install.Dir = usr
	return p, errors.Join(execute(install), os.Mkdir(p.home, 0o700), os.Chown(p.home, nobody, nobody))
}

func (p postgres) program(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, name), args...)
	cmd.Dir, cmd.Env = p.home, []string{"PGHOST=" + p.home, "PGDATABASE=postgres", "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return cmd
}

// serve keeps a database running while the work lasts.
func (p postgres) serve(data string, work func() error) error {
	// The query compiler's libraries are not installed.
	settings := "-c listen_addresses= -c jit=off -c unix_socket_directories=" + p.home
	if err := execute(p.program("pg_ctl", "start", "-D", data, "-l", p.home+"/log", "-o", settings)); err != nil {
		return err
	}
	return errors.Join(work(), execute(p.program("pg_ctl", "stop", "-D", data, "-m", "fast", "-t", "600")))
}

var sumLine = regexp.MustCompile(`state = "([^"]*)"`)

// state sums up every transaction in a stopped database.
func (p postgres) state(data string) (string, error) {
	cmd := p.program("postgres", "--single", "-D", data, "-c", "jit=off", "postgres")
	cmd.Stdin = bytes.NewBufferString("select count(*) || ' ' || sum(delta) || ' ' || (select sum(abalance) from pgbench_accounts) as state from pgbench_history\n")
	output, err := cmd.CombinedOutput()
	if match := sumLine.FindSubmatch(output); err == nil && match != nil {
		return string(match[1]), nil
	}
	return "", errors.Join(fmt.Errorf("reading %s: %s", data, output), err)
}

// underLoad fills a database, and copies it while pgbench runs.
func (p postgres) underLoad(e *ends) error {
	if err := execute(p.program("pgbench", "--initialize", "--quiet", fmt.Sprint("--scale=", max(p.databaseMiB/mibPerScale, 1)))); err != nil {
		return err
	}
	ended := make(chan error, 1)
	load, err := bench.Start(p.program("pgbench", "--client=4", "--time=86400"), func(err error) { ended <- err })
	if err != nil {
		return err
	}
	defer load.Stop()
	err = timing.Sleep(p.ctx, p.load)
	for i := 0; i < liveCopies && err == nil; i++ {
		_, _, err = e.pass(mover.Copy)
	}
	if len(ended) > 0 {
		return fmt.Errorf("pgbench: %w: %s", <-ended, load.LogEnd())
	}
	return err
}

// pause times Finish, which is all that the mover adds to the pod's own stop and start.
func (t *trial) pause() error {
	p, err := t.installPostgres()
	if err != nil {
		return err
	}
	// The log grows to about 1 GiB.
	room := tree{largeBytes: t.databaseMiB*mib + min(4*t.databaseMiB, 2048)*mib}
	source, sourceErr := t.roomFor(room)
	target, targetErr := t.roomFor(room)
	if err := errors.Join(sourceErr, targetErr); err != nil {
		return err
	}
	e, err := t.startEnds(source.device, target.dir)
	if err := errors.Join(err, os.Chown(source.dir, nobody, nobody), execute(p.program("initdb", "--no-sync", source.dir+"/data"))); err != nil {
		return err
	}
	if err := p.serve(source.dir+"/data", func() error { return p.underLoad(e) }); err != nil {
		return err
	}
	before, beforeErr := carried()
	pause, sent, err := e.pass(mover.Finish)
	after, afterErr := carried()
	if err := errors.Join(err, beforeErr, afterErr); err != nil {
		return err
	}

	// Like Finish, the stop-and-copy finds the source in the cache, where the database left it.
	var stopAndCopy float64
	other, err := t.roomFor(room)
	if err != nil {
		return err
	}
	if err := errors.Join(t.timeRsync(source, &stopAndCopy)(other.dir), source.chill()); err != nil {
		return err
	}
	oneRead, readErr := seconds(source.readAll)
	want, sourceErr := p.state(source.dir + "/data")
	got, targetErr := p.state(target.dir + "/data")
	if err := errors.Join(readErr, sourceErr, targetErr); err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("the transactions add up to %s on the source, and to %s on the target", want, got)
	}
	name := fmt.Sprintf("The pause for a PostgreSQL of %d MiB", t.databaseMiB)
	t.report(
		t.figure(name, "stop and rsync", stopAndCopy, "s"), t.figure(name, "one read from the disk", oneRead, "s"),
		t.figure(name, "mover's Finish", pause, "s").AtMost(min(stopAndCopy/5, oneRead)),
		t.figure("Sent during the pause", "mover", float64(sent)/mib, "MiB"), t.figure("Sent during the pause", "on the link", (after-before)/mib, "MiB"),
	)
	return nil
}
