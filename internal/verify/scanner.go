package verify

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// concurrentScans bounds the pages that are in memory while a whole wave is watched.
const concurrentScans = 4

// Scanner reads the custom resources of a revision's CRDs, a page at a time.
type Scanner struct {
	clients *kube.Clients
	turns   *semaphore.Weighted
}

// NewScanner makes no request.
func NewScanner(clients *kube.Clients) *Scanner {
	return &Scanner{clients: clients, turns: semaphore.NewWeighted(concurrentScans)}
}

// CRDsOf names a revision's CRDs.
func CRDsOf(rev *v1.ClusterExtensionRevision) (names []string) {
	for _, identity := range revision.Identities(rev) {
		if identity.GroupKind() == kube.CRD {
			names = append(names, identity.Name)
		}
	}
	return names
}

// Note returns the objects that are healthy, and says of which the health cannot be read. It keeps those of an earlier
// baseline, which may be zero, unless they have been edited since.
func (s *Scanner) Note(
	ctx context.Context, extension string, crds []string, rules Rules, earlier Baseline,
) (_ Baseline, notVerified []string, _ error) {
	if rules.Invalid != nil {
		return Baseline{}, nil, rules.Invalid
	}
	n := newNoter(extension, rules, earlier)
	versions, err := s.each(ctx, crds, earlier, func(object *unstructured.Unstructured) error { return n.add(ctx, object) })
	baseline := Baseline{Extension: extension, Versions: versions, Healthy: n.healthy, Checks: n.checks()}
	return baseline, n.notVerified(), cmp.Or(err, n.blindCheck())
}

// Look compares the objects with a baseline.
func (s *Scanner) Look(ctx context.Context, crds []string, rules Rules, baseline Baseline) Look {
	look := Look{At: time.Now(), Err: rules.Invalid}
	if look.Err == nil {
		_, look.Err = s.each(ctx, crds, baseline, func(object *unstructured.Unstructured) error {
			return look.add(ctx, rules, baseline, object)
		})
	}
	return look
}

// each visits the objects of the CRDs that exist, and returns the version at which it has read each CRD.
func (s *Scanner) each(
	ctx context.Context, crds []string, baseline Baseline, visit func(*unstructured.Unstructured) error,
) (map[string]string, error) {
	if err := s.turns.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.turns.Release(1)
	versions := map[string]string{}
	for _, name := range crds {
		crd, err := s.clients.CRDs.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("reading the CRD %s: %w", name, err)
		}
		version := versionToRead(crd, baseline.Versions[name])
		if version == "" {
			continue // No operator can manage what is not served.
		}
		resource := schema.GroupVersionResource{Group: crd.Spec.Group, Version: version, Resource: crd.Spec.Names.Plural}
		if _, err := s.clients.Pager.Each(ctx, resource, visit); err != nil {
			return nil, fmt.Errorf("listing %s: %w", name, err)
		}
		versions[name] = version
	}
	return versions, nil
}

// versionToRead returns a served version: the preferred one, or else the one that needs no conversion, or else any.
func versionToRead(crd *apiextensionsv1.CustomResourceDefinition, preferred string) string {
	var stored, first string
	for _, version := range crd.Spec.Versions {
		switch {
		case !version.Served:
		case version.Name == preferred:
			return preferred
		case version.Storage:
			stored = version.Name
		case first == "":
			first = version.Name
		}
	}
	return cmp.Or(stored, first)
}
