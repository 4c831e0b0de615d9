package bundle

import (
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const subdomainRule = "use at most 253 lower-case letters, digits, '-' and '.', starting and ending with a letter or digit"

// A validator checks a CSV, and its references to the other manifests.
type validator struct {
	csv         *CSV
	source      manifest
	found       *findings
	crds        map[string]manifest
	deployments sets.Set[string]
	// converters maps a CRD to the webhook that converts it.
	converters map[string]string
}

func validate(csv *CSV, source manifest, manifests []manifest, found *findings) {
	v := validator{
		csv: csv, source: source, found: found,
		crds: map[string]manifest{}, deployments: sets.New[string](), converters: map[string]string{},
	}
	for _, m := range manifests {
		if m.Kind == KindCRD {
			v.crds[m.Name] = m
		}
	}
	v.installModes()
	v.ownedAPIs()
	v.deploymentNames()
	v.webhooks()
}

func (v *validator) fault(path, format string, args ...any) {
	line := 0
	if len(v.found.faults) < maxListed { // the rest are only counted
		line = v.source.doc.LineOf(path)
	}
	v.found.fault(v.source.file, line, "%s: %s", path, fmt.Sprintf(format, args...))
}

func (v *validator) installModes() {
	usable := []v1alpha1.InstallModeType{
		v1alpha1.InstallModeTypeAllNamespaces, v1alpha1.InstallModeTypeOwnNamespace,
		v1alpha1.InstallModeTypeSingleNamespace, v1alpha1.InstallModeTypeMultiNamespace,
	}
	if !slices.ContainsFunc(usable, v.csv.Supports) {
		v.fault("spec.installModes", "no usable install mode; support AllNamespaces, OwnNamespace, SingleNamespace or MultiNamespace")
	}
}

func (v *validator) ownedAPIs() {
	if len(v.csv.Spec.APIServices.Owned) > 0 {
		v.fault("spec.apiservicedefinitions.owned", "bundles that own APIServices are not supported")
	}
	for i, owned := range v.csv.Spec.CRDs.Owned {
		if _, present := v.crds[owned.Name]; !present {
			v.fault(fmt.Sprintf("spec.customresourcedefinitions.owned[%d]", i),
				"the owned CRD %q is not in manifests/; add it", owned.Name)
		}
	}
}

func (v *validator) deploymentNames() {
	for i, deployment := range v.csv.Spec.Install.StrategySpec.DeploymentSpecs {
		path := fmt.Sprintf("spec.install.spec.deployments[%d].name", i)
		if len(validation.IsDNS1123Subdomain(deployment.Name)) > 0 {
			v.fault(path, "%q is not a valid name; %s", deployment.Name, subdomainRule)
		}
		if v.deployments.Has(deployment.Name) {
			v.fault(path, "two deployments are named %q; rename one", deployment.Name)
		}
		v.deployments.Insert(deployment.Name)
	}
}

// WebhookName is the name of a webhook and of its configuration.
func WebhookName(webhook v1alpha1.WebhookDescription) string {
	return strings.TrimSuffix(webhook.GenerateName, "-")
}

func (v *validator) webhooks() {
	type identity struct {
		kind v1alpha1.WebhookAdmissionType
		name string
	}
	seen := sets.New[identity]()
	for i, webhook := range v.csv.Spec.Webhooks {
		path, name := fmt.Sprintf("spec.webhookdefinitions[%d]", i), WebhookName(webhook)
		if !v.deployments.Has(webhook.DeploymentName) {
			v.fault(path+".deploymentName", "there is no deployment %q in spec.install.spec.deployments",
				webhook.DeploymentName)
		}
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			v.fault(path+".generateName", "%q is not a valid name; %s", webhook.GenerateName, subdomainRule)
		}
		if seen.Has(identity{webhook.Type, name}) {
			v.fault(path+".generateName", "two webhooks of type %s are named %q; rename one", webhook.Type, name)
		}
		seen.Insert(identity{webhook.Type, name})

		switch webhook.Type {
		case v1alpha1.ConversionWebhook:
			v.conversion(path, webhook)
		case v1alpha1.ValidatingAdmissionWebhook, v1alpha1.MutatingAdmissionWebhook:
			for j, rule := range webhook.Rules {
				v.admissionRule(fmt.Sprintf("%s.rules[%d]", path, j), rule)
			}
		default:
			v.fault(path+".type", "%q is not ValidatingAdmissionWebhook, MutatingAdmissionWebhook or ConversionWebhook",
				webhook.Type)
		}
	}
}

func (v *validator) conversion(path string, webhook v1alpha1.WebhookDescription) {
	for _, mode := range v.csv.Spec.InstallModes {
		if mode.Supported && mode.Type != v1alpha1.InstallModeTypeAllNamespaces {
			v.fault(path, "a conversion webhook serves the whole cluster, so AllNamespaces must be the only supported install mode, but %s is supported", mode.Type)
			break
		}
	}
	for i, name := range webhook.ConversionCRDs {
		path := fmt.Sprintf("%s.conversionCRDs[%d]", path, i)
		if !v.csv.Spec.CRDs.Owns(name) {
			v.fault(path, "the CRD %q is not in spec.customresourcedefinitions.owned", name)
		}
		if other, claimed := v.converters[name]; claimed && other != webhook.GenerateName {
			v.fault(path, "the CRD %q is already converted by the webhook %q", name, other)
		}
		v.converters[name] = webhook.GenerateName
		if crd := v.crds[name]; crd.CRD().PreserveUnknownFields {
			v.found.fault(crd.file, crd.line,
				"the CRD %q has a conversion webhook, so spec.preserveUnknownFields must be false", name)
		}
	}
}

// admissionRule refuses webhooks that could block their own removal.
func (v *validator) admissionRule(path string, rule admissionv1.RuleWithOperations) {
	const reason = "since it could block its own removal"
	for _, group := range rule.APIGroups {
		if group == "*" || group == v1.OLMGroup || group == v1.RevisorGroup {
			v.fault(path+".apiGroups", "a webhook may not intercept the API group %q, %s", group, reason)
		}
	}
	if !slices.Contains(rule.APIGroups, admissionv1.GroupName) {
		return
	}
	for _, resource := range rule.Resources {
		switch strings.TrimSuffix(strings.ToLower(resource), "s") {
		case "*", "*/*", "mutatingwebhookconfiguration", "validatingwebhookconfiguration":
			v.fault(path+".resources", "a webhook may not intercept %q in %s, %s", resource, admissionv1.GroupName, reason)
		}
	}
}
