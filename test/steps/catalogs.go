package steps

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cucumber/godog"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/fixture"
)

// A catalog's image is ${REGISTRY}/name:latest. Its table has a row for each bundle, with the columns:
//   - bundle: "package:version", which is also its image;
//   - replaces: a version;
//   - channel: "stable" if empty;
//   - requires: "package range", or the kind of an API in example.com/v1;
//   - provides: such a kind;
//   - deprecated: a message.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^the catalog image `+quoted+`(?: with its bundles at `+quoted+`)?:$`, w.pushCatalog)
		sc.Step(`^the catalog `+quoted+`(?: with priority (-?\d+))?:$`, func(name, priority string, bundles *godog.Table) error {
			if err := w.pushCatalog(name, "", bundles); err != nil {
				return err
			}
			return cmp.Or(w.addCatalog(name, w.image(name+":latest"), priority), w.catalogReports(name, revisorv1.TypeServing, "True", "", ""))
		})
		sc.Step(`^I add the catalog `+quoted+` from `+quoted+`(?: with priority (-?\d+))?$`, w.addCatalog)
		sc.Step(`^the real catalog `+quoted+`$`, func(name string) error {
			if err := w.needCorpus(); err != nil {
				return err
			}
			image := w.image(name + "-catalog:latest")
			if err := w.run(fmt.Sprintf("revisor push %q %s", filepath.Join(w.suite.corpus, "catalogs", name), image), ""); err != nil {
				return err
			}
			return w.addCatalog(name, image, "")
		})
		refreshes := 0
		sc.Step(`^I refresh the catalog `+quoted+`$`, func(name string) error {
			refreshes++
			return w.patchObject(revisorv1.ClusterCatalogKind, name, fmt.Sprintf(`metadata: {annotations: {%s: "%d"}}`, revisorv1.CatalogRefreshAnnotation, refreshes))
		})
		sc.Step(`^the catalog `+quoted+` reports `+conditionPhrase+`$`, w.catalogReports)

		const as = `(?: as ` + quoted + `)?`
		sc.Step(`^I ask for the package `+quoted+as+`(?: at version `+quoted+`)?$`, func(pkg, name, version string) error {
			return w.apply(fmt.Sprintf("apiVersion: %s\nkind: ClusterExtension\nmetadata: {name: %q}\n"+
				"spec: {namespace: %s, source: {sourceType: Catalog, catalog: {packageName: %q, version: %q}}}",
				revisorv1.GroupVersion, cmp.Or(name, pkg), operatorNamespace, pkg, version))
		})
		sc.Step(`^`+quoted+` warns of nothing$`, func(name string) error {
			return w.awaitExtension(name, func(e *revisorv1.ClusterExtension) error {
				if len(e.Status.Warnings) > 0 {
					return fmt.Errorf("%s warns of %q", name, e.Status.Warnings)
				}
				return nil
			})
		})
	})

	trait(`a dependency on "(\S+) ([^"]+)"`, func(args ...string) fixture.Modifier {
		return func(b *fixture.Bundle) {
			b.Raw["metadata/dependencies.yaml"] = fmt.Appendf(nil, "dependencies: [{type: olm.package, value: {packageName: %s, version: %q}}]", args[0], args[1])
		}
	})
}

func (w *world) addCatalog(name, image, priority string) error {
	return w.apply(fmt.Sprintf("apiVersion: %s\nkind: ClusterCatalog\nmetadata: {name: %q}\nspec: {priority: %s, source: {type: Image, image: {ref: %q}}}",
		revisorv1.GroupVersion, name, cmp.Or(priority, "0"), image))
}

func (w *world) catalogReports(name, conditionType, status, reason, parts string) error {
	return w.eventually(func() error {
		var c revisorv1.ClusterCatalog
		if err := w.client.Get(w.ctx, client.ObjectKey{Name: name}, &c); err != nil {
			return err
		}
		return hasCondition(&c, c.Status.Conditions, conditionType, status, reason, parts)
	})
}

type catalogBlob = map[string]any

func (w *world) pushCatalog(name, bundleRegistry string, bundles *godog.Table) error {
	return w.pushCatalogOf(name, bundleRegistry, records(bundles))
}

func (w *world) pushCatalogOf(name, bundleRegistry string, bundles []map[string]string) error {
	var blobs []catalogBlob
	channels, deprecations := map[string][]catalogBlob{}, map[string][]catalogBlob{}
	for _, row := range bundles {
		pkg, version := packageAndVersion(row["bundle"])
		bundle := pkg + ".v" + version
		blobs = append(blobs, catalogBlob{
			"schema": "olm.bundle", "package": pkg, "name": bundle, "properties": catalogProperties(pkg, version, row),
			"image": cmp.Or(bundleRegistry, w.registry.Address) + "/" + tagged(row["bundle"]),
		})
		entry := catalogBlob{"name": bundle}
		if row["replaces"] != "" {
			entry["replaces"] = pkg + ".v" + row["replaces"]
		}
		channel := pkg + "/" + cmp.Or(row["channel"], "stable")
		channels[channel] = append(channels[channel], entry)
		if message := row["deprecated"]; message != "" {
			deprecations[pkg] = append(deprecations[pkg], catalogBlob{"reference": catalogBlob{"schema": "olm.bundle", "name": bundle}, "message": message})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(channels)) {
		pkg, channel, _ := strings.Cut(key, "/")
		blobs = append(blobs,
			catalogBlob{"schema": "olm.package", "name": pkg, "defaultChannel": "stable"},
			catalogBlob{"schema": "olm.channel", "package": pkg, "name": channel, "entries": channels[key]},
			catalogBlob{"schema": "olm.deprecations", "package": pkg, "entries": deprecations[pkg]})
	}
	var content strings.Builder
	for _, blob := range blobs {
		if err := json.NewEncoder(&content).Encode(blob); err != nil {
			return err
		}
	}
	_, err := w.registry.Push(w.ctx, name+":latest", map[string][]byte{
		"configs/catalog.json": []byte(content.String()),
		"configs/README.md":    []byte("Not part of the catalog."),
		"configs/.indexignore": []byte("*.md"),
		"bin/server":           {0x7f, 0},
	}, map[string]string{"operators.operatorframework.io.index.configs.v1": "/configs"})
	return err
}

func catalogProperties(pkg, version string, row map[string]string) []catalogBlob {
	api := func(kind string) catalogBlob {
		return catalogBlob{"group": fixture.Group, "version": "v1", "kind": kind}
	}
	properties := []catalogBlob{{"type": "olm.package", "value": catalogBlob{"packageName": pkg, "version": version}}}
	if kind := row["provides"]; kind != "" {
		properties = append(properties, catalogBlob{"type": "olm.gvk", "value": api(kind)})
	}
	if name, versions, isPackage := strings.Cut(row["requires"], " "); isPackage {
		properties = append(properties, catalogBlob{"type": "olm.package.required", "value": catalogBlob{"packageName": name, "versionRange": versions}})
	} else if name != "" {
		properties = append(properties, catalogBlob{"type": "olm.gvk.required", "value": api(name)})
	}
	return properties
}
