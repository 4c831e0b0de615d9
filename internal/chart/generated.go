package chart

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"

	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/revision"
)

// generating are the template functions that give another result at each call.
var generating = []string{
	"ago", "bcrypt", "encryptAES", "genCA", "genCAWithKey", "genPrivateKey", "genSelfSignedCert",
	"genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey", "htpasswd", "now", "randAlpha", "randAlphaNum",
	"randAscii", "randBytes", "randInt", "randNumeric", "shuffle", "uuidv4",
}

// A generator stands between the templates and those functions.
type generator struct {
	called bool
	// ahead moves the clock.
	ahead time.Duration
	// results, unless it is nil, makes a call with the same arguments give the same result, so that runs can be compared.
	results map[string][]reflect.Value
}

func (g *generator) functions() template.FuncMap {
	originals := sprig.TxtFuncMap()
	originals["now"] = func() time.Time { return time.Now().Add(g.ahead) }
	functions := template.FuncMap{"keys": sortedKeys, "values": sortedValues}
	for _, name := range generating {
		original := reflect.ValueOf(originals[name])
		functions[name] = reflect.MakeFunc(original.Type(), func(arguments []reflect.Value) []reflect.Value {
			g.called = true
			if g.results == nil {
				return original.Call(arguments)
			}
			call := name
			for _, argument := range arguments {
				call += fmt.Sprintf(" %#v", argument)
			}
			if g.results[call] == nil {
				g.results[call] = original.Call(arguments)
			}
			return g.results[call]
		}).Interface()
	}
	return functions
}

// sortedKeys and sortedValues pick one of the orders that Helm leaves to chance.
func sortedKeys(dictionaries ...map[string]any) []string {
	keys := []string{}
	for _, dictionary := range dictionaries {
		keys = append(keys, slices.Sorted(maps.Keys(dictionary))...)
	}
	return keys
}

func sortedValues(dictionary map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dictionary) {
		values = append(values, dictionary[key])
	}
	return values
}

// markGenerated runs the templates again, and notes in the first run's output the fields that then differ.
func (t *templates) markGenerated(first run, output *Output) error {
	if !t.generator.called {
		return nil
	}
	t.generator.ahead = 400*24*time.Hour + time.Hour + time.Minute + time.Second // Every part of a date changes.
	second, err := t.run(t.values)
	if err != nil {
		return err
	}
	before, after, err := t.differences(first, second)
	if err != nil {
		return err
	}
	output.Generated = map[int][]string{}
	for i, manifest := range before.Objects[:min(len(before.Objects), len(after.Objects))] {
		at := slices.IndexFunc(output.Objects, func(object json.RawMessage) bool { return bytes.Equal(object, manifest) })
		if at >= 0 && !bytes.Equal(manifest, after.Objects[i]) {
			if output.Generated[at], err = differingFields(manifest, after.Objects[i]); err != nil {
				return err
			}
		}
	}
	for i, hook := range before.Hooks[:min(len(before.Hooks), len(after.Hooks))] {
		at := slices.IndexFunc(output.Hooks, func(other Hook) bool { return bytes.Equal(other.Object, hook.Object) })
		if at >= 0 && !bytes.Equal(hook.Object, after.Hooks[i].Object) {
			if output.Hooks[at].Generated, err = differingFields(hook.Object, after.Hooks[i].Object); err != nil {
				return err
			}
		}
	}
	return nil
}

// differences parses only the files in which two runs differ.
func (t *templates) differences(a, b run) (onlyA, onlyB Output, err error) {
	except := func(files, others map[string]string) run {
		files = maps.Clone(files)
		maps.DeleteFunc(files, func(name, text string) bool { return others[name] == text })
		return run{files: files}
	}
	if onlyA, err = t.parse(except(a.files, b.files)); err == nil {
		onlyB, err = t.parse(except(b.files, a.files))
	}
	return onlyA, onlyB, err
}

func differingFields(a, b json.RawMessage) (paths []string, _ error) {
	before, err := decodeObject(a)
	if err != nil {
		return nil, err
	}
	after, err := decodeObject(b)
	if err != nil {
		return nil, err
	}
	// The paths must be those of the revision, in which a Secret's stringData has become data.
	revision.Normalize(before, "")
	revision.Normalize(after, "")
	if before.GetName() != after.GetName() {
		paths = append(paths, "metadata.name")
	}
	for _, field := range diff.Fields(before, after) {
		paths = append(paths, field.Path)
	}
	return slices.Compact(paths), nil
}
