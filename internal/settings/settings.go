// Package settings is what a controller tells the commands about itself: those of its settings that are no secret,
// and whether it runs. The viewer may read both.
package settings

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/secret"
)

const (
	// ConfigMap is in the controller's namespace, and has the settings under Key.
	ConfigMap = "revisor-settings"
	Key       = "settings.json"

	// UsualNamespace and UsualOLMNamespace are the defaults of --system-namespace and --olmv1-namespace.
	UsualNamespace    = "revisor-system"
	UsualOLMNamespace = "olmv1-system"
)

// ErrUnpublished means that there are no settings to read.
var ErrUnpublished = errors.New("no controller has published its settings: none has run yet, or it is an older release")

// Controller is all in a controller's settings that has a bearing on what it makes of an extension.
type Controller struct {
	Namespace    string `json:"-"`
	OLMNamespace string `json:"olmv1Namespace"`
	// Renderer is the controller's render.Version.
	Renderer     string              `json:"renderer"`
	CertProvider render.CertProvider `json:"certProvider"`
	// Helm is true if it records new extensions as releases.
	Helm bool `json:"helm,omitempty"`
	// Proxy has a stand-in for each login, once it has been encoded.
	Proxy proxy.State `json:"proxy"`
	// Mirrors are those of --registries-conf. Rewrites are the rules of --rewrite-images, or nil without that flag.
	Mirrors  registry.Mirrors  `json:"mirrors,omitzero"`
	Rewrites *registry.Mirrors `json:"rewrites,omitempty"`
	// Verifies is true if it has a --signature-policy.
	Verifies bool `json:"verifies,omitempty"`
}

// Defaults are the settings of a controller that is started with no flag and no proxy.
func Defaults() Controller {
	return Controller{
		Namespace: UsualNamespace, OLMNamespace: UsualOLMNamespace,
		Renderer: render.Version, CertProvider: render.Builtin, Proxy: proxy.State{Loaded: true},
	}
}

// Encode returns the text to publish, which holds no secret.
func (c Controller) Encode() (string, error) {
	shown := &c.Proxy.Settings
	shown.HTTPProxy, shown.HTTPSProxy = publicURL(shown.HTTPProxy), publicURL(shown.HTTPSProxy)
	if shown.TrustedCA == "" {
		shown.Roots = "" // They are large, and reach an operator only beside a trusted CA.
	}
	c.Proxy.Frozen = secret.Redact(c.Proxy.Frozen)
	encoded, err := json.MarshalIndent(c, "", "  ")
	return string(encoded), err
}

func publicURL(url string) string {
	if standIn, hasLogin := fingerprint.StandIn(url); hasLogin {
		return standIn
	}
	return secret.Redact(url)
}

// Read returns the published settings. Beside an error it returns the Defaults, with the controller's namespace.
func Read(ctx context.Context, c client.Reader) (Controller, error) {
	namespace, err := controllerNamespace(ctx, c)
	defaults := Defaults()
	defaults.Namespace = namespace
	var published corev1.ConfigMap
	if err == nil {
		err = c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ConfigMap}, &published)
	}
	if apierrors.IsNotFound(err) {
		return defaults, ErrUnpublished
	} else if err != nil {
		return defaults, fmt.Errorf("the controller's settings cannot be read: %w", err)
	}
	read := Controller{Namespace: namespace}
	if err := json.Unmarshal([]byte(published.Data[Key]), &read); err != nil {
		return defaults, fmt.Errorf("ConfigMap %s/%s is damaged, until a controller writes it again: %w",
			namespace, ConfigMap, err)
	}
	return read, nil
}

// CRD returns the name of the CRD that tells the controller's namespace, unless that has always been the usual one.
// Only an administrator can write there, while a tenant may make a ConfigMap, or even a namespace, of any name.
func CRD() string { return "clusterproxies." + v1.GroupVersion.Group }

const namespaceAnnotation = v1.OLMGroup + "/system-namespace"

func crdMetadata() *metav1.PartialObjectMetadata {
	crd := kube.Metadata(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	crd.Name = CRD()
	return crd
}

func controllerNamespace(ctx context.Context, c client.Reader) (string, error) {
	crd := crdMetadata()
	err := c.Get(ctx, client.ObjectKeyFromObject(crd), crd)
	return cmp.Or(crd.Annotations[namespaceAnnotation], UsualNamespace), err
}

// Announce tells the commands in which namespace the controller publishes.
func Announce(ctx context.Context, c client.Client, namespace string) error {
	if known, err := controllerNamespace(ctx, c); err != nil || known == namespace {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, namespaceAnnotation, namespace)
	return c.Patch(ctx, crdMetadata(), client.RawPatch(types.MergePatchType, patch))
}
