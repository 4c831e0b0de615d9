package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

// release is the stored form of applier.Config's Values: all in the spec that a chart's templates can see.
type release struct {
	// Name is empty if it is the extension's.
	Name   string          `json:"releaseName,omitempty"`
	Values json.RawMessage `json:"values,omitempty"`
}

func releaseOf(extension *v1.ClusterExtension, config render.Config) release {
	wanted := release{Values: config.Values}
	if source := extension.Spec.Source.Chart; source != nil && source.ReleaseName != extension.Name {
		wanted.Name = source.ReleaseName
	}
	return wanted
}

// encode gives nil for the defaults, which are all that any other bundle has.
func (r release) encode() ([]byte, error) {
	if r.Name == "" && r.Values == nil {
		return nil, nil
	}
	return json.Marshal(r)
}

func decodeRelease(config applier.Config) (r release, err error) {
	if len(config.Values) > 0 {
		err = json.Unmarshal(config.Values, &r)
	}
	return r, err
}

// ReleaseOf returns the name and the values that an extension's chart gets under a config.
func ReleaseOf(extension string, config applier.Config) (name string, values []byte, _ error) {
	stored, err := decodeRelease(config)
	return cmp.Or(stored.Name, extension), stored.Values, err
}

// outputs returns the stored outputs that may be used again. That of a revision which was given up is not among them:
// a later one may have generated other passwords, and those are in use.
func (f Facts) outputs() map[applier.OutputKey]v1.ContentRef {
	outputs := map[applier.OutputKey]v1.ContentRef{}
	add := func(digest string, values, output v1.ContentRef) {
		if output.Name != "" {
			outputs[applier.OutputKey{Bundle: digest, Values: values.Digest}] = output
		}
	}
	if installed := f.Installed; installed != nil && !installed.Recorded {
		add(installed.Digest(), installed.Values, installed.Output)
	}
	for _, rev := range f.History {
		source := &rev.Spec.Source
		if source.Output.Name != "" && (!revision.IsArchived(rev) || revision.HasSucceeded(rev)) &&
			revision.RunsIn(rev, f.Extension.Spec.Namespace) {
			add(rev.Spec.Key.BundleDigest, source.Values, source.Output)
		}
	}
	return outputs
}

// Expand implements applier.Renderer.
func (r renderer) Expand(ctx context.Context, content []byte, config applier.Config) ([]byte, error) {
	if bundle.IsRegistry(content) {
		return nil, nil
	}
	decoded, err := bundle.Decode(content)
	if err != nil {
		return nil, err
	}
	wanted, err := decodeRelease(config)
	if err != nil {
		return nil, fmt.Errorf("the stored values are damaged: %w", err)
	}
	options := chart.Options{
		ReleaseName: cmp.Or(wanted.Name, r.extension.Name), Namespace: r.extension.Spec.Namespace, Values: wanted.Values,
		Upgrade: knownBy(r.extension, r.history).installed != nil, Revision: 1,
	}
	if options.Upgrade {
		options.Revision = r.nextReleaseRevision()
	}
	if options.Secrets, err = sourcedTexts(config); err != nil {
		return nil, err
	}
	if options.Cluster, err = r.Templates(r.extension); err != nil {
		return nil, err
	}
	output, err := chart.Expand(ctx, decoded, options, r.Discovery)
	if err != nil {
		return nil, err
	}
	return output.Encode()
}

// Recover implements applier.Renderer.
func (r renderer) Recover(ctx context.Context, encoded []byte) ([]byte, error) {
	output, err := chart.DecodeOutput(encoded)
	if err != nil {
		return nil, err
	}
	err = output.Recover(ctx, func(ctx context.Context, live *unstructured.Unstructured) error {
		if err := r.Get(ctx, live); err != nil {
			return err
		}
		// Revisor may read more than the extension may, so a chart must not get at another's values by naming them.
		if live.GetLabels()[v1.OwnerNameLabel] != r.extension.Name {
			return errors.New("it is not this extension's")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return output.Encode()
}

// nextReleaseRevision never repeats a number, since a chart may name a Job by it.
func (r renderer) nextReleaseRevision() int {
	latest := r.extension.Status.LatestRevision
	if newest := r.history.Newest(); newest != nil {
		latest = max(latest, newest.Spec.Revision)
	}
	underHelm, _ := strconv.Atoi(r.extension.Annotations[v1.HelmRevisionAnnotation]) // Without one it never moved.
	return max(underHelm, 1) + int(latest)
}

// renderStored takes the output that Expand gave, which is nil for an OLM bundle.
func renderStored(b *bundle.Bundle, output []byte, options render.Options) (render.Result, error) {
	if output == nil {
		return render.Render(b, options)
	}
	decoded, err := chart.DecodeOutput(output)
	if err != nil {
		return render.Result{}, err
	}
	return decoded.Install(b, options)
}
