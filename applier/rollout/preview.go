package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/write"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// newPreview returns an Engine that opens no watch. It knows an extension's objects, but for those in the unread APIs.
// installed, which may be nil, says which kinds there are beside those of any bundle.
func newPreview(
	ctx context.Context, options Options, extension string, installed *v1.ClusterExtensionRevision,
) (_ *Engine, unread []v1.ObjectStatus, _ error) {
	options.Wake = func(string) {}
	e, err := New(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	e.inventory.Unwatched = true
	if revision.IsManifests(installed) {
		for _, id := range slices.CompactFunc(revision.Identities(installed), isSameKind) {
			_, _ = e.inventory.Find(ctx, extension, id.GroupVersionKind()) // What is not served has no objects.
		}
	}
	unread, err = e.inventory.Search(ctx, extension)
	return e, unread, err
}

func isSameKind(a, b v1.ObjectIdentity) bool { return a.GroupVersionKind() == b.GroupVersionKind() }

// Preview is Check for a command. It leaves out the dry runs for a user who may not
// do everything, since their refusals would be the user's and not the controller's.
func Preview(
	ctx context.Context, options Options, extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision,
) (Findings, error) {
	e, _, err := newPreview(ctx, options, extension.Name, installed) // What it misses is looked up by name.
	if err != nil {
		return Findings{}, err
	}
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"}
	reviews := e.inventory.Typed.AuthorizationV1().SelfSubjectAccessReviews()
	if review, err = reviews.Create(ctx, review, metav1.CreateOptions{}); err != nil {
		return Findings{}, err
	}
	e.onlyReads = !review.Status.Allowed
	findings, err := e.Check(ctx, extension, rev, installed)
	if err != nil {
		return findings, err
	}
	wanted, had := newObjectSet(rev), newObjectSet(installed)
	err = e.previewKept(ctx, extension, wanted, had, &findings)
	if !e.onlyReads {
		return findings, err
	}
	var unseen []string
	added := filter(wanted.items, func(it *item) bool { return had.byID[it.id] == nil })
	for _, object := range e.unreadable(ctx, extension.Name, added) {
		unseen = append(unseen, object.Identity().String())
	}
	if len(unseen) > 0 {
		findings.Warnings = append(findings.Warnings,
			"not checked for collisions, since you may not read them: "+strings.Join(unseen, ", "))
	}
	findings.Warnings = append(findings.Warnings, "the API server's dry runs were left out, since they need cluster-admin")
	return findings, err
}

// PreviewWorkloads is Workloads for a command, as far as its user may read.
func PreviewWorkloads(
	ctx context.Context, options Options, extension *v1.ClusterExtension,
) (digests map[v1.ObjectIdentity]string, stamps []string, _ error) {
	e, _, err := newPreview(ctx, options, extension.Name, nil)
	if err != nil {
		return nil, nil, err
	}
	return e.Workloads(ctx, extension)
}

// previewKept says where the guard will keep stored data from a revision, as far as the user may read that.
func (e *Engine) previewKept(
	ctx context.Context, extension *v1.ClusterExtension, wanted, installed *objectSet, findings *Findings,
) error {
	changesValues := func(it *item) bool { return guard.HoldsValues(it.id.Kind) && !installed.has(it) }
	for _, it := range filter(wanted.items, changesValues) {
		keys, err := e.previewKeptKeys(ctx, extension.Name, it, installed)
		if err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("%s: %w", it.identity, err)
		}
		if len(keys) > 0 {
			findings.Warnings = append(findings.Warnings, describeKeptKeys(it.identity, keys))
		}
	}
	r := e.newRemover(extension, guard.Prune, e.leftovers(extension.Name, wanted, installed), installed)
	r.wanted = wanted
	for _, object := range r.doomed {
		verdict, err := r.guarded.Judge(ctx, r.target(ctx, object))
		if err != nil {
			return fmt.Errorf("%s: %w", object.Identity(), err)
		}
		if verdict.Action == guard.Keep && object.Digest != inventory.ReleasedDigest {
			kept := v1.ObjectStatus{ObjectIdentity: object.Identity(), Message: verdict.Why}
			findings.Kept = append(findings.Kept, kept.ObjectIdentity)
			findings.Warnings = append(findings.Warnings, DescribeKept(kept))
		}
	}
	return nil
}

func (e *Engine) previewKeptKeys(
	ctx context.Context, extension string, it *item, installed *objectSet,
) (_ []string, err error) {
	var r write.Request
	if r.API, err = e.find(ctx, extension, it); err != nil {
		return nil, err
	}
	r.Existing, err = e.inventory.Fetch(ctx, r.API, it.id)
	if r.Existing == nil {
		return nil, err
	}
	if r.Manifest, err = e.load(ctx, extension, it); err != nil {
		return nil, err
	}
	err = e.keepValues(ctx, &r, installed)
	return guard.KeptKeys(r.Manifest.GetAnnotations()), err
}

