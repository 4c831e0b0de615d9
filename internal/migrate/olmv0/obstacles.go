package olmv0

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/internal/render"
)

const renameCure = "move this one alone, with another --name"

// obstaclesTo returns what OLMv0's records alone say against a move to the extension of this name.
func (c *Cluster) obstaclesTo(s *v1alpha1.Subscription, name string) obstacles {
	csv := c.csvOf(s)
	if csv == nil {
		return obstacles{c.whyNoCSV(s)}
	}
	found := slices.Concat(c.unsettled(s, csv), c.ownedOperators(s, csv), c.shared(s, csv))
	for _, api := range csv.Spec.APIServiceDefinitions.Owned {
		found.add(codeAPIService, "leave it with OLMv0, since Revisor installs none",
			"it owns the APIService %s", api.GetName())
	}
	for _, group := range c.groupsIn(s.Namespace) {
		if account := group.Spec.ServiceAccountName; account != "" {
			found.add(codeScopedAccount,
				"remove its spec.serviceAccountName, and set the extension's spec.serviceAccount after the move",
				"OperatorGroup %s installs as the ServiceAccount %s, so OLMv0 cannot be held off", group.Name, account)
		}
	}
	isRecorded := slices.ContainsFunc(c.Records, func(r *Record) bool { return r.Extension.Name == name })
	if len(name) > validation.LabelValueMaxLength || len(validation.IsDNS1123Subdomain(name)) > 0 {
		found.add(codeName, renameCure,
			"an extension cannot be named %q: use at most 63 lower-case letters, digits, '-' and '.'", name)
	} else if named(c.Extensions, "", name) != nil || isRecorded {
		found.add(codeName, renameCure, "the extension %q exists already", name)
	}
	return found
}

func (c *Cluster) whyNoCSV(s *v1alpha1.Subscription) move.Obstacle {
	var names []string
	for _, csv := range c.candidatesFor(s) {
		names = append(names, csv.Name)
	}
	if len(names) > 0 {
		return obstacle(codeNotSettled, "wait until only one is left, or delete those that do not run",
			"its Subscription names no CSV, and its package has several: %s", strings.Join(names, ", "))
	}
	return obstacle(codeNotInstalled, `wait for OLMv0, or delete the Subscription and use "revisor install"`,
		"OLMv0 has not installed it")
}

// unsettled returns what OLMv0 has yet to finish.
func (c *Cluster) unsettled(s *v1alpha1.Subscription, csv *v1alpha1.ClusterServiceVersion) (found obstacles) {
	offers := c.offers(s, csv)
	successors := where(c.CSVs, func(other v1alpha1.ClusterServiceVersion) bool { return replaces(&other, csv) })
	switch next, status := cmp.Or(s.Status.CurrentCSV, csv.Name), csv.Status; {
	case len(successors) > 0:
		found.add(codeNotSettled, "wait until it has ended", "an upgrade to %s is under way", successors[0].Name)
	case next != csv.Name && len(offers) == 0:
		found.add(codeNotSettled, "wait until it has ended", "an upgrade to %s is under way", next)
	case csv.DeletionTimestamp != nil || s.DeletionTimestamp != nil:
		found.add(codeNotSettled, `use "revisor install" once it is gone`, "it is being uninstalled")
	case status.Phase != v1alpha1.CSVPhaseSucceeded:
		found.add(codeNotSettled, "get it to Succeeded first",
			"the CSV %s is %s (%s: %s)", csv.Name, cmp.Or(status.Phase, "new"), status.Reason, status.Message)
	}
	for _, offer := range offers {
		if names := offer.Spec.ClusterServiceVersionNames; len(names) > 1 && !c.mayBreakMoved(offer) {
			found.add(codeSharedPlan, "approve it first, since a later approval would install this operator again",
				"InstallPlan %s awaits approval for %s together", offer.Name, strings.Join(names, ", "))
		}
	}
	return found
}

func replaces(next, former *v1alpha1.ClusterServiceVersion) bool {
	return next.Namespace == former.Namespace && next.Spec.Replaces == former.Name
}

// shared finds the other Subscriptions of its package, and the other owners of its CRDs.
func (c *Cluster) shared(s *v1alpha1.Subscription, csv *v1alpha1.ClusterServiceVersion) (found obstacles) {
	for _, other := range c.Subscriptions {
		isBeside := other.Namespace == s.Namespace && other.Name != s.Name
		if isBeside && other.Spec != nil && other.Spec.Package == s.Spec.Package {
			found.add(codeDuplicate, "delete the one that you do not want, with --cascade=orphan",
				"the Subscription %s is for the CSV %s too, and would install it again", other.Name, csv.Name)
		}
	}
	for _, other := range c.CSVs {
		crds := where(csv.Spec.CustomResourceDefinitions.Owned, func(crd v1alpha1.CRDDescription) bool {
			return other.OwnsCRD(crd.Name)
		})
		if len(crds) > 0 && other.UID != csv.UID && !replaces(&other, csv) {
			found.add(codeSharedObject,
				"a CRD can have only one extension, so keep one installation and let it watch both places",
				"the CSV %s/%s owns the CRD %s too", other.Namespace, other.Name, crds[0].Name)
		}
	}
	return found
}

