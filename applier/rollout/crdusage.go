package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apiextensionshelpers "k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// IsPlaceholder reports whether a CRD only reserves its names, as an earlier Revisor had large ones do for a moment.
// It has no objects. The Engine makes none, and completes one as it updates any other CRD.
func IsPlaceholder(crd *apiextensionsv1.CustomResourceDefinition) bool {
	return crd.Annotations[v1.ManifestDigestAnnotation] == "placeholder" &&
		!slices.ContainsFunc(crd.Spec.Versions, func(version apiextensionsv1.CustomResourceDefinitionVersion) bool { return version.Served })
}

// WhyKept returns why an uninstall leaves a CRD in place, or "" if it would not, or the CRD is gone.
func WhyKept(ctx context.Context, config *rest.Config, name string, policy v1.CRDPolicy) (string, error) {
	c, err := newClients(config)
	if err != nil {
		return "", err
	}
	return c.reasonToKeep(ctx, name, policy)
}

// errUnlisted means that the client may not see whether a CRD has objects.
var errUnlisted = errors.New("its objects cannot be listed")

// reasonToKeep keeps a CRD in doubt.
func (c *clients) reasonToKeep(ctx context.Context, name string, policy v1.CRDPolicy) (string, error) {
	reason, err := c.knownReasonToKeep(ctx, name, policy)
	if errors.Is(err, errUnlisted) {
		return err.Error(), nil
	}
	return reason, err
}

func (c *clients) knownReasonToKeep(ctx context.Context, name string, policy v1.CRDPolicy) (string, error) {
	crd, err := c.crds.Get(ctx, name, metav1.GetOptions{})
	if err != nil || IsPlaceholder(crd) || crd.DeletionTimestamp != nil {
		return "", client.IgnoreNotFound(err)
	}
	reason := "spec.uninstall.crds is Keep"
	if policy != v1.CRDPolicyKeep {
		if reason, err = c.usage(ctx, crd); reason == "" || err != nil {
			return "", err
		}
	}
	if callsService(crd) {
		reason += "; without its operator's conversion webhook, it serves only what is stored, until a bundle has it again"
	}
	return reason, nil
}

func (c *clients) usage(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) (string, error) {
	if !apiextensionshelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
		return "", nil
	}
	// Reading at the storage version is the least likely to need a conversion webhook.
	resource := schema.GroupVersionResource{Group: crd.Spec.Group, Resource: crd.Spec.Names.Plural}
	for _, version := range crd.Spec.Versions {
		if version.Served && (version.Storage || resource.Version == "") {
			resource.Version = version.Name
		}
	}
	if resource.Version == "" {
		return "its objects cannot be listed, since it serves no version", nil
	}
	list, err := c.metadata.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
	switch {
	case apierrors.IsForbidden(err):
		return "", fmt.Errorf("%w: %w", errUnlisted, err)
	case kube.ConversionFailed(err):
		return "its objects cannot be listed: " + err.Error(), nil
	case err != nil || len(list.Items) == 0:
		return "", err
	}
	first := v1.ObjectIdentity{Kind: crd.Spec.Names.Kind, Namespace: list.Items[0].Namespace, Name: list.Items[0].Name}
	if list.RemainingItemCount != nil {
		return fmt.Sprintf("it still has %s and %d more", first, *list.RemainingItemCount), nil
	}
	return "it still has " + first.String(), nil
}
