// Package helm takes over a release from Helm while it runs, and gives it back.
//
// The release's manifest and hooks become the chart's stored output, and the extension is created with the stamp of
// what runs. To the controller that is an extension whose history is lost, so it renders nothing and runs no hook.
package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// Request says which release is to move, and where its chart is.
type Request struct {
	Release    client.ObjectKey
	Repository string
	// Name is the extension's. The default is the release's.
	Name string
	// Accept are the codes of the obstacles that the administrator has judged.
	Accept []v1.FindingCode
}

// Plan is what would become of a release. Its JSON is the command's output.
type Plan struct {
	Chart   string `json:"chart,omitempty"`
	Version string `json:"version,omitempty"`
	// Obstacles block the move. Accepted would, but for the administrator's word.
	Obstacles []move.Obstacle `json:"obstacles,omitempty"`
	Accepted  []move.Obstacle `json:"accepted,omitempty"`
	// Restarts say which pods the move replaces, and why.
	Restarts move.Notes `json:"restarts,omitempty"`
	// Differences are what Helm did for the release, and Revisor will not.
	Differences move.Notes `json:"differences,omitempty"`
	// Notes say what else the move does, or asks of the administrator.
	Notes move.Notes `json:"notes,omitempty"`
	// Record has a Stage only if the move has begun.
	Record *Record `json:"-"`
	// Before and After are the release's objects, without the marks of either installer.
	Before, After []*object `json:"-"`

	// contents go in the store. secretValues is nil if there are none.
	contents     [][]byte
	secretValues *corev1.Secret
}

// State says whether the plan can be carried out.
func (p *Plan) State() move.State {
	if len(p.Obstacles) > 0 {
		return move.Blocked
	}
	return p.Record.Stage.State()
}

// NewPlan reads the cluster and the repository, and writes nothing. begun is the record of an earlier run, or nil.
func NewPlan(ctx context.Context, env preview.Env, request Request, begun *Record) (*Plan, error) {
	versions, err := listVersions(ctx, env.Cluster, request.Release, ownedByHelm)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Record: &Record{}}
	if begun != nil {
		source := begun.Extension.Spec.Source.Chart
		if request.Name != "" && request.Name != begun.Extension.Name {
			return nil, fmt.Errorf("it has begun to move as the extension %s; leave out --name, or use --undo first",
				begun.Extension.Name)
		} else if begun.Stage != move.Begun {
			plan.Chart, plan.Version, plan.Record = source.Name, source.Version, begun
			return plan, plan.resume(ctx, env.Cluster, versions)
		}
		request.Name, request.Repository = begun.Extension.Name, cmp.Or(request.Repository, source.Repository)
		plan.Record = &Record{Stage: move.Begun, ValuesSecret: begun.ValuesSecret, secret: begun.secret}
	}
	switch {
	case len(versions) == 0:
		return nil, fmt.Errorf(`there is no release %q in the namespace %s; "helm list -A" shows those there are`,
			request.Release.Name, request.Release.Namespace)
	case request.Repository == "":
		return nil, errors.New("Helm does not record where a chart is from; " +
			"give its repository with --repo oci://HOST/PATH or --repo https://URL")
	}
	request.Name = cmp.Or(request.Name, request.Release.Name)
	d := newDraft(env, request, plan, versions)
	err = d.take(ctx,
		d.readRelease, d.nameExtension, d.pull, d.compareCharts, d.readOutput, d.survey, d.findTools, d.placeValues,
		d.leaveOthersCRDs, d.carryPostRendering, d.carryEdits, d.check, d.compare)
	return plan, cmp.Or(err, ctx.Err())
}

// resume judges a move that has taken the release from Helm. visible are the versions that Helm can see.
func (p *Plan) resume(ctx context.Context, c client.Reader, visible []version) error {
	r := p.Record
	p.Notes = r.notesOnSecrets()
	extension, err := move.Get(ctx, c, move.IdentityOf(r.Extension))
	switch {
	case err != nil:
		return err
	case r.Stage.GoesBack():
		p.Obstacles = append(p.Obstacles,
			obstacle(codeUndoUnfinished, "finish that with --undo", "it is on its way back to Helm"))
	case extension == nil:
		p.Obstacles = append(p.Obstacles, obstacle(codeExtensionChanged, "use --undo, and then move it anew",
			"its extension %s has been deleted", r.Extension.Name))
	case r.Stage == move.Moved && len(visible) > 0:
		p.Obstacles = append(p.Obstacles, releaseIsBack(visible))
	}
	return nil
}

func releaseIsBack(visible []version) move.Obstacle {
	newest := visible[len(visible)-1]
	return obstacle(codeReleaseBack, fmt.Sprintf(`do not uninstall it, which would delete the operator; run `+
		`"kubectl delete %s -n %s -l owner=helm,name=%s"`, newest.GetKind(), newest.GetNamespace(), newest.GetLabels()["name"]),
		"Helm has a release of that name again")
}

func (r *Record) notesOnSecrets() (said move.Notes) {
	if r.ValuesSecret != "" {
		said.Add("the extension takes values from %s, which the move creates and the manifest leaves out; "+
			"for another cluster, or a restore, keep it with your other Secrets", r.valuesSecret())
	}
	return said
}

// take stops at an obstacle that cannot be accepted, since the later steps rely on the earlier ones.
func (d *draft) take(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		err := step(ctx)
		if found, isObstacle := errors.AsType[move.Obstacle](err); isObstacle {
			d.block(found)
		} else if err != nil {
			return err
		}
		if d.isStuck() {
			break
		}
	}
	return nil
}

func (d *draft) isStuck() bool {
	mustBeCured := func(found move.Obstacle) bool { return !slices.Contains(Acceptable, found.Code) }
	return slices.ContainsFunc(d.plan.Obstacles, mustBeCured)
}

// block adds an obstacle, unless the administrator has accepted it.
func (d *draft) block(found move.Obstacle) {
	found.Cause = secret.Redact(found.Cause, d.secrets...) // A template or the API server may quote a value.
	if slices.Contains(d.request.Accept, found.Code) && slices.Contains(Acceptable, found.Code) {
		found.Cure = ""
		d.plan.Accepted = append(d.plan.Accepted, found)
		return
	}
	d.plan.Obstacles = append(d.plan.Obstacles, found)
}
