package revision

import (
	"cmp"
	"maps"
	"slices"

	"github.com/blang/semver/v4"
)

// CompareVersions orders two versions by their numbers. It takes a version that does not parse as 0.0.0.
func CompareVersions(a, b string) int {
	left, _ := semver.ParseTolerant(a)
	right, _ := semver.ParseTolerant(b)
	return left.Compare(right)
}

// An Order says which of two versions is the later. A catalog's upgrade may lead to a lower number, as from 2.4.0 to
// 2.4.0-1, and the Order has the place of each such version. All others go by their numbers.
type Order map[string]Place

// A Place is some upgrades after a version with a higher number.
type Place struct {
	After    string `json:"after"`
	Upgrades int    `json:"upgrades"`
}

// Order returns the places that the revisions record.
func (h History) Order() Order {
	order := Order{}
	for _, rev := range h {
		if place := AnnotationsOf(rev).Place; place != (Place{}) {
			order[Version(rev)] = place
		}
	}
	return order
}

func (o Order) placeOf(version string) Place { return cmp.Or(o[version], Place{After: version}) }

// Compare is negative if a comes before b.
func (o Order) Compare(a, b string) int {
	left, right := o.placeOf(a), o.placeOf(b)
	return cmp.Or(CompareVersions(left.After, right.After), cmp.Compare(left.Upgrades, right.Upgrades))
}

// Passed returns the versions that come before this one, though their numbers are higher.
func (o Order) Passed(version string) []string {
	versions := append(slices.Sorted(maps.Keys(o)), o.placeOf(version).After)
	return slices.DeleteFunc(versions, func(other string) bool {
		return CompareVersions(other, version) <= 0 || o.Compare(other, version) >= 0
	})
}

// Follow notes that upgrades lead from one version through others.
func (o Order) Follow(from string, path []string) {
	for _, next := range path {
		if before := o.placeOf(from); o.Compare(from, next) > 0 {
			o[next] = Place{After: before.After, Upgrades: before.Upgrades + 1}
		}
		from = next
	}
}
