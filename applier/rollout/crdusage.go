package rollout

import (
	"context"
	"net/http"
	"slices"

	apiextensionshelpers "k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// reasonToKeep returns why deleting a CRD might lose data, or "" if it cannot.
func (e *Engine) reasonToKeep(ctx context.Context, name string, policy v1.CRDPolicy) (string, error) {
	crd, err := e.clients.crds.Get(ctx, name, metav1.GetOptions{})
	if err != nil || IsPlaceholder(crd) {
		return "", client.IgnoreNotFound(err)
	}
	reason := "spec.uninstall.crds is Keep"
	if policy != v1.CRDPolicyKeep {
		if reason, err = e.usage(ctx, crd); reason == "" || err != nil {
			return "", err
		}
	}
	if conversion := crd.Spec.Conversion; conversion != nil && conversion.Strategy == apiextensionsv1.WebhookConverter {
		reason += "; it needs its operator's conversion webhook, without which reading its objects can fail"
	}
	return reason, nil
}

func (e *Engine) usage(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) (string, error) {
	if !apiextensionshelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
		return "", nil
	}
	// Reading at the storage version is the least likely to need a conversion webhook.
	versions := crd.Spec.Versions
	at := slices.IndexFunc(versions, func(version apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return version.Served && version.Storage
	})
	if at < 0 {
		at = slices.IndexFunc(versions, func(version apiextensionsv1.CustomResourceDefinitionVersion) bool { return version.Served })
	}
	if at < 0 {
		return "its objects cannot be listed, since it serves no version", nil
	}
	resource := schema.GroupVersionResource{Group: crd.Spec.Group, Version: versions[at].Name, Resource: crd.Spec.Names.Plural}
	list, err := e.clients.metadata.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
	switch {
	case apierrors.IsForbidden(err) || statusOf(err).Code == http.StatusInternalServerError:
		return "its objects cannot be listed: " + err.Error(), nil
	case err != nil:
		return "", err
	case len(list.Items) > 0:
		return "it still has objects", nil
	default:
		return "", nil
	}
}
