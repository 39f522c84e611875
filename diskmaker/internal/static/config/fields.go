package config

import (
	"maps"
	"slices"
	"strings"

	"nodekit.dev/nodekit/internal/spelling"
)

// fields maps the keys of one kind of object to their decoders. Keys match in any case.
type fields map[string]func(value)

// into makes a decoder that stores its result.
func into[T any](target *T, decode func(value) T) func(value) {
	return func(v value) { *target = decode(v) }
}

func intoList[T any](target *[]T, decode func(value) T) func(value) {
	return func(v value) { *target = list(v, decode) }
}

func (f fields) find(name string) func(value) {
	for known, decode := range f {
		if strings.EqualFold(known, name) {
			return decode
		}
	}
	return nil
}

// decode reads a map. A key with no value keeps its default.
func (f fields) decode(v value) {
	for _, e := range v.entries() {
		if decode := f.find(e.name); decode == nil {
			warning := e.label.describe("%s", f.unknown(e.name))
			if nearest := spelling.Nearest(e.name, maps.Keys(f)); nearest != "" {
				warning.Meant = v.key + "." + nearest
			}
			v.report.warnings = append(v.report.warnings, warning)
		} else if !e.value.absent() {
			decode(e.value)
		}
	}
}

// unknown words the warning for a key, with the nearest right one if any is near.
func (f fields) unknown(name string) string {
	if suggestion := spelling.Suggest(name, maps.Keys(f)); suggestion != "" {
		return "unknown key, ignored" + suggestion
	}
	return "unknown key, ignored; the keys here are " + strings.Join(slices.Sorted(maps.Keys(f)), ", ")
}
