// Package ledger is the node's own record of its volumes, and keeps that record in files and API objects.
// The record lasts longer than the PVs, so that a volume that was used is never mistaken for a new one.
package ledger

import (
	"context"
	"slices"
	"sort"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodekit.dev/nodekit/diskmaker/internal/device/identity"
	"nodekit.dev/nodekit/internal/volumekeys"
)

// Store keeps a Ledger.
type Store interface {
	// Load returns the empty Ledger only if none was ever saved. After ErrDamaged, Save replaces what is stored.
	Load(ctx context.Context) (Ledger, error)
	// Save returns once the Ledger would survive a crash.
	Save(ctx context.Context, l Ledger) error
}

// Ledger is everything that an agent remembers.
type Ledger struct {
	// Volumes are put in order of name by each plan.
	Volumes    []Record    `json:"volumes,omitempty"`
	ForceWipes []ForceWipe `json:"forceWipes,omitempty"`
	Spares     []Spare     `json:"spares,omitempty"`
	Former     []Former    `json:"former,omitempty"`
	Obeyed     []Obeyed    `json:"obeyed,omitempty"`
	Failing    []Failing   `json:"failing,omitempty"`
	// Surveyed means that the cluster was searched for this node's PVs that lack its label.
	Surveyed bool `json:"surveyed,omitempty"`
	// Unlabelled names those PVs, which no watch by label shows.
	Unlabelled []string `json:"unlabelled,omitempty"`

	// Revision orders the copies of a ledger, and Dirs are those of the Copies that wrote it.
	// Only Copies sets them, and its caller never sees them.
	Revision int64    `json:"revision,omitempty"`
	Dirs     []string `json:"dirs,omitempty"`
}

// Equal reports whether saving other would change nothing.
func (l Ledger) Equal(other Ledger) bool {
	return l.Surveyed == other.Surveyed && slices.Equal(l.Volumes, other.Volumes) &&
		slices.Equal(l.ForceWipes, other.ForceWipes) && slices.Equal(l.Spares, other.Spares) && slices.Equal(l.Former, other.Former) &&
		slices.Equal(l.Obeyed, other.Obeyed) && slices.Equal(l.Failing, other.Failing) && slices.Equal(l.Unlabelled, other.Unlabelled)
}

// Find returns a volume's record in a planned Ledger, or nil.
func (l Ledger) Find(name string) *Record {
	i := sort.Search(len(l.Volumes), func(i int) bool { return l.Volumes[i].Name >= name })
	if i == len(l.Volumes) || l.Volumes[i].Name != name {
		return nil
	}
	return &l.Volumes[i]
}

// State is what may be on a volume's disk.
type State string

// The states.
const (
	// Clean has nothing of a tenant's on it, and has no PV that could be bound.
	Clean State = "Clean"
	// Offered may have a PV, which has not been seen with a claim.
	Offered State = "Offered"
	// Used has had a claim.
	Used State = "Used"
	// Cleaning is Used, with consent to clean it.
	Cleaning State = "Cleaning"
	// Cleaned has been cleaned, and may still have its old PV.
	Cleaned State = "Cleaned"
	// Held may have data that nobody has agreed to lose, and waits for an administrator's decision.
	Held State = "Held"
	// Forgotten leaves the ledger once its PV has gone.
	Forgotten State = "Forgotten"
)

// Cause is why a volume is Held.
type Cause string

// The causes. Package plan explains each in heldBecause.
const (
	Vanished      Cause = "Vanished"
	Retained      Cause = "Retained"
	GivenUp       Cause = "GivenUp"
	FoundReleased Cause = "FoundReleased"
	Rewound       Cause = "Rewound"
	Leftover      Cause = "Leftover"
	Foreign       Cause = "Foreign"
	CalledOff     Cause = "CalledOff"
	Restored      Cause = "Restored"
	Reclaimed     Cause = "Reclaimed"
	Unclaimed     Cause = "Unclaimed"
	Unrecorded    Cause = "Unrecorded"
	Overwritten   Cause = "Overwritten"
	ClassRetains  Cause = "ClassRetains"
	WrongMode     Cause = "WrongMode"
	Shared        Cause = "Shared"
)

