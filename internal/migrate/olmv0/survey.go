package olmv0

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/kube"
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
		identities = append(identities, identityOf(manifest))
	}
	for _, id := range distinct(append(identities, o.byName(r.Certificates)...)) {
		live, err := get(ctx, d.Client, id)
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
func (d *draft) counterpart(manifest *object) (*object, provenance) {
	id := identityOf(manifest)
	for _, s := range d.saved {
		switch {
		case s.Handling == Adopted && identityOf(s.Object) == id:
			return s.Object, d.provenanceOf(id)
		case s.Handling == Superseded && s.Object.GroupVersionKind() == manifest.GroupVersionKind() &&
			id.GroupKind().Group == admissionv1.GroupName && s.Object.GetLabels()[webhookLabel] == id.Name:
			return s.Object, replaced
		}
	}
	return nil, generated
}

func (d *draft) provenanceOf(id v1.ObjectIdentity) provenance {
	bundled := slices.ContainsFunc(d.bundle.Objects, func(o bundle.Object) bool {
		return o.Kind == id.Kind && o.Name == id.Name
	})
	servesWebhooks := id.Kind == "Service" &&
		slices.ContainsFunc(d.plan.Record.Certificates, func(c Certificate) bool { return c.Service == id.Name })
	// OLMv0 writes a CRD's conversion, and may have left a CRD of another version.
	if d.rebuilt || servesWebhooks || id.Kind == crdKind || !bundled && id.Kind != "ServiceAccount" {
		return generated
	}
	return copied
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
		switch wanted, err := withDefaults(ctx, d.Client, manifest); {
		case apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err):
			d.refusals.add(codeEdited, alignCure, "%s cannot be compared with its manifest: %s",
				identityOf(live), secret.Redact(err.Error(), secret.Values(manifest.Object)...))
		case err != nil:
			return fmt.Errorf("%s: %w", identityOf(manifest), err)
		default:
			d.pairs = append(d.pairs, newPair(manifest, wanted, live, provenance))
		}
	}
	return nil
}

// withDefaults returns a manifest as the API server would store it, by a dry run.
func withDefaults(ctx context.Context, c client.Client, manifest *object) (*object, error) {
	wanted := manifest.DeepCopy()
	if hasKeys(manifest) { // The dry run would be refused if it is immutable.
		if manifest.GetKind() == "Secret" && text(manifest, "type") == "" {
			wanted.Object["type"] = string(corev1.SecretTypeOpaque)
		}
		return wanted, nil
	}
	return wanted, retry.RetryOnConflict(conflicts, func() error {
		live := kube.Metadata(manifest.GroupVersionKind())
		if err := c.Get(ctx, client.ObjectKeyFromObject(manifest), live); apierrors.IsNotFound(err) {
			return c.Create(ctx, wanted, client.DryRunAll)
		} else if err != nil {
			return err
		}
		wanted.SetResourceVersion(live.ResourceVersion)
		return c.Update(ctx, wanted, client.DryRunAll)
	})
}

// carryEdits gives the extension a patch for each object that was edited, and makes sure that those repeat the edits.
func (d *draft) carryEdits(ctx context.Context) error {
	plan := d.plan
	var patches []render.Patch
	var said notes
	for _, p := range d.pairs {
		edits, blocked := p.differences(edited), p.obstacles()
		if (p.live.GetKind() == "Deployment" || p.provenance == replaced) && len(edits)+len(p.stored()) > 0 {
			plan.Record.Regenerated = append(plan.Record.Regenerated, identityOf(p.live).String())
		}
		plan.Obstacles = append(plan.Obstacles, blocked...)
		if len(edits) == 0 || len(blocked) > 0 {
			continue
		}
		patch, err := p.patch()
		if err != nil {
			return fmt.Errorf("%s: making a patch of its edits: %w", identityOf(p.live), err)
		}
		patches = append(patches, patch)
		said.add("%s was edited in %s; %s", identityOf(p.live), describeFields(edits), nowAPatch)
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
		if left := p.differences(edited); len(left) > 0 {
			plan.Obstacles.add(codeEdited, "put back what the bundle has, which \"revisor render\" prints",
				"%s was edited in %s, in a way that no patch can repeat", identityOf(p.live), describeFields(left))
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
			before[identityOf(s.Object)] = withContent(s.Object, contentOf(s.Object))
			plan.Before = append(plan.Before, before[identityOf(s.Object)])
		}
		if s.Handling == Superseded && s.Object.GroupVersionKind().Group == rbacv1.GroupName {
			none := &object{Object: map[string]any{}}
			if lost := newPair(none, none, s.Object, generated).stored(); len(lost) > 0 {
				plan.Notes.add("%s is deleted, with what others wrote: %s", identityOf(s.Object), describeFields(lost))
			}
		}
	}
	for _, manifest := range d.manifests {
		id := identityOf(manifest)
		if _, err := d.Client.RESTMapper().RESTMapping(id.GroupKind()); meta.IsNoMatchError(err) {
			continue // The rollout skips it.
		}
		at := slices.IndexFunc(d.pairs, func(p pair) bool { return identityOf(p.manifest) == id })
		switch {
		case at >= 0:
			plan.After = append(plan.After, withContent(manifest, d.pairs[at].after()))
			if stored := d.pairs[at].stored(); len(stored) > 0 {
				plan.Notes.add("%s keeps what others wrote: %s", id, describeFields(stored))
			}
		case before[id] != nil:
			plan.After = append(plan.After, before[id])
		default:
			plan.After = append(plan.After, withContent(manifest, contentOf(manifest)))
		}
	}
	return nil
}

// firstOf lists a few items, and counts the rest.
func firstOf[T any](items []T, shown int, separator string) string {
	var names []string
	for _, item := range items[:min(len(items), shown)] {
		names = append(names, fmt.Sprint(item))
	}
	if len(items) > shown {
		names = append(names, fmt.Sprintf("%d more", len(items)-shown))
	}
	return strings.Join(names, separator)
}
