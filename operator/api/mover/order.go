// Package mover says how to command the two ends of a volume's copy. The sender runs beside the source, and the receiver beside the target.
//
// Each end makes a key when it starts, and prints the key's fingerprint. It obeys only the controller whose fingerprint is in its arguments,
// and talks only to the peer whose fingerprint is in its present order. No private key ever leaves its process.
package mover

// Port is where an end listens, for its controller and for its peer.
const Port = 9394

// Task is what an order asks for.
type Task string

// The tasks. Both ends are given the same one.
const (
	// Check writes nothing. It fails unless the ends reach each other, the source can be read, and the target is blank and has room.
	Check Task = "Check"
	// Copy makes the target more like the source, which may be changing. The target is overwritten.
	Copy Task = "Copy"
	// Finish makes the target the same as the source, which must not be changing. It compares every byte, and flushes the target.
	// The sender first waits until no pod on its node uses the source.
	Finish Task = "Finish"
)

// Order is one pass over the volume. An order that differs from the present one ends that, and starts afresh. The same order only asks for a report.
type Order struct {
	// ID tells the pass from others. The ends work together only if they have the same.
	ID   string `json:"id"`
	Task Task   `json:"task"`
	// Peer is the other end. The sender connects to the receiver.
	Peer Endpoint `json:"peer"`
	// BytesPerSecond limits what is sent. Zero is no limit.
	BytesPerSecond int64 `json:"bytesPerSecond,omitempty"`
	// Cleaned says that the storage agent has cleaned the target. Check then accepts a device on which a quick clean has left old bytes.
	Cleaned bool `json:"cleaned,omitempty"`
	// SkipUnreadable copies what can't be read as zeros.
	SkipUnreadable bool `json:"skipUnreadable,omitempty"`
}

// Endpoint is a running end.
type Endpoint struct {
	// Address is a host and a port.
	Address     string `json:"address"`
	Fingerprint string `json:"fingerprint"`
}

// Report is how far an end has come with its order. A pass has succeeded only when both ends say that it is Done.
type Report struct {
	Done    bool     `json:"done,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
	// TotalBytes is an estimate of what the pass must look at, and CheckedBytes is how much of that it has. SentBytes is how much differed.
	// Only the sender gives these.
	TotalBytes   int64 `json:"totalBytes,omitempty"`
	CheckedBytes int64 `json:"checkedBytes,omitempty"`
	SentBytes    int64 `json:"sentBytes,omitempty"`
	// Activity rises for as long as the end gets anything done, including files with no bytes and the flush.
	Activity int64 `json:"activity,omitempty"`
	// Waiting says why the pass can't begin to read, as a clause that can follow "because". The wait is no Activity. Only the sender gives it.
	Waiting string `json:"waiting,omitempty"`
	// Skipped names the first few files or offsets that could not be read, and SkippedCount counts them all.
	Skipped      []string `json:"skipped,omitempty"`
	SkippedCount int64    `json:"skippedCount,omitempty"`
}

// Failure is why a pass has ended. The end does nothing more until it has another order.
type Failure struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

// Reason names a kind of failure.
type Reason string

// The reasons. When one end fails, the other usually says Interrupted.
const (
	// Interrupted means that another pass may succeed, as after a cut network, or while a disk's link is disabled.
	Interrupted Reason = "Interrupted"
	// SourceChanged means that something wrote to the source during Finish.
	SourceChanged Reason = "SourceChanged"
	// Unreadable means that part of the source can't be read, or that it has no filesystem.
	Unreadable Reason = "Unreadable"
	// TargetFull means that the target has no room for the data.
	TargetFull Reason = "TargetFull"
	// TargetNotBlank means that Check found data on the target.
	TargetNotBlank Reason = "TargetNotBlank"
	// TargetUnfit means that the target can't hold the data as it is, or gives errors.
	TargetUnfit Reason = "TargetUnfit"
	// Unsupported means that the volume is past one of the mover's limits, or that the kernel can't mount it as asked. No other pass or target would do better.
	Unsupported Reason = "Unsupported"
)
