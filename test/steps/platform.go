package steps

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cucumber/godog"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/test/fixture"
	"github.com/revisor-k8s/revisor/test/platform"
)

// These steps run the stand-ins of test/platform.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^OpenShift's service CA runs$`, func() error {
			controller, err := platform.ServiceCA()
			if err != nil {
				return err
			}
			return w.runStandIn(controller)
		})
		sc.Step(`^cert-manager runs$`, func() error {
			return errors.Join(w.standInCRD("cert-manager.io/v1", "Issuer", true), w.standInCRD("cert-manager.io/v1", "Certificate", true), w.runStandIn(platform.CertManager()))
		})
		sc.Step(`^OpenShift's pull-secret controller runs$`, func() error { return w.runStandIn(platform.PullSecrets(operatorNamespace)) })
		sc.Step(`^AKS's admissions enforcer runs$`, func() error { return w.runStandIn(platform.AdmissionsEnforcer) })
		sc.Step(`^OLMv0 has issued the certificate of the webhooks$`, func() error {
			secret, err := platform.OLMv0Secret(operatorNamespace, webhookService)
			if err != nil {
				return err
			}
			return w.client.Create(w.ctx, secret, client.FieldOwner("olm"))
		})
		sc.Step(`^the certificate provider of "widgets" is switched to ([\w-]+)$`, w.switchProvider)
	})

	trait(`admission webhooks that nobody calls`, func(...string) fixture.Modifier {
		return func(b *fixture.Bundle) {
			fixture.WithWebhooks(operatorPort)(b)
			b.CSV.Spec.WebhookDefinitions = slices.DeleteFunc(b.CSV.Spec.WebhookDefinitions, func(d v1alpha1.WebhookDescription) bool { return d.Type == v1alpha1.ConversionWebhook })
		}
	})
	trait(`a ServiceAccount with the pull secret `+quoted, func(args ...string) fixture.Modifier {
		return fixture.WithManifests(fmt.Sprintf("{apiVersion: v1, kind: ServiceAccount, metadata: {name: widgets-operator}, imagePullSecrets: [{name: %s}]}", args[0]))
	})
}

func (w *world) runStandIn(controller platform.Controller) error {
	stop, err := platform.Start(w.ctx, w.site.config, client.Options{Scheme: scheme()}, controller)
	if err == nil {
		w.cleanUp(func() error { stop(); return nil })
	}
	return err
}

// switchProvider waits until the new provider has sole charge, and nothing of the former is left.
func (w *world) switchProvider(provider string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, revisorv1.CertProviderAnnotation, provider)
	if err := w.client.Patch(w.ctx, namedExtension("widgets"), client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	signer := map[string]string{"builtin": "Revisor", "cert-manager": "cert-manager", "openshift-service-ca": "openshift-service-serving-signer"}[provider]
	injection := map[string]string{
		"builtin": revisorv1.InjectCAFromAnnotation, "cert-manager": webhook.CertManagerInjection, "openshift-service-ca": webhook.ServiceCAInjection,
	}[provider]
	return w.eventually(func() error {
		var secrets corev1.SecretList
		if err := w.client.List(w.ctx, &secrets, client.InNamespace(operatorNamespace)); err != nil || len(secrets.Items) != 1 {
			return cmp.Or(err, fmt.Errorf("there are %d Secrets", len(secrets.Items)))
		}
		served := webhook.Parse(secrets.Items[0].Data[corev1.TLSCertKey])
		if len(served) == 0 || !strings.HasPrefix(served[0].Issuer.CommonName, signer) {
			return fmt.Errorf("the certificate is not from %s", provider)
		}
		for kind, prefix := range map[string]string{"CRD": "", "ValidatingWebhookConfiguration": "validate.", "MutatingWebhookConfiguration": "mutate."} {
			caller, err := w.object(kind, prefix+"widgets."+fixture.Group)
			if err != nil {
				return err
			}
			trusted := webhook.TrustOf(caller)
			if caller.GetAnnotations()[injection] == "" || provider != "builtin" && (len(trusted) != 1 || !slices.ContainsFunc(served, trusted[0].Equal)) {
				return fmt.Errorf("the caBundle of the %s is not from %s", kind, provider)
			}
		}
		return w.reportsNow("widgets", revisorv1.TypeReady, "True", "", "")
	})
}
