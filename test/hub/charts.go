package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// valuesFile, beside a chart's versions, has the values without which it cannot be installed.
const valuesFile = "required-values.json"

// A chartPackage is a pkg whose folders are charts.
type chartPackage struct {
	pkg
	namespace string
	// values is a JSON object, or nil.
	values []byte
	// versions has the older first.
	versions []*bundle.Bundle
	// claims are the CRDs and the namespace that it cannot share.
	claims sets.Set[string]
	// guardsOthers is true if a webhook that fails closed sees the objects of other charts. None is answered here.
	guardsOthers bool
}

func (p pkg) isChart() bool { return chart.IsFolder(p.folders[0]) }

// readChart renders the newest version once, to learn where it wants to be and what it gets in the way of.
func readChart(ctx context.Context, p pkg) (_ *chartPackage, err error) {
	c := &chartPackage{pkg: p, namespace: p.extension(), claims: sets.New[string]()}
	c.values, err = os.ReadFile(filepath.Join(filepath.Dir(p.folders[0]), valuesFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, folder := range p.folders {
		archive, err := chart.PackFolder(folder)
		if err != nil {
			return nil, err
		}
		version, err := chart.Read(archive)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", filepath.Base(folder), err)
		}
		c.versions = append(c.versions, version)
	}
	options := chart.Options{ReleaseName: p.extension(), Namespace: c.namespace, Values: c.values}
	output, err := chart.Render(ctx, c.versions[len(c.versions)-1].Chart, options)
	if err != nil {
		return nil, err
	}
	for _, manifest := range output.Objects {
		var object unstructured.Unstructured
		if err := object.UnmarshalJSON(manifest); err != nil {
			return nil, err
		}
		c.note(&object)
	}
	c.claims.Insert(c.namespace)
	return c, nil
}

func (c *chartPackage) note(object *unstructured.Unstructured) {
	// A chart whose values name a namespace that a new cluster lacks expects to be installed there.
	if other := object.GetNamespace(); !slices.Contains([]string{"", "default", "kube-system", c.extension()}, other) {
		c.namespace = other
	}
	if object.GroupVersionKind().GroupKind() == kube.CRD {
		c.claims.Insert(object.GetName())
	}
	for _, hook := range kube.Entries(object.Object, "webhooks") {
		alone := &unstructured.Unstructured{Object: map[string]any{"webhooks": []any{hook}}}
		sees := func(resource string) bool { return webhook.Admits(alone, schema.ParseGroupResource(resource)) }
		if hook["failurePolicy"] != "Ignore" && slices.ContainsFunc(commonResources, sees) {
			c.guardsOthers = true
		}
	}
}

var commonResources = []string{"pods", "services", "configmaps", "secrets", "deployments.apps"}

// inGroups returns groups of at most size charts that can be installed side by side.
func inGroups(charts []*chartPackage, size int) (groups [][]*chartPackage) {
	for _, c := range charts {
		clashes := func(other *chartPackage) bool {
			return c.guardsOthers || other.guardsOthers || c.claims.Intersection(other.claims).Len() > 0
		}
		at := slices.IndexFunc(groups, func(group []*chartPackage) bool {
			return len(group) < size && !slices.ContainsFunc(group, clashes)
		})
		if at < 0 {
			at, groups = len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], c)
	}
	return groups
}
