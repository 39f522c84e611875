package pass

import (
	"slices"
	"sync"
	"sync/atomic"

	"nodekit.dev/nodekit/internal/wording"
	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/mover/diskstat"
	"nodekit.dev/nodekit/operator/internal/mover/fault"
)

const maxSkipped = 10

// Progress is what a pass has done so far. It is safe for concurrent use.
type Progress struct {
	// Total, Checked and Sent are the report's counts of bytes.
	Total, Checked, Sent atomic.Int64

	activity atomic.Int64
	mu       sync.Mutex
	report   mover.Report
	// flushed tells, during a flush, whether that has got further since the last call.
	flushed func() bool
}

// Step notes that something got done.
func (p *Progress) Step() { p.activity.Add(1) }

// Wait notes why the pass is waiting, or with "" that it no longer is.
func (p *Progress) Wait(why string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report.Waiting = why
}

// Skip notes a place that could not be read.
func (p *Progress) Skip(place string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report.SkippedCount++
	if len(p.report.Skipped) < maxSkipped {
		p.report.Skipped = append(p.report.Skipped, wording.ClipTo(place, 512))
	}
}

// Rewind forgets what the pass will count again when it starts over.
func (p *Progress) Rewind() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Checked.Store(0)
	p.report = mover.Report{}
}

// Flush runs a flush, which is one long system call, and meanwhile counts the device's writes as activity.
// If the device has no counts, the flush is believed to be getting on.
func (p *Progress) Flush(device uint64, flush func() error) error {
	last, _ := diskstat.Changed(device)
	p.watch(func() bool {
		now, known := diskstat.Changed(device)
		further := now != last || !known
		last = now
		return further
	})
	defer p.watch(nil)
	return flush()
}

func (p *Progress) watch(flushed func() bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flushed = flushed
}

// End records the pass's outcome.
func (p *Progress) End(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.report.Failure = &mover.Failure{Reason: fault.Reason(err), Message: wording.Clip(err.Error())}
		return
	}
	p.report.Done = true
}

// Report returns the progress in the controller's terms.
func (p *Progress) Report() mover.Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.flushed != nil && p.flushed() {
		p.Step()
	}
	report := p.report
	report.Skipped = slices.Clone(report.Skipped)
	report.CheckedBytes, report.SentBytes, report.Activity = p.Checked.Load(), p.Sent.Load(), p.activity.Load()
	report.TotalBytes = max(p.Total.Load(), report.CheckedBytes)
	return report
}
