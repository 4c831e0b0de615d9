package migrate

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/helm"
	"github.com/revisor-k8s/revisor/revision"
)

// maxRelease bounds a release once it is decompressed.
const maxRelease = 256 << 20

// installation is what ran before, and was recorded in another form than a ClusterExtensionRevision.
type installation struct {
	// bundle has the bundleKeys.
	bundle    map[string]string
	source    v1.RevisionSource
	succeeded bool
	// objects are those of a release.
	objects []v1.ObjectIdentity
}

// objectSets returns an extension's ClusterObjectSets, as later versions of OLMv1 call revisions, oldest first.
func (m Mover) objectSets(ctx context.Context, extension *v1.ClusterExtension) ([]object, error) {
	kinds := []schema.GroupKind{{Group: v1.GroupVersion.Group, Kind: "ClusterObjectSet"}}
	found, err := ListKinds(ctx, m.Client, kinds, client.MatchingLabels(v1.OwnerLabels(extension.Name)))
	number := func(set object) int { return atoi(strings.TrimPrefix(set.Name, extension.Name+"-")) }
	slices.SortFunc(found, func(a, b object) int { return cmp.Compare(number(a), number(b)) })
	return found, err
}

// atoi sorts what is no number first.
func atoi(text string) int {
	number, _ := strconv.Atoi(text)
	return number
}

// findInstallation returns nil for an extension that OLMv1 never installed.
func (m Mover) findInstallation(
	ctx context.Context, extension *v1.ClusterExtension, sets []object,
) (*installation, error) {
	if len(sets) > 0 {
		bundle, install := sets[len(sets)-1].GetAnnotations(), extension.Status.Install
		succeeded := install != nil && install.Bundle.Name == bundle[v1.BundleNameAnnotation]
		return &installation{bundle: bundle, succeeded: succeeded}, nil
	}
	// Only in OLMv1's namespace: whoever can write a release decides which image is installed.
	var indexes corev1.SecretList
	deployed := client.MatchingLabels{
		"owner": "operator-controller", "type": "index", "name": extension.Name, "status": "deployed",
	}
	if err := m.Client.List(ctx, &indexes, client.InNamespace(m.OLMNamespace), deployed); err != nil {
		return nil, fmt.Errorf("listing OLMv1's Helm releases: %w", err)
	}
	if len(indexes.Items) == 0 {
		if install := extension.Status.Install; install != nil {
			return nil, fmt.Errorf("OLMv1 installed %s, but it has no revision, and no deployed release in the namespace %q; "+
				"run the controller with --olmv1-namespace set to where OLMv1 ran", install.Bundle.Name, m.OLMNamespace)
		}
		return nil, nil //nolint:nilnil // Absence is an answer.
	}
	byVersion := func(a, b corev1.Secret) int { return cmp.Compare(atoi(a.Labels["version"]), atoi(b.Labels["version"])) }
	index := slices.MaxFunc(indexes.Items, byVersion)
	found, err := m.readRelease(ctx, index)
	if err != nil {
		return nil, fmt.Errorf("reading OLMv1's Helm release in Secret %s/%s: %w", index.Namespace, index.Name, err)
	}
	return found, nil
}

// readRelease reads gzipped JSON that is cut into the index Secret and the Secrets that it names.
func (m Mover) readRelease(ctx context.Context, index corev1.Secret) (*installation, error) {
	var names []string
	if listed := index.Data["extraChunks"]; len(listed) > 0 {
		if err := json.Unmarshal(listed, &names); err != nil {
			return nil, fmt.Errorf("extraChunks: %w", err)
		}
	}
	compressed := slices.Clone(index.Data["chunk"])
	for _, name := range names {
		var chunk corev1.Secret
		if err := m.Client.Get(ctx, client.ObjectKey{Namespace: m.OLMNamespace, Name: name}, &chunk); err != nil {
			return nil, err
		}
		compressed = append(compressed, chunk.Data["chunk"]...)
	}
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	var release struct {
		Manifest string            `json:"manifest"`
		Labels   map[string]string `json:"labels"`
	}
	if err := json.NewDecoder(io.LimitReader(reader, maxRelease)).Decode(&release); err != nil {
		return nil, err
	}
	// A label of the release whose value is not valid in a label, such as an image, is an annotation of the Secret.
	onSecret := labels.Merge(index.Labels, index.Annotations)
	found := &installation{succeeded: true, bundle: labels.Merge(release.Labels, onSecret)}
	for _, key := range bundleKeys {
		if found.bundle[key] == "" {
			return nil, fmt.Errorf("it lacks %s, so its bundle is unknown", key)
		}
	}
	objects, err := helm.Objects(release.Manifest)
	for _, object := range objects {
		found.objects = append(found.objects, revision.IdentityOf(object))
	}
	return found, err
}
