// Package cli is Revisor's command line.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

// An exitCode ends the program with no message.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit status ", int(c)) }

// Main runs the command line args, which begins with the program's name, and returns its exit code.
// The first interrupt cancels the command's context, and a second one ends the program.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	logTo(io.Discard) // A command reports its errors itself. Libraries also log those that they recover from.
	args = asCompletion(args)
	root := newRootCommand(args[0])
	root.SetArgs(args[1:])
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return int(code)
	}
	root.PrintErrln("error:", terminal.Clean(err.Error()))
	if cmd.Annotations[exitsLikeDiff] != "" {
		return exitTrouble
	}
	return 1
}

func newRootCommand(program string) *cobra.Command {
	root := &cobra.Command{
		Use:           "revisor",
		Short:         "Install Kubernetes operators as a history of immutable revisions",
		SilenceErrors: true,
		SilenceUsage:  true,
		Version:       version(),

		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return refuseEmptyFlags(cmd) },
	}
	if strings.HasPrefix(filepath.Base(program), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl revisor"}
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		newInstallCommand(), newUpgradeCommand(), newUninstallCommand(), newMigrateCommand(),
		newApproveCommand(), newRollbackCommand(), newRetryCommand(), newUnpinCommand(), newPauseCommand(), newResumeCommand(),
		newListCommand(), newSearchCommand(), newShowCommand(), newStatusCommand(),
		newHistoryCommand(), newDiffCommand(), newPlanCommand(), newExportCommand(),
		newRenderCommand(), newRBACCommand(), newPushCommand(), newImagesCommand(), newMirrorCommand(),
		newManifestsCommand(), newControllerCommand(), newVersionCommand(),
	)
	return root
}

// releaseVersion is set by the linker in `make dist` and `make image`.
var releaseVersion string

// version falls back on what the go command recorded: a module version, a commit, or "(devel)".
func version() string {
	var recorded string
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	return cmp.Or(releaseVersion, recorded, "unknown")
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version of this program",
		Args:  arguments(0, 0, ""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "revisor %s (renderer %s, %s, %s/%s)\n",
				version(), render.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
