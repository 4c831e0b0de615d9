package steps

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/fixture"
)

// fixtureKinds are those that a fixture can render, in an order in which they can be created.
var fixtureKinds = []schema.GroupVersionKind{
	{Version: "v1", Kind: "ServiceAccount"}, {Version: "v1", Kind: "Secret"}, {Version: "v1", Kind: "ConfigMap"},
	{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRole"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRoleBinding"},
	{Group: "apps", Version: "v1", Kind: "Deployment"},
}

// discardedAnnotation marks a revision that a step has archived.
const discardedAnnotation = "example.com/discarded"

// consistency checks what must hold at rest, whatever has happened, for extensions that run fixtures.
type consistency struct {
	*world
	// numbers is the highest revision number that the audit log has shown for each extension, up to read.
	numbers map[string]int64
	read    cluster.AuditMark
	// reused stays set, since no later state makes up for it.
	reused error
	// restored Secrets may wait a while for a revision that refers to them.
	restored []types.UID
}

func (c *consistency) check() error {
	var extensions revisorv1.ClusterExtensionList
	var revisions revisorv1.ClusterExtensionRevisionList
	if err := cmp.Or(c.client.List(c.ctx, &extensions), c.client.List(c.ctx, &revisions), c.checkNumbers()); err != nil {
		return err
	}
	histories := map[string][]revisorv1.ClusterExtensionRevision{}
	for _, rev := range revisions.Items {
		owner := rev.Labels[revisorv1.OwnerNameLabel]
		histories[owner] = append(histories[owner], rev)
	}
	digests, stored := map[revisorv1.ObjectIdentity]string{}, map[string]bool{}
	var warnings []string
	for _, extension := range extensions.Items {
		warnings = append(warnings, extension.Status.Warnings...)
		history := revision.NewHistory(histories[extension.Name])
		delete(histories, extension.Name)
		if err := cmp.Or(checkHistory(&extension, history), collectContent(history, digests, stored)); err != nil {
			return err
		}
	}
	if len(histories) > 0 {
		return fmt.Errorf("revisions of %q are left behind", slices.Collect(maps.Keys(histories)))
	}
	if err := cmp.Or(c.checkObjects(digests, strings.Join(warnings, "\n")), c.checkStore(stored)); err != nil {
		return err
	}
	// A new extension with the name of one that is gone starts again at 1.
	maps.DeleteFunc(c.numbers, func(name string, _ int64) bool {
		return !slices.ContainsFunc(extensions.Items, func(e revisorv1.ClusterExtension) bool { return e.Name == name })
	})
	return nil
}

// checkNumbers reads the audit log, which also shows the revisions that have come and gone.
func (c *consistency) checkNumbers() error {
	if c.numbers == nil {
		c.numbers, c.read = map[string]int64{}, c.mark.audit
	}
	requests, end, err := c.site.local.RequestsAfter(c.read)
	if err != nil {
		return err
	}
	c.read = end
	for _, r := range requests {
		if r.Verb != "create" || r.Resource != "clusterextensionrevisions" || r.Code != http.StatusCreated || r.DryRun() {
			continue
		}
		at := strings.LastIndex(r.Name, "-")
		number, err := strconv.ParseInt(r.Name[at+1:], 10, 64)
		if err != nil {
			return err
		}
		extension := r.Name[:at]
		if number <= c.numbers[extension] {
			c.reused = fmt.Errorf("%s was created after revision %d", r.Name, c.numbers[extension])
		}
		c.numbers[extension] = number
	}
	return c.reused
}

func checkHistory(extension *revisorv1.ClusterExtension, history revision.History) error {
	if extension.DeletionTimestamp != nil {
		return fmt.Errorf("%s is still being deleted", extension.Name)
	}
	conditions := extension.Status.Conditions
	if err := cmp.Or(
		hasCondition(extension, conditions, revisorv1.TypeProgressing, "True", revisorv1.ReasonSucceeded, ""),
		hasCondition(extension, conditions, revisorv1.TypeAvailable, "True", "", ""),
		hasCondition(extension, conditions, revisorv1.TypeDegraded, "False", "", ""),
	); err != nil {
		return err
	}
	live := history.Live()
	if len(live) != 1 || live[0] != history.Newest() || !revision.HasSucceeded(live[0]) {
		return fmt.Errorf("%s has %d live revisions, and should have one that is the newest and has succeeded", extension.Name, len(live))
	}
	if active := extension.Status.ActiveRevisions; len(active) != 1 || active[0].Name != live[0].Name {
		return fmt.Errorf("the status of %s lists %+v as active, not %s", extension.Name, active, live[0].Name)
	}
	for i, rev := range history {
		if !metav1.IsControlledBy(rev, extension) {
			return fmt.Errorf("%s is not owned by its extension", rev.Name)
		}
		// A restore can bring back a revision that the controller has made again meanwhile, and one that is archived by hand is made again.
		if i > 0 && rev.Spec.Revision == history[i-1].Spec.Revision+1 && rev.Spec.Key == history[i-1].Spec.Key &&
			rev.Annotations[restoredAnnotation]+history[i-1].Annotations[restoredAnnotation]+history[i-1].Annotations[discardedAnnotation] == "" {
			return fmt.Errorf("%s and %s are two revisions for one target", history[i-1].Name, rev.Name)
		}
	}
	return hasInstalled(extension, revision.Version(live[0]))
}

