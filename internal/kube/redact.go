package kube

import (
	"encoding/base64"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// shortestSecret keeps a value such as "true" from being blotted out of every message.
const shortestSecret = 6

var (
	urlCredentials = regexp.MustCompile(`://[^/\s"]*@`)
	password       = regexp.MustCompile(`^(?:\w+://)?[^:/@\s]+:([^/\s]+)@[^/@\s]+/?$`)
	secretName     = regexp.MustCompile(`(?i)(pass(word|wd)?|secret|token|key|credentials?)$`)
)

// Redact blots out the logins in URLs, and the given values.
func Redact(text string, secrets ...string) string {
	text = urlCredentials.ReplaceAllString(text, "://xxxxx@")
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, "xxxxx")
		}
	}
	return text
}

func redactStatus(status *metav1.Status, secrets []string) {
	status.Message = Redact(status.Message, secrets...)
	if status.Details != nil {
		for i, cause := range status.Details.Causes {
			status.Details.Causes[i].Message = Redact(cause.Message, secrets...)
		}
	}
}

// SecretsOf returns a Secret's data, and the passwords and tokens in a workload's variables.
func SecretsOf(manifest *unstructured.Unstructured) (secrets []string) {
	if manifest.GetKind() == "Secret" {
		data, _, _ := unstructured.NestedStringMap(manifest.Object, "data")
		for _, encoded := range data {
			plain, _ := base64.StdEncoding.DecodeString(encoded)
			secrets = append(secrets, encoded, string(plain))
		}
	}
	var pod corev1.PodSpec
	spec, _, _ := unstructured.NestedMap(manifest.Object, "spec", "template", "spec")
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &pod) // The API server names what is malformed.
	for _, container := range append(pod.InitContainers, pod.Containers...) {
		for _, variable := range container.Env {
			if secretName.MatchString(variable.Name) {
				secrets = append(secrets, variable.Value)
			} else if login := password.FindStringSubmatch(variable.Value); login != nil && !strings.Contains(variable.Value, "@sha256:") {
				secrets = append(secrets, login[1])
			}
		}
	}
	return secrets
}
