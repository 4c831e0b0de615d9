package secret

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Some values are secret by where they came from, whatever their name and form. The object that holds one says where,
// so that every reader of it knows, with no need to know the value.

// MarksAnnotation has a JSON list of the paths of an object's secret fields.
const MarksAnnotation = "olm.operatorframework.io/masked-fields"

const (
	// shortestPart keeps a value such as "on" from hiding every field that has those letters.
	shortestPart = 4
	// maxMarks is how many marks may lie below one field. Past that the field is marked whole.
	maxMarks = 50
)

// Texts returns the numbers in decoded JSON, and each line of its strings: a template may indent a file.
func Texts(content any) (texts []string) {
	switch content := content.(type) {
	case map[string]any:
		return Texts(slices.Collect(maps.Values(content)))
	case []any:
		for _, item := range content {
			texts = append(texts, Texts(item)...)
		}
	case float64:
		texts = append(texts, strconv.FormatFloat(content, 'f', -1, 64), strconv.FormatFloat(content, 'g', -1, 64))
	case string:
		for line := range strings.Lines(content) {
			texts = append(texts, spellings(line)...)
			for _, part := range strings.FieldsFunc(line, isSyntax) {
				part = strings.TrimSpace(part)
				if len(part) > shortestPart {
					texts = append(texts, part)
				}
			}
		}
		if content != "" {
			texts = append(texts, base64.StdEncoding.EncodeToString([]byte(content)))
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// isSyntax reports whether YAML or a template may cut a text at a character, or change it there.
func isSyntax(r rune) bool { return strings.ContainsRune(`\#"'{}`, r) }

// Marks returns the value of MarksAnnotation for an object in which some texts are secret, or "" if it has none of them.
func Marks(object map[string]any, texts []string) string {
	paths := pathsOf(object, nil, texts)
	if len(paths) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(paths) //nolint:errchkjson // Strings always encode.
	return string(encoded)
}

func pathsOf(value any, at []string, texts []string) (paths [][]string) {
	below := func(key string, member any) {
		if path := append(slices.Clip(at), key); !isPublic(path) {
			paths = append(paths, pathsOf(member, path, texts)...)
		}
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			below(key, value[key])
		}
	case []any:
		for i, item := range value {
			below(strconv.Itoa(i), item)
		}
	case string:
		holds := func(text string) bool {
			return value == text || len(text) >= shortestPart && strings.Contains(value, text)
		}
		if slices.ContainsFunc(texts, holds) {
			return [][]string{at}
		}
	}
	if len(paths) > maxMarks && len(at) > 0 && !slices.Equal(at, []string{"metadata"}) {
		return [][]string{at}
	}
	return paths
}

// isPublic reports whether a field says which object or image is meant. Status and reports cannot do without those.
func isPublic(path []string) bool {
	last := path[len(path)-1]
	return last == "openAPIV3Schema" || last == "image" && len(path) > 2 && strings.HasSuffix(path[len(path)-3], "ontainers") ||
		slices.Contains([]string{"apiVersion", "kind", "metadata/name", "metadata/namespace"}, strings.Join(path, "/"))
}

// marks are paths from some value down to the secrets in it.
type marks [][]string

func marksOn(object map[string]any) (found marks) {
	metadata, _ := object["metadata"].(map[string]any)
	annotations, _ := metadata["annotations"].(map[string]any)
	if listed := text(annotations[MarksAnnotation]); listed != "" {
		_ = json.Unmarshal([]byte(listed), &found) // Only Marks writes it.
	}
	return found
}

// into returns the place of a member, with the marks that lead through it.
func (m marks) into(key string, member place) place {
	member.marks = nil
	for _, path := range m {
		switch {
		case len(path) == 0 || path[0] != key:
		case len(path) == 1:
			member.role = hidden
		default:
			member.marks = append(member.marks, path[1:])
		}
	}
	return member
}
