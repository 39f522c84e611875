package controller

import (
	"testing"

	"nodekit.dev/nodekit/internal/kube/loop"
)

func TestOthersWorkStartsAPassOnlyIfThePlanMissedItAndIsNotIdle(t *testing.T) {
	for _, idle := range []bool{true, false} {
		for _, when := range []string{"before", "during", "after"} {
			o := &othersWork{trigger: loop.NewTrigger()}
			at := func(now string) {
				if now == when {
					o.changed()
				}
			}
			at("before")
			o.beginPass()
			at("during")
			o.endPass(idle)
			at("after")
			if got, want := len(o.trigger) > 0, !idle && when != "before"; got != want {
				t.Errorf("a change %s a pass whose idle is %t: another is due is %t, want %t", when, idle, got, want)
			}
		}
	}
}
