package helm

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/migrate/edits"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/internal/secret"
	"github.com/revisor-k8s/revisor/revision"
)

// check renders the first revision as the controller will, and runs the controller's checks.
func (d *draft) check(ctx context.Context) (err error) {
	wanted := d.plan.Record.Extension
	var config any
	_ = json.Unmarshal(d.config.Canonical(), &config) // It is JSON, or nothing.
	if secret.In(config) {
		return obstacle(codeSecret, `set it by a value with "helm upgrade", or refer to a Secret of your own`,
			"its extension, which every viewer may read, would hold a secret in a patch")
	}
	if err := d.admit(ctx); err != nil {
		return err
	}
	if d.rendered, err = d.render(ctx, d.env); err != nil {
		return err
	}
	findings, err := d.env.Check(ctx, wanted.DeepCopy(), d.rendered.Revision, nil)
	if err != nil {
		return fmt.Errorf("running the checks: %w", err)
	}
	for i, message := range findings.Messages() {
		d.block(obstacle(findings.Faults[i].Code, "", "%s", message))
	}
	for _, id := range findings.Replaced {
		d.block(obstacle(codeRestart, `put back what "helm get manifest" shows, or keep the proxy from it`,
			"%s would be deleted and created anew, since a field changes that cannot", id))
	}
	d.plan.Notes = slices.Concat(d.plan.Notes, findings.Warnings)
	return nil
}

func (d *draft) pairOf(id v1.ObjectIdentity) *edits.Pair {
	if at := slices.IndexFunc(d.pairs, func(p edits.Pair) bool { return move.IdentityOf(p.Live) == id }); at >= 0 {
		return &d.pairs[at]
	}
	return nil
}

// compare fills in the plan's objects before and after, and says what changes.
func (d *draft) compare(ctx context.Context) error {
	plan := d.plan
	var missing, outdated []v1.ObjectIdentity
	for _, manifest := range d.rendered.Objects {
		id := move.IdentityOf(manifest)
		_, err := d.env.Cluster.RESTMapper().RESTMapping(id.GroupKind())
		p := d.pairOf(id)
		switch {
		case id.GroupKind() == kube.Namespace && d.live[id] != nil:
			continue // It is only borrowed.
		case meta.IsNoMatchError(err) && revision.IsOptional(id.GroupKind()):
			continue // The rollout skips it.
		case p == nil:
			missing = append(missing, id)
			plan.After = append(plan.After, edits.WithContent(manifest, installer.ContentOf(manifest)))
			continue
		case !reflect.DeepEqual(revision.PodTemplate(p.Manifest), revision.PodTemplate(manifest)):
			plan.Restarts.Add("%s replaces its pods, which get the cluster's proxy, trusted CA or mirrors", id)
			if *p, err = d.pair(ctx, manifest); err != nil {
				return fmt.Errorf("%s: %w", id, err)
			}
		case d.fromCRDs.Has(id) && len(p.Overwritten()) > 0:
			outdated = append(outdated, id)
		}
		plan.Before = append(plan.Before, edits.WithContent(manifest, installer.ContentOf(p.Live)))
		plan.After = append(plan.After, edits.WithContent(manifest, p.After()))
		if stored := p.Stored(); len(stored) > 0 && !d.fromCRDs.Has(id) {
			plan.Notes.Add("%s keeps what others wrote: %s", id, move.FirstOf(stored, shownFields, ", "))
		}
	}
	if len(missing) > 0 {
		plan.Notes.Add("these do not exist, and are created: %s", move.FirstOf(missing, len(missing), ", "))
	}
	if len(outdated) > 0 {
		plan.Notes.Add("Helm does not upgrade crds/, so these only now get what %s has: %s",
			plan.Version, move.FirstOf(outdated, len(outdated), ", "))
	}
	plan.Differences.Add("Helm no longer sees it, so helm upgrade and helm uninstall fail; take it out of your pipelines")
	plan.Differences.Add(`it stays at %s until you widen its version with "revisor upgrade"`, plan.Version)
	plan.Differences.Add("an edit of its objects is undone as drift")
	if len(d.output.Hooks) > 0 {
		plan.Differences.Add("its hooks run at the next upgrade, rollback or uninstall; none runs now")
	}
	return nil
}
