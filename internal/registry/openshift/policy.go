package openshift

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/revisor-k8s/revisor/internal/registry/signature"
)

// imagePolicy is the spec.policy of a ClusterImagePolicy.
type imagePolicy struct {
	RootOfTrust struct {
		PolicyType string `json:"policyType"`
		PublicKey  struct {
			KeyData      []byte `json:"keyData"`
			RekorKeyData []byte `json:"rekorKeyData"`
		} `json:"publicKey"`
		Fulcio struct {
			CAData       []byte `json:"fulcioCAData"`
			RekorKeyData []byte `json:"rekorKeyData"`
			Subject      struct {
				OIDCIssuer  string `json:"oidcIssuer"`
				SignedEmail string `json:"signedEmail"`
			} `json:"fulcioSubject"`
		} `json:"fulcioCAWithRekor"`
	} `json:"rootOfTrust"`
	SignedIdentity struct {
		MatchPolicy     string `json:"matchPolicy"`
		ExactRepository struct {
			Repository string `json:"repository"`
		} `json:"exactRepository"`
		RemapIdentity struct {
			Prefix       string `json:"prefix"`
			SignedPrefix string `json:"signedPrefix"`
		} `json:"remapIdentity"`
	} `json:"signedIdentity"`
}

// policiesOf turns a policy that cannot be applied into a refusal of its own scopes, and of no others.
func policiesOf(objects []object) []signature.Policy {
	// Images are verified by digest, so a tag's scope stands for its repository. It is kept apart so as not to hide a
	// wider scope.
	plain, tagged := signature.Policy{}, signature.Policy{}
	for _, o := range objects {
		if o.Kind != "ClusterImagePolicy" {
			continue
		}
		requirement, err := requirementOf(o)
		if err != nil {
			requirement = signature.Inapplicable(o.String(), err)
		}
		for _, scope := range o.Spec.Scopes {
			if repository, hasTag := signature.CutTag(scope); hasTag {
				tagged.Require(repository, requirement)
			} else {
				plain.Require(scope, requirement)
			}
		}
	}
	return []signature.Policy{plain, tagged}
}

func requirementOf(o object) (signature.Requirement, error) {
	var policy imagePolicy
	// A field that a later OpenShift adds may be a demand, so it is a fault. The type is named first.
	unknown := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(o.Spec.Policy, &policy, true)
	var spec signature.Spec
	switch trust := policy.RootOfTrust; {
	case unknown != nil && !runtime.IsStrictDecodingError(unknown):
		return signature.Requirement{}, unknown
	case trust.PolicyType == "PublicKey":
		spec.KeyData, spec.RekorPublicKeyData = trust.PublicKey.KeyData, trust.PublicKey.RekorKeyData
	case trust.PolicyType == "FulcioCAWithRekor":
		subject := trust.Fulcio.Subject
		spec.Fulcio = &signature.Fulcio{
			CAData: trust.Fulcio.CAData, OIDCIssuer: subject.OIDCIssuer, SubjectEmail: subject.SignedEmail,
		}
		spec.RekorPublicKeyData = trust.Fulcio.RekorKeyData
	default:
		return signature.Requirement{}, fmt.Errorf("the policyType %q is not supported; use PublicKey or FulcioCAWithRekor", trust.PolicyType)
	}
	switch identity := policy.SignedIdentity; identity.MatchPolicy {
	case "", "MatchRepoDigestOrExact", "MatchRepository":
	case "ExactRepository":
		spec.SignedIdentity = signature.SignedIdentity{
			Type: "exactRepository", DockerRepository: identity.ExactRepository.Repository,
		}
	case "RemapIdentity":
		spec.SignedIdentity = signature.SignedIdentity{
			Type: "remapIdentity", Prefix: identity.RemapIdentity.Prefix,
			SignedPrefix: identity.RemapIdentity.SignedPrefix,
		}
	default:
		return signature.Requirement{}, fmt.Errorf("the matchPolicy %q is not supported; use MatchRepository, ExactRepository or RemapIdentity", identity.MatchPolicy)
	}
	if unknown != nil {
		return signature.Requirement{}, unknown
	}
	return spec.Compile(o.String(), "")
}
