package storage

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

var (
	// ErrLoss is the cause for an object that has a field which the storage version cannot hold.
	ErrLoss = errors.New("would lose")
	// ErrHiddenLoss is the cause for one that may have such a field, at a version that is not served.
	ErrHiddenLoss = errors.New("may lose")
)

// verify makes a pass for each stored version from which a rewrite could lose a field, and then the others.
// No object can come to be stored at such a version any more, so what the passes find stays true.
func (j job) verify(ctx context.Context, others ...pass) error {
	var passes []pass
	crd, storage := j.CRD, j.storageVersion()
	byWebhook := crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
	for _, version := range crd.Spec.Versions {
		if version.Storage || !apihelpers.IsStoredVersion(crd, version.Name) {
			continue
		}
		from, fromErr := schemaOf(crd, version.Name)
		to, toErr := schemaOf(crd, storage)
		if err := errors.Join(fromErr, toErr); err != nil {
			return fmt.Errorf("reading its schemas: %w", err)
		}
		p := pass{version: version.Name, outcome: "checked at " + version.Name}
		switch {
		case byWebhook && version.Served:
			p.visit = j.roundTrip(from)
		case byWebhook, !mayPrune(from, to):
			continue // What a webhook makes of a version that is not served is all that anybody can read.
		case version.Served:
			p.visit = func(_ context.Context, object *unstructured.Unstructured) error {
				return lossOf(ErrLoss, prunedFields(object.Object, from, to), storage)
			}
		default:
			p.version = storage
			p.visit = func(_ context.Context, object *unstructured.Unstructured) error {
				return lossOf(ErrHiddenLoss, hiddenFields(object, from, to), storage)
			}
		}
		passes = append(passes, p)
	}
	return j.run(ctx, append(passes, others...)...)
}

func lossOf(cause error, fields []string, storage string) error {
	if len(fields) == 0 {
		return nil
	}
	return fmt.Errorf("%w %s on the way to %s", cause, strings.Join(fields, ", "), storage)
}

// roundTrip asks the API server what a webhook keeps. A dry run converts, prunes, and converts back.
func (j job) roundTrip(from *structural) visitor {
	return func(ctx context.Context, object *unstructured.Unstructured) error {
		after, err := j.patch(ctx, object, []byte(noChange), true)
		if err != nil {
			return fmt.Errorf("cannot be rewritten: %w", err)
		}
		if after.GetResourceVersion() != object.GetResourceVersion() {
			return nil // Another client has written it, and so stored it at the storage version.
		}
		// A webhook's Go types tell no empty value from an absent one.
		lost := missingFields("", withoutEmpty(contentOf(object.Object)), contentOf(after.Object), from)
		return lossOf(ErrLoss, lost, j.storageVersion())
	}
}

func schemaOf(crd *apiextensionsv1.CustomResourceDefinition, name string) (*structural, error) {
	validation, err := apihelpers.GetSchemaForVersion(crd, name)
	if crd.Spec.PreserveUnknownFields || validation == nil || validation.OpenAPIV3Schema == nil {
		return anything, err
	}
	var props apiextensions.JSONSchemaProps
	convert := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps
	if err := convert(validation.OpenAPIV3Schema, &props, nil); err != nil {
		return nil, err
	}
	return structuralschema.NewStructural(&props)
}
