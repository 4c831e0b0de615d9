package registry

import (
	"context"

	"github.com/google/go-containerregistry/pkg/name"
)

// Verify holds an image to the signature policy in force, and reads none of its layers.
// A digest reference costs no request unless the policy asks for a signature.
func (c *Client) Verify(ctx context.Context, ref string) error {
	parsed, err := parseReference(ref)
	if err != nil {
		return err
	}
	rules, err := c.rules(ctx)
	if err != nil {
		return explain("verifying", parsed, err)
	}
	if pinned, known := parsed.(name.Digest); known && len(rules.requirementsFor(pinned)) == 0 {
		return nil
	}
	_, err = c.verified(ctx, "verifying", parsed, rules)
	return err
}
