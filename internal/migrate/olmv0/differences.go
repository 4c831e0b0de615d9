package olmv0

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/migrate/edits"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

// listDifferences says what OLMv0 did for an operator and Revisor will not, as far as the draft has come.
func (d *draft) listDifferences() {
	said := &d.plan.Differences
	said.Add("it has no Subscription and no CSV, so OLMv0's console pages, metrics and alerts leave it out")
	if d.manual {
		said.Add("no upgrade is offered for approval until you widen its version with \"revisor upgrade\"")
	} else {
		said.Add("it no longer upgrades by itself, until you widen its version with \"revisor upgrade\"")
	}
	said.Add("it no longer follows its OperatorGroup, and an edit of its objects is undone as drift")
	for _, group := range d.cluster.groupsIn(d.csv.Namespace) {
		if len(group.Spec.TargetNamespaces) == 0 && len(watched(d.csv)) > 0 {
			said.Add("its OperatorGroup picks namespaces by label; " +
				"the extension lists today's, and will not follow new ones")
		}
	}
	if len(d.csv.Spec.CustomResourceDefinitions.Owned) > 0 {
		said.Add("OLMv0 no longer counts its APIs, and would install it again for a new Subscription that needs them")
	}
	if needs := d.member().Bundle.Requires; len(needs) > 0 {
		said.Add("Revisor installs and upgrades what it needs only when asked: %s",
			strings.Join(condition.Lines(needs), ", "))
		said.Add("once what it needs has moved too, Revisor only warns of an upgrade of that which does not fit")
		if ring := ringOf(d.cluster.dependents(), d.plan.Subscription); len(ring) > 0 {
			said.Add("once it has moved together with %s, it cannot be undone, since they need each other",
				move.FirstOf(ring, 6, ", "))
		}
	}
	var declared []bundle.Property
	_ = json.Unmarshal([]byte(d.csv.Annotations["olm.properties"]), &declared) // Most CSVs have none.
	limit := bundle.PlatformOf(append(propertiesOf(d.csv), declared...)).MaxOpenShiftVersion
	if d.bundle != nil {
		limit = cmp.Or(limit, d.bundle.MaxOpenShiftVersion())
	}
	if limit != "" {
		said.Add("nothing stops an upgrade of OpenShift beyond %s (olm.maxOpenShiftVersion); Revisor only warns", limit)
	}
	hasCondition := func(manifest *object) bool { return manifest.GetKind() == conditionKind }
	if d.manifests != nil && !slices.ContainsFunc(d.manifests, hasCondition) {
		said.Add("it has no OperatorCondition, by which it could hold its own upgrades")
	}
	for _, p := range where(d.pairs, func(p edits.Pair) bool { return p.Live.GetKind() == "Deployment" }) {
		if lost := where(p.Overwritten(), func(d edits.Difference) bool { return d.Manifest == nil }); len(lost) > 0 {
			fields := strings.ReplaceAll(strings.Join(condition.Lines(lost), ", "), "spec.template.", "")
			said.Add("%s loses what OLMv0 set: %s", move.IdentityOf(p.Live), fields)
		}
	}
}
