package registry

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// An Attachment is a signature, an attestation or the like.
type Attachment struct {
	Manifest
	// Tag is cosign's tag for it. A referrer has none.
	Tag string
}

// Attachments returns all that is attached to a manifest, in either of cosign's ways.
func Attachments(ctx context.Context, from Store, subject v1.Hash) ([]Attachment, error) {
	var attachments []Attachment
	for _, suffix := range []string{".sig", ".att", ".sbom"} {
		tag := fallbackTag(subject) + suffix
		manifest, found, err := from.Lookup(ctx, tag)
		if err != nil {
			return nil, err
		} else if found {
			attachments = append(attachments, Attachment{manifest, tag})
		}
	}
	listed, err := from.Referrers(ctx, subject)
	if err != nil {
		return nil, err
	}
	for _, descriptor := range listed {
		manifest, parsed, err := referrer(ctx, from, descriptor, subject)
		if err != nil {
			return nil, err
		} else if parsed != nil {
			attachments = append(attachments, Attachment{Manifest: manifest})
		}
	}
	return attachments, nil
}

// Attach stores an attachment whose parts are there already. One of cosign's tags holds all the signatures of an
// image, so those that were added here, such as the mirror's owner's, are kept.
func (r *Repository) Attach(ctx context.Context, _ v1.Hash, attachment Attachment) error {
	if attachment.Tag == "" {
		return r.PutManifest(ctx, attachment.Manifest, attachment.Digest.String())
	}
	old, _, err := r.Lookup(ctx, attachment.Tag)
	if err != nil {
		return err
	}
	var here, merged v1.Manifest
	if json.Unmarshal(old.Raw, &here) == nil && json.Unmarshal(attachment.Raw, &merged) == nil {
		own := slices.DeleteFunc(here.Layers, func(layer v1.Descriptor) bool {
			return slices.ContainsFunc(merged.Layers,
				func(other v1.Descriptor) bool { return reflect.DeepEqual(layer, other) })
		})
		merged.Layers = append(merged.Layers, own...)
		if len(own) > 0 {
			if attachment.Raw, err = json.Marshal(merged); err != nil {
				return err
			}
		}
	}
	return r.PutManifest(ctx, attachment.Manifest, attachment.Tag)
}

func fallbackTag(subject v1.Hash) string { return subject.Algorithm + "-" + subject.Hex }

// referrer fetches and parses a listed manifest. parsed is nil unless it is there and has that subject.
func referrer(
	ctx context.Context, from Store, listed v1.Descriptor, subject v1.Hash,
) (manifest Manifest, parsed *v1.Manifest, err error) {
	manifest, err = from.Manifest(ctx, listed)
	if err != nil && !isGone(ctx, from, err) {
		return manifest, nil, err
	}
	if json.Unmarshal(manifest.Raw, &parsed) != nil || parsed == nil || parsed.Subject == nil ||
		parsed.Subject.Digest != subject {
		return manifest, nil, nil
	}
	return manifest, parsed, nil
}

// isGone reports whether the failure to fetch a manifest means that it has been deleted. A 403 does, if the registry
// gives the same answer for a manifest that it cannot have.
func isGone(ctx context.Context, from Store, err error) bool {
	if !answered(err, http.StatusForbidden) {
		return answered(err, http.StatusNotFound)
	}
	_, err = from.Manifest(ctx, v1.Descriptor{Digest: v1.Hash{Algorithm: "sha256", Hex: strings.Repeat("0", 64)}})
	return answered(err, http.StatusForbidden)
}
