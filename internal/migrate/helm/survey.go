package helm

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/migrate/edits"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/render"
)

const shownFields = 6

func decodeAll(manifests []json.RawMessage) (objects []*object) {
	for _, manifest := range manifests {
		decoded := &object{}
		_ = kjson.Unmarshal(manifest, &decoded.Object) // Package chart has made it of an object.
		objects = append(objects, decoded)
	}
	return objects
}

func hookObjects(output chart.Output) []*object {
	var manifests []json.RawMessage
	for _, hook := range output.Hooks {
		manifests = append(manifests, hook.Object)
	}
	return decodeAll(manifests)
}

// survey reads the release's objects.
func (d *draft) survey(ctx context.Context) error {
	r := d.plan.Record
	d.live = map[v1.ObjectIdentity]*object{}
	for _, manifest := range d.objects {
		id := move.IdentityOf(manifest)
		live, err := move.Get(ctx, d.env.Cluster, id)
		if err != nil {
			return err
		} else if live != nil {
			d.live[id] = live
		}
		switch {
		case live != nil && releaseOf(live) == d.ownMark() || !d.fromCRDs.Has(id):
			d.fromCRDs.Delete(id) // The templates may have it too.
			r.Objects = append(r.Objects, id)
		default:
			r.Others = append(r.Others, id)
		}
	}
	for _, live := range d.marked() {
		owner, err := d.otherOwner(ctx, live)
		if err != nil {
			return err
		} else if owner != "" {
			d.block(obstacle(codeSharedObject, "take it out of one of the two, by their values",
				"%s belongs to %s", move.IdentityOf(live), owner))
		}
	}
	r.Managers = managersOf(d.marked())
	return nil
}

func (d *draft) ownMark() client.ObjectKey {
	return client.ObjectKey{Namespace: d.plan.Record.Extension.Spec.Namespace, Name: d.release.Name}
}

// marked returns the live objects of the release's manifest.
func (d *draft) marked() (objects []*object) {
	for _, id := range d.plan.Record.Objects {
		if live := d.live[id]; live != nil {
			objects = append(objects, live)
		}
	}
	return objects
}

// otherOwner names who else keeps an object, or is "". A namespace is only borrowed.
func (d *draft) otherOwner(ctx context.Context, live *object) (string, error) {
	release, name := releaseOf(live), live.GetLabels()[v1.OwnerNameLabel]
	switch {
	case live.GroupVersionKind().GroupKind() == kube.Namespace:
	case release.Name != "" && release != d.ownMark():
		return "the release " + release.String(), nil
	case live.GetLabels()["olm.managed"] == "true":
		return "OLMv0", nil
	case name != "" && name != d.request.Name:
		err := d.env.Cluster.Get(ctx, client.ObjectKey{Name: name}, &v1.ClusterExtension{})
		if !apierrors.IsNotFound(err) {
			return "the extension " + name, err
		}
	}
	return "", nil
}

func (d *draft) findTools(ctx context.Context) error {
	found, err := readDriving(ctx, d.env.Cluster)
	if err != nil {
		return err
	}
	return found.obstacleTo(d.newest(), d.marked(), d.plan.Record.Managers)
}

// leaveOthersCRDs does for the objects of crds/ what Helm did: it passes over one that another has installed.
func (d *draft) leaveOthersCRDs(ctx context.Context) error {
	r := d.plan.Record
	for _, id := range slices.Clone(r.Others) {
		if d.live[id] == nil {
			continue
		}
		owner, err := d.otherOwner(ctx, d.live[id])
		if err != nil {
			return err
		} else if owner != "" {
			r.Others = slices.DeleteFunc(r.Others, func(other v1.ObjectIdentity) bool { return other == id })
			d.addPatch(id, leavingOut)
			d.plan.Notes.Add("%s stays with %s, so a patch leaves it out", id, owner)
		}
	}
	return nil
}

// leavingOut is the patch that takes an object out of a render.
const leavingOut = "$patch: delete\n"

func (d *draft) targetOf(id v1.ObjectIdentity) render.PatchTarget {
	target := render.PatchTarget{Kind: id.Kind, Name: regexp.QuoteMeta(id.Name)}
	for _, manifest := range d.objects {
		if other := move.IdentityOf(manifest); other != id && other.Kind == id.Kind && other.Name == id.Name {
			target.Group, target.Namespace = regexp.QuoteMeta(id.GroupKind().Group), id.Namespace
		}
	}
	return target
}

// addPatch lets the objects of a kind share a patch, since a post-renderer may have labelled hundreds.
func (d *draft) addPatch(id v1.ObjectIdentity, text string) {
	target := d.targetOf(id)
	for _, earlier := range d.config.Patches[d.settledPatches:] {
		other := *earlier.Target
		other.Name = target.Name
		if earlier.Patch == text && other == target {
			earlier.Target.Name += "|" + target.Name
			return
		}
	}
	d.config.Patches = append(d.config.Patches, render.Patch{Target: &target, Patch: text})
}

