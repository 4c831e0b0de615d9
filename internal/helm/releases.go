package helm

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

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

// list returns the versions of the release with an extension's name, whoever made it.
func (r *Releases) list(ctx context.Context, extension *v1.ClusterExtension) (all versions, _ error) {
	secrets, err := kube.ListMetadata(ctx, r.client, corev1.SchemeGroupVersion.WithKind("Secret"),
		client.InNamespace(r.namespace), client.MatchingLabels{"owner": "helm", "name": extension.Name})
	for _, secret := range secrets {
		all = append(all, version{secret})
	}
	slices.SortFunc(all, func(a, b version) int { return cmp.Compare(a.number(), b.number()) })
	return all, err
}

func (r *Releases) listOurs(ctx context.Context, extension *v1.ClusterExtension) (versions, error) {
	all, err := r.list(ctx, extension)
	return slices.DeleteFunc(all, version.isForeign), err
}

// Load returns the version that last succeeded, and then the one that runs if that is another, as revisions that
// exist only in memory. A known revision is not read again.
func (r *Releases) Load(
	ctx context.Context, extension *v1.ClusterExtension, known ...*v1.ClusterExtensionRevision,
) (history revision.History, _ error) {
	all, err := r.listOurs(ctx, extension)
	if err != nil {
		return nil, err
	}
	for _, v := range all.live() {
		rev := revision.History(known).Last(func(rev *v1.ClusterExtensionRevision) bool { return rev.UID == v.UID })
		if rev == nil {
			if rev, err = r.read(ctx, extension, v); err != nil {
				return nil, err
			}
		}
		if v.succeeded() {
			rev.Annotations[v1.SucceededAnnotation] = "true"
		}
		history = append(history, rev)
	}
	return history, nil
}

func (r *Releases) read(
	ctx context.Context, extension *v1.ClusterExtension, v version,
) (*v1.ClusterExtensionRevision, error) {
	release, err := r.get(ctx, extension, v)
	if err != nil {
		return nil, err
	}
	rev, err := revisionOf(release)
	if err != nil {
		return nil, unreadable(v, err)
	}
	rev.UID = v.UID
	return rev, nil
}

// Orphaned reports whether an extension's release has lost its owner.
func (r *Releases) Orphaned(ctx context.Context, extension *v1.ClusterExtension) (bool, error) {
	all, err := r.listOurs(ctx, extension)
	return slices.ContainsFunc(all, func(v version) bool { return len(v.OwnerReferences) == 0 }), err
}

// Remove removes the record of an extension's release, and none of its objects.
func (r *Releases) Remove(ctx context.Context, extension *v1.ClusterExtension) error {
	all, err := r.listOurs(ctx, extension)
	if err != nil {
		return err
	}
	return r.delete(ctx, all)
}

// delete stops at a failure, so that no old version is left to pass for the newest.
func (r *Releases) delete(ctx context.Context, oldestFirst versions) error {
	for _, v := range oldestFirst {
		if err := guard.RemoveRecord(ctx, r.client, v.PartialObjectMetadata); err != nil {
			return fmt.Errorf("deleting the Helm release in Secret %s/%s: %w", v.Namespace, v.Name, err)
		}
	}
	return nil
}

// add stores a revision as the next version. That one write makes it run, so a crash leaves nothing half done.
func (r *Releases) add(ctx context.Context, extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision) error {
	all, err := r.list(ctx, extension)
	if err != nil {
		return err
	}
	release, err := releaseOf(rev)
	if err != nil {
		return err
	}
	release.Name, release.Namespace, release.Version = extension.Name, r.namespace, 1
	if len(all) > 0 {
		if all.newest().isForeign() {
			return fmt.Errorf("%w: the release %s/%s is not Revisor's; give the extension another name",
				ext.ErrRefused, r.namespace, extension.Name)
		}
		release.Version = all.newest().number() + 1
	}
	release.Info.FirstDeployed, release.Info.LastDeployed = extension.CreationTimestamp.Time, time.Now()
	release.Labels = map[string]string{
		succeededLabel: strconv.FormatBool(revision.HasSucceeded(rev)), writtenAsLabel: strconv.Itoa(release.Version),
	}
	return r.storage(ctx, extension).Create(release)
}

