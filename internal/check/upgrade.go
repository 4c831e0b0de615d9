package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
)

// Release is one side of an upgrade.
type Release struct {
	Version string
	// Image is the bundle's own.
	Image   string
	Objects []*unstructured.Unstructured
	// Cluster may be set on the release that runs. Without it, the risks follow from the manifests alone.
	Cluster Cluster
}

var riskFinders = []struct {
	kind v1.RiskKind
	find func(from, to Release) ([]string, error)
}{
	{v1.RiskMajorVersion, changesMajor},
	{v1.RiskPermissions, gainedPermissions},
	{v1.RiskWebhook, widerAdmission},
	{v1.RiskWebhook, addedConversion},
	{v1.RiskRegistry, newRegistries},
	{v1.RiskNoRollback, noWayBack},
	{v1.RiskAPIRemoved, removedAPIs},
}

// UpgradeRisks returns why an upgrade should not go ahead unseen. It is pure, but for from.Cluster.
func UpgradeRisks(from, to Release) (risks []v1.Risk, _ error) {
	for _, finder := range riskFinders {
		messages, err := finder.find(from, to)
		if err != nil {
			return nil, fmt.Errorf("judging the upgrade's risks: %w", err)
		}
		for _, message := range messages {
			risks = append(risks, v1.Risk{Kind: finder.kind, Message: message})
		}
	}
	return risks, nil
}

// objectsOf reads a release's objects of one kind.
func objectsOf[T any](release Release, group, kind string) (typed []*T, _ error) {
	for _, object := range release.Objects {
		if gvk := object.GroupVersionKind(); gvk.Group == group && gvk.Kind == kind {
			typed = append(typed, new(T))
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed[len(typed)-1]); err != nil {
				return nil, fmt.Errorf("%s %s: %w", kind, object.GetName(), err)
			}
		}
	}
	return typed, nil
}

func changesMajor(from, to Release) ([]string, error) {
	before, _ := semver.ParseTolerant(from.Version) // What is no version counts as 0.0.0.
	after, _ := semver.ParseTolerant(to.Version)
	if before.Major == after.Major {
		return nil, nil
	}
	return []string{fmt.Sprintf("the major version changes from %d to %d", before.Major, after.Major)}, nil
}

// newRegistries judges the bundle and the pods apart, since nodes need not reach what the controller does.
func newRegistries(from, to Release) (risks []string, _ error) {
	if host := registryOf(to.Image); host != registryOf(from.Image) {
		risks = append(risks, "the bundle comes from a new registry: "+host)
	}
	for _, host := range sets.List(to.registries().Difference(from.registries()).Delete("")) {
		risks = append(risks, "pulls from a new registry: "+host)
	}
	return risks, nil
}

// registryOf is empty for what is no image.
func registryOf(image string) string {
	if address, isChart := strings.CutPrefix(image, "https://"); isChart {
		host, _, _ := strings.Cut(address, "/")
		return host
	}
	reference, err := name.ParseReference(image)
	if err != nil {
		return ""
	}
	return reference.Context().RegistryStr()
}

func (r Release) registries() sets.Set[string] {
	hosts := sets.New[string]()
	for _, image := range bundle.ImagesIn(r.Objects...) {
		hosts.Insert(registryOf(image))
	}
	return hosts
}

// eachCRD calls judge for each CRD of the upgrade, with its predecessor or nil.
func eachCRD(from, to Release, judge func(old, next *crd) string) (risks []string, _ error) {
	before, oldErr := objectsOf[crd](from, crdKind.Group, crdKind.Kind)
	after, err := objectsOf[crd](to, crdKind.Group, crdKind.Kind)
	for _, next := range after {
		var old *crd
		if at := slices.IndexFunc(before, func(c *crd) bool { return c.Name == next.Name }); at >= 0 {
			old = before[at]
		}
		if risk := judge(old, next); risk != "" {
			risks = append(risks, risk)
		}
	}
	return risks, cmp.Or(oldErr, err)
}

func addedConversion(from, to Release) ([]string, error) {
	return eachCRD(from, to, func(old, next *crd) string {
		if !convertsByWebhook(next) || old != nil && convertsByWebhook(old) {
			return ""
		}
		return "adds a conversion webhook to " + next.Name
	})
}

// noWayBack asks what judgeRollback would, with the worst that users could store meanwhile.
func noWayBack(from, to Release) ([]string, error) {
	return eachCRD(from, to, func(old, next *crd) string {
		if old == nil {
			return ""
		}
		why := whyUnusable(next, old)
		if why == "" || len(fatalRisks(next, old))+len(Risks(next, old)) == 0 {
			return ""
		}
		return fmt.Sprintf("may not be rolled back: the new %s could not be kept, since %s", next.Name, why)
	})
}

// removedAPIs finds a risk also where nobody writes the version, since nothing records who reads it.
func removedAPIs(from, to Release) ([]string, error) {
	return eachCRD(from, to, func(old, next *crd) string {
		if old == nil {
			return ""
		}
		var gone []string
		for _, version := range old.Spec.Versions {
			if kept := versionOf(next, version.Name); kept == nil || version.Served && !kept.Served {
				gone = append(gone, version.Name)
			}
		}
		if len(gone) == 0 {
			return ""
		}
		risk := fmt.Sprintf("removes %s from the API of %s", strings.Join(gone, ", "), next.Name)
		if from.Cluster == nil {
			return risk
		}
		switch writers, err := from.Cluster.Writers(old, gone); {
		case err != nil:
			return risk + "; who still writes that is not known: " + err.Error()
		case writers == "":
			return risk + "; no object names a client that still writes that"
		default:
			return risk + "; it is still written by " + writers
		}
	})
}
