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
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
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
	// Obstacles are objects that the user has been told to delete. Enforce must not bring them back.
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
	kind     *kind
	existing *live
	manifest *unstructured.Unstructured
	err      error
	replaced bool
}

// Check tests a whole revision before its first write: the Checkers, collisions, and a dry run of each
// object that will change. It changes nothing. Its error means that there is no verdict yet.
func (e *Engine) Check(ctx context.Context, extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision) (Findings, error) {
	return e.CheckUpgrade(ctx, extension, rev, nil)
}

// CheckUpgrade is Check for a revision that is to replace the installed one, which may be nil.
func (e *Engine) CheckUpgrade(ctx context.Context, extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision) (Findings, error) {
	if err := e.kinds.begin(ctx); err != nil {
		return Findings{}, err
	}
	p := newPlan(rev) // Its own, since Enforce may be at work on the shared ones.
	if len(p.faults) > 0 {
		return Findings{Faults: p.faults}, nil
	}
	review := reviewOf(extension, rev)
	review.Revision, review.Installed = rev, installed
	review.Load = func(ctx context.Context, object v1.ObjectIdentity) (*unstructured.Unstructured, error) {
		return e.options.Manifest(ctx, p.items[idOf(object)].entry)
	}
	trials := e.findWrites(ctx, p, newPlan(installed), &review)
	for _, object := range e.leftovers(extension.Name, p) {
		review.Removals = append(review.Removals, object.identity())
	}

	// The dry runs keep the API server busy while the Checkers think. Those that a Checker rules out are then ignored.
	var verdict Verdict
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		verdict, err = e.consultCheckers(groupCtx, review)
		return err
	})
	concurrently(len(trials), func(i int) {
		if t := trials[i]; t.err == nil {
			t.err = e.try(groupCtx, extension, p, t)
		}
	})
	if err := group.Wait(); err != nil {
		return Findings{}, err
	}
	findings := Findings{
		Faults: verdict.Faults, Warnings: verdict.Warnings, Held: verdict.Held, Migrations: verdict.Migrations,
	}
	trials = slices.DeleteFunc(trials, func(t *trial) bool { return isHeld(verdict.Held, t.id) || contains(verdict.Prepared, t.id) })
	trials = slices.DeleteFunc(trials, func(t *trial) bool { return t.awaitsOnly(verdict.Migrations) })

	findings.Warnings = append(findings.Warnings, e.serviceGaps(ctx, p, trials)...)

	checkerRefused := len(findings.Faults) > 0
	for _, t := range trials {
		if t.replaced && t.err == nil {
			findings.Replaced = append(findings.Replaced, t.identity)
		}
		switch {
		case e.isOwnDeadWebhook(extension.Name, t.err): // The rollout exempts itself.
		case t.err == nil, (checkerRefused || e.onlyReads) && apierrors.IsForbidden(t.err): // A Checker has listed the missing permissions.
		case kube.IsTransient(t.err) || ctx.Err() != nil:
			return Findings{}, fmt.Errorf("%s: %w", t.identity, t.err)
		default:
			findings.add(t)
		}
	}
	return findings, nil
}

func (e *Engine) consultCheckers(ctx context.Context, review Review) (Verdict, error) {
	var all Verdict
	for _, checker := range e.options.Checkers {
		verdict, err := checker.Check(ctx, review)
		if err != nil {
			return Verdict{}, err
		}
		all.Faults, all.Warnings = append(all.Faults, verdict.Faults...), append(all.Warnings, verdict.Warnings...)
		all.Held, all.Prepared = append(all.Held, verdict.Held...), append(all.Prepared, verdict.Prepared...)
		all.Migrations = append(all.Migrations, verdict.Migrations...)
	}
	return all, nil
}

