// Package record keeps, on each Node, the notices that it has had, with the cordon, taints, labels and departure made for them.
// Everything here edits an object in memory.
package record

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodekit.dev/nodekit/nth/internal/notice"
)

// Annotation has a Node's Record.
const Annotation = "nodekit.dev/termination"

const (
	version = 1
	// maxEntries keeps the annotation small on a node that lives through many events.
	maxEntries = 16
)

// Stage is how far a notice's work has come.
type Stage string

// The stages.
const (
	// Scheduled work begins at the entry's Due time.
	Scheduled Stage = "Scheduled"
	// Waiting work begins when it is the node's turn to go out of service, or else at the entry's Due time.
	Waiting Stage = "Waiting"
	// Admitted work has its turn, and begins at once.
	Admitted Stage = "Admitted"
	// Launching is the only stage of a launch hook, whose entry goes when it is answered.
	Launching Stage = "Launching"
	// Draining begins with the cordon.
	Draining Stage = "Draining"
	// Failed work begins again at the entry's Due time, or when the notice is next delivered.
	Failed Stage = "Failed"
	// Cordoned is the end for a notice that calls for no drain.
	Cordoned Stage = "Cordoned"
	Drained  Stage = "Drained"
	// Ended notices were withdrawn, or have happened. They are kept so that they are not acted on again.
	Ended Stage = "Ended"
)

// Settled tells whether the stage leaves nothing to do on the node.
func (s Stage) Settled() bool { return s == Cordoned || s == Drained || s == Ended }

// Record is the annotation's content.
type Record struct {
	Version int     `json:"version"`
	Entries []Entry `json:"notices"`
	// Taints are the keys of those that were added here, and so may be removed here.
	Taints []string `json:"taints,omitempty"`
}

// Entry is one notice's progress.
type Entry struct {
	notice.Notice
	Stage Stage `json:"stage"`
	// Reason says why the stage is Scheduled, Waiting, Failed, Cordoned or Ended.
	Reason string `json:"reason,omitempty"`
	// Due is when the work begins or is tried again, whether or not a message comes.
	Due        time.Time `json:"due,omitzero"`
	CordonedAt time.Time `json:"cordonedAt,omitzero"`
	// WebhookSent is set before the webhook is sent, so that two handlers don't both send it. Stored records fix its key.
	WebhookSent bool `json:"announced,omitempty"`
	// WebhookClaimed is when the webhook was taken in hand. It is zero again once that has been sent, or given up on. Stored records fix its key.
	WebhookClaimed time.Time `json:"announcing,omitzero"`
	// Claimed is set while the node is cordoned only to claim its turn.
	Claimed bool `json:"claimed,omitempty"`
	// OwesMarks is set while the node lacks a taint or a label that the API server would not take with the cordon.
	OwesMarks bool `json:"owesMarks,omitempty"`
	// Down is set once the cloud has said that the machine is off.
	Down bool `json:"down,omitempty"`
	// Missed is set once the missed deadline has been counted.
	Missed bool `json:"missed,omitempty"`
	// Overruled is set once someone has uncordoned the node, so the notice no longer keeps it cordoned.
	Overruled bool `json:"overruled,omitempty"`
	// Leaves is set if the notice is part of the node's departure.
	Leaves bool `json:"leaves,omitempty"`
	// OwesTaint is set from the end of the drain until the out-of-service taint is on.
	OwesTaint bool `json:"owesTaint,omitempty"`
}

// holds tells whether the notice keeps the node cordoned.
func (e Entry) holds() bool { return e.Stage != Ended && !e.CordonedAt.IsZero() && !e.Overruled }

// putOff tells whether the work has yet to begin, or has stopped at the cordon for now.
func (e Entry) putOff() bool { return e.Stage == Scheduled || e.Stage == Waiting }

// Read returns the node's record. One that is damaged or of another version reads as empty: no annotation may stop a drain.
func Read(node *corev1.Node) Record {
	var r Record
	if text, found := node.Annotations[Annotation]; !found || json.Unmarshal([]byte(text), &r) != nil || r.Version != version {
		return Record{Version: version}
	}
	return r
}

// Find returns the notice's entry, or nil.
func (r Record) Find(id string) *Entry {
	if i := slices.IndexFunc(r.Entries, func(e Entry) bool { return e.ID == id }); i >= 0 {
		return &r.Entries[i]
	}
	return nil
}

// AnyActive tells whether some entry that has not ended passes the test.
func (r Record) AnyActive(test func(Entry) bool) bool {
	return slices.ContainsFunc(r.Entries, func(e Entry) bool { return e.Stage != Ended && test(e) })
}

// enter finds or adds the notice's entry. A revision takes the place of one that is still put off.
func (r *Record) enter(n notice.Notice) *Entry {
	if e := r.Find(n.ID); e != nil {
		return e
	}
	// A queue may deliver the end of a series before its beginning.
	if i := slices.IndexFunc(r.Entries, func(e Entry) bool { return e.Stage == Ended && n.Covers(e.Notice) && !n.Start.After(e.Start) }); i >= 0 {
		return &r.Entries[i]
	}
	if i := slices.IndexFunc(r.Entries, func(e Entry) bool { return e.putOff() && n.Withdraws(e.Notice) }); i >= 0 {
		r.Entries[i].Notice = n
		return &r.Entries[i]
	}
	if len(r.Entries) >= maxEntries {
		i := slices.IndexFunc(r.Entries, func(e Entry) bool { return e.Stage == Ended })
		if i < 0 {
			i = max(0, slices.IndexFunc(r.Entries, func(e Entry) bool { return e.Stage.Settled() }))
		}
		r.Entries = slices.Delete(r.Entries, i, i+1)
	}
	r.Entries = append(r.Entries, Entry{Notice: n})
	return &r.Entries[len(r.Entries)-1]
}

// revise changes the notice's entry, if there is one.
func revise(node *corev1.Node, id string, change func(*Entry)) {
	r := Read(node)
	if e := r.Find(id); e != nil {
		change(e)
		r.write(node)
	}
}

func (r Record) write(node *corev1.Node) { annotate(node, Annotation, r) }

func annotate(node *corev1.Node, key string, value any) {
	// Only a time outside the years 0 to 9999 fails, and then the annotation is better left as it was.
	if text, err := json.Marshal(value); err == nil {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, string(text))
	}
}
