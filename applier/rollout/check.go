package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/transition"
	"github.com/revisor-k8s/revisor/applier/rollout/write"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// The codes of the engine's own findings.
const (
	CodeInvalidRevision  v1.FindingCode = "InvalidRevision"
	CodeCollision        v1.FindingCode = "Collision"
	CodeNamespaceMissing v1.FindingCode = "NamespaceMissing"
	CodeAPINotServed     v1.FindingCode = "APINotServed"
	CodeImmutableField   v1.FindingCode = "ImmutableField"
	CodeWriteRefused     v1.FindingCode = "WriteRefused"
)

// Findings is the outcome of a revision's checks.
type Findings struct {
	// Faults block the revision.
	Faults   []v1.Finding
	Warnings []string
	// Held objects are to stay as they are. Enforce reads them from the revision's status.
	Held []v1.ObjectStatus
	// Obstacles are objects that the user has been told to delete, or CRDs to edit. Enforce must not undo that.
	Obstacles []v1.ObjectIdentity
	// Replaced objects will be deleted and created anew, since a field changes that cannot.
	Replaced []v1.ObjectIdentity
	// Kept objects are no longer in the revision, and will stay for their data. Only a Preview looks for them.
	Kept []v1.ObjectIdentity
	// Migrations must be run, and the revision checked again, before it is enforced. A fault forbids them.
	Migrations []Migration
}

// Messages words each fault as a line. A collision's cause is a predicate of its object, so no colon parts them.
func (f Findings) Messages() (lines []string) {
	for _, fault := range f.Faults {
		if fault.Code == CodeCollision {
			fault = v1.Finding{Cause: fault.Object.String() + " " + fault.Cause, Cure: fault.Cure}
		}
		lines = append(lines, fault.String())
	}
	return lines
}

// trial is an object that a revision will write.
type trial struct {
	*item
	write.Request
	err      error
	replaced bool
	// proposal is the change that it makes to a shared ClusterRole, or nil.
	proposal *proposal
}

// Check tests a whole revision before its first write: the Checkers, collisions, and a dry run of each object that will
// change. installed is the revision that it is to replace, or nil. Its error means that there is no verdict yet.
func (e *Engine) Check(
	ctx context.Context, extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision,
) (Findings, error) {
	if err := e.inventory.Begin(ctx); err != nil {
		return Findings{}, err
	}
	set := newObjectSet(rev) // Its own, since Enforce may be at work on the shared ones.
	if len(set.faults) > 0 {
		return Findings{Faults: set.faults}, nil
	}
	review := reviewOf(extension, rev)
	review.Revision, review.Installed = rev, installed
	trials := e.findWrites(ctx, set, newObjectSet(installed), &review)

	// The dry runs keep the API server busy while the Checkers think. Those that a Checker rules out are then ignored.
	var verdict Verdict
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		verdict, err = e.consultCheckers(groupCtx, review)
		return err
	})
	eachOpen(trials, func(t *trial) error { return e.try(groupCtx, set, t) })
	trials = append(trials, e.hooksOf(extension, rev, installed, set).tryHooks(groupCtx)...)
	if err := group.Wait(); err != nil {
		return Findings{}, err
	}
	return e.conclude(ctx, set, verdict, slices.DeleteFunc(withoutPremature(trials), verdict.rulesOut))
}

// withoutPremature drops the refusals of a revision's own custom resources, if it changes the CRDs or the pods that
// have judged them. A collision stands, and so does the refusal of a change to the resources alone.
func withoutPremature(trials []*trial) []*trial {
	if !slices.ContainsFunc(trials, func(t *trial) bool { return t.isWorkload() || isCaller(t.item) }) {
		return trials
	}
	return slices.DeleteFunc(trials, func(t *trial) bool {
		return t.phase == revision.ResourcePhase && t.err != nil && !errors.As(t.err, new(collisionError))
	})
}

// eachOpen takes a step with each trial that has not failed yet.
func eachOpen(trials []*trial, step func(*trial) error) {
	open := filter(trials, func(t *trial) bool { return t.err == nil })
	for i, err := range inventory.Concurrently(open, step) {
		open[i].err = err
	}
}

// rulesOut also covers a CRD whose dry run has found nothing but the stored versions that its migration will trim.
func (v Verdict) rulesOut(t *trial) bool {
	migrates := slices.ContainsFunc(v.Migrations, func(m Migration) bool { return inventory.IDOf(m.CRD) == t.id })
	return isHeld(v.Held, t.id) || contains(v.Prepared, t.id) ||
		migrates && (t.err == nil || write.NeedsReplacement(t.err))
}

