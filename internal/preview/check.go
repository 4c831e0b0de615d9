package preview

import (
	"context"
	"errors"
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/verify"
	"github.com/revisor-k8s/revisor/revision"
)

// Check runs the controller's checks of a revision, as far as the user may read what they need. installed may be nil.
func (e Env) Check(
	ctx context.Context, wanted *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision,
) (rollout.Findings, error) {
	return rollout.Preview(ctx, e.engineOptions(), wanted, rev, installed)
}

func (e Env) engineOptions() rollout.Options {
	options := check.EngineOptions(e.Cluster.Config, e.Cluster, e.Store(), nil)
	options.Proposals = e.proposals
	return options
}

func (e Env) addFindings(
	ctx context.Context, wanted *v1.ClusterExtension, history revision.History, rev *v1.ClusterExtensionRevision, result *Result,
) {
	findings, err := e.Check(ctx, wanted, rev, history.Installed())
	result.Note(diff.Replaced, findings.Replaced)
	result.Note(diff.Kept, findings.Kept)
	for _, held := range findings.Held {
		result.Hold(held.Name)
		result.Risks = slices.DeleteFunc(result.Risks, func(risk v1.Risk) bool {
			return risk.Kind == v1.RiskAPIRemoved && slices.Contains(strings.FieldsFunc(risk.Message, endsName), held.Name)
		})
	}
	result.Faults = append(result.Faults, findings.Messages()...)
	result.warn(findings.Warnings...)
	result.warn(condition.Lines(findings.Held)...)
	if err != nil {
		result.warn("the checks could not be run from here: " + err.Error())
	}
	// Any other error may be for want of the user's rights, and the controller tries again.
	if err := e.tryBaseline(ctx, verify.Change{Extension: wanted, History: history, Revision: rev}); errors.Is(err, verify.ErrInvalid) {
		result.Faults = append(result.Faults, err.Error())
	}
}

func endsName(r rune) bool { return r == ' ' || r == ';' }

// tryBaseline runs the spec's health checks on the custom resources, for a change that would wait for those.
func (e Env) tryBaseline(ctx context.Context, change verify.Change) error {
	config := change.Extension.Spec.Rollout.Verify
	if !change.NeedsBaseline() || len(config.Checks) == 0 || change.KeepsContent() || change.Unsettled().Baseline.Name != "" {
		return nil
	}
	clients, err := kube.NewClients(e.Cluster.Config, &kube.Writer{})
	if err != nil {
		return err
	}
	_, _, err = verify.NewScanner(clients).Note(ctx, change.Extension.Name, verify.CRDsOf(change.Revision),
		verify.RulesOf(config, 0), verify.Baseline{})
	return err
}

// checkAccount says what a new spec.serviceAccount lacks for the running revision.
// That blocks nothing, since the account alone makes no revision.
func (e Env) checkAccount(ctx context.Context, s subject, result *Result) {
	findings, err := e.Check(ctx, s.extension, s.history.Running(), s.history.Installed())
	if err != nil {
		result.warn("the account's permissions could not be checked from here: " + err.Error())
	}
	for _, fault := range findings.Faults {
		if fault.Code == check.CodePermissionsMissing {
			result.warn("repairs and the next change will fail, since " + fault.String())
		}
	}
}

// FailedChecks returns the controller's reasons for blocking a revision, or "".
func FailedChecks(r *v1.ClusterExtensionRevision) string {
	if validated := condition.Of(r.Status.Conditions, v1.TypeValidated); validated.Reason == v1.ReasonChecksFailed {
		return validated.Message
	}
	return ""
}
