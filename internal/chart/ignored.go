package chart

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// maxRounds bounds the workers for one comparison. Each ends at half of its CPU time, so that others get their turn.
const maxRounds = 6

// A Version is one side of an upgrade.
type Version struct{ Archive, Values []byte }

// Ignored tells which values an upgrade would take no notice of. It holds their paths, and never a value.
type Ignored struct {
	// Paths changed the old render, and change nothing in the new one.
	Paths []string
	// Unknown are those for which that could not be told, and Cause says why.
	Unknown []string
	Cause   string
}

// FindIgnored tries the values that both sides set. The options' own values do not count.
func FindIgnored(ctx context.Context, from, to Version, options Options) (found Ignored, _ error) {
	var before, after map[string]any
	if err := errors.Join(decodeValues(from.Values, &before), decodeValues(to.Values, &after)); err != nil {
		return Ignored{}, err
	}
	open := commonLeaves(before, after, nil)
	if len(open) == 0 {
		return Ignored{}, nil
	}
	next, err := newRelease(ctx, to.Archive, options)
	if err != nil {
		return Ignored{}, err
	}
	former := next
	former.Archive, former.Values, next.Values = from.Archive, from.Values, to.Values

	cause := "there are too many to try in the time allowed"
	for round := 0; round < maxRounds && len(open) > 0; round++ {
		got, err := work(ctx, task{Release: next, Probe: &probe{former, open}}, options.Cluster)
		if _, isFault := errors.AsType[*Error](err); isFault || apierrors.IsForbidden(err) {
			cause = err.Error()
			break
		} else if err != nil {
			return Ignored{}, err
		}
		found.Paths, open = append(found.Paths, got.Ignored...), got.Untried
	}
	for _, path := range open {
		found.Unknown, found.Cause = append(found.Unknown, dotted(path)), cause
	}
	return found, nil
}

// commonLeaves returns the paths of the values in after that before has too. A list is one value.
func commonLeaves(before, after map[string]any, at []string) (paths [][]string) {
	for _, key := range slices.Sorted(maps.Keys(after)) {
		earlier, had := before[key]
		path := append(slices.Clip(at), key)
		if inner, _ := after[key].(map[string]any); len(inner) > 0 {
			earlierInner, _ := earlier.(map[string]any)
			paths = append(paths, commonLeaves(earlierInner, inner, path)...)
		} else if had {
			paths = append(paths, path)
		}
	}
	return paths
}

// A probe asks a worker which of some values the task's release ignores, and the former one did not.
type probe struct {
	Former release
	Paths  [][]string
}

func (w *worker) probe(todo task) (result message, _ error) {
	next, err := w.newTrial(todo.Release)
	if err != nil {
		return message{}, err
	}
	var former *trial // Most upgrades need none.
	open := next.withoutQuoted(todo.Probe.Paths)
	for i, path := range open {
		if i > 0 && cpuTime() > todo.Limits.CPU/2 {
			result.Untried = open[i:]
			break
		}
		if next.heeds(path) {
			continue
		}
		if former == nil {
			if former, err = w.newTrial(todo.Probe.Former); err != nil {
				return message{}, err
			}
		}
		if former.changesWith(without(former.values, path)) {
			result.Ignored = append(result.Ignored, dotted(path))
		}
	}
	return result, nil
}

// A trial compares runs with one that has the user's values.
type trial struct {
	*templates
	base run
}

func (w *worker) newTrial(of release) (*trial, error) {
	t, err := w.load(of)
	if err != nil {
		return nil, err
	}
	t.generator.results = map[string][]reflect.Value{}
	w.trying = false
	base, err := t.run(t.values)
	w.trying = true
	if err != nil {
		return nil, err
	}
	tried := &trial{t, base}
	if tried.changesWith(t.values) {
		return nil, fmt.Errorf("version %s of the chart renders differently each time", t.chart.Metadata.Version)
	}
	return tried, nil
}

// changesWith reports whether other values give other objects or hooks. A template that fails has noticed them too.
func (t *trial) changesWith(values map[string]any) bool {
	other, err := t.run(values)
	if err != nil {
		return true
	}
	before, after, err := t.differences(t.base, other)
	return err != nil || !slices.Equal(crdFiles(t.base.crds), crdFiles(other.crds)) ||
		!reflect.DeepEqual(before.Objects, after.Objects) || !reflect.DeepEqual(before.Hooks, after.Hooks)
}

func crdFiles(crds []helmchart.CRD) (names []string) {
	for _, crd := range crds {
		names = append(names, crd.Filename)
	}
	slices.Sort(names)
	return names
}

// heeds reports whether the chart reads a value. Leaving it out cannot tell alone, since it may be the new default.
func (t *trial) heeds(path []string) bool {
	value := valueAt(t.values, path)
	if t.changesWith(with(t.values, path, altered(value, "x"))) || t.changesWith(without(t.values, path)) {
		return true
	}
	_, isSwitch := value.(bool)
	return !isSwitch && t.changesWith(with(t.values, path, nil))
}

// withoutQuoted settles most values in one run: it marks each text, and drops those whose mark shows in an object.
func (t *trial) withoutQuoted(paths [][]string) (rest [][]string) {
	mark := func(i int) string { return fmt.Sprintf("zq%dqz", i) }
	values := t.values
	for i, path := range paths {
		switch value := valueAt(t.values, path); value.(type) {
		case string, []any:
			values = with(values, path, altered(value, mark(i)))
		}
	}
	var output Output
	marked, err := t.run(values)
	if err == nil {
		_, output, err = t.differences(t.base, marked)
	}
	if half := len(paths) / 2; err != nil && half > 2 { // A template refuses some marked value.
		return append(t.withoutQuoted(paths[:half]), t.withoutQuoted(paths[half:])...)
	}
	for i, path := range paths {
		quotes := func(object json.RawMessage) bool { return bytes.Contains(object, []byte(mark(i))) }
		if !slices.ContainsFunc(output.Objects, quotes) {
			rest = append(rest, path)
		}
	}
	return rest
}

// altered returns another value of the same shape, with a mark after each text.
func altered(value any, mark string) any {
	switch typed := value.(type) {
	case bool:
		return !typed
	case float64:
		return typed + 1
	case string:
		return typed + mark
	case []any:
		items := make([]any, max(len(typed), 1))
		copy(items, typed)
		for i, item := range items {
			items[i] = altered(item, mark)
		}
		return items
	case map[string]any:
		fields := map[string]any{}
		for key, field := range typed {
			fields[key] = altered(field, mark)
		}
		if len(fields) == 0 {
			fields[mark] = mark
		}
		return fields
	}
	return mark
}

func valueAt(value any, path []string) any {
	for _, key := range path {
		value = value.(map[string]any)[key]
	}
	return value
}

func with(values map[string]any, path []string, value any) map[string]any {
	return edited(values, path, func(parent map[string]any, key string) { parent[key] = value })
}

func without(values map[string]any, path []string) map[string]any {
	return edited(values, path, func(parent map[string]any, key string) { delete(parent, key) })
}

// edited copies the maps on the way to a value, which must exist.
func edited(values map[string]any, path []string, edit func(parent map[string]any, key string)) map[string]any {
	values = maps.Clone(values)
	if key := path[0]; len(path) == 1 {
		edit(values, key)
	} else {
		values[key] = edited(values[key].(map[string]any), path[1:], edit)
	}
	return values
}
