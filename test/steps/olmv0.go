package steps

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/cucumber/godog"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/test/fixture"
	"github.com/revisor-k8s/revisor/test/olmv0"
)

// OLMv0 is the stand-in of test/olmv0. It has the CatalogSource olm/community, with the catalog image "community".
// A Subscription has its package's name, and the doc string is more of its spec.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		o := &underOLMv0{world: w}
		const installed = `^OLMv0 has installed ` + quoted + `(?: in ` + quoted + `)?(?: watching ` + quoted + `)?`
		sc.Step(`^OLMv0 is running$`, o.start)
		sc.Step(installed+`$`, func(bundle, namespace, targets string) error { return o.subscribe(bundle, namespace, targets, "") })
		sc.Step(installed+` with:$`, func(bundle, namespace, targets string, spec *godog.DocString) error {
			return o.subscribe(bundle, namespace, targets, spec.Content)
		})
		sc.Step(`^OLMv0 has nothing more to do$`, o.awaitRest)
		sc.Step(`^OLMv0 keeps OpenShift from `+quoted+` for `+quoted+`$`, o.holdsOpenShift)
		sc.Step(`^OLMv0 stops$`, func() { o.olm.Stop() })

		sc.Step(`^I watch over the operators$`, o.watchOver)
		sc.Step(`^no operator has lacked anything meanwhile$`, o.lackedNothing)
		sc.Step(`^an operator has meanwhile lost `+quotedList+`$`, o.hasLost)
		sc.Step(`^nothing of OLMv0's is left(?:, but for `+quoted+`, which is untouched)?$`, o.nothingLeft)
		sc.Step(`^all is as it was under OLMv0$`, o.asBefore)
		sc.Step(`^all is as it was under OLMv0, but for the CA$`, o.asBeforeWithAnotherCA)

		sc.Step(`^I repeat `+commandLine+`, killed again and again$`, o.killRepeatedly)
		sc.Step(`^`+commandLine+` can be undone wherever it is killed$`, o.killAndUndo)
	})

	trait(`the right to (\w+) OLMv0's (\w+)`, func(args ...string) fixture.Modifier {
		return func(b *fixture.Bundle) {
			permissions := &b.CSV.Spec.InstallStrategy.StrategySpec.ClusterPermissions[0]
			rule := rbacv1.PolicyRule{Verbs: args[:1], APIGroups: []string{v1alpha1.GroupName}, Resources: args[1:]}
			permissions.Rules = append(permissions.Rules, rule)
		}
	})
	trait(`rights in the namespaces that it watches`, func(...string) fixture.Modifier {
		return func(b *fixture.Bundle) {
			strategy := &b.CSV.Spec.InstallStrategy.StrategySpec
			strategy.Permissions = append(strategy.Permissions, v1alpha1.StrategyDeploymentPermissions{
				ServiceAccountName: b.Package + "-operator",
				Rules:              []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "update"}}},
			})
		}
	})
}

// underOLMv0 is a cluster on which OLMv0 runs.
type underOLMv0 struct {
	*world
	olm *olmv0.OLM
	// witness and before are from the moment at which the scenario began to watch.
	witness *witness
	before  map[string]marked
}

const olmV0Source = `
apiVersion: v1
kind: Namespace
metadata: {name: olm}
---
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {name: community, namespace: olm}
spec: {sourceType: grpc, image: %q, priority: -5, updateStrategy: {registryPoll: {interval: 45m}}}
`

// start must come before the controller's, so that its cleaning up comes after that.
func (o *underOLMv0) start() error {
	local, err := o.localCluster()
	if err != nil {
		return err
	}
	o.cleanUp(o.cleanKubeSystem)
	if err := inTurn(
		func() error { return olmv0.InstallCRDs(o.ctx, o.site.config) },
		local.RestartGarbageCollector,
		func() error { return o.apply(fmt.Sprintf(olmV0Source, o.image("community:latest"))) },
		func() (err error) {
			o.olm, err = olmv0.Start(o.ctx, o.site.config, registry.NewClient(registry.Options{}))
			return err
		},
	); err != nil {
		return err
	}
	o.cleanUp(func() error { o.olm.Stop(); return nil })
	return nil
}

