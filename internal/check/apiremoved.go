package check

import (
	"context"
	"fmt"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"

	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/storage"
)

// censusTimeout bounds the lists, which may wait on a dead conversion webhook.
const censusTimeout = time.Minute

// Writers names who writes a CRD's objects at some of its versions, or returns "" if nobody does.
type Writers func(definition *apiextensionsv1.CustomResourceDefinition, versions []string) (string, error)

// Census reads from a cluster who writes custom resources.
type Census struct{ migrator *storage.Migrator }

// NewCensus makes no request.
func NewCensus(config *rest.Config) *Census {
	return &Census{storage.NewMigrator(config, &kube.Writer{})}
}

// Writers returns nil for a nil Census.
func (c *Census) Writers(ctx context.Context) Writers {
	if c == nil {
		return nil
	}
	return func(definition *crd, versions []string) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, censusTimeout)
		defer cancel()
		return c.migrator.Writers(ctx, storage.Migration{CRD: definition, Removed: versions})
	}
}

// removedAPIs finds a risk also where nobody writes the version, since nothing records who reads it.
func removedAPIs(from, to Release) ([]string, error) {
	return eachCRD(from, to, func(old, next *crd) string {
		if old == nil {
			return ""
		}
		var gone []string
		for _, version := range old.Spec.Versions {
			if kept := versionOf(next, version.Name); kept == nil || version.Served && !kept.Served {
				gone = append(gone, version.Name)
			}
		}
		if len(gone) == 0 {
			return ""
		}
		risk := fmt.Sprintf("removes %s from the API of %s", strings.Join(gone, ", "), next.Name)
		if from.Writers == nil {
			return risk
		}
		switch writers, err := from.Writers(old, gone); {
		case err != nil:
			return risk + "; who still writes that is not known: " + err.Error()
		case writers == "":
			return risk + "; no object names a client that still writes that"
		default:
			return risk + "; it is still written by " + writers
		}
	})
}
