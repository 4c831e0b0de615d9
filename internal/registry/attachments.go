package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"reflect"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/revisor-k8s/revisor/internal/registry/signature"
)

// Whoever can push to a repository can attach any amount to an image. These bound what one verification reads.
const (
	maxSignatures     = 100 // of each format
	maxSignatureBytes = 1 << 20
)

// An Attachment is a signature, an attestation or the like.
type Attachment struct {
	Manifest
	// Tag is cosign's tag for it. A referrer has none.
	Tag string
}

// Attachments returns all that is attached to a manifest, in either of cosign's ways.
func (r *Repository) Attachments(ctx context.Context, subject v1.Hash) ([]Attachment, error) {
	var attachments []Attachment
	for _, suffix := range []string{".sig", ".att", ".sbom"} {
		tag := fallbackTag(subject) + suffix
		manifest, found, err := r.Lookup(ctx, tag)
		if err != nil {
			return nil, err
		} else if found {
			attachments = append(attachments, Attachment{manifest, tag})
		}
	}
	listed, err := r.referrers(ctx, subject)
	if err != nil {
		return nil, r.explain("listing the signatures of", subject.String(), err)
	}
	for _, descriptor := range listed {
		manifest, _, err := r.Lookup(ctx, descriptor.Digest.String())
		if err != nil {
			return nil, err
		} else if _, refers := referrer(manifest, subject); refers {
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
			return slices.ContainsFunc(merged.Layers, func(other v1.Descriptor) bool { return reflect.DeepEqual(layer, other) })
		})
		if merged.Layers = append(merged.Layers, own...); len(own) > 0 {
			if attachment.Raw, err = json.Marshal(merged); err != nil {
				return err
			}
		}
	}
	return r.PutManifest(ctx, attachment.Manifest, attachment.Tag)
}

func fallbackTag(subject v1.Hash) string { return subject.Algorithm + "-" + subject.Hex }

// referrers lists what may refer to a manifest. On oc-mirror's mirrors the fallback tag is the image itself, so each must be checked.
func (r *Repository) referrers(ctx context.Context, subject v1.Hash) ([]v1.Descriptor, error) {
	var raw []byte
	index, err := remote.Referrers(r.name.Digest(subject.String()), r.options...)
	switch {
	case err == nil:
		raw, err = index.RawManifest()
	case answered(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusNotImplemented):
		// The manifest itself was served, so this is a registry's or its proxy's way of having no such API.
		var manifest Manifest
		manifest, _, err = r.Lookup(ctx, fallbackTag(subject))
		raw = manifest.Raw
	}
	if err != nil || raw == nil {
		return nil, err
	}
	var list v1.IndexManifest
	err = json.Unmarshal(raw, &list)
	return list.Manifests, err
}

func referrer(manifest Manifest, subject v1.Hash) (*v1.Manifest, bool) {
	parsed, err := v1.ParseManifest(bytes.NewReader(manifest.Raw))
	return parsed, err == nil && parsed.Subject != nil && parsed.Subject.Digest == subject
}

// signatures fetches an image's signatures one by one, as they are drawn.
func (r *Repository) signatures(ctx context.Context, subject v1.Hash) iter.Seq2[signature.Signature, error] {
	return func(yield func(signature.Signature, error) bool) {
		for _, format := range []func(context.Context, v1.Hash) iter.Seq2[v1.Descriptor, error]{r.bundleLayers, r.legacyLayers} {
			for layer, err := range format(ctx, subject) {
				var found signature.Signature
				if err == nil {
					found, err = readSignature(ctx, r, layer)
				}
				// After a failure, the rest of the format would most likely take as long to fail.
				if more := yield(found, err); !more {
					return
				} else if err != nil && !answered(err, http.StatusNotFound) {
					break
				}
			}
		}
	}
}

func (r *Repository) bundleLayers(ctx context.Context, subject v1.Hash) iter.Seq2[v1.Descriptor, error] {
	return func(yield func(v1.Descriptor, error) bool) {
		listed, err := r.referrers(ctx, subject)
		if err != nil {
			yield(v1.Descriptor{}, err)
			return
		}
		// The annotation is not signed. It only says what to try first.
		claims := func(d v1.Descriptor) bool {
			return d.Annotations["dev.sigstore.bundle.predicateType"] == signature.SignPredicate
		}
		listed = slices.Concat(slices.DeleteFunc(slices.Clone(listed), func(d v1.Descriptor) bool { return !claims(d) }), slices.DeleteFunc(listed, claims))
		for _, descriptor := range listed[:min(len(listed), maxSignatures)] {
			if descriptor.Size > maxSignatureBytes {
				continue
			}
			manifest, _, err := r.Lookup(ctx, descriptor.Digest.String())
			if err != nil {
				yield(v1.Descriptor{}, err)
				return
			}
			parsed, refers := referrer(manifest, subject)
			if refers && len(parsed.Layers) == 1 && isSignature(parsed.Layers[0], signature.BundleMediaType) && !yield(parsed.Layers[0], nil) {
				return
			}
		}
	}
}

func (r *Repository) legacyLayers(ctx context.Context, subject v1.Hash) iter.Seq2[v1.Descriptor, error] {
	return func(yield func(v1.Descriptor, error) bool) {
		manifest, found, err := r.Lookup(ctx, fallbackTag(subject)+".sig")
		var parsed v1.Manifest
		if found {
			err = json.Unmarshal(manifest.Raw, &parsed)
		}
		if err != nil {
			yield(v1.Descriptor{}, err)
			return
		}
		// cosign appends, so the newest come last.
		for _, layer := range slices.Backward(parsed.Layers[max(0, len(parsed.Layers)-maxSignatures):]) {
			if isSignature(layer, signature.LegacyMediaType) && !yield(layer, nil) {
				return
			}
		}
	}
}

func isSignature(layer v1.Descriptor, mediaType string) bool {
	return strings.HasPrefix(string(layer.MediaType), mediaType) && layer.Size <= maxSignatureBytes
}

func readSignature(ctx context.Context, from Blobs, layer v1.Descriptor) (signature.Signature, error) {
	blob, err := from.Blob(ctx, layer)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	content, err := io.ReadAll(io.LimitReader(blob, maxSignatureBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(content) > maxSignatureBytes:
		return nil, fmt.Errorf("signature %s is larger than its manifest says", layer.Digest)
	case layer.MediaType == signature.LegacyMediaType:
		return signature.Legacy{Payload: content, Annotations: layer.Annotations}, nil
	}
	return signature.Bundle(content), nil
}
