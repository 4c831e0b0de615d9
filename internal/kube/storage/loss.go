package storage

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
)

var (
	// ErrLoss is the cause for an object that has a field which the storage version cannot hold.
	ErrLoss = errors.New("would lose")
	// ErrHiddenLoss is the cause for one that may have such a field, at a version that is not served.
	ErrHiddenLoss = errors.New("may lose")
)

// lossPasses returns a pass for each stored version from which a rewrite could lose a field.
// No object can come to be stored at such a version any more, so what the passes find stays true.
func (m *Migrator) lossPasses(migration Migration) (passes []pass, _ error) {
	crd, storage := migration.CRD, migration.storageVersion()
	byWebhook := crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
	for _, name := range crd.Status.StoredVersions {
		version := versionOf(crd, name)
		if name == storage || version == nil {
			continue
		}
		from, fromErr := schemaOf(crd, name)
		to, toErr := schemaOf(crd, storage)
		if err := errors.Join(fromErr, toErr); err != nil {
			return nil, fmt.Errorf("reading its schemas: %w", err)
		}
		p := pass{version: name, outcome: "checked at " + name}
		switch {
		case byWebhook && version.Served:
			p.visit = m.roundTrip(migration, from)
		case byWebhook, !mayPrune(from, to):
			continue // What a webhook makes of a version that is not served is all that anybody can read.
		case version.Served:
			p.visit = func(_ context.Context, _ dynamic.ResourceInterface, object *unstructured.Unstructured) error {
				return lossOf(ErrLoss, prunedFields(object.Object, from, to), storage)
			}
		default:
			p.version = storage
			p.visit = func(_ context.Context, _ dynamic.ResourceInterface, object *unstructured.Unstructured) error {
				return lossOf(ErrHiddenLoss, hiddenFields(object, from, to), storage)
			}
		}
		passes = append(passes, p)
	}
	return passes, nil
}

func lossOf(cause error, fields []string, storage string) error {
	if len(fields) == 0 {
		return nil
	}
	return fmt.Errorf("%w %s on the way to %s", cause, strings.Join(fields, ", "), storage)
}

// roundTrip asks the API server what a webhook keeps. A dry run converts, prunes, and converts back.
func (m *Migrator) roundTrip(migration Migration, from *structural) visitor {
	return func(ctx context.Context, objects dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		after, err := m.patch(ctx, migration, objects, object, []byte(noChange), true)
		if err != nil {
			return fmt.Errorf("cannot be rewritten: %w", err)
		}
		if after.GetResourceVersion() != object.GetResourceVersion() {
			return nil // Another client has written it, and so stored it at the storage version.
		}
		// A webhook's Go types tell no empty value from an absent one.
		lost := missingFields("", withoutEmpty(contentOf(object.Object)), contentOf(after.Object), from)
		return lossOf(ErrLoss, lost, migration.storageVersion())
	}
}

func schemaOf(crd *apiextensionsv1.CustomResourceDefinition, name string) (*structural, error) {
	validation := versionOf(crd, name).Schema
	if crd.Spec.PreserveUnknownFields || validation == nil || validation.OpenAPIV3Schema == nil {
		return anything, nil
	}
	var props apiextensions.JSONSchemaProps
	convert := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps
	if err := convert(validation.OpenAPIV3Schema, &props, nil); err != nil {
		return nil, err
	}
	return structuralschema.NewStructural(&props)
}
