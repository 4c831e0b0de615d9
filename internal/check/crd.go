package check

import (
	"cmp"
	"context"
	"fmt"

	"github.com/blang/semver/v4"
	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/storage"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	concurrentCRDs   = 4
	enforcementField = "spec.install.preflight.crdUpgradeSafety.enforcement"
)

// The codes of findings about a CRD.
const (
	CodeInvalidManifest      v1.FindingCode = "InvalidManifest"
	CodeScopeChanged         v1.FindingCode = "CRDScopeChanged"
	CodeStoredVersionRemoved v1.FindingCode = "StoredVersionRemoved"
	CodeUnsafeChange         v1.FindingCode = "UnsafeCRDChange"
	CodeObjectsHarmed        v1.FindingCode = "StoredObjectsHarmed"
	CodeObjectsUnchecked     v1.FindingCode = "StoredObjectsUnchecked"
	CodeConversionFailed     v1.FindingCode = "ConversionFailed"
	CodeMigrationFailed      v1.FindingCode = "StorageMigrationFailed"
	CodeRollbackUnsafe       v1.FindingCode = "RollbackUnsafe"
)

var crdKind = schema.GroupKind{Group: apiextensionsv1.GroupName, Kind: "CustomResourceDefinition"}

// crdOutcome is the judgement of one CRD. The zero value lets it be replaced.
type crdOutcome struct {
	// fault has no Object yet.
	fault   *v1.Finding
	warning string
	// held says why the live CRD stays.
	held string
	// restore, if set, takes the storage version back, which must come before the write.
	restore func(context.Context, *v1.ClusterExtension) error
	// migration, if set, must come before the revision's first write.
	migration *storage.Migration
	// clearing, if set, is for the managedFields of the versions that the write removes.
	clearing *storage.Migration
	// needs is what a service account must be allowed for that migration.
	needs []rbacv1.PolicyRule
}

func refusal(code v1.FindingCode, cause, cure string) crdOutcome {
	return crdOutcome{fault: &v1.Finding{Code: code, Cause: cause, Cure: cure}}
}

// checkCRDs also returns what a service account needs for the CRDs, beyond the right to write them.
func (ch Checker) checkCRDs(
	ctx context.Context, review rollout.Review,
) (verdict rollout.Verdict, needs []rbacv1.PolicyRule, err error) {
	outcomes := make([]crdOutcome, len(review.Writes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentCRDs)
	for i, write := range review.Writes {
		if write.Manifest.GroupVersionKind().GroupKind() == crdKind {
			group.Go(func() (err error) {
				outcomes[i], err = ch.checkCRD(ctx, review, write)
				if ch.deniesReader(err) {
					outcomes[i].warning = "its stored objects were not checked, since you may not read them"
				} else if err != nil {
					return fmt.Errorf("%s: %w", revision.IdentityOf(write.Manifest), err)
				}
				return nil
			})
		}
	}
	if err := group.Wait(); err != nil {
		return verdict, nil, err
	}
	for i, outcome := range outcomes {
		id := revision.IdentityOf(review.Writes[i].Manifest)
		prefix := id.String() + ": "
		switch {
		case outcome.fault != nil:
			outcome.fault.Object = id
			verdict.Faults = append(verdict.Faults, *outcome.fault)
			if outcome.fault.Code == CodeRollbackUnsafe { // Its cure takes the storage version back by hand.
				verdict.Obstacles = append(verdict.Obstacles, id)
			}
		case outcome.held != "":
			verdict.Held = append(verdict.Held, v1.ObjectStatus{ObjectIdentity: id, Message: outcome.held})
		case outcome.warning != "":
			verdict.Warnings = append(verdict.Warnings, prefix+outcome.warning)
		}
		if outcome.restore != nil {
			needs = append(needs, storedVersionsNeed(id.Name))
		}
		if outcome.migration != nil {
			migration := rollout.Migration{CRD: id, Run: ch.runner(*outcome.migration)}
			verdict.Migrations = append(verdict.Migrations, migration)
			verdict.Warnings = append(verdict.Warnings, prefix+announce(*outcome.migration))
			needs = append(needs, outcome.needs...)
		}
		// A dry run of our own refused CRD would only repeat the fault in the API server's words.
		if outcome.restore != nil || outcome.fault != nil && !review.Writes[i].Create {
			verdict.Prepared = append(verdict.Prepared, id)
		}
	}
	return verdict, needs, nil
}

// deniesReader reports whether a preview, which has no writer, has met the end of its user's rights.
func (ch Checker) deniesReader(err error) bool { return ch.writer == nil && apierrors.IsForbidden(err) }

func (ch Checker) checkCRD(ctx context.Context, review rollout.Review, write rollout.Write) (crdOutcome, error) {
	live, cached := &crd{}, &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: write.ResourceVersion}}
	err := ch.client.Get(ctx, client.ObjectKey{Name: write.Manifest.GetName()}, live, cached)
	if err != nil || !guard.MayHaveObjects(live) {
		return crdOutcome{}, client.IgnoreNotFound(err) // It has no objects.
	}
	next, err := AsCRD(write.Manifest)
	if err != nil {
		return refusal(CodeInvalidManifest, err.Error(), ""), nil //nolint:nilerr // No retry cures a malformed manifest.
	}
	goesBack := review.Rollback || write.Repair
	if review.Revision == nil || review.Installed != nil {
		return ch.judgeCRD(ctx, review.Extension, live, next, goesBack)
	}
	// An uninstall may have kept the CRD. To install an older version again is then a rollback.
	name, version := review.Extension.Name, revision.Version(review.Revision)
	goesBack = goesBack || live.Labels[v1.OwnerNameLabel] == name && isFromLaterVersion(live, version)
	outcome, err := ch.judgeCRD(ctx, review.Extension, live, next, goesBack)
	if outcome.fault != nil && outcome.fault.Code != CodeUnsafeChange {
		outcome.fault.Cure = cureAtInstall(live, name, version, outcome.fault.Cure)
	}
	return outcome, err
}

