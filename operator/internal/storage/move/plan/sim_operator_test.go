package plan_test

import (
	"reflect"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/operator/api/move/fit"
	move "nodekit.dev/nodekit/operator/api/move/v1alpha1"
	"nodekit.dev/nodekit/operator/internal/storage/move/plan"
)

// A mover's annotations stand for its arguments.
const sourceKey, controllerKey = "source", "controller"

// operator makes the requests of the move's controller, in their order. Anything may happen between two of them.
type operator struct {
	starts int
	// step has what remains of a step of the move stepping, and settling of a look at a marked PV.
	step, settling requests
	stepping       types.UID
	looked         map[string]look
}

type requests []func()

func (r *requests) add(more ...func()) { *r = append(*r, more...) }

func (r *requests) next() {
	first := (*r)[0]
	*r = (*r)[1:]
	first()
}

// look is the latest at a PV. The next comes when the PV changes, or when Settle has asked for it.
type look struct {
	version string
	again   time.Time
}

func (s *sim) killOperator() {
	s.operator = operator{starts: s.starts + 1, looked: map[string]look{}}
}

func (s *sim) takeStep() {
	for s.request(); len(s.step) > 0; {
		s.request()
	}
}

// request makes the next request of a step, or begins one.
func (s *sim) request() {
	if len(s.step) > 0 {
		s.step.next()
		return
	}
	for _, m := range all[*Move](&s.api) {
		switch begun := m.Status.Target.Name != ""; {
		case m.Status.Phase.Ended(), !begun && m.DeletionTimestamp != nil:
			s.dropFinalizer(m, move.Finalizer)
		case !begun:
			s.admit(m)
		default:
			s.observe(m)
		}
	}
}

func (s *sim) workload(claim *Claim) *fit.Workload {
	w := &fit.Workload{Claim: claim, Pods: s.tenantPods()}
	if pv := s.pv(claim.Spec.VolumeName); pv != nil && pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.UID == claim.UID {
		w.Source = pv
	}
	return w
}

func (s *sim) tenantPods() (pods []Pod) {
	for _, pod := range s.podsIn(tenant) {
		pods = append(pods, *pod)
	}
	return pods
}

func (s *sim) admit(m *Move) {
	c := &plan.Candidate{Now: s.now, Move: m, Operator: system, Leader: s.leaderOf(m)}
	if claim := s.claim(); claim != nil {
		c.Workload = s.workload(claim)
		if source := c.Workload.Source; source != nil && s.node(s.disk(source.Name).node) != nil {
			c.Node = s.disk(source.Name).node
		}
	}
	if c.WantsTarget() {
		c.Choice = s.choose(c.Node)
	}
	status := plan.Admit(c)
	s.stepping = m.UID
	s.step.add(func() {
		if status.Phase == move.Copying && !hasFinalizer(m, move.Finalizer) && s.current(m) {
			m = edit(&s.api, m, func(m *Move) { m.Finalizers = []string{move.Finalizer} })
		}
	}, func() { s.store(m, status) })
}

func (s *sim) choose(from string) fit.Choice {
	choice := fit.Choice{Refusal: "nothing is free"}
	for _, d := range s.disks {
		if pv := s.pv(d.name); fit.Free(pv) && fit.Problem(pv) == "" && s.up(d.node) {
			choice = fit.Choice{Volume: pv, Node: d.node, Companions: s.companions()}
			if s.sameNode == (d.node == from) {
				break
			}
		}
	}
	return choice
}

func (s *sim) observe(m *Move) {
	w, status := &plan.World{Now: s.now, Move: m}, m.Status
	read := func(v move.Volume) (*PV, *corev1.Node) {
		if pv := s.pv(v.Name); pv.UID == v.UID {
			return pv, s.node(v.Node)
		}
		return nil, s.node(v.Node)
	}
	s.stepping = m.UID
	s.step.add(func() {
		w.Source, w.SourceNode = read(status.Source)
		sender, receiver := plan.MoverNames(m.UID)
		w.Sender.Pod, w.Receiver.Pod = get[*Pod](&s.api, system, sender), get[*Pod](&s.api, system, receiver)
	}, func() {
		w.Target, w.TargetNode = read(status.Target)
		s.readGroup(w)
	}, func() {
		w.Claim, w.Staging, w.NamespaceEnding = s.claim(), get[*Claim](&s.api, system, plan.StagingName(m.UID)), s.ending
	}, func() {
		w.Pods = s.tenantPods()
		if !s.deployment {
			w.Set = &appsv1.StatefulSet{}
		}
	}, func() {
		s.hearMovers(w)
		s.rehearse(w)
		step := plan.Next(w)
		if step.Movers {
			step.Actions = append(step.Actions, s.keepMovers(w)...)
		}
		s.act(&s.step, step.Actions, func(error) { s.store(m, step.Status) })
	})
}

func (s *sim) obeys(pod *Pod) bool { return pod.Annotations[controllerKey] == strconv.Itoa(s.starts) }

func (s *sim) hearMovers(w *plan.World) {
	ends := []*plan.End{&w.Receiver, &w.Sender}
	for _, end := range ends {
		if pod := end.Pod; pod == nil || pod.DeletionTimestamp != nil || !s.obeys(pod) || pod.Status.Phase != corev1.PodRunning {
			end.Waiting = "a mover is not running"
		}
	}
	order, ordered := plan.Order(w, 0)
	if !ordered || w.Sender.Waiting != "" || w.Receiver.Waiting != "" || !plan.MayCopy(w) {
		return
	}
	for i, end := range ends {
		own, peer := s.process(end.Pod), s.process(ends[1-i].Pod)
		if own == nil || peer == nil || !s.up(own.disk.node) {
			end.Waiting = "a mover can't be reached"
			return
		}
		order.Peer.Fingerprint = peer.key
		if order != own.order {
			s.progress++
		}
		end.Report = own.obey(order)
	}
}

