// Package names validates the names that become part of a URL or of a file's path.
//
// The registry library checks only a name's characters, so it takes "sandbox/../operators". A registry or a proxy that
// tidies paths would then serve another image than the one that the signature policy and the mirror rules have judged.
package names

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"go.podman.io/image/v5/docker/reference"
)

var (
	// validHost also refuses the other spellings of one address: a final dot, and a port that is empty or begins with 0.
	validHost = regexp.MustCompile(`^([\w-]+(\.[\w-]+)*|\[[0-9a-fA-F:.]+\])(:[1-9]\d*)?$`)
	validName = regexp.MustCompile("^(?:" + reference.NameRegexp.String() + ")$")
	validTag  = regexp.MustCompile("^(?:" + reference.TagRegexp.String() + ")$")
)

// ParseImage reads an image reference, and holds it to the grammar of the OCI distribution specification.
// Its error says what is wrong, and does not repeat the reference.
func ParseImage(image string, options ...name.Option) (name.Reference, error) {
	parsed, err := name.ParseReference(image, options...)
	if err != nil || strings.Contains(image, "://") {
		return nil, errors.New(
			"write registry/repository:tag or registry/repository@sha256:digest, in lower case and without a scheme")
	}
	switch repository := parsed.Context(); {
	case !validHost.MatchString(repository.RegistryStr()):
		return nil, errors.New("write its registry as a host with an optional port, such as registry.example.com:5000")
	case !validName.MatchString("host/" + repository.RepositoryStr()):
		return nil, errors.New(
			`each part of its path must begin and end with a letter or a digit, with no ".." and no "//"`)
	}
	if err := CheckIdentifier(parsed.Identifier()); err != nil {
		return nil, err
	}
	return parsed, nil
}

// IsPrefix reports whether an image's name can begin with text: a host, a host and a path, or a whole name.
func IsPrefix(text string) bool {
	host, path, hasPath := strings.Cut(text, "/")
	return validHost.MatchString(host) && (!hasPath || reference.ReferenceRegexp.MatchString("host/"+path))
}

// IsWildcard reports whether text has the form *.example.com, with no port and no path.
func IsWildcard(text string) bool {
	domain, found := strings.CutPrefix(text, "*.")
	return found && validHost.MatchString(domain) && !strings.Contains(domain, ":")
}

// CheckIdentifier refuses what is neither a tag nor a digest.
func CheckIdentifier(tagOrDigest string) error {
	if _, err := v1.NewHash(tagOrDigest); err != nil && !validTag.MatchString(tagOrDigest) {
		return fmt.Errorf(`%.140q is neither a digest nor a tag, which begins with a letter, a digit or "_"`,
			tagOrDigest)
	}
	return nil
}

// CheckFolder refuses a name that is not that of one plain folder. A dot would hide it, or make it a layer's whiteout.
func CheckFolder(folder string) error {
	if !fs.ValidPath(folder) || strings.HasPrefix(folder, ".") || strings.ContainsAny(folder, "/\\\x00") {
		return fmt.Errorf("%.140q cannot name a folder, since it is empty, begins with a dot or has a slash", folder)
	}
	return nil
}
