package cli

import (
	"fmt"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/cli/diff"
	"github.com/revisor-k8s/revisor/internal/cli/terminal"
	"github.com/revisor-k8s/revisor/internal/migrate/olmv0"
	"github.com/revisor-k8s/revisor/revision"
)

const defaultMigrateTimeout = 10 * time.Minute

// report prints the table and what it has no room for. With -o that goes to standard error, beside the manifests.
func (o *migrateOptions) report(plans []*olmv0.Plan) error {
	out := o.cmd.OutOrStdout()
	if o.show.format.structured() {
		if err := o.show.format.print(out, listOf(manifestsOfPlans(plans))); err != nil {
			return err
		}
		out = o.cmd.ErrOrStderr()
	}
	rows := [][]string{{"NAMESPACE", "SUBSCRIPTION", "PACKAGE", "VERSION", "STATE", "DETAIL"}}
	for _, plan := range plans {
		rows = append(rows, []string{plan.Subscription.Namespace, plan.Subscription.Name, plan.Package, plan.Version, string(plan.State()), detailOf(plan)})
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
	if o.all || !o.dryRun || o.show.format.structured() || len(plans[0].Running) == 0 {
		return nil
	}
	report, err := o.compare(plans[0])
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

// manifestsOfPlans has each catalog once, and nothing of what cannot move.
func manifestsOfPlans(plans []*olmv0.Plan) (manifests []client.Object) {
	for _, plan := range withState(plans, olmv0.Ready, olmv0.Interrupted, olmv0.Done) {
		for _, manifest := range plan.Record.Manifests() {
			if !slices.ContainsFunc(manifests, func(other client.Object) bool {
				return other.GetName() == manifest.GetName() && other.GetObjectKind().GroupVersionKind() == manifest.GetObjectKind().GroupVersionKind()
			}) {
				manifests = append(manifests, manifest)
			}
		}
	}
	return manifests
}

// compare sets live objects against manifests, which lack what the API server and others fill in. A Deployment's manifest
// gets that from a dry run, so that what goes is shown too. Of any other object, only the manifest's fields count.
func (o *migrateOptions) compare(plan *olmv0.Plan) (diff.Report, error) {
	var before, after []*unstructured.Unstructured
	manifests := map[v1.ObjectIdentity]*unstructured.Unstructured{}
	for _, manifest := range plan.Wanted {
		manifest = manifest.DeepCopy()
		after, manifests[revision.IdentityOf(manifest)] = append(after, manifest), manifest
	}
	for _, live := range plan.Running {
		live, manifest := live.DeepCopy(), manifests[revision.IdentityOf(live)]
		switch {
		case manifest != nil && manifest.GetAnnotations()[v1.ServingCertForAnnotation] != "":
			live = manifest.DeepCopy() // The certificate stays as it is.
		case manifest != nil && live.GetKind() == "Deployment":
			if err := o.cluster.Update(o.cmd.Context(), manifest, client.DryRunAll); err != nil {
				return diff.Report{}, fmt.Errorf("%s: %w", revision.IdentityOf(live), err)
			}
		case manifest != nil && live.GroupVersionKind().Group != rbacv1.GroupName:
			keepFieldsOf(manifest.Object, live.Object)
		}
		before = append(before, live)
	}
	for _, object := range slices.Concat(before, after) {
		object.Object["metadata"] = map[string]any{"namespace": object.GetNamespace(), "name": object.GetName(), "labels": aggregationLabels(object)}
		delete(object.Object, "status")
	}
	return diff.Compare(before, after)
}

// aggregationLabels are the only metadata that changes what an object does.
func aggregationLabels(object *unstructured.Unstructured) map[string]any {
	kept := map[string]any{}
	for _, role := range []string{"admin", "edit", "view"} {
		if key := rbacv1.GroupName + "/aggregate-to-" + role; object.GetLabels()[key] != "" {
			kept[key] = object.GetLabels()[key]
		}
	}
	return kept
}

// keepFieldsOf removes from live the fields that a manifest does not have.
func keepFieldsOf(manifest, live any) {
	switch live := live.(type) {
	case map[string]any:
		fields, _ := manifest.(map[string]any)
		for key, value := range live {
			if fields[key] == nil {
				delete(live, key)
			} else {
				keepFieldsOf(fields[key], value)
			}
		}
	case []any:
		if items, _ := manifest.([]any); len(items) == len(live) {
			for i := range live {
				keepFieldsOf(items[i], live[i])
			}
		}
	}
}
