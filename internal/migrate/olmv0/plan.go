package olmv0

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/preview"
)

// State is a plan in one word.
type State string

// The states.
const (
	Ready       State = "Ready"
	Blocked     State = "Blocked"
	Interrupted State = "Interrupted"
	Done        State = "Moved"
)

// Plan is what would become of one Subscription.
type Plan struct {
	Subscription     client.ObjectKey
	Package, Version string
	Obstacles        obstacles
	// Notes hold nothing up, but say where the extension cannot be quite the same.
	Notes notes
	// Record is nil if an obstacle came before it. It has a Stage only if the move has begun.
	Record *Record
	// Before and After are the operator's objects, without the marks of either installer.
	Before, After []*object
}

// State says whether the plan can be carried out.
func (p *Plan) State() State {
	switch {
	case len(p.Obstacles) > 0:
		return Blocked
	case p.Record.Stage == "":
		return Ready
	case p.Record.Stage == Moved:
		return Done
	}
	return Interrupted
}

// Planner reads the cluster and the registries, and writes nothing.
type Planner struct {
	Client   client.WithWatch
	Previews preview.Env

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
	for _, key := range c.DependentsFirst(keys) {
		plan := &Plan{Subscription: key, Record: c.RecordOf(key)}
		if plan.Record != nil {
			c.resume(plan)
		} else if err := p.fill(ctx, c, plan, cmp.Or(name, key.Name)); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		plans = append(plans, plan)
	}
	c.settle(slices.Concat(plans, later))
	return plans, nil
}

// resume fills in the plan of a move that has begun.
func (c *Cluster) resume(plan *Plan) {
	r := plan.Record
	plan.Package, plan.Version = r.operator().pkg, r.Version
	plan.Notes = r.notesOnSecrets()
	if r.Stage.GoesBack() {
		plan.Obstacles.add("finish that with --undo", "it is on its way back to OLMv0")
	} else if r.Stage != Begun && c.subscription(plan.Subscription) != nil {
		plan.Obstacles.add(comebackCure, "the Subscription has come back since the move")
	}
}

// fill stops at the first step that finds an obstacle, since the later ones rely on it.
func (p *Planner) fill(ctx context.Context, c *Cluster, plan *Plan, name string) error {
	s := c.subscription(plan.Subscription)
	if s == nil {
		return errors.New("the Subscription has gone meanwhile")
	}
	f := facts{name: name, subscription: s, csv: c.csvOf(s), manual: c.isManual(s.Namespace)}
	if s.Spec != nil {
		plan.Package = s.Spec.Package
	}
	if f.csv != nil {
		plan.Version = f.csv.Spec.Version.String()
	}
	if plan.Obstacles = c.obstaclesTo(s, name); len(plan.Obstacles) > 0 {
		return nil
	}
	f.bySelector = slices.ContainsFunc(c.groupsIn(s.Namespace), func(g operatorsv1.OperatorGroup) bool {
		return len(g.Spec.TargetNamespaces) == 0 && len(watched(f.csv)) > 0
	})
	d := &draft{Planner: p, cluster: c, plan: plan, facts: f, operator: operator{s.Namespace, f.csv.Name, s.Spec.Package}}
	for _, step := range []func(context.Context) error{
		d.findCatalog, d.findBundle, d.pull, d.nameVariables, d.translate, d.saveRecords, d.render,
		d.survey, d.pairUp, d.carryEdits, d.check, d.compare, d.findDependents, d.inventory,
	} {
		err := step(ctx)
		if found, isObstacle := errors.AsType[Obstacle](err); isObstacle {
			plan.Obstacles, err = append(plan.Obstacles, found), nil
		}
		if err != nil || len(plan.Obstacles) > 0 {
			return cmp.Or(err, ctx.Err())
		}
	}
	return nil
}

// ErrHoldsSecret is for the record of an earlier release, which copied secrets into the extension.
var ErrHoldsSecret = errors.New("its extension holds a secret, which every viewer may read; " +
	"to have that in a Secret, go back with --undo and move it again")

func (r *Record) holdsSecret() bool {
	config := r.Extension.Spec.Config
	return config != nil && config.Inline != nil && len(secretsIn(config.Inline.Raw)) > 0
}

func (r *Record) notesOnSecrets() (said notes) {
	if r.holdsSecret() {
		said.add("%v", ErrHoldsSecret)
	}
	if v := r.Variables; v != nil {
		said.add("the extension takes %s from %s, which the move creates and the manifests leave out; "+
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
