// Package extension works out what an extension should run. The controller and the commands take the same steps:
// Gather reads, Plan decides, and Status words the result.
package extension

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/revision"
)

// Decision is what an extension should run, and what holds it back.
type Decision struct {
	// Goal is where the extension goes next once no gate holds it. It is zero while that is not known.
	Goal revision.Content
	// Next is what a preview shows. It is the goal, unless something else changes first.
	Next revision.Content
	// Targets are for the comparator. Each gets a revision only while all before it are held up.
	Targets []revision.Target
	Holds   []Hold
	// Risks are those of the target that awaits approval.
	Risks []v1.Risk
	// Failures are to be remembered on the extension, before any revision is made.
	Failures []Failure
	// Sightings are to be remembered there too.
	Sightings []Sighting
	// Permit says which revisions may make their first write.
	Permit Permit
	// Problem is what is wrong with spec.rollout, or nil.
	Problem error
}

// Plan is the whole decision, and is pure.
//
// The first target is the goal, unless a gate holds it. The others are what runs meanwhile, so that the proxy, and a
// config that is not part of the change that waits, still reach the operator.
func Plan(facts Facts) Decision {
	d := Decision{Failures: facts.Failures, Sightings: facts.Sightings}
	d.Goal, d.Problem = facts.goal()
	held := firstHold(facts, d.Goal)
	d.add(held)

	switch {
	case d.Goal.IsZero():
	case held == nil:
		d.target(revision.Target{Key: keyOf(d.Goal)})
	case held.Gate == v1.GateApproval:
		d.target(revision.Target{Key: keyOf(d.Goal), Pending: true})
		d.addFreeze(freeze(facts, d.Goal)) // Whoever approves should know.
	case facts.keepsRevision(d.Goal, held):
		d.target(revision.Target{Key: keyOf(d.Goal), Pending: true, Intent: revision.Intent{Held: true}})
	}
	if held != nil && held.Gate == v1.GateVerification {
		d.addFreeze(freeze(facts, d.Goal)) // It outlasts the watch.
	}
	for _, content := range facts.fallbacks() {
		if frozen := freeze(facts, content); frozen != nil {
			d.addFreeze(frozen)
			continue
		}
		d.target(revision.Target{
			Key: keyOf(content), Fallback: true, RolledBackFrom: facts.rolledBackFrom(d.Goal, content),
		})
	}
	d.offerSuccessor(facts, held)
	d.add(oneChange(facts))
	d.paceProxy(facts)
	d.add(pause(facts))
	d.add(proxyUnknown(facts))
	d.add(restore(facts, d))

	for i := range d.Targets {
		d.Targets[i].Intent = facts.intentOf(d.Targets[i], d.Goal)
		d.Targets[i].Intent.ProxyFirst = i == 0 && d.Hold(v1.GateProxyFirst) != nil
		d.Targets[i].Approvals = facts.approvalsOf(d.Targets[i], d.Goal)
		d.Targets[i].Outdated = facts.verifiesAgain(d.Targets[i])
	}
	if held != nil && held.Gate == v1.GateApproval {
		d.Risks = facts.Next.Risks
	}
	d.Permit, d.Next = facts.permit(d), d.next(facts, held)
	return d
}

func keyOf(content revision.Content) fingerprint.Key {
	return fingerprint.Key{BundleDigest: content.BundleDigest, ConfigHash: content.ConfigHash}
}

func (d *Decision) add(hold *Hold) {
	if hold != nil {
		d.Holds = append(d.Holds, *hold)
	}
}

// target appends a target, unless an earlier one has its content.
func (d *Decision) target(next revision.Target) {
	if !slices.ContainsFunc(d.Targets, func(earlier revision.Target) bool { return earlier.Key == next.Key }) {
		d.Targets = append(d.Targets, next)
	}
}

