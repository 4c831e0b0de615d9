package olmv0

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/migrate/edits"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// survey reads the operator's objects, and gives each its handling.
func (d *draft) survey(ctx context.Context) error {
	o, r := d.operator, d.plan.Record
	identities, err := o.findMarked(ctx, d.Client)
	if err != nil {
		return err
	}
	r.Certificates = certificatesIn(d.manifests)
	for _, manifest := range d.manifests {
		identities = append(identities, move.IdentityOf(manifest))
	}
	for _, id := range distinct(append(identities, o.byName(r.Certificates)...)) {
		live, err := move.Get(ctx, d.Client, id)
		if err != nil {
			return err
		} else if live == nil {
			continue
		}
		if handling := o.handlingOf(live, d.manifests); handling != "" {
			d.saved = append(d.saved, Saved{handling, live})
		}
	}
	return nil
}

// counterpart returns the live object whose place a manifest takes, or nil.
func (d *draft) counterpart(manifest *object) (*object, edits.Provenance) {
	id := move.IdentityOf(manifest)
	for _, s := range d.saved {
		switch {
		case s.Handling == Adopted && move.IdentityOf(s.Object) == id:
			return s.Object, d.provenanceOf(id)
		case s.Handling == Superseded && s.Object.GroupVersionKind() == manifest.GroupVersionKind() &&
			id.GroupKind().Group == admissionv1.GroupName && s.Object.GetLabels()[webhookLabel] == id.Name:
			return s.Object, edits.Replaced
		}
	}
	return nil, edits.Generated
}

func (d *draft) provenanceOf(id v1.ObjectIdentity) edits.Provenance {
	bundled := slices.ContainsFunc(d.bundle.Objects, func(o bundle.Object) bool {
		return o.Kind == id.Kind && o.Name == id.Name
	})
	servesWebhooks := id.Kind == "Service" &&
		slices.ContainsFunc(d.plan.Record.Certificates, func(c Certificate) bool { return c.Service == id.Name })
	// OLMv0 writes a CRD's conversion, and may have left a CRD of another version.
	if d.rebuilt || servesWebhooks || id.Kind == crdKind || !bundled && id.Kind != "ServiceAccount" {
		return edits.Generated
	}
	return edits.Copied
}

// pairUp sets each manifest beside its counterpart.
func (d *draft) pairUp(ctx context.Context) error {
	d.pairs, d.refusals = nil, nil
	for _, manifest := range d.manifests {
		live, provenance := d.counterpart(manifest)
		// Others fill these two, and the manifest has nothing in them to edit.
		isCertificate := manifest.GetAnnotations()[v1.ServingCertForAnnotation] != ""
		if live == nil || manifest.GetKind() == conditionKind || isCertificate {
			continue
		}
		switch wanted, err := edits.WithDefaults(ctx, d.Client, manifest); {
		case apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err):
			d.refusals.add(codeEdited, alignCure, "%s cannot be compared with its manifest: %s",
				move.IdentityOf(live), secret.Redact(err.Error(), secret.Values(manifest.Object)...))
		case err != nil:
			return fmt.Errorf("%s: %w", move.IdentityOf(manifest), err)
		default:
			d.pairs = append(d.pairs, installer.Compare(manifest, wanted, live, provenance))
		}
	}
	return nil
}

// carryEdits gives the extension a patch for each object that was edited, and makes sure that those repeat the edits.
func (d *draft) carryEdits(ctx context.Context) error {
	plan := d.plan
	var patches []render.Patch
	var said move.Notes
	for _, p := range d.pairs {
		changed, blocked := p.Edits(), obstaclesIn(p)
		if (p.Live.GetKind() == "Deployment" || p.Provenance == edits.Replaced) && len(changed)+len(p.Stored()) > 0 {
			plan.Record.Regenerated = append(plan.Record.Regenerated, move.IdentityOf(p.Live).String())
		}
		plan.Obstacles = append(plan.Obstacles, blocked...)
		if len(changed) == 0 || len(blocked) > 0 {
			continue
		}
		patch, err := p.Patch()
		if err != nil {
			return fmt.Errorf("%s: making a patch of its edits: %w", move.IdentityOf(p.Live), err)
		}
		patches = append(patches, patch)
		said.Add("%s was edited in %s; %s", move.IdentityOf(p.Live), describeFields(changed), nowAPatch)
	}
	if len(patches) == 0 || len(plan.Obstacles) > 0 {
		return nil
	}
	d.config.Patches = append(d.config.Patches, patches...)
	if err := setConfig(plan.Record.Extension, d.config); err != nil {
		return err
	}
	if err := d.render(ctx); err != nil {
		return err
	}
	if err := d.pairUp(ctx); err != nil {
		return err
	}
	for _, p := range d.pairs {
		if left := p.Edits(); len(left) > 0 {
			plan.Obstacles.add(codeEdited, "put back what the bundle has, which \"revisor render\" prints",
				"%s was edited in %s, in a way that no patch can repeat", move.IdentityOf(p.Live), describeFields(left))
		}
	}
	if len(plan.Obstacles) == 0 {
		plan.Notes = append(plan.Notes, said...)
	}
	return nil
}

// compare fills in the plan's objects before and after, and says what of others' stays.
func (d *draft) compare(context.Context) error {
	plan, before := d.plan, map[v1.ObjectIdentity]*object{}
	for _, s := range d.saved {
		if s.Handling != Left {
			before[move.IdentityOf(s.Object)] = edits.WithContent(s.Object, installer.ContentOf(s.Object))
			plan.Before = append(plan.Before, before[move.IdentityOf(s.Object)])
		}
		if s.Handling == Superseded && s.Object.GroupVersionKind().Group == rbacv1.GroupName {
			none := &object{Object: map[string]any{}}
			if lost := installer.Compare(none, none, s.Object, edits.Generated).Stored(); len(lost) > 0 {
				plan.Notes.Add("%s is deleted, with what others wrote: %s",
					move.IdentityOf(s.Object), describeFields(lost))
			}
		}
	}
	for _, manifest := range d.manifests {
		id := move.IdentityOf(manifest)
		if _, err := d.Client.RESTMapper().RESTMapping(id.GroupKind()); meta.IsNoMatchError(err) {
			continue // The rollout skips it.
		}
		at := slices.IndexFunc(d.pairs, func(p edits.Pair) bool { return move.IdentityOf(p.Manifest) == id })
		switch {
		case at >= 0:
			plan.After = append(plan.After, edits.WithContent(manifest, d.pairs[at].After()))
			if stored := d.pairs[at].Stored(); len(stored) > 0 {
				plan.Notes.Add("%s keeps what others wrote: %s", id, describeFields(stored))
			}
		case before[id] != nil:
			plan.After = append(plan.After, before[id])
		default:
			plan.After = append(plan.After, edits.WithContent(manifest, installer.ContentOf(manifest)))
		}
	}
	return nil
}
