package diff

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const hidden = "***"

// secret compares by its value, and shows only its mask.
type secret struct {
	value any
	mask  string
}

func (s secret) MarshalJSON() ([]byte, error) { return json.Marshal(s.mask) }

var (
	urlPassword   = regexp.MustCompile(`(://[^/\s:@]*:)[^/\s]*@`)
	proxyPassword = regexp.MustCompile(`(?s)^((?:\w+://)?[^:]*:).*@`)
	secretName    = regexp.MustCompile(`(?i)(PASSWORD|PASSWD|PASSPHRASE|_PASS|TOKEN|SECRET|CREDENTIALS?|_KEY|APIKEY)$`)
)

// masked returns a copy of an object's content in which each secret value is a secret.
func masked(object *unstructured.Unstructured) map[string]any {
	content := maskMap(object.Object)
	// The salt follows the proxy's password, and would make guessing that fast.
	unstructured.RemoveNestedField(content, "metadata", "annotations", v1.ProxySaltAnnotation)
	if annotations, found, _ := unstructured.NestedFieldNoCopy(content, "metadata", "annotations"); found && reflect.DeepEqual(annotations, map[string]any{}) {
		unstructured.RemoveNestedField(content, "metadata", "annotations")
	}
	if object.GetKind() == "Secret" {
		for _, field := range []string{"data", "stringData"} {
			values, _ := content[field].(map[string]any)
			for key, value := range values {
				values[key] = secret{value, hidden}
			}
		}
	}
	return content
}

func maskMap(original map[string]any) map[string]any {
	content := make(map[string]any, len(original))
	for key, value := range original {
		content[key] = maskValue(value)
	}
	// An environment variable's name tells what its value is.
	name, value := text(original["name"]), text(original["value"])
	switch {
	case value == "":
	case secretName.MatchString(name):
		content["value"] = secret{value, hidden}
	case strings.HasSuffix(strings.ToUpper(name), "_PROXY") && strings.Contains(value, "@"):
		content["value"] = secret{value, proxyPassword.ReplaceAllString(value, "${1}"+hidden+"@")}
	}
	return content
}

func maskValue(value any) any {
	switch value := value.(type) {
	case map[string]any:
		return maskMap(value)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = maskValue(item)
		}
		return list
	case string:
		if strings.Contains(value, "@") && urlPassword.MatchString(value) {
			return secret{value, urlPassword.ReplaceAllString(value, "${1}"+hidden+"@")}
		}
	}
	return value
}
