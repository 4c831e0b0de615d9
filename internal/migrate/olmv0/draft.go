package olmv0

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/migrate/edits"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

// draft is a plan in the making.
type draft struct {
	*Planner
	facts
	cluster  *Cluster
	plan     *Plan
	operator operator
	pulled   pulled

	// config is the extension's, and revision and manifests are what the controller would make of that.
	config    render.Config
	revision  *v1.ClusterExtensionRevision
	manifests []*object
	// saved are the operator's objects, whole.
	saved []Saved
	pairs []edits.Pair
	// refusals are for the manifests that are in no pair, since the API server would not take them.
	refusals obstacles
}

const (
	pullCure = "this command needs it as the controller does: log in to its registry, " +
		"or give the mirrors with --registries-conf"
	alignCure       = "bring it in line with the bundle first"
	imageAnnotation = "the Subscription's annotation " + v1.BundleReferenceAnnotation
)

func (d *draft) findCatalog(ctx context.Context) error {
	s, said := d.subscription, &d.plan.Differences
	source := named(d.cluster.Sources, s.Spec.CatalogSourceNamespace, s.Spec.CatalogSource)
	const byImage = "so the extension names the bundle image, and gets no upgrades from a catalog"
	switch {
	case source == nil:
		said.Add("the CatalogSource %s/%s is gone, %s", s.Spec.CatalogSourceNamespace, s.Spec.CatalogSource, byImage)
	case source.Spec.Image == "":
		said.Add("the CatalogSource %s has no image, %s", source.Name, byImage)
	default:
		listed := d.readCatalog(ctx, source)
		switch _, unreadable := errors.AsType[catalog.ContentError](listed.Problem); {
		case unreadable:
			said.Add("Revisor cannot read the CatalogSource %s (%v), %s", source.Name, listed.Problem, byImage)
		case listed.ClusterCatalog == nil:
			return obstacle(codeName, "create one for "+source.Spec.Image,
				"the name %q is not free for a ClusterCatalog", source.Name)
		case listed.Problem != nil:
			return obstacle(codePull, pullCure, "its catalog cannot be pulled: %v", listed.Problem)
		default:
			d.catalog, d.pkg = listed.ClusterCatalog, listed.Index.Packages[s.Spec.Package]
		}
		if len(source.Spec.Secrets) > 0 {
			said.Add("the CatalogSource %s has pull secrets, which the controller needs as its own", source.Name)
		}
	}
	return nil
}

// findBundle finds the image of the installed version.
func (d *draft) findBundle(context.Context) error {
	installed, said := d.cluster.installedFrom(d.csv), &d.plan.Notes
	d.image, d.version = cmp.Or(installed, d.subscription.Annotations[v1.BundleReferenceAnnotation]), d.plan.Version
	if d.pkg != nil {
		if at := slices.IndexFunc(d.pkg.Bundles, func(b catalog.Bundle) bool { return b.Name == d.csv.Name }); at >= 0 {
			d.image, d.version = d.pkg.Bundles[at].Image, d.pkg.Bundles[at].Version.String()
			d.rebuilt = installed != "" && revision.DigestOf(installed) != revision.DigestOf(d.image)
			if d.rebuilt {
				said.Add("the catalog now has %s for this version, and OLMv0 installed %s; the catalog's will run",
					d.image, installed)
			}
			return nil
		}
	}
	if d.image == "" {
		return obstacle(codeBundleUnknown, "name its bundle image in "+imageAnnotation,
			"neither the catalog nor an InstallPlan has %s any more", d.csv.Name)
	} else if d.catalog != nil {
		said.Add("the catalog no longer has %s, so it comes from %s", d.csv.Name, d.image)
	}
	return nil
}

// readCatalog pulls each catalog at most once, and not if the cluster has its index.
func (p *Planner) readCatalog(ctx context.Context, source *v1alpha1.CatalogSource) catalog.Listed {
	follows, err := p.Previews.Templates().Of(ctx, source, source.Spec.Image)
	wanted := catalogFor(source, follows, p.catalogs)
	if wanted == nil || err != nil {
		return catalog.Listed{ClusterCatalog: wanted, Problem: err}
	}
	at := slices.IndexFunc(p.catalogs, func(c catalog.Listed) bool { return c.Name == wanted.Name })
	if at < 0 {
		at, p.catalogs = len(p.catalogs), append(p.catalogs, catalog.Listed{ClusterCatalog: wanted})
	} else if p.catalogs[at].Index != nil || wanted.UID == "" {
		return p.catalogs[at]
	}
	p.catalogs[at].Index, p.catalogs[at].Problem = p.Previews.Registry.PullCatalog(ctx, source.Spec.Image)
	return p.catalogs[at]
}