// settle adds to each plan, which must be in order, what the others say against it, and sets aside what is accepted.
// One that stays can keep more from moving.
func (c *Cluster) settle(plans []*Plan, accepted []v1.FindingCode) {
	for _, plan := range plans {
		plan.accept(accepted)
	}
	dependents := c.dependents()
	stays := func(key client.ObjectKey) bool {
		at := slices.IndexFunc(plans, func(p *Plan) bool { return p.Subscription == key })
		return c.subscription(key) != nil && (at < 0 || len(plans[at].Obstacles) > 0)
	}
	for again := true; again; {
		again = false
		for i, plan := range plans {
			if plan.State() != move.Ready {
				continue
			}
			for _, dependent := range where(dependents[plan.Subscription], stays) {
				cure := "move that first"
				if slices.Contains(ringOf(dependents, plan.Subscription), dependent) {
					cure = "they need each other, so move them together, with --all"
				}
				plan.Obstacles.add(codeDependent, cure, "%s needs it, so OLMv0 would install it again", dependent)
			}
			hasItsName := func(p *Plan) bool {
				return p.State() == move.Ready && p.Record.Extension.Name == plan.Record.Extension.Name
			}
			if slices.ContainsFunc(plans[:i], hasItsName) {
				plan.Obstacles.add(codeName, renameCure, "another Subscription has its name")
			}
			c.settleApproval(plan, stays)
			plan.accept(accepted)
			again = again || len(plan.Obstacles) > 0
		}
	}
}

// settleApproval is for the last Manual Subscription, which holds the upgrades of its whole namespace.
func (c *Cluster) settleApproval(plan *Plan, stays func(client.ObjectKey) bool) {
	key, r := plan.Subscription, plan.Record
	manual := c.neighbours(key.Namespace, v1alpha1.ApprovalManual)
	r.Held = nil
	if !slices.Contains(manual, key) || slices.ContainsFunc(manual, stays) {
		return
	}
	for _, other := range c.neighbours(key.Namespace, v1alpha1.ApprovalAutomatic) {
		if !stays(other) || isRestrained(other, c.Records) || slices.Contains(r.Restrained, other.Name) {
			r.Held = append(r.Held, other.Name)
			continue
		}
		plan.Obstacles.add(codeNeighbourUpgrades, "set installPlanApproval: Manual there, or move it too",
			"without this Manual Subscription, %s would upgrade unasked", other)
	}
}

// ObstaclesToUndo returns why an operator cannot go back to OLMv0, if those in first do so before it.
func (c *Cluster) ObstaclesToUndo(r *Record, first []client.ObjectKey) []move.Obstacle {
	if r.Stage == move.Begun || r.Stage.GoesBack() {
		return nil
	}
	var found obstacles
	if extension := named(c.Extensions, "", r.Extension.Name); extension != nil {
		back := fmt.Sprintf("go back to %s with \"revisor rollback %s\" first", r.Version, extension.Name)
		if install := extension.Status.Install; install != nil && install.Bundle.Version != r.Version {
			found.add(codeExtensionChanged, back, "it runs %s, and OLMv0's records are of %s",
				install.Bundle.Version, r.Version)
		}
		provider := r.Extension.Annotations[v1.CertProviderAnnotation]
		if provider != "" && extension.Annotations[v1.CertProviderAnnotation] != provider {
			cure := fmt.Sprintf("set its annotation %s to %s, and wait for the rollout",
				v1.CertProviderAnnotation, provider)
			found.add(codeExtensionChanged, cure, "OLMv0 could not take over its certificates")
		}
	}
	key := r.Key()
	if groups := c.groupsIn(key.Namespace); len(groups) != 1 {
		found.add(codeOperatorGroups, "OLMv0 needs exactly one",
			"the namespace %s has %d OperatorGroups", key.Namespace, len(groups))
	}
	if c.subscription(key) != nil {
		found.add(codeSubscriptionBack, comebackCure, "the Subscription %s has come back", key)
	}
	all := c.dependents()
	for needed, dependents := range all {
		if slices.Contains(dependents, key) && c.subscription(needed) == nil && !slices.Contains(first, needed) {
			cure := "undo that first"
			if slices.Contains(ringOf(all, key), needed) {
				cure = "they need each other, so neither can go first; leave both with Revisor"
			}
			found.add(codeDependencyMoved, cure, "it needs %s, which OLMv0 would install a second time", needed)
		}
	}
	return found
}

// PlanUndo settles, in memory, the approval with which an operator goes back after those in first.
// It returns what the undo changes beside the installer.
func (c *Cluster) PlanUndo(r *Record, first []client.ObjectKey) []string {
	var said move.Notes
	if r.Stage == move.Begun {
		return nil
	} else if !r.Stage.GoesBack() {
		said = c.holdOnReturn(r, first)
	}
	if live := named(c.Extensions, "", r.Extension.Name); live != nil && configOf(live) != configOf(r.Extension) {
		said.Add("the extension's config has changed since the move; the Subscription comes back with the one it had")
	}
	for _, name := range r.Restrained {
		said.Add("the Subscription %s becomes Automatic again, unless another move holds it", name)
	}
	for _, name := range r.Regenerated {
		said.Add("OLMv0 writes %s anew, from the CSV and the Subscription; put its edits in one of those", name)
	}
	if !r.isManual() && !c.isManualAfter(r.Key().Namespace, first) {
		said.Add("its approval is Automatic, so OLMv0 upgrades it at once if its channel has a newer version")
	}
	return said
}

// configOf returns an extension's config in its canonical form.
func configOf(extension *v1.ClusterExtension) string {
	config := extension.Spec.Config
	if config == nil || config.Inline == nil {
		return ""
	}
	parsed, _ := render.ParseConfig(config.Inline.Raw) // One that is invalid has never run.
	return string(parsed.Canonical())
}