// cleanKubeSystem removes the bindings of webhook servers from a namespace that no reset touches.
func (o *underOLMv0) cleanKubeSystem() error {
	var bindings rbacv1.RoleBindingList
	err := o.client.List(o.ctx, &bindings, client.InNamespace(metav1.NamespaceSystem))
	for _, binding := range bindings.Items {
		if strings.HasSuffix(binding.Name, "auth-reader") {
			err = errors.Join(err, o.client.Delete(o.ctx, &binding))
		}
	}
	return err
}

const olmV0Subscription = `
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata: {name: group, namespace: %[1]s}
spec: {targetNamespaces: [%[2]s]}
---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: %[3]s, namespace: %[1]s}
spec:
  name: %[3]s
  source: community
  sourceNamespace: olm
  startingCSV: %[4]s
%[5]s
`

// subscribe approves the first InstallPlan, and waits until OLMv0 has nothing more to do.
func (o *underOLMv0) subscribe(bundle, namespace, targets, spec string) error {
	pkg, version := packageAndVersion(bundle)
	namespace, csv := cmp.Or(namespace, operatorNamespace), pkg+".v"+version
	for name := range strings.FieldsSeq(namespace + " " + strings.ReplaceAll(targets, ",", " ")) {
		if err := o.apply(fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %q}", name)); err != nil {
			return err
		}
	}
	indented := regexp.MustCompile(`(?m)^`).ReplaceAllString(spec, "  ")
	return inTurn(
		func() error { return o.apply(fmt.Sprintf(olmV0Subscription, namespace, targets, pkg, csv, indented)) },
		func() error {
			return o.awaitObject("Subscription", namespace+"/"+pkg, func(s *unstructured.Unstructured) error {
				plan, _ := fieldOf(s, "{.status.installPlanRef.name}")
				if plan == "" {
					return errors.Join(errors.New("it has no InstallPlan"), o.olm.Problem())
				}
				return o.patchObject("InstallPlan", namespace+"/"+plan, "spec: {approved: true}")
			})
		},
		func() error {
			if err := o.objectHas("ClusterServiceVersion", namespace+"/"+csv, "{.status.phase}", "Succeeded"); err != nil {
				return errors.Join(err, o.olm.Problem())
			}
			return nil
		},
		o.awaitRest,
	)
}

// awaitRest also waits for each CSV, since OLMv0 has nothing to do while pods start. The first look at them only saves
// passes, which cost more.
func (o *underOLMv0) awaitRest() error {
	return o.eventually(func() error {
		return inTurn(o.csvsSucceeded, func() error { return o.olm.AtRest(o.ctx) }, o.csvsSucceeded)
	})
}

func (o *underOLMv0) csvsSucceeded() error {
	var csvs unstructured.UnstructuredList
	csvs.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind("ClusterServiceVersionList"))
	if err := o.client.List(o.ctx, &csvs); err != nil {
		return err
	}
	for _, csv := range csvs.Items {
		phase, _ := fieldOf(&csv, "{.status.phase}")
		if phase != "Succeeded" && csv.GetLabels()[v1alpha1.CopiedLabelKey] == "" {
			message, _ := fieldOf(&csv, "{.status.message}")
			return errors.Join(fmt.Errorf("the CSV %s is %s: %s", csv.GetName(), phase, message), o.olm.Problem())
		}
	}
	return nil
}

func (o *underOLMv0) holdsOpenShift(next, want string) error {
	holding, err := o.olm.HoldingOpenShift(o.ctx, semver.MustParse(next+".0"))
	if got := strings.Join(holding, ", "); err == nil && got != want {
		return fmt.Errorf("it does so for %q", got)
	}
	return err
}
