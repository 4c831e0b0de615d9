package steps

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/cucumber/godog"
	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/fixture"
)

// conditionPhrase matches `Progressing True/Retrying with "a" and "b"`, where the reason and the rest are optional.
const conditionPhrase = `(\w+) (True|False|Unknown)(?:/(\w+))?(?: with ` + quotedList + `)?`

// An extension is named after its package and goes into the namespace "operators". A doc string is merged into its spec.
// These steps hold for every applier.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		const as = `(?: as ` + quoted + `)?`
		sc.Step(`^the ServiceAccount `+quoted+` may do everything$`, w.addAlmightyAccount)
		sc.Step(`^I install `+quoted+as+`$`, func(bundle, name string) error { return w.install(bundle, name, "") })
		sc.Step(`^I install `+quoted+as+` with:$`, func(bundle, name string, spec *godog.DocString) error {
			return w.install(bundle, name, spec.Content)
		})
		sc.Step(`^`+quoted+` is installed`+as+`$`, func(bundle, name string) error { return w.installAndWait(bundle, name, "") })
		sc.Step(`^`+quoted+` is installed`+as+` with:$`, func(bundle, name string, spec *godog.DocString) error {
			return w.installAndWait(bundle, name, spec.Content)
		})
		sc.Step(`^(\d+) extensions, each with a bundle of its own$`, w.installMany)
		sc.Step(`^I upgrade `+quoted+` to `+quoted+`$`, w.upgrade)
		sc.Step(`^I change the spec of `+quoted+`:$`, func(name string, spec *godog.DocString) error { return w.patchSpec(name, spec.Content) })
		sc.Step(`^I set the config of `+quoted+` to:$`, func(name string, config *godog.DocString) error { return w.setConfig(name, config.Content) })
		sc.Step(`^I remove the config of `+quoted+`$`, func(name string) error { return w.patchSpec(name, "config: null") })
		sc.Step(`^I (pause|resume) `+quoted+`$`, func(verb, name string) error { return w.setPaused(name, verb == "pause") })
		sc.Step(`^I uninstall `+quoted+`$`, func(name string) error { return w.client.Delete(w.ctx, namedExtension(name)) })

		sc.Step(`^`+quoted+` runs version `+quoted+`$`, w.runsVersion)
		sc.Step(`^`+quoted+` still runs version `+quoted+`$`, w.stillRunsVersion)
		sc.Step(`^`+quoted+` is gone$`, func(name string) error { return w.objectsAreGone(revisorv1.ClusterExtensionKind, `"`+name+`"`) })
		sc.Step(`^`+quoted+` reports `+conditionPhrase+`$`, func(name, conditionType, status, reason, parts string) error {
			return w.eventually(func() error { return w.reportsNow(name, conditionType, status, reason, parts) })
		})
		sc.Step(`^`+quoted+` warns of `+quotedList+`$`, func(name, parts string) error {
			return w.awaitExtension(name, func(e *revisorv1.ClusterExtension) error {
				return containsAll("status.warnings", strings.Join(e.Status.Warnings, "\n"), parts)
			})
		})
		sc.Step(`^`+quoted+` has a (Normal|Warning) event(?: (\w+))?(?: with `+quotedList+`)?$`, w.hasEvent)
	})
}

