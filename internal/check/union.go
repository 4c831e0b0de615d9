package check

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdvalidation "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// validUnion is unionOf, if the API server would take that.
func validUnion(ctx context.Context, live, wanted *crd) (*crd, error) {
	union, err := unionOf(live, wanted)
	if err != nil || equality.Semantic.DeepEqual(union.Spec, live.Spec) {
		return union, err
	}
	var before, after apiextensions.CustomResourceDefinition
	convert := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition
	if err := cmp.Or(convert(live.DeepCopy(), &before, nil), convert(union.DeepCopy(), &after, nil)); err != nil {
		return nil, err
	}
	if faults := crdvalidation.ValidateCustomResourceDefinitionUpdate(ctx, &after, &before); len(faults) > 0 {
		return nil, fmt.Errorf("no valid schema holds the fields of both: %s: %s", faults[0].Field, faults[0].Detail)
	}
	return union, nil
}

// unionOf returns live, widened so that the operator of wanted can do all that it could under its own CRD.
// It keeps the storage version and the conversion, and every object that live holds.
func unionOf(live, wanted *crd) (*crd, error) {
	union := live.DeepCopy()
	for _, version := range wanted.DeepCopy().Spec.Versions {
		if !version.Served {
			continue
		}
		if version.Name != storageVersion(live) && convertsByWebhook(wanted) && !convertsByWebhook(live) {
			return nil, fmt.Errorf("it lacks the conversion webhook for %s", version.Name)
		}
		kept := versionOf(union, version.Name)
		if kept == nil {
			version.Storage = false
			union.Spec.Versions = append(union.Spec.Versions, version)
			continue
		}
		kept.Served, kept.Subresources = true, unionOfSubresources(kept.Subresources, version.Subresources)
		kept.SelectableFields = unionOfLists(kept.SelectableFields, version.SelectableFields)
		if err := widenVersion(kept, &version); err != nil {
			return nil, err
		}
	}
	// Without a webhook, a write is pruned both by the version that it is made at and by the one that it is stored at.
	written, stored := versionOf(union, storageVersion(wanted)), versionOf(union, storageVersion(live))
	if convertsByWebhook(live) || written == nil || written == stored {
		return union, nil
	}
	if err := widenVersion(stored, versionOf(wanted, written.Name)); err != nil {
		return nil, err
	}
	return union, widenVersion(written, versionOf(live, stored.Name))
}

func widenVersion(kept, other *crdVersion) error {
	schema, err := unionOfSchemas("", schemaOf(kept), schemaOf(other))
	if err != nil {
		return fmt.Errorf("at %s, %w", kept.Name, err)
	}
	if !equality.Semantic.DeepEqual(schema, schemaOf(kept)) {
		kept.Schema = &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: schema}
	}
	return nil
}

// unionOfSubresources follows the operator on status, since a write of status by the other way is dropped or refused.
func unionOfSubresources(
	kept, wanted *apiextensionsv1.CustomResourceSubresources,
) *apiextensionsv1.CustomResourceSubresources {
	none := &apiextensionsv1.CustomResourceSubresources{}
	have, want := cmp.Or(kept, none), cmp.Or(wanted, none)
	union := &apiextensionsv1.CustomResourceSubresources{Status: want.Status, Scale: cmp.Or(have.Scale, want.Scale)}
	if equality.Semantic.DeepEqual(union, have) {
		return kept
	}
	return union
}

// unionOfSchemas returns a schema that keeps and accepts what either does. If kept already does, the result equals it.
func unionOfSchemas(path string, kept, other *schemaProps) (*schemaProps, error) {
	union := *kept
	switch {
	case coversType(kept, other):
	case coversType(other, kept):
		union.Type, union.XIntOrString = other.Type, other.XIntOrString
	default:
		return nil, fmt.Errorf("%s cannot be both %s and %s", pathText(path), typeText(kept), typeText(other))
	}
	if len(kept.Properties) > 0 && mapValues(other) != nil || len(other.Properties) > 0 && mapValues(kept) != nil {
		return nil, fmt.Errorf("%s cannot be both a map and an object with fields", pathText(path))
	}
	loosen(&union, other)

	// Where kept holds anything, the other's schema could only take from that.
	child := func(path string, ours, theirs *schemaProps) (*schemaProps, error) {
		switch {
		case ours != nil && theirs != nil:
			return unionOfSchemas(path, ours, theirs)
		case ours != nil || keepsUnknownFields(kept):
			return ours, nil
		}
		return theirs, nil
	}
	union.Properties = maps.Clone(kept.Properties)
	for _, name := range slices.Sorted(maps.Keys(other.Properties)) {
		switch field, err := child(path+"."+name, property(kept, name), property(other, name)); {
		case err != nil:
			return nil, err
		case field == nil:
		case union.Properties == nil:
			union.Properties = map[string]schemaProps{name: *field}
		default:
			union.Properties[name] = *field
		}
	}
	item, itemErr := child(path+"[*]", items(kept), items(other))
	if item != nil {
		union.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: item}
	}
	value, valueErr := child(path+".*", mapValues(kept), mapValues(other))
	if value != nil {
		union.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: value}
	} else if union.AdditionalProperties == nil {
		union.AdditionalProperties = other.AdditionalProperties
	}
	return &union, cmp.Or(itemErr, valueErr)
}

