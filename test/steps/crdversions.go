package steps

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/revisor-k8s/revisor/test/fixture"
)

// These traits change the first version of a bundle's first CRD.
func init() {
	trait(`v1 not served`, func(...string) fixture.Modifier {
		return func(b *fixture.Bundle) { b.CRDs[0].Spec.Versions[0].Served = false }
	})
	trait(`v2 in place of v1`, func(...string) fixture.Modifier {
		return func(b *fixture.Bundle) { b.CRDs[0].Spec.Versions[0].Name = "v2" }
	})
	trait(`a status that requires `+quoted, func(args ...string) fixture.Modifier {
		return func(b *fixture.Bundle) {
			b.CRDs[0].Spec.Versions[0].Subresources = &apiextensionsv1.CustomResourceSubresources{
				Status: &apiextensionsv1.CustomResourceSubresourceStatus{},
			}
			status := schemaOf(b).Properties["status"]
			if status.Properties == nil {
				status.Type, status.Properties = "object", map[string]apiextensionsv1.JSONSchemaProps{}
			}
			status.Properties[args[0]] = apiextensionsv1.JSONSchemaProps{Type: "string"}
			status.Required = append(status.Required, args[0])
			schemaOf(b).Properties["status"] = status
		}
	})
}
