package olmv0

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

// needing has the operators a, b and c, of which a needs b in a range. b runs at 1.0.0.
func needing(versions string) *Cluster {
	c := clusterWith("a", "b", "c")
	c.CSVs[0].Annotations = map[string]string{propertiesAnnotation: `{"properties":[
		{"type":"olm.package.required","value":{"packageName":"b","versionRange":"` + versions + `"}}]}`}
	c.CSVs[1].Spec.Version.Version = semver.MustParse("1.0.0")
	return c
}

// moveTo gives an operator a record that holds no other back, as the first release wrote them.
func moveTo(t *testing.T, c *Cluster, name string, stage move.Stage) *Record {
	t.Helper()
	untyped := func(typed any) *object {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		if err != nil {
			t.Fatal(err)
		}
		return &object{Object: content}
	}
	r := &Record{
		Stage: stage, Extension: &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Name: name}},
		Subscription: untyped(named(c.Subscriptions, "ops", name)), CSV: untyped(named(c.CSVs, "ops", name+".v1")),
	}
	c.Records = append(c.Records, r)
	if stage != move.Begun {
		c.Subscriptions = slices.DeleteFunc(c.Subscriptions, func(s v1alpha1.Subscription) bool { return s.Name == name })
	}
	return r
}

func TestAnOfferForSeveralBlocksNothingIfItMayBreakWhatHasMoved(t *testing.T) {
	for name, test := range map[string]struct {
		moved, offered string
		blocked        bool
	}{
		"the dependent has moved":     {"a", "b.v2 c.v2", false},
		"nothing has moved":           {"", "b.v2 c.v2", true},
		"it has nothing that a needs": {"a", "c.v2 d.v2", true},
	} {
		c := needing("1.0.0")
		c.Subscriptions[1].Status.CurrentCSV, c.Subscriptions[2].Status.CurrentCSV = "b.v2", "c.v2"
		c.Plans = []v1alpha1.InstallPlan{{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ops"},
			Spec:       v1alpha1.InstallPlanSpec{ClusterServiceVersionNames: strings.Fields(test.offered)},
		}}
		if test.moved != "" {
			moveTo(t, c, test.moved, move.Moved)
		}
		if got := c.obstaclesTo(named(c.Subscriptions, "ops", "c"), "c"); (len(got) > 0) != test.blocked {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestAMoveThatGoesOnHoldsAndSaysWhatItsRecordLacks(t *testing.T) {
	for _, test := range []struct {
		stage      move.Stage
		restrained []string
		want       string
	}{
		{move.Begun, nil, "[b] true"},
		{move.Leaving, nil, "[b] true"},
		{move.Leaving, []string{"b"}, "[b] true"},
		{move.Moved, nil, "[] false"},
		{move.Returning, nil, "[] false"},
	} {
		c := needing("1.0.0")
		c.CSVs[0].Annotations["olm.properties"] = `[{"type":"olm.maxOpenShiftVersion","value":"4.16"}]`
		r := moveTo(t, c, "a", test.stage)
		r.Restrained = test.restrained
		plan := &Plan{Subscription: r.Key(), Record: r}
		err := (&Planner{}).resume(t.Context(), c, plan)
		got := fmt.Sprint(r.Restrained, strings.Contains(fmt.Sprint(plan.Differences), "OpenShift beyond 4.16"))
		if got != test.want || err != nil {
			t.Errorf("%s with %v: got %s, want %s (%v)", test.stage, test.restrained, got, test.want, err)
		}
	}
}

func TestWhatComesBackManual(t *testing.T) {
	approved := func(_ *Cluster, b *Record) { b.Extension.Spec.Rollout.Approval = v1.ApprovalManual }
	// a has moved, and b goes back. In want are b's approval, and what a then holds back.
	for name, test := range map[string]struct {
		versions string
		change   func(c *Cluster, b *Record)
		want     string
	}{
		"an open range":                 {">=1.0.0", nil, " []"},
		"an upper bound":                {"<2.0.0", nil, "Manual [b]"},
		"its upgrades needed approval":  {">=1.0.0", approved, "Manual []"},
		"approval, and an upper bound":  {"<2.0.0", approved, "Manual []"},
		"its dependent is back already": {"<2.0.0", func(c *Cluster, _ *Record) { c.Records[0].Stage = move.Returned }, " []"},
		"it has not left":               {"<2.0.0", func(_ *Cluster, b *Record) { b.Stage = move.Begun }, " []"},
		"a neighbour asks for approval": {">=1.0.0", func(c *Cluster, b *Record) {
			approved(c, b)
			c.Subscriptions[0].Spec.InstallPlanApproval = v1alpha1.ApprovalManual
		}, " []"},
		"it needs approval no more": {">=1.0.0", func(c *Cluster, b *Record) {
			c.Extensions = []v1.ClusterExtension{*b.Extension}
			approved(c, b)
		}, " []"},
		"approval, and a hold": {"<2.0.0", func(c *Cluster, b *Record) {
			approved(c, b)
			c.Records[0].Restrained = []string{"b"}
		}, "Manual []"},
		"it was Manual by choice": {"<2.0.0", func(_ *Cluster, b *Record) {
			set(b.Subscription, "Manual", "spec", "installPlanApproval")
		}, "Manual []"},
	} {
		c := needing(test.versions)
		a, b := moveTo(t, c, "a", move.Moved), moveTo(t, c, "b", move.Moved)
		if test.change != nil {
			test.change(c, b)
		}
		c.PlanUndo(b, nil)
		if got := fmt.Sprint(text(b.Subscription, "spec", "installPlanApproval"), " ", a.Restrained); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestOperatorsThatNeedEachOtherGetNoCureThatGoesInCircles(t *testing.T) {
	c := needing(">=1.0.0")
	c.CSVs[1].Spec.CustomResourceDefinitions.Required = crdOf("a")
	d := draftOf(c)
	d.plan.Record.Extension = &v1.ClusterExtension{}
	d.listDifferences()
	c.settle([]*Plan{d.plan}, nil)
	a, _ := moveTo(t, c, "a", move.Moved), moveTo(t, c, "b", move.Moved)
	got := fmt.Sprint(d.plan.Differences, d.plan.Obstacles, c.ObstaclesToUndo(a, nil))
	for _, want := range []string{"it cannot be undone", "with --all", "leave both with Revisor"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
