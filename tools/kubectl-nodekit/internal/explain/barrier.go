package explain

import (
	"cmp"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"nodekit.dev/nodekit/internal/claims"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// barrier is what keeps a pod off a node. Its code is empty if nothing does.
type barrier struct {
	code string
	// detail is a taint, another claim, or the gate's reason.
	detail string
}

const (
	nodeGone      = "NodeGone"
	notSelected   = "NodeNotSelected"
	otherClaim    = "OtherClaimElsewhere"
	nodeLeaving   = "NodeLeaving"
	nodePreparing = "NodePreparing"
	nodeNotReady  = "NodeNotReady"
	nodeCordoned  = "NodeCordoned"
	nodeTainted   = "NodeTainted"
)

// placer makes the scheduler's tests that need only the pod and the node. The zero value bars nothing.
type placer struct {
	active bool
	// pod is nil while there is none, and then a node's own taints may yet be tolerated.
	pod         *corev1.Pod
	affinity    nodeaffinity.RequiredNodeAffinity
	boundClaims []boundClaim
}

// boundClaim is another of the pod's claims, which is bound already.
type boundClaim struct {
	claim   string
	reaches func(*corev1.Node) bool
}

func (q claimInquiry) placer(pod *corev1.Pod) placer {
	p := placer{active: true, pod: pod}
	if pod == nil {
		return p
	}
	p.affinity = nodeaffinity.GetRequiredNodeAffinity(pod)
	for _, other := range q.Claims.Items {
		if other.Name != q.claim.Name && claims.Uses(pod, other.Name) {
			if pv := q.Volumes.Named(other.Spec.VolumeName); pv != nil {
				p.boundClaims = append(p.boundClaims, boundClaim{other.Name, cluster.Reaches(pv)})
			}
		}
	}
	return p
}

// volumeBarrier finds a barrier only if every node that reaches the PV has one.
func (p placer) volumeBarrier(nodes cluster.Nodes, pv *corev1.PersistentVolume) (b barrier, where string) {
	if !p.active {
		return barrier{}, ""
	}
	home, _ := nodes.NodeOf(pv)
	b, where = barrier{code: nodeGone}, cmp.Or(home, "that of "+pv.Name)
	for _, node := range nodes.Reaching(pv) {
		b, where = p.barrier(node), node.Name
		if b.code == "" {
			break
		}
	}
	return b, where
}

// barrier returns what keeps the pod off the node, which may be nil. Of several barriers, it prefers one that no wait would lift.
func (p placer) barrier(node *corev1.Node) barrier {
	if !p.active || node == nil {
		return barrier{}
	}
	if selected, _ := p.affinity.Match(node); !selected {
		return barrier{code: notSelected}
	}
	for _, t := range p.boundClaims {
		if !t.reaches(node) {
			return barrier{otherClaim, t.claim}
		}
	}
	barring := p.untolerated(node)
	has := func(key string) bool {
		return slices.ContainsFunc(barring, func(t corev1.Taint) bool { return t.Key == key })
	}
	_, leaving := lifecycle.Leaving(node)
	_, down := cluster.NotReady(node)
	own := slices.IndexFunc(barring, func(t corev1.Taint) bool { return !slices.Contains(stateTaints, t.Key) })
	switch {
	case leaving && len(barring) > 0:
		return barrier{code: nodeLeaving}
	case own >= 0 && p.pod != nil:
		return barrier{nodeTainted, barring[own].ToString()}
	case has(lifecycle.PreparingTaint):
		return barrier{nodePreparing, lifecycle.Gate(node).Reason}
	case down:
		return barrier{code: nodeNotReady}
	case has(corev1.TaintNodeUnschedulable):
		return barrier{code: nodeCordoned}
	}
	return barrier{}
}

// stateTaints are the taints that stand for a state which has its own barrier.
var stateTaints = []string{lifecycle.PreparingTaint, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable}

func (p placer) untolerated(node *corev1.Node) []corev1.Taint {
	taints := slices.Clone(node.Spec.Taints)
	if node.Spec.Unschedulable {
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	return slices.DeleteFunc(taints, func(t corev1.Taint) bool {
		return t.Effect == corev1.TaintEffectPreferNoSchedule ||
			p.pod != nil && scheduling.TolerationsTolerateTaint(logr.Discard(), p.pod.Spec.Tolerations, &t, true)
	})
}

// excludes tells whether a node, which may be nil, is of no use to the pod however long it waits.
func (p placer) excludes(node *corev1.Node) bool {
	b := p.barrier(node)
	return b.code != "" && !b.isTemporary()
}

// isTemporary tells whether the barrier should lift by itself.
func (b barrier) isTemporary() bool { return b.code == nodePreparing && !cluster.GateFailed(b.detail) }

// describe completes a sentence such as "The volume is".
func (b barrier) describe(start string, pod *corev1.Pod, nodes []string) finding.Finding {
	say := func(format string, args ...any) finding.Finding {
		f := finding.New(finding.Problem, b.code, "%s on %s, "+format, append([]any{start, phrase.Some(nodes)}, args...)...)
		if b.isTemporary() {
			f.Severity = finding.Waiting
		}
		return f
	}
	look := phrase.Nodekit("explain", "node", slices.Min(nodes))
	switch b.code {
	case nodeGone:
		return say("for which there is no Node.").Do("Add a node with disks. The PVs of a node that won't return can be deleted.", look)
	case notSelected:
		return say("which the nodeSelector or node affinity of pod %s rules out.", pod.Name).Do("Widen the pod's choice of nodes, or add disks to a node that it selects.")
	case otherClaim:
		return say("but pod %s must run where its claim %s is bound.", pod.Name, b.detail).Do("Add a disk of this class to that claim's node.",
			phrase.Nodekit("explain", "pvc", "-n", pod.Namespace, b.detail))
	case nodeTainted:
		return say("whose taint %s pod %s does not tolerate.", b.detail, pod.Name).Do("Give the pod a toleration, or remove the taint.")
	case nodeLeaving:
		return say("which the termination handler is emptying.").Do("Add a node with disks, or wait for the replacement.", look)
	case nodePreparing:
		return say("still behind the join gate (%s).", cmp.Or(b.detail, "not yet seen by it")).Do("See what the gate waits for.", look)
	case nodeCordoned:
		return say("under a cordon.").Do("See who holds the cordon.", look)
	default:
		return say("whose kubelet is not Ready.").Do("Bring the node back.", look)
	}
}
