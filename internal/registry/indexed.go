package registry

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/revisor-k8s/revisor/internal/budget"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/registry/index"
	"github.com/revisor-k8s/revisor/internal/registry/names"
	"github.com/revisor-k8s/revisor/internal/registry/signature"
)

// The functions here are Resolve, Verify and Fetch for a chart in an https:// repository.

const maxArchiveBytes = chart.MaxArchiveBytes

func isIndexed(reference string) bool { return strings.HasPrefix(reference, "https://") }

// indexed is a parsed https://host/path/name:version@digest, whose digest may be missing.
type indexed struct {
	// base is the folder that has the index.
	base                  *url.URL
	name, version, digest string
	// scope is the name by which logins and signature policies know the chart: host/path/name.
	scope name.Repository
}

func parseIndexed(reference string) (chart indexed, _ error) {
	rest, digest, _ := strings.Cut(reference, "@")
	folder, last := path.Split(rest)
	chart.name, chart.version, _ = strings.Cut(last, ":")
	base, err := url.Parse(folder)
	// Another spelling of the same place must not get past the scope of a signature policy.
	if err != nil || base.Scheme != "https" || !names.IsPrefix(base.Host) || strings.ContainsAny(rest, "?#") ||
		path.Join("/", base.Path, chart.name) != base.Path+chart.name || chart.version == "" {
		return chart, fmt.Errorf(`%w; write a chart's repository as oci://host/path or https://host/path, `+
			`with no login, no query and no ".."`, ErrInvalidReference)
	}
	registry, err := name.NewRegistry(strings.TrimSuffix(strings.ToLower(base.Host), ":443"))
	chart.base, chart.digest, chart.scope = base, digest, registry.Repo(strings.TrimPrefix(base.Path, "/"), chart.name)
	return chart, err
}

func (i indexed) String() string { return i.base.String() + i.name + ":" + i.version }

// Scope returns the repository of an image or of a chart's reference, as host/path, or "" if it is neither.
func Scope(reference string) string {
	if chart, err := parseIndexed(reference); err == nil {
		return chart.scope.Name()
	}
	if parsed, err := names.ParseImage(reference); err == nil {
		return parsed.Context().Name()
	}
	return ""
}

func (c *Client) indexedReleases(ctx context.Context, chart ChartName) (releases []catalog.Release, _ error) {
	parsed, err := parseIndexed(chart.Reference("0.0.0"))
	if err != nil {
		return nil, err
	}
	entries, err := c.readIndex(ctx, parsed)
	for _, entry := range entries {
		releases = append(releases, catalog.Release{
			Version: entry.Version, Reference: chart.Reference(entry.Version.String()), Digest: entry.Digest,
			Deprecated: entry.Deprecated,
		})
	}
	return catalog.SortReleases(releases), err
}

// entryOf returns what the index says of a version, with its URL in full.
func (c *Client) entryOf(ctx context.Context, chart indexed) (index.Entry, error) {
	wanted, err := catalog.ParseRange(chart.version)
	if err != nil {
		return index.Entry{}, fmt.Errorf("%w %q; %w", ErrInvalidReference, chart, err)
	}
	matches := func(entry index.Entry) bool { return wanted.Names(entry.Version) }
	entries := c.indexes.recent(chart)
	if !slices.ContainsFunc(entries, matches) {
		if entries, err = c.readIndex(ctx, chart); err != nil {
			return index.Entry{}, err
		}
	}
	// A version without a build stands for one with a build only if the index does not have it as it is.
	at := slices.IndexFunc(entries, func(entry index.Entry) bool { return entry.Version.String() == chart.version })
	if at < 0 {
		at = slices.IndexFunc(entries, matches)
	}
	if at < 0 {
		return index.Entry{}, fmt.Errorf("%sindex.yaml has no version %s of %s; ask for another", chart.base,
			chart.version, chart.name)
	}
	entry := entries[at]
	address, err := chart.base.Parse(entry.URL)
	if err != nil {
		return entry, fmt.Errorf("%s: the index gives no valid URL for it", chart)
	}
	entry.URL = address.String()
	return entry, nil
}

// registryImage returns the reference of an entry that is kept in a registry, or "".
func registryImage(entry index.Entry) string {
	image, inRegistry := strings.CutPrefix(entry.URL, "oci://")
	switch {
	case !inRegistry:
		return ""
	case !strings.Contains(path.Base(image), ":"):
		return ChartName(image).Reference(entry.Written)
	}
	return strings.ReplaceAll(image, "+", "_")
}

// InRegistry returns the image, by tag and by digest, to which an index sends its clients for a chart that is given by
// digest. Both are empty if the index has the archive itself.
func (c *Client) InRegistry(ctx context.Context, image string) (reference, pinned string, _ error) {
	chart, err := parseIndexed(image)
	if err != nil {
		return "", "", err
	}
	entry, err := c.entryOf(ctx, chart)
	if err != nil || registryImage(entry) == "" {
		return "", "", err
	}
	return registryImage(entry), Scope(registryImage(entry)) + "@" + chart.digest, nil
}

