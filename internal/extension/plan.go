// Package extension works out what an extension should run. The controller and the commands take the same steps:
// Gather reads, Plan decides, and Status words the result. Only Gather is not pure.
package extension

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// A Gate returns what holds back an extension that has this aim, or nil.
type Gate func(facts Facts, aim revision.Aim) *Hold

// Gates returns every gate, in the order in which they count.
func Gates() []Gate {
	return []Gate{helmLimits, dependencies, upgradeable, window, upgradeTurn, proxyFirst, approval, proxyTurn, pause, frozenProxy}
}

// Scope is how much a Hold keeps back.
type Scope int

// The scopes.
const (
	// OnBundle keeps the spec's bundle from getting a revision. Its config still reaches the running bundle.
	OnBundle Scope = iota + 1
	// OnSpec keeps back the spec's bundle and config. The proxy still reaches what runs.
	OnSpec
	// OnApproval records the revision as Pending.
	OnApproval
	// OnDetour has other content run first.
	OnDetour
	// OnEverything allows no new revision at all.
	OnEverything
	// OnUpgrade is OnBundle for an upgrade that nobody asked for, so that the extension stays at rest.
	OnUpgrade
	// OnProxy leaves what runs with the proxy that it has. Any other content gets the new one.
	OnProxy
)

// Hold is why an extension does not go straight to what its spec asks for.
type Hold struct {
	Scope Scope
	// Reason is for Progressing, and Message says what ends the hold.
	Reason, Message string
	// Offer is UpgradeAvailable, under a hold OnBundle or OnUpgrade.
	Offer metav1.Condition
	// Via is what runs first, under a hold OnDetour.
	Via revision.Content
	// State is for status.changes, under a hold OnUpgrade or OnProxy. Until is when the hold ends by itself, or zero.
	State v1.ChangeState
	Until time.Time
}

// condition is Progressing. It is False when only an edit ends the hold.
func (h *Hold) condition(waiting []string) metav1.Condition {
	message := h.Message
	if len(waiting) > 0 {
		message += "; waiting: " + strings.Join(waiting, ", ")
	}
	if h.Reason == v1.ReasonRetrying {
		return condition.True(v1.TypeProgressing, h.Reason, message)
	}
	return condition.False(v1.TypeProgressing, h.Reason, message)
}

// Outcome is what an extension should run, and what holds it back.
type Outcome struct {
	applier.Orders
	Holds []Hold
	// Problem is what is wrong with spec.rollout, or nil.
	Problem error
}

// Plan says what the extension should run, and what holds it back. It is pure.
func Plan(facts Facts, gates ...Gate) (plan Outcome) {
	takeAim := func(asked revision.Content) (revision.Aim, error) {
		return revision.TakeAim(facts.Extension.Spec.Rollout, asked, facts.InstalledDigest(), facts.History)
	}
	plan.Aim, plan.Problem = takeAim(facts.Asked)
	for _, gate := range gates {
		hold := gate(facts, plan.Aim)
		if hold == nil {
			continue
		}
		switch plan.Holds = append(plan.Holds, *hold); hold.Scope {
		case OnBundle, OnUpgrade:
			plan.Aim, plan.Problem = takeAim(revision.Content{ConfigHash: facts.Asked.ConfigHash})
		case OnSpec:
			plan.Aim = revision.Aim{Fallbacks: plan.Fallbacks[max(0, len(plan.Fallbacks)-1):]} // What runs comes last.
		case OnApproval:
			plan.Pending = true
		case OnDetour:
			plan.Wanted, plan.Imposed = &hold.Via, true
		case OnEverything:
			plan.Withhold = true
		case OnProxy:
			running := revision.ContentOf(facts.History.Running())
			plan.Fallbacks = slices.DeleteFunc(plan.Fallbacks, func(content revision.Content) bool { return content == running })
			if plan.Wanted != nil && *plan.Wanted == running {
				plan.Wanted = nil
			}
		}
	}
	plan.Intents = intents(facts, plan)
	return plan
}

// Hold returns the first hold that has one of these scopes, or nil.
func (o Outcome) Hold(scopes ...Scope) *Hold {
	for i, hold := range o.Holds {
		if slices.Contains(scopes, hold.Scope) {
			return &o.Holds[i]
		}
	}
	return nil
}

// notes are the holds that Progressing does not tell of, since a rollout goes on under them.
func (o Outcome) notes() []string {
	if detour := o.Hold(OnDetour); detour != nil {
		return []string{detour.Message}
	}
	return nil
}
