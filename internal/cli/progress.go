package cli

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/deps"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
	"github.com/revisor-k8s/revisor/revision"
)

// progressView redraws the phases on a terminal. Elsewhere it adds a line for each step.
type progressView struct {
	screen *terminal.Screen
	// known is the newest revision from before the command, and revision the one on the screen.
	known, revision int64
	printed         map[string]bool
}

func newProgressView(out io.Writer, known int64) *progressView {
	return &progressView{screen: terminal.NewScreen(out), known: known, printed: map[string]bool{}}
}

func (v *progressView) show(state extensionState, progressing metav1.Condition) {
	var rows []terminal.Row
	r := state.newestIn(v1.LifecycleStateActive)
	if r != nil && (!revision.HasSucceeded(r) || r.Spec.Revision == v.revision || r.Spec.Revision > v.known) {
		if r.Spec.Revision != v.revision {
			v.revision = r.Spec.Revision
			clear(v.printed)
			v.screen.Printf(terminal.Bold, "Revision %d: %s", r.Spec.Revision, causeOf(r))
		}
		rows = v.phaseRows(reportOn(r))
	}
	if progressing.Reason == v1.ReasonRetrying && !hasFailedHook(state.extension) &&
		(r == nil || preview.FailedChecks(r) == "") {
		rows = append(rows, paragraph(terminal.Yellow, "  retrying: ", progressing.Message)...)
	}
	if r != nil {
		validated := condition.Of(r.Status.Conditions, v1.TypeValidated)
		if validated.Reason == v1.ReasonMigratingStorage {
			rows = append(rows, paragraph(terminal.Faint, "  … ", validated.Message)...)
		}
	}
	if r == state.revisions.Installed() && awaitsVerdict(state.extension) {
		rows = append(rows, state.watchRows("  … verifying: ", "    ")...)
	}
	v.draw(rows)
}

func (v *progressView) phaseRows(report revisionReport) []terminal.Row {
	var rows []terminal.Row
	for _, phase := range report.Phases {
		if phase.State == v1.PhaseComplete || v.screen.Live() && report.Faults == "" {
			mark := phaseMarks[phase.State]
			rows = append(rows, terminal.Row{
				Style: mark.Style, Text: fmt.Sprintf("  %s %s (%d)", mark.Text, phase.Name, len(phase.Objects)),
			})
		}
		for _, object := range phase.Objects {
			if object.State == objectUnready {
				rows = append(rows, paragraph(terminal.Faint, "    … ", object.String())...)
			}
		}
	}
	return rows
}

// showTeardown reports whether the extension is gone.
func (v *progressView) showTeardown(state extensionState) (bool, error) {
	if state.extension == nil {
		v.draw(nil)
	} else if progressing := progressOf(state.extension); progressing.ObservedGeneration == state.extension.Generation {
		v.draw(paragraph(terminal.Faint, "  … ", progressing.Message))
		if hasFailedHook(state.extension) && progressing.Reason == v1.ReasonUninstalling {
			return true, errors.New(progressing.Message)
		}
	}
	return state.extension == nil, nil
}

func (v *progressView) draw(rows []terminal.Row) {
	if v.screen.Live() {
		v.screen.Redraw(rows)
		return
	}
	for _, row := range rows {
		if !v.printed[row.Text] {
			v.printed[row.Text] = true
			v.screen.Printf(row.Style, "%s", row.Text)
		}
	}
}

func (v *progressView) finish(state extensionState) {
	name := state.extension.Name
	for _, warning := range state.extension.Status.Warnings {
		printRows(v.screen, paragraph(terminal.Yellow, "warning: ", warning))
	}
	if verified := condition.Of(state.extension.Status.Conditions, v1.TypeVerified); verified.Type != "" &&
		revision.VerificationOf(state.revisions.Installed()).Awaited {
		printRows(v.screen, paragraph(terminal.Plain, "verification: ", verified.Message))
	}
	runs := deps.InstalledVersion(state.extension)
	if installed := state.revisions.Installed(); installed != nil {
		runs = labelOf(installed)
	}
	v.screen.Printf(terminal.Green, "%s runs %s.", name, runs)
	if pending := state.revisions.Last(revision.AwaitsApproval); pending != nil {
		v.screen.Printf(terminal.Yellow, "Its %s awaits approval. See it with \"revisor diff %s\".", labelOf(pending), name)
		for _, risk := range state.extension.Status.Risks {
			printRows(v.screen, paragraph(terminal.Yellow, "risk: ", risk.Message))
		}
	}
	for _, hold := range preview.PacedHolds(state.extension) {
		printRows(v.screen, paragraph(terminal.Yellow, "waiting: ", hold.Message))
	}
}

// meter keeps a line of progress up to date below what is printed. Off a terminal, it adds that line now and then.
type meter struct {
	mutex   sync.Mutex
	screen  *terminal.Screen
	stopped chan struct{}
}

func startMeter(out io.Writer, progress func() string) *meter {
	m := &meter{screen: terminal.NewScreen(out), stopped: make(chan struct{})}
	ticks, draw := time.Tick(200*time.Millisecond), m.screen.Redraw
	if !m.screen.Live() {
		ticks, draw = time.Tick(15*time.Second), func(rows []terminal.Row) { printRows(m.screen, rows) }
	}
	go func() {
		for {
			select {
			case <-ticks:
				m.mutex.Lock()
				draw([]terminal.Row{{Style: terminal.Faint, Text: progress()}})
				m.mutex.Unlock()
			case <-m.stopped:
				return
			}
		}
	}()
	return m
}

// stop must be called once. It takes the line of progress away.
func (m *meter) stop() {
	m.stopped <- struct{}{}
	m.print()
}

// print writes rows that stay.
func (m *meter) print(rows ...terminal.Row) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.screen.Live() {
		m.screen.Redraw(nil)
	}
	printRows(m.screen, rows)
}
