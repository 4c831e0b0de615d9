package mirror

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/registry"
)

// Ref returns the name by which a cluster pulls an image. That is the original, which signatures name, unless the
// image was built here.
func (r *Registry) Ref(image Copied) string {
	if image.Role.IsBuilt() {
		return join(r.Locate(image.Repository), image.Identifier)
	}
	return image.Name()
}

// repositories lists, sorted, those that a cluster must be sent to the mirror for.
func repositories(images []Copied, tagsOnly bool) []string {
	var names []string
	for _, image := range images {
		if !image.Role.IsBuilt() && (!tagsOnly || !image.byDigest()) {
			names = append(names, image.Repository)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// RegistriesConf returns the rules for the images, as a registries.conf.
func (r *Registry) RegistriesConf(images []Copied) (string, error) {
	var rules registry.Mirrors
	for _, repository := range repositories(images, false) {
		var rule registry.MirroredRegistry
		rule.Prefix, rule.Location, rule.Mirrors = repository, repository, []registry.Mirror{{Location: r.Locate(repository)}}
		rules.Registries = append(rules.Registries, rule)
	}
	text, err := toml.Marshal(rules)
	return string(text), err
}

// MirrorSets returns the rules for the images, as OpenShift's objects.
func (r *Registry) MirrorSets(images []Copied) []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	add := func(kind, field string, sources []string) {
		var rules []any
		for _, source := range sources {
			rules = append(rules, map[string]any{"source": source, "mirrors": []any{r.Locate(source)}})
		}
		// The name follows the content, so that applying one run's set never takes away another's rules.
		name := fmt.Sprintf("revisor-%.5x", sha256.Sum256(fmt.Append(nil, r.prefix, sources)))
		if len(rules) > 0 {
			objects = append(objects, object("config.openshift.io/v1", kind, name, map[string]any{field: rules}))
		}
	}
	add("ImageDigestMirrorSet", "imageDigestMirrors", repositories(images, false))
	add("ImageTagMirrorSet", "imageTagMirrors", repositories(images, true))
	return objects
}

// ClusterCatalogs returns one for each catalog among the images. It polls, so that it follows later runs.
func (r *Registry) ClusterCatalogs(images []Copied) []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	taken := map[string]int{}
	for _, image := range images {
		if image.Role != WholeCatalog && image.Role != TrimmedCatalog {
			continue
		}
		source := map[string]any{"ref": r.Ref(image)}
		if !image.byDigest() {
			source["pollIntervalMinutes"] = int64(10)
		}
		name := plainName(fmt.Sprintf("%.50s", strings.ReplaceAll(path.Base(image.Repository), ".", "-")))
		if taken[name]++; taken[name] > 1 {
			name += fmt.Sprint("-", taken[name])
		}
		objects = append(objects, object(v1.GroupVersion.String(), v1.ClusterCatalogKind, name, map[string]any{
			"source": map[string]any{"type": "Image", "image": source},
		}))
	}
	return objects
}

func object(apiVersion, kind, name string, spec map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{
		Object: map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": name}, "spec": spec},
	}
}
