package record

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"nodekit.dev/nodekit/internal/node/cordon"
	"nodekit.dev/nodekit/nth/internal/notice"
)

const (
	cordonOwner = "nth"

	// These labels follow a Marker's Name. They say that the node is to be uncordoned after a reboot.
	eventIDLabel    = "/event-id"
	actionLabel     = "/action"
	actionTimeLabel = "/action-time"
	uncordonAction  = "UncordonAfterReboot"
)

var outOfService = corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute}

// Marker makes the edits that add or remove taints and labels, under the keys that a cloud's users know.
type Marker struct {
	// Name starts the keys of the labels, and is the value of the label for load balancers.
	Name string
	// Taints has the key for each kind of notice that has a taint.
	Taints map[notice.Kind]string
}

// Marks chooses what goes on a node with the cordon.
type Marks struct {
	// Taint is the effect of the taint for the notice's kind, or empty for no taint.
	Taint                    corev1.TaintEffect
	ExcludeFromLoadBalancers bool
}

func (m Marker) mark(r *Record, node *corev1.Node, e *Entry, marks Marks) {
	if key, found := m.Taints[e.Kind]; found && marks.Taint != "" {
		r.taint(node, corev1.Taint{Key: key, Value: labelValue(e.ID), Effect: marks.Taint})
	}
	if _, found := node.Labels[corev1.LabelNodeExcludeBalancers]; marks.ExcludeFromLoadBalancers && !found {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, m.Name)
	}
	if e.Reboot {
		metav1.SetMetaDataLabel(&node.ObjectMeta, m.Name+eventIDLabel, labelValue(e.ID))
		if owners := cordon.All(node); !node.Spec.Unschedulable || len(owners) == 1 && owners[0].Owner == cordonOwner {
			metav1.SetMetaDataLabel(&node.ObjectMeta, m.Name+actionLabel, uncordonAction)
			metav1.SetMetaDataLabel(&node.ObjectMeta, m.Name+actionTimeLabel, strconv.FormatInt(e.CordonedAt.Unix(), 10))
		}
	}
	cordon.Add(node, cordonOwner, string(e.Kind))
}

func (r *Record) taint(node *corev1.Node, taint corev1.Taint) {
	if hasTaint(node, taint.Key) {
		return
	}
	node.Spec.Taints = append(node.Spec.Taints, taint)
	if !slices.Contains(r.Taints, taint.Key) {
		r.Taints = append(r.Taints, taint.Key)
	}
}

// unmark removes whatever no remaining notice needs.
func (m Marker) unmark(r *Record, node *corev1.Node) {
	r.reviseDeparture(node)
	marked := func(test func(Entry) bool) bool {
		return r.AnyActive(func(e Entry) bool { return (e.holds() || e.Claimed) && test(e) })
	}
	r.Taints = slices.DeleteFunc(r.Taints, func(key string) bool {
		down := key == corev1.TaintNodeOutOfService && r.AnyActive(func(e Entry) bool { return e.Down })
		if down || marked(func(e Entry) bool {
			return key == m.Taints[e.Kind] || key == corev1.TaintNodeOutOfService && e.Stage == Drained
		}) {
			return false
		}
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
		return true
	})
	if !marked(func(e Entry) bool { return e.Reboot }) {
		delete(node.Labels, m.Name+eventIDLabel)
		delete(node.Labels, m.Name+actionLabel)
		delete(node.Labels, m.Name+actionTimeLabel)
	}
	if marked(func(Entry) bool { return true }) {
		return
	}
	if node.Labels[corev1.LabelNodeExcludeBalancers] == m.Name {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	cordon.Remove(node, cordonOwner)
}

// AdoptLabels turns the reboot labels that the replaced handler left into an entry.
func (m Marker) AdoptLabels(node *corev1.Node, now time.Time) {
	id, r := node.Labels[m.Name+eventIDLabel], Read(node)
	if id == "" || slices.ContainsFunc(r.Entries, func(e Entry) bool { return labelValue(e.ID) == id }) {
		return
	}
	e := r.enter(notice.Notice{ID: id, Kind: notice.Maintenance, Reboot: true})
	e.Stage, e.WebhookSent, e.CordonedAt = Drained, true, now
	if seconds, err := strconv.ParseUint(node.Labels[m.Name+actionTimeLabel], 10, 33); err == nil {
		e.CordonedAt = time.Unix(int64(seconds), 0).UTC()
	}
	// The replaced handler set this label only when the cordon was its own.
	if node.Labels[m.Name+actionLabel] == uncordonAction && node.Spec.Unschedulable {
		cordon.Adopt(node, cordonOwner, string(e.Kind))
	}
	if key := m.Taints[e.Kind]; hasTaint(node, key) {
		r.Taints = append(r.Taints, key)
	}
	r.write(node)
}

// OutOfService adds the taint that lets Kubernetes detach a dead node's volumes, unless the drain was undone meanwhile.
func OutOfService(node *corev1.Node, id string) {
	r := Read(node)
	if e := r.Find(id); e != nil && e.OwesTaint {
		e.OwesTaint = false
		if e.Stage == Drained && node.Spec.Unschedulable {
			r.taint(node, outOfService)
		}
		r.write(node)
	}
}

// Down adds the out-of-service taint to a node whose machine is off, however far its notice's work has come.
func Down(node *corev1.Node, id string) {
	r := Read(node)
	if e := r.Find(id); e != nil && e.Stage != Ended {
		e.Down = true
		r.taint(node, outOfService)
		r.write(node)
	}
}

// OweMarks notes that the notice's taint and label are still to be added.
func OweMarks(node *corev1.Node, id string) {
	revise(node, id, func(e *Entry) { e.OwesMarks = e.holds() })
}

// AddOwedMarks adds the taints and labels that were left out, for the notices that still hold the node.
func (m Marker) AddOwedMarks(node *corev1.Node, marks Marks) {
	r := Read(node)
	for i := range r.Entries {
		e := &r.Entries[i]
		if !e.OwesMarks {
			continue
		}
		if e.holds() && node.Spec.Unschedulable {
			m.mark(&r, node, e, Marks{Taint: marks.Taint, ExcludeFromLoadBalancers: marks.ExcludeFromLoadBalancers && e.Leaves})
		}
		e.OwesMarks = false
		r.write(node)
	}
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

// labelValue cuts an id to fit a label or taint. One that still wouldn't be accepted is hashed.
func labelValue(id string) string {
	value := strings.TrimRight(id[:min(len(id), validation.LabelValueMaxLength)], "-_.")
	if len(validation.IsValidLabelValue(value)) > 0 {
		return fmt.Sprintf("%.16x", sha256.Sum256([]byte(id)))
	}
	return value
}
