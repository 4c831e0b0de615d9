package registry

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/google/go-containerregistry/pkg/name"
)

// mirrors is a containers-registries.conf file, version 2: where images are really pulled from.
type mirrors struct {
	Registries []mirroredRegistry `toml:"registry"`
}

type mirroredRegistry struct {
	Prefix     string   `toml:"prefix"`
	Location   string   `toml:"location"`
	Insecure   bool     `toml:"insecure"`
	Blocked    bool     `toml:"blocked"`
	DigestOnly bool     `toml:"mirror-by-digest-only"`
	Mirrors    []mirror `toml:"mirror"`
}

type mirror struct {
	Location string `toml:"location"`
	Insecure bool   `toml:"insecure"`
	PullFrom string `toml:"pull-from-mirror"`
}

// CheckRegistriesConf reports what is wrong with the file, so that a program can refuse to start with it.
func CheckRegistriesConf(path string) error {
	_, err := readMirrors(path)
	return err
}

// readMirrors reads the file at path, then the *.conf files in the folder path.d, where a prefix that is repeated replaces the earlier one.
func readMirrors(path string) (mirrors, error) {
	if path == "" {
		return mirrors{}, nil
	}
	dropIns, err := filepath.Glob(filepath.Join(path+".d", "*.conf"))
	if err != nil {
		return mirrors{}, err
	}
	var all mirrors
	for _, file := range append([]string{path}, dropIns...) {
		data, err := os.ReadFile(file) //nolint:gosec // The administrator names the file.
		if err != nil {
			return mirrors{}, fmt.Errorf("--registries-conf: %w", err)
		}
		parsed, err := parseMirrors(string(data))
		if err != nil {
			return mirrors{}, fmt.Errorf("--registries-conf: %s: %w", file, err)
		}
		for _, registry := range parsed.Registries {
			all.Registries = slices.DeleteFunc(all.Registries, func(old mirroredRegistry) bool { return old.Prefix == registry.Prefix })
			all.Registries = append(all.Registries, registry)
		}
	}
	return all, nil
}

func parseMirrors(text string) (mirrors, error) {
	var parsed mirrors
	meta, err := toml.Decode(text, &parsed)
	if err != nil {
		return mirrors{}, err
	}
	// A misspelt mirror would send pulls to the origin without a word.
	for _, key := range meta.Undecoded() {
		switch key[0] {
		case "registry":
			return mirrors{}, fmt.Errorf("unknown key %s", key)
		case "registries":
			return mirrors{}, fmt.Errorf("[%s] is the version 1 format; use [[registry]] tables", key)
		}
	}
	for i := range parsed.Registries {
		if err := parsed.Registries[i].normalize(); err != nil {
			return mirrors{}, fmt.Errorf("[[registry]] number %d: %w", i+1, err)
		}
	}
	return parsed, nil
}

func (r *mirroredRegistry) normalize() error {
	r.Location = strings.TrimRight(r.Location, "/")
	r.Prefix = cmp.Or(strings.TrimRight(r.Prefix, "/"), r.Location)
	places := []string{r.Prefix}
	if r.Location != "" {
		places = append(places, r.Location)
	}
	for i := range r.Mirrors {
		m := &r.Mirrors[i]
		m.Location = strings.TrimRight(m.Location, "/")
		places = append(places, m.Location)
		if !slices.Contains([]string{"", "all", "digest-only", "tag-only"}, m.PullFrom) {
			return fmt.Errorf(`pull-from-mirror is %q; use "all", "digest-only" or "tag-only"`, m.PullFrom)
		}
	}
	for _, place := range places {
		if place == "" || strings.Contains(place, "://") {
			return fmt.Errorf(`location %q must be a host and an optional path, such as "mirror.example.com/operators"`, place)
		}
	}
	return nil
}

// locations returns the places to try for an image, in order: its mirrors, then its origin unless that is blocked.
func (m mirrors) locations(ref name.Reference) ([]location, error) {
	text := canonicalName(ref.Name())
	registry, matched := m.registryFor(text)
	if registry == nil {
		return []location{{ref: ref}}, nil
	}
	_, byDigest := ref.(name.Digest)
	places := slices.DeleteFunc(slices.Clone(registry.Mirrors), func(m mirror) bool {
		if byDigest {
			return m.PullFrom == "tag-only"
		}
		return registry.DigestOnly || m.PullFrom == "digest-only"
	})
	if !registry.Blocked {
		places = append(places, mirror{Location: cmp.Or(registry.Location, text[:matched]), Insecure: registry.Insecure})
	}
	if len(places) == 0 {
		return nil, fmt.Errorf("--registries-conf blocks %s, and has no mirror for this image", registry.Prefix)
	}
	locations := make([]location, len(places))
	for i, place := range places {
		at, err := parseReference(place.Location + text[matched:])
		if err == nil && place.Insecure {
			at, err = name.ParseReference(at.Name(), name.Insecure)
		}
		if err != nil {
			return nil, fmt.Errorf("--registries-conf: location %q does not give a valid image name for %s", place.Location, text)
		}
		locations[i] = location{ref: at, plainHTTP: place.Insecure}
	}
	return locations, nil
}

// registryFor returns the entry with the longest prefix that matches, and how much of the image's name it stands for.
func (m mirrors) registryFor(image string) (best *mirroredRegistry, matched int) {
	for i := range m.Registries {
		registry := &m.Registries[i]
		if length := matchPrefix(registry.Prefix, image); length > 0 && (best == nil || len(registry.Prefix) > len(best.Prefix)) {
			best, matched = registry, length
		}
	}
	return best, matched
}

// matchPrefix returns how much of an image's name a prefix covers, or 0. A prefix is
// "*.domain", or the start of a name up to the end of its host, a path element, or the whole.
func matchPrefix(prefix, image string) int {
	host, _, _ := strings.Cut(image, "/")
	if domain, wildcard := strings.CutPrefix(prefix, "*"); wildcard {
		if strings.HasSuffix(host, domain) {
			return len(host)
		}
		return 0
	}
	rest, found := strings.CutPrefix(image, prefix)
	if !found || len(prefix) < len(host) || rest != "" && !strings.ContainsAny(rest[:1], "/:@") {
		return 0
	}
	return len(prefix)
}

// canonicalName spells Docker Hub as registries.conf does.
func canonicalName(image string) string {
	if host, _, _ := strings.Cut(image, "/"); host == name.DefaultRegistry {
		return "docker.io" + image[len(host):]
	}
	return image
}
