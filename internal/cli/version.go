package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/revisor-k8s/revisor/internal/render"
)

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
		Args:  exactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "revisor %s (renderer %s, %s, %s/%s)\n",
				version(), render.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
