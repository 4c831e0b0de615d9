package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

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
