package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/google/go-containerregistry/pkg/name"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/check/rbac"
)

// Release is one side of an upgrade.
type Release struct {
	Version string
	// Image is the bundle's own.
	Image   string
	Objects []*unstructured.Unstructured
	// Writers, if set on the release that runs, lets a risk name who uses a version that goes.
	Writers Writers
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

// UpgradeRisks returns why an upgrade should not go ahead unseen. It is pure, but for from.Writers.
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

func gainedPermissions(from, to Release) (risks []string, _ error) {
	old, oldErr := rbac.PolicyOf(from.Objects)
	next, err := rbac.PolicyOf(to.Objects)
	if err := cmp.Or(oldErr, err); err != nil {
		return nil, err
	}
	before, after := old.Grants(), next.Grants()
	isAccount := func(subject string) bool { return strings.HasPrefix(subject, "ServiceAccount ") }
	for _, subject := range slices.Sorted(maps.Keys(after)) {
		gained := after[subject].Without(before[subject])
		if _, known := before[subject]; !known && isAccount(subject) {
			// An account that is only renamed gains nothing.
			for _, former := range slices.Sorted(maps.Keys(before)) {
				if _, stays := after[former]; !stays && isAccount(former) {
					if over := after[subject].Without(before[former]); len(over) < len(gained) {
						gained = over
					}
				}
			}
		}
		var found findings
		for _, grant := range gained {
			if grant.Rule == nil {
				found.add(grant.Role + rbac.Where(grant.Namespace))
			} else if !to.isOnlyForItsCondition(*grant.Rule) {
				found.add(rbac.Describe(*grant.Rule) + rbac.Where(grant.Namespace))
			}
		}
		if found.count > 0 {
			risks = append(risks, fmt.Sprintf("new permissions for %s: %s", subject, &found))
		}
	}
	return risks, nil
}

// isOnlyForItsCondition reports whether a rule names just the release's OperatorCondition, whose name changes with each version.
func (r Release) isOnlyForItsCondition(rule rbacv1.PolicyRule) bool {
	return slices.ContainsFunc(r.Objects, func(object *unstructured.Unstructured) bool {
		return object.GetKind() == "OperatorCondition" && slices.Equal(rule.APIGroups, []string{object.GroupVersionKind().Group}) &&
			slices.Equal(rule.Resources, []string{"operatorconditions"}) && slices.Equal(rule.ResourceNames, []string{object.GetName()})
	})
}

// newRegistries judges the bundle and the pods apart, since nodes need not reach what the controller does.
func newRegistries(from, to Release) (risks []string, _ error) {
	if host := registryOf(to.Image); host != registryOf(from.Image) {
		risks = append(risks, "the bundle comes from a new registry: "+host)
	}
	before, oldErr := from.registries()
	after, err := to.registries()
	for _, host := range sets.List(after.Difference(before).Delete("")) {
		risks = append(risks, "pulls from a new registry: "+host)
	}
	return risks, cmp.Or(oldErr, err)
}

// registryOf is empty for what is no image.
func registryOf(image string) string {
	reference, err := name.ParseReference(image)
	if err != nil {
		return ""
	}
	return reference.Context().RegistryStr()
}

func (r Release) registries() (sets.Set[string], error) {
	hosts := sets.New[string]()
	deployments, err := objectsOf[appsv1.Deployment](r, appsv1.GroupName, "Deployment")
	for _, deployment := range deployments {
		bundle.EachImage(&deployment.Spec.Template.Spec, func(image string) string {
			hosts.Insert(registryOf(image))
			return image
		})
	}
	return hosts, err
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
