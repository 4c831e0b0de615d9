// Package export turns an extension into a manifest that is fit for Git and for another cluster.
package export

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

// ErrNotInstalled means that there is nothing to pin.
var ErrNotInstalled = errors.New("nothing has rolled out yet")

// Manifest is an extension without its status, and without what means something only in its own cluster.
type Manifest struct {
	metav1.TypeMeta `json:",inline"`

	Metadata Metadata                `json:"metadata"`
	Spec     v1.ClusterExtensionSpec `json:"spec"`
	// Notes say what must be created beside it, and where it differs from what runs.
	Notes []string `json:"-"`
}

// Metadata is what a person has chosen of an extension's.
type Metadata struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

func (m *Manifest) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(m.Notes, note) {
		m.Notes = append(m.Notes, note)
	}
}

// Sources is what pinning reads beside an extension and its history.
type Sources struct {
	// Stored reads the manifest store.
	Stored   func(context.Context, v1.ContentRef) ([]byte, error)
	Catalogs func() ([]catalog.Listed, error)
	// GetValues reads a source of valuesFrom.
	GetValues func(context.Context, *v1.ClusterExtension, *unstructured.Unstructured) error
	// Resolve returns an image by its digest.
	Resolve func(ctx context.Context, reference string) (string, error)
}

// toolLabels are the beginnings of those by which a GitOps tool knows its objects in one cluster.
var toolLabels = []string{
	"kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/", "argocd.argoproj.io/", "applyset.kubernetes.io/",
	"app.kubernetes.io/managed-by", "app.kubernetes.io/instance", "velero.io/",
}

// Spec returns the manifest of what an extension asks for.
func Spec(live *v1.ClusterExtension) (Manifest, error) {
	m := manifestOf(live)
	if pin := live.Spec.Rollout.PinnedRevision; pin != 0 {
		m.note("revision %d is pinned here, and runs in place of this spec; --pin exports that", pin)
	}
	err := m.finish()
	return m, err
}

// Pinned returns the manifest of what an extension has last rolled out, by digest.
func Pinned(ctx context.Context, from Sources, live *v1.ClusterExtension, history revision.History) (Manifest, error) {
	m := manifestOf(live)
	err := m.pin(ctx, from, live, history)
	if err == nil {
		err = m.finish()
	}
	return m, err
}

func manifestOf(live *v1.ClusterExtension) Manifest {
	m := Manifest{Metadata: Metadata{Name: live.Name, Labels: maps.Clone(live.Labels)}, Spec: *live.Spec.DeepCopy()}
	m.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.ClusterExtensionKind))
	maps.DeleteFunc(m.Metadata.Labels, func(key, _ string) bool {
		return slices.ContainsFunc(toolLabels, func(start string) bool { return strings.HasPrefix(key, start) })
	})
	if provider := live.Annotations[v1.CertProviderAnnotation]; provider != "" {
		m.Metadata.Annotations = map[string]string{v1.CertProviderAnnotation: provider}
	}
	rollout := &m.Spec.Rollout
	rollout.PinnedRevision, rollout.Paused, rollout.ApprovedVersion, rollout.ApprovalRecord = 0, false, "", nil
	return m
}

func (m *Manifest) setInline(inline []byte) {
	m.Spec.Config = nil
	if len(inline) > 0 && string(inline) != "{}" {
		m.Spec.Config = &v1.ExtensionConfig{ConfigType: v1.ConfigTypeInline, Inline: &apiextensionsv1.JSON{Raw: inline}}
	}
}

// finish takes the secrets out of the config, and notes what the manifest relies on.
func (m *Manifest) finish() error {
	if !m.Spec.Install.CreateNamespace {
		m.note("needs the Namespace %s", m.Spec.Namespace)
	}
	if account := m.Spec.ServiceAccount; account != nil {
		m.note(`needs the ServiceAccount %s/%s, with what "revisor rbac" prints`, m.Spec.Namespace, account.Name)
	}
	if source := m.Spec.Source.Catalog; source != nil {
		m.note("needs a ClusterCatalog that has the package %s", source.PackageName)
	}
	for _, other := range m.Spec.DependsOn {
		m.note("needs the extension %s", other.Name)
	}
	if m.Spec.Config == nil || m.Spec.Config.Inline == nil {
		return nil
	}
	parsed, _ := render.ParseConfig(m.Spec.Config.Inline.Raw) // An invalid config is exported as it is.
	if warning := parsed.NullWarning(); warning != "" {
		m.note("%s", warning)
	}
	var config map[string]any
	decoder := json.NewDecoder(strings.NewReader(string(m.Spec.Config.Inline.Raw)))
	decoder.UseNumber() // A float would round a large one.
	if err := decoder.Decode(&config); err != nil {
		return fmt.Errorf("reading its config: %w", err)
	}
	m.noteReferences(config)
	inline, err := json.Marshal(m.withoutSecrets(config))
	m.setInline(inline)
	return err
}
