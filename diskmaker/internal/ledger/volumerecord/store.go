package volumerecord

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/kube/backoff"
	"nodekit.dev/nodekit/internal/kube/loop"
	"nodekit.dev/nodekit/internal/timing"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

const requestTimeout = 30 * time.Second

// Store is a ledger.Store in one VolumeRecord.
type Store struct {
	Client          client.WithWatch
	Namespace, Node string
	Log             *slog.Logger
	// Relisted, if set, is told when Run's watch has begun with a list. Differs, if set, is told when that
	// watch shows a record that is not the agent's latest, as after a restore of etcd. Neither may block.
	Relisted, Differs func()

	// absent means that the cluster has no such kind, or that the agent has no permission to it.
	absent atomic.Bool
	loaded loop.Trigger

	mu sync.Mutex
	// wanted is the object as it should be, and stored as it was last read or written. Nil is no object.
	wanted, stored *report.VolumeRecord
	// unreadable means that nothing is wanted until the next Save, as the stored record could not be decoded.
	unreadable bool
	// doubted means that stored may be out of date.
	doubted bool
	// written has the resource versions of this agent's writes that the watch has yet to show.
	written []string
}

// New returns a Store that has made no request.
func New(c client.WithWatch, namespace, node string, log *slog.Logger) *Store {
	return &Store{Client: c, Namespace: namespace, Node: node, Log: log, loaded: loop.NewTrigger()}
}

// Load implements ledger.Store. It waits for an answer, however long the API server takes to give one.
func (s *Store) Load(ctx context.Context) (ledger.Ledger, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.awaitAnswer(ctx); err != nil || s.absent.Load() {
		return ledger.Ledger{}, err
	}
	s.loaded.Notify()
	s.wanted, s.unreadable = nil, false
	if s.stored == nil {
		return ledger.Ledger{}, nil
	}
	l, err := ledger.Unpack(s.stored.Spec.Record)
	if err != nil {
		s.unreadable = true
		return l, ledger.Unreadable("VolumeRecord "+s.name(), "delete that object", err)
	}
	s.wanted = s.around(l, s.stored.Spec.Record)
	return l, nil
}

func (s *Store) awaitAnswer(ctx context.Context) error {
	for failures := backoff.Failures(0); ; {
		err := s.read(ctx)
		if err == nil {
			return nil
		}
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			s.absent.Store(true)
			s.Log.Info("The record is kept on this node alone: holds won't outlast a reinstall, and other nodes' records can't be searched for a shared disk. "+
				"Install the VolumeRecord CRD, grant the chart's rights on volumerecords, and restart this pod", "answer", err.Error())
			return nil
		}
		s.Log.Error("Reading the cluster's copy of the record failed, and will be tried again", "error", err)
		if timing.Sleep(ctx, failures.Add(err, 3*time.Second)) != nil {
			return ctx.Err()
		}
	}
}

// read lists by name, since the answer to a get doesn't tell a missing object from a missing kind.
func (s *Store) read(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var list report.VolumeRecordList
	if err := s.Client.List(ctx, &list, kube.Named(s.name())); err != nil {
		return fmt.Errorf("reading VolumeRecord %s: %w", s.name(), err)
	}
	s.stored, s.doubted = nil, false
	if len(list.Items) > 0 {
		s.stored = &list.Items[0]
	}
	return nil
}

// Save implements ledger.Store.
func (s *Store) Save(ctx context.Context, l ledger.Ledger) error {
	if s.absent.Load() {
		return nil
	}
	wanted, err := s.object(l)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted, s.unreadable = wanted, false
	return s.reconcile(ctx)
}

// reconcile makes one request, unless someone else has touched the object.
func (s *Store) reconcile(ctx context.Context) error {
	overtaken := func(err error) bool { return loop.LostRace(err) || apierrors.IsNotFound(err) }
	return retry.OnError(retry.DefaultRetry, overtaken, func() error {
		if s.doubted {
			if err := s.read(ctx); err != nil {
				return err
			}
		}
		if agree(s.stored, s.wanted) {
			return nil
		}
		now, err := s.write(ctx)
		if err != nil {
			s.doubted = true
			return fmt.Errorf("writing VolumeRecord %s: %w", s.name(), err)
		}
		s.stored = now
		if now != nil {
			s.written = append(s.written, now.ResourceVersion)
		}
		return nil
	})
}

func (s *Store) write(ctx context.Context) (*report.VolumeRecord, error) {
	if s.wanted == nil {
		return nil, client.IgnoreNotFound(s.Client.Delete(ctx, s.stored))
	}
	if s.stored == nil {
		o := s.wanted.DeepCopy()
		return o, s.Client.Create(ctx, o)
	}
	o := laidOver(s.stored, s.wanted)
	return o, s.Client.Update(ctx, o)
}
