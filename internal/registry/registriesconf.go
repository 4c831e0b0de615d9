package registry

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/revisor-k8s/revisor/internal/registry/names"
	"github.com/revisor-k8s/revisor/internal/registry/textfile"
)

// ReadMirrors reads the file at path, then the *.conf files in the folder path.d, where a prefix that is repeated
// replaces the earlier one.
func ReadMirrors(path string) (Mirrors, error) {
	if path == "" {
		return Mirrors{}, nil
	}
	dropIns, err := filepath.Glob(filepath.Join(path+".d", "*.conf"))
	if err != nil {
		return Mirrors{}, err
	}
	var all Mirrors
	for _, file := range append([]string{path}, dropIns...) {
		data, err := textfile.Read(file)
		if err != nil {
			return Mirrors{}, fmt.Errorf("--registries-conf: %w", err)
		}
		parsed, err := parseMirrors(string(data))
		if err != nil {
			return Mirrors{}, fmt.Errorf("--registries-conf: %s: %w", file, err)
		}
		for _, registry := range parsed.Registries {
			all.Registries = slices.DeleteFunc(all.Registries,
				func(old MirroredRegistry) bool { return old.Prefix == registry.Prefix })
			registry.Origin = "--registries-conf"
			all.Registries = append(all.Registries, registry)
		}
	}
	return all, nil
}

// confFile has every key of containers-registries.conf(5). Those beside Mirrors are for other programs that share the
// file: Revisor completes no short names, and runs no helpers.
type confFile struct {
	Mirrors
	SearchRegistries  []string          `toml:"unqualified-search-registries"`
	ShortNameMode     string            `toml:"short-name-mode"`
	Aliases           map[string]string `toml:"aliases"`
	CredentialHelpers []string          `toml:"credential-helpers"`
	LayerStoreHelper  string            `toml:"additional-layer-store-auth-helper"`
}

// parseMirrors stands in for containers/image's loader, which passes over misspelt keys and takes only clean UTF-8.
func parseMirrors(text string) (Mirrors, error) {
	var parsed confFile
	meta, err := toml.Decode(text, &parsed)
	if syntax, ok := errors.AsType[toml.ParseError](err); ok { // Its message quotes the value, which may be a password.
		return Mirrors{}, fmt.Errorf("line %d, column %d: not valid TOML; "+
			"put text in quotes, close each quote and bracket, and give each key once",
			syntax.Position.Line, syntax.Position.Col)
	} else if err != nil {
		return Mirrors{}, err
	}
	// A misspelt mirror would send pulls to the origin without a word.
	if unknown := append(meta.Undecoded(), slices.DeleteFunc(meta.Keys(), isHonoured)...); len(unknown) > 0 {
		key := unknown[0]
		if key[0] == "registries" {
			return Mirrors{}, fmt.Errorf("[%s] is the version 1 format; use [[registry]] tables", key)
		}
		return Mirrors{}, fmt.Errorf("unknown key %s; correct or remove it. "+
			"A rule is a [[registry]] table, and its mirrors are [[registry.mirror]] tables", key)
	}
	for i := range parsed.Registries {
		if err := parsed.Registries[i].normalize(); err != nil {
			return Mirrors{}, fmt.Errorf("[[registry]] number %d: %w", i+1, err)
		}
	}
	return parsed.Mirrors, nil
}

// isHonoured is false of the keys that containers/image's types have, and Revisor would ignore.
func isHonoured(key toml.Key) bool {
	ignored := []string{"registry.namespace-proxy", "registry.mirror.namespace-proxy", "registry.pull-from-mirror"}
	return !slices.Contains(ignored, strings.ToLower(key.String()))
}

func (r *MirroredRegistry) normalize() error {
	r.Location = strings.TrimRight(r.Location, "/")
	r.Prefix = cmp.Or(strings.TrimRight(r.Prefix, "/"), r.Location)
	var places []string
	// A location that stands in for the prefix, or repeats it, may be a wildcard.
	if r.Location != r.Prefix && r.Location != "" || r.Location == r.Prefix && !names.IsWildcard(r.Prefix) {
		places = append(places, r.Location)
	}
	for i := range r.Mirrors {
		m := &r.Mirrors[i]
		m.Location = strings.TrimRight(m.Location, "/")
		places = append(places, m.Location)
		if !slices.Contains([]string{"", "all", DigestOnly, TagOnly}, m.PullFromMirror) {
			return fmt.Errorf(`pull-from-mirror is %q; use "all", "digest-only" or "tag-only"`, m.PullFromMirror)
		}
	}
	for _, place := range places {
		if !names.IsPrefix(place) {
			return fmt.Errorf(
				`location %q must be a host and an optional path, such as "mirror.example.com/operators"%s`,
				place, wildcardHint(place))
		}
	}
	// A prefix that no image can have would block and mirror nothing, without a word.
	if !names.IsPrefix(r.Prefix) && !names.IsWildcard(r.Prefix) {
		return fmt.Errorf(`prefix %q must be a host and an optional path, such as "registry.example.com/operators"%s`,
			r.Prefix, wildcardHint(r.Prefix))
	}
	return nil
}

func wildcardHint(text string) string {
	if !strings.Contains(text, "*") {
		return ""
	}
	return `; that covers all below it. The only wildcard is a prefix such as "*.example.com", with no port or path`
}