// collectContent adds the digest of each object that should exist, and the name of each Secret that the store should hold.
func collectContent(history revision.History, digests map[revisorv1.ObjectIdentity]string, stored map[string]bool) error {
	for _, rev := range history {
		refs := []revisorv1.ContentRef{rev.Spec.Source.Bundle, rev.Spec.Source.Config}
		for _, phase := range rev.Spec.Phases {
			for _, entry := range phase.Objects {
				identity, digest, err := revision.Describe(entry)
				if err != nil {
					return err
				}
				if !revision.IsArchived(rev) && !revision.IsOptional(identity.GroupKind()) {
					digests[identity] = digest
				}
				if entry.Ref != nil {
					refs = append(refs, entry.Ref.ContentRef)
				}
			}
		}
		for _, ref := range refs {
			stored[ref.Name] = true
		}
	}
	delete(stored, "")
	return nil
}

// managedObjects returns what carries the owner labels, revisions and copies aside.
func (w *world) managedObjects() ([]unstructured.Unstructured, error) {
	var all []unstructured.Unstructured
	for _, kind := range fixtureKinds {
		objects, err := w.listKind(kind, client.MatchingLabels{revisorv1.OwnerKindLabel: revisorv1.OwnerKind()})
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return slices.DeleteFunc(all, func(object unstructured.Unstructured) bool { return strings.HasPrefix(object.GetName(), copyPrefix) }), nil
}

func (w *world) listKind(kind schema.GroupVersionKind, options ...client.ListOption) ([]unstructured.Unstructured, error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := w.client.List(w.ctx, &list, options...)
	return list.Items, err
}

// checkObjects lets a CRD differ from its manifest if warnings name it: it is kept for the sake of its objects.
func (c *consistency) checkObjects(digests map[revisorv1.ObjectIdentity]string, warnings string) error {
	objects, err := c.managedObjects()
	if err != nil {
		return err
	}
	// An uninstall keeps all of an extension's CRDs if one is in use.
	keepsCRDs := map[string]bool{}
	for _, object := range objects {
		if _, wanted := digests[revision.IdentityOf(&object)]; !wanted && c.holdsCustomResources(&object) {
			keepsCRDs[object.GetLabels()[revisorv1.OwnerNameLabel]] = true
		}
	}
	for _, object := range objects {
		identity := revision.IdentityOf(&object)
		want, wanted := digests[identity]
		delete(digests, identity)
		switch {
		case object.GetDeletionTimestamp() != nil:
			return fmt.Errorf("%s is being deleted", identity)
		case wanted && identity.Kind == "CustomResourceDefinition" && strings.Contains(warnings, identity.String()):
		case wanted && object.GetAnnotations()[revisorv1.ManifestDigestAnnotation] != want:
			return fmt.Errorf("%s is not as the active revision has it", identity)
		case !wanted && (identity.Kind != "CustomResourceDefinition" || !keepsCRDs[object.GetLabels()[revisorv1.OwnerNameLabel]]):
			return fmt.Errorf("%s is left behind", identity)
		}
	}
	if len(digests) > 0 {
		return fmt.Errorf("these are missing: %v", slices.Collect(maps.Keys(digests)))
	}
	return nil
}

func (c *consistency) holdsCustomResources(crd *unstructured.Unstructured) bool {
	kind, isCRD, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	if !isCRD {
		return false
	}
	c.mapper.Reset()
	objects, err := c.listKind(schema.GroupVersionKind{Group: fixture.Group, Version: "v1", Kind: kind})
	return err == nil && len(objects) > 0
}

func (c *consistency) checkStore(wanted map[string]bool) error {
	var secrets corev1.SecretList
	if err := c.client.List(c.ctx, &secrets, client.InNamespace(systemNamespace), client.HasLabels{applier.StoreLabel}); err != nil {
		return err
	}
	for _, secret := range secrets.Items {
		if !wanted[secret.Name] && !slices.Contains(c.restored, secret.UID) {
			return fmt.Errorf("the Secret %s is left behind in the store", secret.Name)
		}
		delete(wanted, secret.Name)
	}
	if len(wanted) > 0 {
		return fmt.Errorf("the store lacks %v", slices.Collect(maps.Keys(wanted)))
	}
	return nil
}
