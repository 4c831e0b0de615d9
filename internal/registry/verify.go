package registry

import (
	"bytes"
	"context"
	"io"
	"iter"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/revisor-k8s/revisor/internal/registry/signature"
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

// Blobs has the layers of the manifests in one place.
type Blobs interface {
	Blob(context.Context, v1.Descriptor) (io.ReadCloser, error)
}

// VerifyCopy is Verify for a digest reference whose attachments are at hand. It makes no request to a registry.
func (c *Client) VerifyCopy(ctx context.Context, ref string, attachments []Attachment, blobs Blobs) error {
	parsed, rules, err := withRules(ctx, "verifying", ref, c.rules)
	if err != nil {
		return err
	}
	pinned := parsed.Context().Digest(parsed.Identifier())
	_, err = signature.Verify(pinned, rules.requirementsFor(pinned), signaturesAmong(ctx, attachments, blobs))
	return explain("verifying", parsed, err)
}

func signaturesAmong(ctx context.Context, attachments []Attachment, blobs Blobs) iter.Seq2[signature.Signature, error] {
	return func(yield func(signature.Signature, error) bool) {
		for _, attachment := range attachments {
			manifest, err := v1.ParseManifest(bytes.NewReader(attachment.Raw))
			if err != nil {
				continue // Anything can be attached.
			}
			for _, layer := range manifest.Layers {
				signs := isSignature(layer, signature.BundleMediaType) || isSignature(layer, signature.LegacyMediaType)
				if signs && !yield(readSignature(ctx, blobs, layer)) {
					return
				}
			}
		}
	}
}

// OpenCopy returns an entry of an index that is at hand, as the image of that name. It verifies nothing.
func OpenCopy(ref string, index v1.ImageIndex, entry v1.Descriptor) (*Image, error) {
	parsed, err := parseReference(ref)
	if err != nil {
		return nil, err
	}
	copied := &Image{Pinned: parsed.Context().Digest(entry.Digest.String()).Name(), ref: parsed}
	if !entry.MediaType.IsIndex() {
		copied.image, err = index.Image(entry.Digest)
	} else if index, err = index.ImageIndex(entry.Digest); err == nil {
		copied.image, err = imageUnder(index)
	}
	return copied, err
}
