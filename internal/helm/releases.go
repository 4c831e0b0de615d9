package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	ext "github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	// succeededLabel is "true" on a release whose objects have all been ready. Helm's "deployed" only says that they were written.
	succeededLabel      = v1.SucceededAnnotation
	defaultHistoryLimit = 5
	// maxRelease leaves room for the status changes that follow.
	maxRelease = corev1.MaxSecretSize - 4<<10
)

// Releases is the extensions' Helm releases. Each has its extension's name, and is stored in the system namespace,
// since whoever can write a release decides what is installed.
type Releases struct {
	client    client.Client
	secrets   typedcorev1.SecretInterface
	namespace string
}

// NewReleases opens the releases of a namespace. The client must not read from a cache.
func NewReleases(config *rest.Config, c client.Client, namespace string) (*Releases, error) {
	core, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Releases{client: c, secrets: core.Secrets(namespace), namespace: namespace}, nil
}

// version is the metadata of the Secret that holds one version of a release.
type version struct{ *metav1.PartialObjectMetadata }

func (v version) number() int {
	number, _ := strconv.Atoi(v.Labels["version"]) // Reading version 0 then fails.
	return number
}
func (v version) status() common.Status { return common.Status(v.Labels["status"]) }
func (v version) isOurs() bool          { return v.Labels[succeededLabel] != "" }
func (v version) uninstalled() bool {
	return v.status() == common.StatusUninstalled || v.status() == common.StatusUninstalling
}
func (v version) succeeded() bool { return v.Labels[succeededLabel] == "true" }

// versions returns those of the release with an extension's name, whoever made it, oldest first.
func (r *Releases) versions(ctx context.Context, extension *v1.ClusterExtension) ([]version, error) {
	secrets, err := kube.ListMetadata(ctx, r.client, corev1.SchemeGroupVersion.WithKind("Secret"),
		client.InNamespace(r.namespace), client.MatchingLabels{"owner": "helm", "name": extension.Name})
	var versions []version
	for _, secret := range secrets {
		versions = append(versions, version{secret})
	}
	slices.SortFunc(versions, func(a, b version) int { return cmp.Compare(a.number(), b.number()) })
	return versions, err
}

func (r *Releases) ourVersions(ctx context.Context, extension *v1.ClusterExtension) ([]version, error) {
	versions, err := r.versions(ctx, extension)
	return slices.DeleteFunc(versions, func(v version) bool { return !v.isOurs() }), err
}

// Load returns the release that last succeeded, then the newest if that is another, as revisions that exist only in memory.
func (r *Releases) Load(ctx context.Context, extension *v1.ClusterExtension) (revision.History, error) {
	versions, err := r.ourVersions(ctx, extension)
	if err != nil {
		return nil, err
	}
	if len(versions) == 0 || versions[len(versions)-1].uninstalled() {
		return nil, nil
	}
	var history revision.History
	for _, v := range slices.Backward(versions) {
		if len(history) > 0 && !v.succeeded() {
			continue
		}
		release, err := r.get(ctx, extension, v.number())
		var rev *v1.ClusterExtensionRevision
		if err == nil {
			rev, err = revisionOf(release)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the Helm release in Secret %s/%s: %w; if it is damaged, deleting it is safe", v.Namespace, v.Name, err)
		}
		rev.UID = v.UID
		history = slices.Insert(history, 0, rev)
		if v.succeeded() {
			// A pending one is a copy that `helm rollback` has yet to finish.
			if !v.status().IsPending() {
				rev.Annotations[v1.SucceededAnnotation] = "true"
			}
			break
		}
	}
	return history, nil
}

// adopt gives an owner to releases that a restore or an orphaning delete left without one.
func (r *Releases) adopt(ctx context.Context, extension *v1.ClusterExtension) error {
	versions, err := r.ourVersions(ctx, extension)
	for _, v := range versions {
		if metav1.IsControlledBy(v, extension) {
			continue
		}
		before := v.DeepCopy()
		if err := kube.Adopt(ctx, r.client, extension, v); err != nil {
			return err
		}
		if err := r.client.Patch(ctx, v.PartialObjectMetadata, client.MergeFrom(before)); err != nil {
			return err
		}
	}
	return err
}

// Orphaned reports whether an extension's release has lost its owner.
func (r *Releases) Orphaned(ctx context.Context, extension *v1.ClusterExtension) (bool, error) {
	versions, err := r.ourVersions(ctx, extension)
	return slices.ContainsFunc(versions, func(v version) bool { return len(v.OwnerReferences) == 0 }), err
}

