package harness

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"nodekit.dev/nodekit/e2e/harness/cluster"
	"nodekit.dev/nodekit/internal/timing"
)

// Timeout is how long a wait lasts before it fails. It says nothing about how fast nodekit is.
const Timeout = 90 * time.Second

// Eventually waits until check returns nil. On failure it shows check's last error.
func (s *Story) Eventually(what string, check func() error) {
	s.Helper()
	s.Within(Timeout, what, check)
}

// Within is Eventually for what takes longer than Timeout by design.
func (s *Story) Within(timeout time.Duration, what string, check func() error) {
	s.Helper()
	if err := cluster.Poll(s.ctx, timeout, func(context.Context) error { return check() }); err != nil {
		s.Fatalf("still waiting for %s %v", what, err)
	}
}

// Await rereads an object until it exists and ok returns true. On failure it shows the object.
func (s *Story) Await(object client.Object, what string, ok func() bool) {
	s.Helper()
	s.Eventually(what, func() error {
		if err := s.refresh(object); err != nil || ok() {
			return err
		}
		return lastSeen{object}
	})
}

// AwaitGone waits until an object is gone, or another has taken its name.
func (s *Story) AwaitGone(object client.Object) {
	s.Helper()
	uid, current := object.GetUID(), object.DeepCopyObject().(client.Object)
	s.Eventually(object.GetName()+" to go", func() error {
		err := s.refresh(current)
		switch {
		case apierrors.IsNotFound(err), err == nil && uid != "" && current.GetUID() != uid:
			return nil
		case err != nil:
			return err
		}
		return lastSeen{current}
	})
}

// AwaitEvent waits for an event about the object, of this reason, and returns it.
func (s *Story) AwaitEvent(object client.Object, reason string) corev1.Event {
	s.Helper()
	fields := client.MatchingFields{"involvedObject.name": object.GetName()}
	if uid := object.GetUID(); uid != "" {
		fields["involvedObject.uid"] = string(uid)
	}
	var found corev1.Event
	s.Eventually(fmt.Sprintf("a %s event on %s", reason, object.GetName()), func() error {
		var events corev1.EventList
		if err := s.Client.List(s.ctx, &events, fields); err != nil {
			return err
		}
		seen := []string{"its events are:"}
		for _, found = range events.Items {
			if found.Reason == reason {
				return nil
			}
			seen = append(seen, found.Reason+": "+found.Message)
		}
		return errors.New(strings.Join(seen, "\n  "))
	})
	return found
}

// Throughout asserts that something does not happen: invariant must return nil before, during and
// after steps. End the steps by waiting for proof that nodekit has had its chance, such as a verdict,
// an event, or the PV of a disk attached later. invariant runs on another goroutine, so it must
// return errors and not call methods that end the story.
func (s *Story) Throughout(what string, invariant func() error, steps func()) {
	s.Helper()
	if err := invariant(); err != nil {
		s.Fatalf("%s: not so to begin with: %v", what, err)
	}
	ctx, stop := context.WithCancel(s.ctx)
	result := make(chan error)
	go func() {
		var err error
		for last := false; err == nil && !last; err = invariant() {
			last = timing.Sleep(ctx, 50*time.Millisecond) != nil
		}
		result <- err
	}()
	defer func() {
		s.Helper()
		stop()
		if err := <-result; err != nil {
			s.Fatalf("%s: no longer so: %v", what, err)
		}
	}()
	steps()
}

// refresh reads into an emptied object, because decoding keeps fields that the server has dropped.
func (s *Story) refresh(object client.Object) error {
	fresh := reflect.New(reflect.TypeOf(object).Elem())
	if u, ok := fresh.Interface().(*unstructured.Unstructured); ok {
		u.SetGroupVersionKind(object.GetObjectKind().GroupVersionKind())
	}
	if err := s.Client.Get(s.ctx, client.ObjectKeyFromObject(object), fresh.Interface().(client.Object)); err != nil {
		return err
	}
	reflect.ValueOf(object).Elem().Set(fresh.Elem())
	return nil
}

// lastSeen is formatted only if it turns out to be a wait's last answer.
type lastSeen struct{ object client.Object }

func (l lastSeen) Error() string {
	object := l.object.DeepCopyObject().(client.Object)
	object.SetManagedFields(nil)
	return "last seen:\n" + toYAML(object)
}

func toYAML[V any](value V) string {
	text, err := yaml.Marshal(value)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
