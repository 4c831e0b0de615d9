package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/revision"
)

// historyEntry is an item of history -o json: a revision, and one more field.
type historyEntry struct {
	*v1.ClusterExtensionRevision `json:",inline"`

	Rollout rolloutReport `json:"rollout"`
}

type rolloutReport struct {
	Extension string `json:"extension"`
	Version   string `json:"version"`
	// Time is when the rollout came to its outcome, or else when it began, or else when the revision was made.
	Time    metav1.Time `json:"time"`
	Outcome string      `json:"outcome"`
	// Failure is why the outcome is Failed.
	Failure    string   `json:"failure,omitempty"`
	Cause      string   `json:"cause"`
	ConfigKeys []string `json:"configKeys,omitempty"`
}

func newHistoryCommand() *cobra.Command {
	var since, selector string
	var noHeaders bool
	cmd := &cobra.Command{
		Use:   "history [EXTENSION]",
		Short: "List the rollouts of one extension or of all, with their causes, outcomes and approvals",
		Example: `  # What changed last night
  revisor history --since 12h

  # With each revision's key
  revisor history argocd -o wide`,
	}
	cmd.Flags().StringVar(&since, "since", "",
		"only what happened since a `TIME`: 90m, 12h, 7d, 2026-03-01 or 2026-03-01T22:00:00Z")
	cmd.Flags().BoolVar(&noHeaders, "no-headers", false, "leave out the headings")
	addSelectorFlag(cmd, &selector)
	format, flags := addDataFormat(cmd, asWide), addClusterFlags(cmd)
	cmd.Args, cmd.ValidArgsFunction = arguments(0, 1, ""), flags.completeExtension
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		start, err := parseSince(since, time.Now())
		if err != nil {
			return err
		}
		states, err := flags.selected(cmd, args, selector)
		if err != nil {
			return err
		}
		for _, state := range states {
			printWarnings(cmd, state.unseen())
		}
		entries := timeline(states, start)
		switch {
		case format.structured():
			return format.print(cmd.OutOrStdout(), listOf(entries))
		case len(entries) > 0:
		case len(args) > 0 && len(states[0].revisions) == 0 && states[0].unseen() == nil:
			cmd.PrintErrf("%s has no revision yet; \"revisor status %[1]s\" says why.\n", args[0])
			return nil
		default:
			cmd.PrintErrln("No rollouts found.")
			return nil
		}
		rows := historyRows(entries, *format, len(args) == 0)
		if noHeaders {
			rows = rows[1:]
		}
		return printTable(cmd.OutOrStdout(), rows)
	}
	return cmd
}

// selected reads the extension that args names, or else all that have some labels.
func (f *clusterFlags) selected(cmd *cobra.Command, args []string, selector string) ([]extensionState, error) {
	wanted, err := labels.Parse(selector)
	switch {
	case err != nil:
		return nil, fmt.Errorf("--selector: %w", err)
	case len(args) > 0 && selector != "":
		return nil, errors.New("give an extension or --selector, not both")
	case len(args) > 0:
		c, state, err := f.open(cmd, args[0])
		if err == nil {
			c.warnIfStopped(cmd)
		}
		return []extensionState{state}, err
	}
	c, err := f.connect(cmd)
	if err != nil {
		return nil, err
	}
	c.warnIfStopped(cmd)
	extensions, histories, err := c.Fleet(cmd.Context())
	var states []extensionState
	for i, extension := range extensions {
		if wanted.Matches(labels.Set(extension.Labels)) {
			states = append(states, extensionState{&extensions[i], histories[extension.Name]})
		}
	}
	return states, err
}

// unseen says if the user's roles leave out a revision that is in use.
func (s extensionState) unseen() []string {
	if len(s.revisions) > 0 || len(s.extension.Status.ActiveRevisions) == 0 || s.extension.DeletionTimestamp != nil {
		return nil
	}
	return []string{fmt.Sprintf("no revision of %s can be read; that takes the ClusterRole %s, or revisor-viewer, and the revisions applier",
		s.extension.Name, v1.ExtensionRole(s.extension.Name))}
}

// parseSince reads a date in the local zone. No text is the zero time.
func parseSince(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, err := model.ParseDuration(text); err == nil {
		return now.Add(-time.Duration(age)), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if start, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return start, nil
		}
	}
	return time.Time{}, fmt.Errorf("--since: %q is neither an age, such as 90m, 12h or 7d, nor a time, such as 2026-03-01 or 2026-03-01T22:00:00Z", text)
}

