package sbom

import (
	"crypto/sha256"
	"encoding/hex"
)

// Document is the part of CycloneDX 1.6 that an image needs. It has no serial
// number or time, which are optional and would differ from build to build.
type Document struct {
	Format      string `json:"bomFormat"`
	SpecVersion string `json:"specVersion"`
	Version     int    `json:"version"`
	Metadata    struct {
		Component Component `json:"component"`
	} `json:"metadata"`
	Components   []Component  `json:"components"`
	Dependencies []Dependency `json:"dependencies"`
}

// Component is an image, or something in one.
type Component struct {
	Ref         string     `json:"bom-ref"`
	Type        string     `json:"type"`
	Name        string     `json:"name"`
	Version     string     `json:"version,omitempty"`
	Description string     `json:"description,omitempty"`
	PURL        string     `json:"purl,omitempty"`
	Hashes      []Hash     `json:"hashes,omitempty"`
	Properties  []Property `json:"properties,omitempty"`
}

// Hash is a digest of a file's bytes.
type Hash struct {
	Algorithm string `json:"alg"`
	Content   string `json:"content"`
}

// Property is a fact for which CycloneDX has no field.
type Property struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Dependency lists what one component is made from.
type Dependency struct {
	Ref       string   `json:"ref"`
	DependsOn []string `json:"dependsOn,omitempty"`
}

func hashesOf(content []byte) []Hash {
	sum := sha256.Sum256(content)
	return []Hash{{Algorithm: "SHA-256", Content: hex.EncodeToString(sum[:])}}
}
