// Package cli is Revisor's command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/revisor-k8s/revisor/internal/cli/terminal"
)

func commands() []*cobra.Command {
	return []*cobra.Command{
		newRenderCommand(),
		newPushCommand(),
		newManifestsCommand(),
		newVersionCommand(),
		newControllerCommand(),
		newInstallCommand(),
		newUpgradeCommand(),
		newUninstallCommand(),
		newListCommand(),
		newSearchCommand(),
		newStatusCommand(),
		newHistoryCommand(),
		newDiffCommand(),
		newPlanCommand(),
		newApproveCommand(),
		newRollbackCommand(),
		newUnpinCommand(),
		newPauseCommand(),
		newResumeCommand(),
	}
}

// An exitError ends the program with a code other than 1. With a nil err, nothing is printed.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit status %d", e.code)
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

// Main runs the command line args, which begins with the program's name, and returns its exit code.
// The first interrupt cancels the command's context, and a second one ends the program.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	root := newRootCommand(args[0])
	root.SetArgs(args[1:])
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[*exitError](err)
	if !ok {
		exit = &exitError{code: 1, err: err}
	}
	if exit.err != nil {
		root.PrintErrln("error:", terminal.Clean(err.Error()))
	}
	return exit.code
}

func newRootCommand(program string) *cobra.Command {
	root := &cobra.Command{
		Use:           "revisor",
		Short:         "Install Kubernetes operators as a history of immutable revisions",
		SilenceErrors: true,
		SilenceUsage:  true,
		Version:       version(),
	}
	if strings.HasPrefix(filepath.Base(program), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl revisor"}
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(commands()...)
	return root
}

// exactArgs is cobra.ExactArgs with a message that shows what the arguments are.
func exactArgs(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("wrong number of arguments; usage: %s", cmd.UseLine())
		}
		return nil
	}
}

func printWarnings(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		cmd.PrintErrln("warning:", terminal.Clean(warning))
	}
}
