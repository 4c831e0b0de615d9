package secret

import (
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestAValueIsSecretByWhereItCameFrom(t *testing.T) {
	for name, test := range map[string]struct{ values, object, gone, kept string }{
		"in an argument":       {`{db: hunter2}`, `spec: {args: [--verbose, --db=hunter2]}`, "hunter2", "--verbose"},
		"in base64":            {`{db: hunter2}`, `spec: {blob: aHVudGVyMg==, mode: safe}`, "aHVudGVyMg", "safe"},
		"an indented file":     {`{file: "first one\nsecond one"}`, `data: {a: "x: |\n  first one\n  second one", b: plain}`, "second", "plain"},
		"quoted anew":          {`{db: 'hun"ter2'}`, `data: {a: 'db = "hun\"ter2"', b: plain}`, "ter2", "plain"},
		"cut at a comment":     {`{db: 'hunter2 #x'}`, `data: {a: hunter2, b: plain}`, "hunter2", "plain"},
		"with an escape":       {`{db: 'hunter2\tz'}`, `data: {a: "hunter2\tz", b: plain}`, "hunter2", "plain"},
		"a number as text":     {`{pin: 20261231}`, `data: {a: "20261231", b: "2.0261231e+07", c: plain}`, "261231", "plain"},
		"a short one":          {`{mode: "on"}`, `data: {a: "on", b: monday}`, `"on"`, "monday"},
		"no name and no image": {`{a: widgets}`, `spec: {containers: [{image: example.com/widgets, args: [widgets-x]}]}`, "widgets-x", "example.com/widgets"},
		"in very many fields":  {`{db: hunter2}`, `spec: {list: [` + strings.Repeat("hunter2, ", 500) + `], mode: safe}`, "hunter2", "safe"},
	} {
		t.Run(name, func(t *testing.T) {
			var values, object map[string]any
			if err := yaml.Unmarshal([]byte(test.values), &values); err != nil {
				t.Fatal(err)
			}
			if err := yaml.Unmarshal([]byte(test.object), &object); err != nil {
				t.Fatal(err)
			}
			if In(object) {
				t.Fatal("the object has a secret without any mark")
			}
			marked := Marks(object, Texts(values))
			object["metadata"] = map[string]any{"annotations": map[string]any{MarksAnnotation: marked}}
			shown, err := json.Marshal(Masked(object))
			if err != nil || strings.Contains(string(shown), test.gone) || !strings.Contains(string(shown), test.kept) || len(marked) > 100 {
				t.Errorf("got %s, %v", shown, err)
			}
		})
	}
}