// tidy makes a release tell what runs, whatever a crash, a restore, an earlier Revisor or Helm's command has left.
// running is the revision of the version that runs.
func (r *Releases) tidy(
	ctx context.Context, extension *v1.ClusterExtension, all versions, running *v1.ClusterExtensionRevision,
) error {
	if live := all.live(); len(live) == 0 || live.newest().UID != running.UID {
		return nil // The release has just changed, and the watch brings another pass.
	}
	if i := slices.IndexFunc(all, version.isManual); i >= 0 {
		return r.delete(ctx, all[i:i+1]) // The watch brings another pass.
	}
	expired := all.expired(int(ptr.Deref(extension.Spec.Rollout.HistoryLimit, defaultHistoryLimit)))
	for _, v := range slices.Backward(all) {
		succeeded := v.succeeded() || v.UID == running.UID && running.Annotations[v1.SucceededAnnotation] == "true"
		isTidy := v.status() == all.wantedStatus(v) && v.succeeded() == succeeded &&
			v.Labels[writtenAsLabel] != "" && metav1.IsControlledBy(v, extension)
		if isTidy || slices.Contains(expired, v) {
			continue
		}
		if err := r.update(ctx, extension, v, all.wantedStatus(v), succeeded); err != nil {
			return err
		}
	}
	return r.delete(ctx, expired)
}

// update also gives a version its owner, and today's form.
func (r *Releases) update(
	ctx context.Context, extension *v1.ClusterExtension, v version, status common.Status, succeeded bool,
) error {
	release, err := r.get(ctx, extension, v)
	if err != nil {
		return err
	}
	if v.Labels[writtenAsLabel] == "" {
		if err := modernize(release); err != nil {
			return unreadable(v, err)
		}
		release.Labels[writtenAsLabel] = strconv.Itoa(v.number())
	}
	release.Info.Status, release.Labels[succeededLabel] = status, strconv.FormatBool(succeeded)
	return r.storage(ctx, extension).Update(release)
}

func (r *Releases) get(ctx context.Context, extension *v1.ClusterExtension, v version) (*releasev1.Release, error) {
	stored, err := r.storage(ctx, extension).Get(extension.Name, v.number())
	if err != nil {
		return nil, unreadable(v, err)
	}
	release, ok := stored.(*releasev1.Release)
	if !ok || release.Info == nil {
		return nil, unreadable(v, errUnknownFormat)
	}
	return release, nil
}

func unreadable(v version, cause error) error {
	return fmt.Errorf("reading the Helm release in Secret %s/%s: %w; if it is damaged, deleting it is safe",
		v.Namespace, v.Name, cause)
}

func (r *Releases) storage(ctx context.Context, extension *v1.ClusterExtension) *storage.Storage {
	secrets := driver.NewSecrets(ownedSecrets{r.secrets, func(secret *corev1.Secret) error {
		return kube.Adopt(ctx, r.client, extension, secret)
	}})
	secrets.SetLogger(slog.DiscardHandler)
	return storage.Init(secrets)
}

// ownedSecrets gives an owner to each Secret that Helm's storage writes.
type ownedSecrets struct {
	typedcorev1.SecretInterface
	own func(*corev1.Secret) error
}

func (s ownedSecrets) Create(
	ctx context.Context, secret *corev1.Secret, o metav1.CreateOptions,
) (*corev1.Secret, error) {
	if size := len(secret.Data["release"]); size > maxRelease {
		return nil, tooLargeError(size)
	}
	if err := s.own(secret); err != nil {
		return nil, err
	}
	return s.SecretInterface.Create(ctx, secret, o)
}

func (s ownedSecrets) Update(
	ctx context.Context, secret *corev1.Secret, o metav1.UpdateOptions,
) (*corev1.Secret, error) {
	if err := s.own(secret); err != nil {
		return nil, err
	}
	return s.SecretInterface.Update(ctx, secret, o)
}

// tooLargeError is the size of a release that does not fit in a Secret.
type tooLargeError int

func (size tooLargeError) Unwrap() error { return ext.ErrRefused }

func (size tooLargeError) Error() string {
	return fmt.Sprintf("%v: the bundle is too large for a release, which holds %d KiB once compressed "+
		"and would need %d KiB; use --applier=revisions", ext.ErrRefused, maxRelease>>10, int(size)>>10)
}
