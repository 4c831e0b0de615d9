// Package render turns a bundle into the objects that install it. It is pure.
package render

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/proxy"
)

// Version names this renderer's behaviour. Raise it when the same input can give other objects.
const Version = "1"

// Options are everything besides the bundle that shapes the objects.
type Options struct {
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
	// RewriteImage, if set, renames each image of the Deployments.
	RewriteImage func(image string) string
}

// Result is a rendered bundle.
type Result struct {
	// Objects are in an order in which they can be applied.
	Objects []*unstructured.Unstructured
	// Warnings include the bundle's own.
	Warnings  []string
	Overrides Overrides
}

// An object is typed if we generate it, and unstructured if it comes from the bundle.
type object interface {
	metav1.Object
	runtime.Object
}

// An installation is the input of one Render, and collects its warnings.
type installation struct {
	Options
	bundle *bundle.Bundle
	// watched is empty for all namespaces.
	watched  []string
	warnings []string
	// overrides are those of deploymentConfig.
	overrides Overrides
}

func (in *installation) warn(format string, args ...any) {
	in.warnings = append(in.warnings, fmt.Sprintf(format, args...))
}

// generators build the objects. Of two with the same identity, the later one is kept.
var generators = []func(*installation) ([]object, error){
	generateNamespace,
	generateServiceAccounts,
	generateRBAC,
	generateWebhookRights,
	generateUserRoles,
	generateOperatorCondition,
	generateBundled,
	generateWebhookServices,
	generateDeployments,
	generateAdmissionWebhooks,
}

// manifestHooks see all objects, in this order, and may add some.
var manifestHooks = []func(*installation, []object) ([]object, error){
	configureConversion,
	provideCertificates,
	addTrustedCA,
}

// deploymentHooks then edit each Deployment, in this order.
var deploymentHooks = []struct {
	name  string
	apply func(*installation, *appsv1.Deployment) error
}{
	{"webhook certificates", mountCertificates},
	{"OperatorCondition", nameOperatorCondition},
	{"proxy", injectProxy},
	{"deploymentConfig", applyDeploymentConfig},
	{"trusted CA", mountTrustedCA},
	{"mirrors", rewriteImages},
}

// Render returns the objects that install b. It changes neither b nor options.
// A config that does not suit the bundle gives a *ConfigError.
func Render(b *bundle.Bundle, options Options) (Result, error) {
	in, err := newInstallation(b, options)
	if err != nil {
		return Result{}, err
	}
	var objects []object
	for _, generate := range generators {
		generated, err := generate(in)
		if err != nil {
			return Result{}, err
		}
		objects = append(objects, generated...)
	}
	if objects, err = runHooks(in, objects); err != nil {
		return Result{}, err
	}
	manifests, err := finish(in, objects)
	if err != nil {
		return Result{}, err
	}
	manifests, overrides, err := applyPatches(b.Name, options.Config.Patches, manifests)
	overrides = Overrides(labels.Merge(labels.Set(overrides), labels.Set(in.overrides)))
	return Result{Objects: manifests, Warnings: in.warnings, Overrides: overrides}, err
}

func newInstallation(b *bundle.Bundle, options Options) (*installation, error) {
	if len(validation.IsDNS1123Label(options.Namespace)) > 0 {
		return nil, fmt.Errorf("the install namespace %q %s", options.Namespace, namespaceRule)
	}
	options.CertProvider = cmp.Or(options.CertProvider, Builtin)
	if err := options.CertProvider.check(); err != nil {
		return nil, err
	}
	options.CertProvider = options.CertProvider.usableBy(b)
	watched, err := watchedNamespaces(&b.CSV, options.Namespace, options.Config.watched())
	if err != nil {
		return nil, err
	}
	return &installation{
		Options:   options,
		bundle:    b,
		watched:   watched,
		overrides: Overrides{},
		warnings:  slices.Concat(b.Warnings, options.Config.warnings()),
	}, nil
}

func runHooks(in *installation, objects []object) ([]object, error) {
	for _, hook := range manifestHooks {
		var err error
		if objects, err = hook(in, objects); err != nil {
			return nil, err
		}
	}
	for _, o := range objects {
		deployment, ok := o.(*appsv1.Deployment)
		if !ok {
			continue
		}
		for _, hook := range deploymentHooks {
			if err := hook.apply(in, deployment); err != nil {
				return nil, fmt.Errorf("%s: %s: %w", describe(deployment), hook.name, err)
			}
		}
	}
	return objects, nil
}
