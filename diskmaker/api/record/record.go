// Package record tells other components what a storage agent's record says of the data on its node's disks.
// It reads with the agent's own decoder, so it refuses whatever the agent would refuse.
package record

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"nodekit.dev/nodekit/diskmaker/internal/device/identity"
	"nodekit.dev/nodekit/diskmaker/internal/ledger"
)

// State is how far a volume has come. The agent has more states than are named here.
type State = ledger.State

// The states that other components tell apart.
const (
	// Clean has no PV, and no tenant's data. It may have data that it was offered with.
	Clean = ledger.Clean
	// Offered may have a PV, which has not been seen with a claim.
	Offered = ledger.Offered
	// Held waits for an administrator's decision.
	Held = ledger.Held
)

// Record has a node's volumes, and the disks that once were volumes.
type Record struct {
	Volumes, Former []Volume
}

// Volume is a present or former volume.
type Volume struct {
	Name string
	// A former volume has no Path, State or ForeignPV.
	Path  string
	State State
	// ForeignPV names someone else's PV, if the volume only keeps that PV's disk from being offered.
	ForeignPV string
	// DiskID is the best of the disk's ids, if it has any. Directory is set if the volume is only that directory of the disk's filesystem.
	DiskID, Directory string
	// Empty means that the disk was blank or cleaned when the agent last answered for it.
	Empty bool
	// Elsewhere means that the volume was another node's, and this node has only seen its disk.
	Elsewhere bool
	// Code stands for the data. It changes if the volume is offered again, and stays the same when the volume becomes a former one.
	Code string
}

// Unpack reads the record in a VolumeRecord, or in the static provisioner's annotation on a Node.
func Unpack(text string) (r Record, _ error) {
	l, err := ledger.Unpack(text)
	if err != nil {
		return Record{}, err
	}
	for _, stored := range l.Volumes {
		v := describe(stored.Name, stored.Nonce, "", stored.Identity)
		v.Path, v.State, v.ForeignPV, v.Empty = stored.Path, stored.State, stored.ForeignPV, stored.Empty()
		r.Volumes = append(r.Volumes, v)
	}
	for _, stored := range l.Former {
		v := describe(stored.Volume, stored.Nonce, stored.EndedAt, stored.Identity)
		v.Empty, v.Elsewhere = stored.Empty(), stored.Elsewhere
		r.Former = append(r.Former, v)
	}
	return r, nil
}

func describe(name, nonce, endedAt string, id identity.Identity) Volume {
	if nonce == "" {
		// A former volume need not have a nonce, and several can have one name.
		nonce = fmt.Sprint(endedAt, "/", id.Key(), "/", id.Boot, "/", id.Attachment, "/", id.Start, "/", id.Root)
	}
	sum := sha256.Sum256([]byte(name + "/" + nonce))
	return Volume{Name: name, DiskID: cmp.Or(id.WWID, id.Serial, id.BackingFile, id.PartUUID, id.FSUUID), Directory: id.Root, Code: fmt.Sprintf("%x", sum[:6])}
}
