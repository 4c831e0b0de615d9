package extension

import (
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

// admitConfig returns the spec's config, unless that has a number or a boolean in place of text. One that is in use
// already is only warned of: to refuse it would end its upgrades, and to read it in another way would restart its pods.
func (g *gatherer) admitConfig() (_ *applier.Config, warnings []string, _ error) {
	config, err := configOf(g.Extension)
	if err != nil || config.Inline == nil {
		return config, nil, err
	}
	unquoted := render.CheckQuotes(g.Extension.Spec.Config.Inline.Raw)
	if unquoted == nil {
		return config, nil, nil
	}
	hash, err := config.Hash()
	if err != nil {
		return nil, nil, err
	}
	recorded := func(rev *v1.ClusterExtensionRevision) bool { return rev.Spec.Key.ConfigHash == hash }
	// After a restore or a change of applier, an operator runs with no revision to say by which config.
	unrecorded := g.known.Installed != nil && !slices.ContainsFunc(g.History.Live(), revision.HasKey)
	if !unrecorded && !slices.ContainsFunc(g.History, recorded) {
		return nil, nil, unquoted
	}
	return config, strings.Split(unquoted.Error(), "\n"), nil
}
