package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// An IgnoredFinder tells which values of one revision of a chart count for nothing in another.
type IgnoredFinder func(from, to *v1.ClusterExtensionRevision) (chart.Ignored, error)

// IgnoredFinder reads the charts and the values from the store. A draft's are not there: its chart is pulled,
// and its values are those of wanted, which may be nil.
func (s Sources) IgnoredFinder(ctx context.Context, extension *v1.ClusterExtension, wanted *applier.Config) IgnoredFinder {
	return func(from, to *v1.ClusterExtensionRevision) (chart.Ignored, error) {
		after, err := s.storedRelease(ctx, to, wanted)
		if err != nil {
			return chart.Ignored{}, err
		}
		before, err := s.storedRelease(ctx, from, wanted)
		if apierrors.IsForbidden(err) {
			before = after // The earlier values only narrow down which are tried.
		} else if err != nil {
			return chart.Ignored{}, err
		}
		old, oldErr := s.archiveOf(ctx, from)
		next, err := s.archiveOf(ctx, to)
		if err := cmp.Or(oldErr, err); err != nil {
			return chart.Ignored{}, err
		}
		options := chart.Options{
			ReleaseName: cmp.Or(after.Name, extension.Name), Namespace: extension.Spec.Namespace, Upgrade: true,
		}
		// An earlier revision's config may be unreadable, so every value is masked in the error of a trial.
		for _, stored := range []release{before, after} {
			var all values
			_ = json.Unmarshal(stored.Values, &all) // It was stored as JSON, or is empty.
			options.Secrets = append(options.Secrets, secret.Texts(all)...)
		}
		if options.Cluster, err = s.Templates(extension); err != nil {
			return chart.Ignored{}, err
		}
		return chart.FindIgnored(ctx, chart.Version{Archive: old, Values: before.Values},
			chart.Version{Archive: next, Values: after.Values}, options)
	}
}

func (s Sources) storedRelease(
	ctx context.Context, rev *v1.ClusterExtensionRevision, wanted *applier.Config,
) (release, error) {
	ref := rev.Spec.Source.Values
	if wanted != nil && fingerprint.Digest(wanted.Values) == ref.Digest {
		return decodeRelease(*wanted)
	}
	values, err := s.Store.Get(ctx, ref)
	if err != nil {
		return release{}, fmt.Errorf("the values of revision %d: %w", rev.Spec.Revision, err)
	}
	return decodeRelease(applier.Config{Values: values})
}

func (s Sources) archiveOf(ctx context.Context, rev *v1.ClusterExtensionRevision) ([]byte, error) {
	content, err := s.Store.Get(ctx, rev.Spec.Source.Bundle)
	if err != nil {
		fetched, err := s.Images.Fetch(ctx, rev.Spec.Source.Image)
		if err != nil {
			return nil, err
		}
		content = fetched.Content
	}
	decoded, err := bundle.Decode(content)
	if err != nil {
		return nil, err
	}
	return decoded.Chart, nil
}

func ignoredValueRisks(from, to *v1.ClusterExtensionRevision, find IgnoredFinder) ([]v1.Risk, error) {
	hasValues := func(rev *v1.ClusterExtensionRevision) bool {
		return rev.Spec.Source.MediaType == v1.MediaTypeHelm && rev.Spec.Source.Values.Name != ""
	}
	if find == nil || !hasValues(from) || !hasValues(to) {
		return nil, nil
	}
	found, err := find(from, to)
	if err != nil {
		return nil, fmt.Errorf("finding the values that the new chart ignores: %w", err)
	}
	return IgnoredRisks(found), nil
}

// IgnoredRisks words what a search for ignored values has found.
func IgnoredRisks(found chart.Ignored) (risks []v1.Risk) {
	if len(found.Paths) > 0 {
		risks = append(risks, v1.Risk{Kind: v1.RiskIgnoredValue, Message: fmt.Sprintf(
			"the new chart ignores values that the old one used: %s; look in its values.yaml for what replaces them",
			firstFew(found.Paths))})
	}
	if len(found.Unknown) > 0 {
		risks = append(risks, v1.Risk{Kind: v1.RiskIgnoredValue, Message: fmt.Sprintf(
			"it is not known whether the new chart ignores %s: %s", firstFew(found.Unknown), found.Cause)})
	}
	return risks
}

func firstFew(paths []string) string {
	const most = 20
	if len(paths) <= most {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(paths[:most], ", "), len(paths)-most)
}
