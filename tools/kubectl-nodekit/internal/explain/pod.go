package explain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubectl/pkg/util/podutils"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/claims"
	"nodekit.dev/nodekit/internal/node/lifecycle"
	"nodekit.dev/nodekit/operator/api/move/fit"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/finding"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// ReadPod explains a pod in the connection's namespace.
func ReadPod(ctx context.Context, c *cluster.Cluster, name string) (Explanation, error) {
	pod := &corev1.Pod{}
	switch found, err := c.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: name}, pod); {
	case err != nil:
		return Explanation{}, err
	case !found:
		return Explanation{}, fmt.Errorf("there is no pod %q in namespace %s. If it is in another, pass --namespace", name, c.Namespace)
	}
	s, here := cluster.NewSnapshot(), client.InNamespace(c.Namespace)
	if fit.Ended(*pod) {
		return Pod(s, pod, nil), nil
	}
	c.Load(ctx, s.Claims.WantNamed(claims.Of(pod), here), s.Nodes.WantNamed([]string{pod.Spec.NodeName}),
		s.Events.Want(here, client.MatchingFields{"type": corev1.EventTypeWarning, "involvedObject.name": name}))
	explained := map[string]Explanation{}
	for _, claim := range claims.Of(pod) {
		if s.Claims.Named(claim) == nil {
			continue
		}
		e, err := ReadClaim(ctx, c, claim)
		if err != nil {
			return Explanation{}, err
		}
		explained[claim] = e
	}
	return Pod(s, pod, explained), nil
}

// podInquiry is about one pod. It has the part of a claim's inquiry that quotes the scheduler and the kubelet.
type podInquiry struct {
	claimInquiry
	pod *corev1.Pod
}

func inquireOfPod(s *cluster.Snapshot, pod *corev1.Pod) podInquiry {
	return podInquiry{claimInquiry{inquiry: inquire(s), pods: []*corev1.Pod{pod}}, pod}
}

// Pod explains a pod by its node, and by the explanations of those of its claims that exist.
func Pod(s *cluster.Snapshot, pod *corev1.Pod, explained map[string]Explanation) Explanation {
	q := inquireOfPod(s, pod)
	if !fit.Ended(*pod) {
		q.podsNode()
		q.podsClaims(explained)
		q.scheduling()
		if pod.Status.Phase == corev1.PodPending {
			q.unchecked("what the kubelet says of it", q.Events.Gap)
		}
	}
	q.podsState()
	state, where := string(pod.Status.Phase), ""
	if pod.DeletionTimestamp != nil {
		state = "Terminating"
	}
	if pod.Spec.NodeName != "" {
		where = " on node " + pod.Spec.NodeName
	}
	e := q.conclude(Subject{"Pod", pod.Namespace, pod.Name}, fmt.Sprintf("Pod %s/%s is %s%s.", pod.Namespace, pod.Name, state, where))
	for _, name := range claims.Of(pod) {
		for _, gap := range explained[name].Unread {
			if !slices.Contains(e.Unread, gap) {
				e.Unread = append(e.Unread, gap)
			}
		}
	}
	return e
}

func (q podInquiry) podsNode() {
	name := q.pod.Spec.NodeName
	node, look := q.nodes.Named(name), phrase.Nodekit("explain", "node", name)
	switch {
	case name == "":
	case node == nil && !q.Nodes.Known():
		q.unchecked("the state of its node", q.Nodes.Gap)
	case node == nil:
		q.add(finding.New(finding.Problem, nodeGone, "Its node %s no longer exists.", name))
	default:
		if departure, leaving := lifecycle.Leaving(node); leaving {
			q.add(finding.New(finding.Note, nodeLeaving, "Its node is leaving (%s).", departure.Cause).Do("See how long is left.", look))
		}
		if why, down := cluster.NotReady(node); down {
			q.add(finding.New(finding.Problem, nodeNotReady, "Its node is not Ready: %s", phrase.Sentence(why)).Do("See what is wrong with the node.", look))
		}
		q.add(Pressures(node)...)
	}
}

// podsClaims passes on each claim's findings under the claim's name. What they say of the pod or its node is said once, by the pod's own findings.
func (q podInquiry) podsClaims(explained map[string]Explanation) {
	quoted := inquireOfPod(q.Snapshot, q.pod)
	quoted.scheduling()
	said := slices.Concat(q.found, quoted.found)
	repeats := func(f finding.Finding) bool {
		ofNode := q.nodes.Named(q.pod.Spec.NodeName) != nil && (f.Code == nodeLeaving || f.Code == nodeNotReady)
		return ofNode || slices.ContainsFunc(said, func(own finding.Finding) bool { return own.Message == f.Message })
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(claims.Of(q.pod)))) {
		e, found := explained[name]
		if !found && !q.Claims.Known() {
			q.unchecked("the state of its claim "+name, q.Claims.Gap)
		} else if !found {
			q.add(finding.New(finding.Problem, "ClaimMissing", "Its claim %s does not exist.", name).
				Do("Create the claim. If a StatefulSet owns the pod, delete the pod, and the StatefulSet makes both anew."))
		}
		for _, f := range e.Findings {
			if !repeats(f) {
				f.Message = "Claim " + name + ": " + f.Message
				q.add(f)
			}
		}
	}
}

// startingReasons are why a container waits when nothing is wrong.
var startingReasons = []string{"ContainerCreating", "PodInitializing"}

func (q podInquiry) podsState() {
	pod := q.pod
	const advice = "See its containers and events."
	describe := phrase.Kubectl("-n", pod.Namespace, "describe", "pod", pod.Name)
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if w := c.State.Waiting; w != nil && w.Reason != "" && !slices.Contains(startingReasons, w.Reason) {
			q.add(finding.New(finding.Problem, w.Reason, "Its container %s is not running: %s", c.Name, phrase.Sentence(phrase.Cause(w.Reason, w.Message))).Do(advice, describe))
		}
	}
	switch {
	case pod.Status.Phase == corev1.PodFailed:
		q.add(finding.New(finding.Problem, "Failed", "It has failed.").With(phrase.Cause(pod.Status.Reason, pod.Status.Message)).Do(advice, describe))
	case pod.Status.Phase == corev1.PodSucceeded:
		q.add(finding.New(finding.OK, "Succeeded", "It has run to completion."))
	case pod.DeletionTimestamp != nil:
		q.add(finding.New(finding.Waiting, "Terminating", "It waits for its containers to stop, and for any finalizers."))
	case finding.Has(q.found, finding.Problem):
	case podutils.IsPodReady(pod):
		q.add(finding.New(finding.OK, "Ready", "It is Ready."))
	case finding.Has(q.found, finding.Waiting):
	case pod.Spec.NodeName == "":
		q.add(finding.New(finding.Waiting, "Scheduling", "The scheduler has not yet placed it.").Do("If this lasts, check that the scheduler runs."))
	default:
		q.add(finding.New(finding.Waiting, "NotReady", "It is not Ready.").Do(advice, describe))
	}
}
