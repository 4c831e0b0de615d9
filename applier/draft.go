package applier

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/internal/store"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/concurrently"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/secret"
	"github.com/revisor-k8s/revisor/revision"
)

// A revision is rewritten with each change of status, so only small objects stay inline, and only so many.
const (
	maxInlineObject = 8 << 10
	maxInlineTotal  = 128 << 10
	// maxAnnotation keeps what a bundle supplies well under the 256 KiB that all annotations may take.
	maxAnnotation = 64 << 10
	// maxPhaseObjects is the API's limit. maxRevision leaves room for status under etcd's 1.5 MiB.
	maxPhaseObjects = 2000
	maxRevision     = 1 << 20
)

// inputs is all that a revision is rendered from.
type inputs struct {
	bundle revision.Bundle
	config Config
	proxy  fingerprint.Proxy
	key    fingerprint.Key
}

// draft is a revision that has no number yet, with the content that it needs in the store.
type draft struct {
	revision *v1.ClusterExtensionRevision
	contents [][]byte
	// inline is the size of the manifests that are in the revision itself.
	inline int
}

func newDraft(
	extension *v1.ClusterExtension, in inputs, bundle, output []byte, rendered Rendered, renderer string,
) (*draft, error) {
	d := &draft{revision: &v1.ClusterExtensionRevision{
		ObjectMeta: metav1.ObjectMeta{
			Labels:          v1.OwnerLabels(extension.Name),
			Annotations:     annotationsFor(in, rendered, renderer),
			OwnerReferences: kube.OwnedBy(extension),
		},
		Spec: v1.ClusterExtensionRevisionSpec{
			LifecycleState: v1.LifecycleStateActive,
			Key:            v1.RevisionKey(in.key),
			Source: v1.RevisionSource{
				Image: in.bundle.Image, CreateNamespace: in.config.CreateNamespace, UserRoles: in.config.UserRoles,
				MediaType: rendered.MediaType,
			},
			CollisionProtection:     in.config.CollisionProtection,
			ProgressDeadlineMinutes: progressDeadline(extension),
			Phases:                  []v1.Phase{},
		},
	}}
	noteAccount(d.revision, extension)
	setAnnotation(d.revision, v1.NamespaceAnnotation, extension.Spec.Namespace)
	spec := &d.revision.Spec
	spec.Source.Bundle = d.store(extension.Name, bundle)
	spec.Source.Config = d.store(extension.Name, in.config.Inline)
	spec.Source.Values = d.store(extension.Name, in.config.Values)
	spec.Source.Output = d.store(extension.Name, output)

	if revision.IsManifests(d.revision) {
		fitManifests(rendered.Objects, rendered.Hooks)
	}
	layout, salts := revision.LayoutOf(rendered.MediaType, rendered.Objects), in.proxy.Salts()
	encode := func(object *unstructured.Unstructured) encodedObject {
		return encodeObject(object, extension.Name, rendered.MediaType, salts)
	}
	for _, object := range concurrently.Map(concurrently.Cores(), layout.Sorted(rendered.Objects), encode) {
		if object.err != nil {
			return nil, object.err
		}
		spec.Phases = layout.Add(spec.Phases, object.identity.GroupKind(), d.entry(extension.Name, object))
	}
	for _, hook := range rendered.Hooks {
		object := encode(hook.Object)
		if object.err != nil {
			return nil, object.err
		}
		spec.Hooks = append(spec.Hooks, v1.Hook{HookRule: hook.HookRule, Manifest: d.entry(extension.Name, object)})
	}
	return d, checkSize(d.revision)
}

// encodedObject is a rendered object as a revision records it.
type encodedObject struct {
	identity v1.ObjectIdentity
	manifest []byte
	// mayBeInline is true for a manifest that is small and holds no secret.
	mayBeInline bool
	err         error
}

