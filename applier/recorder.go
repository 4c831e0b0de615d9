package applier

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// errNotRecorded means that a revision certainly does not exist, so that the next target may have its turn.
var errNotRecorded = errors.New("cannot record the revision")

// Recorder is the Applier that records each render as a ClusterExtensionRevision, for package rollout to enforce.
type Recorder struct {
	client client.Client
	store  *Store
	list   Lister

	// memories holds a *memory for each extension.
	memories sync.Map
}

// memory makes up for what the cluster cannot tell about an extension, or not yet.
type memory struct {
	// attempted is the highest number that was sent in a create. Neither a stale
	// cache nor a lost reply may hide that revision, or its target would get a second one.
	attempted int64
	// expired is the revisions that have been deleted but were still listed, from a stale cache.
	expired []types.UID
	// refused is the key of a revision that the API server would not take.
	refused v1.RevisionKey
}

func (r *Recorder) memoryOf(extension string) *memory {
	value, _ := r.memories.LoadOrStore(extension, &memory{})
	return value.(*memory) //nolint:forcetypeassert // Nothing else is stored.
}

// A Lister returns an extension's revisions. It may read from a cache.
type Lister func(ctx context.Context, extension string) (revision.History, error)

// NewRecorder returns a Recorder that writes, and makes sure of what list may have missed, through c.
// That client must read from the API server.
func NewRecorder(c client.Client, contents *Store, list Lister) *Recorder {
	return &Recorder{client: c, store: contents, list: list}
}

// History implements Applier.
func (r *Recorder) History(ctx context.Context, extension *v1.ClusterExtension) (revision.History, error) {
	history, err := r.list(ctx, extension.Name)
	if err != nil {
		return nil, fmt.Errorf("listing revisions: %w", err)
	}
	// One Apply makes at most three revisions, but the cache may be more than one Apply behind.
	const lookBack = 16
	last := r.lastNumber(extension, nil)
	for number := max(newestNumber(history), last-lookBack) + 1; number <= last; number++ {
		rev := &v1.ClusterExtensionRevision{}
		err := r.client.Get(ctx, client.ObjectKey{Name: revision.Name(extension.Name, number)}, rev)
		if client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading revision %d: %w", number, err)
		}
		if err == nil && rev.Labels[v1.OwnerNameLabel] == extension.Name {
			history = append(history, rev)
		}
	}
	return history, nil
}

func newestNumber(history revision.History) int64 {
	if newest := history.Newest(); newest != nil {
		return newest.Spec.Revision
	}
	return 0
}

// lastNumber is the highest number ever used. The extension's status remembers it when that revision is deleted by hand.
func (r *Recorder) lastNumber(extension *v1.ClusterExtension, history revision.History) int64 {
	return max(r.memoryOf(extension.Name).attempted, extension.Status.LatestRevision, newestNumber(history))
}

// Apply implements Applier.
func (r *Recorder) Apply(ctx context.Context, request Request) (Result, error) {
	result, p := Result{History: request.History}, newPass(ctx, request, r.store)
	defer p.share.Release()
	var transient bool
	err := r.record(ctx, p, &result)
	for errors.Is(err, errNotRecorded) {
		transient = transient || kube.IsTransient(err)
		err = r.record(ctx, p, &result)
	}
	if err != nil || transient || request.Withhold {
		return result, err // What has been stored serves the next attempt.
	}
	return result, r.tidy(ctx, request.Extension, &result)
}

// record carries out one decision. It drops a target that cannot be recorded, and then returns errNotRecorded.
func (r *Recorder) record(ctx context.Context, p *pass, result *Result) error {
	p.History = result.History
	decision := p.decide(ctx)
	drafts := p.finish(ctx, decision.Create)
	result.Problem, result.Deferred = p.problem, decision.Wait
	if p.Withhold {
		for _, d := range drafts {
			result.Withheld = append(result.Withheld, d.revision.Annotations[v1.ChangeCauseAnnotation])
		}
		return nil
	}

	if p.Undecided && len(drafts) == 0 {
		decision.Archive = nil
	}
	// The lock fails if a candidate has just passed its checks. A fallback created above it would then undo it.
	for _, rev := range decision.Archive {
		if err := Archive(ctx, r.client, p.Extension, rev); err != nil {
			return err
		}
	}
	if err := r.update(ctx, p, decision); err != nil {
		return err
	}
	for _, d := range drafts {
		if err := r.create(ctx, p.Extension, d, result.History); err != nil {
			if errors.Is(err, errNotRecorded) {
				p.drop(revision.KeyOf(d.revision), err)
			}
			return err
		}
		result.History = append(result.History, d.revision)
		result.Created = append(result.Created, d.revision)
	}
	return nil
}

// Preview returns the revisions that Apply would create, without numbers and with every object inline. It writes nothing.
func Preview(ctx context.Context, contents *Store, request Request) (revision.History, error) {
	p := newPass(ctx, request, contents)
	defer p.share.Release()
	var revisions revision.History
	for _, d := range p.finish(ctx, p.decide(ctx).Create) {
		revisions = append(revisions, d.inlined())
	}
	return revisions, p.problem
}

