package steps

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/cucumber/godog"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	bundlefiles "github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/test/fixture"
)

// A bundle is named "package:version". Its image is ${REGISTRY}/package:version, and a fixture's folder is
// ${DIR}/package-version. ${DIGEST} is the digest of the fixture pushed last.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^the bundles? `+quotedList+`(?: with (.*[^:]))?$`, w.pushFixtures)
		sc.Step(`^the bundle `+quoted+` with these manifests:$`, func(bundle string, manifests *godog.DocString) error {
			return w.pushFixture(bundle, fixture.WithManifests(manifests.Content))
		})
		sc.Step(`^the real bundles? `+quotedList+`$`, w.pushRealBundles)
		sc.Step(`^the folder `+quoted+` is pushed unchecked as `+quoted+`$`, w.pushUnchecked)
		sc.Step(`^the registry is down$`, func() error { return w.registry.Stop() })
		sc.Step(`^the registry is up$`, func() error { return w.registry.Start() })
	})

	trait(`an init container`, func(...string) fixture.Modifier { return fixture.WithInitContainer() })
	trait(`a sidecar`, func(...string) fixture.Modifier { return fixture.WithSidecar() })
	trait(`an unpullable image`, func(...string) fixture.Modifier { return fixture.WithUnpullableImage() })
	trait(`2 replicas`, func(...string) fixture.Modifier {
		return func(b *fixture.Bundle) { b.Deployment().Replicas = new(int32(2)) }
	})
	trait(`pods that take 4 seconds to become available`, func(...string) fixture.Modifier {
		return func(b *fixture.Bundle) { b.Deployment().MinReadySeconds = 4 }
	})
	trait(`a ServiceMonitor`, func(...string) fixture.Modifier {
		return fixture.WithManifests("{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: monitor}, spec: {selector: {}}}")
	})
	trait(`another selector`, func(...string) fixture.Modifier { return fixture.WithAnotherSelector() })
	trait(`the CRD `+quoted, func(args ...string) fixture.Modifier { return fixture.WithCRD(args[0]) })
	trait(`the missing CRD `+quoted, func(args ...string) fixture.Modifier { return fixture.WithMissingCRD(args[0]) })
	trait(`the ConfigMap `+quoted, func(args ...string) fixture.Modifier { return fixture.WithConfigMap(args[0]) })
	trait(`(\d+) more ConfigMaps`, func(args ...string) fixture.Modifier {
		count, _ := strconv.Atoi(args[0])
		return fixture.WithConfigMaps(count)
	})
	trait(`a ConfigMap that asks for the trusted CA`, func(...string) fixture.Modifier {
		return fixture.WithManifests(`{apiVersion: v1, kind: ConfigMap, metadata: {name: wants-ca, labels: {config.openshift.io/inject-trusted-cabundle: "true"}}}`)
	})
	trait(`webhooks that nobody calls`, func(...string) fixture.Modifier { return fixture.WithWebhooks(9443) })
	trait(`the ClusterRole `+quoted, func(args ...string) fixture.Modifier { return fixture.WithClusterRole(args[0]) })
	trait(`the variable "(\w+)=([^"]*)"`, func(args ...string) fixture.Modifier { return fixture.WithEnv(args[0], args[1]) })
	trait(`the install mode (\w+)`, func(args ...string) fixture.Modifier {
		return fixture.WithInstallMode(v1alpha1.InstallModeType(args[0]))
	})
}

type bundleTrait struct {
	phrase   *regexp.Regexp
	modifier func(args ...string) fixture.Modifier
}

var traits []bundleTrait

// trait adds a phrase that may follow `the bundle "widgets:1.0.0" with`. modifier gets the groups of pattern.
func trait(pattern string, modifier func(args ...string) fixture.Modifier) {
	traits = append(traits, bundleTrait{regexp.MustCompile(`^` + pattern + `(?:, | and |$)`), modifier})
}

func parseTraits(phrases string) ([]fixture.Modifier, error) {
	if phrases == "" {
		return nil, nil
	}
	for _, t := range traits {
		if match := t.phrase.FindStringSubmatch(phrases); match != nil {
			rest, err := parseTraits(phrases[len(match[0]):])
			return append([]fixture.Modifier{t.modifier(match[1:]...)}, rest...), err
		}
	}
	return nil, fmt.Errorf("no trait of a bundle matches %q", phrases)
}

func (w *world) pushFixtures(bundles, phrases string) error {
	modifiers, err := parseTraits(phrases)
	if err != nil {
		return err
	}
	for _, bundle := range unquote(bundles) {
		if err := w.pushFixture(bundle, modifiers...); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) pushFixture(bundle string, modifiers ...fixture.Modifier) error {
	packageName, version, _ := strings.Cut(bundle, ":")
	built, err := fixture.New(packageName, version, modifiers...)
	if err != nil {
		return err
	}
	files, err := built.Files()
	if err != nil {
		return err
	}
	if w.vars["DIGEST"], err = w.registry.Push(w.ctx, tagged(bundle), files, built.Labels()); err != nil {
		return err
	}
	return built.WriteDir(filepath.Join(w.dir, packageName+"-"+version))
}

func (w *world) pushRealBundles(bundles string) error {
	if err := w.needCorpus(); err != nil {
		return err
	}
	for _, bundle := range unquote(bundles) {
		packageName, version, _ := strings.Cut(bundle, ":")
		folder := filepath.Join(w.suite.corpus, "bundles", packageName, version)
		if err := w.run(fmt.Sprintf("revisor push %q %s", folder, w.image(bundle)), ""); err != nil {
			return err
		}
	}
	return nil
}

// pushUnchecked is for a bundle that `revisor push` would refuse.
func (w *world) pushUnchecked(folder, image string) error {
	files, err := bundlefiles.ReadDir(filepath.Join(w.dir, folder))
	if err == nil {
		_, err = w.registry.Push(w.ctx, image, files, nil)
	}
	return err
}

// image returns the reference of "package:version" in the scenario's registry. A full reference stays as it is.
func (w *world) image(bundle string) string {
	if strings.Contains(bundle, "/") {
		return bundle
	}
	return w.registry.Address + "/" + tagged(bundle)
}

// tagged spells a version's build metadata in a way that a tag allows.
func tagged(bundle string) string { return strings.ReplaceAll(bundle, "+", "_") }