func (s *sim) rehearse(w *plan.World) {
	if !plan.ReadyToStop(w.Move) || !plan.MayCopy(w) {
		return
	}
	w.Refusal = s.workload(w.Claim).Refusal()
	if s.budgetRefuses || !s.up(w.SourceNode.Name) || !s.up(w.TargetNode.Name) || w.TargetNode.Spec.Unschedulable {
		w.Blocker = "a budget or a node is in the way"
	}
}

func (s *sim) keepMovers(w *plan.World) (actions []plan.Action) {
	keep := func(have *Pod, name, source string, spec corev1.PodSpec) {
		annotations := map[string]string{controllerKey: strconv.Itoa(s.starts), sourceKey: source}
		if have == nil {
			actions = append(actions, plan.Action{Verb: plan.Create, Object: &Pod{ObjectMeta: metav1.ObjectMeta{Namespace: system, Name: name, Annotations: annotations}, Spec: spec}})
		} else if !s.obeys(have) {
			actions = append(actions, plan.Action{Verb: plan.Delete, Object: have})
		}
	}
	sender, receiver := plan.MoverNames(w.Move.UID)
	keep(w.Receiver.Pod, receiver, "", corev1.PodSpec{NodeName: w.Move.Status.Target.Node, Volumes: withClaim(w.Staging.Name)})
	keep(w.Sender.Pod, sender, w.Source.Name, corev1.PodSpec{NodeName: w.Move.Status.Source.Node})
	return actions
}

// act queues actions, which are taken until one fails.
func (s *sim) act(queue *requests, actions []plan.Action, then func(error)) {
	var err error
	for _, a := range actions {
		queue.add(func() {
			if err == nil {
				err = s.perform(a)
				s.t.Logf("   %s %T %s: %v", a.Verb, a.Object, a.Object.GetName(), err)
				s.check()
			}
		})
	}
	queue.add(func() { then(err) })
}

func (s *sim) perform(a plan.Action) error {
	i, locked := s.index(a.Object), a.Verb == plan.Patch || a.Verb == plan.DeleteUnchanged
	switch uid := a.Object.GetUID(); {
	case a.Verb == plan.Create && is[*Move](a.Object) && s.companion != nil:
		return s.companion.create(a.Object)
	case a.Verb == plan.Create:
		return s.create(a.Object)
	case locked && !s.current(a.Object), i >= 0 && a.Verb != plan.Touch && uid != "" && uid != s.objects[i].GetUID():
		return errConflict
	case i < 0:
		return nil
	}
	live := s.objects[i]
	s.checkWrite(a, live)
	switch a.Verb {
	case plan.Patch:
		s.put(a.Object)
	case plan.DeleteUnchanged:
		s.delete(live, metav1.FinalizerOrphanDependents)
	case plan.Touch:
		edit(&s.api, live.(*Claim), func(claim *Claim) {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, plan.TouchedAnnotation, s.now.String())
		})
		s.progress--
	case plan.Evict:
		if s.budgetRefuses && live.(*Pod).Status.Phase == corev1.PodRunning {
			return errRefused
		}
		s.noteEviction(live.(*Pod))
		s.delete(live)
	default:
		s.delete(live)
	}
	return nil
}

func (s *sim) store(m *Move, status move.VolumeMoveStatus) {
	if !reflect.DeepEqual(m.Status, status) && edit(&s.api, m, func(m *Move) { m.Status = status }) != nil {
		s.t.Logf("   %s: %s", status.Phase, status.Message)
		s.noteStatus(status)
	}
}

// settle finishes the look that is under way, or takes a whole one at a disk's PV.
func (s *sim) settle(d *disk) {
	for s.settleRequest(d); len(s.settling) > 0; {
		s.settling.next()
	}
}

func (s *sim) settleRequest(d *disk) {
	if len(s.settling) > 0 {
		s.settling.next()
		return
	}
	pv, last := s.pv(d.name), s.looked[d.name]
	if pv.Labels[volumekeys.MoveLabel] == "" || last.version == pv.ResourceVersion && (last.again.IsZero() || s.now.Before(last.again)) {
		return
	}
	m, mark := plan.Marked{Now: s.now, Operator: system, PV: pv}, volumekeys.ReadMoveMark(pv)
	s.settling.add(func() {
		m.Active = len(s.step) > 0 && s.stepping == mark.UID ||
			slices.ContainsFunc(all[*Move](&s.api), func(m *Move) bool { return m.UID == mark.UID && !m.Status.Phase.Ended() })
	}, func() {
		if ref := pv.Spec.ClaimRef; ref != nil {
			m.Claim, m.NamespaceEnding = get[*Claim](&s.api, ref.Namespace, ref.Name), s.ending && ref.Namespace == tenant
		}
		m.Successor = s.pv(mark.Successor)
		m.SuccessorDown = m.Successor != nil && !s.up(s.disk(mark.Successor).node)
		actions, again := plan.Settle(m)
		s.act(&s.settling, actions, func(err error) {
			switch {
			case err != nil:
				delete(s.looked, d.name)
			case again > 0:
				s.looked[d.name] = look{pv.ResourceVersion, s.now.Add(again)}
			default:
				s.looked[d.name] = look{version: pv.ResourceVersion}
			}
		})
	})
}
