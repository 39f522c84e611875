package plan

import (
	"cmp"
	"fmt"
	"time"

	"nodekit.dev/nodekit/internal/wording"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/api/mover"
)

const (
	// smallChange is what a live pass may send and still be the last. Each pass reads the whole volume, so there are at most mostCopies in a row.
	smallChange = 64 << 20
	mostCopies  = 3
	// refreshAfter keeps the copy from going stale while the pod can't be stopped.
	refreshAfter = 10 * time.Minute
	// retryAfter is the least time from the start of an interrupted pass to the next.
	retryAfter = 2 * time.Second
	// mostSkipped bounds the status.
	mostSkipped = 20
)

// limits say when to give up a copy.
type limits struct {
	stall         time.Duration
	interruptions int32
}

var (
	// A copy beside a running pod harms nobody, so it outlasts a node's reboot.
	whileRunning = limits{stall: 30 * time.Minute, interruptions: 200}
	whileStopped = limits{stall: 2 * time.Minute, interruptions: 2}
)

// Order returns the present pass's order, less its peer, or false between passes. The moves of a group share the limit equally.
func Order(w *World, bytesPerSecond int64) (mover.Order, bool) {
	m, c := w.Move, w.Move.Status.Copy
	order := mover.Order{ID: fmt.Sprint(m.UID, "/", c.Pass), Task: mover.Task(c.Task), SkipUnreadable: m.Spec.SkipUnreadable}
	// The last pass keeps the pod down, so it goes as fast as it can.
	if order.Task == mover.Copy {
		order.BytesPerSecond = bytesPerSecond / int64(max(len(w.Claims()), 1))
	}
	return order, c.Task != ""
}

// ReadyToStop tells whether a move has copied all that it can while the pod runs.
func ReadyToStop(m *move.VolumeMove) bool {
	return m.Status.Phase == move.Copying && m.Status.Copy.Task == "" && m.Status.Copy.Copies > 0 && m.DeletionTimestamp == nil
}

func (p *planner) begin(task mover.Task) {
	c := &p.Status.Copy
	c.Pass, c.Task, c.StartedAt, c.CheckedBytes, c.SentBytes, c.Activity = c.Pass+1, string(task), micro(p.Now), 0, 0, 0
}

// copyLive is the phase Copying.
func (p *planner) copyLive() {
	c := &p.Status.Copy
	p.Status.InUse = len(p.Pods) > 0 || p.PodDue
	if c.Pass == 0 && !p.recruit() || !p.stage() {
		p.giveUpIfStalled(whileRunning)
		return
	}
	p.Movers = true
	if c.Pass == 0 {
		p.begin(mover.Check)
		p.say("Starting the pods that copy.")
		return
	}
	switch task := mover.Task(c.Task); {
	case p.leaderIn(move.Stopping, move.Syncing):
		c.Task = ""
		p.enter(move.Stopping, "Stopping the claim's pods.")
	case task == "":
		p.awaitStop()
	case !p.follow(whileRunning):
	case task == mover.Check:
		p.begin(mover.Copy)
	default:
		c.Copies, c.Task = c.Copies+1, ""
		if c.SentBytes > smallChange && c.Copies < mostCopies && len(p.Scheduled()) > 0 {
			p.begin(mover.Copy)
		}
	}
}

func (p *planner) awaitStop() {
	c := &p.Status.Copy
	// A stop that waited for a mover to start would keep the pod down for longer.
	blocker := cmp.Or(p.Blocker, p.Sender.Waiting, p.Receiver.Waiting)
	switch {
	case p.Refusal != "":
		p.cancel(move.ReasonUnmovable, "%s", p.Refusal)
	case blocker == "" && !p.Follows() && p.CompanionsCopied():
		p.enter(move.Stopping, "Stopping the claim's pods.")
	case p.stale():
		c.ProgressedAt = micro(p.Now)
		p.begin(mover.Copy)
	case p.awaitCompanions(copied):
	case blocker == "":
		p.awaitLeader("The data is copied")
	default:
		if p.Status.BlockedSince.IsZero() {
			p.Status.BlockedSince = micro(p.Now)
		}
		p.say("The data is copied. Waiting to stop the claim's pods, because %s.", blocker)
	}
}

