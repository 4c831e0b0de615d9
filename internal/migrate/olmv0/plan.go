package olmv0

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/internal/preview"
)

// Plan is what would become of one Subscription. Its JSON is the command's output.
type Plan struct {
	Subscription client.ObjectKey `json:"-"`
	Package      string           `json:"package,omitempty"`
	Version      string           `json:"version,omitempty"`
	// Obstacles block the move. Accepted would, but for the administrator's word.
	Obstacles obstacles `json:"obstacles,omitempty"`
	Accepted  obstacles `json:"accepted,omitempty"`
	// Differences are what OLMv0 did for the operator, and Revisor will not.
	Differences move.Notes `json:"differences,omitempty"`
	// Notes say what else the move does, or asks of the administrator.
	Notes move.Notes `json:"notes,omitempty"`
	// Record is nil if an obstacle came before it. It has a Stage only if the move has begun.
	Record *Record `json:"-"`
	// Before and After are the operator's objects, without the marks of either installer.
	Before, After []*object `json:"-"`
}

// State says whether the plan can be carried out.
func (p *Plan) State() move.State {
	if len(p.Obstacles) > 0 {
		return move.Blocked
	}
	return p.Record.Stage.State()
}

// Planner reads the cluster and the registries, and writes nothing.
type Planner struct {
	Client   client.WithWatch
	Previews preview.Env
	// Accept are the codes of the obstacles that the administrator has judged.
	Accept []v1.FindingCode

	rights rights
	// catalogs are those in the cluster, and those that earlier plans would add.
	catalogs []catalog.Listed
}

// Plan returns a plan for each Subscription, in an order in which they can move. name, if set, is the extension's.
// later are the plans of those that are to move after them.
func (p *Planner) Plan(
	ctx context.Context, c *Cluster, keys []client.ObjectKey, name string, later ...*Plan,
) (plans []*Plan, err error) {
	if p.catalogs, err = p.Previews.Cluster.Catalogs(ctx, ""); err != nil {
		return nil, err
	}
	if p.rights, err = c.readRights(ctx, p.Client); err != nil {
		return nil, err
	}
	for _, key := range c.DependentsFirst(keys) {
		plan := &Plan{Subscription: key, Record: c.RecordOf(key)}
		if plan.Record != nil {
			err = p.resume(ctx, c, plan)
		} else {
			err = p.fill(ctx, c, plan, cmp.Or(name, key.Name))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		plans = append(plans, plan)
	}
	c.settle(slices.Concat(plans, later), p.Accept)
	return plans, nil
}

// resume fills in the plan of a move that has begun. Its holds are found again, since the release that began it may
// have set none, and the catalog may have changed.
func (p *Planner) resume(ctx context.Context, c *Cluster, plan *Plan) error {
	r := plan.Record
	plan.Package, plan.Version = r.operator().pkg, r.Version
	plan.Notes = r.notesOnSecrets()
	if r.Stage.GoesBack() {
		plan.Obstacles.add(codeUndoUnfinished, "finish that with --undo", "it is on its way back to OLMv0")
	} else if r.Stage != move.Begun && c.subscription(plan.Subscription) != nil {
		plan.Obstacles.add(codeSubscriptionBack, comebackCure, "the Subscription has come back since the move")
	}
	if plan.State() != move.Interrupted {
		return nil
	}
	f := facts{csv: r.csv(), manual: r.Extension.Spec.Rollout.Approval == v1.ApprovalManual}
	d := &draft{Planner: p, cluster: c, plan: plan, facts: f, operator: r.operator()}
	err := d.restrain(ctx)
	d.listDifferences()
	return cmp.Or(err, ctx.Err())
}

// fill makes the plan of a move that has not begun.
func (p *Planner) fill(ctx context.Context, c *Cluster, plan *Plan, name string) error {
	s := c.subscription(plan.Subscription)
	if s == nil {
		return errors.New("the Subscription has gone meanwhile")
	} else if s.Spec != nil {
		plan.Package = s.Spec.Package
	}
	f := facts{name: name, subscription: s, csv: c.csvOf(s), manual: c.isManual(s.Namespace)}
	plan.Obstacles = c.obstaclesTo(s, name)
	if f.csv == nil {
		return nil
	}
	plan.Version = f.csv.Spec.Version.String()
	d := &draft{Planner: p, cluster: c, plan: plan, facts: f, operator: operator{s.Namespace, f.csv.Name, s.Spec.Package}}
	err := d.take(ctx,
		d.findCatalog, d.findBundle, d.pull, d.nameVariables, d.translate, d.saveRecords, d.render,
		d.survey, d.pairUp, d.carryEdits, d.check, d.compare, d.findDependents, d.inventory, d.restrain)
	d.findManagers()
	d.findReaders()
	d.listDifferences()
	return cmp.Or(err, ctx.Err())
}

// take stops at an obstacle that cannot be accepted, since the later steps rely on the earlier ones.
func (d *draft) take(ctx context.Context, steps ...func(context.Context) error) error {
	mustBeCured := func(found move.Obstacle) bool { return !slices.Contains(Acceptable, found.Code) }
	return each(steps, func(step func(context.Context) error) error {
		if slices.ContainsFunc(d.plan.Obstacles, mustBeCured) {
			return nil
		}
		err := step(ctx)
		if found, isObstacle := errors.AsType[move.Obstacle](err); isObstacle {
			d.plan.Obstacles, err = append(d.plan.Obstacles, found), nil
		}
		return err
	})
}

// ErrHoldsSecret is for the record of an earlier release, which copied secrets into the extension.
var ErrHoldsSecret = errors.New("its extension holds a secret, which every viewer may read; " +
	"to have that in a Secret, go back with --undo and move it again")

func (r *Record) holdsSecret() bool {
	config := r.Extension.Spec.Config
	return config != nil && config.Inline != nil && len(secretsIn(config.Inline.Raw)) > 0
}

func (r *Record) notesOnSecrets() (said move.Notes) {
	if r.holdsSecret() {
		said.Add("%v", ErrHoldsSecret)
	}
	if v := r.Variables; v != nil {
		said.Add("the extension takes %s from %s, which the move creates and the manifests leave out; "+
			"for another cluster, or a restore, keep it with your other Secrets", v.keys(), r.beside(secretType, v.Secret))
	}
	return said
}

// Manifests returns the extension, and its catalog if it has one, as they would be kept in Git.
func (r *Record) Manifests() (manifests []client.Object, _ error) {
	if r.holdsSecret() {
		return nil, ErrHoldsSecret
	}
	if r.Catalog != nil {
		manifests = append(manifests, r.Catalog)
	}
	wanted := r.Extension.DeepCopy()
	delete(wanted.Annotations, v1.InstalledBundleAnnotation) // It is the controller's to keep.
	return append(manifests, wanted), nil
}