// Owner names a LocalVolume or LocalVolumeSet. A directory of the static provisioner has none.
type Owner struct {
	Kind string `json:"kind,omitempty"`
	Name string `json:"name,omitempty"`
}

// Record is one volume.
type Record struct {
	// Name is the name of its PVs, and Path their spec.local.path.
	Name  string `json:"name"`
	Path  string `json:"path"`
	Class string `json:"class,omitempty"`
	Owner Owner  `json:"owner,omitzero"`
	// Source is the entry of devicePaths that selected it.
	Source string `json:"source,omitempty"`
	// Target is where its link should point, while that is the right disk.
	Target   string            `json:"target,omitempty"`
	Identity identity.Identity `json:"identity"`
	// ContestedID is an id that an adopted volume's link pointed to while udev gave it to two disks. It identifies neither, even once one has gone.
	ContestedID string `json:"contestedID,omitempty"`
	// NewInBoot is the boot in which it was taken as a disk with no signature.
	NewInBoot string `json:"newInBoot,omitempty"`
	// Retired means that the volume has given up its name and path, and only keeps its disk from being offered.
	Retired bool `json:"retired,omitempty"`
	// ForeignPV names someone else's PV that was seen on the disk. The disk stays that PV's even if the PV's path stops leading to it.
	ForeignPV string `json:"foreignPV,omitempty"`

	State State `json:"state"`
	Cause Cause `json:"cause,omitempty"`
	// Nonce changes with each decision, so that none is obeyed twice.
	Nonce string `json:"nonce,omitempty"`

	// Publication is a token that identifies a PV before it has a UID. It is saved here first, and then written on the PV.
	Publication string    `json:"publication,omitempty"`
	PV          types.UID `json:"pv,omitempty"`
	Claim       types.UID `json:"claim,omitempty"`
	// ClaimName is the claim's namespace, a slash, and its name.
	ClaimName string `json:"claimName,omitempty"`
	// ClaimedAt is the PV's resourceVersion when Claim was first seen. For a PV that has had no claim, it is from when the PV was first seen.
	ClaimedAt string `json:"claimedAt,omitempty"`
	// Tenancy is how the PV stood when it was last seen, from its first claim on.
	Tenancy Tenancy `json:"tenancy,omitzero"`
	// Ended means that the PV's last state is known, so its absence hides nothing.
	Ended bool `json:"ended,omitempty"`
	// Witness is the disk's write counter, as in disk.Probe, from when the disk was last known to be clean.
	Witness string `json:"witness,omitempty"`
	// Contents is the digest of the disk's samples when it was cleaned, found fit to offer, or proposed for offering.
	Contents string `json:"contents,omitempty"`

	Consent Consent `json:"consent,omitempty"`
	// Zeroed is how many bytes an unfinished clean need not zero again.
	Zeroed int64 `json:"zeroed,omitempty"`
	// CleanedBy describes the latest clean, for the next PV.
	CleanedBy string `json:"cleanedBy,omitempty"`

	// Revision is the ledger's when this record last changed. The caller of Copies never sees it.
	Revision int64 `json:"revision,omitempty"`
}

// Empty reports whether the disk is known to be blank or cleaned. One that has had no tenant may still have the data that it was offered with.
func (r Record) Empty() bool {
	return !r.State.MayHaveData() && (r.Contents == volumekeys.BlankContents || r.CleanedBy != "")
}

