package olmv0

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/render"
)

// Obstacle is why an operator cannot move whole, and what would let it. A step of a draft returns one as its error.
type Obstacle v1.Finding

func (o Obstacle) Error() string { return v1.Finding(o).String() }

func obstacle(cure, cause string, args ...any) Obstacle {
	return Obstacle{Cause: fmt.Sprintf(cause, args...), Cure: cure}
}

type obstacles []Obstacle

func (o *obstacles) add(cure, cause string, args ...any) {
	*o = append(*o, obstacle(cure, cause, args...))
}

// obstaclesTo returns what OLMv0's records alone say against a move to the extension of this name.
func (c *Cluster) obstaclesTo(s *v1alpha1.Subscription, name string) (found obstacles) {
	csv := c.csvOf(s)
	if csv == nil || s.Spec == nil {
		found.add("wait for OLMv0, or delete the Subscription and use \"revisor install\"", "OLMv0 has not installed it")
		return found
	}
	offers := c.offers(s)
	successor := slices.IndexFunc(c.CSVs, func(other v1alpha1.ClusterServiceVersion) bool {
		return other.Namespace == csv.Namespace && other.Spec.Replaces == csv.Name
	})
	switch next := cmp.Or(s.Status.CurrentCSV, csv.Name); {
	case successor >= 0:
		found.add("wait until it has ended", "an upgrade to %s is under way", c.CSVs[successor].Name)
	case next != csv.Name && len(offers) == 0:
		found.add("wait until it has ended", "an upgrade to %s is under way", next)
	case csv.DeletionTimestamp != nil || s.DeletionTimestamp != nil:
		found.add("use \"revisor install\" once it is gone", "it is being uninstalled")
	case csv.Status.Phase != v1alpha1.CSVPhaseSucceeded:
		found.add("get it to Succeeded first", "the CSV %s is %s (%s: %s)", csv.Name, cmp.Or(csv.Status.Phase, "new"), csv.Status.Reason, csv.Status.Message)
	}
	for _, offer := range offers {
		if len(offer.Spec.ClusterServiceVersionNames) > 1 {
			found.add("approve it first, since a later approval would install this operator again",
				"InstallPlan %s awaits approval for %s together", offer.Name, strings.Join(offer.Spec.ClusterServiceVersionNames, ", "))
		}
	}
	for _, api := range csv.Spec.APIServiceDefinitions.Owned {
		found.add("leave it with OLMv0, since Revisor installs none", "it owns the APIService %s", api.GetName())
	}
	for _, group := range c.groupsIn(s.Namespace) {
		if account := group.Spec.ServiceAccountName; account != "" {
			found.add("remove its spec.serviceAccountName, and set the extension's spec.serviceAccount after the move",
				"OperatorGroup %s installs as the ServiceAccount %s, so OLMv0 cannot be held off", group.Name, account)
		}
	}
	if owner := metav1.GetControllerOf(s); owner != nil {
		found.add("turn that off there first", "%s %s controls the Subscription, and would bring it back", owner.Kind, owner.Name)
	}
	found = append(found, c.ownedOperators(s, csv)...)
	for i := range c.CSVs {
		other := &c.CSVs[i]
		shared := slices.IndexFunc(csv.Spec.CustomResourceDefinitions.Owned, func(crd v1alpha1.CRDDescription) bool { return other.OwnsCRD(crd.Name) })
		if shared >= 0 && other != csv && i != successor {
			found.add("a CRD can have only one extension, so keep one installation and let it watch both places",
				"the CSV %s/%s owns the CRD %s too", other.Namespace, other.Name, csv.Spec.CustomResourceDefinitions.Owned[shared].Name)
		}
	}
	const rename = "move this one alone, with another --name"
	if len(name) > validation.LabelValueMaxLength || len(validation.IsDNS1123Subdomain(name)) > 0 {
		found.add(rename, "an extension cannot be named %q: use at most 63 lower-case letters, digits, '-' and '.'", name)
	} else if named(c.Extensions, "", name) != nil || slices.ContainsFunc(c.Records, func(r *Record) bool { return r.Extension.Name == name }) {
		found.add(rename, "the extension %q exists already", name)
	}
	return found
}

