package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// mayBeEmpty lists the flags for which "" is a value: any version, every channel, no proxy and so on.
var mayBeEmpty = []string{
	"version", "channel", "catalog", "watch-namespace", "selector",
	"http-proxy", "https-proxy", "no-proxy",
}

// refuseEmptyFlags catches a script's unset variable. Taken as a flag that is absent, it would turn off a signature
// policy, a blocked registry or a ServiceAccount's limits, or aim the command at another cluster.
func refuseEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		empty := flag.Value.String() == ""
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			empty = len(list.GetSlice()) == 0 || slices.Contains(list.GetSlice(), "")
		}
		if empty && err == nil && !slices.Contains(mayBeEmpty, flag.Name) {
			err = fmt.Errorf("--%s is empty, as from a variable that is not set; give it a value, or leave it out",
				flag.Name)
		}
	})
	return err
}