func (ch Checker) judgeCRD(
	ctx context.Context, extension *v1.ClusterExtension, live, next *crd, goesBack bool,
) (crdOutcome, error) {
	enforcement := cmp.Or(extension.Spec.Install.Preflight.CRDUpgradeSafety.Enforcement, v1.EnforcementInUse)
	// A rollback has its own way to drop a stored version.
	mustReplace := live.Spec.Scope != next.Spec.Scope || !goesBack && len(droppedVersions(live, next)) > 0
	switch {
	case !goesBack && isMigratable(live, next) && allowsMigration(extension):
		return ch.judgeMigration(ctx, extension, live, next, enforcement)
	case mustReplace && enforcement != v1.EnforcementStrict && ch.isEmpty(ctx, live):
		return crdOutcome{}, nil // The engine replaces it.
	case goesBack:
		return ch.judgeRollback(ctx, live, next, enforcement)
	}
	outcome, err := ch.judgeUpgrade(ctx, live, next, enforcement)
	outcome.clearing = clearingFor(extension, live, next)
	return outcome, err
}

// isEmpty is false in doubt.
func (ch Checker) isEmpty(ctx context.Context, live *crd) bool {
	kind := kindAt(live, servedVersion(live, storageVersion(live)))
	objects, err := kube.ListMetadata(ctx, ch.client, kind, client.Limit(1))
	return err == nil && len(objects) == 0
}

func (ch Checker) judgeUpgrade(
	ctx context.Context, live, next *crd, enforcement v1.CRDUpgradeSafetyEnforcement,
) (crdOutcome, error) {
	if fatal := summaryOf(fatalRisks(live, next)); fatal.count > 0 {
		if live.Spec.Scope != next.Spec.Scope {
			return refusal(CodeScopeChanged, fatal.String(), "back up its objects and delete the CRD to go on"), nil
		}
		return refusal(CodeStoredVersionRemoved, fatal.String(), cureForStoredVersions(live, next)), nil
	}
	if enforcement == v1.EnforcementNone {
		return crdOutcome{}, nil
	}
	var risks summary
	if enforcement == v1.EnforcementStrict || !ch.atWrite { // A write has no use for a warning.
		risks = summaryOf(Risks(live, next))
	}
	if enforcement == v1.EnforcementStrict && risks.count > 0 {
		cure := "set " + enforcementField + ": InUse to block only what harms a stored object"
		return refusal(CodeUnsafeChange, risks.counted("unsafe change"), cure), nil
	}
	const unchecked = "set " + enforcementField + ": None"
	switch harm, err := ch.harmToStored(ctx, live, next, beyondDefaults); {
	case kube.ConversionFailed(err):
		return refusal(CodeConversionFailed, err.Error(), "to go on unchecked, "+unchecked), nil
	case isLasting(err):
		return refusal(CodeObjectsUnchecked, err.Error(), "to go on unchecked, "+unchecked), nil
	case err != nil:
		return crdOutcome{}, err
	case harm.count > 0:
		return refusal(CodeObjectsHarmed, harm.String(), harm.cure()+", or "+unchecked), nil
	case harm.staleStatus.count > 0:
		const stale = "a stored status is invalid until the operator rewrites it: "
		return crdOutcome{warning: stale + harm.staleStatus.String()}, nil
	case risks.count > 0:
		risks.first = risks.first[:1] // Nobody has to act on these, and diff lists them all.
		return crdOutcome{warning: "no stored object is harmed by " + risks.counted("risky change")}, nil
	}
	return crdOutcome{}, nil
}

// AsCRD reads a manifest as a CustomResourceDefinition that has a storage version.
func AsCRD(manifest *unstructured.Unstructured) (*apiextensionsv1.CustomResourceDefinition, error) {
	typed, err := revision.AsCRD(manifest)
	if err != nil {
		return nil, err
	}
	if storageVersion(typed) == "" {
		return nil, fmt.Errorf("the manifest has no storage version; it must be an %s CRD",
			apiextensionsv1.SchemeGroupVersion)
	}
	return typed, nil
}

// isFromLaterVersion reports whether a CRD that was there before an install has been written for a later version.
// A union is one, whatever it is stamped with.
func isFromLaterVersion(live *crd, version string) bool {
	if digestOf(live) == unionDigest {
		return true
	}
	written, writtenErr := semver.ParseTolerant(writtenFor(live))
	wanted, err := semver.ParseTolerant(version)
	return cmp.Or(writtenErr, err) == nil && written.GT(wanted)
}

// writtenFor returns the version of the bundle that a CRD came from, or "".
func writtenFor(live *crd) string {
	if stamp := revision.ParseStamp(live.Annotations[v1.WrittenForAnnotation]); stamp != nil {
		return stamp.Version
	}
	return ""
}

// cureAtInstall is for an install that a CRD which is already there blocks. An upgrade's cure needs an operator that
// runs, and so does each finalizer of the CRD's objects.
func cureAtInstall(live *crd, extension, version, cure string) string {
	former := live.Labels[v1.OwnerNameLabel]
	if former != "" && former != extension && isFromLaterVersion(live, version) {
		return fmt.Sprintf("if the extension %q left this CRD, install under that name, which keeps it", former)
	}
	return fmt.Sprintf("first install %s, and upgrade from there; for that upgrade: %s",
		cmp.Or(writtenFor(live), "the version that this CRD came from"), cure)
}