// pulled is the one bundle that a preview may ask for.
type pulled struct {
	reference, image string
	registry.Fetched
}

func (p pulled) Resolve(_ context.Context, reference string, _ time.Duration) (string, error) {
	if reference != p.reference {
		return "", fmt.Errorf("the catalog would run %s in place of %s", reference, p.reference)
	}
	return p.image, nil
}

func (p pulled) Fetch(context.Context, string) (registry.Fetched, error) { return p.Fetched, nil }

func (d *draft) pull(ctx context.Context) (err error) {
	d.pulled.reference = d.image
	if d.pulled.image, err = d.Previews.Registry.Resolve(ctx, d.image); err == nil {
		d.pulled.Fetched, err = d.Previews.Registry.Fetch(ctx, d.pulled.image)
	}
	if err == nil {
		d.bundle, err = bundle.Decode(d.pulled.Content)
	}
	switch {
	case errors.Is(err, registry.ErrUnusable):
		return obstacle(codeBundleUnusable, "leave it with OLMv0", "Revisor cannot install its bundle: %v", err)
	case err != nil:
		return obstacle(codePull, pullCure, "its bundle cannot be pulled: %v", err)
	case d.bundle.Name != d.csv.Name:
		return obstacle(codeBundleUnknown, "name the right one in "+imageAnnotation,
			"%s holds %s, not %s", d.image, d.bundle.Name, d.csv.Name)
	}
	return nil
}

// translate begins the record with the extension and its catalog.
func (d *draft) translate(ctx context.Context) error {
	o, r := d.operator, &Record{Image: d.image, Version: d.version}
	condition, err := move.Get(ctx, d.Client, o.condition())
	if err != nil {
		return err
	} else if condition != nil {
		spec := asMap(condition.Object["spec"])
		d.saysConditions = len(asList(spec["conditions"]))+len(asList(spec["overrides"])) > 0
	}
	r.Extension, d.config, err = extensionFor(d.facts, &d.plan.Notes)
	if errors.As(err, new(move.Obstacle)) {
		return err
	} else if err != nil {
		return obstacle(codeEdited, "undo the edits of the CSV or correct the Subscription's config", "%v", err)
	}
	if len(d.variables.ByKey) > 0 {
		r.Variables = d.variables
	}
	// It has this bundle already, so that needs neither the catalog nor its dependencies, which move later.
	installed := revision.Bundle{
		Reference: d.image, Image: d.pulled.image, Package: o.pkg, Name: o.csv, Version: d.version, Signer: d.pulled.Signer,
	}
	if d.catalog != nil {
		installed.Catalog = d.catalog.Name
		r.Catalog = newCatalog(d.catalog.Name, d.catalog.Annotations[v1.CatalogImageTemplateAnnotation], d.catalog.Spec)
	}
	r.Extension.Annotations[v1.InstalledBundleAnnotation] = revision.Stamp{Bundle: installed}.String()
	d.plan.Record = r
	return nil
}

// saveRecords puts OLMv0's own records in ours.
func (d *draft) saveRecords(ctx context.Context) error {
	s, r, said := d.subscription, d.plan.Record, &d.plan.Notes
	for _, plan := range d.cluster.Plans {
		if isOwnedBy(&plan, s) {
			r.Plans = append(r.Plans, plan.Name)
		}
	}
	for _, offer := range d.cluster.offers(s, d.csv) {
		r.Offers = append(r.Offers, offer.Name)
		said.Add("InstallPlan %s, which awaits approval for %s, will be deleted", offer.Name, s.Status.CurrentCSV)
		if len(offer.Spec.ClusterServiceVersionNames) > 1 {
			said.Add("OLMv0 then offers the other upgrades of %s anew", offer.Name)
		}
	}
	if s.Status.InstalledCSV != d.csv.Name {
		said.Add("its Subscription does not name the CSV %s, so OLMv0 may have ignored its config, and held up "+
			"the other upgrades in its namespace; the move ends both", d.csv.Name)
	}
	var csvErr, err error
	r.CSV, csvErr = move.Get(ctx, d.Client, identity(csvType, s.Namespace, d.csv.Name))
	r.Subscription, err = move.Get(ctx, d.Client, identity(subscriptionType, s.Namespace, s.Name))
	if !isUnchanged(r.CSV, d.csv) || !isUnchanged(r.Subscription, s) {
		return cmp.Or[error](csvErr, err, obstacle(codeNotSettled, "try again", "it has just changed"))
	}
	r.CSV.SetManagedFields(nil)
	r.Subscription.SetManagedFields(nil)
	*said = append(*said, r.notesOnSecrets()...)
	return nil
}

