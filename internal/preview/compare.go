package preview

import (
	"cmp"
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/deps"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/revision"
)

// Diff compares two revisions that exist. from is nil for a first install.
func Diff(
	ctx context.Context, env Env, live *v1.ClusterExtension, history revision.History, from, to *v1.ClusterExtensionRevision,
) (Result, error) {
	env.findIgnored = env.sources().IgnoredFinder(ctx, live, nil)
	result, err := env.compare(ctx, live.Name, from, to, asStored)
	if err != nil {
		return Result{}, err
	}
	if installed := revision.BaselineOf(live, history.Installed()); !revision.IsArchived(to) {
		result.Hooks = rollout.PlanHooks(revision.HookChange(live, to, installed), extension.ToRollOut(live, to))
	}
	if noted := extension.InstalledOf(live); noted != nil && from == nil && history.Running() == nil {
		result.warnOfFound(*noted, revision.ContentOf(to))
	}
	result.markGenerated(from, to, history)
	env.noteSignatures(live, history, to, &result)
	if revision.IsArchived(to) || revision.HasSucceeded(to) {
		result.warn(to.Status.CheckWarnings...)
		result.warn(check.PatchWarnings(from, to)...)
	} else {
		if upgrade := live.Status.Change(v1.ChangeUpgrade); upgrade.ID == to.Spec.Key.BundleDigest {
			result.Path = upgrade.Path
		}
		result.addHolds(HoldsOf(live)...)
		if revision.IsPending(to) {
			result.addRisks(live.Status.Risks) // The controller has seen all, and knows where the change began.
		}
		result.warn(deps.Warnings(deps.Losses(ctx, env.Cluster, live.Name, history.Running(), to))...)
		// The controller checks a revision only once it is approved, which is too late for whoever decides.
		env.addFindings(ctx, live, history, to, &result)
	}
	if faults := FailedChecks(to); faults != "" && len(result.Faults) == 0 {
		result.Faults = []string{faults}
	}
	return result, nil
}

// logins says in which form a comparison takes the logins of proxy URLs.
type logins int

const (
	asStored logins = iota
	// withStandIns is for a draft, which has only the stand-ins that the controller publishes.
	withStandIns
)

func (e Env) compare(ctx context.Context, name string, from, to *v1.ClusterExtensionRevision, form logins) (Result, error) {
	before, fromErr := extension.Load(ctx, e.Store(), from)
	after, err := extension.Load(ctx, e.Store(), to)
	err = cmp.Or(fromErr, err)
	if apierrors.IsForbidden(err) {
		return e.compareReadable(ctx, name, from, to, form)
	} else if err != nil {
		return Result{}, err
	}
	if form == withStandIns {
		UseStandIns(slices.Concat(before.Objects, after.Objects))
	}
	result := Result{Extension: name, From: sideOf(from), To: *sideOf(to)}
	writers := check.NewCensus(e.Cluster.Config).Writers(ctx)
	if result.Risks, err = extension.Risks(before, after, writers, e.ignoredOrWarn(&result)); err != nil {
		return Result{}, err
	}
	if !revision.IsArchived(to) {
		result.warn(e.unmetReferences(ctx, before, after)...)
	}
	result.Report, err = diff.Compare(before.Objects, after.Objects)
	result.Changed = len(result.Objects) > 0
	return result, err
}

// UseStandIns replaces the logins in the proxy variables of workloads, so that they can be compared with a draft's.
func UseStandIns(objects []*unstructured.Unstructured) {
	for _, object := range objects {
		for _, variable := range diff.Variables(object) {
			name, _ := variable["name"].(string)
			url, _ := variable["value"].(string)
			if strings.EqualFold(name, proxy.HTTPProxyVariable) || strings.EqualFold(name, proxy.HTTPSProxyVariable) {
				if standIn, hasLogin := fingerprint.StandIn(url); hasLogin {
					variable["value"] = standIn
				}
			}
		}
	}
}
