package steps

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cucumber/godog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
)

// anotherManager is the field manager of what the steps write.
const anotherManager = "someone-else"

// An object is `the Deployment "name"`, in the namespace "operators" if it needs one, or `the Secret "namespace/name"`.
// CRD is short for CustomResourceDefinition. These steps are much quicker than kubectl.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		const kind, field = `the ([A-Z]\w+) `, `(\{.*\})`
		sc.Step(`^I apply:$`, func(manifests *godog.DocString) error { return w.apply(manifests.Content) })
		sc.Step(`^the namespace `+quoted+`$`, func(name string) error {
			return w.apply(fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %q}", name))
		})
		sc.Step(`^I patch `+kind+quoted+`:$`, func(kind, name string, patch *godog.DocString) error { return w.patchObject(kind, name, patch.Content) })
		sc.Step(`^I delete `+kind+quoted+`$`, func(kind, name string) error {
			return w.awaitObject(kind, name, func(object *unstructured.Unstructured) error { return w.client.Delete(w.ctx, object) })
		})
		sc.Step(`^`+kind+quoted+` exists$`, w.objectExists)
		sc.Step(`^`+kind+quoted+` is back within (\d+) seconds$`, func(kind, name string, seconds int) error {
			return w.within(time.Duration(seconds)*time.Second, func() error {
				_, err := w.object(kind, name)
				return err
			})
		})
		sc.Step(`^`+kind+quotedList+` (?:is|are) (?:gone|absent)$`, w.objectsAreGone)
		sc.Step(`^`+kind+quoted+` has `+field+` = `+quoted+`$`, w.objectHas)
		sc.Step(`^I note `+field+` of `+kind+quoted+` as (\w+)$`, func(path, kind, name, variable string) error {
			return w.awaitObject(kind, name, func(object *unstructured.Unstructured) (err error) {
				if w.vars[variable], err = fieldOf(object, path); err == nil && w.vars[variable] == "" {
					err = fmt.Errorf("%s %s has no %s", kind, name, path)
				}
				return err
			})
		})
	})
}

// apply writes YAML documents with a forced server-side apply. It waits for a kind that is not served yet.
func (w *world) apply(manifests string) error {
	decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var namespaced bool
		if err := w.eventually(func() (err error) {
			namespaced, err = w.client.IsObjectNamespaced(&object)
			return err
		}); err != nil {
			return err
		}
		if namespaced && object.GetNamespace() == "" {
			object.SetNamespace(operatorNamespace)
		}
		if err := w.client.Apply(w.ctx, client.ApplyConfigurationFromUnstructured(&object), client.FieldOwner(anotherManager), client.ForceOwnership); err != nil {
			return err
		}
	}
}

// object reads an object of any kind.
func (w *world) object(kind, name string) (*unstructured.Unstructured, error) {
	if kind == "CRD" {
		kind = "CustomResourceDefinition"
	}
	resource := schema.GroupVersionResource{Resource: strings.ToLower(kind)}
	if kind == revisorv1.ClusterExtensionKind || kind == "ClusterCatalog" { // OLMv1 has these too.
		resource.Group = revisorv1.GroupVersion.Group
	}
	gvk, err := w.mapper.KindFor(resource)
	if err != nil {
		return nil, err
	}
	key := client.ObjectKey{Namespace: operatorNamespace, Name: name} // The client drops a namespace that the kind lacks.
	if namespace, bare, qualified := strings.Cut(name, "/"); qualified {
		key = client.ObjectKey{Namespace: namespace, Name: bare}
	}
	var object unstructured.Unstructured
	object.SetGroupVersionKind(gvk)
	return &object, w.client.Get(w.ctx, key, &object)
}

func (w *world) awaitObject(kind, name string, check func(*unstructured.Unstructured) error) error {
	return w.eventually(func() error {
		object, err := w.object(kind, name)
		if err != nil {
			return err
		}
		return check(object)
	})
}

// patchObject sends a JSON merge patch, in which a list replaces the whole list.
func (w *world) patchObject(kind, name, patch string) error {
	converted, err := yaml.YAMLToJSON([]byte(patch))
	if err != nil {
		return err
	}
	return w.awaitObject(kind, name, func(object *unstructured.Unstructured) error {
		return w.client.Patch(w.ctx, object, client.RawPatch(types.MergePatchType, converted), client.FieldOwner(anotherManager))
	})
}

func (w *world) objectExists(kind, name string) error {
	return w.objectHas(kind, name, "{.metadata.deletionTimestamp}", "")
}

func (w *world) objectsAreGone(kind, names string) error {
	return w.eventually(func() error {
		for _, name := range unquote(names) {
			switch _, err := w.object(kind, name); {
			case err == nil:
				return fmt.Errorf("%s %s exists", kind, name)
			case meta.IsNoMatchError(err):
				return fmt.Errorf("%w; if its CRD should be gone, say that", err)
			case !apierrors.IsNotFound(err):
				return err
			}
		}
		return nil
	})
}

func (w *world) objectHas(kind, name, path, want string) error {
	return w.awaitObject(kind, name, func(object *unstructured.Unstructured) error {
		got, err := fieldOf(object, path)
		if err == nil && got != want {
			err = fmt.Errorf("%s of %s %s is %q, not %q", path, kind, name, got, want)
		}
		return err
	})
}

// fieldOf evaluates kubectl's JSONPath. An absent field is empty.
func fieldOf(object *unstructured.Unstructured, path string) (string, error) {
	parsed := jsonpath.New("").AllowMissingKeys(true)
	if err := parsed.Parse(path); err != nil {
		return "", err
	}
	var value strings.Builder
	err := parsed.Execute(&value, object.Object)
	return value.String(), err
}
