package plan

import (
	"iter"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"nodekit.dev/nodekit/diskmaker/internal/device/disk"
	"nodekit.dev/nodekit/diskmaker/internal/device/wipe"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
	report "nodekit.dev/nodekit/operator/api/report/v1alpha1"
)

// World is everything that the agent has observed.
type World struct {
	// Now must differ from one World to the next, because the tokens in records are made from it.
	Now time.Time
	// Previous is when the Disks of the last World were read.
	Previous time.Time
	// ServingSince is when the agent first saw the node in the stage Serving.
	ServingSince time.Time
	// Relisted is when the watch of PVs last began afresh, as it does after a restore of etcd.
	Relisted time.Time
	// Behind means that a watch has rested, so the PVs may be a minute old. No policy then gives consent to clean.
	Behind bool
	Node   string
	Boot   string
	Selection

	Ledger ledger.Ledger
	Disks  []*disk.Disk
	// Places has an entry for each of Paths that exists.
	Places map[string]Place
	// Links lists the links under LinkRoot.
	Links []string
	// PVs has this node's PVs, and those known to be gone. Of any other name, nothing is known.
	PVs map[string]PV
	// Searches has what other nodes were found to know of disks, by the keys of their identities.
	Searches map[string]SearchResult
	// Decisions maps the name of a volume or disk to what an administrator wrote about it.
	Decisions map[string]string

	// Running and Failed describe the steps of earlier plans.
	Running map[Lane]StepKind
	Failed  map[Lane]Failure
}

// SearchResult is the latest answer to a Search.
type SearchResult struct {
	At      time.Time
	Remotes []ledger.Remote
	// Count is how many answers there have been.
	Count int
}

// Mode says who makes the paths that PVs name.
type Mode int

// The modes.
const (
	// Managed is the operator's agent, which makes a link for each volume under LinkRoot.
	Managed Mode = iota
	// Static is the static provisioner, whose volumes are an administrator's entries in Dirs.
	Static
)

// Selection is what the agent has been asked to publish.
type Selection struct {
	Mode Mode
	// LinkRoot has a directory of links for each class, in Managed mode.
	LinkRoot string
	// Dirs contain the entries, in Static mode.
	Dirs []string
	// Classes has the StorageClasses that exist.
	Classes map[string]ClassSettings
	// Selectors are in order of precedence, except that paths beat filters.
	Selectors []Selector
	// Hints are by volume name.
	Hints map[string]Hint
	// NodeUID tells the Node from others of its name.
	NodeUID   types.UID
	NodeStage NodeStage
	// CSI has the volumes that are not this agent's to take, in Managed mode.
	CSI CSI
}

// Hint is what a volume's LocalVolumeDeviceLink says.
type Hint struct {
	// Repoint asks for the link to go to the disk's best id.
	Repoint bool
	// Aliases are the ids that the disk had when it was last seen.
	Aliases []string
}

// Selector says which disks one owner wants for one class.
type Selector struct {
	Owner      ledger.Owner
	OwnerUID   types.UID
	Generation int64
	Class      string
	Block      bool
	Cleaner    Cleaner
	// CleanAfter is how long a deleted claim's data is kept under the policy Delete.
	CleanAfter time.Duration

	// Paths name disks one by one. Filter, if set, picks them instead.
	Paths  []string
	Filter *Filter

	// Preloaded lets the static provisioner offer an entry with data that no record accounts for.
	Preloaded bool
	// Untolerated takes no new disk, as the node has a taint that its owner doesn't tolerate, or the owner may have changed. Its volumes go on.
	Untolerated bool

	ForceWipe bool
	DryRun    bool
	// Idle takes nothing, and renews no PV: its owner has stopped selecting this node.
	Idle bool
	// Deleting also withdraws the PVs that have no claim.
	Deleting bool
	// Blocked says why no PV can be made for now.
	Blocked *report.Reason
}

// String names a selector for people.
func (s *Selector) String() string {
	if s.Owner.Kind == "" {
		return "class " + s.Class
	}
	return s.Owner.Kind + " " + s.Owner.Name
}

// Cleaner says how to clean a block device.
type Cleaner struct {
	// Passes run in the agent, in order, unless there is a Command.
	Passes  []wipe.Method
	Command []string
	// Job runs the Command in a Job.
	Job bool
}

// Place is what a path leads to.
type Place struct {
	// Disk is the name of the disk that it reaches, if any, or would reach if it weren't Parked or Expired.
	Disk string
	// Target is where it points, if it is a link other than a disk's id.
	Target string
	// Parked means that the agent has made the link lead nowhere, in a way that keeps its Target.
	Parked bool
	// ThisBoot means that the link stops leading anywhere at the next reboot.
	ThisBoot bool
	// Expired means that the link leads nowhere because it was made for an earlier boot.
	Expired bool
	// Fixed means that the link is udev's, and so is not to be parked.
	Fixed bool
}

// Failure is a step that went wrong.
type Failure struct {
	Kind StepKind
	// Message is empty if the failure is routine, such as a conflict.
	Message string
	// Code, if set, replaces the reason code of the step's kind.
	Code    report.ReasonCode
	RetryAt time.Time
}

// Paths lists the paths whose Places Decide needs.
func (w *World) Paths() iter.Seq[string] {
	paths := slices.Clone(w.Links)
	for i := range w.Ledger.Volumes {
		paths = append(paths, w.Ledger.Volumes[i].Path, w.Ledger.Volumes[i].Target)
		if !w.Ledger.Volumes[i].Identity.Known() {
			paths = append(paths, w.Hints[w.Ledger.Volumes[i].Name].Aliases...)
		}
	}
	for name := range w.PVs {
		paths = append(paths, w.PVs[name].Path)
	}
	for i := range w.Selectors {
		paths = append(paths, w.Selectors[i].Paths...)
	}
	return slices.Values(slices.DeleteFunc(paths, func(path string) bool { return path == "" }))
}

// manages reports whether a volume's path is this agent's business.
func (s *Selection) manages(path string) bool {
	if s.Mode == Static {
		return slices.Contains(s.Dirs, parent(path))
	}
	return parent(parent(path)) == s.LinkRoot
}

// parent is filepath.Dir for a clean path, at a fraction of the cost.
func parent(path string) string {
	dir, _ := filepath.Split(path)
	if len(dir) > 1 {
		return dir[:len(dir)-1]
	}
	return dir
}
