package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
)

// validator treats an object as the API server would under one schema.
type validator struct {
	structural *structuralschema.Structural
	openAPI    validation.SchemaValidator
	// rules is nil for a schema that has none, and then finds no fault.
	rules *cel.Validator
}

func newValidator(schema *schemaProps) (*validator, error) {
	var internal apiextensions.JSONSchemaProps
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(schema, &internal, nil)
	if err != nil {
		return nil, err
	}
	structural, err := structuralschema.NewStructural(&internal)
	if err != nil {
		return nil, err
	}
	// The code below assumes a structural schema, which only the API server has checked so far.
	if errs := structuralschema.ValidateStructural(nil, structural); len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	openAPI, _, err := validation.NewSchemaValidator(&internal)
	if err != nil {
		return nil, err
	}
	return &validator{structural, openAPI, cel.NewValidator(structural, true, celconfig.PerCallLimit)}, nil
}

func (v *validator) prune(object map[string]any) []string {
	tracking := structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
	return pruning.PruneWithOptions(object, v.structural, true, tracking)
}

// holds reports whether nothing of an object would be pruned.
func (v *validator) holds(object map[string]any) bool {
	return len(v.prune(runtime.DeepCopyJSON(object))) == 0
}

// admit returns the fields that would be pruned from an object, and what would be invalid in the rest.
func (v *validator) admit(ctx context.Context, stored map[string]any) (pruned []string, invalid field.ErrorList) {
	object := runtime.DeepCopyJSON(stored)
	pruned = v.prune(object)
	// The object is its own predecessor: transition rules must allow an update that changes nothing.
	return pruned, v.validate(ctx, object, object)
}

func (v *validator) validate(ctx context.Context, object map[string]any, old any) field.ErrorList {
	defaulting.PruneNonNullableNullsWithoutDefaults(object, v.structural)
	defaulting.Default(object, v.structural)

	invalid := validation.ValidateCustomResource(nil, object, v.openAPI)
	invalid = append(invalid, listtype.ValidateListSetsAndMaps(nil, v.structural, object)...)
	if !slices.ContainsFunc(invalid, func(e *field.Error) bool { return e.Type == field.ErrorTypeTypeInvalid }) {
		broken, _ := v.rules.Validate(ctx, nil, v.structural, object, old, celconfig.RuntimeCELCostBudget)
		invalid = append(invalid, broken...)
	}
	return invalid
}

// refusalsOfEdit returns why an update that changes only an object's metadata would be refused.
// The API server ratchets: it lets most invalid values pass for as long as they stay the same.
func (v *validator) refusalsOfEdit(ctx context.Context, stored map[string]any) field.ErrorList {
	old := runtime.DeepCopyJSON(stored)
	v.prune(old)
	defaulting.PruneNonNullableNullsWithoutDefaults(old, v.structural)
	defaulting.Default(old, v.structural)
	edited := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(old)}
	edited.SetGeneration(edited.GetGeneration() + 1)

	pair := common.NewCorrelatedObject(edited.Object, old, &model.Structural{Structural: v.structural})
	ratcheting := validation.WithRatcheting(pair)
	refusals := validation.ValidateCustomResourceUpdate(nil, edited.Object, old, v.openAPI, ratcheting)
	broken, _ := v.rules.Validate(
		ctx, nil, v.structural, edited.Object, old, celconfig.RuntimeCELCostBudget, cel.WithRatcheting(pair))
	return append(refusals, broken...)
}

// Admit treats an object as the API server would under a CRD's schema, for someone who may not ask that to try.
// It fills in the defaults. old is nil for a new object.
func Admit(
	ctx context.Context, definition *apiextensionsv1.CustomResourceDefinition, object, old map[string]any,
) error {
	v, err := newValidator(schemaOf(versionOf(definition, storageVersion(definition))))
	if err != nil {
		return err
	}
	var before any
	if old != nil {
		before = old
	}
	var faults []error
	for _, path := range v.prune(object) {
		faults = append(faults, fmt.Errorf("unknown field %q", path))
	}
	metadata, at := &unstructured.Unstructured{Object: object}, field.NewPath("metadata")
	invalid := apivalidation.ValidateObjectMetaAccessor(metadata, false, apivalidation.NameIsDNSSubdomain, at)
	for _, fault := range append(invalid, v.validate(ctx, object, before)...) {
		faults = append(faults, fault)
	}
	return errors.Join(faults...)
}

