// Package openshift reads an OpenShift cluster's mirror sets, image policies and registry CAs as registry rules.
package openshift

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/signature"
	"github.com/revisor-k8s/revisor/internal/registry/textfile"
)

const (
	// configNamespace holds the ConfigMaps with the registries' CAs.
	configNamespace = "openshift-config"
	// userBundle has the CAs that were given to the installer. Nodes trust them for every registry, whether or not the
	// cluster's Proxy names them.
	userBundle = "user-ca-bundle"
)

type kind struct {
	group, name, plural string
	// versions are those that an OpenShift release may serve, newest first.
	versions []string
}

var kinds = []kind{
	{"config.openshift.io", "ImageDigestMirrorSet", "imagedigestmirrorsets", []string{"v1"}},
	{"config.openshift.io", "ImageTagMirrorSet", "imagetagmirrorsets", []string{"v1"}},
	{"operator.openshift.io", "ImageContentSourcePolicy", "imagecontentsourcepolicies", []string{"v1alpha1"}},
	{"config.openshift.io", "ClusterImagePolicy", "clusterimagepolicies", []string{"v1", "v1alpha1"}},
	{"config.openshift.io", "Image", "images", []string{"v1"}},
}

// proxies is listed only to tell OpenShift from other clusters.
var proxies = kind{"config.openshift.io", "Proxy", "proxies", []string{"v1"}}

func (k kind) crd() string { return k.plural + "." + k.group }

// list returns nil if the cluster does not serve the kind.
func (k kind) list(ctx context.Context, cluster client.Reader) (*unstructured.UnstructuredList, error) {
	for _, version := range k.versions {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(schema.GroupVersionKind{Group: k.group, Version: version, Kind: k.name + "List"})
		if err := cluster.List(ctx, &list); !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
			return &list, err
		}
	}
	return nil, nil //nolint:nilnil // No list is not an empty list.
}

// object has the fields that are read, of all the kinds.
type object struct {
	Kind     string            `json:"kind"`
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		ImageDigestMirrors      []mirrorSet `json:"imageDigestMirrors"`
		ImageTagMirrors         []mirrorSet `json:"imageTagMirrors"`
		RepositoryDigestMirrors []mirrorSet `json:"repositoryDigestMirrors"`

		Scopes []string       `json:"scopes"`
		Policy map[string]any `json:"policy"`

		AdditionalTrustedCA corev1.LocalObjectReference `json:"additionalTrustedCA"`
		RegistrySources     registrySources             `json:"registrySources"`
	} `json:"spec"`
}

func (o object) String() string { return o.Kind + " " + o.Metadata.Name }

type registrySources struct {
	Insecure []string `json:"insecureRegistries"`
	Blocked  []string `json:"blockedRegistries"`
	Allowed  []string `json:"allowedRegistries"`
}

// Read returns the rules of the cluster. mayExist spares it the requests for kinds whose CRD is known to be absent.
func Read(ctx context.Context, cluster client.Reader, mayExist func(crd string) bool) (registry.Rules, error) {
	var objects []object
	var onOpenShift bool
	for _, kind := range kinds {
		if !mayExist(kind.crd()) {
			continue
		}
		list, err := kind.list(ctx, cluster)
		if err != nil {
			return registry.Rules{}, fmt.Errorf("listing %s: %w", kind.crd(), err)
		} else if list == nil {
			continue
		}
		onOpenShift = true
		for _, item := range list.Items {
			var typed object
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &typed); err != nil {
				return registry.Rules{}, fmt.Errorf("%s %s: %w", kind.name, item.GetName(), err)
			}
			objects = append(objects, typed)
		}
	}
	if !onOpenShift && mayExist(proxies.crd()) {
		list, err := proxies.list(ctx, cluster)
		onOpenShift = list != nil && err == nil
	}
	if !onOpenShift { // Elsewhere, anybody might have a namespace that is named like OpenShift's.
		return registry.Rules{}, nil
	}
	byRegistry, err := readAuthorities(ctx, cluster, imageConfig(objects).Spec.AdditionalTrustedCA.Name)
	if err != nil {
		return registry.Rules{}, err
	}
	forAll, err := readAuthorities(ctx, cluster, userBundle)
	rules := rulesOf(objects, byRegistry)
	rules.CommonAuthorities = string(textfile.Decode([]byte(forAll[proxy.CABundleKey])))
	return rules, err
}

func readAuthorities(ctx context.Context, cluster client.Reader, name string) (map[string]string, error) {
	var configMap corev1.ConfigMap
	if key := (client.ObjectKey{Namespace: configNamespace, Name: name}); name != "" {
		// The viewer may not read it, and still needs the mirrors and the policies. Fewer CAs only refuse more.
		if err := cluster.Get(ctx, key, &configMap); client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("reading ConfigMap %s for the registries' CAs: %w", key, err)
		}
	}
	return configMap.Data, nil
}

func imageConfig(objects []object) object {
	if at := slices.IndexFunc(objects, func(o object) bool { return o.String() == "Image cluster" }); at >= 0 {
		return objects[at]
	}
	return object{}
}

func rulesOf(objects []object, authorities map[string]string) registry.Rules {
	sources := imageConfig(objects).Spec.RegistrySources
	rules := registry.Rules{
		Mirrors:     registry.Mirrors{Registries: mirrorsOf(objects), Insecure: sources.Insecure},
		Policies:    append(policiesOf(objects), sources.policy()),
		Authorities: map[string]string{},
	}
	for key, certificates := range authorities {
		rules.Authorities[strings.Replace(key, "..", ":", 1)] = string(textfile.Decode([]byte(certificates)))
	}
	return rules
}

// policy goes by an image's own name, as the nodes do, whichever mirror has it.
func (s registrySources) policy() signature.Policy {
	policy := signature.Policy{}
	const origin = "spec.registrySources of images.config.openshift.io/cluster"
	if len(s.Allowed) > 0 {
		policy.Require("", signature.Reject(origin+" does not list the image under allowedRegistries"))
	}
	for _, scope := range s.Allowed {
		policy.Require(scope)
	}
	for _, scope := range s.Blocked {
		policy.Require(scope, signature.Reject(origin+" lists "+scope+" under blockedRegistries"))
	}
	return policy
}
