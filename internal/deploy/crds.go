package deploy

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/config"
)

const partOfLabel = "app.kubernetes.io/part-of"

func applyCommand() string {
	if v1.BesideOLMv1() {
		return "revisor manifests --image REF " + besideFlag + " | kubectl apply --server-side"
	}
	return "revisor manifests --image REF | kubectl apply --server-side"
}

// Definition returns the CRD that this program has for one of its resources.
func Definition(resource string) (*apiextensionsv1.CustomResourceDefinition, error) {
	definition := &apiextensionsv1.CustomResourceDefinition{}
	return definition, readFile("crd/"+v1.OLMGroup+"_"+resource+".yaml", definition)
}

// checkCRDs returns a fault for each of our CRDs that the cluster does not serve as we need it.
func checkCRDs(ctx context.Context, client apiextensionsclient.CustomResourceDefinitionInterface) (faults []string, err error) {
	files, err := fs.Glob(config.Files, "crd/*.yaml")
	if err != nil {
		return nil, err
	}
	var missing []string
	for _, file := range files {
		var ours apiextensionsv1.CustomResourceDefinition
		if err := readFile(file, &ours); err != nil {
			return nil, err
		}
		live, err := client.Get(ctx, ours.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			missing = append(missing, ours.Name)
		case err != nil:
			return nil, err
		default:
			if fault := faultOf(live, &ours); fault != "" {
				faults = append(faults, "CustomResourceDefinition "+ours.Name+" "+fault)
			}
		}
	}
	if len(missing) > 0 {
		faults = append(faults, fmt.Sprintf("these CRDs are missing: %s; install them with: %s -f -",
			strings.Join(missing, ", "), applyCommand()))
	}
	return faults, nil
}

// faultOf accepts a newer CRD than ours, since an upgrade applies the CRDs while the old controller still runs.
func faultOf(live, ours *apiextensionsv1.CustomResourceDefinition) string {
	replace := applyCommand() + " --force-conflicts -f -"
	if live.Labels[partOfLabel] != ours.Labels[partOfLabel] {
		return "is not Revisor's; if it is OLMv1's: " + runBeside + "; or stop OLMv1 and replace the CRD, without deleting it, with: " + replace
	}
	if live.DeletionTimestamp != nil {
		return "is being deleted; to let that finish and keep the operators, remove the finalizers of the ClusterExtensions, then run: " +
			applyCommand() + " -f -"
	}
	for _, version := range ours.Spec.Versions {
		i := slices.IndexFunc(live.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
			return v.Name == version.Name && v.Served && v.Schema != nil
		})
		if i < 0 {
			return fmt.Sprintf("does not serve %s; update it with: %s", version.Name, replace)
		}
		if field := missingField(live.Spec.Versions[i].Schema.OpenAPIV3Schema, version.Schema.OpenAPIV3Schema); field != "" {
			return fmt.Sprintf("lacks the field %s, so it is older than this controller or another program has replaced it; update it with: %s", field[1:], replace)
		}
	}
	return ""
}

// missingField returns the path of the first field of ours that live lacks, and that the API server would drop.
func missingField(live, ours *apiextensionsv1.JSONSchemaProps) string {
	if ours.Items != nil && live.Items != nil {
		return missingField(live.Items.Schema, ours.Items.Schema)
	}
	for _, name := range slices.Sorted(maps.Keys(ours.Properties)) {
		liveField, found := live.Properties[name]
		if !found {
			return "." + name
		}
		if below := missingField(&liveField, new(ours.Properties[name])); below != "" {
			return "." + name + below
		}
	}
	return ""
}
