// Package cleaner carries out a planned clean. It first checks that the disk is the recorded one and that nothing uses it.
package cleaner

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/device/stack"
	"nodekit.dev/nodekit/diskmaker/internal/device/wipe"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
)

// underway has the path of each device that this process is cleaning. A command runs without the
// exclusive open, so nothing else keeps the next engine from a device on which a command is stuck.
var underway sync.Map

// Cleaner cleans disks.
type Cleaner struct {
	Host disk.Host
	// Command runs a user's command on a device.
	Command func(ctx context.Context, command []string, device string) error
	// Job has a step's command run in a Job, which makes the same checks, and waits for it.
	Job func(ctx context.Context, step *plan.Step) error
}

// Progress is how far a clean has come.
type Progress struct {
	Done, Total int64
	// Resumable means that Done bytes need not be cleaned again.
	Resumable bool
}

// Clean cleans a step's disk. It calls permit once the disk is locked and verified, just before the first write.
func (c *Cleaner) Clean(ctx context.Context, step *plan.Step, permit func() error, progress func(Progress)) (plan.Outcome, error) {
	if step.Disk.Type != disk.Directory && !step.Cleaner.Job {
		if _, busy := underway.LoadOrStore(step.Disk.Path, true); busy {
			return plan.Outcome{}, fmt.Errorf("%s is %w: an earlier clean has yet to end", step.Disk.Path, disk.ErrInUse)
		}
		defer underway.Delete(step.Disk.Path)
	}
	if err := c.stopStack(step, permit); err != nil {
		return plan.Outcome{}, err
	}
	if step.Cleaner.Job {
		if err := permit(); err != nil {
			return plan.Outcome{}, err
		}
		return c.afterCommand(step, c.Job(ctx, step))
	}
	f, err := c.Host.OpenForCleaning(*step.Disk, step.Identity, step.Name)
	if err != nil {
		return plan.Outcome{}, err
	}
	defer f.Close()
	if err := permit(); err != nil {
		return plan.Outcome{}, err
	}
	how := "emptied"
	switch {
	case step.Disk.Type == disk.Directory:
		err = wipe.Directory(ctx, f)
	case len(step.Cleaner.Command) > 0:
		// Tools such as mkfs want the exclusive open for themselves.
		_ = f.Close()
		// The device file, unlike the link, can't come to mean another disk while the command runs.
		return c.afterCommand(step, c.Command(ctx, step.Cleaner.Command, step.Disk.Path))
	default:
		how, err = runPasses(ctx, f, step, progress)
	}
	if err != nil {
		return plan.Outcome{}, err
	}
	left, err := disk.Sample(*step.Disk, f)
	if err != nil {
		return plan.Outcome{}, fmt.Errorf("reading back %s: %w", step.Disk.Path, err)
	}
	return plan.Outcome{CleanedBy: how, Witness: c.Host.Witness(*step.Disk, f), Contents: left.Digest}, nil
}

// stopStack stops what the host has started from the tenant's data, such as its LVM volumes, which would keep the disk busy for ever.
func (c *Cleaner) stopStack(step *plan.Step, permit func() error) error {
	if step.Disk.Type == disk.Directory {
		return nil
	}
	layers, err := stack.On(c.Host, step.Disk, step.Due)
	if err != nil || layers.Empty() {
		return err
	}
	if err := permit(); err != nil {
		return err
	}
	// The stack may have changed while the API server was asked.
	layers, err = stack.On(c.Host, step.Disk, step.Due)
	if err != nil {
		return err
	}
	return layers.Stop()
}

// afterCommand checks that the disk stayed attached, and so was the one that the command cleaned.
func (c *Cleaner) afterCommand(step *plan.Step, err error) (plan.Outcome, error) {
	if err != nil {
		return plan.Outcome{}, err
	}
	d, err := c.Host.Present(step.Disk.Name)
	if err == nil {
		d, err = c.Host.Examine(d, disk.Depth{Thorough: true, Contents: true})
	}
	if err != nil || !step.Disk.Identity.SameAttachment(d.Identity) {
		return plan.Outcome{}, fmt.Errorf("%s went away while it was being cleaned", step.Disk.Path)
	}
	return plan.Outcome{CleanedBy: "ran " + step.Cleaner.Command[0], Witness: d.Probe.Witness, Contents: d.Probe.Contents.Digest}, nil
}

func runPasses(ctx context.Context, f *os.File, step *plan.Step, progress func(Progress)) (string, error) {
	passes := step.Cleaner.Passes
	if len(passes) == 0 {
		return "", fmt.Errorf("no way to clean %s is set", step.Name)
	}
	resumable := slices.Equal(passes, []wipe.Method{wipe.Zero})
	var ran []string
	for i, method := range passes {
		options := wipe.Options{Method: method, Progress: func(done, total int64) {
			progress(Progress{Done: int64(i)*total + done, Total: int64(len(passes)) * total, Resumable: resumable})
		}}
		if resumable {
			options.From = step.Zeroed
		}
		how, err := wipe.Device(ctx, f, options)
		if err != nil {
			return "", err
		}
		ran = append(ran, how)
	}
	how := strings.Join(slices.Compact(ran), ", then ")
	if len(passes) > 1 {
		how += fmt.Sprintf(" (%d passes)", len(passes))
	}
	return how, nil
}
