package cli

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/migrate/helm"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

// releaseList is a List that kubectl can apply, with the verdict beside its item.
type releaseList struct {
	itemList[client.Object]

	Release releaseReport `json:"release"`
}

type releaseReport struct {
	Namespace string     `json:"namespace"`
	Name      string     `json:"name"`
	State     move.State `json:"state"`
	*helm.Plan
}

func (o *migrateOptions) releaseKey() client.ObjectKey {
	return client.ObjectKey{Namespace: o.namespace, Name: o.release}
}

// releaseCommand is how to go on with the release. The record has its repository.
func (o *migrateOptions) releaseCommand() string {
	return fmt.Sprintf("revisor migrate --helm %s -n %s", o.release, o.namespace)
}

func (o *migrateOptions) runForRelease() error {
	ctx, c := o.cmd.Context(), o.cluster
	env, err := o.registry.follow(o.cmd, c).previews(o.cmd, c)
	if err != nil {
		return err
	}
	o.systemNamespace = cmp.Or(o.systemNamespace, env.Controller.Namespace)
	if err := c.Get(ctx, client.ObjectKey{Name: o.systemNamespace}, &corev1.Namespace{}); err != nil {
		return fmt.Errorf("%w; name Revisor's with --system-namespace", err)
	}
	record, err := helm.FindRecord(ctx, c, o.systemNamespace, o.releaseKey())
	if err != nil {
		return err
	} else if o.undo {
		return o.giveReleaseBack(env, record)
	}
	printWarnings(o.cmd, env.Warnings)
	request := helm.Request{Release: o.releaseKey(), Repository: o.repository, Name: o.name, Accept: o.accept}
	plan, err := helm.NewPlan(ctx, env, request, record)
	if err != nil {
		return err
	}
	if err := o.reportRelease(plan); err != nil {
		return err
	}
	switch state := plan.State(); {
	case state == move.Blocked:
		return fmt.Errorf("the release %s cannot move yet, and nothing of it was changed", o.releaseKey())
	case o.dryRun || state == move.Done:
		return nil
	}
	return o.takeReleaseOver(env, plan)
}

func (o *migrateOptions) askAboutRelease(question string) error {
	if o.yes {
		return nil
	}
	return confirm(o.cmd, fmt.Sprintf(question, o.releaseKey()))
}

func (o *migrateOptions) releaseMover(env preview.Env, record *helm.Record) (*helm.Mover, error) {
	charts, err := env.ChartCluster(record.Extension)
	return &helm.Mover{Mover: o.mover(), Charts: charts}, err
}

func (o *migrateOptions) takeReleaseOver(env preview.Env, plan *helm.Plan) error {
	ctx, key := o.cmd.Context(), o.releaseKey()
	question := "Move the release %s to Revisor?"
	if len(plan.Restarts) > 0 {
		question += " Its pods are replaced."
	}
	if err := o.askAboutRelease(question); err != nil {
		return err
	}
	mover, err := o.releaseMover(env, plan.Record)
	if err != nil {
		return err
	}
	o.screen.Printf(terminal.Plain, "")
	o.screen.Printf(terminal.Bold, "Moving %s at %s", key, plan.Version)
	switch err := mover.Move(ctx, plan); {
	case err == nil:
		o.screen.Printf(terminal.Green, "%s has moved, and stays at %s until you upgrade it. The way back: %s --undo",
			key, plan.Version, o.releaseCommand())
		return nil
	case mover.IsGone(ctx, plan.Record):
		return fmt.Errorf("%s: %w\nHelm still has the release", key, err)
	default:
		return fmt.Errorf("%s: %w\nThe release keeps running. Go on with %q, or go back by adding --undo",
			key, err, o.releaseCommand())
	}
}

func (o *migrateOptions) giveReleaseBack(env preview.Env, record *helm.Record) error {
	ctx, key := o.cmd.Context(), o.releaseKey()
	if record == nil {
		o.screen.Printf(terminal.Plain, "Revisor has not taken over a release %s; there is nothing to undo.", key)
		return nil
	}
	mover, err := o.releaseMover(env, record)
	if err != nil {
		return err
	}
	notes, obstacles, err := mover.PlanUndo(ctx, record)
	if err != nil {
		return err
	} else if len(obstacles) > 0 {
		o.screen.Printf(terminal.Bold, "%s cannot go back to Helm", key)
		printObstacles(o.screen, "blocked", obstacles)
		return fmt.Errorf("the release %s cannot go back yet, and nothing of it was changed", key)
	}
	o.screen.Printf(terminal.Bold, "%s can go back to Helm", key)
	if printNotes(o.screen, "note", notes); o.dryRun {
		return nil
	}
	if err := o.askAboutRelease("Give the release %s back to Helm?"); err != nil {
		return err
	}
	if err := mover.Undo(ctx, record); err != nil {
		return fmt.Errorf("%s: %w\nThe release keeps running. Go on with %q", key, err, o.releaseCommand()+" --undo")
	}
	o.screen.Printf(terminal.Green, "Helm has %s again.", key)
	return nil
}

// reportRelease prints a plan. With -o that goes to standard error, beside the manifest.
func (o *migrateOptions) reportRelease(plan *helm.Plan) error {
	out, state := o.cmd.OutOrStdout(), plan.State()
	if o.show.format.structured() {
		var manifests []client.Object
		if state != move.Blocked {
			manifests = append(manifests, plan.Record.Manifest())
		}
		list := releaseList{listOf(manifests), releaseReport{o.namespace, o.release, state, plan}}
		if err := o.show.format.print(out, list); err != nil {
			return err
		}
		out = o.cmd.ErrOrStderr()
	}
	if err := printTable(out, [][]string{
		{"NAMESPACE", "RELEASE", "CHART", "VERSION", "STATE", "EXTENSION"},
		{o.namespace, o.release, plan.Chart, plan.Version, string(state), plan.Record.Extension.Name},
	}); err != nil {
		return err
	}
	screen := terminal.NewScreen(out)
	printObstacles(screen, "blocked", plan.Obstacles)
	printObstacles(screen, "accepted", plan.Accepted)
	printNotes(screen, "restart", plan.Restarts)
	printNotes(screen, "after", plan.Differences)
	printNotes(screen, "note", plan.Notes)
	if o.show.format.structured() || len(plan.After) == 0 {
		return nil
	}
	preview.UseStandIns(slices.Concat(plan.Before, plan.After))
	report, err := diff.Compare(plan.Before, plan.After)
	if err == nil {
		report.Print(screen, o.show.detail())
	}
	return err
}
