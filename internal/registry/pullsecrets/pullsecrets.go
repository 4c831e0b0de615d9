// Package pullsecrets gives the controller its registry credentials: the global pull secret, and its own imagePullSecrets.
package pullsecrets

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/revisor-k8s/revisor/internal/registry"
)

// Keychain reads the secrets afresh for each pull. Pulls are rare, and so it is never stale and keeps no password in
// memory.
type Keychain struct {
	api      client.Reader
	global   client.ObjectKey
	self     identity
	onChange []func()
}

// Setup returns the keychain of a controller. globalSecret is "namespace/name", or empty.
func Setup(mgr manager.Manager, globalSecret string) (*Keychain, error) {
	k := &Keychain{api: mgr.GetAPIReader(), self: identityOf(mgr.GetConfig())}
	if globalSecret != "" {
		namespace, secret, _ := strings.Cut(globalSecret, "/")
		if namespace == "" || secret == "" || strings.Contains(secret, "/") {
			return nil, fmt.Errorf("--global-pull-secret is %q; write it as namespace/name", globalSecret)
		}
		k.global = client.ObjectKey{Namespace: namespace, Name: secret}
	}
	return k, k.watch(mgr)
}

// OnChange has changed called when the credentials may have changed, so that failed pulls need not wait out their backoff.
// Call it before the manager starts.
func (k *Keychain) OnChange(changed func()) { k.onChange = append(k.onChange, changed) }

// Read is a registry.Keychain. A secret that is missing is passed over, and named if the registry then refuses.
func (k *Keychain) Read(ctx context.Context, _ name.Repository) (registry.Credentials, error) {
	var credentials registry.Credentials
	var failure error
	get := func(kind string, key client.ObjectKey, into client.Object) (found bool) {
		if key.Name == "" || failure != nil {
			return false
		}
		err := k.api.Get(ctx, key, into)
		switch {
		case apierrors.IsNotFound(err):
			credentials.AddFault(fmt.Sprintf("%s %s does not exist", kind, key))
		case apierrors.IsForbidden(err):
			credentials.AddFault(fmt.Sprintf("the controller may not read %s %s", kind, key))
		case err != nil:
			failure = fmt.Errorf("reading %s %s for registry credentials: %w", kind, key, err)
		}
		return err == nil
	}

	// A pod has its account's secrets as they were when it started, so the account's come later and win.
	var pod corev1.Pod
	var account corev1.ServiceAccount
	get("Pod", client.ObjectKey{Namespace: k.self.namespace, Name: k.self.pod}, &pod)
	get("ServiceAccount", client.ObjectKey{Namespace: k.self.namespace, Name: k.self.account}, &account)
	keys := []client.ObjectKey{k.global}
	for _, reference := range append(pod.Spec.ImagePullSecrets, account.ImagePullSecrets...) {
		keys = append(keys, client.ObjectKey{Namespace: k.self.namespace, Name: reference.Name})
	}
	for _, key := range keys {
		var secret corev1.Secret
		if get("Secret", key, &secret) {
			credentials.Add(&secret)
		}
	}
	return credentials, failure
}
