package signature

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// SignedIdentity says under which name an image must have been signed.
type SignedIdentity struct {
	Type             string `json:"type"`
	DockerReference  string `json:"dockerReference"`
	DockerRepository string `json:"dockerRepository"`
	Prefix           string `json:"prefix"`
	SignedPrefix     string `json:"signedPrefix"`
}

func (s SignedIdentity) check() error {
	var want SignedIdentity
	var err error
	want.Type = s.Type
	switch s.Type {
	case "", "matchRepoDigestOrExact", "matchRepository":
	case "exactRepository":
		want.DockerRepository = s.DockerRepository
		if _, err = name.NewRepository(s.DockerRepository); err != nil {
			return errors.New(`exactRepository needs a "dockerRepository" such as "registry.example.com/widgets"`)
		}
	case "exactReference":
		want.DockerReference = s.DockerReference
		if _, err = name.ParseReference(s.DockerReference); err != nil {
			return errors.New(`exactReference needs a "dockerReference" such as "registry.example.com/widgets:1.0"`)
		}
	case "remapIdentity":
		want.Prefix, want.SignedPrefix = s.Prefix, s.SignedPrefix
		if s.Prefix == "" || s.SignedPrefix == "" {
			return errors.New(`remapIdentity needs "prefix" and "signedPrefix"`)
		}
	default:
		return fmt.Errorf("the type %q %w; use matchRepository, exactRepository, exactReference or remapIdentity",
			s.Type, errUnsupported)
	}
	if s != want {
		return fmt.Errorf("it has a field that the type %q does not use; remove it", s.Type)
	}
	return nil
}

// allows checks the name in a signature, which is "" in the format that has none.
// An image is always pulled by digest, so the default rule compares repositories.
func (s SignedIdentity) allows(image name.Digest, signed string) error {
	exact := s.Type == "exactRepository" || s.Type == "exactReference"
	if signed == "" && exact {
		return fmt.Errorf("it names no repository, which %s needs; sign with --new-bundle-format=false", s.Type)
	} else if signed == "" {
		return nil
	}
	parsed, err := name.ParseReference(signed)
	if err != nil {
		return fmt.Errorf("it is for %.200q, which is not an image's name", signed)
	}
	got, want := canonical(parsed.Context().Name()), canonical(image.Context().Name())
	switch s.Type {
	case "exactRepository":
		repository, _ := name.NewRepository(s.DockerRepository)
		want = canonical(repository.Name())
	case "exactReference":
		reference, _ := name.ParseReference(s.DockerReference)
		got, want = canonical(parsed.Name()), canonical(reference.Name())
	case "remapIdentity":
		if rest, found := strings.CutPrefix(want, canonical(s.Prefix)); found && (rest == "" || rest[0] == '/') {
			want = canonical(s.SignedPrefix) + rest
		}
	}
	if got != want {
		return fmt.Errorf("it is for %s, not %s; pull by the original name through a mirror, or set signedIdentity", got, want)
	}
	return nil
}
