package chart

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestOnlyGeneratedFieldsAreRecovered(t *testing.T) {
	const secret, pod = "apiVersion: v1, kind: Secret, ", "apiVersion: v1, kind: Pod, "
	for name, c := range map[string]struct{ first, second, live, want string }{
		"a password, and not an edit beside it": {
			secret + "data: {key: bmV3, user: YW5u}", secret + "data: {key: bmV4, user: YW5u}",
			"data: {key: b2xk, user: Ym9i}", `"data":{"key":"b2xk","user":"YW5u"}`,
		},
		"in stringData": {
			secret + "stringData: {key: new}", secret + "stringData: {key: next}", "data: {key: b2xk}", `"stringData":{"key":"old"}`,
		},
		"behind the proxy's variables": {
			pod + "spec: {containers: [{name: a, image: one, env: [{name: ID, value: new}]}]}",
			pod + "spec: {containers: [{name: a, image: one, env: [{name: ID, value: next}]}]}",
			"spec: {containers: [{name: a, env: [{name: NO_PROXY, value: x}, {name: ID, value: old}]}]}",
			`"env":[{"name":"ID","value":"old"}],"image":"one"`,
		},
		"one that is gone": {secret + "data: {key: bmV3}", secret + "data: {key: bmV4}", "data: {}", "lacks one of the generated fields"},
	} {
		encode := func(fields string) json.RawMessage {
			encoded, err := yaml.YAMLToJSON([]byte("{metadata: {name: a}, " + fields + "}"))
			if err != nil {
				t.Fatal(err)
			}
			return encoded
		}
		paths, err := differingFields(encode(c.first), encode(c.second))
		if err != nil {
			t.Fatal(err)
		}
		output := Output{Objects: []json.RawMessage{encode(c.first)}, Generated: map[int][]string{0: paths}}
		err = output.Recover(t.Context(), func(_ context.Context, live *unstructured.Unstructured) error {
			return json.Unmarshal(encode(c.live), &live.Object)
		})
		got := string(output.Objects[0])
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
