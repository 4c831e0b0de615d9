package render

import (
	"fmt"
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
)

// A CertProvider issues the certificates of webhook servers. It can be a flag's value.
type CertProvider string

// The certificate providers.
const (
	Builtin            CertProvider = "builtin"
	CertManager        CertProvider = "cert-manager"
	OpenShiftServiceCA CertProvider = "openshift-service-ca"
)

const certManagerInjection = "cert-manager.io/inject-ca-from"

// usableBy returns Builtin for cert-manager's own bundle, whose pods would wait for a certificate that only they can issue.
func (p CertProvider) usableBy(b *bundle.Bundle) CertProvider {
	if p == CertManager && slices.ContainsFunc(b.Objects, func(o bundle.Object) bool {
		return o.Kind == bundle.KindCRD && o.Name == "certificates.cert-manager.io"
	}) {
		return Builtin
	}
	return p
}

func (p *CertProvider) String() string { return string(*p) }

// Type names the value in a command's help.
func (p *CertProvider) Type() string { return "provider" }

// Set takes a provider's name.
func (p *CertProvider) Set(name string) error {
	if !slices.Contains([]CertProvider{Builtin, CertManager, OpenShiftServiceCA}, CertProvider(name)) {
		return fmt.Errorf("there is no certificate provider %q; use %s, %s or %s",
			name, Builtin, CertManager, OpenShiftServiceCA)
	}
	*p = CertProvider(name)
	return nil
}

// addWithCertificate adds a webhook's Service, and what has a certificate issued for it.
func (in *installation) addWithCertificate(service *corev1.Service) {
	name := certificateName(service.Name)
	if in.CertProvider == OpenShiftServiceCA {
		annotate(service, "service.beta.openshift.io/serving-cert-secret-name", name)
	}
	in.add(service)
	switch in.CertProvider {
	case CertManager:
		in.addCertManagerObjects(service.Name, name)
	case Builtin:
		// An empty shell, which the certificate controller fills, so that no key enters a revision.
		secret := &corev1.Secret{ObjectMeta: in.named(name), Type: corev1.SecretTypeOpaque}
		annotate(secret, apiv1.ServingCertForAnnotation, service.Name)
		in.add(secret)
	}
}

// inject asks for the CA of a Service in an object that calls it.
func (in *installation) inject(caller object, service string) {
	secret := in.Namespace + "/" + certificateName(service)
	switch in.CertProvider {
	case CertManager:
		annotate(caller, certManagerInjection, secret)
	case OpenShiftServiceCA:
		annotate(caller, "service.beta.openshift.io/inject-cabundle", "true")
	default:
		// Left on a CRD, another injector's annotation would start a fight over caBundle.
		annotations := caller.GetAnnotations()
		delete(annotations, certManagerInjection)
		delete(annotations, "service.beta.openshift.io/inject-cabundle")
		caller.SetAnnotations(annotations)
		annotate(caller, apiv1.InjectCAFromAnnotation, secret)
	}
}

func (in *installation) addCertManagerObjects(service, name string) {
	const maxCommonName = 64
	issuer, host := join(name, "selfsigned-issuer"), service+"."+in.Namespace
	commonName := host
	if len(host) > maxCommonName {
		// X.509 allows no longer name, and a self-signed certificate needs some subject.
		commonName = service
	}
	in.addCustom("cert-manager.io/v1", "Issuer", issuer, map[string]any{"selfSigned": map[string]any{}})
	in.addCustom("cert-manager.io/v1", "Certificate", name, map[string]any{
		"secretName":  name,
		"commonName":  commonName,
		"dnsNames":    []any{host, host + ".svc", host + ".svc.cluster.local"},
		"usages":      []any{"server auth"},
		"duration":    "17520h0m0s",
		"renewBefore": "24h0m0s",
		"issuerRef":   map[string]any{"name": issuer},
	})
}

// certificateMounts are where controller-runtime and OLMv0 have taught operators to look.
var certificateMounts = []struct{ volume, dir, cert, key string }{
	{"webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls.crt", "tls.key"},
	{"apiservice-cert", "/apiserver.local.config/certificates", "apiserver.crt", "apiserver.key"},
}

// mountCertificates gives a webhook server its certificate, in place of any that the bundle mounts there.
func mountCertificates(in *installation, deployment *appsv1.Deployment) {
	if len(in.webhooksOf(deployment.Name)) == 0 {
		return
	}
	pod := &deployment.Spec.Template.Spec
	for _, place := range certificateMounts {
		displaced := sets.New(place.volume)
		for _, container := range pod.Containers {
			for _, mount := range container.VolumeMounts {
				if path.Clean(mount.MountPath) == place.dir {
					displaced.Insert(mount.Name)
				}
			}
		}
		removeVolumes(pod, displaced, place.volume)
	}
	for _, place := range certificateMounts {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: place.volume, VolumeSource: corev1.VolumeSource{
			Secret: &corev1.SecretVolumeSource{
				SecretName: certificateName(serviceName(deployment.Name)),
				Items: []corev1.KeyToPath{{Key: corev1.TLSCertKey, Path: place.cert},
					{Key: corev1.TLSPrivateKeyKey, Path: place.key}},
			},
		}})
		for i := range pod.Containers {
			container := &pod.Containers[i]
			container.VolumeMounts = append(container.VolumeMounts,
				corev1.VolumeMount{Name: place.volume, MountPath: place.dir})
		}
	}
}

// removeVolumes removes volumes and their mounts. Init containers mount successor instead.
func removeVolumes(pod *corev1.PodSpec, names sets.Set[string], successor string) {
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return names.Has(v.Name) })
	for i := range pod.Containers {
		container := &pod.Containers[i]
		container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts,
			func(m corev1.VolumeMount) bool { return names.Has(m.Name) })
	}
	for _, container := range pod.InitContainers {
		for i, mount := range container.VolumeMounts {
			if names.Has(mount.Name) {
				container.VolumeMounts[i].Name = successor
			}
		}
	}
}