// coversType reports whether every value of narrow's type is also of wide's.
func coversType(wide, narrow *schemaProps) bool {
	switch {
	case wide.XIntOrString:
		return narrow.XIntOrString || narrow.Type == "integer" || narrow.Type == "string"
	case wide.Type == "number":
		return narrow.Type == "number" || narrow.Type == "integer"
	}
	return wide.Type == "" || wide.Type == narrow.Type
}

// loosen leaves on one node of a schema only the limits that other has too.
func loosen(s, other *schemaProps) {
	s.Default = cmp.Or(s.Default, other.Default)
	s.Nullable = s.Nullable || other.Nullable
	s.XEmbeddedResource = s.XEmbeddedResource || other.XEmbeddedResource
	if keepsUnknownFields(other) {
		s.XPreserveUnknownFields = other.XPreserveUnknownFields
	}
	if len(s.Enum) == 0 || len(other.Enum) == 0 {
		s.Enum = nil
	} else {
		s.Enum = unionOfLists(s.Enum, other.Enum)
	}
	s.Required = slices.DeleteFunc(slices.Clone(s.Required), func(name string) bool {
		return !slices.Contains(other.Required, name)
	})
	s.XValidations = slices.DeleteFunc(slices.Clone(s.XValidations), func(ours apiextensionsv1.ValidationRule) bool {
		return !slices.ContainsFunc(other.XValidations, func(theirs apiextensionsv1.ValidationRule) bool {
			return theirs.Rule == ours.Rule
		})
	})

	s.Minimum, s.Maximum = lowest(s.Minimum, other.Minimum), highest(s.Maximum, other.Maximum)
	s.ExclusiveMinimum = s.ExclusiveMinimum && other.ExclusiveMinimum
	s.ExclusiveMaximum = s.ExclusiveMaximum && other.ExclusiveMaximum
	s.MinLength, s.MaxLength = lowest(s.MinLength, other.MinLength), highest(s.MaxLength, other.MaxLength)
	s.MinItems, s.MaxItems = lowest(s.MinItems, other.MinItems), highest(s.MaxItems, other.MaxItems)
	s.MinProperties = lowest(s.MinProperties, other.MinProperties)
	s.MaxProperties = highest(s.MaxProperties, other.MaxProperties)

	s.Format, s.Pattern = ifSame(s.Format, other.Format), ifSame(s.Pattern, other.Pattern)
	s.MultipleOf, s.Not = ifSame(s.MultipleOf, other.MultipleOf), ifSame(s.Not, other.Not)
	s.AllOf, s.AnyOf, s.OneOf = ifSame(s.AllOf, other.AllOf), ifSame(s.AnyOf, other.AnyOf), ifSame(s.OneOf, other.OneOf)
	sameKeys := slices.Equal(s.XListMapKeys, other.XListMapKeys)
	if s.XListType != nil && *s.XListType != "atomic" && (!sameKeys || ifSame(s.XListType, other.XListType) == nil) {
		s.XListType, s.XListMapKeys = nil, nil
	}
}

// lowest and highest take nil for no bound.
func lowest[N int64 | float64](a, b *N) *N {
	if a == nil || b == nil {
		return nil
	}
	return new(min(*a, *b))
}

func highest[N int64 | float64](a, b *N) *N {
	if a == nil || b == nil {
		return nil
	}
	return new(max(*a, *b))
}

func ifSame[T any](a, b T) (same T) {
	if equality.Semantic.DeepEqual(a, b) {
		return a
	}
	return same
}

func unionOfLists[T any](kept, other []T) []T {
	union := slices.Clone(kept)
	for _, item := range other {
		if !slices.ContainsFunc(kept, func(known T) bool { return equality.Semantic.DeepEqual(known, item) }) {
			union = append(union, item)
		}
	}
	return union
}

func pathText(path string) string { return cmp.Or(strings.TrimPrefix(path, "."), "the object") }

func typeText(s *schemaProps) string { return cmp.Or(s.Type, "int-or-string") }

// Widen implements rollout.Preparer. It writes the union of the live CRD and the manifest, if those differ.
func (ch Checker) Widen(
	ctx context.Context, extension *v1.ClusterExtension, manifest *unstructured.Unstructured,
) error {
	if manifest.GroupVersionKind().GroupKind() != crdKind {
		return nil
	}
	wanted, err := AsCRD(manifest)
	if err != nil {
		return err
	}
	live := &crd{}
	if err := ch.client.Get(ctx, client.ObjectKeyFromObject(manifest), live); err != nil {
		return err
	}
	union, err := validUnion(ctx, live, wanted)
	if err != nil {
		return fmt.Errorf("it is kept for its objects, and does not fit this operator, since %w; "+
			"go back to the bundle that it came from", err)
	}
	if equality.Semantic.DeepEqual(union.Spec, live.Spec) {
		return nil
	}
	write := kube.Write{
		Extension: extension, Object: revision.IdentityOf(manifest), Content: digestOf(wanted), Rival: kube.RivalOf(live),
	}
	return ch.edit(ctx, write, live, func() {
		live.Spec = union.Spec
		markAs(unionDigest, live, wanted)
	})
}
