package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/cli/diff"
	"github.com/revisor-k8s/revisor/internal/cli/terminal"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	exitChanged = 1
	exitTrouble = 2

	usualNamespace    = "revisor-system"
	usualOLMNamespace = "olmv1-system"
)

// change is the output of diff and plan.
type change struct {
	Extension string `json:"extension"`
	// From is absent for a first install.
	From    *changeSide `json:"from,omitempty"`
	To      changeSide  `json:"to"`
	Changed bool        `json:"changed"`
	// Faults would block the change.
	Faults   []string `json:"faults,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Path is the versions that an upgrade leads through, from To on.
	Path []string `json:"path,omitempty"`
	// Risks are the reasons for which approval: IfRisky would hold the change.
	Risks []v1.Risk `json:"risks,omitempty"`
	// Holds are what the change waits for. Warnings has their messages too.
	Holds []holdReport `json:"holds,omitempty"`

	diff.Report `json:",inline"`

	// unknown is true if no object could be compared.
	unknown bool
}

func (c *change) addHolds(holds ...holdReport) {
	for _, hold := range holds {
		c.Holds, c.Warnings = append(c.Holds, hold), append(c.Warnings, hold.Message)
	}
}

type changeSide struct {
	// Revision is absent for what a plan would make.
	Revision int64  `json:"revision,omitempty"`
	Version  string `json:"version"`
	Image    string `json:"image,omitempty"`
}

func sideOf(r *v1.ClusterExtensionRevision) *changeSide {
	if r == nil {
		return nil
	}
	return &changeSide{r.Spec.Revision, revision.Version(r), r.Spec.Source.Image}
}

func (s *changeSide) String() string {
	switch {
	case s == nil:
		return "nothing"
	case s.Revision == 0:
		return s.Version
	}
	return fmt.Sprintf("revision %d (%s)", s.Revision, s.Version)
}

func (c change) print(screen *terminal.Screen, detail diff.Detail) {
	screen.Printf(terminal.Bold, "%s: %s → %s", c.Extension, c.From, &c.To)
	if len(c.Path) > 1 {
		screen.Printf(terminal.Plain, "path: %s; this is the first step", strings.Join(c.Path, " → "))
	}
	for _, fault := range c.Faults {
		printRows(screen, paragraph(terminal.Red, "blocked: ", fault))
	}
	for _, warning := range c.Warnings {
		screen.Printf(terminal.Yellow, "warning: %s", warning)
	}
	for _, risk := range c.Risks {
		printRows(screen, paragraph(terminal.Yellow, "risk: ", risk.Message))
	}
	if c.unknown {
		return
	}
	if len(c.Objects) == 0 {
		screen.Printf(terminal.Plain, "No object changes.")
		return
	}
	c.Print(screen, detail)
}

// changeFlags say how diff and plan show a change.
type changeFlags struct {
	summary, full bool
	format        *dataFormat
}

// showsChange gives cmd the flags and the exit codes of diff(1). Call it when the rest of cmd is set.
func (f *changeFlags) showsChange(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.summary, "summary", false, "leave out the fields")
	cmd.Flags().BoolVar(&f.full, "full", false, "show every field and every value in full")
	f.format = addDataFormat(cmd)

	trouble := func(err error) error {
		if _, coded := errors.AsType[*exitError](err); coded || err == nil {
			return err
		}
		return &exitError{code: exitTrouble, err: err}
	}
	checkArgs, run := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) error { return trouble(checkArgs(cmd, args)) }
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return trouble(run(cmd, args)) }
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return trouble(cmd.Root().FlagErrorFunc()(cmd, err)) })
}

func (f *changeFlags) detail() diff.Detail {
	switch {
	case f.summary:
		return diff.Summary
	case f.full:
		return diff.Full
	}
	return diff.Brief
}

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff EXTENSION [FROM [TO]]",
		Short: "Show what changes between two revisions",
		Long: `Diff shows objects, images, permissions and CRD risks first, then fields. Secret values are masked.

With no revision it compares what runs with what is waiting; if nothing is, it shows the last change.
An upgrade that a ClusterRolloutPolicy holds has no revision yet, so its bundle is pulled from here.
TO is the newest revision by default. It exits 0 for no change, 1 for a change and 2 for an error.`,
		Example: "  revisor diff argocd\n  revisor diff argocd 3 5 --summary",
	}
	var show changeFlags
	registries, flags := addRegistryFlags(cmd), onExtension(cmd)
	cmd.Args = arguments(1, 3, "the name of an extension")
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return flags.completeExtension(cmd, args, prefix)
		}
		return flags.completeRevision(cmd, args, prefix)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, state, err := flags.open(cmd, args[0])
		if err != nil {
			return err
		}
		var result change
		var approval string
		if len(args) == 1 && state.isPaced() {
			result, err = c.previewPaced(cmd.Context(), registries.follow(cmd, c), state)
			approval = "To let it go now: revisor approve " + args[0]
		} else {
			var from, to *v1.ClusterExtensionRevision
			if from, to, err = state.toCompare(args[1:]); err != nil {
				return err
			}
			if err := registries.verifyRevision(cmd.Context(), state, to); err != nil {
				return err
			}
			if result, err = c.compare(cmd.Context(), state, from, to); revision.IsPending(to) {
				approval = fmt.Sprintf("To approve this: revisor approve %s --revision %d", args[0], to.Spec.Revision)
			}
		}
		if err != nil {
			return err
		}
		if show.format.structured() {
			err = show.format.print(cmd.OutOrStdout(), result)
		} else {
			screen := terminal.NewScreen(cmd.OutOrStdout())
			result.print(screen, show.detail())
			if approval != "" {
				screen.Printf(terminal.Plain, "")
				screen.Printf(terminal.Bold, "%s", approval)
			}
		}
		if err == nil && result.Changed {
			return &exitError{code: exitChanged}
		}
		return err
	}
	show.showsChange(cmd)
	return cmd
}

// toCompare picks the revisions that diff's arguments mean. from is nil for a first install that has not begun.
func (s extensionState) toCompare(given []string) (from, to *v1.ClusterExtensionRevision, err error) {
	if unseen := s.unseen(); len(unseen) > 0 {
		return nil, nil, errors.New(unseen[0])
	}
	if to = s.revisions.Live().Newest(); to == nil {
		if to = s.revisions.Newest(); to == nil {
			return nil, nil, fmt.Errorf("%s has no revision yet; \"revisor status %[1]s\" says why", s.extension.Name)
		}
	}
	if len(given) > 1 {
		if to, err = s.revision(given[1]); err != nil {
			return nil, nil, err
		}
	}
	if len(given) > 0 {
		from, err = s.revision(given[0])
		return from, to, err
	}
	if from = s.revisions.Running(); from != to {
		return from, to, nil
	}
	ranBefore := s.revisions.Last(func(r *v1.ClusterExtensionRevision) bool {
		return r.Spec.Revision < to.Spec.Revision && (revision.HasSucceeded(r) || meta.IsStatusConditionTrue(r.Status.Conditions, v1.TypeValidated))
	})
	return cmp.Or(ranBefore, to), to, nil
}

func compareObjects(
	ctx context.Context, store *applier.Store, name string, from, to *v1.ClusterExtensionRevision, census *check.Census,
) (change, error) {
	before, fromErr := extension.Load(ctx, store, from)
	after, err := extension.Load(ctx, store, to)
	if err = cmp.Or(fromErr, err); apierrors.IsForbidden(err) {
		return compareVisible(ctx, name, from, to, census)
	} else if err != nil {
		return change{}, err
	}
	return compareRendered(name, before, after, census.Writers(ctx))
}

func compareRendered(name string, from, to extension.Rendered, writers check.Writers) (result change, err error) {
	result = change{Extension: name, From: sideOf(from.Revision), To: *sideOf(to.Revision)}
	if result.Risks, err = extension.Risks(from, to, writers); err != nil {
		return result, err
	}
	result.Report, err = diff.Compare(from.Objects, to.Objects)
	result.Changed = len(result.Objects) > 0
	return result, err
}

func (c *cluster) compare(ctx context.Context, state extensionState, from, to *v1.ClusterExtensionRevision) (change, error) {
	store := applier.NewStore(c, c.systemNamespace(ctx, state.extension.Name))
	result, err := compareObjects(ctx, store, state.extension.Name, from, to, check.NewCensus(c.config))
	if err != nil {
		return result, err
	}
	if !revision.IsArchived(to) && !revision.HasSucceeded(to) {
		if upgrade := state.extension.Status.Change(v1.ChangeUpgrade); upgrade.ID == to.Spec.Key.BundleDigest {
			result.Path = upgrade.Path
		}
		result.addHolds(holdsOf(state.extension)...)
		if revision.IsPending(to) && slices.ContainsFunc(result.Objects, func(object diff.ObjectChange) bool { return object.Hidden }) {
			result.Risks = state.extension.Status.Risks // The controller has seen all.
		}
	}
	// The controller checks a revision only once it is approved, which is too late for whoever decides. And its verdict may be old.
	if revision.IsArchived(to) || revision.HasSucceeded(to) {
		for _, warning := range slices.Concat(to.Status.CheckWarnings, check.PatchWarnings(from, to)) {
			if !slices.Contains(result.Warnings, warning) {
				result.Warnings = append(result.Warnings, warning)
			}
		}
	} else {
		result.Warnings = append(result.Warnings, c.unmet(ctx, state, to)...)
		c.check(ctx, store, state, to, &result)
	}
	if faults := failedChecks(to); faults != "" && len(result.Faults) == 0 {
		result.Faults = []string{faults}
	}
	return result, err
}

// check adds to a change what the controller's checks would find. They run as the user, who may not be allowed to read all that they need.
func (c *cluster) check(ctx context.Context, store *applier.Store, state extensionState, rev *v1.ClusterExtensionRevision, result *change) {
	findings, err := rollout.Preview(ctx, check.EngineOptions(c.config, c, store, nil), state.extension, rev, state.revisions.Installed())
	if err != nil {
		findings.Warnings = append(findings.Warnings, "the checks could not be run from here: "+err.Error())
	}
	result.NoteReplaced(findings.Replaced)
	result.Faults = append(result.Faults, findings.Messages()...)
	result.Warnings = slices.Concat(result.Warnings, findings.Warnings, condition.Lines(findings.Held))
}

// systemNamespace finds the namespace that Revisor runs in by looking for what an extension has in the store.
func (c *cluster) systemNamespace(ctx context.Context, name string) string {
	for _, namespace := range []string{usualNamespace, metav1.NamespaceAll} {
		secrets, _ := kube.ListMetadata(ctx, c, corev1.SchemeGroupVersion.WithKind("Secret"), client.InNamespace(namespace), client.Limit(1),
			client.HasLabels{applier.StoreLabel}, client.MatchingLabels{v1.OwnerNameLabel: name})
		if len(secrets) > 0 {
			return secrets[0].Namespace
		}
	}
	return usualNamespace // The first read then says what is wrong.
}