// settle adds to each plan, which must be in order, what the others say against it. One that stays can keep more from moving.
func (c *Cluster) settle(plans []*Plan) {
	dependents := c.dependents()
	stays := func(key client.ObjectKey) bool {
		at := slices.IndexFunc(plans, func(p *Plan) bool { return p.Subscription == key })
		return c.subscription(key) != nil && (at < 0 || len(plans[at].Obstacles) > 0)
	}
	for again := true; again; {
		again = false
		for i, plan := range plans {
			if plan.State() != Ready {
				continue
			}
			found, key := &plan.Obstacles, plan.Subscription
			for _, dependent := range dependents[key] {
				if stays(dependent) {
					found.add("move that first", "%s needs it, so OLMv0 would install it again", dependent)
				}
			}
			if slices.ContainsFunc(plans[:i], func(p *Plan) bool { return p.State() == Ready && p.Record.Extension.Name == plan.Record.Extension.Name }) {
				found.add("move this one alone, with another --name", "another Subscription has its name")
			}
			// One Manual Subscription holds the upgrades of its whole namespace.
			manual := c.neighbours(key.Namespace, v1alpha1.ApprovalManual)
			if plan.Record.Held = nil; slices.Contains(manual, key) && !slices.ContainsFunc(manual, stays) {
				for _, other := range c.neighbours(key.Namespace, v1alpha1.ApprovalAutomatic) {
					if plan.Record.Held = append(plan.Record.Held, other.Name); stays(other) {
						found.add("set installPlanApproval: Manual there, or move it too", "without this Manual Subscription, %s would upgrade unasked", other)
					}
				}
			}
			again = again || len(*found) > 0
		}
	}
}

// ObstaclesToUndo returns why an operator cannot go back to OLMv0, if those in first do so before it.
func (c *Cluster) ObstaclesToUndo(r *Record, first []client.ObjectKey) []Obstacle {
	if r.Stage == Begun || r.Stage.GoesBack() {
		return nil
	}
	var found obstacles
	if extension := named(c.Extensions, "", r.Extension.Name); extension != nil {
		back := fmt.Sprintf("go back to %s with \"revisor rollback %s\" first", r.Version, extension.Name)
		if install := extension.Status.Install; install != nil && install.Bundle.Version != r.Version {
			found.add(back, "it runs %s, and OLMv0's records are of %s", install.Bundle.Version, r.Version)
		}
		if provider := r.Extension.Annotations[v1.CertProviderAnnotation]; provider != "" && extension.Annotations[v1.CertProviderAnnotation] != provider {
			found.add(fmt.Sprintf("set its annotation %s to %s, and wait for the rollout", v1.CertProviderAnnotation, provider), "OLMv0 could not take over its certificates")
		}
	}
	key := r.Key()
	if groups := c.groupsIn(key.Namespace); len(groups) != 1 {
		found.add("OLMv0 needs exactly one", "the namespace %s has %d OperatorGroups", key.Namespace, len(groups))
	}
	if c.subscription(key) != nil {
		found.add(comebackCure, "the Subscription %s has come back", key)
	}
	for needed, dependents := range c.dependents() {
		if slices.Contains(dependents, key) && c.subscription(needed) == nil && !slices.Contains(first, needed) {
			found.add("undo that first", "it needs %s, which OLMv0 would install a second time", needed)
		}
	}
	return found
}

// NotesOnUndo returns what an undo changes beside the installer.
func (c *Cluster) NotesOnUndo(r *Record) []string {
	var said notes
	if r.Stage == Begun {
		return nil
	}
	if live := named(c.Extensions, "", r.Extension.Name); live != nil && configOf(live) != configOf(r.Extension) {
		said.add("the extension's config has changed since the move; the Subscription comes back with the one it had")
	}
	for _, name := range r.Regenerated {
		said.add("OLMv0 writes %s anew, from the CSV and the Subscription; put its edits in one of those", name)
	}
	approval := v1alpha1.Approval(text(r.Subscription, "spec", "installPlanApproval"))
	if approval != v1alpha1.ApprovalManual && !c.isManual(r.Key().Namespace) {
		said.add("its approval is Automatic, so OLMv0 upgrades it at once if its channel has a newer version")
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
