package check

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/clusterversion"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// CodeKubernetesTooOld is for a cluster below the bundle's spec.minKubeVersion.
const CodeKubernetesTooOld v1.FindingCode = "KubernetesTooOld"

// platform is the rollout.Checker for what a bundle expects of the cluster.
type platform struct {
	config *rest.Config
	client client.Reader
}

// Check implements rollout.Checker.
func (p platform) Check(ctx context.Context, review rollout.Review) (verdict rollout.Verdict, err error) {
	var properties []bundle.Property
	_ = json.Unmarshal([]byte(review.Revision.Annotations[v1.PropertiesAnnotation]), &properties) // Most have none.
	needs, name := bundle.PlatformOf(properties), review.Revision.Annotations[v1.BundleNameAnnotation]
	if verdict.Faults, err = p.unmet(name, needs, review.Objects); err != nil {
		return verdict, err
	}
	// What runs must still take a new proxy or config.
	if review.Installed != nil && review.Installed.Spec.Source.Image == review.Revision.Spec.Source.Image {
		verdict.Faults, verdict.Warnings = nil, condition.Lines(verdict.Faults)
	}
	if needs.MaxOpenShiftVersion != "" {
		openShift, err := p.openShiftVersion(ctx)
		if err != nil {
			return verdict, err
		}
		verdict.Warnings = append(verdict.Warnings, beyondOpenShift(name, needs.MaxOpenShiftVersion, openShift)...)
	}
	absent, err := p.absentNamespaces(ctx, review)
	verdict.Warnings = slices.Concat(verdict.Warnings, absent, p.borrowedNamespaces(ctx, review))
	return verdict, err
}

// borrowedNamespaces warns of labels that a chart wants on a namespace which it has not made, and so leaves alone.
// They may be what lets its pods run.
func (p platform) borrowedNamespaces(ctx context.Context, review rollout.Review) (warnings []string) {
	if !revision.IsManifests(review.Revision) {
		return nil
	}
	for _, id := range revision.Identities(review.Revision) {
		if id.GroupKind() != kube.Namespace || slices.Contains(review.Objects, id) {
			continue
		}
		var live corev1.Namespace
		manifest, err := review.Load(ctx, id)
		if err != nil || p.client.Get(ctx, client.ObjectKey{Name: id.Name}, &live) != nil {
			continue // The rollout says what is wrong.
		}
		missing, marks := manifest.GetLabels(), v1.OwnerLabels("")
		maps.DeleteFunc(missing, func(key, value string) bool {
			_, isMark := marks[key]
			return isMark || live.Labels[key] == value || key == "helm.sh/chart" || strings.HasPrefix(key, "app.kubernetes.io/")
		})
		if len(missing) > 0 {
			warnings = append(warnings, fmt.Sprintf("%s is not this extension's, so it is left as it is; "+
				"to give it the manifest's labels, run kubectl label --overwrite namespace %s %s",
				id, id.Name, strings.ReplaceAll(labels.Set(missing).String(), ",", " ")))
		}
	}
	return warnings
}

func (p platform) unmet(name string, needs bundle.Platform, own []v1.ObjectIdentity) (faults []v1.Finding, err error) {
	apis, err := discovery.NewDiscoveryClientForConfig(p.config)
	if err != nil {
		return nil, err
	}
	if needs.MinKubeVersion != "" {
		server, err := apis.ServerVersion()
		if err != nil {
			return nil, fmt.Errorf("reading the cluster's version: %w", err)
		}
		faults = tooOld(name, needs.MinKubeVersion, server.GitVersion)
	}
	for _, api := range needs.NativeAPIs {
		if slices.ContainsFunc(own, func(id v1.ObjectIdentity) bool { return kube.DefinesGroup(id, api.Group) }) {
			continue
		}
		served := schema.GroupVersion{Group: api.Group, Version: api.Version}
		if ok, err := kube.Serves(apis, served.WithKind(api.Kind)); err != nil {
			return nil, err
		} else if !ok {
			const cause = "%s needs %s in %s (spec.nativeAPIs), which the cluster does not serve"
			faults = append(faults, v1.Finding{
				Code: rollout.CodeAPINotServed, Cause: fmt.Sprintf(cause, name, api.Kind, served),
				Cure: "install that API, or choose a version that does without",
			})
		}
	}
	return faults, nil
}

