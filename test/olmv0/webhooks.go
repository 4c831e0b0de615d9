package olmv0

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	applymetav1 "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	authorityKey     = "olmCAKey"
	caHashAnnotation = "olmcahash"
)

type (
	deploymentSpec = v1alpha1.StrategyDeploymentSpec
	webhookSpec    = v1alpha1.WebhookDescription
)

func serviceName(entry deploymentSpec) string {
	return strings.ReplaceAll(entry.Name, ".", "-") + "-service"
}
func secretName(entry deploymentSpec) string { return serviceName(entry) + "-cert" }
func caHash(authority []byte) string         { return fmt.Sprintf("%x", sha256.Sum256(authority)) }

func (in *installation) webhooksOf(entry deploymentSpec) []webhookSpec {
	return slices.DeleteFunc(slices.Clone(in.csv.Spec.WebhookDefinitions), func(w webhookSpec) bool { return w.DeploymentName != entry.Name })
}

func (in *installation) hosts(entry deploymentSpec) []string {
	host := serviceName(entry) + "." + in.csv.Namespace
	return []string{host, host + ".svc", host + ".svc.cluster.local"}
}

// keeps reports whether a Secret needs no new certificate. Only the first authority in it counts.
func (in *installation) keeps(entry deploymentSpec, secret *corev1.Secret) bool {
	serving, servingErr := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
	authorities, err := cert.ParseCertsPEM(secret.Data[authorityKey])
	if servingErr != nil || err != nil || !has(secret, managed) {
		return false
	}
	roots := x509.NewCertPool()
	roots.AddCert(authorities[0])
	return !slices.ContainsFunc(in.hosts(entry), func(host string) bool {
		_, err := serving[0].Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
		return err != nil
	})
}

// installWebhooks returns nil for a Deployment that serves none.
func (in *installation) installWebhooks(ctx context.Context, entry deploymentSpec) (authority []byte, err error) {
	webhooks, namespace := in.webhooksOf(entry), in.csv.Namespace
	if len(webhooks) == 0 {
		return nil, nil
	}
	chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: in.hosts(entry)[0], AlternateDNS: in.hosts(entry)[1:], MaxAge: 730 * 24 * time.Hour})
	if err != nil {
		return nil, err
	}
	secret := &corev1.Secret{ObjectMeta: named(namespace, secretName(entry))}
	if err := put(ctx, in.olm, secret, func() {
		if !in.keeps(entry, secret) {
			split := bytes.LastIndex(chain, []byte("-----BEGIN"))
			secret.Type, secret.Data = corev1.SecretTypeTLS, map[string][]byte{corev1.TLSCertKey: chain[:split], corev1.TLSPrivateKeyKey: key, authorityKey: chain[split:]}
			secret.Annotations = map[string]string{caHashAnnotation: caHash(chain[split:])}
		}
		own(secret, in.csv)
	}); err != nil {
		return nil, err
	}
	authority = secret.Data[authorityKey]

	service, subjects := serviceName(entry), accounts(namespace, cmp.Or(entry.Spec.Template.Spec.ServiceAccountName, "default"))
	read := []rbacv1.PolicyRule{{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{secret.Name}}}
	err = errors.Join(
		in.applyService(ctx, entry, webhooks),
		grant(ctx, in.olm, named(namespace, secret.Name), read, subjects, func(object metav1.Object) { own(object, in.csv) }),
		bind(ctx, in.olm, named("", service+"-system:auth-delegator"), "ClusterRole", "system:auth-delegator", subjects,
			func(object metav1.Object) { label(object, managed, ownerLabels(in.csv)) }),
		bind(ctx, in.olm, named(metav1.NamespaceSystem, service+"-auth-reader"), "Role", "extension-apiserver-authentication-reader", subjects,
			func(object metav1.Object) { label(object, managed) }))
	for _, webhook := range webhooks {
		err = errors.Join(err, in.putCallers(ctx, webhook, authority))
	}
	return authority, err
}

func (in *installation) applyService(ctx context.Context, entry deploymentSpec, webhooks []webhookSpec) error {
	spec, seen := applycorev1.ServiceSpec().WithSelector(entry.Spec.Selector.MatchLabels), map[int32]bool{}
	for _, webhook := range webhooks {
		if port := webhook.ContainerPort; !seen[port] {
			seen[port] = true
			spec.WithPorts(applycorev1.ServicePort().WithName(strconv.Itoa(int(port))).WithPort(port).WithTargetPort(*cmp.Or(webhook.TargetPort, new(intstr.FromInt32(port)))))
		}
	}
	owner := applymetav1.OwnerReference().WithAPIVersion(v1alpha1.ClusterServiceVersionAPIVersion).WithKind(v1alpha1.ClusterServiceVersionKind).WithName(in.csv.Name).WithUID(in.csv.UID)
	service := applycorev1.Service(serviceName(entry), in.csv.Namespace).WithLabels(managed).WithOwnerReferences(owner).WithSpec(spec)
	return in.olm.Apply(ctx, service, client.FieldOwner("olm.install"), client.ForceOwnership)
}

func (in *installation) labelsOf(webhook webhookSpec) labels.Set {
	return labels.Merge(labels.Merge(managed, ownerLabels(in.csv)), labels.Set{"olm.webhook-description-generate-name": webhook.GenerateName})
}