// pairUp sets each live object beside its manifest under the config so far. It leaves out the proxy and the mirrors,
// which would look like edits.
func (d *draft) pairUp(ctx context.Context) error {
	if err := d.stamp(ctx); err != nil {
		return err
	}
	bare := d.env
	bare.Controller.Proxy.Settings, bare.Controller.Rewrites = proxy.Settings{}, nil
	rendered, err := d.render(ctx, bare)
	if err != nil {
		return err
	}
	earlier := d.pairs
	d.pairs, d.settledPatches = nil, len(d.config.Patches)
	for _, manifest := range rendered.Objects {
		id := move.IdentityOf(manifest)
		if d.live[id] == nil || id.GroupKind() == kube.Namespace {
			continue
		}
		same := slices.IndexFunc(earlier, func(p edits.Pair) bool { return reflect.DeepEqual(p.Manifest, manifest) })
		if same >= 0 {
			d.pairs = append(d.pairs, earlier[same])
			continue
		}
		p, err := d.pair(ctx, manifest)
		if err != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
		d.pairs = append(d.pairs, p)
	}
	return nil
}

func (d *draft) pair(ctx context.Context, manifest *object) (edits.Pair, error) {
	id, provenance := move.IdentityOf(manifest), edits.Copied
	if d.fromCRDs.Has(id) {
		provenance = edits.Generated // Helm has left it as an earlier version of the chart had it.
	}
	wanted, err := edits.WithDefaults(ctx, d.env.Cluster, manifest)
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
		// A claim or a Job cannot do without what the cluster has filled in. The checks find a real fault.
		wanted, err = manifest, nil
		if provenance == edits.Copied {
			provenance = edits.Undefaulted
		}
	}
	live := d.live[id].DeepCopy()
	renameManagers(live, d.plan.Record.Managers)
	return installer.Compare(manifest, wanted, live, provenance), err
}

// obstaclesIn returns the edits that may not become a patch.
func obstaclesIn(p edits.Pair) (found []move.Obstacle) {
	id := move.IdentityOf(p.Live)
	for _, edit := range p.Edits() {
		switch {
		case id.GroupKind() == kube.CRD && edit.String() == "spec.versions":
			found = append(found, obstacle(codeEdited, `put back the chart's, with "kubectl apply --server-side `+
				`--force-conflicts", or first "helm upgrade" to the version that it is from`,
				"%s has other spec.versions than the chart, which Helm did not write, "+
					"and a patch of those would hide the schema of every upgrade", id))
		case p.IsSecret(edit):
			found = append(found, obstacle(codeSecret,
				`take it out there, and set it by a value with "helm upgrade", or refer to a Secret of your own`,
				"%s was edited in %s, which holds a secret that no patch may hold", id, edit))
		}
	}
	return found
}

// carryEdits gives the extension a patch for each object that was edited, and makes sure that those repeat the edits.
func (d *draft) carryEdits(ctx context.Context) error {
	if err := d.pairUp(ctx); err != nil {
		return err
	}
	for _, p := range d.pairs {
		if err := d.carry(p); err != nil {
			return fmt.Errorf("%s: making a patch of its edits: %w", move.IdentityOf(p.Live), err)
		}
	}
	if d.isStuck() {
		return nil
	}
	if err := d.pairUpAgain(ctx, len(d.config.LeaveFields) > 0); err != nil {
		return err
	}
	for _, p := range d.pairs {
		patch, err := p.Reordering()
		if err != nil {
			return err
		} else if patch != nil {
			d.addPatch(move.IdentityOf(p.Live), patch.Patch)
		}
	}
	if err := d.pairUpAgain(ctx, false); err != nil {
		return err
	}
	for i := range d.pairs {
		p := &d.pairs[i]
		p.LeaveToPrograms()
		if left := p.Edits(); len(left) > 0 {
			d.block(obstacle(codeEdited, `put back what "helm get manifest" shows`,
				"%s was edited in %s, in a way that no patch can repeat",
				move.IdentityOf(p.Live), move.FirstOf(left, shownFields, ", ")))
		} else if p.ChangesPods() {
			d.block(obstacle(codeRestart, `let Helm do that first, with "helm upgrade"`,
				"the pods of %s would restart, since its manifest now gives another %s",
				move.IdentityOf(p.Live), move.FirstOf(p.Overwritten(), shownFields, ", ")))
			d.plan.Restarts.Add("%s replaces its pods", move.IdentityOf(p.Live))
		}
	}
	return nil
}

// pairUpAgain does so if the config has changed.
func (d *draft) pairUpAgain(ctx context.Context, hasNewFields bool) error {
	if len(d.config.Patches) == d.settledPatches && !hasNewFields {
		return nil
	}
	return d.pairUp(ctx)
}

func (d *draft) carry(p edits.Pair) error {
	id := move.IdentityOf(p.Live)
	if paths := p.LeaveToPrograms(); len(paths) > 0 {
		d.config.LeaveFields = append(d.config.LeaveFields, render.LeftFields{Target: d.targetOf(id), Paths: paths})
		d.plan.Notes.Add("a program has changed %s in %s; leaveFields leaves that to it", id, strings.Join(paths, ", "))
	}
	changed, blocked := p.Edits(), obstaclesIn(p)
	d.plan.Obstacles = append(d.plan.Obstacles, blocked...)
	if len(changed) == 0 || len(blocked) > 0 {
		return nil
	}
	patch, err := p.Patch()
	d.addPatch(id, patch.Patch)
	d.plan.Notes.Add("%s was edited in %s; that is now a patch in the config, which outlasts an upgrade",
		id, move.FirstOf(changed, shownFields, ", "))
	return err
}
