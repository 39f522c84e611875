package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube/cache"
	"nodekit.dev/nodekit/internal/node/disruption"
	"nodekit.dev/nodekit/operator/api/move/v1alpha1"
)

// slots takes part in the shared count of nodes out of service. That needs a second cache of the Nodes, so it starts only when a move has use for it.
type slots struct {
	lifetime  context.Context
	client    kubernetes.Interface
	namespace string
	leader    client.ObjectKey
	enqueue   func(client.ObjectKey)

	mu     sync.Mutex
	ledger *disruption.Ledger
	nodes  *cache.Cache[*corev1.Node]
}

// resume starts the count if an earlier process has left a slot to look after.
func (s *slots) resume(ctx context.Context) error {
	leases, err := s.client.CoordinationV1().Leases(s.namespace).List(ctx, metav1.ListOptions{LabelSelector: disruption.SlotLabel})
	if err != nil {
		return fmt.Errorf("listing slots: %w", err)
	}
	for _, lease := range leases.Items {
		for _, slot := range disruption.SlotsOf([]*coordinationv1.Lease{&lease}) {
			if slot.Holder.Kind == v1alpha1.Kind {
				return s.start()
			}
		}
	}
	return nil
}

func (s *slots) start() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ledger != nil {
		return nil
	}
	source := cache.FromREST[*corev1.Node](s.client.CoreV1().RESTClient(), "nodes", "", "")
	source.Strip = stripNode
	s.nodes = cache.New(source).Start(s.lifetime)
	s.ledger, err = disruption.Start(s.lifetime, disruption.Options{Client: s.client, Namespace: s.namespace, Nodes: s.nodes, Leader: s.leader, Changed: func(slot *disruption.Slot) {
		// This finds the slot of a move that has gone.
		if h := slot.Holder; h.Kind == v1alpha1.Kind && slot.Active() {
			s.enqueue(client.ObjectKey{Namespace: h.Namespace, Name: h.Name})
		}
	}})
	return err
}

func stripNode(node *corev1.Node) {
	kept := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion}}
	disruption.KeepNodeFields(&kept, node)
	*node = kept
}

func holder(move client.ObjectKey) disruption.Holder {
	return disruption.Holder{Kind: v1alpha1.Kind, Namespace: move.Namespace, Name: move.Name}
}

// take returns "" once the move has the node's slot, and else what is in the way.
func (s *slots) take(ctx context.Context, move client.ObjectKey, node *corev1.Node) (blocker string, err error) {
	if err := s.start(); err != nil {
		return asking(node.Name), err
	}
	// The node as it was read has the cordons' owners, which the cache drops.
	request := disruption.Evacuation(node, holder(move), "moves", s.nodes.Len())
	answer, err := s.ask(ctx, node.Name, request)
	if answer.Slot != nil && answer.Message == "" && answer.Rechecked == request.Recheck {
		return "", err
	}
	if request.Begun {
		err = errors.Join(err, s.release(ctx, move))
	}
	return cmp.Or(answer.Message, asking(node.Name)), err
}

func asking(node string) string { return "the slot of " + node + " is being asked for" }

// keep holds on to the slot of a move whose pods are down. Work that has begun is under no limit.
func (s *slots) keep(ctx context.Context, move client.ObjectKey, node string) error {
	if err := s.start(); err != nil {
		return err
	}
	_, err := s.ask(ctx, node, disruption.Request{Holder: holder(move), Begun: true})
	return err
}

// ask makes a request for the Node that the count knows by a name.
func (s *slots) ask(ctx context.Context, name string, request disruption.Request) (disruption.Answer, error) {
	request.Node = s.nodes.Get("", name)
	if request.Node == nil {
		return disruption.Answer{}, nil
	}
	answers, _, err := s.ledger.Sync(ctx, request.Holder, []disruption.Request{request})
	return answers[request.Node.UID], err
}

// release ends a move's work on its node. The slot stays until the pods that were stopped are Ready again.
func (s *slots) release(ctx context.Context, move client.ObjectKey) error {
	s.mu.Lock()
	ledger := s.ledger
	s.mu.Unlock()
	if ledger == nil {
		return nil
	}
	_, _, err := ledger.Sync(ctx, holder(move), nil)
	return err
}
