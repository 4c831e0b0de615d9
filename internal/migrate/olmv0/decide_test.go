package olmv0

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/test/fixture"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// clusterWith has a healthy operator in the namespace ops for each name. It owns the CRD of that name.
func clusterWith(names ...string) *Cluster {
	c := &Cluster{Groups: []operatorsv1.OperatorGroup{{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "group"}}}}
	for _, name := range names {
		csv := v1alpha1.ClusterServiceVersion{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: name + ".v1", UID: types.UID(name + ".v1")}}
		csv.Status.Phase, csv.Spec.CustomResourceDefinitions.Owned = v1alpha1.CSVPhaseSucceeded, crdOf(name)
		c.CSVs, c.Subscriptions = append(c.CSVs, csv), append(c.Subscriptions, v1alpha1.Subscription{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: name, UID: types.UID(name)}, Spec: &v1alpha1.SubscriptionSpec{Package: name},
			Status: v1alpha1.SubscriptionStatus{InstalledCSV: csv.Name, CurrentCSV: csv.Name},
		})
	}
	return c
}

func crdOf(name string) []v1alpha1.CRDDescription {
	return []v1alpha1.CRDDescription{{Name: name + ".example.com", Version: "v1", Kind: name}}
}

func offer(c *Cluster, approved bool, csvs ...string) {
	c.Subscriptions[0].Status.CurrentCSV = csvs[0]
	c.Plans = append(c.Plans, v1alpha1.InstallPlan{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "install-x"}, Spec: v1alpha1.InstallPlanSpec{Approved: approved, ClusterServiceVersionNames: csvs},
	})
}

// unnoted empties the first Subscription's status, and says of some CSVs that they are of its package.
func unnoted(c *Cluster, csvs ...int) {
	c.Subscriptions[0].Status = v1alpha1.SubscriptionStatus{}
	for _, at := range csvs {
		c.CSVs[at].Annotations = map[string]string{
			propertiesAnnotation: `{"properties":[{"type":"olm.package","value":{"packageName":"a"}}]}`,
		}
	}
}

func TestObstacles(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*Cluster)
		want   string
	}{
		"at rest":               {func(*Cluster) {}, ""},
		"not installed":         {func(c *Cluster) { unnoted(c) }, "has not installed it"},
		"failed":                {func(c *Cluster) { c.CSVs[0].Status.Phase = v1alpha1.CSVPhaseFailed }, "a.v1 is Failed"},
		"an approved upgrade":   {func(c *Cluster) { offer(c, true, "a.v2") }, "upgrade to a.v2 is under way"},
		"an upgrade on offer":   {func(c *Cluster) { offer(c, false, "a.v2") }, ""},
		"an offer for two":      {func(c *Cluster) { offer(c, false, "a.v2", "b.v2") }, "a.v2, b.v2 together"},
		"a successor":           {func(c *Cluster) { c.CSVs[1].Spec.Replaces = "a.v1" }, "upgrade to b.v1 is under way"},
		"a scoped account":      {func(c *Cluster) { c.Groups[0].Spec.ServiceAccountName = "installer" }, "ServiceAccount installer"},
		"a second installation": {func(c *Cluster) { c.CSVs[1].Spec.CustomResourceDefinitions.Owned = crdOf("a") }, "ops/b.v1 owns the CRD a.example.com too"},
		"its name is taken":     {func(c *Cluster) { c.Extensions = []v1.ClusterExtension{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}} }, "--name"},
		"an APIService": {func(c *Cluster) {
			c.CSVs[0].Spec.APIServiceDefinitions.Owned = []v1alpha1.APIServiceDescription{{Group: "example.org", Version: "v1"}}
		}, "APIService v1.example.org"},
		"a second Subscription":               {func(c *Cluster) { c.Subscriptions[1].Spec.Package = "a" }, "Subscription b is for the CSV a.v1"},
		"only a currentCSV":                   {func(c *Cluster) { c.Subscriptions[0].Status.InstalledCSV = "" }, ""},
		"no status, and a CSV of its package": {func(c *Cluster) { unnoted(c, 0) }, ""},
		"no status, and a labelled CSV": {func(c *Cluster) {
			unnoted(c)
			c.CSVs[0].Labels = map[string]string{componentPrefix + "a.ops": ""}
		}, ""},
		"no status, and two CSVs": {func(c *Cluster) { unnoted(c, 0, 1) }, "has several: a.v1, b.v1"},
		"it owns a Subscription": {func(c *Cluster) {
			c.Subscriptions[1].OwnerReferences = []metav1.OwnerReference{{UID: "a"}}
		}, "its Subscription owns the Subscription b"},
		"it owns a CSV": {func(c *Cluster) {
			c.CSVs[1].OwnerReferences = []metav1.OwnerReference{{UID: "a"}}
		}, "its Subscription owns the CSV b.v1"},
		"its CSV owns a Subscription": {func(c *Cluster) {
			c.Subscriptions[1].OwnerReferences = []metav1.OwnerReference{{UID: "a.v1"}}
		}, "its CSV owns the Subscription b"},
		"it owns its own CSV": {func(c *Cluster) { c.CSVs[0].OwnerReferences = []metav1.OwnerReference{{UID: "a"}} }, ""},
	} {
		c := clusterWith("a", "b")
		test.change(c)
		got := c.obstaclesTo(&c.Subscriptions[0], "a")
		if len(got) != min(len(test.want), 1) || !strings.Contains(fmt.Sprint(got), test.want) || len(got) > 0 && (got[0].Cure == "" || got[0].Code == "") {
			t.Errorf("%s: got %q, want one with %q, a code and a cure", name, got, test.want)
		}
	}
}

