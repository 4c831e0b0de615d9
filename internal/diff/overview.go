package diff

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/revisor-k8s/revisor/internal/check/rbac"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

// PrintOverview sums up a first install in a few lines. There every object and every right is new, so a list of them
// all tells a reviewer nothing.
func (r Report) PrintOverview(screen *terminal.Screen) {
	kinds := map[string]int{}
	for _, object := range r.Objects {
		kinds[object.Kind]++
	}
	var counts, images []string
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		counts = append(counts, fmt.Sprintf("%d %s", kinds[kind], kind))
	}
	screen.Printf(terminal.Green, "  + %s", strings.Join(counts, ", "))
	for _, image := range r.Images {
		images = append(images, image.To)
	}
	const shown = 3
	images = slices.Compact(slices.Sorted(slices.Values(images)))
	if len(images) > shown {
		images = append(images[:shown], fmt.Sprintf("and %d more", len(images)-shown))
	}
	if len(images) > 0 {
		screen.Printf(terminal.Plain, "  images: %s", strings.Join(images, ", "))
	}
	subjects := map[string][]rbac.Grant{}
	for _, grant := range r.PermissionsGained {
		subjects[grant.Subject] = append(subjects[grant.Subject], grant)
	}
	for _, subject := range slices.Sorted(maps.Keys(subjects)) {
		screen.Printf(terminal.Plain, "  %s: %s", subject, sumUp(subjects[subject]))
	}
}

// sumUp counts one subject's rules, and names what goes beyond them: other roles, and the worst way to cluster-admin.
func sumUp(grants []rbac.Grant) string {
	rules, total, clusterWide := rbac.Rules{}, 0, 0
	var parts []string
	for _, grant := range grants {
		if grant.Rule == nil {
			parts = append(parts, "all that "+grant.String()+" allows")
			continue
		}
		rules.Add(grant.Namespace, *grant.Rule)
		if total++; grant.Namespace == "" {
			clusterWide++
		}
	}
	if total > 0 {
		parts = slices.Insert(parts, 0, fmt.Sprintf("rules: %d, cluster-wide: %d", total, clusterWide))
	}
	escalations := rules.Escalations()
	if at := slices.IndexFunc(escalations, func(e rbac.Escalation) bool { return !e.Possible }); at >= 0 {
		parts = append(parts, "amounts to cluster-admin, since "+escalations[at].Why)
	}
	return strings.Join(parts, "; ")
}
