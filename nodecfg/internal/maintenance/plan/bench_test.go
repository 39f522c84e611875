package plan

import (
	"fmt"
	"testing"
)

// BenchmarkDecide plans while one node is at work, and all the others wait for their turn.
func BenchmarkDecide(b *testing.B) {
	for _, size := range []int{500, 5000} {
		c := newQueue(b, size)
		c.trustMemo = true
		c.stuck.Insert(queued(0))
		c.apply("main", "")
		c.says("main", "Running", queued(0)+" is at Draining")
		for name, memo := range map[string]func() *Memo{"first": func() *Memo { return &Memo{} }, "next": func() *Memo { return &c.memo }} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					Decide(c.World, memo())
				}
			})
		}
	}
}
