package managed

import (
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestLeave(t *testing.T) {
	read := func(text string) *unstructured.Unstructured {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("{"+text+"}"), &object.Object); err != nil {
			t.Fatal(err)
		}
		return object
	}
	const (
		ours = `{manager: revisor, operation: Apply, fieldsV1: {"f:data": {"f:ours": {}, "f:a/b": {}}, "f:rules": {}}}, `
		held = `{manager: operator, operation: Update, fieldsV1: {"f:data": {"f:theirs": {}}}}`
		live = `data: {ours: live, theirs: live, a/b: live}, rules: [{x: live}], hooks: [{name: b, x: live}]`
	)
	for name, test := range map[string]struct {
		adopted           bool
		pointer, in, want string
	}{
		"ours keeps its value":        {pointer: "/data/ours", in: "data: {ours: new, other: new}", want: "data: {ours: live, other: new}"},
		"also when it is dropped":     {pointer: "/data/ours", in: "data: {}", want: "data: {ours: live}"},
		"theirs stays theirs":         {pointer: "/data/theirs", in: "data: {theirs: new}", want: "data: {}"},
		"but for an adoption":         {adopted: true, pointer: "/data/theirs", in: "data: {theirs: new}", want: "data: {theirs: live}"},
		"what was removed stays away": {pointer: "/data/*", in: "data: {gone: new}", want: "data: {}"},
		"a key with a slash":          {pointer: "/data/a~1b", in: "data: {a/b: new}", want: "data: {a/b: live}"},
		"inside an atomic list":       {pointer: "/rules/0/x", in: "rules: [{x: new, z: new}]", want: "rules: [{x: live, z: new}]"},
		"a whole list":                {pointer: "/rules", in: "rules: []", want: "rules: [{x: live}]"},
		"items go by name":            {pointer: "/hooks/*/x", in: "hooks: [{name: a, x: new}, {name: b, x: new}]", want: "hooks: [{name: a, x: new}, {name: b, x: live}]"},
		"a path that leads nowhere":   {pointer: "/spec/x/0", in: "data: {}", want: "data: {}"},
	} {
		managers := ours + held
		if test.adopted {
			managers = held
		}
		got := read(test.in)
		Leave(got, read("metadata: {managedFields: ["+managers+"]}, "+live), []string{test.pointer})
		if !reflect.DeepEqual(got, read(test.want)) {
			t.Errorf("%s: got %v", name, got.Object)
		}
	}
}
