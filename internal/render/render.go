// Package render turns a bundle into the objects that install it. It is pure.
package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/revision"
)

// Version names this renderer's behaviour. Raise it when the same input can give other objects.
const Version = "1"

// Options are everything besides the bundle that shapes the objects.
type Options struct {
	// Name is the extension's. What is added to a chart or to plain manifests is named after it.
	Name            string
	Namespace       string
	CreateNamespace bool
	// UserRoles adds the roles through which users reach the owned CRDs.
	UserRoles bool
	// OperatorConditions is true if the cluster serves that API.
	OperatorConditions bool
	Config             Config
	Proxy              proxy.Settings
	// CertProvider defaults to Builtin.
	CertProvider CertProvider
	// RewriteImage, if set, renames each image of the pods.
	RewriteImage func(image string) string
	// Get, if set, fills in a ConfigMap or a Secret that may hold proxy variables, unless it is absent or forbidden.
	Get func(*unstructured.Unstructured) error
}

// Result is a rendered bundle.
type Result struct {
	// Objects are in an order in which they can be applied.
	Objects []*unstructured.Unstructured
	// Hooks are a chart's, in the order in which they run.
	Hooks []revision.HookManifest
	// Warnings include the bundle's own.
	Warnings  []string
	Overrides Overrides
	Generated revision.Generated
}

// An installation is the input of one Render, and collects its result.
type installation struct {
	Options
	Result
	bundle *bundle.Bundle
	// strategy has the CSV's Deployments and permissions.
	strategy v1alpha1.StrategyDetailsDeployment
	// watched is empty for all namespaces.
	watched []string
	// position has the index of each of the Objects, by its description.
	position map[string]int
	// patchCost is what the patches have cost so far, in bytes.
	patchCost int
}

func (in *installation) warn(format string, args ...any) {
	in.Warnings = append(in.Warnings, fmt.Sprintf(format, args...))
}

// Render returns the objects that install b. It changes neither b nor options.
// A config that does not suit the bundle gives a *ConfigError.
func Render(b *bundle.Bundle, options Options) (Result, error) {
	in, err := newInstallation(b, options)
	if err != nil {
		return Result{}, err
	}
	if kinds := b.RecordKinds(); len(kinds) > 0 {
		in.warn("%s has rights to OLMv0's records (%s) and may need them, but Revisor makes none; "+
			"check that the operator works without", b.Name, strings.Join(kinds, ", "))
	}
	if in.CreateNamespace {
		in.add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: in.Namespace}})
	}
	in.addPermissions()
	in.addWebhookRights()
	in.addUserRoles()
	in.addOperatorCondition()
	for _, add := range []func() error{in.addBundled, in.addWebhookServices, in.addDeployments} {
		if err := add(); err != nil {
			return Result{}, err
		}
	}
	in.addAdmissionWebhooks()
	if err := in.finish(); err != nil {
		return Result{}, err
	}
	in.Objects = withoutDeleted(in.Objects)
	return in.Result, nil
}

// finish makes the edits that need the finished objects. It leaves nil in the place of each that a patch deletes.
func (in *installation) finish() error {
	if err := in.applyPatches(); err != nil {
		return err
	}
	if err := in.markLeftFields(); err != nil {
		return err
	}
	return in.completeNoProxy()
}

func withoutDeleted(objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	return slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool { return o == nil })
}

func newInstallation(b *bundle.Bundle, options Options) (*installation, error) {
	if len(validation.IsDNS1123Label(options.Namespace)) > 0 {
		return nil, fmt.Errorf("the install namespace %q %s", options.Namespace, namespaceRule)
	}
	if err := options.CertProvider.Set(string(cmp.Or(options.CertProvider, Builtin))); err != nil {
		return nil, err
	}
	options.CertProvider = options.CertProvider.usableBy(b)
	if err := options.Config.Suits(b); err != nil {
		return nil, err
	}
	in := &installation{
		Options: options,
		Result:  Result{Warnings: slices.Concat(b.Warnings, options.Config.warnings()), Overrides: Overrides{}},
		bundle:  b, strategy: b.CSV.Spec.Install.StrategySpec, position: map[string]int{},
	}
	var err error
	if b.MediaType == v1.MediaTypeRegistry {
		in.watched, err = watchedNamespaces(&b.CSV, options.Namespace, options.Config.watched())
	}
	return in, err
}
