package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// API is a kind that a bundle provides or needs.
type API metav1.GroupVersionKind

func (a API) String() string {
	return fmt.Sprintf("%s (%s)", a.Kind, strings.TrimPrefix(a.Group+"/"+a.Version, "/"))
}

// Requirement is something that a bundle needs. It has the shape of an olm.constraint: one field, beside the message,
// is set.
type Requirement struct {
	Package        *PackageRange `json:"package,omitempty"`
	API            *API          `json:"gvk,omitempty"`
	All            *Compound     `json:"all,omitempty"`
	Any            *Compound     `json:"any,omitempty"`
	Not            *Compound     `json:"not,omitempty"`
	CEL            *Rule         `json:"cel,omitempty"`
	FailureMessage string        `json:"failureMessage,omitempty"`
}

// PackageRange is some versions of a package. The range has the syntax of a skipRange.
type PackageRange struct {
	Name  string `json:"packageName"`
	Range string `json:"versionRange"`
}

// Compound is the operands of "all", "any" or "not".
type Compound struct {
	Of []Requirement `json:"constraints"`
}

// Rule is a CEL expression over other bundles' properties. The index does not keep those, so a rule is never met.
type Rule struct {
	Rule string `json:"rule"`
}

// appendRequirement adds the requirement that a bundle's property states, if it states one that the list lacks.
func appendRequirement(list []Requirement, kind string, value document.Document) ([]Requirement, error) {
	var r Requirement
	var err error
	switch kind {
	case "olm.package.required":
		err = value.Decode(&r.Package)
	case "olm.gvk.required":
		err = value.Decode(&r.API)
	case "olm.constraint":
		err = value.Decode(&r)
	default:
		return list, nil
	}
	if err == nil {
		err = r.validate()
	}
	if err != nil {
		return list, err
	}
	return withRequirement(list, r), nil
}

func withRequirement(list []Requirement, r Requirement) []Requirement {
	if slices.ContainsFunc(list, func(other Requirement) bool { return other.String() == r.String() }) {
		return list
	}
	return append(slices.Clip(list), r)
}

func (r Requirement) validate() error {
	switch {
	case r.Package != nil:
		if r.Package.Name == "" {
			return errors.New("it has no packageName")
		}
		_, err := r.Package.parse()
		return err
	case r.API != nil:
		if r.API.Kind == "" || r.API.Version == "" {
			return errors.New("it needs a kind and a version")
		}
	case r.CEL == nil && len(r.operands()) == 0:
		return errors.New("it requires nothing that is known: package, gvk, all, any, not or cel")
	}
	for _, operand := range r.operands() {
		if err := operand.validate(); err != nil {
			return err
		}
	}
	return nil
}

func (r Requirement) operands() []Requirement {
	for _, compound := range []*Compound{r.All, r.Any, r.Not} {
		if compound != nil {
			return compound.Of
		}
	}
	return nil
}

func (p PackageRange) parse() (semver.Range, error) {
	if p.Range == "" {
		return func(semver.Version) bool { return true }, nil
	}
	parsed, err := semver.ParseRange(p.Range)
	if err != nil {
		return nil, fmt.Errorf(`%q of %s is not a range such as ">=1.2.0 <2.0.0"`, p.Range, p.Name)
	}
	return parsed, nil
}

func (p PackageRange) holds(v Version) bool {
	parsed, err := p.parse()
	return err == nil && parsed(v.Version)
}

func (r Requirement) String() string {
	var operands []string
	for _, operand := range r.operands() {
		operands = append(operands, operand.String())
	}
	list := "(" + strings.Join(operands, ", ") + ")"
	switch {
	case r.Package != nil:
		return strings.TrimSpace("package " + r.Package.Name + " " + r.Package.Range)
	case r.API != nil:
		return "API " + r.API.String()
	case r.All != nil:
		return "all of " + list
	case r.Any != nil:
		return "one of " + list
	case r.Not != nil:
		return "none of " + list
	}
	return fmt.Sprintf("the CEL rule %q, which Revisor cannot check (an Image source installs the bundle regardless)", r.CEL.Rule)
}
