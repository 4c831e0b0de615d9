package render

import (
	"crypto/sha256"
	"encoding/hex"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/revisor-k8s/revisor/internal/proxy"
)

const (
	injectCAAnnotation      = "config.openshift.io/inject-proxy-cabundle"
	trustedCAHashAnnotation = "olm.operatorframework.io/trusted-ca-hash"

	trustedCAVolume = "revisor-trusted-ca"
	trustedCAFile   = "tls-ca-bundle.pem"
	// rhelTrustFolder is where every program in a RHEL image looks, with no variable.
	rhelTrustFolder = "/etc/pki/ca-trust/extracted/pem"
	// spareTrustFolder is for a container that mounts something of its own there.
	spareTrustFolder = "/revisor-trusted-ca"
)

// trustVariables lead Go and OpenSSL, curl, Python's requests and git to the bundle in any image.
var trustVariables = []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"}

// trustedCAName is unique in the namespace, because the Deployment's name is.
func trustedCAName(in *installation) string {
	return in.strategy.DeploymentSpecs[0].Name + "-revisor-ca"
}

// addTrustedCA adds the ConfigMap that mountTrustedCA mounts.
func (in *installation) addTrustedCA() {
	if in.Proxy.TrustedCA != "" && len(in.strategy.DeploymentSpecs) > 0 {
		in.add(in.trustedCAConfigMap(in.Namespace, trustedCAName(in)))
	}
}

func (in *installation) trustedCAConfigMap(namespace, name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace},
		Data:       map[string]string{proxy.CABundleKey: in.Proxy.CABundle()},
	}
}

// mountTrustedCA runs after deploymentConfig, so that it can give way to the user's mounts and variables.
func mountTrustedCA(in *installation, deployment *appsv1.Deployment, configMap string) error {
	if in.Proxy.TrustedCA == "" {
		return nil
	}
	containers, err := containersNamedBy(injectCAAnnotation, in, deployment)
	if err != nil || len(containers) == 0 {
		return err
	}
	for _, container := range containers {
		folder := rhelTrustFolder
		if slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return nested(mount.MountPath, rhelTrustFolder) }) {
			folder = spareTrustFolder
		}
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{
			Name: trustedCAVolume, MountPath: folder, ReadOnly: true,
		})
		for _, name := range trustVariables {
			if findVariable(container.Env, name) != nil {
				in.warn("%s: container %q has its own %s, so it may not trust the cluster's CA", describe(deployment),
					container.Name, name)
				continue
			}
			container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: path.Join(folder, trustedCAFile)})
		}
	}
	template := &deployment.Spec.Template
	template.Spec.Volumes = append(template.Spec.Volumes,
		corev1.Volume{Name: trustedCAVolume, VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{
				LocalObjectReference: corev1.LocalObjectReference{Name: configMap},
				Items:                []corev1.KeyToPath{{Key: proxy.CABundleKey, Path: trustedCAFile}},
			},
		}})
	// Programs read their roots once, so a new CA needs new pods.
	hash := sha256.Sum256([]byte(in.Proxy.TrustedCA))
	annotate(template, trustedCAHashAnnotation, hex.EncodeToString(hash[:8]))
	return nil
}

// nested reports whether either folder is, or is inside, the other.
func nested(a, b string) bool {
	a, b = path.Clean(a)+"/", path.Clean(b)+"/"
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}
