// Package verify judges a rollout by what follows it: whether its workloads stay up, and whether the custom resources
// that were healthy before still are. Only the Scanner talks to a cluster.
package verify

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const (
	defaultPeriod = 10 * time.Minute
	// defaultPatience is how long a workload may be down. It outlasts a pod's move to another node.
	defaultPatience = 2 * time.Minute

	looksPerWatch = 20
	minInterval   = 2 * time.Second
	maxInterval   = 10 * time.Second
)

// ErrInvalid means that spec.rollout.verify cannot be followed as it is written.
var ErrInvalid = errors.New("spec.rollout.verify")

// Rules are what a watch goes by.
type Rules struct {
	// Enabled is true if the spec has verify.
	Enabled bool
	// Period is how long the watch lasts, and Patience how long a workload may be down in it.
	Period, Patience time.Duration
	MaxRegressed     int32
	// Invalid, if not nil, wraps ErrInvalid. No custom resource can be judged then.
	Invalid error

	checks []check
}

// RulesOf reads a config, which may be nil. deadlineMinutes is the progress deadline, or 0.
func RulesOf(config *v1.VerifyConfig, deadlineMinutes int32) Rules {
	rules := Rules{Enabled: config != nil, Period: defaultPeriod, Patience: defaultPatience}
	if deadlineMinutes > 0 {
		rules.Patience = min(rules.Patience, time.Duration(deadlineMinutes)*time.Minute)
	}
	if config == nil {
		return rules
	}
	rules.MaxRegressed = config.MaxRegressed
	if period, err := time.ParseDuration(config.For); err == nil && period >= time.Second {
		rules.Period = period.Truncate(time.Second)
	} else if config.For != "" {
		rules.Invalid = fmt.Errorf("%w.for: %q is no duration of a second or more, such as 90s, 10m or 2h",
			ErrInvalid, config.For)
	}
	for i, given := range config.Checks {
		field := fmt.Errorf("%w.checks[%d].healthy, for %s", ErrInvalid, i, given.Kind)
		program, err := compile(given.Healthy)
		if err != nil {
			rules.Invalid = errors.Join(rules.Invalid, fmt.Errorf("%w: %w", field, err))
		}
		rules.checks = append(rules.checks, check{
			kind: schema.ParseGroupKind(given.Kind), field: field, program: program, expression: given.Healthy,
		})
	}
	return rules
}

// Interval is the shortest time from one look at the custom resources to the next.
func (r Rules) Interval() time.Duration {
	return min(max(r.Period/looksPerWatch, minInterval), maxInterval)
}

// checkFor returns a kind's check, or nil. One that names the group comes first.
func (r Rules) checkFor(kind schema.GroupKind) *check {
	for _, name := range []schema.GroupKind{kind, {Kind: kind.Kind}} {
		if at := slices.IndexFunc(r.checks, func(c check) bool { return c.kind == name }); at >= 0 {
			return &r.checks[at]
		}
	}
	return nil
}

func (r Rules) expressionFor(kind schema.GroupKind) string {
	return cmp.Or(r.checkFor(kind), &check{}).expression
}

// Unmatched returns the kinds of the checks that are for none of these.
func Unmatched(config *v1.VerifyConfig, kinds []schema.GroupKind) (unmatched []string) {
	for _, given := range config.Checks {
		name := schema.ParseGroupKind(given.Kind)
		if !slices.ContainsFunc(kinds, func(kind schema.GroupKind) bool {
			return name == kind || name == schema.GroupKind{Kind: kind.Kind}
		}) {
			unmatched = append(unmatched, given.Kind)
		}
	}
	return unmatched
}
