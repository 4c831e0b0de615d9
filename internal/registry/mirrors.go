package registry

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"go.podman.io/image/v5/docker/reference"
	"go.podman.io/image/v5/pkg/sysregistriesv2"

	"github.com/revisor-k8s/revisor/internal/registry/names"
)

// Mirrors say where images are really pulled from. They have the shape of a containers-registries.conf, version 2.
type Mirrors struct {
	Registries []MirroredRegistry `toml:"registry"`
	// Insecure lists more prefixes that may speak plain HTTP. Unlike a rule, one does not hide a wider rule.
	Insecure []string `toml:"-"`
}

// MirroredRegistry is the rule for the images under one prefix.
type MirroredRegistry struct {
	sysregistriesv2.Registry
	// Origin names the file or object that holds the rule.
	Origin string `toml:"-"`
}

// Mirror is a place that has a copy.
type Mirror = sysregistriesv2.Endpoint

// The values of Mirror.PullFromMirror that narrow it.
const (
	DigestOnly = sysregistriesv2.MirrorByDigestOnly
	TagOnly    = sysregistriesv2.MirrorByTagOnly
)

// Before joins two sets of rules. For a prefix that both have, m's mirrors are tried first, and either may block it.
func (m Mirrors) Before(others Mirrors) Mirrors {
	joined := slices.Clone(m.Registries)
	for _, other := range others.Registries {
		at := slices.IndexFunc(joined, func(r MirroredRegistry) bool { return r.Prefix == other.Prefix })
		if at < 0 {
			joined = append(joined, other)
			continue
		}
		own := &joined[at]
		own.Mirrors = slices.Concat(own.narrowedMirrors(), other.narrowedMirrors())
		own.MirrorByDigestOnly = false
		if other.Blocked {
			own.Blocked, own.Origin = true, other.Origin
		}
	}
	return Mirrors{Registries: joined, Insecure: slices.Concat(m.Insecure, others.Insecure)}
}

// narrowedMirrors states the rule's mirror-by-digest-only on each of its mirrors.
func (r MirroredRegistry) narrowedMirrors() []Mirror {
	var mirrors []Mirror
	for _, mirror := range r.Mirrors {
		if r.MirrorByDigestOnly && mirror.PullFromMirror == TagOnly {
			continue
		} else if r.MirrorByDigestOnly {
			mirror.PullFromMirror = DigestOnly
		}
		mirrors = append(mirrors, mirror)
	}
	return mirrors
}

// location is a place where an image may be.
type location struct {
	ref name.Reference
	// plainHTTP is the administrator's leave to do without TLS.
	plainHTTP bool
	// forTags marks a tag-only mirror, given a digest.
	forTags bool
}

// locations lists an image's mirrors and then its origin, less those that are blocked.
func (m Mirrors) locations(ref name.Reference) ([]location, error) {
	image := CanonicalName(ref.Name())
	rule := m.registryFor(image)
	if rule == nil {
		at, err := m.locationOf(image, false)
		return []location{at}, err
	}
	_, byDigest := ref.(name.Digest)
	endpoints := rule.narrowedMirrors()
	if !rule.Blocked {
		endpoints = append(endpoints, Mirror{Location: rule.Location, Insecure: rule.Insecure})
	}
	var first, last []location
	blocker := rule
	for _, endpoint := range endpoints {
		if !byDigest && endpoint.PullFromMirror == DigestOnly {
			continue
		}
		var at location
		there, err := moved(image, rule.Prefix, endpoint.Location)
		if err == nil {
			at, err = m.locationOf(there, endpoint.Insecure)
		}
		if err != nil {
			return nil, fmt.Errorf("%s gives it no valid name at %q (%w); correct that location, or add a rule for its host and port", rule.Origin, endpoint.Location, err)
		}
		at.forTags = byDigest && endpoint.PullFromMirror == TagOnly
		switch own := m.registryFor(there); {
		case own != nil && own.Blocked:
			blocker = own
		case at.forTags:
			// A tag is resolved and then pulled by its digest, which may be nowhere but on the mirror that resolved it.
			last = append(last, at)
		default:
			first = append(first, at)
		}
	}
	var locations []location
	for _, at := range append(first, last...) {
		if !slices.ContainsFunc(locations, func(l location) bool { return l.ref.Name() == at.ref.Name() }) {
			locations = append(locations, at)
		}
	}
	if len(locations) == 0 {
		return nil, fmt.Errorf("%s blocks %s, and has no mirror for this image", blocker.Origin, blocker.Prefix)
	}
	return locations, nil
}

