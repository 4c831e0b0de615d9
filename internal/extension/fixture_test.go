package extension

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// content reads "bundle/config". A bundle N has the version N.0.0.
func content(text string) revision.Content { return revision.ParseContent(text) }

// factsOf asks for content. Each revision is its content and its states, as in "1/a good old-proxy", and they count from 1.
// The spec's source is the one that led to each revision, unless that has been "edited" since.
func factsOf(rollout v1.RolloutConfig, asked string, revisions ...string) Facts {
	facts := Facts{ConfigHash: content(asked).ConfigHash, Next: offerOf(content(asked).BundleDigest)}
	facts.Extension = &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Name: "widgets"}}
	facts.Extension.Spec.Rollout, facts.Extension.Spec.Source.Catalog = rollout, &v1.CatalogFilter{PackageName: "widgets"}
	facts.Source, facts.Now, facts.ProxyDigest = sourceDigest(facts.Extension), time.Now(), "new"
	for i, text := range revisions {
		words := strings.Fields(text)
		has := content(words[0])
		rev := &v1.ClusterExtensionRevision{Spec: v1.ClusterExtensionRevisionSpec{
			Revision: int64(i + 1), LifecycleState: v1.LifecycleStateActive, Key: v1.RevisionKey{BundleDigest: has.BundleDigest, ConfigHash: has.ConfigHash},
			Source: v1.RevisionSource{Image: "widgets@" + has.BundleDigest},
		}}
		rev.Labels, rev.Annotations = v1.OwnerLabels("widgets"), map[string]string{v1.BundleVersionAnnotation: has.BundleDigest + ".0.0"}
		set := func(conditions ...metav1.Condition) {
			rev.Status.Conditions = condition.With(rev.Status.Conditions, 0, conditions...)
		}
		intent := revision.Intent{Source: sourceDigest(facts.Extension)}
		passed := condition.True(v1.TypeValidated, v1.ReasonChecksPassed, "")
		for _, state := range words[1:] {
			switch state, value, _ := strings.Cut(state, "="); state {
			case "from":
				intent.Origin = value
			case "to":
				intent.Destination = value + ".0.0"
			case "left":
				rev.Annotations[v1.RolledBackFromAnnotation] = value
			case "pending":
				rev.Spec.LifecycleState = v1.LifecycleStatePending
			case "archived":
				rev.Spec.LifecycleState = v1.LifecycleStateArchived
			case "starting":
				set(passed, Starting(rev))
			case "good":
				set(passed, condition.True(v1.TypeSucceeded, v1.ReasonSucceeded, ""), condition.True(v1.TypeProgressing, v1.ReasonSucceeded, "rolled out"),
					condition.True(v1.TypeAvailable, v1.ReasonProbesSucceeded, ""))
				facts.Installed = &Installed{Stamp: revision.StampOf(rev), Recorded: true}
			case "crashing":
				set(condition.False(v1.TypeAvailable, v1.ReasonProbeFailure, "CrashLoopBackOff"), condition.True(v1.TypeDegraded, v1.ReasonProbeFailure, "CrashLoopBackOff"))
			case "failing":
				set(condition.False(v1.TypeValidated, v1.ReasonChecksFailed, ""), condition.True(v1.TypeProgressing, v1.ReasonRetrying, "a collision"))
			case "blocked":
				set(condition.True(v1.TypeStalled, v1.ReasonChecksFailed, "a collision"))
			case "stuck":
				set(passed, condition.True(v1.TypeProgressing, v1.ReasonRetrying, "a quota"))
				rev.Status.Phases = []v1.PhaseStatus{{Name: "configuration", State: v1.PhaseProgressing}, {Name: revision.WorkloadPhase, State: v1.PhaseWaiting}}
			case "late":
				set(passed, condition.False(v1.TypeProgressing, v1.ReasonProgressDeadlineExceeded, "too late"),
					condition.True(v1.TypeStalled, v1.ReasonProgressDeadlineExceeded, "too late"))
			case "stalled":
				set(passed, Starting(rev), condition.True(v1.TypeStalled, v1.ReasonProbeFailure, "ImagePullBackOff"))
			case "since-long":
				for i, c := range rev.Status.Conditions {
					if c.Type == v1.TypeSucceeded {
						rev.Status.Conditions[i].LastTransitionTime.Time = c.LastTransitionTime.Add(-time.Hour)
					}
				}
			case "edited":
				intent.Source = "another"
			case "approved":
				intent.NeedsApproval = true
			case "asked":
				intent.Asked = true
			case "tries-proxy":
				intent.Tries = append(intent.Tries, v1.ChangeProxy)
			case "tries-upgrade":
				intent.Tries = append(intent.Tries, v1.ChangeUpgrade)
			case "risky":
				rev.Status.CheckWarnings = []string{"no stored object is harmed"}
			case "old-proxy":
				facts.OtherProxy = append(facts.OtherProxy, rev)
			}
		}
		rev.Annotations[v1.IntentAnnotation] = intent.String()
		facts.History = append(facts.History, rev)
	}
	facts.Failures = facts.currentFailures()
	return facts
}

func offerOf(digest string) Offer {
	offer := Offer{Bundle: revision.Bundle{Reference: "example.com/widgets:latest", Package: "widgets"}}
	if digest != "" {
		offer.Image, offer.Version, offer.Path = "widgets@"+digest, digest+".0.0", []string{digest + ".0.0"}
	}
	return offer
}

func (f Facts) with(change func(*Facts)) Facts {
	change(&f)
	return f
}

var (
	automatic, manual, paused = v1.RolloutConfig{}, v1.RolloutConfig{Approval: v1.ApprovalManual}, v1.RolloutConfig{Paused: true}
	ifRisky                   = v1.RolloutConfig{Approval: v1.ApprovalIfRisky}
	rollsBack                 = v1.RolloutConfig{OnFailure: v1.FailurePolicyRollback}
)

func lacking(f *Facts)   { f.Next.Missing = []string{"package stores >=2.0.0"} }
func frozen(f *Facts)    { f.ProxyDoubt = "the proxy is in doubt" }
func underHelm(f *Facts) { f.UnderHelm = true }
func toThree(f *Facts)   { f.Next.Path = append(f.Next.Path, "3.0.0") }
func hasFailed(f *Facts) {
	f.Failures = []Failure{{Digest: "2", Version: "2.0.0", Cause: "ImagePullBackOff"}}
}
func retried(f *Facts) { f.Failures[0].Retried = true }

func succeededByThree(f *Facts) {
	f.Successor = offerOf("3")
	f.Successor.Skipped = []string{"2.0.0"}
}

// foundRunning has 1/a run with no revision.
func foundRunning(f *Facts) {
	f.Installed = &Installed{Stamp: revision.Stamp{Bundle: offerOf("1").Bundle, ConfigHash: "a"}, Inputs: &applier.Config{}}
}
