package model

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/revision"
)

func imageOf(number int) string { return "registry.example/demo@" + digestOf(number) }

// catalogs holds, for each number of releases, the catalog that has them.
var catalogs = func() (all [maxReleases + 1][]catalog.Listed) {
	for count := range all {
		pkg := &catalog.Package{Name: "demo", Channels: []catalog.Channel{{Name: "stable"}}}
		for number := count - 1; number >= 0; number-- {
			name, version := "demo.v"+versionOf(number), catalog.Version{Version: semver.MustParse(versionOf(number))}
			pkg.Bundles = append(pkg.Bundles, catalog.Bundle{Name: name, Version: version, Image: imageOf(number)})
			pkg.Channels[0].Entries = append(pkg.Channels[0].Entries, catalog.Entry{Name: name, Replaces: "demo.v" + versionOf(number-1)})
		}
		all[count] = []catalog.Listed{{
			ClusterCatalog: &v1.ClusterCatalog{ObjectMeta: metav1.ObjectMeta{Name: "main", Generation: int64(count)}},
			Index:          &catalog.Index{Packages: map[string]*catalog.Package{"demo": pkg}},
		}}
	}
	return all
}()

func (w *world) sources(m *member) extension.Sources {
	sources := extension.Sources{
		Images: m, Charts: repository{m, len(w.releases)}, Policies: []policy.Policy{w.policy}, Links: unlinked{},
		Extensions: func(context.Context) ([]v1.ClusterExtension, error) { return nil, nil },
		Catalogs:   func(context.Context) ([]catalog.Listed, error) { return catalogs[len(w.releases)], nil },
	}
	sources.Proxies.Settings.HTTPSProxy = w.proxy
	return sources
}

// Resolve implements extension.Images.
func (m *member) Resolve(_ context.Context, reference string, _ time.Duration) (string, error) {
	return cmp.Or(tagged[reference], reference), nil
}

// Fetch implements extension.Images.
func (m *member) Fetch(_ context.Context, image string) (registry.Fetched, error) {
	_, digest, _ := strings.Cut(image, "@")
	if m.lagging && numberOf(digest) > m.pulled {
		return registry.Fetched{}, errors.New("404 Not Found")
	}
	return registry.Fetched{Version: versionOf(numberOf(digest)), Member: catalog.Member{Package: "demo", Bundle: &catalog.Bundle{}}}, nil
}

// newRevision makes the revision that a render would give, without its objects.
func (w *world) newRevision(m *member, key v1.RevisionKey) *v1.ClusterExtensionRevision {
	number, content := m.ext.Status.LatestRevision+1, pairOf(revision.Content{BundleDigest: key.BundleDigest, ConfigHash: key.ConfigHash})
	if newest := m.history.Newest(); newest != nil {
		number = max(number, newest.Spec.Revision+1)
	}
	m.pulled = max(m.pulled, content.release)
	m.created++
	config := configs[content.config]
	from, reference := "main", imageOf(content.release)
	if m.isChart() {
		from, reference = "", tagOf(content.release)
	}
	return &v1.ClusterExtensionRevision{
		ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: "1", CreationTimestamp: metav1.NewTime(start.Add(time.Duration(m.created) * time.Second)),
			Annotations: map[string]string{
				v1.PackageNameAnnotation: "demo", v1.CatalogNameAnnotation: from, v1.BundleReferenceAnnotation: reference,
				v1.BundleNameAnnotation: "demo.v" + versionOf(content.release), v1.BundleVersionAnnotation: versionOf(content.release),
			},
		},
		Spec: v1.ClusterExtensionRevisionSpec{
			Revision: number, LifecycleState: v1.LifecycleStateActive, Key: key,
			Source: v1.RevisionSource{Image: imageOf(content.release), CreateNamespace: config.CreateNamespace, UserRoles: config.UserRoles},
		},
	}
}

// unlinked implements extension.Links for a world in which no extension depends on another.
type unlinked struct{}

func (unlinked) Extension(context.Context, string) (*v1.ClusterExtension, error)   { return nil, nil }
func (unlinked) Dependents(context.Context, string) ([]v1.ClusterExtension, error) { return nil, nil }
