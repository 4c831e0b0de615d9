package preview

import (
	"fmt"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/revision"
)

// Result is one extension's change. It is the output of diff and plan.
type Result struct {
	Extension string `json:"extension"`
	// From is absent for a first install.
	From    *Side `json:"from,omitempty"`
	To      Side  `json:"to"`
	Changed bool  `json:"changed"`
	// Faults would block the change.
	Faults   []string `json:"faults,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Path is the versions that an upgrade leads through, from To on.
	Path []string `json:"path,omitempty"`
	// Risks are the reasons for which approval: IfRisky would hold the change.
	Risks []v1.Risk `json:"risks,omitempty"`
	// Holds are what the change waits for. Warnings has their messages too.
	Holds []Hold `json:"holds,omitempty"`

	diff.Report `json:",inline"`

	// Uncompared is true if the user could read no object, so that the Report is empty.
	Uncompared bool `json:"-"`
}

func (r *Result) warn(warnings ...string) {
	for _, warning := range warnings {
		if !slices.Contains(r.Warnings, warning) {
			r.Warnings = append(r.Warnings, warning)
		}
	}
}

func (r *Result) addHolds(holds ...Hold) {
	for _, hold := range holds {
		r.Holds = append(r.Holds, hold)
		r.warn(hold.Message)
	}
}

// Side is where a change begins or ends.
type Side struct {
	// Revision is absent for what a plan would make.
	Revision int64  `json:"revision,omitempty"`
	Version  string `json:"version"`
	Image    string `json:"image,omitempty"`
}

func sideOf(r *v1.ClusterExtensionRevision) *Side {
	if r == nil {
		return nil
	}
	return &Side{r.Spec.Revision, revision.Version(r), r.Spec.Source.Image}
}

func (s *Side) String() string {
	switch {
	case s == nil:
		return "nothing"
	case s.Revision == 0:
		return s.Version
	}
	return fmt.Sprintf("revision %d (%s)", s.Revision, s.Version)
}

func (r *Result) addRisks(risks []v1.Risk) {
	for _, risk := range risks {
		if !slices.Contains(r.Risks, risk) {
			r.Risks = append(r.Risks, risk)
		}
	}
}
