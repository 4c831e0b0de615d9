package verify

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// widget has more metadata, and more fields, in YAML's flow style.
func widget(t *testing.T, metadata, fields string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	text := fmt.Sprintf("{apiVersion: example.com/v1, kind: Widget, metadata: {name: db, uid: u, %s}, %s}", metadata, fields)
	if err := yaml.Unmarshal([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func checking(kind, expression string) Rules {
	return RulesOf(&v1.VerifyConfig{Checks: []v1.HealthCheck{{Kind: kind, Healthy: expression}}}, 0)
}

const (
	isReady  = `status: {conditions: [{type: Ready, status: "True"}]}`
	isBroken = `status: {conditions: [{type: Ready, status: "False", message: no quorum}]}`
)

func TestHealth(t *testing.T) {
	const running = `self.status.phase == "Running"`
	for _, c := range []struct {
		check, status string
		want          healthState
		message       string
	}{
		{"", `{}`, unreadable, ""},
		{"", `{phase: Failed, observedGeneration: 2}`, unreadable, ""},
		{"", `{conditions: [{type: Synced, status: "True"}]}`, unreadable, ""},
		{"", `{conditions: {ready: true}}`, unreadable, ""},
		{"", `{conditions: [{type: Degraded, status: Unknown}]}`, unreadable, ""},
		{"", `{conditions: [{type: Ready, status: "True"}]}`, healthy, ""},
		{"", `{conditions: [{type: Available, status: "True"}]}`, healthy, ""},
		{"", `{conditions: [{type: Stalled, status: "False"}]}`, healthy, ""},
		{"", `{observedGeneration: "2", conditions: [{type: Ready, status: "True"}]}`, healthy, ""},
		{"", `{conditions: [{type: Ready, status: "False", message: no quorum}]}`, unhealthy, "Ready is False: no quorum"},
		{"", `{conditions: [{type: Ready, status: Unknown, reason: Lost}]}`, unhealthy, "Lost"},
		{"", `{conditions: [{type: Ready, status: "True"}, {type: Degraded, status: "True"}]}`, unhealthy, "Degraded"},
		{"", `{conditions: [{type: Reconciling, status: "True"}]}`, unhealthy, "Reconciling"},
		{"", `{observedGeneration: 1, conditions: [{type: Ready, status: "True"}]}`, unhealthy, "generation"},
		{"", `{conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`, unhealthy, "generation"},
		{running, `{phase: Running, conditions: [{type: Ready, status: "False"}]}`, healthy, ""},
		{running, `{phase: Failed, message: disk full}`, unhealthy, "Failed: disk full"},
		{running, `{}`, unreadable, "no such key: phase"},
		{`self.status.ready`, `{ready: true}`, healthy, ""},
		{`self.status.?ready.orValue(false)`, `{}`, unhealthy, "its check is false"},
		{`self.status.ready == self.status.all`, `{ready: 3, all: 3}`, healthy, ""},
		{`self.status.a.all(x, self.status.a.exists(y, x == y))`, `{a: [1, 2]}`, healthy, ""},
	} {
		rules := Rules{}
		if c.check != "" {
			rules = checking("Widget", c.check)
		}
		if rules.Invalid != nil {
			t.Fatal(rules.Invalid)
		}
		got, err := rules.healthOf(t.Context(), widget(t, "generation: 2", "status: "+c.status))
		if err != nil || got.state != c.want || !strings.Contains(got.message, c.message) {
			t.Errorf("%q on %s: got %v, %v; want %v with %q", c.check, c.status, got, err, c.want, c.message)
		}
	}
}

func TestARuleThatCannotBeFollowedIsRefused(t *testing.T) {
	for expression, want := range map[string]string{
		`self.status.phase == `:        "checks[0].healthy, for Widget: at 1:22: Syntax error",
		"true &&\n  status.ready":      "at 2:3: undeclared reference to 'status'",
		`size(self.status.conditions)`: "at 1:5: it gives a value of the type int",

		`self.a.all(x, self.a.all(y, self.a.all(z, x != y || y != z)))`: "at 1:39: it costs too much",
	} {
		if err := checking("Widget", expression).Invalid; !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", expression, err, want)
		}
	}
	for _, period := range []string{"1d", "10", "0s", "-5m"} {
		if err := RulesOf(&v1.VerifyConfig{For: period}, 0).Invalid; !errors.Is(err, ErrInvalid) {
			t.Errorf("for: %s: got %v", period, err)
		}
	}
}

func TestACheckAtFaultGivesNoVerdictOnAnObject(t *testing.T) {
	object := widget(t, "", "status: {phase: Running, a: ["+strings.Repeat("1, ", 1000)+"]}")
	for expression, want := range map[string]string{
		`self.status.phase`: "type string on Widget db",
		`self.status.a.all(x, self.status.a.all(y, x == y))`: "costs too much on Widget db",
	} {
		_, err := checking("Widget", expression).healthOf(t.Context(), object)
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", expression, err, want)
		}
	}
}

func TestChecksMatchKinds(t *testing.T) {
	config := &v1.VerifyConfig{Checks: []v1.HealthCheck{
		{Kind: "Widget", Healthy: "false"}, {Kind: "Widget.example.com", Healthy: "true"},
		{Kind: "Widget.example.org", Healthy: "false"}, {Kind: "Widgets", Healthy: "false"},
	}}
	if got, _ := RulesOf(config, 0).healthOf(t.Context(), widget(t, "", "")); got.state != healthy {
		t.Errorf("the check with the group was not taken: %v", got)
	}
	got := Unmatched(config, []schema.GroupKind{{Group: "example.com", Kind: "Widget"}})
	if fmt.Sprint(got) != "[Widget.example.org Widgets]" {
		t.Errorf("unmatched: %v", got)
	}
}

func ownedBy(extension string) string {
	return fmt.Sprintf(", labels: {%s: %s}", v1.OwnerNameLabel, extension)
}

func TestWhatCountsAsARegression(t *testing.T) {
	entry := func(manager string, minute int, field string) string {
		return fmt.Sprintf(`{manager: %s, time: "2027-01-01T00:%02d:00Z", fieldsV1: {"f:%s": {}}}, `, manager, minute, field)
	}
	at := func(generation int, entries ...string) string {
		return fmt.Sprintf("generation: %d, managedFields: [%s]", generation, strings.Join(entries, ""))
	}
	user, reports := entry("argocd", 1, "spec"), entry("operator", 1, "status")
	applied := at(2, user, reports, entry(v1.FieldManager, 5, "spec"))
	const same, other = "spec: {size: 1}, ", "spec: {size: 2}, "
	for name, c := range map[string]struct {
		metadata, fields string
		want             int32
	}{
		"untouched":                       {at(1, user, reports), same + isBroken, 1},
		"its status is gone":              {at(1, user), same, 1},
		"healthy":                         {at(1, user, reports), same + isReady, 0},
		"edited":                          {at(2, entry("argocd", 5, "spec"), reports), other + isBroken, 0},
		"edited in the same second":       {at(2, user, reports), other + isBroken, 0},
		"without managedFields":           {at(2), other + isBroken, 0},
		"being deleted":                   {at(1, user, reports) + `, deletionTimestamp: "2027-01-01T01:00:00Z"`, same + isBroken, 0},
		"its status raises generation":    {at(9, user, reports), same + isBroken, 1},
		"converted, or has a new default": {at(1, entry("revisor-storage-migration", 5, "metadata")), other + isBroken, 1},
		"rewritten by the operator":       {at(2, user, reports, entry("operator", 5, "spec")), other + isBroken, 1},
		"changed by the rollout":          {applied + ownedBy("db"), other + isBroken, 1},
		"changed by another extension":    {applied + ownedBy("shop"), other + isBroken, 0},
		"rewritten, and edited too": {
			at(3, user, entry("helm", 4, "spec"), reports, entry("operator", 5, "spec")), other + isBroken, 0,
		},
		"edited by who patched its status": {
			at(2, user, entry("kubectl-patch", 4, "status"), entry("kubectl-patch", 5, "spec")), other + isBroken, 0,
		},
	} {
		before := newNoter("db", Rules{}, Baseline{})
		var look Look
		err := before.add(t.Context(), widget(t, at(1, user, reports), same+isReady))
		baseline, after := Baseline{Extension: "db", Healthy: before.healthy}, widget(t, c.metadata, c.fields)
		if err := errors.Join(err, look.add(t.Context(), Rules{}, baseline, after)); err != nil || look.Regressed != c.want {
			t.Errorf("%s: %d regressed, want %d (%v)", name, look.Regressed, c.want, err)
		}
		// A change that follows before the verdict must not take a regression for an older fault.
		next := newNoter("db", Rules{}, baseline)
		if err := next.add(t.Context(), after); err != nil || len(next.healthy) != int(look.Healthy+look.Regressed) {
			t.Errorf("%s: the next baseline has %d objects (%v)", name, len(next.healthy), err)
		}
	}
}

func TestAChartsOwnObjectIsNotExcusedByItsRollout(t *testing.T) {
	applied := func(generation int, others string) mark {
		metadata := `generation: %d, managedFields: [{manager: %s, time: "2027-01-0%[1]dT00:00:00Z", fieldsV1: {"f:spec": {}}}, %[3]s]`
		metadata = fmt.Sprintf(metadata, generation, v1.FieldManager, others) + ownedBy("db")
		return markOf(widget(t, metadata, fmt.Sprintf("spec: {size: %d}", generation)), "db")
	}
	if applied(2, "").wasEditedSince(applied(1, "")) {
		t.Error("the rollout's own write counts as an edit")
	}
	if !applied(2, `{manager: kubectl-edit, time: "2027-01-03T00:00:00Z", fieldsV1: {"f:spec": {}}}`).wasEditedSince(applied(1, "")) {
		t.Error("an edit after the rollout's write does not count")
	}
}

func TestOnlyWhatIsHealthyIsNoted(t *testing.T) {
	n := newNoter("db", Rules{}, Baseline{})
	if err := errors.Join(n.add(t.Context(), widget(t, "", isBroken)), n.add(t.Context(), widget(t, "", ""))); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(n.notVerified()); len(n.healthy) > 0 || !strings.Contains(got, "1 of 2 Widget.example.com") {
		t.Errorf("noted %v, and not verified: %s", n.healthy, got)
	}
}

func TestACheckThatCanJudgeNoObjectIsAFault(t *testing.T) {
	rules := RulesOf(&v1.VerifyConfig{Checks: []v1.HealthCheck{{Kind: "Widget", Healthy: "self.status.phase == 'up'"}}}, 0)
	for name, c := range map[string]struct {
		rules    Rules
		statuses []string
		isFault  bool
	}{
		"no object has the field":     {rules, []string{"status: {state: up}", ""}, true},
		"one has it":                  {rules, []string{"status: {state: up}", "status: {phase: down}"}, false},
		"no operator has written yet": {rules, []string{"", "status: {}"}, false},
		"there is no check":           {Rules{}, []string{"status: {state: up}"}, false},
	} {
		n := newNoter("db", c.rules, Baseline{})
		for _, status := range c.statuses {
			if err := n.add(t.Context(), widget(t, "", status)); err != nil {
				t.Fatal(err)
			}
		}
		if err := n.blindCheck(); errors.Is(err, ErrInvalid) != c.isFault {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestACheckThatIsEditedAndCannotReadGivesNoVerdict(t *testing.T) {
	const typo = "self.status.phse == 'up'"
	rules, object := RulesOf(&v1.VerifyConfig{Checks: []v1.HealthCheck{{Kind: "Widget", Healthy: typo}}}, 0), widget(t, "", "status: {}")
	baseline := Baseline{Healthy: map[types.UID]mark{object.GetUID(): markOf(object, "")}}
	var look Look
	if err := look.add(t.Context(), rules, baseline, object); !errors.Is(err, ErrInvalid) || look.Regressed != 0 {
		t.Errorf("got %+v, %v", look, err)
	}
	baseline.Checks = map[string]string{"Widget.example.com": typo}
	if err := look.add(t.Context(), rules, baseline, object); err != nil || look.Regressed != 1 {
		t.Errorf("by the same check, got %+v, %v", look, err)
	}
}

func TestAnObjectsMessageIsOneShortLineWithoutSecrets(t *testing.T) {
	object := widget(t, "", "spec: {password: hunter2hunter2}")
	got := objectStatus(object, health{unhealthy, "cannot log in with hunter2hunter2\nnext " + strings.Repeat("x", 9000)}).Message
	if strings.Contains(got, "hunter2") || strings.Contains(got, "\n") || len(got) > maxMessage || !strings.Contains(got, "log in") {
		t.Errorf("got %q", got)
	}
}

func TestVersionToRead(t *testing.T) {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	crd.Spec.Versions = []apiextensionsv1.CustomResourceDefinitionVersion{
		{Name: "v0"}, {Name: "v1", Served: true}, {Name: "v2", Served: true, Storage: true},
	}
	for preferred, want := range map[string]string{"": "v2", "v0": "v2", "v1": "v1"} {
		if got := versionToRead(crd, preferred); got != want {
			t.Errorf("preferring %q: got %s, want %s", preferred, got, want)
		}
	}
}
