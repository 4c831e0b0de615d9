package helm

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/migrate/edits"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/internal/secret"
	"github.com/revisor-k8s/revisor/revision"
)

// A release has a post-renderer's changes, and no word of the post-renderer. They would last only until the templates
// run again. So the templates run now, and what they do not give becomes a patch.

// rendering has the objects and the hooks of an output, without the marks of any installer.
type rendering map[v1.ObjectIdentity]map[string]any

func renderingOf(output chart.Output) rendering {
	contents := rendering{}
	for _, manifest := range slices.Concat(decodeAll(output.Objects), hookObjects(output)) {
		revision.Normalize(manifest, "")
		contents[move.IdentityOf(manifest)] = installer.ContentOf(manifest)
	}
	return contents
}

// postRendering is how a release's manifest differs from what its templates give.
type postRendering struct {
	added, removed []v1.ObjectIdentity
	// changed has what the templates give, but with the release's value for all that they generate.
	changed rendering
}

// comparePostRendering takes two fresh renders. What differs between those is generated, and no post-renderer's work.
func comparePostRendering(released, first, second rendering) postRendering {
	found, randomlyNamed := postRendering{changed: rendering{}}, map[string]bool{}
	for _, id := range slices.SortedFunc(maps.Keys(first), revision.CompareObjects) {
		switch {
		case second[id] == nil:
			randomlyNamed[id.Kind] = true
		case released[id] == nil:
			found.removed = append(found.removed, id)
		default:
			if fresh, _ := withGenerated(first[id], second[id], released[id]).(values); !reflect.DeepEqual(fresh, released[id]) {
				found.changed[id] = fresh
			}
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(released), revision.CompareObjects) {
		if first[id] == nil && !randomlyNamed[id.Kind] {
			found.added = append(found.added, id)
		}
	}
	return found
}

// withGenerated returns first, with the released value wherever second has another.
func withGenerated(first, second, released any) any {
	if reflect.DeepEqual(first, second) {
		return first
	}
	switch first := first.(type) {
	case values:
		other, _ := second.(values)
		own, _ := released.(values)
		if other != nil && own != nil {
			return mapWithGenerated(first, other, own)
		}
	case []any:
		other, _ := second.([]any)
		own, _ := released.([]any)
		if len(other) == len(first) && len(own) == len(first) {
			items := make([]any, len(first))
			for i := range items {
				items[i] = withGenerated(first[i], other[i], own[i])
			}
			return items
		}
	}
	return released
}

func mapWithGenerated(first, second, released values) values {
	fields := values{}
	for key := range first {
		if value := withGenerated(first[key], second[key], released[key]); value != nil {
			fields[key] = value
		}
	}
	return fields
}

// renderedAt returns the revision for which the release's templates ran. A rollback only copies an earlier one.
func (d *draft) renderedAt() int {
	sameHook := func(a, b *releasev1.Hook) bool { return a.Manifest == b.Manifest }
	for _, v := range d.versions[:len(d.versions)-1] {
		earlier, err := v.decode()
		if err == nil && earlier.Manifest == d.release.Manifest && slices.EqualFunc(earlier.Hooks, d.release.Hooks, sameHook) {
			return earlier.Version
		}
	}
	return d.release.Version
}

func (d *draft) carryPostRendering(ctx context.Context) error {
	options, err := d.chartOptions()
	if err != nil {
		return err
	}
	options.Revision = d.renderedAt()
	options.Upgrade = options.Revision > 1
	first, err := chart.Expand(ctx, d.bundle, options, d.env.Discovery())
	released, fresh, later := renderingOf(d.output), renderingOf(first), time.Now().Add(time.Second)
	if err == nil && reflect.DeepEqual(released, fresh) {
		return nil
	}
	var second chart.Output
	if err == nil {
		time.Sleep(time.Until(later)) // A template may print the time.
		second, err = chart.Expand(ctx, d.bundle, options, d.env.Discovery())
	}
	if err != nil {
		return obstacle(codeRenderDiffers, `mend that with "helm upgrade" first`,
			"its templates do not run today, so a post-renderer's changes cannot be found and kept: %v", err)
	}
	again := renderingOf(second)
	d.excuse(released, fresh, again)
	found := comparePostRendering(released, fresh, again)
	found.added = slices.DeleteFunc(found.added, func(id v1.ObjectIdentity) bool {
		return d.live[id] != nil && guard.IsMarkedKeep(d.live[id].GetAnnotations())
	})
	if len(found.added) > 0 {
		d.block(obstacle(codeRenderDiffers, `keep them with "kubectl annotate ... helm.sh/resource-policy=keep"`,
			"the release has objects that its templates do not give, which the next upgrade or change of values "+
				"would delete: %s", move.FirstOf(found.added, shownFields, ", ")))
	}
	for _, id := range found.removed {
		d.leaveOut(first, id)
	}
	for _, id := range slices.SortedFunc(maps.Keys(found.changed), revision.CompareObjects) {
		if err := d.carryChange(id, found.changed[id], released[id]); err != nil {
			return fmt.Errorf("%s: making a patch of a post-renderer's changes: %w", id, err)
		}
	}
	d.settledPatches = len(d.config.Patches)
	return nil
}

// excuse gives fresh renders the release's value wherever no post-renderer explains that they differ.
func (d *draft) excuse(released rendering, renders ...rendering) {
	for _, fresh := range renders {
		for id, content := range fresh {
			var live values
			if d.live[id] != nil && guard.HoldsValues(id.GroupKind()) {
				live = d.live[id].Object
			}
			excused(content, released[id], live)
		}
	}
}

var (
	exponent = regexp.MustCompile(`\d(\.\d+)?e\+\d\d`)
	checksum = regexp.MustCompile(`^[0-9a-f]{40,}$`)
)

// excused edits fresh in place. A template may look up a value that has been changed since the release, and Helm prints
// a large number from a file with an exponent. A checksum follows what is looked up, and a patch would freeze it.
func excused(fresh, released, live any) any {
	switch fresh := fresh.(type) {
	case values:
		own, _ := released.(values)
		stored, _ := live.(values)
		for key := range own {
			if value, found := fresh[key]; found {
				fresh[key] = excused(value, own[key], stored[key])
			}
		}
	case []any:
		if own, _ := released.([]any); len(own) == len(fresh) {
			for i := range fresh {
				fresh[i] = excused(fresh[i], own[i], nil)
			}
		}
	case string:
		own, isText := released.(string)
		spelledOut := exponent.ReplaceAllStringFunc(own, func(number string) string {
			parsed, _ := strconv.ParseFloat(number, 64) // The pattern allows only numbers.
			return strconv.FormatFloat(parsed, 'f', -1, 64)
		})
		if isText && (fresh == live || fresh == spelledOut || checksum.MatchString(fresh) && checksum.MatchString(own)) {
			return own
		}
	}
	return fresh
}

// leaveOut adds an object of a fresh render to the output, since a patch must match one, and has a patch delete it.
func (d *draft) leaveOut(fresh chart.Output, id v1.ObjectIdentity) {
	is := func(manifest *object) bool { return move.IdentityOf(manifest) == id }
	if at := slices.IndexFunc(hookObjects(fresh), is); at >= 0 {
		d.output.Hooks = append(d.output.Hooks, fresh.Hooks[at])
	} else {
		d.output.Objects = append(d.output.Objects, fresh.Objects[slices.IndexFunc(decodeAll(fresh.Objects), is)])
	}
	d.addPatch(id, leavingOut)
	d.plan.Notes.Add("its templates give %s, which the release lacks, as after a post-renderer; a patch leaves it out", id)
}

func (d *draft) carryChange(id v1.ObjectIdentity, fresh, released values) error {
	var fields []string
	var showsValue bool
	for _, change := range diff.Fields(&object{Object: fresh}, &object{Object: released}) {
		fields = append(fields, change.Path)
		showsValue = showsValue || secret.Marks(values{"to": change.To}, d.secrets) != ""
	}
	patch, err := edits.PatchBetween(fresh, released, id.GroupVersionKind(), "")
	var content values
	if err == nil {
		err = yaml.Unmarshal([]byte(patch.Patch), &content)
	}
	if err != nil || len(content) == 0 {
		return err // Only the order of a list differs.
	}
	spec, _ := content["spec"].(values)
	content["kind"] = id.Kind
	if showsValue || secret.In(content) || id.GroupKind() == kube.CRD && spec["versions"] != nil {
		d.block(obstacle(codeRenderDiffers, `set that by a value, or do without it, with "helm upgrade"`,
			"%s differs from what its templates give in %s, which no patch may hold, "+
				"so the next upgrade or change of values would undo that", id, move.FirstOf(fields, shownFields, ", ")))
		return nil
	}
	d.addPatch(id, patch.Patch)
	d.plan.Notes.Add("%s differs from what its templates give in %s, as after a post-renderer; that is now a patch",
		id, move.FirstOf(fields, shownFields, ", "))
	return nil
}
