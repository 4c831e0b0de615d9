package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	api "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
)

// maxTags is far more than any chart has versions, since signatures have tags too.
const maxTags = 100_000

// A ChartName is a chart in its repository: host/path/name in a registry, or https://host/path/name in an index.
// With ":VERSION" it is a reference that Resolve takes, and with "@DIGEST" after that one that Fetch takes.
type ChartName string

// ParseChartName takes a repository as oci://host/path or https://host/path.
func ParseChartName(repository, chart string) (ChartName, error) {
	repository = strings.TrimRight(strings.TrimSuffix(repository, "/index.yaml"), "/")
	inRegistry, isOCI := strings.CutPrefix(repository, "oci://")
	if !isOCI {
		full := ChartName(repository + "/" + chart)
		_, err := parseIndexed(full.Reference("0.0.0"))
		return full, err
	}
	full := ChartName(inRegistry + "/" + chart)
	parsed, err := parseReference(full.Reference("0.0.0"))
	if err != nil {
		return "", err
	}
	// An image's name may leave out Docker Hub, so a host with no dot would be looked for there.
	if host, _, _ := strings.Cut(inRegistry, "/"); parsed.Context().RegistryStr() == name.DefaultRegistry &&
		CanonicalName(host) != "docker.io" {
		return "", fmt.Errorf("%w %q; write its host with a domain or a port", ErrInvalidReference, repository)
	}
	return full, nil
}

// IsIndexed reports whether the chart is in an https:// repository.
func (n ChartName) IsIndexed() bool { return isIndexed(string(n)) }

// Reference names a version. A tag cannot hold a +, so Helm writes that as _.
func (n ChartName) Reference(version string) string {
	if !n.IsIndexed() {
		version = strings.ReplaceAll(version, "+", "_")
	}
	return string(n) + ":" + version
}

// Image names a version's content. In a registry, the digest alone does that.
func (n ChartName) Image(version, digest string) string {
	if n.IsIndexed() {
		return n.Reference(version) + "@" + digest
	}
	return string(n) + "@" + digest
}

// Has reports whether a reference is to a version of the chart.
func (n ChartName) Has(reference string) bool { return strings.HasPrefix(reference, string(n)+":") }

// Releases returns a chart's versions, the newest first. If the range is one version, it may return only that, and
// then works with a registry that lists no tags.
func (c *Client) Releases(ctx context.Context, chart ChartName, wanted catalog.Range) ([]catalog.Release, error) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	if chart.IsIndexed() {
		return c.indexedReleases(ctx, chart)
	}
	version, exact := wanted.Exact()
	if !exact {
		return c.taggedReleases(ctx, chart)
	}
	var absent error
	for _, tag := range []string{version.String(), "v" + version.String()} {
		_, err := c.Resolve(ctx, chart.Reference(tag))
		if err == nil {
			return []catalog.Release{{Version: version, Reference: chart.Reference(tag)}}, nil
		}
		if !answered(err, http.StatusNotFound, http.StatusForbidden, http.StatusUnauthorized) {
			return nil, err
		}
		absent = cmp.Or(absent, err)
	}
	// The list has the version's builds, or else shows what could be asked for.
	if releases, err := c.taggedReleases(ctx, chart); err == nil {
		return releases, nil
	}
	return nil, absent
}

// taggedReleases asks the places that would be asked for a tag, so a mirror that serves only digests is not among them.
func (c *Client) taggedReleases(ctx context.Context, chart ChartName) (releases []catalog.Release, _ error) {
	const action = "listing the versions of"
	parsed, rules, err := withRules(ctx, action, string(chart), c.mirrorRules)
	if err != nil {
		return nil, err
	}
	err = c.locate(ctx, action, parsed, rules, func(from *Repository, _ name.Reference) (err error) {
		releases, err = from.releases(ctx, chart)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w. Where tags cannot be listed, ask for one version, or give the chart's digest", err)
	}
	return catalog.SortReleases(releases), nil
}

func (r *Repository) releases(ctx context.Context, chart ChartName) (releases []catalog.Release, _ error) {
	pages, err := r.puller.Lister(ctx, r.name)
	if err != nil {
		return nil, err
	}
	for count := 0; pages.HasNext(); {
		page, err := pages.Next(ctx)
		if err != nil {
			return nil, err
		}
		count += max(len(page.Tags), 100)
		if count > maxTags { // Empty pages must not go on for ever either.
			return nil, fmt.Errorf("it has more than %d tags, which is the limit", maxTags)
		}
		for _, tag := range page.Tags {
			if version, err := catalog.ParseChartVersion(strings.ReplaceAll(tag, "_", "+")); err == nil {
				releases = append(releases, catalog.Release{Version: version, Reference: chart.Reference(tag)})
			}
		}
	}
	if len(releases) == 0 {
		return nil, errors.New("it has no tag that is a version, such as 1.2.3")
	}
	return releases, nil
}

// PulledChart is a chart, and where it came from.
type PulledChart struct {
	*bundle.Bundle
	// Reference names its version, and Image its content.
	Reference, Image string
}

// PullChart returns the chart that a new extension with this source would get.
func (c *Client) PullChart(ctx context.Context, source api.ChartSource) (pulled PulledChart, _ error) {
	chart, err := ParseChartName(source.Repository, source.Name)
	if err != nil {
		return pulled, err
	}
	query, err := catalog.ChartQueryFor(&source)
	if err != nil {
		return pulled, err
	}
	if source.Digest != "" && !chart.IsIndexed() {
		if pulled, err = c.pullRelease(ctx, chart.Image("", source.Digest)); err == nil {
			pulled.Reference = chart.Reference(pulled.Version)
		}
		return pulled, err
	}
	releases, err := c.Releases(ctx, chart, query.Range)
	if err != nil {
		return pulled, err
	}
	if at := slices.IndexFunc(releases, func(r catalog.Release) bool { return r.Digest == source.Digest }); at >= 0 &&
		source.Digest != "" {
		releases = releases[at : at+1]
	}
	route, err := query.Route(releases)
	if err != nil {
		return pulled, fmt.Errorf("%s: %w", chart, err)
	}
	pulled, err = c.pullRelease(ctx, strings.TrimSuffix(route[0].Reference+"@"+source.Digest, "@"))
	pulled.Reference = route[0].Reference
	return pulled, err
}

// pullRelease returns the chart that a reference names.
func (c *Client) pullRelease(ctx context.Context, reference string) (pulled PulledChart, err error) {
	pulled.Reference = reference
	if pulled.Image, err = c.Resolve(ctx, reference); err != nil {
		return pulled, err
	}
	fetched, err := c.Fetch(ctx, pulled.Image)
	if err != nil {
		return pulled, err
	}
	pulled.Bundle, err = bundle.Decode(fetched.Content)
	if err == nil && len(pulled.Chart) == 0 {
		err = fmt.Errorf("%s is not a Helm chart; name it as an image, without oci://", reference)
	}
	return pulled, err
}
