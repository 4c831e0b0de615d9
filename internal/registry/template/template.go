// Package template names a catalog's image by the version of the cluster.
package template

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/clusterversion"
)

// ErrInvalid marks a template that this cluster cannot fill in.
var ErrInvalid = errors.New("the annotation " + v1.CatalogImageTemplateAnnotation + " cannot be filled in")

// A Cluster tells its versions.
type Cluster struct {
	Reader client.Reader
	Config *rest.Config
}

// ImageOf returns the image that a catalog asks for: its template's, or else its spec's.
func (c Cluster) ImageOf(ctx context.Context, catalog *v1.ClusterCatalog) (string, error) {
	if template := catalog.Annotations[v1.CatalogImageTemplateAnnotation]; template != "" {
		return c.expand(ctx, template)
	}
	return catalog.Spec.Source.Image.Ref, nil
}

func (c Cluster) expand(ctx context.Context, template string) (string, error) {
	image := strings.TrimSpace(template)
	for product, read := range map[string]func(context.Context) (string, error){
		"kube": c.kubernetesVersion, "openshift": c.openShiftVersion,
	} {
		if !strings.Contains(image, "{"+product+"_") {
			continue
		}
		text, err := read(ctx)
		if err != nil {
			return "", fmt.Errorf("reading the cluster's version: %w", err)
		}
		if running, err := version.ParseGeneric(text); err == nil {
			parts := map[string]uint{"major": running.Major(), "minor": running.Minor(), "patch": running.Patch()}
			for part, number := range parts {
				image = strings.ReplaceAll(image, "{"+product+"_"+part+"_version}", fmt.Sprint(number))
			}
		}
	}
	if left := variable.FindString(image); left != "" {
		return "", fmt.Errorf("%w: %.60s has no value here; use {kube_major_version}, {kube_minor_version} and "+
			"{kube_patch_version}, or on OpenShift the same with openshift_", ErrInvalid, left)
	}
	return image, nil
}

var variable = regexp.MustCompile(`\{[^}]*\}`)

func (c Cluster) kubernetesVersion(context.Context) (string, error) {
	server, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return "", err
	}
	info, err := server.ServerVersion()
	if err != nil {
		return "", err
	}
	return info.GitVersion, nil
}

// openShiftVersion is "" on any other cluster.
func (c Cluster) openShiftVersion(ctx context.Context) (string, error) {
	return clusterversion.Read(ctx, func(ctx context.Context, object *unstructured.Unstructured) error {
		return c.Reader.Get(ctx, client.ObjectKeyFromObject(object), object)
	})
}

var (
	openShiftDefault = regexp.MustCompile(
		`^openshift-marketplace/((redhat|certified|community)-operators|redhat-marketplace)$`)
	versionTag = regexp.MustCompile(`:v\d+\.\d+$`)
)

// Of returns the template that the image of one of OLMv0's CatalogSources follows, or "" if that stays as it is.
func (c Cluster) Of(ctx context.Context, source client.Object, image string) (string, error) {
	template := source.GetAnnotations()[v1.CatalogImageTemplateAnnotation]
	implied := template == ""
	if implied {
		if !openShiftDefault.MatchString(client.ObjectKeyFromObject(source).String()) || !versionTag.MatchString(image) {
			return "", nil
		}
		template = versionTag.ReplaceAllLiteralString(image, ":v{openshift_major_version}.{openshift_minor_version}")
	}
	today, err := c.expand(ctx, template)
	// An administrator may have put a source with an older tag in a default's place.
	heldBack := implied && today != image && source.GetAnnotations()["operatorframework.io/managed-by"] == ""
	switch {
	case errors.Is(err, ErrInvalid), err == nil && heldBack:
		return "", nil
	case err != nil:
		return "", err
	}
	return template, nil
}
