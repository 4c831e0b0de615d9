package revision

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

func overridesOf(rev *v1.ClusterExtensionRevision) (overrides map[string]string) {
	if rev != nil {
		_ = json.Unmarshal([]byte(rev.Annotations[v1.OverridesAnnotation]), &overrides) // Most revisions have none.
	}
	return overrides
}

// HiddenByPatches returns the fields that the bundle changes from one revision, which may be nil, to the next, and that a patch overrides in both.
func HiddenByPatches(from, to *v1.ClusterExtensionRevision) []string {
	before, after := overridesOf(from), overridesOf(to)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(after)), func(field string) bool {
		old, overridden := before[field]
		return !overridden || old == after[field] || from.Spec.Key.BundleDigest == to.Spec.Key.BundleDigest
	})
}

// LapsedPatches returns the fields that the same patches change in one revision, which may be nil, and not in the next.
// The bundle has come to the patch's value, or has moved what the patch was meant for.
func LapsedPatches(from, to *v1.ClusterExtensionRevision) []string {
	after := overridesOf(to)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(overridesOf(from))), func(field string) bool {
		_, still := after[field]
		// The name of a generated role follows the version.
		object, _, _ := strings.Cut(field, ": ")
		return still || from.Spec.Key.ConfigHash != to.Spec.Key.ConfigHash || from.Spec.Key.BundleDigest == to.Spec.Key.BundleDigest || !holds(to, object)
	})
}

func holds(rev *v1.ClusterExtensionRevision, object string) bool {
	return slices.ContainsFunc(Entries(rev), func(entry v1.PhaseObject) bool {
		id, _, _ := Describe(entry)
		return id.String() == object
	})
}

var wholeContainer = regexp.MustCompile(`ontainers\[[^]]*\]$`)

// LostByPatches returns the containers that a patch changed in one revision, which may be nil, and would add in the next.
// A merge cannot tell that the bundle has renamed its container, and would leave that unpatched.
func LostByPatches(from, to *v1.ClusterExtensionRevision) []string {
	before, after := slices.Collect(maps.Keys(overridesOf(from))), overridesOf(to)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(after)), func(field string) bool {
		return after[field] != "" || !wholeContainer.MatchString(field) ||
			!slices.ContainsFunc(before, func(old string) bool { return strings.HasPrefix(old, field+".") })
	})
}
