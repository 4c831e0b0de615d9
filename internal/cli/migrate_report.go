package cli

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/internal/migrate/olmv0"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

const defaultMigrateTimeout = 10 * time.Minute

// moveList is a List that kubectl can apply, with the verdicts beside its items.
type moveList struct {
	itemList[client.Object]

	Subscriptions []moveReport `json:"subscriptions"`
}

type moveReport struct {
	Namespace string     `json:"namespace"`
	Name      string     `json:"name"`
	State     move.State `json:"state"`
	*olmv0.Plan
}

func reportsOf(plans []*olmv0.Plan) (reports []moveReport) {
	for _, plan := range plans {
		reports = append(reports, moveReport{plan.Subscription.Namespace, plan.Subscription.Name, plan.State(), plan})
	}
	return reports
}

// report prints the table and what it has no room for. With -o that goes to standard error, beside the manifests.
func (o *migrateOptions) report(plans []*olmv0.Plan) error {
	out := o.cmd.OutOrStdout()
	var withheld error
	if o.show.format.structured() {
		var manifests []client.Object
		manifests, withheld = manifestsOfPlans(plans)
		if err := o.show.format.print(out, moveList{listOf(manifests), reportsOf(plans)}); err != nil {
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
		printMove(screen, plan)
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
	case move.Blocked:
		return terminal.Truncate(terminal.Line(plan.Obstacles[0].Cause), width)
	case move.Interrupted:
		return "run again to go on, or use --undo"
	case move.Done:
		return "is the extension " + plan.Record.Extension.Name
	}
	if catalog := plan.Record.Catalog; catalog != nil {
		return fmt.Sprintf("as the extension %s, from the catalog %s", plan.Record.Extension.Name, catalog.Name)
	}
	return fmt.Sprintf("as the extension %s, from its bundle image", plan.Record.Extension.Name)
}

// printMove prints what the table has no room for.
func printMove(screen *terminal.Screen, plan *olmv0.Plan) {
	if len(plan.Obstacles)+len(plan.Differences)+len(plan.Notes) == 0 {
		return
	}
	screen.Printf(terminal.Plain, "")
	screen.Printf(terminal.Bold, "%s", plan.Subscription)
	printObstacles(screen, "blocked", plan.Obstacles)
	printObstacles(screen, "accepted", plan.Accepted)
	printNotes(screen, "after", plan.Differences)
	printNotes(screen, "note", plan.Notes)
}

func printObstacles(screen *terminal.Screen, label string, obstacles []move.Obstacle) {
	for _, obstacle := range obstacles {
		cause := fmt.Sprintf("%s [%s]", obstacle.Cause, obstacle.Code)
		printRows(screen, paragraph(terminal.Red, fmt.Sprintf("%9s: ", label), cause))
		if obstacle.Cure != "" {
			printRows(screen, paragraph(terminal.Plain, "     cure: ", obstacle.Cure))
		}
	}
}

func printNotes(screen *terminal.Screen, label string, notes []string) {
	for _, note := range notes {
		printRows(screen, paragraph(terminal.Yellow, fmt.Sprintf("%9s: ", label), note))
	}
}

// manifestsOfPlans has each catalog once, and nothing of what cannot move. Its error is of those that it withholds.
func manifestsOfPlans(plans []*olmv0.Plan) (manifests []client.Object, withheld error) {
	for _, plan := range withState(plans, move.Ready, move.Interrupted, move.Done) {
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
