package helm

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

type object = unstructured.Unstructured

// Helm finds a release's versions by their labels. Its own drivers cannot write one that it does not see.
const (
	ownerLabel  = "owner"
	ownedByHelm = "helm"
	// hidden is the owner of the versions of a release that has moved.
	hidden = "revisor"

	// maxRelease bounds a version once it is decompressed.
	maxRelease = 256 << 20
)

// version is the Secret or the ConfigMap in which Helm stores one version of a release.
type version struct{ *object }

func (v version) number() int {
	number, _ := strconv.Atoi(v.GetLabels()["version"]) // What is no number sorts first.
	return number
}

func (v version) status() string { return v.GetLabels()["status"] }

// listVersions returns those of both of Helm's storage drivers, oldest first.
func listVersions(ctx context.Context, c client.Reader, key client.ObjectKey, owner string) (all []version, _ error) {
	for _, kind := range []string{"Secret", "ConfigMap"} {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind + "List"))
		err := c.List(ctx, list, client.InNamespace(key.Namespace),
			client.MatchingLabels{ownerLabel: owner, "name": key.Name})
		if err != nil {
			return nil, fmt.Errorf("reading the release: %w", err)
		}
		for i := range list.Items {
			all = append(all, version{&list.Items[i]})
		}
	}
	slices.SortFunc(all, func(a, b version) int { return cmp.Compare(a.number(), b.number()) })
	return all, nil
}

// decode reads gzipped JSON in base64, which a Secret has in base64 once more.
func (v version) decode() (*releasev1.Release, error) {
	text, _, _ := unstructured.NestedString(v.Object, "data", "release")
	stored := base64.NewDecoder(base64.StdEncoding, bytes.NewBufferString(text))
	if v.GetKind() == "Secret" {
		stored = base64.NewDecoder(base64.StdEncoding, stored)
	}
	release := &releasev1.Release{}
	reader, err := gzip.NewReader(stored)
	if err == nil {
		err = json.NewDecoder(io.LimitReader(reader, maxRelease)).Decode(release)
	}
	if err == nil && (release.Info == nil || release.Chart == nil || release.Chart.Metadata == nil) {
		err = errors.New("a part is missing")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; restore it from a backup", move.IdentityOf(v), err)
	}
	return release, nil
}

var errTooLarge = errors.New("it is too large for a Helm release")

// encode stores a release in the version, in memory, with the name and the labels that Helm would give it.
func (v version) encode(release *releasev1.Release) error {
	var compressed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&compressed, gzip.BestCompression) // The level is valid.
	if err := errors.Join(json.NewEncoder(writer).Encode(release), writer.Close()); err != nil {
		return err
	}
	text := base64.StdEncoding.EncodeToString(compressed.Bytes())
	if len(text) > corev1.MaxSecretSize {
		return errTooLarge
	}
	if v.GetKind() == "Secret" {
		text, v.Object["type"] = base64.StdEncoding.EncodeToString([]byte(text)), "helm.sh/release.v1"
	}
	v.Object["data"] = map[string]any{"release": text}
	v.SetName(fmt.Sprintf("sh.helm.release.v1.%s.v%d", release.Name, release.Version))
	setLabel(v, "version", strconv.Itoa(release.Version))
	setLabel(v, "status", release.Info.Status.String())
	return nil
}
