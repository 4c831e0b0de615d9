package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/render"
)

// reportRisks judges each package's upgrade as approval: IfRisky does, and sums up.
func reportRisks(packages []pkg) error {
	slices.SortFunc(packages, func(a, b pkg) int { return cmp.Compare(a.name, b.name) })
	var pairs, unrendered, held int
	with, alone := map[v1.RiskKind]int{}, map[v1.RiskKind]int{}
	for _, p := range packages {
		if len(p.folders) < 2 {
			continue
		}
		pairs++
		from, fromErr := p.render(p.folders[0])
		to, err := p.render(p.folders[1])
		if err := cmp.Or(fromErr, err); err != nil {
			reason, _, _ := strings.Cut(err.Error(), "\n")
			fmt.Printf("%s: cannot be rendered: %s\n", p.name, reason)
			unrendered++
			continue
		}
		risks, err := check.UpgradeRisks(from, to)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		kinds := sets.New[v1.RiskKind]()
		for _, risk := range risks {
			fmt.Printf("%s %s → %s: %s\n", p.name, from.Version, to.Version, risk)
			kinds.Insert(risk.Kind)
		}
		for kind := range kinds {
			if with[kind]++; len(kinds) == 1 {
				alone[kind]++
			}
		}
		held += min(1, len(risks))
	}
	fmt.Printf("\n%d packages have two versions, and %d pairs render. %d go through, and %d wait.\n", pairs, pairs-unrendered, pairs-unrendered-held, held)
	for _, kind := range slices.Sorted(maps.Keys(with)) {
		fmt.Printf("%-13s %3d, and the only reason for %d\n", kind, with[kind], alone[kind])
	}
	return nil
}

// render gives a bundle no config, on a cluster that serves OperatorConditions.
func (p pkg) render(folder string) (check.Release, error) {
	files, err := bundle.ReadDir(folder)
	if err != nil {
		return check.Release{}, err
	}
	parsed, err := bundle.Parse(files)
	if err != nil {
		return check.Release{}, err
	}
	rendered, err := render.Render(parsed, render.Options{Namespace: p.extension(), OperatorConditions: true})
	return check.Release{Version: parsed.Version, Objects: rendered.Objects}, err
}
