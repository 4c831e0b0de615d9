package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/revisor-k8s/revisor/internal/registry/signature"
)

// Whoever can push to a repository can attach any amount to an image. These bound what one verification reads.
const (
	maxSignatures     = 100 // of each format
	maxSignatureBytes = 1 << 20
)

// Verify holds an image to the signature policy in force, and reads none of its layers.
// A digest reference costs no request unless the policy asks for a signature.
func (c *Client) Verify(ctx context.Context, ref string) error {
	parsed, rules, err := withRules(ctx, "verifying", ref, c.rules)
	if err != nil {
		return err
	}
	if pinned, known := parsed.(name.Digest); known && len(rules.requirementsFor(pinned)) == 0 {
		return nil
	}
	_, err = c.verified(ctx, "verifying", parsed, rules)
	return err
}

// VerifyCopy is Verify for an image that is at hand under that digest. It makes no request to a registry.
func (c *Client) VerifyCopy(ctx context.Context, ref string, from Store, digest v1.Hash) error {
	parsed, rules, err := withRules(ctx, "verifying", ref, c.rules)
	if err != nil {
		return err
	}
	pinned := parsed.Context().Digest(digest.String())
	_, err = signature.Verify(pinned, rules.requirementsFor(pinned), signatures(ctx, from, digest))
	return explain("verifying", pinned, err)
}

// signatures fetches an image's signatures one by one, as they are drawn.
func signatures(ctx context.Context, from Store, subject v1.Hash) iter.Seq2[signature.Signature, error] {
	formats := []iter.Seq2[v1.Descriptor, error]{bundleLayers(ctx, from, subject), legacyLayers(ctx, from, subject)}
	return func(yield func(signature.Signature, error) bool) {
		for _, layers := range formats {
			for layer, err := range layers {
				var found signature.Signature
				if err == nil {
					found, err = readSignature(ctx, from, layer)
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

func bundleLayers(ctx context.Context, from Store, subject v1.Hash) iter.Seq2[v1.Descriptor, error] {
	return func(yield func(v1.Descriptor, error) bool) {
		listed, err := from.Referrers(ctx, subject)
		if err != nil {
			yield(v1.Descriptor{}, err)
			return
		}
		// The annotation is not signed. It only says what to try first.
		claims := func(d v1.Descriptor) bool {
			return d.Annotations["dev.sigstore.bundle.predicateType"] == signature.SignPredicate
		}
		first := slices.DeleteFunc(slices.Clone(listed), func(d v1.Descriptor) bool { return !claims(d) })
		listed = append(first, slices.DeleteFunc(listed, claims)...)
		for _, descriptor := range listed[:min(len(listed), maxSignatures)] {
			if descriptor.Size > maxSignatureBytes {
				continue
			}
			_, parsed, err := referrer(ctx, from, descriptor, subject)
			if err != nil {
				yield(v1.Descriptor{}, err)
				return
			}
			signs := parsed != nil && len(parsed.Layers) == 1 && isSignature(parsed.Layers[0], signature.BundleMediaType)
			if signs && !yield(parsed.Layers[0], nil) {
				return
			}
		}
	}
}

func legacyLayers(ctx context.Context, from Store, subject v1.Hash) iter.Seq2[v1.Descriptor, error] {
	return func(yield func(v1.Descriptor, error) bool) {
		manifest, found, err := from.Lookup(ctx, fallbackTag(subject)+".sig")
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

func readSignature(ctx context.Context, from Store, layer v1.Descriptor) (signature.Signature, error) {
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
