package helm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	// recordAnnotation is on a release's chart.
	recordAnnotation = "olm.operatorframework.io/record"
	recordFormat     = 1
	// keptAnnotation is on an object of the manifest whose resource policy the live object lacks.
	keptAnnotation           = "olm.operatorframework.io/kept-from-helm"
	resourcePolicyAnnotation = "helm.sh/resource-policy"
)

// barrier begins each manifest. `helm rollback` and `helm upgrade` look up the kinds of the current manifest before
// they write any object, so they fail on this one, which no cluster serves, and print its name.
// `helm uninstall` passes over it for its resource policy, and Objects since it is no line of JSON.
const barrier = `---
apiVersion: helm.olm.operatorframework.io/v1
kind: ReadOnlyRelease
metadata:
  name: Revisor manages this release. To change it, edit the ClusterExtension. For its state, run revisor status
  annotations:
    helm.sh/resource-policy: keep
`

var errUnknownFormat = errors.New("this version of Revisor did not make it")

// record is the stored format of what a release must know beside its manifest.
type record struct {
	Format              int                    `json:"format"`
	Key                 v1.RevisionKey         `json:"key"`
	Source              v1.RevisionSource      `json:"source"`
	CollisionProtection v1.CollisionProtection `json:"collisionProtection,omitempty"`
	Annotations         map[string]string      `json:"annotations"`
	Held                []v1.ObjectStatus      `json:"held,omitempty"`
	CheckWarnings       []string               `json:"checkWarnings,omitempty"`
}

// releaseOf returns the release that stores a revision. It has no name, number or time yet.
func releaseOf(rev *v1.ClusterExtensionRevision) (*releasev1.Release, error) {
	annotations := maps.Clone(rev.Annotations)
	delete(annotations, v1.SucceededAnnotation) // A label holds that.
	encoded, err := json.Marshal(record{
		Format: recordFormat, Key: rev.Spec.Key, Source: rev.Spec.Source, Annotations: annotations,
		CollisionProtection: rev.Spec.CollisionProtection,
		Held:                rev.Status.Held, CheckWarnings: rev.Status.CheckWarnings,
	})
	if err != nil {
		return nil, err
	}
	manifest, err := manifestOf(rev)
	return &releasev1.Release{
		Info: &releasev1.Info{Status: common.StatusDeployed, Description: rev.Annotations[v1.ChangeCauseAnnotation]},
		Chart: &chart.Chart{Metadata: &chart.Metadata{
			APIVersion: chart.APIVersionV2, Name: rev.Annotations[v1.PackageNameAnnotation],
			Version: revision.Version(rev), AppVersion: revision.Version(rev),
			Annotations: map[string]string{recordAnnotation: string(encoded)},
		}},
		Manifest: manifest, ApplyMethod: string(releasev1.ApplyMethodServerSideApply),
	}, err
}

// modernize gives the manifest of an earlier Revisor's release the barrier and the resource policies too.
func modernize(release *releasev1.Release) error {
	rev, err := revisionOf(release)
	if err == nil {
		release.Manifest, err = manifestOf(rev)
	}
	return err
}

// manifestOf returns a revision's objects, each a line of JSON. `helm uninstall` looks for the resource policy here
// and not in the cluster, so this tells it to keep them all: only the guard knows what may be deleted.
func manifestOf(rev *v1.ClusterExtensionRevision) (string, error) {
	var manifest strings.Builder
	manifest.WriteString(barrier)
	for _, entry := range revision.Entries(rev) {
		_, digest, err := revision.Describe(entry)
		var object unstructured.Unstructured
		if err := cmp.Or(err, object.UnmarshalJSON(entry.Object.Raw)); err != nil {
			return "", err
		}
		annotations := labels.Merge(object.GetAnnotations(), labels.Set{v1.ManifestDigestAnnotation: digest})
		if !annotations.Has(resourcePolicyAnnotation) {
			annotations[resourcePolicyAnnotation], annotations[keptAnnotation] = "keep", "true"
		}
		object.SetAnnotations(annotations)
		line, err := revision.Encode(&object)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&manifest, "---\n%s\n", line)
	}
	return manifest.String(), nil
}

// Objects returns the objects of a release's manifest that holds a line of JSON for each, as ours and OLMv1's do.
func Objects(manifest string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for line := range strings.Lines(manifest) {
		if !strings.HasPrefix(line, "{") {
			continue
		}
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON([]byte(line)); err != nil {
			// The error may quote the object, which may be a Secret.
			return nil, fmt.Errorf("object %d of the release's manifest is not valid", len(objects)+1)
		}
		objects = append(objects, object)
	}
	return objects, nil
}

// revisionOf returns the revision that stands for a release. That it was stored shows that it passed its checks.
func revisionOf(release *releasev1.Release) (*v1.ClusterExtensionRevision, error) {
	var stored record
	if release.Chart == nil || release.Chart.Metadata == nil {
		return nil, errUnknownFormat
	}
	err := json.Unmarshal([]byte(release.Chart.Metadata.Annotations[recordAnnotation]), &stored)
	if err != nil || stored.Format != recordFormat {
		return nil, errUnknownFormat
	}
	objects, err := Objects(release.Manifest)
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 {
		return nil, errors.New("its manifest is empty") // Enforcing that would delete the operator.
	}
	since := metav1.NewTime(release.Info.LastDeployed)
	rev := &v1.ClusterExtensionRevision{
		ObjectMeta: metav1.ObjectMeta{
			Name: revision.Name(release.Name, int64(release.Version)), CreationTimestamp: since,
			Labels: v1.OwnerLabels(release.Name), Annotations: labels.Merge(stored.Annotations, nil),
		},
		Spec: v1.ClusterExtensionRevisionSpec{
			LifecycleState: v1.LifecycleStateActive, Revision: int64(release.Version),
			Key: stored.Key, Source: stored.Source, CollisionProtection: stored.CollisionProtection,
		},
		Status: v1.ClusterExtensionRevisionStatus{Held: stored.Held, CheckWarnings: stored.CheckWarnings},
	}
	rev.Status.Conditions = []metav1.Condition{
		condition.True(v1.TypeValidated, v1.ReasonChecksPassed, ""),
		condition.True(v1.TypeProgressing, v1.ReasonRollingOut, ""),
	}
	for i := range rev.Status.Conditions {
		rev.Status.Conditions[i].LastTransitionTime = since
	}
	rev.Spec.Phases, err = phasesOf(stored.Source.MediaType, objects)
	return rev, err
}

func phasesOf(mediaType v1.MediaType, objects []*unstructured.Unstructured) ([]v1.Phase, error) {
	layout := revision.LayoutOf(mediaType, objects)
	var phases []v1.Phase
	for _, object := range layout.Sorted(objects) {
		annotations := object.GetAnnotations()
		if annotations[keptAnnotation] != "" {
			delete(annotations, resourcePolicyAnnotation)
		}
		delete(annotations, keptAnnotation)
		delete(annotations, v1.ManifestDigestAnnotation)
		object.SetAnnotations(annotations)
		raw, err := json.Marshal(object.Object)
		if err != nil {
			return nil, err
		}
		entry := v1.PhaseObject{Object: &runtime.RawExtension{Raw: raw}}
		phases = layout.Add(phases, object.GroupVersionKind().GroupKind(), entry)
	}
	return phases, nil
}