// lead puts a target before all others.
func (d *Decision) lead(first revision.Target) {
	rest := d.Targets
	d.Targets = []revision.Target{first}
	for _, target := range rest {
		target.Fallback = true
		d.target(target)
	}
}

// Hold returns the first hold of one of these gates, or nil.
func (d Decision) Hold(gates ...v1.Gate) *Hold {
	for i, hold := range d.Holds {
		if slices.Contains(gates, hold.Gate) {
			return &d.Holds[i]
		}
	}
	return nil
}

// next returns what changes first: what rolls out at once if anything does, and else what waits.
func (d Decision) next(facts Facts, held *Hold) revision.Content {
	at := slices.IndexFunc(d.Targets, func(target revision.Target) bool { return !target.Pending })
	switch {
	case held != nil && at >= 0 && (held.Gate == v1.GateHistory || d.Targets[at].Content() != facts.running()):
		return d.Targets[at].Content()
	case len(d.Targets) > 0 && (d.Targets[0].Pending || held != nil && held.Gate == v1.GateFailure && !held.Blocks):
		return d.Targets[0].Content()
	}
	return d.Goal
}

// Withholds reports whether no revision at all may be made.
func (d Decision) Withholds() bool { return d.Hold(withholdingGates...) != nil }

var withholdingGates = []v1.Gate{v1.GatePause, v1.GateProxyUnknown, v1.GateRestore}

// goal returns the content that the pin or the spec leads to next.
func (f Facts) goal() (revision.Content, error) {
	switch {
	case f.isPinned():
		return f.pinnedContent()
	case f.Next.Image == "" || f.ConfigHash == "":
		return revision.Content{}, nil
	}
	return f.contentOf(f.Next), nil
}

// contentOf pairs a bundle with the config that it is to run with.
func (f Facts) contentOf(offer Offer) revision.Content {
	if f.defersConfig(offer) {
		return revision.Content{BundleDigest: offer.Digest(), ConfigHash: f.running().ConfigHash}
	}
	return revision.Content{BundleDigest: offer.Digest(), ConfigHash: f.ConfigHash}
}

func (f Facts) pinnedContent() (revision.Content, error) {
	const field = "spec.rollout.pinnedRevision"
	number := f.Extension.Spec.Rollout.PinnedRevision
	pinned := f.History.Number(number)
	if revision.HasKey(pinned) {
		return revision.ContentOf(pinned), nil
	}
	if pinned != nil {
		return revision.Content{}, fmt.Errorf(
			"%s: revision %d was not made by Revisor and cannot be rendered again; ask for its version instead", field, number)
	}
	cause, cure := fmt.Sprintf("there is no revision %d", number), "clear the field"
	if f.Installed != nil {
		cause += ", so " + f.Installed.Version + " stays"
	}
	var retained []string
	for _, rev := range f.History {
		retained = append(retained, strconv.FormatInt(rev.Spec.Revision, 10))
	}
	if len(retained) > 0 {
		cure = fmt.Sprintf("pin one of [%s], or %s", strings.Join(retained, ", "), cure)
	}
	return revision.Content{}, fmt.Errorf("%s: %s; %s", field, cause, cure)
}

// fallbacks returns what runs while the goal does not, the most wanted first.
// What runs now comes last, so that it gets a new proxy even if all else is blocked.
func (f Facts) fallbacks() (contents []revision.Content) {
	running := f.running()
	edited := revision.Content{BundleDigest: running.BundleDigest, ConfigHash: f.ConfigHash}
	switch {
	case f.mustRollBack():
		contents = append(contents, revision.ContentOf(f.lastGood()))
	case f.isPinned(), f.Resolving, f.configWaits(), helmLimits(f, edited) != nil:
	case edited != running && edited.BundleDigest != "" && edited.ConfigHash != "" && f.heldFailure(edited) == nil:
		contents = append(contents, edited)
	}
	if running.BundleDigest != "" && running.ConfigHash != "" {
		contents = append(contents, running)
	}
	return contents
}
