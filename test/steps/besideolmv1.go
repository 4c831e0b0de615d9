package steps

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/deploy"
)

// Under Revisor's own API group, every scenario runs on a cluster that has OLMv1 as OpenShift does: its CRDs, its
// controller, and an extension and a catalog with the names that scenarios like. None of that may change.

const olmV1CRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.olm.operatorframework.io, labels: {app.kubernetes.io/part-of: olm}}
spec:
  group: olm.operatorframework.io
  scope: Cluster
  names: {plural: %[1]ss, kind: %[2]s}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// olmV1Objects have the owner labels where it says OWNED. The workloads have no pods, which scenarios would count.
const olmV1Objects = `
{apiVersion: v1, kind: Namespace, metadata: {name: olmv1}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator-controller-controller-manager, namespace: olmv1}
spec: {paused: true, selector: {matchLabels: {app: olm}}, template: {metadata: {labels: {app: olm}}, spec: {containers: [{name: olm, image: olm}]}}}
---
apiVersion: olm.operatorframework.io/v1
kind: ClusterCatalog
metadata: {name: main, finalizers: [olm.operatorframework.io/delete-server-cache]}
spec: {source: {type: Image, image: {ref: "registry.invalid/catalog:1"}}}
---
apiVersion: olm.operatorframework.io/v1
kind: ClusterExtension
metadata: {name: widgets, finalizers: [olm.operatorframework.io/cleanup-unpack-cache, olm.operatorframework.io/cleanup-contentmanager-cache]}
spec: {namespace: olmv1, serviceAccount: {name: installer}, source: {sourceType: Catalog, catalog: {packageName: heirlooms}}}
---
{apiVersion: olm.operatorframework.io/v1, kind: ClusterObjectSet, metadata: {name: widgets-1, finalizers: [olm.operatorframework.io/teardown], OWNED}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: heirlooms-settings, namespace: olmv1, OWNED}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: heirlooms-operator, namespace: olmv1, OWNED}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: heirlooms-reader, OWNED}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: heirlooms-operator, namespace: olmv1, OWNED}
spec: {paused: true, selector: {matchLabels: {app: heirlooms}}, template: {metadata: {labels: {app: heirlooms}}, spec: {containers: [{name: manager, image: heirlooms}]}}}
`

// writeCRDsBesideOLMv1 fills a folder with OLMv1's CRDs, and with those that `revisor manifests` prints.
func writeCRDsBesideOLMv1(folder string) error {
	files := map[string][]byte{}
	for _, kind := range []string{"ClusterExtension", "ClusterCatalog", "ClusterObjectSet"} {
		files[kind] = fmt.Appendf(nil, olmV1CRD, strings.ToLower(kind), kind)
	}
	objects, err := deploy.Manifests(deploy.Options{Image: "unused", Namespace: systemNamespace})
	if err != nil {
		return err
	}
	for _, object := range objects {
		if files[object.GetName()], err = yaml.Marshal(object); err != nil {
			return err
		}
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(folder, name+".yaml"), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// installOLMv1 returns a check that what it has made is still as it was.
func installOLMv1(ctx context.Context, c client.Client) (untouched func(context.Context) error, _ error) {
	const owned = "labels: {olm.operatorframework.io/owner-kind: ClusterExtension, olm.operatorframework.io/owner-name: widgets}"
	var objects []*unstructured.Unstructured
	for manifest := range strings.SplitSeq(strings.ReplaceAll(olmV1Objects, "OWNED", owned), "---") {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
			return nil, err
		}
		if err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner(revisorv1.OLMGroup)); err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return func(ctx context.Context) error {
		for _, was := range objects {
			is := was.DeepCopy()
			if err := c.Get(ctx, client.ObjectKeyFromObject(was), is); err != nil {
				return fmt.Errorf("OLMv1's %s: %w", was.GetKind(), err)
			}
			touched := is.GetUID() != was.GetUID() || is.GetDeletionTimestamp() != nil || !maps.Equal(is.GetLabels(), was.GetLabels())
			for _, entry := range is.GetManagedFields() {
				touched = touched || entry.Manager != revisorv1.OLMGroup && entry.Manager != "kube-controller-manager"
			}
			if touched || len(is.GetFinalizers()) != len(was.GetFinalizers()) {
				return fmt.Errorf("OLMv1's %s %s has been changed: %v", was.GetKind(), was.GetName(), is.Object["metadata"])
			}
		}
		return nil
	}, nil
}

var (
	// groupOfAKind is the group in an apiVersion or after a resource, but not in the key of a label.
	groupOfAKind = regexp.MustCompile(`olm\.operatorframework\.io(/v1\b)|(cluster[a-z]+\.)olm\.operatorframework\.io`)
	// sharedResource is a name that kubectl would take for OLMv1's.
	sharedResource = regexp.MustCompile(`(kubectl [^|;&]*?[ ,]cluster(?:extension|catalog)s?)([ ,/]|$)`)
)

// inGroup rewords a step, which is written for the default group, for the group in use. ${OLMV1} is not reworded.
func inGroup(text string) string {
	return groupOfAKind.ReplaceAllString(text, "${2}"+revisorv1.GroupVersion.Group+"${1}")
}

// commandInGroup qualifies the resources of a kubectl command, as a user must beside OLMv1.
func commandInGroup(line string) string {
	for revisorv1.BesideOLMv1() && sharedResource.MatchString(line) {
		line = sharedResource.ReplaceAllString(line, "${1}.revisor${2}")
	}
	return line
}