func (e *Engine) conclude(ctx context.Context, set *objectSet, verdict Verdict, trials []*trial) (Findings, error) {
	f := Findings{
		Faults: verdict.Faults, Warnings: verdict.Warnings, Held: verdict.Held, Obstacles: verdict.Obstacles,
		Migrations: verdict.Migrations,
	}
	for _, t := range trials {
		switch {
		case t.err == nil && t.replaced:
			f.Replaced = append(f.Replaced, t.identity)
			fallthrough
		case t.err == nil:
			f.Warnings = append(f.Warnings, e.serviceGap(ctx, set, t)...)
		case e.isOwnDeadWebhook(t.Extension.Name, t.err): // The rollout exempts itself.
		case (len(verdict.Faults) > 0 || e.onlyReads) && apierrors.IsForbidden(t.err): // A Checker lists what is missing.
		case kube.IsTransient(t.err) || ctx.Err() != nil:
			return Findings{}, fmt.Errorf("%s: %w", t.identity, t.err)
		default:
			f.add(t)
		}
	}
	// Another extension may count on a proposal only if nothing else blocks this revision.
	proposers := filter(trials, func(t *trial) bool { return t.proposal != nil })
	if len(f.Faults) == len(filter(proposers, func(t *trial) bool { return t.err != nil })) {
		for _, t := range proposers {
			e.options.Proposals.add(*t.proposal)
		}
	}
	return f, nil
}

// serviceGap warns of a Service that cannot lead to old and new pods at once.
func (e *Engine) serviceGap(ctx context.Context, set *objectSet, t *trial) []string {
	if t.id.Kind != kube.Service || t.Existing == nil {
		return nil
	}
	live, err := e.readService(ctx, set, t.Existing, t.Manifest)
	if err != nil {
		return []string{fmt.Sprintf("%s: cannot tell whether its pods stay within reach: %v", t.identity, err)}
	}
	if step, _ := transition.Step(t.Manifest, live, transition.Starting); step.Warning != "" {
		return []string{step.Warning}
	}
	return nil
}

func (e *Engine) consultCheckers(ctx context.Context, review Review) (Verdict, error) {
	var all Verdict
	for _, checker := range e.options.Checkers {
		verdict, err := checker.Check(ctx, review)
		if e.onlyReads && apierrors.IsForbidden(err) {
			verdict.Warnings = append(verdict.Warnings, "a check was left out: "+err.Error())
		} else if err != nil {
			return Verdict{}, err
		}
		all.Faults, all.Warnings = append(all.Faults, verdict.Faults...), append(all.Warnings, verdict.Warnings...)
		all.Held, all.Prepared = append(all.Held, verdict.Held...), append(all.Prepared, verdict.Prepared...)
		all.Obstacles = append(all.Obstacles, verdict.Obstacles...)
		all.Migrations = append(all.Migrations, verdict.Migrations...)
	}
	return all, nil
}

func (f *Findings) add(t *trial) {
	fault := diagnose(t.identity, t.err)
	if fault.Code != CodeNamespaceMissing { // One finding stands for all the objects of that namespace.
		fault.Object = t.identity
	}
	if !slices.Contains(f.Faults, fault) {
		f.Faults = append(f.Faults, fault)
	}
	if isObstacle(t.identity, t.err) {
		f.Obstacles = append(f.Obstacles, t.identity)
	}
}

func reviewOf(extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision) Review {
	return Review{Extension: extension, Rollback: rev.Annotations[v1.RollbackAnnotation] == "true"}
}