// follow takes in the movers' reports, and tells whether the pass is done.
func (p *planner) follow(limit limits) bool {
	c, sent, received := &p.Status.Copy, p.Sender.Report, p.Receiver.Report
	if sent == nil || received == nil {
		p.say("Waiting, because %s.", cmp.Or(p.Sender.Waiting, p.Receiver.Waiting))
		p.giveUpIfStalled(limit)
		return false
	}
	c.TotalBytes, c.CheckedBytes, c.SentBytes = cmp.Or(sent.TotalBytes, c.TotalBytes), sent.CheckedBytes, sent.SentBytes
	activity := sent.Activity + received.Activity
	if activity < c.Activity {
		// A mover has been replaced, and the pass has begun again with no failure to show for it.
		c.Interruptions++
	}
	if activity != c.Activity {
		c.Activity, c.ProgressedAt = activity, micro(p.Now)
	}
	switch failure := worst(sent.Failure, received.Failure); {
	case failure == nil && sent.Done && received.Done:
		c.Interruptions, c.ProgressedAt, c.SkippedCount, c.Skipped = 0, micro(p.Now), sent.SkippedCount, nil
		for _, place := range sent.Skipped[:min(len(sent.Skipped), mostSkipped)] {
			c.Skipped = append(c.Skipped, wording.Clip(place))
		}
		return true
	case failure == nil && c.Interruptions > limit.interruptions:
		p.cancel(move.ReasonNoProgress, "the copy was interrupted %d times in a row: the pods that copy keep being restarted", c.Interruptions)
	case failure == nil && sent.Waiting != "":
		p.say("Waiting, because %s.", sent.Waiting)
		p.giveUpIfStalled(limit)
	case failure == nil:
		p.say("%s.", describe(c))
		p.giveUpIfStalled(limit)
	case !passing(failure):
		p.fail(failure)
	case c.Interruptions >= limit.interruptions:
		p.cancel(move.ReasonNoProgress, "the copy was interrupted %d times in a row: %s", c.Interruptions+1, failure.Message)
	default:
		p.say("The copy was interrupted, and will resume: %s.", failure.Message)
		if p.Now.Sub(c.StartedAt.Time) >= retryAfter {
			c.Interruptions++
			p.begin(mover.Task(c.Task))
		}
	}
	return false
}

func passing(f *mover.Failure) bool {
	return f.Reason == mover.Interrupted || f.Reason == mover.SourceChanged
}

// worst prefers the end that knows the cause.
func worst(a, b *mover.Failure) *mover.Failure {
	if a == nil || b != nil && passing(a) && !passing(b) {
		return b
	}
	return a
}

func (p *planner) fail(f *mover.Failure) {
	reason, message := wording.ClipTo(string(f.Reason), 40), f.Message
	if f.Reason == mover.Unreadable && !p.Move.Spec.SkipUnreadable {
		message += ". To copy unreadable sectors as zeros, move the claim again with skipUnreadable"
	}
	p.cancel(reason, "%s", message)
}

func describe(c *move.Copy) string {
	switch {
	case c.Task == string(mover.Check):
		return "Checking both volumes"
	case c.Task == string(mover.Finish):
		return "Copying the last changes, and verifying"
	case c.Copies == 0:
		return "Copying the data"
	}
	return "Copying what has changed"
}

func (p *planner) giveUpIfStalled(limit limits) {
	if p.Now.Sub(p.Status.Copy.ProgressedAt.Time) > limit.stall {
		p.cancel(move.ReasonNoProgress, "nothing got done for %.0f minutes, while the status was %q", limit.stall.Minutes(), p.Status.Message)
	}
}

// MayCopy tells whether the movers may be given the order: the source is still the claim's, and the target is still the move's.
func MayCopy(w *World) bool {
	return w.Move.DeletionTimestamp == nil && w.sourceFault() == "" && w.targetFault() == "" && w.staged() &&
		w.original() && w.names(w.Source) && w.Source.Spec.ClaimRef.UID == w.Claim.UID
}
