package registry

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/revisor-k8s/revisor/internal/registry/signature"
)

// Rules say where images come from, and who must have signed them.
type Rules struct {
	Mirrors Mirrors
	// An image must meet each of the Policies.
	Policies []signature.Policy
	// Authorities holds more CAs to trust, in PEM, by a registry's host and port.
	Authorities map[string]string
	// CommonAuthorities are trusted for every registry.
	CommonAuthorities string
}

// Mirrors returns the mirror rules in effect.
func (c *Client) Mirrors(ctx context.Context) (Mirrors, error) {
	rules, err := c.mirrorRules(ctx)
	return rules.Mirrors, err
}

// withRules parses a reference, and reads the rules for an action on it.
func withRules(
	ctx context.Context, action, ref string, read func(context.Context) (Rules, error),
) (name.Reference, Rules, error) {
	parsed, err := parseReference(ref)
	if err != nil {
		return nil, Rules{}, err
	}
	rules, err := read(ctx)
	return parsed, rules, explain(action, parsed, err)
}

// rules reads the rules afresh. Any that cannot be read fail the pull, since they may forbid it.
func (c *Client) rules(ctx context.Context) (Rules, error) {
	rules, err := c.mirrorRules(ctx)
	if err != nil || c.options.SignaturePolicy == "" {
		return rules, err
	}
	policy, err := signature.ReadPolicy(c.options.SignaturePolicy)
	if err != nil {
		return Rules{}, fmt.Errorf("--signature-policy: %w", err)
	}
	rules.Policies = append(slices.Clip(rules.Policies), policy)
	return rules, nil
}

// mirrorRules leaves out the policy file, for requests whose answer is not run.
func (c *Client) mirrorRules(ctx context.Context) (Rules, error) {
	own, err := ReadMirrors(c.options.RegistriesConf)
	if err != nil || c.options.ClusterRules == nil {
		return Rules{Mirrors: own}, err
	}
	rules, err := c.options.ClusterRules(ctx)
	rules.Mirrors = own.Before(rules.Mirrors)
	return rules, err
}

func (r Rules) authoritiesFor(at name.Reference) string {
	return r.authoritiesOf(at.Context().RegistryStr())
}

func (r Rules) authoritiesOf(host string) string {
	return strings.TrimSpace(r.CommonAuthorities + "\n" + r.Authorities[CanonicalName(host)])
}

func (r Rules) requirementsFor(image name.Digest) []signature.Requirement {
	var requirements []signature.Requirement
	for _, policy := range r.Policies {
		requirements = append(requirements, policy.For(image)...)
	}
	return requirements
}