// timeline puts the oldest first. One extension's revisions go by number.
func timeline(states []extensionState, since time.Time) (entries []historyEntry) {
	for _, state := range states {
		for _, r := range state.revisions {
			r.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.ClusterExtensionRevisionKind))
			r.ManagedFields = nil
			rollout := rolloutOf(r)
			if failed := state.revisions.FailureOf(r); failed != nil && failed != r {
				rollout.Outcome, rollout.Failure = v1.ReasonFailed, rolloutOf(failed).Failure
			} else if state.revisions.LacksVerdict(r) {
				rollout.Outcome = v1.ReasonNotVerified
			}
			if !rollout.Time.Time.Before(since) {
				entries = append(entries, historyEntry{r, rollout})
			}
		}
	}
	if len(states) > 1 {
		slices.SortStableFunc(entries, func(a, b historyEntry) int { return a.Rollout.Time.Compare(b.Rollout.Time.Time) })
	}
	return entries
}

func rolloutOf(r *v1.ClusterExtensionRevision) rolloutReport {
	report := rolloutReport{
		Extension: r.Labels[v1.OwnerNameLabel], Version: revision.Version(r), Time: r.CreationTimestamp,
		Outcome: resultOf(r), Cause: causeOf(r),
	}
	if keys := r.Annotations[v1.ConfigKeysAnnotation]; keys != "" {
		report.ConfigKeys = strings.Split(keys, ", ")
	}
	decisive := condition.Of(r.Status.Conditions, v1.TypeValidated)
	switch report.Outcome {
	case v1.ReasonSucceeded, v1.ReasonVerifying, v1.TypeStalled: // What broke later does not move the time of a rollout.
		decisive = condition.Of(r.Status.Conditions, v1.TypeSucceeded)
	case v1.ReasonFailed:
		decisive = condition.Of(r.Status.Conditions, v1.TypeStalled)
		report.Failure = decisive.Message
	case v1.ReasonChecksFailed:
		report.Outcome, report.Failure = v1.ReasonFailed, decisive.Message
	}
	if decisive.LastTransitionTime.After(report.Time.Time) { // A proxy change inherits an earlier failure.
		report.Time = decisive.LastTransitionTime
	}
	return report
}

func historyRows(entries []historyEntry, format dataFormat, fleet bool) [][]string {
	var rows [][]string
	add := func(when, extension string, cells []string, key ...string) {
		if fleet {
			cells = append([]string{when, extension}, cells...)
		}
		if format == asWide {
			cells = append(cells, key...)
		}
		rows = append(rows, cells)
	}
	add("TIME", "EXTENSION", []string{"REVISION", "VERSION", "STATE", "RESULT", "AGE", "CAUSE"}, "BUNDLE",
		"PROXY", "CONFIG")
	for i, entry := range entries {
		spec, rollout, cause := entry.Spec, entry.Rollout, entry.Rollout.Cause
		if rollout.Failure != "" {
			cause += "; failed: " + format.note(rollout.Failure)
		}
		cause += approvalsIn(entry, entries[:i], format)
		add(rollout.Time.Local().Format(time.RFC3339), rollout.Extension,
			[]string{
				strconv.FormatInt(spec.Revision, 10), rollout.Version, string(spec.LifecycleState), rollout.Outcome,
				ageOf(rollout.Time), cause,
			},
			spec.Key.BundleDigest, spec.Key.ProxyHash, spec.Key.ConfigHash)
	}
	return rows
}

// resultOf says in a word how far a revision came.
func resultOf(r *v1.ClusterExtensionRevision) string {
	switch {
	case revision.FailedVerification(r):
		return v1.ReasonFailed
	case revision.IsWatched(r) && revision.VerificationOf(r).Awaited && !revision.IsArchived(r):
		return v1.ReasonVerifying
	case revision.HasSucceeded(r) && revision.IsStalled(r) && !revision.IsArchived(r):
		return v1.TypeStalled
	case revision.HasSucceeded(r):
		return v1.ReasonSucceeded
	case preview.FailedChecks(r) != "":
		return v1.ReasonChecksFailed
	case revision.IsStalled(r):
		return v1.ReasonFailed
	case revision.AwaitsApproval(r):
		return v1.ReasonAwaitingApproval
	case revision.IsPending(r):
		return v1.ReasonApproved
	case revision.IsArchived(r):
		return "Superseded"
	}
	return cmp.Or(condition.Of(r.Status.Conditions, v1.TypeProgressing).Reason, v1.ReasonRollingOut)
}
