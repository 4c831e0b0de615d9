package render

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/revisor-k8s/revisor/internal/secret"
)

// Overrides maps each field that the patches change, as "Deployment ops/a: spec.replicas", to a digest of what it would
// be without them. That is "" for a field which they add. From two of these, an upgrade's hidden changes can be told.
type Overrides map[string]string

// imageVariable matches the variables that tell an operator which images to run.
var imageVariable = regexp.MustCompile(`^RELATED_IMAGE|IMAGES?$`)

// addImages notes the images that deploymentConfig's variables override. That hides an upgrade as a patch does.
func (o Overrides) addImages(deployment object, container corev1.Container, variables []corev1.EnvVar) {
	for _, own := range container.Env {
		if override := findVariable(variables, own.Name); override != nil && imageVariable.MatchString(own.Name) {
			path := fmt.Sprintf("spec.template.spec.containers[%s].env[%s].value", container.Name, own.Name)
			o.walk(describe(deployment)+": ", path, own.Value, override.Value)
		}
	}
}

func (o Overrides) walk(object, path string, before, after any) {
	old, oldOK := members(before)
	next, nextOK := members(after)
	switch {
	case reflect.DeepEqual(before, after):
	case o[object+strings.TrimPrefix(path, ".")] != "": // What deploymentConfig has overridden is the bundle's value.
	case oldOK && nextOK && len(next) > 0:
		for key := range mergedKeys(old, next) {
			o.walk(object, path+key, old[key], next[key])
		}
	case before == nil:
		o[object+strings.TrimPrefix(path, ".")] = ""
	default:
		// A digest would be a fast test for a password. A URL's login leaves no trace, as in the digests that are stored.
		text := strings.ReplaceAll(secret.Redact(fmt.Sprint(before)), "://"+secret.Mask+"@", "")
		o[object+cmp.Or(strings.TrimPrefix(path, "."), "the whole object")] = fmt.Sprintf("%.4x",
			sha256.Sum256([]byte(text)))
	}
}

// members returns a map's fields, or a list's items if all have names, by what they add to a path.
func members(value any) (map[string]any, bool) {
	found := map[string]any{}
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			found["."+name] = member
		}
	case []any:
		for _, item := range value {
			entry, _ := item.(map[string]any)
			name, _ := entry["name"].(string)
			if name == "" {
				return nil, false
			}
			found["["+name+"]"] = item
		}
	default:
		return nil, false
	}
	return found, true
}
