package cli

import (
	"fmt"
	"io"
	"strings"

	"nodekit.dev/nodekit/internal/wording"
)

// These cap the errors, and the warnings, that a command prints.
const (
	maxFindings      = 100
	maxFindingLength = 1000
)

// findings gathers messages so that each is printed once, however many hosts it is true of.
type findings struct {
	order []string
	hosts map[string]hostCount
	// overflowed is set once a message has been dropped.
	overflowed bool
}

type hostCount struct {
	first, last string
	count       int
}

// add notes a message. The host is empty where there is only one.
func (f *findings) add(host, message string) {
	if f.hosts == nil {
		f.hosts = map[string]hostCount{}
	}
	message = wording.ClipTo(message, maxFindingLength)
	switch hosts, seen := f.hosts[message]; {
	case !seen && len(f.order) == maxFindings:
		f.overflowed = true
	case !seen:
		f.order = append(f.order, message)
		f.hosts[message] = hostCount{host, host, 1}
	case hosts.last != host:
		f.hosts[message] = hostCount{hosts.first, host, hosts.count + 1}
	}
}

// addError notes each of the errors that err joins.
func (f *findings) addError(host string, err error) {
	for _, fault := range leaves(err) {
		f.add(host, strings.TrimSpace(fault.Error()))
	}
}

func (f *findings) print(w io.Writer, prefix string) {
	for _, message := range f.order {
		switch hosts := f.hosts[message]; {
		case hosts.first == "":
			fmt.Fprintf(w, "%s: %s\n", prefix, message)
		case hosts.count == 1:
			fmt.Fprintf(w, "%s: %s: %s\n", prefix, hosts.first, message)
		default:
			fmt.Fprintf(w, "%s: %s and %d more: %s\n", prefix, hosts.first, hosts.count-1, message)
		}
	}
	if f.overflowed {
		fmt.Fprintf(w, "%s: only the first %d are shown\n", prefix, maxFindings)
	}
}

// Error makes findings an error, for a command that fails on several hosts or files.
func (f *findings) Error() string { return strings.Join(f.order, "\n") }

// err returns the findings as an error, or nil if there are none.
func (f *findings) err() error {
	if len(f.order) == 0 {
		return nil
	}
	return f
}

// leaves takes joined errors apart.
func leaves(err error) []error {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	var errs []error
	for _, part := range joined.Unwrap() {
		errs = append(errs, leaves(part)...)
	}
	return errs
}
