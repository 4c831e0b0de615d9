package olmv0

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/blang/semver/v4"
	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

// draftOf is for the first operator of a cluster.
func draftOf(c *Cluster) *draft {
	s := &c.Subscriptions[0]
	return &draft{
		Planner: &Planner{}, cluster: c, operator: operator{s.Namespace, c.CSVs[0].Name, s.Spec.Package},
		facts: facts{subscription: s, csv: &c.CSVs[0]},
		plan:  &Plan{Subscription: client.ObjectKeyFromObject(s), Record: &Record{}},
	}
}

func TestWhoMayReadTheRecords(t *testing.T) {
	const (
		olm      = `apiGroups: [operators.coreos.com], verbs: [list], `
		byOthers = "RecordsReadByOthers the operator ops/b.v1 may read its records "
		mayToo   = "would not find it there: "
	)
	// The rule is bound to the account in a namespace, or in none. a is moving, and watches ops and shop.
	for _, test := range []struct{ account, in, rule, want string }{
		{"ops/b", "", olm + `resources: [subscriptions]`, byOthers + "(Subscription)"},
		{"ops/b", "ops", olm + `resources: [operatorconditions]`, byOthers + "(OperatorCondition)"},
		{"ops/b", "", olm + `resources: [operators, installplans]`, byOthers + "(InstallPlan, Operator)"},
		{"ops/b", "shop", olm + `resources: ["*"]`, byOthers + "(ClusterServiceVersion)"},
		{"ops/b", "far", olm + `resources: ["*"]`, ""},
		{"ops/b", "ops", olm + `resources: [operatorconditions], resourceNames: [b.v1]`, ""},
		{"ops/b", "ops", olm + `resources: [subscriptions], resourceNames: [a]`, byOthers + "(Subscription)"},
		{"ops/b", "", olm + `resources: [catalogsources]`, ""},
		{"ops/b", "", `apiGroups: [messaging.knative.dev], verbs: [list], resources: [subscriptions]`, ""},
		{"ops/b", "", `apiGroups: ["*"], verbs: ["*"], resources: ["*"]`, mayToo + "the operator ops/b.v1"},
		{"moved/c", "", olm + `resources: [subscriptions]`, "RecordsReadByOthers the extension c may read"},
		{"charts/d", "", olm + `resources: [subscriptions]`, mayToo + "the ServiceAccount charts/d"},
		{"openshift-console/console", "", olm + `resources: [subscriptions]`, ""},
		{"ops/a", "ops", olm + `resources: [subscriptions]`, "ReadsOLMRecords its rules name OLMv0's records (Subscription)"},
		{"ops/a", "ops", olm + `resources: [operatorconditions]`, ""},
		{"ops/a", "", `apiGroups: ["*"], verbs: ["*"], resources: ["*"]`, ""},
	} {
		c := clusterWith("a", "b")
		c.CSVs[0].Annotations = map[string]string{operatorsv1.OperatorGroupTargetsAnnotationKey: "ops,shop"}
		for i, s := range c.Subscriptions {
			permissions := []v1alpha1.StrategyDeploymentPermissions{{ServiceAccountName: s.Name}}
			c.CSVs[i].Spec.InstallStrategy.StrategySpec.Permissions = permissions
		}
		d := draftOf(c)
		d.rights.holders = c.accounts()
		d.rights.holders[client.ObjectKey{Namespace: "moved", Name: "c"}] = []string{"the extension c"}
		const head = `{apiVersion: rbac.authorization.k8s.io/v1, `
		namespace, name, _ := strings.Cut(test.account, "/")
		role := head + `kind: ClusterRole, metadata: {name: r}, rules: [{` + test.rule + `}]}`
		binding := fmt.Sprintf(head+`kind: RoleBinding, metadata: {namespace: %q}, roleRef: {kind: ClusterRole, name: r},
			subjects: [{kind: ServiceAccount, namespace: %s, name: %s}]}`, test.in, namespace, name)
		policy := &d.rights.policy
		if err := errors.Join(policy.Add(parse[*object](t, role)), policy.Add(parse[*object](t, binding))); err != nil {
			t.Fatal(err)
		}
		d.findReaders()
		got := strings.Join(d.plan.Notes, "")
		for _, found := range d.plan.Obstacles {
			got += string(found.Code) + " " + found.Cause
		}
		if !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s with %s in %q: got %q, want %q", test.account, test.rule, test.in, got, test.want)
		}
	}
}

