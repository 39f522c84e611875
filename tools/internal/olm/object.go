package olm

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stream "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// object is one document of a YAML stream.
type object struct {
	metav1.PartialObjectMetadata
	text []byte
}

type objects []object

func parse(text []byte) (all objects, _ error) {
	for documents := stream.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		o := object{text: bytes.TrimPrefix(document, []byte("---\n"))}
		if err := yaml.Unmarshal(document, &o.PartialObjectMetadata); err != nil {
			return nil, err
		}
		if o.Kind != "" {
			all = append(all, o)
		}
	}
}

func (all objects) find(kind, name string) (object, bool) {
	i := slices.IndexFunc(all, func(o object) bool { return o.Kind == kind && o.Name == name })
	if i < 0 {
		return object{}, false
	}
	return all[i], true
}

func (all objects) of(kinds ...string) objects {
	return slices.DeleteFunc(slices.Clone(all), func(o object) bool { return !slices.Contains(kinds, o.Kind) })
}

func (all objects) without(taken objects) objects {
	return slices.DeleteFunc(slices.Clone(all), func(o object) bool {
		_, found := taken.find(o.Kind, o.Name)
		return found
	})
}
