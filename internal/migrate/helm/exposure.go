package helm

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// Helm keeps all values in a Secret, and every viewer may read an extension. Not every password can be told by its name
// or its form, so a value enters the extension only if it is public already.

// exposure says where the texts of a release can be read.
type exposure struct {
	// public are the texts of the chart itself, and of the objects' plain settings.
	public []string
	// inSecrets is what the release has put in Secrets, which shows a value to be secret whatever it is called.
	inSecrets []string
}

// addChart takes a chart as the repository has it, before the values have switched any subchart off.
func (e *exposure) addChart(shipped *helmchart.Chart) {
	metadata, _ := json.Marshal(shipped.Metadata) // It has only texts.
	e.public = append(e.public, string(metadata), string(shipped.Schema))
	for _, file := range shipped.Templates {
		e.public = append(e.public, string(file.Data))
	}
	for _, file := range shipped.Raw {
		if file.Name == "values.yaml" { // Its comments name the choices.
			e.public = append(e.public, string(file.Data))
		}
	}
	for _, subchart := range shipped.Dependencies() {
		e.addChart(subchart)
	}
}

// freeText are the fields of a pod that pass any text to its programs, as a ConfigMap and a custom resource do.
var freeText = []string{"env", "args", "command", "httpHeaders"}

// addObjects leaves the hooks out of what is public, since their objects may be gone.
func (e *exposure) addObjects(objects, hooks []*object) {
	for _, manifest := range slices.Concat(objects, hooks) {
		if manifest.GetKind() == "Secret" {
			e.inSecrets = append(e.inSecrets, secret.Values(manifest.Object)...)
		}
	}
	for _, manifest := range objects {
		kind := manifest.GroupVersionKind()
		if scheme.Scheme.Recognizes(kind) && !guard.HoldsValues(kind.GroupKind()) {
			e.public = append(e.public, strings.Join(textsOf(manifest.Object, freeText...), "\n"))
		}
	}
}

// textsOf returns the keys, strings and numbers in decoded JSON, but for those below the skipped keys.
func textsOf(value any, skipped ...string) (texts []string) {
	switch value := value.(type) {
	case values:
		for key, item := range value {
			if !slices.Contains(skipped, key) {
				texts = append(append(texts, key), textsOf(item, skipped...)...)
			}
		}
	case []any:
		for _, item := range value {
			texts = append(texts, textsOf(item, skipped...)...)
		}
	case string:
		return []string{strings.TrimSpace(value)}
	case float64:
		return []string{strconv.FormatFloat(value, 'f', -1, 64)}
	case int64:
		return []string{strconv.FormatInt(value, 10)}
	}
	return texts
}

// isPublic reports whether a text can be read somewhere, and not just as a part of a longer word.
func (e *exposure) isPublic(text string) bool {
	isBoundary := func(in string, at int) bool {
		return at < 0 || at >= len(in) || !unicode.IsLetter(rune(in[at])) && !unicode.IsDigit(rune(in[at]))
	}
	return text == "" || slices.ContainsFunc(e.public, func(in string) bool {
		for at := 0; ; at++ {
			next := strings.Index(in[at:], text)
			if next < 0 {
				return false
			}
			at += next
			if isBoundary(in, at-1) && isBoundary(in, at+len(text)) {
				return true
			}
		}
	})
}

// shortestPart keeps a word such as "info" from passing for a part of a Secret's file.
const shortestPart = 8

func (e *exposure) isInSecrets(value any) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, e.isInSecrets)
	case values:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), e.isInSecrets)
	case string:
		text := strings.TrimSpace(value)
		return text != "" && slices.ContainsFunc(e.inSecrets, func(known string) bool {
			return strings.TrimSpace(known) == text || len(text) >= shortestPart && strings.Contains(known, text)
		})
	}
	return false
}

func (e *exposure) mayShow(value any) bool {
	isHidden := func(text string) bool { return !e.isPublic(text) }
	return !e.isInSecrets(value) && !slices.ContainsFunc(textsOf(value), isHidden)
}

// splitValues parts the values that every viewer may read from the rest. Merged, the two give the whole again.
func (e *exposure) splitValues(all values) (open, secrets values) {
	marked, _ := secret.Replace(all, func(secret.Found) any { return struct{}{} }).(values)
	return e.split(all, marked)
}

func (e *exposure) split(all, marked values) (open, secrets values) {
	open, secrets = values{}, values{}
	for key, value := range all {
		own, _ := value.(values)
		below, _ := marked[key].(values)
		switch {
		case !e.isPublic(key):
			secrets[key] = value
		case len(own) > 0 && below != nil:
			openBelow, secretsBelow := e.split(own, below)
			if len(openBelow) > 0 {
				open[key] = openBelow
			}
			if len(secretsBelow) > 0 {
				secrets[key] = secretsBelow
			}
		case reflect.DeepEqual(value, marked[key]) && e.mayShow(value):
			open[key] = value
		default:
			secrets[key] = value // A list goes whole, since Helm merges none.
		}
	}
	return open, secrets
}

// namesOf names the values in a map, as --set does. It masks a key that is not public, since that may be a token itself.
func (e *exposure) namesOf(all values) (names []string) {
	for key, value := range all {
		below, _ := value.(values)
		switch {
		case !e.isPublic(key):
			names = append(names, secret.Mask)
		case len(below) == 0:
			names = append(names, key)
		default:
			for _, name := range e.namesOf(below) {
				names = append(names, key+"."+name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
