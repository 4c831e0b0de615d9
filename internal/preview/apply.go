package preview

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/internal/render"
)

// A plan takes the manifests to arrive all at once, and as they are written. The warnings here say where an apply may
// not deliver them so.

// applyWarnings returns those of an extension's item.
func (p *planner) applyWarnings(item *Item) (warnings []string) {
	live, applied := sides[v1.ClusterExtension](item)
	freezes := func(own policy.Policy) bool {
		return own.Selects(applied) && own.Freeze(applied.Name, time.Now()) != nil
	}
	planned, _ := p.Policies() // The result tells if they cannot be read.
	inForce, _ := p.inForce()
	isEdited := item.New || !equality.Semantic.DeepEqual(live.Spec, applied.Spec)
	if at := slices.IndexFunc(planned, freezes); at >= 0 && isEdited && !slices.ContainsFunc(inForce, freezes) {
		warnings = append(warnings, fmt.Sprintf("the freeze is not in force yet, and this edit may arrive before it; "+
			"apply ClusterRolloutPolicy %s first", planned[at].Name))
	}
	if applied.Spec.Config == nil || applied.Spec.Config.Inline == nil {
		return warnings
	}
	config, _ := render.ParseConfig(applied.Spec.Config.Inline.Raw) // The result tells of a fault in it.
	if warning := config.NullWarning(); warning != "" {
		warnings = append(warnings, "it "+warning)
	}
	if item.New || equality.Semantic.DeepEqual(live.Spec.Source, applied.Spec.Source) {
		return warnings
	}
	for _, source := range config.ValuesFrom {
		named, _ := source.In(applied.Spec.Namespace)
		isNamed := func(object *unstructured.Unstructured) bool {
			return object.GetKind() == named.Kind && object.GetName() == named.Name
		}
		if slices.ContainsFunc(p.ValuesSources, isNamed) {
			warnings = append(warnings, fmt.Sprintf("if %s changes too and arrives first, the chart that runs gets its values "+
				"at once; to make it one change, give the new values a source of another name", named))
		}
	}
	return warnings
}
