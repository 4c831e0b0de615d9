package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The functions here check the values of flags and arguments, before a command runs.

// choice is a flag that takes one of a few words, in any case.
type choice[T ~string] struct {
	target  *T
	allowed []T
}

func addChoice[T ~string](cmd *cobra.Command, target *T, name, shorthand, usage string, allowed ...T) {
	c := choice[T]{target, allowed}
	cmd.Flags().VarP(c, name, shorthand, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.words(), cobra.ShellCompDirectiveNoFileComp))
}

func (c choice[T]) String() string { return string(*c.target) }

func (c choice[T]) Type() string { return strings.Join(c.words(), "|") }

func (c choice[T]) Set(word string) error {
	for _, allowed := range c.allowed {
		if strings.EqualFold(word, string(allowed)) {
			*c.target = allowed
			return nil
		}
	}
	return fmt.Errorf("use one of %s", strings.Join(c.words(), ", "))
}

func (c choice[T]) words() []string {
	words := make([]string, len(c.allowed))
	for i, allowed := range c.allowed {
		words[i] = string(allowed)
	}
	return words
}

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

// arguments checks the number of arguments, and says what the first one is if it is missing.
func arguments(least, most int, first string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("give %s: %s", first, cmd.UseLine())
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q: %s", args[most], cmd.UseLine())
		}
		return nil
	}
}