func TestMovingTogether(t *testing.T) {
	needs := func(dependent, needed int) func(*Cluster) {
		return func(c *Cluster) {
			c.CSVs[dependent].Spec.CustomResourceDefinitions.Required = crdOf(c.Subscriptions[needed].Name)
		}
	}
	manual := func(at int) func(*Cluster) {
		return func(c *Cluster) { c.Subscriptions[at].Spec.InstallPlanApproval = v1alpha1.ApprovalManual }
	}
	byPackage := func(c *Cluster) {
		c.CSVs[1].Annotations = map[string]string{propertiesAnnotation: `{"properties":[{"type":"olm.package.required","value":{"packageName":"a","versionRange":">=0.0.0"}}]}`}
	}
	outOfSight := func(c *Cluster) {
		c.CSVs[0].Annotations = map[string]string{operatorsv1.OperatorGroupTargetsAnnotationKey: "ops"}
		c.CSVs[1].Namespace, c.Subscriptions[1].Namespace = "far", "far"
	}
	type changes = []func(*Cluster)
	// In want, ! marks what is blocked, and + each Subscription that a move sets to Manual.
	for name, test := range map[string]struct {
		changes      changes
		moving, want string
		accepted     []v1.FindingCode
	}{
		"unrelated":                        {nil, "abc", "a b c", nil},
		"a chain":                          {changes{needs(1, 0), needs(2, 1)}, "abc", "c b a", nil},
		"by package":                       {changes{byPackage}, "ab", "b a", nil},
		"a ring":                           {changes{needs(0, 1), needs(1, 0)}, "ab", "b a", nil},
		"the end of a chain stays":         {changes{needs(1, 0), needs(2, 1)}, "ab", "b! a!", nil},
		"a dependent that cannot see it":   {changes{needs(1, 0), outOfSight}, "a", "a", nil},
		"the last Manual one alone":        {changes{manual(0)}, "a", "a!", nil},
		"the last Manual one with all":     {changes{manual(0)}, "abc", "a+b+c b c", nil},
		"a Manual one, beside another one": {changes{manual(0), manual(1)}, "a", "a", nil},
		"the last Manual one, accepted":    {changes{manual(0)}, "ab", "a+b b", Acceptable},
		"no dependent can be accepted":     {changes{needs(1, 0)}, "a", "a!", []v1.FindingCode{codeDependent}},
	} {
		c := clusterWith("a", "b", "c")
		for _, change := range test.changes {
			change(c)
		}
		var keys []client.ObjectKey
		for _, name := range test.moving {
			keys = append(keys, client.ObjectKey{Namespace: "ops", Name: string(name)})
		}
		var plans []*Plan
		for _, key := range c.DependentsFirst(keys) {
			plans = append(plans, &Plan{Subscription: key, Record: &Record{Extension: &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Name: key.Name}}}})
		}
		c.settle(plans, test.accepted)
		var got []string
		for _, plan := range plans {
			if plan.State() == move.Blocked {
				got = append(got, plan.Subscription.Name+"!")
			} else {
				got = append(got, strings.Join(append([]string{plan.Subscription.Name}, plan.Record.Held...), "+"))
			}
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func widgetFacts(t *testing.T, modifiers ...fixture.Modifier) facts {
	t.Helper()
	built, err := fixture.New("widgets", "1.0.0", modifiers...)
	if err != nil {
		t.Fatal(err)
	}
	files, filesErr := built.Files()
	parsed, err := bundle.Parse(files)
	if err := errors.Join(filesErr, err); err != nil {
		t.Fatal(err)
	}
	built.CSV.Namespace = "ops"
	return facts{
		name: "widgets", csv: built.CSV, bundle: parsed, variables: &Variables{Secret: "widgets-env", ByKey: map[string]corev1.EnvVar{}},
		subscription: &v1alpha1.Subscription{Spec: &v1alpha1.SubscriptionSpec{Package: "widgets"}},
	}
}

func TestConfigIsCarriedOver(t *testing.T) {
	for theirs, want := range map[string]string{
		`{selector: {matchLabels: {a: b}}}`:                               ``,
		`{env: [{name: A, value: x}, {name: B}, {name: A, value: z}]}`:    `{"env":[{"name":"A","value":"z"},{"name":"B"}]}`,
		`{env: [{name: HTTP_PROXY, value: p}]}`:                           `{"env":[{"name":"HTTP_PROXY","value":"p"},{"name":"HTTPS_PROXY"},{"name":"NO_PROXY"}]}`,
		`{env: [{name: NO_PROXY, value: a}, {name: http_proxy}]}`:         `{"env":[{"name":"NO_PROXY","value":"a"},{"name":"http_proxy"},{"name":"HTTPS_PROXY"}]}`,
		`{affinity: {podAntiAffinity: {}, nodeAffinity: {}}}`:             `{"affinity":{}}`,
		`{resources: {limits: {memory: 1Gi}}, nodeSelector: {disk: ssd}}`: `{"nodeSelector":{"disk":"ssd"},"resources":{"limits":{"memory":"1Gi"}}}`,
	} {
		f := widgetFacts(t)
		f.subscription.Spec.Config = parse[*v1alpha1.SubscriptionConfig](t, theirs)
		extension, _, err := extensionFor(f, &move.Notes{})
		if err != nil {
			t.Fatal(err)
		}
		var got struct{ DeploymentConfig json.RawMessage }
		if config := extension.Spec.Config; config != nil {
			err = json.Unmarshal(config.Inline.Raw, &got)
		}
		if err != nil || string(got.DeploymentConfig) != want {
			t.Errorf("%s: got %s, want %s (%v)", theirs, got.DeploymentConfig, want, err)
		}
	}
}

func TestEditsOfTheCSVBecomePatches(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(*corev1.PodSpec)
		want string
	}{
		"none":                {func(*corev1.PodSpec) {}, ""},
		"a schema's default":  {func(pod *corev1.PodSpec) { pod.Containers[0].Ports[0].Protocol = corev1.ProtocolTCP }, ""},
		"an image":            {func(pod *corev1.PodSpec) { pod.Containers[1].Image = "fixed:1" }, "image: fixed:1"},
		"a variable is added": {func(pod *corev1.PodSpec) { pod.Containers[1].Env = []corev1.EnvVar{{Name: "A", Value: "b"}} }, "name: A"},
		"a container is gone": {func(pod *corev1.PodSpec) { pod.Containers = pod.Containers[:1] }, "$patch: delete"},
		"the account is gone": {func(pod *corev1.PodSpec) { pod.ServiceAccountName = "" }, "serviceAccountName: null"},
	} {
		f := widgetFacts(t, fixture.WithSidecar(), func(b *fixture.Bundle) {
			b.Deployment().Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80}}
		})
		test.edit(&f.csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Spec.Template.Spec)
		extension, _, err := extensionFor(f, &move.Notes{})
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if config := extension.Spec.Config; (config == nil) != (test.want == "") || config != nil && !strings.Contains(string(config.Inline.Raw), test.want) {
			t.Errorf("%s: got %v, want %q", name, config, test.want)
		}
	}
	f := widgetFacts(t)
	f.csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Name = "other"
	if _, _, err := extensionFor(f, &move.Notes{}); !errors.Is(err, errEdited) {
		t.Errorf("a renamed Deployment gave %v", err)
	}
}