func namedExtension(name string) *revisorv1.ClusterExtension {
	return &revisorv1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func packageAndVersion(bundle string) (packageName, version string) {
	packageName, version, _ = strings.Cut(path.Base(strings.Replace(bundle, "@", ":", 1)), ":")
	return packageName, version
}

// specPatch turns YAML for a spec into JSON for the whole object.
func specPatch(spec string) ([]byte, error) {
	converted, err := yaml.YAMLToJSON([]byte(cmp.Or(spec, "{}")))
	return fmt.Appendf(nil, `{"spec":%s}`, converted), err
}

func (w *world) install(bundle, name, spec string) error {
	packageName, _ := packageAndVersion(bundle)
	patch, err := specPatch(spec)
	if err != nil {
		return err
	}
	manifest, err := jsonpatch.MergePatch(fmt.Appendf(nil,
		`{"apiVersion":%q,"kind":%q,"metadata":{"name":%q},"spec":{"namespace":%q,"source":{"sourceType":"Image","image":{"ref":%q}}}}`,
		revisorv1.GroupVersion, revisorv1.ClusterExtensionKind, cmp.Or(name, packageName), operatorNamespace, w.image(bundle)), patch)
	if err != nil {
		return err
	}
	var extension unstructured.Unstructured // A typed one would hide a misspelt field.
	if err := extension.UnmarshalJSON(manifest); err != nil {
		return err
	}
	return w.client.Create(w.ctx, &extension, client.FieldValidation(metav1.FieldValidationStrict))
}

func (w *world) addAlmightyAccount(name string) error {
	return w.apply(fmt.Sprintf(`
apiVersion: v1
kind: ServiceAccount
metadata: {name: %[1]s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %[2]s}]`, name, operatorNamespace))
}

func (w *world) installMany(count int) error {
	for i := range count {
		bundle := fmt.Sprintf("app%ds:1.0.0", i)
		if err := errors.Join(w.pushFixture(bundle, func(b *fixture.Bundle) { b.CRDs = nil }), w.install(bundle, "", "")); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) installAndWait(bundle, name, spec string) error {
	if err := w.install(bundle, name, spec); err != nil {
		return err
	}
	packageName, version := packageAndVersion(bundle)
	return w.runsVersion(cmp.Or(name, packageName), version)
}

// upgrade changes the tag of an image source, or the version of a catalog source.
func (w *world) upgrade(name, version string) error {
	extension, err := w.extension(name)
	if err != nil {
		return err
	}
	if extension.Spec.Source.Image == nil {
		return w.patchSpec(name, fmt.Sprintf("source: {catalog: {version: %q}}", version))
	}
	ref := extension.Spec.Source.Image.Ref
	packageName, _ := packageAndVersion(ref)
	return w.patchSpec(name, fmt.Sprintf("source: {image: {ref: %q}}", path.Dir(ref)+"/"+packageName+":"+version))
}

func (w *world) patchSpec(name, spec string) error {
	patch, err := specPatch(spec)
	if err != nil {
		return err
	}
	return w.client.Patch(w.ctx, namedExtension(name), client.RawPatch(types.MergePatchType, patch), client.FieldValidation(metav1.FieldValidationStrict))
}

// setPaused returns when the controller knows of a pause.
func (w *world) setPaused(name string, paused bool) error {
	if err := w.patchSpec(name, fmt.Sprintf("rollout: {paused: %t}", paused)); err != nil || !paused {
		return err
	}
	return w.eventually(func() error {
		return w.reportsNow(name, revisorv1.TypeProgressing, "False", revisorv1.ReasonPaused, "")
	})
}

// reportsNow takes one look, with the groups of conditionPhrase.
func (w *world) reportsNow(name, conditionType, status, reason, parts string) error {
	e, err := w.extension(name)
	return cmp.Or(err, hasCondition(e, e.Status.Conditions, conditionType, status, reason, parts))
}

func (w *world) setConfig(name, config string) error {
	inline, err := yaml.YAMLToJSON([]byte(config))
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `[{"op":"add","path":"/spec/config","value":{"configType":"Inline","inline":%s}}]`, inline)
	return w.client.Patch(w.ctx, namedExtension(name), client.RawPatch(types.JSONPatchType, patch))
}

func (w *world) extension(name string) (*revisorv1.ClusterExtension, error) {
	var extension revisorv1.ClusterExtension
	return &extension, w.client.Get(w.ctx, client.ObjectKey{Name: name}, &extension)
}

func (w *world) awaitExtension(name string, check func(*revisorv1.ClusterExtension) error) error {
	return w.eventually(func() error {
		extension, err := w.extension(name)
		if err != nil {
			return err
		}
		return check(extension)
	})
}

// runsVersion waits until the spec, as it is now, is rolled out.
func (w *world) runsVersion(name, version string) error {
	return w.awaitExtension(name, func(e *revisorv1.ClusterExtension) error {
		return cmp.Or(hasCondition(e, e.Status.Conditions, revisorv1.TypeProgressing, "True", revisorv1.ReasonSucceeded, ""), hasInstalled(e, version))
	})
}

// stillRunsVersion is for an extension whose next change is held up.
func (w *world) stillRunsVersion(name, version string) error {
	return w.awaitExtension(name, func(e *revisorv1.ClusterExtension) error {
		return cmp.Or(hasInstalled(e, version), w.hasReadyPods(name))
	})
}

func hasInstalled(e *revisorv1.ClusterExtension, version string) error {
	if e.Status.Install == nil || e.Status.Install.Bundle.Version != version {
		return fmt.Errorf("%s has installed %+v, not version %s", e.Name, e.Status.Install, version)
	}
	return hasCondition(e, e.Status.Conditions, revisorv1.TypeInstalled, "True", revisorv1.ReasonSucceeded, "")
}

// hasCondition takes the groups of conditionPhrase. The condition must speak of the object's present generation.
func hasCondition(object client.Object, conditions []metav1.Condition, conditionType, status, reason, parts string) error {
	what := fmt.Sprintf("the condition %s of %s", conditionType, object.GetName())
	switch c := meta.FindStatusCondition(conditions, conditionType); {
	case c == nil:
		return fmt.Errorf("%s is absent", what)
	case c.ObservedGeneration != object.GetGeneration():
		return fmt.Errorf("%s speaks of generation %d, not %d", what, c.ObservedGeneration, object.GetGeneration())
	case string(c.Status) != status || reason != "" && c.Reason != reason:
		return fmt.Errorf("%s is %s/%s: %s", what, c.Status, c.Reason, c.Message)
	default:
		return containsAll(what, c.Message, parts)
	}
}

func (w *world) hasEvent(name, eventType, reason, parts string) error {
	return w.eventually(func() error {
		var events corev1.EventList
		if err := w.client.List(w.ctx, &events, client.MatchingFields{
			"involvedObject.kind": revisorv1.ClusterExtensionKind, "involvedObject.name": name,
		}); err != nil {
			return err
		}
		var seen strings.Builder
		for _, event := range events.Items {
			if event.Type == eventType && (reason == "" || event.Reason == reason) && containsAll("", event.Message, parts) == nil {
				return nil
			}
			fmt.Fprintf(&seen, "\n%s %s: %s", event.Type, event.Reason, event.Message)
		}
		return fmt.Errorf("%s has no such event among these:%s", name, &seen)
	})
}
