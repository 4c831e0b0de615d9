package migrate

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

func TestWasInstalled(t *testing.T) {
	release := map[string]string{"meta.helm.sh/release-name": "widgets"}
	for name, test := range map[string]struct {
		meta metav1.ObjectMeta
		want bool
	}{
		"owned by a revision":     {metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: "olm.operatorframework.io/v1"}}}, true},
		"already taken":           {metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: v1.FieldManager}}}, true},
		"with a release's marks":  {metav1.ObjectMeta{Annotations: release}, false},
		"with copied labels":      {metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "manager"}}}, false},
		"with copied annotations": {metav1.ObjectMeta{Annotations: release, OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1"}}}, false},
	} {
		if got := wasInstalled(&metav1.PartialObjectMetadata{ObjectMeta: test.meta}); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
