// Package settings is what a controller tells the commands about itself: those of its settings that are no secret,
// and whether it runs. The viewer may read both.
package settings

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/fingerprint"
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

// Read returns the published settings. Beside an error it returns the Defaults.
func Read(ctx context.Context, c client.Reader) (Controller, error) {
	published, err := find(ctx, c)
	if err != nil {
		return Defaults(), err
	}
	found := Controller{Namespace: published.Namespace}
	if err := json.Unmarshal([]byte(published.Data[Key]), &found); err != nil {
		return Defaults(), fmt.Errorf("ConfigMap %s/%s is damaged, until a controller writes it again: %w",
			published.Namespace, ConfigMap, err)
	}
	return found, nil
}

// find prefers the usual namespace, since whoever has another namespace can make a ConfigMap of any name there.
func find(ctx context.Context, c client.Reader) (*corev1.ConfigMap, error) {
	usual := &corev1.ConfigMap{}
	err := c.Get(ctx, client.ObjectKey{Namespace: UsualNamespace, Name: ConfigMap}, usual)
	if err == nil {
		return usual, nil
	}
	var all corev1.ConfigMapList
	if apierrors.IsNotFound(err) {
		err = c.List(ctx, &all, client.MatchingFields{"metadata.name": ConfigMap})
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("the controller's settings cannot be read: %w", err)
	case len(all.Items) == 0:
		return nil, ErrUnpublished
	case len(all.Items) > 1:
		return nil, fmt.Errorf("the namespaces %s and %s both have a ConfigMap %s; delete the one that is not Revisor's",
			all.Items[0].Namespace, all.Items[1].Namespace, ConfigMap)
	}
	return &all.Items[0], nil
}
