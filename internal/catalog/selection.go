package catalog

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Selector picks ClusterCatalogs by their labels.
type Selector struct{ labels.Selector }

// Everything picks every catalog.
func Everything() Selector { return Selector{labels.Everything()} }

// NewSelector takes an absent selector, like an empty one, to pick every catalog.
func NewSelector(selector *metav1.LabelSelector) (Selector, error) {
	if selector == nil {
		return Everything(), nil
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return Selector{}, fmt.Errorf("spec.source.catalog.selector: %w", err)
	}
	return Selector{parsed}, nil
}

// Matches counts the name label as set even before the controller has written it.
func (s Selector) Matches(c *v1.ClusterCatalog) bool {
	return s.Selector.Matches(labels.Merge(c.Labels, labels.Set{v1.CatalogNameLabel: c.Name}))
}

// ExcludesName reports whether the selector rules out a catalog of this name, whatever its other labels.
func (s Selector) ExcludesName(name string) bool {
	requirements, _ := s.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return r.Key() == v1.CatalogNameLabel && !r.Matches(labels.Set{v1.CatalogNameLabel: name})
	})
}

// Enabled reports whether extensions may use the catalog.
func Enabled(c *v1.ClusterCatalog) bool {
	return c.DeletionTimestamp == nil && c.Spec.AvailabilityMode != v1.AvailabilityModeUnavailable
}

// NotServing says why a catalog has no content.
func NotServing(c *v1.ClusterCatalog) error {
	progressing := meta.FindStatusCondition(c.Status.Conditions, v1.TypeProgressing)
	if progressing == nil || progressing.Reason == v1.ReasonSucceeded {
		return errors.New("it is being loaded")
	}
	return errors.New(progressing.Message)
}

// QueryFor reads an extension's catalog source.
func QueryFor(filter *v1.CatalogFilter, installed *Bundle) (Query, Selector, error) {
	versions, err := ParseRange(filter.Version)
	if err != nil {
		return Query{}, Selector{}, fmt.Errorf("spec.source.catalog.version: %w", err)
	}
	selector, err := NewSelector(filter.Selector)
	return Query{
		Package: filter.PackageName, Range: versions, Channels: filter.Channels, Installed: installed,
		Skip:          filter.SkipVersions,
		SelfCertified: filter.UpgradeConstraintPolicy == v1.UpgradeConstraintPolicySelfCertified,
	}, selector, err
}

// Listed is a ClusterCatalog with its index, or with the reason why that is not at hand.
type Listed struct {
	*v1.ClusterCatalog
	Index   *Index
	Problem error
}

// Selection is the enabled catalogs that a selector picks.
type Selection struct {
	Loaded   []Catalog
	unloaded []Listed
	selector Selector
}

// Select applies the selector.
func (s Selector) Select(all []Listed) Selection {
	selection := Selection{selector: s}
	for _, listed := range all {
		switch {
		case !Enabled(listed.ClusterCatalog) || !s.Matches(listed.ClusterCatalog):
		case listed.Index == nil:
			selection.unloaded = append(selection.unloaded, listed)
		default:
			selection.Loaded = append(selection.Loaded, Catalog{
				Name: listed.Name, Priority: listed.Spec.Priority, Index: listed.Index,
			})
		}
	}
	return selection
}

// ErrNotLoaded means that the answer is not known until a catalog has loaded.
var ErrNotLoaded = errors.New("waiting for catalog")

// Resolve answers only if no catalog that is still to load could change the answer.
func (s Selection) Resolve(query Query) (Choice, error) {
	if len(s.Loaded)+len(s.unloaded) == 0 && !s.selector.Empty() {
		return Choice{}, fmt.Errorf("no available ClusterCatalog matches the selector %s", s.selector)
	}
	choice, err := Resolve(s.Loaded, query)
	for _, waiting := range s.unloaded {
		if err != nil || choice.deprecated || choice.priority <= waiting.Spec.Priority {
			return Choice{}, fmt.Errorf("%w %q, which may have %s: %w", ErrNotLoaded, waiting.Name, query.Package,
				waiting.Problem)
		}
	}
	return choice, err
}