// tooOld ignores what follows the numbers, as in v1.31.4-eks-2d5f260. A minimum that is no version asks for nothing.
func tooOld(name, minimum, server string) []v1.Finding {
	least, err := version.ParseGeneric(minimum)
	have, serverErr := version.ParseGeneric(server)
	if err != nil || serverErr != nil || have.AtLeast(least) {
		return nil
	}
	const cause = "%s needs Kubernetes %s or later (spec.minKubeVersion), and the cluster runs %s"
	return []v1.Finding{{
		Code: CodeKubernetesTooOld, Cause: fmt.Sprintf(cause, name, minimum, server),
		Cure: "upgrade the cluster, or choose an older version",
	}}
}

// openShiftVersion is "" on any other cluster.
func (p platform) openShiftVersion(ctx context.Context) (string, error) {
	desired, err := clusterversion.Read(ctx, func(ctx context.Context, object *unstructured.Unstructured) error {
		return p.client.Get(ctx, client.ObjectKeyFromObject(object), object)
	})
	if err != nil && !apierrors.IsForbidden(err) {
		return "", fmt.Errorf("reading OpenShift's version: %w", err)
	}
	return desired, nil
}

func beyondOpenShift(name, maximum, running string) []string {
	limit, err := semver.ParseTolerant(maximum)
	have, runningErr := semver.ParseTolerant(running)
	order := cmp.Or(cmp.Compare(have.Major, limit.Major), cmp.Compare(have.Minor, limit.Minor))
	if err != nil || runningErr != nil || order < 0 {
		return nil
	}
	advice := "move to a version that supports it"
	if order == 0 {
		advice = "upgrade the operator before the cluster"
	}
	const warning = "%s supports OpenShift up to %s (olm.maxOpenShiftVersion), and the cluster runs %s; %s"
	return []string{fmt.Sprintf(warning, name, maximum, running, advice)}
}

// namespaceReferences is where the kinds that a bundle may hold name a namespace. A list on the way is entered.
var namespaceReferences = map[string][]string{
	"RoleBinding":        {"subjects.namespace"},
	"ClusterRoleBinding": {"subjects.namespace"},
	"ServiceMonitor":     {"spec.namespaceSelector.matchNames"},
	"PodMonitor":         {"spec.namespaceSelector.matchNames"},
	"ConsolePlugin": {
		"spec.backend.service.namespace", "spec.service.namespace", "spec.proxy.endpoint.service.namespace",
	},
}

func (p platform) absentNamespaces(ctx context.Context, review rollout.Review) (warnings []string, err error) {
	firstUser := map[string]v1.ObjectIdentity{}
	for _, id := range slices.Backward(review.Objects) {
		for _, path := range namespaceReferences[id.Kind] {
			manifest, err := review.Load(ctx, id)
			if err != nil {
				continue // Its own check says so.
			}
			for _, namespace := range stringsAt(manifest.Object, strings.Split(path, ".")) {
				firstUser[namespace] = id
			}
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(firstUser)) {
		isItsOwn := slices.Contains(review.Objects, v1.ObjectIdentity{APIVersion: "v1", Kind: "Namespace", Name: namespace})
		if namespace == "" || namespace == review.Extension.Spec.Namespace || isItsOwn {
			continue
		}
		switch err := p.client.Get(ctx, client.ObjectKey{Name: namespace}, &corev1.Namespace{}); {
		case apierrors.IsNotFound(err):
			warnings = append(warnings, fmt.Sprintf("%s refers to the namespace %q, which does not exist; "+
				"the bundle may expect to be installed there (revisor install --suggested-namespace)",
				firstUser[namespace], namespace))
		case kube.IsTransient(err):
			return nil, err
		}
	}
	return warnings, nil
}

func stringsAt(value any, path []string) (found []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = append(found, stringsAt(item, path)...)
		}
	case map[string]any:
		if len(path) > 0 {
			return stringsAt(value[path[0]], path[1:])
		}
	case string:
		if len(path) == 0 {
			return []string{value}
		}
	}
	return found
}