func TestCatalogFor(t *testing.T) {
	listed := func(name, image string) catalog.Listed {
		return catalog.Listed{ClusterCatalog: parse[*v1.ClusterCatalog](t, fmt.Sprintf(`{metadata: {name: %s}, spec: {source: {image: {ref: %q}}}}`, name, image))}
	}
	source := parse[*v1alpha1.CatalogSource](t, `{metadata: {name: hub, namespace: olm}, spec: {image: "r/hub:1", updateStrategy: {registryPoll: {interval: 90s}}}}`)
	for want, existing := range map[string][]catalog.Listed{
		"hub 2":     nil,
		"theirs 0":  {listed("theirs", "r/hub:1")},
		"hub-olm 2": {listed("hub", "r/other:1")},
	} {
		if got := catalogFor(source, "", existing); fmt.Sprint(got.Name, " ", got.Spec.Source.Image.PollIntervalMinutes) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestHandling(t *testing.T) {
	const (
		role    = `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: `
		owned   = `labels: {olm.owner: a.v1, olm.owner.namespace: ops`
		binding = `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: s-auth-reader, namespace: kube-system}, subjects: [{kind: ServiceAccount, namespace: `
		webhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: w-x, ` + owned
	)
	manifests := []*unstructured.Unstructured{
		parse[*unstructured.Unstructured](t, role+`{name: bundled, namespace: ops}}`),
		parse[*unstructured.Unstructured](t, `{apiVersion: v1, kind: Secret, metadata: {name: s-cert, namespace: ops, annotations: {`+v1.ServingCertForAnnotation+`: s}}}`),
	}
	for text, want := range map[string]Handling{
		role + `{name: bundled, namespace: ops}}`:                                                    Adopted,
		role + `{name: a.v1-sa-hash, namespace: ops, ` + owned + `}}}`:                               Superseded,
		role + `{name: a.v1-sa-hash, namespace: w, labels: {olm.owner: a.v1, olm.copiedFrom: ops}}}`: Superseded,
		role + `{name: a.v1-sa-hash, namespace: ops, ` + owned + `, olm.copiedFrom: far}}}`:          "",
		role + `{name: operand, namespace: ops, ` + owned + `}}}`:                                    Left,
		role + `{name: s-cert, namespace: ops}}`:                                                     Superseded,
		binding + `ops}]}`:                                                                           Superseded,
		binding + `far}]}`:                                                                           "",
		webhook + `, olm.webhook-description-generate-name: w}}}`:                                    Superseded,
		webhook + `}}}`: Left,
	} {
		if got := (operator{"ops", "a.v1", "a"}).handlingOf(parse[*object](t, text), manifests); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestAnotherOperatorsMarksStay(t *testing.T) {
	object := parse[*metav1.ObjectMeta](t, `{namespace: ops, labels: {olm.managed: "true", operators.coreos.com/a.ops: "", operators.coreos.com/b.ops: ""},
  ownerReferences: [{kind: ClusterServiceVersion, name: a.v1}, {kind: ClusterServiceVersion, name: b.v1}]}`)
	operator{"ops", "a.v1", "a"}.unmark(object)
	if got := otherOwners(object); !slices.Equal(got, []operator{{namespace: "ops", csv: "b.v1"}}) || fmt.Sprint(object.Labels) != "map[olm.managed:true operators.coreos.com/b.ops:]" {
		t.Errorf("it has the owners %v and the labels %v", got, object.Labels)
	}
}

func TestRightsAddedByHandAreFound(t *testing.T) {
	grant := func(name, verbs string) []*unstructured.Unstructured {
		const head = `{apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: %s, namespace: ops}, `
		return []*unstructured.Unstructured{
			parse[*unstructured.Unstructured](t, fmt.Sprintf(head+`kind: Role, rules: [{apiGroups: [""], resources: [pods], verbs: [%s]}]}`, name, verbs)),
			parse[*unstructured.Unstructured](t, fmt.Sprintf(head+`kind: RoleBinding, roleRef: {kind: Role, name: %[1]s}, subjects: [{kind: ServiceAccount, name: a}]}`, name)),
		}
	}
	theirs := grant("theirs", "get, delete")
	lost, gained, err := operator{"ops", "a.v1", "a"}.compareRights([]Saved{{Superseded, theirs[0]}, {Superseded, theirs[1]}}, grant("ours", "get, list"))
	if got := describeGrants(lost) + "; " + describeGrants(gained); err != nil || got != "delete on pods (in namespace ops); list on pods (in namespace ops)" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestARecordThatCannotBeReadSaysWhy(t *testing.T) {
	for format, want := range map[string]string{"1": "is damaged", "2": "needs a newer revisor"} {
		secret := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{recordLabel: format}}, Data: map[string][]byte{recordKey: []byte("x")}}
		if _, err := decodeRecord(secret); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("format %s: got %v", format, err)
		}
	}
}