// awaitsOnly reports whether a CRD's dry run has found nothing but the stored versions that its migration will trim.
func (t *trial) awaitsOnly(migrations []Migration) bool {
	migrates := slices.ContainsFunc(migrations, func(m Migration) bool { return idOf(m.CRD) == t.id })
	return migrates && (t.err == nil || mustReplace(t.err))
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
func (e *Engine) findWrites(ctx context.Context, p, installed *plan, review *Review) []*trial {
	extension := review.Extension.Name
	var trials []*trial
	for _, it := range p.inOrder() {
		k, err := e.kinds.find(ctx, extension, it.identity.GroupVersionKind())
		if errors.Is(err, errNotServed) && (revision.IsOptional(it.id.kind) || p.definesGroup(it.id.kind.Group)) {
			continue
		}
		e.keepAlias(extension, it)
		existing := e.inventory.get(it.id)
		if err == nil && it.id.kind == namespaceKind && existing == nil {
			existing, err = e.lookUp(ctx, k, it.id)
		}
		if it.id.kind == namespaceKind && existing != nil && existing.owner != extension {
			continue
		}
		review.Objects = append(review.Objects, it.identity)
		if existing == nil || existing.owner != extension || existing.digest != it.digest {
			trials = append(trials, &trial{item: it, kind: k, existing: existing, err: err})
		}
	}
	concurrently(len(trials), func(i int) {
		if t := trials[i]; t.err == nil {
			t.manifest, t.err = e.load(ctx, extension, t.item)
		}
	})
	for _, t := range trials {
		if t.err == nil {
			write := Write{Manifest: t.manifest, Repair: installed.has(t.item), Create: t.existing == nil || t.existing.owner != extension}
			if !write.Create {
				write.ResourceVersion = t.existing.resourceVersion
			}
			review.Writes = append(review.Writes, write)
		}
	}
	return trials
}

// try checks one object for a collision, and dry-runs it.
func (e *Engine) try(ctx context.Context, extension *v1.ClusterExtension, p *plan, t *trial) error {
	if t.kind.namespaced != (t.id.namespace != "") {
		return errors.New("metadata.namespace must be set for a namespaced kind, and only for one")
	}
	var err error
	if t.existing == nil {
		if !e.onlyReads {
			if _, err = e.apply(ctx, extension, t.kind, t.manifest, nil, true); !apierrors.IsConflict(err) {
				return p.excuse(t, err)
			}
		}
		if t.existing, err = e.lookUp(ctx, t.kind, t.id); t.existing == nil {
			return err
		}
	}
	next, err := e.decide(ctx, t.item, t.existing, policy{extension: extension.Name})
	switch {
	case err != nil || next.verb == await || next.verb == leave || next.verb == borrow: // What is being deleted will be created anew.
		return err
	case next.verb == share:
		_, err = e.share(ctx, extension, t.item, t.existing, next.why, true)
		return err
	case next.verb == refuse && t.takeAlias():
		if t.manifest, err = e.load(ctx, extension.Name, t.item); err != nil {
			return err
		}
		t.existing = nil
		return e.try(ctx, extension, p, t)
	case next.verb == refuse:
		return collisionError(next.why)
	}
	if err := e.spareSharers(ctx, t.item, t.existing, t.manifest); err != nil || e.onlyReads {
		return err
	}
	manifest := t.manifest
	if guard.HoldsValues(t.id.kind) {
		manifest = manifest.DeepCopy() // The Checkers are reading it.
		if err := e.keepValues(ctx, t.existing, manifest); err != nil {
			return err
		}
	}
	if _, err = e.apply(ctx, extension, t.kind, manifest, t.existing, true); mustReplace(err) {
		_, err = e.replace(ctx, extension, t.manifest, t.existing, err, true)
		t.replaced = true
	}
	return p.excuse(t, err)
}

// excuse drops the error of a dry run that failed only for want of something that an earlier phase creates.
func (p *plan) excuse(t *trial, err error) error {
	if isMissingNamespace(err) {
		if p.items[objectID{kind: namespaceKind, name: t.id.namespace}] != nil {
			return nil
		}
		return err
	}
	role := objectID{
		kind: schema.GroupKind{Group: t.id.kind.Group, Kind: text(t.manifest.Object, "roleRef", "kind")},
		name: text(t.manifest.Object, "roleRef", "name"),
	}
	if role.kind.Kind == "Role" {
		role.namespace = t.id.namespace
	}
	if apierrors.IsNotFound(err) && p.items[role] != nil {
		return nil
	}
	return err
}

// definesGroup reports whether the plan has a CRD in an API group.
func (p *plan) definesGroup(group string) bool {
	return slices.ContainsFunc(p.inOrder(), func(it *item) bool { return kube.DefinesGroup(it.identity, group) })
}
