package olmv0

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// facts are all that an operator's extension is made from.
type facts struct {
	name         string
	subscription *v1alpha1.Subscription
	csv          *v1alpha1.ClusterServiceVersion
	bundle       *bundle.Bundle
	// catalog is nil if Revisor cannot read the CatalogSource, and pkg if that lacks the package.
	catalog        *v1.ClusterCatalog
	pkg            *catalog.Package
	image, version string
	// rebuilt is true if the catalog now has another image for this version than OLMv0 installed.
	rebuilt bool
	// manual is true if any Subscription in its namespace is.
	manual bool
	// saysConditions is true if the operator, or an administrator, has written to its OperatorCondition.
	saysConditions bool
	// variables takes in those that are secrets.
	variables *Variables
}

// catalogFor returns the ClusterCatalog that has a CatalogSource's image, or else a new one, or nil if no name is free.
// template is what that image follows, if anything.
func catalogFor(source *v1alpha1.CatalogSource, template string, existing []catalog.Listed) *v1.ClusterCatalog {
	if at := slices.IndexFunc(existing, func(c catalog.Listed) bool {
		hasImage := template != "" || c.Spec.Source.Image.Ref == source.Spec.Image
		return hasImage && c.Annotations[v1.CatalogImageTemplateAnnotation] == template && catalog.Enabled(c.ClusterCatalog)
	}); at >= 0 {
		return existing[at].ClusterCatalog
	}
	image := v1.ImageSource{Ref: source.Spec.Image}
	update := source.Spec.UpdateStrategy
	if update != nil && update.RegistryPoll != nil && update.Interval != nil && !strings.Contains(image.Ref, "@") {
		image.PollIntervalMinutes = int32(math.Ceil(update.Interval.Minutes()))
	}
	for _, name := range []string{source.Name, source.Name + "-" + source.Namespace} {
		isTaken := slices.ContainsFunc(existing, func(c catalog.Listed) bool { return c.Name == name })
		if len(name) <= validation.LabelValueMaxLength && !isTaken {
			return newCatalog(name, template, v1.ClusterCatalogSpec{
				Priority: int32(max(math.MinInt32, min(source.Spec.Priority, math.MaxInt32))),
				Source:   v1.CatalogSource{Type: v1.CatalogSourceTypeImage, Image: image},
			})
		}
	}
	return nil
}

func newCatalog(name, template string, spec v1.ClusterCatalogSpec) *v1.ClusterCatalog {
	kind := metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.ClusterCatalogKind}
	created := &v1.ClusterCatalog{TypeMeta: kind, ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	if template != "" {
		created.Annotations = map[string]string{v1.CatalogImageTemplateAnnotation: template}
	}
	return created
}

// extensionFor returns the extension that runs an operator as OLMv0 does, and its config.
func extensionFor(f facts, said *move.Notes) (*v1.ClusterExtension, render.Config, error) {
	extension := &v1.ClusterExtension{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.ClusterExtensionKind},
		ObjectMeta: metav1.ObjectMeta{Name: f.name},
		Spec:       v1.ClusterExtensionSpec{Namespace: f.csv.Namespace, Source: sourceFor(f)},
	}
	extension.Annotations = map[string]string{MovedFromAnnotation: f.subscription.Namespace + "/" + f.subscription.Name}
	extension.Spec.Install.CollisionProtection = v1.CollisionProtectionIfNoController
	extension.Spec.Install.UserRoles = len(f.csv.Spec.CustomResourceDefinitions.Owned) > 0
	if f.manual {
		extension.Spec.Rollout.Approval = v1.ApprovalManual
	}
	hasWebhooks, targets := len(f.csv.Spec.WebhookDefinitions) > 0, watched(f.csv)
	if hasWebhooks {
		// Only this provider can go on serving OLMv0's certificate, and hand it back.
		extension.Annotations[v1.CertProviderAnnotation] = string(render.Builtin)
	}
	config := render.Config{
		WatchNamespace: strings.Join(targets, ","), DeploymentConfig: deploymentConfigFor(f.subscription.Spec.Config, said),
		OLMv0: render.OLMv0{Permissions: hasWebhooks},
	}
	if f.saysConditions && !f.bundle.UsesOperatorCondition {
		config.OLMv0.OperatorCondition = new(true)
	}
	if config.DeploymentConfig != nil {
		if err := f.variables.take(config.DeploymentConfig.Env, nil); err != nil {
			return nil, config, err
		}
	}
	if !f.rebuilt {
		csv, err := f.variables.takeFromCSV(f.csv, f.bundle)
		if err == nil {
			config.Patches, err = patchesFor(f.bundle, csv, config)
		}
		if err != nil {
			return nil, config, err
		}
	}
	for _, patch := range config.Patches {
		said.Add("the CSV's Deployment %s was edited in the cluster; %s", patch.Target.Name, nowAPatch)
	}
	return extension, config, setConfig(extension, config)
}

