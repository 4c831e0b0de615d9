package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/kube"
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
	decoded, options, err := r.chartOptions(content, config)
	if err != nil {
		return nil, err
	}
	if knownBy(r.extension, r.history).installed != nil {
		latest := r.extension.Status.LatestRevision
		if newest := r.history.Newest(); newest != nil {
			latest = max(latest, newest.Spec.Revision)
		}
		options = r.asUpgrade(options, latest+1)
	}
	output, err := chart.Expand(ctx, decoded, options, r.Discovery)
	if err != nil {
		return nil, err
	}
	return output.Encode()
}

// chartOptions are those of a first install.
func (r renderer) chartOptions(content []byte, config applier.Config) (_ *bundle.Bundle, options chart.Options, _ error) {
	decoded, err := bundle.Decode(content)
	if err != nil {
		return nil, options, err
	}
	wanted, err := decodeRelease(config)
	if err != nil {
		return nil, options, fmt.Errorf("the stored values are damaged: %w", err)
	}
	options = chart.Options{
		ReleaseName: cmp.Or(wanted.Name, r.extension.Name), Namespace: r.extension.Spec.Namespace, Values: wanted.Values,
		Revision: 1,
	}
	if options.Secrets, err = sourcedTexts(config); err != nil {
		return nil, options, err
	}
	options.Cluster, err = r.Templates(r.extension)
	return decoded, options, err
}

// asUpgrade never repeats a release's number, since a chart may name a Job by it.
func (r renderer) asUpgrade(options chart.Options, number int64) chart.Options {
	underHelm, _ := strconv.Atoi(r.extension.Annotations[v1.HelmRevisionAnnotation]) // Without one it never moved.
	options.Upgrade, options.Revision = true, max(underHelm, 1)+int(number)-1
	return options
}

// Recover implements applier.Renderer. It runs the templates in each way in which they may have run then. Only the same
// digest will do: any other output could drop an object, or restart a pod.
func (r renderer) Recover(ctx context.Context, content []byte, config applier.Config, installed revision.Stamp) ([]byte, error) {
	decoded, install, err := r.chartOptions(content, config)
	if err != nil {
		return nil, err
	}
	first := install
	first.Cluster = chart.Without{Cluster: install.Cluster, Extension: r.extension.Name}
	failure := errors.New("its templates now give another")
	for _, options := range []chart.Options{first, install, r.asUpgrade(install, installed.Revision)} {
		var encoded []byte
		output, err := chart.Expand(ctx, decoded, options, r.Discovery)
		if err == nil {
			err = output.Recover(ctx, r.getOwn)
		}
		if err == nil {
			encoded, err = output.Encode()
		}
		if err == nil && fingerprint.Digest(encoded) == installed.Output.Digest {
			return encoded, nil
		} else if apierrors.IsForbidden(err) || kube.IsTransient(err) {
			failure = fmt.Errorf("what it has generated cannot be read: %w", err)
		}
	}
	return nil, failure
}

// getOwn keeps a chart from getting at another's values by naming them. Revisor may read more than the extension may.
func (r renderer) getOwn(ctx context.Context, live *unstructured.Unstructured) error {
	if err := r.Get(ctx, live); err != nil {
		return err
	}
	if live.GetLabels()[v1.OwnerNameLabel] != r.extension.Name {
		return errors.New("it is not this extension's")
	}
	return nil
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
