package secret

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// maxDepth is enough for a file in a patch in a last-applied annotation. It bounds the work on a crafted string.
const maxDepth = 4

// inDocument looks into a string that is JSON or YAML itself, such as a patch or kubectl's last-applied annotation.
// One that holds a secret is written anew, since a value cannot be found again in the text that it was parsed from.
func inDocument(value string, at place) (found Found, parsed bool) {
	found = Found{Masked: value}
	isJSON := strings.HasPrefix(value, "{") || strings.HasPrefix(value, "[")
	isPatch := at.name == "patch"
	mayBeYAML := strings.Contains(value, ": ") || strings.Contains(value, ":\n") || strings.Contains(value, ":\r\n")
	if at.depth >= maxDepth || !isJSON && !isPatch && !mayBeYAML {
		return found, false
	}
	documents, err := decode(value)
	if err != nil && isPatch {
		return whole(value), false // Nothing tells which of its parts is the secret.
	}
	inner := place{depth: at.depth + 1}
	if at.role == secretBody || at.role == anyBody {
		inner.role = at.role
	}
	masks := map[string]string{}
	collect := walker(func(part Found) any {
		found.Secrets = append(found.Secrets, part.Secrets...)
		masks[fmt.Sprint(part.Value)] = part.Masked
		return part.Masked
	})
	for i, document := range documents {
		if _, isText := document.(string); !isText || at.role == secretBody {
			documents[i], _ = collect.walk(document, inner)
		}
	}
	if len(found.Secrets) > 0 {
		if anchor.MatchString(value) {
			maskCopies(documents, masks)
		}
		slices.Sort(found.Secrets)
		marshal := yaml.Marshal
		if isJSON && !strings.Contains(strings.TrimSpace(value), "\n") {
			marshal = json.Marshal
		}
		found.Masked = encode(documents, marshal)
	}
	return found, err == nil
}

var anchor = regexp.MustCompile(`(^|[\s\[{,:])&[\w-]`)

// maskCopies masks, in place, each value and key that masks has. A YAML alias copies a secret to under any name.
func maskCopies(value any, masks map[string]string) any {
	switch typed := value.(type) {
	case []any:
		for i, item := range typed {
			typed[i] = maskCopies(item, masks)
		}
	case map[string]any:
		masked := map[string]any{}
		for key, item := range typed {
			masked[cmp.Or(masks[key], key)] = maskCopies(item, masks)
		}
		return masked
	default:
		if masked, isSecret := masks[fmt.Sprint(value)]; isSecret {
			return masked
		}
	}
	return value
}

func decode(value string) ([]any, error) {
	var single any
	if json.Unmarshal([]byte(value), &single) == nil { // This is much faster, as for a dashboard in a ConfigMap.
		return []any{single}, nil
	}
	// In a patch, a map's own keys win over those of <<. Kubernetes' decoder lets a later << override them, and so
	// would not see a secret that the patch applies. It gets the documents with those keys resolved.
	if strings.Contains(value, "<<") {
		if documents, err := decodeAll(yamlv3.NewDecoder(strings.NewReader(value)).Decode); err == nil {
			value = encode(documents, yamlv3.Marshal)
		}
	}
	return decodeAll(utilyaml.NewYAMLToJSONDecoder(strings.NewReader(value)).Decode)
}

func decodeAll(next func(into any) error) (documents []any, _ error) {
	for {
		var document any
		if err := next(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

func encode(documents []any, marshal func(any) ([]byte, error)) string {
	parts := make([]string, len(documents))
	for i, document := range documents {
		encoded, err := marshal(document)
		if err != nil {
			return Mask
		}
		parts[i] = string(encoded)
	}
	return strings.Join(parts, "---\n")
}

// roleOfPatch says whether an entry of a list of patches is for a Secret, or could be applied to one.
// Without a target, the patch itself has the kind.
func roleOfPatch(entry map[string]any) role {
	target, hasTarget := entry["target"].(map[string]any)
	if !hasTarget {
		documents, _ := decode(text(entry["patch"]))
		if len(documents) == 1 {
			target, _ = documents[0].(map[string]any)
		}
	}
	kind := text(target["kind"])
	if kind == "" {
		return anyBody
	}
	// A target of "secret" or "Secrets" matches nothing, but tells what the patch was meant for.
	if matches, err := regexp.MatchString("(?i)^(?:"+kind+")$", "Secret"); matches || err != nil ||
		strings.EqualFold(kind, "Secrets") {
		return secretBody
	}
	return field
}

var (
	variablePath = regexp.MustCompile(`/\d+/value$`)
	argumentPath = regexp.MustCompile(`/(args|command)/(\d+|-)$`)
	unescapePath = strings.NewReplacer("~1", "/", "~0", "~")
)

// placeOfOperand says where the value of a JSON patch's operation will stand.
// A path picks a variable or an argument by its number, which does not tell whether it is a secret. So it is one.
func placeOfOperand(path string, value any, at place) place {
	if variablePath.MatchString(path) || argumentPath.MatchString(path) && !strings.HasPrefix(text(value), "-") {
		return at.with("", hidden)
	}
	for _, key := range strings.Split(path, "/")[1:] {
		at = placeOf(unescapePath.Replace(key), nil, at)
	}
	return at
}
