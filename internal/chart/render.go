package chart

import (
	"context"
	"fmt"
	"strings"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
)

// Options are what a chart's templates are given.
type Options struct {
	ReleaseName, Namespace string
	// Values are a JSON object, or nil. They count as a file that is given to helm install --values.
	Values []byte
	// Upgrade sets .Release.IsUpgrade in place of .Release.IsInstall.
	Upgrade bool
	// Revision is .Release.Revision. Zero stands for 1.
	Revision int
	// Cluster is nil where there is none to ask.
	Cluster Cluster
	// Secrets are masked in errors, beside those that package secret finds in the values and in what was looked up.
	Secrets []string
}

// An Error is a fault of a chart or its values. Rendering the same again cannot help, unless the cluster has changed.
type Error struct{ Message string }

func (e *Error) Error() string { return e.Message }

// Render runs a chart's templates as helm install would, in a process with bounded time and memory.
// A fault of the chart or the values is an *Error or a *bundle.InvalidError. A retry may cure any other error.
func Render(ctx context.Context, archive []byte, options Options) (Output, error) {
	asked, err := newRelease(ctx, archive, options)
	if err != nil {
		return Output{}, err
	}
	got, err := work(ctx, task{Release: asked}, options.Cluster)
	return got.Output, err
}

// OutputOf returns the output that a Helm release has recorded, with the chart's crds/. It runs no template.
func OutputOf(
	ctx context.Context, archive []byte, options Options, manifest string, hooks []*helmrelease.Hook,
) (Output, error) {
	asked, err := newRelease(ctx, archive, options)
	if err != nil {
		return Output{}, err
	}
	for _, hook := range hooks {
		manifest = strings.TrimSuffix(manifest, "\n") + "\n---\n" + hook.Manifest
	}
	got, err := work(ctx, task{Release: asked, Recorded: map[string]string{"the release": manifest}}, nil)
	return got.Output, err
}

// A release is all that decides a render, but for the answers to lookup.
type release struct {
	Archive         []byte
	Name, Namespace string
	Values          []byte
	Upgrade         bool
	Revision        int
	Capabilities    Capabilities
	Secrets         []string
}

func newRelease(ctx context.Context, archive []byte, options Options) (release, error) {
	if _, err := Read(archive); err != nil {
		return release{}, err
	}
	if chartutil.ValidateReleaseName(options.ReleaseName) != nil {
		return release{}, &Error{fmt.Sprintf("%q cannot be a release's name, which has at most 53 lower-case letters, "+
			"digits, dashes and dots; set spec.source.chart.releaseName", options.ReleaseName)}
	}
	capabilities, err := orOffline(options.Cluster).Capabilities(ctx)
	return release{
		Archive: archive, Name: options.ReleaseName, Namespace: options.Namespace, Values: options.Values,
		Upgrade: options.Upgrade, Revision: max(options.Revision, 1), Capabilities: capabilities, Secrets: options.Secrets,
	}, err
}