// schemaChange finds what moving from one schema to another does to objects.
type schemaChange struct{ from, to *validator }

func newSchemaChange(from, to *schemaProps) (change schemaChange, err error) {
	if change.from, err = newValidator(from); err != nil {
		return change, fmt.Errorf("the installed schema is not valid: %w", err)
	}
	if change.to, err = newValidator(to); err != nil {
		return change, fmt.Errorf("the new schema is not valid: %w", err)
	}
	return change, nil
}

// losses says which pruned fields count as lost.
type losses bool

const (
	// anyField is for choices that block nothing.
	anyField losses = true
	// beyondDefaults spares a field that holds its old default, unless an applied manifest sets it.
	// Every object has such a field, and no edit can remove it.
	beyondDefaults losses = false
)

// harm words what a change does to one object.
type harm struct {
	lost, invalid []string
	// staleStatus is what becomes invalid under status while every update still passes. The new operator rewrites that.
	staleStatus []string
	// cure is set where a plain edit is none.
	cure string
}

// harm leaves out the faults that an object already has, which are not the change's doing.
func (c schemaChange) harm(ctx context.Context, object map[string]any, counted losses) harm {
	var found harm
	pruned, invalid := c.to.admit(ctx, object)
	if len(pruned) > 0 && counted == beyondDefaults {
		pruned = c.to.prune(withoutDefaults(object, c.from.structural, appliedPaths(object)))
		if len(pruned) > len(c.to.prune(withoutDefaults(object, c.from.structural, nil))) {
			found.cure = "remove these fields from the objects' manifests, and apply those again"
		}
	}
	for _, path := range pruned {
		found.lost = append(found.lost, "would lose "+path)
	}
	if len(invalid) == 0 {
		return found
	}
	_, already := c.from.admit(ctx, object)
	refusals := sync.OnceValue(func() field.ErrorList { return c.to.refusalsOfEdit(ctx, object) })
	for _, fault := range invalid {
		isSame := func(other *field.Error) bool { return other.Error() == fault.Error() }
		if slices.ContainsFunc(already, isSame) {
			continue
		}
		// The value stays out: more people can read an extension's status than its custom resources.
		shown := *fault
		shown.BadValue = field.OmitValueType{}
		// An operator cannot decode a value of another type, and so could not rewrite it.
		if isUnderStatus(fault) && fault.Type != field.ErrorTypeTypeInvalid && !slices.ContainsFunc(refusals(), isSame) {
			found.staleStatus = append(found.staleStatus, shown.Error())
			continue
		}
		found.invalid = append(found.invalid, "would become invalid: "+shown.Error())
		if fault.Type == field.ErrorTypeRequired && prunesPath(c.from.structural, fault.Field) {
			found.cure = "delete the objects that lack a field which the installed CRD cannot hold"
		}
	}
	slices.Sort(found.invalid)
	slices.Sort(found.staleStatus)
	return found
}

func isUnderStatus(fault *field.Error) bool {
	return fault.Field == "status" || strings.HasPrefix(fault.Field, "status.")
}

// prunesPath reports whether a schema has no place for a field such as spec.ports[0].name. It is false in doubt.
func prunesPath(s *structuralschema.Structural, path string) bool {
	for step := range strings.SplitSeq(path, ".") {
		name, _, _ := strings.Cut(step, "[")
		child, known := s.Properties[name]
		if !known {
			return !s.XPreserveUnknownFields && s.AdditionalProperties == nil
		}
		s = &child
		for s.Items != nil {
			s = s.Items
		}
	}
	return false
}
