package platform

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/kube"
)

const (
	openShift      = "service.beta.openshift.io/"
	serviceUID     = openShift + "originating-service-uid"
	lastFailure    = openShift + "serving-cert-generation-error"
	failureCount   = lastFailure + "-num"
	serviceCATries = 10
)

// ServiceCA is OpenShift's. It never takes over a Secret, recreates its own, keeps other keys out of those,
// gives up on a Service for good after ten failures, and overwrites each caBundle that asks for it.
func ServiceCA() (Controller, error) {
	ca, err := issue("openshift-service-serving-signer", nil, nil)
	return func(ctx context.Context, c client.Client) error {
		c = client.WithFieldOwner(c, "service-ca-operator")
		var services corev1.ServiceList
		errs := []error{c.List(ctx, &services)}
		for _, service := range services.Items {
			failures, _ := strconv.Atoi(service.Annotations[failureCount])
			if name := service.Annotations[openShift+"serving-cert-secret-name"]; name != "" && failures < serviceCATries {
				failure := certifyService(ctx, c, ca, &service, name)
				errs = append(errs, kube.Edit(ctx, c, &service, func() {
					delete(service.Annotations, lastFailure)
					delete(service.Annotations, failureCount)
					if failure != nil {
						service.Annotations[lastFailure], service.Annotations[failureCount] = failure.Error(), strconv.Itoa(failures+1)
					}
				}))
			}
		}
		return errors.Join(append(errs, inject(ctx, c, func(annotations map[string]string) []byte {
			return map[string][]byte{"true": ca.certPEM}[annotations[openShift+"inject-cabundle"]]
		}))...)
	}, err
}

func certifyService(ctx context.Context, c client.Client, ca *keyPair, service *corev1.Service, name string) error {
	var secret corev1.Secret
	err := c.Get(ctx, client.ObjectKey{Namespace: service.Namespace, Name: name}, &secret)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	absent, own := apierrors.IsNotFound(err), secret.Annotations[serviceUID] == string(service.UID)
	data := map[string][]byte{corev1.TLSCertKey: secret.Data[corev1.TLSCertKey], corev1.TLSPrivateKeyKey: secret.Data[corev1.TLSPrivateKeyKey]}
	held, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	valid := err == nil && held.Leaf.CheckSignatureFrom(ca.Leaf) == nil
	switch {
	case valid && !own:
		return nil
	case !absent && !own:
		return fmt.Errorf("secret %s/%s does not have corresponding service UID %s", secret.Namespace, name, service.UID)
	case !valid:
		host := service.Name + "." + service.Namespace + ".svc"
		pair, err := issue(host, []string{host, host + ".cluster.local"}, ca)
		if err != nil {
			return err
		}
		data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey] = slices.Concat(pair.certPEM, ca.certPEM), pair.keyPEM
	}
	if !absent {
		return kube.Edit(ctx, c, &secret, func() { secret.Data = data })
	}
	return client.IgnoreAlreadyExists(c.Create(ctx, &corev1.Secret{Type: corev1.SecretTypeTLS, Data: data, ObjectMeta: metav1.ObjectMeta{
		Namespace: service.Namespace, Name: name,
		Annotations:     map[string]string{serviceUID: string(service.UID), openShift + "originating-service-name": service.Name},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: service.Name, UID: service.UID}},
	}}))
}
