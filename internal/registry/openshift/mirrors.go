package openshift

import (
	"maps"
	"slices"

	"github.com/revisor-k8s/revisor/internal/registry"
)

type mirrorSet struct {
	Source  string   `json:"source"`
	Mirrors []string `json:"mirrors"`
	Policy  string   `json:"mirrorSourcePolicy"`
}

// mirrorsOf merges the sets as OpenShift does for its nodes. Where they disagree on contacting a source, it is not
// contacted.
func mirrorsOf(objects []object) []registry.MirroredRegistry {
	rules := map[string]registry.MirroredRegistry{}
	lists := map[[2]string][][]string{} // by source, and by the references that they serve
	add := func(from object, serves string, sets []mirrorSet) {
		for _, set := range sets {
			if !slices.ContainsFunc(set.Mirrors, func(mirror string) bool { return mirror != set.Source }) {
				continue
			}
			if !rules[set.Source].Blocked {
				rule := registry.MirroredRegistry{Origin: from.String()}
				rule.Prefix, rule.Blocked = set.Source, set.Policy == "NeverContactSource"
				rules[set.Source] = rule
			}
			key := [2]string{set.Source, serves}
			lists[key] = append(lists[key], set.Mirrors)
		}
	}
	for _, o := range objects {
		add(o, registry.DigestOnly, slices.Concat(o.Spec.ImageDigestMirrors, o.Spec.RepositoryDigestMirrors))
		add(o, registry.TagOnly, o.Spec.ImageTagMirrors)
	}
	var merged []registry.MirroredRegistry
	for _, source := range slices.Sorted(maps.Keys(rules)) {
		rule := rules[source]
		for _, serves := range []string{registry.DigestOnly, registry.TagOnly} {
			for _, location := range order(source, lists[[2]string{source, serves}]) {
				rule.Mirrors = append(rule.Mirrors, registry.Mirror{Location: location, PullFromMirror: serves})
			}
		}
		merged = append(merged, rule)
	}
	return merged
}

// order sorts mirrors so that each list keeps its order where it can. Ties and cycles go by the alphabet.
func order(source string, lists [][]string) []string {
	before := map[string][]string{}
	for _, list := range lists {
		if !slices.Contains(list, source) {
			list = append(slices.Clip(list), source)
		}
		for i, mirror := range list {
			before[mirror] = append(before[mirror], list[max(0, i-1):i]...)
		}
	}
	var sorted []string
	waiting := slices.Sorted(maps.Keys(before))
	for done := 0; len(waiting) > 0; done++ {
		waiting = slices.DeleteFunc(waiting, func(mirror string) bool {
			ready := !slices.ContainsFunc(before[mirror],
				func(other string) bool { return !slices.Contains(sorted[:done], other) })
			if ready {
				sorted = append(sorted, mirror)
			}
			return ready
		})
		if done == len(sorted) {
			sorted, waiting = append(sorted, waiting[0]), waiting[1:]
		}
	}
	if last := len(sorted) - 1; last >= 0 && sorted[last] == source {
		return sorted[:last] // The source comes last anyway.
	}
	return sorted
}
