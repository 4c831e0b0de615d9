package platform

import (
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OLMv0Secret returns the Secret that OLMv0 makes for the Service of a webhook.
func OLMv0Secret(namespace, service string) (*corev1.Secret, error) {
	ca, err := issue("olm-selfsigned", nil, nil)
	if err != nil {
		return nil, err
	}
	host := service + "." + namespace
	pair, err := issue(host, []string{host, host + ".svc", host + ".svc.cluster.local"}, ca)
	if err != nil {
		return nil, err
	}
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: service + "-cert",
			Labels: map[string]string{"olm.managed": "true"}, Annotations: map[string]string{"olmcahash": fmt.Sprintf("%x", sha256.Sum256(ca.certPEM))},
		},
		Type: corev1.SecretTypeTLS,
		Data: map[string][]byte{corev1.TLSCertKey: pair.certPEM, corev1.TLSPrivateKeyKey: pair.keyPEM, "olmCAKey": ca.certPEM},
	}, nil
}
