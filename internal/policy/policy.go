// Package policy reads ClusterRolloutPolicies, and decides whose turn it is. It is pure.
//
// An extension says in its status which change it waits to make. Admit answers in the policies' status,
// and the extension's gate goes by that. So neither a restart nor a stale cache lets more through than a policy allows.
package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Policy is a ClusterRolloutPolicy that has been read.
type Policy struct {
	*v1.ClusterRolloutPolicy
	// Invalid is what is wrong with the spec, or nil. Such a policy admits nothing.
	Invalid error
	// Soak and MinAge are zero if the spec has none.
	Soak, MinAge time.Duration

	selector labels.Selector
	windows  []window
}

// Read takes a selector that it cannot read to select everything, since the policy was meant to hold something.
func Read(objects []v1.ClusterRolloutPolicy) []Policy {
	policies := make([]Policy, len(objects))
	for i := range objects {
		p := &policies[i]
		p.ClusterRolloutPolicy, p.selector = &objects[i], labels.Everything()
		if selector, err := metav1.LabelSelectorAsSelector(p.Spec.Selector); err != nil {
			p.Invalid = fmt.Errorf("spec.selector: %w", err)
		} else if p.Spec.Selector != nil {
			p.selector = selector
		}
		p.Soak, p.MinAge = p.readDuration("soak", p.Spec.Soak), p.readDuration("minAge", p.Spec.MinAge)
		for j, spec := range p.Spec.Windows {
			if w, err := parseWindow(spec); err == nil {
				p.windows = append(p.windows, w)
			} else if p.Invalid == nil {
				p.Invalid = fmt.Errorf("spec.windows[%d].%w", j, err)
			}
		}
	}
	slices.SortFunc(policies, func(a, b Policy) int { return cmp.Compare(a.Name, b.Name) })
	return policies
}

func (p *Policy) readDuration(field, text string) time.Duration {
	duration, err := time.ParseDuration(cmp.Or(text, "0"))
	if err != nil || duration < 0 {
		p.Invalid = cmp.Or(p.Invalid, fmt.Errorf(
			`spec.%s: %q is no length of time; write it in hours, minutes or seconds, as in "72h" or "1h30m"`, field, text))
		return 0
	}
	return duration
}

// Selects reports whether the policy governs an extension.
func (p Policy) Selects(extension *v1.ClusterExtension) bool {
	return p.selector.Matches(labels.Set(extension.Labels))
}

// SelectsBy reports whether the policy's selector looks at a label.
func (p Policy) SelectsBy(label string) bool {
	requirements, _ := p.selector.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() == label })
}

// Admits reports whether it is an extension's turn for a change.
func (p Policy) Admits(extension string, kind v1.ChangeKind, id string) bool {
	admitted, found := p.Status.Change(kind).Admitted[extension]
	return found && admitted == id && p.Invalid == nil
}

// WaveOf returns an extension's wave. One whose label is no number goes last.
func WaveOf(extension *v1.ClusterExtension) (int32, error) {
	label, found := extension.Labels[v1.WaveLabel]
	if !found {
		return 0, nil
	}
	wave, err := strconv.ParseInt(label, 10, 32)
	if err != nil {
		return math.MaxInt32, fmt.Errorf("the label %s is %q, so the extension goes last; give it a whole number",
			v1.WaveLabel, label)
	}
	return int32(wave), nil
}
