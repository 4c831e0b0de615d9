package revision

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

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