func (r *Recorder) create(ctx context.Context, extension *v1.ClusterExtension, d *draft, history revision.History) error {
	known, rev, number := r.memoryOf(extension.Name), d.revision, r.lastNumber(extension, history)+1
	rev.Name, rev.Spec.Revision = revision.Name(extension.Name, number), number
	var err error
	if known.refused == rev.Spec.Key {
		// Or each retry would store its content, and delete it again.
		err = r.client.Create(ctx, rev.DeepCopy(), client.DryRunAll)
	}
	if err == nil {
		err = r.store.PutAll(ctx, extension, d.contents)
	}
	if err == nil {
		err = r.client.Create(ctx, rev)
		if !wasRefused(err) {
			known.attempted = number
			if err != nil {
				return fmt.Errorf("creating revision %s: %w", rev.Name, err)
			}
			return nil
		}
		known.refused = rev.Spec.Key
	}
	if apierrors.IsAlreadyExists(err) {
		known.refused = v1.RevisionKey{}
		return err
	}
	return fmt.Errorf("%w for %s: %w", errNotRecorded, rev.Annotations[v1.ChangeCauseAnnotation], err)
}

// update keeps the mutable parts of the kept revisions in step with the extension.
func (r *Recorder) update(ctx context.Context, p *pass, decision revision.Decision) error {
	for _, rev := range decision.Keep {
		want := new(*rev) // The phases are large, and stay as they are.
		want.Annotations = maps.Clone(rev.Annotations)
		if rev == decision.Approve {
			want.Spec.LifecycleState = v1.LifecycleStateActive
		}
		want.Spec.ProgressDeadlineMinutes = progressDeadline(p.Extension)
		if revision.IsPending(rev) {
			noteAccount(want, p.Extension) // It says who may approve.
		}
		bundle := p.inputs[revision.KeyOf(rev)].bundle
		setAnnotation(want, v1.BundleReferenceAnnotation, bundle.Reference)
		setAnnotation(want, v1.CatalogNameAnnotation, bundle.Catalog)
		revision.Refresh(want, *revision.TargetOf(rev, p.Targets))
		if slices.Contains(p.refreshed, rev) {
			if err := r.store.PutAll(ctx, p.Extension, p.drafts[revision.KeyOf(rev)].contents); err != nil {
				return err
			}
			setAnnotation(want, v1.RendererAnnotation, p.Renderer.Identity())
		}
		if slices.Contains(p.refreshed, rev) || revision.RunsIn(rev, p.Extension.Spec.Namespace) {
			setAnnotation(want, v1.NamespaceAnnotation, p.Extension.Spec.Namespace)
		}
		if maps.Equal(want.Annotations, rev.Annotations) && want.Spec.LifecycleState == rev.Spec.LifecycleState &&
			want.Spec.ProgressDeadlineMinutes == rev.Spec.ProgressDeadlineMinutes &&
			len(want.Spec.Approvals) == len(rev.Spec.Approvals) {
			continue
		}
		if err := patch(ctx, r.client, rev, want.DeepCopy()); err != nil {
			return err
		}
	}
	return nil
}

// tidy deletes expired revisions, then the stored content that nothing refers to.
func (r *Recorder) tidy(ctx context.Context, extension *v1.ClusterExtension, result *Result) error {
	known, expired := r.memoryOf(extension.Name), revision.Expired(extension.Spec.Rollout, result.History)
	wasDeleted := func(rev *v1.ClusterExtensionRevision) bool { return slices.Contains(known.expired, rev.UID) }
	if err := r.delete(ctx, expired.Except(wasDeleted)); err != nil {
		return err
	}
	known.expired = nil
	for _, rev := range expired {
		known.expired = append(known.expired, rev.UID)
	}
	result.History = result.History.Except(expired.Has)
	if len(result.History) == 0 && !errors.Is(result.Problem, errNotRecorded) {
		return nil
	}
	var err error
	result.Again, err = r.store.Sweep(ctx, extension, append(ContentRefs(result.History...), result.History.Baselines()...))
	return err
}

// delete tries them all, or each lost reply would cost a retry of its own.
func (r *Recorder) delete(ctx context.Context, revisions revision.History) (failure error) {
	for _, rev := range revisions {
		if err := guard.RemoveRecord(ctx, r.client, rev); err != nil {
			failure = fmt.Errorf("deleting revision %s: %w", rev.Name, err)
		}
	}
	return failure
}

// Remove implements Applier.
func (r *Recorder) Remove(ctx context.Context, extension *v1.ClusterExtension) error {
	history, err := r.History(ctx, extension)
	if err != nil {
		return err
	}
	if err := r.delete(ctx, history); err != nil {
		return err
	}
	if _, err := r.store.Sweep(ctx, extension, nil); err != nil {
		return err
	}
	r.memories.Delete(extension.Name)
	return nil
}
