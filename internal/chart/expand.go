package chart

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/discovery"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

// Expand returns the objects of a chart or of plain manifests, each in its namespace. apis is nil with no cluster.
func Expand(
	ctx context.Context, b *bundle.Bundle, options Options, apis discovery.ServerResourcesInterface,
) (output Output, err error) {
	if b.MediaType == v1.MediaTypeHelm {
		if output, err = Render(ctx, b.Chart, options); err != nil {
			return Output{}, err
		}
	}
	for _, object := range b.Objects {
		output.Objects = append(output.Objects, object.JSON)
	}
	return output, output.Place(options.Namespace, apis)
}

// Install returns the objects and the hooks as they are installed: with the proxy, the CA and the config's edits.
func (o Output) Install(b *bundle.Bundle, options render.Options) (_ render.Result, err error) {
	objects, hooks := make([]*unstructured.Unstructured, len(o.Objects)), make([]revision.HookManifest, len(o.Hooks))
	for i, manifest := range o.Objects {
		if objects[i], err = decodeObject(manifest); err != nil {
			return render.Result{}, err
		}
	}
	for i, hook := range o.Hooks {
		hooks[i].HookRule = hook.HookRule
		if hooks[i].Object, err = decodeObject(hook.Object); err != nil {
			return render.Result{}, err
		}
	}
	generated := revision.Generated{}
	for i, object := range objects {
		if paths := o.Generated[i]; len(paths) > 0 {
			generated[revision.IdentityOf(object).String()] = paths
		}
	}
	for i, hook := range o.Hooks {
		if len(hook.Generated) > 0 {
			generated[revision.IdentityOf(hooks[i].Object).String()] = hook.Generated
		}
	}
	result, err := render.Manifests(b, objects, hooks, options)
	result.Warnings, result.Generated = slices.Concat(o.Warnings, result.Warnings), generated
	return result, err
}

func decodeObject(manifest json.RawMessage) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := kjson.Unmarshal(manifest, &object.Object); err != nil {
		return nil, fmt.Errorf("reading a manifest: %w", err)
	}
	return object, nil
}
