package render

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/revisor-k8s/revisor/internal/proxy"
)

const injectProxyAnnotation = "config.openshift.io/inject-proxy"

// injectProxy sets the proxy variables in containers and init containers.
func injectProxy(in *installation, deployment *appsv1.Deployment) error {
	containers, err := containersNamedBy(injectProxyAnnotation, in, deployment)
	if err != nil {
		return err
	}
	var configured []corev1.EnvVar
	if in.Config.DeploymentConfig != nil {
		configured = in.Config.DeploymentConfig.Env
	}
	for _, container := range containers {
		own, err := in.ownProxy(deployment, container)
		if err != nil {
			return err
		}
		// A container's own stay as they are, in whichever spelling it has them, unless the config has them too.
		variables := slices.DeleteFunc(proxyVariables(in.Proxy, configured), func(variable corev1.EnvVar) bool {
			isSame := func(other corev1.EnvVar) bool { return strings.EqualFold(other.Name, variable.Name) }
			return slices.ContainsFunc(own, isSame) && !slices.ContainsFunc(configured, isSame)
		})
		variables = append(referredToBy(variables, configured), variables...)
		for _, variable := range variables {
			container.Env = setAfterReferences(container.Env, *variable.DeepCopy(), configured)
		}
	}
	return nil
}

// referredToBy returns the config's variables that some others name as $(NAME), directly or not, in the config's order.
// An init container has none of them otherwise.
func referredToBy(variables, configured []corev1.EnvVar) (referred []corev1.EnvVar) {
	names := referencesOf(variables...)
	for _, variable := range slices.Backward(configured) {
		if names.Has(variable.Name) {
			referred, names = append(referred, variable), names.Union(referencesOf(variable))
		}
	}
	slices.Reverse(referred)
	return referred
}

func referencesOf(variables ...corev1.EnvVar) sets.Set[string] {
	names := sets.New[string]()
	for _, variable := range variables {
		for _, reference := range variableReference.FindAllStringSubmatch(variable.Value, -1) {
			names.Insert(reference[1])
		}
	}
	return names
}

// setAfterReferences puts a variable in the place of its namesake, else at the end. If it refers to a later one of the
// config, it follows that: the kubelet expands $(NAME) only from earlier ones.
func setAfterReferences(env []corev1.EnvVar, variable corev1.EnvVar, configured []corev1.EnvVar) []corev1.EnvVar {
	env = replaceByName(env, []corev1.EnvVar{variable}, envName)
	at := slices.IndexFunc(env, func(other corev1.EnvVar) bool { return other.Name == variable.Name })
	names := referencesOf(variable)
	for i := len(env) - 1; i > at; i-- {
		if names.Has(env[i].Name) && findVariable(configured, env[i].Name) != nil {
			return slices.Insert(slices.Delete(env, at, at+1), i, variable)
		}
	}
	return env
}

// proxyVariables treats an override alike whether or not the cluster has a proxy:
// the revision key leaves out what is overridden, so the objects must too.
func proxyVariables(settings proxy.Settings, configured []corev1.EnvVar) []corev1.EnvVar {
	var variables []corev1.EnvVar
	for _, cluster := range []corev1.EnvVar{
		{Name: proxy.HTTPProxyVariable, Value: settings.HTTPProxy},
		{Name: proxy.HTTPSProxyVariable, Value: settings.HTTPSProxy},
		{Name: proxy.NoProxyVariable, Value: settings.NoProxy},
	} {
		twin := strings.ToLower(cluster.Name)
		upper, lower := findVariable(configured, cluster.Name), findVariable(configured, twin)
		switch {
		case upper == nil && lower == nil && cluster.Value == "":
			continue
		case upper == nil && lower == nil:
			upper, lower = &cluster, &cluster
		case upper == nil:
			upper = lower
		case lower == nil:
			lower = upper
		}
		variables = append(variables, renamed(upper, cluster.Name), renamed(lower, twin))
	}
	return variables
}

func findVariable(env []corev1.EnvVar, name string) *corev1.EnvVar {
	if i := slices.IndexFunc(env, func(variable corev1.EnvVar) bool { return variable.Name == name }); i >= 0 {
		return &env[i]
	}
	return nil
}

func renamed(variable *corev1.EnvVar, name string) corev1.EnvVar {
	result := *variable.DeepCopy()
	result.Name = name
	return result
}

// containersNamedBy returns the containers and init containers that an annotation lists, or all if it is absent.
// The config's annotation, which goes on the Deployment, outranks the bundle's on the pod template.
func containersNamedBy(annotation string, in *installation, deployment *appsv1.Deployment) ([]*corev1.Container, error) {
	all := containersOf(deployment)
	var names []string
	for _, container := range all {
		names = append(names, container.Name)
	}

	list, found := deployment.Spec.Template.Annotations[annotation]
	fromConfig := false
	if in.configures(deployment) {
		if configured, ok := in.Config.DeploymentConfig.Annotations[annotation]; ok {
			list, found, fromConfig = configured, true, true
		}
	}
	if !found {
		return all, nil
	}
	wanted := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	for _, name := range wanted {
		if slices.Contains(names, name) {
			continue
		}
		message := fmt.Sprintf("there is no container %q; the containers are %s", name, strings.Join(names, ", "))
		if fromConfig {
			return nil, InvalidConfig("deploymentConfig.annotations."+annotation, message)
		}
		return nil, fmt.Errorf("annotation %s: %s", annotation, message)
	}
	return slices.DeleteFunc(all, func(container *corev1.Container) bool { return !slices.Contains(wanted, container.Name) }), nil
}
