package rollout

import (
	"reflect"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

func countFields(t reflect.Type, seen map[reflect.Type]bool) (count int) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return countFields(t.Elem(), seen)
	case reflect.Struct:
		if !seen[t] {
			seen[t] = true
			for field := range t.Fields() {
				count += 1 + countFields(field.Type, seen)
			}
		}
	}
	return count
}

// A server drops from protobuf a field that it does not know, where an apply of the same CRD would fail.
func TestEveryFieldOfARehearsalIsKnownSinceKubernetes130(t *testing.T) {
	const known = 104
	if got := countFields(reflect.TypeFor[apiextensionsv1.CustomResourceDefinitionSpec](), map[reflect.Type]bool{}); got != known {
		t.Errorf("a CRD's spec has %d fields, not %d; make rehearse pass over a CRD that uses a new one, then correct the number", got, known)
	}
}
