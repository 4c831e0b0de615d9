package main

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestDifferences(t *testing.T) {
	for _, c := range []struct{ want, live, paths string }{
		{`{a: 1}`, `{a: 1, default: 2}`, ""},
		{`{a: "", b: false, c: 0, d: [], e: {}, f: null}`, `{}`, ""},
		{`{cpu: 0.5, memory: 1024Mi}`, `{cpu: 500m, memory: 1Gi}`, ""},
		{`{a: {b: one}, c: false, d: 0}`, `{a: {b: two}, c: true, d: 1}`, ".a.b .c .d"},
		{`{a: {b: one}}`, `{}`, ".a.b"},
		{`{a: [1, 2]}`, `{a: [1, 3]}`, ".a[1]"},
		{`{a: [1]}`, `{a: [1, 2]}`, ".a"},
		{`{a: text}`, `{a: {b: text}}`, ".a"},
	} {
		var want, live map[string]any
		for text, into := range map[*string]*map[string]any{&c.want: &want, &c.live: &live} {
			if err := yaml.Unmarshal([]byte(*text), into); err != nil {
				t.Fatal(err)
			}
		}
		if got := strings.Join(differences("", want, live), " "); got != c.paths {
			t.Errorf("%s against %s: got %q, want %q", c.want, c.live, got, c.paths)
		}
	}
}
