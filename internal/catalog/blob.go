package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

const (
	schemaPackage      = "olm.package"
	schemaChannel      = "olm.channel"
	schemaBundle       = "olm.bundle"
	schemaDeprecations = "olm.deprecations"
)

// blob is one object of a catalog file: the fields that we use, of all four schemas.
type blob struct {
	Schema         string      `json:"schema"`
	Package        string      `json:"package"`
	Name           string      `json:"name"`
	DefaultChannel string      `json:"defaultChannel"`
	Description    string      `json:"description"`
	Image          string      `json:"image"`
	Entries        []blobEntry `json:"entries"`
}

// blobEntry is an entry of a channel or of a list of deprecations.
type blobEntry struct {
	Entry     `json:",inline"`
	Message   string `json:"message"`
	Reference struct {
		Schema string `json:"schema"`
		Name   string `json:"name"`
	} `json:"reference"`
}

// blobOf returns nil for an object of someone else's schema, which may give our field names other types.
func blobOf(doc document.Document) (*blob, error) {
	var b blob
	err := doc.Without("properties").Decode(&b)
	if b.Schema == schemaPackage {
		b.Package = b.Name
	}
	switch {
	case b.Schema == "":
		return nil, errors.New(`it is not an object with a "schema" field`)
	case !slices.Contains([]string{schemaPackage, schemaChannel, schemaBundle, schemaDeprecations}, b.Schema):
		return nil, nil
	case err != nil:
		return nil, err
	case b.Name == "" && b.Schema != schemaDeprecations:
		return nil, fmt.Errorf(`%s has no "name"`, b.Schema)
	case b.Package == "":
		return nil, fmt.Errorf(`%s has no "package"`, strings.TrimSpace(b.Schema+" "+b.Name))
	}
	return &b, nil
}