func encodeObject(
	object *unstructured.Unstructured, extension string, mediaType v1.MediaType, salts map[string]string,
) encodedObject {
	identity, finalizers := revision.IdentityOf(object), object.GetFinalizers()
	revision.Normalize(object, extension)
	if len(finalizers) > 0 && mediaType != v1.MediaTypeRegistry {
		object.SetFinalizers(finalizers) // In an OLM bundle they are left over from an export, and here they are meant.
	}
	manifest, salted, err := encodeManifest(object, salts)
	if err != nil {
		return encodedObject{err: fmt.Errorf("%s: %w", identity, err)}
	}
	mayBeInline := len(manifest) <= maxInlineObject && !salted && identity.Kind != "Secret" && !secret.In(object.Object)
	return encodedObject{identity: identity, manifest: manifest, mayBeInline: mayBeInline}
}

// entry puts a manifest inline, or else in the store.
func (d *draft) entry(extension string, object encodedObject) v1.PhaseObject {
	if !object.mayBeInline || d.inline+len(object.manifest) > maxInlineTotal {
		return v1.PhaseObject{Ref: &v1.ObjectRef{ContentRef: d.store(extension, object.manifest), Target: object.identity}}
	}
	d.inline += len(object.manifest)
	return v1.PhaseObject{Object: &runtime.RawExtension{Raw: object.manifest}}
}

func checkSize(rev *v1.ClusterExtensionRevision) error {
	const cure = "use a version of the bundle that has fewer objects"
	for _, phase := range rev.Spec.Phases {
		if len(phase.Objects) > maxPhaseObjects {
			return fmt.Errorf("%w: it has %d objects in the phase %q, and the limit is %d; %s", ErrTooLarge,
				len(phase.Objects), phase.Name, maxPhaseObjects, cure)
		}
	}
	encoded, err := json.Marshal(rev)
	if len(encoded) > maxRevision {
		return fmt.Errorf("%w: the list of its objects takes %d KiB, and the limit is %d KiB; %s", ErrTooLarge,
			len(encoded)>>10, maxRevision>>10, cure)
	}
	return err
}

func (d *draft) store(extension string, content []byte) v1.ContentRef {
	if len(content) == 0 {
		return v1.ContentRef{}
	}
	d.contents = append(d.contents, content)
	return store.RefTo(extension, content)
}

// encodeManifest returns an object's canonical JSON, and whether it holds one of the proxy URLs that salts is keyed by.
func encodeManifest(object *unstructured.Unstructured, salts map[string]string) (manifest []byte, salted bool, err error) {
	if manifest, err = json.Marshal(object.Object); err != nil {
		return nil, false, err
	}
	var salt string
	for _, url := range slices.Sorted(maps.Keys(salts)) {
		if quoted, _ := json.Marshal(url); bytes.Contains(manifest, quoted) { //nolint:errchkjson // A string always encodes.
			salt += salts[url]
		}
	}
	if salt == "" {
		return manifest, false, nil
	}
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{v1.ProxySaltAnnotation: salt}))
	manifest, err = json.Marshal(object.Object)
	return manifest, true, err
}

func annotationsFor(in inputs, rendered Rendered, renderer string) map[string]string {
	annotations := map[string]string{
		v1.PackageNameAnnotation:     cmp.Or(in.bundle.Package, rendered.Package),
		v1.BundleNameAnnotation:      cmp.Or(in.bundle.Name, rendered.Name),
		v1.BundleVersionAnnotation:   cmp.Or(in.bundle.Version, rendered.Version),
		v1.BundleReferenceAnnotation: in.bundle.Reference,
		v1.CatalogNameAnnotation:     in.bundle.Catalog,
		v1.SignerAnnotation:          in.bundle.Signer,
		v1.PropertiesAnnotation:      rendered.Properties,
		v1.ProxyConfigHashAnnotation: in.key.ProxyHash,
		v1.ProxyPartsAnnotation:      labels.Set(in.proxy.Parts()).String(),
		v1.RendererAnnotation:        renderer,
		v1.RenderWarningsAnnotation:  warningLines(rendered.Warnings),
	}
	if len(rendered.Overrides) > 0 {
		encoded, _ := json.Marshal(rendered.Overrides) //nolint:errchkjson // Strings always encode.
		annotations[v1.OverridesAnnotation] = string(encoded)
	}
	if len(rendered.Generated) > 0 {
		encoded, _ := json.Marshal(rendered.Generated) //nolint:errchkjson // Strings always encode.
		annotations[revision.GeneratedAnnotation] = string(encoded)
	}
	maps.DeleteFunc(annotations, func(_, value string) bool { return value == "" || len(value) > maxAnnotation })
	return annotations
}

