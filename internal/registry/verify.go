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
	if isIndexed(ref) {
		return c.verifyIndexed(ctx, ref)
	}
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

// VerifyCopy is Verify for an entry of an index that is at hand. It makes no request to a registry.
func (c *Client) VerifyCopy(ctx context.Context, ref string, from Store, index v1.ImageIndex, entry v1.Descriptor) error {
	parsed, rules, err := withRules(ctx, "verifying", ref, c.rules)
	if err != nil {
		return err
	}
	pinned := parsed.Context().Digest(entry.Digest.String())
	open := func() (v1.Image, error) { return imageAt(index, entry, 0) }
	_, err = signature.Verify(pinned, rules.requirementsFor(pinned), signaturesFor(ctx, from, entry, open))
	return explain("verifying", pinned, err)
}

// signaturesFor draws the signatures that vouch for what is read of a manifest: its own and, if it is an index, then
// those of the platform that open picks. Nodes check only the latter.
func signaturesFor(
	ctx context.Context, from Store, manifest v1.Descriptor, open func() (v1.Image, error),
) iter.Seq2[signature.Signature, error] {
	return func(yield func(signature.Signature, error) bool) {
		for found, err := range signatures(ctx, from, manifest.Digest) {
			if !yield(found, err) {
				return
			}
		}
		if !manifest.MediaType.IsIndex() {
			return
		}
		var platform v1.Hash
		image, err := open()
		if err == nil {
			platform, err = image.Digest()
		}
		if err != nil {
			yield(nil, err)
			return
		}
		for found, err := range signatures(ctx, from, platform) {
			if !yield(signature.OfPlatform{Signature: found, Digest: platform.String()}, err) {
				return
			}
		}
	}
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
				} else if err != nil && !answered(err, http.StatusNotFound, http.StatusForbidden) {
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
		listed = slices.Concat(first, slices.DeleteFunc(listed, claims))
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
