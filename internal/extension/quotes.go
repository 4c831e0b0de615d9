package extension

import (
	"context"
	"strings"

	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

// admitConfig reads the spec's config, unless that has a number or a boolean in place of text. One that is in use
// already is only warned of: to refuse it would end its upgrades, and to read it in another way would restart its pods.
func (g *gatherer) admitConfig(ctx context.Context) error {
	inline, err := inlineOf(g.Extension)
	if err == nil {
		g.sourced, err = g.readValuesFrom(ctx, inline.ValuesFrom)
	}
	if err != nil {
		return err
	}
	config, err := configOf(g.Extension, inline, g.sourced)
	if err != nil {
		return err
	}
	hash, err := config.Hash()
	if err != nil {
		return err
	}
	if config.Inline != nil {
		if unquoted := render.CheckQuotes(g.Extension.Spec.Config.Inline.Raw); unquoted != nil {
			if !g.mayBeInUse(hash) {
				return unquoted
			}
			g.Warnings = append(g.Warnings, strings.Split(unquoted.Error(), "\n")...)
		}
	}
	g.Config, g.ConfigHash = config, hash
	return nil
}

func (g *gatherer) mayBeInUse(configHash string) bool {
	// After a restore or a change of applier, an operator runs with no revision to say by which config.
	found := knownBy(g.Extension, g.History).installed != nil && g.History.Live().Last(revision.HasKey) == nil
	return found || g.History.WithConfig(configHash) != nil
}
