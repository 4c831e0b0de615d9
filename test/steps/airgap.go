package steps

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cucumber/godog"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/cosign"
	"github.com/revisor-k8s/revisor/test/fixture"
	"github.com/revisor-k8s/revisor/test/registry"
)

// A signer's public key is ${DIR}/name.pub. A second registry's ${NAME_ORIGIN} is where a mirror on it has the scenario's own.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^cosign is installed$`, w.needCosign)
		sc.Step(`^`+quoted+` signs `+quotedList+`( in the legacy format)?$`, func(signer, images, legacy string) error {
			format := cosign.Bundle
			if legacy != "" {
				format = cosign.Legacy
			}
			return w.sign(signer, format, unquote(images)...)
		})
		sc.Step(`^the policy `+quoted+` trusts `+quotedList+`$`, func(file, signers string) error { return w.writePolicy(file, unquote(signers)...) })

		sc.Step(`^the ClusterImagePolicy `+quoted+` trusts `+quoted+` for `+quoted+`$`, func(policy, signer, scope string) error {
			public, err := os.ReadFile(w.key(signer).Public())
			if err != nil {
				return err
			}
			return w.apply(fmt.Sprintf(`apiVersion: config.openshift.io/v1
kind: ClusterImagePolicy
metadata: {name: %s}
spec: {scopes: [%q], policy: {rootOfTrust: {policyType: PublicKey, publicKey: {keyData: %s}}}}`, policy, scope, base64.StdEncoding.EncodeToString(public)))
		})
		sc.Step(`^the revisions? `+quotedList+` (?:was|were) signed by `+quoted+`$`, func(names, signer string) error {
			public, err := os.ReadFile(w.key(signer).Public())
			if err != nil {
				return err
			}
			block, _ := pem.Decode(public)
			want := fmt.Sprintf("key sha256:%x", sha256.Sum256(block.Bytes))
			for _, name := range unquote(names) {
				if err := w.awaitRevision(name, func(rev *revisorv1.ClusterExtensionRevision) error {
					if got := rev.Annotations[revisorv1.SignerAnnotation]; got != want {
						return fmt.Errorf("the signer of %s is %q, want %q", name, got, want)
					}
					return nil
				}); err != nil {
					return err
				}
			}
			return nil
		})

		sc.Step(`^the cluster serves OpenShift's image kinds$`, w.serveOpenShiftImageKinds)
		sc.Step(`^a second registry at (\w+)$`, func(variable string) error {
			second, err := registry.New()
			if err != nil {
				return err
			}
			w.cleanUp(second.Stop)
			w.vars[variable], w.vars[variable+"_ORIGIN"] = second.Address, second.Address+"/"+strings.Replace(w.registry.Address, ":", "-", 1)
			return nil
		})
		sc.Step(`^the images? `+quotedList+`$`, func(images string) error {
			for _, image := range unquote(images) {
				if _, err := w.registry.Push(w.ctx, image, map[string][]byte{"program": []byte(image)}, nil); err != nil {
					return err
				}
			}
			return nil
		})
	})

	trait(`the operator image `+quoted, func(args ...string) fixture.Modifier {
		return func(b *fixture.Bundle) { b.Deployment().Template.Spec.Containers[0].Image = args[0] }
	})
}

func (w *world) key(signer string) cosign.Key { return cosign.Key(filepath.Join(w.dir, signer)) }

func (w *world) needCosign() error {
	if _, err := cosign.Find(); err != nil {
		return w.skip("it needs cosign: " + err.Error())
	}
	return nil
}

func (w *world) sign(signer string, format cosign.Format, images ...string) error {
	for _, image := range images {
		tag, err := name.NewTag(w.image(image))
		if err != nil {
			return err
		}
		head, err := remote.Head(tag, remote.WithContext(w.ctx))
		if err != nil {
			return err
		}
		if err := w.key(signer).Sign(w.ctx, format, tag.Context().Digest(head.Digest.String()).Name()); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) writePolicy(file string, signers ...string) error {
	var paths []string
	for _, signer := range signers {
		if err := w.key(signer).Ensure(w.ctx); err != nil {
			return err
		}
		paths = append(paths, `"`+signer+`.pub"`)
	}
	return os.WriteFile(filepath.Join(w.dir, file), fmt.Appendf(nil, `{"default": [{"type": "sigstoreSigned", "keyPaths": [%s]}]}`, strings.Join(paths, ", ")), 0o600)
}

func (w *world) serveOpenShiftImageKinds() error {
	for _, crd := range []struct{ group, version, kind, plural string }{
		{"config.openshift.io", "v1", "ImageDigestMirrorSet", "imagedigestmirrorsets"},
		{"config.openshift.io", "v1", "ImageTagMirrorSet", "imagetagmirrorsets"},
		{"operator.openshift.io", "v1alpha1", "ImageContentSourcePolicy", "imagecontentsourcepolicies"},
		{"config.openshift.io", "v1", "ClusterImagePolicy", "clusterimagepolicies"},
		{"config.openshift.io", "v1", "Image", "images"},
	} {
		if err := w.apply(fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[4]s.%[1]s}
spec:
  group: %[1]s
  scope: Cluster
  names: {kind: %[3]s, plural: %[4]s}
  versions: [{name: %[2]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`,
			crd.group, crd.version, crd.kind, crd.plural)); err != nil {
			return err
		}
	}
	return nil
}