// findWrites returns the objects that differ from what the extension has, and fills in the review.
func (e *Engine) findWrites(ctx context.Context, set, installed *objectSet, review *Review) (trials []*trial) {
	extension, occasion := review.Extension.Name, occasionOf(review.Extension, review.Revision, installed)
	review.Resources = map[schema.GroupKind]string{}
	for _, it := range set.items {
		api, err := e.find(ctx, extension, it)
		definesIt := func(crd *item) bool { return kube.DefinesGroup(crd.identity, it.id.Kind.Group) }
		if api != nil {
			review.Resources[it.id.Kind] = api.Resource.Resource
		}
		if errors.Is(err, inventory.ErrNotServed) && it.phase == revision.ResourcePhase {
			review.Objects = append(review.Objects, it.identity)
			continue
		}
		if errors.Is(err, inventory.ErrNotServed) &&
			(revision.IsOptional(it.id.Kind) || slices.ContainsFunc(set.items, definesIt)) {
			continue
		}
		existing := e.inventory.Get(it.id)
		if err == nil && it.id.Kind == kube.Namespace && existing == nil {
			existing, err = e.inventory.Fetch(ctx, api, it.id)
		}
		if it.id.Kind == kube.Namespace && existing != nil && existing.Owner != extension {
			continue
		}
		review.Objects = append(review.Objects, it.identity)
		if it.id.Kind == kube.Job && occasion.leaves(it, existing, !installed.has(it)) {
			continue
		}
		if existing == nil || existing.Owner != extension || existing.Digest != it.digest {
			request := write.Request{Extension: review.Extension, API: api, Existing: existing, DryRun: true}
			trials = append(trials, &trial{item: it, Request: request, err: err})
		}
	}
	eachOpen(trials, func(t *trial) (err error) {
		t.Manifest, err = e.load(ctx, extension, t.item)
		return err
	})
	for _, t := range filter(trials, func(t *trial) bool { return t.err == nil }) {
		w := Write{Manifest: t.Manifest, Repair: installed.has(t.item), Create: true}
		if t.Existing != nil && t.Existing.Owner == extension {
			w.Create, w.ResourceVersion = false, t.Existing.ResourceVersion
		}
		review.Writes = append(review.Writes, w)
	}
	for _, object := range e.leftovers(extension, set) {
		review.Removals = append(review.Removals, object.Identity())
		review.Resources[object.Kind] = object.API.Resource.Resource
	}
	review.Load = func(ctx context.Context, object v1.ObjectIdentity) (*unstructured.Unstructured, error) {
		return e.options.Manifest(ctx, set.byID[inventory.IDOf(object)].entry)
	}
	return trials
}

// try checks one object for a collision, and dry-runs it.
func (e *Engine) try(ctx context.Context, set *objectSet, t *trial) (err error) {
	if t.API.Namespaced != (t.id.Namespace != "") {
		return errors.New("metadata.namespace must be set for a namespaced kind, and only for one")
	}
	if t.Existing == nil && !e.onlyReads {
		_, err = e.writer.Write(ctx, t.Request)
		if !apierrors.IsConflict(err) {
			return set.excuse(t, err)
		}
	}
	if t.Existing == nil {
		t.Existing, err = e.inventory.Fetch(ctx, t.API, t.id)
		if t.Existing == nil {
			return err
		}
	}
	extension := t.Extension.Name
	next, err := e.decide(ctx, t.item, t.Existing, policy{extension: extension})
	switch {
	case err != nil || next.verb == await || next.verb == leave || next.verb == borrow:
		return err // What is being deleted will be created anew.
	case next.verb == share:
		return e.checkShared(ctx, extension, t, next.why)
	case next.verb == refuse && t.takeAlias():
		if t.Manifest, err = e.load(ctx, extension, t.item); err != nil {
			return err
		}
		t.Existing = nil
		return e.try(ctx, set, t)
	case next.verb == refuse:
		return collisionError(next.why)
	case changesShared(t.item, t.Existing):
		err = e.checkShared(ctx, extension, t, "")
	}
	if err != nil || e.onlyReads {
		return err
	}
	if err := e.keepValues(ctx, &t.Request); err != nil {
		return err
	}
	if t.Manifest.GetAnnotations()[v1.LeaveFieldsAnnotation] != "" {
		t.Manifest = t.Manifest.DeepCopy() // The Checkers are reading the first.
		if err := e.leaveFields(ctx, t.Existing, t.Manifest); err != nil {
			return err
		}
		t.Manifest.SetResourceVersion("") // A dry run loses nothing.
	}
	object, err := e.writer.Write(ctx, t.Request)
	t.replaced = object != nil && object.Deleting
	return set.excuse(t, err)
}

// excuse drops the error of a dry run that failed only for want of something that an earlier phase creates.
func (s *objectSet) excuse(t *trial, err error) error {
	ref := t.Manifest.Object
	missing := inventory.ID{
		Kind: schema.GroupKind{Group: t.id.Kind.Group, Kind: inventory.Text(ref, "roleRef", "kind")},
		Name: inventory.Text(ref, "roleRef", "name"),
	}
	if isMissingNamespace(err) {
		missing = inventory.ID{Kind: kube.Namespace, Name: t.id.Namespace}
	} else if missing.Kind.Kind == "Role" {
		missing.Namespace = t.id.Namespace
	}
	// Admission looks for a pod's account and its PriorityClass.
	if apierrors.IsNotFound(err) && s.byID[missing] != nil || apierrors.IsForbidden(err) && t.identity.Kind == "Pod" {
		return nil
	}
	return err
}
