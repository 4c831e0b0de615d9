package openshift

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"sigs.k8s.io/yaml"

	"github.com/revisor-k8s/revisor/internal/registry/signature"
)

func objectsOf(t *testing.T, manifests ...string) []object {
	objects := make([]object, len(manifests))
	for i, manifest := range manifests {
		title, spec, _ := strings.Cut(manifest, ": ")
		objects[i].Kind, objects[i].Metadata.Name, _ = strings.Cut(title, " ")
		if err := yaml.UnmarshalStrict([]byte(spec), &objects[i].Spec); err != nil {
			t.Fatal(err)
		}
	}
	return objects
}

func TestMirrorsKeepTheOrderOfEachList(t *testing.T) {
	for lists, want := range map[string]string{
		"c b a":         "c b a",
		"a b c | c d e": "a b c d e",
		"c d e | a b c": "a b c d e",
		"z | y":         "y z",
		"a z | b":       "a b z",
		"b a | a b":     "a b",
		"a source b":    "a source b",
		"a source":      "a",
	} {
		var parsed [][]string
		for list := range strings.SplitSeq(lists, "|") {
			parsed = append(parsed, strings.Fields(list))
		}
		if got := strings.Join(order("source", parsed), " "); got != want {
			t.Errorf("%s: got %s, want %s", lists, got, want)
		}
	}
}

func TestMirrorSetsMerge(t *testing.T) {
	rules := mirrorsOf(objectsOf(t,
		"ImageDigestMirrorSet one: {imageDigestMirrors: [{source: a.example, mirrors: [m.example/2], mirrorSourcePolicy: NeverContactSource}]}",
		"ImageDigestMirrorSet idle: {imageDigestMirrors: [{source: b.example, mirrors: [b.example], mirrorSourcePolicy: NeverContactSource}]}",
		"ImageContentSourcePolicy old: {repositoryDigestMirrors: [{source: a.example, mirrors: [m.example/1, m.example/2]}]}",
		"ImageTagMirrorSet tags: {imageTagMirrors: [{source: a.example, mirrors: [t.example]}, {source: '*.c.example', mirrors: [t.example]}]}",
	))
	var got string
	for _, rule := range rules {
		got += fmt.Sprintf("%s blocked=%v by %s:", rule.Prefix, rule.Blocked, rule.Origin)
		for _, mirror := range rule.Mirrors {
			got += " " + mirror.Location + " " + mirror.PullFromMirror
		}
		got += "\n"
	}
	const want = `*.c.example blocked=false by ImageTagMirrorSet tags: t.example tag-only
a.example blocked=true by ImageDigestMirrorSet one: m.example/1 digest-only m.example/2 digest-only t.example tag-only
`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestWhatIsRejectedOutright(t *testing.T) {
	rules := rulesOf(objectsOf(t,
		"Image cluster: {registrySources: {allowedRegistries: ['*.example']}}",
		"Image other: {registrySources: {blockedRegistries: [free.example]}}",
		"ClusterImagePolicy pki: {scopes: [pki.example, tag.example/app:1], policy: {rootOfTrust: {policyType: PKI, pki: {}}}}",
		"ClusterImagePolicy later: {scopes: [later.example], policy: {rootOfTrust: {policyType: PublicKey}, expiry: 1h}}",
		"ClusterImagePolicy junk: {scopes: [junk.example], policy: {rootOfTrust: {policyType: PublicKey, publicKey: {keyData: anVuaw==}}}}",
		"ClusterImagePolicy match: {scopes: [match.example], policy: {rootOfTrust: {policyType: PublicKey}, signedIdentity: {matchPolicy: Fuzzy}}}",
	), map[string]string{"a.example..5000": "PEM"})
	rules.Policies = append(rules.Policies, registrySources{Blocked: []string{"banned.example/team"}}.policy())
	for repository, want := range map[string]string{
		"free.example/app": "<nil>", "other.test/app": "allowedRegistries", "banned.example/team/app": "blockedRegistries",
		"pki.example/app": `ClusterImagePolicy pki covers the image and cannot be applied: the policyType "PKI" is not supported`,
		"tag.example/app": "ClusterImagePolicy pki", "later.example/app": `unknown field "expiry"`, "junk.example/app": "no PEM public key", "match.example/app": `"Fuzzy"`,
	} {
		image, err := name.NewDigest(repository + "@sha256:" + strings.Repeat("a", 64))
		if err != nil {
			t.Fatal(err)
		}
		var requirements []signature.Requirement
		for _, policy := range rules.Policies {
			requirements = slices.Concat(requirements, policy.For(image))
		}
		if got := fmt.Sprint(signature.Rejected(requirements)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", repository, got, want)
		}
	}
	if rules.Authorities["a.example:5000"] != "PEM" {
		t.Errorf("the CAs are %v", rules.Authorities)
	}
}
