package rollout

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(text))
	object := &unstructured.Unstructured{}
	if err != nil || object.UnmarshalJSON(encoded) != nil {
		t.Fatalf("%s does not parse", text)
	}
	return object
}

func TestCovers(t *testing.T) {
	manifest := parse(t, `{apiVersion: v1, kind: K, metadata: {name: x, labels: {a: b}},
		spec: {selector: {a: b}, ports: [{port: 80, name: web}], tags: [one], env: [], limits: {}}}`)
	const whole = `{"f:metadata":{"f:labels":{"f:a":{}}},"f:spec":{"f:selector":{},"f:tags":{"v:\"one\"":{}},` +
		`"f:ports":{"k:{\"port\":80,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{}}}}}`
	if !covers([]byte(whole), manifest) {
		t.Error("an untouched object counts as drifted")
	}
	for drift, edit := range map[string][2]string{
		"a label":           {`"f:a"`, `"f:other"`},
		"an atomic field":   {`"f:selector":{},`, ``},
		"a list item":       {`:80,`, `:81,`},
		"a field of one":    {`"f:name":{},`, ``},
		"a value of a set":  {`one`, `two`},
		"our entry is gone": {whole, ``},
	} {
		if covers([]byte(strings.Replace(whole, edit[0], edit[1], 1)), manifest) {
			t.Errorf("%s: drift goes unseen", drift)
		}
	}
}