func (c *Client) resolveIndexed(ctx context.Context, reference string) (string, error) {
	chart, err := parseIndexed(reference)
	if err != nil || chart.digest != "" {
		return reference, err
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	entry, err := c.entryOf(ctx, chart)
	if err != nil {
		return "", err
	}
	digest := entry.Digest
	if image := registryImage(entry); image != "" {
		digest, err = c.digestInRegistry(ctx, image, entry.Digest)
	} else if digest == "" {
		var held budget.Download
		defer held.Release()
		_, digest, err = c.download(ctx, chart, entry, &held)
	}
	if err != nil {
		return "", err
	}
	return reference + "@" + digest, nil
}

// digestInRegistry returns the digest of an image's manifest. The one that an index lists may be that or the archive's.
func (c *Client) digestInRegistry(ctx context.Context, image, listed string) (string, error) {
	_, manifest, err := c.Find(ctx, image)
	if err != nil || listed == "" || listed == manifest.Digest.String() {
		return manifest.Digest.String(), err
	}
	parsed, err := v1.ParseManifest(bytes.NewReader(manifest.Raw))
	if err != nil || !slices.ContainsFunc(parsed.Layers, func(l v1.Descriptor) bool { return l.Digest.String() == listed }) {
		return "", fmt.Errorf("%s does not have the digest %s, which the index gives; have its publisher mend the index",
			image, listed)
	}
	return manifest.Digest.String(), nil
}

// admit holds a chart, given by digest, to the signature policy for its repository. If the index sends clients on to a
// registry, it returns the image there, which the caller must verify in turn.
func (c *Client) admit(ctx context.Context, chart indexed, rules Rules) (entry index.Entry, image string, _ error) {
	requirements := rules.requirementsFor(chart.scope.Digest(chart.digest))
	if err := signature.Rejected(requirements); err != nil {
		return entry, "", fmt.Errorf("%s: %w", chart, err)
	}
	entry, err := c.entryOf(ctx, chart)
	if err != nil {
		return entry, "", err
	}
	var verified bool
	image = registryImage(entry)
	if image != "" {
		parsed, err := parseReference(image)
		if err != nil {
			return entry, "", fmt.Errorf("%s: its URL in the index: %w", chart, err)
		}
		pinned := parsed.Context().Digest(chart.digest)
		image, verified = pinned.Name(), len(rules.requirementsFor(pinned)) > 0
	}
	if len(requirements) > 0 && !verified {
		return entry, "", fmt.Errorf("%s: %w: the signature policy asks for a signature, and an https:// repository has "+
			"none; install a signed copy from an oci:// repository, or exempt the scope %q in the policy",
			chart, signature.ErrRefused, strings.ToLower(path.Dir(chart.scope.Name())))
	}
	return entry, image, nil
}

// pinIndexed parses a reference, finds its digest if it has none, and reads the rules.
func (c *Client) pinIndexed(ctx context.Context, reference string) (chart indexed, rules Rules, err error) {
	if rules, err = c.rules(ctx); err != nil {
		return chart, rules, err
	}
	if reference, err = c.resolveIndexed(ctx, reference); err != nil {
		return chart, rules, err
	}
	chart, err = parseIndexed(reference)
	return chart, rules, err
}

func (c *Client) verifyIndexed(ctx context.Context, reference string) error {
	chart, rules, err := c.pinIndexed(ctx, reference)
	if err != nil || !slices.ContainsFunc(rules.Policies, signature.Policy.AsksAnything) {
		return err
	}
	_, image, err := c.admit(ctx, chart, rules)
	if err != nil || image == "" {
		return err
	}
	return c.Verify(ctx, image)
}

// pullIndexed returns a chart's archive, or else the image that has it.
func (c *Client) pullIndexed(ctx context.Context, reference string, held *budget.Download) (_ []byte, image string, _ error) {
	chart, rules, err := c.pinIndexed(ctx, reference)
	if err != nil {
		return nil, "", err
	}
	entry, image, err := c.admit(ctx, chart, rules)
	if err != nil || image != "" {
		return nil, image, err
	}
	archive, digest, err := c.download(ctx, chart, entry, held)
	switch {
	case err != nil:
		return nil, "", err
	case digest != cmp.Or(entry.Digest, digest):
		return nil, "", fmt.Errorf("%s: the archive has the digest %s, but the index gives %s; "+
			"it is damaged or altered, or its publisher must mend the index", chart, digest, entry.Digest)
	case digest != chart.digest:
		return nil, "", fmt.Errorf("%s has the digest %s, not %s: it has been published again with other content; "+
			"to accept that, set spec.source.chart.digest to the new digest", chart, digest, chart.digest)
	}
	return archive, "", nil
}

func (c *Client) download(
	ctx context.Context, chart indexed, entry index.Entry, held *budget.Download,
) (archive []byte, digest string, err error) {
	// A server that calls the archive's own compression an encoding would have it undone on the way.
	header := http.Header{"Accept-Encoding": {"identity"}}
	err = c.get(ctx, chart, entry.URL, header, func(response *http.Response) error {
		size := response.ContentLength
		if size < 0 {
			size = maxArchiveBytes
		}
		if size > maxArchiveBytes {
			return errArchiveSize
		}
		if err := held.Grow(ctx, size); err != nil {
			return err
		}
		archive, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxArchiveBytes))
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return errArchiveSize
		}
		return err
	})
	if err != nil {
		return nil, "", fmt.Errorf("pulling %s: %w", chart, err)
	}
	return archive, fmt.Sprintf("sha256:%x", sha256.Sum256(archive)), nil
}

var errArchiveSize = unusable("the chart's archive is larger than %d MiB, which is the limit", maxArchiveBytes>>20)