// warningLines gives each warning one line, whatever a bundle has put in it.
func warningLines(warnings []string) string {
	lines := make([]string, len(warnings))
	for i, warning := range warnings {
		lines[i] = strings.ReplaceAll(secret.Redact(warning), "\n", `\n`)
	}
	return strings.Join(lines, "\n")
}

func noteAccount(rev *v1.ClusterExtensionRevision, extension *v1.ClusterExtension) {
	var name, namespace string
	if account := extension.Spec.ServiceAccount; account != nil {
		name, namespace = account.Name, extension.Spec.Namespace
	}
	setAnnotation(rev, v1.ServiceAccountNameAnnotation, name)
	setAnnotation(rev, v1.ServiceAccountNamespaceAnnotation, namespace)
}

// defaultRollbackDeadline applies to onFailure: Rollback, which needs some deadline to act on.
const defaultRollbackDeadline = 10

func progressDeadline(extension *v1.ClusterExtension) int32 {
	if extension.Spec.ProgressDeadlineMinutes == 0 && extension.Spec.Rollout.OnFailure == v1.FailurePolicyRollback {
		return defaultRollbackDeadline
	}
	return extension.Spec.ProgressDeadlineMinutes
}

// sameObjects reports whether two revisions hold the same manifests.
func sameObjects(a, b *v1.ClusterExtensionRevision) bool {
	return slices.EqualFunc(revision.EntriesAndHooks(a), revision.EntriesAndHooks(b), func(a, b v1.PhaseObject) bool {
		_, left, leftErr := revision.Describe(a)
		_, right, rightErr := revision.Describe(b)
		return leftErr == nil && rightErr == nil && left == right
	})
}

// restores reports whether storing the draft's contents brings back all that a revision of the same objects refers to.
// An earlier release may have stored a manifest that is inline now, so the draft takes those among its contents.
func (d *draft) restores(rev *v1.ClusterExtensionRevision) bool {
	missing := map[string]bool{}
	for _, ref := range ContentRefs(rev) {
		missing[ref.Digest] = true
	}
	for _, content := range d.contents {
		delete(missing, fingerprint.Digest(content))
	}
	for _, entry := range revision.EntriesAndHooks(d.revision) {
		if entry.Object != nil && missing[fingerprint.Digest(entry.Object.Raw)] {
			d.contents = append(d.contents, entry.Object.Raw)
			delete(missing, fingerprint.Digest(entry.Object.Raw))
		}
	}
	return len(missing) == 0
}

// inlined returns the revision with the manifests in place of their refs, which are not in the store yet.
func (d *draft) inlined() *v1.ClusterExtensionRevision {
	byDigest := map[string][]byte{}
	for _, content := range d.contents {
		byDigest[fingerprint.Digest(content)] = content
	}
	inline := func(entry *v1.PhaseObject) {
		if entry.Ref != nil {
			*entry = v1.PhaseObject{Object: &runtime.RawExtension{Raw: byDigest[entry.Ref.Digest]}}
		}
	}
	for _, phase := range d.revision.Spec.Phases {
		for i := range phase.Objects {
			inline(&phase.Objects[i])
		}
	}
	for i := range d.revision.Spec.Hooks {
		inline(&d.revision.Spec.Hooks[i].Manifest)
	}
	return d.revision
}
