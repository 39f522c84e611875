package ledger

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"nodekit.dev/nodekit/diskmaker/internal/device/identity"
)

type memory struct {
	Ledger
	unreadable, unwritable error
	writes                 int
}

func (m *memory) Load(context.Context) (Ledger, error) { return m.Ledger, m.unreadable }

func (m *memory) Save(_ context.Context, l Ledger) error {
	if m.unwritable == nil {
		m.Ledger, m.unreadable = l, nil
		m.writes++
	}
	return m.unwritable
}

// over has a clock that is far behind, so revisions must rise without it.
func over(node, cluster *memory, dirs ...string) *Copies {
	return &Copies{Log: slog.New(slog.DiscardHandler), Node: []Store{node}, Cluster: cluster, Dirs: dirs, Now: func() time.Time { return time.Unix(0, 0) }}
}

func at(revision int64, volumes ...Record) Ledger {
	return Ledger{Revision: revision, Volumes: volumes}
}

func (r Record) since(revision int64) Record {
	r.Revision = revision
	return r
}

func TestCopiesAreMerged(t *testing.T) {
	in := func(state State) Record { return Record{Name: "v", Path: "/a/v", State: state} }
	held := func(cause Cause, nonce string) Record {
		return Record{Name: "v", Path: "/a/v", State: Held, Cause: cause, Nonce: nonce}
	}
	cleaning := func(by Consent) Record {
		return Record{Name: "v", Path: "/a/v", State: Cleaning, Consent: by, Ended: true, Zeroed: 1}
	}
	verified := Record{Name: "v", Path: "/a/v", State: Offered, Contents: "c", Witness: "w", CleanedBy: "zeroes"}
	disputed := Record{Name: "v", Path: "/a/v", State: Offered, Contents: Disputed}
	policy, none := cleaning(ByPolicy), Record{}
	for name, c := range map[string]struct {
		node, cluster Ledger
		dirs          []string
		want          Record
	}{
		"in step":                       {node: at(5, policy.since(5)), cluster: at(5, policy.since(5)), want: policy},
		"the node's is later":           {node: at(6, policy.since(6)), cluster: at(5, in(Used).since(5)), want: policy},
		"the cluster's is later":        {node: at(5, in(Offered).since(5)), cluster: at(6, policy.since(6)), want: in(Used)},
		"a tie":                         {node: at(0, in(Offered)), cluster: at(0, in(Held)), want: in(Held)},
		"an offer after a use":          {node: at(6, verified.since(6)), cluster: at(5, in(Used).since(5)), want: disputed},
		"an offer after a clean":        {node: at(6, verified.since(6)), cluster: at(5, policy.since(5)), want: verified},
		"no cluster's copy":             {node: at(5, policy.since(5)), want: policy},
		"a later cluster lacks it":      {node: at(5, policy.since(5)), cluster: at(6), want: in(Used)},
		"a reinstall in a decided wipe": {cluster: at(5, cleaning(ByDecision).since(5)), want: held(Rewound, "")},
		"a reinstall in a force-wipe":   {cluster: at(5, cleaning(ByForce).since(5)), want: held(CalledOff, "")},
		"a reinstall while forgetting":  {cluster: at(5, in(Forgotten).since(5)), want: in(Forgotten)},
		"an older node lacks it":        {node: at(4), cluster: at(5, in(Clean).since(5)), want: in(Offered)},
		"the node dropped a free one":   {node: at(6), cluster: at(5, in(Offered).since(5)), want: none},
		"the node forgot it":            {node: at(6), cluster: at(5, in(Forgotten).since(5)), want: none},
		"the node dropped a used one":   {node: at(6), cluster: at(5, policy.since(5)), want: held(Rewound, "6")},
		"another installation's":        {node: at(6), cluster: at(5, policy.since(5)), dirs: []string{"/b"}, want: policy},
		"one that another has dropped":  {node: at(5, in(Offered).since(5)), cluster: at(6), dirs: []string{"/b"}, want: none},
		"a directory that was taken over": {
			node: Ledger{Revision: 6, Dirs: []string{"/b"}}, cluster: at(5, in(Used).since(5)), dirs: []string{"/a"}, want: in(Used),
		},
	} {
		t.Run(name, func(t *testing.T) {
			var want Ledger
			if c.want != none {
				want.Volumes = []Record{c.want}
			}
			node, cluster := &memory{Ledger: c.node}, &memory{Ledger: c.cluster}
			for start := range 2 {
				copies, before := over(node, cluster, c.dirs...), node.writes+cluster.writes
				l := must(copies.Load(t.Context()))
				if diff := cmp.Diff(want.Volumes, l.Volumes); diff != "" || l.Revision != 0 {
					t.Fatalf("start %d, revision %d: %s", start, l.Revision, diff)
				}
				if err := copies.Save(t.Context(), l); err != nil || !node.Equal(cluster.Ledger) {
					t.Fatalf("the copies are %+v and %+v after %v", node, cluster, err)
				}
				if start > 0 && node.writes+cluster.writes > before {
					t.Error("a restart wrote")
				}
			}
		})
	}
}