// unreadable looks up the items that the inventory lacks, which may be shared, or readable only by name.
// It returns those that the user may not read even so, as objects of the extension.
func (e *Engine) unreadable(ctx context.Context, extension string, items []*item) (objects []*inventory.Object) {
	for _, it := range items {
		api, err := e.find(ctx, extension, it)
		if err != nil || e.inventory.Get(it.id) != nil {
			continue
		}
		if _, err := e.inventory.Fetch(ctx, api, it.id); apierrors.IsForbidden(err) && it.id.Kind != kube.Namespace {
			objects = append(objects, &inventory.Object{ID: it.id, API: api, Owner: extension})
		}
	}
	return objects
}

// TeardownPreview is what an Uninstall would do.
type TeardownPreview struct {
	// Deleted has a message for an object whose data goes with it, and Kept says why for each.
	Deleted []v1.ObjectStatus `json:"deleted"`
	Kept    []v1.ObjectStatus `json:"kept"`
	// Unread is the APIs in which the user could not look.
	Unread []v1.ObjectStatus `json:"unread,omitempty"`
	// Hooks would run, in this order. Held is what the uninstall would wait for.
	Hooks []HookPlan        `json:"hooks,omitempty"`
	Held  []v1.ObjectStatus `json:"held,omitempty"`
	// HooksUnchecked is true if the user may not read what tells whether one would.
	HooksUnchecked bool `json:"-"`
}

// PreviewTeardown says what becomes of each of an extension's objects if it is deleted now. running may be nil.
func PreviewTeardown(
	ctx context.Context, options Options, extension *v1.ClusterExtension, running *v1.ClusterExtensionRevision,
) (TeardownPreview, error) {
	e, unread, err := newPreview(ctx, options, extension.Name, running)
	if err != nil {
		return TeardownPreview{}, err
	}
	set := newObjectSet(running)
	assumed := e.unreadable(ctx, extension.Name, set.items)
	doomed := append(e.leftovers(extension.Name, &objectSet{}, set), assumed...)
	objects := append(e.inventory.UsedBy(extension.Name), assumed...)
	slices.SortFunc(objects, func(a, b *inventory.Object) int { return inRolloutOrder(b, a) })
	preview := TeardownPreview{Deleted: []v1.ObjectStatus{}, Kept: []v1.ObjectStatus{}, Unread: unread}
	preview.Hooks, preview.Held, err = e.previewDeleteHooks(ctx, extension, running)
	if apierrors.IsForbidden(err) {
		preview.HooksUnchecked = true
	} else if err != nil {
		return TeardownPreview{}, err
	}
	r := e.newRemover(extension, guard.Uninstall, doomed, set)
	for _, object := range objects {
		entry, kept := v1.ObjectStatus{ObjectIdentity: object.Identity()}, true
		switch {
		case !slices.Contains(doomed, object) && (object.Fields == nil || object.Kind == kube.ReplicaSet):
			continue // It has only copied the labels, or goes with its Deployment.
		case extension.Spec.Uninstall.Orphan:
			entry.Message = "spec.uninstall.orphan is set"
		default:
			if kept, entry.Message, err = r.describeVerdict(ctx, object); err != nil {
				return TeardownPreview{}, fmt.Errorf("%s: %w", object.Identity(), err)
			}
		}
		if kept {
			preview.Kept = append(preview.Kept, entry)
		} else {
			preview.Deleted = append(preview.Deleted, entry)
		}
	}
	preview.Deleted = append(preview.Deleted, e.memoryOf(extension.Name).owners.Lost()...)
	preview.Kept = append(preview.Kept, e.memoryOf(extension.Name).owners.Spared()...)
	return preview, nil
}

// describeVerdict words the guard's verdict for a user, who may not be allowed to read all that the controller can.
func (r remover) describeVerdict(ctx context.Context, object *inventory.Object) (kept bool, why string, err error) {
	other := object.Owner
	if other == r.extension.Name {
		other, err = r.firstExisting(ctx, object.Sharers())
		if apierrors.IsForbidden(err) {
			err = nil // Its mark is all that the user can go by.
		}
	}
	if other != "" || err != nil {
		return true, fmt.Sprintf("extension %q needs it too", other), err
	}
	verdict, err := r.guarded.Judge(ctx, r.target(ctx, object))
	switch {
	case verdict.Action == guard.KeepUnread && object.Kind == kube.CRD:
		return false, "unless it has objects, which you may not list, or another of these CRDs has", err
	case verdict.Action == guard.KeepUnread:
		return false, "unless others have stored values in it, which you may not read", err
	}
	return verdict.Keeps(), verdict.Why, err
}