// callersOf finds a webhook's configuration by its labels, so one that has lost them gets a twin.
// It returns what each trusts, and a change that brings it in line.
func (in *installation) callersOf(ctx context.Context, webhook webhookSpec, authority []byte) (callers []caller, _ error) {
	namespace, selected := in.csv.Namespace, client.MatchingLabels(in.labelsOf(webhook))
	fresh := metav1.ObjectMeta{GenerateName: webhook.GenerateName + "-", Labels: labels.Merge(in.labelsOf(webhook), labels.Set{"olm.webhook-description-hash": hashOf(webhook)})}
	if in.recordsOnly {
		webhook.Rules = nil
	}
	namespaces, err := in.group.NamespaceLabelSelector()
	switch webhook.Type {
	case v1alpha1.ValidatingAdmissionWebhook:
		var list admissionv1.ValidatingWebhookConfigurationList
		err = errors.Join(err, in.olm.List(ctx, &list, selected))
		found := &append(list.Items, admissionv1.ValidatingWebhookConfiguration{ObjectMeta: fresh, Webhooks: make([]admissionv1.ValidatingWebhook, 1)})[0]
		callers = append(callers, caller{found, found.Webhooks[0].ClientConfig.CABundle, func() { found.Webhooks[0] = webhook.GetValidatingWebhook(namespace, namespaces, authority) }})
	case v1alpha1.MutatingAdmissionWebhook:
		var list admissionv1.MutatingWebhookConfigurationList
		err = errors.Join(err, in.olm.List(ctx, &list, selected))
		found := &append(list.Items, admissionv1.MutatingWebhookConfiguration{ObjectMeta: fresh, Webhooks: make([]admissionv1.MutatingWebhook, 1)})[0]
		callers = append(callers, caller{found, found.Webhooks[0].ClientConfig.CABundle, func() { found.Webhooks[0] = webhook.GetMutatingWebhook(namespace, namespaces, authority) }})
	case v1alpha1.ConversionWebhook:
		for _, name := range webhook.ConversionCRDs {
			crd := &apiextensionsv1.CustomResourceDefinition{}
			if err := in.olm.Get(ctx, client.ObjectKey{Name: name}, crd); err != nil {
				return nil, err
			}
			var trusts []byte
			if current := crd.Spec.Conversion.Webhook; current != nil {
				trusts = current.ClientConfig.CABundle
			}
			service := &apiextensionsv1.ServiceReference{Namespace: namespace, Name: webhook.DomainName() + "-service", Path: cmp.Or(webhook.WebhookPath, new("/")), Port: &webhook.ContainerPort}
			callers = append(callers, caller{crd, trusts, func() {
				crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
					ConversionReviewVersions: webhook.AdmissionReviewVersions, ClientConfig: &apiextensionsv1.WebhookClientConfig{Service: service, CABundle: authority},
				}}
			}})
		}
	}
	return callers, err
}

// caller is a webhook configuration or a CRD. It has no UID if it is yet to be created.
type caller struct {
	client.Object
	trusts []byte
	mend   func()
}

func (in *installation) putCallers(ctx context.Context, webhook webhookSpec, authority []byte) error {
	callers, err := in.callersOf(ctx, webhook, authority)
	for _, c := range callers {
		if c.mend(); err == nil && c.GetUID() == "" {
			err = in.olm.Create(ctx, c.Object)
		} else if err == nil {
			err = in.olm.Update(ctx, c.Object)
		}
	}
	return err
}

func (in *installation) inspectWebhooks(ctx context.Context, entry deploymentSpec) (authority []byte, wrong string, _ error) {
	var secret corev1.Secret
	for i, webhook := range in.webhooksOf(entry) {
		if i == 0 {
			if err := in.olm.Get(ctx, client.ObjectKey{Namespace: in.csv.Namespace, Name: secretName(entry)}, &secret); client.IgnoreNotFound(err) != nil {
				return nil, "", err
			} else if !in.keeps(entry, &secret) {
				return nil, "the certificate is missing or invalid", nil
			}
		}
		callers, err := in.callersOf(ctx, webhook, nil)
		if err != nil {
			return nil, "", err
		}
		if slices.ContainsFunc(callers, func(c caller) bool { return !bytes.Equal(c.trusts, secret.Data[authorityKey]) }) {
			return nil, "the webhook " + webhook.GenerateName + " is missing or has another caBundle", nil
		}
	}
	return secret.Data[authorityKey], "", nil
}

func mountCertificate(pod *corev1.PodSpec, secret string) {
	for _, place := range [][3]string{{"apiservice-cert", "/apiserver.local.config/certificates", "apiserver"}, {"webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls"}} {
		source := &corev1.SecretVolumeSource{SecretName: secret, Items: []corev1.KeyToPath{
			{Key: corev1.TLSCertKey, Path: place[2] + ".crt"}, {Key: corev1.TLSPrivateKeyKey, Path: place[2] + ".key"},
		}}
		pod.Volumes = replace(pod.Volumes, corev1.Volume{Name: place[0], VolumeSource: corev1.VolumeSource{Secret: source}}, func(v corev1.Volume) bool { return v.Name == place[0] })
		for i := range pod.Containers {
			pod.Containers[i].VolumeMounts = replace(pod.Containers[i].VolumeMounts, corev1.VolumeMount{Name: place[0], MountPath: place[1]},
				func(m corev1.VolumeMount) bool { return m.Name == place[0] || m.MountPath == place[1] })
		}
	}
}
