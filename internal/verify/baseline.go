package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/secret"
)

const (
	maxRegressions = 10
	maxMessage     = 250
)

// Baseline is the custom resources that were healthy before a change. It is stored as JSON.
type Baseline struct {
	Extension string `json:"extension"`
	// Versions is the API version at which each CRD was read. A check is written for one version's fields.
	Versions map[string]string  `json:"versions"`
	Healthy  map[types.UID]mark `json:"healthy"`
	// Checks has the expression by which each kind was judged, if it had one.
	Checks map[string]string `json:"checks,omitempty"`
}

// Look is how a baseline's objects were at one time. Those that it does not count have been edited or deleted.
type Look struct {
	// At is when the first list began.
	At                 time.Time
	Healthy, Regressed int32
	Regressions        []v1.ObjectStatus
	// Err, if not nil, makes the rest void.
	Err error
}

func (r Rules) healthOf(ctx context.Context, object *unstructured.Unstructured) (health, error) {
	if c := r.checkFor(object.GroupVersionKind().GroupKind()); c != nil {
		return c.health(ctx, object)
	}
	return conventionalHealth(object), nil
}

// noter makes a baseline from one object after another.
type noter struct {
	extension string
	rules     Rules
	// earlier is the baseline of a change that has not passed. What that broke does not count as broken before.
	earlier Baseline
	healthy map[types.UID]mark
	kinds   map[string]*kindCount
}

type kindCount struct {
	all, unreadable int
	// why is about the first that is unreadable, and whyReported about the first of those that has a status.
	why, whyReported string
}

func newNoter(extension string, rules Rules, earlier Baseline) *noter {
	return &noter{
		extension: extension, rules: rules, earlier: earlier, healthy: map[types.UID]mark{}, kinds: map[string]*kindCount{},
	}
}

func (n *noter) add(ctx context.Context, object *unstructured.Unstructured) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	found, err := n.rules.healthOf(ctx, object)
	if err != nil {
		return err
	}
	kind := object.GroupVersionKind().GroupKind().String()
	if n.kinds[kind] == nil {
		n.kinds[kind] = &kindCount{}
	}
	count := n.kinds[kind]
	count.all++
	switch before, noted := n.earlier.Healthy[object.GetUID()]; {
	case found.state == healthy, noted && !markOf(object, n.extension).wasEditedSince(before):
		n.healthy[object.GetUID()] = markOf(object, n.extension)
	case found.state == unreadable:
		if count.unreadable == 0 {
			count.why = objectStatus(object, found).String()
		}
		if status, _ := object.Object["status"].(map[string]any); len(status) > 0 && count.whyReported == "" {
			count.whyReported = objectStatus(object, found).String()
		}
		count.unreadable++
	}
	return nil
}

// blindCheck returns an error for a check that can judge no object, though the operator has reported on some. It most
// likely has a typo, and would let any upgrade pass.
func (n *noter) blindCheck() error {
	for _, kind := range slices.Sorted(maps.Keys(n.kinds)) {
		count, c := n.kinds[kind], n.rules.checkFor(schema.ParseGroupKind(kind))
		if c != nil && count.unreadable == count.all && count.whyReported != "" {
			return fmt.Errorf("%w: it can judge no object, such as %s; correct it, or test for the field with has()",
				c.field, count.whyReported)
		}
	}
	return nil
}

// checks returns the expression of each kind that has one.
func (n *noter) checks() map[string]string {
	checks := map[string]string{}
	for kind := range n.kinds {
		if expression := n.rules.expressionFor(schema.ParseGroupKind(kind)); expression != "" {
			checks[kind] = expression
		}
	}
	return checks
}

func (n *noter) notVerified() (lines []string) {
	for _, kind := range slices.Sorted(maps.Keys(n.kinds)) {
		if count := n.kinds[kind]; count.unreadable > 0 {
			lines = append(lines, fmt.Sprintf("%d of %d %s, such as %s", count.unreadable, count.all, kind, count.why))
		}
	}
	return condition.Abridge(lines)
}

func (l *Look) add(ctx context.Context, rules Rules, baseline Baseline, object *unstructured.Unstructured) error {
	before, noted := baseline.Healthy[object.GetUID()]
	if !noted || object.GetDeletionTimestamp() != nil {
		return nil
	}
	kind := object.GroupVersionKind().GroupKind()
	switch found, err := rules.healthOf(ctx, object); {
	case err != nil:
		return err
	case found.state == healthy:
		l.Healthy++
	case found.state == unreadable && rules.expressionFor(kind) != baseline.Checks[kind.String()]:
		// Only the check that could read it before can tell that it has lost a field.
		return fmt.Errorf("%w.checks: the check for %s has changed since the rollout began, and cannot judge %s; correct it",
			ErrInvalid, kind.Kind, objectStatus(object, found))
	case !markOf(object, baseline.Extension).wasEditedSince(before):
		l.Regressed++
		if len(l.Regressions) < maxRegressions {
			l.Regressions = append(l.Regressions, objectStatus(object, found))
		}
	}
	return nil
}

// objectStatus makes one short line of an object's message, which may quote a password from its spec.
func objectStatus(object *unstructured.Unstructured, found health) v1.ObjectStatus {
	message := strings.Join(strings.Fields(secret.Redact(found.message, secret.Values(object.Object)...)), " ")
	return v1.ObjectStatus{ObjectIdentity: identityOf(object), Message: condition.Clip(message, maxMessage)}
}