// Tenancy is what the agent last saw of a PV that has had a claim.
type Tenancy struct {
	// Phase is Bound or Released, or Available once an administrator has removed the claimRef.
	Phase  corev1.PersistentVolumePhase         `json:"phase,omitempty"`
	Policy corev1.PersistentVolumeReclaimPolicy `json:"policy,omitempty"`
	// Inherited means that the PV had another claim before this one.
	Inherited bool `json:"inherited,omitempty"`
	// Noted means that the PV has had the annotation that names this claim.
	Noted bool `json:"noted,omitempty"`
	// ClassRetains means that the PV's policy was out of date when it was bound, and its class said Retain.
	ClassRetains bool `json:"classRetains,omitempty"`
	// CleanAfter is the last delay that the volume's selector asked for, so that the delay outlasts the selector.
	CleanAfter time.Duration `json:"cleanAfter,omitempty"`
	// ReleasedAt is when a volume with such a delay was first seen Released, in seconds since 1970.
	ReleasedAt int64 `json:"releasedAt,omitempty"`
	// PartlyCleaned means that a clean has begun to write, though it may have been called off since.
	PartlyCleaned bool `json:"partlyCleaned,omitempty"`
}

// CleanAt is when the delay after the claim's deletion ends. It is zero if there is no delay, or the claim exists.
func (t Tenancy) CleanAt() time.Time {
	if t.ReleasedAt == 0 {
		return time.Time{}
	}
	return time.Unix(t.ReleasedAt, 0).Add(t.CleanAfter)
}

// MayHaveData reports whether the disk may have what a tenant wrote.
func (s State) MayHaveData() bool { return s != Clean && s != Offered && s != Cleaned }

// Consent is who agreed to a clean.
type Consent string

// The sources of consent.
const (
	// ByPolicy means that the PV had policy Delete and lost its claim.
	ByPolicy   Consent = "Policy"
	ByDecision Consent = "Decision"
	ByForce    Consent = "ForceWipe"
)

// ForceWipe remembers that an owner's force-wipe has fired.
type ForceWipe struct {
	Owner    types.UID         `json:"owner"`
	Source   string            `json:"source"`
	Identity identity.Identity `json:"identity"`
}

// Spare is a blank disk that a class wanted, and that has no volume.
type Spare struct {
	Class    string            `json:"class"`
	Identity identity.Identity `json:"identity"`
}

// Former is a disk that has no volume any more, and is not blank.
type Former struct {
	// Volume is the name that its volume had, here or on another node.
	Volume   string            `json:"volume"`
	Identity identity.Identity `json:"identity"`
	// Cleaned is the digest of the disk's samples if a clean left them so. If it is empty, the disk may have someone's data.
	// It is Preloaded if the disk has only the data that it was offered with.
	Cleaned string `json:"cleaned,omitempty"`
	// EndedAt is the last resourceVersion of its last PV.
	EndedAt string `json:"endedAt,omitempty"`
	// Succeeded means that the disk has since been a volume of another name. The entry then says
	// nothing of the disk's contents, and serves only to recognise a PV that a backup brings back.
	Succeeded bool `json:"succeeded,omitempty"`

	// The rest is for those who ask what data a node has. The agent guards the disk the same without it.

	// LeftBlank means that the disk was blank or cleaned when it went missing. It may have been written since, so it is not Cleaned.
	LeftBlank bool `json:"leftBlank,omitempty"`
	// Elsewhere means that the volume was another node's.
	Elsewhere bool `json:"elsewhere,omitempty"`
	// Nonce is its volume's last, and is kept only if the disk is not Empty.
	Nonce string `json:"nonce,omitempty"`
}

// Preloaded is the Cleaned of a disk whose data is no tenant's. No disk has that digest, so the data is not taken for what a clean left.
const Preloaded = "preloaded"

// Empty reports whether the disk was blank or cleaned when it ceased to be a volume, or has been another volume since.
func (f Former) Empty() bool {
	return f.LeftBlank || (f.Cleaned != "" && f.Cleaned != Preloaded)
}

// Obeyed is a decision that has been carried out. One about a disk with no volume has a Boot, as its code is good for that boot only.
type Obeyed struct {
	Boot   string `json:"boot"`
	Code   string `json:"code"`
	Volume string `json:"volume,omitempty"`
}

// Failing is a disk whose count of uncorrected errors was seen to rise. To an agent that starts later, the disk alone would show only old errors.
type Failing struct {
	Identity identity.Identity `json:"identity"`
	// Errors is the highest count that was read.
	Errors int64 `json:"errors"`
}