// locationOf allows plain HTTP if the endpoint is insecure, or if the rules say so of the image's new name.
func (m Mirrors) locationOf(image string, insecure bool) (location, error) {
	rule := m.registryFor(image)
	insecure = insecure || rule != nil && rule.Insecure && cmp.Or(rule.Location, rule.Prefix) == rule.Prefix ||
		slices.ContainsFunc(m.Insecure, func(scope string) bool { return covers(scope, image) })
	var options []name.Option
	if insecure {
		options = append(options, name.Insecure)
	}
	ref, err := parseReference(image, options...)
	return location{ref: ref, plainHTTP: insecure}, err
}

// moved has containers/image put a location, if there is one, in place of a prefix. It fails if the prefix does not
// cover the image.
func moved(image, prefix, location string) (string, error) {
	named, err := reference.ParseNamed(image)
	if err != nil {
		return "", err
	}
	if wildcard := strings.HasPrefix(prefix, "*."); wildcard && location == prefix {
		location = ""
	} else if !wildcard && location == "" {
		location = prefix
	}
	rule := sysregistriesv2.Registry{Prefix: prefix, Endpoint: Mirror{Location: location}}
	sources, err := rule.PullSourcesFromReference(named)
	if err != nil {
		return "", err
	}
	return sources[0].Reference.String(), nil
}

// covers leaves out one match of containers/image's: a plain host does not stand for its other ports, which are other
// registries.
func covers(prefix, image string) bool {
	if !strings.HasPrefix(prefix, "*.") && (!strings.HasPrefix(image, prefix) || len(prefix) < strings.Index(image, "/")) {
		return false
	}
	_, err := moved(image, prefix, "")
	return err == nil
}

// registryFor returns the entry with the longest prefix that covers an image, or nil.
func (m Mirrors) registryFor(image string) (best *MirroredRegistry) {
	for i := range m.Registries {
		if rule := &m.Registries[i]; (best == nil || len(rule.Prefix) > len(best.Prefix)) && covers(rule.Prefix, image) {
			best = rule
		}
	}
	return best
}

// Rewrite returns an image's name on its first mirror, as a node with these rules would try it.
// Text that has no mirror, or is no image's name, stays as it is.
func (m Mirrors) Rewrite(image string) string {
	ref, err := names.ParseImage(image)
	if err != nil {
		return image
	}
	locations, err := m.locations(ref)
	if err != nil || locations[0].forTags || locations[0].ref.Name() == ref.Name() {
		return image
	}
	return CanonicalName(locations[0].ref.Name())
}

// Hash differs between rules that might Rewrite differently.
func (m Mirrors) Hash() string {
	var rules []string
	for _, rule := range m.Registries {
		line := fmt.Sprintln(rule.Prefix, cmp.Or(rule.Location, rule.Prefix), rule.Blocked)
		for _, mirror := range rule.narrowedMirrors() {
			line += fmt.Sprintln(mirror.Location, mirror.PullFromMirror)
		}
		rules = append(rules, line)
	}
	slices.Sort(rules)
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(rules, "\n"))))
}

// CanonicalName spells Docker Hub as registries.conf does.
func CanonicalName(image string) string {
	if host, _, _ := strings.Cut(image, "/"); host == name.DefaultRegistry {
		return "docker.io" + image[len(host):]
	}
	return image
}
