package reference

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// kind is what the reference shows of a CRD.
type kind struct {
	Spec struct {
		Group, Scope string
		Names        struct {
			Kind, Singular string
			ShortNames     []string
		}
		Versions []struct {
			Name   string
			Schema struct{ OpenAPIV3Schema schema }
		}
	}
}

type schema struct {
	Type, Description, Format   string
	Default                     json.RawMessage
	Enum                        []json.RawMessage
	Minimum, Maximum            json.Number
	MaxLength, MaxItems         json.Number
	Required                    []string
	Properties                  map[string]*schema
	Items, AdditionalProperties *schema
	IntOrString                 bool                       `json:"x-kubernetes-int-or-string"`
	Rules                       []struct{ Message string } `json:"x-kubernetes-validations"`
}

func readKinds(tree fs.FS) ([]kind, error) {
	const pattern = "deploy/chart/crds/*.yaml"
	// A page must not go empty because its sources moved.
	names, err := fs.Glob(tree, pattern)
	if len(names) == 0 {
		return nil, cmp.Or(err, errors.New("no file matches "+pattern))
	}
	kinds := make([]kind, len(names))
	for i, name := range names {
		text, err := fs.ReadFile(tree, name)
		if err != nil {
			return nil, err
		}
		if err := yaml.Unmarshal(text, &kinds[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if n := len(kinds[i].Spec.Versions); n != 1 {
			return nil, fmt.Errorf("%s has %d versions, and the reference can show only one", name, n)
		}
	}
	slices.SortFunc(kinds, func(a, b kind) int { return cmp.Compare(a.file(), b.file()) })
	return kinds, nil
}

func (k kind) file() string { return k.Spec.Names.Singular + ".md" }

func (k kind) apiVersion() string { return k.Spec.Group + "/" + k.Spec.Versions[0].Name }

func (k kind) page() *page {
	root := k.Spec.Versions[0].Schema.OpenAPIV3Schema
	p := newPage(k.Spec.Names.Kind, "the CRD of "+code(k.apiVersion())+", which comes from the Go type")
	p.paragraph(root.meaning())
	fields := fieldTable{page: p}
	for _, name := range slices.Sorted(maps.Keys(root.Properties)) {
		if part := root.Properties[name]; len(part.Properties) > 0 && name != "metadata" {
			p.heading(name)
			if meaning := part.meaning(); meaning != "" {
				p.paragraph(meaning)
			}
			p.table("Field", "Type", "Meaning")
			fields.part = name
			fields.list("", part)
		}
	}
	return p
}

// fieldTable lists fields by their paths, and those of a recurring type only once.
type fieldTable struct {
	page   *page
	part   string
	listed []listing
}

type listing struct {
	path   string
	fields map[string]*schema
}

func (t *fieldTable) list(prefix string, object *schema) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		field, path := object.Properties[name], prefix+name
		typeName, meaning := field.typeName(), field.meaning()
		if slices.Contains(object.Required, name) {
			typeName += ", required"
		}
		inner, suffix := field.element()
		earlier := slices.IndexFunc(t.listed, func(l listing) bool { return reflect.DeepEqual(l.fields, inner.Properties) })
		if earlier >= 0 {
			meaning = strings.TrimSpace(meaning + " Its fields are those of " + code(t.listed[earlier].path) + ".")
		}
		t.page.row(code(path), typeName, meaning)
		if earlier < 0 && len(inner.Properties) > 0 && inner.kubernetesType() == "" {
			t.listed = append(t.listed, listing{t.part + "." + path + suffix, inner.Properties})
			t.list(path+suffix+".", inner)
		}
	}
}

// element looks inside lists and maps, and says how a path does.
func (s *schema) element() (_ *schema, suffix string) {
	switch {
	case s.Items != nil:
		inner, more := s.Items.element()
		return inner, "[]" + more
	case s.AdditionalProperties != nil:
		inner, more := s.AdditionalProperties.element()
		return inner, ".KEY" + more
	}
	return s, ""
}

// kubernetesType recognises, by a field that only they have, the types that Kubernetes documents itself.
func (s *schema) kubernetesType() string {
	switch {
	case s.Properties["nodeSelectorTerms"] != nil:
		return "NodeSelector"
	case s.Properties["matchLabels"] != nil && s.Properties["matchExpressions"] != nil:
		return "LabelSelector"
	case s.Properties["tolerationSeconds"] != nil:
		return "Toleration"
	case s.Properties["lastTransitionTime"] != nil:
		return "Condition"
	}
	return ""
}

func (s *schema) typeName() string {
	switch {
	case s.Items != nil:
		return "list of " + s.Items.typeName()
	case s.AdditionalProperties != nil:
		return "map of " + s.AdditionalProperties.typeName()
	case s.IntOrString:
		return "integer or string"
	case s.Format == "date-time":
		return "time"
	}
	return cmp.Or(s.kubernetesType(), s.Type, "any")
}

// meaning is the description, then what the API server enforces.
func (s *schema) meaning() string {
	var sentences []string
	// A field with no comment of its own gets that of its Go type, which for a UID tells users nothing.
	if !strings.HasPrefix(strings.TrimSpace(s.Description), "UID is a type") {
		sentences = append(sentences, prose(s.Description))
	}
	add := func(format, value string) {
		if value != "" {
			sentences = append(sentences, fmt.Sprintf(format, value))
		}
	}
	inner, _ := s.element()
	var choices, rules []string
	for _, choice := range inner.Enum {
		choices = append(choices, literal(choice))
	}
	for _, rule := range s.Rules {
		rules = append(rules, prose(rule.Message))
	}
	if inner != s {
		for _, rule := range inner.Rules {
			rules = append(rules, prose(rule.Message))
		}
	}
	add("One of %s.", codes(choices))
	add("Default: %s.", code(literal(s.Default)))
	add("At least %s.", s.Minimum.String())
	if s.Maximum.String() != strconv.Itoa(math.MaxInt32) {
		add("At most %s.", s.Maximum.String())
	}
	add("At most %s characters.", s.MaxLength.String())
	add("At most %s items.", s.MaxItems.String())
	add(`Refusals: "%s".`, strings.Join(rules, `"; "`))
	return strings.TrimSpace(strings.Join(sentences, " "))
}

// literal spells a value as YAML would.
func literal(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) == nil && text != "" {
		return text
	}
	return string(value)
}
