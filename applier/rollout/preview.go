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
	"github.com/revisor-k8s/revisor/revision"
)

// newPreview returns an Engine that opens no watch, and knows an extension's objects but for the APIs that it could not read.
func newPreview(ctx context.Context, options Options, extension string) (_ *Engine, unread []v1.ObjectStatus, _ error) {
	options.Wake = func(string) {}
	e, err := New(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	e.kinds.unwatched = true
	unread, err = e.kinds.search(ctx, extension)
	return e, unread, err
}

// Preview is CheckUpgrade for a command. It leaves out the dry runs for a user who may not
// do everything, since their refusals would be the user's and not the controller's.
func Preview(ctx context.Context, options Options, extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision) (Findings, error) {
	e, _, err := newPreview(ctx, options, extension.Name) // What it misses is looked up by name.
	if err != nil {
		return Findings{}, err
	}
	everything := &authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"}
	review, err := e.clients.typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
		&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: everything}}, metav1.CreateOptions{})
	if err != nil {
		return Findings{}, err
	}
	e.onlyReads = !review.Status.Allowed
	if e.onlyReads {
		e.options.Checkers = slices.Clone(options.Checkers)
		for i, checker := range options.Checkers {
			e.options.Checkers[i] = readersChecker{checker}
		}
	}
	findings, err := e.CheckUpgrade(ctx, extension, rev, installed)
	if err != nil {
		return findings, err
	}
	err = e.previewKept(ctx, extension, newPlan(rev), newPlan(installed), &findings)
	if !e.onlyReads {
		return findings, err
	}
	if unseen := e.unseenAdditions(ctx, extension.Name, rev, installed); len(unseen) > 0 {
		findings.Warnings = append(findings.Warnings, "not checked for collisions, since you may not read them: "+strings.Join(unseen, ", "))
	}
	findings.Warnings = append(findings.Warnings, "the API server's dry runs were left out, since they need cluster-admin")
	return findings, err
}

// previewKept says where the guard will keep stored data from a plan, as far as the user may read that.
func (e *Engine) previewKept(ctx context.Context, extension *v1.ClusterExtension, p, installed *plan, findings *Findings) error {
	for _, it := range p.inOrder() {
		if !guard.HoldsValues(it.id.kind) || installed.has(it) {
			continue
		}
		keys, err := e.previewKeptKeys(ctx, extension.Name, it, installed)
		if err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("%s: %w", it.identity, err)
		}
		if len(keys) > 0 {
			findings.Warnings = append(findings.Warnings, describeKeptKeys(it.identity, keys))
		}
	}
	r := remover{Engine: e, extension: extension, cause: guard.Prune, plans: []*plan{installed}}
	guarded := r.begin(nil)
	for _, object := range e.leftovers(extension.Name, p, installed) {
		verdict, err := guarded.Judge(ctx, r.target(ctx, object))
		if err != nil {
			return fmt.Errorf("%s: %w", object.identity(), err)
		}
		if verdict.Action == guard.Keep && object.digest != releasedDigest {
			findings.Kept = append(findings.Kept, object.identity())
			findings.Warnings = append(findings.Warnings, DescribeKept(v1.ObjectStatus{ObjectIdentity: object.identity(), Message: verdict.Why}))
		}
	}
	return nil
}