const nowAPatch = "that is now a patch in the config, which, unlike the edit, outlasts an upgrade"

// setConfig is the one way into an extension's config, and lets no secret pass.
func setConfig(extension *v1.ClusterExtension, config render.Config) error {
	inline := config.Canonical()
	if inline == nil {
		return nil
	}
	if places := secretsIn(inline); len(places) > 0 {
		return obstacle(codeSecret, secretCure, "its extension, which every viewer may read, would hold a secret in %s",
			move.FirstOf(places, 3, ", "))
	}
	extension.Spec.Config = &v1.ExtensionConfig{
		ConfigType: v1.ConfigTypeInline, Inline: &apiextensionsv1.JSON{Raw: inline},
	}
	return nil
}

// secretsIn names the parts of a config that hold a secret.
func secretsIn(inline []byte) (places []string) {
	var config map[string]any
	_ = json.Unmarshal(inline, &config) // It is a config's canonical form.
	for field, value := range asMap(config["deploymentConfig"]) {
		if secret.In(map[string]any{field: value}) {
			places = append(places, "what the Subscription has as config."+field)
		}
	}
	for _, patch := range asList(config["patches"]) {
		if target := asMap(asMap(patch)["target"]); secret.In(patch) {
			places = append(places, fmt.Sprintf("the edits of the %s %s", target["kind"], target["name"]))
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

func sourceFor(f facts) v1.SourceConfig {
	if f.catalog == nil {
		return v1.SourceConfig{SourceType: v1.SourceTypeImage, Image: &v1.ImageSource{Ref: f.image}}
	}
	filter := &v1.CatalogFilter{
		PackageName: f.subscription.Spec.Package, Version: f.version,
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{v1.CatalogNameLabel: f.catalog.Name}},
	}
	channel := f.subscription.Spec.Channel
	if f.pkg != nil {
		channel = cmp.Or(channel, f.pkg.DefaultChannel)
	}
	if channel != "" {
		filter.Channels = []string{channel}
	}
	return v1.SourceConfig{SourceType: v1.SourceTypeCatalog, Catalog: filter}
}

// deploymentConfigFor spells out where OLMv0 reads the same fields otherwise.
func deploymentConfigFor(theirs *v1alpha1.SubscriptionConfig, said *move.Notes) *v1alpha1.SubscriptionConfig {
	if theirs == nil {
		return nil
	}
	config := theirs.DeepCopy()
	config.Selector = nil // Both ignore it.
	config.Env = lastOfEach(config.Env, func(variable corev1.EnvVar) string { return variable.Name })
	config.Volumes = lastOfEach(config.Volumes, func(volume corev1.Volume) string { return volume.Name })
	if a := config.Affinity; a != nil && a.PodAntiAffinity != nil && a.PodAntiAffinity.Size() == 0 {
		config.Affinity = &corev1.Affinity{}
	}
	all := []string{proxy.HTTPProxyVariable, proxy.HTTPSProxyVariable, proxy.NoProxyVariable}
	sets := func(name string) bool {
		return slices.ContainsFunc(config.Env, func(variable corev1.EnvVar) bool { return variable.Name == name })
	}
	unset := where(all, func(name string) bool { return !sets(name) && !sets(strings.ToLower(name)) })
	if slices.ContainsFunc(all, sets) && len(unset) > 0 {
		for _, name := range unset {
			config.Env = append(config.Env, corev1.EnvVar{Name: name})
		}
		said.Add("one proxy variable in a Subscription turns off the cluster's others, so the config has an empty %s",
			strings.Join(unset, " and "))
	}
	return config
}

// lastOfEach keeps the last item of each name, in the place of the first.
func lastOfEach[T any](items []T, name func(T) string) (kept []T) {
	for _, item := range items {
		if at := slices.IndexFunc(kept, func(other T) bool { return name(other) == name(item) }); at >= 0 {
			kept[at] = item
		} else {
			kept = append(kept, item)
		}
	}
	return kept
}
