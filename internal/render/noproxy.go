package render

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/revision"
)

// unknownValue stands for a variable that is set to something that cannot be read.
const unknownValue = "?"

// completeNoProxy keeps an operator's calls to the API server away from its proxy. It runs last and judges the finished
// containers, since the bundle, deploymentConfig and patches can each set the variables.
func (in *installation) completeNoProxy() error {
	for _, object := range in.Objects {
		if object == nil {
			continue
		}
		for _, container := range revision.Containers(revision.PodTemplate(object)) {
			if err := in.completeContainer(object.GetNamespace(), container); err != nil {
				return fmt.Errorf("%s: %w", describe(object), err)
			}
		}
	}
	return nil
}

func (in *installation) completeContainer(namespace string, fields map[string]any) error {
	var container corev1.Container
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &container) != nil {
		return nil // The API server's dry run says what a patch has broken.
	}
	values, err := in.environmentOf(namespace, container)
	if err != nil || values[proxy.HTTPSProxyVariable]+values[strings.ToLower(proxy.HTTPSProxyVariable)] == "" {
		return err
	}
	names := []string{proxy.NoProxyVariable, strings.ToLower(proxy.NoProxyVariable)}
	if values[names[0]]+values[names[1]] != "" { // Clients pass over an empty variable for its twin.
		names = slices.DeleteFunc(names, func(name string) bool { return values[name] == "" })
	}
	names = slices.DeleteFunc(names, func(name string) bool { return in.Proxy.SparesAPIServer(values[name]) })
	if len(names) == 0 {
		return nil
	}
	for _, name := range names {
		container.Env = in.withCompleted(container.Env, name, values[name] != "")
	}
	completed, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&container)
	fields["env"] = completed["env"]
	return err
}

// withCompleted leaves a value that comes from a ConfigMap or a Secret where it is, and has the kubelet put it in.
func (in *installation) withCompleted(env []corev1.EnvVar, name string, isSet bool) []corev1.EnvVar {
	completed := func(list string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, Value: in.Proxy.CompleteNoProxy(list)}
	}
	switch at := slices.IndexFunc(env, func(variable corev1.EnvVar) bool { return variable.Name == name }); {
	case at < 0 && isSet:
		return append(env, completed("$("+name+")"))
	case at < 0:
		return append(env, completed(""))
	case env[at].ValueFrom != nil:
		env[at].Name = "OWN_" + name
		return slices.Insert(env, at+1, completed("$("+env[at].Name+")"))
	default:
		env[at] = completed(env[at].Value)
		return env
	}
}

// environmentOf returns the proxy variables that a container would start with.
func (in *installation) environmentOf(namespace string, container corev1.Container) (map[string]string, error) {
	values := map[string]string{}
	for _, source := range container.EnvFrom {
		var data map[string]string
		var err error
		if source.ConfigMapRef != nil {
			data, err = in.dataOf(namespace, "ConfigMap", source.ConfigMapRef.Name)
		} else if source.SecretRef != nil {
			data, err = in.dataOf(namespace, "Secret", source.SecretRef.Name)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			values[source.Prefix+key] = value
		}
	}
	for _, variable := range container.Env {
		if name := strings.ToUpper(variable.Name); name != proxy.HTTPSProxyVariable && name != proxy.NoProxyVariable {
			continue
		}
		value, err := in.valueOf(namespace, variable)
		if err != nil {
			return nil, err
		}
		values[variable.Name] = value
	}
	return values, nil
}

func (in *installation) valueOf(namespace string, variable corev1.EnvVar) (_ string, err error) {
	var data map[string]string
	var key string
	var optional *bool
	switch from := variable.ValueFrom; {
	case from == nil:
		return variable.Value, nil
	case from.ConfigMapKeyRef != nil:
		key, optional = from.ConfigMapKeyRef.Key, from.ConfigMapKeyRef.Optional
		data, err = in.dataOf(namespace, "ConfigMap", from.ConfigMapKeyRef.Name)
	case from.SecretKeyRef != nil:
		key, optional = from.SecretKeyRef.Key, from.SecretKeyRef.Optional
		data, err = in.dataOf(namespace, "Secret", from.SecretKeyRef.Name)
	}
	// Many bundles offer an optional key for a proxy, which few users fill.
	if value, found := data[key]; found || optional != nil && *optional {
		return value, err
	}
	return unknownValue, err
}

// dataOf returns the data of a ConfigMap or a Secret: the cluster's, else what is about to be installed, else nil.
func (in *installation) dataOf(namespace, kind, name string) (map[string]string, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
	object.SetNamespace(namespace)
	object.SetName(name)
	if in.Get != nil {
		if err := in.Get(object); err != nil {
			return nil, fmt.Errorf("reading %s for its proxy variables: %w", describe(object), err)
		}
	}
	if at, shipped := in.position[describe(object)]; shipped && in.Objects[at] != nil && object.GetUID() == "" {
		object = in.Objects[at]
	}
	data, _, _ := unstructured.NestedStringMap(object.Object, "data")
	if kind == "ConfigMap" {
		return data, nil
	}
	decoded := map[string]string{}
	for key, value := range data {
		text, _ := base64.StdEncoding.DecodeString(value) // The API server refuses one that is damaged.
		decoded[key] = string(text)
	}
	plain, _, _ := unstructured.NestedStringMap(object.Object, "stringData")
	return labels.Merge(decoded, plain), nil
}
