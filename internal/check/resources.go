package check

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// resources is the rollout.Checker for the objects that a chart has of its own CRDs. The API server could judge them
// only by the CRDs that it has now.
type resources struct{}

// Check implements rollout.Checker.
func (resources) Check(ctx context.Context, review rollout.Review) (verdict rollout.Verdict, _ error) {
	phases := review.Revision.Spec.Phases
	hasRun := review.Rollback ||
		review.Installed != nil && revision.ContentOf(review.Installed) == revision.ContentOf(review.Revision)
	if hasRun || len(phases) == 0 || phases[len(phases)-1].Name != revision.ResourcePhase {
		return verdict, nil
	}
	byKind := map[schema.GroupKind][]v1.ObjectIdentity{}
	for _, id := range review.Objects {
		byKind[id.GroupKind()] = append(byKind[id.GroupKind()], id)
	}
	// A webhook may fill in what the schema asks for. It is not shown a field that the schema lacks.
	isMutated := slices.ContainsFunc(review.Objects, func(id v1.ObjectIdentity) bool {
		return id.Kind == "MutatingWebhookConfiguration"
	})
	for _, id := range byKind[crdKind] {
		manifest, err := review.Load(ctx, id)
		if err != nil {
			return verdict, err
		}
		kind, _, _ := unstructured.NestedString(manifest.Object, "spec", "names", "kind")
		own := byKind[schema.GroupKind{Group: schema.ParseGroupResource(id.Name).Group, Kind: kind}]
		faults, err := misfits(ctx, review, manifest, own, isMutated)
		verdict.Faults = append(verdict.Faults, faults...)
		if err != nil {
			return verdict, err
		}
	}
	return verdict, nil
}

// misfits judges the objects of one CRD. What is wrong with the CRD itself is for its own check to say.
func misfits(
	ctx context.Context, review rollout.Review, manifest *unstructured.Unstructured, own []v1.ObjectIdentity, isMutated bool,
) (faults []v1.Finding, _ error) {
	validators := map[string]*validator{}
	for _, id := range own {
		version := id.GroupVersionKind().Version
		if _, compiled := validators[version]; !compiled {
			validators[version] = validatorFor(manifest, version)
		}
		object, err := review.Load(ctx, id)
		if err != nil {
			return nil, err
		}
		if v := validators[version]; v != nil {
			if found := v.faultsOf(ctx, object.Object, isMutated); found.count > 0 {
				faults = append(faults, v1.Finding{
					Object: id, Code: CodeInvalidManifest, Cause: "does not fit its CRD: " + found.String(),
					Cure: "correct the values, or the object with spec.config.inline.patches",
				})
			}
		}
	}
	return faults, nil
}

// validatorFor is nil for a CRD that is malformed, or lacks the version.
func validatorFor(manifest *unstructured.Unstructured, version string) *validator {
	definition, err := AsCRD(manifest)
	if err != nil || versionOf(definition, version) == nil {
		return nil
	}
	v, _ := newValidator(schemaOf(versionOf(definition, version)))
	return v
}

func (v *validator) faultsOf(ctx context.Context, manifest map[string]any, onlyUnknown bool) (found summary) {
	object := runtime.DeepCopyJSON(manifest)
	for _, path := range v.prune(object) {
		found.add(path + ": unknown field")
	}
	if !onlyUnknown {
		for _, fault := range v.validate(ctx, object, nil) {
			found.add(fault.Field + ": " + cmp.Or(fault.Detail, fault.Type.String())) // Its value may be secret.
		}
	}
	return found
}

// isShipped reports whether a stored object has nothing but what the chart of its CRD has given it, and a status.
// It is no user's data then, and the revision that brings the CRD brings its next manifest.
func isShipped(object *unstructured.Unstructured, live *crd) bool {
	annotations := object.GetAnnotations()
	if !revision.ParseStamp(annotations[v1.WrittenForAnnotation]).IsManifests() ||
		annotations[v1.ManifestDigestAnnotation] == guard.ReleasedDigest || guard.IsMarkedKeep(annotations) ||
		object.GetLabels()[v1.OwnerNameLabel] != live.Labels[v1.OwnerNameLabel] {
		return false
	}
	noData := fieldpath.NewSet(fieldpath.MakePathOrDie("metadata"), fieldpath.MakePathOrDie("status"))
	for _, entry := range object.GetManagedFields() {
		if entry.Manager != v1.FieldManager && !kube.FieldsOf(entry).RecursiveDifference(noData).Empty() {
			return false
		}
	}
	return kube.IsWrittenByUs(object)
}
