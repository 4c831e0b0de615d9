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

// HiddenByPatches returns the fields that the bundle changes from one revision, which may be nil, to the next, and that
// a patch overrides in both.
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
	before, after := overridesOf(from), overridesOf(to)
	if len(before) == 0 || from.Spec.Key.ConfigHash != to.Spec.Key.ConfigHash ||
		from.Spec.Key.BundleDigest == to.Spec.Key.BundleDigest {
		return nil
	}
	objects := Identities(to)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(field string) bool {
		_, still := after[field]
		// The name of a generated role follows the version.
		object, _, _ := strings.Cut(field, ": ")
		return still || !slices.ContainsFunc(objects, func(id v1.ObjectIdentity) bool { return id.String() == object })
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

// imageField matches the fields that name an image: a container's, a volume's, or one for the operator to run.
var imageField = regexp.MustCompile(
	`(ontainers\[[^]]*\]\.(image|env\[(RELATED_IMAGE[^]]*|[^]]*IMAGES?)\](\.value)?)|\.image\.reference)$`)

// MaskedImages returns the fields in which an upgrade brings an image that the config keeps from running.
// An override that the older revision lacks counts too, since one that repeated the bundle's value left no record.
func MaskedImages(from, to *v1.ClusterExtensionRevision) []string {
	before, after := overridesOf(from), overridesOf(to)
	fields := slices.Sorted(maps.Keys(after))
	isExchanged := func(container string) bool {
		list := container[:strings.LastIndex(container, "[")+1]
		return slices.ContainsFunc(fields, func(other string) bool {
			return after[other] == "" && strings.HasPrefix(other, list) && wholeContainer.MatchString(other)
		})
	}
	return slices.DeleteFunc(slices.Clone(fields), func(field string) bool {
		isImage := imageField.MatchString(field) || wholeContainer.MatchString(field) && isExchanged(field)
		return !isImage || after[field] == "" || after[field] == before[field]
	})
}
