package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/deps"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/terminal"
	"github.com/revisor-k8s/revisor/revision"
)

// The functions here sum up an extension and its revisions, for all commands alike.

// extensionState is an extension with its revisions, oldest first.
type extensionState struct {
	extension *v1.ClusterExtension
	revisions revision.History
}

func (s extensionState) newestIn(state v1.LifecycleState) *v1.ClusterExtensionRevision {
	return s.revisions.Last(func(r *v1.ClusterExtensionRevision) bool { return r.Spec.LifecycleState == state })
}

// revision finds a revision by its number or its name.
func (s extensionState) revision(given string) (*v1.ClusterExtensionRevision, error) {
	var numbers []string
	for _, r := range s.revisions {
		number := strconv.FormatInt(r.Spec.Revision, 10)
		if given == number || given == r.Name {
			return r, nil
		}
		numbers = append(numbers, number)
	}
	if len(numbers) == 0 {
		numbers = []string{"none"}
	}
	return nil, fmt.Errorf("%s has no revision %s; it has %s", s.extension.Name, given, strings.Join(numbers, ", "))
}

// versionOf returns the version that runs, or "". Status lacks it while a restored extension has no revision that ran.
func versionOf(ext *v1.ClusterExtension) string {
	return cmp.Or(deps.InstalledVersion(ext), cmp.Or(extension.InstalledOf(ext), &revision.Stamp{}).Version)
}

// isPaced reports whether a policy holds an upgrade, which then has no revision.
func (s extensionState) isPaced() bool {
	reason := condition.Of(s.extension.Status.Conditions, v1.TypeUpgradeAvailable).Reason
	return isPacing(reason) || reason == v1.ReasonVerificationFailed ||
		s.extension.Status.Change(v1.ChangeUpgrade).State == v1.ChangeFrozen
}

// isPacing reports whether a reason is a wait under a policy that an approval would end.
func isPacing(reason string) bool {
	return reason == v1.ReasonAwaitingAge || reason == v1.ReasonAwaitingWindow || reason == v1.ReasonAwaitingTurn
}

func causeOf(r *v1.ClusterExtensionRevision) string { return r.Annotations[v1.ChangeCauseAnnotation] }

func labelOf(r *v1.ClusterExtensionRevision) string {
	return fmt.Sprintf("revision %d (%s)", r.Spec.Revision, revision.Version(r))
}

func progressOf(extension *v1.ClusterExtension) metav1.Condition {
	return condition.Of(extension.Status.Conditions, v1.TypeProgressing)
}

// stateOf is the reason of Progressing, with whatever else holds the extension where it is.
func stateOf(extension *v1.ClusterExtension) string {
	reason := progressOf(extension).Reason
	states := []string{cmp.Or(reason, "Unknown")}
	switch stalled := meta.IsStatusConditionTrue(extension.Status.Conditions, v1.TypeStalled); {
	case stalled && reason == v1.ReasonSucceeded:
		states = []string{v1.TypeStalled} // The rollout is over, and the operator has broken since.
	case reason == v1.ReasonSucceeded && awaitsVerdict(extension):
		states = []string{v1.ReasonVerifying}
	case stalled && (reason == v1.ReasonRollingOut || hasFailedHook(extension)):
		states = append(states, v1.TypeStalled)
	}
	if extension.Spec.Rollout.Paused && reason != v1.ReasonPaused {
		states = append(states, v1.ReasonPaused)
	}
	if extension.Status.Hold(v1.GateFreeze) != nil && reason != v1.ReasonFrozen {
		states = append(states, v1.ReasonFrozen)
	}
	if extension.Spec.Rollout.PinnedRevision != 0 {
		states = append(states, "Pinned")
	}
	// An upgrade that awaits approval, or is blocked, is what the first state is about.
	offer := condition.Of(extension.Status.Conditions, v1.TypeUpgradeAvailable)
	if offer.Status == metav1.ConditionTrue && reason != v1.ReasonAwaitingApproval && offer.Reason != v1.ReasonBlocked {
		states = append(states, v1.TypeUpgradeAvailable)
	}
	return strings.Join(states, ",")
}

func sourceOf(extension *v1.ClusterExtension) string {
	source := extension.Spec.Source
	switch {
	case source.Image != nil:
		return source.Image.Ref
	case source.Chart != nil:
		return strings.TrimSpace(fmt.Sprintf("chart %s/%s %s", strings.TrimRight(source.Chart.Repository, "/"),
			source.Chart.Name, source.Chart.Version))
	case source.Catalog == nil:
		return string(source.SourceType)
	}
	text := strings.TrimSpace("package " + source.Catalog.PackageName + " " + source.Catalog.Version)
	if len(source.Catalog.Channels) > 0 {
		text += " in channel " + strings.Join(source.Catalog.Channels, ", ")
	}
	return text
}

// notesOn is the cause of an extension's trouble, or else what it waits for, or else what is worth knowing.
func (f dataFormat) notesOn(extension *v1.ClusterExtension) (notes []string) {
	status := extension.Status
	if len(status.Conditions) == 0 {
		return []string{"the controller has not answered yet"}
	}
	if ready := condition.Of(status.Conditions, v1.TypeReady); ready.Status == metav1.ConditionFalse {
		return []string{ready.Message}
	}
	if degraded := condition.Of(status.Conditions, v1.TypeDegraded); degraded.Status == metav1.ConditionTrue {
		return []string{degraded.Message}
	}
	if progressing := condition.Of(status.Conditions, v1.TypeProgressing); progressing.Reason != v1.ReasonSucceeded {
		notes = append(notes, progressing.Message)
	}
	if available := status.Available; available != nil && available.OtherChannel != "" {
		notes = append(notes, fmt.Sprintf("channel %s has %s", available.OtherChannel, available.OtherVersion))
	}
	if deprecated := condition.Of(status.Conditions, v1.TypeDeprecated); deprecated.Status == metav1.ConditionTrue {
		notes = append(notes, "deprecated: "+deprecated.Message)
	}
	// Most warnings last as long as their bundle, and would bury what is new.
	switch count := len(status.Warnings); {
	case count == 0, f == asWide:
		return append(notes, status.Warnings...)
	case count == 1:
		return append(notes, "1 warning")
	default:
		return append(notes, fmt.Sprintf("%d warnings", count))
	}
}

// statement is a message up to its first semicolon outside parentheses. What follows that is the cure.
var statement = regexp.MustCompile(`^(?:[^;(]|\([^)]*\)|\()*`)

// note makes one line of messages. Unless the format is wide, it has the first two, and only what they state.
func (f dataFormat) note(messages ...string) string {
	const shown, width = 2, 240
	var lines []string
	for i, message := range messages {
		line := strings.Join(strings.Fields(message), " ")
		if f != asWide && i == shown {
			lines = append(lines, fmt.Sprintf("and %d more", len(messages)-shown))
			break
		} else if f != asWide {
			line = statement.FindString(line)
		}
		if text := []rune(line); f != asWide && len(text) > width {
			line = terminal.Truncate(line, width/2) + string(text[len(text)-width/2:]) // The cause comes last.
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}
