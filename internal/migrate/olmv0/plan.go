package olmv0

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
	Before, After []*unstructured.Unstructured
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

// Plan returns a plan for each Subscription, in the order in which they can move together. name, if set, is the extension's.
func (p *Planner) Plan(ctx context.Context, c *Cluster, keys []client.ObjectKey, name string) (plans []*Plan, err error) {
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
	c.settle(plans)
	return plans, nil
}

// Replan returns a fresh plan for the first of some that were ready to move together.
func (p *Planner) Replan(ctx context.Context, c *Cluster, rest []*Plan) (plan *Plan, err error) {
	plan = &Plan{Subscription: rest[0].Subscription}
	if c.subscription(plan.Subscription) == nil {
		return nil, fmt.Errorf("the Subscription %s has gone meanwhile", plan.Subscription)
	}
	if p.catalogs, err = p.Previews.Cluster.Catalogs(ctx, ""); err == nil {
		err = p.fill(ctx, c, plan, rest[0].Record.Extension.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", plan.Subscription, err)
	}
	c.settle(append([]*Plan{plan}, rest[1:]...))
	return plan, nil
}

// resume fills in the plan of a move that has begun.
func (c *Cluster) resume(plan *Plan) {
	r := plan.Record
	plan.Package, plan.Version = r.operator().pkg, r.Version
	plan.Notes = r.notesOnSecrets()
	if r.Stage.GoesBack() {
		plan.Obstacles.add("finish that with --undo", "it is on its way back to OLMv0")
	} else if r.Stage != Begun && c.subscription(plan.Subscription) != nil {
		plan.Obstacles.add("delete it with --cascade=orphan, and remove it from whatever made it", "the Subscription has come back since the move")
	}
}

// fill stops at the first step that finds an obstacle, since the later ones rely on it.
func (p *Planner) fill(ctx context.Context, c *Cluster, plan *Plan, name string) error {
	s := c.subscription(plan.Subscription)
	f := facts{name: name, subscription: s, csv: c.csvOf(s), manual: len(c.neighbours(s.Namespace, v1alpha1.ApprovalManual)) > 0}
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
		d.locate, d.pull, d.nameVariables, d.translate, d.render, d.survey, d.carryEdits,
		d.check, d.compare, d.findDependents, d.inventory,
	} {
		if err := step(ctx); err != nil || len(plan.Obstacles) > 0 {
			return err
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
			"for another cluster, or a restore, keep it with your other Secrets", v.keys(), secretID(r, v.Secret))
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
