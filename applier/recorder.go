package applier

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

const concurrentPuts = 4

// Recorder is the Applier that records each render as a ClusterExtensionRevision, for package rollout to enforce.
type Recorder struct {
	client client.Client
	store  *Store
	list   Lister

	mu sync.Mutex
	// attempted is the highest number that was sent in a create, by extension. Neither a
	// stale cache nor a lost reply may hide that revision, or its target would get a second one.
	attempted map[string]int64
	// expired is the revisions that have been deleted but were still listed, from a stale cache, by extension.
	expired map[string][]types.UID
}

// A Lister returns an extension's revisions. It may read from a cache.
type Lister func(ctx context.Context, extension string) (revision.History, error)

// NewRecorder returns a Recorder that writes, and makes sure of what list may have missed, through c.
// That client must read from the API server.
func NewRecorder(c client.Client, contents *Store, list Lister) *Recorder {
	return &Recorder{client: c, store: contents, list: list, attempted: map[string]int64{}, expired: map[string][]types.UID{}}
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
	r.mu.Lock()
	defer r.mu.Unlock()
	return max(r.attempted[extension.Name], extension.Status.LatestRevision, newestNumber(history))
}

// Apply implements Applier.
func (r *Recorder) Apply(ctx context.Context, request Request) (Outcome, error) {
	outcome := Outcome{History: request.History}
	p, err := newPass(request, r.store)
	if err != nil {
		return outcome, err
	}
	decision := p.decide(ctx)
	drafts := p.finish(decision.Create)
	outcome.Problem, outcome.Deferred, outcome.RolledBack = p.problem, decision.Wait, p.aim.Retreat != nil

	if request.Extension.Spec.Rollout.Paused || request.FreezeProxy && p.proxyDiffers() {
		for _, d := range drafts {
			outcome.Withheld = append(outcome.Withheld, d.revision.Annotations[v1.ChangeCauseAnnotation])
		}
		return outcome, nil
	}

	// The lock fails if a candidate has just passed its checks. A fallback created above it would then undo it.
	for _, rev := range decision.Archive {
		if err := Archive(ctx, r.client, rev); err != nil {
			return outcome, err
		}
	}
	if err := r.update(ctx, p, decision); err != nil {
		return outcome, err
	}
	for _, d := range drafts {
		if err := r.create(ctx, request.Extension, d, outcome.History); err != nil {
			return outcome, err
		}
		outcome.History = append(outcome.History, d.revision)
		outcome.Created = append(outcome.Created, d.revision)
	}
	return outcome, r.tidy(ctx, request.Extension, &outcome)
}

// Preview returns the revisions that Apply would create, without numbers and with every object inline. It writes nothing.
func Preview(ctx context.Context, contents *Store, request Request) (revision.History, error) {
	p, err := newPass(request, contents)
	if err != nil {
		return nil, err
	}
	var revisions revision.History
	for _, d := range p.finish(p.decide(ctx).Create) {
		revisions = append(revisions, d.inlined())
	}
	return revisions, p.problem
}

func (r *Recorder) create(ctx context.Context, extension *v1.ClusterExtension, d *draft, history revision.History) error {
	if err := r.put(ctx, extension, d); err != nil {
		return err
	}
	rev, number := d.revision, r.lastNumber(extension, history)+1
	rev.Name, rev.Spec.Revision = revision.Name(extension.Name, number), number
	err := r.client.Create(ctx, rev)
	if !wasRefused(err) {
		r.mu.Lock()
		r.attempted[extension.Name] = number
		r.mu.Unlock()
	}
	if err != nil {
		return fmt.Errorf("creating revision %s: %w", rev.Name, err)
	}
	return nil
}

func (r *Recorder) put(ctx context.Context, extension *v1.ClusterExtension, d *draft) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentPuts)
	for _, content := range d.contents {
		group.Go(func() error {
			_, err := r.store.Put(ctx, extension, content)
			return err
		})
	}
	return group.Wait()
}