func TestWhatHoldsADependencyBack(t *testing.T) {
	ranged := func(versions string) string {
		return `{"type":"olm.package.required","value":{"packageName":"b","versionRange":"` + versions + `"}}`
	}
	const (
		api    = `{"type":"olm.gvk.required","value":{"group":"example.com","version":"v1","kind":"b"}}`
		banned = `{"type":"olm.constraint","value":{"not":{"constraints":[
			{"package":{"packageName":"b","versionRange":">=2.0.0"}}]}}}`
		keeps = `{name: b.v2, version: 1.1.0, provides: [{group: example.com, version: v1, kind: b}]}`
	)
	// b runs at 1.0.0, and next is what its catalog has beside that. Without one, the catalog cannot be read.
	for name, test := range map[string]struct {
		needs, next string
		change      func(*v1alpha1.Subscription)
		want        string
	}{
		"an open range":           {ranged(">=1.0.0"), keeps, nil, ""},
		"an upper bound":          {ranged(">=1.0.0 <2.0.0"), keeps, nil, "b"},
		"one version":             {ranged("1.0.0"), keeps, nil, "b"},
		"a gap in the range":      {ranged("!=1.1.0"), keeps, nil, "b"},
		"an edge that leads down": {ranged(">=1.0.0"), `{name: b.v2, version: 1.0.0-op.1}`, nil, "b"},
		"a constraint":            {banned, keeps, nil, "b"},
		"an API that stays":       {api, keeps, nil, ""},
		"an API that goes":        {api, `{name: b.v2, version: 1.1.0}`, nil, "b"},
		"an API, and no catalog":  {api, "", nil, "b"},
		"it is Manual already": {ranged("1.0.0"), keeps, func(s *v1alpha1.Subscription) {
			s.Spec.InstallPlanApproval = v1alpha1.ApprovalManual
		}, ""},
		"it is applied from Git": {ranged("1.0.0"), keeps, func(s *v1alpha1.Subscription) {
			s.Labels = map[string]string{"kustomize.toolkit.fluxcd.io/name": "all"}
		}, "b HoldMayNotLast"},
	} {
		c := clusterWith("a", "b", "c")
		c.CSVs[0].Annotations = map[string]string{propertiesAnnotation: `{"properties":[` + test.needs + `]}`}
		c.CSVs[1].Spec.Version.Version = semver.MustParse("1.0.0")
		if test.change != nil {
			test.change(&c.Subscriptions[1])
		}
		d := draftOf(c)
		if test.next != "" {
			c.Sources = []v1alpha1.CatalogSource{{Spec: v1alpha1.CatalogSourceSpec{Image: "hub"}}}
			pkg := parse[*catalog.Package](t, `{channels: [{entries: [{name: b.v2, replaces: b.v1}]}], bundles: [`+test.next+`]}`)
			d.catalogs = []catalog.Listed{{
				ClusterCatalog: parse[*v1.ClusterCatalog](t, `{spec: {source: {image: {ref: hub}}}}`),
				Index:          &catalog.Index{Packages: map[string]*catalog.Package{"b": pkg}},
			}}
		}
		err := d.restrain(t.Context())
		got := d.plan.Record.Restrained
		for _, found := range d.plan.Obstacles {
			got = append(got, string(found.Code))
		}
		if strings.Join(got, " ") != test.want || err != nil {
			t.Errorf("%s: got %q, want %q (%v)", name, got, test.want, err)
		}
	}
}

func TestWhatAppliesASubscription(t *testing.T) {
	for _, test := range []struct{ label, manager, want string }{
		{"", "kubectl-client-side-apply", ""},
		{"", "Mozilla", ""},
		{"", "catalog", ""},
		{"app.kubernetes.io/instance", "argocd-controller", "Argo CD manages"},
		{"", "argocd-application-controller", "Argo CD"},
		{"app.kubernetes.io/instance", "revisor", "Argo CD or a like tool"},
		{"argocd.argoproj.io/instance", "kubectl", "Argo CD"},
		{"", "kustomize-controller", "Flux"},
		{"app.kubernetes.io/instance", "helm", "Helm"},
		{"", "config-policy-controller", "config-policy-controller wrote"},
	} {
		s := &v1alpha1.Subscription{ObjectMeta: metav1.ObjectMeta{
			Labels: map[string]string{test.label: "x"},
			ManagedFields: []metav1.ManagedFieldsEntry{
				{Manager: "a-labeller", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{}}`)},
				{Manager: test.manager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{}}`)},
			},
		}}
		d := &draft{facts: facts{subscription: s}, plan: &Plan{}}
		d.findManagers()
		if got := strings.Join(d.plan.Notes, ""); !strings.HasPrefix(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%q by %s: got %q, want %q", test.label, test.manager, got, test.want)
		}
	}
}

func TestAControlledSubscriptionMovesOnlyIfAccepted(t *testing.T) {
	d := draftOf(clusterWith("a"))
	d.subscription.OwnerReferences = []metav1.OwnerReference{{Kind: "Hub", Name: "main", Controller: new(true)}}
	d.findManagers()
	if d.plan.accept([]v1.FindingCode{codeRightsLost}); d.plan.State() != move.Blocked {
		t.Error("another code has let it move")
	}
	if d.plan.accept([]v1.FindingCode{codeControlled}); d.plan.State() != move.Ready || len(d.plan.Accepted) != 1 {
		t.Errorf("it is %s, with %v accepted", d.plan.State(), d.plan.Accepted)
	}
}

func TestALimitThatOnlyTheCatalogStatesIsNamed(t *testing.T) {
	d := draftOf(clusterWith("a"))
	d.csv.Annotations = map[string]string{
		propertiesAnnotation: `{"properties":[{"type":"olm.maxOpenShiftVersion","value":"4.16"}]}`,
	}
	if d.listDifferences(); !strings.Contains(fmt.Sprint(d.plan.Differences), "OpenShift beyond 4.16") {
		t.Errorf("got %q", d.plan.Differences)
	}
}
