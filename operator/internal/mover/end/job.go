package end

import (
	"context"
	"log/slog"

	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/mover/fault"
	"nodekit.dev/nodekit/operator/internal/mover/pass"
	"nodekit.dev/nodekit/operator/internal/mover/wire"
)

// job is the work on one order.
type job struct {
	order    mover.Order
	progress pass.Progress
	ctx      context.Context
	cancel   context.CancelCauseFunc
	// calls brings a receiver its sender's connection.
	calls chan call
}

var errSuperseded = fault.New(mover.Interrupted, "another order has come")

// obey returns the order's job, and starts that if the order is new.
func (e *End) obey(ctx context.Context, order mover.Order) *job {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.job != nil {
		if e.job.order == order {
			return e.job
		}
		e.job.cancel(errSuperseded)
	}
	j := &job{order: order, calls: make(chan call)}
	j.ctx, j.cancel = context.WithCancelCause(ctx)
	e.job = j
	go func() {
		defer j.cancel(nil)
		log := slog.With("order", order.ID, "task", order.Task)
		log.Info("A pass begins")
		err := e.run(j)
		j.progress.End(err)
		if err != nil {
			log.Warn("The pass has failed", "reason", fault.Reason(err), "err", err)
			return
		}
		report := j.progress.Report()
		log.Info("The pass is done", "checkedBytes", report.CheckedBytes, "sentBytes", report.SentBytes, "skipped", report.SkippedCount)
	}()
	return j
}

// run gives a Copy that fills the target one more try. A file that is renamed during a pass can be copied under both names, and
// the second try begins by removing the old one.
func (e *End) run(j *job) error {
	_, err := e.attempt(j)
	if j.order.Task != mover.Copy || fault.Reason(err) != mover.TargetFull && wire.PeerReason(err) != mover.TargetFull {
		return err
	}
	j.progress.Rewind()
	if met, again := e.attempt(j); met {
		return again
	}
	return err
}

// attempt meets the other end before it opens the volume, so that either end's failure reaches the other at once.
func (e *End) attempt(j *job) (met bool, err error) {
	meet, rate := e.await, int64(0)
	if e.config.Sender {
		meet, rate = e.dial, j.order.BytesPerSecond
	}
	ctx, cancel := context.WithTimeout(j.ctx, e.config.PeerTimeout)
	defer cancel()
	c, err := meet(ctx, j)
	if err != nil {
		return false, fault.New(mover.Interrupted, "the ends did not meet: %w", err)
	}
	defer c.release()
	conn := wire.New(j.ctx, c.socket, rate, j.progress.Step)
	defer func() { conn.Close(err) }()
	if err := e.work(&pass.Pass{Conn: conn, Order: j.order, Progress: &j.progress}); err != nil || e.config.Sender {
		return true, err
	}
	return true, conn.AwaitVerdict()
}

// work waits for an earlier pass to let go of the volume, which takes as long as its last system call.
func (e *End) work(p *pass.Pass) error {
	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
	case <-p.Stopped():
	}
	if err := p.Step(); err != nil {
		return err
	}
	return e.config.Work(p)
}
