package catalog

import (
	"fmt"
	"slices"
	"strings"

	masterminds "github.com/Masterminds/semver/v3"
	"github.com/blang/semver/v4"
)

// Version is a bundle's semantic version. Its build metadata is the bundle's release.
type Version struct{ semver.Version }

// ParseVersion reads a strict semantic version.
func ParseVersion(text string) (Version, error) {
	parsed, err := semver.Parse(text)
	if err != nil {
		return Version{}, fmt.Errorf("%q is not a semantic version such as 1.2.3: %w", text, err)
	}
	return Version{parsed}, nil
}

// compare orders by version, then by release, where having none is lowest.
func (v Version) compare(other Version) int {
	if order := v.Compare(other.Version); order != 0 {
		return order
	}
	return slices.CompareFunc(v.Build, other.Build, func(a, b string) int {
		return releasePart(a).Compare(releasePart(b))
	})
}

func releasePart(text string) semver.PRVersion {
	part, err := semver.NewPRVersion(text)
	if err != nil { // Build metadata allows the leading zeros that a prerelease does not.
		return semver.PRVersion{VersionStr: text}
	}
	return part
}

// Range is the version range of a ClusterExtension. The zero Range holds every version.
type Range struct {
	text        string
	constraints *masterminds.Constraints
}

// ParseRange reads a range such as "1.2.x" or ">=1.2, <2 || 3.0.0".
func ParseRange(text string) (Range, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return Range{}, nil
	}
	constraints, err := masterminds.NewConstraint(text)
	if err != nil {
		return Range{}, fmt.Errorf(`%q is not a version or a range such as "1.2.3", "1.2.x" or ">=1.2, <2"`, text)
	}
	return Range{text: text, constraints: constraints}, nil
}

// Holds reports whether the version is in the range. Semver ignores a release, but an alternative that names one means it.
func (r Range) Holds(v Version) bool {
	if r.constraints == nil {
		return true
	}
	if strings.Contains(r.text, "+") {
		if first, rest, several := strings.Cut(r.text, "||"); several {
			left, _ := ParseRange(first) // Each part of a valid range is valid.
			right, _ := ParseRange(rest)
			return left.Holds(v) || right.Holds(v)
		}
		if _, err := r.exact(); err == nil {
			return r.Names(v)
		}
	}
	parsed, err := masterminds.StrictNewVersion(v.String())
	return err == nil && r.constraints.Check(parsed)
}

func (r Range) exact() (Version, error) { return ParseVersion(strings.TrimLeft(r.text, "=v ")) }

// Exact returns the one version that the range asks for, if it is such a range.
func (r Range) Exact() (Version, bool) {
	version, err := r.exact()
	return version, err == nil
}

// RangeOf returns the range that asks for one version.
func RangeOf(version Version) Range {
	exact, _ := ParseRange(version.String()) // A version is a range.
	return exact
}

// Names reports whether the range asks for exactly this version, and no other.
func (r Range) Names(v Version) bool {
	exact, err := r.exact()
	if err != nil {
		return false
	}
	return exact.Equals(v.Version) && (len(exact.Build) == 0 || exact.compare(v) == 0)
}

func (r Range) String() string { return r.text }