// Remove removes the record of an extension's release, and none of its objects.
func (r *Releases) Remove(ctx context.Context, extension *v1.ClusterExtension) error {
	versions, err := r.ourVersions(ctx, extension)
	if err != nil {
		return err
	}
	return r.delete(ctx, versions)
}

// delete stops at a failure, so that no old version is left to pass for the newest.
func (r *Releases) delete(ctx context.Context, versions []version) error {
	for _, v := range versions {
		if err := guard.RemoveRecord(ctx, r.client, v.PartialObjectMetadata); err != nil {
			return fmt.Errorf("deleting the Helm release in Secret %s/%s: %w", v.Namespace, v.Name, err)
		}
	}
	return nil
}

// complete marks a version as deployed and succeeded, whatever state a crash left it in, and retires those before it.
func (r *Releases) complete(ctx context.Context, extension *v1.ClusterExtension, number int64) error {
	versions, err := r.ourVersions(ctx, extension)
	if err != nil {
		return err
	}
	if len(versions) == 0 || int64(versions[len(versions)-1].number()) != number {
		return errors.New("someone else has changed it")
	}
	newest, older := versions[len(versions)-1], versions[:len(versions)-1]
	expired := max(0, len(older)-int(ptr.Deref(extension.Spec.Rollout.HistoryLimit, defaultHistoryLimit)))
	for _, v := range older[expired:] {
		if v.status() == common.StatusDeployed {
			if err := r.setStatus(ctx, extension, v, common.StatusSuperseded); err != nil {
				return err
			}
		}
	}
	if newest.status() != common.StatusDeployed {
		if err := r.setStatus(ctx, extension, newest, common.StatusDeployed); err != nil {
			return err
		}
	}
	before := newest.DeepCopy()
	newest.Labels[succeededLabel] = "true"
	if err := r.client.Patch(ctx, newest.PartialObjectMetadata, client.MergeFrom(before)); err != nil {
		return err
	}
	return r.delete(ctx, older[:expired])
}

func (r *Releases) setStatus(ctx context.Context, extension *v1.ClusterExtension, v version, status common.Status) error {
	release, err := r.get(ctx, extension, v.number())
	if err != nil {
		return err
	}
	rev, err := revisionOf(release)
	if err != nil {
		return err
	}
	release.SetStatus(status, rev.Annotations[v1.ChangeCauseAnnotation])
	return r.storage(ctx, extension).Update(release)
}

func (r *Releases) get(ctx context.Context, extension *v1.ClusterExtension, number int) (*releasev1.Release, error) {
	stored, err := r.storage(ctx, extension).Get(extension.Name, number)
	if err != nil {
		return nil, err
	}
	release, ok := stored.(*releasev1.Release)
	if !ok {
		return nil, fmt.Errorf("a %T is not supported", stored)
	}
	return release, nil
}

func (r *Releases) storage(ctx context.Context, extension *v1.ClusterExtension) *storage.Storage {
	secrets := driver.NewSecrets(ownedSecrets{SecretInterface: r.secrets, own: func(secret *corev1.Secret) error {
		if size := len(secret.Data["release"]); size > maxRelease {
			return tooLargeError(size)
		}
		return kube.Adopt(ctx, r.client, extension, secret)
	}})
	secrets.SetLogger(slog.DiscardHandler)
	return storage.Init(secrets)
}

// ownedSecrets passes each Secret that Helm writes through own.
type ownedSecrets struct {
	typedcorev1.SecretInterface
	own func(*corev1.Secret) error
}

func (s ownedSecrets) Create(ctx context.Context, secret *corev1.Secret, options metav1.CreateOptions) (*corev1.Secret, error) {
	if err := s.own(secret); err != nil {
		return nil, err
	}
	return s.SecretInterface.Create(ctx, secret, options)
}

func (s ownedSecrets) Update(ctx context.Context, secret *corev1.Secret, options metav1.UpdateOptions) (*corev1.Secret, error) {
	if err := s.own(secret); err != nil {
		return nil, err
	}
	return s.SecretInterface.Update(ctx, secret, options)
}

// tooLargeError is the size of a release that does not fit in a Secret.
type tooLargeError int

func (size tooLargeError) Unwrap() error { return ext.ErrRefused }

func (size tooLargeError) Error() string {
	return fmt.Sprintf("%v: the bundle is too large for a release, which holds %d KiB once compressed and would need %d KiB; use --applier=revisions",
		ext.ErrRefused, maxRelease>>10, int(size)>>10)
}
