package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
	"github.com/revisor-k8s/revisor/revision"
)

// statusReport is the output of status -o json.
type statusReport struct {
	Name       string             `json:"name"`
	Namespace  string             `json:"namespace"`
	Source     v1.SourceConfig    `json:"source"`
	Version    string             `json:"version,omitempty"`
	Rollout    v1.RolloutConfig   `json:"rollout,omitzero"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	Warnings   []string           `json:"warnings,omitempty"`
	Revisions  []revisionReport   `json:"revisions,omitempty"`
	// ControllerStopped is true if no controller is running, so that all else is only the last that one wrote.
	ControllerStopped bool `json:"controllerStopped,omitempty"`

	Available *v1.AvailableVersions `json:"available,omitempty"`
	// Path, Risks and Holds are as in diff and plan.
	Path  []string       `json:"path,omitempty"`
	Risks []v1.Risk      `json:"risks,omitempty"`
	Holds []preview.Hold `json:"holds,omitempty"`
}

type revisionReport struct {
	Revision int64             `json:"revision"`
	Version  string            `json:"version"`
	State    v1.LifecycleState `json:"state"`
	Result   string            `json:"result,omitempty"`
	Cause    string            `json:"cause"`
	Faults   string            `json:"faults,omitempty"`
	Phases   []phaseReport     `json:"phases"`

	Verification *v1.Verification `json:"verification,omitempty"`
}

type phaseReport struct {
	Name    string         `json:"name"`
	State   v1.PhaseState  `json:"state"`
	Objects []objectReport `json:"objects"`
}

type objectState string

const (
	objectReady   objectState = "Ready"
	objectUnready objectState = "Unready"
	objectWaiting objectState = "Waiting"
	objectSkipped objectState = "Skipped"
	objectHeld    objectState = "Held"
	objectUnknown objectState = "Unknown"

	phaseUnknown v1.PhaseState = "Unknown"
)

type objectReport struct {
	v1.ObjectIdentity `json:",inline"`

	State   objectState `json:"state"`
	Message string      `json:"message,omitempty"`
}

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status EXTENSION",
		Short:   "Show an extension's conditions, and a tree of its phases and objects",
		Example: "  revisor status argocd\n  revisor status argocd -o json",
	}
	format := addDataFormat(cmd)
	onExtension(cmd, func(cmd *cobra.Command, c *cluster, state extensionState) error {
		extension := state.extension
		report := statusReport{
			Name: extension.Name, Namespace: extension.Spec.Namespace, Source: extension.Spec.Source,
			Version: versionOf(extension),
			Rollout: extension.Spec.Rollout, Conditions: extension.Status.Conditions, Warnings: extension.Status.Warnings,
			Available: extension.Status.Available, Path: extension.Status.Change(v1.ChangeUpgrade).Path,
			Risks: extension.Status.Risks, Holds: preview.HoldsOf(extension),
		}
		for _, r := range slices.Backward(state.revisions) {
			if !revision.IsArchived(r) {
				report.Revisions = append(report.Revisions, reportOn(r))
			}
		}
		if c.warnIfStopped(cmd) {
			report.markUnknown()
		}
		return format.show(cmd, report, func(screen *terminal.Screen) {
			printRows(screen, overviewRows(extension, report.ControllerStopped))
			printRows(screen, state.watchRows(fmt.Sprintf("%-18s", "Verifying:"), strings.Repeat(" ", 18)))
			running := state.revisions.Running()
			for _, r := range report.Revisions {
				r.print(screen, running != nil && r.Revision == running.Spec.Revision)
			}
		})
	})
	return cmd
}

// markUnknown takes back each word on an object, since nothing watches them.
func (s *statusReport) markUnknown() {
	s.ControllerStopped = true
	for _, r := range s.Revisions {
		for i, phase := range r.Phases {
			r.Phases[i].State = phaseUnknown
			for j, object := range phase.Objects {
				phase.Objects[j] = objectReport{ObjectIdentity: object.ObjectIdentity, State: objectUnknown}
			}
		}
	}
}

func overviewRows(extension *v1.ClusterExtension, stopped bool) []terminal.Row {
	var rows []terminal.Row
	add := func(style terminal.Style, label, text string) {
		rows = append(rows, paragraph(style, fmt.Sprintf("%-18s", label+":"), text)...)
	}
	add(terminal.Bold, "Extension", extension.Name)
	add(terminal.Plain, "Namespace", extension.Spec.Namespace)
	add(terminal.Plain, "Source", sourceOf(extension))
	add(terminal.Plain, "Version", cmp.Or(versionOf(extension), "none installed"))
	if available := extension.Status.Available; available != nil {
		add(terminal.Plain, "On offer", offerOf(*available))
	}
	if path := extension.Status.Change(v1.ChangeUpgrade).Path; len(path) > 1 {
		add(terminal.Plain, "Path", strings.Join(path, " → "))
	}
	if pinned := extension.Spec.Rollout.PinnedRevision; pinned != 0 {
		add(terminal.Yellow, "Pinned", fmt.Sprintf("to revision %d, until \"revisor unpin %s\"", pinned, extension.Name))
	}
	if stopped {
		add(terminal.Red, "Controller", noController+"; what follows is the last that one reported")
	} else if len(extension.Status.Conditions) == 0 {
		add(terminal.Yellow, "Conditions", "none yet")
	}
	var told []string
	for _, conditionType := range shownConditions {
		c := condition.Of(extension.Status.Conditions, conditionType)
		style, isTrue := terminal.Yellow, c.Status == metav1.ConditionTrue
		switch c.Type {
		case v1.TypeReady, v1.TypeInstalled, v1.TypeAvailable:
			if isTrue {
				style = terminal.Plain
			}
		case v1.TypeVerified:
			if c.Status == "" || c.Reason == v1.ReasonVerifying || c.Reason == v1.ReasonRetrying {
				continue // The watch has rows of its own.
			} else if isTrue {
				style = terminal.Plain
			}
		case v1.TypeProgressing:
			if c.Reason == v1.ReasonSucceeded {
				style = terminal.Plain
			}
		default:
			if !isTrue {
				continue
			}
		}
		text := fmt.Sprintf("%s (%s)", c.Status, c.Reason)
		// Ready only sums up the others, and Progressing says most.
		repeated := c.Type == v1.TypeReady || slices.Contains(told, c.Message)
		if c.Message != "" && !repeated {
			text, told = text+": "+c.Message, append(told, c.Message)
		}
		add(style, c.Type, text)
	}
	for _, hold := range preview.PacedHolds(extension) {
		if !strings.Contains(strings.Join(told, "\n"), hold.Message) {
			add(terminal.Yellow, "Waiting", hold.Message)
		}
	}
	for _, risk := range extension.Status.Risks {
		if !strings.Contains(strings.Join(told, "\n"), risk.Message) {
			add(terminal.Yellow, "Risk", risk.Message)
		}
	}
	for _, warning := range extension.Status.Warnings {
		add(terminal.Yellow, "Warning", warning)
	}
	return rows
}

var shownConditions = []string{
	v1.TypeReady, v1.TypeInstalled, v1.TypeProgressing, v1.TypeAvailable, v1.TypeDegraded, v1.TypeStalled,
	v1.TypeUpgradeAvailable, v1.TypeDeprecated, v1.TypeIncompatibleWithNextOpenShift, v1.TypeVerified,
}

func offerOf(available v1.AvailableVersions) string {
	var parts []string
	if available.Next != available.Latest {
		parts = append(parts, available.Next+" next", available.Latest+" latest")
	} else if available.Next != "" {
		parts = append(parts, available.Next)
	}
	if available.OtherChannel != "" {
		parts = append(parts, available.OtherVersion+" in the channel "+available.OtherChannel)
	}
	return strings.Join(parts, ", ")
}

func reportOn(r *v1.ClusterExtensionRevision) revisionReport {
	report := revisionReport{
		Revision: r.Spec.Revision, Version: revision.Version(r), State: r.Spec.LifecycleState, Result: resultOf(r),
		Cause: causeOf(r), Faults: preview.FailedChecks(r), Verification: r.Status.Verification,
	}
	for _, phase := range r.Spec.Phases {
		status := v1.PhaseStatus{State: v1.PhaseWaiting}
		if at := slices.IndexFunc(r.Status.Phases, func(s v1.PhaseStatus) bool { return s.Name == phase.Name }); at >= 0 {
			status = r.Status.Phases[at]
		}
		entry := phaseReport{Name: phase.Name, State: status.State}
		for _, object := range phase.Objects {
			id, _, _ := revision.Describe(object) // the controller reports an entry that it cannot read
			entry.Objects = append(entry.Objects, reportOnObject(id, status, r.Status.Held))
		}
		report.Phases = append(report.Phases, entry)
	}
	report.Phases = withHookPhase(report.Phases, r)
	return report
}

func reportOnObject(id v1.ObjectIdentity, phase v1.PhaseStatus, held []v1.ObjectStatus) objectReport {
	// Status drops the namespace that a manifest of a cluster-scoped kind may carry.
	same := func(other v1.ObjectIdentity) bool {
		return other.Kind == id.Kind && other.Name == id.Name && (other.Namespace == id.Namespace || other.Namespace == "")
	}
	about := func(status v1.ObjectStatus) bool { return same(status.ObjectIdentity) }
	if at := slices.IndexFunc(phase.Unready, about); at >= 0 {
		return objectReport{id, objectUnready, phase.Unready[at].Message}
	}
	if at := slices.IndexFunc(held, about); at >= 0 {
		return objectReport{id, objectHeld, held[at].Message}
	}
	if slices.ContainsFunc(phase.Skipped, same) {
		return objectReport{id, objectSkipped, "skipped: the cluster does not serve this kind"}
	}
	if phase.State == v1.PhaseWaiting {
		return objectReport{ObjectIdentity: id, State: objectWaiting}
	}
	return objectReport{ObjectIdentity: id, State: objectReady}
}

var objectMarks = map[objectState]terminal.Row{
	objectReady:   {Style: terminal.Plain, Text: "✓"},
	objectUnready: {Style: terminal.Red, Text: "✗"},
	objectWaiting: {Style: terminal.Faint, Text: "·"},
	objectSkipped: {Style: terminal.Faint, Text: "-"},
	objectHeld:    {Style: terminal.Yellow, Text: "="},
	objectUnknown: {Style: terminal.Faint, Text: "?"},
}

var phaseMarks = map[v1.PhaseState]terminal.Row{
	v1.PhaseComplete:    {Style: terminal.Green, Text: "✓"},
	v1.PhaseProgressing: {Style: terminal.Yellow, Text: "…"},
	v1.PhaseWaiting:     {Style: terminal.Faint, Text: "·"},
	phaseUnknown:        {Style: terminal.Faint, Text: "?"},
}

// print writes a revision's heading and faults. The running one has its phases and objects too, as a tree.
func (r revisionReport) print(screen *terminal.Screen, running bool) {
	screen.Heading(fmt.Sprintf("Revision %d: %s (%s)", r.Revision, r.Cause, r.Result))
	if r.Faults != "" {
		printRows(screen, paragraph(terminal.Red, "  ✗ ", r.Faults))
	}
	if !running {
		return
	}
	for i, phase := range r.Phases {
		fork, trunk := branch(i, len(r.Phases))
		mark := phaseMarks[phase.State]
		screen.Printf(mark.Style, "%s%s %s", fork, mark.Text, phase.Name)
		for j, object := range phase.Objects {
			twig, _ := branch(j, len(phase.Objects))
			mark := objectMarks[object.State]
			printRows(screen, paragraph(mark.Style, trunk+twig+mark.Text+" ", object.String()))
		}
	}
}

func (o objectReport) String() string {
	if o.Message == "" {
		return o.ObjectIdentity.String()
	}
	return o.ObjectIdentity.String() + ": " + o.Message
}

// branch returns how a tree's line starts, and how the lines under it do.
func branch(index, count int) (fork, trunk string) {
	if index == count-1 {
		return "└─ ", "   "
	}
	return "├─ ", "│  "
}
