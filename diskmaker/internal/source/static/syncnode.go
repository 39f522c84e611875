package static

import (
	"context"
	"errors"
	"slices"
	"time"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/engine"
	"nodekit.dev/nodekit/diskmaker/internal/plan"
	"nodekit.dev/nodekit/internal/kube/loop"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// syncNode makes the requests about the Node that the engine's state calls for. A healthy, idle node calls for none.
func (s *session) syncNode(ctx context.Context) {
	var untainted, unreadable string
	mended, relisted := s.node.Facts().UID, s.view.Relisted()
	var nextPoll time.Time
	s.latest.Trigger.Run(ctx, loop.Options{Rest: 100 * time.Millisecond, Timeout: time.Minute}, func(ctx context.Context) (again time.Duration, err error) {
		state, planned := s.latest.State()
		if !planned {
			return 0, nil
		}
		if at := s.view.Relisted(); at.After(relisted) {
			relisted = at
			s.record.extracts.Doubt()
		}
		if err := s.source.Unreadable(); err == nil {
			unreadable = ""
		} else if err.Error() != unreadable {
			unreadable = err.Error()
			s.warn(warning{"DirectoryUnreadable", unreadable})
		}
		c := s.source.Config()
		if key := c.ProvisionerNotReadyNodeTaintKey; c.RemoveNodeNotReadyTaint && key != untainted && s.ready() == nil && settled(state, s.disks.Disks()) {
			err = s.untaint(ctx, key)
			if err == nil {
				untainted = key
			}
		}
		facts := s.node.Facts()
		lost := s.allowed.updateNode && facts.UID != "" && (facts.UID != mended || !facts.HasRecord)
		polling := !s.allowed.watchNode && (state.Err != nil || facts.NodeStage != plan.Serving || state.AwaitsDecision)
		if lost || (polling && !time.Now().Before(nextPoll)) {
			nextPoll = time.Now().Add(s.DecisionPeriod)
			// This also reads the decisions.
			if failure := s.record.mend(ctx); failure != nil {
				nextPoll = time.Time{}
				return 0, errors.Join(err, failure)
			}
			mended = facts.UID
		}
		if polling {
			again = time.Until(nextPoll)
		}
		return again, errors.Join(err, s.noteHeld(ctx, state))
	})
}

func (s *session) untaint(ctx context.Context, key string) error {
	if !s.allowed.updateNode {
		s.warn(warning{"TaintNotRemoved", "removeNodeNotReadyTaint can't remove the taint " + key + "; add the verb update on nodes to the ClusterRole and restart this pod, or remove the taint yourself"})
		return nil
	}
	removed, err := s.node.RemoveTaint(ctx, key)
	if removed {
		s.Log.Info("Removed the start-up taint", "key", key)
	}
	return err
}

// settled reports whether each entry has its PV, or a reason why not. On a joining node, a job may yet make entries.
func settled(state engine.State, disks []*disk.Disk) bool {
	if state.Publishing || state.NodeStage == plan.Joining || len(state.Verdicts) < len(disks) {
		return false
	}
	return !slices.ContainsFunc(state.Verdicts, func(v plan.Verdict) bool {
		return slices.ContainsFunc(v.Reasons, func(r report.Reason) bool { return r.Code == report.ReasonPreparing })
	})
}
