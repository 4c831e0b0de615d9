package cli

import (
	"strings"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/deploy"
)

func TestOnlyANewLoginInAnImageIsRefused(t *testing.T) {
	definition, err := deploy.Definition("clusterextensions")
	if err != nil {
		t.Fatal(err)
	}
	// This is the API server's check of a CRD, which compiles the rules and bounds their cost.
	defaulted, internal := definition.DeepCopy(), &apiextensions.CustomResourceDefinition{}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(defaulted)
	err = apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(
		defaulted, internal, nil)
	if faults := validation.ValidateCustomResourceDefinition(t.Context(), internal); err != nil || len(faults) > 0 {
		t.Fatal(err, faults)
	}

	extension := func(ref string) map[string]any {
		if ref == "" {
			return nil
		}
		source := map[string]any{"sourceType": "Image", "image": map[string]any{"ref": ref}}
		return map[string]any{
			"apiVersion": v1.GroupVersion.String(), "kind": v1.ClusterExtensionKind,
			"metadata": map[string]any{"name": "a"},
			"spec":     map[string]any{"namespace": "a", "source": source},
		}
	}
	const login = "u:ZZ@host/c:1"
	digest := "@sha256:" + strings.Repeat("0a", 32)
	for _, test := range []struct {
		stored, ref string
		refused     bool
	}{
		{"", "host:5000/c:1", false},
		{"", "host/c:1" + digest, false},
		{"", login, true},
		{"", "ZZ@host:5000/c" + digest, true},
		{"host/c:1", login, true},
		{login, "u:ZZ@host/c:2", true},
		{login, login, false},
		{login, "host/c:1", false},
	} {
		err := check.Admit(t.Context(), definition, extension(test.ref), extension(test.stored))
		if (err != nil) != test.refused ||
			err != nil && (strings.Contains(err.Error(), "ZZ") || !strings.Contains(err.Error(), "pull Secret")) {
			t.Errorf("from %q to %q: got %v", test.stored, test.ref, err)
		}
	}
}
