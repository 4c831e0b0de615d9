package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/bundle/document"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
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
	{"many objects of short lines", func(owner string, scale float64) (configMaps []string) {
		const count = 100
		for i := range count {
			configMaps = append(configMaps, configMap(fmt.Sprint(owner, i), repeat(entries(scale)/count, "  k%d: v\n")))
		}
		return configMaps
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
// The last one gets twelve that are within.
func (b *bench) strainLimits(ctx context.Context) error {
	pushAll := func(name string, count int, kinds []strain, scale float64) (releases []*release, _ error) {
		for i := range count {
			r, err := b.pushStrain(ctx, fmt.Sprintf("%s%dx", name, i), kinds[i%len(kinds)], scale)
			if err != nil {
				return nil, err
			}
			releases = append(releases, r)
		}
		return releases, nil
	}
	over, err := pushAll("over", 16, strains, 1.1)
	if err != nil {
		return err
	}
	try := func(name string, count int, kinds []strain) error {
		within, err := pushAll("within", count, kinds, 1)
		if err == nil {
			err = b.onSite(ctx, func(s *site) error {
				return s.withRevisor(ctx, func(r *revisor) error { return r.endure(ctx, name, within, over) })
			})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	}
	for _, kind := range strains {
		if err := try(kind.name, 1, []strain{kind}); err != nil {
			return err
		}
	}
	// The API server needs 9 GiB for the CRDs of one.
	return try("twelve of all shapes but CRDs", 12, slices.DeleteFunc(slices.Clone(strains), func(s strain) bool { return strings.HasPrefix(s.name, "CRDs") }))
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

// endure waits until the reader has refused those that are over, and each of the others is written or has met another refusal.
func (r *revisor) endure(ctx context.Context, name string, within, over []*release) error {
	all := slices.Concat(within, over)
	if err := inParallel(ctx, len(all), all, r.edit); err != nil {
		return err
	}
	var names []string
	for _, release := range all {
		names = append(names, release.name)
	}
	var unread error
	if err := awaitAll(ctx, r.site, &v1.ClusterExtensionList{}, names, func(e *v1.ClusterExtension) bool {
		progress := condition.Of(e.Status.Conditions, v1.TypeProgressing)
		says := func(text string) bool { return strings.Contains(progress.Message, text) }
		switch {
		case strings.HasPrefix(e.Name, "over"):
			return says("which is the limit")
		case says("which is the limit") && !says("expand"): // One that is too large only once it has been parsed has had its cost.
			unread = fmt.Errorf("%s was not within the limits: %s", e.Name, progress.Message)
		case progress.Reason == v1.ReasonRollingOut:
			return says("not established yet") // That takes the API server many minutes, and Revisor nothing.
		}
		return progress.Reason != "" && !says("still running")
	}); err != nil || unread != nil {
		return cmp.Or(err, unread)
	}
	return r.judgeRSS(ctx, "at the limits, "+name+", and 16 over them", deployed.MemoryLimit())
}
