package kube

import (
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// ErrPaused means that a write was not made, since its extension is paused.
var ErrPaused = errors.New("the extension is paused")

// Write describes a request that changes an object.
type Write struct {
	// Extension is whose object it is, or nil.
	Extension *v1.ClusterExtension
	Object    v1.ObjectIdentity
	// Manager is set for a write that fills in what the manifest leaves open. Troubles tells of its failure.
	Manager string
	// Content, if set, stands for what is written. To write the same again is a repair.
	Content string
	// Rival is the field manager that has undone the last write, if that is known.
	Rival string
	// Quotable is an object whose secrets the API server may quote. It is searched only once there is an error or a
	// warning, since that takes long for a large one.
	Quotable map[string]any
	DryRun   bool
	// OrOwnRights has a write that the service account may not make sent again as Revisor. It is for what goes with a
	// delete, and does no more than Kubernetes' own controllers would. An account needs only the right to that delete.
	OrOwnRights bool
}

// DryRunOption is DryRun as a request's options have it.
func (w Write) DryRunOption() []string {
	if w.DryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// WithOwnRights returns an extension whose writes are made as Revisor, and not as its service account.
func WithOwnRights(extension *v1.ClusterExtension) *v1.ClusterExtension {
	own := *extension
	own.Spec.ServiceAccount = nil
	return &own
}

type writeKey struct{}

func writeIn(ctx context.Context) Write {
	write, _ := ctx.Value(writeKey{}).(Write)
	return write
}

func (w Write) user() string {
	if w.Extension == nil || w.Extension.Spec.ServiceAccount == nil {
		return ""
	}
	return serviceaccount.MakeUsername(w.Extension.Spec.Namespace, w.Extension.Spec.ServiceAccount.Name)
}

func (w Write) extension() string {
	if w.Extension == nil {
		return ""
	}
	return w.Extension.Name
}

// Writer makes every write to an extension's objects. It obeys spec.rollout.paused and spec.serviceAccount,
// slows down in a fight, and redacts errors and warnings. Its zero value is ready for use.
type Writer struct {
	// Extensions, if set, is asked before each write, since a pause may be newer than the pass.
	Extensions client.Reader
	// Wake, if set, is told when an extension's Troubles change. It must not block.
	Wake func(extension string)

	mu      sync.Mutex
	records map[string]map[recordKey]*record
}

// Do calls send, which must make its requests with the context that it gets, and with a client from Config.
func (w *Writer) Do(ctx context.Context, write Write, send func(context.Context) error) error {
	if !write.DryRun && w.isPaused(ctx, write.Extension) {
		return ErrPaused
	}
	tracked := write.Content != "" && !write.DryRun
	if tracked {
		if err := w.admit(write); err != nil {
			return err
		}
	}
	err := send(context.WithValue(ctx, writeKey{}, write))
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		redactStatus(&refusal.ErrStatus, secret.Values(write.Quotable))
	}
	if tracked {
		w.note(write, err)
	}
	if apierrors.IsForbidden(err) && write.OrOwnRights && write.user() != "" {
		write.Extension = WithOwnRights(write.Extension)
		return w.Do(ctx, write, send)
	}
	return err
}

func (w *Writer) isPaused(ctx context.Context, extension *v1.ClusterExtension) bool {
	if extension == nil || extension.DeletionTimestamp != nil {
		return false // A pause does not hold an uninstall.
	}
	var latest v1.ClusterExtension
	if w.Extensions != nil {
		// If this fails, the extension as the pass read it decides.
		_ = w.Extensions.Get(ctx, client.ObjectKeyFromObject(extension), &latest, client.UnsafeDisableDeepCopy)
	}
	return extension.Spec.Rollout.Paused || latest.Spec.Rollout.Paused
}