func (e *Engine) previewKeptKeys(ctx context.Context, extension string, it *item, installed *plan) ([]string, error) {
	k, err := e.kinds.find(ctx, extension, it.identity.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	existing, err := e.lookUp(ctx, k, it.id)
	if existing == nil {
		return nil, err
	}
	manifest, err := e.load(ctx, extension, it)
	if err != nil {
		return nil, err
	}
	err = e.keepValues(ctx, existing, manifest, installed)
	return guard.KeptKeys(manifest.GetAnnotations()), err
}

// readersChecker lets the other checks go on where the user may not read what one needs.
type readersChecker struct{ Checker }

func (g readersChecker) Check(ctx context.Context, review Review) (Verdict, error) {
	verdict, err := g.Checker.Check(ctx, review)
	if apierrors.IsForbidden(err) {
		verdict.Warnings, err = append(verdict.Warnings, "a check was left out: "+err.Error()), nil
	}
	return verdict, err
}

func (e *Engine) unseenAdditions(ctx context.Context, extension string, rev, installed *v1.ClusterExtensionRevision) (unseen []string) {
	had := newPlan(installed)
	for _, it := range newPlan(rev).inOrder() {
		k, err := e.kinds.find(ctx, extension, it.identity.GroupVersionKind())
		if err == nil && had.items[it.id] == nil && it.id.kind != namespaceKind && e.inventory.get(it.id) == nil {
			if _, err := e.lookUp(ctx, k, it.id); apierrors.IsForbidden(err) {
				unseen = append(unseen, it.identity.String())
			}
		}
	}
	return unseen
}

// Fates is what a Teardown would do.
type Fates struct {
	// Deleted has a message for an object whose data goes with it, and Kept says why for each.
	Deleted []v1.ObjectStatus `json:"deleted"`
	Kept    []v1.ObjectStatus `json:"kept"`
	// Unread is the APIs in which the user could not look.
	Unread []v1.ObjectStatus `json:"unread,omitempty"`
}

// PreviewTeardown says what becomes of each of an extension's objects if it is deleted now. The revision that runs may be nil.
func PreviewTeardown(ctx context.Context, options Options, extension *v1.ClusterExtension, running *v1.ClusterExtensionRevision) (Fates, error) {
	e, unread, err := newPreview(ctx, options, extension.Name)
	if err != nil {
		return Fates{}, err
	}
	p := newPlan(running)
	var assumed []*live
	for _, it := range p.inOrder() {
		k, err := e.kinds.find(ctx, extension.Name, it.identity.GroupVersionKind())
		if err != nil || e.inventory.get(it.id) != nil {
			continue
		}
		// It may be shared, or readable only by name. If not even so, it is taken to be as the revision has it.
		if _, err := e.lookUp(ctx, k, it.id); apierrors.IsForbidden(err) && it.id.kind != namespaceKind {
			assumed = append(assumed, &live{id: it.id, kind: k, owner: extension.Name})
		}
	}
	doomed, fates := append(e.leftovers(extension.Name, &plan{}, p), assumed...), Fates{Deleted: []v1.ObjectStatus{}, Kept: []v1.ObjectStatus{}, Unread: unread}
	objects := slices.Concat(e.inventory.ownedBy(extension.Name), e.inventory.sharedWith(extension.Name), assumed)
	slices.SortFunc(objects, func(a, b *live) int { return revision.CompareObjects(b.identity(), a.identity()) })
	r := remover{Engine: e, extension: extension, cause: guard.Uninstall, plans: []*plan{p}}
	guarded := r.begin(doomed)
	for _, object := range objects {
		fate, kept := v1.ObjectStatus{ObjectIdentity: object.identity()}, true
		switch {
		case !slices.Contains(doomed, object) && (object.fields == nil || object.id.kind == replicaSetKind):
			continue // It has only copied the labels, or goes with its Deployment.
		case extension.Spec.Uninstall.Orphan:
			fate.Message = "spec.uninstall.orphan is set"
		default:
			if kept, fate.Message, err = r.fateOf(ctx, guarded, object); err != nil {
				return Fates{}, fmt.Errorf("%s: %w", object.identity(), err)
			}
		}
		if kept {
			fates.Kept = append(fates.Kept, fate)
		} else {
			fates.Deleted = append(fates.Deleted, fate)
		}
	}
	fates.Deleted = append(fates.Deleted, e.ownersOf(extension.Name).Lost()...)
	fates.Kept = append(fates.Kept, e.ownersOf(extension.Name).Spared()...)
	return fates, nil
}

// fateOf words the guard's verdict for a user, who may not be allowed to read all that the controller can.
func (r remover) fateOf(ctx context.Context, guarded *guard.Removal, object *live) (kept bool, why string, err error) {
	other := object.owner
	if other == r.extension.Name {
		if other, err = r.firstSharer(ctx, object); apierrors.IsForbidden(err) {
			err = nil // Its mark is all that the user can go by.
		}
	}
	if other != "" || err != nil {
		return true, fmt.Sprintf("extension %q needs it too", other), err
	}
	verdict, err := guarded.Judge(ctx, r.target(ctx, object))
	switch {
	case verdict.Action == guard.KeepUnread && object.id.kind == crdKind:
		return false, "unless it has objects, which you may not list, or another of these CRDs has", err
	case verdict.Action == guard.KeepUnread:
		return false, "unless others have stored values in it, which you may not read", err
	}
	return verdict.Keeps(), verdict.Why, err
}
