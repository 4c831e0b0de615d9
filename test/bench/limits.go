package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/bundle/document"
	"github.com/revisor-k8s/revisor/test/deployed"
	"github.com/revisor-k8s/revisor/test/fixture"
)

// A strain is manifests that cost much memory for their size. At a scale of 1 they are just within the limits.
type strain struct {
	name      string
	manifests func(owner string, scale float64) []string
}

var strains = []strain{
	{"one object of short lines", func(owner string, scale float64) []string {
		return []string{configMap(owner, repeat(entries(scale), "  k%d: v\n"))}
	}},
	{"one list of pairs", func(owner string, scale float64) []string {
		return []string{configMap(owner, "  k: v\nextra: ["+strings.Repeat("a: b,", entries(scale)/2)+"]")}
	}},
	{"CRDs of many fields", func(owner string, scale float64) (crds []string) {
		const count = 20
		for i := range count {
			crds = append(crds, fmt.Sprintf(crdTemplate, owner, i)+repeat(entries(scale)/count/2, "          f%d:\n            type: string\n"))
		}
		return crds
	}},
	{"bytes that do not compress", func(owner string, scale float64) (configMaps []string) {
		const size = 900 << 10
		for i := range int(scale * bundle.MaxBytes / (size + 1<<10)) {
			noise := make([]byte, size/4*3)
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(noise) // It never fails.
			configMaps = append(configMaps, configMap(fmt.Sprint(owner, i), "  k: "+base64.StdEncoding.EncodeToString(noise)))
		}
		return configMaps
	}},
}

const crdTemplate = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s%[2]ds.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: %[1]s%[2]ds, kind: X%[1]s%[2]d}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
`

// entries leaves room for the rest of the bundle.
func entries(scale float64) int { return int(scale*document.MaxEntries) - 2000 }

func configMap(name, data string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\ndata:\n" + data
}

func repeat(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// strainLimits gives a new controller each strain just within the limits, and at the same time sixteen bundles just over them.
func (b *bench) strainLimits(ctx context.Context) error {
	var over []*release
	for i := range 16 {
		r, err := b.pushStrain(ctx, fmt.Sprint("over", i), strains[i%len(strains)], 1.1)
		if err != nil {
			return err
		}
		over = append(over, r)
	}
	for _, kind := range strains {
		within, err := b.pushStrain(ctx, "within", kind, 1)
		if err != nil {
			return err
		}
		if err := b.onSite(ctx, func(s *site) error {
			return s.withRevisor(ctx, func(r *revisor) error { return r.endure(ctx, kind.name, within, over) })
		}); err != nil {
			return fmt.Errorf("%s: %w", kind.name, err)
		}
	}
	return nil
}

func (b *bench) pushStrain(ctx context.Context, name string, kind strain, scale float64) (*release, error) {
	var modifiers []fixture.Modifier
	for _, manifest := range kind.manifests(name, scale) {
		modifiers = append(modifiers, fixture.WithManifests(manifest))
	}
	built, err := fixture.New(name+"s", appVersion, modifiers...)
	if err != nil {
		return nil, err
	}
	files, err := built.Files()
	if err != nil {
		return nil, err
	}
	return b.push(ctx, name, appVersion, files)
}

// endure waits until the reader has refused those that are over, and the other is installed or has met another refusal.
func (r *revisor) endure(ctx context.Context, name string, within *release, over []*release) error {
	all := append([]*release{within}, over...)
	if err := inParallel(ctx, len(all), all, r.edit); err != nil {
		return err
	}
	var names []string
	for _, release := range all {
		names = append(names, release.name)
	}
	var fate string
	if err := awaitAll(ctx, r.site, &v1.ClusterExtensionList{}, names, func(e *v1.ClusterExtension) bool {
		progress := meta.FindStatusCondition(e.Status.Conditions, v1.TypeProgressing)
		if progress == nil || progress.Reason == v1.ReasonRollingOut {
			return false
		}
		if e.Name == within.name {
			fate = progress.Message
			return !strings.Contains(fate, "still running")
		}
		return strings.Contains(progress.Message, "which is the limit")
	}); err != nil {
		return err
	}
	// One that is too large only once it has been parsed has had its cost.
	if strings.Contains(fate, "which is the limit") && !strings.Contains(fate, "expand") {
		return fmt.Errorf("the bundle was not within the limits: %s", fate)
	}
	return r.judgeRSS(ctx, "at the limits, "+name+", and 16 over them", deployed.MemoryLimit())
}
