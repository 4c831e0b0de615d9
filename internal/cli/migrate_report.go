package cli

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/migrate/olmv0"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

const defaultMigrateTimeout = 10 * time.Minute

// report prints the table and what it has no room for. With -o that goes to standard error, beside the manifests.
func (o *migrateOptions) report(plans []*olmv0.Plan) error {
	out := o.cmd.OutOrStdout()
	var withheld error
	if o.show.format.structured() {
		var manifests []client.Object
		manifests, withheld = manifestsOfPlans(plans)
		if err := o.show.format.print(out, listOf(manifests)); err != nil {
			return err
		}
		out = o.cmd.ErrOrStderr()
	}
	rows := [][]string{{"NAMESPACE", "SUBSCRIPTION", "PACKAGE", "VERSION", "STATE", "DETAIL"}}
	for _, plan := range plans {
		key, state := plan.Subscription, string(plan.State())
		rows = append(rows, []string{key.Namespace, key.Name, plan.Package, plan.Version, state, detailOf(plan)})
	}
	if err := printTable(out, rows); err != nil {
		return err
	}
	screen := terminal.NewScreen(out)
	for _, plan := range plans {
		if len(plan.Obstacles)+len(plan.Notes) > 0 {
			screen.Printf(terminal.Plain, "")
			screen.Printf(terminal.Bold, "%s", plan.Subscription)
			printObstacles(screen, plan.Obstacles)
			printNotes(screen, plan.Notes)
		}
	}
	if o.all || !o.dryRun || o.show.format.structured() || len(plans[0].Before) == 0 {
		return withheld
	}
	preview.UseStandIns(slices.Concat(plans[0].Before, plans[0].After))
	report, err := diff.Compare(plans[0].Before, plans[0].After)
	if err == nil {
		report.Print(screen, o.show.detail())
	}
	return err
}

func detailOf(plan *olmv0.Plan) string {
	const width = 70
	switch plan.State() {
	case olmv0.Blocked:
		return terminal.Truncate(terminal.Line(plan.Obstacles[0].Cause), width)
	case olmv0.Interrupted:
		return "run again to go on, or use --undo"
	case olmv0.Done:
		return "is the extension " + plan.Record.Extension.Name
	}
	if catalog := plan.Record.Catalog; catalog != nil {
		return fmt.Sprintf("as the extension %s, from the catalog %s", plan.Record.Extension.Name, catalog.Name)
	}
	return fmt.Sprintf("as the extension %s, from its bundle image", plan.Record.Extension.Name)
}

func printObstacles(screen *terminal.Screen, obstacles []olmv0.Obstacle) {
	for _, obstacle := range obstacles {
		printRows(screen, paragraph(terminal.Red, "  blocked: ", obstacle.Cause))
		if obstacle.Cure != "" {
			printRows(screen, paragraph(terminal.Plain, "     cure: ", obstacle.Cure))
		}
	}
}

func printNotes(screen *terminal.Screen, notes []string) {
	for _, note := range notes {
		printRows(screen, paragraph(terminal.Yellow, "     note: ", note))
	}
}

// manifestsOfPlans has each catalog once, and nothing of what cannot move. Its error is of those that it withholds.
func manifestsOfPlans(plans []*olmv0.Plan) (manifests []client.Object, withheld error) {
	for _, plan := range withState(plans, olmv0.Ready, olmv0.Interrupted, olmv0.Done) {
		ofPlan, err := plan.Record.Manifests()
		if err != nil {
			withheld = errors.Join(withheld, fmt.Errorf("%s is left out: %w", plan.Subscription, err))
		}
		for _, manifest := range ofPlan {
			isSame := func(other client.Object) bool {
				return other.GetName() == manifest.GetName() && reflect.TypeOf(other) == reflect.TypeOf(manifest)
			}
			if !slices.ContainsFunc(manifests, isSame) {
				manifests = append(manifests, manifest)
			}
		}
	}
	return manifests, withheld
}