// update keeps the mutable parts of existing revisions in step with the extension.
func (r *Recorder) update(ctx context.Context, p *pass, decision revision.Decision) error {
	for _, rev := range p.History {
		want := &v1.ClusterExtensionRevision{TypeMeta: rev.TypeMeta, ObjectMeta: *rev.ObjectMeta.DeepCopy(), Spec: rev.Spec, Status: rev.Status}
		if !metav1.IsControlledBy(rev, p.Extension) {
			if err := r.confirmNotDeleted(ctx, p.Extension); err != nil {
				return err
			}
			want.OwnerReferences = ownedBy(p.Extension)
		}
		if rev == decision.Approve {
			want.Spec.LifecycleState = v1.LifecycleStateActive
		}
		if slices.Contains(decision.Keep, rev) {
			want.Spec.ProgressDeadlineMinutes = progressDeadline(p.Extension)
			bundle := p.inputs[revision.KeyOf(rev)].bundle
			setAnnotation(want, v1.BundleReferenceAnnotation, bundle.Reference)
			setAnnotation(want, v1.CatalogNameAnnotation, bundle.Catalog)
			setAnnotation(want, v1.RolledBackFromAnnotation, p.rolledBackFrom(rev))
		}
		if slices.Contains(p.refreshed, rev) {
			if err := r.put(ctx, p.Extension, p.drafts[revision.KeyOf(rev)]); err != nil {
				return err
			}
			setAnnotation(want, v1.RendererAnnotation, p.Renderer.Identity())
		}
		if equality.Semantic.DeepEqual(want.ObjectMeta, rev.ObjectMeta) && want.Spec.LifecycleState == rev.Spec.LifecycleState &&
			want.Spec.ProgressDeadlineMinutes == rev.Spec.ProgressDeadlineMinutes {
			continue
		}
		if err := patch(ctx, r.client, rev, want.DeepCopy()); err != nil {
			return err
		}
	}
	return nil
}

// confirmNotDeleted guards the adoption of restored revisions. Those of an extension deleted with
// --cascade=orphan have no owner either, and that is the only lasting sign of the user's wish.
func (r *Recorder) confirmNotDeleted(ctx context.Context, extension *v1.ClusterExtension) error {
	var current v1.ClusterExtension
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(extension), &current); err != nil {
		return err
	}
	if current.UID != extension.UID || current.DeletionTimestamp != nil {
		return staleRead(extension.Name)
	}
	return nil
}

// tidy deletes expired revisions, then the stored content that nothing refers to.
func (r *Recorder) tidy(ctx context.Context, extension *v1.ClusterExtension, outcome *Outcome) error {
	expired := revision.Expired(extension.Spec.Rollout, outcome.History)
	if err := r.expire(ctx, extension.Name, expired); err != nil {
		return err
	}
	outcome.History = slices.DeleteFunc(slices.Clone(outcome.History),
		func(rev *v1.ClusterExtensionRevision) bool { return slices.Contains(expired, rev) })
	if len(outcome.History) == 0 {
		return nil
	}
	var keep []v1.ContentRef
	for _, rev := range outcome.History {
		keep = append(keep, contentRefs(rev)...)
	}
	var err error
	outcome.Again, err = r.store.Sweep(ctx, extension, keep)
	return err
}

// expire deletes the revisions that the last call has not.
func (r *Recorder) expire(ctx context.Context, extension string, revisions revision.History) error {
	r.mu.Lock()
	deleted := r.expired[extension]
	r.mu.Unlock()
	left := slices.DeleteFunc(slices.Clone(revisions), func(rev *v1.ClusterExtensionRevision) bool { return slices.Contains(deleted, rev.UID) })
	if err := r.delete(ctx, left); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.expired, extension)
	for _, rev := range revisions {
		r.expired[extension] = append(r.expired[extension], rev.UID)
	}
	return nil
}

func (r *Recorder) delete(ctx context.Context, revisions revision.History) error {
	for _, rev := range revisions {
		if err := r.client.Delete(ctx, rev, client.Preconditions{UID: &rev.UID}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting revision %s: %w", rev.Name, err)
		}
	}
	return nil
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
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.attempted, extension.Name)
	delete(r.expired, extension.Name)
	return nil
}
