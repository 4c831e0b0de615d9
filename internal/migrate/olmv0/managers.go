package olmv0

import (
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// applyingTools are known by the start of a label, an annotation or a field manager's name.
var applyingTools = []struct {
	name  string
	signs []string
}{
	{"Argo CD", []string{"argocd"}},
	{"Flux", []string{
		"kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/", "kustomize-controller", "helm-controller",
	}},
	{"Helm", []string{"meta.helm.sh/release-name", "helm"}},
	// Argo CD 2 sets no other label.
	{"Argo CD or a like tool", []string{"app.kubernetes.io/instance"}},
}

// syncedBy names the tool that applies a Subscription from elsewhere, or is "".
func syncedBy(s *v1alpha1.Subscription) string {
	signs := slices.Concat(slices.Collect(maps.Keys(s.Labels)), slices.Collect(maps.Keys(s.Annotations)), writersOf(s))
	for _, tool := range applyingTools {
		for _, prefix := range tool.signs {
			if slices.ContainsFunc(signs, func(sign string) bool { return strings.HasPrefix(sign, prefix) }) {
				return tool.name
			}
		}
	}
	return ""
}

// writersOf returns the programs that have written a Subscription's spec, but for those that a person runs by hand.
func writersOf(s *v1alpha1.Subscription) (writers []string) {
	byHand := []string{"kubectl", "oc", "revisor", "Mozilla"} // The last is any browser.
	for _, entry := range s.ManagedFields {
		program, _, _ := strings.Cut(entry.Manager, "-")
		writesSpec := strings.Contains(entry.FieldsV1.GetRawString(), `"f:spec"`)
		if writesSpec && !isOLMv0(entry.Manager) && !slices.Contains(byHand, program) {
			writers = append(writers, entry.Manager)
		}
	}
	return writers
}

// findManagers is for whatever would bring the Subscription back.
func (d *draft) findManagers() {
	s, plan := d.subscription, d.plan
	if owner := metav1.GetControllerOf(s); owner != nil {
		plan.Obstacles.add(codeControlled, "turn that off there first",
			"%s %s controls the Subscription, and would bring it back", owner.Kind, owner.Name)
	} else if tool := syncedBy(s); tool != "" {
		plan.Notes.Add("%s manages the Subscription, and would bring it back: suspend that first, "+
			"and put the output of --dry-run -o yaml in its place after the move", tool)
	} else if writers := writersOf(s); len(writers) > 0 {
		plan.Notes.Add("%s wrote the Subscription; make sure that it does not bring that back", writers[0])
	}
}