// member returns what the operator provides and needs, as OLMv0 sees that.
func (d *draft) member() catalog.Member {
	return newInstalled(d.plan.Subscription, d.operator.pkg, d.csv).Member
}

// render takes the controller's steps.
func (d *draft) render(ctx context.Context) error {
	wanted, env := d.plan.Record.Extension, d.Previews
	if err := d.Client.Create(ctx, wanted.DeepCopy(), client.DryRunAll); err != nil {
		return obstacle(codeInvalid, "", "the API server refuses its extension: %v", err)
	}
	// OLMv0 would let go of the operator, and Revisor could not take it.
	if freeze, err := env.Freeze(wanted); err != nil {
		return fmt.Errorf("reading the rollout policies: %w", err)
	} else if freeze != "" {
		return obstacle(codeFrozen, "wait, or add "+wanted.Name+" to that freeze's except", "it would be held by %s", freeze)
	}
	env.Images = d.pulled
	env.Catalogs = func() ([]catalog.Listed, error) { return d.catalogs, nil }
	rendered, err := env.Render(ctx, wanted.DeepCopy())
	if err != nil {
		return obstacle(codeInvalid, "", "%v", err)
	}
	d.revision, d.manifests = rendered.Revision, rendered.Objects
	return nil
}

// check runs the controller's checks.
func (d *draft) check(ctx context.Context) error {
	found := &d.plan.Obstacles
	findings, err := d.Previews.Check(ctx, d.plan.Record.Extension.DeepCopy(), d.revision, nil)
	if err != nil {
		return fmt.Errorf("running the checks: %w", err)
	}
	for i, message := range findings.Messages() {
		// The controller of the OperatorCondition is the CSV, which will be gone.
		if fault := findings.Faults[i]; fault.Code != rollout.CodeCollision || fault.Object != d.operator.condition() {
			found.add(fault.Code, "", "%s", message)
		}
	}
	for _, replaced := range findings.Replaced {
		found.add(codeEdited, alignCure, "%s differs from the bundle in a field that cannot change", replaced)
	}
	if len(*found) == 0 { // The checks word the same faults better.
		*found = d.refusals
	}
	d.plan.Notes = slices.Concat(d.plan.Notes, findings.Warnings)
	return nil
}

// inventory completes the record.
func (d *draft) inventory(context.Context) error {
	o, plan, r := d.operator, d.plan, d.plan.Record
	for _, manifest := range d.manifests {
		if text(manifest, "spec", "strategy", "type") == string(appsv1.RecreateDeploymentStrategyType) {
			plan.Notes.Add("%s has the strategy Recreate, so it stops for a moment while its pods are replaced",
				move.IdentityOf(manifest))
		}
	}
	isInstalled := func(other operator) bool { return named(d.cluster.CSVs, other.namespace, other.csv) != nil }
	for _, s := range d.saved {
		r.Objects = append(r.Objects, toSave(s))
		if s.Handling == Left {
			continue
		}
		unmarked := headOf(s.Object)
		o.unmark(unmarked)
		if others := where(otherOwners(unmarked), isInstalled); len(others) > 0 {
			plan.Obstacles.add(codeSharedObject, "put the two operators in different namespaces, or leave both with OLMv0",
				"%s belongs to the CSV %s too", move.IdentityOf(s.Object), others[0].csv)
		}
	}
	lost, gained, err := o.compareRights(d.saved, d.manifests)
	if len(lost) > 0 {
		plan.Obstacles.add(codeRightsLost, "if that was added to OLMv0's roles, put it in a role of your own instead",
			"it would lose the right to %s", describeGrants(lost))
	}
	if len(gained) > 0 {
		plan.Notes.Add("it gains what its bundle asks for and its roles lack: %s", describeGrants(gained))
	}
	content, encodeErr := r.encode()
	if room := corev1.MaxSecretSize * 9 / 10; len(content) > room {
		plan.Obstacles.add(codeRecordTooLarge, "leave it with OLMv0",
			"the record for an undo takes %d KiB, and a Secret has room for %d KiB", len(content)>>10, room>>10)
	}
	return errors.Join(err, encodeErr)
}
