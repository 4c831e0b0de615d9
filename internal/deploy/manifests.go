// Package deploy knows how Revisor itself is deployed: its manifests, and what it needs of a cluster.
package deploy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/config"
	"github.com/revisor-k8s/revisor/internal/proxy"
)

// Options are what differs between deployments.
type Options struct {
	Image     string
	Namespace string
	// Proxy becomes the controller's environment.
	Proxy proxy.Settings
	// Delegation adds the admission policies under which a restricted user may write an extension.
	Delegation bool
	// ExtraArgs follow the controller's usual arguments.
	ExtraArgs []string
}

// Manifests returns the objects that deploy Revisor under the API group in use, in an order in which they can be applied.
func Manifests(options Options) ([]*unstructured.Unstructured, error) {
	if _, err := name.ParseReference(options.Image); err != nil {
		return nil, fmt.Errorf("%q is not an image; write it as registry/repository:tag", options.Image)
	}
	if faults := validation.IsDNS1123Label(options.Namespace); len(faults) > 0 {
		return nil, fmt.Errorf("%q is not a namespace: %s", options.Namespace, strings.Join(faults, "; "))
	}
	objects, err := readFolder[*unstructured.Unstructured](".")
	if err != nil {
		return nil, err
	}
	if options.Delegation {
		policies, err := readFolder[*unstructured.Unstructured]("delegation")
		if err != nil {
			return nil, err
		}
		objects = append(policies, objects...) // The controller makes roles that are safe only under them.
	}
	for _, object := range objects {
		if object.GetNamespace() != "" {
			object.SetNamespace(options.Namespace)
		}
		switch object.GetKind() {
		case "Namespace":
			object.SetName(options.Namespace)
		case "ClusterRoleBinding":
			err = edit(object, func(binding *rbacv1.ClusterRoleBinding) { binding.Subjects[0].Namespace = options.Namespace })
		case "Deployment":
			err = edit(object, func(deployment *appsv1.Deployment) { options.configure(&deployment.Spec.Template.Spec.Containers[0]) })
		}
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// DelegationPolicies returns the admission policies that Options.Delegation adds, under the API group in use.
func DelegationPolicies() ([]admissionv1.ValidatingAdmissionPolicy, error) {
	all, err := readFolder[admissionv1.ValidatingAdmissionPolicy]("delegation")
	isBinding := func(object admissionv1.ValidatingAdmissionPolicy) bool {
		return object.Kind != "ValidatingAdmissionPolicy"
	}
	return slices.DeleteFunc(all, isBinding), err
}

func (o Options) configure(controller *corev1.Container) {
	controller.Image = o.Image
	if v1.BesideOLMv1() {
		controller.Args = append(controller.Args, "--api-group="+v1.GroupVersion.Group)
	}
	if o.Delegation {
		controller.Args = append(controller.Args, "--delegation")
	}
	controller.Args = append(controller.Args, o.ExtraArgs...)
	for _, variable := range []corev1.EnvVar{
		{Name: proxy.HTTPProxyVariable, Value: o.Proxy.HTTPProxy},
		{Name: proxy.HTTPSProxyVariable, Value: o.Proxy.HTTPSProxy},
		{Name: proxy.NoProxyVariable, Value: o.Proxy.NoProxy},
	} {
		if variable.Value != "" {
			variable.Value = strings.ReplaceAll(variable.Value, "$", "$$") // The kubelet expands $(NAME) and reads $$ as $.
			controller.Env = append(controller.Env, variable)
		}
	}
}

func edit[T any](object *unstructured.Unstructured, change func(*T)) (err error) {
	var typed T
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed); err != nil {
		return err
	}
	change(&typed)
	object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&typed)
	delete(object.Object, "status")
	return err
}

// readFolder reads the resources of an embedded kustomization.
func readFolder[T any](folder string) (objects []T, _ error) {
	var kustomization struct {
		Resources []string `json:"resources"`
	}
	if err := readFile(path.Join(folder, "kustomization.yaml"), &kustomization); err != nil {
		return nil, err
	}
	for _, file := range kustomization.Resources {
		documents, err := readDocuments[T](path.Join(folder, file))
		if err != nil {
			return nil, err
		}
		objects = append(objects, documents...)
	}
	return objects, nil
}

// groupName matches the default API group where it names a group, and not in the key of a label or the name of a file.
var groupName = regexp.MustCompile(regexp.QuoteMeta(v1.OLMGroup) + `([^/_]|/v1\b)`)

// readDocuments reads an embedded file as it is for the API group in use.
func readDocuments[T any](file string) ([]T, error) {
	content, err := config.Files.ReadFile(file)
	if err != nil {
		return nil, err
	}
	content = groupName.ReplaceAll(content, []byte(v1.GroupVersion.Group+"$1"))
	var documents []T
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(content)); ; {
		var document T
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		documents = append(documents, document)
	}
}

// readFile reads an embedded file that has one document.
func readFile[T any](file string, into *T) error {
	documents, err := readDocuments[T](file)
	if err == nil {
		*into = documents[0]
	}
	return err
}
