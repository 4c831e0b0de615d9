package chart

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
)

func TestFindIgnored(t *testing.T) {
	const generated = `{{ randAlphaNum 9 }}{{ now | unixEpoch }}{{ keys (dict "a" 1 "b" 2 "c" 3) | join "" }}`
	chart := func(defaults, text string) files {
		return files{"values.yaml": defaults, "templates/a.yaml": configMap("a", `"x`+generated+text+`"`)}
	}
	reads := chart("{a: {b: false}}", "{{ .Values.a.b }}")
	family := func(condition string) files {
		return files{
			"Chart.yaml":          head + "dependencies: [{name: s, version: 1.0.0, condition: " + condition + "}]",
			"charts/s/Chart.yaml": "{name: s, version: 1.0.0}", "charts/s/crds/a.yaml": crdOf("A"),
		}
	}
	const on = `{"a":{"b":true}}`
	for name, test := range map[string]struct {
		from, to     files
		values, want string
	}{
		"renamed":                 {reads, chart("{c: false}", "{{ .Values.c }}"), on, "[a.b]"},
		"only in values.yaml":     {reads, chart("{a: {b: false}}", ""), on, "[a.b]"},
		"not in values.yaml":      {reads, chart("", "{{ (.Values.a).b }}"), on, "[]"},
		"the new default":         {reads, chart("{a: {b: true}}", "{{ .Values.a.b }}"), on, "[]"},
		"the old default":         {reads, chart("", ""), `{"a":{"b":false}}`, "[]"},
		"never read":              {reads, reads, `{"typo":"x","a":{"b":true}}`, "[]"},
		"only in a comment":       {reads, files{"templates/a.yaml": "# {{ .Values.a.b }}\n" + configMap("a", "x")}, `{"a":{"b":"s"}}`, "[a.b]"},
		"only in the notes":       {reads, files{"templates/NOTES.txt": "{{ .Values.a.b }}"}, on, "[a.b]"},
		"a mode that is gone":     {reads, chart("", `{{ eq .Values.a.b "new" }}`), `{"a":{"b":"old"}}`, "[a.b]"},
		"a null":                  {chart("{a: 1}", "{{ .Values.a }}"), chart("{b: 1}", "{{ .Values.b }}"), `{"a":null}`, "[a]"},
		"a subchart's condition":  {family("a"), family("b"), `{"a":false}`, "[a]"},
		"only in what it creates": {reads, chart("", "{{ htpasswd `u` .Values.a.b }}"), `{"a":{"b":"s"}}`, "[]"},
		"only in a lookup":        {reads, chart("", "{{ len (lookup `v1` `Secret` `a` .Values.a.b) }}"), `{"a":{"b":"s"}}`, "[]"},
		"one of many": {
			chart("", "{{ values .Values }}"),
			chart("", `{{ if ne .Values.a "a" }}{{ fail "no" }}{{ end }}{{ values (omit .Values "f.g") }}`),
			`{"a":"a","b":"b","c":["c"],"d":1,"e":"e","f.g":["f"],"h":{}}`, `[f\.g]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			values := []byte(test.values)
			got, err := FindIgnored(t.Context(), Version{packed(t, test.from), values}, Version{packed(t, test.to), values},
				withValues(""))
			if err != nil || fmt.Sprint(got.Paths) != test.want || got.Unknown != nil {
				t.Errorf("got %+v, %v; want %s", got, err, test.want)
			}
		})
	}
}

func TestNotKnowingIsNotNothingIgnored(t *testing.T) {
	values := []byte(`{"password":"canary-1"}`)
	broken := Version{packed(t, files{"templates/a.yaml": "{{ fail .Values.password }}"}), values}
	got, err := FindIgnored(t.Context(), broken, Version{packed(t, nil), values}, withValues(""))
	if err != nil || fmt.Sprint(got.Unknown) != "[password]" || !strings.HasSuffix(got.Cause, "a.yaml:1:3): ***") {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestGenerated(t *testing.T) {
	options := withValues("")
	options.Cluster = stocked{}
	output, err := Render(t.Context(), packed(t, files{
		"crds/a.yaml": crdOf("A"),
		"templates/a.yaml": configMap("plain", `{{ keys (dict "a" 1 "b" 2 "c" 3 "d" 4) | join "" }}`) + "---\n" +
			configMap("dated", `{{ now | date "2006" | quote }}`),
		"templates/b.yaml": configMap("kept", `{{ (lookup "v1" "Secret" "ops" "db").data.x | default (randAlpha 9) }}`),
		"templates/c.yaml": configMap("x{{ randNumeric 20 }}", "{{ uuidv4 }}"),
		"templates/d.yaml": configMap("signed", `{{ (genSignedCert "a" nil (list "a") 1 (genCA "ca" 1)).Cert | b64enc }}`),
	}), options)
	want := map[int][]string{2: {"data.v"}, 4: {"metadata.name", "data.v"}, 5: {"data.v"}}
	if err != nil || !reflect.DeepEqual(output.Generated, want) {
		t.Errorf("got %v, %v; want %v", output.Generated, err, want)
	}
}

func TestOutputOf(t *testing.T) {
	hook := &helmrelease.Hook{Manifest: "{apiVersion: v1, kind: Pod, metadata: {name: h, annotations: {helm.sh/hook: pre-delete}}}"}
	archive := packed(t, files{"crds/a.yaml": crdOf("A"), "templates/a.yaml": `{{ fail "it has run" }}`})
	output, err := OutputOf(t.Context(), archive, withValues(""), "---\n# Source: a\n"+configMap("a", "x"), []*helmrelease.Hook{hook})
	if got := summary(t, output.Objects...); err != nil || got != "A a=x" || len(output.Hooks) != 1 {
		t.Errorf("got %q and %d hooks, %v", got, len(output.Hooks), err)
	}
}