func TestTheListsOfCopiesAreUnited(t *testing.T) {
	one, two := identity.Identity{WWID: "1"}, identity.Identity{WWID: "2"}
	node := Ledger{
		Revision: 2, ForceWipes: []ForceWipe{{Identity: one}}, Spares: []Spare{{Identity: one}},
		Former: []Former{{Identity: one, Cleaned: "c"}, {Identity: two}}, Obeyed: []Obeyed{{Code: "1"}},
		Failing: []Failing{{one, 5}},
	}
	cluster := Ledger{
		Revision: 1, ForceWipes: []ForceWipe{{Identity: two}, {Identity: identity.Identity{WWID: "1", Boot: "earlier"}}}, Spares: []Spare{{Identity: two}},
		Former: []Former{{Identity: one}, {Identity: two, Cleaned: "c"}}, Obeyed: []Obeyed{{Code: "2"}},
		Failing: []Failing{{one, 4}, {two, 1}},
	}
	want := Ledger{
		ForceWipes: []ForceWipe{{Identity: one}, {Identity: two}}, Spares: []Spare{{Identity: one}, {Identity: two}},
		Former: []Former{{Identity: two}, {Identity: one}}, Obeyed: []Obeyed{{Code: "1"}, {Code: "2"}},
		Failing: []Failing{{one, 5}, {two, 1}},
	}
	if got := must(over(&memory{Ledger: node}, &memory{Ledger: cluster}).Load(t.Context())); !got.Equal(want) {
		t.Errorf("got %+v", got)
	}
}

func TestTheMoreCautiousAccountOfAFormerVolumeWins(t *testing.T) {
	rising := []Former{{Cleaned: "c"}, {Cleaned: Preloaded}, {LeftBlank: true}, {}}
	for i, one := range rising {
		for j, other := range rising {
			node, cluster := Ledger{Revision: 2, Former: []Former{one}}, Ledger{Revision: 1, Former: []Former{other}}
			if got := must(over(&memory{Ledger: node}, &memory{Ledger: cluster}).Load(t.Context())); !got.Equal(Ledger{Former: []Former{rising[max(i, j)]}}) {
				t.Errorf("%d and %d gave %+v", i, j, got.Former)
			}
		}
	}
}

func TestOnlyASoundCopyStandsInForADamagedOne(t *testing.T) {
	sound, newer := at(1, volumeAt("/a/1", Held).since(1)), errors.New("format version 3")
	if _, err := over(&memory{unreadable: ErrDamaged}, &memory{}).Load(t.Context()); !errors.Is(err, ErrDamaged) {
		t.Errorf("with no other copy: %v", err)
	}
	if _, err := over(&memory{Ledger: sound}, &memory{unreadable: newer}).Load(t.Context()); !errors.Is(err, newer) {
		t.Errorf("with a copy of a later release: %v", err)
	}
	damaged := &memory{unreadable: ErrDamaged}
	copies := over(damaged, &memory{Ledger: sound})
	if err := copies.Save(t.Context(), must(copies.Load(t.Context()))); err != nil || len(damaged.Volumes) != 1 {
		t.Fatalf("it was rebuilt as %+v, %v", damaged, err)
	}
	// The hold is the same, but for its code.
	want := volumeAt("/a/1", Held).since(2)
	want.Nonce = damaged.Volumes[0].Nonce
	if !damaged.Equal(at(2, want)) || want.Nonce == sound.Volumes[0].Nonce {
		t.Errorf("it was rebuilt as %+v", damaged)
	}
}

func TestTheClustersCopyIsNeverAhead(t *testing.T) {
	full := errors.New("no space")
	node, cluster := &memory{Ledger: at(9, volumeAt("/a/1", Held).since(3)), unwritable: full}, &memory{}
	copies := over(node, cluster)
	l := must(copies.Load(t.Context()))
	l.Volumes = append(l.Volumes, volumeAt("/a/2", Used))
	if err := copies.Save(t.Context(), l); !errors.Is(err, full) || cluster.writes > 0 {
		t.Fatalf("got %v, and %d writes to the cluster", err, cluster.writes)
	}
	node.unwritable, cluster.unwritable = nil, full
	if err := copies.Save(t.Context(), l); !errors.Is(err, full) {
		t.Fatalf("got %v", err)
	}
	cluster.unwritable = nil
	want := at(0, volumeAt("/a/1", Held).since(3), volumeAt("/a/2", Used).since(10))
	if err := copies.Save(t.Context(), l); err != nil || node.writes != 1 || !cluster.Equal(want) || l.Volumes[1].Revision != 0 {
		t.Errorf("got %v, %d writes to the node, and %+v", err, node.writes, cluster)
	}
}
